"""Tables of equally long columns. A table is never changed in place, so a failed edit leaves the model as it was."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]

_PROBE_BYTES = 4096  # bytes; most columns that are not blank show it here
_MANY_ROWS = 1024
_SCANS = 8  # an index costs about as much as this many scans, so it is made only after they were spent
_FEW = 1 / 8  # of the rows: a search that finds more gains little from an index


class Table:
    def __init__(self, **columns: Column) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def __add__(self, other: "Table") -> "Table":
        return Table(**{name: _joined(column, other[name]) for name, column in self.columns.items()})

    def take(self, rows: Column) -> "Table":
        """The rows that indices or a mask pick."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Table(**{name: _taken(column, rows) for name, column in self.columns.items()})

    def having(self, **columns: Column) -> "Table":
        return Table(**(self.columns | columns))

    def only(self, *names: str) -> "Table":
        return Table(**{name: self[name] for name in names})

    def without(self, names: Container[str]) -> "Table":
        return Table(**{name: column for name, column in self.columns.items() if name not in names})


class NestedTable(Table):
    """Each row owns a run of rows in each of the `groups`, which go wherever it goes.

    The column `<group>_count` has the runs' lengths. A lone group is called "part".
    """

    def __init__(self, groups: Table | dict[str, Table], **columns: Column) -> None:
        super().__init__(**columns)
        self.groups = groups if isinstance(groups, dict) else {"part": groups}

    @property
    def parts(self) -> Table:
        return self.groups["part"]

    def __add__(self, other: Table) -> "NestedTable":
        assert isinstance(other, NestedTable)
        groups = {name: group + other.groups[name] for name, group in self.groups.items()}
        return NestedTable(groups, **super().__add__(other).columns)

    def rows_in(self, group: str, rows: Column) -> Column:
        counts = self[f"{group}_count"]
        return runs(starts(counts)[:-1][rows], counts[rows])

    def take(self, rows: Column) -> "NestedTable":
        groups = {name: group.take(self.rows_in(name, rows)) for name, group in self.groups.items()}
        return NestedTable(groups, **super().take(rows).columns)

    def having(self, **columns: Column) -> "NestedTable":
        return NestedTable(self.groups, **(self.columns | columns))

    def having_parts(self, group: str = "part", /, **columns: Column) -> "NestedTable":
        return NestedTable(self.groups | {group: self.groups[group].having(**columns)}, **self.columns)


AnyTable = TypeVar("AnyTable", Table, NestedTable)


class SpareRows:
    """Spare capacity behind growing columns. It doubles, so a row is copied twice on average.

    Only rows beyond a column's end are written, so whoever holds the shorter column sees no change.
    """

    def __init__(self) -> None:
        self._blocks: dict[str, Column] = {}

    def table(self, name: str, table: AnyTable, rows: AnyTable) -> AnyTable:
        if not len(rows):
            return table
        columns = {key: self.column(f"{name}.{key}", column, rows[key]) for key, column in table.columns.items()}
        if isinstance(table, NestedTable):
            assert isinstance(rows, NestedTable)
            groups = {key: self.table(f"{name} {key}", group, rows.groups[key]) for key, group in table.groups.items()}
            return NestedTable(groups, **columns)
        return Table(**columns)

    def column(self, name: str, column: Column, rows: Column) -> Column:
        block, end = self._blocks.get(name), len(column) + len(rows)
        if block is None or not (rows.dtype == column.dtype or np.can_cast(rows.dtype, column.dtype)):
            self._blocks[name] = _joined(column, rows)  # most grow only once, so they get no spare rows yet
            return self._blocks[name]
        if column.base is not block or end > len(block):
            block = self._blocks[name] = np.zeros((2 * end, *column.shape[1:]), column.dtype)
            block[: len(column)] = column
        block[len(column) : end] = rows
        return block[:end]


