"""Arithmetic on arrays of xyzw quaternions, which broadcast."""

import numpy as np

from ovphysx.description import Floats

IDENTITY = np.array([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0])


def multiply(a: Floats, b: Floats) -> Floats:
    vector = a[..., 3:] * b[..., :3] + b[..., 3:] * a[..., :3] + np.cross(a[..., :3], b[..., :3])
    return np.concatenate([vector, a[..., 3:] * b[..., 3:] - (a[..., :3] * b[..., :3]).sum(-1, keepdims=True)], -1)


def conjugate(q: Floats) -> Floats:
    return np.asarray(q * (-1.0, -1.0, -1.0, 1.0))


def rotate(q: Floats, vectors: Floats) -> Floats:
    twice = 2 * np.cross(q[..., :3], vectors)
    return np.asarray(vectors + q[..., 3:] * twice + np.cross(q[..., :3], twice))


def compose(frame: Floats, pose: Floats) -> Floats:
    """A pose that is given in a frame, in that frame's parent."""
    position = frame[..., :3] + rotate(frame[..., 3:], pose[..., :3])
    return np.concatenate([position, multiply(frame[..., 3:], pose[..., 3:])], -1)


def relative(frame: Floats, pose: Floats) -> Floats:
    """The reverse of `compose`."""
    back = conjugate(frame[..., 3:])
    return np.concatenate([rotate(back, pose[..., :3] - frame[..., :3]), multiply(back, pose[..., 3:])], -1)


def inertia_tensors(axes: Floats, moments: Floats) -> Floats:
    """[n, 9], row-major."""
    directions = rotate(axes[:, None], np.eye(3))
    return np.asarray(np.einsum("nk,nki,nkj->nij", moments, directions, directions).reshape(-1, 9))
