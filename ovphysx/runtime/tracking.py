"""Following edits to the loaded stages."""

import weakref
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.config import PhysXConfig
from ovphysx.description import SceneDescription
from ovphysx.engine.patches import Patch, planned_patch
from ovphysx.kernels.launcher import Launcher
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model import paths
from ovphysx.model.model import Model
from ovphysx.model.paths import among
from ovphysx.model.revision.bodies import Intent
from ovphysx.model.revision.differences import same
from ovphysx.model.revision.revise import revised
from ovphysx.model.revision.submodel import Region, spliced, whole
from ovphysx.model.structure.sources import conflicts
from ovphysx.runtime.regions import RegionFinder, edited_roots
from ovphysx.runtime.sources import Source, Sources
from ovphysx.tensors.errors import PhysXError
from ovphysx.tensors.guard import exclusive
from ovphysx.usd import describe, open_stage
from ovphysx.usd.live.edits import EditListener, Edits
from ovphysx.usd.live.joint_states import edited_dofs

_PARTS = ("position", "rotation", "linear", "angular")
_MANY_CLONES = 4  # with fewer copies of a stage, it is as quick to revise the whole model


class Tracking(Sources):
    def __init__(self, config: PhysXConfig, launcher: Launcher) -> None:
        super().__init__(config, launcher)
        self._paused = False
        scene = weakref.proxy(self)  # a cycle would keep a dropped scene's memory until the next collection
        self._follow_edits = lambda: None if scene._paused else scene._apply_edits()

    @property
    def track_changes(self) -> bool:
        """Whether edits to the loaded stages take effect at the next step. Turning it on catches up with them."""
        self._structure()
        return self._tracking

    @track_changes.setter
    @exclusive
    def track_changes(self, track: bool) -> None:
        self._structure()
        if arguments.flag(track, "track_changes") == self._tracking:
            return
        self._tracking = bool(track)
        (self._before_step.append if track else self._before_step.remove)(self._follow_edits)
        for source in self._sources.values():
            self._listen(source)
            if source.listener is not None and track:
                source.listener.suspect_everything()
            elif source.listener is not None:
                source.listener.close()
                source.listener = None

    @exclusive
    def pause_change_tracking(self, paused: bool = True) -> None:
        """While paused, edits are kept for `flush_changes`, or for the first step after resuming."""
        self._structure()
        self._paused = arguments.flag(paused, "paused")

    @exclusive
    def is_change_tracking_paused(self) -> bool:
        """Whether `pause_change_tracking` is holding edits back."""
        self._structure()
        return self._paused

    @exclusive
    def flush_changes(self) -> None:
        """Apply the pending edits now, also while paused. If a stage no longer loads, nothing changes."""
        self._structure()
        self._refuse_in_callback("flush_changes")
        if not self._tracking:
            raise PhysXError("flush_changes() has nothing to apply while track_changes is off: set it to True first")
        self._apply_edits()

    def _describe_as_authored(self, stage: Any, only: list[str] | None = None) -> SceneDescription:
        with self._writers[stage].lifted() if stage in self._writers else nullcontext():
            return describe(stage, only) if only else describe(open_stage(stage))

    def _apply_edits(self) -> None:
        pending = [
            (handle, each, each.listener, len(each.listener)) for handle, each in self._sources.items() if each.listener
        ]
        if not pending or (len(pending) == 1 and self._apply_to_region(*pending[0])):
            return
        model: Model | None = None
        patch: Patch | None = None
        keeps_rows, results = True, []
        for handle, source, listener, count in pending:
            description = self._describe_as_authored(source.origin.stage)
            edits, stages = listener.edits(count), self._structure().stages
            older = replace(self._structure(), stages={other: each for other, each in stages.items() if other < handle})
            lines = [
                line for line in (*description.warnings, *conflicts(older, description)) if line not in source.reported
            ]
            if edits.moved_prims() or not same(source.description, description):
                intent = self._intent(source.origin.stage, description, edits)
                if len(pending) == 1 and len(self._structure().bodies) > _MANY_CLONES * len(description.bodies):
                    patch = self._planned_patch(handle, source, whole(source.description), description, intent)
                if not patch:
                    model = model or self._current_model()
                    model, kept, *_ = revised(model, handle, source.prefix, source.description, description, intent)
                    keeps_rows &= kept
            results.append((description, lines))
        for (_, source, _, _), (_, lines) in zip(pending, results, strict=True):
            self._report(lines, source.prefix)

        with interrupts_deferred():
            if patch:
                self._take_patch(patch)
            elif model:
                self._take_over(model, keeps_rows)
            for (_, source, listener, count), (description, lines) in zip(pending, results, strict=True):
                source.finder = RegionFinder()
                source.reported.update(lines)
                self._settle(source, listener, count, description)

    def _apply_to_region(self, handle: int, source: Source, listener: EditListener, count: int) -> bool:
        """Describes only the edited subtrees. False, with nothing changed, if that is not enough."""
        stage, edits, old = source.origin.stage, listener.edits(count), source.description
        if not (self._engine and (roots := edited_roots(stage, old, edits))):
            return False
        only = [*roots, *filter(None, [old.scene_path])]
        try:
            part = self._describe_as_authored(stage, only)
        except PhysXError:
            return False  # the whole stage tells whether that is real
        region = source.finder.region(old, roots)
        if not source.reported.issuperset(part.warnings) or not region.holds_all_of(part, old):
            return False
        if not (patch := self._planned_patch(handle, source, region, part, self._intent(stage, part, edits, only))):
            return False
        with interrupts_deferred():
            self._take_patch(patch)
            self._settle(source, listener, count, spliced(old, region, part))
        return True

    def _planned_patch(
        self, handle: int, source: Source, region: Region, after: SceneDescription, intent: Intent
    ) -> Patch | None:
        if not (engine := self._engine):
            return None
        with self._launcher.active():
            engine.accept_writes()
            scene = engine.structure, engine.layout, engine.storage
            return planned_patch(*scene, handle, source.prefix, region, source.description, after, intent)

    def _take_patch(self, patch: Patch) -> None:
        self._running().patch(patch)
        self._model = patch.structure

    def _settle(self, source: Source, listener: EditListener, count: int, description: SceneDescription) -> None:
        source.description = description
        listener.forget(count)
        if writer := self._writers.get(source.origin.stage):
            writer.settle(description)

    def _intent(self, stage: Any, description: SceneDescription, edits: Edits, only: list[str] | None = None) -> Intent:
        names, writer = description.bodies["path"], self._writers.get(stage)
        edits = replace(edits, properties=edits.properties - writer.erased) if writer else edits
        prims, transformed = paths.prims_of(names), edits.stating("transform")
        parents = np.array([name.rpartition("/")[0] or "/" for name in prims], object)
        is_own = np.where(
            prims == names, among(names, transformed), among(prims, edits.stating("instances") - transformed)
        )
        instances = np.array([name.partition("]")[0] + "]" for name in names], object)
        return Intent(
            may_move=edits.may_move(),
            stated={part: among(names, edits.stating(part)) for part in _PARTS},
            echoed={part: among(instances, writer.echoes.get(part, ()) if writer else ()) for part in _PARTS},
            direct=is_own & (paths.owners(parents, dict.fromkeys(transformed, 0)) < 0),
            stated_dofs=edited_dofs(stage, description, edits, only),
            shown=(lambda: describe(stage, only)) if writer and writer.has_written else None,
        )

    def _take_over(self, model: Model, keeps_rows: bool) -> None:
        engine = self._engine
        if engine and keeps_rows and engine.refit(model, self._config.substeps or 0):
            self._model = engine.structure
            return
        self._adopt(model, "flush_changes")
        if engine:
            engine.retired = "an edit changed the structure of a stage"
