"""Reads the geometry of collider prims."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx.description import Floats, ShapeKind
from ovphysx.geometry.round import Round
from ovphysx.geometry.solids import Solid, box_solid, hull_solid, plane_solid, round_solid
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.usd.attributes import Attribute, Role, Status
from ovphysx.usd.scene import Units
from ovphysx.usd.tree import Node, Tree
from ovphysx.usd.values import FLOAT32_MAX, checked

_SHEET_THICKNESS = 1e-3  # metres; only for the mass of a flat collider
_AXES = ("X", "Y", "Z")
_SAMPLED = {
    "Sphere": "an unevenly scaled sphere",
    "Capsule": "a tapered or unevenly scaled capsule",
    "Cylinder": "a cylinder",
    "Cone": "a cone",
}
_DIMENSIONS = {
    name: Attribute(name, Status.HONOURED, Role.COLLIDER, 0.0, least=0)
    for name in ("size", "height", "radius", "radiusBottom", "radiusTop")
}


class Shapes:
    """Makes the solid of each prim. Prims of equal content and stretch get the very same one."""

    def __init__(self, tree: Tree, units: Units) -> None:
        self._tree = tree
        self._sheet_thickness = units.length(_SHEET_THICKNESS)
        self._solids: dict[Hashable, Solid | None] = {}

    def read(self, node: Node, stretch: Floats, approximation: str) -> Solid | None:
        """The solid, with a warning if it is not the authored shape. None if there is nothing to collide with."""
        content, make = self._recipe(node, stretch, approximation)
        # In float32, because a stretch carries the rounding of its prim's rotation.
        key = node.type, content, stretch.astype(np.float32).tobytes()
        if key not in self._solids:
            self._solids[key] = make()
        solid = self._solids[key]

        if solid is None:
            self._tree.warn(node, "has no area, and is left out")
        elif solid.kind is ShapeKind.HULL and (reason := _why_a_hull(node, approximation)):
            self._tree.warn(node, reason)
        return solid

    def _recipe(self, node: Node, stretch: Floats, approximation: str) -> tuple[Hashable, Callable[[], Solid | None]]:
        """What tells this shape from others of its type, and how to make it."""
        thickness = self._sheet_thickness
        if node.type == "Mesh":
            arrays = [self._array(node, name) for name in ("points", "faceVertexCounts", "faceVertexIndices")]
            is_hull = approximation == "convexHull"
            content = is_hull, *(array.tobytes() for array in arrays)
            return content, lambda: hull_solid(_mesh_points(node, is_hull, *arrays), stretch, thickness)
        if node.type == "Cube":
            size = self._dimension(node, "size")
            return size, lambda: box_solid(size, stretch, thickness)
        axis = 0 if node.type == "Sphere" else self._axis(node)
        if node.type == "Plane":
            return axis, lambda: plane_solid(axis, stretch)
        shape = self._round(node)
        return (shape, axis), lambda: round_solid(shape, axis, stretch, thickness)

    def _round(self, node: Node) -> Round:
        half_height = 0.0 if node.type == "Sphere" else self._dimension(node, "height") / 2
        if node.type.endswith("_1"):
            bottom, top = self._dimension(node, "radiusBottom"), self._dimension(node, "radiusTop")
        else:
            bottom = self._dimension(node, "radius")
            top = 0.0 if node.type == "Cone" else bottom
        return Round(half_height, bottom, top, capped=node.type.startswith(("Sphere", "Capsule")))

    def _value(self, node: Node, name: str) -> Any:
        attribute = node.prim.GetAttribute(name)
        if attribute.ValueMightBeTimeVarying():
            node.animated.append(name)
        return attribute.Get(self._tree.time)

    def _dimension(self, node: Node, name: str) -> float:
        return float(checked(node.path, _DIMENSIONS[name], self._value(node, name)))

    def _axis(self, node: Node) -> int:
        axis = self._value(node, "axis")
        if axis not in _AXES:
            raise PhysXValueError(f"{node.path}: axis must be X, Y or Z, not {axis!r}")
        return _AXES.index(axis)

    def _array(self, node: Node, name: str) -> NDArray[Any]:
        value = self._value(node, name)
        array = np.asarray([] if value is None else value)
        shape, kinds, items = ((3,), "f", "points") if name == "points" else ((), "iu", "integers")
        if array.size and (array.ndim == 0 or array.shape[1:] != shape or array.dtype.kind not in kinds):
            raise PhysXTypeError(f"{node.path}: {name} must be an array of {items}, not {type(value).__name__}")
        return array


def _mesh_points(
    node: Node, is_hull: bool, points: NDArray[Any], counts: NDArray[Any], indices: NDArray[Any]
) -> Floats:
    """The points that the faces use. A mesh that asks to be a hull needs no faces."""
    if (counts < 0).any():
        raise PhysXValueError(f"{node.path}: faceVertexCounts holds a negative count")
    if counts.sum() != len(indices):
        raise PhysXValueError(
            f"{node.path}: faceVertexCounts adds up to {counts.sum():g}, but there are {len(indices)} faceVertexIndices"
        )
    if len(stray := indices[(indices < 0) | (indices >= len(points))]):
        raise PhysXValueError(f"{node.path}: faceVertexIndices holds {stray[0]}, but there are {len(points)} points")
    if len(indices) or not is_hull:
        points = points[np.unique(indices).astype(int)]
    points = points.astype(float).reshape(-1, 3)
    if not (np.abs(points) <= FLOAT32_MAX).all():
        raise PhysXValueError(f"{node.path}: points must be finite")
    return points


def _why_a_hull(node: Node, approximation: str) -> str | None:
    if node.type == "Cube" or (node.type == "Mesh" and approximation == "convexHull"):
        return None
    if node.type == "Mesh":
        what = "a triangle mesh" if approximation == "none" else f"approximation {approximation!r}"
        return f"{what} is not supported yet; it collides as its convex hull"
    return f"{_SAMPLED[node.type.removesuffix('_1')]} collides as a convex hull of points on its surface"
