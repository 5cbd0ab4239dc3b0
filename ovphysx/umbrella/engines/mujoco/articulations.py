"""An articulation as a tree of MuJoCo's bodies."""

from typing import Any

from ovphysx.description import Articulation
from ovphysx.geometry.poses import Pose
from ovphysx.tensors.flags import AxisKind
from ovphysx.umbrella.engines.mujoco.dofs import HINGE, SLIDE, add_axis, add_ball, couple
from ovphysx.umbrella.engines.mujoco.draft import Draft


def add_articulation(draft: Draft, robot: Articulation) -> list[tuple[Any, Any]]:
    """For each degree of freedom: its joint, and its direction in the body if that joint is a ball, else None."""
    axes, found = robot.axes, dict[int, tuple[Any, Any]]()
    frames = [Pose.of(robot.base_pose.tolist())]  # of the axes in the world, at zero coordinates
    for axis in axes[1:]:
        frames.append(frames[axis["parent"]] @ Pose(tuple(axis["position"]), tuple(axis["rotation"])))

    rest = {robot.kinematic_base: draft.pose(robot.kinematic_base)}
    for index in (axes["link"] >= 0).nonzero()[0].tolist():
        chain, above = [index], axes["parent"][index]
        while above >= 0 and axes["link"][above] < 0:
            chain, above = [above, *chain], axes["parent"][above]
        row = int(robot.links[axes["link"][index]])
        parent = int(robot.links[axes["link"][above]]) if above >= 0 else robot.kinematic_base
        rest[row] = frames[index] @ Pose(tuple(axes["link_position"][index]))
        body = draft.add_body(row, parent, rest[parent].inverse() @ rest[row])
        if index == 0 and not robot.is_fixed_base:
            body.add_freejoint()

        into_body = (rest[row] @ draft.center(row)).inverse()
        for step in chain:
            kind, frame = axes["kind"][step], into_body @ frames[step]
            if kind in (AxisKind.FIXED, AxisKind.BALL_REST):
                continue
            own = axes[step : step + (3 if kind == AxisKind.BALL else 1)]
            directions = [frame.rotate(direction) for direction in own["direction"].tolist()]
            dofs, label = list(robot.dofs[own["dof"]]), _label(robot, own["dof"][0])
            if kind == AxisKind.BALL:
                joint = add_ball(draft, body, label, frame.position, directions, dofs)
                found |= {dof: (joint, way) for dof, way in zip(own["dof"].tolist(), directions, strict=True)}
            else:
                kind = HINGE if kind == AxisKind.HINGE else SLIDE
                found[own["dof"][0]] = add_axis(draft, body, label, kind, frame.position, directions[0], dofs[0]), None

    for follower, leader, ratio, offset in robot.mimics.tolist():
        if found[follower][1] is None and found[leader][1] is None:
            couple(draft, found[follower][0], found[leader][0], ratio, offset)
        else:
            draft.warn(_label(robot, follower), "a mimic on an axis of a ball joint is left out")
    return [found[dof] for dof in range(len(robot.dofs))]


def _label(robot: Articulation, dof: int) -> str:
    return f"{robot.path}: joint {robot.dof_names[dof].partition(':')[0]}"
