"""Which rows of an engine's buffers belong to which world."""

import numpy as np

from ovphysx.model.buffers.layout import Layout
from ovphysx.model.table import Column, runs, starts
from ovphysx.runtime.states.contents import MECHANISM_DOMAINS
from ovphysx.tensors.storage import Storage


class Owned:
    """One domain's rows, by owner: a world, or the number after the last for what all share. -1 is nobody."""

    def __init__(self, owners: Column, world_count: int) -> None:
        rows = np.flatnonzero(owners >= 0)
        self.owners, self._rows = owners, rows[np.argsort(owners[rows], kind="stable")]
        self.counts: Column = np.bincount(owners[rows], minlength=world_count + 1)
        self._first = starts(self.counts)

    def rows_of(self, owners: Column) -> Column:
        return np.asarray(self._rows[runs(self._first[owners], self.counts[owners])])

    def places(self) -> Column:
        """Of each row among its owner's."""
        places = np.full(len(self.owners), -1)
        places[self._rows] = runs(np.zeros_like(self.counts), self.counts)
        return places


def ownership(layout: Layout, storage: Storage) -> dict[str, Owned]:
    """Shared bodies are not world 0's, although they are listed in it. Shared static shapes have no state."""
    count, robots, joints = len(layout.dynamic_shapes), layout.robots, layout.joints
    owners = {
        "world": np.arange(count),
        "body": np.where(layout.shared, count, layout.worlds),
        "shape": np.where((layout.shape_worlds == count) & (layout.shape_bodies < 0), -1, layout.shape_worlds),
        "robot": robots.worlds,
        "dof": np.where(robots.dof_slots(), robots.worlds[:, None], -1).ravel(),
        "joint": joints.worlds,
        "joint_row": np.repeat(joints.worlds, storage.download("joint")["row_count"]),
        "mechanism": layout.mechanisms.worlds,
        **{domain: layout.mechanisms.worlds[layout.mechanisms.owners(domain)] for domain in MECHANISM_DOMAINS[1:]},
        "deformable": layout.deformables.worlds,
        "particle": layout.deformables.worlds[layout.deformables.owners("particle")],
        "deformable_load": layout.deformables.worlds[layout.deformables.owners("load")],
    }
    return {domain: Owned(column.astype(np.int64), count) for domain, column in owners.items()}
