"""Polygons as one welded surface of triangles, which knows what is joined to what."""

from typing import NamedTuple

import numpy as np
import scipy  # it imports each of its parts at first use, which spares scenes without meshes

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask, distinct_rows
from ovphysx.geometry.polygons import triangulate

ROUNDING = 3e-7  # of the greatest coordinate: a distance that float32 points cannot be trusted to have


class Surface(NamedTuple):
    vertices: Floats  # [v, 3]
    triangles: Indices  # [t, 3]; three different vertices each, though they may lie on one line
    faces: Indices  # [t]: the polygon that each triangle came from

    def is_closed(self) -> bool:
        """Whether each edge is walked as often in one direction as in the other."""
        starts, ends, base = self.triangles.ravel(), np.roll(self.triangles, -1, axis=1).ravel(), len(self.vertices)
        return np.array_equal(np.sort(starts * base + ends), np.sort(ends * base + starts))

    def turned_over(self, triangles: Mask) -> "Surface":
        """With these triangles wound the other way. Reversing their polygons instead could cut them differently."""
        return self._replace(triangles=np.where(triangles[:, None], self.triangles[:, ::-1], self.triangles))

    def stretched(self, stretch: Floats) -> "Surface":
        """A mirror must not turn it inside out."""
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
        """The pieces that hang together, or None if there are more than `most`."""
        edges = np.concatenate([self.triangles[:, :2], self.triangles[:, 1:]])
        labels = _components(len(self.vertices), edges)[self.triangles[:, 0]]
        if len(found := np.unique(labels)) > most:
            return None
        return [_compact(self.vertices, self.triangles[labels == n], self.faces[labels == n]) for n in found]


def weld(points: Floats, counts: Indices, corners: Indices) -> Surface:
    """Exporters repeat a vertex wherever its normal or texture changes, not always to the last bit."""
    triangles, faces = triangulate(points, counts, corners)
    first, kinds = distinct_rows(*points.T)
    points = points[first]
    near = scipy.spatial.KDTree(points, balanced_tree=False).query_pairs(
        ROUNDING * np.abs(points).max(initial=0), output_type="ndarray"
    )
    _, first, clusters = np.unique(_components(len(points), near), return_index=True, return_inverse=True)
    triangles = clusters[kinds][triangles]
    kept = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    return _compact(points[first], triangles[kept], faces[kept])


def _components(count: int, links: Indices) -> Indices:
    graph = scipy.sparse.coo_array((np.ones(len(links), bool), (links[:, 0], links[:, 1])), shape=(count, count))
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def _compact(vertices: Floats, triangles: Indices, faces: Indices) -> Surface:
    used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
    return Surface(vertices[used], (np.cumsum(used) - 1)[triangles], faces)
