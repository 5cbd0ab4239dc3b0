"""The USD stages of a scene: loading and removing them, listening to their edits, and writing the state back."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.description import SceneDescription
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model.model import Model, Settings
from ovphysx.model.paths import checked_path
from ovphysx.model.solver_choice import unmet_wishes
from ovphysx.model.structure.sources import conflicts, loaded, settings_of, without_source
from ovphysx.model.table import Column
from ovphysx.runtime.core import Clock, Core
from ovphysx.runtime.regions import RegionFinder
from ovphysx.tensors.errors import PhysXValueError, first_few, warn
from ovphysx.usd import describe, open_stage
from ovphysx.usd.live.edits import EditListener
from ovphysx.usd.live.writer import StageWriter
from ovphysx.usd.opening import StageSource
from ovphysx.usd.stage_ids import CacheEntry, cache_entry

_NAMED_PRIMS = 20


@dataclass(eq=False)
class Source:
    origin: StageSource
    prefix: str
    description: SceneDescription  # the one that the model's rows were last made from
    reported: set[str] = field(default_factory=set)  # the warnings that were issued
    listener: EditListener | None = None  # while changes are tracked, if the stage is open
    finder: RegionFinder = field(default_factory=RegionFinder)  # for this description


class Stages:
    def __init__(self, core: Core) -> None:
        self._core, self._last_handle, self._is_listening = core, 0, False
        self.sources: dict[int, Source] = {}  # by handle
        self.writers: dict[Any, StageWriter] = {}  # by stage, which may be loaded under several prefixes
        self._cache_entries: dict[Any, CacheEntry] = {}  # by stage

    def add_usd(self, usd_path: "str | os.PathLike[str] | Any", path_prefix: str = "") -> tuple[int, int]:
        """Load a USD, URDF or MJCF file or a `Usd.Stage`, below `path_prefix`. Returns a handle and an op."""
        model = self._core.require_alive()
        prefix = "" if path_prefix == "" else checked_path(path_prefix, "path_prefix").rstrip("/")
        stage = open_stage(usd_path)
        description = self.describe_as_authored(stage) if stage in self.writers else describe(stage)
        lines = [*description.warnings, *conflicts(model, description)]
        self.report(lines, prefix)
        handle, added = self._last_handle + 1, Source(StageSource(usd_path, stage), prefix, description, set(lines))
        self.report(self.newly_unmet(model.stages | {handle: settings_of(description, prefix)}), "")

        def register() -> None:
            self._last_handle, self.sources[handle] = handle, added
            self._attach_listener(added)

        op = self._core.extend("add_usd", lambda draft: (draft, loaded(draft, description, prefix, handle)), register)
        return handle, op

    def remove_usd(self, usd_handle: int) -> int:
        """Remove what `add_usd` loaded, and its clones. Returns an op."""
        self._source(usd_handle)
        stages = self._core.require_alive().stages
        lines = self.newly_unmet({handle: each for handle, each in stages.items() if handle != usd_handle})
        op = self._core.restructure("remove_usd", lambda model: without_source(model, usd_handle), self._drop_unloaded)
        for message in _grouped(lines, ""):  # nothing is being loaded, so strict loading has nothing to refuse
            warn(message)
        return op

    def reset(self) -> int:
        """Empty the scene, and set its clock back to zero."""
        self._core.require_alive()
        with interrupts_deferred():
            op = self._core.replace("reset", Model(), self._drop_unloaded)
            self._core.clock = Clock()
        return op

    def get_stage(self, usd_handle: int) -> Any:
        """Return the `Usd.Stage` that `add_usd` loaded. A file is opened now, as a copy that no other stage shares."""
        return self.open(self._source(usd_handle))

    def get_stage_id(self) -> int:
        """Return the `UsdUtils.StageCache` id of the oldest loaded stage, or -1 if there is none.

        If this call inserts the stage into the cache, removing the stage from the scene erases it there again.
        """
        self._core.require_alive()
        if not self.sources:
            return -1
        stage = self.open(self.sources[min(self.sources)])
        return self._cache_entries.setdefault(stage, cache_entry(stage)).id

    def write_to_stage(self) -> None:
        """Put poses, velocities, joint states and instancer arrays into each stage's session layer.

        Clones have no prims, and are left out. The root layer is never touched.
        """
        self._core.ensure_engine()
        oldest = {self.open(source): (handle, source) for handle, source in reversed(self.sources.items())}
        states = {stage: self._state_of(handle, source) for stage, (handle, source) in oldest.items()}
        for stage, (_, source) in oldest.items():
            if stage not in self.writers:
                self.writers[stage] = StageWriter(stage, source.description)
            elif self.writers[stage].description is not source.description:
                self.writers[stage].settle(source.description)
            spared = None if source.listener is None else source.listener.edits().moved_prims()
            self.writers[stage].write(*states[stage], spared=spared)

    def revert_stage(self) -> None:
        """Remove from the stages exactly what `write_to_stage` has put in. The simulation stays as it is."""
        self._core.require_alive()
        for writer in self.writers.values():
            writer.revert()

    def release(self, call: str) -> None:
        self._core.replace(call, None, self._drop_unloaded)

    def as_authored(self, stage: Any) -> AbstractContextManager[Any]:
        """Within this block, the stage lacks what `write_to_stage` has put into it."""
        return self.writers[stage].lifted() if stage in self.writers else nullcontext()

    def describe_as_authored(self, stage: Any, only: list[str] | None = None) -> SceneDescription:
        with self.as_authored(stage):
            return describe(stage, only) if only else describe(open_stage(stage))

    def listen(self, on: bool) -> None:
        """Start or stop collecting the edits to every open stage."""
        self._is_listening = on
        for source in self.sources.values():
            self._attach_listener(source)
            if source.listener is not None and on:
                source.listener.suspect_everything()
            elif source.listener is not None:
                source.listener.close()
                source.listener = None

    def stage_at(self, path: str) -> tuple[Any, str] | None:
        """Return the loaded stage that has this prim, and its path there. A clone has no prim, so it gives None."""
        for source in self.sources.values():
            inner = path.removeprefix(source.prefix) or "/"
            if f"{path}/".startswith(f"{source.prefix}/") and (stage := self.open(source)).GetPrimAtPath(inner):
                return stage, inner
        return None

    def _source(self, handle: int) -> Source:
        if arguments.count(handle, "usd_handle") not in self._core.require_alive().stages:
            raise PhysXValueError(f"handle {handle} is not that of a loaded stage")
        return self.sources[handle]

    def open(self, source: Source) -> Any:
        stage = source.origin.open()
        self._attach_listener(source)
        return stage

    def _attach_listener(self, source: Source) -> None:
        stage, writers = source.origin.stage, self.writers  # not `self`, which the listener must not keep alive
        if self._is_listening and stage is not None and source.listener is None:
            source.listener = EditListener(stage, lambda: stage in writers and writers[stage].is_writing)

    def _drop_unloaded(self) -> None:
        for handle in self.sources.keys() - (() if self._core.is_released else self._core.require_alive().stages):
            if (listener := self.sources.pop(handle).listener) is not None:
                listener.close()
        loaded = {source.origin.stage for source in self.sources.values()}
        for by_stage in (self.writers, self._cache_entries):
            for stage in by_stage.keys() - loaded:
                del by_stage[stage]

    def _state_of(self, handle: int, source: Source) -> tuple[Column, Column, Column, Column]:
        """Download the state of one stage's own rows, without its clones, in the order of its description."""
        engine, description = self._core.ensure_engine(), source.description
        model, layout, storage, launcher = engine.structure, engine.layout, engine.storage, self._core.launcher
        first = np.append(model.bodies["handle"] >= handle, True).argmax()  # its clones come after it
        rows = layout.body_rows[first : first + len(description.bodies)]
        robots = np.argsort(layout.robots.order)[
            model.bodies["robot"][[first + r.links[0] for r in description.articulations]]
        ]
        in_use = np.arange(storage.sizes["dof_slot"]) < layout.robots.dof_counts[robots, None]

        with launcher.active():
            engine.accept_writes()

            def fetched(values: Column, chosen: Column) -> Column:
                return launcher.to_host(values[launcher.xp.asarray(chosen)]).astype(float)

            position, residual, rotation, linear, angular = np.split(
                fetched(storage["state"], rows), [3, 6, 10, 13], axis=1
            )
            dofs = [fetched(storage[name], robots)[in_use] for name in ("dof_position", "dof_velocity")]
        poses = np.hstack([position + residual + model.origins[layout.worlds[rows]], rotation])
        velocities = np.hstack([linear, angular])
        if not (is_finite := np.isfinite(np.hstack([poses, velocities])).all(axis=1)).all():
            path = layout.paths[rows[is_finite.argmin()]]
            raise PhysXValueError(f"{path}: its state is not finite, so it cannot be written; mend or reset its world")
        return poses, velocities, dofs[0], dofs[1]

    def newly_unmet(self, stages: dict[int, Settings]) -> list[str]:
        """Return the warnings about the solver that these stages have, and the loaded ones do not."""
        lines = unmet_wishes(self._core.config, stages)
        known = set(unmet_wishes(self._core.config, self._core.require_alive().stages) if lines else ())
        return [line for line in lines if line not in known]

    def report(self, lines: Iterable[str], prefix: str) -> None:
        """Issue load warnings, or raise them if loading is strict."""
        messages = _grouped(lines, prefix)
        if messages and self._core.config.strict:
            raise PhysXValueError("strict loading refuses this stage: " + "; ".join(messages))
        for message in messages:
            warn(message)


def _grouped(lines: Iterable[str], prefix: str) -> list[str]:
    """Merge the warnings that differ only in their prim."""
    prims = defaultdict(list)
    for line in lines:
        path, _, text = line.partition(": ")
        prims[text].append((prefix + path).rstrip("/") or "/")
    return [f"{_listed(names)}: {text}" for text, names in prims.items()]


def _listed(names: list[str]) -> str:
    return first_few(names, _NAMED_PRIMS) + (" (`ovphysx inspect` lists all)" if len(names) > _NAMED_PRIMS else "")
