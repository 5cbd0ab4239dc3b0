"""Articulations in the model. A robot owns its degrees of freedom, and each of its links names it in `bodies`."""

from dataclasses import dataclass

import numpy as np

from ovphysx.description import DOF, Articulation
from ovphysx.geometry import poses
from ovphysx.model.rows import matching_members, state_fields, states_at
from ovphysx.model.table import Column, NestedTable, Table
from ovphysx.tensors.flags import AxisKind, BodyFlag
from ovphysx.tensors.measures import Outline
from ovphysx.tensors.storage import host_rows

ROBOT_STATE_FIELDS, DOF_STATE_FIELDS = state_fields("robot"), state_fields("robot", "dof_slot")
LINK_FLAGS = int(BodyFlag.LINK | BodyFlag.FOLLOWER | BodyFlag.ANCHORED | BodyFlag.NO_SELF_COLLISION)
_SAME_POINT = 1e-5  # of the longest of a tree's links
_PERPENDICULAR = 1e-5  # the cosine between axes that are at right angles


@dataclass(frozen=True, eq=False)
class Tree:
    """The topology that a robot shares with its clones."""

    outline: Outline
    axes: Column  # as the kernels take them, but for `body`, which depends on the layout
    mimics: Column
    rigid_mimics: Column  # those that the articulated-body algorithm enforces


def robot_table(articulations: tuple[Articulation, ...]) -> NestedTable:
    dofs = np.concatenate([np.zeros(0, DOF), *(robot.dofs for robot in articulations)])
    parts = {name: np.zeros(len(dofs), host_rows(name, 0).dtype) for name in DOF_STATE_FIELDS}
    parts |= {name: matching_members(name, dofs) for name in ("dof", "dof_state", "loaded_dof")}
    for name in ("position_target", "velocity_target"):
        parts[f"dof_{name}"][:] = dofs[name]
    return NestedTable(
        Table(**parts),
        part_count=np.array([len(robot.dofs) for robot in articulations], np.int64),
        path=np.array([robot.path for robot in articulations], object),
        solver_row=np.zeros(len(articulations), np.int32),
        tree=np.fromiter(map(_tree, articulations), object, len(articulations)),
        **{name: host_rows(name, len(articulations)) for name in ROBOT_STATE_FIELDS},
    )


def with_links(bodies: Table, articulations: tuple[Articulation, ...]) -> Table:
    """Marks the links among a stage's bodies, and gives each link 0 its robot's base."""
    changed = ("robot", "link", "link_axis", "body_flags", "loaded_pose", "loaded_start", "loaded_velocity")
    robot, link, link_axis, flags, pose, start, velocity = columns = [bodies[name].copy() for name in changed]
    for number, articulation in enumerate(articulations):
        rows, axis_links = articulation.links, articulation.axes["link"]
        axes = np.flatnonzero(axis_links >= 0)
        robot[rows], link[rows], link_axis[rows[axis_links[axes]]] = number, np.arange(len(rows)), axes
        flags[rows] |= _axis_flags(articulation)[link_axis[rows]]
        start[rows[0]] = articulation.base_pose
        if axis_links[0] == 0:
            pose[rows[0]] = articulation.base_pose
        if articulation.is_fixed_base:
            velocity[rows[0]] = 0
    flags[(robot >= 0) & (flags & BodyFlag.SWEPT != 0)] |= BodyFlag.SPECULATIVE
    return bodies.having(
        **dict(zip(changed, columns, strict=True)),
        state=states_at(pose, velocity),
        kinematic_start=states_at(start, velocity),
    )


def _axis_flags(articulation: Articulation) -> Column:
    """Returns, for each axis, the body flags of the link that may be attached to it."""
    axes = articulation.axes
    anchored = (axes["kind"] == AxisKind.FIXED) & articulation.is_fixed_base
    for axis in range(1, len(axes)):
        anchored[axis] &= anchored[axes["parent"][axis]]
    common = BodyFlag.LINK if articulation.self_collision else BodyFlag.LINK | BodyFlag.NO_SELF_COLLISION
    flags = int(common) + anchored * int(BodyFlag.ANCHORED) + (np.arange(len(axes)) > 0) * int(BodyFlag.FOLLOWER)
    return np.asarray(flags, np.int32)


def _tree(articulation: Articulation) -> Tree:
    axes, mimics = matching_members("axis", articulation.axes), matching_members("mimic", articulation.mimics)
    axes["is_last_child"][len(axes) - 1 - np.unique(axes["parent"][::-1], return_index=True)[1]] = 1
    moving = np.flatnonzero(axes["dof"] >= 0)
    axis_of_dof = moving[np.argsort(axes["dof"][moving])]
    for name in ("follower", "leader"):
        mimics[name] = axis_of_dof[mimics[name]]
    coupled = np.flatnonzero(articulation.axes["is_coupled"])
    _mark_gimbals(axes, np.concatenate([mimics["follower"], mimics["leader"], coupled]))
    outline = Outline(
        articulation.link_names,
        articulation.joint_names,
        articulation.dof_names,
        bool(articulation.is_fixed_base),
        bool(axes["link"][0] == 0),
    )
    return Tree(outline, axes, mimics, np.delete(mimics, list(articulation.soft_mimics)))


def _mark_gimbals(axes: Column, coupled: Column) -> None:
    """Finds the runs of hinges through one point, each the only child of the one before."""
    is_hinge, apart = axes["kind"] == AxisKind.HINGE, np.linalg.norm(axes["position"], axis=1)
    is_only_child = np.append(False, np.bincount(axes["parent"][1:], minlength=len(axes))[axes["parent"][1:]] == 1)
    size = max(apart.max(), np.abs(axes["link_position"]).max())
    follows = is_hinge & is_hinge[axes["parent"]] & is_only_child & (apart <= _SAME_POINT * size)
    follows = np.append(follows, [False, False])
    for first in np.flatnonzero(follows[1:] & ~follows[:-1]).tolist():
        if not follows[first + 2]:
            axes["crossed_hinges"][first] = 2 * (axes["link"][first + 1] >= 0)
            continue
        axes["crossed_hinges"][first], run = 3, axes[first : first + 3]
        cosines = (poses.rotate(run["rotation"][1:], run["direction"][1:]) * run["direction"][:-1]).sum(axis=1)
        if (np.abs(cosines) < _PERPENDICULAR).all() and not np.isin(coupled, range(first, first + 3)).any():
            run["cardan"] = 1, 2, 3
