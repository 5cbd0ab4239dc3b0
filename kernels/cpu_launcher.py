"""Runs programs as threaded SIMD code, from the library that was built at install time."""

import math
import os
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..tensors.errors import PhysXError, PhysXValueError
from ..tensors.storage import Storage, aligned_bytes
from .codegen import layout_digest
from .launcher import Call
from .native import HOW_TO_BUILD, native
from .program import Program
from .tiling import Policy, Tiling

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
    tiles = tiling.buffers["tile"][1:]
    robots, shapes = (tiles[f"end_{item}"] - tiles[f"first_{item}"] for item in ("robot", "shape"))
    most = np.max([robots, tiles["free_bodies"] // _BODIES_PER_LANE, shapes // _SHAPES_PER_LANE], initial=0)
    return next((lanes for lanes in allowed if lanes >= most), allowed[-1])


class CpuLauncher:
    name = "cpu"
    xp: Any = np
    asynchronous, spare_bytes = False, 0

    def __init__(self, programs: Mapping[str, Program], threads: int | None) -> None:
        if layout_digest(programs) != native.LAYOUT_DIGEST:
            raise PhysXError(f"the kernels were built from other sources: {HOW_TO_BUILD}")
        self.threads, self._lanes = threads or usable_cores(), _allowed_lanes()
        self._programs = {None: -1} | {name: index for index, name in enumerate(programs)}

    def allocate(self, size: int) -> NDArray[np.uint8]:
        return aligned_bytes(size)

    allocate_mapped = allocate

    def to_host(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def address(self, array: NDArray[Any]) -> int:
        return array.ctypes.data

    def active(self, *, joins_default: bool = False) -> AbstractContextManager[None]:
        return _NO_CONTEXT

    def policy(self, total_size: int) -> Policy:
        least, most = _TILE_SIZES
        share = total_size // (2 * self.threads)
        return Policy(min(max(share, least), most), max(share, most), self.threads, _ROBOT_LANES)

    def bind(self, storage: Storage, tiling: Tiling) -> "CpuRunner":
        groups = [[int(value) for value in group] for group in (tiling.shared, tiling.narrow, tiling.wide)]
        fitting, widest = (
            native.Runner(lanes, storage.addresses(), groups, self.threads, tiling.per_worker)
            for lanes in (_fitting_lanes(self._lanes, tiling), self._lanes[-1])
        )
        return CpuRunner(fitting, widest, self._programs)

    def wait(self, timeout: float | None = None) -> bool:
        return True  # every call is complete on return


class CpuRunner:
    def __init__(self, for_tiles: Any, for_requests: Any, programs: Mapping[str | None, int]) -> None:
        self._run, self._spread, self._programs = for_tiles.run, for_requests.spread, programs
        self._run_tiles = for_tiles.run_tiles

    def run(self, call: Call, tiles: Collection[int] | None = None) -> int:
        if tiles is not None:
            self._run_tiles(self._programs[call.program], call.watch, list(tiles))
            return 1
        done: int = self._run(self._programs[call[0]], self._programs[call[1]], *call[2:])
        return done

    def spread(self, program: str) -> None:
        self._spread(self._programs[program])

    def prepare(self) -> None:
        """The kernels were compiled at install time."""
