"""Checks values against annotations, and makes configs of plain data. An error names the whole way to its field."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXError, PhysXTypeError, PhysXValueError

_OR_ONE = "or one number for both bounds"
_SCALARS: dict[Any, tuple[Any, str]] = {
    float: (Real, "a number"),
    int: (Integral, "an integer"),
    bool: (bool | np.bool_, "true or false"),
    str: (str, "a string"),
    NoneType: (NoneType, "none"),
}


def _ordered(bounds: tuple[float, float], name: str) -> None:
    if bounds[0] > bounds[1]:
        raise PhysXValueError(f"{name} must give the lower bound first, not {bounds!r}")


def _not_negative(value: Any, name: str) -> None:
    arguments.numbers(value, name, np.size(value) if np.ndim(value) else 0, least=0)


def _positive(value: Any, name: str) -> None:
    arguments.positive(value, name, np.size(value) if np.ndim(value) else 0)


Positive = Annotated[float, _positive]
NotNegative = Annotated[float, _not_negative]
Fraction = Annotated[float, lambda value, name: arguments.numbers(value, name, least=0, most=1)]
Count = Annotated[int, _positive]
Range = Annotated[tuple[float, float], _ordered]
PositiveRange = Annotated[tuple[float, float], _ordered, _positive]
Interval = Annotated[PositiveRange, _OR_ONE]
Factors = Annotated[tuple[float, float], _ordered, _not_negative]
StepRange = Annotated[tuple[int, int], _ordered, _not_negative, _OR_ONE]


@contextmanager
def named(where: str) -> Iterator[None]:
    """Puts a place in a config, or a file's name, in front of our errors."""
    try:
        yield
    except PhysXError as error:
        raise type(error)(f"{where}: {error}") from error.__cause__


def conformed(value: Any, hint: Any, name: str) -> Any:
    """Return the value as `hint` has it. A hint that is not understood here lets anything pass."""
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        value = (value, value) if _OR_ONE in parts and isinstance(value, Real) else value
        value = conformed(value, parts[0], name)
        for check in filter(callable, parts[1:]):
            check(value, name)
        return value
    if origin in (Union, UnionType):
        hint = next((part for part in parts if _fits(value, part)), hint)
        if hint in parts:
            return conformed(value, hint, name)
    if hint is int and isinstance(value, float) and value.is_integer():  # as 1e7 is
        return int(value)
    if not _fits(value, hint):
        raise PhysXTypeError(f"{name} must be {_words(hint)}, not {value!r}")
    if hint is float:
        return arguments.number(value, name)
    if origin is Literal:
        arguments.choice(value, name, parts)
    elif origin in (tuple, list, Sequence) and parts:
        each = parts if origin is tuple and ... not in parts else len(value) * parts[:1]
        items = (conformed(item, part, f"{name}[{i}]") for i, (item, part) in enumerate(zip(value, each, strict=True)))
        return list(items) if origin is list else tuple(items)
    elif origin in (dict, Mapping) and parts:
        keys = [conformed(key, parts[0], f"a name in {name}") for key in value]
        return {key: conformed(item, parts[1], f"{name}.{key}") for key, item in zip(keys, value.values(), strict=True)}
    elif _is_config(origin):
        if isinstance(value, Mapping):
            return _built(origin, value, name)
        if is_dataclass(value) and not hasattr(value, "__post_init__"):  # otherwise it has checked itself
            return _built(type(value), as_mapping(value), name)
    return value


def conformed_call(function: Any, given: Mapping[str, Any], name: str, skipped: int = 0) -> dict[str, Any]:
    """Return checked keyword arguments for a function or a config, whose first `skipped` come from elsewhere."""
    parameters = list(inspect.signature(function).parameters.values())
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters)
    own = {each.name: each for each in parameters[skipped:] if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}
    prefix = f"{name}." if name else ""
    for key in given:
        if key not in own and not is_open:
            raise PhysXValueError(f"{prefix}{key} is unknown: {suggestion(key, list(own))}")
    for key, parameter in own.items():
        if parameter.default is parameter.empty and key not in given:
            raise PhysXValueError(f"{prefix}{key} is missing")
    try:
        hints = get_type_hints(function, include_extras=True)
    except (NameError, TypeError):  # a user's function may name types that it never imports
        hints = {}
    return {key: conformed(value, hints.get(key, Any), f"{prefix}{key}") for key, value in given.items()}


def as_mapping(cfg: Any) -> dict[str, Any]:
    return {field.name: getattr(cfg, field.name) for field in fields(cfg)}


def suggestion(wrong: object, known: Sequence[str]) -> str:
    if close := get_close_matches(str(wrong), known, 1, 0.7):
        return f"did you mean {close[0]}?"
    return f"there are {', '.join(known) or 'none'}"


def _built(base: type, given: Mapping[str, Any], name: str) -> Any:
    """The key `type` chooses among the subclasses, such as the shapes."""
    given, kinds = dict(given), {kind.__name__: kind for kind in _family(base) if is_dataclass(kind)}
    kinds = {key: kind for key, kind in kinds.items() if not key.startswith("_") and not inspect.isabstract(kind)}
    chosen = given.pop("type", base.__name__)
    if not isinstance(chosen, str) or chosen not in kinds:
        raise PhysXValueError(f"{name}.type must be one of {', '.join(kinds)}, not {chosen!r}")
    values = conformed_call(kinds[chosen], given, name)
    with named(name):
        return kinds[chosen](**values)


def _family(base: type) -> Iterator[type]:
    yield base
    subclasses: list[type] = base.__subclasses__()
    for kind in subclasses:
        yield from _family(kind)


def _is_config(hint: Any) -> bool:
    return isinstance(hint, type) and hint.__name__.endswith("Cfg")


def _fits(value: Any, hint: Any) -> bool:
    """Whether the value is of the right kind, whatever its parts are."""
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated and _OR_ONE in parts and isinstance(value, Real):
        return True
    if origin in (Annotated, Union, UnionType):
        return any(_fits(value, part) for part in (parts[:1] if origin is Annotated else parts))
    if origin is Literal:
        return any(type(value) is type(part) for part in parts)
    if origin in _SCALARS:
        return isinstance(value, _SCALARS[origin][0]) and (origin is bool or not isinstance(value, bool))
    if origin in (tuple, list, Sequence):
        is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
        return is_list and (origin is not tuple or not parts or ... in parts or len(value) == len(parts))
    if origin in (dict, Mapping):
        return isinstance(value, Mapping)
    if origin is Callable:
        return callable(value)
    if not _is_config(origin):
        return True
    if isinstance(value, Mapping):  # in a union, the key `type` chooses
        return "type" not in value or any(value["type"] == kind.__name__ for kind in _family(origin))
    return isinstance(value, origin)


def _words(hint: Any) -> str:
    origin, parts = get_origin(hint) or hint, get_args(hint)
    if origin in (Annotated, Union, UnionType):
        return " or ".join(dict.fromkeys(map(_words, parts[:1] if origin is Annotated else parts)))
    if origin is Literal:
        return " or ".join(map(repr, parts))
    if origin in (tuple, list, Sequence):
        return f"a list of {len(parts)}" if origin is tuple and parts and ... not in parts else "a list"
    if _is_config(origin):
        kinds = [kind for kind in _family(origin) if is_dataclass(kind) and not inspect.isabstract(kind)]
        return " or ".join(dict.fromkeys(kind.__name__ for kind in kinds if not kind.__name__.startswith("_")))
    return {dict: "a mapping", Mapping: "a mapping", Callable: "a function"}.get(origin) or _SCALARS[origin][1]
