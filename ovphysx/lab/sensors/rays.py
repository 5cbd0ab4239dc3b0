"""Casting a fixed pattern of rays from a frame in each arena."""

from typing import Any

import numpy as np

from ovphysx.lab import quaternions
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.runtime.queries import RayHits


def turned(xp: Any, rotation: Array, vectors: Array) -> Array:
    """[B, R, 3] from quaternions [B, 4] and vectors [R, 3]."""
    axes = quaternions.to_matrix(xp, rotation).transpose(0, 2, 1)
    if xp is np:  # which is slow to broadcast along an axis of 3
        return vectors @ axes.copy()
    return sum(vectors[:, i, None] * axes[:, None, i] for i in range(3))  # CuPy's product would need cuBLAS


def dot(xp: Any, vectors: Array, other: Array) -> Array:
    """[...] from [..., 3] and [3]."""
    return vectors @ other if xp is np else sum(vectors[..., i] * other[i] for i in range(3))


def cast(arenas: Arenas, starts: Array, directions: Array, reach: float) -> RayHits:
    """`starts` are in the arenas. A ray passes out of what it starts in, such as the body that carries the sensor."""
    return arenas.physx.raycast_batch(starts + arenas.origins[:, None], directions, reach, ignore_inside=True)
