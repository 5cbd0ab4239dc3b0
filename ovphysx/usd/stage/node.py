"""A prim as the loader sees it: its role in the simulation, and its values, checked against the attribute table."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Gf, Usd, Vt

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute, Role, Status

SHAPE_TYPES = {"Sphere", "Cube", "Capsule", "Capsule_1", "Cylinder", "Cylinder_1", "Cone", "Plane", "Mesh"}
FLOAT32_MAX = 3.4028235e38

_LIMIT = re.compile(":max|Limit$|:low$")
_VECTORS = (Gf.Vec3f, Gf.Vec3d, Gf.Vec3h, Gf.Vec3i)
_QUATERNIONS = (Gf.Quatf, Gf.Quatd, Gf.Quath)
_TYPE_NAMES = {bool: "a bool", int: "an integer", float: "a number", str: "a token", list: "a relationship"}


class Node:
    def __init__(self, prim: Usd.Prim, parent: "Node | None", row: int, time: Usd.TimeCode) -> None:
        self.prim = prim
        self.path: str = prim.GetPath().pathString
        self.name = self.path.rpartition("/")[2]
        self.type: str = prim.GetTypeName()
        # Unlike `GetAppliedSchemas`, this lists the schemas that are not registered too.
        self.schemas: list[str] = prim.GetPrimTypeInfo().GetAppliedAPISchemas()
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.row = row
        self.end = row + 1  # the rows from `row` up to here are this prim and all below it
        self.roles = Role.ANY
        self.body: Node | None = None  # the enabled body that moves this prim
        self.collision: Node | None = None  # the prim whose CollisionAPI reaches this one
        self.deformable: Node | None = parent.deformable if parent else None  # the prim of the one that it is a part of
        self.prototype: Node | None = parent.prototype if parent else None  # the root of the nearest one it is in
        self.prototypes: list[Node | None] = []  # of a point instancer, as its children; None where one is missing

        self._time = time
        self.authored: dict[str, Any] = {}
        self.used: set[str] = set()  # the authored names that were asked for
        self.is_left_out = False  # as a whole, so that its attributes need no warnings of their own
        self.animated: list[str] = []
        self.orient_ops: list[str] = []
        for name in prim.GetAuthoredPropertyNames():
            attribute = attributes.find(name)
            if attribute and attribute.status is not Status.NO_MEANING:
                self._read(name)
            elif name.startswith("xformOp:orient"):
                self.orient_ops.append(name)

    def __getitem__(self, attribute: Attribute) -> Any:
        """The checked value of an attribute, with or without its API applied, or else its default."""
        value = self.authored.get(attribute.name)
        if value is None:
            return attribute.default
        self.used.add(attribute.name)
        return checked(self.path, attribute, value)

    def first(self, *alternatives: Attribute) -> float | None:
        """The value of the first that is authored, among attributes that say the same thing. All are checked."""
        values = [self[attribute] for attribute in alternatives if self.has(attribute)]
        return values[0] if values else None

    def has(self, attribute: Attribute) -> bool:
        return bool(self.authored.get(attribute.name, -math.inf) != -math.inf)

    def choice(self, attribute: Attribute, allowed: Sequence[str]) -> str:
        return checked_token(self.path, attribute.name, self[attribute], allowed)

    def range(self, switch: Attribute, least: Attribute, greatest: Attribute) -> tuple[float, float]:
        """One of MuJoCo's ranges, which holds if its ends are in order and its switch is not "false"."""
        ends = self[least], self[greatest]
        is_on = self.choice(switch, ("auto", "true", "false")) != "false" and ends[0] < ends[1]
        return ends if is_on else (-math.inf, math.inf)

    def setting(self, attribute: Attribute) -> Any:
        """A shape's own value, or else that of the prim whose CollisionAPI reaches it."""
        return (self if attribute.name in self.authored else self.collision or self)[attribute]

    def value(self, name: str) -> Any:
        """Reads an attribute outside the physics schemas, such as a radius. Returns None if it has no value."""
        attribute = self.prim.GetAttribute(name)
        if attribute.ValueMightBeTimeVarying() and name not in self.animated:
            self.animated.append(name)
        return attribute.Get(self._time)

    def token(self, name: str, allowed: Sequence[str]) -> str:
        return checked_token(self.path, name, self.value(name), allowed)

    def vectors(self, name: str, width: int = 3) -> Floats:
        return checked_array(self.path, name, self.value(name), width)

    def integers(self, name: str) -> Indices:
        return checked_array(self.path, name, self.value(name), None)

    def indices(self, name: str, count: int, items: str) -> Indices:
        """Integers that each stand for one of `count` items."""
        indices = self.integers(name)
        if len(stray := indices[(indices < 0) | (indices >= count)]):
            raise PhysXValueError(f"{self.path}: {name} holds {stray[0]}, but there are {count} {items}")
        return indices

    @property
    def display_name(self) -> str:
        """The name that a file gave it, which USD may not allow a prim."""
        return str(self.prim.GetMetadata("displayName") or self.name)

    def is_shape(self) -> bool:
        """Whether it is a shape that a CollisionAPI reaches."""
        return self.collision is not None and self.type in SHAPE_TYPES

    def is_dynamic(self) -> bool:
        return self.body is not None and not self.body[attributes.KINEMATIC]

    def lineage(self) -> Iterator["Node"]:
        """This node, then its ancestors up to the root."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def _read(self, name: str) -> None:
        source = self.prim.GetProperty(name)
        if isinstance(source, Usd.Relationship):
            self.authored[name] = [target.pathString for target in source.GetForwardedTargets()]
        elif (value := source.Get(self._time)) is not None:
            self.authored[name] = plain(value)
            if source.ValueMightBeTimeVarying():
                self.animated.append(name)


def plain(value: Any) -> Any:
    """Vectors and quaternions as tuples, the latter xyzw; anything else as it is."""
    if isinstance(value, _VECTORS):
        return value[0], value[1], value[2]  # ten times quicker than iterating
    if isinstance(value, _QUATERNIONS):
        return *plain(value.imaginary), value.real
    return value


def checked(path: str, attribute: Attribute, value: Any) -> Any:
    """A plain `value` in the type of the attribute's default, which also stands in for an unset one."""
    default = attribute.default
    kind = type(default)
    if kind is float and isinstance(value, int | float):
        is_upper_limit = default == math.inf and attribute.least == -math.inf  # below the lower one, it locks an axis
        if value == -math.inf and not is_upper_limit:
            return default
        _check_range(path, attribute, value)
        return float(value)
    if kind is int and isinstance(value, int):
        _check_range(path, attribute, value)
        return int(value)
    if attribute.is_array and isinstance(value, Vt.DoubleArray | Vt.FloatArray | Vt.IntArray | float):
        value = (value,) if isinstance(value, float) else tuple(value)
        value = (*value, *(0.0,) * len(default))[: len(default) or len(value)]
    if kind is tuple and isinstance(value, tuple) and len(default) in (0, len(value)):
        if value != default:
            for component in value:
                _check_range(path, attribute, component)
        return value
    if kind is bool and isinstance(value, int):
        return bool(value)
    if kind in (str, list) and isinstance(value, kind):
        return value
    expected = _TYPE_NAMES.get(kind) or ("a vector" if len(default) == 3 else "a quaternion")
    expected = "an array of numbers" if attribute.is_array else expected
    raise PhysXTypeError(f"{path}: {attribute.name} must be {expected}, not {type(value).__name__}")


