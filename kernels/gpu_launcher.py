"""Runs programs as CuPy raw kernels, each program as one CUDA graph. The only module that imports CuPy."""

import ctypes
import importlib
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tensors.errors import PhysXError, PhysXTypeError
from ..tensors.storage import Array, Storage
from .codegen import flattened, kernels_of
from .launcher import Call
from .program import Program
from .tiling import Group, Policy, Tiling

BLOCK_SIZE = 128
# As on the CPU: no fused multiply-adds, and exact division and square roots. CuPy adds -ftz=true itself.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", f"-DBLOCK_SIZE={BLOCK_SIZE}")
WIDE_SIZE = 2048  # in bodies or shapes: a smaller world always stays on one block
_WARP_SIZE = 32
_POLL_SECONDS = 5e-5
_LEGACY_STREAM = 1  # CUDA's other handle for stream 0


def gpu_source(programs: Mapping[str, Program]) -> str:
    return flattened("gpu/entries.cuh", programs)


def has_driver() -> bool:
    """A quick look that spares machines without a GPU the import of CuPy."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def why_no_gpu(index: int = 0) -> str | None:
    """None if this GPU can be used."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError:
        return "CuPy is not installed: install ovphysx-open with the extra cuda12 or cuda13"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"CUDA finds no GPU ({_first_line(error)})"
    return None if index < count else f"there is no cuda:{index}: CUDA finds {count} GPUs"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class _ForeignStream(NamedTuple):
    """A stream as CuPy adopts it, which also keeps its owner alive."""

    handle: int
    owner: object

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = 0 if stream is None else getattr(stream, "cuda_stream", stream)
    if not isinstance(handle, int) or isinstance(handle, bool) or handle < 0:
        raise PhysXTypeError(f"stream must be a CUDA stream, its handle or None, not {stream!r}")
    return handle


