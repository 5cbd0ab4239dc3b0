"""Checks an authored value against its row of the attribute table, and converts it to plain Python."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Gf, Vt

from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.usd.stage.attributes import Attribute

FLOAT32_MAX = 3.4028235e38

_LIMIT = re.compile(":max|Limit$|:low$")
_VECTORS = (Gf.Vec3f, Gf.Vec3d, Gf.Vec3h, Gf.Vec3i)
_QUATERNIONS = (Gf.Quatf, Gf.Quatd, Gf.Quath)
_TYPE_NAMES = {bool: "a bool", int: "an integer", float: "a number", str: "a token", list: "a relationship"}


def plain(value: Any) -> Any:
    """Vectors and quaternions as tuples, the latter xyzw; anything else as it is."""
    if isinstance(value, _VECTORS):
        return value[0], value[1], value[2]  # ten times quicker than iterating
    if isinstance(value, _QUATERNIONS):
        return *plain(value.imaginary), value.real
    return value


def checked(path: str, attribute: Attribute, value: Any) -> Any:
    """A plain `value` in the type of the attribute's default, which also stands in for an unset one."""
    default = attribute.default
    kind = type(default)
    if kind is float and isinstance(value, int | float):
        is_upper_limit = default == math.inf and attribute.least == -math.inf  # below the lower one, it locks an axis
        if value == -math.inf and not is_upper_limit:
            return default
        _check_range(path, attribute, value)
        return float(value)
    if kind is int and isinstance(value, int):
        _check_range(path, attribute, value)
        return int(value)
    if attribute.is_array and isinstance(value, Vt.DoubleArray | Vt.FloatArray):
        value = (*value, *(0.0,) * len(default))[: len(default)]
    if kind is tuple and isinstance(value, tuple) and len(value) == len(default):
        if value != default:
            for component in value:
                _check_range(path, attribute, component)
        return value
    if kind is bool and isinstance(value, int):
        return bool(value)
    if kind in (str, list) and isinstance(value, kind):
        return value
    expected = _TYPE_NAMES.get(kind) or ("a vector" if len(default) == 3 else "a quaternion")
    expected = "an array of numbers" if attribute.is_array else expected
    raise PhysXTypeError(f"{path}: {attribute.name} must be {expected}, not {type(value).__name__}")


def checked_array(path: str, name: str, value: Any, width: int | None) -> NDArray[Any]:
    """Rows of `width` finite numbers, quaternions as xyzw; or integers if there is no width. Empty if unset."""
    array = np.asarray([] if value is None else value)
    shape, kinds, items = (
        ((width,), "f", "vectors" if width == 3 else "quaternions") if width else ((), "iu", "integers")
    )
    if array.size and (array.ndim == 0 or array.shape[1:] != shape or array.dtype.kind not in kinds):
        raise PhysXTypeError(f"{path}: {name} must be an array of {items}, not {type(value).__name__}")
    array = array.astype(float if width else np.intp).reshape(-1, *shape)
    if width and not (np.abs(array) <= FLOAT32_MAX).all():
        raise PhysXValueError(f"{path}: {name} must be finite")
    return array


def checked_token(path: str, name: str, value: Any, allowed: Sequence[str]) -> str:
    if value not in allowed:
        raise PhysXValueError(f"{path}: {name} must be one of {', '.join(allowed)}, not {value!r}")
    return str(value)


def _check_range(path: str, attribute: Attribute, number: float) -> None:
    if attribute.least <= number <= attribute.greatest:
        # Infinity lifts a limit, and means nothing anywhere else.
        if abs(number) <= FLOAT32_MAX or attribute.default == math.inf or _LIMIT.search(attribute.name):
            return
        rule = "finite"
    elif math.isnan(number):
        rule = "a number"
    else:
        rule = f"at least {attribute.least:g}" if number < attribute.least else f"at most {attribute.greatest:g}"
    raise PhysXValueError(f"{path}: {attribute.name} must be {rule}, not {number:g}")
