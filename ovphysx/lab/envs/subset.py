"""Some of a task's environments, such as those that are being reset."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ovphysx.lab.arenas import Array

Shape = int | Sequence[int]


class Subset:
    """The environments of a [B] mask, for work on n rows.

    On the CPU n is their number, so the work is in proportion to it. A GPU would have to be waited for to count them,
    so there n is B, and the other rows are worked out and dropped.
    """

    def __init__(self, xp: Any, mask: Array, draw: Callable[["Subset", Any, Any, Shape], Array]) -> None:
        self.mask: Array = mask
        """[B] bools."""
        self.ids: Array = np.flatnonzero(mask) if xp is np else mask
        """The `env_ids` of a setter that is given n rows."""
        self._xp, self._draw = xp, draw

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, values: Array) -> Array:
        """Return a copy of the n rows of a [B, ...] array."""
        return values[self.ids] if self._xp is np else values.copy()

    def put(self, target: Array, values: Any) -> None:
        """Write n rows, or what broadcasts to them, into these environments' rows of a [B, ...] array."""
        if self._xp is np:
            target[self.ids] = values
        else:
            self._xp.copyto(target, values, "unsafe", where=self.mask.reshape(-1, *(target.ndim - 1) * (1,)))

    def uniform(self, low: Any, high: Any, shape: Shape = ()) -> Array:
        """Draw [n, *shape] numbers: these environments' rows of `TaskEnv.uniform`."""
        return self._draw(self, low, high, shape)

    def integers(self, low: int, high: int, shape: Shape = ()) -> Array:
        """Draw [n, *shape] int64 from `low` to `high`, both included."""
        return low + self._xp.minimum(self.uniform(0, high - low + 1, shape).astype(np.int64), high - low)
