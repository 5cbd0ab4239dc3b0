"""One scene's programs on a GPU, as CUDA graphs."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

import numpy as np

from ...tensors.flags import Attempt, Teamwork
from ...tensors.storage import Storage
from ..launcher import Call
from ..program import Library, Program
from ..solvers import Solver
from ..step import BROAD_PHASE
from ..tiling import Group, Tiling
from .modules import BLOCK_SIZE, SET_LAUNCH, Module, contents_of, modules_at_start, modules_of, with_stretching

_SPREAD_BLOCKS = 16  # for each multiprocessor: as many as it can hold


class Card(Protocol):
    """What a runner needs of its launcher."""

    multiprocessors: int
    capture_stream: Any
    set_launch: Any

    @property
    def stream(self) -> Any: ...

    @property
    def is_capturing(self) -> bool: ...

    def load(self, modules: Sequence[Module]) -> list[Any]: ...


class GpuRunner:
    def __init__(self, launcher: Card, solver: Solver, storage: Storage, tiling: Tiling) -> None:
        self._launcher, self._solver, self._tiling, self._bound_fields = launcher, solver, tiling, storage.bound_fields
        self._addresses = storage.addresses()
        self._structs: dict[Library, Any] = {}
        self._graphs: dict[tuple[str | None, str], list[Any]] = {}
        self._settings: tuple[float, int, int] | None = None
        self._contents = contents_of(storage, tiling)
        launcher.load(modules_at_start(solver, self._contents))

    def run(self, call: Call, tiles: Collection[int] | None = None) -> int:
        """Queues one repeat, since the caller may want to look at its outcome before the next.

        It takes all tiles: they run side by side, and one graph is quicker to launch than several kernels.
        """
        settings = call.dt, call.watch, call.mode
        if settings != self._settings:
            fields = self._fields(SET_LAUNCH.library)
            arguments = fields, np.float32(call.dt), np.int32(call.watch), np.int32(call.mode)
            self._launcher.set_launch((1,), (1,), arguments)
            self._settings = settings
        if self._launcher.is_capturing:  # CUDA cannot capture the launch of a graph
            programs = self._solver.programs
            shared = programs[call.shared_program] if call.shared_program else ()
            self._launch_all(self._functions(shared), self._functions(programs[call.program]))
            return 1
        stream, (head, *tail) = self._launcher.stream, self._graphs_of(call.shared_program, call.program)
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
        for function, fields in self._functions(self._solver.programs[program]):
            function(grid, (BLOCK_SIZE,), (fields, np.int32(0), np.int32(Teamwork.LOOSE_GRID)))

    def forget_settings(self) -> None:
        self._settings = None

    def prepare(self) -> None:
        for shared_program in (None, "step_shared"):
            self._graphs_of(shared_program, "step")

    def _graphs_of(self, shared_program: str | None, program: str) -> list[Any]:
        """One graph, or for a step two: up to the check of its storage, and the rest."""
        if "shape_scale" in self._bound_fields and (contents := with_stretching(self._contents)) != self._contents:
            self._contents, self._graphs = contents, {}
        if (shared_program, program) not in self._graphs:
            programs = self._solver.programs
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
                self._launch_all(shared, own)
            finally:
                graph = stream.end_capture()
        return graph

    def _functions(self, kernels: Program) -> list[tuple[Any, Any]]:
        """Each with its first argument."""
        modules = modules_of(self._solver, kernels, self._contents)
        fields = (self._fields(module.library) for module in modules)
        return list(zip(self._launcher.load(modules), fields, strict=True))

    def _fields(self, library: Library) -> Any:
        """The kernels' struct of fields. CuPy passes a structured array of one element by value."""
        if library not in self._structs:
            addresses = self._addresses[: len(library.fields)]
            self._structs[library] = np.array([(addresses,)], np.dtype([("addresses", np.uint64, len(addresses))]))
        return self._structs[library]

    def _launch_all(self, shared: list[tuple[Any, Any]], own: list[tuple[Any, Any]]) -> None:
        self._launch(shared, self._tiling.shared)
        self._launch(own, self._tiling.narrow)
        self._launch(own, self._tiling.wide)

    def _launch(self, functions: list[tuple[Any, Any]], group: Group) -> None:
        if group.wide:  # one block on each multiprocessor is sure to be resident
            launches = [(self._launcher.multiprocessors, group.first + i) for i in range(group.tiles)]
        else:
            launches = [(group.tiles, group.first)] if group.tiles else []
        for blocks, first_tile in launches:
            arguments = np.int32(first_tile), np.int32(Teamwork.GRID if group.wide else Teamwork.BLOCK)
            for function, fields in functions:
                function((blocks,), (BLOCK_SIZE,), (fields, *arguments), enable_cooperative_groups=group.wide)


def _cut_after_check(program: Program) -> tuple[Program, Program]:
    """Only the broad phase can find a world's storage too small."""
    cut = program.index(BROAD_PHASE) + 1 if BROAD_PHASE in program else len(program)
    return program[:cut], program[cut:]
