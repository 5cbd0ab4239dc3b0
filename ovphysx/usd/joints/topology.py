"""Finds the articulations among the joints, and gives each a root and a tree."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from ovphysx.geometry.poses import Twist, scaled
from ovphysx.tensors.flags import AxisKind
from ovphysx.usd.joints.kinematics import steps
from ovphysx.usd.joints.prims import Joint
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.tree import Node, Tree

_ROOT_APIS = {"PhysicsArticulationRootAPI", "NewtonArticulationRootAPI"}
_DEPENDENT = 1e-4  # the least singular value of motions that are independent
_Item = TypeVar("_Item", bound=Hashable)


class Edge(NamedTuple):
    """The joints between a link and its parent, in stage order. They act in series."""

    parent: Node | None  # None is the articulation's base
    child: Node
    joints: list[Joint]

    def side(self, joint: Joint) -> int:
        """Which of the joint's sides is the child."""
        return 1 if joint.sides[1].body is self.child else 0


@dataclass(eq=False)
class Topology:
    roots: list[Node]  # the prims with a root API that reach it, the nearest to its top first
    top: Node
    mounts: list[Edge] = field(default_factory=list)  # from a fixed base to each tree on it, the top's first
    kinematic_base: Node | None = None  # the kinematic body that is that base, unless the world is
    children: dict[Node, list[Edge]] = field(default_factory=dict)  # has every link; each list is in stage order
    path: str = ""

    def edges(self) -> list[Edge]:
        return [*self.mounts, *(edge for edges in self.children.values() for edge in edges)]


class UnionFind:
    """A union-find structure over bodies."""

    def __init__(self) -> None:
        self._above: dict[Node, Node] = {}

    def find(self, body: Node) -> Node:
        while above := self._above.get(body):
            self._above[body] = self._above.get(above, above)
            body = above
        return body

    def join(self, one: Node, other: Node) -> bool:
        """False if they were joined already."""
        one, other = self.find(one), self.find(other)
        if one is not other:
            self._above[other] = one
        return one is not other


def parents_first(
    tops: Iterable[_Item], below: Mapping[_Item, list[_Item]], row: Callable[[_Item], int]
) -> list[_Item]:
    """Sorts topologically, always taking the earliest in stage order, so an order that is valid is kept."""
    order, ready = [], sorted((row(top), top) for top in tops)
    while ready:
        order.append(heapq.heappop(ready)[1])
        for item in below.get(order[-1], ()):
            heapq.heappush(ready, (row(item), item))
    return order


def find_topologies(tree: Tree, joints: Sequence[Joint]) -> list[Topology]:
    """Returns the topology of each articulation, in the stage order of their top links."""
    usable = [joint for joint in joints if not joint.is_excluded and all(map(_can_link, _links(joint)))]
    sets = UnionFind()
    for joint in usable:
        sets.join(_links(joint)[0], _links(joint)[-1])
    members: dict[Node, list[Joint]] = defaultdict(list)
    for joint in _without_loose_mounts(usable, sets):
        members[sets.find(_links(joint)[0])].append(joint)

    by_node = {joint.node: joint for joint in joints}
    roots: dict[Node, list[Node]] = defaultdict(list)
    for root in _root_prims(tree):
        seeds = _seeds(tree, root, by_node, lambda body: sets.find(body) in members)
        for leader in dict.fromkeys(map(sets.find, seeds)):
            roots[leader].append(root)

    on_tendons = {path for node in tree.of_type("MjcTendon") for path in node[attributes.PATH]}
    topologies = [_grow(forest, roots, members) for forest in _forests(roots, members, on_tendons)]
    reach = Counter(root for topology in topologies for root in topology.roots)
    for topology in topologies:
        topology.path = next((root for root in topology.roots if reach[root] == 1), topology.top).path
    return sorted(topologies, key=lambda topology: topology.top.row)


def _links(joint: Joint) -> list[Node]:
    return [side.body for side in joint.sides if side.body and side.body.is_dynamic()]


def _kinematic_side(joint: Joint) -> Node | None:
    return next((side.body for side in joint.sides if side.body and not side.body.is_dynamic()), None)


def _can_link(node: Node) -> bool:
    return node.body is node and node.is_dynamic() and not node.prototype


def _without_loose_mounts(joints: Sequence[Joint], sets: UnionFind) -> list[Joint]:
    """Drops the joints to a kinematic body that can break, and all of them if nothing on it can move."""
    moving = {sets.find(_links(joint)[0]) for joint in joints if joint.dofs}
    bases = {_kinematic_side(joint) for joint in joints if sets.find(_links(joint)[0]) in moving}
    return [
        joint
        for joint in joints
        if not _kinematic_side(joint)
        or (_kinematic_side(joint) in bases and min(joint.break_force, joint.break_torque) == math.inf)
    ]


def _forests(
    roots: Mapping[Node, list[Node]], members: Mapping[Node, list[Joint]], on_tendons: Container[str]
) -> Iterable[list[Node]]:
    """Returns the connected components of each articulation, each named by its union-find leader.

    Trees on one base are one articulation if a mimic couples them, or if that base is a kinematic body and they share a
    root. Mimics and fixed tendons need articulations, so they make them even without a root.
    """
    mounts = {leader: _mount(roots.get(leader, []), joints) for leader, joints in members.items()}
    bases = {leader: _kinematic_side(mount) for leader, mount in mounts.items() if mount}
    owners = {joint: leader for leader, joints in members.items() for joint in joints}
    forests, chosen = UnionFind(), dict.fromkeys(roots)
    for joint, own in owners.items():
        for other in filter(None, (owners.get(mimic.joint) for mimic in joint.mimics)):
            if other is own or (own in bases and other in bases and bases[own] is bases[other]):
                forests.join(own, other)
            chosen |= dict.fromkeys([own, other])
        if joint.node.path in on_tendons or any(name.startswith("PhysxTendonAxis") for name in joint.node.schemas):
            chosen[own] = None
    firsts: dict[tuple[Node, Node], Node] = {}
    for leader, found in roots.items():
        if kinematic_base := bases.get(leader):
            for root in found:
                forests.join(firsts.setdefault((root, kinematic_base), leader), leader)
    found_forests = defaultdict(list)
    for leader in chosen:
        found_forests[forests.find(leader)].append(leader)
    return found_forests.values()


