"""Joints in maximal coordinates, solved as constraints between two bodies: their tables and starting poses."""

import dataclasses
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ovphysx.description import JOINT, JOINT_ROW, Table
from ovphysx.geometry import poses
from ovphysx.geometry.poses import AXIS_ROTATIONS, Pose, Twist
from ovphysx.tensors.flags import Coordinate
from ovphysx.usd.joints.dofs import Dof
from ovphysx.usd.joints.kinematics import States, Tolerance, general_motion, measure, split
from ovphysx.usd.joints.prims import TURNS, WORLD, Joint, is_equality
from ovphysx.usd.stage.tree import Tree

_Row = tuple[Coordinate, bool, Dof]


def joint_tables(
    tree: Tree, joints: Sequence[Joint], in_trees: Collection[Joint], states: States, tolerance: Tolerance
) -> tuple[list[Joint], Table, Table]:
    """The joints that need rows, and their tables, without colours and anchors.

    A joint in a tree needs one only for a cone or a distance, which its degrees of freedom cannot express.
    """
    kept = [joint for joint in joints if joint not in in_trees or joint.cone or joint.distance]
    table, rows = [], []
    for joint in kept:
        first, second = (states.pose(body) @ frame for body, frame in zip(joint.bodies, joint.frames, strict=True))
        motion = first.inverse() @ second
        values = unwrapped(joint, motion)
        own = list(_bounds(joint, values))
        is_soft = joint not in in_trees and is_equality(joint.node)
        if joint in in_trees:
            breaks, collides = (math.inf, math.inf), True
        else:
            breaks, collides = (joint.break_force, joint.break_torque), joint.collides
            own = sorted(_coordinates(joint, values), key=lambda row: (not row[1], row[0])) + own
            if not is_soft and not tolerance.holds(joint, first, second):
                tree.warn(joint.node, "its two frames do not meet at the start, so it will pull its bodies together")
        frames = [(frame @ Pose(rotation=AXIS_ROTATIONS[joint.axis])).row() for frame in joint.frames]
        table.append(
            (joint.node.path, joint.bodies, frames, len(own), joint.cone or 0.0, *breaks, collides, is_soft, 0, 0)
        )
        rows += [(coordinate, locked, *dof.row()) for coordinate, locked, dof in own]
    return kept, np.array(table, JOINT), np.array(rows, JOINT_ROW)


def colors(joints: Sequence[Joint], owners: Mapping[int, Hashable]) -> list[int]:
    """Colours the joints greedily. `owners` maps each dynamic body to itself, or to its articulation."""
    taken: dict[Any, set[int]] = defaultdict(set)
    least_free: dict[Any, int] = defaultdict(int)  # counting from 0 would be quadratic in the joints of one body
    chosen = []
    for joint in joints:
        ends = [owners[body] for body in joint.bodies if body in owners]
        candidates = itertools.count(max((least_free[end] for end in ends), default=0))
        chosen.append(next(color for color in candidates if not any(color in taken[end] for end in ends)))
        for end in ends:
            taken[end].add(chosen[-1])
            while least_free[end] in taken[end]:
                least_free[end] += 1
    return chosen


