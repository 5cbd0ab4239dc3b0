"""Joints outside the articulations' trees, in the model. A joint owns its rows.

The frame on a side that is not dynamic is kept relative to the loaded pose of the side that is, so it follows that body
into every clone and every world's frame.
"""

import numpy as np

from ovphysx.description import JOINT, JOINT_ROW, Articulation, SceneDescription
from ovphysx.geometry import poses
from ovphysx.model.rows import matching_members, state_fields
from ovphysx.model.table import Column, NestedTable, Table
from ovphysx.tensors.flags import BodyFlag
from ovphysx.tensors.storage import host_rows

JOINT_STATE_FIELDS, JOINT_ROW_STATE_FIELDS = state_fields("joint"), state_fields("joint_row")


def joint_table(description: SceneDescription | None, bodies: Table, first_shape: int) -> NestedTable:
    """`bodies` are the stage's own. In the model, its shapes start at the stage order `first_shape`."""
    authored = description.joints if description else np.zeros(0, JOINT)
    joints = np.concatenate([authored, _mounts(description.articulations if description else (), bodies)])
    rows = description.joint_rows if description else np.zeros(0, JOINT_ROW)
    joint = matching_members("joint", joints)
    joint["cone_y"], joint["cone_z"] = joints["cone"].T
    joint["first_anchor"], joint["end_anchor"] = joints["anchor_colliders"].T + first_shape

    parts = {name: matching_members(name, rows) for name in ("joint_row", "joint_row_dof", *JOINT_ROW_STATE_FIELDS)}
    parts["joint_row"]["loaded_position"] = rows["position"]

    sides, frames = joints["bodies"], joints["frames"].copy()
    held, own, other = _anchored_sides(sides, bodies)
    loaded = np.vstack([bodies["loaded_pose"], poses.IDENTITY])
    frames[held] = poses.relative(loaded[other], poses.compose(loaded[own], frames[held]))
    return NestedTable(
        Table(**parts),
        part_count=joints["row_count"],
        path=joints["path"],  # a clone keeps that of the prim
        bodies=sides.copy(),
        frames=frames,
        is_mount=np.arange(len(joints)) >= len(authored),
        joint=joint,
        **{name: host_rows(name, len(joints)) for name in JOINT_STATE_FIELDS},
    )


def _mounts(articulations: tuple[Articulation, ...], bodies: Table) -> Column:
    """Returns a joint without rows from each kinematic base to link 0 of its articulation.

    Its first frame is the base. As a joint, it is cloned, kept in one world and removed like any other.
    """
    mounted = [robot for robot in articulations if robot.kinematic_base >= 0]
    mounts = np.zeros(len(mounted), JOINT)
    mounts["collides"], mounts["break_force"], mounts["break_torque"] = True, np.inf, np.inf
    for mount, robot in zip(mounts, mounted, strict=True):
        mount["path"], mount["bodies"] = robot.path, (robot.kinematic_base, robot.links[0])
        mount["frames"] = poses.relative(bodies["loaded_pose"][robot.kinematic_base], robot.base_pose), poses.IDENTITY
    return mounts


def dynamic_sides(sides: Column, bodies: Table) -> Column:
    return np.asarray(np.append(bodies["body_flags"] & BodyFlag.KINEMATIC == 0, False)[sides])


def joint_frames(joints: Table, bodies: Table, origins: Column) -> Column:
    """[n, 2, 7]: in each side's body, or relative to the world's origin."""
    frames = joints["frames"].copy()
    held, own, other = _anchored_sides(joints["bodies"], bodies)
    anchors, on_body = poses.compose(bodies["loaded_pose"][other], frames[held]), own >= 0
    # A kinematic body that all worlds share has the origin of world 0.
    own_origin, other_origin = (origins[bodies["world"][rows[on_body]]].astype(float) for rows in (own, other))
    anchors[on_body, :3] += other_origin - own_origin
    anchors[on_body] = poses.relative(bodies["loaded_pose"][own[on_body]], anchors[on_body])
    frames[held] = anchors
    return frames


def _anchored_sides(sides: Column, bodies: Table) -> tuple[Column, Column, Column]:
    """A mask of the sides that are not dynamic; for each of them its own body or -1, and the body across the joint."""
    held = ~dynamic_sides(sides, bodies)
    return held, sides[held], sides[:, ::-1][held]
