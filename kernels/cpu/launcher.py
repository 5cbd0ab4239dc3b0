"""Runs programs as threaded SIMD code, from the libraries that were built at install time."""

import ctypes
import math
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...tensors.errors import PhysXError, PhysXValueError
from ...tensors.flags import Attempt, Event, Watch
from ...tensors.storage import Storage, aligned_bytes
from ..codegen import SOURCES, digest_of
from ..launcher import Call
from ..native import HOW_TO_BUILD, native
from ..program import Kernel, Library
from ..solvers import Solver
from ..step import SHARED
from ..tiling import Policy, Tiling
from .compiler import build

_RETRY = int(Attempt.RETRY)
_NO_CONTEXT = nullcontext()
_TILE_SIZES = (64, 256)  # below, a thread is not worth waking; above, the rows outgrow a core's cache
_ROBOT_LANES = 32  # several batches, so that robots with alike work can share one
_BODIES_PER_LANE, _SHAPES_PER_LANE = 2, 32  # what it takes to fill a batch with contacts of one colour and kind


def supported_lanes() -> list[int]:
    """The SIMD widths that this processor runs, widest last."""
    return list(native.supported_lanes())


def usable_cores() -> int:
    """The cores that this process may use, within a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no such file, or a quota of "max"
        return cores


def _allowed_lanes() -> list[int]:
    supported, wanted = supported_lanes(), os.environ.get("OVPHYSX_LANES")
    if not wanted:
        return supported
    if wanted not in map(str, supported):
        raise PhysXValueError(f"OVPHYSX_LANES is {wanted!r}, but this processor runs only {supported}")
    return [int(wanted)]


def _fitting_lanes(allowed: list[int], tiling: Tiling) -> int:
    """The narrowest width that a tile's work fits. Empty lanes cost cache and gathers."""
    if tiling.domains["moving_particle"]:  # they come in runs that fill any width
        return allowed[-1]
    tiles = tiling.buffers["tile"][1:]
    robots, shapes = (tiles[f"end_{item}"] - tiles[f"first_{item}"] for item in ("robot", "shape"))
    most = np.max([robots, tiles["free_bodies"] // _BODIES_PER_LANE, shapes // _SHAPES_PER_LANE], initial=0)
    return next((lanes for lanes in allowed if lanes >= most), allowed[-1])


@cache
def _loaded(library: Library, lanes: int) -> dict[Kernel, int]:
    """The addresses of its kernels. A library stays loaded for as long as the process lives."""
    name = f"{library.name}-{lanes}.so"
    if library.header.is_relative_to(SOURCES):
        try:
            code = ctypes.CDLL(f"{Path(str(native.__file__)).parent}/_libraries/{name}")
        except OSError as error:
            raise PhysXError(f"the kernels cannot be loaded ({error}): {HOW_TO_BUILD}") from error
    else:
        with tempfile.TemporaryDirectory() as folder:
            build(library, lanes, Path(folder, name))
            code = ctypes.CDLL(f"{folder}/{name}")
    if ctypes.c_char_p.in_dll(code, "ovphysx_digest").value != digest_of(library).encode():
        raise PhysXError(f"the kernels were built from other sources: {HOW_TO_BUILD}")
    table = (ctypes.c_void_p * len(library.kernels)).in_dll(code, "ovphysx_kernels")
    return dict(zip(library.kernels, table, strict=True))


class CpuLauncher:
    name = "cpu"
    xp: Any = np
    asynchronous, spare_bytes = False, 0

    def __init__(self, threads: int | None) -> None:
        self.threads, self._lanes = threads or usable_cores(), _allowed_lanes()
        _loaded(SHARED, self._lanes[-1])  # a stale build is reported at once

    def allocate(self, size: int) -> NDArray[np.uint8]:
        return aligned_bytes(size)

    allocate_mapped = allocate

    def to_host(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def constant(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def captured(self, work: Callable[[], object]) -> Callable[[], object]:
        return work

    def address(self, array: NDArray[Any]) -> int:
        return array.ctypes.data

    def active(self, *, joins_default: bool = False) -> AbstractContextManager[None]:
        return _NO_CONTEXT

    def policy(self, total_size: int) -> Policy:
        least, most = _TILE_SIZES
        share = total_size // (2 * self.threads)
        return Policy(min(max(share, least), most), max(share, most), self.threads, _ROBOT_LANES)

    def bind(self, solver: Solver, storage: Storage, tiling: Tiling) -> "CpuRunner":
        lanes = _fitting_lanes(self._lanes, tiling)
        fitting = _loaded(SHARED, lanes) | _loaded(solver.library, lanes)
        programs = [[fitting[kernel] for kernel in program] for program in solver.programs.values()]
        # Requests fill the widest lanes in any scene.
        widest = _loaded(SHARED, self._lanes[-1])
        numbers = {None: -1} | {name: index for index, name in enumerate(solver.programs)}
        requests = {kernel.name: len(programs) + index for index, kernel in enumerate(widest)}
        runner = native.Runner(
            storage.addresses(),
            programs + [[address] for address in widest.values()],
            *([int(value) for value in group] for group in (tiling.shared, tiling.narrow, tiling.wide)),
            self.threads,
            tiling.per_worker,
            self.address(storage["tile_lead"]),
            self.address(storage["events"][Event.OVERFLOWED :]),
            int(Watch.UNOBSERVED),
        )
        return CpuRunner(runner, numbers, requests)

    def wait(self, timeout: float | None = None) -> bool:
        return True  # every call is complete on return


class CpuRunner:
    def __init__(self, runner: Any, programs: dict[str | None, int], requests: dict[str, int]) -> None:
        self._run, self._run_tiles, self._spread = runner.run, runner.run_tiles, runner.spread
        self._programs, self._requests, self.native = programs, requests, runner

    @contextmanager
    def recording(self, calls: list[Any]) -> Iterator[None]:
        """Appends the arguments of each native `run` in this block, and None for work that a tape cannot repeat."""

        def noting(function: Callable[..., Any], is_repeatable: bool) -> Callable[..., Any]:
            def noted(*arguments: Any) -> Any:
                calls.append(arguments if is_repeatable else None)
                return function(*arguments)

            return noted

        usual = self._run, self._run_tiles, self._spread
        self._run, self._run_tiles, self._spread = map(noting, usual, (True, False, False))
        try:
            yield
        finally:
            self._run, self._run_tiles, self._spread = usual

    def run(self, call: Call, tiles: Collection[int] | None = None) -> int:
        if tiles is not None:
            self._run_tiles(self._programs[call.program], call.watch, list(tiles))
            return 1
        # With nothing shared that moves, tiles need not keep in step.
        independent = call.dt > 0 and call.shared_program is None and call.mode != _RETRY
        done: int = self._run(self._programs[call[0]], self._programs[call[1]], *call[2:], independent)
        return done

    def spread(self, program: str) -> None:
        self._spread(self._requests[program])

    def forget_settings(self) -> None:
        """Every call carries its own."""

    def prepare(self) -> None:
        """The kernels are compiled already."""
