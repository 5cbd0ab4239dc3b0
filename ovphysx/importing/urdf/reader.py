"""The stages of reading a URDF, and the tree of its links."""

from collections import Counter, defaultdict
from typing import Any

from ovphysx.geometry.poses import Pose
from ovphysx.importing.blueprint import Blueprint, Joint, Link, listed
from ovphysx.importing.documents import Document
from ovphysx.importing.urdf.joints import read_joint, read_mimics
from ovphysx.importing.urdf.masses import fill_inertials
from ovphysx.importing.urdf.packages import PackageDirs, Packages
from ovphysx.importing.urdf.shapes import Shapes, pose_of
from ovphysx.importing.urdf.syntax import parse_robot, unread_parts

_CONTACT_SETTINGS = ("mu1", "mu2", "mu", "lateral_friction")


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
    rubbing = {
        element.get("reference") or element.get("name")
        for element in document.root
        if any(inner.tag in _CONTACT_SETTINGS for inner in element.iter())
    }
    for link in blueprint.links:
        if link.name in rubbing and any(shape.collides for shape in link.shapes):
            blueprint.note(link, "its friction for Gazebo or Bullet is left out; the default material applies")
