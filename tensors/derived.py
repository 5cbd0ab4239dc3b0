"""Tensors that are computed from a stored field when they are read."""

from typing import Any

from .storage import Array


def reciprocal(xp: Any, values: Array) -> Array:
    return xp.reciprocal(values)


def inverse_3x3(xp: Any, rows: Array) -> Array:
    """By cofactors, which needs no solver library on a GPU, and in float64, where a tiny determinant still fits."""
    matrix = rows.astype(xp.float64).reshape(-1, 3, 3)
    cofactors = xp.cross(xp.roll(matrix, -1, axis=1), xp.roll(matrix, -2, axis=1))
    determinant = (matrix[:, 0] * cofactors[:, 0]).sum(axis=1)
    return (cofactors.transpose(0, 2, 1) / determinant[:, None, None]).astype(xp.float32).reshape(rows.shape)
