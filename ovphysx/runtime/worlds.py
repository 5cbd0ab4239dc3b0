"""A scene's worlds: making them, their gravity and health, and resetting them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model.paths import checked_path, checked_roots
from ovphysx.model.structure.cloning import cloned
from ovphysx.model.structure.worlds import with_assigned_worlds
from ovphysx.runtime.core import Core
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXValueError, first_few
from ovphysx.tensors.flags import Feature, Watch, WorldEdit


class Worlds:
    def __init__(self, core: Core) -> None:
        self._core = core

    def gravity(self) -> Any:
        with self._core.launcher.active():
            stored = self._core.ensure_engine().storage.member("world", "gravity")[:-1]
            gravity = np.array(self._core.launcher.to_host(stored))
        gravity.flags.writeable = False  # a change of the copy would be lost
        return gravity

    def set_gravity(self, gravity: Any) -> None:
        engine, count, xp = self._core.ensure_engine(), self._core.require_alive().world_count, self._core.launcher.xp
        with self._core.launcher.active(), np.errstate(all="ignore"), interrupts_deferred():
            values = foreign.as_input(gravity, self._core.launcher, "gravity").astype(np.float32)
            if values.shape not in ((3,), (count, 3)):
                raise PhysXValueError(f"gravity has shape {tuple(values.shape)}, but must have (3,) or ({count}, 3)")
            if foreign.on_host(values) and not np.isfinite(values).all():
                raise PhysXValueError(f"gravity must be finite, but holds {values[~np.isfinite(values)][0]}")
            stored = engine.storage.member("world", "gravity")[:-1]
            if not foreign.on_host(values):  # checking it would stall the GPU, so a bad row is skipped and flagged
                is_bad = ~(abs(values.reshape(-1, 3)) < np.inf).all(axis=1)
                values = xp.where(is_bad[:, None], stored, values)
                engine.storage["world_edits"][:-1] |= is_bad * np.int32(WorldEdit.BAD_INDEX)
                engine.note_write(int(Watch.VELOCITY))  # makes the kernels read the flag
            values = xp.asarray(values)
            engine.wake((stored != values).any(axis=1)[engine.storage.member("body", "world")[:, 0]])
            stored[...] = values
            # Record that the user set it. Otherwise a stage loaded later would override a value that equals the old.
            if engine.structure.gravities is None:
                self._core.set_structure(replace(engine.structure, gravities=self.gravity()))

    def set_single_island(self, single: bool) -> None:
        single = arguments.flag(single, "force_single_island")
        with self._core.launcher.active():
            self._core.ensure_engine().switch(Feature.SINGLE_ISLAND, single)
        self._core.single_island = single

    def clone(
        self, source_path: str, target_paths: Sequence[str], parent_transforms: Any = None, *, env_ids: Any = None
    ) -> int:
        """Copy a subtree ("/" for everything) once for each target path, each into a world of its own.

        `parent_transforms` is [n, 7], the world pose of each target's root; None leaves the copies where the source
        is. `env_ids` names each target's world, new or existing, instead of the next unused one.
        """
        source, targets = checked_path(source_path, "source_path"), checked_roots(target_paths, "target_paths")
        places = (
            None
            if parent_transforms is None
            else arguments.placements(parent_transforms, len(targets), self._core.launcher)
        )
        worlds = None if env_ids is None else arguments.world_ids(env_ids, len(targets), self._core.launcher)
        return self._core.extend("clone", lambda draft: cloned(draft, source, targets, places, worlds))

    def assign_worlds(self, paths: Sequence[str]) -> int:
        """Make worlds 0 to n - 1 of subtrees that are already loaded."""
        roots = checked_roots(paths, "paths")
        return self._core.restructure("assign_worlds", lambda model: with_assigned_worlds(model, roots))

    def world_status(self) -> Any:
        """Return [W] int32 on the device: 0 for a healthy world, and otherwise its `WorldStatus` flags."""
        engine = self._core.ensure_engine()
        with self._core.launcher.active():
            engine.accept_writes()
            return engine.storage["status"][:-1].copy()

    def keyframe_names(self) -> list[str]:
        return list(self._core.ensure_engine().layout.mechanisms.keyframe_names)

    def reset_worlds(self, worlds: Any, keyframe: str | None = None) -> None:
        """Put worlds, given as indices or a bool mask, back as they were loaded. Written properties stay.

        With one of `keyframe_names`, each file in them that has that keyframe then takes its state and its controls.
        """
        engine, count = self._core.ensure_engine(), self._core.require_alive().world_count
        with self._core.launcher.active(), interrupts_deferred():
            chosen, stray_index = arguments.world_mask(worlds, count, self._core.launcher)
            engine.reset(chosen, stray_index, 0 if keyframe is None else self._keyframe_number(keyframe, chosen))

    def _keyframe_number(self, name: str, chosen: Any) -> int:
        arguments.instance(name, "keyframe", str, "the name of a keyframe")
        placed = self._core.ensure_engine().layout.mechanisms
        if name not in placed.keyframe_names:
            known = first_few(list(placed.keyframe_names)) or "none"
            raise PhysXValueError(f"there is no keyframe {name!r}: this scene has {known}")
        lacks = np.bincount(placed.worlds_with(name), minlength=len(chosen)) == 0
        if lacks.any() and (lacks := lacks & self._core.launcher.to_host(self._core.launcher.xp.asarray(chosen))).any():
            raise PhysXValueError(f"world {lacks.argmax()} has no keyframe {name!r}")
        return 1 + placed.keyframe_names.index(name)
