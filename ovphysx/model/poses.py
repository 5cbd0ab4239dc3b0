"""Arithmetic on host arrays of poses and xyzw quaternions, which broadcast."""

from functools import partial

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry import quaternions

IDENTITY = np.array([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0])
multiply, rotate = partial(quaternions.multiply, np), partial(quaternions.rotate, np)


def conjugate(q: Floats) -> Floats:
    return np.asarray(quaternions.conjugate(np, np.asarray(q, float)))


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
