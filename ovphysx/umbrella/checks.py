"""Checks of the interfaces' arguments, so that a caller's mistake is not laid at an engine's door."""

import math
from collections.abc import Callable, Iterable
from typing import Any, cast

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.umbrella.types import Float3, Float4


def float3(values: Iterable[float]) -> Float3:
    x, y, z = map(float, values)
    return x, y, z


def vector(value: Any, name: str) -> Float3:
    return float3(_numbers(value, name, 3))


def direction(value: Any, name: str) -> Float3:
    return float3(_normalized(_numbers(value, name, 3), name))


def rotation(value: Any, name: str) -> Float4:
    return cast(Float4, tuple(_normalized(_numbers(value, name, 4), name)))


def extent(value: Any, name: str) -> Float3:
    return float3(arguments.length(size, name) for size in _numbers(value, name, 3))


def flag(value: Any, name: str) -> bool:
    """0 and 1 pass too, as they do in `omni.physics.core`."""
    return bool(value) if type(value) is int and value in (0, 1) else arguments.flag(value, name)


def callback(value: Any, name: str) -> Callable[..., object]:
    if not callable(value):
        raise PhysXTypeError(f"{name} must be callable, not {value!r}")
    return cast(Callable[..., object], value)


def _numbers(value: Any, name: str, length: int) -> list[float]:
    try:
        items = list(value)
    except TypeError:
        items = []
    if len(items) != length:
        raise PhysXValueError(f"{name} must be {length} numbers, not {value!r}")
    return [arguments.number(item, f"{name}[{index}]") for index, item in enumerate(items)]


def _normalized(numbers: list[float], name: str) -> list[float]:
    if not (size := math.hypot(*numbers)):
        raise PhysXValueError(f"{name} must not be zero")
    return [number / size for number in numbers]
