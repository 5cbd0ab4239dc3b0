"""What captures and restores need to know of an engine, worked out once for each."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ovphysx.engine import Engine
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.table import Column, starts
from ovphysx.runtime.states.contents import parts_of
from ovphysx.runtime.states.fingerprint import fingerprints
from ovphysx.runtime.states.ownership import ownership

_KEPT_PLANS = 8
_Plan = TypeVar("_Plan")


class Atlas:
    """Holds no reference to its engine, so that the two are freed together."""

    def __init__(self, engine: Engine) -> None:
        storage, self.layout = engine.storage, engine.layout
        self.origins, self.world_count = engine.structure.origins, engine.structure.world_count
        self.solver, self.parts = engine.solver, parts_of(engine.solver)
        self.owned = ownership(self.layout, storage)
        self.fingerprints = fingerprints(engine.structure, self.layout, storage, self.owned)
        sizing = storage.download("sizing")
        self.shape_kinds, self.was_stretched = sizing["kind"].copy(), bool((sizing["factor"] != 1).any())
        first = np.append(storage.download("body_shapes")["first"], 0)[self.layout.shape_bodies]
        # The width of the per-shape tensors, and the column there of each shape that has a body.
        self.shape_slots, self.shape_columns = storage.sizes["shape_slot"], np.arange(len(first)) - first
        # Only the contacts' buffers are ever replaced.
        self.views = {name: part.rows_in(storage) for name, part in self.parts.items() if part.domain != "contact"}
        self._plans: dict[Hashable, Any] = {}
        self._contact_starts: tuple[Column, Column] | None = None

    def contact_room(self, capacities: Column, sections: Column) -> tuple[Column, Column]:
        """The first of each section's slots for contacts, and how many it has. The shared section has none."""
        if self._contact_starts is None or self._contact_starts[0] is not capacities:
            self._contact_starts = capacities, starts(np.append(capacities, 0))
        first = self._contact_starts[1]
        return first[sections], first[sections + 1] - first[sections]

    def plan(self, key: Hashable, make: Callable[[], _Plan]) -> _Plan:
        """Keeps the latest few: a control loop asks for the same ones again and again."""
        plan: _Plan = self._plans.pop(key, None) or make()
        self._plans[key] = plan
        if len(self._plans) > _KEPT_PLANS:
            del self._plans[next(iter(self._plans))]
        return plan


_ATLASES: WeakKeyDictionary[Engine, tuple[Layout, Atlas]] = WeakKeyDictionary()


def atlas_of(engine: Engine) -> Atlas:
    """The launcher must be active. An edit of the stage gives an engine a new layout, and maybe other shapes."""
    if engine not in _ATLASES or _ATLASES[engine][0] is not engine.layout:
        _ATLASES[engine] = engine.layout, Atlas(engine)
    return _ATLASES[engine][1]
