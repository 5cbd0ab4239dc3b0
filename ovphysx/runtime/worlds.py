"""A scene's worlds: making them, their gravity and health, and resetting them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model.paths import checked_path, checked_roots
from ovphysx.model.structure.cloning import cloned
from ovphysx.model.structure.worlds import with_assigned_worlds
from ovphysx.runtime.core import Core
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import Feature, Watch, WorldEdit
from ovphysx.tensors.guard import exclusive


class Worlds(Core):
    @property
    def world_count(self) -> int:
        """W. Until `clone` or `assign_worlds` is called, everything is in world 0."""
        return self._outline().world_count

    @property
    def world_origins(self) -> NDArray[np.float32]:
        """[W, 3] on the host: where the root of each world's subtree is."""
        return self._outline().origins[:-1].copy()

    @property
    @exclusive
    def gravity(self) -> Any:
        """[W, 3] on the host. Set it to a [3] for all worlds or a [W, 3], which wakes the worlds that it changes."""
        with self._launcher.active():
            gravity = np.array(self._launcher.to_host(self._running().storage.member("world", "gravity")[:-1]))
        gravity.flags.writeable = False  # a change of the copy would be lost
        return gravity

    @gravity.setter
    @exclusive
    def gravity(self, gravity: Any) -> None:
        engine, count, xp = self._running(), self.world_count, self._launcher.xp
        with self._launcher.active(), np.errstate(all="ignore"), interrupts_deferred():
            values = foreign.as_input(gravity, self._launcher, "gravity").astype(np.float32)
            if values.shape not in ((3,), (count, 3)):
                raise PhysXValueError(f"gravity has shape {tuple(values.shape)}, but must have (3,) or ({count}, 3)")
            if foreign.on_host(values) and not np.isfinite(values).all():
                raise PhysXValueError(f"gravity must be finite, but holds {values[~np.isfinite(values)][0]}")
            stored = engine.storage.member("world", "gravity")[:-1]
            if not foreign.on_host(values):  # looking at it would stall the GPU, so a bad row is skipped and flagged
                is_bad = ~(abs(values.reshape(-1, 3)) < np.inf).all(axis=1)
                values = xp.where(is_bad[:, None], stored, values)
                engine.storage["world_edits"][:-1] |= is_bad * np.int32(WorldEdit.BAD_INDEX)
                engine.note_write(int(Watch.VELOCITY))  # so that the flag is taken up
            values = xp.asarray(values)
            engine.wake((stored != values).any(axis=1)[engine.storage.member("body", "world")[:, 0]])
            stored[...] = values
            # Marks it as set, or a value that equals the stage's would give way to that of a stage loaded later.
            if engine.structure.gravities is None:
                self._model = engine.structure = replace(engine.structure, gravities=self.gravity)

    @property
    def force_single_island(self) -> bool:
        """For debugging: while set, the bodies of a world fall asleep and wake only all together."""
        self._structure()
        return self._single_island

    @force_single_island.setter
    @exclusive
    def force_single_island(self, single: bool) -> None:
        single = arguments.flag(single, "force_single_island")
        with self._launcher.active():
            self._running().switch(Feature.SINGLE_ISLAND, single)
        self._single_island = single

    @exclusive
    def clone(
        self, source_path: str, target_paths: Sequence[str], parent_transforms: Any = None, *, env_ids: Any = None
    ) -> int:
        """Copy a subtree ("/" for everything) once for each target path, each into a world of its own.

        `parent_transforms` is [n, 7], the world pose of each target's root; None leaves the copies where the source
        is. `env_ids` names each target's world, new or existing, instead of the next unused one.
        """
        source, targets = checked_path(source_path, "source_path"), checked_roots(target_paths, "target_paths")
        places = (
            None if parent_transforms is None else arguments.placements(parent_transforms, len(targets), self._launcher)
        )
        worlds = None if env_ids is None else arguments.world_ids(env_ids, len(targets), self._launcher)
        return self._extend("clone", lambda draft: cloned(draft, source, targets, places, worlds))

    @exclusive
    def assign_worlds(self, paths: Sequence[str]) -> int:
        """Make worlds 0 to n - 1 of subtrees that are already loaded."""
        roots = checked_roots(paths, "paths")
        return self._restructure("assign_worlds", lambda model: with_assigned_worlds(model, roots))

    @exclusive
    def world_status(self) -> Any:
        """[W] int32 on the device: 0 for a healthy world, else its `WorldStatus` flags."""
        engine = self._running()
        with self._launcher.active():
            engine.accept_writes()
            return engine.storage["status"][:-1].copy()

    @exclusive
    def reset_worlds(self, worlds: Any) -> None:
        """Put worlds, given as indices or a bool mask, back as they were loaded. Written properties stay."""
        engine, count = self._running(), self.world_count
        with self._launcher.active(), interrupts_deferred():
            engine.reset(*arguments.world_mask(worlds, count, self._launcher))
