"""One pass over the stage, which leaves a node for each prim with the physics that is authored on it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pxr import Usd, UsdGeom

from ovphysx import limits
from ovphysx.files import one_line
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.instancers import check_prim_count, prototypes_of
from ovphysx.usd.stage.node import SHAPE_TYPES, Node

__all__ = ["SHAPE_TYPES", "SIMULATED", "Node", "Tree"]

# A Newton API implies its core one. USD would say so itself, but only with Newton's schemas registered.
_COLLISION_APIS = {"PhysicsCollisionAPI", "NewtonCollisionAPI", "NewtonMeshCollisionAPI"}
SIMULATED = r"(?:OmniPhysics|Physics|Newton)(Volume|Surface|Curves|Points)DeformableSimAPI"
_DEFORMABLE_APIS = re.compile(f"(OmniPhysics|Physics)DeformableBodyAPI|{SIMULATED}")


class Tree:
    """The prims of a stage in stage order, with instance proxies. A point instancer's children are its prototypes."""

    def __init__(self, stage: Usd.Stage, only: Sequence[str] | None = None) -> None:
        """`only` limits it to some subtrees, in the order of their names, with their ancestors and without groups."""
        self.stage = stage
        self.time = Usd.TimeCode(stage.GetStartTimeCode())
        self.nodes = [Node(stage.GetPseudoRoot(), None, 0, self.time)]
        self.by_path = {"/": self.nodes[0]}  # those outside prototypes
        self._in_prototypes: dict[str, list[Node]] = defaultdict(list)  # several instancers may share one
        self._warnings: dict[str, int] = {}

        if only is None:
            check_prim_count(stage)
        prims = list(stage.Traverse(Usd.TraverseInstanceProxies())) if only is None else _prims_of(stage, only)
        self._prototypes = {
            path for prim in prims if prim.GetTypeName() == "PointInstancer" for path in prototypes_of(prim)
        }
        self._walk(prims)
        for node in reversed(self.nodes):
            if node.parent:
                node.parent.end = max(node.parent.end, node.end)

    def of_type(self, type_name: str) -> list[Node]:
        return [node for node in self.nodes if node.type == type_name]

    def named(self, path: str) -> list[Node]:
        return [self.by_path[path]] if path in self.by_path else self._in_prototypes.get(path, [])

    def warn(self, node: Node, message: str) -> None:
        self._warnings.setdefault(f"{node.path}: {message}", node.row)

    def warnings(self) -> tuple[str, ...]:
        return tuple(sorted(self._warnings, key=self._warnings.__getitem__))

    def _walk(self, prims: Iterable[Usd.Prim]) -> None:
        """Walks with an explicit stack, since instancers may be nested deeper than Python recurses."""
        stack = [self._add_below(prims, self.by_path)]
        while stack:
            if instancer := next(stack[-1], None):
                stack.append(self._add_prototypes(instancer))
            else:
                stack.pop()

    def _add_below(self, prims: Iterable[Usd.Prim], found: dict[str, Node]) -> Iterator[Node]:
        """Adds the prims that hang from those in `found`, to it as well. Pauses at each point instancer."""
        for prim in prims:
            path = prim.GetPath().pathString
            parent = found.get(path.rpartition("/")[0] or "/")
            if parent and parent.type != "PointInstancer" and path not in self._prototypes:
                node = found[path] = self._add(prim, parent)
                if node.type == "PointInstancer":
                    yield node

    def _add_prototypes(self, instancer: Node) -> Iterator[Node]:
        for path in prototypes_of(instancer.prim):
            prim = self.stage.GetPrimAtPath(path)
            if not (prim and prim.IsActive()):
                self.warn(instancer, f"its prototype {path} is not in the scene, so those instances are left out")
                instancer.prototypes.append(None)
                continue
            instancer.prototypes.append(root := self._add(prim, instancer))
            if root.type == "PointInstancer":
                yield root
            # Prototypes are often kept below an `over` or a class, where the usual traversal does not go.
            prims = Usd.PrimRange(prim, Usd.TraverseInstanceProxies(Usd.PrimIsActive))
            yield from self._add_below(prims, {path: root})

    def _add(self, prim: Usd.Prim, parent: Node) -> Node:
        node = Node(prim, parent, len(self.nodes), self.time)
        if node.depth > limits.NESTING.most:
            limits.NESTING.check(node.depth, f"{one_line(node.path)}: is below")
        self.nodes.append(node)
        self._place(node, parent)
        if parent.type == "PointInstancer":
            node.prototype = node
        if node.prototype:
            self._in_prototypes[node.path].append(node)
        return node

    def _place(self, node: Node, parent: Node) -> None:
        if not node.deformable and any(map(_DEFORMABLE_APIS.fullmatch, node.schemas)):
            node.deformable = node
        node.body = None if node.deformable is node else parent.body
        if "PhysicsRigidBodyAPI" in node.schemas and node.deformable is node:
            self.warn(node, "is a deformable, so its PhysicsRigidBodyAPI is ignored")
        elif "PhysicsRigidBodyAPI" in node.schemas:
            node.deformable = None
            node.roles |= Role.BODY | Role.MASS
            if node.prim.IsA(UsdGeom.Xformable):
                node.body = node if node[attributes.BODY_ENABLED] else None
            else:
                self.warn(node, "has no transform of its own, so it cannot be a rigid body; make it an Xform")
        if node.body:
            node.roles |= Role.MOVED

        # The API on a shape is for that shape alone; on anything else, it is for every shape below.
        ancestor = parent
        while ancestor.parent and ancestor.collision is ancestor and ancestor.type in SHAPE_TYPES:
            ancestor = ancestor.parent
        node.collision = ancestor.collision if _COLLISION_APIS.isdisjoint(node.schemas) else node
        if node.collision is node or node.is_shape():
            node.roles |= Role.COLLIDER | Role.MASS


def _prims_of(stage: Usd.Stage, roots: Sequence[str]) -> list[Usd.Prim]:
    prims: list[Usd.Prim] = []
    for root in map(stage.GetPrimAtPath, sorted(roots, key=lambda path: path.split("/"))):
        prims += map(stage.GetPrimAtPath, root.GetPath().GetPrefixes()[:-1])
        prims += Usd.PrimRange(root, Usd.TraverseInstanceProxies())
    return [prim for prim in dict.fromkeys(prims) if prim.GetTypeName() != "PhysicsCollisionGroup"]
