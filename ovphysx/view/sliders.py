"""A slider for each joint of one robot, and for each actuator of one file."""

from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from ovphysx import TensorType as T
from ovphysx.description import Floats
from ovphysx.view.joints import Joints
from ovphysx.view.page import Later, Text
from ovphysx.view.shown import VisibleWorlds

_NO_LIMIT = 1e30
_DIGITS = 3
_HELD_SECONDS = 0.5  # a slider does not follow its value for this long after it was moved


class Sliders:
    """A folder of them. `spans` stand in for limits that are infinite."""

    def __init__(
        self,
        server: Any,
        title: str,
        owner: str,
        labels: Sequence[str],
        limits: Floats,
        spans: Floats,
        read: Callable[[], Floats],
        write: Callable[[int, float], None],
    ) -> None:
        self._read, self._write, self._moved_at = read, write, -np.inf
        self._limits = np.where(np.abs(limits) < _NO_LIMIT, limits, spans[:, None] * (-1, 1)).round(_DIGITS)
        self._limits[:, 1] = np.maximum(self._limits[:, 1], self._limits[:, 0] + 10**-_DIGITS)
        self._heading, self.handles = Text(server, title), list[Any]()
        self._heading.show([owner])
        with self._heading.folder:
            for index, (label, (low, high)) in enumerate(zip(labels, self._limits.tolist(), strict=True)):
                self.handles.append(server.gui.add_slider(label, low, high, 10**-_DIGITS, low, marks=()))
                self.handles[-1].on_update(partial(self._moved, index))

    def follow(self) -> None:
        if monotonic() - self._moved_at > _HELD_SECONDS:
            values = np.clip(np.nan_to_num(self._read()), *self._limits.T).round(_DIGITS)
            for slider, value in zip(self.handles, values.tolist(), strict=True):
                slider.value = value

    def remove(self) -> None:
        self._heading.folder.remove()

    async def _moved(self, index: int, event: Any) -> None:
        if event.client is not None:  # else it only followed its value
            self._moved_at = monotonic()
            self._write(index, float(event.target.value))


def joint_sliders(server: Any, joints: Joints, reach: float, later: Later) -> Sliders:
    """A slider puts its joint there at rest, and tells its drive to keep it there. One that mimics only shows."""

    def put(dof: int, position: float) -> None:
        is_moved = np.arange(len(joints.names)) == dof
        joints.put(np.where(is_moved, position, joints.read()), is_moved)

    labels = [f"{name} ({unit})" for name, unit in zip(joints.names, joints.units, strict=True)]
    limits, spans = joints.read(T.ARTICULATION_DOF_LIMIT), np.where(joints.slides, reach, np.pi)
    sliders = Sliders(
        server, "Joints", joints.path, labels, limits, spans, joints.read, lambda *it: later(partial(put, *it))
    )
    for slider, leads in zip(sliders.handles, joints.leads, strict=True):
        slider.disabled = not leads
    return sliders


def actuator_sliders(server: Any, shown: VisibleWorlds, path: str, later: Later) -> Sliders:
    read, names = partial(shown.read, T.ACTUATOR_CONTROL, path), shown.binding(T.ACTUATOR_CONTROL, path).actuator_names

    def control(index: int, value: float) -> None:
        shown.write(T.ACTUATOR_CONTROL, path, np.where(np.arange(len(names)) == index, value, read()))

    limits, spans = shown.read(T.ACTUATOR_CONTROL_RANGE, path), np.maximum(2 * np.abs(read()), np.pi)
    return Sliders(server, "Actuators", path, names, limits, spans, read, lambda *it: later(partial(control, *it)))
