"""Reads cubes, planes and round prims, as recipes for colliders and as the shapes that queries sweep or overlap."""

from functools import partial

import numpy as np
from pxr import Sdf, Usd, UsdGeom

from ovphysx.description import Floats
from ovphysx.geometry.round import Round
from ovphysx.geometry.solids import CORNERS, box_shape, plane_shape, round_shape
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.colliders.cooking import Recipe, is_uniform
from ovphysx.usd.colliders.meshes import Polygons, read_arrays
from ovphysx.usd.diagnostics import usd_errors
from ovphysx.usd.stage.attributes import Attribute, Role, Status
from ovphysx.usd.stage.frames import check_finite, factor, read_matrix
from ovphysx.usd.stage.node import checked
from ovphysx.usd.stage.tree import SHAPE_TYPES, Node

_AXES = ("X", "Y", "Z")
_DIMENSIONS = {
    name: Attribute(name, Status.HONOURED, Role.COLLIDER, 0.0, least=0)
    for name in ("size", "height", "radius", "radiusBottom", "radiusTop")
}
# Points to a full turn that keep a hull within 0.1 %. On a ball, the errors of two directions add up.
_ROUND_A_DISC, _ROUND_A_BALL = 72, 100


def primitive_recipe(node: Node, sheet_thickness: float) -> Recipe:
    if node.type == "Cube":
        size = cube_size(node)
        return Recipe((node.type, size), partial(box_shape, size, sheet_thickness=sheet_thickness))
    axis = axis_of(node)
    if node.type == "Plane":
        return Recipe((node.type, axis), partial(plane_shape, axis))
    shape = round_of(node)
    return Recipe((shape, axis), partial(round_shape, shape, axis, sheet_thickness=sheet_thickness))


def cube_size(node: Node) -> float:
    return _dimension(node, "size")


def axis_of(node: Node) -> int:
    return 0 if node.type == "Sphere" else _AXES.index(node.token("axis", _AXES))


def round_of(node: Node) -> Round:
    half_height = 0.0 if node.type == "Sphere" else _dimension(node, "height") / 2
    if node.type.endswith("_1"):
        bottom, top = _dimension(node, "radiusBottom"), _dimension(node, "radiusTop")
    else:
        bottom = _dimension(node, "radius")
        top = 0.0 if node.type == "Cone" else bottom
    return Round(half_height, bottom, top, capped=node.type.startswith(("Sphere", "Capsule")))


def _dimension(node: Node, name: str) -> float:
    return float(checked(node.path, _DIMENSIONS[name], node.value(name)))


def probe_of(stage: Usd.Stage, path: str, body: str | None = None) -> tuple[Floats, float]:
    """Points and a radius: their convex hull, grown by it, is the prim at the stage's start time.

    They are in the world, or in the unscaled frame of the prim `body`.
    """
    with usd_errors(path):
        prim = stage.GetPrimAtPath(path) if path.startswith("/") and Sdf.Path.IsValidPathString(path) else None
        if not (prim and prim.IsActive()):
            raise PhysXValueError(f"{path}: there is no such prim")
        time = Usd.TimeCode(stage.GetStartTimeCode())
        node = Node(prim, None, 0, time)
        if node.type not in SHAPE_TYPES - {"Plane"}:
            raise PhysXValueError(
                f"{path}: is of type {node.type!r}, but a query needs a Sphere, Cube, Capsule, Cylinder, Cone or Mesh"
            )
        matrix = read_matrix(UsdGeom.XformCache(time), node)
        check_finite(matrix[None], [path])
        if body:
            frame = read_matrix(UsdGeom.XformCache(time), Node(stage.GetPrimAtPath(body), None, 0, time)).copy()
            frame[:3, :3] = factor(frame[None, :3, :3].swapaxes(1, 2))[0][0].T
            matrix = matrix @ np.linalg.inv(frame)
        points, radius = _in_prim_frame(node, np.linalg.svdvals(matrix[:3, :3]).astype(float))
    if not len(points):
        raise PhysXValueError(f"{path}: has no points")
    return points @ matrix[:3, :3] + matrix[3, :3], radius


def _in_prim_frame(node: Node, scales: Floats) -> tuple[Floats, float]:
    """Returns points in the prim's frame, and a radius that is scaled already. Only a uniform scale leaves one."""
    if node.type == "Mesh":
        return Polygons(*read_arrays(node)).points, 0.0
    if node.type == "Cube":
        return CORNERS * (cube_size(node) / 2), 0.0
    shape, radius = round_of(node), 0.0
    if shape.capped and shape.bottom_radius == shape.top_radius and is_uniform(scales[None])[0]:
        points = np.outer([-shape.half_height, shape.half_height], [1, 0, 0])
        radius = shape.top_radius * float(scales.max())
    else:
        points = shape.surface_points(_ROUND_A_BALL if shape.capped else _ROUND_A_DISC)
    return np.roll(np.unique(points + 0.0, axis=0), axis_of(node), axis=1), radius
