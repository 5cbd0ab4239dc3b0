"""Checks of the values in configs. Each names the config and its field."""

import math
from collections.abc import Mapping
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


def amounts(cfg: object, *fields: str, least: float = 0, most: float = math.inf, length: int = 0) -> None:
    """Each is None, or a number in this range, `length` of them, or a mapping to such."""
    for field in fields:
        given = getattr(cfg, field)
        for value in () if given is None else given.values() if isinstance(given, Mapping) else (given,):
            numbers = _numbers(cfg, field, value, (length,) if length else ())
            if numbers.min() < least or numbers.max() > most:
                bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
                raise PhysXValueError(f"{_name(cfg, field)} must be {bounds}, not {value!r}")


def sizes(cfg: object, *fields: str, length: int = 0) -> None:
    """As `amounts`, but above zero."""
    amounts(cfg, *fields, length=length)
    for field in fields:
        if (value := getattr(cfg, field)) is not None and not np.all(value):
            raise PhysXValueError(f"{_name(cfg, field)} must be greater than 0, not {value!r}")


def length(cfg: object, *fields: str) -> None:
    """One number above zero, and not None."""
    for field in fields:
        _numbers(cfg, field, getattr(cfg, field), ())
    sizes(cfg, *fields)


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
