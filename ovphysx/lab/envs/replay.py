"""The array work of a task's step as CUDA graphs. Launched one by one, its small kernels would outlast the physics."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ovphysx.engine import Engine
from ovphysx.lab.arenas import Array
from ovphysx.lab.envs.trees import leaves, mapped

_ALIGNMENT = 256  # bytes; JAX copies an array that is less aligned


class Replay:
    """Repeats `work`, which takes its inputs from the array attributes of `owner` and returns a tree of arrays.

    A graph holds addresses. So an attribute that `work` or anyone else replaces is copied back into its first array.
    """

    def __init__(self, owner: object, xp: Any, work: Callable[[], Any]) -> None:
        self._attributes, self._xp, self._work = vars(owner), xp, work
        self._key: tuple[object, ...] = ()
        self._launch: Callable[[], None] | None = None
        self._pinned: dict[str, Array] = {}
        self._results: Any = None
        self._packed: Array = None

    def __call__(self, engine: Engine, *settings: object) -> Any:
        """`settings` are the host's values that `work` depends on."""
        if self._key != (engine.graph_key, settings):
            # The first run compiles and allocates what it needs, which a capture must not.
            self._launch, results = None, self._work()
            self._key = engine.graph_key, settings
            return results
        if self._launch is None:
            self._pinned = {name: it for name, it in self._attributes.items() if isinstance(it, self._xp.ndarray)}
            try:
                self._launch = engine.captured(self._work_in_place)
            finally:
                self._attributes.update(self._pinned)
        self._pin()
        self._launch()
        return self._results if self._packed is None else self._unpacked(self._packed.copy())

    def _pin(self) -> None:
        # Copies first, since one attribute may have been given another's array.
        moved = {name: it.copy() for name in self._pinned if (it := self._attributes[name]) is not self._pinned[name]}
        for name, values in moved.items():
            self._pinned[name][...] = values
        self._attributes.update(self._pinned)

    def _work_in_place(self) -> None:
        """The results go into one buffer, so that one launch gives the caller copies of them all."""
        self._results = self._work()
        if self._results is not None:
            self._packed = self._xp.empty(sum(map(_room_for, leaves(self._results))), np.uint8)
            for target, values in zip(leaves(self._unpacked(self._packed)), leaves(self._results), strict=True):
                target[...] = values
        self._pin()

    def _unpacked(self, packed: Array) -> Any:
        start = 0

        def view(like: Array) -> Array:
            nonlocal start
            first, start = start, start + _room_for(like)
            return self._xp.ndarray(like.shape, like.dtype, packed.data + first)

        return mapped(view, self._results)


def _room_for(array: Array) -> int:
    return _ALIGNMENT * math.ceil(int(array.nbytes) / _ALIGNMENT)
