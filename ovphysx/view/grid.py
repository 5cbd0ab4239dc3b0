"""Where worlds are drawn, so that they keep apart."""

import numpy as np
import scipy

from ovphysx.description import Floats
from ovphysx.geometry.arrays import grid
from ovphysx.model.table import Column
from ovphysx.rendering.pieces import EVERY_WORLD, STATIC, Piece, placed, world_boxes

_GAP = 1.15  # the spacing of worlds over their width
_ROOM = 2.0  # the least width of a world, over the size of what moves in it
_MOST_GROWTH = 30.0


class Grid:
    """Worlds that lie in one place go on a grid. They all move further apart as their bodies spread.

    They stay as they are with a given `spacing`, and if they lie apart on scenery that they share.
    """

    def __init__(self, worlds: Column, origins: Floats, up_axis: str, spacing: float | None) -> None:
        self.worlds, self.up_axis, self._spacing = worlds, up_axis, spacing
        self._level = np.array([axis != up_axis for axis in "XYZ"])
        self._origins = np.zeros((worlds.max(initial=0) + 2, 3))  # the last row is for what all worlds share
        self._origins[worlds] = origins
        self.has_copies = len(worlds) > 1 and (spacing is not None or not np.ptp(origins, axis=0).any())
        """Whether each world needs its own copy of the scenery that they share."""
        self._cells = grid(len(worlds), 1.0, up_axis) if self.has_copies else origins - origins[:1]
        nearest = np.asarray(scipy.spatial.KDTree(self._cells).query(self._cells, [2], p=np.inf)[0])
        self._pitch = float(nearest.min()) if len(worlds) > 1 else 0.0
        self._box, self._first_box, self._is_fixed = np.zeros((2, 3)), np.zeros((2, 3)), True

    def fit(self, pieces: list[Piece], parents: Floats) -> None:
        """Makes room for the pieces, which are where the tensors have them."""
        owners = np.array([piece.world for piece in pieces], int)
        boxes = world_boxes(pieces, placed(pieces, parents)) - self._origins[owners, None]
        is_finite = np.asarray(np.isfinite(boxes).all(axis=(1, 2)))
        moves = is_finite & np.array([it.parent != STATIC or it.deformable is not None for it in pieces], bool)
        is_shared = is_finite & (owners == EVERY_WORLD) & ~moves
        self._is_fixed = self._spacing is not None or not self._pitch or bool(is_shared.any())
        if len(own := boxes[is_finite & ~is_shared].reshape(-1, 3)):
            moving = boxes[moves].reshape(-1, 3) if moves.any() else own
            reach = (
                (self.has_copies or not self._pitch) * _ROOM / 2 * np.ptp(moving, axis=0).max() * np.array([[-1], [1]])
            )
            own = np.vstack([own, (moving.min(axis=0) + moving.max(axis=0)) / 2 + reach * self._level])
            self._first_box = np.array([own.min(axis=0), own.max(axis=0)])
        self.restart()

    def restart(self) -> None:
        self._box = self._first_box.copy()

    def grow(self, points: Floats, worlds: Column) -> None:
        own = (points - self._origins[worlds])[np.isfinite(points).all(axis=1) & (worlds != EVERY_WORLD)]
        own = np.vstack(
            [own.clip(*(self._first_box + _MOST_GROWTH * self.first_width * np.array([[-1], [1]]))), self._box]
        )
        self._box = np.array([own.min(axis=0), own.max(axis=0)])

    @property
    def first_width(self) -> float:
        return float(np.ptp(self._first_box, axis=0)[self._level].max()) or 1.0

    @property
    def spacing(self) -> float:
        """That keeps the worlds apart."""
        width = float(np.ptp(self._box, axis=0)[self._level].max()) or 1.0
        return _GAP * width if self._spacing is None else self._spacing

    def centre_of(self, world: int) -> Floats:
        """Of its place at the start, as the tensors have it."""
        return np.asarray(self._origins[world] + self._first_box.mean(axis=0))

    def corner_of(self, world: int) -> Floats:
        """The near one of that place, level with its origin."""
        near = np.array([-1, -1, 1]) * self._level * self.first_width / 2
        return np.asarray(np.where(self._level, self.centre_of(world) + near, self._origins[world]))

    @property
    def offsets(self) -> Floats:
        """From the tensors to the picture, by world. The last row, for what all share, is zero."""
        offsets = np.zeros_like(self._origins)
        if self.has_copies:
            offsets[self.worlds] = self.spacing * self._cells
        elif not self._is_fixed:
            offsets[self.worlds] = max(self.spacing / self._pitch - 1, 0) * self._cells
        return offsets
