"""Casting a fixed pattern of rays from a frame in each arena."""

import math
from typing import Any

import numpy as np

from ovphysx.geometry import poses
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.runtime.queries import RayHits

_VECTORS_IN_A_ROW = 4
_ROWS_IN_A_PRODUCT = 1024  # for more, BLAS starts threads, which go on spinning while the rays are cast


def turned(xp: Any, rotation: Array, vectors: Array) -> Array:
    """[B, R, 3] from quaternions [B, 4] and vectors [R, 3]."""
    axes = poses.to_matrix(rotation, xp).transpose(0, 2, 1)
    if xp is not np:  # CuPy's matrix product would need cuBLAS
        return sum(vectors[:, i, None] * axes[:, None, i] for i in range(3))
    # NumPy is slow along an axis of 3, so a row holds several vectors, and the matrix repeats down a diagonal.
    group = math.gcd(len(vectors), _VECTORS_IN_A_ROW)
    blocks = np.kron(np.eye(group, dtype=axes.dtype), axes)
    rows = vectors.reshape(-1, math.gcd(len(vectors) // group, _ROWS_IN_A_PRODUCT), 3 * group)
    return (rows @ blocks[:, None]).reshape(len(axes), -1, 3)


def dot(xp: Any, vectors: Array, other: Array) -> Array:
    """[...] from [..., 3] and [3]."""
    return vectors @ other if xp is np else sum(vectors[..., i] * other[i] for i in range(3))


def cast(arenas: Arenas, starts: Array, directions: Array, reach: float) -> RayHits:
    """`starts` are in the arenas. A ray passes out of what it starts in, such as the body that carries the sensor."""
    return arenas.physx.raycast_batch(starts + arenas.origins[:, None], directions, reach, ignore_inside=True)
