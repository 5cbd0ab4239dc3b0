"""Turns a shape and the stretch of its frame into one of the kinds that the kernels collide.

A stretch is the 3x3 matrix that is left of a transform without its rotation: scale, mirroring and shear.
Each function returns None for a shape that has no area.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats, Hull, ShapeKind
from ovphysx.geometry.hull import cook_hull
from ovphysx.geometry.mass import Bulk, box_bulk, hull_bulk
from ovphysx.geometry.round import Round

_EVEN = 1e-5  # scales that differ by less than this share are equal
_ZERO = np.zeros(3)
_HALF = math.sqrt(0.5)
_X_ONTO_AXIS = ((0.0, 0.0, 0.0, 1.0), (0.0, 0.0, _HALF, _HALF), (0.0, -_HALF, 0.0, _HALF))
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


class Solid(NamedTuple):
    """A collision shape, placed in the unscaled frame of its prim."""

    kind: ShapeKind
    bulk: Bulk
    half_extents: Floats = _ZERO
    radius: float = 0.0
    hull: Hull | None = None
    position: Floats = _ZERO
    rotation: tuple[float, ...] = _X_ONTO_AXIS[0]


def hull_solid(points: Floats, stretch: Floats, sheet_thickness: float) -> Solid | None:
    cooked = cook_hull(points @ stretch.T)
    if cooked is None:
        return None
    hull, centre = cooked
    bulk = hull_bulk(hull, sheet_thickness)
    half_extents = np.abs(hull.vertices).max(axis=0)
    return Solid(ShapeKind.HULL, bulk._replace(centre=bulk.centre + centre), half_extents, hull=hull, position=centre)


def box_solid(size: float, stretch: Floats, sheet_thickness: float) -> Solid | None:
    half_extents = np.abs(stretch.diagonal()) * (size / 2)
    if _is_scale(stretch) and half_extents.all():
        return Solid(ShapeKind.BOX, box_bulk(half_extents), half_extents)
    return hull_solid(_CORNERS * (size / 2), stretch, sheet_thickness)


def round_solid(shape: Round, axis: int, stretch: Floats, sheet_thickness: float) -> Solid | None:
    """A sphere or a capsule where that is exact, else a hull of surface points with the mass of the true shape."""
    linear = stretch[:, [axis, (axis + 1) % 3, (axis + 2) % 3]]
    scales = np.abs(stretch.diagonal()).tolist()
    scale = max(scales)
    even = _is_scale(stretch) and min(scales) > scale * (1 - _EVEN)
    if even and shape.capped and shape.bottom_radius == shape.top_radius > 0:
        radius, half_height = shape.top_radius * scale, shape.half_height * scale
        bulk = shape.bulk().transformed(linear)._replace(centre=_ZERO)
        if half_height == 0:
            return Solid(ShapeKind.SPHERE, bulk, radius=radius)
        return Solid(ShapeKind.CAPSULE, bulk, np.array([half_height, 0.0, 0.0]), radius, rotation=_X_ONTO_AXIS[axis])

    solid = hull_solid(shape.surface_points(), linear, sheet_thickness)
    if solid and solid.hull and len(solid.hull.faces) > 2:
        return solid._replace(bulk=shape.bulk().transformed(linear))
    return solid


def plane_solid(axis: int, stretch: Floats) -> Solid | None:
    normal = np.cross(stretch[:, (axis + 1) % 3], stretch[:, (axis + 2) % 3])
    if not normal.any():
        return None
    normal /= np.linalg.norm(normal)
    x, y, z = -normal if normal @ stretch[:, axis] < 0 else normal
    # The shortest turn from Z to the normal. Without trigonometry, a quarter turn has two equal components.
    turn = np.array([-y, x, 0.0, 1 + z] if x or y or z > 0 else [1.0, 0.0, 0.0, 0.0])
    rotation = tuple(np.copysign(np.sqrt(turn**2 / (turn @ turn)), turn))
    return Solid(ShapeKind.PLANE, Bulk(0.0, _ZERO, np.zeros((3, 3))), rotation=rotation)


def _is_scale(stretch: Floats) -> bool:
    return bool(np.count_nonzero(stretch) == np.count_nonzero(stretch.diagonal()))
