"""The geometry of a chain: N axes from the base to the tool, which J chosen joints move. All in float64."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovphysx.description import Articulation as Tree
from ovphysx.description import Floats, Table
from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.tensors.flags import AxisKind

_TINY = 1e-30  # radians; keeps sin(angle / 2) / angle finite


class ChainState(NamedTuple):
    """The per-arena inputs of a chain, other than the positions of the chosen joints."""

    base: Array  # [B, 7]
    fixed: Array  # [B, N]: the axes' coordinates when the chosen joints are at zero
    lower: Array  # [B, J]
    upper: Array

    def of(self, rows: Array) -> "ChainState":
        return ChainState(*(values[rows] for values in self))


def axes_to(tree: Tree, link: int) -> Table:
    """Return the axes on the path to a link from the base of its tree."""
    rows = [int(np.flatnonzero(tree.axes["link"] == link)[0])]
    while (parent := int(tree.axes["parent"][rows[-1]])) >= 0:
        rows.append(parent)
    return tree.axes[rows[::-1]]


def first_leader(tree: Tree, dof: int) -> tuple[int, float, float]:
    """Follow a joint's mimic relations to their root, and return that joint, the total ratio and the offset."""
    mimics, ratio, offset = {int(mimic["follower"]): mimic for mimic in tree.mimics}, 1.0, 0.0
    while (mimic := mimics.pop(dof, None)) is not None:  # popped, so that a ring ends
        dof, ratio, offset = int(mimic["leader"]), ratio * mimic["ratio"], offset + ratio * mimic["offset"]
    return dof, ratio, offset


class Linkage:
    def __init__(self, xp: Any, tree: Tree, link: int, chosen: Sequence[int], tool: Floats) -> None:
        axes = axes_to(tree, link)
        # Axis 0 needs no row, since the root pose is its frame. Its row moves to the end, and holds the tool's offset.
        axes = np.roll(axes, -1)
        axes["position"][-1] = tool[:3] + tree.axes["link_position"][tree.axes["link"] == link][0]
        axes["rotation"][-1] = tool[3:]

        # The last row of each table is for the axes without a coordinate, whose `dof` is -1.
        count = len(tree.dof_names)
        coupling, offsets, is_fixed = np.zeros((count + 1, len(chosen))), np.zeros(count + 1), np.ones(count + 1, bool)
        self._followers = []
        for dof in range(count):
            leader, ratio, offset = first_leader(tree, dof)
            if leader in chosen:
                coupling[dof, chosen.index(leader)], offsets[dof], is_fixed[dof] = ratio, offset, False
                if dof != leader and ratio:
                    self._followers.append((dof, chosen.index(leader), float(ratio), float(offset)))
        kind, dofs = axes["kind"][:, None], axes["dof"]
        rates = coupling[dofs]
        turns = axes["direction"] * np.isin(kind, [AxisKind.HINGE, AxisKind.BALL, AxisKind.BALL_REST])

        self.xp, self._balls = xp, np.flatnonzero(axes["kind"] == AxisKind.BALL).tolist()
        self.moves_tool = xp.asarray(rates.any(axis=0))
        self._chosen, self._dofs = xp.asarray(np.array(chosen, np.int64)), xp.asarray(dofs.clip(0).astype(np.int64))
        self._rates, self._offsets, self._is_fixed = map(xp.asarray, (rates, offsets[dofs], is_fixed[dofs]))
        self._turns, self._slides = xp.asarray(turns), xp.asarray(axes["direction"] * (kind == AxisKind.SLIDE))
        self._positions, self._rotations = xp.asarray(axes["position"].copy()), xp.asarray(axes["rotation"].copy())

    def state(self, base: Array, qpos: Array, limits: Array) -> ChainState:
        """Build it from the tensors of the whole articulation. A follower's limits bound its leader too."""
        xp, limits = self.xp, limits.astype(np.float64)
        lower, upper = limits[:, self._chosen, 0], limits[:, self._chosen, 1]
        for dof, column, ratio, offset in self._followers:
            ends = (limits[:, dof] - offset) / ratio
            ends = xp.minimum(xp.maximum(ends, lower[:, column, None]), upper[:, column, None])
            lower[:, column], upper[:, column] = ends[:, int(ratio < 0)], ends[:, int(ratio > 0)]
        fixed = xp.where(self._is_fixed, qpos[:, self._dofs].astype(np.float64), self._offsets)
        return ChainState(base.astype(np.float64), fixed, lower, upper)

    def pose_and_jacobian(self, state: ChainState, qpos: Array) -> tuple[Array, Array]:
        """Return the tool's [B, 7] pose and [B, 6, J] Jacobian."""
        xp = self.xp
        coordinates = state.fixed[..., None] + self._rates @ qpos[..., None]
        vectors = coordinates * self._turns
        for first in self._balls:
            vectors[:, first] = vectors[:, first : first + 3].sum(1)
            vectors[:, first + 1 : first + 3] = 0
        angles = (vectors * vectors).sum(-1, keepdims=True) ** 0.5 + _TINY
        turns = xp.concatenate([vectors * (xp.sin(angles / 2) / angles), xp.cos(angles / 2)], -1)

        # Only the rotations need a pass along the chain: the places are then a running sum.
        rotations = xp.concatenate([state.base[:, None, 3:], poses.multiply(self._rotations, turns, xp)], 1)
        for axis in range(1, rotations.shape[1]):
            rotations[:, axis] = poses.multiply(rotations[:, axis - 1], rotations[:, axis], xp)
        frames = poses.to_matrix(rotations, xp)
        hinges, slides = ((frames[:, 1:] @ directions[..., None])[..., 0] for directions in (self._turns, self._slides))
        places = ((frames[:, :-1] @ self._positions[..., None])[..., 0] + coordinates * slides).cumsum(1)

        twists = xp.concatenate([slides + xp.cross(hinges, places[:, -1:] - places), hinges], -1)
        pose = xp.concatenate([state.base[:, :3] + places[:, -1], rotations[:, -1]], -1)
        return pose, twists.transpose(0, 2, 1) @ self._rates
