"""Reads the couplings that make one coordinate of an articulation follow another."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ovphysx.usd import attributes
from ovphysx.usd.attributes import instance
from ovphysx.usd.dofs import Dof
from ovphysx.usd.joints import COORDINATE_NAMES, Joint
from ovphysx.usd.tree import Tree

_SAME = 1e-3  # rad or lengths
_LEADERS = [instance(attributes.PHYSX_LEADER.name, axis) for axis in COORDINATE_NAMES]


class Mimic(NamedTuple):
    follower: Dof
    leader: Dof
    ratio: float
    offset: float


def read_mimics(tree: Tree, joints: Sequence[Joint]) -> list[Mimic]:
    """`joints` are those of one articulation. Where both schemas couple a coordinate, PhysX's wins."""
    by_path = {joint.node.path: joint for joint in joints}
    mimics: dict[Dof, Mimic] = {}
    for joint in joints:
        for follower, leader, ratio, offset in (*_physx(tree, joint, by_path), *_newton(tree, joint, by_path)):
            if follower is leader:
                tree.warn(joint.node, "mimics itself; that coupling is left out")
            else:
                # Both schemas relate coordinates in USD's units.
                mimic = Mimic(follower, leader, ratio * follower.unit / leader.unit, offset * follower.unit)
                mimics.setdefault(follower, mimic)
    return list(mimics.values())


def report_stray_mimic(tree: Tree, joint: Joint) -> None:
    """For a joint that is in no tree."""
    node = joint.node
    if any(node[leader] for leader in _LEADERS) or (node[attributes.NEWTON_LEADER] and node[attributes.MIMIC_ENABLED]):
        tree.warn(node, "a mimic joint must be in the tree of an articulation; its coupling is left out")
    node.used.update(name for name in node.authored if name.startswith(("physxMimicJoint:", "newton:mimic")))


def follow_leaders(tree: Tree, joints: Sequence[Joint], mimics: Sequence[Mimic]) -> None:
    """Starts every coordinate within its limits, and every follower where its leader puts it."""
    nodes = {dof: joint.node for joint in joints for dof in joint.dofs.values()}
    waiting = {mimic.follower: mimic for mimic in mimics}
    for dof, node in nodes.items():
        if dof not in waiting:
            dof.clamp(tree, node)
    while waiting:
        if not (ready := [mimic for mimic in waiting.values() if mimic.leader not in waiting]):
            ready = list(waiting.values())[:1]  # any may go first
            tree.warn(nodes[ready[0].follower], "follows a ring of mimic joints, which locks unless its ratios agree")
        for follower, leader, ratio, offset in ready:
            del waiting[follower]
            state = offset + ratio * leader.position, ratio * leader.velocity
            authored = follower.position, follower.velocity
            if any(authored) and math.dist(authored, state) > _SAME:
                tree.warn(nodes[follower], "its state disagrees with that of the joint that it mimics, which wins")
            follower.position, follower.velocity = state
            follower.clamp(tree, nodes[follower])


def _physx(tree: Tree, joint: Joint, joints: Mapping[str, Joint]) -> Iterator[Mimic]:
    """q + gearing * q_leader + offset = 0"""
    node = joint.node
    for axis, relationship in zip(COORDINATE_NAMES, _LEADERS, strict=True):
        if not (paths := node[relationship]):
            continue
        gearing, offset = (node[instance(a.name, axis)] for a in (attributes.PHYSX_GEARING, attributes.PHYSX_OFFSET))
        leader_axis = node.choice(instance(attributes.PHYSX_LEADER_AXIS.name, axis), COORDINATE_NAMES)
        if other := _leader(tree, joint, paths[0], joints):
            follower, leader = _coordinate(joint, axis), _coordinate(other, leader_axis)
            if follower and leader:
                yield Mimic(follower, leader, -gearing, -offset)
            else:
                tree.warn(node, f"its {axis} or the {leader_axis} of {paths[0]} is locked; the coupling is left out")


def _newton(tree: Tree, joint: Joint, joints: Mapping[str, Joint]) -> Iterator[Mimic]:
    """q = coef0 + coef1 * q_leader, for each coordinate in turn."""
    node = joint.node
    paths, offset, ratio = node[attributes.NEWTON_LEADER], node[attributes.NEWTON_OFFSET], node[attributes.NEWTON_RATIO]
    if node[attributes.MIMIC_ENABLED] and paths and (other := _leader(tree, joint, paths[0], joints)):
        if len(joint.dofs) != len(other.dofs) or not joint.dofs:
            tree.warn(node, f"its degrees of freedom do not pair up with those of {paths[0]}; the coupling is left out")
            return
        for follower, leader in zip(joint.dofs.values(), other.dofs.values(), strict=True):
            yield Mimic(follower, leader, ratio, offset)


def _leader(tree: Tree, joint: Joint, path: str, joints: Mapping[str, Joint]) -> Joint | None:
    if path not in joints:
        where = "the tree of its articulation" if tree.named(path) else "the scene"
        tree.warn(joint.node, f"mimics {path}, which is not in {where}; the coupling is left out")
    return joints.get(path)


def _coordinate(joint: Joint, axis: str) -> Dof | None:
    """A joint with one degree of freedom is coupled by that, whichever axis is named."""
    return next(iter(joint.dofs.values())) if len(joint.dofs) == 1 else joint.dofs.get(COORDINATE_NAMES.index(axis))
