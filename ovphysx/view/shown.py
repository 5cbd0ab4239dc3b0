"""The chosen worlds of one structure of a scene, and where each is drawn."""

from functools import cached_property

import numpy as np

from ovphysx import PhysX, TensorBinding, TensorType
from ovphysx.description import Floats
from ovphysx.geometry.arrays import grid
from ovphysx.model.table import Column
from ovphysx.physx import internals
from ovphysx.tensors.foreign import to_host
from ovphysx.view.looks import EVERY_WORLD, Looks
from ovphysx.view.pieces import STATIC, Piece, bounds

_GAP = 1.25  # the spacing of worlds over their width


class VisibleWorlds:
    """The worlds that are drawn. A body's `place` is its index in `rows`. Worlds that coincide go on a grid."""

    def __init__(self, physx: PhysX, worlds: Column, spacing: float | None) -> None:
        self.physx, self.engine = physx, internals(physx).engine()
        layout, model = self.engine.layout, self.engine.structure
        self.worlds: Column = worlds[worlds < model.world_count]
        self.up_axis = model.settings.units.up_axis
        self.rows = np.flatnonzero(np.isin(layout.worlds, self.worlds) | layout.shared)
        self.paths: list[str] = layout.paths[self.rows].tolist()
        self.robots = np.flatnonzero(np.isin(layout.robots.worlds, self.worlds))
        self.looks = Looks(internals(physx), self.worlds, self.rows)
        self._bindings: dict[TensorType, TensorBinding] = {}
        self._given_spacing = spacing

    @cached_property
    def offsets(self) -> Floats:
        """The [worlds + 1, 3] drawing offset of each world. The last, for shared shapes, is zero."""
        model = self.engine.structure
        offsets, spacing = np.zeros((model.world_count + 1, 3)), self._given_spacing
        if spacing is None and len(self.worlds) > 1 and not np.ptp(model.origins[self.worlds], axis=0).any():
            spacing = self.world_spacing()
        offsets[self.worlds] = grid(len(self.worlds), spacing or 0, self.up_axis)
        return offsets

    @cached_property
    def body_offsets(self) -> Floats:
        layout = self.engine.layout
        return self.offsets[np.where(layout.shared[self.rows], EVERY_WORLD, layout.worlds[self.rows])]

    def world_spacing(self) -> float:
        """A spacing that keeps copies of the first world apart."""
        pieces = [piece for _, piece in self.looks.colliders(self.worlds[:1])]
        return _GAP * float(np.ptp(bounds(pieces, self.read(TensorType.RIGID_BODY_POSE)), axis=0).max())

    def read(self, tensor_type: TensorType) -> Floats:
        """Download a tensor of the visible bodies."""
        if tensor_type not in self._bindings:
            self._bindings[tensor_type] = self.physx.create_tensor_binding(None, self.paths, tensor_type)
        return to_host(self._bindings[tensor_type]).astype(float)

    def poses(self) -> Floats:
        """Return the poses of the visible bodies, with their worlds' offsets added."""
        poses = self.read(TensorType.RIGID_BODY_POSE)
        poses[:, :3] += self.body_offsets
        return poses

    def robot_of(self, place: int) -> int | None:
        owners = self.robots[(self.engine.layout.robots.links[self.robots] == self.rows[place]).any(axis=1)]
        return int(owners[0]) if len(owners) else None

    def pieces(self, as_colliders: bool) -> list[Piece]:
        placed = self.looks.colliders(self.worlds) if as_colliders else self.looks.visuals()
        return [copy for world, piece in placed for copy in self._copies(world, piece)]

    def _copies(self, world: int, piece: Piece) -> list[Piece]:
        """On a grid, each world gets its own copy of the static shapes that all share."""
        if piece.parent != STATIC:
            return [piece]
        offsets = np.unique(self.offsets[self.worlds], axis=0) if world == EVERY_WORLD else self.offsets[[world]]
        return [piece._replace(pose=piece.pose + np.pad(shift, (0, 4))) for shift in offsets]
