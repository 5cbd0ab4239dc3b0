"""What captures and restores need to know of an engine, and their copies of rows, each planned once."""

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
from ovphysx.tensors.flags import Feature
from ovphysx.tensors.foreign import on_host
from ovphysx.tensors.storage import Array, Storage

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
        self._views: tuple[Feature, dict[str, Array]] | None = None
        self._plans: dict[Hashable, Any] = {}
        self._contact_starts: tuple[Column, Column] | None = None

    def views(self, storage: Storage) -> dict[str, Array]:
        """Of all parts that the storage has but the contacts, whose buffers alone are ever replaced."""
        if self._views is None or self._views[0] != storage.features:
            parts = {name: part for name, part in self.parts.items() if part.domain != "contact" and storage.has(name)}
            self._views = storage.features, {name: part.rows_in(storage) for name, part in parts.items()}
        return self._views[1]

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


class Rows:
    def __init__(self, xp: Any, rows: Column) -> None:
        first = int(rows[0]) if len(rows) else 0
        self.is_run = bool((rows == np.arange(first, first + len(rows))).all())
        self.index: Any = slice(first, first + len(rows)) if self.is_run else xp.asarray(rows)

    def of(self, array: Array) -> Array:
        """May be the array's own memory."""
        # `take` is quicker, but NumPy's first copies all of an array that has gaps.
        if self.is_run or (on_host(array) and not array.flags.c_contiguous):
            return array[self.index]
        return array.take(self.index, axis=0)

    def copy_of(self, array: Array) -> Array:
        return self.of(array).copy() if self.is_run else self.of(array)


class Move:
    """Copies the `sources` rows to the `targets` rows, over and over if there are several times as many of those."""

    def __init__(self, xp: Any, sources: Column, targets: Column) -> None:
        self._xp, self.sources, self._is_empty = xp, Rows(xp, sources), not len(targets)
        self._targets, self._shape = Rows(xp, targets), (len(targets) // max(len(sources), 1), len(sources))
        self._index = self._targets.index if self._targets.is_run else self._targets.index.reshape(self._shape)

    def spread(self, values: Column) -> Array:
        """One value for each target, shaped for `put`."""
        return self._xp.asarray(values.reshape(self._shape + values.shape[1:]))

    def held(self, target: Array) -> Array:
        """What the targets hold now, shaped for `put`."""
        return self._targets.of(target).reshape(self._shape + target.shape[1:])

    def put(self, target: Array, values: Array) -> None:
        """Takes a row for each source, or [repeats, sources] of them."""
        if self._is_empty:
            return
        if self._targets.is_run:
            self.held(target)[...] = values
        else:
            target[self._index] = values

    def copy(self, target: Array, source: Array) -> None:
        if not self._is_empty:
            self.put(target, self.sources.of(source))
