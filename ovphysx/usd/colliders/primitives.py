"""Reads cubes, planes and round prims into recipes for their shapes."""

from functools import partial

from ovphysx.geometry.round import Round
from ovphysx.geometry.solids import box_shape, plane_shape, round_shape
from ovphysx.usd.colliders.cooking import Recipe
from ovphysx.usd.stage.attributes import Attribute, Role, Status
from ovphysx.usd.stage.tree import Node
from ovphysx.usd.stage.values import checked

_AXES = ("X", "Y", "Z")
_DIMENSIONS = {
    name: Attribute(name, Status.HONOURED, Role.COLLIDER, 0.0, least=0)
    for name in ("size", "height", "radius", "radiusBottom", "radiusTop")
}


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
