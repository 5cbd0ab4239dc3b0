"""Cuts polygons into triangles, all those with the same number of corners at once."""

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask, dots, starts_of

_STRAIGHT = 1e-6  # the sine of a turn that is no corner: cutting it off would make a triangle without area


def triangulate(points: Floats, counts: Indices, corners: Indices) -> tuple[Indices, Indices]:
    """The triangles [t, 3], wound as their polygons are, and the polygon of each. Polygons may be concave."""
    starts = starts_of(counts)
    triangles, owners = [np.empty((0, 3), np.intp)], [np.empty(0, np.intp)]
    for size in np.unique(counts[counts >= 3]).tolist():
        polygons = np.flatnonzero(counts == size)
        rings = corners[starts[polygons, None] + np.arange(size)]
        cut = rings[:, [(0, corner, corner + 1) for corner in range(1, size - 1)]]
        if size > 3:
            outlines = _flattened(points[rings])
            concave = ~_turns_left(np.roll(outlines, 1, axis=1), outlines, np.roll(outlines, -1, axis=1)).all(axis=1)
            if concave.any():
                cut[concave] = _clip_ears(rings[concave], outlines[concave])
        triangles.append(cut.reshape(-1, 3))
        owners.append(np.repeat(polygons, size - 2))
    return np.concatenate(triangles), np.concatenate(owners)


def _flattened(polygons: Floats) -> Floats:
    """Each polygon seen along the axis that it faces most, from the side on which it runs anticlockwise."""
    polygons = polygons - polygons[:, :1]
    normals = np.cross(polygons[:, 1:-1], polygons[:, 2:]).sum(axis=1)
    axis = np.abs(normals).argmax(axis=1, keepdims=True)
    kept = (axis + np.where(np.take_along_axis(normals, axis, axis=1) < 0, [2, 1], [1, 2])) % 3
    return np.take_along_axis(polygons, kept[:, None], axis=2)


def _clip_ears(rings: Indices, outlines: Floats) -> Indices:
    triangles = []
    rows = np.arange(len(rings))[:, None]
    for size in range(rings.shape[1], 2, -1):
        # Starting again past each ear goes round the outline, rather than making a fan of slivers in one place.
        order = (_find_ears(outlines)[:, None] + np.arange(2, size + 2)) % size
        rings, outlines = rings[rows, order], outlines[rows, order]
        triangles.append(rings[:, [-2, -1, 0]])
        rings, outlines = rings[:, :-1], outlines[:, :-1]
    return np.stack(triangles, axis=1)


def _find_ears(outlines: Floats) -> Indices:
    """The first of three corners that can be cut off each outline. One that crosses itself may have none: then 0."""
    size = outlines.shape[1]
    ears, searching = np.zeros(len(outlines), np.intp), np.arange(len(outlines))
    for first in range(size):
        points = outlines[searching]
        a, b, c = (points[:, (first + step) % size, None] for step in range(3))
        inside = ~(_turns_left(b, a, points) | _turns_left(c, b, points) | _turns_left(a, c, points))
        for corner in (a, b, c):  # by position, since an outline that reaches in to a hole passes two points twice
            inside &= (points != corner).any(axis=2)
        found = _turns_left(a, b, c)[:, 0] & ~inside.any(axis=1)
        ears[searching[found]] = first
        searching = searching[~found]
        if not len(searching):
            break
    return ears


def _turns_left(a: Floats, b: Floats, c: Floats) -> Mask:
    before, after = b - a, c - b
    turn = before[..., 0] * after[..., 1] - before[..., 1] * after[..., 0]
    left: Mask = turn > _STRAIGHT * np.sqrt(dots(before, before) * dots(after, after))
    return left
