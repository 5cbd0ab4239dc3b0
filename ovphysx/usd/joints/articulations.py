"""Describes one articulation, and starts its links where its root and its joints' state put them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ovphysx import limits
from ovphysx.description import DOF, MIMIC, Articulation
from ovphysx.geometry.poses import Twist
from ovphysx.usd.joints.axes import axis_table, edge_pose, link_states, list_axes, rest_pose
from ovphysx.usd.joints.kinematics import States, Tolerance
from ovphysx.usd.joints.mimics import follow_leaders
from ovphysx.usd.joints.prims import WORLD, Joint
from ovphysx.usd.joints.topology import Edge, Topology, parents_first
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node, Tree

_SAME_VELOCITY = 1e-2  # as a share of it
_NAMED = 4  # links in one warning


def describe_articulation(
    tree: Tree, topology: Topology, rows: Mapping[Node, int], states: States, tolerance: Tolerance
) -> Articulation:
    below = {link: [edge.child for edge in edges] for link, edges in topology.children.items()}
    links = parents_first([mount.child for mount in topology.mounts] or [topology.top], below, lambda link: link.row)
    joints = public_joints(topology)
    numbers = {link: number for number, link in enumerate(links)}
    held = {joint: numbers[edge.child] for edge in topology.edges() for joint in edge.joints}
    dofs = {dof: number for number, dof in enumerate(dof for joint in joints for dof in joint.dofs.values())}
    limits.DEGREES_OF_FREEDOM.check(len(dofs), f"{topology.path}: has")
    mimics = [mimic for joint in joints for mimic in joint.mimics if mimic.leader in dofs]
    for joint in joints:
        for dof in joint.dofs.values() if len(joint.dofs) == 1 else ():
            dof.has_soft_limits = any(map(joint.node.has, (*attributes.LIMIT_SOFTNESS, attributes.MJC_MARGIN)))
    follow_leaders(tree, joints, mimics)
    for edge in topology.edges():
        for joint in edge.joints:
            if min(joint.break_force, joint.break_torque) < math.inf:
                tree.warn(joint.node, f"a joint in a tree cannot break; set {attributes.EXCLUDED.name} on it")

    top, mount, axes = rows[topology.top], next(iter(topology.mounts), None), list_axes(topology)
    kinematic_base = rows[topology.kinematic_base] if topology.kinematic_base else WORLD
    base = rest_pose(mount, mount.joints[0]) if mount else states.pose(top)
    if topology.kinematic_base:
        base = states.pose(kinematic_base) @ base
    for link, state in link_states(axes, base, Twist() if mount else states.twist(top)).items():
        states.set(rows[link], *state)
    misplaced = [edge.child for edge in topology.edges() if not _agrees(edge, kinematic_base, rows, states, tolerance)]
    _report(tree, misplaced, "pose")
    _report(tree, [link for link in links if states.lost_velocity(rows[link], _SAME_VELOCITY)], "velocity")

    joint_names = _unique([joint.node.name for joint in joints])
    return Articulation(
        path=topology.path,
        links=np.array([rows[link] for link in links], np.int64),
        link_names=_unique([link.name for link in links]),
        joint_names=joint_names,
        dof_names=tuple(
            dof for joint, name in zip(joints, joint_names, strict=True) for dof in _dof_names(joint, name)
        ),
        axes=axis_table(axes, numbers, dofs),
        dofs=np.array([dof.row() for dof in dofs], DOF),
        mimics=np.array([(dofs[m.follower], dofs[m.leader], m.ratio, m.offset) for m in mimics], MIMIC),
        is_fixed_base=mount is not None,
        base_pose=np.array(base.row()),
        self_collision=_self_collision(topology),
        joint_links=tuple(held[joint] for joint in joints),
        joint_paths=tuple(joint.node.path for joint in joints),
        kinematic_base=kinematic_base,
        soft_mimics=tuple(place for place, mimic in enumerate(mimics) if mimic.is_soft),
    )


def public_joints(topology: Topology) -> list[Joint]:
    edges = [edge for edge in topology.edges() if edge.parent or edge.joints[0].dofs]
    last = {edge.child: edge.joints[-1] for edge in edges}
    below: dict[Joint, list[Joint]] = defaultdict(list)
    tops: list[Joint] = []
    for edge in edges:
        (below[last[edge.parent]] if edge.parent in last else tops).append(edge.joints[0])
        for joint, after in itertools.pairwise(edge.joints):
            below[joint].append(after)
    return parents_first(tops, below, lambda joint: joint.node.row)


def _unique(names: Sequence[str]) -> tuple[str, ...]:
    """Numbers repeated names as `tip`, `tip_0`, `tip_1`. A prim that is itself called `tip_0` keeps that name."""
    authored = set(names)

    def variants(name: str) -> Iterator[str]:
        yield name
        yield from (free for number in itertools.count() if (free := f"{name}_{number}") not in authored)

    unused = {name: variants(name) for name in authored}
    return tuple(next(unused[name]) for name in names)


def _dof_names(joint: Joint, name: str) -> list[str]:
    count = len(joint.dofs)
    return [name] if count == 1 else [f"{name}:{number}" for number in range(count)]


def _self_collision(topology: Topology) -> bool:
    flags = [
        node.first(attributes.PHYSX_SELF_COLLISION, attributes.NEWTON_SELF_COLLISION)
        for node in (*topology.roots, topology.top)
    ]
    return next((bool(flag) for flag in flags if flag is not None), True)


def _agrees(edge: Edge, kinematic_base: int, rows: Mapping[Node, int], states: States, tolerance: Tolerance) -> bool:
    """Whether a link was authored where zero coordinates would put it, or where the joints' state would."""
    parent = states.authored_pose(rows[edge.parent] if edge.parent else kinematic_base)
    child = states.authored_pose(rows[edge.child])
    return all(tolerance.coincide(parent @ rest_pose(edge, joint), child) for joint in edge.joints) or any(
        tolerance.coincide(parent @ edge_pose(edge, value), child)
        for value in (lambda dof: dof.position, lambda dof: dof.authored_position)
    )


def _report(tree: Tree, links: Sequence[Node], what: str) -> None:
    """Warns once for a robot, since a file that is wrong in this way is often wrong in every link."""
    if links:
        first, *others = sorted(links, key=lambda link: link.row)
        names = ", ".join(link.name for link in others[:_NAMED]) + ", ..." * (len(others) > _NAMED)
        also = f" (so does that of {names})" if others else ""
        tree.warn(first, f"its authored {what} disagrees with its joints{also}; the joints' is used")
