"""The geometry of a chain: N axes from the base to the tool, which J chosen joints move."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovphysx.description import Articulation as Tree
from ovphysx.description import Floats, Table
from ovphysx.lab.arenas import Array
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import AxisKind
from ovphysx.tensors.motion_records import CHAIN_AXIS, MOST_JOINTS
from ovphysx.tensors.storage import dtype_of


class ChainState(NamedTuple):
    """What each arena has of a chain, in the order of a request's members."""

    base: Array  # [B, 7]
    fixed: Array  # [B, N]: the axes' coordinates when the chosen joints are at zero
    present: Array  # [B, J]
    lower: Array
    upper: Array


def axes_to(tree: Tree, link: int) -> Table:
    """Return the axes on the path to a link from the base of its tree."""
    return tree.axes[_rows_to(tree, link)]


def _rows_to(tree: Tree, link: int) -> list[int]:
    rows = [int(np.flatnonzero(tree.axes["link"] == link)[0])]
    while (parent := int(tree.axes["parent"][rows[-1]])) >= 0:
        rows.append(parent)
    return rows[::-1]


def first_leader(tree: Tree, dof: int) -> tuple[int, float, float]:
    """Follow a joint's mimic relations to their root, and return that joint, the total ratio and the offset."""
    mimics, ratio, offset = {int(mimic["follower"]): mimic for mimic in tree.mimics}, 1.0, 0.0
    while (mimic := mimics.pop(dof, None)) is not None:  # popped, so that a ring ends
        dof, ratio, offset = int(mimic["leader"]), ratio * mimic["ratio"], offset + ratio * mimic["offset"]
    return dof, ratio, offset


class Linkage:
    def __init__(self, xp: Any, tree: Tree, link: int, chosen: Sequence[int], tool: Floats) -> None:
        # Axis 0 needs no row, since the root pose is its frame. Its row moves to the end, and holds the tool's offset.
        path = _rows_to(tree, link)
        axes = np.roll(tree.axes[path], -1)
        axes["position"][-1] = tool[:3] + tree.axes["link_position"][path[-1]]
        axes["rotation"][-1], axes["kind"][-1] = tool[3:], AxisKind.FIXED

        # The last row of each table is for the axes without a coordinate, whose `dof` is -1.
        count, self._followers = len(tree.dof_names), []
        columns, ratios, offsets = np.full(count + 1, -1), np.zeros(count + 1), np.zeros(count + 1)
        for dof in range(count):
            leader, ratio, offset = first_leader(tree, dof)
            if leader in chosen:
                columns[dof], ratios[dof], offsets[dof] = chosen.index(leader), ratio, offset
                if dof != leader and ratio:
                    self._followers.append((dof, chosen.index(leader), float(ratio), float(offset)))
        dofs, self.table = axes["dof"], np.zeros(len(axes), dtype_of(CHAIN_AXIS))
        self.table["column"], self.table["ratio"] = columns[dofs], ratios[dofs]
        for name in ("kind", "position", "rotation", "direction"):
            self.table[name] = axes[name]
        if (moving := max(len(chosen), int((columns[dofs] >= 0).sum()))) > MOST_JOINTS:
            raise PhysXValueError(f"a chain may move {MOST_JOINTS} joints, not {moving}: choose fewer as its `joints`")
        counts = dict(zip(path, np.r_[0, np.cumsum(columns[dofs] >= 0)].tolist(), strict=False))
        for row, parent in enumerate(tree.axes["parent"].tolist()):
            counts.setdefault(row, counts.get(parent, 0))
        self.carriers = {int(link): counts[row] for row, link in enumerate(tree.axes["link"]) if link >= 0}
        """For each link, how many of the chain's moving axes are before it."""
        self._xp, self.axes = xp, xp.asarray(self.table.view(np.float32))
        self._chosen, self._dofs = xp.asarray(np.array(chosen, np.int64)), xp.asarray(dofs.clip(0).astype(np.int64))
        self._offsets, self._is_fixed = xp.asarray(offsets[dofs].astype(np.float32)), xp.asarray(columns[dofs] < 0)

    def state(self, base: Array, qpos: Array, limits: Array) -> ChainState:
        """Build it from the tensors of the whole articulation. A follower's limits bound its leader too."""
        xp, limits = self._xp, limits.astype(np.float64)
        lower, upper = limits[:, self._chosen, 0], limits[:, self._chosen, 1]
        for dof, column, ratio, offset in self._followers:
            ends = (limits[:, dof] - offset) / ratio
            ends = xp.minimum(xp.maximum(ends, lower[:, column, None]), upper[:, column, None])
            lower[:, column], upper[:, column] = ends[:, int(ratio < 0)], ends[:, int(ratio > 0)]
        parts = base, xp.where(self._is_fixed, qpos[:, self._dofs], self._offsets), qpos[:, self._chosen], lower, upper
        return ChainState(*(xp.ascontiguousarray(part, np.float32) for part in parts))
