"""A live plot of a joint or a sensor, and the picture of a camera."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ovphysx import TensorType as T
from ovphysx.description import Floats
from ovphysx.tensors.foreign import to_host
from ovphysx.view.joints import Joints
from ovphysx.view.shown import VisibleWorlds

Signal = Callable[[], dict[str, float]]  # the values of its curves now
NONE = "None"
_SAMPLES, _MOST_CURVES = 1000, 8
_COLORS = "#1c64c8", "#e07000", "#1a9641", "#d02020", "#8040b0", "#805030", "#d060a0", "#606060"
_PLOT_SECONDS, _PICTURE_SECONDS = 0.1, 0.2  # between two that are sent
_PICTURE_WIDTH = 256  # pixels, that a smaller one is enlarged towards


def joint_signals(joints: Joints) -> dict[str, Signal]:
    def curves(dof: int, unit: str) -> dict[str, float]:
        names = f"position ({unit})", f"target ({unit})", f"velocity ({unit}/s)"
        kinds = T.ARTICULATION_DOF_POSITION, T.ARTICULATION_DOF_POSITION_TARGET, T.ARTICULATION_DOF_VELOCITY
        return {name: float(joints.read(kind)[dof]) for name, kind in zip(names, kinds, strict=True)}

    return {f"Joint {name}": partial(curves, dof, joints.units[dof]) for dof, name in enumerate(joints.names)}


def file_signals(shown: VisibleWorlds, path: str) -> dict[str, Signal]:
    """Those of the sensors of an MJCF file."""

    def curves(part: slice) -> dict[str, float]:
        return _curves(shown.read(T.SENSOR_DATA, path)[part])

    return {
        f"Sensor {name}": partial(curves, part)
        for name, part in shown.binding(T.SENSOR_DATA, path).sensor_slices.items()
    }


def lab_signals(sensors: dict[str, Any], fields: dict[str, tuple[str, ...]], world: int) -> dict[str, Signal]:
    def curves(uid: str, field: str) -> dict[str, float]:
        return _curves(to_host(getattr(sensors[uid].read(), field)[world : world + 1]).astype(float).ravel())

    return {f"Sensor {uid}: {field}": partial(curves, uid, field) for uid in fields for field in fields[uid]}


def _curves(values: Floats) -> dict[str, float]:
    names = "xyz" if len(values) == 3 else map(str, range(_MOST_CURVES))
    return dict(zip(names, values.tolist(), strict=False))


class Plot:
    def __init__(self, gui: Any) -> None:
        self._gui, self._folder = gui, gui.add_folder("Plot", visible=False)
        with self._folder:
            self._choice = gui.add_dropdown("Signal", (NONE,))
        self._signals: dict[str, Signal] = {}
        self._samples: deque[tuple[float, ...]] = deque(maxlen=_SAMPLES)
        self._chart: Any = None
        self._sampled: Signal | None = None
        self._names, self._drawn_at = list[str](), -np.inf

    def offer(self, signals: dict[str, Signal]) -> None:
        self._signals, self._choice.options, self._folder.visible = signals, (NONE, *signals), bool(signals)

    def sample(self, seconds: float) -> None:
        signal = self._signals.get(self._choice.value)
        if signal is not self._sampled or (self._samples and seconds < self._samples[-1][0]):
            self._samples.clear()
            if self._chart:
                self._chart.remove()
            self._sampled, self._chart = signal, None
        if signal and not (self._samples and seconds == self._samples[-1][0]):
            self._names = list(curves := signal())
            self._samples.append((seconds, *curves.values()))

    def draw(self) -> None:
        if not self._samples or time.monotonic() - self._drawn_at < _PLOT_SECONDS:
            return
        data, self._drawn_at = (
            tuple(np.nan_to_num(np.array(self._samples).T.copy(), posinf=0, neginf=0)),
            time.monotonic(),
        )
        if self._chart is None:
            curves = ({"label": name, "stroke": color} for name, color in zip(self._names, _COLORS, strict=False))
            with self._folder:
                self._chart = self._gui.add_uplot(
                    data, ({"label": "time (s)"}, *curves), scales={"x": {"time": False}}, aspect=1.5
                )
        self._chart.data = data


class Monitor:
    """Shows one image of one of the lab's cameras."""

    def __init__(self, gui: Any) -> None:
        self._folder = gui.add_folder("Camera", visible=False)
        with self._folder:
            self._choice = gui.add_dropdown("Image", (NONE,))
            self._image = gui.add_image(np.zeros((1, 1, 3), np.uint8), format="png", visible=False)
        self._cameras, self._drawn_at = dict[str, tuple[Any, str]](), -np.inf

    def offer(self, cameras: dict[str, Any]) -> None:
        self._cameras = {f"{uid}: {name}": (it, name) for uid, it in cameras.items() for name in it.cfg.outputs}
        self._choice.options, self._folder.visible = (NONE, *self._cameras), bool(self._cameras)

    def draw(self, world: int) -> None:
        self._image.visible = (chosen := self._cameras.get(self._choice.value)) is not None
        if chosen and time.monotonic() - self._drawn_at >= _PICTURE_SECONDS:
            reading, name = chosen[0].read(), chosen[1]
            picture = visible(name, to_host(getattr(getattr(reading, "left", reading), name)[world]))
            zoom = max(_PICTURE_WIDTH // picture.shape[1], 1)
            self._image.image, self._drawn_at = picture.repeat(zoom, 0).repeat(zoom, 1), time.monotonic()


def visible(name: str, image: Any) -> Any:
    """RGB bytes. Of a depth, the nearest is white."""
    if name == "depth":
        nearness = 1 / np.nan_to_num(image, nan=np.inf, posinf=np.inf).clip(1e-9)
        image = 255 * nearness[..., None].repeat(3, 2) / (nearness.max() or 1)
    elif name == "normals":
        image = 127.5 * (image + 1)
    elif name == "segmentation":
        image = image[..., None] * np.array([97, 167, 59]) % 256
    return np.asarray(image).astype(np.uint8)
