"""Chosen items of one buffer, laid out as a tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .foreign import on_host
from .storage import Array, Memory

Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


class Selection:
    """`items[index]`, where `index` has one or two axes, and zeros where `padding` is set.

    Padding that has room in the buffer names it. Padding that has none has the index -1, and rules out a view.
    """

    def __init__(self, memory: Memory, items: Array, index: Indices, padding: Mask | None = None) -> None:
        self.shape: tuple[int, ...] = (*index.shape, *items.shape[1:])
        self.dtype: np.dtype[Any] = items.dtype
        self.index, self.padding = index, padding if padding is not None and padding.any() else None
        self._memory, self._items = memory, items
        self.view = _strided(memory.xp, items, index)
        if self.view is None:
            self._index = memory.xp.asarray(np.maximum(index, 0))
        if self.padding is not None:
            self._is_padding = memory.xp.asarray(self.padding.reshape(index.shape + (1,) * (items.ndim - 1)))
            self._places = memory.xp.asarray(np.flatnonzero(~self.padding))
            self._stored = memory.xp.asarray(index[~self.padding])

    def gather(self, derive: Callable[[Any, Array], Array] | None = None) -> Array:
        """May be the buffer's own memory."""
        values = self.view
        if values is None:  # NumPy's `take` is quicker, but first copies all of an array that has gaps
            values = (
                self._items.take(self._index, axis=0) if self._items.flags.c_contiguous else self._items[self._index]
            )
        if derive:
            values = derive(self._memory.xp, values)
        return values if self.padding is None else self._memory.xp.where(self._is_padding, self.dtype.type(0), values)

    def gather_rows(self, rows: Indices) -> NDArray[Any]:
        """A copy of only these rows, where the buffer is on the host."""
        values: NDArray[Any] = self._items[self.index[rows]]
        if self.padding is not None:
            values[self.padding[rows]] = 0
        return values

    def races_with(self, array: Array) -> bool:
        """Whether it is a view of the same buffer on a GPU. NumPy makes overlapping copies safe, but CuPy may not."""
        address = self._memory.address
        return (
            not on_host(array)
            and 0 <= address(array) - address(self._items) < len(self._items) * self._items.strides[0]
        )

    def scatter(self, values: Array) -> None:
        if self.races_with(values):
            values = values.copy()
        if self.padding is not None:
            self._items[self._stored] = values.reshape(-1, *self._items.shape[1:]).take(self._places, axis=0)
        elif self.view is None:
            self._items[self._index] = values
        else:
            self.view[...] = values

    def scatter_rows(self, values: NDArray[Any], rows: Indices) -> None:
        """Only these rows of the values, where the buffer is on the host."""
        held = slice(None) if self.padding is None else ~self.padding[rows]
        self._items[self.index[rows][held]] = values[rows][held]


def _strided(xp: Any, items: Array, index: Indices) -> Array | None:
    """A view, if the index rises evenly along each of its axes."""
    shape = (*index.shape, *items.shape[1:])
    if not index.size:
        return items[:0].reshape(shape)
    first, steps, span = int(index.flat[0]), [0] * index.ndim, 1
    for axis in reversed(range(index.ndim)):
        differences = np.diff(index, axis=axis)
        steps[axis] = int(differences.flat[0]) if differences.size else span
        if steps[axis] <= 0 or (differences != steps[axis]).any():
            return None
        span = steps[axis] * index.shape[axis]
    if first < 0:
        return None
    if index.ndim == 1:
        return items[first : int(index[-1]) + 1 : steps[0]]
    strides = (*(step * items.strides[0] for step in steps), *items.strides[1:])
    return xp.lib.stride_tricks.as_strided(items[first:], shape, strides)