def is_blank(column: Column) -> bool:
    """Returns whether a contiguous column of numbers holds only zero bytes."""
    if column.dtype.hasobject or not column.flags.c_contiguous:
        return False
    data = column.reshape(-1).view(np.uint8)
    return not (np.count_nonzero(data[:_PROBE_BYTES]) or np.count_nonzero(data))


# Many columns hold only zeros. Fresh ones take neither time nor memory until they are written, but copied ones do.
def _taken(column: Column, rows: Column) -> Column:
    if len(rows) >= max(len(column), _MANY_ROWS) and is_blank(column):
        return np.zeros((len(rows), *column.shape[1:]), column.dtype)
    return column.take(rows, axis=0)


def _joined(first: Column, second: Column) -> Column:
    if len(second) >= _MANY_ROWS and first.dtype == second.dtype and is_blank(first) and is_blank(second):
        return np.zeros((len(first) + len(second), *first.shape[1:]), first.dtype)
    return np.concatenate([first, second])


def distinct(objects: Column) -> tuple[Column, list[Any]]:
    """For each row its place among the distinct objects, or -1 for None; and those objects."""
    identities = np.fromiter(map(id, objects), np.int64, len(objects))
    rows, index = np.flatnonzero(identities != id(None)), np.full(len(objects), -1)
    _, first, index[rows] = np.unique(identities[rows], return_index=True, return_inverse=True)
    order = np.argsort(first)  # as they first appear: their addresses differ from run to run
    return renumbering(order, len(order))[index], list(objects[rows[first[order]]])


def renumbering(kept: Column, count: int) -> Column:
    """Maps the old numbers of `count` rows to their places among `kept`, or to -1. It also maps -1 to -1."""
    kept = np.flatnonzero(kept) if kept.dtype == bool else kept
    numbers = np.full(count + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return numbers


def places_among(numbers: Column, kept: Column) -> Column:
    """Equals `renumbering(kept, count)[numbers]`, at a cost that does not grow with the count."""
    order = np.append(np.argsort(kept, kind="stable"), -1)
    places = order[np.searchsorted(kept[order[:-1]], numbers)]
    return np.where(np.append(kept, -2)[places] == numbers, places, -1)


def starts(counts: Column) -> Column:
    """Where each run begins if runs of these lengths follow each other, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def runs(first: Column, counts: Column) -> Column:
    """Concatenates `arange(first, first + count)` for each entry."""
    ends = np.cumsum(counts)
    return np.asarray(np.arange(ends[-1] if len(ends) else 0) + np.repeat(first - ends + counts, counts))


class Lookup:
    """An inverted index of one column, which may grow at its end between two searches."""

    def __init__(self, keys_of: Callable[[Any], Iterable[Hashable]]) -> None:
        self._keys_of, self._scans, self._indexed = keys_of, 0, 0
        self._rows: defaultdict[Hashable, list[int]] = defaultdict(list)

    def find(self, column: Column, test: Callable[[Column], Column], clues: Iterable[Iterable[Hashable]]) -> Column:
        """Returns the rows that pass `test`, in order. Each such row must have all the keys of one of the `clues`."""
        rows = self._candidates(column, clues) if self._scans >= _SCANS else np.arange(len(column))
        found = rows[test(rows)]
        self._scans += len(found) <= _FEW * len(column)
        return np.asarray(found)

    def _candidates(self, column: Column, clues: Iterable[Iterable[Hashable]]) -> Column:
        for row, item in enumerate(column[self._indexed :].tolist(), self._indexed):
            for key in self._keys_of(item):
                self._rows[key].append(row)
        self._indexed, everything = len(column), range(len(column))
        rarest = [min((self._rows.get(key, ()) for key in clue), key=len, default=everything) for clue in clues]
        if sum(map(len, rarest)) >= len(column):
            return np.arange(len(column))
        return np.unique(np.fromiter(chain.from_iterable(rarest), np.int64))
