"""Array helpers that stand in for loops over vertices, triangles, instances and worlds."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx.description import Floats

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def starts_of(counts: Indices) -> Indices:
    """Returns the exclusive prefix sum, which is where each run begins if they are laid end to end."""
    return np.cumsum(counts) - counts


def runs(counts: Indices) -> tuple[Indices, Indices]:
    """Returns, for each item of runs with these lengths, its run and its index within that run."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - starts_of(counts)[owners]


def distinct_rows(*columns: NDArray[Any]) -> tuple[Indices, Indices]:
    """Returns unique rows as first indices and an inverse. Integers must fit 32 bits; floats count as float32."""
    # One sort of integers for each column is several times quicker than `np.unique(axis=0)`.
    kinds = first = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        if column.dtype.kind == "f":
            column = (column.astype(np.float32) + np.float32(0)).view(np.uint32)  # adding zero turns -0.0 into 0.0
        _, first, kinds = np.unique(kinds << 32 | column, return_index=True, return_inverse=True)
    return first, kinds


def box_centre(points: Floats) -> Floats:
    centre: Floats = (points.min(axis=0) + points.max(axis=0)) / 2
    return centre


def dots(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("...i,...i->...", left, right)
    return products


def grid(count: int, spacing: float, up_axis: str) -> Floats:
    """[count, 3]: a level square, row by row from the origin."""
    rows, columns = np.divmod(np.arange(count), math.ceil(math.sqrt(count)) or 1)
    places = np.zeros((count, 3))
    places[:, 0], places[:, 1 if up_axis == "Z" else 2] = spacing * columns, spacing * rows
    return places
