"""Reads joint prims: what they join, and which of their six coordinates can move."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ovphysx.geometry.poses import DEGREE, Pose
from ovphysx.tensors.flags import Servo
from ovphysx.usd.joints.dofs import Dof, bound, read_dof
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node, Tree

COORDINATE_NAMES = ("transX", "transY", "transZ", "rotX", "rotY", "rotZ")
TURNS = (3, 4, 5)
WORLD = -1
GEAR, RACK = "PhysxPhysicsGearJoint", "PhysxPhysicsRackAndPinionJoint"
JOINT_EQUALITY = "MjcEqualityJointAPI"
JOINT_INSTANCER = "PhysxPhysicsJointInstancer"

_AXES = ("X", "Y", "Z")
_TYPES = {f"Physics{kind}Joint" for kind in ("", "Fixed", "Revolute", "Prismatic", "Spherical", "Distance")}
_NARROWEST_CONE = 1e-3  # rad; an ellipse needs some width


class Side(NamedTuple):
    target: Node | None  # the prim that the joint names, whose frame its own is authored in
    body: Node | None  # the one that moves it


class Mimic(NamedTuple):
    """follower = offset + ratio * leader, where the leader is a coordinate of `joint`."""

    follower: Dof
    leader: Dof
    ratio: float
    offset: float
    joint: "Joint"
    is_soft: bool = False


@dataclass(eq=False)
class Joint:
    node: Node
    sides: tuple[Side, Side]
    axis: int = 0  # of its frames: the one that it is built around
    dofs: dict[int, Dof] = field(default_factory=dict)  # by their place in COORDINATE_NAMES; the others are locked
    distance: Dof | None = None
    cone: tuple[float, float] | None = None  # half angles of the swing about the two axes that follow `axis`
    collides: bool = False
    is_excluded: bool = False
    break_force: float = math.inf
    break_torque: float = math.inf
    mimics: list[Mimic] = field(default_factory=list)  # those in which one of its coordinates is the follower
    servos: dict[Node, Servo] = field(default_factory=dict)  # the actuators that are its drive

    # Known once bodies have their rows and prims their frames.
    bodies: tuple[int, int] = (WORLD, WORLD)
    frames: tuple[Pose, Pose] = (Pose(), Pose())  # in each body's prim frame, or in the world
    slide_sign: float = 1.0  # -1 in a mirror, whose frames keep the sense of rotation and so reverse translation

    def is_ball(self) -> bool:
        """Three free rotations are a ball joint, unless the middle one has a limit that avoids gimbal lock."""
        return all(turn in self.dofs for turn in TURNS) and not self.dofs[TURNS[1]].is_limited()


def is_joint(node: Node) -> bool:
    return node.type.endswith("Joint") and node.type.startswith(("Physics", "PhysxPhysics"))


def is_equality(joint: Node) -> bool:
    """Whether it stands for a soft `connect` or `weld`."""
    return "MjcEqualityConnectAPI" in joint.schemas or "MjcEqualityWeldAPI" in joint.schemas


def prototype_joints(tree: Tree) -> list[Node]:
    """The joints that instancers copy, which are not simulated themselves."""
    paths = (path for node in tree.of_type(JOINT_INSTANCER) for path in node[attributes.JOINT_PROTOTYPES])
    return [node for node in map(tree.by_path.get, dict.fromkeys(paths)) if node and is_joint(node)]


def read_joints(tree: Tree) -> list[Joint]:
    """Returns the joints that are simulated, in stage order."""
    joints = []
    prototypes = set(prototype_joints(tree))
    for node in (
        node for node in tree.nodes if is_joint(node) and node not in prototypes and node.type not in (GEAR, RACK)
    ):
        if not node[attributes.JOINT_ENABLED]:
            node.is_left_out = True
        elif joint := read_joint(tree, node):
            joints.append(joint)
    return joints


def read_joint(tree: Tree, node: Node) -> Joint | None:
    if not isinstance(sides := _sides(tree, node), str):
        return _read(tree, node, sides)
    tree.warn(node, f"{sides}, so it is left out")
    node.is_left_out = True
    return None


def _sides(tree: Tree, node: Node) -> tuple[Side, Side] | str:
    """Returns the joint's two sides, or else the reason why it cannot be simulated."""
    if node.type not in _TYPES:
        return f"a {node.type} is not supported yet"
    if node.prototype:
        return "a joint in a point instancer's prototype is not supported yet"
    sides = []
    for relationship in attributes.JOINT_BODIES:
        paths = node[relationship]
        if len(paths) > 1:
            tree.warn(node, f"{relationship.name} names {len(paths)} prims; only the first is used")
        target = tree.by_path.get(paths[0]) if paths else None
        if paths and not target:
            where = "in a point instancer's prototype" if tree.named(paths[0]) else "not in the scene"
            return f"{relationship.name} names {paths[0]}, which is {where}"
        sides.append(Side(target, target.body if target else None))
    return why_unjoinable(sides) or (sides[0], sides[1])


