"""One pass over the stage, which leaves a node for each prim with the physics that is authored on it."""

import math
from collections.abc import Iterator
from typing import Any

from pxr import Usd, UsdGeom

from ovphysx.usd import attributes
from ovphysx.usd.attributes import Attribute, Role, Status
from ovphysx.usd.values import checked, plain

SHAPE_TYPES = {"Sphere", "Cube", "Capsule", "Capsule_1", "Cylinder", "Cylinder_1", "Cone", "Plane", "Mesh"}

# A Newton API implies its core one. USD would say so itself, but only with Newton's schemas registered.
_COLLISION_APIS = {"PhysicsCollisionAPI", "NewtonCollisionAPI", "NewtonMeshCollisionAPI"}


class Node:
    """A prim, and its place in the simulation."""

    def __init__(self, prim: Usd.Prim, parent: "Node | None", row: int, time: Usd.TimeCode) -> None:
        self.prim = prim
        self.path: str = prim.GetPath().pathString
        self.type: str = prim.GetTypeName()
        # Unlike `GetAppliedSchemas`, this lists the schemas that are not registered too.
        self.schemas: list[str] = prim.GetPrimTypeInfo().GetAppliedAPISchemas()
        self.parent = parent
        self.row = row
        self.end = row + 1  # the rows from `row` up to here are this prim and all below it
        self.roles = Role.ANY
        self.body: Node | None = None  # the enabled body that moves this prim
        self.collision: Node | None = None  # the prim whose CollisionAPI reaches this one

        self.authored: dict[str, Any] = {}
        self.animated: list[str] = []
        for name in prim.GetAuthoredPropertyNames():
            attribute = attributes.find(name)
            if attribute and attribute.status is not Status.NO_MEANING:
                self._read(name, time)

    def __getitem__(self, attribute: Attribute) -> Any:
        """The checked value of an attribute, with or without its API applied, or else its default."""
        value = self.authored.get(attribute.name)
        return attribute.default if value is None else checked(self.path, attribute, value)

    def has(self, attribute: Attribute) -> bool:
        return bool(self.authored.get(attribute.name, -math.inf) != -math.inf)

    def lineage(self) -> Iterator["Node"]:
        """This node, then its ancestors up to the root."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def _read(self, name: str, time: Usd.TimeCode) -> None:
        source = self.prim.GetProperty(name)
        if isinstance(source, Usd.Relationship):
            self.authored[name] = [target.pathString for target in source.GetForwardedTargets()]
        elif (value := source.Get(time)) is not None:
            self.authored[name] = plain(value)
            if source.ValueMightBeTimeVarying():
                self.animated.append(name)


class Tree:
    """The prims of a stage in stage order, instance proxies included and point instancers' prototypes left out."""

    def __init__(self, stage: Usd.Stage) -> None:
        self.stage = stage
        self.time = Usd.TimeCode(stage.GetStartTimeCode())
        self.nodes = [Node(stage.GetPseudoRoot(), None, 0, self.time)]
        self.by_path = {"/": self.nodes[0]}
        self._warnings: dict[tuple[int, str], None] = {}  # an ordered set

        prims = list(stage.Traverse(Usd.TraverseInstanceProxies()))
        prototypes = {path for prim in prims if prim.GetTypeName() == "PointInstancer" for path in prototypes_of(prim)}
        for prim in prims:
            path = prim.GetPath().pathString
            parent = self.by_path.get(path.rpartition("/")[0] or "/")
            if parent and parent.type != "PointInstancer" and path not in prototypes:
                node = self.by_path[path] = Node(prim, parent, len(self.nodes), self.time)
                self.nodes.append(node)
                self._place(node, parent)
        for node in reversed(self.nodes):
            if node.parent:
                node.parent.end = max(node.parent.end, node.end)

    def of_type(self, type_name: str) -> list[Node]:
        return [node for node in self.nodes if node.type == type_name]

    def warn(self, node: Node, message: str) -> None:
        self._warnings[node.row, f"{node.path}: {message}"] = None

    def warnings(self) -> tuple[str, ...]:
        return tuple(line for _, line in sorted(self._warnings, key=lambda warning: warning[0]))

    def _place(self, node: Node, parent: Node) -> None:
        node.body = parent.body
        if "PhysicsRigidBodyAPI" in node.schemas:
            node.roles |= Role.BODY | Role.MASS
            if node.prim.IsA(UsdGeom.Xformable):
                node.body = node if node[attributes.BODY_ENABLED] else None
            else:
                self.warn(node, "has no transform of its own, so it cannot be a rigid body; make it an Xform")

        # The API on a shape is for that shape alone; on anything else, it is for every shape below.
        ancestor = parent
        while ancestor.parent and ancestor.collision is ancestor and ancestor.type in SHAPE_TYPES:
            ancestor = ancestor.parent
        node.collision = ancestor.collision if _COLLISION_APIS.isdisjoint(node.schemas) else node
        if node.collision is node or (node.collision and node.type in SHAPE_TYPES):
            node.roles |= Role.COLLIDER | Role.MASS


def prototypes_of(instancer: Usd.Prim) -> list[str]:
    return [path.pathString for path in UsdGeom.PointInstancer(instancer).GetPrototypesRel().GetForwardedTargets()]
