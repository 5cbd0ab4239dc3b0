"""Checks of a write from the host. The kernels skip and flag the same values where the host never sees them."""

import math
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .addressing import Lock, Rows
from .errors import PhysXValueError
from .selection import Mask, Selection
from .validity import Rule


def check_rules(
    name: str, rows: Rows, selection: Selection, rules: tuple[Rule, ...], values: NDArray[Any], picked: Mask | None
) -> None:
    """The rules see a list of items: a body's or a robot's, or one link's, shape's or degree of freedom's."""
    chosen = slice(None) if picked is None else np.flatnonzero(picked)
    given, checked = values[chosen], None if selection.padding is None else ~selection.padding[chosen]
    axes = given.shape[: selection.index.ndim]
    items = given.reshape(math.prod(axes), *values.shape[len(axes) :]) if checked is None else given[checked]
    for rule in rules:
        if not (holds := rule.holds(items)).all():
            item = np.argwhere(~holds)[0, 0]
            row, *column = np.unravel_index(item if checked is None else np.flatnonzero(checked)[item], axes)
            _refuse(name, rows, (np.intp(np.arange(len(values))[chosen].item(row)), *column), rule.demand, values)


def check_lock(
    name: str, rows: Rows, lock: Lock, held: NDArray[Any], values: NDArray[Any], picked: Mask | None
) -> None:
    differs = (values != held) & ((values == values) | (held == held))
    changed = differs.reshape(len(values), -1).any(axis=1) & lock.rows
    if picked is not None:
        changed &= picked
    if changed.any():
        _refuse(name, rows, (changed.argmax(),), lock.reason, values)


def _refuse(name: str, rows: Rows, place: tuple[np.intp, ...], demand: str, values: NDArray[Any]) -> NoReturn:
    where = ", column ".join(map(str, place))
    raise PhysXValueError(f"{name} of {rows.paths[place[0]]} (row {where}) {demand}: got {values[place].tolist()}")
