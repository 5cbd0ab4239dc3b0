"""Starts the bodies that hang on joints outside articulations where the joints' state puts them."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from ovphysx.geometry import poses
from ovphysx.geometry.poses import Pose, Twist
from ovphysx.usd.joints.coordinates import Tolerance, general_motion, measure, split
from ovphysx.usd.joints.prims import WORLD, Joint
from ovphysx.usd.joints.states import States
from ovphysx.usd.stage.tree import Tree


def carry_bodies(
    tree: Tree, joints: Sequence[Joint], states: States, wholes: Mapping[int, Sequence[int]], tolerance: Tolerance
) -> None:
    """Walks a spanning tree of the joints. `wholes` has what moves with each body: nothing if it cannot be moved."""
    around: dict[int, list[tuple[Joint, int]]] = defaultdict(list)
    for joint in joints:
        if not joint.distance:
            for side, body in enumerate(joint.bodies):
                around[body].append((joint, side))
    hanging = {body for joint in joints for body in wholes[joint.bodies[1]]}
    pinned = [body for body in around if not wholes[body]]
    placed = {WORLD, *pinned}
    for tops in (pinned, *([body] for body in sorted(around, key=lambda body: (body in hanging, body)))):
        if tops is not pinned and tops[0] in placed:
            continue
        waiting = deque(tops if tops is pinned else wholes[tops[0]])
        placed.update(waiting)
        while waiting:
            for joint, side in around.get(waiting.popleft(), ()):
                if (child := joint.bodies[1 - side]) not in placed:
                    _carry(tree, joint, side, states, wholes[child], tolerance)
                    placed.update(wholes[child])
                    waiting += wholes[child]


def unwrapped(joint: Joint, motion: Pose) -> list[float]:
    """Its six coordinates. The twist is in the turn nearest to its state, or else to its limits."""
    values = measure(joint, motion)
    if twist := joint.dofs.get(3 + joint.axis):
        nearest = twist.position + math.remainder(values[3 + joint.axis] - twist.position, math.tau)
        turns = (nearest, nearest - math.tau, nearest + math.tau)
        values[3 + joint.axis] = min(turns, key=lambda angle: max(twist.lower - angle, angle - twist.upper, 0.0))
    return values


def _carry(tree: Tree, joint: Joint, side: int, states: States, whole: Sequence[int], tolerance: Tolerance) -> None:
    """From the body on one side of a joint to that on the other. What the joint does not say stays as authored."""
    parent, child = joint.bodies[side], joint.bodies[1 - side]
    first, second = (states.authored_pose(body) @ frame for body, frame in zip(joint.bodies, joint.frames, strict=True))
    placed = [states.pose(body) @ frame for body, frame in zip(joint.bodies, joint.frames, strict=True)]
    if not tolerance.holds(joint, first, second) and tolerance.holds(joint, *placed):
        first, second = placed  # it was authored for where its parent's joint states put that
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
        for body in whole:
            states.move(body, shift)

    if any(dof.velocity for dof in joint.dofs.values()):
        first, second = (far, near) if side else (near, far)
        slide, swing, twist = split(joint, lambda dof: dof.velocity)
        spin = poses.add(first.rotate(swing), second.rotate(twist))
        relative = Twist.about(second.position, first.rotate(slide), spin)
        kick = states.twist(parent).plus(relative, -1.0 if side else 1.0).plus(states.twist(child), -1.0)
    else:
        kick = states.twist(parent).plus(states.authored_twist(parent), -1.0)
    if kick != Twist():
        for body in whole:
            states.set(body, states.pose(body), states.twist(body).plus(kick))
