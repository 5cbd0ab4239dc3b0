"""Converts between a joint's coordinates and the relative pose of its frames, and holds the bodies' starting states."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ovphysx.description import Table
from ovphysx.geometry import poses
from ovphysx.geometry.poses import UNIT_VECTORS, ZERO, Pose, Twist, Vector
from ovphysx.tensors.flags import AxisKind
from ovphysx.usd.joints.dofs import Dof
from ovphysx.usd.joints.prims import TURNS, WORLD, Joint
from ovphysx.usd.stage.scene import Units

_GAP = 1e-4  # m between two frames that still coincide
_ANGLE = 2e-3  # rad, likewise
_ROUNDING = 1e-6  # of a float32 position


class Step(NamedTuple):
    """One elementary motion, of the chain that makes up a joint in an articulation."""

    kind: AxisKind
    direction: Vector  # in the joint's frame
    dof: Dof


class Tolerance:
    def __init__(self, units: Units) -> None:
        self._gap = units.length(_GAP)

    def gap(self, near: Vector) -> float:
        return self._gap + _ROUNDING * math.hypot(*near)

    def coincide(self, one: Pose, other: Pose) -> bool:
        turn = one.inverse().rotated(other.rotation).rotation
        is_near = math.dist(one.position, other.position) <= self.gap(one.position)
        return is_near and 2 * math.hypot(*turn[:3]) <= _ANGLE

    def holds(self, joint: Joint, first: Pose, second: Pose) -> bool:
        """Whether the joint's locked coordinates are zero, with its frames at these poses in the world."""
        return all(
            abs(value) <= (_ANGLE if place in TURNS else self.gap(first.position))
            for place, value in enumerate(measure(joint, first.inverse() @ second))
            if place not in joint.dofs
        )


def steps(joint: Joint, backwards: bool) -> list[Step]:
    """Lists a joint's motions from its first frame to its second, or back. Coordinates keep their meaning."""
    sign = -1.0 if backwards else 1.0
    slides: list[Step] = []
    turns: list[Step] = []
    for place, dof in joint.dofs.items():
        if place not in TURNS:
            slides.append(Step(AxisKind.SLIDE, poses.scaled(UNIT_VECTORS[place], sign * joint.slide_sign), dof))
        else:
            kind = (AxisKind.BALL_REST if turns else AxisKind.BALL) if joint.is_ball() else AxisKind.HINGE
            turns.append(Step(kind, poses.scaled(UNIT_VECTORS[place - 3], sign), dof))
    if not backwards:
        return slides + turns
    return (turns if joint.is_ball() else turns[::-1]) + slides[::-1]


def step_motion(chain: list[Step], index: int, value: Callable[[Dof], float]) -> Pose:
    kind, direction, dof = chain[index]
    if kind is AxisKind.BALL_REST:
        return Pose()
    vector = poses.scaled(direction, value(dof))
    if kind is AxisKind.SLIDE:
        return Pose(vector)
    if kind is AxisKind.BALL:
        for rest in chain[index + 1 : index + 3]:
            vector = poses.add(vector, rest.direction, value(rest.dof))
    return Pose(ZERO, poses.from_rotation_vector(vector))


def chain_motion(chain: list[Step], value: Callable[[Dof], float]) -> Pose:
    motion = Pose()
    for index in range(len(chain)):
        motion = motion @ step_motion(chain, index, value)
    return motion


def measure(joint: Joint, motion: Pose) -> list[float]:
    """Returns the six coordinates of a maximal-coordinate joint, by a swing-twist decomposition about its axis."""
    along, real = motion.rotation[joint.axis], motion.rotation[3]
    twist = math.remainder(2 * math.atan2(along, real), math.tau)
    untwist = poses.from_rotation_vector(poses.scaled(UNIT_VECTORS[joint.axis], -twist))
    turns = list(motion.rotated(untwist).rotation_vector())
    turns[joint.axis] = twist
    return [*poses.scaled(motion.position, joint.slide_sign), *turns]


def split(joint: Joint, value: Callable[[Dof], float]) -> tuple[Vector, Vector, Vector]:
    """The slide, swing and twist that some positions or velocities of such a joint stand for."""
    x, y, z, i, j, k = (value(joint.dofs[place]) if place in joint.dofs else 0.0 for place in range(6))
    twist = poses.scaled(UNIT_VECTORS[joint.axis], (i, j, k)[joint.axis])
    return poses.scaled((x, y, z), joint.slide_sign), poses.add((i, j, k), twist, -1.0), twist


def general_motion(joint: Joint) -> Pose:
    """The inverse of `measure`, at the joint's start."""
    slide, swing, twist = split(joint, lambda dof: dof.position)
    return Pose(slide, poses.from_rotation_vector(swing)).rotated(poses.from_rotation_vector(twist))


class States:
    """Reads and writes rows of the bodies. The world is a body that stays at rest at the origin."""

    def __init__(self, bodies: Table) -> None:
        self._poses, self._velocities = bodies["pose"], bodies["velocity"]
        self._centres = bodies["com_pose"][:, :3]
        self._authored_poses, self._authored_velocities = self._poses.copy(), self._velocities.copy()

    def pose(self, body: int) -> Pose:
        return Pose() if body == WORLD else Pose.of(self._poses[body].tolist())

    def authored_pose(self, body: int) -> Pose:
        return Pose() if body == WORLD else Pose.of(self._authored_poses[body].tolist())

    def twist(self, body: int) -> Twist:
        return self._twist(body, self._velocities[body].tolist())

    def authored_twist(self, body: int) -> Twist:
        """The authored velocity, wherever the body is now."""
        return self._twist(body, self._authored_velocities[body].tolist())

    def set(self, body: int, pose: Pose, twist: Twist) -> None:
        self._poses[body] = pose.row()
        self._velocities[body] = *twist.at(self._centre(body)), *twist.angular

    def move(self, body: int, shift: Pose) -> None:
        """Moves a body. Its velocity is in the world frame, and stays as it is."""
        self._poses[body] = (shift @ self.pose(body)).row()

    def lost_velocity(self, body: int, tolerance: float) -> bool:
        """Whether the body was authored with a velocity that it no longer has, by more than a share of it."""
        authored = self._authored_velocities[body].tolist()
        return any(authored) and math.dist(authored, self._velocities[body]) > tolerance * math.hypot(*authored)

    def _centre(self, body: int) -> Vector:
        x, y, z = self._centres[body].tolist()
        return self.pose(body).apply((x, y, z))

    def _twist(self, body: int, velocity: list[float]) -> Twist:
        if body == WORLD or not any(velocity):
            return Twist()
        x, y, z, i, j, k = velocity
        return Twist.about(self._centre(body), (x, y, z), (i, j, k))
