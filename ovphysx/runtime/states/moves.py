"""Copies of rows between arrays on one device, planned once and then made with as little indexing as they allow."""

from typing import Any

import numpy as np

from ovphysx.model.table import Column
from ovphysx.tensors.foreign import on_host
from ovphysx.tensors.storage import Array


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
