"""Which attributes hold the state of each degree of freedom."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pxr import Usd

from ovphysx.description import SceneDescription
from ovphysx.usd.joints.actuators import read_servos
from ovphysx.usd.joints.articulations import public_joints
from ovphysx.usd.joints.frames import frame_nodes, place_joints
from ovphysx.usd.joints.gears import read_gears
from ovphysx.usd.joints.kinematics import Tolerance
from ovphysx.usd.joints.mimics import read_mimics
from ovphysx.usd.joints.prims import COORDINATE_NAMES, Joint, prototype_joints, read_joints, read_prototype
from ovphysx.usd.joints.topology import find_topologies
from ovphysx.usd.live.edits import Edits
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.scene import read_units
from ovphysx.usd.stage.tree import Node, Tree

_SINGLE_AXES = {"PhysicsRevoluteJoint": "angular", "PhysicsPrismaticJoint": "linear"}


class JointState(NamedTuple):
    joint: Node
    position: str  # the attributes' names
    velocity: str
    unit: float  # what USD's unit comes to: a degree, or 1 for a length


def joint_states(tree: Tree, description: SceneDescription) -> tuple[list[JointState | None], list[JointState]]:
    """Returns the attributes of the articulations' DOFs, with None for a lost one, and those of other joints."""
    joints = read_joints(tree)
    if joints:  # which of them make up the trees depends on their frames and drives
        bodies = {node: node.row for node in tree.nodes if node.body is node}
        frames = Frames(
            tree, [side.body for joint in joints for side in joint.sides if side.body] + frame_nodes(joints)
        )
        place_joints(tree, joints, frames, bodies, Tolerance(read_units(tree.stage)))
        read_servos(tree, joints)
        read_mimics(tree, joints)
        read_gears(tree, joints)
    robots = {topology.top.path: public_joints(topology) for topology in find_topologies(tree, joints)}
    described: list[JointState | None] = []
    for robot in description.articulations:
        own = robots.get(description.bodies["path"][robot.links[0]], [])
        states = [state for joint in own for state in _states(joint)]
        is_same = tuple(joint.node.path for joint in own) == robot.joint_paths and len(states) == len(robot.dofs)
        described += states if is_same else [None] * len(robot.dofs)
    in_trees = {joint for own in robots.values() for joint in own}
    joints += filter(None, (read_prototype(tree, node) for node in prototype_joints(tree)))
    return described, [state for joint in joints if joint not in in_trees for state in _states(joint)]


def edited_dofs(
    stage: Usd.Stage, description: SceneDescription, edits: Edits, only: Sequence[str] | None
) -> dict[str, np.ndarray]:
    """For "position" and "velocity", a mask of the articulations' degrees of freedom that had theirs edited."""
    states: list[JointState | None] = [None] * sum(len(robot.dofs) for robot in description.articulations)
    if states and any(name.startswith("state:") for _, name in edits.properties):
        states = joint_states(Tree(stage, only), description)[0]
    return {
        part: np.array(
            [bool(each and (each.joint.path, getattr(each, part)) in edits.properties) for each in states], bool
        )
        for part in ("position", "velocity")
    }


def _states(joint: Joint) -> list[JointState]:
    states = []
    for place, dof in joint.dofs.items():
        axis = _SINGLE_AXES.get(joint.node.type, COORDINATE_NAMES[place])
        position, velocity = (
            attributes.instance(each.name, axis).name for each in (attributes.STATE_POSITION, attributes.STATE_VELOCITY)
        )
        states.append(JointState(joint.node, position, velocity, dof.unit))
    return states
