"""From an engine's buffers to a snapshot."""

from typing import Any

import numpy as np

from ovphysx.engine import Engine
from ovphysx.kernels.launcher import Launcher
from ovphysx.model.table import Column, runs
from ovphysx.runtime.states.atlas import Atlas, Rows, atlas_of
from ovphysx.runtime.states.contacts import PARTNER, packed
from ovphysx.runtime.states.contents import CONTACT_PARTS, DOMAINS, Contents, Needs, Outline
from ovphysx.tensors.flags import Feature


class _Plan:
    def __init__(self, atlas: Atlas, xp: Any, worlds: Column) -> None:
        self.sections = sections = np.append(worlds, atlas.world_count)
        counts = {domain: atlas.owned[domain].counts[sections] for domain in DOMAINS}
        self.outline = Outline(
            atlas.solver, worlds, atlas.world_count, atlas.origins[sections], atlas.fingerprints[worlds], counts
        )
        self.rows = {domain: Rows(xp, atlas.owned[domain].rows_of(sections)) for domain in DOMAINS}
        self.first_shapes = atlas.layout.first_shape[sections].astype(np.int32)
        self._slots: tuple[Column, Column, Rows, Any] | None = None

    def slots(self, atlas: Atlas, xp: Any, capacities: Column) -> tuple[Column, Rows, Any]:
        """How many each section has for contacts, their rows, and for each the first shape of its world."""
        if self._slots is None or self._slots[0] is not capacities:
            first, counts = atlas.contact_room(capacities, self.sections)
            rows = Rows(xp, runs(first, counts))
            self._slots = capacities, counts, rows, xp.asarray(np.repeat(self.first_shapes, counts))
        return self._slots[1:]


def capture(engine: Engine, launcher: Launcher, worlds: Column) -> Contents:
    """The launcher must be active."""
    engine.accept_writes()
    atlas, xp, storage = atlas_of(engine), launcher.xp, engine.storage
    plan = atlas.plan(worlds.tobytes(), lambda: _Plan(atlas, xp, worlds))
    arrays = {name: plan.rows[atlas.parts[name].domain].copy_of(view) for name, view in atlas.views(storage).items()}
    capacities, features, loads, flagged = engine.condition()

    stored = {name: atlas.parts[name].rows_in(storage) for name in CONTACT_PARTS if storage.has(name)}
    if launcher.asynchronous:
        counts, rows, first_shapes = plan.slots(atlas, xp, capacities)
        arrays |= {name: rows.copy_of(array) for name, array in stored.items()}
    else:
        first, shape_counts = atlas.contact_room(capacities, plan.sections)[0], plan.outline.counts["shape"]
        arrays, counts = packed(arrays | stored, first, shape_counts)
        first_shapes = np.repeat(plan.first_shapes, counts)
    if not storage.has("contact_load"):
        arrays["contact_load"] = xp.zeros((len(arrays["contact"]), atlas.parts["contact_load"].words), np.int32)
    partners, first_shared = arrays["contact"][:, PARTNER], int(plan.first_shapes[-1])
    partners[...] = xp.where(partners < first_shared, partners - first_shapes, first_shared - 1 - partners)

    stretching = atlas.was_stretched or "shape_scale" in storage.bound_fields
    needs = Needs(loads, Feature.SLEEP in features, stretching, flagged)
    return Contents(plan.outline, arrays, counts, needs, launcher if launcher.asynchronous else None)
