"""Which collision groups collide, in room that grows with what was authored and not with the square of the groups.

A relation is an [n, 2] array of pairs of numbers.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class GroupTable:
    """A symmetric matrix of Booleans. Two groups collide unless either is exclusive; an exception reverses that.

    Group 0 is that of colliders in no group. It is neither exclusive nor part of an exception.
    """

    exclusive: Mask = field(default_factory=lambda: np.zeros(1, bool))
    exceptions: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))  # each both ways round, and sorted

    def __len__(self) -> int:
        return len(self.exclusive)

    def __getitem__(self, groups: tuple[ArrayLike, ArrayLike]) -> Mask:
        """Returns whether pairs of groups collide. The two indices are broadcast."""
        one, other = (np.asarray(each, np.int64) for each in groups)
        is_exception = _is_among(one << 32 | other, self._keys)
        return np.asarray((self.exclusive[one] | self.exclusive[other]) == is_exception)

    @cached_property
    def _keys(self) -> Ints:
        return _keys_of(self.exceptions)

    def take(self, groups: Ints) -> "GroupTable":
        """Returns the table of these groups, which may repeat."""
        places = np.column_stack([groups, np.arange(len(groups))])
        return GroupTable(self.exclusive[groups], composed(composed(places[:, ::-1], self.exceptions), places))

    def joined(self, other: "GroupTable") -> "GroupTable":
        """Appends another stage's groups. Each stage's groups treat the other's colliders as ungrouped."""
        exceptions = np.vstack([self.exceptions, other.exceptions + len(self) - 1])
        return GroupTable(np.concatenate([self.exclusive, other.exclusive[1:]]), exceptions)

    def avoided_counts(self) -> Ints:
        """How many groups each does not collide with."""
        one, other = self.exceptions.T
        counts = np.where(self.exclusive, len(self), self.exclusive.sum())
        np.add.at(counts, one, np.where(self.exclusive[one] | self.exclusive[other], -1, 1))
        return counts

    def differs_from(self, other: "GroupTable") -> Mask:
        """Returns which rows differ between two tables of the same size."""
        kinds, each = self.exclusive + 2 * other.exclusive.astype(np.int64), np.arange(4)
        rule_differs = np.isin(each[:, None] | each, (1, 2))  # for two kinds: one table has an exclusive among them
        counts = (rule_differs @ np.bincount(kinds, minlength=4))[kinds]
        row, column = _pairs_of(np.setxor1d(self._keys, other._keys)).T
        np.add.at(counts, row, np.where(rule_differs[kinds[row], kinds[column]], -1, 1))
        return np.asarray(counts > 0)

    def as_ranges(self) -> tuple[Ints, Ints]:
        """For the kernels: a new number for each group, and one array with the ranges of those that it collides with.

        Exclusive groups are numbered last, so that the rule is one range or none. The array starts with where each
        group's bounds begin and where the last end. A group is in a range if an odd number of bounds are at most it.
        """
        numbers, plain = np.argsort(np.argsort(self.exclusive, kind="stable")), int((~self.exclusive).sum())
        rule, exceptions = np.arange(plain) << 32, _keys_of(numbers[self.exceptions])
        keys, counts = np.unique(np.concatenate([rule, rule + plain, exceptions, exceptions + 1]), return_counts=True)
        group, bound = _pairs_of(keys[counts % 2 == 1]).T
        return numbers, np.concatenate([np.searchsorted(group, np.arange(len(self) + 1)) + len(self) + 1, bound])


def table_of_sets(sets: Sequence[Collection[int]], avoids: Any, allows: Any, inverted: Mask) -> GroupTable:
    """The table of some sets of USD's groups. `avoids` and `allows` are relations between those.

    Two sets collide unless a group of either avoids one of the other's, or is inverted and allows none of them.
    """
    members = _relation([(number, group) for number, groups in enumerate(sets) for group in groups])
    avoids, allows = _distinct(_relation(avoids)), _distinct(_relation(allows))
    strict = members[inverted[members[:, 1]]]
    exclusive = np.bincount(strict[:, 0], minlength=len(sets)) > 0
    plain = members[~exclusive[members[:, 0]]]
    apart = composed(composed(plain, avoids), plain[:, ::-1])

    # All partners of an exclusive set are allowed by that inverted group of it which allows the fewest.
    sizes = np.bincount(members[:, 1], minlength=len(inverted))
    reach = np.bincount(allows[:, 0], sizes[allows[:, 1]], len(inverted))
    strict = strict[np.lexsort((reach[strict[:, 1]], strict[:, 0]))]
    strictest = strict[np.unique(strict[:, 0], return_index=True)[1]]
    candidates = composed(composed(strictest, allows), members[:, ::-1])

    def refuses(own: Ints, other: Ints) -> Mask:
        pair, group = _matched(own, members)
        place, other_group = _matched(other[pair], members)
        avoided, allowed = (
            np.bincount(place, _is_among(group[place] << 32 | other_group, _keys_of(relation)), len(pair)) > 0
            for relation in (avoids, allows)
        )
        return np.bincount(pair, avoided | inverted[group] & ~allowed, len(own)) > 0

    one, other = candidates.T
    return GroupTable(exclusive, mirrored(np.vstack([apart, candidates[~(refuses(one, other) | refuses(other, one))]])))


def composed(left: Ints, right: Ints) -> Ints:
    """Each (a, c) for which some (a, b) is in the left relation and (b, c) in the right."""
    rows, ends = _matched(left[:, 1], right)
    return _distinct(np.column_stack([left[rows, 0], ends]))


def mirrored(pairs: Ints) -> Ints:
    return _distinct(np.vstack([pairs, pairs[:, ::-1]]))


def _matched(numbers: Ints, relation: Ints) -> tuple[Ints, Ints]:
    """For each pair that starts with one of the numbers: the place of that number, and the pair's end."""
    relation = relation[np.argsort(relation[:, 0], kind="stable")]
    first, end = np.searchsorted(relation[:, 0], [numbers, numbers + 1])
    places = np.repeat(np.arange(len(numbers)), end - first)
    return places, relation[np.arange(len(places)) + (end - np.cumsum(end - first))[places], 1]


def _relation(pairs: Any) -> Ints:
    return np.array(pairs, np.int64).reshape(-1, 2)


def _distinct(pairs: Ints) -> Ints:
    return _pairs_of(np.unique(_keys_of(pairs)))


def _keys_of(pairs: Ints) -> Ints:
    return pairs[:, 0] << 32 | pairs[:, 1]


def _pairs_of(keys: Ints) -> Ints:
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def _is_among(keys: Ints, ordered: Ints) -> Mask:
    return np.asarray(np.searchsorted(ordered, keys, "right") > np.searchsorted(ordered, keys))
