"""Runs programs as CuPy raw kernels, each program as one CUDA graph. The only module that imports CuPy."""

import ctypes
import importlib
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..tensors.errors import PhysXError, PhysXTypeError
from ..tensors.storage import Array, Storage
from .cpu_launcher import usable_cores
from .gpu.modules import BLOCK_SIZE, SET_LAUNCH, Module, gpu_source
from .gpu.runner import GpuRunner
from .program import Program
from .tiling import Policy, Tiling

WIDE_SIZE = 2048  # in bodies or shapes: a smaller world always stays on one block
_WARP_SIZE = 32
_POLL_SECONDS = 5e-5
_LEGACY_STREAM = 1  # CUDA's other handle for stream 0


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
        self._source = gpu_source(programs)
        self._functions: dict[Module, Any] = {}
        try:
            with self._device:
                self.multiprocessors: int = self._device.attributes["MultiProcessorCount"]
                self.capture_stream = self.xp.cuda.Stream(non_blocking=True)
            # This shows that the compiler works, and has CuPy load it before several threads ask for it.
            self.set_launch = self._compiled(SET_LAUNCH)
        except Exception as error:  # CuPy's compiler and driver errors share no closer base
            raise PhysXError(f"cannot use {self.name}: {_first_line(error)}") from error

    def load(self, modules: Sequence[Module]) -> list[Any]:
        """Their functions. NVRTC runs without the GIL, and CuPy writes each module to its cache atomically."""
        if missing := [module for module in dict.fromkeys(modules) if module not in self._functions]:
            try:
                with ThreadPoolExecutor(usable_cores()) as pool:
                    self._functions.update(zip(missing, pool.map(self._compiled, missing), strict=True))
            except Exception as error:
                raise PhysXError(f"cannot compile the kernels for {self.name}: {_first_line(error)}") from error
        return [self._functions[module] for module in modules]

    def _compiled(self, module: Module) -> Any:
        # Each thread has its own current device, and a Device's `with` is not for several threads at once.
        with self.xp.cuda.Device(self._device.id) as device:
            device.use()  # loading a module needs the context, which a new thread lacks even on device 0
            # A RawKernel is cooperative in every launch or in none. The function inside it takes the choice with each.
            return self.xp.RawModule(code=self._source, options=module.options).get_function(module.entry).kernel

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
        """A tile has whole warps of robots, and is smaller than a block if multiprocessors would otherwise be idle."""
        share = total_size // self.multiprocessors
        return Policy(min(max(share, _WARP_SIZE), BLOCK_SIZE), max(WIDE_SIZE, share), 0, _WARP_SIZE)

    def bind(self, storage: Storage, tiling: Tiling) -> GpuRunner:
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
