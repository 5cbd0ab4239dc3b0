"""Distances by brute force. A solid is the convex hull of some points or ellipsoids, grown by a radius."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull


class Solid(NamedTuple):
    points: np.ndarray
    radius: float = 0.0
    ellipsoids: np.ndarray | None = None  # about each point: its three half axes as rows, any of which may be zero

    def reach(self, directions):
        along = directions @ self.points.T
        if self.ellipsoids is not None:
            along = along + np.linalg.norm(np.einsum("pij,...j->...pi", self.ellipsoids, directions), axis=-1)
        return along.max(axis=-1) + self.radius

    def turned(self, rotation):
        ellipsoids = None if self.ellipsoids is None else self.ellipsoids @ rotation.as_matrix().T
        return Solid(rotation.apply(self.points), self.radius, ellipsoids)

    def moved(self, shift):
        return self._replace(points=self.points + shift)


def signed_distance(a, b):
    """Negative by the depth of the overlap: the origin's distance from the hull of all differences of points."""
    if a.ellipsoids is not None or b.ellipsoids is not None:
        return _best_separation(a, b)
    differences = (a.points[:, None] - b.points[None]).reshape(-1, 3)
    # A speck of thickness gives points, segments and polygons a hull.
    specks = 1e-8 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)])
    hull = ConvexHull((differences[:, None] + specks).reshape(-1, 3), qhull_options="QJ")
    depth = hull.equations[:, 3].max()
    core = depth if depth < 0 else _distance_to_triangles(hull.points[hull.simplices])
    return core - a.radius - b.radius


def separation_along(a, b, normal):
    return -a.reach(-normal) - b.reach(normal)


def height_above(point, solid):
    return signed_distance(Solid(np.array([point], float)), solid)


def _distance_to_triangles(triangles):
    starts, edges = triangles, np.roll(triangles, -1, axis=1) - triangles
    along = np.clip(-(starts * edges).sum(-1) / np.maximum((edges * edges).sum(-1), 1e-300), 0, 1)
    to_edges = np.linalg.norm(starts + along[..., None] * edges, axis=-1).min()
    normals = np.cross(edges[:, 0], edges[:, 1])
    areas = np.linalg.norm(normals, axis=-1)
    over = ((np.cross(starts, edges) * normals[:, None]).sum(-1) > 0).all(axis=1) & (areas > 1e-12)
    to_faces = np.abs((starts[over, 0] * normals[over]).sum(-1)) / areas[over]
    return min(to_edges, to_faces.min(initial=np.inf))


def _best_separation(a, b):
    """Tries directions all round, then ever closer to the best few."""
    rng, best = np.random.default_rng(0), np.zeros((1, 3))
    for spread, count in [(1, 1500), *((0.2 * 0.6**i, 20) for i in range(14))]:
        tried = np.vstack([best[best.any(axis=1)], *(best[:, None] + spread * rng.normal(size=(len(best), count, 3)))])
        tried /= np.linalg.norm(tried, axis=1, keepdims=True)
        separations = separation_along(a, b, tried)
        best = tried[np.argsort(separations)[-6:]]
    return separations.max()
