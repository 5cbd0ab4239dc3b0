"""Reads a URDF's joints: their limits, passive terms and couplings."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ovphysx.geometry.poses import Pose
from ovphysx.importing.blueprint import Blueprint, Joint, JointKind, Link, Mimic, vector
from ovphysx.importing.documents import Document
from ovphysx.importing.urdf.shapes import pose_of

_KINDS: dict[str, JointKind] = {
    "fixed": "fixed",
    "revolute": "hinge",
    "continuous": "hinge",
    "prismatic": "slide",
    "planar": "planar",
    "spherical": "ball",
}


def read_joint(document: Document, blueprint: Blueprint, source: Any, links: Mapping[str, Link]) -> Joint | None:
    """None for a floating joint, whose child is simply free."""
    if source.type == "floating":
        return None
    if source.type not in _KINDS:
        raise document.error(f"joint {source.name}: its type is {source.type}, not {', '.join(_KINDS)} or floating")
    frames = pose_of(source.origin), Pose()
    joint = Joint(source.name, _KINDS[source.type], links[source.parent], links[source.child], frames)
    if joint.kind == "fixed":
        return joint
    if joint.kind != "ball":
        if not (length := math.hypot(*source.axis)):
            raise document.error(f"joint {source.name}: its axis is zero")
        joint.axis = vector(source.axis / length)
    if source.dynamics:
        joint.damping, joint.friction = float(source.dynamics.damping or 0), float(source.dynamics.friction or 0)
    if source.type in ("revolute", "prismatic"):
        _read_range(blueprint, joint, source.limit)
    if limit := source.limit:
        # CAD exporters write zero for a value that nobody entered, and a joint that cannot move is never meant.
        bounds = {"effort": limit.effort, "velocity": limit.velocity}
        if unset := [name for name, value in bounds.items() if value is not None and value <= 0]:
            blueprint.note(joint, f"a limit that is not positive is taken as none: {', '.join(unset)}")
        joint.max_effort, joint.max_speed = (value if value and value > 0 else math.inf for value in bounds.values())
    return joint


def _read_range(blueprint: Blueprint, joint: Joint, limit: Any) -> None:
    # A limit that is zero throughout, its effort too, is a CAD exporter's blank.
    if not limit or (limit.lower, limit.upper) == (None, None) or not (limit.lower or limit.upper or limit.effort):
        blueprint.note(joint, "has no lower or upper limit, so it moves without any")
        return
    joint.lower, joint.upper = limit.lower or 0.0, limit.upper or 0.0
    if joint.lower == joint.upper:
        blueprint.note(joint, "its lower and upper limits are equal, so it cannot move")
    if joint.lower <= joint.upper:  # the loader has a warning for the other case
        joint.position = joint.target = min(max(0.0, joint.lower), joint.upper)


def read_mimics(blueprint: Blueprint, sources: Sequence[Any], joints: Mapping[str, Joint | None]) -> None:
    """Also starts each follower where its leader puts it."""
    for source in sources:
        follower = joints[source.name]
        if not (source.mimic and follower) or follower.kind == "fixed":
            continue
        leader = joints.get(source.mimic.joint)
        if leader and follower.kind in ("hinge", "slide") and leader.kind in ("hinge", "slide", "fixed"):
            follower.mimic = Mimic(leader, source.mimic.multiplier, source.mimic.offset)
        else:
            why = "both must turn or slide on one axis" if source.mimic.joint in joints else "there is no such joint"
            blueprint.note(follower, f"mimics {source.mimic.joint}, but {why}; the coupling is left out")

    followers = [(joint, joint.mimic) for joint in blueprint.joints if joint.mimic]
    for _ in followers:  # a chain of them may be in any order
        before = [follower.position for follower, _ in followers]
        for follower, (leader, ratio, offset) in followers:
            follower.position = follower.target = offset + ratio * leader.position
        if before == [follower.position for follower, _ in followers]:
            break
