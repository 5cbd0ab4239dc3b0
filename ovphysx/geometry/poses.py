"""Rotations and poses. A quaternion is xyzw, and a pose is a position followed by a quaternion.

The functions on arrays broadcast over leading axes and keep their inputs' precision. Those that take `xp` also run on
CuPy arrays, without waiting for the device. `Pose` and `Twist` hold one value in plain floats, which is thirty times
quicker down a chain of joints. SciPy's `Rotation` is not used, because importing it would double start-up time.

Saved states hold a fingerprint of the loaded model, so the order of the arithmetic here must not change.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.tensors.storage import Array

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

DEGREE = math.pi / 180
ZERO: Vector = (0.0, 0.0, 0.0)
UNIT_VECTORS: tuple[Vector, ...] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
NO_ROTATION: Quaternion = (0.0, 0.0, 0.0, 1.0)
# Entry i rotates X onto axis i, and Y onto the next axis.
AXIS_ROTATIONS: tuple[Quaternion, ...] = (NO_ROTATION, (0.5, 0.5, 0.5, 0.5), (-0.5, -0.5, -0.5, 0.5))
IDENTITY = np.array([*ZERO, *NO_ROTATION])
_TINY = 1e-20  # keeps 0 / 0 at 0, and vanishes beside any angle that matters


def multiply(a: Array, b: Array, xp: Any = np) -> Array:
    """[..., 4]: the rotation `b` followed by the rotation `a`."""
    vector = a[..., 3:] * b[..., :3] + b[..., 3:] * a[..., :3] + xp.cross(a[..., :3], b[..., :3])
    return xp.concatenate([vector, a[..., 3:] * b[..., 3:] - (a[..., :3] * b[..., :3]).sum(-1, keepdims=True)], -1)


def conjugate(q: Array, xp: Any = np) -> Array:
    return xp.concatenate([-q[..., :3], q[..., 3:]], -1)


def rotate(q: Array, vectors: Array, xp: Any = np) -> Array:
    twice = 2 * xp.cross(q[..., :3], vectors)
    return vectors + q[..., 3:] * twice + xp.cross(q[..., :3], twice)


def compose(frame: Array, pose: Array, xp: Any = np) -> Floats:
    """[..., 7]: takes a pose that is given in `frame` to that frame's parent."""
    position = frame[..., :3] + rotate(frame[..., 3:], pose[..., :3], xp)
    composed: Floats = xp.concatenate([position, multiply(frame[..., 3:], pose[..., 3:], xp)], -1)
    return composed


def relative(frame: Floats, pose: Floats) -> Floats:
    """The inverse of `compose`, in float64."""
    back = conjugate(np.asarray(frame[..., 3:], float))
    return np.concatenate([rotate(back, pose[..., :3] - frame[..., :3]), multiply(back, pose[..., 3:])], -1)


def rotation_vector(q: Array, xp: Any = np) -> Array:
    """[..., 3]: the axis times the angle in radians, the shorter way round."""
    sine = (q[..., :3] * q[..., :3]).sum(-1, keepdims=True) ** 0.5
    scale = 2 * xp.arctan2(sine, abs(q[..., 3:])) / (sine + _TINY)
    return q[..., :3] * xp.where(q[..., 3:] < 0, -scale, scale)


def turns_by(vectors: Floats) -> Floats:
    """[n, 4]: the quaternions of rotation vectors."""
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.column_stack([vectors * np.sinc(angles / (2 * np.pi)) / 2, np.cos(angles / 2)])


def aimed_along(ways: Array, xp: Any = np) -> Array:
    """The rotations that turn X along [..., 3] vectors, and keep Y level."""
    x, y, z = (ways[..., axis] + 0.0 for axis in range(3))  # the sum turns -0 into 0
    yaw, pitch = xp.arctan2(y, x) / 2, xp.arctan2(-z, xp.hypot(x, y)) / 2
    (a, b), (c, d) = (xp.sin(yaw), xp.cos(yaw)), (xp.sin(pitch), xp.cos(pitch))
    return xp.stack([-a * c, b * c, a * d, b * d], -1)


def to_matrix(q: Array, xp: Any = np) -> Array:
    """[..., 3, 3] from unit quaternions, in few operations, for code that runs in every step."""
    x, y, z, w = (q[..., i : i + 1] for i in range(4))
    halves = [
        *(0.5 - y * y - z * z, x * y - z * w, x * z + y * w),
        *(x * y + z * w, 0.5 - x * x - z * z, y * z - x * w),
        *(x * z - y * w, y * z + x * w, 0.5 - x * x - y * y),
    ]
    # CuPy would upload a table of pointers to join more than eight arrays.
    return 2 * xp.concatenate([xp.concatenate(halves[:2], -1), *halves[2:]], -1).reshape(*q.shape[:-1], 3, 3)


def matrices_of(quaternions: Floats) -> Floats:
    """[n, 3, 3], for column vectors. The quaternions may have any length but zero."""
    x, y, z, w = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)).T
    xx, yy, zz, ww = x * x, y * y, z * z, w * w
    # Unlike in `to_matrix`, the diagonal has no constant, so a quarter turn gives exact zeros.
    rows = [
        [xx - yy - zz + ww, 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), -xx + yy - zz + ww, 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), -xx - yy + zz + ww],
    ]
    return np.ascontiguousarray(np.moveaxis(np.array(rows), 2, 0))


