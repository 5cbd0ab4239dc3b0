"""Ways past a binding's `read` and `write`: as copies of bytes for native code to repeat, and for a few rows."""

from typing import NamedTuple

import numpy as np

from . import refusals, validity
from .binding import TensorBinding
from .errors import PhysXTypeError, PhysXValueError
from .guard import Guard
from .selection import Indices, Selection
from .storage import Array
from .types import MASS_PROPERTIES

_ANY = float(np.finfo(np.float32).min)
# For each rule, a value from which on every finite number satisfies it.
_LEAST = {
    validity.FINITE: _ANY,
    validity.ROTATION: _ANY,
    validity.NOT_NEGATIVE: 0.0,
    validity.BOUND: 0.0,
    validity.POSITIVE: 1e-20,
}


class Transfer(NamedTuple):
    runs: list[list[int]]  # of bytes: the address, the offset in the compact tensor, and how many
    size: int  # of the tensor, in bytes
    is_padded: bool
    is_screened: bool = False  # a write must be finite and no less than `least`, or else the binding has to judge it
    has_poses: bool = False  # whose quaternions must not be near zero either
    least: float = _ANY


class Write(NamedTuple):
    values: Transfer
    marks: Selection | None  # which get ones
    watch: int


def check_use(binding: TensorBinding, guard: Guard, name: str, writes: bool) -> None:
    """Refuse what no values could make right. `guard` is that of the scene that the binding must belong to."""
    if not isinstance(binding, TensorBinding):
        raise PhysXTypeError(f"{name} must be a TensorBinding, not a {type(binding).__name__}")
    if binding._live_source().guard is not guard:
        raise PhysXValueError(f"{name} is a binding of another scene")
    if binding._spec.watch is None if writes else binding._is_load:
        raise PhysXValueError(f"{name}: {binding.tensor_type.name} is {'read' if writes else 'write'}-only")


def check_values(binding: TensorBinding, values: Array) -> None:
    """Refuse host values that break the rules of the tensor type, as `write` would, but write nothing."""
    stored, rows, name = binding._values, binding._rows, binding.tensor_type.name
    if binding._is_checked and isinstance(stored, Selection):
        refusals.check_rules(name, rows, stored, binding._spec.rules, values, None)
        if binding._guards_kinematic:
            refusals.check_rules(name, rows, stored, (validity.FINITE,), values, rows.kinematic)


def of_selection(selection: Selection) -> Transfer:
    """It must be on the host."""
    items, index = selection._items, selection.index.ravel().astype(np.int64)
    size = items[:1].nbytes
    places = np.arange(len(index)) if selection.padding is None else np.flatnonzero(~selection.padding)
    addresses = items.ctypes.data + index[places] * items.strides[0]
    breaks = (np.diff(addresses, prepend=0) != size) | (np.diff(places, prepend=-2) != 1)
    first = np.flatnonzero(breaks)
    runs = np.column_stack([addresses[first], places[first] * size, np.diff(first, append=len(places)) * size])
    total = int(np.prod(selection.shape)) * selection.dtype.itemsize
    return Transfer(runs.tolist(), total, selection.padding is not None)


def of_read(binding: TensorBinding) -> Transfer | None:
    """None if Python computes the tensor."""
    stored = binding._values
    return of_selection(stored) if isinstance(stored, Selection) and not binding._spec.derive else None


def of_write(binding: TensorBinding) -> Write | None:
    """None if only Python can check or take it. Mass properties are accepted in an order that depends on each other."""
    stored, rules = binding._values, binding._spec.rules
    if binding._rows.lock or binding._watch & MASS_PROPERTIES or not _LEAST.keys() >= set(rules):
        return None
    assert isinstance(stored, Selection)
    values = of_selection(stored)._replace(
        is_screened=binding._is_checked,
        has_poses=validity.ROTATION in rules,
        least=max((_LEAST[rule] for rule in rules), default=_ANY),
    )
    return Write(values, binding._marks, binding._watch)


def read_rows(binding: TensorBinding, rows: Indices) -> Array:
    """Some rows of a stored tensor on the host, at a cost in proportion to their number."""
    source, stored = binding._live_source(), binding._values
    assert isinstance(stored, Selection) and not binding._spec.derive and not binding._spec.is_sensed
    with source.guard:
        source.accept_writes()
        return stored.gather_rows(rows)
