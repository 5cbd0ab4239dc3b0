"""A slider for each joint of one robot."""

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from ovphysx import TensorType as T
from ovphysx.tensors.flags import AxisKind
from ovphysx.tensors.foreign import to_host
from ovphysx.view.shown import VisibleWorlds

_WRITTEN = (T.ARTICULATION_DOF_POSITION, T.ARTICULATION_DOF_POSITION_TARGET, T.ARTICULATION_DOF_VELOCITY)
_NO_LIMIT = 1e30
_DIGITS = 3
_HELD_SECONDS = 0.5  # a slider does not follow its joint for this long after it was moved


class Sliders:
    """`later` queues a call for the thread that steps."""

    def __init__(
        self, gui: Any, shown: VisibleWorlds, robot: int, reach: float, later: Callable[[Callable[[], None]], None]
    ) -> None:
        robots = shown.engine.layout.robots
        tree, path = shown.engine.structure.robots["tree"][robots.order[robot]], robots.paths[robot]
        self.robot, self._later, self._moved_at = robot, later, -np.inf
        self._bindings = [shown.physx.create_tensor_binding(None, [path], kind) for kind in _WRITTEN]
        with shown.physx.create_tensor_binding(None, [path], T.ARTICULATION_DOF_LIMIT) as binding:
            limits = to_host(binding)[0].astype(float)
        spans = np.full((len(limits), 1), np.pi)
        spans[tree.axes["dof"][tree.axes["kind"] == AxisKind.SLIDE]] = reach
        self._limits = np.where(np.abs(limits) < _NO_LIMIT, limits, spans * (-1, 1)).round(_DIGITS)
        self._limits[:, 1] = np.maximum(self._limits[:, 1], self._limits[:, 0] + 10**-_DIGITS)
        self._sliders = []
        for dof, (name, (low, high)) in enumerate(zip(tree.outline.dof_names, self._limits.tolist(), strict=True)):
            self._sliders.append(gui.add_slider(name, low, high, 10**-_DIGITS, low, marks=()))
            self._sliders[-1].on_update(partial(self._moved, dof))

    def follow(self) -> None:
        if monotonic() - self._moved_at > _HELD_SECONDS:
            positions = np.clip(np.nan_to_num(to_host(self._bindings[0])[0]), *self._limits.T).round(_DIGITS)
            for slider, position in zip(self._sliders, positions.tolist(), strict=True):
                slider.value = position

    def remove(self) -> None:
        for slider in self._sliders:
            slider.remove()

    async def _moved(self, dof: int, event: Any) -> None:
        if event.client is not None:  # else it only followed its joint
            self._moved_at = monotonic()
            self._later(partial(self._set, dof, float(event.target.value)))

    def _set(self, dof: int, position: float) -> None:
        """The joint is put there at rest, and its drive is told to keep it there."""
        for binding, value in zip(self._bindings, (position, position, 0), strict=True):
            values = to_host(binding)
            values[0, dof] = value
            binding.write(values)
