"""The solvers' options as users give them, on a stage or in a config, checked against their declarations."""

from collections.abc import Iterator, Mapping
from numbers import Integral, Real

import numpy as np

from ovphysx.description import OptionValue
from ovphysx.kernels.solvers import Option, Solver, all_solvers
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError

_GREATEST = float(np.finfo(np.float32).max)


class FrozenOptions(Mapping[str, OptionValue]):
    """Unlike a dict it has a hash, and stays as it was checked. Unlike a `MappingProxyType` it can be pickled."""

    def __init__(self, values: Mapping[str, OptionValue]) -> None:
        self._values = dict(values)

    def __getitem__(self, name: str) -> OptionValue:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __repr__(self) -> str:
        return repr(self._values)


def solvers_by_schema() -> dict[str, str]:
    """The name of the solver that each API schema asks for."""
    return {solver.schema: solver.name for solver in all_solvers() if solver.schema}


def all_options() -> list[Option]:
    return [option for solver in all_solvers() for option in solver.options]


def checked_option(option: Option, value: object, subject: str) -> OptionValue:
    """Returns the value in the type of the option's default. `subject` begins an error's message."""
    is_bool = isinstance(value, bool | np.bool_)
    if isinstance(option.default, bool):
        if is_bool or (isinstance(value, Integral) and value in (0, 1)):
            return bool(value)
        raise PhysXTypeError(f"{subject} must be a bool, not {value!r}")
    if isinstance(option.default, str):
        if isinstance(value, str) and value in option.tokens:
            return str(value)
        error = PhysXValueError if isinstance(value, str) else PhysXTypeError
        raise error(f"{subject} must be one of {', '.join(option.tokens)}, not {value!r}")
    if is_bool or not isinstance(value, Real):
        raise PhysXTypeError(f"{subject} must be a number, not {value!r}")
    if value < -_GREATEST or not value <= _GREATEST:
        raise PhysXValueError(f"{subject} must be finite, not {value}")
    # A stage holds a bound as the nearest float32, which may lie on either side of it.
    number, least, greatest = np.array([float(value), option.least, option.greatest], np.float32)
    if not least <= number <= greatest:
        rule = f"at least {option.least:g}" if number < least else f"at most {option.greatest:g}"
        raise PhysXValueError(f"{subject} must be {rule}, not {number!s}")
    return float(value)


def checked_options(given: object, solver: Solver | None) -> FrozenOptions:
    """Checks values by their options' names. While no solver is chosen, they may be any solver's."""
    if not isinstance(given, Mapping):
        raise PhysXTypeError(f"solver_options must be None or a mapping from names to values, not {given!r}")
    known = {option.name: option for option in (solver.options if solver else all_options())}
    for name in given:
        if name not in known:
            owner = f"the solver {solver.name!r} has no" if solver else "no solver has the"
            raise PhysXValueError(f"solver_options: {owner} option {name!r}; there are {', '.join(known) or 'none'}")
    return FrozenOptions({key: checked_option(known[key], it, f"solver_options: {key}") for key, it in given.items()})
