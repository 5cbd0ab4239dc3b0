"""One scene's programs on a GPU, as CUDA graphs."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from ...tensors.flags import Attempt, Teamwork
from ...tensors.storage import Storage
from ..launcher import Call
from ..program import Each, Node, Program
from ..tiling import Group, Tiling
from .contents import contents_of, with_stretching
from .modules import BLOCK_SIZE, modules_at_start, modules_of

if TYPE_CHECKING:
    from ..gpu_launcher import GpuLauncher

_SPREAD_BLOCKS = 16  # for each multiprocessor: as many as it can hold
_CAPACITY_CHECK = "check_capacity"  # the only stage that may find a world's storage too small


class GpuRunner:
    def __init__(self, launcher: "GpuLauncher", storage: Storage, tiling: Tiling) -> None:
        self._launcher, self._tiling, self._bound_fields = launcher, tiling, storage.bound_fields
        addresses = storage.addresses()
        # CuPy passes a one-element structured array by value: this is the kernels' struct of fields.
        self._fields = np.array([(addresses,)], np.dtype([("addresses", np.uint64, len(addresses))]))
        self._graphs: dict[tuple[str | None, str], list[Any]] = {}
        self._settings: tuple[float, int, int] | None = None
        self._contents = contents_of(storage, tiling)
        launcher.load(modules_at_start(launcher.programs, self._contents))

    def run(self, call: Call, tiles: Collection[int] | None = None) -> int:
        """Queues one repeat, since the caller may want to look at its outcome before the next.

        It takes all tiles: they run side by side, and one graph is quicker to launch than several kernels.
        """
        head, *tail = self._graphs_of(call.shared_program, call.program)
        settings = call.dt, call.watch, call.mode
        if settings != self._settings:
            arguments = self._fields, np.float32(call.dt), np.int32(call.watch), np.int32(call.mode)
            self._launcher.set_launch((1,), (1,), arguments)
            self._settings = settings
        stream = self._launcher.stream
        head.launch(stream)
        # The host waits only for the broad phase, so that it can queue more while the device solves this step.
        checked = stream.record() if call.program == "step" and call.mode != Attempt.ONLY else None
        for graph in tail:
            graph.launch(stream)
        if checked is not None:
            checked.synchronize()
        return 1

    def spread(self, program: str) -> None:
        grid = (_SPREAD_BLOCKS * self._launcher.multiprocessors,)
        for function in self._functions(self._launcher.programs[program]):
            function(grid, (BLOCK_SIZE,), (self._fields, np.int32(0), np.int32(Teamwork.LOOSE_GRID)))

    def prepare(self) -> None:
        for shared_program in (None, "step_shared"):
            self._graphs_of(shared_program, "step")

    def _graphs_of(self, shared_program: str | None, program: str) -> list[Any]:
        """One graph, or for a step two: up to the check of its storage, and the rest."""
        if "shape_scale" in self._bound_fields and (contents := with_stretching(self._contents)) != self._contents:
            self._contents, self._graphs = contents, {}
        if (shared_program, program) not in self._graphs:
            programs = self._launcher.programs
            head, tail = _cut_after_check(programs[program])
            graphs = [self._captured(programs[shared_program] if shared_program else (), head)]
            self._graphs[shared_program, program] = [*graphs, self._captured((), tail)] if tail else graphs
        return self._graphs[shared_program, program]

    def _captured(self, shared_kernels: Program, kernels: Program) -> Any:
        # Nothing may be compiled or loaded during a capture.
        shared, own = self._functions(shared_kernels), self._functions(kernels)
        # The legacy default stream cannot be captured, but a graph from another stream can be launched on it.
        with self._launcher.capture_stream as stream:
            stream.begin_capture()
            try:
                self._launch(shared, self._tiling.shared)
                self._launch(own, self._tiling.narrow)
                self._launch(own, self._tiling.wide)
            finally:
                graph = stream.end_capture()
        return graph

    def _functions(self, kernels: Program) -> list[Any]:
        return self._launcher.load(modules_of(kernels, self._contents))

    def _launch(self, functions: list[Any], group: Group) -> None:
        if group.wide:  # one block on each multiprocessor is sure to be resident
            launches = [(self._launcher.multiprocessors, group.first + i) for i in range(group.tiles)]
        else:
            launches = [(group.tiles, group.first)] if group.tiles else []
        for blocks, first_tile in launches:
            arguments = self._fields, np.int32(first_tile), np.int32(Teamwork.GRID if group.wide else Teamwork.BLOCK)
            for function in functions:
                function((blocks,), (BLOCK_SIZE,), arguments, enable_cooperative_groups=group.wide)


def _cut_after_check(program: Program) -> tuple[Program, Program]:
    ends = [end for end, kernel in enumerate(program, 1) if _checks_capacity(kernel.body)]
    cut = ends[-1] if ends else len(program)
    return program[:cut], program[cut:]


def _checks_capacity(body: tuple[Node, ...]) -> bool:
    return any(
        node.stage == _CAPACITY_CHECK if isinstance(node, Each) else _checks_capacity(node.body) for node in body
    )
