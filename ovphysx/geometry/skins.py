"""Triangle meshes for drawing."""

from dataclasses import dataclass

import numpy as np
import scipy  # it imports each of its parts at first use

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.round import Round

_FINENESS = 24


@dataclass(frozen=True, eq=False)
class Skin:
    points: Floats
    triangles: Indices
    is_smooth: bool = False

    def stretched(self, matrix: Floats) -> "Skin":
        triangles = self.triangles[:, ::-1] if np.linalg.det(matrix) < 0 else self.triangles
        return Skin(self.points @ matrix.T, triangles, self.is_smooth)


def convex_skin(points: Floats, is_smooth: bool = False) -> Skin:
    points = np.unique(points + 0.0, axis=0)
    if len(points) < 4:
        return Skin(points, np.zeros((0, 3), np.intp))
    hull = scipy.spatial.ConvexHull(points, qhull_options="QJ")  # joggled, so that a flat one is no error
    a, b, c = points[hull.simplices.T]
    is_inward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(axis=1, keepdims=True) < 0
    return Skin(points, np.where(is_inward, hull.simplices[:, ::-1], hull.simplices), is_smooth)


def round_skin(shape: Round, axis: int = 0) -> Skin:
    return convex_skin(np.roll(shape.surface_points(_FINENESS), axis, axis=1), shape.capped)
