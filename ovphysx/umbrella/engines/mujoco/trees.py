"""MuJoCo's kinematic trees: the articulations, and a spanning forest of the other bodies and their joints."""

from collections import defaultdict, deque
from typing import Any

import mujoco
import numpy as np

from ovphysx.description import Articulation
from ovphysx.geometry.poses import Pose
from ovphysx.tensors.flags import AxisKind
from ovphysx.umbrella.engines.mujoco.builder import HARD, WORLD, SpecBuilder
from ovphysx.umbrella.engines.mujoco.dofs import HINGE, SLIDE, add_axis, add_ball, couple
from ovphysx.umbrella.engines.mujoco.joints import Joint


def add_articulation(builder: SpecBuilder, robot: Articulation) -> list[tuple[Any, Any]]:
    """For each degree of freedom: its joint, and its direction in the body if that joint is a ball, else None."""
    axes, found = robot.axes, dict[int, tuple[Any, Any]]()
    frames = [Pose.of(robot.base_pose.tolist())]  # of the axes in the world, at zero coordinates
    for axis in axes[1:]:
        frames.append(frames[axis["parent"]] @ Pose(tuple(axis["position"]), tuple(axis["rotation"])))

    rest = {robot.kinematic_base: builder.pose(robot.kinematic_base)}
    for index in (axes["link"] >= 0).nonzero()[0].tolist():
        chain, above = [index], axes["parent"][index]
        while above >= 0 and axes["link"][above] < 0:
            chain, above = [above, *chain], axes["parent"][above]
        row = int(robot.links[axes["link"][index]])
        parent = int(robot.links[axes["link"][above]]) if above >= 0 else robot.kinematic_base
        rest[row] = frames[index] @ Pose(tuple(axes["link_position"][index]))
        body = builder.add_body(row, parent, rest[parent].inverse() @ rest[row])
        if index == 0 and not robot.is_fixed_base:
            body.add_freejoint()

        into_body = (rest[row] @ builder.center(row)).inverse()
        for step in chain:
            kind, frame = axes["kind"][step], into_body @ frames[step]
            if kind in (AxisKind.FIXED, AxisKind.BALL_REST):
                continue
            own = axes[step : step + (3 if kind == AxisKind.BALL else 1)]
            directions = [frame.rotate(direction) for direction in own["direction"].tolist()]
            dofs, label = list(robot.dofs[own["dof"]]), _label(robot, own["dof"][0])
            if kind == AxisKind.BALL:
                joint = add_ball(builder, body, label, frame.position, directions, dofs)
                found |= {dof: (joint, way) for dof, way in zip(own["dof"].tolist(), directions, strict=True)}
            else:
                kind = HINGE if kind == AxisKind.HINGE else SLIDE
                joint = add_axis(builder, body, label, kind, frame.position, directions[0], dofs[0])
                found[own["dof"][0]] = joint, None

    for follower, leader, ratio, offset in robot.mimics.tolist():
        if found[follower][1] is None and found[leader][1] is None:
            couple(builder, found[follower][0], found[leader][0], ratio, offset)
        else:
            builder.warn(_label(robot, follower), "a mimic on an axis of a ball joint is left out")
    return [found[dof] for dof in range(len(robot.dofs))]


def _label(robot: Articulation, dof: int) -> str:
    return f"{robot.path}: joint {robot.dof_names[dof].partition(':')[0]}"


def add_kinematic_bodies(builder: SpecBuilder) -> None:
    for row in np.flatnonzero(builder.scene.bodies["kinematic"]).tolist():
        builder.add_body(row, WORLD, builder.pose(row))


def add_other_bodies(builder: SpecBuilder) -> None:
    scene = builder.scene
    rows = np.split(scene.joint_rows, np.cumsum(scene.joints["row_count"]))
    joints = [Joint(builder, source, own) for source, own in zip(scene.joints, rows, strict=False)]
    touching: dict[int, list[Joint]] = defaultdict(list)
    for joint in joints:
        # In a tree, a joint that starts open would move its body before the first step.
        for body in joint.bodies if joint.constrains and joint.is_closed else ():
            touching[body].append(joint)

    in_trees = _grow_tree(builder, list(builder.bodies), touching)
    for row in range(len(scene.bodies)):
        if row not in builder.bodies:
            builder.add_body(row, WORLD, builder.pose(row)).add_freejoint()
            in_trees |= _grow_tree(builder, [row], touching)
    for joint in joints:
        if joint.constrains and joint not in in_trees:
            _close_loop(builder, joint)
        joint.add_bounds()


def _grow_tree(builder: SpecBuilder, roots: list[int], touching: dict[int, list[Joint]]) -> set[Joint]:
    waiting, used = deque(roots), set()
    while waiting:
        for joint in touching[parent := waiting.popleft()]:
            side = 1 - joint.bodies.index(parent)
            if joint.bodies[side] not in builder.bodies:
                joint.attach(side)
                used.add(joint)
                waiting.append(joint.bodies[side])
    return used


def _close_loop(builder: SpecBuilder, joint: Joint) -> None:
    """Cuts the loop through a body: a second part of it hangs on the joint, and is welded to the first.

    MuJoCo's equalities have no slides, limits or drives, and this way the joint keeps them all. The parts share the
    mass, since the weld would be soft on a light one.
    """
    last = joint.bodies[1]
    side = int(last != WORLD and not builder.scene.bodies["kinematic"][last])
    ends = builder.bodies[joint.bodies[side]], joint.attach(side)
    weld = builder.spec.add_equality(type=mujoco.mjtEq.mjEQ_WELD, objtype=mujoco.mjtObj.mjOBJ_SITE, **HARD)
    weld.name1, weld.name2 = (builder.add_site(end, Pose()) for end in ends)
    weld.data[10] = builder.metre  # the length that weighs an angle against a distance
