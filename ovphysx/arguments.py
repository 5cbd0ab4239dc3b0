"""Checks of the public API's arguments. There is one for each kind, and it takes the value and its name.

Each returns the value in the form that the layers below take. `fields` applies one to the fields of a config.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import is_dataclass
from enum import Enum
from numbers import Integral
from typing import Any, TypeVar, cast

import numpy as np

from ovphysx.description import Floats
from ovphysx.limits import WORLDS
from ovphysx.model.table import Column
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXIndexError, PhysXTypeError, PhysXValueError
from ovphysx.tensors.storage import Array, Memory

_Member = TypeVar("_Member", bound=Enum)
_ENDLESS = 1e30
_STEP_RANGE = (1e-9, 1e3)  # s


def fields(cfg: object, check: Callable[..., object], *names: str, **options: Any) -> None:
    """Check attributes under the name "Class.field". A dataclass may hold None where that is the default."""
    for name in names:
        value = getattr(cfg, name)
        if value is not None or not is_dataclass(cfg) or getattr(type(cfg), name, 0) is not None:
            check(value, f"{type(cfg).__name__}.{name}", **options)


def instance(value: Any, name: str, of: Any, text: str) -> None:
    if not isinstance(value, of):
        raise PhysXTypeError(f"{name} must be {text}, not {value!r}")


def callback(value: Any, name: str) -> Callable[..., Any]:
    instance(value, name, Callable, "callable")
    return cast(Callable[..., Any], value)


def choice(value: Any, name: str, among: Collection[object]) -> None:
    if value not in among:
        raise PhysXValueError(f"{name} must be one of {', '.join(map(repr, among))}, not {value!r}")


def member(value: Any, name: str, of: type[_Member]) -> _Member:
    try:
        return of(value)
    except ValueError:
        raise PhysXValueError(f"{name} must be a {of.__name__}, not {value!r}") from None


def identifier(value: Any, name: str) -> None:
    if not (isinstance(value, str) and value.isidentifier()):
        raise PhysXValueError(f"{name} must be a name of letters, digits and _, not {value!r}")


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


def numbers(
    value: Any, name: str, length: int = 0, least: float = -math.inf, most: float = math.inf, nonzero: bool = False
) -> None:
    """Check a plain number, or `length` of them, that a config stores as it is. `nonzero` refuses all zeros."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "iuf" or array.shape != ((length,) if length else ()) or not np.isfinite(array).all():
        wanted = f"{length} finite numbers" if length else "a finite number"
        raise PhysXValueError(f"{name} must be {wanted}, not {value!r}")
    if array.min() < least or array.max() > most:
        bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise PhysXValueError(f"{name} must be {bounds}, not {value!r}")
    if nonzero and not array.any():
        raise PhysXValueError(f"{name} must not be zero")


def positive(value: Any, name: str, length: int = 0) -> None:
    numbers(value, name, length)
    if np.min(value) <= 0:
        raise PhysXValueError(f"{name} must be greater than 0, not {value!r}")


def per_joint(value: Any, name: str, least: float = -math.inf) -> None:
    """Check a number, or a mapping to numbers."""
    for each in value.values() if isinstance(value, Mapping) else (value,):
        numbers(each, name, least=least)


def flag(value: Any, name: str, or_bit: bool = False) -> bool:
    """With `or_bit`, 0 and 1 pass too, as they do in the libraries that the lab and the umbrella follow."""
    if not (or_bit and isinstance(value, int | np.integer) and value in (0, 1)):
        instance(value, name, (bool, np.bool_), "True or False")
    return bool(value)


def step_size(dt: Any) -> float:
    seconds = number(dt, "the step size dt")
    if seconds and not _STEP_RANGE[0] <= seconds <= _STEP_RANGE[1]:
        raise PhysXValueError(
            f"the step size dt must be 0, or {_STEP_RANGE[0]:g} to {_STEP_RANGE[1]:g} seconds, not {dt}"
        )
    return seconds


def count(value: Any, name: str, limit: float = 2**31, least: int = 0) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise PhysXTypeError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) < limit:
        below = f" and below {limit}" if limit < math.inf else ""
        raise PhysXValueError(f"{name} must be at least {least}{below}, not {value}")
    return int(value)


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
    """Return a mask from a mask or from indices, and for indices on a GPU also whether any was out of range."""
    picked = foreign.as_input(worlds, memory, name)
    if picked.dtype == bool:
        return foreign.row_mask(picked, count, memory, name), None
    return foreign.mask_of_indices(picked, count, memory, name)


def world_list(worlds: Any, world_count: int) -> list[int]:
    """Return at least one world, sorted and without repeats."""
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
    """Check a distance. Infinity is allowed, and becomes a huge finite one."""
    size = math.inf if isinstance(value, float | np.floating) and value == math.inf else number(value, name)
    if size < 0:
        raise PhysXValueError(f"{name} must not be negative, but is {size}")
    return min(size, _ENDLESS)


def unit_vector(value: Any, name: str, memory: Memory | None = None, length: int = 3) -> Floats:
    array = vector(value, name, memory, length)
    if not (size := math.hypot(*array)):
        raise PhysXValueError(f"{name} must not be zero")
    return array / size


def vector(value: Any, name: str, memory: Memory | None = None, length: int = 3) -> Floats:
    """Convert a tensor, which may be on the device of `memory`. Without `memory`, convert any iterable of numbers."""
    if memory is None:
        try:
            items = list(value)
        except TypeError:
            items = []
        if len(items) != length:
            raise PhysXValueError(f"{name} must be {length} numbers, not {value!r}")
        return np.array([number(item, f"{name}[{index}]") for index, item in enumerate(items)])
    array = _floats(value, memory, name)
    if array.shape != (length,) or not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise PhysXValueError(f"{name} must be {length} finite numbers, not {value!r}")
    return array


def _floats(tensor: Any, memory: Memory, name: str) -> Floats:
    with np.errstate(invalid="ignore"):  # a signalling NaN is refused like any other
        return foreign.to_host(tensor, memory, name).astype(float)
