"""Loads joints and articulations step by step, and finds the colliders that joints keep from touching."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from ovphysx.description import Articulation, Table
from ovphysx.geometry.arrays import Indices, runs, starts_of
from ovphysx.usd.colliders.filtering import Filters
from ovphysx.usd.joints.actuators import read_servos
from ovphysx.usd.joints.articulations import describe_articulation
from ovphysx.usd.joints.constraints import colors, joint_tables, pose_jointed_bodies
from ovphysx.usd.joints.frames import place_joints
from ovphysx.usd.joints.gears import read_gears
from ovphysx.usd.joints.instancers import instance_rows
from ovphysx.usd.joints.kinematics import States, Tolerance
from ovphysx.usd.joints.mimics import read_mimics
from ovphysx.usd.joints.prims import WORLD, Joint
from ovphysx.usd.joints.topology import Topology, UnionFind, find_topologies
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import Node, Tree


class Robots:
    """Loads all joints and articulations. It changes the table of bodies, whose poses follow their joints."""

    def __init__(self, tree: Tree, joints: Sequence[Joint], bodies: Table, frames: Frames, units: Units) -> None:
        self._tree, self._bodies = tree, bodies
        frame = frames.of([node for node in tree.nodes if node.body is node])[0]
        single = np.flatnonzero(frame < len(tree.nodes))  # not instances
        self.rows = dict(zip((tree.nodes[row] for row in frame[single].tolist()), single.tolist(), strict=True))
        self.rows |= instance_rows(joints, frame)
        states, tolerance = States(bodies), Tolerance(units)

        if joints:
            place_joints(tree, joints, frames, self.rows, tolerance)
        read_servos(tree, joints)
        read_mimics(tree, joints)
        self._geared = read_gears(tree, joints)
        self.topologies = find_topologies(tree, joints)
        built = [describe_articulation(tree, topology, self.rows, states, tolerance) for topology in self.topologies]

        in_trees = {joint for topology in self.topologies for edge in topology.edges() for joint in edge.joints}
        general = [joint for joint in joints if joint not in in_trees]
        moving_with, owners = self._moving_groups(joints, built)
        pose_jointed_bodies(tree, general, states, moving_with, tolerance)
        self.articulations = tuple(map(self._with_base_pose, built))
        self.general, self.joints, self.joint_rows = joint_tables(tree, joints, in_trees, states, tolerance)
        self.joints["color"] = colors(self.general, owners)
        self._keep_awake(general)

    def links_of_roots(self) -> dict[Node, list[Node]]:
        links: dict[Node, list[Node]] = {}
        for topology in self.topologies:
            for root in topology.roots:
                links.setdefault(root, []).extend(topology.children)
        return links

    def filter(self, colliders: Table, filters: Filters) -> Indices:
        """Gives the joints their anchors, and returns the pairs of colliders that the trees keep apart."""
        anchors: dict[tuple[Node | None, ...], tuple[int, int]] = {}  # finding one searches the prims below it
        for row, joint in enumerate(self.general):
            if (static := tuple(side.target for side in joint.sides if not side.body)) not in anchors:
                anchors[static] = anchor_colliders(joint, filters)
            self.joints["anchor_colliders"][row] = anchors[static]
        if not self.topologies:
            return np.empty((0, 2), np.intp)
        flags = [articulation.self_collision for articulation in self.articulations]
        return neighbour_pairs(
            list(zip(self.topologies, flags, strict=True)), self._geared, self.rows, colliders, filters
        )

    def _moving_groups(
        self, joints: Sequence[Joint], articulations: Sequence[Articulation]
    ) -> tuple[Mapping[int, Sequence[int]], Mapping[int, Hashable]]:
        """Maps each jointed body to the bodies that move with it, and each dynamic one to its solver node."""
        kinematic = self._bodies["kinematic"]
        ends = {body for joint in joints for body in joint.bodies}
        owners: dict[int, Hashable] = {body: body for body in ends if body != WORLD and not kinematic[body]}
        moving_with = {body: [body] if body in owners else [] for body in ends}
        for articulation in articulations:
            links = articulation.links.tolist()
            owners.update(dict.fromkeys(links, articulation))
            moving_with.update(dict.fromkeys(links, [] if articulation.is_fixed_base else links))
        return moving_with, owners

    def _with_base_pose(self, articulation: Articulation) -> Articulation:
        if articulation.is_fixed_base:
            return articulation
        return dataclasses.replace(articulation, base_pose=self._bodies["pose"][articulation.links[0]].copy())

    def _keep_awake(self, general: Sequence[Joint]) -> None:
        links = [link for topology in self.topologies for link in topology.children]
        held = [side.body for joint in general for side in joint.sides if side.body and side.body.is_dynamic()]
        for body in (*links, *held):
            threshold = body[attributes.SLEEP_THRESHOLD]
            is_usual = not threshold or math.isclose(threshold, attributes.SLEEP_THRESHOLD.default, rel_tol=1e-6)
            if body[attributes.STARTS_ASLEEP] or not is_usual:
                self._tree.warn(body, "a jointed body never sleeps; its settings for sleep are ignored")
        for link in links:
            if link[attributes.LOCKED_POSITION] or link[attributes.LOCKED_ROTATION]:
                self._tree.warn(link, "a link cannot have locked axes; use a joint to the world")
        rows = [self.rows[body] for body in (*links, *held)]
        self._bodies["sleep_threshold"][rows], self._bodies["starts_asleep"][rows] = 0.0, False
        self._bodies["locked_axes"][rows[: len(links)]] = 0


def anchor_colliders(joint: Joint, filters: Filters) -> tuple[int, int]:
    """The first and the end row of the static colliders that a joint holds on to."""
    anchors = [side.target for side in joint.sides if side.target and not side.body]
    if not anchors or not len(rows := filters.anchored(anchors[0])):
        return 0, 0
    return int(rows.min()), int(rows.max()) + 1


def neighbour_pairs(
    topologies: Sequence[tuple[Topology, bool]],
    geared: Sequence[tuple[Node, Node]],
    rows: Mapping[Node, int],
    colliders: Table,
    filters: Filters,
) -> Indices:
    """Returns the collider pairs of adjacent or geared links. Each topology comes with its self-collision."""
    bodies, found = [(rows[one], rows[other]) for one, other in geared], [np.empty((0, 2), np.intp)]
    owners = colliders["body"]
    order, counts = np.argsort(owners, kind="stable"), np.bincount(owners - WORLD, minlength=max(rows.values()) + 2)
    starts, counts = starts_of(counts)[1:], counts[1:]
    for topology, self_collision in topologies:
        if self_collision:
            bodies += [(rows[one], rows[other]) for one, other in _neighbours(topology)]
        for mount, joint in [(edge, joint) for edge in topology.mounts for joint in edge.joints]:
            top, static = rows[mount.child], np.arange(*anchor_colliders(joint, filters))
            if topology.kinematic_base and not joint.collides:
                bodies.append((rows[topology.kinematic_base], top))
            elif len(static) and not joint.collides:
                ends = static[owners[static] == WORLD], order[starts[top] : starts[top] + counts[top]]
                found.append(np.dstack(np.meshgrid(*ends)).reshape(-1, 2))

    one, other = np.array(bodies, np.intp).reshape(-1, 2).T
    pair, place = runs(counts[one] * counts[other])
    left, right = np.divmod(place, counts[other[pair]])
    found.append(np.column_stack([order[starts[one[pair]] + left], order[starts[other[pair]] + right]]))
    return np.concatenate(found)


def _neighbours(topology: Topology) -> list[tuple[Node, Node]]:
    pairs, welds = [], UnionFind()
    for parent, child, joints in topology.edges():
        if parent and not joints[0].dofs:
            welds.join(parent, child)
        elif parent and not any(joint.collides for joint in joints):
            pairs.append((parent, child))
    welded = defaultdict(list)
    for link in topology.children:
        welded[welds.find(link)].append(link)
    return pairs + [pair for links in welded.values() for pair in itertools.combinations(links, 2)]
