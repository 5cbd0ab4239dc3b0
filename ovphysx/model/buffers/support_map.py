"""A cube map from directions to the few vertices of a hull that can be farthest along them.

A vertex is dropped from a cell only if another lies at least as far along all four corners of the cell, and so along
every direction in it. A support point from the map is therefore exact, at a cost that does not grow with the hull.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ovphysx.description import Floats, Hull
from ovphysx.model.table import Column, starts

_FEW_VERTICES = 24  # scanning these is as quick as finding a cell
_VERTICES_PER_CELL = 2.0  # at most, on average
_MOST_CELLS_PER_SIDE = 64
_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


class SupportMap(NamedTuple):
    side: int  # cells along each edge of the cube; 0 if one cell holds all directions
    counts: Column  # of each cell, by face (+x, -x, +y, -y, +z, -z), then along the next axis, then along the last
    vertices: Column  # of one cell after another


_maps: WeakKeyDictionary[Hull, SupportMap] = WeakKeyDictionary()


def support_map(hull: Hull) -> SupportMap:
    """Kept while the hull lives, because buffers are built again after every change of structure."""
    if hull not in _maps:
        _maps[hull] = _build(hull.vertices.astype(np.float32).astype(np.float64))
    return _maps[hull]


def _build(points: Floats) -> SupportMap:
    count = len(points)
    if count <= _FEW_VERTICES:
        return SupportMap(0, np.array([count]), np.arange(count))
    # Each face of the cube sees the points as a depth and two coordinates across.
    seen = np.concatenate([np.roll(points, -axis, axis=1) * [sign, 1, 1] for axis in range(3) for sign in (1, -1)])
    side, entry = 1, np.arange(6 * count)
    cell = entry // count
    while True:
        kept = _undominated(seen[entry], cell, side)
        cell, entry = cell[kept], entry[kept]
        if 6 * side**2 * _VERTICES_PER_CELL >= count or side == _MOST_CELLS_PER_SIDE:
            return SupportMap(side, np.bincount(cell), entry % count)
        row, column = np.divmod(cell, side)
        side *= 2
        quarters = (2 * row + _CORNERS[:, :1]) * side + 2 * column + _CORNERS[:, 1:]
        order = np.argsort(quarters.ravel(), kind="stable")
        cell, entry = quarters.ravel()[order], np.tile(entry, 4)[order]


def _undominated(seen: Floats, cell: Column, side: int) -> Column:
    """Which entries outlast the support points of their cell's corners and middle. Entries come in order of cell."""
    u, v = ((place + _CORNERS[:, [k]]) * (2 / side) - 1 for k, place in enumerate((cell // side % side, cell % side)))
    along = seen[:, 0] + u * seen[:, 1] + v * seen[:, 2]
    firsts, entries = starts(np.bincount(cell))[:-1], np.arange(len(cell))
    kept, supports = np.ones(len(cell), bool), []
    for score in (*along, along.sum(axis=0)):
        is_best = score == np.maximum.reduceat(score, firsts)[cell]
        supports.append(np.minimum.reduceat(np.where(is_best, entries, len(cell)), firsts))
        kept &= (along > along[:, supports[-1][cell]]).any(axis=0)
    kept[np.concatenate(supports)] = True
    return kept
