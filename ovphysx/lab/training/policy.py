"""A trained policy, and its file."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx.kernels.gpu.streams import on_card
from ovphysx.lab.arenas import Array
from ovphysx.runtime.states import archive
from ovphysx.runtime.states.archive import Archive, require
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError

VERSION = 1
OBSERVATION_CLIP = 5.0  # in standard deviations; part of the format
_BYTE, _FLOAT = np.dtype("u1"), np.dtype("f4")

Floats = NDArray[np.float32]


class Policy:
    """A trained deterministic policy. `train` and `Policy.load` return one, and it runs without PyTorch."""

    def __init__(self, task: str, mean: Floats, deviation: Floats, layers: Sequence[tuple[Floats, Floats]]) -> None:
        self.task = task
        """The id of the environment that it was trained on, or else the name of its class."""
        self.observation_size, self.action_size = len(mean), len(layers[-1][1])
        self._depth = len(layers)
        self._arrays = {"observation_mean": mean, "observation_deviation": deviation}
        for index, (weight, bias) in enumerate(layers):
            self._arrays |= {f"weight.{index}": weight, f"bias.{index}": bias}
        self._on_gpu: dict[tuple[int, int], dict[str, Array]] = {}

    def __repr__(self) -> str:
        return f"<Policy for {self.task}: {self.observation_size} observations, {self.action_size} actions>"

    def __call__(self, observations: Array) -> Array:
        """Return [..., action_size] actions in [-1, 1] for NumPy or CuPy observations from the environment."""
        if not (isinstance(observations, np.ndarray) or _is_cupy(observations)):
            raise PhysXTypeError(f"observations must be a NumPy or CuPy array, not a {type(observations).__name__}")
        if observations.shape[-1:] != (self.observation_size,):
            raise PhysXValueError(
                f"observations has shape {observations.shape}, but this policy takes {self.observation_size} in a row"
            )
        # CuPy computes on the current card.
        with on_card(sys.modules["cupy"], observations.device.id) if _is_cupy(observations) else nullcontext():
            xp, arrays = self._weights_for(observations)
            values = (observations - arrays["observation_mean"]) / arrays["observation_deviation"]
            values = xp.clip(values, -OBSERVATION_CLIP, OBSERVATION_CLIP)
            for index in range(self._depth):
                values = (np.tanh(values) if index else values) @ arrays[f"weight.{index}"] + arrays[f"bias.{index}"]
            return xp.clip(values, -1.0, 1.0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` file under exactly this name. An older file stays whole until the new one is."""
        archive.write(path, "policy", VERSION, {"task": np.frombuffer(self.task.encode(), _BYTE), **self._arrays})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        """Read what `save` or `train` wrote, in this or an earlier release. Nothing in the file is run."""
        with archive.opened(path, "policy", VERSION) as file:
            task = file.read("task", _BYTE, (None,)).tobytes().decode(errors="replace")
            mean = _finite(file, "observation_mean", None)
            deviation = _finite(file, "observation_deviation", len(mean))
            require((deviation > 0).all(), "observation_deviation is not positive")
            layers: list[tuple[Floats, Floats]] = []
            while not layers or f"weight.{len(layers)}" in file.unread:
                weight = _finite(file, f"weight.{len(layers)}", len(layers[-1][1] if layers else mean), None)
                layers.append((weight, _finite(file, f"bias.{len(layers)}", weight.shape[1])))
        return cls(task, mean, deviation, layers)

    def _weights_for(self, observations: Array) -> tuple[Any, dict[str, Array]]:
        if isinstance(observations, np.ndarray):
            return np, self._arrays
        cupy = sys.modules["cupy"]
        if (device := observations.__dlpack_device__()) not in self._on_gpu:
            self._on_gpu[device] = {name: cupy.asarray(array) for name, array in self._arrays.items()}
        return cupy, self._on_gpu[device]


def _is_cupy(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def _finite(file: Archive, name: str, *shape: int | None) -> Floats:
    array = file.read(name, _FLOAT, shape)
    require(array.size and np.isfinite(array).all(), f"{name} is empty or not finite")
    return array
