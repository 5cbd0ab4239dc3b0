"""The numbers that a stage's shapes share with clones and other stages: their order, and their collision groups."""

from dataclasses import replace

import numpy as np

from ovphysx.groups import GroupTable, composed, mirrored
from ovphysx.model.model import Model
from ovphysx.model.table import Column, renumbering


def stage_orders(others: Column, present: Column, rows: Column, floor: int) -> tuple[Column, Column]:
    """Numbers for the stage's new shapes, and a map of the old numbers of all `others`, that keep every order.

    `present` are those of the stage's old shapes, `rows` the old row of each new one, and `floor` the greatest number
    of any older stage.
    """
    keys = np.full(len(rows), floor)
    keys[rows >= 0] = np.sort(present[rows[rows >= 0]])
    keys = np.maximum.accumulate(keys)  # an added shape comes right after the one before it
    used = np.union1d(others, keys[rows >= 0])
    added = keys[rows < 0]
    numbers = np.searchsorted(used, keys) + np.searchsorted(added, keys)
    numbers[rows < 0] = np.searchsorted(used, added, "right") + np.arange(len(added))
    old = np.arange(max(others.max(initial=0), present.max(initial=0)) + 2)
    return numbers, np.searchsorted(used, old) + np.searchsorted(added, old)


def joined_groups(
    table: GroupTable, others: Column, new: Model, present: Column, rows: Column
) -> tuple[GroupTable, Column]:
    """The model's table with the stage's new groups added, and the group of each new shape in it.

    Clones stay in their old groups, which are among `others`. To those, a new group is what its members' old one was.
    """
    groups, like, offset = new.shapes["group"], np.zeros(len(new.groups_collide), np.int64), len(table) - 1
    like[groups[rows >= 0]] = present[rows[rows >= 0]]
    joined, others, added = table.joined(new.groups_collide), np.setdiff1d(others, [0]), np.arange(1, len(like))
    # The two can differ where the old group was an exception, or where it was of the other kind.
    heirs, turned = (
        np.column_stack([like[added], added]),
        added[table.exclusive[like[added]] != joined.exclusive[added + offset]],
    )
    inherited = composed(table.exceptions[np.isin(table.exceptions[:, 0], others)], heirs)
    old, own = np.vstack([inherited, np.column_stack([others.repeat(len(turned)), np.tile(turned, len(others))])]).T
    across = np.column_stack([old, own + offset])[table[old, like[own]] != joined[old, own + offset]]
    joined = replace(joined, exceptions=mirrored(np.vstack([joined.exceptions, across])))
    return joined, np.where(groups > 0, groups + offset, 0)


def without_empty_groups(model: Model) -> Model:
    used = np.union1d(model.shapes["group"], [0])
    group = renumbering(used, len(model.groups_collide))[model.shapes["group"]]
    return replace(model, shapes=model.shapes.having(group=group), groups_collide=model.groups_collide.take(used))


def refiltered(old: Model, new: Model, rows: Column) -> Column:
    """A mask of the new shapes that may now touch one that they could not, or the reverse."""
    kept, changed = np.flatnonzero(rows >= 0), np.zeros(len(rows), bool)
    moves, which = np.unique([old.shapes["group"][rows[kept]], new.shapes["group"][kept]], axis=1, return_inverse=True)
    changed[kept] = old.groups_collide.take(moves[0]).differs_from(new.groups_collide.take(moves[1]))[which.ravel()]

    numbers = np.full(len(old.shapes), -1)
    numbers[rows[kept]] = kept
    pairs = [{(min(a, b), max(a, b)) for a, b in each.tolist()} for each in (numbers[old.exclusions], new.exclusions)]
    changed[[shape for pair in pairs[0] ^ pairs[1] if pair[0] >= 0 for shape in pair]] = True
    return changed
