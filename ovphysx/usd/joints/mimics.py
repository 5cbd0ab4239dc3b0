"""Reads the couplings that make one coordinate of a joint follow another."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ovphysx.usd.joints.dofs import Dof
from ovphysx.usd.joints.prims import COORDINATE_NAMES, JOINT_EQUALITY, Joint, Mimic
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import instance
from ovphysx.usd.stage.tree import Node, Tree

_SAME = 1e-3  # rad or lengths
_LEAST_PLAY = 0.1  # of the shorter of two coupled ranges: if they share less, they contradict each other
_LEADERS = [instance(attributes.PHYSX_LEADER.name, axis) for axis in COORDINATE_NAMES]

# In USD's units: the follower, its leader unless that is locked, the ratio, the offset and the leader's joint.
_Authored = tuple[Dof, Dof | None, float, float, Joint]


def read_mimics(tree: Tree, joints: Sequence[Joint]) -> None:
    """Gives the joints their `mimics`. Where both schemas couple a coordinate, PhysX's wins."""
    by_path = {joint.node.path: joint for joint in joints}
    for joint in joints:
        coupled: set[Dof] = set()
        is_soft = JOINT_EQUALITY in joint.node.schemas and len(joint.dofs) == 1
        for follower, leader, ratio, offset, other in (*_physx(tree, joint, by_path), *_newton(tree, joint, by_path)):
            if follower is leader:
                tree.warn(joint.node, "mimics itself; that coupling is left out")
            elif follower not in coupled:
                coupled.add(follower)
                unit = follower.unit
                if leader:
                    joint.mimics.append(
                        Mimic(follower, leader, ratio * unit / leader.unit, offset * unit, other, is_soft)
                    )
                else:
                    follower.lower = follower.upper = follower.position = offset * unit


def follow_leaders(tree: Tree, joints: Sequence[Joint], mimics: Sequence[Mimic]) -> None:
    """Starts every coordinate within its limits, and every follower where its leader puts it."""
    nodes = {dof: joint.node for joint in joints for dof in joint.dofs.values()}
    waiting = {mimic.follower: mimic for mimic in mimics}
    for dof, node in nodes.items():
        if dof not in waiting:
            dof.clamp(tree, node)
    ranges = _Ranges(tree, nodes)
    while waiting:
        if not (ready := [mimic for mimic in waiting.values() if mimic.leader not in waiting]):
            ready = list(waiting.values())[:1]  # any may go first
            tree.warn(nodes[ready[0].follower], "follows a ring of mimic joints, which locks unless its ratios agree")
        for mimic in ready:
            follower, leader, ratio, offset, *_ = mimic
            del waiting[follower]
            ranges.add(mimic)
            state = offset + ratio * leader.position, ratio * leader.velocity
            authored = follower.position, follower.velocity
            if any(authored) and math.dist(authored, state) > _SAME:
                tree.warn(nodes[follower], "its state disagrees with that of the joint that it mimics, which wins")
            follower.position, follower.velocity = state
            follower.clamp(tree, nodes[follower])


class _Ranges:
    """The travel that its followers' limits leave the coordinate at the head of each chain of couplings."""

    def __init__(self, tree: Tree, nodes: Mapping[Dof, Node]) -> None:
        self._tree, self._nodes = tree, nodes
        self._heads: dict[Dof, tuple[Dof, float, float]] = {}  # with the ratio and the offset to it
        self._left: dict[Dof, tuple[float, float]] = {}

    def add(self, mimic: Mimic) -> None:
        """Narrows the head's range, leaders first. Follower limits that would lock it are replaced, with a warning."""
        follower = mimic.follower
        head, ratio, offset = self._heads.get(mimic.leader, (mimic.leader, 1.0, 0.0))
        ratio, offset = mimic.ratio * ratio, mimic.offset + mimic.ratio * offset
        self._heads[follower] = head, ratio, offset
        if not ratio:
            return
        lower, upper = self._left.get(head, (head.lower, head.upper))
        least, most = sorted((end - offset) / ratio for end in (follower.lower, follower.upper))
        shared = max(lower, least), min(upper, most)
        shorter = min(filter(math.isfinite, (upper - lower, most - least)), default=0.0)
        is_locked = shared[1] - shared[0] <= _LEAST_PLAY * shorter
        if not is_locked or (lower == upper and least <= lower <= most):
            self._left[head] = shared
            return
        follower.lower, follower.upper = sorted(offset + ratio * end for end in (head.lower, head.upper))
        self._tree.warn(
            self._nodes[follower],
            f"its limits contradict those of {self._nodes[head].path}, which it mimics, and would lock both; "
            f"its range becomes {follower.lower / follower.unit:zg} to {follower.upper / follower.unit:zg}",
        )


def _physx(tree: Tree, joint: Joint, joints: Mapping[str, Joint]) -> Iterator[_Authored]:
    """q + gearing * q_leader + offset = 0"""
    node = joint.node
    for axis, relationship in zip(COORDINATE_NAMES, _LEADERS, strict=True):
        if not (paths := node[relationship]):
            continue
        gearing, offset = (node[instance(a.name, axis)] for a in (attributes.PHYSX_GEARING, attributes.PHYSX_OFFSET))
        leader_axis = node.choice(instance(attributes.PHYSX_LEADER_AXIS.name, axis), COORDINATE_NAMES)
        if other := _leader(tree, joint, paths[0], joints):
            if follower := _coordinate(joint, axis):
                yield follower, _coordinate(other, leader_axis), -gearing, -offset, other
            else:
                tree.warn(node, f"its {axis} is locked; the coupling is left out")


def _newton(tree: Tree, joint: Joint, joints: Mapping[str, Joint]) -> Iterator[_Authored]:
    """q = coef0 + coef1 * q_leader, for each coordinate in turn."""
    node = joint.node
    paths, offset, ratio = node[attributes.NEWTON_LEADER], node[attributes.NEWTON_OFFSET], node[attributes.NEWTON_RATIO]
    if node[attributes.MIMIC_ENABLED] and paths and (other := _leader(tree, joint, paths[0], joints)):
        leaders: Sequence[Dof | None] = [*other.dofs.values()] or [None for _ in joint.dofs]
        if len(joint.dofs) != len(leaders) or not joint.dofs:
            tree.warn(node, f"its degrees of freedom do not pair up with those of {paths[0]}; the coupling is left out")
            return
        for follower, leader in zip(joint.dofs.values(), leaders, strict=True):
            yield follower, leader, ratio, offset, other


def _leader(tree: Tree, joint: Joint, path: str, joints: Mapping[str, Joint]) -> Joint | None:
    if path not in joints:
        where = "a joint that is simulated" if tree.named(path) else "in the scene"
        tree.warn(joint.node, f"mimics {path}, which is not {where}; the coupling is left out")
    return joints.get(path)


def _coordinate(joint: Joint, axis: str) -> Dof | None:
    """Returns the coupled coordinate. A joint with one degree of freedom uses that, whichever axis is named."""
    return next(iter(joint.dofs.values())) if len(joint.dofs) == 1 else joint.dofs.get(COORDINATE_NAMES.index(axis))
