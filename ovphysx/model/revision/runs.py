"""Where a stage's own rows are in the model's tables, and which old row each new one continues."""

from typing import NamedTuple

import numpy as np

from ovphysx.model.model import Model
from ovphysx.model.revision.differences import earlier_rows, mask_of
from ovphysx.model.table import AnyTable, Column, Table


class Run(NamedTuple):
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
        """A mask of the new rows, as one of the whole new table."""
        return mask_of(self.first + np.flatnonzero(mask), len(table))

    def others(self, table: Table) -> Column:
        """A mask of the old table."""
        return ~mask_of(self.first + np.arange(self.length), len(table))


def own_runs(model: Model, old: Model, new: Model, handle: int) -> tuple[Run, Run, Run, Run, Run]:
    """Of bodies, shapes, robots, joints and frames. Each starts ahead of all clones of it, and of all later stages."""

    def shape_keys(each: Model) -> list[tuple[str, str]]:
        return list(zip(each.shapes["path"], _body_paths(each, each.shapes["body"]), strict=True))

    def robot_keys(each: Model) -> Column:
        return _body_paths(each, each.link_rows()[:, 0])

    def joint_keys(each: Model) -> list[tuple[str, ...]]:
        return list(zip(each.joints["path"], *_body_paths(each, each.joints["bodies"]).T, strict=True))

    first, first_shape, first_robot, first_joint = first_rows(model, handle)
    return (
        Run(first, len(old.bodies), earlier_rows(old.bodies["path"], new.bodies["path"])),
        Run(first_shape, len(old.shapes), earlier_rows(shape_keys(old), shape_keys(new))),
        Run(first_robot, len(old.robots), earlier_rows(robot_keys(old), robot_keys(new))),
        Run(first_joint, len(old.joints), earlier_rows(joint_keys(old), joint_keys(new))),
        Run(_start(model.frames, handle), len(old.frames), np.full(len(new.frames), -1)),
    )


def first_rows(model: Model, handle: int) -> tuple[int, int, int, int]:
    """Of a stage's own bodies, shapes, robots and joints."""
    first = _start(model.bodies, handle)
    first_joint = int((model.joints["bodies"] < first).all(axis=1).sum()) if first else 0
    return first, _start(model.shapes, handle), int(model.bodies["robot"][:first].max(initial=-1)) + 1, first_joint


def _start(table: Table, handle: int) -> int:
    return int(np.append(table["handle"] >= handle, True).argmax())


def _body_paths(model: Model, rows: Column) -> Column:
    return np.asarray(np.append(model.bodies["path"], "")[rows])


def dof_keys(model: Model) -> list[tuple[str, str]]:
    """By the link that it moves, so that it keeps its state when robots are joined or cut apart."""
    keys: list[tuple[str, str]] = []
    for tree, links in zip(model.robots["tree"], model.link_rows(), strict=True):
        axes, carrying = tree.axes, np.flatnonzero(tree.axes["link"] >= 0)
        moving = np.flatnonzero(axes["dof"] >= 0)
        moved = axes["link"][carrying[np.searchsorted(carrying, moving[np.argsort(axes["dof"][moving])])]]
        keys += zip(model.bodies["path"][links[moved]], tree.outline.dof_names, strict=True)
    return keys


def joint_row_keys(model: Model) -> list[tuple[str, int]]:
    paths = np.repeat(model.joints["path"], model.joints["part_count"])
    return list(zip(paths, model.joints.parts["joint_row"]["coordinate"].tolist(), strict=True))
