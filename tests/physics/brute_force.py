"""Distances between convex solids, by brute force. A solid is the hull of some points, grown by a radius."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull


class Solid(NamedTuple):
    points: np.ndarray
    radius: float = 0.0

    def reach(self, direction):
        return (self.points @ direction).max() + self.radius


def signed_distance(a, b):
    """Negative by the depth of the overlap: the origin's distance from the hull of all differences of points."""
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
