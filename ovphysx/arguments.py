"""Checks of the public API's arguments. Each returns the value in the form that the layers below take."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from ovphysx.description import Floats
from ovphysx.limits import WORLDS
from ovphysx.model.table import Column
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXIndexError, PhysXTypeError, PhysXValueError
from ovphysx.tensors.storage import Array, Memory
from ovphysx.tensors.types import TensorType

_ENDLESS = 1e30
_STEP_RANGE = (1e-9, 1e3)  # s


def number(value: Any, name: str) -> float:
    if type(value) is not float:
        if isinstance(value, bool | np.bool_) or not hasattr(value, "__float__"):
            raise PhysXTypeError(f"{name} must be a number, not {value!r}")
        try:
            value = float(value)
        except (TypeError, ValueError, RuntimeError, OverflowError) as error:
            raise PhysXTypeError(f"{name} must be one number: {error}") from error
    if not math.isfinite(value):
        raise PhysXValueError(f"{name} must be finite, not {value}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise PhysXTypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def step_size(dt: Any) -> float:
    seconds = number(dt, "the step size dt")
    if seconds and not _STEP_RANGE[0] <= seconds <= _STEP_RANGE[1]:
        raise PhysXValueError(
            f"the step size dt must be 0, or {_STEP_RANGE[0]:g} to {_STEP_RANGE[1]:g} seconds, not {dt}"
        )
    return seconds


def count(value: Any, name: str, limit: float = 2**31) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise PhysXTypeError(f"{name} must be an integer, not {value!r}")
    if not 0 <= int(value) < limit:
        raise PhysXValueError(f"{name} must be at least 0 and below {limit}, not {value}")
    return int(value)


def tensor_type(value: Any) -> TensorType:
    try:
        return TensorType(value)
    except ValueError as error:
        raise PhysXValueError(f"tensor_type must be a TensorType, not {value!r}") from error


def placements(transforms: Any, targets: int, memory: Memory) -> Floats:
    places = _floats(transforms, memory, "parent_transforms")
    if places.shape != (targets, 7) and (targets or places.size):
        raise PhysXValueError(f"parent_transforms has shape {places.shape}, but {targets} targets need ({targets}, 7)")
    places = places.reshape(targets, 7)
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(places[:, 3:], axis=1, keepdims=True)
        broken = ~np.isfinite(places.astype(np.float32)).all(axis=1) | (lengths[:, 0] == 0)
    if broken.any():
        row = broken.argmax()
        raise PhysXValueError(f"parent_transforms[{row}] is not a position and a quaternion: {places[row].tolist()}")
    places[:, 3:] /= lengths
    return places


def world_ids(env_ids: Any, targets: int, memory: Memory) -> Column:
    ids = foreign.to_host(env_ids, memory, "env_ids")
    if ids.shape != (targets,) or (targets and ids.dtype.kind not in "iu"):
        raise PhysXValueError(f"env_ids must be {targets} integers, one for each target, not {ids.dtype} {ids.shape}")
    if (outside := (ids < 0) | (ids >= WORLDS.most)).any():
        raise PhysXValueError(f"env_ids holds {ids[outside][0]}, which is outside 0 to {WORLDS.most - 1}")
    return ids.astype(np.int64)


def world_mask(worlds: Any, count: int, memory: Memory, name: str = "worlds") -> tuple[Array, Array | None]:
    """From a bool mask or from indices. For indices on a GPU, also whether any was out of range."""
    picked = foreign.as_input(worlds, memory, name)
    if picked.dtype == bool:
        return foreign.row_mask(picked, count, memory, name), None
    return foreign.mask_of_indices(picked, count, memory, name)


def world_list(worlds: Any, world_count: int) -> list[int]:
    """At least one world, in order and each once."""
    worlds = worlds.tolist() if hasattr(worlds, "tolist") else worlds
    if isinstance(worlds, str | bytes) or not isinstance(worlds, Iterable):
        raise PhysXTypeError(f"worlds must be a list of world indices, not {worlds!r}")
    chosen = sorted({count(world, "an entry of worlds") for world in worlds})
    if not chosen:
        raise PhysXValueError("worlds must name at least one world")
    if chosen[-1] >= world_count:
        raise PhysXIndexError(f"worlds holds {chosen[-1]}, but the scene has only {world_count}")
    return chosen


def length(value: Any, name: str) -> float:
    """Infinity becomes a length that nothing reaches."""
    size = math.inf if isinstance(value, float | np.floating) and value == math.inf else number(value, name)
    if size < 0:
        raise PhysXValueError(f"{name} must not be negative, but is {size}")
    return min(size, _ENDLESS)


def unit_vector(value: Any, name: str, memory: Memory, length: int = 3) -> Floats:
    numbers = vector(value, name, memory, length)
    if not (size := math.hypot(*numbers)):
        raise PhysXValueError(f"{name} must not be zero")
    return numbers / size


def vector(value: Any, name: str, memory: Memory, length: int = 3) -> Floats:
    numbers = _floats(value, memory, name)
    if numbers.shape != (length,) or not (np.abs(numbers) <= np.finfo(np.float32).max).all():
        raise PhysXValueError(f"{name} must be {length} finite numbers, not {value!r}")
    return numbers


def _floats(tensor: Any, memory: Memory, name: str) -> Floats:
    with np.errstate(invalid="ignore"):  # a signalling NaN is refused like any other
        return foreign.to_host(tensor, memory, name).astype(float)
