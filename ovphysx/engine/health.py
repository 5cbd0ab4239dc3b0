"""What the host knows of the worlds' flags, and telling the user of each new one."""

import numpy as np

from ovphysx.model.table import Column, Table
from ovphysx.tensors.errors import PhysXMemoryError, first_few, warn
from ovphysx.tensors.flags import WorldStatus

_CONSEQUENCES = {
    WorldStatus.NON_FINITE: "turned non-finite: frozen until finite state is written or reset_worlds is called",
    WorldStatus.OVERFLOW: "missed a step for want of contact storage",
    WorldStatus.BAD_INPUT: "got an impossible value or index, which was skipped",
}


class Health:
    def __init__(self, status: Column) -> None:
        self.reported = status.copy()
        self.has_frozen_worlds = bool((status & WorldStatus.NON_FINITE).any())
        self._shortage = ""
        self._trapped: set[tuple[int, int]] = set()  # by stage order, which clones share

    def note_shortage(self, starved: Column, cause: MemoryError) -> None:
        """These worlds, a mask, missed a step because their storage could not grow. The next report is an error."""
        self.reported[starved] |= WorldStatus.OVERFLOW
        self._shortage = (
            f"{_named(np.flatnonzero(starved))} stood still for want of memory for contacts, and any others went on: "
            f"move the bodies apart, or call reset_worlds. {cause}"
        ).strip()

    def report(self, status: Column) -> None:
        fresh, self.reported = status & ~self.reported, status
        self.has_frozen_worlds = bool((status & WorldStatus.NON_FINITE).any())
        shortage, self._shortage = self._shortage, ""
        for flag, consequence in _CONSEQUENCES.items():
            if len(worlds := np.flatnonzero(fresh & flag)):
                warn(f"{_named(worlds)} {consequence}")
        if shortage:
            raise PhysXMemoryError(shortage)

    def report_traps(self, traps: Column, shapes: Table, rows: Column) -> None:
        """`rows` has the place in `shapes` of each shape in the buffers."""
        owners = np.flatnonzero(traps["lasts"])
        pairs = rows[np.column_stack([owners, traps["partner"][owners]])]
        kinds, examples = np.unique(shapes["stage_order"][pairs], axis=0, return_index=True)
        for kind, (one, other) in zip(map(tuple, kinds.tolist()), shapes["path"][pairs[examples]], strict=True):
            if kind not in self._trapped:
                self._trapped.add(kind)
                warn(
                    f"{one} is inside {other}, deeper than its joints can undo. The overlap is left as it is, and may "
                    "hinder them: move the colliders apart, or filter the pair"
                )


def _named(worlds: Column) -> str:
    return f"world{'s' * (len(worlds) > 1)} {first_few(worlds.tolist())}"
