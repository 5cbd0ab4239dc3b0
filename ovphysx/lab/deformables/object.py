"""The tensors of a deformable."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import TensorType as T
from ovphysx.deformables import KINDS, Deformable
from ovphysx.deformables.tables import tables_of
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.asset import Asset, on_device
from ovphysx.lab.deformables.cfg import Nodes
from ovphysx.lab.deformables.part import node_indices

_POSITION, _VELOCITY = T.DEFORMABLE_SIM_NODAL_POSITION, T.DEFORMABLE_SIM_NODAL_VELOCITY
_TARGET = T.DEFORMABLE_SIM_KINEMATIC_TARGET


class DeformableObject(Asset):
    """V nodes in each arena. Make one with `SimulationManager.add_deformable_object`.

    Names that end in `_w` are in the world frame, which is the arena's own unless there is an `arena_space`.
    """

    def __init__(self, uid: str, arenas: Callable[[str], Arenas], deformable: Deformable) -> None:
        super().__init__(uid, arenas, [deformable.path], {}, {})
        self._type, self._start = deformable.type, deformable.positions

    @property
    def kind(self) -> str:
        """One of "grains", "rope", "cloth" and "volume"."""
        return KINDS[self._type.dimension]

    @property
    def num_nodes(self) -> int:
        """V."""
        return len(self._start)

    @property
    def elements(self) -> NDArray[np.intp]:
        """The nodes of each grain, segment, triangle or tetrahedron, on the host."""
        return self._type.elements.copy()

    @property
    def surface(self) -> NDArray[np.intp]:
        """The outer triangles of a volume, and otherwise its `elements`."""
        return tables_of(self._type).surface.copy()

    @property
    def nodal_pos_w(self) -> Array:
        """The [B, V, 3] positions."""
        return self._get(_POSITION)

    @property
    def nodal_vel_w(self) -> Array:
        """The [B, V, 3] velocities."""
        return self._get(_VELOCITY)

    @property
    def nodal_state_w(self) -> Array:
        """[B, V, 6]: the position, then the velocity."""
        with self._arenas.active():
            return self._arenas.xp.concatenate([self.nodal_pos_w, self.nodal_vel_w], -1)

    def get_node_ids(self, nodes: Nodes) -> list[int]:
        """Return the indices that `nodes` selects. A function sees the positions that were declared."""
        return list(node_indices(nodes, self._start, self.uid).tolist())

    def get_nodal_pos(self) -> Array:
        """Return the [B, V, 3] positions relative to the arena."""
        return self._offset_by_origins(self.nodal_pos_w, -1)

    @on_device
    def set_nodal_pos(self, positions: Any, env_ids: Any = None) -> None:
        """Teleport the nodes to [B, V, 3] positions in the arena. A pinned node returns to its target."""
        values, mask = self._arenas.broadcast(positions, self.binding(_POSITION).shape, env_ids, "positions")
        self._write(_POSITION, self._offset_by_origins(values, 1), mask)

    def set_nodal_vel(self, velocities: Any, env_ids: Any = None) -> None:
        """Set the [B, V, 3] velocities."""
        self._set(_VELOCITY, velocities, env_ids, "velocities")

    @on_device
    def set_nodal_targets(self, positions: Any, nodes: Nodes, env_ids: Any = None) -> None:
        """Pin K nodes, which move to [B, K, 3] positions in the arena during the next step, and stay there."""
        columns, targets = self._columns(nodes), self._get(_TARGET)
        values, mask = self._arenas.broadcast(positions, (len(targets), len(columns), 3), env_ids, "positions")
        targets[:, columns, :3], targets[:, columns, 3] = self._offset_by_origins(values, 1), 0
        self._write(_TARGET, targets, mask)

    @on_device
    def release_nodes(self, nodes: Nodes | None = None, env_ids: Any = None) -> None:
        """Let pinned nodes go, by default all of them. Attachments stay."""
        targets = self._get(_TARGET)
        targets[:, slice(None) if nodes is None else self._columns(nodes), 3] = 1
        self._write(_TARGET, targets, None if env_ids is None else self._arenas.mask(env_ids))

    def get_nodal_mass(self) -> Array:
        """Return the [B, V] masses, in kilograms."""
        return self._get(T.DEFORMABLE_NODAL_MASS)

    def set_friction(self, friction: Any, env_ids: Any = None) -> None:
        """Set its static and dynamic friction to [B] values."""
        for kind in (T.DEFORMABLE_MATERIAL_STATIC_FRICTION, T.DEFORMABLE_MATERIAL_DYNAMIC_FRICTION):
            self._set(kind, friction, env_ids, "friction")

    def set_youngs_modulus(self, modulus: Any, env_ids: Any = None) -> None:
        """Set [B] moduli, in pascals. The bending stiffness of a rope or a cloth stays."""
        self._set(T.DEFORMABLE_MATERIAL_YOUNGS_MODULUS, modulus, env_ids, "modulus")

    def _columns(self, nodes: Nodes) -> Array:
        key = "nodes", *self.get_node_ids(nodes)
        if key not in self._cache:
            self._cache[key] = self._arenas.xp.asarray(np.array(key[1:], np.int64))
        return self._cache[key]
