"""Runs programs as CuPy raw kernels, each program as one CUDA graph. The only module that imports CuPy."""

import ctypes
import importlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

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
_WIDE_SIZE = 2048
_POLL_SECONDS = 5e-5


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
        return f"CUDA finds no GPU ({str(error).splitlines()[0]})"
    return None if index < count else f"there is no cuda:{index}: CUDA finds {count} GPUs"


class GpuLauncher:
    asynchronous = True

    def __init__(self, programs: Mapping[str, Program], index: int) -> None:
        if reason := why_no_gpu(index):
            raise PhysXError(f"cannot use a GPU: {reason}")
        self.name, self.programs = f"cuda:{index}", programs
        self.xp: Any = importlib.import_module("cupy")
        self._device = self.xp.cuda.Device(index)
        self._stream = self.xp.cuda.Stream.null
        self._stream_owner: object = None
        try:
            with self._device:
                self.multiprocessors: int = self._device.attributes["MultiProcessorCount"]
                self.capture_stream = self.xp.cuda.Stream(non_blocking=True)
                self._compile()
        except Exception as error:  # CuPy's compiler and driver errors share no closer base
            raise PhysXError(f"cannot use {self.name}: {str(error).strip().splitlines()[0]}") from error

    def _compile(self) -> None:
        module = self.xp.RawModule(code=gpu_source(self.programs), options=COMPILE_OPTIONS)
        names = [kernel.name for kernel in kernels_of(self.programs)]
        self.kernels = {name: module.get_function(f"ovphysx_{name}") for name in (*names, "set_launch")}
        # Launching cooperatively is a property of the function object, so large worlds need a second set.
        self.cooperative_kernels = {name: module.get_function(f"ovphysx_{name}") for name in names}
        for kernel in self.cooperative_kernels.values():
            kernel.enable_cooperative_groups = True

    def gpu_name(self) -> str:
        name: bytes = self.xp.cuda.runtime.getDeviceProperties(self._device.id)["name"]
        return name.decode()

    @property
    def stream(self) -> Any:
        return self._stream

    def use_stream(self, stream: Any) -> None:
        """Takes a CuPy or PyTorch stream, a raw handle, or None for the legacy default stream."""
        handle = 0 if stream is None else getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        if not isinstance(handle, int) or isinstance(handle, bool) or handle < 0:
            raise PhysXTypeError(f"stream must be a CUDA stream, its handle or None, not {stream!r}")
        with self._device:
            chosen = self.xp.cuda.ExternalStream(handle, self._device.id) if handle > 1 else self.xp.cuda.Stream.null
            chosen.wait_event(self._stream.record())
        self._stream, self._stream_owner = chosen, stream

    @contextmanager
    def active(self) -> Iterator[None]:
        with self._device, self._stream:
            yield

    def allocate(self, size: int) -> Array:
        return self.xp.zeros(size, np.uint8)

    def allocate_mapped(self, size: int) -> NDArray[np.uint8]:
        # With unified addressing, kernels reach pinned memory at its host address.
        mapped = np.frombuffer(self.xp.cuda.alloc_pinned_memory(size), np.uint8, size)
        mapped[:] = 0
        return mapped

    def to_host(self, array: Array) -> NDArray[Any]:
        host: NDArray[Any] = self.xp.asnumpy(array)
        return host

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def policy(self, total_size: int) -> Policy:
        return Policy(BLOCK_SIZE, max(_WIDE_SIZE, total_size // self.multiprocessors), 0)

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
        settings = call.dt, call.watch, call.attempt
        if settings != self._settings:
            arguments = self._fields, np.float32(call.dt), np.int32(call.watch), np.int32(call.attempt)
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
        kernels = launcher.cooperative_kernels if group.wide else launcher.kernels
        if group.wide:  # one block on each multiprocessor is sure to be resident
            launches = [(launcher.multiprocessors, group.first + i) for i in range(group.tiles)]
        else:
            launches = [(group.tiles, group.first)] if group.tiles else []
        for blocks, first_tile in launches:
            for kernel in launcher.programs[program]:
                kernels[kernel.name](
                    (blocks,), (BLOCK_SIZE,), (self._fields, np.int32(first_tile), np.int32(group.wide))
                )
