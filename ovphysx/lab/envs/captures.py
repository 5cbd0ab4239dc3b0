"""Snapshots of a `TaskEnv` as dicts of host arrays. Checkpoints store them, so their keys are part of that format."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import PhysXError, State
from ovphysx.lab.arenas import Array
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError


def captured(env: Any) -> dict[str, NDArray[Any]]:
    arrays = {f"task.{name}": value for name, value in vars(env).items() if isinstance(value, env.xp.ndarray)}
    on_host = {name: np.array(env._memory.to_host(value)) for name, value in (arrays | _buffers(env)).items()}
    return on_host | {"physics": packed(env.sim.physx.capture_state())}


def restore(env: Any, capture: Mapping[str, NDArray[Any]]) -> None:
    if not isinstance(capture, Mapping) or not {"physics", "task.actions"} <= capture.keys():
        raise PhysXTypeError("restore() takes the dict that capture() gave")
    ours = _buffers(env)
    for name, value in ({"task.actions": env.actions} | ours).items():
        if (shape := capture.get(name, value).shape) != value.shape:
            part = name.partition(".")[2]
            raise PhysXValueError(f"the capture's {part} have shape {shape}, but ours have {value.shape}")
    before = env._declared
    try:
        env._remember_declared()
        env.sim.physx.restore_state(unpacked(capture["physics"]))
    except PhysXError:
        env._declared = before
        raise
    for name in ours.keys() - capture.keys():
        ours[name][...] = 0
    for name, value in capture.items():
        kind, _, own = name.partition(".")
        if kind == "task":
            setattr(env, own, env.xp.asarray(np.array(value)))
        elif kind in ("buffer", "lasting"):
            env.buffer(own, value.shape[1:], value.dtype, lasts=kind == "lasting")[...] = env.xp.asarray(value)


def _buffers(env: Any) -> dict[str, Array]:
    return {f"{'lasting' if key in env._lasting_buffers else 'buffer'}.{key}": it for key, it in env._buffers.items()}


def packed(state: State) -> NDArray[np.uint8]:
    """Serialise a state as the bytes of its file, which can be pickled and keep that format's version and checks."""
    with tempfile.TemporaryDirectory() as folder:
        state.save(path := Path(folder, "physics"))
        return np.fromfile(path, np.uint8)


def unpacked(data: NDArray[np.uint8]) -> State:
    with tempfile.TemporaryDirectory() as folder:
        data.tofile(path := Path(folder, "physics"))
        return State.load(path)
