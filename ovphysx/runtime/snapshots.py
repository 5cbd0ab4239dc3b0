"""Capturing worlds, and putting them back into the same slots or others."""

from dataclasses import replace
from typing import Any

import numpy as np

from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model.table import Column
from ovphysx.runtime.core import Core
from ovphysx.runtime.states.atlas import atlas_of
from ovphysx.runtime.states.capturing import capture
from ovphysx.runtime.states.contents import Outline
from ovphysx.runtime.states.restoring import Restore
from ovphysx.runtime.states.state import State
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXIndexError, PhysXTypeError, PhysXValueError
from ovphysx.tensors.guard import exclusive


class Snapshots(Core):
    @exclusive
    def capture_state(self, worlds: Any = None) -> State:
        """A copy of all that decides the future of `worlds`: indices or a bool mask, and by default all of them."""
        engine, count = self._running(), self._structure().world_count
        with self._launcher.active():
            chosen = np.arange(count) if worlds is None else _each_once(self._indices(worlds, count, "worlds"))
            return State(capture(engine, self._launcher, chosen), self._clock)

    @exclusive
    def restore_state(self, state: State, worlds: Any = None, source_worlds: Any = None) -> None:
        """Give `worlds` the state of `source_worlds`, which are one for each or one for all, out of `state.worlds`.

        Without `source_worlds`, each world takes its own, or the state's only one. Without `worlds`, all worlds take
        `source_worlds`. Without either, the state's worlds go back to their slots, but a scene of one world fills all.
        The clock and shared kinematic bodies go back only if every world does, each to its own slot.
        """
        if not isinstance(state, State):
            raise PhysXTypeError(f"state must be a State, from capture_state or State.load, not {state!r}")
        engine, launcher, outline = self._running(), self._launcher, state._contents.outline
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
            engine.accept_writes()  # those to other worlds must outlast the republishing
            with interrupts_deferred():
                restore(engine, launcher, contents)
                if is_whole:
                    self._clock = replace(state._clock)
                engine.republish(contents.needs.flagged, None if is_whole else targets)

    def _pairs(self, outline: Outline, worlds: Any, source_worlds: Any) -> tuple[Column, Column]:
        """The state's sections, one for each or one for all, and the worlds that take them."""
        count, held = self._structure().world_count, outline.worlds
        if worlds is not None:
            targets = _each_once(self._indices(worlds, count, "worlds"))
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
        """On the host and in their order, since they decide which rows are copied."""
        picked = np.atleast_1d(self._launcher.to_host(foreign.as_input(worlds, self._launcher, name)))
        if picked.dtype == bool:
            return np.flatnonzero(foreign.row_mask(picked, count, self._launcher, name))
        foreign.mask_of_indices(picked, count, self._launcher, name)  # refuses what is no index
        return picked.astype(np.int64)


def _each_once(worlds: Column) -> Column:
    ordered = np.sort(worlds)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise PhysXValueError(f"worlds names world {repeated[0]} more than once")
    return worlds
