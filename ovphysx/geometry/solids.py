"""Turns a primitive and the stretch of its frame into one of the kinds that the kernels collide.

A stretch is the 3x3 matrix that is left of a transform without its rotation: scale, mirroring and shear.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats, Hull, Mesh, ShapeKind
from ovphysx.geometry.hull import cook_hull
from ovphysx.geometry.mass import NO_MASS, MassProperties, box_mass, hull_mass
from ovphysx.geometry.poses import AXIS_ROTATIONS, quaternions_of
from ovphysx.geometry.round import Round

CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_ZERO, _ONE = np.zeros(3), np.ones(3)
# `AXIS_ROTATIONS` after half a turn about Z, which points X against each axis.
_AGAINST_AXIS = ((0.0, 0.0, 1.0, 0.0), (0.5, -0.5, 0.5, -0.5), (-0.5, 0.5, 0.5, 0.5))


class Solid(NamedTuple):
    """One row of the colliders, placed in the unscaled frame of its prim."""

    kind: ShapeKind
    half_extents: Floats = _ZERO
    radius: float = 0.0
    stretch: Floats = _ONE  # along its own axes
    axis: int = 0
    position: Floats = _ZERO
    rotation: tuple[float, ...] = AXIS_ROTATIONS[0]
    hull: Hull | None = None
    mesh: Mesh | None = None
    part: int = 0  # which of its prim's materials it has


class Shape(NamedTuple):
    """The solids that one prim collides as."""

    solids: tuple[Solid, ...]
    mass_properties: Callable[[], MassProperties]  # not called for a static shape, which may be a million triangles
    caveat: str = ""  # how it differs from what was authored


NOTHING = Shape((), lambda: NO_MASS, "has no area, and is left out")


def hull_solid(hull: Hull, centre: Floats) -> Solid:
    return Solid(ShapeKind.HULL, np.abs(hull.vertices).max(axis=0), hull=hull, position=centre)


def hull_shape(points: Floats, sheet_thickness: float) -> Shape:
    if (cooked := cook_hull(points)) is None:
        return NOTHING
    hull, centre = cooked
    return Shape((hull_solid(hull, centre),), lambda: hull_mass(hull, sheet_thickness).moved(centre))


def box_shape(size: float, stretch: Floats, sheet_thickness: float) -> Shape:
    half_extents = np.abs(stretch.diagonal()) * (size / 2)
    if _is_scale(stretch) and size:
        return Shape((Solid(ShapeKind.BOX, half_extents),), lambda: box_mass(half_extents))
    return hull_shape(CORNERS * (size / 2) @ stretch.T, sheet_thickness)


def round_shape(shape: Round, axis: int, stretch: Floats, sheet_thickness: float) -> Shape:
    """The shape itself where the kernels have it, else a hull of surface points with the mass of the true shape."""
    linear = stretch[:, [axis, (axis + 1) % 3, (axis + 2) % 3]]

    def mass_properties() -> MassProperties:
        return shape.mass_properties().transformed(linear)

    if solid := _exact_solid(shape, axis, stretch):
        return Shape((solid,), mass_properties)
    sampled = hull_shape(shape.surface_points() @ linear.T, sheet_thickness)
    if sampled is NOTHING:
        return NOTHING
    is_flat = any(solid.hull and len(solid.hull.faces) == 2 for solid in sampled.solids)
    caveat = "is tapered, sheared or flat, so it collides as a convex hull of points on its surface"
    return Shape(sampled.solids, sampled.mass_properties if is_flat else mass_properties, caveat)


def plane_shape(axis: int, stretch: Floats) -> Shape:
    normal = np.cross(stretch[:, (axis + 1) % 3], stretch[:, (axis + 2) % 3])
    if not normal.any():
        return NOTHING
    normal /= np.linalg.norm(normal)
    x, y, z = -normal if normal @ stretch[:, axis] < 0 else normal
    # The shortest turn from Z to the normal. Without trigonometry, a quarter turn has two equal components.
    turn = np.array([-y, x, 0.0, 1 + z] if x or y or z > 0 else [1.0, 0.0, 0.0, 0.0])
    rotation = tuple(np.copysign(np.sqrt(turn**2 / (turn @ turn)), turn))
    return Shape((Solid(ShapeKind.PLANE, axis=(axis + 1) % 3, rotation=rotation),), lambda: NO_MASS)


def quaternion(axes: Floats) -> tuple[float, ...]:
    return tuple(quaternions_of(axes[None])[0])


def _exact_solid(shape: Round, axis: int, stretch: Floats) -> Solid | None:
    half_height, bottom, top, capped = shape
    radius = max(bottom, top)
    is_sphere = capped and half_height == 0 and radius > 0
    if not _is_scale(stretch):
        if not is_sphere or np.linalg.matrix_rank(stretch) < 3:
            return None
        axes, scales, _ = np.linalg.svd(stretch)  # a sheared sphere is still an ellipsoid
        return Solid(ShapeKind.SPHERE, _ZERO, radius, scales, rotation=quaternion(axes * np.linalg.det(axes)))
    if is_sphere:
        return Solid(ShapeKind.SPHERE, _ZERO, radius, np.abs(stretch.diagonal()))
    if not (radius and half_height):
        return None

    scales = np.abs(stretch.diagonal())[[axis, (axis + 1) % 3, (axis + 2) % 3]]
    solid = Solid(
        ShapeKind.CYLINDER, np.array([half_height, radius, radius]), 0.0, scales, axis, _ZERO, AXIS_ROTATIONS[axis]
    )
    if bottom == top and capped:
        return solid._replace(kind=ShapeKind.CAPSULE, half_extents=np.array([half_height, 0.0, 0.0]), radius=radius)
    if bottom == top:
        return solid
    if capped or (bottom and top):
        return None
    points_along_axis = (top == 0) == (stretch[axis, axis] > 0)
    return solid._replace(kind=ShapeKind.CONE, rotation=(AXIS_ROTATIONS if points_along_axis else _AGAINST_AXIS)[axis])


def _is_scale(stretch: Floats) -> bool:
    return bool(np.count_nonzero(stretch) == np.count_nonzero(stretch.diagonal()) == 3)
