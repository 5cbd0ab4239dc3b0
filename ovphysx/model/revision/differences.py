"""What an edit has changed, column by column, and how that is laid over the present values."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np

from ovphysx.model.table import Column, Table

# Sizes and masses are worked out through world transforms, so moving a body changes their last bits.
_ROUNDING = {4: 5e-7, 8: 1e-12}  # as a share of a value's greatest component, by its bytes
_NOISE = 1e-10  # what that leaves of a zero
_TINY = {"mass", "inertia", "accepted_inertia", "moments"}  # these may really be so small

Changes = dict[str, Column]  # masks of rows, by "column" or "column.member"


def differs(old: Column, new: Column, noise: float = _NOISE) -> Column:
    """Returns which rows differ by more than rounding."""
    if old.dtype.names:
        return np.asarray(np.any([differs(old[name], new[name], noise) for name in old.dtype.names], axis=0))
    if old.dtype.hasobject:
        pairs = {(id(a), id(b)): (a, b) for a, b in zip(old, new, strict=True) if a is not b}
        unequal = {key for key, pair in pairs.items() if not same(*pair, noise)}
        return np.fromiter((key in unequal for key in zip(map(id, old), map(id, new), strict=True)), bool, len(old))
    axes, unequal_words = tuple(range(1, old.ndim)), old != new
    if old.dtype.kind == "f" and unequal_words.any():
        a, b = old.astype(float), new.astype(float)
        scale = np.abs(np.where(np.isfinite(a), a, 0)).max(axis=axes, keepdims=True)
        with np.errstate(invalid="ignore"):
            is_close = np.abs(a - b) <= _ROUNDING[old.itemsize] * scale + noise
        unequal_words &= ~is_close & ~(np.isnan(a) & np.isnan(b))
    return np.asarray(unequal_words.any(axis=axes))


def same(old: Any, new: Any, noise: float = 0.0) -> bool:
    """Compares two descriptions, or any parts of them, up to rounding."""
    if type(old) is not type(new):
        return False
    if isinstance(old, np.ndarray):
        return old.shape == new.shape and not differs(old, new, noise).any()
    if dataclasses.is_dataclass(old):
        return all(same(getattr(old, each.name), getattr(new, each.name), noise) for each in dataclasses.fields(old))
    if isinstance(old, dict):
        return list(old) == list(new) and same(np.array(list(old.values())), np.array(list(new.values())), noise)
    if isinstance(old, tuple):
        return len(old) == len(new) and all(same(a, b, noise) for a, b in zip(old, new, strict=True))
    return bool(old == new)


def earlier_rows(old: Iterable[Hashable], new: Iterable[Hashable]) -> Column:
    """For each new key its place among the old, or -1. Equal keys are matched in their order."""
    old, new = list(old), list(new)
    if old == new:
        return np.arange(len(new))
    rows = {key: row for row, key in enumerate(_numbered(old))}
    return np.array([rows.get(key, -1) for key in _numbered(new)], np.int64)


def merged(
    present: Table, old: Table, new: Table, rows: Column, skipped: Collection[str] = ()
) -> tuple[Table, Changes]:
    """Merges three ways: the new table, with the present value wherever old and new agree. See `earlier_rows`.

    The `skipped` columns are new throughout, and never count as changed.
    """
    kept = np.flatnonzero(rows >= 0)
    columns, changes = {name: column.copy() for name, column in new.columns.items()}, {}
    for name, column in columns.items():
        for member in () if name in skipped else column.dtype.names or ("",):
            now, before, after = (each[member] if member else each for each in (present[name], old[name], column))
            edited = differs(before[rows[kept]], after[kept], 0.0 if (member or name) in _TINY else _NOISE)
            after[kept[~edited]] = now[rows[kept[~edited]]]
            changes[f"{name}.{member}" if member else name] = mask_of(kept[edited], len(new))
    return Table(**columns), changes


def any_of(changes: Changes, *names: str) -> Column:
    """The rows with a change in one of these columns or members, or without names, in any."""
    masks = [mask for key, mask in changes.items() if not names or key in names or key.partition(".")[0] in names]
    return np.asarray(np.any(masks, axis=0))


def mask_of(rows: Column, count: int) -> Column:
    """Turns row numbers into a mask, ignoring -1."""
    mask = np.zeros(count + 1, bool)
    mask[rows] = True
    return mask[:-1]


def _numbered(keys: Iterable[Hashable]) -> Iterable[tuple[Hashable, int]]:
    seen: Counter[Hashable] = Counter()
    for key in keys:
        seen[key] += 1
        yield key, seen[key]
