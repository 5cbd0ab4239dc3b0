"""A uniform 2D grid over each mesh, whose cells list the triangles above or below them.

Cells take the size of the typical triangle, so a height field gets its own cells back, with two triangles in each.
kernels/collision/narrow/grid.cuh reads it.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ovphysx.description import Mesh
from ovphysx.geometry.arrays import runs
from ovphysx.model.table import Column, starts
from ovphysx.tensors.storage import host_rows

_LEAST_TRIANGLES = 32  # a smaller mesh has no grid
_MOST_CELLS_ALONG = 4096
# In cells. A triangle is not listed in a cell that it enters by less, or each of a height field's would be in nine.
# Lookups reach twice as far beyond their box. The other half covers float32's rounding in the widest grid.
_MARGIN = 2**-9
_MOST_PER_TRIANGLE = 8  # cells, and also entries in their lists: a grid that needs more is made coarser


class _Grid(NamedTuple):
    record: Column
    counts: Column  # of the triangles in each cell, row by row
    triangles: Column
    slabs: Column


# Buffers are made anew at every change of structure and every edit of a live stage, but meshes stay.
_GRIDS: WeakKeyDictionary[Mesh, _Grid] = WeakKeyDictionary()


def mesh_grids(meshes: list[Mesh], trees: list[Column]) -> dict[str, Column]:
    """A mesh's tree starts with its triangles' bounds, as [triangles, 6]: the low corner, then the high."""
    for mesh, tree in zip(meshes, trees, strict=True):
        if mesh not in _GRIDS:
            _GRIDS[mesh] = _grid(mesh, tree[: len(mesh.triangles)])
    grids, none = [_GRIDS[mesh] for mesh in meshes], np.zeros(0, np.int32)
    records = np.concatenate([host_rows("mesh_grid", 0), *(grid.record for grid in grids)])
    records["first_cell"] = starts(records["columns"] * records["rows"])[:-1]
    return {
        "mesh_grid": records,
        "cell_start": starts(np.concatenate([none, *(grid.counts for grid in grids)])),
        "cell_slab": np.concatenate([*(grid.slabs for grid in grids), host_rows("cell_slab", 1)]),
        "cell_triangle": np.concatenate([none, *(grid.triangles for grid in grids)]),
    }


def _grid(mesh: Mesh, bounds: Column) -> _Grid:
    record = host_rows("mesh_grid", 1)
    if len(bounds) < _LEAST_TRIANGLES:
        return _Grid(record, np.zeros(0, np.int32), np.zeros(0, np.int32), host_rows("cell_slab", 0))
    low, high = np.ascontiguousarray(bounds.T, float).reshape(2, 3, -1)
    half, sizes = np.maximum(-low.min(axis=1), high.max(axis=1)), high - low
    # The grid lies in the coordinate plane on which the triangles cover the most.
    axes = list(max((0, 1), (0, 2), (1, 2), key=lambda plane: float((sizes[plane[0]] * sizes[plane[1]]).sum())))
    axes = [0, 1] if mesh.solid_up else axes
    span, budget = 2 * half[axes], _MOST_PER_TRIANGLE * len(bounds)
    low, high = low[axes] + half[axes, None], high[axes] + half[axes, None]
    density = np.round(span / [np.median(size[size > 0]) for size in sizes[axes]]) / span
    while True:
        shape = np.maximum(np.ceil(span * density - _MARGIN), 1)
        if shape.max() <= _MOST_CELLS_ALONG and shape.prod() <= budget:
            first = np.minimum(low * density[:, None] + _MARGIN, shape[:, None] - 1).astype(np.int64)
            last = np.minimum(high * density[:, None] - _MARGIN, shape[:, None] - 1).astype(np.int64)
            widths, depths = np.maximum(last - first, 0) + 1
            if (widths * depths).sum() <= budget:
                break
        density[shape >= shape.max() / 2] /= 2

    columns, rows = shape.astype(int)
    triangles, places = runs(widths * depths)
    down, across = np.divmod(places, widths[triangles])
    cells = (first[1, triangles] + down) * columns + first[0, triangles] + across
    record["half_extents"], record["margin"], record["columns"], record["rows"] = half, 2 * _MARGIN, columns, rows
    record["to_column"], record["to_row"] = np.eye(3)[axes] * density[:, None]
    listed = triangles[np.argsort(cells, kind="stable")].astype(np.int32)
    counts = np.bincount(cells, minlength=columns * rows)
    return _Grid(record, counts, listed, _slabs(mesh, counts, listed))


def _slabs(mesh: Mesh, counts: Column, listed: Column) -> Column:
    """Each lies across the mean normal of its cell's triangles. An empty cell's is inside out."""
    slabs, filled = host_rows("cell_slab", len(counts)), np.flatnonzero(counts)
    firsts, corners = starts(counts)[filled], [mesh.vertices[corner] for corner in mesh.triangles[listed].T]
    fronts = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    normals = np.add.reduceat(np.where(mesh.solid_up * fronts[:, 2:] < 0, -fronts, fronts), firsts)
    normals /= np.maximum(np.abs(normals).max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    heights = np.einsum("cij,ij->ci", corners, np.repeat(normals, counts[filled], axis=0))
    low, high = np.minimum.reduceat(heights.min(axis=0), firsts), np.maximum.reduceat(heights.max(axis=0), firsts)
    slabs["half_thickness"] = -np.inf
    slabs["normal"][filled], slabs["middle"][filled] = normals, 0.5 * (low + high)
    slabs["half_thickness"][filled] = 0.5 * (high - low)
    return slabs