def _coordinates(joint: Joint, values: Sequence[float]) -> Iterator[_Row]:
    is_hinge = sum(turn in joint.dofs for turn in TURNS) == 1
    for place, value in enumerate(values):
        coordinate = Coordinate(place // 3 * 3 + (place - joint.axis) % 3)
        dof, is_turn = joint.dofs.get(place), place in TURNS
        # A hinge has its row even when nothing acts along it, since state files hold that row.
        if dof is None or not dof.is_free() or (is_turn and is_hinge):
            start = dataclasses.replace(dof or Dof(), position=value)
            yield coordinate, dof is None, start if is_turn or joint.slide_sign > 0 else start.negated()


def _bounds(joint: Joint, values: Sequence[float]) -> Iterator[_Row]:
    if joint.cone:
        swing = [values[3 + (joint.axis + after) % 3] for after in (1, 2)]
        angle, share = math.hypot(*swing), math.hypot(swing[0] / joint.cone[0], swing[1] / joint.cone[1])
        yield Coordinate.CONE, False, Dof(position=angle - angle / share if share else -min(joint.cone), upper=0.0)
    if joint.distance:
        yield Coordinate.DISTANCE, False, dataclasses.replace(joint.distance, position=math.hypot(*values[:3]))


def pose_jointed_bodies(
    tree: Tree, joints: Sequence[Joint], states: States, moving_with: Mapping[int, Sequence[int]], tolerance: Tolerance
) -> None:
    """Poses bodies along a spanning tree of the joints. `moving_with` lists the bodies that move with each, if any."""
    around: dict[int, list[tuple[Joint, int]]] = defaultdict(list)
    for joint in joints:
        if not joint.distance:
            for side, body in enumerate(joint.bodies):
                around[body].append((joint, side))
    hanging = {body for joint in joints for body in moving_with[joint.bodies[1]]}
    pinned = [body for body in around if not moving_with[body]]
    placed = {WORLD, *pinned}
    for tops in (pinned, *([body] for body in sorted(around, key=lambda body: (body in hanging, body)))):
        if tops is not pinned and tops[0] in placed:
            continue
        waiting = deque(tops if tops is pinned else moving_with[tops[0]])
        placed.update(waiting)
        while waiting:
            for joint, side in around.get(waiting.popleft(), ()):
                if (child := joint.bodies[1 - side]) not in placed:
                    _pose_child(tree, joint, side, states, moving_with[child], tolerance)
                    placed.update(moving_with[child])
                    waiting += moving_with[child]


def unwrapped(joint: Joint, motion: Pose) -> list[float]:
    """Returns a joint's six coordinates, with the twist unwrapped to lie nearest to its state and limits."""
    values = measure(joint, motion)
    if twist := joint.dofs.get(3 + joint.axis):
        nearest = twist.position + math.remainder(values[3 + joint.axis] - twist.position, math.tau)
        turns = (nearest, nearest - math.tau, nearest + math.tau)
        values[3 + joint.axis] = min(turns, key=lambda angle: max(twist.lower - angle, angle - twist.upper, 0.0))
    return values


def _pose_child(
    tree: Tree, joint: Joint, side: int, states: States, moving: Sequence[int], tolerance: Tolerance
) -> None:
    """Poses the body across a joint from the one on `side`. What the joint leaves open stays as authored."""
    parent, child = joint.bodies[side], joint.bodies[1 - side]
    first, second = (states.authored_pose(body) @ frame for body, frame in zip(joint.bodies, joint.frames, strict=True))
    placed = [states.pose(body) @ frame for body, frame in zip(joint.bodies, joint.frames, strict=True)]
    if not tolerance.holds(joint, first, second) and tolerance.holds(joint, *placed):
        first, second = placed  # the child was authored to fit its parent's posed state
    motion = first.inverse() @ second
    is_posed = any(dof.position for dof in joint.dofs.values())
    if not is_posed:
        values = unwrapped(joint, motion)
        for place, dof in joint.dofs.items():
            dof.position = values[place]
    if sum(dof.clamp(tree, joint.node) for dof in joint.dofs.values()) or is_posed:
        motion, is_posed = general_motion(joint), True

    near = states.pose(parent) @ joint.frames[side]
    far = near @ (motion.inverse() if side else motion)
    is_moved = is_posed or states.pose(parent) != states.authored_pose(parent)
    shift = far @ joint.frames[1 - side].inverse() @ states.pose(child).inverse() if is_moved else None
    if shift:
        for body in moving:
            states.move(body, shift)

    if any(dof.velocity for dof in joint.dofs.values()):
        first, second = (far, near) if side else (near, far)
        slide, swing, twist = split(joint, lambda dof: dof.velocity)
        spin = poses.add(first.rotate(swing), second.rotate(twist))
        relative = Twist.about(second.position, first.rotate(slide), spin)
        change = states.twist(parent).plus(relative, -1.0 if side else 1.0).plus(states.twist(child), -1.0)
    else:
        change = states.twist(parent).plus(states.authored_twist(parent), -1.0)
    if change != Twist():
        for body in moving:
            states.set(body, states.pose(body), states.twist(body).plus(change))
