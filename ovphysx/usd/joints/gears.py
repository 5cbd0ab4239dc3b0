"""Reads PhysX's gear and rack-and-pinion joints, as couplings of the two joints that their bodies move on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ovphysx.geometry.poses import DEGREE, UNIT_VECTORS, Pose
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.joints.prims import GEAR, RACK, TURNS, Joint, Mimic
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node, Tree

_ALONG = 0.5  # the cosine from which a gear's own X axis tells the sense of its joint's


def read_gears(tree: Tree, joints: Sequence[Joint]) -> list[tuple[Node, Node]]:
    """Adds them to the joints' `mimics`, in mesh as they start. Returns the pairs of bodies that are not to touch."""
    by_path, holding, apart = {joint.node.path: joint for joint in joints}, defaultdict(list), []
    for joint in joints:
        for side in joint.sides:
            holding[side.body].append(joint)
    for node in tree.nodes:
        if node.type not in (GEAR, RACK):
            continue
        if not node[attributes.JOINT_ENABLED]:
            node.is_left_out = True
            continue
        one_side, other_side = (_side(tree, node, side, by_path, holding) for side in (0, 1))
        if isinstance(one_side, str) or isinstance(other_side, str) or one_side[0] is other_side[0]:
            fault = next(
                (each for each in (one_side, other_side) if isinstance(each, str)), "it joins a joint to itself"
            )
            tree.warn(node, f"{fault}, so it is left out")
            node.is_left_out = True
            continue
        (first, first_sense, one), (second, second_sense, other) = one_side, other_side
        (leader,), (follower,) = first.dofs.values(), second.dofs.values()
        if node.type == GEAR:
            ratio = -node[attributes.GEAR_RATIO]
        elif not (ratio := node[attributes.RACK_RATIO] * DEGREE):
            raise PhysXValueError(f"{node.path}: {attributes.RACK_RATIO.name} must not be 0")
        ratio = first_sense * second_sense * (ratio if node.type == GEAR else 1 / ratio)
        second.mimics.append(Mimic(follower, leader, ratio, follower.position - ratio * leader.position, first))
        if not node[attributes.JOINT_COLLIDES] and one and other:
            apart.append((one, other))
        _ = node[attributes.EXCLUDED], *(node[place] for place in attributes.LOCAL_POSITIONS)  # a ratio needs neither
    return apart


def _side(
    tree: Tree, node: Node, side: int, joints: Mapping[str, Joint], holding: Mapping[Node | None, list[Joint]]
) -> tuple[Joint, float, Node | None] | str:
    """The joint of one side, the sense in which its coordinate moves that side along the gear's axis, and its body.

    Or else what is wrong with it.
    """
    turns = node.type == GEAR or not side
    relationship = (attributes.GEAR_JOINTS if node.type == GEAR else attributes.RACK_JOINTS)[side]
    target = tree.by_path.get(next(iter(node[attributes.JOINT_BODIES[side]]), ""))
    body, named = target.body if target else None, node[relationship]
    candidates = [joints.get(named[0])] if named else holding[body] if body else []
    fitting = [
        each for each in candidates if each and len(each.dofs) == 1 and (next(iter(each.dofs)) in TURNS) == turns
    ]
    kind = "revolute" if turns else "prismatic"
    if len(fitting) != 1:
        fault = (
            f"names {named[0]}, which is no {kind} joint that is simulated" if named else f"must name a {kind} joint"
        )
        return f"{relationship.name} {fault}"
    (joint,) = fitting
    own = int(joint.sides[0].body is not body or body is None)
    axis = joint.frames[own].rotate(UNIT_VECTORS[next(iter(joint.dofs)) % 3])
    along = np.dot(axis, Pose(rotation=node[attributes.LOCAL_ROTATIONS[side]]).rotate(UNIT_VECTORS[0]))
    return joint, (-1.0 if along < -_ALONG else 1.0) * (1.0 if own else -1.0), body
