"""What the host knows of the worlds' flags, and telling the user of each new one."""

import numpy as np

from ovphysx.model.table import Column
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


def _named(worlds: Column) -> str:
    return f"world{'s' * (len(worlds) > 1)} {first_few(worlds.tolist())}"