def quaternions_of(matrices: Floats) -> Floats:
    """[n, 4] from rotation matrices, by Shepperd's method. The first of w, x, y and z that is not zero is positive."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(matrices, 0, 2)
    trace, each = xx + yy + zz, np.arange(len(matrices))
    # Row i is the quaternion times four times its component i. The greatest component gives the most precise row.
    multiples = np.array(
        [
            [1 - trace + 2 * xx, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - trace + 2 * yy, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - trace + 2 * zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + trace],
        ]
    )
    chosen = multiples[np.argmax([xx, yy, zz, trace], axis=0), :, each]
    w_first = np.roll(chosen, 1, axis=1)
    signs = np.sign(w_first[each, (w_first != 0).argmax(axis=1)])
    quaternions: Floats = chosen / (signs * np.linalg.norm(chosen, axis=1))[:, None]
    return quaternions


def nearest_rotations(linear: Floats) -> Floats:
    """The polar decomposition of [..., 3, 3] matrices. A mirror counts as a rotation times -1, which commutes."""
    left, _, right = np.linalg.svd(linear)
    nearest = left @ right
    rotations: Floats = nearest * np.linalg.det(nearest)[..., None, None]
    return rotations


def euler_degrees(matrix: Floats, axes: str) -> list[float]:
    """The Euler angles about X, Y and Z of a rotation matrix, to be applied in the order of `axes`.

    The last angle is solved from what the first leaves, which keeps the three consistent at gimbal lock.
    """
    i, j, k = map("XYZ".index, axes)
    sign, m = (1.0 if (j - i) % 3 == 1 else -1.0), matrix
    angles = np.zeros(3)
    angles[i] = np.arctan2(sign * m[k, j], m[k, k])
    angles[j] = np.arctan2(-sign * m[k, i], np.hypot(m[i, i], m[j, i]))
    sine, cosine = np.sin(angles[i]), np.cos(angles[i])
    angles[k] = np.arctan2(sine * m[i, k] - sign * cosine * m[i, j], cosine * m[j, j] - sign * sine * m[j, k])
    degrees: list[float] = np.degrees(angles).tolist()
    return degrees


def angles_between(first: Floats, second: Floats) -> Floats:
    """The angles between [n, 4] quaternions. Chords keep small angles precise, where a cosine would not."""
    a, b = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, second))
    short, long = np.sort(np.linalg.norm([a - b, a + b], axis=2), axis=0)
    angles: Floats = 4 * np.arctan2(short, long)
    return angles


def inertia_tensors(axes: Floats, moments: Floats) -> Floats:
    """[n, 9], row-major, from principal axes as quaternions and the moments about them."""
    directions = rotate(axes[:, None], np.eye(3))
    return np.asarray(np.einsum("nk,nki,nkj->nij", moments, directions, directions).reshape(-1, 9))


def float3(values: Iterable[float]) -> Vector:
    x, y, z = map(float, values)
    return x, y, z


def add(a: Vector, b: Vector, factor: float = 1.0) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


def scaled(a: Vector, factor: float) -> Vector:
    return add(ZERO, a, factor)


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def from_rotation_vector(vector: Vector) -> Quaternion:
    angle = math.hypot(*vector)
    return (*scaled(vector, math.sin(angle / 2) / angle), math.cos(angle / 2)) if angle else NO_ROTATION


class Pose(NamedTuple):
    position: Vector = ZERO
    rotation: Quaternion = NO_ROTATION

    @staticmethod
    def of(row: Sequence[float]) -> "Pose":
        return Pose((row[0], row[1], row[2]), (row[3], row[4], row[5], row[6]))

    def row(self) -> tuple[float, ...]:
        return *self.position, *self.rotation

    def rotate(self, vector: Vector) -> Vector:
        (x, y, z, w), (a, b, c) = self.rotation, vector
        i, j, k = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
        return a + w * i + y * k - z * j, b + w * j + z * i - x * k, c + w * k + x * j - y * i

    def apply(self, point: Vector) -> Vector:
        return add(self.position, self.rotate(point))

    def rotated(self, rotation: Quaternion) -> "Pose":
        """This pose with a further rotation about its own axes."""
        return Pose(self.position, _product(self.rotation, rotation))

    def __matmul__(self, other: "Pose") -> "Pose":
        return Pose(self.apply(other.position), _product(self.rotation, other.rotation))

    def inverse(self) -> "Pose":
        x, y, z, w = self.rotation
        back = Pose(ZERO, (-x, -y, -z, w))
        return Pose(back.rotate(scaled(self.position, -1.0)), back.rotation)

    def rotation_vector(self) -> Vector:
        vector, real = self.rotation[:3], self.rotation[3]
        sine = math.hypot(*vector)
        return scaled(vector, math.copysign(2 * math.atan2(sine, abs(real)) / sine, real)) if sine else ZERO


class Twist(NamedTuple):
    """A spatial velocity. Its linear part is taken at the world's origin, so that twists simply add."""

    linear: Vector = ZERO
    angular: Vector = ZERO

    @staticmethod
    def about(point: Vector, linear: Vector, angular: Vector) -> "Twist":
        return Twist(add(linear, cross(point, angular)), angular)

    @staticmethod
    def of_axis(point: Vector, direction: Vector, is_slide: bool) -> "Twist":
        """A joint axis's motion subspace: unit speed along `direction`, or about the line through `point`."""
        return Twist(direction) if is_slide else Twist.about(point, ZERO, direction)

    def at(self, point: Vector) -> Vector:
        return add(self.linear, cross(self.angular, point))

    def plus(self, other: "Twist", factor: float = 1.0) -> "Twist":
        return Twist(add(self.linear, other.linear, factor), add(self.angular, other.angular, factor))


def _product(a: Quaternion, b: Quaternion) -> Quaternion:
    (x, y, z, w), (i, j, k, r) = a, b
    return (
        w * i + x * r + y * k - z * j,
        w * j - x * k + y * r + z * i,
        w * k + x * j - y * i + z * r,
        w * r - x * i - y * j - z * k,
    )
