"""Names everything in a stage that is not simulated as it was authored."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ovphysx.usd.capabilities import is_simulated
from ovphysx.usd.joints.prims import is_joint
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute, Role, Status
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import Node, Tree

_PHYSICS_SCHEMAS = ("Physics", "Physx", "OmniPhysics", "Newton", "Mjc")
# These do nothing by being there, and each of their attributes is judged on its own.
_INERT_SCHEMAS = re.compile(
    r"(Physx(Limit|CookedData|\w+Collision)|Mjc(\w*Collision|Equality\w+|Imageable|Material|Site)|NewtonSite)API"
)
_SAME = 1e-6  # the relative difference within which a float32 value equals a default


def report_prims(tree: Tree, units: Units) -> None:
    """Runs after all reading, which is when each node knows its roles."""
    for node in tree.nodes:
        if not node.is_left_out:
            _report_properties(tree, node, units)


def report_shear(tree: Tree, nodes: Sequence[Node], frames: Frames) -> None:
    frame, which = frames.of(nodes)
    for row in np.unique(which[frames.sheared[frame]]).tolist():
        tree.warn(nodes[row], "its transform is sheared; the shear is frozen into its shape as it is at the start")


def _report_properties(tree: Tree, node: Node, units: Units) -> None:
    not_yet = {"": list(filter(_is_ignored, (node.type, *node.schemas)))}
    misplaced = []
    for name, value in node.authored.items():
        attribute = attributes.find(name)
        if not attribute or _is_honoured(node, name, attribute) or _changes_nothing(attribute, value, units):
            continue
        if attribute.status is Status.NOT_YET:
            not_yet.setdefault(attribute.instead, []).append(name)
        else:
            misplaced.append(name)

    for instead, names in not_yet.items():
        if names:
            tree.warn(node, f"{instead and instead + '; '}not supported yet, and ignored: {', '.join(names)}")
    if misplaced:
        where = "joint, which has no such axis or setting" if is_joint(node) else "prim, which may lack an API schema"
        tree.warn(node, f"without effect on this {where}: {', '.join(misplaced)}")
    if node.animated:
        tree.warn(node, f"only the value at the start time is used: {', '.join(node.animated)}")


def _is_ignored(schema: str) -> bool:
    """Of a prim type or an applied API. Whatever is not known counts, so that no new schema passes in silence."""
    name = schema.partition(":")[0]
    return name.startswith(_PHYSICS_SCHEMAS) and not (is_simulated(name) or _INERT_SCHEMAS.fullmatch(name))


def _is_honoured(node: Node, name: str, attribute: Attribute) -> bool:
    if name in node.used and (attribute.role is Role.ARTICULATION or is_joint(node)):
        return True
    return attribute.status is Status.HONOURED and attribute.role in node.roles


def _changes_nothing(attribute: Attribute, value: Any, units: Units) -> bool:
    default = units.default(attribute) if attribute.length_power else attribute.default
    if isinstance(value, float):
        return value == -math.inf or (isinstance(default, int | float) and math.isclose(value, default, rel_tol=_SAME))
    return isinstance(value, int | str | tuple | list) and (value == default or value == [])
