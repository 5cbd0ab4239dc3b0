"""The mass properties of bodies, from their colliders and from what is authored on the way up to them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from ovphysx.description import Floats, Table
from ovphysx.geometry.mass import Parts, combine, principal_inertia
from ovphysx.usd import attributes
from ovphysx.usd.colliders import Collider
from ovphysx.usd.frames import Frames, quaternions, rotate
from ovphysx.usd.scene import Units
from ovphysx.usd.tree import Node, Tree

_DEFAULT_DENSITY = 1000.0  # kg/m³
_DEFAULT_MASS = 1.0  # kg, of a body without colliders
_DEFAULT_RADIUS = 0.1  # m, of the ball whose inertia such a body takes
_MASS_NAMES = {attribute.name for attribute in attributes.TABLE if attribute.role is attributes.Role.MASS}


def fill_masses(
    table: Table, tree: Tree, bodies: Sequence[Node], colliders: Sequence[Collider], frames: Frames, units: Units
) -> None:
    """Sums mass from the colliders up to their bodies, a level at a time. What a prim authors replaces its sum."""
    colliders = [collider for collider in colliders if collider.node.body and collider.solid.bulk.volume]
    rows = {body: row for row, body in enumerate(bodies)}
    chains = [[rows.setdefault(node, len(rows)) for node in _holders(collider.node)] for collider in colliders]
    levels, parents = np.zeros(len(rows), int), np.arange(len(rows))
    for chain in chains:
        for level in range(1, len(chain)):
            levels[chain[level]], parents[chain[level]] = level, chain[level - 1]

    authored = _Authored(tree, list(rows), frames)
    owners = np.array([chain[-1] for chain in chains], int)
    sums = combine(_collider_parts(colliders, frames, units), owners, len(rows))
    for level in range(levels.max(), 0, -1):
        authored.override(sums, levels == level)
        sums = combine(sums, np.where(levels == level, parents, np.arange(len(rows))), len(rows))

    bare = (levels == 0) & (sums.mass == 0)
    sums.mass[bare] = units.mass(_DEFAULT_MASS)
    sums.centre[bare] = np.nan_to_num(authored.centre[bare])
    sums.covariance[bare] = np.eye(3) * units.length(_DEFAULT_RADIUS) ** 2 / 5
    authored.override(sums, levels == 0)

    # A body's authored moments and axes come back as they were written, not as an eigensolver would order them.
    moments, axes = principal_inertia(sums)
    given = authored.moments.all(axis=1)
    moments[given], axes[given] = authored.moments[given], authored.axes[given]
    table["mass"] = sums.mass[: len(bodies)]
    table["principal_inertia"] = moments[: len(bodies)]
    table["com_pose"] = np.hstack([sums.centre, quaternions(axes)])[: len(bodies)]


class _Authored:
    """The mass properties that some prims author, each in the frame of its body. Zero or NaN where there are none."""

    def __init__(self, tree: Tree, nodes: Sequence[Node], frames: Frames) -> None:
        position, rotation = frames.relative_to_bodies(nodes)
        stretch = frames.stretch[[node.row for node in nodes]]
        centres = np.array([node[attributes.CENTER_OF_MASS] for node in nodes], float)
        centres[np.isinf(centres)] = math.nan
        self.mass = np.array([node[attributes.MASS] for node in nodes])
        self.centre = position + rotate(rotation @ stretch, centres)
        self.moments = np.array([node[attributes.DIAGONAL_INERTIA] for node in nodes], float)

        turns = np.array([node[attributes.PRINCIPAL_AXES] for node in nodes], float)
        turns[~turns.any(axis=1), 3] = 1.0
        mirror = np.where(np.diagonal(stretch, axis1=1, axis2=2) < 0, -1.0, 1.0)
        self.axes = rotation @ (mirror[:, :, None] * Rotation.from_quat(turns).as_matrix() * mirror[:, None, :])

        incomplete = ~self.moments.all(axis=1) & (self.moments.any(axis=1) | turns[:, :3].any(axis=1))
        for row in np.flatnonzero(incomplete).tolist():
            tree.warn(nodes[row], "the authored inertia lacks three positive moments; it is computed instead")

    def override(self, sums: Parts, rows: NDArray[np.bool_]) -> None:
        weighed = rows & (self.mass > 0)
        sums.mass[weighed] = self.mass[weighed]

        # The colliders stay where they are, so their inertia about the new centre gains a parallel-axis term.
        moved = rows & ~np.isnan(self.centre[:, 0])
        arms = self.centre[moved] - sums.centre[moved]
        sums.covariance[moved] += arms[:, :, None] * arms[:, None]
        sums.centre[moved] = self.centre[moved]

        given = rows & self.moments.all(axis=1) & (sums.mass > 0)
        moments, axes = self.moments[given] / sums.mass[given, None], self.axes[given]
        spreads = moments.sum(axis=1, keepdims=True) / 2 - moments
        sums.covariance[given] = (axes * spreads[:, None]) @ axes.swapaxes(1, 2)


def _holders(collider: Node) -> list[Node]:
    """The collider's body, then each prim on the way down to the collider that authors mass properties."""
    holders = []
    for node in collider.lineage():
        if node is collider.body or not _MASS_NAMES.isdisjoint(node.authored):
            node.roles |= attributes.Role.MASS
            holders.append(node)
        if node is collider.body:
            break
    return holders[::-1]


def _collider_parts(colliders: Sequence[Collider], frames: Frames, units: Units) -> Parts:
    position, rotation = frames.relative_to_bodies([collider.node for collider in colliders])
    default = units.density(_DEFAULT_DENSITY)
    mass = [solid.bulk.volume * (_density(node) or material.density or default) for node, solid, material in colliders]
    centre: Floats = np.reshape([collider.solid.bulk.centre for collider in colliders], (-1, 3))
    covariance: Floats = np.reshape([collider.solid.bulk.covariance for collider in colliders], (-1, 3, 3))
    return Parts(np.array(mass), position + rotate(rotation, centre), rotation @ covariance @ rotation.swapaxes(1, 2))


def _density(collider: Node) -> float:
    """The nearest authored density. It is inherited from above the body too, but never from another body."""
    for node in collider.lineage():
        if node.body is node and node is not collider.body:
            break
        if density := node[attributes.DENSITY]:
            return float(density)
    return 0.0
