"""The mass properties of bodies, from their colliders and from what is authored on the way up to them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats, Table
from ovphysx.geometry.arrays import Indices, Mask
from ovphysx.geometry.mass import Parts, combine, is_impossible, made_possible, principal_inertia, scaled_parts
from ovphysx.geometry.poses import matrices_of, quaternions_of
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.colliders.table import Colliders
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.frames import Frames, apply_matrices
from ovphysx.usd.stage.node import FLOAT32_MAX
from ovphysx.usd.stage.scene import Units
from ovphysx.usd.stage.tree import Node, Tree

_DEFAULT_DENSITY = 1000.0  # kg/m³
_DEFAULT_MASS = 1.0  # kg, of a body without colliders
_DEFAULT_RADIUS = 0.1  # m, of the ball whose inertia such a body takes
_BARE_LINK_SHARE = 0.01  # of the mass of the lightest other link
_MASS_NAMES = {attribute.name for attribute in attributes.TABLE if attribute.role is attributes.Role.MASS}


class Guessed(NamedTuple):
    """The bodies that got a default mass or inertia, because they have no colliders and no authored value."""

    mass: Mask
    inertia: Mask


def fill_masses(
    table: Table, tree: Tree, bodies: Sequence[Node], colliders: Colliders, frames: Frames, units: Units
) -> Guessed:
    """Sums mass from the colliders up to their bodies, a level at a time. What a prim authors replaces its sum."""
    if not len(table):
        return Guessed(np.zeros(0, bool), np.zeros(0, bool))
    parts, frame, which = _collider_parts(colliders, frames, units)
    chains = {row: _holders(colliders.nodes[row]) for row in np.unique(which).tolist()}
    # Each prim that holds mass: how many holders are above it, and the row of the one that it adds to.
    links = {body: (0, body.row) for body in bodies}
    nearest = np.zeros(len(colliders.nodes), int)
    for row, chain in chains.items():
        links.update({chain[level]: (level, chain[level - 1].row) for level in range(1, len(chain))})
        nearest[row] = chain[-1].row

    authored = _Authored(tree, list(links), frames)
    levels, above = np.array(list(links.values()))[authored.which].T
    count = len(levels)
    rows = np.zeros(len(frames.node), int)
    rows[authored.frame] = np.arange(count)
    parents = rows[frames.matching(authored.frame, above)]

    sums = combine(parts, rows[frames.matching(frame, nearest[which])], count)
    for level in range(levels.max(), 0, -1):
        authored.override(sums, levels == level)
        sums = combine(sums, np.where(levels == level, parents, np.arange(count)), count)

    bare = (levels == 0) & (sums.mass == 0)
    sums.mass[bare] = units.mass(_DEFAULT_MASS)
    sums.centre[bare] = np.nan_to_num(authored.centre[bare])
    sums.covariance[bare] = np.eye(3) * units.length(_DEFAULT_RADIUS) ** 2 / 5
    authored.override(sums, levels == 0)

    # A body's authored moments and axes come back as they were written, not as an eigensolver would order them.
    moments, axes = principal_inertia(sums)
    given = authored.moments.all(axis=1)
    moments[given], axes[given] = authored.moments[given], authored.axes[given]
    table["mass"] = sums.mass[levels == 0]
    table["principal_inertia"] = moments[levels == 0]
    table["com_pose"] = np.hstack([sums.centre, quaternions_of(axes)])[levels == 0]
    _check_masses(table)
    return Guessed((bare & ~given & (authored.mass == 0))[levels == 0], (bare & ~given)[levels == 0])


def lighten_links(table: Table, guessed: Guessed, robots: Sequence[Indices]) -> None:
    """Reduces the default mass of links without colliders, which are mostly frames and would outweigh a robot."""
    mass, inertia = table["mass"], table["principal_inertia"]
    for links in robots:
        if not guessed.inertia[links].any():
            continue
        bare, shaped = links[guessed.inertia[links]], links[~guessed.inertia[links]]
        spread = inertia[bare] / mass[bare, None]
        if len(shaped):
            spread = np.minimum(spread, np.median(inertia[shaped] / mass[shaped, None]))
        if len(weighed := links[~guessed.mass[links]]):
            weightless = links[guessed.mass[links]]
            mass[weightless] = np.minimum(mass[weightless], _BARE_LINK_SHARE * mass[weighed].min())
        inertia[bare] = spread * mass[bare, None]


class _Authored:
    """The mass properties that some prims author, each in the frame of its body. Zero or NaN where there are none."""

    def __init__(self, tree: Tree, nodes: Sequence[Node], frames: Frames) -> None:
        self.frame, self.which = frames.of(nodes)
        position, rotation = frames.relative_to_bodies(self.frame)
        stretch = frames.stretch[self.frame]
        centres = np.array([node[attributes.CENTER_OF_MASS] for node in nodes], float)[self.which]
        centres[np.isinf(centres)] = math.nan
        self.mass = np.array([node[attributes.MASS] for node in nodes])[self.which]
        self.centre = position + apply_matrices(rotation @ stretch, centres)
        self.moments = np.array([node[attributes.DIAGONAL_INERTIA] for node in nodes], float)[self.which]

        turns = np.array([node[attributes.PRINCIPAL_AXES] for node in nodes], float)[self.which]
        turns[~turns.any(axis=1), 3] = 1.0
        mirror = np.where(np.diagonal(stretch, axis1=1, axis2=2) < 0, -1.0, 1.0)
        self.axes = rotation @ (mirror[:, :, None] * matrices_of(turns) * mirror[:, None, :])

        incomplete = ~self.moments.all(axis=1) & (self.moments.any(axis=1) | turns[:, :3].any(axis=1))
        for row in np.unique(self.which[incomplete]).tolist():
            tree.warn(nodes[row], "the authored inertia lacks three positive moments; it is computed instead")

        impossible = self.moments.all(axis=1) & is_impossible(self.moments)
        impossible &= np.array([node.is_dynamic() for node in nodes])[self.which]
        for row in np.unique(self.which[impossible]).tolist():
            given = np.array(nodes[row][attributes.DIAGONAL_INERTIA])
            tree.warn(
                nodes[row],
                f"impossible inertia {_shown(given)}: no moment of a real body is greater than the other two together, "
                f"so it is raised to {_shown(made_possible(given))}",
            )
        self.moments[impossible] = made_possible(self.moments[impossible])

    def override(self, sums: Parts, rows: Mask) -> None:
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


def _shown(moments: Floats) -> str:
    return f"({', '.join(f'{moment:.4g}' for moment in moments)})"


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


def _collider_parts(colliders: Colliders, frames: Frames, units: Units) -> tuple[Parts, Indices, Indices]:
    """The colliders that give a body any mass: that mass in the body's frame, their own frames, and their nodes."""
    shapes, shape, scale = colliders.cooked
    carried = frames.body[colliders.frame] > 0
    weighed, which_shape = np.unique(shape[carried], return_inverse=True)
    parts = scaled_parts([shapes[row].mass_properties() for row in weighed.tolist()], which_shape, scale[carried])
    volume, centre, covariance = (column[parts.mass > 0] for column in parts)
    frame, which = colliders.frame[carried][parts.mass > 0], colliders.which[carried][parts.mass > 0]

    default = units.density(_DEFAULT_DENSITY)
    densities = [
        _density(node) or materials[node].density or default
        for node, materials in zip(colliders.nodes, colliders.materials, strict=True)
    ]
    position, rotation = frames.relative_to_bodies(frame)
    mass = volume * np.array(densities)[which]
    placed = Parts(mass, position + apply_matrices(rotation, centre), rotation @ covariance @ rotation.swapaxes(1, 2))
    return placed, frame, which


def _density(collider: Node) -> float:
    """The nearest authored density. It is inherited from above the body too, but never from another body."""
    for node in collider.lineage():
        if node.body is node and node is not collider.body:
            break
        if density := node[attributes.DENSITY]:
            return float(density)
    return 0.0


def _check_masses(table: Table) -> None:
    """The kernels need each mass and moment, and its inverse, in float32."""
    values = np.column_stack([table["mass"], table["principal_inertia"]])
    usable = ((values >= 1 / FLOAT32_MAX) & (values <= FLOAT32_MAX)).all(axis=1)
    if not usable.all():
        row = usable.argmin()
        mass, *moments = (f"{value:g}" for value in values[row])
        raise PhysXValueError(
            f"{table['path'][row]}: a mass of {mass} with an inertia of ({', '.join(moments)}) cannot be simulated"
        )
