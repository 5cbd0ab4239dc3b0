"""Single poses and twists in plain floats. Down a chain of joints they are thirty times quicker than NumPy's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

ZERO: Vector = (0.0, 0.0, 0.0)
UNTURNED: Quaternion = (0.0, 0.0, 0.0, 1.0)
UNIT_VECTORS: tuple[Vector, ...] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


def add(a: Vector, b: Vector, factor: float = 1.0) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


def scaled(a: Vector, factor: float) -> Vector:
    return add(ZERO, a, factor)


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    (x, y, z, w), (i, j, k, r) = a, b
    return (
        w * i + x * r + y * k - z * j,
        w * j - x * k + y * r + z * i,
        w * k + x * j - y * i + z * r,
        w * r - x * i - y * j - z * k,
    )


def conjugate(q: Quaternion) -> Quaternion:
    return -q[0], -q[1], -q[2], q[3]


def turn(q: Quaternion, vector: Vector) -> Vector:
    (x, y, z, w), (a, b, c) = q, vector
    i, j, k = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
    return a + w * i + y * k - z * j, b + w * j + z * i - x * k, c + w * k + x * j - y * i


def from_rotation_vector(vector: Vector) -> Quaternion:
    angle = math.hypot(*vector)
    return (*scaled(vector, math.sin(angle / 2) / angle), math.cos(angle / 2)) if angle else UNTURNED


def rotation_vector(q: Quaternion) -> Vector:
    sine = math.hypot(*q[:3])
    return scaled(q[:3], math.copysign(2 * math.atan2(sine, abs(q[3])) / sine, q[3])) if sine else ZERO


class Pose(NamedTuple):
    position: Vector = ZERO
    rotation: Quaternion = UNTURNED

    @staticmethod
    def of(row: Sequence[float]) -> "Pose":
        return Pose((row[0], row[1], row[2]), (row[3], row[4], row[5], row[6]))

    def row(self) -> tuple[float, ...]:
        return *self.position, *self.rotation

    def apply(self, point: Vector) -> Vector:
        return add(self.position, turn(self.rotation, point))

    def __matmul__(self, other: "Pose") -> "Pose":
        return Pose(self.apply(other.position), multiply(self.rotation, other.rotation))

    def inverse(self) -> "Pose":
        back = conjugate(self.rotation)
        return Pose(turn(back, scaled(self.position, -1.0)), back)


class Twist(NamedTuple):
    """A rigid motion in the world, by its velocity at the world's origin, so that twists simply add."""

    linear: Vector = ZERO
    angular: Vector = ZERO

    @staticmethod
    def about(point: Vector, linear: Vector, angular: Vector) -> "Twist":
        return Twist(add(linear, cross(point, angular)), angular)

    def at(self, point: Vector) -> Vector:
        return add(self.linear, cross(self.angular, point))

    def plus(self, other: "Twist", factor: float = 1.0) -> "Twist":
        return Twist(add(self.linear, other.linear, factor), add(self.angular, other.angular, factor))