class GpuLauncher:
    asynchronous = True

    def __init__(self, programs: Mapping[str, Program], index: int) -> None:
        if reason := why_no_gpu(index):
            raise PhysXError(f"cannot use a GPU: {reason}")
        self.name, self.programs = f"cuda:{index}", programs
        self.xp: Any = importlib.import_module("cupy")
        self._device = self.xp.cuda.Device(index)
        self._stream = self.xp.cuda.Stream.null
        try:
            with self._device:
                self.multiprocessors: int = self._device.attributes["MultiProcessorCount"]
                self.capture_stream = self.xp.cuda.Stream(non_blocking=True)
                self.kernels = self._compiled()
        except Exception as error:  # CuPy's compiler and driver errors share no closer base
            raise PhysXError(f"cannot use {self.name}: {_first_line(error)}") from error

    def _compiled(self) -> dict[str, Any]:
        """Loads every function now, so that none is loaded while a graph is captured."""
        module = self.xp.RawModule(code=gpu_source(self.programs), options=COMPILE_OPTIONS)
        names = ["set_launch", *(kernel.name for kernel in kernels_of(self.programs))]
        # A RawKernel is cooperative in every launch or in none. The function inside it takes the choice with each.
        return {name: module.get_function(f"ovphysx_{name}").kernel for name in names}

    def gpu_name(self) -> str:
        name: bytes = self.xp.cuda.runtime.getDeviceProperties(self._device.id)["name"]
        return name.decode()

    @property
    def stream(self) -> Any:
        return self._stream

    def use_stream(self, stream: Any) -> None:
        """Takes a CuPy or PyTorch stream, a raw handle, or None for the legacy default stream."""
        handle, streams = _handle_of(stream), self.xp.cuda.Stream
        with self._device:
            chosen = streams.from_external(_ForeignStream(handle, stream)) if handle > _LEGACY_STREAM else streams.null
            chosen.wait_event(self._stream.record())
        self._stream = chosen

    @contextmanager
    def active(self) -> Iterator[None]:
        """A CuPy array has no stream but the current one, which this hides: so order ours with the caller's here."""
        with self._device:
            ours, callers = self._stream, self.xp.cuda.get_current_stream()
            # The default stream is current in every program that does not use CuPy itself, so it says nothing.
            ordered = callers.ptr not in (0, ours.ptr)
            if ordered:
                ours.wait_event(callers.record())
            with ours:
                yield
            if ordered:
                callers.wait_event(ours.record())

    def allocate(self, size: int) -> Array:
        return self.xp.zeros(size, np.uint8)

    def allocate_mapped(self, size: int) -> NDArray[np.uint8]:
        # With unified addressing, kernels reach pinned memory at its host address.
        mapped = np.frombuffer(self.xp.cuda.alloc_pinned_memory(size), np.uint8, size)
        mapped[:] = 0
        # A simulation may be dropped with steps still queued, and CuPy would hand this memory out again at once.
        weakref.finalize(mapped, self.wait).atexit = False
        return mapped

    def to_host(self, array: Array) -> NDArray[Any]:
        host: NDArray[Any] = self.xp.asnumpy(array)
        return host

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def policy(self, total_size: int) -> Policy:
        return Policy(BLOCK_SIZE, max(WIDE_SIZE, total_size // self.multiprocessors), 0, _WARP_SIZE)

    def bind(self, storage: Storage, tiling: Tiling) -> "GpuRunner":
        return GpuRunner(self, storage, tiling)

    def wait(self, timeout: float | None = None) -> bool:
        with self._device:
            if timeout is None:
                self._stream.synchronize()
                return True
            deadline = time.monotonic() + timeout
            while not self._stream.done:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_POLL_SECONDS)
            return True


class GpuRunner:
    def __init__(self, launcher: GpuLauncher, storage: Storage, tiling: Tiling) -> None:
        self._launcher, self._tiling = launcher, tiling
        addresses = storage.addresses()
        # CuPy passes a one-element structured array by value: this is the kernels' struct of fields.
        self._fields = np.array([(addresses,)], np.dtype([("addresses", np.uint64, len(addresses))]))
        self._graphs: dict[tuple[str | None, str], Any] = {}
        self._settings: tuple[float, int, int] | None = None

    def run(self, call: Call) -> int:
        """Queues one repeat, since the caller may want to look at its outcome before the next."""
        settings = call.dt, call.watch, call.mode
        if settings != self._settings:
            arguments = self._fields, np.float32(call.dt), np.int32(call.watch), np.int32(call.mode)
            self._launcher.kernels["set_launch"]((1,), (1,), arguments)
            self._settings = settings
        self._graph(call.shared_program, call.program).launch(self._launcher.stream)
        return 1

    def prepare(self) -> None:
        for shared_program in (None, "step_shared"):
            self._graph(shared_program, "step")

    def _graph(self, shared_program: str | None, program: str) -> Any:
        if (shared_program, program) not in self._graphs:
            # The legacy default stream cannot be captured, but a graph from another stream can be launched on it.
            with self._launcher.capture_stream as stream:
                stream.begin_capture()
                try:
                    if shared_program:
                        self._launch(shared_program, self._tiling.shared)
                    self._launch(program, self._tiling.narrow)
                    self._launch(program, self._tiling.wide)
                finally:
                    graph = stream.end_capture()
            self._graphs[shared_program, program] = graph
        return self._graphs[shared_program, program]

    def _launch(self, program: str, group: Group) -> None:
        launcher = self._launcher
        if group.wide:  # one block on each multiprocessor is sure to be resident
            launches = [(launcher.multiprocessors, group.first + i) for i in range(group.tiles)]
        else:
            launches = [(group.tiles, group.first)] if group.tiles else []
        for blocks, first_tile in launches:
            arguments = self._fields, np.int32(first_tile), np.int32(group.wide)
            for kernel in launcher.programs[program]:
                launcher.kernels[kernel.name]((blocks,), (BLOCK_SIZE,), arguments, enable_cooperative_groups=group.wide)
