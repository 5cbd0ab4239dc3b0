"""Reads a URDF into a blueprint: its tree of links, and its joints with their limits and mimics."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ovphysx.geometry.poses import Pose, float3
from ovphysx.importing.blueprint import Blueprint, Joint, JointKind, Link, Mimic, listed
from ovphysx.importing.documents import Document
from ovphysx.importing.urdf.links import Shapes, fill_inertials, pose_of
from ovphysx.importing.urdf.packages import PackageDirs, Packages
from ovphysx.importing.urdf.syntax import parse_robot, unread_parts

_CONTACT_SETTINGS = ("mu1", "mu2", "mu", "lateral_friction")
_KINDS: dict[str, JointKind] = {
    "fixed": "fixed",
    "revolute": "hinge",
    "continuous": "hinge",
    "prismatic": "slide",
    "planar": "planar",
    "spherical": "ball",
}


def read_urdf(
    document: Document, fixed_base: bool | None, package_dirs: PackageDirs | None, visuals: bool
) -> Blueprint:
    robot = parse_robot(document, visuals)
    root, order = _tree(document, robot)
    blueprint = Blueprint(robot.name, self_collision=False)
    links = {link.name: Link(link.name) for link in robot.links}
    blueprint.links = list(links.values())

    joints = {source.name: read_joint(document, blueprint, source, links) for source in robot.joints}
    blueprint.joints = list(filter(None, joints.values()))
    read_mimics(blueprint, robot.joints, joints)
    for source in order:
        joint = joints[source.name]
        motion = joint.motion(joint.position) if joint else Pose()
        links[source.child].pose = links[source.parent].pose @ pose_of(source.origin) @ motion

    _mount(blueprint, links[root], [links[source.child] for source in order if source.parent == root], fixed_base)
    blueprint.check_size(document.name)

    shapes = Shapes(document, robot, Packages(document.path, package_dirs))
    for link in robot.links:
        links[link.name].shapes = shapes.of(link, is_static=links[link.name].motion == "static")
    fill_inertials(blueprint, {links[link.name]: link.inertial for link in robot.links})
    _note_unread(document, blueprint)
    return blueprint


def _tree(document: Document, robot: Any) -> tuple[str, list[Any]]:
    """The root link's name, and the joints with parents first."""
    names = Counter(link.name for link in robot.links)
    if not names:
        raise document.error("has no links")
    for kind, counts in (("link", names), ("joint", Counter(joint.name for joint in robot.joints))):
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise document.error(f"more than one {kind} is named {repeated[0]}")

    above: dict[str, Any] = {}
    below = defaultdict(list)
    for joint in robot.joints:
        for end in (joint.parent, joint.child):
            if end not in names:
                raise document.error(f"joint {joint.name}: there is no link named {end}")
        if (other := above.setdefault(joint.child, joint)) is not joint:
            raise document.error(
                f"link {joint.child} is the child of both {other.name} and {joint.name}, but a URDF cannot have a cycle"
            )
        below[joint.parent].append(joint)

    roots = [name for name in names if name not in above]
    if len(roots) > 1:
        raise document.error(f"has several root links, which no joint connects: {listed(roots)}")
    order = list(below[roots[0]]) if roots else []
    for joint in order:
        order += below[joint.child]
    if len(order) < len(robot.joints):
        reached = {joint.name for joint in order}
        stray = listed(joint.name for joint in robot.joints if joint.name not in reached)
        raise document.error(f"these joints form a cycle, or hang on one, but a URDF must be a tree: {stray}")
    return roots[0], order


def _mount(blueprint: Blueprint, root: Link, children: list[Link], fixed_base: bool | None) -> None:
    """A root named `world` is no body, unless a floating robot needs it to hold together."""
    held = [joint for joint in blueprint.joints if joint.parent is root]
    is_world = root.name == "world" and bool(children)
    if is_world and fixed_base is False and held:
        is_world = len(children) == 1 and held[0].kind == "fixed"
        if is_world:
            blueprint.joints.remove(held.pop())
    bases = [root]
    if is_world:
        root.motion = "static"
        for joint in held:
            joint.parent = None
        bases = [] if held else children[:1]
    if fixed_base or (fixed_base is None and root.name == "world" and not children):
        blueprint.joints += [Joint("world_joint", "fixed", None, base, (base.pose, Pose())) for base in bases]


def _note_unread(document: Document, blueprint: Blueprint) -> None:
    if unread := sorted(set(unread_parts(document.root))):
        blueprint.note(None, f"not simulated, and left out: {', '.join(unread)}")
    with_friction = {
        element.get("reference") or element.get("name")
        for element in document.root
        if any(inner.tag in _CONTACT_SETTINGS for inner in element.iter())
    }
    for link in blueprint.links:
        if link.name in with_friction and any(shape.collides for shape in link.shapes):
            blueprint.note(link, "its friction for Gazebo or Bullet is left out; the default material applies")


def read_joint(document: Document, blueprint: Blueprint, source: Any, links: Mapping[str, Link]) -> Joint | None:
    """Returns None for a floating joint, whose child is simply free."""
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
        joint.axis = float3(source.axis / length)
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
    """Couples the mimic joints, and starts each follower where its leader puts it."""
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
