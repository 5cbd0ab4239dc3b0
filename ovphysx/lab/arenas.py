"""The prepared scene, as assets and sensors see it: tensors with a leading arena dimension."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ovphysx import PhysX, PhysXConfig, PhysXError, TensorBinding, TensorType, arguments
from ovphysx.geometry import poses
from ovphysx.geometry.arrays import grid
from ovphysx.lab.cfg import SimulationManagerCfg
from ovphysx.lab.state_transfer import transfer_state
from ovphysx.physx import internals
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXIndexError, PhysXValueError

Array = Any  # NumPy on the CPU, CuPy on a GPU
FIRST_ARENA = "/World/envs/env_0"
TERRAIN = "/World/terrain"


def in_arena(path: str, arena: int | str) -> str:
    """Return the path in another arena of a prim of the first."""
    return f"/World/envs/env_{arena}{path.removeprefix(FIRST_ARENA)}"


class Arenas:
    def __init__(self, cfg: SimulationManagerCfg) -> None:
        self.count, self._space = cfg.num_envs, cfg.arena_space
        config = PhysXConfig(num_threads=cfg.num_threads, substeps=cfg.num_substeps, **vars(cfg.physics_cfg))
        self.physx = PhysX(config, device=cfg.device)
        self.internals = internals(self.physx)
        self.memory = self.internals.launcher
        self.xp: Any = self.memory.xp
        self.is_loaded = self.is_destroyed = False

    def load(self, stage: Any, earlier: "Arenas") -> None:
        """Build the arenas from the stage. Assets that the earlier arenas have too keep their state."""
        if earlier.is_loaded:
            earlier.physx.wait_all()  # which also refuses a scene that another thread is using
            earlier.physx.revert_stage()  # or what it wrote there would pass for the declared start
            self.physx.stream = earlier.physx.stream
        self.physx.add_usd(stage)
        places = np.tile(poses.IDENTITY, (self.count, 1))
        places[:, :3] = grid(self.count, self._space, "Z")
        self.physx.assign_worlds([FIRST_ARENA])
        self.physx.clone(FIRST_ARENA, [in_arena(FIRST_ARENA, i) for i in range(1, self.count)], places[1:])
        if earlier.is_loaded:
            old, new = earlier.physx, self.physx
            self.internals.continue_from(earlier.internals, "prepare", transfer_state)
            new.force_single_island, new.track_changes = old.force_single_island, old.track_changes
            new.pause_change_tracking(old.is_change_tracking_paused())
        self.physx.warmup()
        with self.active():
            self.origins: Array = self.xp.asarray(self.physx.world_origins)
        self.has_offsets, self.is_loaded = bool(self._space), True

    def require(self, subject: str) -> "Arenas":
        if self.is_destroyed:
            raise PhysXError(f"{subject}: its SimulationManager was destroyed")
        if not self.is_loaded:
            raise PhysXError(f"{subject}: call prepare() on the SimulationManager first")
        return self

    def active(self) -> AbstractContextManager[None]:
        return self.memory.active()

    @property
    def gravity(self) -> Array:
        """A read-only [B, 3] view on the device, where `PhysX.gravity` would wait for a GPU."""
        return self.internals.engine().storage.member("world", "gravity")[:-1]

    def floats(self, values: Any) -> Array:
        """Upload host numbers as float32."""
        with self.active():
            return self.xp.asarray(np.ascontiguousarray(values, np.float32))

    def bind(self, paths: Sequence[str], tensor_type: TensorType) -> TensorBinding:
        """Bind these prims of the first arena and their clones, arena by arena."""
        everywhere = [in_arena(path, arena) for arena in range(self.count) for path in paths]
        return self.physx.create_tensor_binding(prim_paths=everywhere, tensor_type=tensor_type)

    def array(self, tensor: Any, name: str) -> Array:
        """Convert a DLPack tensor or a nested list to an array on the device."""
        return self.xp.asarray(foreign.as_input(tensor, self.memory, name))

    def broadcast(
        self, values: Any, shape: tuple[int, ...], env_ids: Any, name: str, is_padded: bool = True
    ) -> tuple[Array, Array | None]:
        """Return full-size float32 values and an arena mask, from values for all arenas or for the listed ones.

        The rows of arenas that are not listed are zero if `is_padded`. Otherwise they are not even touched.
        """
        picked = None if env_ids is None else foreign.as_input(env_ids, self.memory, "env_ids")
        is_listed = picked is not None and picked.dtype != bool
        mask = None if picked is None else self.mask(picked)
        full = (self.xp.zeros if is_padded else self.xp.empty)(shape, np.float32)
        if isinstance(values, int | float):  # an array of it would be an upload
            full.fill(values)
            return full, mask
        given = self.array(values, name)
        wanted = (len(picked), *shape[1:]) if picked is not None and is_listed else shape
        if given.ndim > len(wanted) or any(
            n not in (1, m) for n, m in zip(given.shape[::-1], wanted[::-1], strict=False)
        ):
            raise PhysXValueError(f"{name} has shape {tuple(given.shape)}, which does not broadcast to {wanted}")
        full[self.xp.asarray(picked).astype(np.int64) if is_listed else ...] = given
        return full, mask

    def mask(self, env_ids: Any) -> Array:
        """Return [B] bools on the device, from bools or indices."""
        mask, is_stray = arguments.world_mask(env_ids, self.count, self.memory, "env_ids")
        if is_stray is not None and is_stray:  # waits for a GPU, which a mask does not
            raise PhysXIndexError(f"env_ids holds an index outside 0 to {self.count - 1}")
        return self.xp.asarray(mask)
