"""Finding a few rows of a long column again and again, without reading all of it each time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import Any

import numpy as np

from ovphysx.model.table import Column

_SCANS = 8  # an index costs about as much as this many scans, so it is made only after they were spent
_FEW = 1 / 8  # of the rows: a search that finds more gains little from an index


class Lookup:
    """An inverted index of one column, which may grow at its end between two searches."""

    def __init__(self, keys_of: Callable[[Any], Iterable[Hashable]]) -> None:
        self._keys_of, self._scans, self._indexed = keys_of, 0, 0
        self._rows: defaultdict[Hashable, list[int]] = defaultdict(list)

    def find(self, column: Column, test: Callable[[Column], Column], clues: Iterable[Iterable[Hashable]]) -> Column:
        """The rows that pass a test, in order. It takes rows and gives a mask, and must imply all keys of some clue."""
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
