"""Robots and joints, from the model to the buffers of the field table, and back."""

from dataclasses import replace

import numpy as np

from ovphysx.mechanisms import rate_for_softness
from ovphysx.model.buffers.layout import Layout, RobotLayout
from ovphysx.model.joints import JOINT_ROW_STATE_FIELDS, JOINT_STATE_FIELDS, joint_frames
from ovphysx.model.model import Model
from ovphysx.model.robots import DOF_STATE_FIELDS, ROBOT_STATE_FIELDS
from ovphysx.model.table import Column, NestedTable, starts
from ovphysx.tensors.storage import Storage, host_rows

_CHAIN_DEPTH = 32  # axes from the base to a tip: beyond this, contacts are solved in the order of the links


def robot_buffers(model: Model, layout: Layout, lane_slots: Column) -> dict[str, Column]:
    """The public buffers that mirror `dof` and `dof_state` are left to the kernels."""
    placed, robots = layout.robots, model.robots.take(layout.robots.order)
    buffers, in_use = {name: robots[name] for name in ROBOT_STATE_FIELDS}, placed.dof_slots()
    for name, values in robots.parts.columns.items():
        buffers[name] = np.zeros(in_use.shape, values.dtype)
        buffers[name][in_use] = values

    robot = buffers["robot"] = host_rows("robot", len(robots))
    robot["root"], robot["topology"], robot["world"] = placed.links[:, 0], placed.topology_index, placed.worlds
    mounts, by_root = np.flatnonzero(model.joints["is_mount"][layout.joints.order]), np.full(len(model.bodies), -1)
    by_root[layout.joints.bodies[mounts, 1]] = mounts
    robot["mount"] = by_root[robot["root"]]
    link = buffers["link"] = host_rows("link", len(model.bodies))
    link["root"], link["axis"] = -1, model.bodies["link_axis"][layout.body_order]
    owner, rows = np.nonzero(placed.links >= 0)[0], placed.links[placed.links >= 0]
    link["root"][rows], link["lane_slot"][rows] = robot["root"][owner], lane_slots[owner]
    return buffers | _topologies(placed)


def joint_buffers(model: Model, layout: Layout) -> dict[str, Column]:
    placed, joints = layout.joints, model.joints.take(layout.joints.order)
    joint, frames = joints["joint"], joint_frames(joints, model.bodies, model.origins)
    for side, name in enumerate("ab"):
        joint[f"body_{name}"] = placed.bodies[:, side]
        joint[f"position_{name}"], joint[f"rotation_{name}"] = frames[:, side, :3], frames[:, side, 3:]
    joint["world"], joint["first_row"] = placed.worlds, starts(joints["part_count"])[:-1]
    joint["island"] = _islands(np.where(placed.dynamic, placed.bodies, placed.bodies[:, ::-1]), len(model.bodies))

    held, spans = placed.bodies[placed.dynamic], host_rows("body_joints", len(model.bodies))
    spans["count"] = np.bincount(held, minlength=len(spans))
    spans["first"] = starts(spans["count"])[:-1]
    lists = {"body_joints": spans, "body_joint": np.nonzero(placed.dynamic)[0][np.argsort(held, kind="stable")]}
    return lists | joints.parts.columns | {name: joints[name] for name in ("joint", *JOINT_STATE_FIELDS)}


def with_joint_state_of(storage: Storage, model: Model, layout: Layout) -> Model:
    """The model with the state that the buffers' robots and joints have reached."""

    def fetched(table: NestedTable, order: Column, names: list[str], parts: dict[str, Column]) -> NestedTable:
        current = table.take(order).having(**{name: storage.download(name) for name in names})
        return current.having_parts(**parts).take(np.argsort(order))

    in_use = layout.robots.dof_slots()
    dofs = {name: storage.download(name)[in_use] for name in DOF_STATE_FIELDS}
    rows = {name: storage.download(name) for name in JOINT_ROW_STATE_FIELDS}
    return replace(
        model,
        robots=fetched(model.robots, layout.robots.order, ROBOT_STATE_FIELDS, dofs),
        joints=fetched(model.joints, layout.joints.order, JOINT_STATE_FIELDS, rows),
    )


def _islands(ends: Column, body_count: int) -> Column:
    """For each pair of bodies, the first pair that it is connected to. By hooking and pointer jumping."""
    roots = np.arange(body_count)
    while (apart := roots[ends[:, 0]] != roots[ends[:, 1]]).any():
        lower, higher = np.sort(roots[ends[apart]], axis=1).T
        np.minimum.at(roots, higher, lower)
        while (roots[roots] != roots).any():
            roots = roots[roots]
    _, firsts, islands = np.unique(roots[ends[:, 0]], return_index=True, return_inverse=True)
    return firsts[islands]


def _topologies(placed: RobotLayout) -> dict[str, Column]:
    trees, topology = [tree for tree, _ in placed.topologies], host_rows("topology", len(placed.topologies))
    topology["axis_count"], topology["mimic_count"] = [len(t.axes) for t in trees], [len(t.rigid_mimics) for t in trees]
    topology["first_axis"], topology["first_mimic"] = (
        starts(topology["axis_count"])[:-1],
        starts(topology["mimic_count"])[:-1],
    )
    topology["dof_count"] = [len(tree.outline.dof_names) for tree in trees]
    topology["floating"] = [not tree.outline.is_fixed_base for tree in trees]
    topology["has_gimbals"] = [tree.axes["crossed_hinges"].any() for tree in trees]
    topology["substep_rate"] = [max(map(rate_for_softness, tree.axes["solref"].tolist())) for tree in trees]
    axis = np.concatenate([host_rows("axis", 0), *(tree.axes for tree in trees)])
    bodies = (np.append(offsets, 0)[tree.axes["link"]] for tree, offsets in placed.topologies)
    axis["body"] = np.concatenate([np.zeros(0, int), *bodies])
    extents = [_depth_and_subtree_ends(tree.axes["parent"].tolist()) for tree in trees]
    axis["subtree_end"] = [end for _, ends in extents for end in ends]
    # Mimics tie distant joints together, so each impulse has to reach the whole tree.
    topology["is_chain"] = np.greater([depth for depth, _ in extents], _CHAIN_DEPTH) & (topology["mimic_count"] == 0)
    return {
        "topology": topology,
        "axis": axis,
        "mimic": np.concatenate([host_rows("mimic", 0), *(t.rigid_mimics for t in trees)]),
    }


def _depth_and_subtree_ends(parents: list[int]) -> tuple[int, list[int]]:
    heights, ends = [1] * len(parents), list(range(1, len(parents) + 1))
    for axis in range(len(parents) - 1, 0, -1):
        parent = parents[axis]
        heights[parent], ends[parent] = max(heights[parent], heights[axis] + 1), max(ends[parent], ends[axis])
    return heights[0], ends
