"""The shapes that a mesh can collide as. Each is made from points that are stretched already."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ovphysx.description import Floats, ShapeKind
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.fitting import bounding_ball, bounding_box, fewer_vertices
from ovphysx.geometry.hull import cook_hull
from ovphysx.geometry.mass import Bulk, box_bulk, surface_bulk, total_bulk
from ovphysx.geometry.mesh import cook_meshes
from ovphysx.geometry.round import Round
from ovphysx.geometry.solids import CORNERS, NOTHING, Shape, Solid, hull_shape, hull_solid, quaternion
from ovphysx.geometry.surface import Surface


def triangle_shape(surface: Surface, part_of_face: Indices, sheet_thickness: float, base: float = 0.0) -> Shape:
    """It weighs as what it encloses, or as its hull if it is open. A height field's `base` is how far it is solid under
    its lowest point, and is negative if it is upside down."""
    solids, up = [], np.sign(base)
    for part, (mesh, centre) in cook_meshes(surface, part_of_face).items():
        corners = mesh.vertices[np.bincount(mesh.triangles.ravel(), minlength=len(mesh.vertices)) > 0]
        half = np.abs(corners).max(axis=0).astype(float)
        if base:
            bottom = up * (up * surface.vertices[:, 2]).min() - base
            lift = np.array([0, 0, (centre[2] - up * half[2] - bottom) / 2])
            mesh = replace(mesh, vertices=(mesh.vertices + lift).astype(np.float32), solid_up=float(up))
            centre, half = centre - lift, half + np.abs(lift)
        solids.append(Solid(ShapeKind.MESH, half, position=centre, mesh=mesh, part=part))
    if not solids:
        return NOTHING
    return Shape(tuple(solids), lambda: surface_bulk(surface) or hull_shape(surface.vertices, sheet_thickness).weigh())


def convex_shape(points: Floats, vertex_limit: int | None, sheet_thickness: float) -> Shape:
    """It weighs as the whole hull, so that a vertex limit does not change its mass."""
    shape = hull_shape(points, sheet_thickness)
    for solid in shape.solids:
        if solid.hull and vertex_limit and len(solid.hull.vertices) > vertex_limit:
            reduced = cook_hull(fewer_vertices(solid.hull, vertex_limit) + solid.position)
            return shape._replace(solids=(hull_solid(*reduced),)) if reduced else NOTHING
    return shape


def compound_shape(pieces: Sequence[Floats], surface: Surface, vertex_limit: int, sheet_thickness: float) -> Shape:
    """Convex pieces overlap and bridge hollows, so they give the mass only of a surface that is open."""
    shapes = [shape for points in pieces if (shape := convex_shape(points, vertex_limit, sheet_thickness)).solids]
    if not shapes:
        return NOTHING
    solids = tuple(solid for shape in shapes for solid in shape.solids)
    return Shape(solids, lambda: surface_bulk(surface) or total_bulk([shape.weigh() for shape in shapes]))


def ball_shape(points: Floats) -> Shape:
    centre, radius = bounding_ball(points) if len(points) else (np.zeros(3), 0.0)
    if radius == 0:
        return NOTHING
    ball = Round(0.0, radius, radius, capped=True)
    return Shape((Solid(ShapeKind.SPHERE, radius=radius, position=centre),), lambda: ball.bulk().moved(centre))


def crate_shape(points: Floats, sheet_thickness: float) -> Shape:
    """A bounding box. That of a flat mesh is a rectangle, which only a hull can be."""
    if (cooked := cook_hull(points)) is None:
        return NOTHING
    hull, hull_centre = cooked
    centre, half_extents, axes = bounding_box(hull)
    centre = centre + hull_centre
    if len(hull.faces) == 2:
        return hull_shape(CORNERS * half_extents @ axes.T + centre, sheet_thickness)

    def weigh() -> Bulk:
        return box_bulk(half_extents).transformed(axes).moved(centre)

    return Shape((Solid(ShapeKind.BOX, half_extents, position=centre, rotation=quaternion(axes)),), weigh)
