"""Turns MuJoCo's servos into drives. A motor needs nothing: any joint in a tree takes an actuation force."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ovphysx.usd.joints.prims import Joint
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.tree import Node, Tree


class _Servo(NamedTuple):
    """A servo in joint units, with a control of zero."""

    force: float  # at a position of zero
    stiffness: float
    damping: float
    max_force: float


def read_actuators(tree: Tree, joints: Sequence[Joint]) -> None:
    by_path = {joint.node.path: joint for joint in joints}
    servos: dict[Joint, list[_Servo]] = defaultdict(list)
    for node in tree.of_type("MjcActuator"):
        node.roles |= attributes.Role.ACTUATOR
        joint = _target(tree, node, by_path)
        node.is_left_out = joint is None
        if joint and (servo := _servo(tree, node)):
            servos[joint].append(servo)
    for node in tree.of_type("MjcTendon"):
        tree.warn(node, "tendons are not supported yet, so it is left out")
        node.is_left_out = True

    for joint in joints:
        limit = _limit(tree, joint.node, attributes.JOINT_FORCE_LIMITED, attributes.JOINT_FORCE_RANGE)
        for dof in joint.dofs.values():
            # A file that has both describes one motor twice, for two engines.
            if joint in servos and not dof.is_driven():
                force, dof.stiffness, dof.damping, dof.max_force = map(sum, zip(*servos[joint], strict=True))
                dof.position_target = force / dof.stiffness if dof.stiffness else 0.0
                dof.is_acceleration = False
            dof.max_force = min(dof.max_force, limit)


def _target(tree: Tree, node: Node, joints: dict[str, Joint]) -> Joint | None:
    path = next(iter(node[attributes.ACTUATOR_TARGET]), "")
    joint, named = joints.get(path), tree.named(path)
    if joint and len(joint.dofs) == 1:
        return joint
    if not named:
        reason = f"its target {path} is not in the scene" if path else "it has no target"
    elif named[0].type == "MjcTendon":
        reason = "actuators on tendons are not supported yet"
    else:
        reason = f"its target {path} is not a simulated joint with one degree of freedom"
    tree.warn(node, f"{reason}, so it is left out")
    return None


def _servo(tree: Tree, node: Node) -> _Servo | None:
    """force = gain * control + bias[0] + bias[1] * length + bias[2] * speed, where length = gear * position."""
    if node[attributes.BIAS_TYPE] == "none":
        return None
    gear, (constant, by_length, by_speed) = node[attributes.GEAR][0], node[attributes.BIAS][:3]
    if node[attributes.BIAS_TYPE] != "affine" or by_length > 0 or by_speed > 0:
        tree.warn(node, "is neither a motor nor a servo that pulls towards its target, so it is left out")
        return None
    if constant and not by_length:
        tree.warn(node, "its constant force is left out")
    limit = _limit(tree, node, attributes.FORCE_LIMITED, attributes.FORCE_RANGE)
    if not (gear and (by_length or by_speed)):
        return None
    return _Servo(gear * constant, abs(by_length) * gear**2, abs(by_speed) * gear**2, abs(gear) * limit)


def _limit(tree: Tree, node: Node, switch: Attribute, ends: Sequence[Attribute]) -> float:
    least, greatest = (node[end] for end in ends)
    if node.choice(switch, ("auto", "true", "false")) == "false" or least >= greatest:
        return math.inf
    limit = float(max(-least, greatest))
    if not math.isclose(-least, greatest):
        tree.warn(node, f"an effort limit is the same in both directions; {limit:g} is used")
    return limit
