"""Reads a prim's transform, and splits it into a rotation and a stretch."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Tf, UsdGeom

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Mask
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import commentary
from ovphysx.usd.stage.node import Node
from ovphysx.usd.stage.values import FLOAT32_MAX, plain

_SHEAR = 1e-4  # the cosine between two axes above which they are not square; text matrices carry about 1e-6
_MIRRORS = np.array([signs for signs in itertools.product((-1.0, 1.0), repeat=3) if np.prod(signs) < 0])


def read_matrix(cache: UsdGeom.XformCache, node: Node, in_world: bool = True) -> Floats:
    """From the prim to the world or to its parent, for row vectors. `check_finite` is still to be called."""
    try:
        matrix = cache.GetLocalToWorldTransform(node.prim) if in_world else cache.GetLocalTransformation(node.prim)[0]
    except Tf.ErrorException as error:
        raise PhysXValueError(f"{node.path}: bad transform: {commentary(error)}") from None
    for name in node.orient_ops:  # USD reads a quaternion with a NaN as no turn at all
        turn = plain(node.prim.GetAttribute(name).Get(cache.GetTime()))
        is_bad = isinstance(turn, tuple) and not all(map(math.isfinite, turn))
        if is_bad and name in (node.value("xformOpOrder") or ()):
            raise PhysXValueError(f"{node.path}: its transform is not finite: {name} is {turn}")
    return np.frombuffer(matrix).reshape(4, 4)


def check_finite(matrices: Floats, paths: Sequence[str] | NDArray[Any]) -> None:
    finite = (np.abs(matrices) <= FLOAT32_MAX).all(axis=(1, 2))
    if not finite.all():
        raise PhysXValueError(f"{paths[int(finite.argmin())]}: its transform is not finite")


def rotate(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def factor(linear: Floats) -> tuple[Floats, Floats, Mask]:
    """Proper rotations, the stretches that they leave, and which of those are more than a scale."""
    lengths = np.linalg.norm(linear, axis=1, keepdims=True)
    rotation = np.divide(linear, lengths, out=np.zeros_like(linear), where=lengths > 0)
    skew = np.abs(np.triu(rotation.swapaxes(1, 2) @ rotation, 1)).max(axis=(1, 2))

    # Axes that are square already are kept to the bit; the others get the nearest square ones.
    inexact = (skew > 1e-14) | ~lengths.all(axis=(1, 2))
    left, _, right = np.linalg.svd(rotation[inexact])
    rotation[inexact] = left @ right

    # A matrix does not tell which axis was mirrored. Choose the one that leaves the smallest rotation.
    mirrored = np.linalg.det(rotation) < 0
    traces = np.diagonal(rotation[mirrored], axis1=1, axis2=2) @ _MIRRORS.T
    rotation[mirrored] *= _MIRRORS[traces.argmax(axis=1)][:, None, :]

    stretch = rotation.swapaxes(1, 2) @ linear
    sheared = skew > _SHEAR
    stretch[~sheared] *= np.eye(3)
    return rotation, stretch + 0.0, sheared  # adding zero turns -0.0 into 0.0, so equal stretches have equal bytes
