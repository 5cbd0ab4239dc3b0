"""Sums and angles that round alike in every batch and on every device."""

from typing import Any

import numpy as np

from ovphysx.lab.arenas import Array

__all__ = ["length", "squared_length", "total", "turn_about"]

_SERIES_DEGREE = 12  # the next term is below float32's rounding


def total(values: Array) -> Array:
    """Sum the last axis by halves, since the order of a GPU's own sum depends on the size of the batch."""
    values = values.astype(np.float32, copy=False).T  # NumPy is slow along a short last axis
    rest: Any = 0
    while (count := len(values)) > 1:
        rest = rest + values[-1] if count % 2 else rest
        values = values[: count // 2] + values[count // 2 : count // 2 * 2]
    return (values[0] + rest).T


def squared_length(vectors: Array) -> Array:
    """Along the last axis."""
    return total(vectors * vectors)


def length(vectors: Array) -> Array:
    """Along the last axis."""
    return np.sqrt(squared_length(vectors))  # exact on every device, which a power of 0.5 is not


def turn_about(xp: Any, axis: int, angles: Array) -> Array:
    """Return [n, 4] quaternions for angles from -pi to pi, by series: NumPy's sine and a GPU's round differently."""
    halves = angles / 2
    squares = halves * halves
    sine: Array = 1.0
    cosine: Array = 1.0
    for power in range(_SERIES_DEGREE, 0, -2):
        sine, cosine = 1 - squares / (power * (power + 1)) * sine, 1 - squares / (power * (power - 1)) * cosine
    turns = xp.zeros((len(angles), 4), np.float32)
    turns[:, axis], turns[:, 3] = halves * sine, cosine
    return turns
