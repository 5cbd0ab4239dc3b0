"""Checks of the values in configs. Each names the config and its field."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError


def _name(cfg: object, field: str) -> str:
    return f"{type(cfg).__name__}.{field}"


def _numbers(cfg: object, field: str, value: Any, shape: tuple[int, ...]) -> Any:
    try:
        numbers = np.asarray(value)
    except ValueError:
        numbers = np.asarray(None)
    if numbers.dtype.kind not in "iuf" or numbers.shape != shape or not np.isfinite(numbers).all():
        wanted = f"{shape[0]} finite numbers" if shape else "a finite number"
        raise PhysXValueError(f"{_name(cfg, field)} must be {wanted}, not {value!r}")
    return numbers


def _given(cfg: object, fields: Iterable[str]) -> list[tuple[str, Any]]:
    """Without those that are None, as one may be only if that is its default."""
    values = ((field, getattr(cfg, field)) for field in fields)
    return [(field, value) for field, value in values if value is not None or getattr(type(cfg), field, 0) is not None]


def _in_range(cfg: object, field: str, value: Any, least: float, most: float, length: int = 0) -> None:
    numbers = _numbers(cfg, field, value, (length,) if length else ())
    if numbers.min() < least or numbers.max() > most:
        bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise PhysXValueError(f"{_name(cfg, field)} must be {bounds}, not {value!r}")


def amounts(cfg: object, *fields: str, least: float = 0, most: float = math.inf, length: int = 0) -> None:
    """Each is a number in this range, or `length` of them."""
    for field, value in _given(cfg, fields):
        _in_range(cfg, field, value, least, most, length)


def per_joint(cfg: object, *fields: str, least: float = 0) -> None:
    """Each is a number, or a mapping to numbers."""
    for field, given in _given(cfg, fields):
        for value in given.values() if isinstance(given, Mapping) else (given,):
            _in_range(cfg, field, value, least, math.inf)


def sizes(cfg: object, *fields: str, length: int = 0) -> None:
    """As `amounts`, but above zero."""
    amounts(cfg, *fields, length=length)
    for field, value in _given(cfg, fields):
        if not np.all(value):
            raise PhysXValueError(f"{_name(cfg, field)} must be greater than 0, not {value!r}")


def flags(cfg: object, *fields: str) -> None:
    """0 and 1 pass too."""
    for field, value in _given(cfg, fields):
        if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
            raise PhysXTypeError(f"{_name(cfg, field)} must be True or False, not {value!r}")


def vector(cfg: object, field: str, length: int = 3, *, nonzero: bool = False) -> None:
    if not _numbers(cfg, field, getattr(cfg, field), (length,)).any() and nonzero:
        raise PhysXValueError(f"{_name(cfg, field)} must not be zero")


def count(cfg: object, *fields: str) -> None:
    for field in fields:
        value = getattr(cfg, field)
        if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
            raise PhysXValueError(f"{_name(cfg, field)} must be an integer of at least 1, not {value!r}")


def choice(cfg: object, field: str, *choices: object) -> None:
    if (value := getattr(cfg, field)) not in choices:
        raise PhysXValueError(f"{_name(cfg, field)} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def kind(cfg: object, field: str, wanted: Any, text: str) -> None:
    if not isinstance(value := getattr(cfg, field), wanted):
        raise PhysXTypeError(f"{_name(cfg, field)} must be {text}, not {value!r}")


def uid(cfg: Any) -> None:
    if not (isinstance(cfg.uid, str) and cfg.uid.isidentifier()):
        raise PhysXValueError(f"{_name(cfg, 'uid')} must be a name of letters, digits and _, not {cfg.uid!r}")
