"""Records what one call of writes, a step and reads does on the CPU, for `kernels/cpu/tape.h` to repeat."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ovphysx.engine import Engine
from ovphysx.kernels.native import native
from ovphysx.tensors import transfers
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.selection import Selection
from ovphysx.tensors.storage import Array

_DT = 2  # among the arguments of a run


class Kind(IntEnum):
    """As in tape.h."""

    WRITE = 0
    READ = 1
    SCATTER = 2
    GATHER = 3
    RUN = 4


class Copy(NamedTuple):
    kind: Kind
    transfer: Any
    number: int  # of a tensor, or an address


class Progress(NamedTuple):
    """How far a tape has come."""

    writes: int = 0
    has_stepped: bool = False


class Copies:
    """Those that a call's bindings make, planned once."""

    def __init__(self, writes: Sequence[transfers.Write], reads: Sequence[transfers.Transfer]) -> None:
        self.watches = [write.watch for write in writes]
        self._ones = np.ones(max((write.values.size for write in writes if write.marks), default=0) // 4, np.float32)
        self.writes = [[Copy(Kind.WRITE, native.Transfer(*write.values), at)] for at, write in enumerate(writes)]
        for copies, write in zip(self.writes, writes, strict=True):
            if write.marks:
                copies.append(Copy(Kind.SCATTER, _transfer(write.marks), self._ones.ctypes.data))
        self.reads = [Copy(Kind.READ, native.Transfer(*read), at) for at, read in enumerate(reads)]
        self._mirrors: list[Copy] = []

    @staticmethod
    def of(written: Sequence[TensorBinding], read: Sequence[TensorBinding]) -> "Copies | None":
        """None if a binding needs Python."""
        writes = [write for binding in written if (write := transfers.of_write(binding))]
        reads = [transfer for binding in read if (transfer := transfers.of_read(binding))]
        return Copies(writes, reads) if len(writes) + len(reads) == len(written) + len(read) else None

    def refreshing(self, mirrors: Sequence[tuple[Selection, Array]]) -> list[Copy]:
        """An engine's mirrors only ever grow in number."""
        for selection, mirror in mirrors[len(self._mirrors) :]:
            self._mirrors.append(Copy(Kind.GATHER, _transfer(selection), mirror.ctypes.data))
        return self._mirrors


def load(tape: Any, term: int, engine: Engine, runner: Any, record: Sequence[Any]) -> list[Progress]:
    """`record` has copies and the arguments of runs. Returns the progress that has been made after each entry."""
    entries: list[tuple[int, Any, int]] = []
    runs: list[tuple[Any, ...]] = []
    progress, made = [], Progress()
    for item in record:
        if isinstance(item, Copy):
            entries.append((int(item.kind), item.transfer, item.number))
            made = made._replace(writes=made.writes + (item.kind is Kind.WRITE))
        else:
            entries.append((int(Kind.RUN), None, len(runs)))
            runs.append((*item[:3], *map(int, item[3:7]), item[7]))
            made = made._replace(has_stepped=made.has_stepped or item[_DT] > 0)
        progress.append(made)
    events, step_entry = engine.storage["events"], [each.has_stepped for each in progress].index(True)
    tape.load(term, runner.native, events.ctypes.data, len(events), step_entry, entries, runs)
    return progress


def _transfer(selection: Selection) -> Any:
    return native.Transfer(*transfers.of_selection(selection))
