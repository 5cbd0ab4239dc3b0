"""Triangulates polygons by ear clipping, and welds the triangles into one connected surface."""

from typing import NamedTuple

import numpy as np
import scipy

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask, distinct_rows, dots, starts_of

ROUNDING = 3e-7  # of the greatest coordinate: a distance that float32 points cannot be trusted to have
_LEAK = 0.1  # of its area
_STRAIGHT = 1e-6  # the sine of a turn that is no corner: cutting it off would make a triangle without area


class Surface(NamedTuple):
    vertices: Floats  # [v, 3]
    triangles: Indices  # [t, 3]; three different vertices each, though they may lie on one line
    faces: Indices  # [t]: the polygon that each triangle came from

    def is_closed(self) -> bool:
        """Whether each edge is walked as often in one direction as in the other."""
        starts, ends, base = self.triangles.ravel(), np.roll(self.triangles, -1, axis=1).ravel(), len(self.vertices)
        return np.array_equal(np.sort(starts * base + ends), np.sort(ends * base + starts))

    def is_nearly_closed(self) -> bool:
        """Whether its faces cancel, as they do but for the holes. Two holes that face apart pass too."""
        a, b, c = self.vertices[self.triangles].swapaxes(0, 1)
        areas = np.cross(b - a, c - a)
        return bool(np.linalg.norm(areas.sum(axis=0)) < _LEAK * np.linalg.norm(areas, axis=1).sum())

    def edge_pairs(self) -> Indices:
        """[n, 2]: the edges that just two triangles share. Edge 3 t + i leaves corner i of triangle t."""
        starts, ends = self.triangles.ravel(), np.roll(self.triangles, -1, axis=1).ravel()
        keys = np.minimum(starts, ends) * len(self.vertices) + np.maximum(starts, ends)
        _, kinds, counts = np.unique(keys, return_inverse=True, return_counts=True)
        edges = np.argsort(kinds, kind="stable")
        return np.reshape(edges[counts[kinds[edges]] == 2], (-1, 2))

    def part(self, triangles: Indices | Mask) -> "Surface":
        return _compact(self.vertices, self.triangles[triangles], self.faces[triangles])

    def flipped(self, triangles: Mask) -> "Surface":
        """Flips these triangles. Reversing their polygons instead could triangulate them differently."""
        return self._replace(triangles=np.where(triangles[:, None], self.triangles[:, ::-1], self.triangles))

    def stretched(self, stretch: Floats) -> "Surface":
        """Applies a linear map, and flips the winding under a mirror, so that the surface still faces outwards."""
        triangles = self.triangles[:, ::-1] if np.linalg.det(stretch) < 0 else self.triangles
        return Surface(self.vertices @ stretch.T, triangles, self.faces)

    def thickened(self, depth: float) -> "Surface":
        """A closed skin round an open surface: a copy at `depth` on each side, and a wall along the rim."""
        a, b, c = self.vertices[self.triangles].swapaxes(0, 1)
        normals = np.zeros_like(self.vertices)
        np.add.at(normals, self.triangles, np.cross(b - a, c - a)[:, None])
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        offsets = depth * np.divide(normals, lengths, out=normals, where=lengths > 0)

        starts, ends, back = self.triangles.ravel(), np.roll(self.triangles, -1, axis=1).ravel(), len(self.vertices)
        rim = np.flatnonzero(~np.isin(starts * back + ends, ends * back + starts))
        starts, ends = starts[rim], ends[rim]
        walls = np.column_stack([ends, starts, starts + back, ends, starts + back, ends + back]).reshape(-1, 3)
        return Surface(
            np.vstack([self.vertices + offsets, self.vertices - offsets]),
            np.vstack([self.triangles, self.triangles[:, ::-1] + back, walls]),
            np.concatenate([self.faces, self.faces, self.faces[rim // 3].repeat(2)]),
        )

    def shells(self, most: int) -> list["Surface"] | None:
        """Returns the connected components, or None if there are more than `most`."""
        edges = np.concatenate([self.triangles[:, :2], self.triangles[:, 1:]])
        labels = components(len(self.vertices), edges)[self.triangles[:, 0]]
        if len(found := np.unique(labels)) > most:
            return None
        return [self.part(labels == n) for n in found]


def weld(points: Floats, counts: Indices, corners: Indices) -> Surface:
    """Triangulates, and merges nearly equal vertices, which exporters repeat wherever a normal or UV changes."""
    triangles, faces = triangulate(points, counts, corners)
    first, kinds = distinct_rows(*points.T)
    points = points[first]
    near = scipy.spatial.KDTree(points, balanced_tree=False).query_pairs(
        ROUNDING * np.abs(points).max(initial=0), output_type="ndarray"
    )
    _, first, clusters = np.unique(components(len(points), near), return_index=True, return_inverse=True)
    triangles = clusters[kinds][triangles]
    kept = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    return _compact(points[first], triangles[kept], faces[kept])


def components(count: int, links: Indices) -> Indices:
    graph = scipy.sparse.coo_array((np.ones(len(links), bool), (links[:, 0], links[:, 1])), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def _compact(vertices: Floats, triangles: Indices, faces: Indices) -> Surface:
    used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    return Surface(vertices[used], (np.cumsum(used) - 1)[triangles], faces)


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