def _root_prims(tree: Tree) -> Iterable[Node]:
    for node in tree.nodes:
        if not _ROOT_APIS.isdisjoint(node.schemas):
            node.roles |= Role.ARTICULATION
            if node.prototype:
                tree.warn(node, "an articulation in a point instancer's prototype is not supported yet")
            elif node[attributes.ARTICULATION_ENABLED]:
                yield node


def _seeds(tree: Tree, root: Node, joints: Mapping[Node, Joint], is_jointed: Callable[[Node], bool]) -> list[Node]:
    """The bodies that a root API makes links of. Loose ones below it stay free, unless there is nothing else."""
    below = tree.nodes[root.row : root.end]
    bodies = list(filter(_can_link, below))
    held = [body for node in below if node in joints for body in _links(joints[node])]
    if root.body is root and not root.is_dynamic():
        held += [body for joint in joints.values() if _kinematic_side(joint) is root for body in _links(joint)]
    seeds = [body for body in filter(_can_link, bodies + held) if body is root or is_jointed(body)]
    if not seeds and len(bodies) <= 1:
        seeds = bodies or list(filter(_can_link, held or filter(None, [root.body])))[:1]
    if not seeds:
        tree.warn(root, "is the root of no articulation: it has no jointed dynamic bodies")
    return seeds


def _grow(forest: Sequence[Node], found: Mapping[Node, list[Node]], members: Mapping[Node, list[Joint]]) -> Topology:
    pairs: dict[frozenset[Node], list[Joint]] = defaultdict(list)
    for joint in (joint for leader in forest for joint in members.get(leader, [])):
        pairs[frozenset(_links(joint))].append(joint)
    tops = [_top(found.get(leader, []), leader, members.get(leader, [])) for leader in forest]
    tops.sort(key=lambda each: each[0].row)
    top, roots = tops[0][0], {root for leader in forest for root in found.get(leader, [])}
    topology = Topology(sorted(roots, key=lambda root: -root.row if root.row <= top.row < root.end else root.row), top)
    for link, mount in tops:
        if mount:
            topology.kinematic_base = _kinematic_side(mount)
            beside = [joint for joint in pairs[frozenset([link])] if _kinematic_side(joint) is topology.kinematic_base]
            topology.mounts.append(_edge(None, link, beside))

    # A loop is cut at its last joint, but never at a driven one if there is a choice: that would lose its tensors.
    sets, around = UnionFind(), defaultdict(list)
    for pair, between in sorted(pairs.items(), key=lambda item: not any(map(_is_driven, item[1]))):
        if len(pair) == 2 and sets.join(*pair):
            one, other = pair
            around[one].append((other, between))
            around[other].append((one, between))
    waiting = [link for link, _ in tops]
    while waiting:
        link = waiting.pop()
        edges = [_edge(link, child, between) for child, between in around[link] if child not in topology.children]
        topology.children[link] = sorted(edges, key=lambda edge: edge.child.row)
        waiting += [edge.child for edge in edges]
    return topology


def _mount(roots: Sequence[Node], joints: Sequence[Joint]) -> Joint | None:
    """The joint that holds a tree to its base: the world if it can be, else a kinematic body."""
    return min(
        (joint for joint in joints if len(_links(joint)) == 1),
        key=lambda joint: (
            bool(_kinematic_side(joint)),
            joint.node not in roots,
            bool(joint.dofs),
            not _is_driven(joint),
        ),
        default=None,
    )


def _top(roots: Sequence[Node], leader: Node, joints: Sequence[Joint]) -> tuple[Node, Joint | None]:
    """A tree's first link, and its mount."""
    if mount := _mount(roots, joints):
        return _links(mount)[0], mount
    bodies = {leader, *(body for joint in joints for body in _links(joint))}
    hanging = {joint.sides[1].body for joint in joints}
    return min(bodies, key=lambda body: (body not in roots, body in hanging, body.row)), None


def _is_driven(joint: Joint) -> bool:
    return any(dof.is_driven() for dof in joint.dofs.values())


def _edge(parent: Node | None, child: Node, joints: list[Joint]) -> Edge:
    """Builds an edge. A redundant joint, such as a door's second hinge, is left to be solved as a constraint."""
    if len(joints) == 1:
        return Edge(parent, child, joints)
    if welds := [joint for joint in joints if not joint.dofs]:
        return Edge(parent, child, welds[:1])
    edge = Edge(parent, child, [])
    motions: list[Twist] = []
    size = max(np.linalg.norm(joint.frames[edge.side(joint)].position) for joint in joints) or 1.0
    for joint in joints:
        frame, axes = joint.frames[edge.side(joint)], steps(joint, False)
        point = scaled(frame.position, 1 / float(size))
        added = [Twist.of_axis(point, frame.rotate(direction), kind is AxisKind.SLIDE) for kind, direction, _ in axes]
        if np.linalg.matrix_rank(np.reshape(motions + added, (-1, 6)), _DEPENDENT) == len(motions + added):
            motions += added
            edge.joints.append(joint)
    return edge
