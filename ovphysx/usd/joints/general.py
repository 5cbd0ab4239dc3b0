"""Fills the tables of the joints that are solved as constraints between two bodies."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ovphysx.description import JOINT, JOINT_ROW, Table
from ovphysx.geometry.poses import AXIS_ROTATIONS, Pose
from ovphysx.tensors.flags import Coordinate
from ovphysx.usd.joints.carrying import unwrapped
from ovphysx.usd.joints.coordinates import Tolerance
from ovphysx.usd.joints.dofs import Dof
from ovphysx.usd.joints.prims import TURNS, Joint
from ovphysx.usd.joints.states import States
from ovphysx.usd.stage.tree import Tree

_Row = tuple[Coordinate, bool, Dof]


def joint_tables(
    tree: Tree, joints: Sequence[Joint], in_trees: Collection[Joint], states: States, tolerance: Tolerance
) -> tuple[list[Joint], Table, Table]:
    """The joints that need rows, and their tables, without colours and anchors.

    A joint in a tree needs one only for a cone or a distance, which its degrees of freedom cannot express.
    """
    kept = [joint for joint in joints if joint not in in_trees or joint.cone or joint.distance]
    table, rows = [], []
    for joint in kept:
        first, second = (states.pose(body) @ frame for body, frame in zip(joint.bodies, joint.frames, strict=True))
        motion = first.inverse() @ second
        values = unwrapped(joint, motion)
        own = list(_bounds(joint, values))
        if joint in in_trees:
            breaks, collides = (math.inf, math.inf), True
        else:
            breaks, collides = (joint.break_force, joint.break_torque), joint.collides
            own = sorted(_coordinates(joint, values), key=lambda row: (not row[1], row[0])) + own
            if not tolerance.holds(joint, first, second):
                tree.warn(joint.node, "its two frames do not meet at the start, so it will pull its bodies together")
        frames = [(frame @ Pose(rotation=AXIS_ROTATIONS[joint.axis])).row() for frame in joint.frames]
        table.append((joint.node.path, joint.bodies, frames, len(own), joint.cone or 0.0, *breaks, collides, 0, 0))
        rows += [(coordinate, locked, *dof.row()) for coordinate, locked, dof in own]
    return kept, np.array(table, JOINT), np.array(rows, JOINT_ROW)


def colors(joints: Sequence[Joint], owners: Mapping[int, Hashable]) -> list[int]:
    """Greedy. `owners` has what each dynamic body is solved as: itself, or its articulation."""
    taken: dict[Any, set[int]] = defaultdict(set)
    chosen = []
    for joint in joints:
        ends = [taken[owners[body]] for body in joint.bodies if body in owners]
        chosen.append(next(color for color in itertools.count() if not any(color in end for end in ends)))
        for end in ends:
            end.add(chosen[-1])
    return chosen


def _coordinates(joint: Joint, values: Sequence[float]) -> Iterator[_Row]:
    is_hinge = sum(turn in joint.dofs for turn in TURNS) == 1
    for place, value in enumerate(values):
        coordinate = Coordinate(place // 3 * 3 + (place - joint.axis) % 3)
        dof, is_turn = joint.dofs.get(place), place in TURNS
        # A hinge has its row even when nothing acts along it, since state files hold that row.
        if dof is None or not dof.is_free() or (is_turn and is_hinge):
            start = dataclasses.replace(dof or Dof(), position=value)
            yield coordinate, dof is None, start if is_turn or joint.slide_sign > 0 else start.negated()


def _bounds(joint: Joint, values: Sequence[float]) -> Iterator[_Row]:
    if joint.cone:
        swing = [values[3 + (joint.axis + after) % 3] for after in (1, 2)]
        angle, share = math.hypot(*swing), math.hypot(swing[0] / joint.cone[0], swing[1] / joint.cone[1])
        yield Coordinate.CONE, False, Dof(position=angle - angle / share if share else -min(joint.cone), upper=0.0)
    if joint.distance:
        yield Coordinate.DISTANCE, False, dataclasses.replace(joint.distance, position=math.hypot(*values[:3]))
