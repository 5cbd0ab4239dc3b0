"""Columns of equal length. A table is never changed in place, so a failed edit leaves the model as it was."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]


class Table:
    def __init__(self, **columns: Column) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __add__(self, other: "Table") -> "Table":
        return Table(**{name: np.concatenate([column, other[name]]) for name, column in self.columns.items()})

    def take(self, rows: Column) -> "Table":
        """The rows that indices or a mask pick."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Table(**{name: column.take(rows, axis=0) for name, column in self.columns.items()})

    def having(self, **columns: Column) -> "Table":
        return Table(**(self.columns | columns))


def renumbering(kept: Column, count: int) -> Column:
    """Maps the old numbers of `count` rows to their places among `kept`, or to -1. It also maps -1 to -1."""
    kept = np.flatnonzero(kept) if kept.dtype == bool else kept
    numbers = np.full(count + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return numbers


def starts(counts: Column) -> Column:
    """Where each run begins if runs of these lengths follow each other, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