def why_unjoinable(sides: Sequence[Side]) -> str:
    if not any(side.body and side.body.is_dynamic() for side in sides):
        return "neither of its sides is a dynamic body"
    if sides[0].body is sides[1].body:
        return "both of its sides are on one body"
    return ""


def read_prototype(tree: Tree, node: Node) -> Joint | None:
    """Reads what the instances of a joint share, which is all but their sides."""
    if node.type not in _TYPES:
        tree.warn(node, f"a {node.type} cannot be instanced, so its instances are left out")
    elif node[attributes.JOINT_ENABLED]:
        return _read(tree, node, (Side(None, None), Side(None, None)))
    node.is_left_out = True
    return None


def _read(tree: Tree, node: Node, sides: tuple[Side, Side]) -> Joint:
    joint = Joint(node, sides, _AXES.index(node.choice(attributes.JOINT_AXIS, _AXES)))
    joint.collides, joint.is_excluded = node[attributes.JOINT_COLLIDES], node[attributes.EXCLUDED]
    joint.break_force, joint.break_torque = bound(node[attributes.BREAK_FORCE]), bound(node[attributes.BREAK_TORQUE])
    match node.type:
        case "PhysicsRevoluteJoint":
            joint.dofs[3 + joint.axis] = read_dof(node, "angular", True, *_limits(tree, node))
        case "PhysicsPrismaticJoint":
            joint.dofs[joint.axis] = read_dof(node, "linear", False, *_limits(tree, node))
        case "PhysicsSphericalJoint":
            joint.dofs = {turn: read_dof(node, COORDINATE_NAMES[turn], True, -math.inf, math.inf) for turn in TURNS}
            joint.cone = _cone(node)
        case "PhysicsDistanceJoint":
            joint.dofs, joint.is_excluded = {place: Dof() for place in range(6)}, True
            joint.distance = _distance(tree, node, node[attributes.MIN_DISTANCE], node[attributes.MAX_DISTANCE])
        case "PhysicsJoint":
            _read_d6(tree, joint)
    return joint


def _limits(tree: Tree, node: Node) -> tuple[float, float]:
    lower, upper = bound(node[attributes.LOWER_LIMIT]), bound(node[attributes.UPPER_LIMIT])
    if lower > upper:
        tree.warn(node, f"its lower limit of {lower:g} is above its upper limit of {upper:g}, which holds it at 0")
        return 0.0, 0.0
    return lower, upper


def _read_d6(tree: Tree, joint: Joint) -> None:
    def limits(name: str) -> tuple[float, float]:
        low, high = (bound(joint.node[attributes.instance(end.name, name)]) for end in attributes.AXIS_LIMITS)
        return low, high

    for place, name in enumerate(COORDINATE_NAMES):
        low, high = limits(name)
        if low <= high and not low == high == 0:
            joint.dofs[place] = read_dof(joint.node, name, place in TURNS, low, high)
    turns = [turn - 3 for turn in TURNS if turn in joint.dofs]
    joint.axis = turns[0] if len(turns) == 1 else 0
    joint.distance = _distance(tree, joint.node, *limits("distance"))


def _cone(node: Node) -> tuple[float, float] | None:
    """The first angle opens towards the next axis, which is a swing about the one after that."""
    towards_next, towards_last = (node[angle] for angle in attributes.CONE_ANGLES)
    if towards_next < 0 and towards_last < 0:
        return None
    about_next, about_last = (
        math.pi if angle < 0 else min(max(angle * DEGREE, _NARROWEST_CONE), math.pi)
        for angle in (towards_last, towards_next)
    )
    return about_next, about_last


def _distance(tree: Tree, node: Node, least: float, greatest: float) -> Dof | None:
    """Reads the limits of a distance. A negative one means no limit."""
    lower, upper = (least if least > 0 else -math.inf), (bound(greatest) if greatest >= 0 else math.inf)
    if lower > upper:
        tree.warn(node, f"its least distance of {lower:g} is above its greatest; both are taken to be {upper:g}")
    dof = Dof(lower=min(lower, upper), upper=upper)
    return dof if dof.is_limited() else None
