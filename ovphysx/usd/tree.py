"""One pass over the stage, which leaves a node for each prim with the physics that is authored on it."""

from collections import defaultdict
from collections.abc import Iterable

from pxr import Usd, UsdGeom

from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import attributes
from ovphysx.usd.attributes import Role
from ovphysx.usd.node import Node

__all__ = ["SHAPE_TYPES", "Node", "Tree", "prototypes_of"]

SHAPE_TYPES = {"Sphere", "Cube", "Capsule", "Capsule_1", "Cylinder", "Cylinder_1", "Cone", "Plane", "Mesh"}

# A Newton API implies its core one. USD would say so itself, but only with Newton's schemas registered.
_COLLISION_APIS = {"PhysicsCollisionAPI", "NewtonCollisionAPI", "NewtonMeshCollisionAPI"}


class Tree:
    """The prims of a stage in stage order, with instance proxies. A point instancer's children are its prototypes."""

    def __init__(self, stage: Usd.Stage) -> None:
        self.stage = stage
        self.time = Usd.TimeCode(stage.GetStartTimeCode())
        self.nodes = [Node(stage.GetPseudoRoot(), None, 0, self.time)]
        self.by_path = {"/": self.nodes[0]}  # those outside prototypes
        self._in_prototypes: dict[str, list[Node]] = defaultdict(list)  # several instancers may share one
        self._warnings: dict[str, int] = {}

        prims = list(stage.Traverse(Usd.TraverseInstanceProxies()))
        self._prototypes = {
            path for prim in prims if prim.GetTypeName() == "PointInstancer" for path in prototypes_of(prim)
        }
        self._walk(prims, self.by_path)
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

    def _walk(self, prims: Iterable[Usd.Prim], found: dict[str, Node]) -> None:
        """Adds the prims that hang from those in `found`, to it as well."""
        for prim in prims:
            path = prim.GetPath().pathString
            parent = found.get(path.rpartition("/")[0] or "/")
            if parent and parent.type != "PointInstancer" and path not in self._prototypes:
                found[path] = self._add(prim, parent)

    def _add(self, prim: Usd.Prim, parent: Node) -> Node:
        node = Node(prim, parent, len(self.nodes), self.time)
        self.nodes.append(node)
        self._place(node, parent)
        if parent.type == "PointInstancer":
            node.prototype = node
        if node.prototype:
            self._in_prototypes[node.path].append(node)
        if node.type == "PointInstancer":
            node.prototypes = [self._add_prototype(path, node) for path in prototypes_of(prim)]
        return node

    def _add_prototype(self, path: str, instancer: Node) -> Node | None:
        prim = self.stage.GetPrimAtPath(path)
        if not (prim and prim.IsActive()):
            self.warn(instancer, f"its prototype {path} is not in the scene, so those instances are left out")
            return None
        if any(above.path == path for above in instancer.lineage()):
            raise PhysXValueError(f"{instancer.path}: is inside its own prototype {path}")
        root = self._add(prim, instancer)
        # Prototypes are often kept below an `over` or a class, where the usual traversal does not go.
        prims = Usd.PrimRange(prim, Usd.TraverseInstanceProxies(Usd.PrimIsActive))
        self._walk(prims, {path: root})
        return root

    def _place(self, node: Node, parent: Node) -> None:
        node.body = parent.body
        if "PhysicsRigidBodyAPI" in node.schemas:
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
        if node.collision is node or (node.collision and node.type in SHAPE_TYPES):
            node.roles |= Role.COLLIDER | Role.MASS


def prototypes_of(instancer: Usd.Prim) -> list[str]:
    return [path.pathString for path in UsdGeom.PointInstancer(instancer).GetPrototypesRel().GetForwardedTargets()]
