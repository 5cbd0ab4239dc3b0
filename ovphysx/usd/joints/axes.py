"""Lays an articulation out as axes, and moves its links to where its coordinates put them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ovphysx.description import AXIS, Table
from ovphysx.geometry import poses
from ovphysx.geometry.poses import ZERO, Pose, Twist, Vector
from ovphysx.tensors.flags import AxisKind
from ovphysx.usd.joints.dofs import Dof
from ovphysx.usd.joints.kinematics import Step, chain_motion, step_motion, steps
from ovphysx.usd.joints.prims import Joint
from ovphysx.usd.joints.topology import Edge, Topology
from ovphysx.usd.stage.tree import Node


class Axis(NamedTuple):
    parent: int
    step: Step
    offset: Pose  # in the parent, at zero coordinates
    link: Node | None = None
    link_position: Vector = ZERO
    joint_frame: Pose = Pose()


_NO_STEP = Step(AxisKind.FIXED, ZERO, Dof())
_WELD = Step(AxisKind.FIXED, poses.UNIT_VECTORS[0], Dof())


def series(edge: Edge) -> list[Joint]:
    """Orders an edge's joints from parent to child. Stage order leads from the first body to the second."""
    return edge.joints if edge.side(edge.joints[0]) else edge.joints[::-1]


def rest_pose(edge: Edge, joint: Joint) -> Pose:
    """Returns the child's pose in the parent according to one of its joints, at zero coordinates."""
    side = edge.side(joint)
    return joint.frames[1 - side] @ joint.frames[side].inverse()


def edge_pose(edge: Edge, value: Callable[[Dof], float]) -> Pose:
    pose = rest_pose(edge, edge.joints[0])
    for joint in series(edge):
        frame = joint.frames[edge.side(joint)]
        pose = pose @ frame @ chain_motion(steps(joint, not edge.side(joint)), value) @ frame.inverse()
    return pose


def list_axes(topology: Topology) -> list[Axis]:
    """Lists the axes depth first. Axis 0 is the top link's pose at zero coordinates, and holds it unless it moves."""
    top, mounts = topology.top, topology.mounts
    axes = [Axis(-1, _NO_STEP, Pose(), top)]

    def below(link: Node) -> list[tuple[int, Edge, Pose]]:
        return [(len(axes) - 1, edge, rest_pose(edge, edge.joints[0])) for edge in reversed(topology.children[link])]

    rests = [rest_pose(mount, mount.joints[0]) for mount in mounts]
    waiting = [(0, mount, rests[0].inverse() @ rest) for mount, rest in zip(mounts[1:], rests[1:], strict=True)][::-1]
    if mounts and (mounts[0].joints[0].dofs or topology.kinematic_base):
        axes[0] = axes[0]._replace(link=None)
        _extend(axes, 0, mounts[0], Pose())
    elif mounts:
        axes[0] = axes[0]._replace(joint_frame=mounts[0].joints[0].frames[mounts[0].side(mounts[0].joints[0])])
    waiting += below(top)
    while waiting:
        parent, edge, rest = waiting.pop()
        _extend(axes, parent, edge, rest)
        waiting += below(edge.child)
    return axes


def _extend(axes: list[Axis], parent: int, edge: Edge, rest: Pose) -> None:
    """Appends an edge's axes. Each sits at its joint's origin, and has the rotation of the child link."""
    link = Pose(poses.add(axes[parent].link_position, rest.position), rest.rotation)  # in the axis before
    for joint in series(edge):
        frame = joint.frames[edge.side(joint)]
        offset = link @ Pose(frame.position)
        for step in steps(joint, not edge.side(joint)) or [_WELD]:
            axes.append(Axis(parent, step._replace(direction=frame.rotate(step.direction)), offset))
            parent, offset = len(axes) - 1, Pose()
        link = Pose(poses.scaled(frame.position, -1.0))
    axes[-1] = axes[-1]._replace(link=edge.child, link_position=link.position, joint_frame=frame)


def axis_table(axes: list[Axis], links: Mapping[Any, int], dofs: Mapping[Dof, int]) -> Table:
    rows = [
        (
            parent,
            step.kind,
            dofs.get(step.dof, -1),
            links.get(link, -1),
            *offset,
            step.direction,
            position,
            *frame,
            step.dof.has_soft_limits,
            *(0.0, 0.0, 0.0, 0.0),
            False,
        )
        for parent, step, offset, link, position, frame in axes
    ]
    return np.array(rows, AXIS)


def link_states(axes: list[Axis], base: Pose, base_twist: Twist) -> dict[Node, tuple[Pose, Twist]]:
    """Forward kinematics at the start."""
    chain, states = [axis.step for axis in axes], [(base, base_twist)]
    for index, axis in enumerate(axes[1:], 1):
        (pose, twist), (kind, direction, dof) = states[axis.parent], axis.step
        pose = pose @ axis.offset
        if dof.position or kind is AxisKind.BALL:
            pose = pose @ step_motion(chain, index, lambda dof: dof.position)
        if dof.velocity:
            unit = Twist.of_axis(pose.position, pose.rotate(direction), kind is AxisKind.SLIDE)
            twist = twist.plus(unit, dof.velocity)
        states.append((pose, twist))
    return {
        axis.link: (pose @ Pose(axis.link_position), twist)
        for axis, (pose, twist) in zip(axes, states, strict=True)
        if axis.link
    }
