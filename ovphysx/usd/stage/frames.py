"""Reads each prim's world transform, and splits it into a position, a rotation and a stretch (scale and shear)."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Tf, UsdGeom

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask, runs, starts_of
from ovphysx.geometry.poses import quaternions_of
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import commentary
from ovphysx.usd.stage.instancers import Copies, copy_nodes
from ovphysx.usd.stage.node import FLOAT32_MAX, Node, plain
from ovphysx.usd.stage.tree import Tree

_SHEAR = 1e-4  # the cosine between two axes above which they are not square; text matrices carry about 1e-6
_MIRRORS = np.array([signs for signs in itertools.product((-1.0, 1.0), repeat=3) if np.prod(signs) < 0])


class Frames:
    """The frames of some nodes and of all their ancestors: world point = position + rotation @ stretch @ point.

    A node outside prototypes has one frame, in the row that it has in the tree. The frames of the others follow, one
    for each instance. Rows that are no frame of these nodes hold the identity.
    """

    def __init__(self, tree: Tree, nodes: Iterable[Node]) -> None:
        nodes, size = with_ancestors(nodes), len(tree.nodes)
        matrices = np.tile(np.eye(4), (size, 1, 1))
        cache = UsdGeom.XformCache(tree.time)
        for node in nodes:
            matrices[node.row] = read_matrix(cache, node, in_world=not node.prototype)
        check_finite(matrices, [node.path for node in tree.nodes])
        copies = copy_nodes([node for node in nodes if node.prototype], matrices)
        copied = np.array([node.row for node in copies], int)
        blocks = list(copies.values())

        self._counts, self._first = np.ones(size, int), np.arange(size)
        self._counts[copied] = [len(block.paths) for block in blocks]
        self._first[copied] = size + starts_of(self._counts[copied])
        self.node: Indices = np.concatenate([np.arange(size), np.repeat(copied, self._counts[copied])])
        self._rank = _stage_ranks(self.node, size, blocks)
        self.path = np.concatenate([[node.path for node in tree.nodes], *(b.paths for b in blocks)], dtype=object)
        self.velocity: Floats = np.vstack([np.full((size, 6), np.nan), *(block.velocity for block in blocks)])

        matrices[copied] = np.eye(4)
        matrices = np.concatenate([matrices, *(block.matrices for block in blocks)])
        check_finite(matrices, self.path)
        self.position: Floats = matrices[:, 3, :3]
        self.rotation, self.stretch, self.sheared = factor(matrices[:, :3, :3].swapaxes(1, 2))

        # The frame of the body that carries each, or 0, which is the world's.
        self.body = np.array([node.body.row if node.body else 0 for node in tree.nodes])[self.node]
        self.body[size:] = self.matching(np.arange(size, len(self.node)), self.body[size:])

    def of(self, nodes: Sequence[Node]) -> tuple[Indices, Indices]:
        """All the frames of some nodes, in stage order, and for each an index into `nodes`."""
        rows = np.array([node.row for node in nodes], int)
        which, copy = runs(self._counts[rows])
        frames = self._first[rows[which]] + copy
        order = np.argsort(self._rank[frames], kind="stable")
        return frames[order], which[order]

    def matching(self, frames: Indices, rows: Indices | int) -> Indices:
        """The frames that some rows of the tree have in the same instances: each an ancestor, or in that prototype."""
        nodes = self.node[frames]
        found: Indices = self._first[rows] + (frames - self._first[nodes]) * self._counts[rows] // self._counts[nodes]
        return found

    def relative_to_bodies(self, frames: Indices) -> tuple[Floats, Floats]:
        """The position and rotation of each frame in that of its body, or in the world if it has none."""
        bodies = self.body[frames]
        inverse = self.rotation[bodies].swapaxes(1, 2)
        rotation = inverse @ self.rotation[frames]
        rotation[(self.rotation[bodies] == self.rotation[frames]).all(axis=(1, 2))] = np.eye(3)  # free of rounding
        return apply_matrices(inverse, self.position[frames] - self.position[bodies]), rotation

    def poses(self, nodes: Iterable[Node]) -> dict[str, Floats]:
        """Of some nodes and their ancestors, leaving out prototypes."""
        rows = [node.row for node in with_ancestors(nodes) if not node.prototype]
        poses = np.hstack([self.position[rows], quaternions_of(self.rotation[rows])])
        return dict(zip(self.path[rows], poses, strict=True))


def with_ancestors(nodes: Iterable[Node]) -> list[Node]:
    found: set[Node] = set()
    for node in nodes:
        found.update(itertools.takewhile(lambda ancestor: ancestor not in found, node.lineage()))
    return sorted(found, key=lambda node: node.row)


def _stage_ranks(nodes: Indices, size: int, blocks: Sequence[Copies]) -> Indices:
    """The place of each frame in stage order: the instances come after their instancer, one whole after another."""
    keys = np.full((len(nodes), 1 + max((block.place.shape[1] for block in blocks), default=0)), -1)
    keys[:, 0] = nodes
    for block in blocks:
        rows = slice(size, size := size + len(block.place))
        keys[rows, : block.place.shape[1] + 1] = np.column_stack([block.place, nodes[rows]])
    return np.argsort(np.lexsort(keys.T[::-1]))


def read_matrix(cache: UsdGeom.XformCache, node: Node, in_world: bool = True) -> Floats:
    """Returns the transform to the world or to the parent, for row vectors. The caller must `check_finite` it."""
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


def apply_matrices(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def factor(linear: Floats) -> tuple[Floats, Floats, Mask]:
    """Splits linear maps into proper rotations and stretches, and says which of the stretches have shear."""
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
