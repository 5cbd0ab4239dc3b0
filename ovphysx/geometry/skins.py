"""Triangle meshes for drawing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy  # it imports each of its parts at first use

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.round import Round
from ovphysx.geometry.solids import CORNERS
from ovphysx.tensors.render_records import Form

_FINENESS = 24
_CREASE = 35.0  # degrees between two faces, from which their edge is sharp


class Solid(NamedTuple):
    """The exact shape that a skin's triangles stand for."""

    form: Form
    axes: Floats  # [3, 3]: from the solid of unit size to the skin
    half_length: float = 0.0  # of a capsule, in radii


@dataclass(frozen=True, eq=False)
class Skin:
    points: Floats
    triangles: Indices
    is_smooth: bool = False  # but at creases
    is_convex: bool = False
    solid: Solid | None = None
    normals: Floats | None = None  # these three are for each corner: [triangles, 3, ...]
    uvs: Floats | None = None
    colors: Floats | None = None

    def stretched(self, matrix: Floats) -> "Skin":
        skin = self.part(np.s_[:, ::-1]) if np.linalg.det(matrix) < 0 else self
        return replace(
            skin,
            points=self.points @ matrix.T,
            solid=self.solid and self.solid._replace(axes=matrix @ self.solid.axes),
            normals=None if skin.normals is None else skin.normals @ np.linalg.pinv(matrix),
        )

    def part(self, index: Any) -> "Skin":
        """With this index into its triangles and their corners."""
        names = "triangles", "normals", "uvs", "colors"
        return replace(self, **{name: each[index] for name in names if (each := getattr(self, name)) is not None})

    @cached_property
    def corner_normals(self) -> Floats:
        """[triangles, 3, 3], of unit length. A degenerate triangle's are zero."""
        corners = self.points[self.triangles]
        flat = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, None].repeat(3, axis=1)
        normals = flat if self.normals is None else self.normals
        if self.normals is None and self.is_smooth and len(flat):
            import igl

            points, merged = np.unique(self.points + 0.0, axis=0, return_inverse=True)
            normals = igl.per_corner_normals(points, merged[self.triangles].astype(np.int64), _CREASE).reshape(-1, 3, 3)
        normals = np.where(np.linalg.norm(normals, axis=2, keepdims=True) > 0, normals, flat)
        return np.asarray(normals / np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-300))


def convex_skin(points: Floats, is_smooth: bool = False) -> Skin:
    points = np.unique(points + 0.0, axis=0)
    if len(points) < 4:
        return Skin(points, np.zeros((0, 3), np.intp))
    hull = scipy.spatial.ConvexHull(points, qhull_options="QJ")  # joggled, so that a flat one is no error
    a, b, c = points[hull.simplices.T]
    is_inward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(axis=1, keepdims=True) < 0
    return Skin(points, np.where(is_inward, hull.simplices[:, ::-1], hull.simplices), is_smooth, is_convex=True)


def round_skin(shape: Round, axis: int = 0) -> Skin:
    half, radius, top, capped = shape
    solid = None
    if capped and radius == top > 0:
        solid = Solid(Form.ROUND, radius * np.eye(3), half / radius)
    elif not capped and top in (0, radius):
        solid = Solid(Form.CYLINDER if top else Form.CONE, np.diag([half, radius, radius]))
    skin = replace(convex_skin(shape.surface_points(_FINENESS), is_smooth=True), solid=solid)
    return skin.stretched(np.roll(np.eye(3), axis, axis=0))


def square_skin(half_width: float, half_length: float) -> Skin:
    """It faces along Z."""
    corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (half_width, half_length, 0.0)
    return Skin(corners, np.array([(0, 1, 2), (0, 2, 3)]))


def box_skin(half_extents: Any) -> Skin:
    return replace(convex_skin(CORNERS * half_extents), solid=Solid(Form.BOX, np.eye(3) * half_extents))
