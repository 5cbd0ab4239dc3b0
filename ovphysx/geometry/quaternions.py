"""Arithmetic on xyzw quaternions in arrays of the module `xp`, NumPy or CuPy. Leading axes broadcast.

They keep their inputs' precision, and never wait for a device.
"""

from typing import Any

from ovphysx.tensors.storage import Array

_TINY = 1e-20  # keeps 0 / 0 at 0, and vanishes beside any angle that matters


def multiply(xp: Any, a: Array, b: Array) -> Array:
    """[..., 4]: the turn `b` and then the turn `a`."""
    vector = a[..., 3:] * b[..., :3] + b[..., 3:] * a[..., :3] + xp.cross(a[..., :3], b[..., :3])
    return xp.concatenate([vector, a[..., 3:] * b[..., 3:] - (a[..., :3] * b[..., :3]).sum(-1, keepdims=True)], -1)


def conjugate(xp: Any, q: Array) -> Array:
    """[..., 4]: the reverse turn."""
    return xp.concatenate([-q[..., :3], q[..., 3:]], -1)


def rotate(xp: Any, q: Array, vectors: Array) -> Array:
    """[..., 3]."""
    twice = 2 * xp.cross(q[..., :3], vectors)
    return vectors + q[..., 3:] * twice + xp.cross(q[..., :3], twice)


def to_matrix(xp: Any, q: Array) -> Array:
    """[..., 3, 3], whose columns are the turned axes."""
    x, y, z, w = (q[..., i : i + 1] for i in range(4))
    halves = [
        *(0.5 - y * y - z * z, x * y - z * w, x * z + y * w),
        *(x * y + z * w, 0.5 - x * x - z * z, y * z - x * w),
        *(x * z - y * w, y * z + x * w, 0.5 - x * x - y * y),
    ]
    # CuPy would upload a table of pointers to join more than eight arrays.
    return 2 * xp.concatenate([xp.concatenate(halves[:2], -1), *halves[2:]], -1).reshape(*q.shape[:-1], 3, 3)


def rotation_vector(xp: Any, q: Array) -> Array:
    """[..., 3]: the axis times the angle in radians, the shorter way round."""
    sine = (q[..., :3] * q[..., :3]).sum(-1, keepdims=True) ** 0.5
    scale = 2 * xp.arctan2(sine, abs(q[..., 3:])) / (sine + _TINY)
    return q[..., :3] * xp.where(q[..., 3:] < 0, -scale, scale)
