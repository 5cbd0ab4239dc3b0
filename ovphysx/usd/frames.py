"""World transforms, each split into a position, a rotation and a stretch."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from pxr import Tf, UsdGeom
from scipy.spatial.transform import Rotation

from ovphysx.description import Floats
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import one_line
from ovphysx.usd.tree import Node, Tree
from ovphysx.usd.values import FLOAT32_MAX

_SHEAR = 1e-4  # the cosine between two axes above which they are not square; text matrices carry about 1e-6
_MIRRORS = np.array([signs for signs in itertools.product((-1.0, 1.0), repeat=3) if np.prod(signs) < 0])


class Frames:
    """The frames of some nodes and of all their ancestors: world point = position + rotation @ stretch @ point.

    Each array has a row for every node of the tree; those of the other nodes hold the identity.
    """

    def __init__(self, tree: Tree, nodes: Iterable[Node]) -> None:
        self._nodes = _with_ancestors(nodes)
        matrices = np.tile(np.eye(4), (len(tree.nodes), 1, 1))
        cache = UsdGeom.XformCache(tree.time)
        for node in self._nodes:
            try:
                matrices[node.row] = np.frombuffer(cache.GetLocalToWorldTransform(node.prim)).reshape(4, 4)
            except Tf.ErrorException as error:
                raise PhysXValueError(f"{node.path}: bad transform: {one_line(error.args[0].commentary)}") from None

        finite = (np.abs(matrices) <= FLOAT32_MAX).all(axis=(1, 2))
        if not finite.all():
            raise PhysXValueError(f"{tree.nodes[finite.argmin()].path}: its transform is not finite")
        self.position: Floats = matrices[:, 3, :3]
        self.rotation, self.stretch, self.sheared = _factor(matrices[:, :3, :3].swapaxes(1, 2))

    def relative_to_bodies(self, nodes: Sequence[Node]) -> tuple[Floats, Floats]:
        """The position and rotation of each node in the frame of its body, or in the world if it has none."""
        rows = [node.row for node in nodes]
        bodies = [node.body.row if node.body else 0 for node in nodes]
        inverse = self.rotation[bodies].swapaxes(1, 2)
        rotation = inverse @ self.rotation[rows]
        rotation[(self.rotation[bodies] == self.rotation[rows]).all(axis=(1, 2))] = np.eye(3)  # free of rounding
        return rotate(inverse, self.position[rows] - self.position[bodies]), rotation

    def poses(self) -> dict[str, Floats]:
        rows = [node.row for node in self._nodes]
        poses = np.hstack([self.position[rows], quaternions(self.rotation[rows])])
        return {node.path: pose for node, pose in zip(self._nodes, poses, strict=True)}


def rotate(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def quaternions(matrices: Floats) -> Floats:
    return Rotation.from_matrix(matrices).as_quat(canonical=True) if len(matrices) else np.empty((0, 4))


def _with_ancestors(nodes: Iterable[Node]) -> list[Node]:
    found: set[Node] = set()
    for node in nodes:
        found.update(itertools.takewhile(lambda ancestor: ancestor not in found, node.lineage()))
    return sorted(found, key=lambda node: node.row)


def _factor(linear: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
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
