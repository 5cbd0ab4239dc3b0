"""The colliders that joints keep from touching."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ovphysx.description import Table
from ovphysx.geometry.arrays import Indices, runs, starts_of
from ovphysx.usd.colliders.filtering import Filters
from ovphysx.usd.joints.prims import WORLD, Joint
from ovphysx.usd.joints.topology import Sets, Skeleton
from ovphysx.usd.stage.tree import Node


def anchor_colliders(joint: Joint, filters: Filters) -> tuple[int, int]:
    """The first and the end row of the static colliders that a joint holds on to."""
    anchors = [side.target for side in joint.sides if side.target and not side.body]
    if not anchors or not len(rows := filters.anchored(anchors[0])):
        return 0, 0
    return int(rows.min()), int(rows.max()) + 1


def neighbour_pairs(
    skeletons: Sequence[tuple[Skeleton, bool]], rows: Mapping[Node, int], colliders: Table, filters: Filters
) -> Indices:
    """Rows of the colliders. Each skeleton comes with whether it collides with itself."""
    bodies, found = [], [np.empty((0, 2), np.intp)]
    owners = colliders["body"]
    order, counts = np.argsort(owners, kind="stable"), np.bincount(owners - WORLD, minlength=max(rows.values()) + 2)
    starts, counts = starts_of(counts)[1:], counts[1:]
    for skeleton, self_collision in skeletons:
        if self_collision:
            bodies += [(rows[one], rows[other]) for one, other in _neighbours(skeleton)]
        for mount, joint in [(edge, joint) for edge in skeleton.mounts for joint in edge.joints]:
            top, static = rows[mount.child], np.arange(*anchor_colliders(joint, filters))
            if skeleton.carrier and not joint.collides:
                bodies.append((rows[skeleton.carrier], top))
            elif len(static) and not joint.collides:
                ends = static[owners[static] == WORLD], order[starts[top] : starts[top] + counts[top]]
                found.append(np.dstack(np.meshgrid(*ends)).reshape(-1, 2))

    one, other = np.array(bodies, np.intp).reshape(-1, 2).T
    pair, place = runs(counts[one] * counts[other])
    left, right = np.divmod(place, counts[other[pair]])
    found.append(np.column_stack([order[starts[one[pair]] + left], order[starts[other[pair]] + right]]))
    return np.concatenate(found)


def _neighbours(skeleton: Skeleton) -> list[tuple[Node, Node]]:
    pairs, welds = [], Sets()
    for parent, child, joints in skeleton.edges():
        if parent and not joints[0].dofs:
            welds.join(parent, child)
        elif parent and not any(joint.collides for joint in joints):
            pairs.append((parent, child))
    welded = defaultdict(list)
    for link in skeleton.children:
        welded[welds.find(link)].append(link)
    return pairs + [pair for links in welded.values() for pair in itertools.combinations(links, 2)]
