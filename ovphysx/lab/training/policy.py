"""A trained policy, and its file."""

import json
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from ovphysx.kernels.gpu.streams import on_card
from ovphysx.lab.arenas import Array
from ovphysx.lab.training.cfg import Activation
from ovphysx.runtime.states import archive
from ovphysx.runtime.states.archive import Archive, require
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError

VERSION = 2
OBSERVATION_CLIP = 5.0  # in standard deviations; part of the format
_BYTE, _FLOAT = np.dtype("u1"), np.dtype("f4")
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
    "elu": lambda values: np.maximum(values, np.expm1(np.minimum(values, 0))),
}

Floats = NDArray[np.float32]
Inputs = Mapping[str, tuple[tuple[int, ...], str]]


class Policy:
    """A trained deterministic policy. `train` and `Policy.load` return one, and it runs without PyTorch."""

    def __init__(
        self,
        task: str,
        mean: Floats,
        deviation: Floats,
        layers: Sequence[tuple[Floats, Floats]],
        activation: Activation = "tanh",
        action_range: tuple[Any, Any] = (-1.0, 1.0),
        inputs: Inputs | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.task = task
        """The id of the environment that it was trained on, or else the name of its class or its file."""
        self.observation_size, self.action_size = len(mean), len(layers[-1][1])
        self.inputs: Inputs = dict(inputs or {})
        """The shape and the dtype of each key that it takes of a dict of observations. Empty for one vector."""
        self.metadata: dict[str, Any] = dict(metadata or {})
        """Plain data: the task's `arguments`, and as `description` what its `describe` gave."""
        self._depth, self._activation = len(layers), activation
        low, high = (np.full(self.action_size, bound, np.float32) for bound in action_range)
        self._arrays = {"observation_mean": mean, "observation_deviation": deviation}
        self._arrays |= {"action_low": low, "action_high": high}
        for index, (weight, bias) in enumerate(layers):
            self._arrays |= {f"weight.{index}": weight, f"bias.{index}": bias}
        self._on_gpu: dict[tuple[int, int], dict[str, Array]] = {}

    def __repr__(self) -> str:
        return f"<Policy for {self.task}: {self.observation_size} observations, {self.action_size} actions>"

    def __call__(self, observations: Array) -> Array:
        """Return [..., action_size] actions, within their range, for NumPy or CuPy observations from the environment.

        In place of a dict it also takes its only input, or its `inputs` flattened and side by side.
        """
        parts = self._parts_of(observations)
        # CuPy computes on the current card.
        with on_card(sys.modules["cupy"], parts[0].device.id) if _is_cupy(parts[0]) else nullcontext():
            xp, arrays = self._weights_for(parts[0])
            values = xp.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]
            values = (values - arrays["observation_mean"]) / arrays["observation_deviation"]
            values = xp.clip(values, -OBSERVATION_CLIP, OBSERVATION_CLIP)
            for index in range(self._depth):
                values = _ACTIVATIONS[self._activation](values) if index else values
                values = values @ arrays[f"weight.{index}"] + arrays[f"bias.{index}"]
            return xp.minimum(xp.maximum(values, arrays["action_low"]), arrays["action_high"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` file under exactly this name. An older file stays whole until the new one is."""
        header = {"activation": self._activation, "inputs": self.inputs, "metadata": self.metadata}
        texts = {"task": np.frombuffer(self.task.encode(), _BYTE), "header": json_bytes(header)}
        archive.write(path, "policy", VERSION, texts | self._arrays)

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
            more = _added_in_version_2(file, len(mean), len(layers[-1][1])) if file.version > 1 else {}
        return cls(task, mean, deviation, layers, **more)

    def _parts_of(self, observations: Array) -> list[Array]:
        """Each of shape [..., n]."""
        given: dict[str, tuple[Array, tuple[int, ...]]] = {"observations": (observations, (self.observation_size,))}
        if isinstance(observations, Mapping) and self.inputs:
            if missing := self.inputs.keys() - observations.keys():
                raise PhysXValueError(f"observations lacks {min(missing)!r}, which this policy takes")
            given = {f"observations[{key!r}]": (observations[key], it[0]) for key, it in self.inputs.items()}
        elif len(self.inputs) == 1:
            given = {"observations": (observations, next(iter(self.inputs.values()))[0])}
        for name, (values, shape) in given.items():
            if not (isinstance(values, np.ndarray) or _is_cupy(values)):
                raise PhysXTypeError(f"{name} must be a NumPy or CuPy array, not a {type(values).__name__}")
            if values.shape[-len(shape) :] != shape:
                wanted = " x ".join(map(str, shape))
                raise PhysXValueError(f"{name} has shape {values.shape}, but this policy takes {wanted} in a row")
        return [values.reshape(*values.shape[: -len(shape)], math.prod(shape)) for values, shape in given.values()]

    def _weights_for(self, observations: Array) -> tuple[Any, dict[str, Array]]:
        if isinstance(observations, np.ndarray):
            return np, self._arrays
        cupy = sys.modules["cupy"]
        if (device := observations.__dlpack_device__()) not in self._on_gpu:
            self._on_gpu[device] = {name: cupy.asarray(array) for name, array in self._arrays.items()}
        return cupy, self._on_gpu[device]


def json_bytes(data: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(data).encode(), _BYTE)


def read_json(file: Archive, name: str, **kinds: type) -> dict[str, Any]:
    """An object with these members."""
    try:
        data = json.loads(file.read(name, _BYTE, (None,)).tobytes())
    except (ValueError, RecursionError):
        data = None
    require(isinstance(data, dict), f"its {name} is no JSON object")
    for key, kind in kinds.items():
        require(isinstance(data.get(key), kind), f"its {name} lacks {key}")
    return dict(data)


def _added_in_version_2(file: Archive, observations: int, actions: int) -> dict[str, Any]:
    header = read_json(file, "header", activation=str, inputs=dict, metadata=dict)
    require(header["activation"] in get_args(Activation), f"there is no activation {header['activation']!r}")
    inputs = {}
    for name, spec in header["inputs"].items():
        match spec:
            case [[*shape], "float32" | "uint8" as dtype] if shape and all(type(n) is int and n > 0 for n in shape):
                inputs[name] = tuple(shape), dtype
    size = sum(math.prod(shape) for shape, _ in inputs.values())
    require(len(inputs) == len(header["inputs"]) and size in (0, observations), "its inputs do not fit its layers")
    low, high = (file.read(f"action_{end}", _FLOAT, (actions,)) for end in ("low", "high"))
    require((low <= high).all(), "action_low is not below action_high")
    return {
        "activation": header["activation"],
        "action_range": (low, high),
        "inputs": inputs,
        "metadata": header["metadata"],
    }


def _is_cupy(array: object) -> bool:
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def _finite(file: Archive, name: str, *shape: int | None) -> Floats:
    array = file.read(name, _FLOAT, shape)
    require(array.size and np.isfinite(array).all(), f"{name} is empty or not finite")
    return array
