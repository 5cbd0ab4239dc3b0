"""Capturing worlds, and putting them back into the same slots or others."""

from dataclasses import replace
from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model.table import Column
from ovphysx.runtime.core import Core
from ovphysx.runtime.states.atlas import atlas_of
from ovphysx.runtime.states.capturing import capture
from ovphysx.runtime.states.contents import Outline
from ovphysx.runtime.states.restoring import Restore
from ovphysx.runtime.states.state import State
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXIndexError, PhysXValueError


class Snapshots:
    def __init__(self, core: Core) -> None:
        self._core = core

    def capture_state(self, worlds: Any = None) -> State:
        """Copy the full state of `worlds`, solver history included. They are indices or a bool mask, by default all."""
        engine, count = self._core.ensure_engine(), self._core.structure().world_count
        with self._core.launcher.active():
            chosen = np.arange(count) if worlds is None else self.each_once(worlds)
            return State(capture(engine, self._core.launcher, chosen), self._core.clock)

    def restore_state(self, state: State, worlds: Any = None, source_worlds: Any = None) -> None:
        """Give `worlds` the state of `source_worlds`: one of `state.worlds` for each, or a single one for all.

        Without `source_worlds`, each world takes its own, or the state's only one. Without `worlds`, all worlds take
        `source_worlds`. Without either, the state's worlds go back to their slots, but a scene of one world fills all.
        The clock and shared kinematic bodies go back only if every world does, each to its own slot.
        """
        arguments.instance(state, "state", State, "a State, from capture_state or State.load")
        engine, launcher, outline = self._core.ensure_engine(), self._core.launcher, state._contents.outline
        with launcher.active():
            sources, targets = self._pairs(outline, worlds, source_worlds)
            if not len(targets):
                return
            atlas, count = atlas_of(engine), outline.world_count
            if is_whole := len(sources) == count == atlas.world_count and (outline.worlds[sources] == targets).all():
                sources, targets = np.append(sources, count), np.append(targets, count)
            restore = atlas.plan(
                (outline, sources.tobytes(), targets.tobytes()),
                lambda: Restore(atlas, launcher.xp, state._contents, sources, targets),
            )
            contents = state._on(launcher)
            engine.accept_writes()  # pending writes to other worlds must survive the restore
            with interrupts_deferred():
                restore(engine, launcher, contents)
                if is_whole:
                    self._core.clock = replace(state._clock)
                engine.republish(contents.needs.flagged, None if is_whole else targets)

    def each_once(self, worlds: Any) -> Column:
        """Return the indices of `worlds`, which are distinct indices or a bool mask."""
        return _each_once(self._indices(worlds, self._core.structure().world_count, "worlds"))

    def _pairs(self, outline: Outline, worlds: Any, source_worlds: Any) -> tuple[Column, Column]:
        """Return the sections of the state to copy from, and the worlds to copy to."""
        count, held = self._core.structure().world_count, outline.worlds
        if worlds is not None:
            targets = self.each_once(worlds)
        elif source_worlds is not None or outline.world_count == len(held) == 1:
            targets = np.arange(count)
        elif held.max(initial=0) < count:
            targets = held
        else:
            raise PhysXIndexError(
                f"the state has a world {held.max()}, but this scene has only {count}: give worlds and source_worlds"
            )
        if source_worlds is None:
            named = held if len(held) == 1 else targets
        else:
            named = self._indices(source_worlds, outline.world_count, "source_worlds")
        if len(named) not in (1, len(targets)):
            raise PhysXValueError(f"source_worlds names {len(named)} worlds, but must name 1 or {len(targets)}")
        sources = outline.sections_of(named)
        if (sources < 0).any():
            raise PhysXValueError(
                f"the state has no world {named[sources < 0][0]}: give source_worlds out of state.worlds, which is "
                + np.array2string(held, separator=", ", threshold=8)
            )
        return sources, targets

    def _indices(self, worlds: Any, count: int, name: str) -> Column:
        """Return indices on the host and in the given order, since they decide which rows are copied."""
        picked = np.atleast_1d(self._core.launcher.to_host(foreign.as_input(worlds, self._core.launcher, name)))
        if picked.dtype == bool:
            return np.flatnonzero(foreign.row_mask(picked, count, self._core.launcher, name))
        foreign.mask_of_indices(picked, count, self._core.launcher, name)  # refuses what is no index
        return picked.astype(np.int64)


def _each_once(worlds: Column) -> Column:
    ordered = np.sort(worlds)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise PhysXValueError(f"worlds names world {repeated[0]} more than once")
    return worlds
