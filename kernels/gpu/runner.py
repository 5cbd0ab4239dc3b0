"""One scene's programs on a GPU, each as a CUDA graph."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...tensors.flags import Teamwork
from ...tensors.storage import Storage
from ..launcher import Call
from ..tiling import Group, Tiling
from .contents import contents_of, with_stretching
from .modules import BLOCK_SIZE, modules_at_start, modules_of

if TYPE_CHECKING:
    from ..gpu_launcher import GpuLauncher

_SPREAD_BLOCKS = 16  # for each multiprocessor: as many as it can hold


class GpuRunner:
    def __init__(self, launcher: "GpuLauncher", storage: Storage, tiling: Tiling) -> None:
        self._launcher, self._tiling, self._bound_fields = launcher, tiling, storage.bound_fields
        addresses = storage.addresses()
        # CuPy passes a one-element structured array by value: this is the kernels' struct of fields.
        self._fields = np.array([(addresses,)], np.dtype([("addresses", np.uint64, len(addresses))]))
        self._graphs: dict[tuple[str | None, str], Any] = {}
        self._settings: tuple[float, int, int] | None = None
        self._contents = contents_of(storage, tiling)
        launcher.load(modules_at_start(launcher.programs, self._contents))

    def run(self, call: Call) -> int:
        """Queues one repeat, since the caller may want to look at its outcome before the next."""
        graph = self._graph(call.shared_program, call.program)
        settings = call.dt, call.watch, call.mode
        if settings != self._settings:
            arguments = self._fields, np.float32(call.dt), np.int32(call.watch), np.int32(call.mode)
            self._launcher.set_launch((1,), (1,), arguments)
            self._settings = settings
        graph.launch(self._launcher.stream)
        return 1

    def spread(self, program: str) -> None:
        grid = (_SPREAD_BLOCKS * self._launcher.multiprocessors,)
        for function in self._functions(program):
            function(grid, (BLOCK_SIZE,), (self._fields, np.int32(0), np.int32(Teamwork.LOOSE_GRID)))

    def prepare(self) -> None:
        for shared_program in (None, "step_shared"):
            self._graph(shared_program, "step")

    def _graph(self, shared_program: str | None, program: str) -> Any:
        if "shape_scale" in self._bound_fields and (contents := with_stretching(self._contents)) != self._contents:
            self._contents, self._graphs = contents, {}
        if (shared_program, program) not in self._graphs:
            self._graphs[shared_program, program] = self._captured(shared_program, program)
        return self._graphs[shared_program, program]

    def _captured(self, shared_program: str | None, program: str) -> Any:
        # Nothing may be compiled or loaded during a capture.
        shared, own = self._functions(shared_program) if shared_program else [], self._functions(program)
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

    def _functions(self, program: str) -> list[Any]:
        return self._launcher.load(modules_of(self._launcher.programs[program], self._contents))

    def _launch(self, functions: list[Any], group: Group) -> None:
        if group.wide:  # one block on each multiprocessor is sure to be resident
            launches = [(self._launcher.multiprocessors, group.first + i) for i in range(group.tiles)]
        else:
            launches = [(group.tiles, group.first)] if group.tiles else []
        for blocks, first_tile in launches:
            arguments = self._fields, np.int32(first_tile), np.int32(Teamwork.GRID if group.wide else Teamwork.BLOCK)
            for function in functions:
                function((blocks,), (BLOCK_SIZE,), arguments, enable_cooperative_groups=group.wide)
