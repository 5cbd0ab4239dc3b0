"""A prim as the loader sees it: its checked values, and its place in the simulation."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from pxr import Usd

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute, Role, Status
from ovphysx.usd.stage.values import checked, checked_array, checked_token, plain

SHAPE_TYPES = {"Sphere", "Cube", "Capsule", "Capsule_1", "Cylinder", "Cylinder_1", "Cone", "Plane", "Mesh"}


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

    def setting(self, attribute: Attribute) -> Any:
        """A shape's own value, or else that of the prim whose CollisionAPI reaches it."""
        return (self if attribute.name in self.authored else self.collision or self)[attribute]

    def value(self, name: str) -> Any:
        """Of an attribute outside the physics schemas, such as a radius. None if it has none."""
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
