"""How far joints are open. `pose` is each body's in the world frame, with a last row for whatever is static."""

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.table import Column
from ovphysx.tensors.flags import AxisKind, Coordinate
from ovphysx.tensors.storage import Storage


def joint_gaps(storage: Storage, pose: Floats, origins: Floats) -> Floats:
    """For each joint outside the articulations, along the axes that it locks."""
    joints, rows = storage.download("joint"), storage.download("joint_row")
    apart = poses.relative(*(_frames(joints, side, pose, origins) for side in "ab"))
    joint = np.repeat(np.arange(len(joints)), joints["row_count"])
    locked = (rows["locked"] != 0) & (rows["coordinate"] <= Coordinate.Z)
    return np.sqrt(np.bincount(joint[locked], apart[joint[locked], rows["coordinate"][locked]] ** 2, len(joints)))


def link_gaps(storage: Storage, layout: Layout, pose: Floats, origins: Floats) -> Floats:
    """For each robot, the most that a joint is from where the parent link and the joint's coordinates put it."""
    robots = storage.download("robot")
    start = storage.download("kinematic_start")[robots["root"]]
    bases = np.hstack([origins[robots["world"]] + start["position"] + start["residual"], start["rotation"]])
    carried = robots["mount"] >= 0
    bases[carried] = _frames(storage.download("joint")[robots["mount"][carried]], "a", pose, origins)
    coordinates, gaps = storage.download("dof_state")["position"].astype(float), np.zeros(len(robots))
    for number, (tree, _) in enumerate(layout.robots.topologies):
        rows = np.flatnonzero(layout.robots.topology_index == number)
        gaps[rows] = _gaps_of_trees(tree.axes, bases[rows], pose[layout.robots.links[rows]], coordinates[rows])
    return gaps


def _frames(joints: Column, side: str, pose: Floats, origins: Floats) -> Floats:
    body = joints[f"body_{side}"]
    frames = poses.compose(pose[body], np.hstack([joints[f"position_{side}"], joints[f"rotation_{side}"]]))
    frames[body < 0, :3] += origins[joints["world"][body < 0]]
    return frames


def _gaps_of_trees(axes: Column, bases: Floats, links: Floats, coordinates: Floats) -> Floats:
    """Forward kinematics that starts afresh at each link, so that the gaps along a chain do not add up."""
    frames: list[Floats] = []
    gaps = np.zeros(len(bases))
    for index, axis in enumerate(axes):
        frame = bases
        if index:
            frame = poses.compose(frames[axis["parent"]], np.append(axis["position"], axis["rotation"]))
            frame = poses.compose(frame, _motion(axes[index:], coordinates))
        if axis["link"] >= 0:
            found = poses.compose(links[:, axis["link"]], np.append(-axis["link_position"], poses.IDENTITY[3:]))
            gaps = np.maximum(gaps, np.linalg.norm(found[:, :3] - frame[:, :3], axis=1)) if index else gaps
            frame = found
        frames.append(frame)
    return gaps


def _motion(axes: Column, coordinates: Floats) -> Floats:
    """Of the first of these axes. A ball's rotation vector takes in the coordinates of the two that follow."""
    kind, motion = axes["kind"][0], np.tile(poses.IDENTITY, (len(coordinates), 1))
    own = axes[: {AxisKind.SLIDE: 1, AxisKind.HINGE: 1, AxisKind.BALL: 3}.get(kind, 0)]
    vector = coordinates[:, own["dof"]] @ own["direction"]
    if kind == AxisKind.SLIDE:
        motion[:, :3] = vector
    else:
        motion[:, 3:] = poses.turns_by(vector)
    return motion
