"""Which subtrees of a stage depend on something outside them, so that an edit there reaches further."""

from collections.abc import Iterator
from itertools import accumulate

from ovphysx.usd.colliders.merging import is_merged, named_meshes
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.tree import Node, Tree

# These name prims that are not read as part of any subtree, or as part of each.
_HARMLESS = (attributes.FILTERED_GROUPS.name, attributes.SIMULATION_OWNER.name)
_BINDING = Role.BODY | Role.ARTICULATION


def entangled_prims(tree: Tree) -> frozenset[str]:
    """Those below a body, collider, articulation root or instancer, and those that a relationship leaves or enters.

    It runs after all reading, which is when each node knows its roles.
    """
    found: set[str] = set()
    binding: set[Node | None] = set()
    for node in tree.nodes:
        if node.parent in binding or node.prototype:
            found.add(node.path)
        if node.parent in binding or node.prototypes or node.collision is node or node.roles & _BINDING:
            binding.add(node)
        for target in _targets(node):
            found |= _lineage(node.path) ^ _lineage(target)
    return frozenset(found)


def _lineage(path: str) -> set[str]:
    return set(accumulate(f"/{name}" for name in path.split("/") if name))


def _targets(node: Node) -> Iterator[str]:
    for name, value in node.authored.items():
        if type(value) is list and name not in _HARMLESS:
            yield from (path for path in value if isinstance(path, str) and path.startswith("/"))
    if node.type == "PointInstancer":
        yield from (path.pathString for path in node.prim.GetRelationship("prototypes").GetForwardedTargets())
    if is_merged(node):
        yield from named_meshes(node)