def checked_array(path: str, name: str, value: Any, width: int | None) -> NDArray[Any]:
    """Rows of `width` finite numbers, quaternions as xyzw; or integers if there is no width. Empty if unset."""
    array = np.asarray([] if value is None else value)
    shape, kinds, items = (
        ((width,), "f", "vectors" if width == 3 else "quaternions") if width else ((), "iu", "integers")
    )
    if array.size and (array.ndim == 0 or array.shape[1:] != shape or array.dtype.kind not in kinds):
        raise PhysXTypeError(f"{path}: {name} must be an array of {items}, not {type(value).__name__}")
    array = array.astype(float if width else np.intp).reshape(-1, *shape)
    if width and not (np.abs(array) <= FLOAT32_MAX).all():
        raise PhysXValueError(f"{path}: {name} must be finite")
    return array


def checked_token(path: str, name: str, value: Any, allowed: Sequence[str]) -> str:
    if value not in allowed:
        raise PhysXValueError(f"{path}: {name} must be one of {', '.join(allowed)}, not {value!r}")
    return str(value)


def _check_range(path: str, attribute: Attribute, number: float) -> None:
    if attribute.least <= number <= attribute.greatest:
        # Infinity lifts a limit, and means nothing anywhere else.
        if abs(number) <= FLOAT32_MAX or attribute.default == math.inf or _LIMIT.search(attribute.name):
            return
        rule = "finite"
    elif math.isnan(number):
        rule = "a number"
    else:
        rule = f"at least {attribute.least:g}" if number < attribute.least else f"at most {attribute.greatest:g}"
    raise PhysXValueError(f"{path}: {attribute.name} must be {rule}, not {number:g}")
