"""Cooks a surface into triangle meshes, which the kernels search by runs of neighbouring triangles."""

import numpy as np
from numpy.typing import NDArray

from ovphysx.description import Floats, Mesh
from ovphysx.geometry.arrays import Indices, Mask, box_centre, distinct_rows, dots, runs
from ovphysx.geometry.surface import ROUNDING, Surface

_BITS = 21  # of each coordinate on the Hilbert curve: three of them fill an int64
_MOST_AT_AN_EDGE = 8  # triangles that are compared, so that a pathological mesh cannot take quadratic time


def cook_meshes(surface: Surface, part_of_face: Indices) -> dict[int, tuple[Mesh, Floats]]:
    """For each part that has any area, its mesh and the position of that mesh's centre."""
    vertices = surface.vertices
    kept = with_area(vertices, surface.triangles)
    if not len(kept):
        return {}
    # A face that is repeated for its back would pass for its own neighbour.
    first, both_sides = without_repeats(surface.triangles[kept])
    a, b, c = surface.triangles[kept[first]].T
    order = np.argsort(hilbert_keys(vertices[a] + vertices[b] + vertices[c]), kind="stable")
    triangles, faces = surface.triangles[kept[first[order]]], surface.faces[kept[first[order]]]
    columns, parts = (triangles, _wings(vertices, triangles), faces, both_sides[order]), part_of_face[faces]
    return {part: _mesh(vertices, *(rows[parts == part] for rows in columns)) for part in np.unique(parts).tolist()}


def without_repeats(triangles: Indices) -> tuple[Indices, Mask]:
    """The first triangle on each three vertices, and whether another on them is wound the other way."""
    first, kinds = distinct_rows(*np.sort(triangles, axis=1).T)
    rises = (triangles < np.roll(triangles, -1, axis=1)).sum(axis=1)  # two for one winding, and one for the other
    return first, np.bincount(kinds, rises != rises[first[kinds]]) > 0


def with_area(vertices: Floats, triangles: Indices) -> Indices:
    """Returns the triangles whose height over their longest edge exceeds float32's rounding."""
    a, b, c = (vertices[corner] for corner in triangles.T)
    normals = np.cross(b - a, c - a)
    longest_squared = np.max([dots(edge, edge) for edge in (b - a, c - b, a - c)], axis=0)
    return np.flatnonzero(dots(normals, normals) > longest_squared * (ROUNDING * np.abs(vertices).max(initial=0)) ** 2)


def hilbert_keys(points: Floats) -> NDArray[np.int64]:
    """How far along a Hilbert curve each point lies, by Skilling's method. Morton's curve would jump within a run."""
    scale = (2**_BITS - 1) / (np.ptp(points, axis=0).max() or 1.0)
    x, y, z = cells = np.ascontiguousarray(((points - points.min(axis=0)) * scale).astype(np.int32).T)
    for bit in range(_BITS - 1, 0, -1):
        below = (1 << bit) - 1
        for cell in cells:  # reflect the bits of x below a set bit, and swap them with those below a clear one
            reflected = (cell >> bit & 1) * below
            swapped = (x ^ cell) & (below ^ reflected)
            x ^= reflected | swapped
            cell ^= swapped
    keys = np.zeros(len(points), np.int64)
    for bit in range(_BITS):
        keys |= ((x >> bit & 1) << 2 | (y >> bit & 1) << 1 | z >> bit & 1).astype(np.int64) << 3 * bit
    for shift in (1, 2, 4, 8, 16, 32):  # from Gray code to binary
        keys ^= keys >> shift
    return keys


def _wings(vertices: Floats, triangles: Indices) -> Indices:
    """Returns the far vertex across each edge. Edges match in either direction, as a mesh is two-sided."""
    starts, ends, far = (np.roll(triangles, -step, axis=1).ravel() for step in range(3))
    keys = np.minimum(starts, ends) * len(vertices) + np.maximum(starts, ends)
    edges = np.argsort(keys, kind="stable")
    counts = np.diff(np.flatnonzero(np.diff(keys[edges], prepend=-1, append=-1)))
    shared, place = runs(counts)
    sharing = counts[shared]

    wings = np.full(len(edges), -1)
    one, other = edges[sharing == 2].reshape(-1, 2).T
    wings[one], wings[other] = far[other], far[one]

    # Where a wall stands on a floor, a triangle's neighbour is the one that carries on most nearly straight.
    edges, place, sharing = edges[sharing > 2], place[sharing > 2], sharing[sharing > 2]
    along, out = vertices[ends[edges]] - vertices[starts[edges]], vertices[far[edges]] - vertices[starts[edges]]
    out = np.cross(np.cross(along, out), along)
    out /= np.linalg.norm(out, axis=1, keepdims=True)
    others = (np.arange(len(edges)) - place) + (place + np.arange(1, _MOST_AT_AN_EDGE)[:, None]) % sharing
    wings[edges] = far[edges[np.choose(dots(out, out[others]).argmin(axis=0), others)]]
    return wings.reshape(-1, 3)


def _mesh(
    vertices: Floats, triangles: Indices, wings: Indices, faces: Indices, both_sides: Mask
) -> tuple[Mesh, Floats]:
    used = np.zeros(len(vertices), bool)
    used[triangles] = True
    centre = box_centre(vertices[used])
    used[wings[wings >= 0]] = True
    numbers = np.append(np.cumsum(used) - 1, -1).astype(np.int32)  # the last keeps a rim's -1
    centred = (vertices[used] - centre).astype(np.float32)
    return Mesh(centred, numbers[triangles], numbers[wings], faces.astype(np.int32), both_sides), centre
