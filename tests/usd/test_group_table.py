"""The sparse table of collision groups, against a dense matrix."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovphysx.groups import GroupTable, mirrored, table_of_sets
from ovphysx.model.model import Model
from ovphysx.model.revision.numbering import joined_groups
from ovphysx.model.table import Table

seeds = pytest.mark.parametrize("seed", range(12))


def random_table(rng, count):
    exclusive = np.append(False, rng.random(count - 1) < 0.4)
    return GroupTable(exclusive, mirrored(rng.integers(1, count, (count // 2, 2))))


def dense(table):
    return table[np.ix_(*2 * [np.arange(len(table))])]


@seeds
def test_sets_collide_unless_a_group_of_either_refuses_the_other(seed):
    rng = np.random.default_rng(seed)
    sets = [set(), *(set(np.flatnonzero(rng.random(6) < 0.3).tolist()) for _ in range(20))]
    avoids, allows, inverted = rng.random((6, 6)) < 0.1, rng.random((6, 6)) < 0.6, rng.random(6) < 0.4

    def refuses(own, other):
        return any(avoids[g, list(other)].any() or (inverted[g] and not allows[g, list(other)].any()) for g in own)

    expected = [[not refuses(a, b) and not refuses(b, a) for b in sets] for a in sets]
    assert_array_equal(dense(table_of_sets(sets, np.argwhere(avoids), np.argwhere(allows), inverted)), expected)


@seeds
def test_it_does_what_a_dense_matrix_would(seed):
    rng = np.random.default_rng(seed)
    table, other, picked = random_table(rng, 9), random_table(rng, 9), rng.integers(0, 9, 12)
    ours, theirs = dense(table), dense(other)
    assert_array_equal(dense(table.take(picked)), ours[np.ix_(picked, picked)])
    assert_array_equal(table.avoided_counts(), (~ours).sum(axis=1))
    across = ours[:, :1] & theirs[:1, 1:]
    assert_array_equal(dense(table.joined(other)), np.block([[ours, across], [across.T, theirs[1:, 1:]]]))
    for alike in (other, table, GroupTable(table.exclusive, other.exceptions)):
        assert_array_equal(table.differs_from(alike), (ours != dense(alike)).any(axis=1))

    numbers, words = table.as_ranges()
    for a, b in itertools.product(range(9), repeat=2):
        assert (words[words[numbers[a]] : words[numbers[a] + 1]] <= numbers[b]).sum() % 2 == ours[a, b]


@seeds
def test_to_clones_an_edited_group_is_what_its_members_old_one_was(seed):
    rng = np.random.default_rng(seed)
    old, new, before = random_table(rng, 9), random_table(rng, 6), np.append(0, rng.integers(0, 9, 5))
    edited = Model(shapes=Table(group=np.arange(6)), groups_collide=new)
    table, groups = joined_groups(old, np.arange(9), edited, before, np.arange(6))
    assert_array_equal(dense(table.take(groups)), dense(new))
    assert_array_equal(dense(table)[:9, :9], dense(old))
    assert_array_equal(dense(table)[1:9, groups[1:]], dense(old)[1:, before[1:]])
