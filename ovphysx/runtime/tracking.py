"""Following edits to the loaded stages."""

from dataclasses import replace
from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.description import SceneDescription
from ovphysx.engine.patches import Patch, planned_patch
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model import paths
from ovphysx.model.model import Model
from ovphysx.model.paths import among
from ovphysx.model.revision.bodies import Intent
from ovphysx.model.revision.differences import same
from ovphysx.model.revision.revise import revised
from ovphysx.model.revision.submodel import Region, spliced, whole
from ovphysx.model.structure.sources import conflicts
from ovphysx.runtime.core import Core
from ovphysx.runtime.regions import RegionFinder, edited_roots
from ovphysx.runtime.stages import Source, Stages
from ovphysx.tensors.errors import PhysXError
from ovphysx.usd import describe
from ovphysx.usd.live.edits import EditListener, Edits
from ovphysx.usd.live.joint_states import edited_dofs

_PARTS = ("position", "rotation", "linear", "angular")
_MANY_CLONES = 4  # with fewer copies of a stage, it is as quick to revise the whole model


class ChangeTracker:
    def __init__(self, core: Core, stages: Stages) -> None:
        self._core, self._stages = core, stages
        self.enabled = self.paused = False

    def enable(self, track: bool) -> None:
        self._core.require_alive()
        if arguments.flag(track, "track_changes") != self.enabled:
            self.enabled = bool(track)
            self._stages.listen(self.enabled)

    def pause_change_tracking(self, paused: bool = True) -> None:
        """Pause or resume tracking. Edits made while paused wait for `flush_changes` or the next unpaused step."""
        self._core.require_alive()
        self.paused = arguments.flag(paused, "paused")

    def is_change_tracking_paused(self) -> bool:
        """Return whether `pause_change_tracking` is holding edits back."""
        self._core.require_alive()
        return self.paused

    def flush_changes(self) -> None:
        """Apply the pending edits now, also while paused. If a stage no longer loads, nothing changes."""
        self._core.require_alive()
        self._core.refuse_in_callback("flush_changes")
        if not self.enabled:
            raise PhysXError("flush_changes() has nothing to apply while track_changes is off: set it to True first")
        self.apply_edits()

    def apply_edits(self) -> None:
        pending = [
            (handle, each, each.listener, len(each.listener))
            for handle, each in self._stages.sources.items()
            if each.listener
        ]
        if not pending or (len(pending) == 1 and self._apply_to_region(*pending[0])):
            return
        model: Model | None = None
        patch: Patch | None = None
        keeps_rows, results = True, []
        for handle, source, listener, count in pending:
            description = self._stages.describe_as_authored(source.origin.stage)
            edits, stages = listener.edits(count), self._core.structure().stages
            older = replace(
                self._core.structure(), stages={other: each for other, each in stages.items() if other < handle}
            )
            lines = [
                line for line in (*description.warnings, *conflicts(older, description)) if line not in source.reported
            ]
            if edits.moved_prims() or not same(source.description, description):
                intent = self._intent(source.origin.stage, description, edits)
                if len(pending) == 1 and len(self._core.structure().bodies) > _MANY_CLONES * len(description.bodies):
                    patch = self._planned_patch(handle, source, whole(source.description), description, intent)
                if not patch:
                    model = model or self._core.current_model()
                    model, kept, *_ = revised(model, handle, source.prefix, source.description, description, intent)
                    keeps_rows &= kept
            results.append((description, lines))
        for (_, source, _, _), (_, lines) in zip(pending, results, strict=True):
            self._stages.report(lines, source.prefix)
        if model:
            self._stages.report(self._stages.newly_unmet(model.stages), "")

        with interrupts_deferred():
            if patch:
                self._core.patch(patch)
            elif model:
                self._replace_model(model, keeps_rows)
            for (_, source, listener, count), (description, lines) in zip(pending, results, strict=True):
                source.finder = RegionFinder()
                source.reported.update(lines)
                self._commit(source, listener, count, description)

    def _apply_to_region(self, handle: int, source: Source, listener: EditListener, count: int) -> bool:
        """Reload only the edited subtrees. Return False, with nothing changed, if that is not enough."""
        stage, edits, old = source.origin.stage, listener.edits(count), source.description
        if not (self._core.engine and (roots := edited_roots(stage, old, edits))):
            return False
        only = [*roots, *filter(None, [old.scene_path])]
        try:
            part = self._stages.describe_as_authored(stage, only)
        except PhysXError:
            return False  # the error may come from reading only a part, so the whole stage decides
        region = source.finder.region(old, roots)
        if not source.reported.issuperset(part.warnings) or not region.holds_all_of(part, old):
            return False
        if not (patch := self._planned_patch(handle, source, region, part, self._intent(stage, part, edits, only))):
            return False
        with interrupts_deferred():
            self._core.patch(patch)
            self._commit(source, listener, count, spliced(old, region, part))
        return True

    def _planned_patch(
        self, handle: int, source: Source, region: Region, after: SceneDescription, intent: Intent
    ) -> Patch | None:
        if not (engine := self._core.engine):
            return None
        with self._core.launcher.active():
            engine.accept_writes()
            scene = engine.structure, engine.layout, engine.storage
            return planned_patch(*scene, handle, source.prefix, region, source.description, after, intent)

    def _commit(self, source: Source, listener: EditListener, count: int, description: SceneDescription) -> None:
        source.description = description
        listener.forget(count)
        if writer := self._stages.writers.get(source.origin.stage):
            writer.settle(description)

    def _intent(self, stage: Any, description: SceneDescription, edits: Edits, only: list[str] | None = None) -> Intent:
        names, writer = description.bodies["path"], self._stages.writers.get(stage)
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

    def _replace_model(self, model: Model, keeps_rows: bool) -> None:
        engine = self._core.engine
        if keeps_rows and self._core.refit(model):
            return
        self._core.replace("flush_changes", self._core.admitted(model))
        if engine:
            engine.retired = "an edit changed the structure of a stage"
