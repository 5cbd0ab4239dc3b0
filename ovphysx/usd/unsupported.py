"""Names everything in a stage that is not simulated as it was authored."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ovphysx.usd import attributes
from ovphysx.usd.attributes import Attribute, Status
from ovphysx.usd.frames import Frames
from ovphysx.usd.scene import Units
from ovphysx.usd.tree import Node, Tree

_ARTICULATION_APIS = {"PhysicsArticulationRootAPI", "NewtonArticulationRootAPI"}
# APIs that do something by being there, whether or not any of their attributes is authored.
_UNSUPPORTED_APIS = (
    "OmniPhysics",
    "PhysxCharacterController",
    "PhysxDeformable",
    "PhysxMeshMergeCollision",
    "PhysxParticle",
    "PhysxTrigger",
    "PhysxVehicle",
)
_SAME = 1e-6  # the relative difference within which a float32 value equals a default


def is_joint(node: Node) -> bool:
    return node.type.endswith("Joint") and node.type.startswith(("Physics", "PhysxPhysics"))


def is_articulation_root(node: Node) -> bool:
    return not _ARTICULATION_APIS.isdisjoint(node.schemas)


def report_prims(tree: Tree, units: Units) -> None:
    """Runs after all reading, which is when each node knows its roles."""
    for node in tree.nodes:
        if is_articulation_root(node):
            tree.warn(node, "articulations are not simulated yet; the links move as free bodies")
        if is_joint(node):
            if node.authored.get("physics:jointEnabled", True):
                tree.warn(node, "joints are not simulated yet; this one holds nothing")
            continue
        _report_properties(tree, node, units)


def report_shear(tree: Tree, nodes: Sequence[Node], frames: Frames) -> None:
    frame, which = frames.of(nodes)
    for row in np.unique(which[frames.sheared[frame]]).tolist():
        tree.warn(nodes[row], "its transform is sheared; the shear is frozen into its shape as it is at the start")


def _report_properties(tree: Tree, node: Node, units: Units) -> None:
    not_yet = [schema for schema in node.schemas if schema.startswith(_UNSUPPORTED_APIS)]
    misplaced = []
    for name, value in node.authored.items():
        attribute = attributes.find(name)
        if attribute and attribute.status is Status.NOT_YET:
            if not _changes_nothing(attribute, value, units):
                not_yet.append(name)
        elif attribute and attribute.role not in node.roles and not _changes_nothing(attribute, value, units):
            misplaced.append(name)

    if not_yet:
        tree.warn(node, f"not supported yet, and ignored: {', '.join(not_yet)}")
    if misplaced:
        tree.warn(node, f"without effect on this prim, which may lack an API schema: {', '.join(misplaced)}")
    if node.animated:
        tree.warn(node, f"only the value at the start time is used: {', '.join(node.animated)}")


def _changes_nothing(attribute: Attribute, value: Any, units: Units) -> bool:
    default = units.default(attribute) if attribute.length_power else attribute.default
    if isinstance(value, float):
        return value == -math.inf or (isinstance(default, int | float) and math.isclose(value, default, rel_tol=_SAME))
    return isinstance(value, int | str | tuple | list) and (value == default or value == [])
