"""Matches a stage's new rows to its old ones, and renumbers the shape order and collision groups that clones share."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovphysx.groups import GroupTable, composed, mirrored
from ovphysx.model.model import Model
from ovphysx.model.revision.differences import earlier_rows, mask_of
from ovphysx.model.table import AnyTable, Column, Table


class RowRange(NamedTuple):
    """The stage's own rows in one of the model's tables."""

    first: int
    length: int
    rows: Column  # for each new one, which of the old it is, or -1

    def of(self, table: AnyTable) -> AnyTable:
        return table.take(np.arange(self.first, self.first + self.length))

    def replaced(self, table: AnyTable, new: AnyTable) -> AnyTable:
        return table.take(np.arange(self.first)) + new + table.take(np.arange(self.first + self.length, len(table)))

    def numbers(self, total: int) -> Column:
        """Maps the table's old rows to their new ones, or to -1. It also maps -1 to -1."""
        numbers = np.append(np.arange(total), -1)
        numbers[self.first : self.first + self.length] = -1
        numbers[self.first + self.length : total] += len(self.rows) - self.length
        numbers[self.first + self.rows[self.rows >= 0]] = self.first + np.flatnonzero(self.rows >= 0)
        return numbers

    def shifted(self, own_rows: Column) -> Column:
        return np.where(own_rows >= 0, own_rows + self.first, -1)

    def is_unchanged(self) -> bool:
        return np.array_equal(self.rows, np.arange(self.length))

    def spread(self, mask: Column, table: Table) -> Column:
        """Extends a mask of the stage's new rows to the whole new table."""
        return mask_of(self.first + np.flatnonzero(mask), len(table))

    def others(self, table: Table) -> Column:
        """Returns a mask of the old table's rows that are not the stage's own."""
        return ~mask_of(self.first + np.arange(self.length), len(table))


def own_ranges(
    model: Model, old: Model, new: Model, handle: int
) -> tuple[RowRange, RowRange, RowRange, RowRange, RowRange]:
    """Returns the stage's rows of bodies, shapes, robots, joints and frames. They precede clones and later stages."""

    def shape_keys(each: Model) -> list[tuple[str, str]]:
        return list(zip(each.shapes["path"], _body_paths(each, each.shapes["body"]), strict=True))

    def robot_keys(each: Model) -> Column:
        return _body_paths(each, each.link_rows()[:, 0])

    def joint_keys(each: Model) -> list[tuple[str, ...]]:
        return list(zip(each.joints["path"], *_body_paths(each, each.joints["bodies"]).T, strict=True))

    first, first_shape, first_robot, first_joint = first_rows(model, handle)
    return (
        RowRange(first, len(old.bodies), earlier_rows(old.bodies["path"], new.bodies["path"])),
        RowRange(first_shape, len(old.shapes), earlier_rows(shape_keys(old), shape_keys(new))),
        RowRange(first_robot, len(old.robots), earlier_rows(robot_keys(old), robot_keys(new))),
        RowRange(first_joint, len(old.joints), earlier_rows(joint_keys(old), joint_keys(new))),
        RowRange(_start(model.frames, handle), len(old.frames), np.full(len(new.frames), -1)),
    )


def first_rows(model: Model, handle: int) -> tuple[int, int, int, int]:
    """Returns the first row of a stage's own bodies, shapes, robots and joints."""
    first = _start(model.bodies, handle)
    first_joint = int((model.joints["bodies"] < first).all(axis=1).sum()) if first else 0
    return first, _start(model.shapes, handle), int(model.bodies["robot"][:first].max(initial=-1)) + 1, first_joint


def _start(table: Table, handle: int) -> int:
    return int(np.append(table["handle"] >= handle, True).argmax())


def _body_paths(model: Model, rows: Column) -> Column:
    return np.asarray(np.append(model.bodies["path"], "")[rows])


def dof_keys(model: Model) -> list[tuple[str, str]]:
    """Keys each degree of freedom by the link that it moves, so its state survives joining or splitting robots."""
    keys: list[tuple[str, str]] = []
    for tree, links in zip(model.robots["tree"], model.link_rows(), strict=True):
        axes, with_link = tree.axes, np.flatnonzero(tree.axes["link"] >= 0)
        moving = np.flatnonzero(axes["dof"] >= 0)
        moved = axes["link"][with_link[np.searchsorted(with_link, moving[np.argsort(axes["dof"][moving])])]]
        keys += zip(model.bodies["path"][links[moved]], tree.outline.dof_names, strict=True)
    return keys


def joint_row_keys(model: Model) -> list[tuple[str, int]]:
    paths = np.repeat(model.joints["path"], model.joints["part_count"])
    return list(zip(paths, model.joints.parts["joint_row"]["coordinate"].tolist(), strict=True))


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
    successors, flipped = (
        np.column_stack([like[added], added]),
        added[table.exclusive[like[added]] != joined.exclusive[added + offset]],
    )
    inherited = composed(table.exceptions[np.isin(table.exceptions[:, 0], others)], successors)
    old, own = np.vstack([inherited, np.column_stack([others.repeat(len(flipped)), np.tile(flipped, len(others))])]).T
    across = np.column_stack([old, own + offset])[table[old, like[own]] != joined[old, own + offset]]
    joined = replace(joined, exceptions=mirrored(np.vstack([joined.exceptions, across])))
    return joined, np.where(groups > 0, groups + offset, 0)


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
