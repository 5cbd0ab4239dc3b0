"""Runs programs as CuPy raw kernels, each program as one CUDA graph. The only module that imports CuPy."""

import ctypes
import gc
import importlib
import os
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...tensors.errors import PhysXDeviceError, PhysXError
from ...tensors.storage import Array, Storage
from ..cpu.launcher import usable_cores
from ..solvers import Solver
from ..tiling import Policy, Tiling
from .modules import BLOCK_SIZE, SET_LAUNCH, Module
from .runner import GpuRunner
from .streams import LEGACY_STREAM, ForeignStream, Loans, handle_of, on_card

WIDE_SIZE = 2048  # in bodies or shapes: a smaller world always stays on one block
_WARP_SIZE = 32
_SPARE_OF_TOTAL, _SPARE_OF_FREE = 1 / 16, 1 / 2  # most of the memory is for the learner, and for other scenes
_POLL_SECONDS = 5e-5
_OUT_OF_MEMORY, _NOT_INITIALIZED, _NOT_READY = 2, 3, 600  # as both CUDA's runtime and its driver number them
FORKED = "this process was forked after CUDA had started: make processes with the start method 'spawn'"
_cuda_process: int | None = None  # the one in which we first called CUDA


def has_driver() -> bool:
    """A quick look that spares machines without a GPU the import of CuPy."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def why_no_gpu(index: int = 0) -> str | None:
    """None if this GPU can be used."""
    global _cuda_process
    if _was_forked():
        return FORKED
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        if error.name != "cupy":
            return f"CuPy cannot be imported ({' '.join(str(error).split())})"
        return "CuPy is not installed: it needs the extra `cuda12` or `cuda13`, and `ovphysx doctor` says which"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        if getattr(error, "status", None) == _NOT_INITIALIZED:  # the parent may have started it through another library
            return f"CUDA does not start ({_first_line(error)}); perhaps {FORKED}"
        return f"CUDA finds no GPU ({_first_line(error)})"
    _cuda_process = os.getpid()
    return None if index < count else f"there is no cuda:{index}: CUDA finds {count} GPUs"


def _was_forked() -> bool:
    return _cuda_process not in (None, os.getpid())


def _refuse_if_forked() -> None:
    if _was_forked():
        raise PhysXDeviceError(f"cannot use a GPU: {FORKED}")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _is_out_of_memory(error: Exception) -> bool:
    """CuPy raises a MemoryError for its arrays, but not for pinned memory, modules, graphs or the kernels' stacks."""
    return getattr(error, "status", None) == _OUT_OF_MEMORY


class _Capture(NamedTuple):
    """What a graph of array operations needs for as long as it lives, since it holds only addresses."""

    stream: Any  # the scene's own
    pool: Any
    constants: list[Array]


class GpuLauncher:
    asynchronous = True

    def __init__(self, index: int) -> None:
        if reason := why_no_gpu(index):
            raise PhysXDeviceError(f"cannot use a GPU: {reason}")
        self.name = f"cuda:{index}"
        self.xp: Any = importlib.import_module("cupy")
        self._device = self.xp.cuda.Device(index)
        self._stream = self.xp.cuda.Stream.null
        self._functions: dict[Module, Any] = {}
        self._loans = Loans()
        self._depth = 0  # how many calls of `active` are open
        self._capture: _Capture | None = None
        try:
            with self._on_card():
                self.multiprocessors: int = self._device.attributes["MultiProcessorCount"]
                self.capture_stream = self.xp.cuda.Stream(non_blocking=True)
            # This shows that the compiler works, and has CuPy load it before several threads ask for it.
            self.set_launch = self._compiled(SET_LAUNCH)
        except Exception as error:  # CuPy's compiler and driver errors share no closer base
            raise PhysXDeviceError(f"cannot use {self.name}: {_first_line(error)}") from error

    def load(self, modules: Sequence[Module]) -> list[Any]:
        """Their functions. NVRTC runs without the GIL, and CuPy writes each module to its cache atomically."""
        if missing := [module for module in dict.fromkeys(modules) if module not in self._functions]:
            try:
                with ThreadPoolExecutor(usable_cores()) as pool:
                    self._functions.update(zip(missing, pool.map(self._compiled, missing), strict=True))
            except Exception as error:
                if isinstance(error, MemoryError) or _is_out_of_memory(error):
                    raise
                raise PhysXError(f"cannot compile the kernels for {self.name}: {_first_line(error)}") from error
        return [self._functions[module] for module in modules]

    def _compiled(self, module: Module) -> Any:
        with self._on_card():  # each thread has its own current one
            # A RawKernel is cooperative in every launch or in none. The function inside it takes the choice with each.
            return self.xp.RawModule(code=module.source, options=module.options).get_function(module.entry).kernel

    def _on_card(self) -> AbstractContextManager[None]:
        return on_card(self.xp, self._device.id)

    def gpu_name(self) -> str:
        name: bytes = self.xp.cuda.runtime.getDeviceProperties(self._device.id)["name"]
        return name.decode()

    @property
    def spare_bytes(self) -> int:
        with self._on_card():
            free, total = self._device.mem_info
        return int(min(_SPARE_OF_FREE * free, _SPARE_OF_TOTAL * total))

    @property
    def stream(self) -> Any:
        return self._stream

    def use_stream(self, stream: Any) -> None:
        """Takes a CuPy or PyTorch stream, a raw handle, or None for the legacy default stream."""
        _refuse_if_forked()
        handle, streams = handle_of(stream, self._device.id), self.xp.cuda.Stream
        with self._on_card():
            chosen = streams.from_external(ForeignStream(handle, stream)) if handle > LEGACY_STREAM else streams.null
            chosen.wait_event(self._stream.record())
        self._stream = chosen

    @contextmanager
    def active(self, *, joins_default: bool = False) -> Iterator[None]:
        """A CuPy array has no stream but the current one, which this hides: so order ours with the caller's here."""
        _refuse_if_forked()
        with self._on_card():
            ours, callers = self._stream, self.xp.cuda.get_current_stream()
            # The default stream is current in every program that does not use CuPy itself, so it says nothing.
            ordered = callers.ptr != ours.ptr and (joins_default or callers.ptr != 0)
            if ordered:
                ours.wait_event(callers.record())
            self._depth += 1
            try:
                with ours:
                    yield
            except RuntimeError as error:
                if _is_out_of_memory(error):
                    raise MemoryError(f"{self.name} is out of memory ({_first_line(error)})") from error
                raise
            finally:
                self._depth -= 1
                callers.use()  # CuPy's `with` goes back to the stream of the enclosing `with`, and forgets a `use()`
                if ordered:
                    callers.wait_event(ours.record())
                if not self._depth:
                    self._loans.settle(ours)

    @property
    def is_capturing(self) -> bool:
        return self._capture is not None

    def captured(self, work: Callable[[], object]) -> Callable[[], None]:
        """Runs nothing: the result launches, as one graph, the kernels and array operations that `work` queues.

        Its arrays come from a pool of their own, so that nothing else is given the memory of its temporaries.
        """
        capture = self._capture = _Capture(self._stream, self.xp.cuda.MemoryPool(), [])
        self._stream, collects = self.capture_stream, gc.isenabled()
        gc.disable()  # the finalizer of a dropped scene waits and frees, which would spoil the capture
        try:
            with self._on_card(), self._stream as stream, self.xp.cuda.using_allocator(capture.pool.malloc):
                stream.begin_capture()
                try:
                    work()
                finally:
                    graph = stream.end_capture()
        finally:
            self._stream, self._capture = capture.stream, None
            if collects:
                gc.enable()

        def launch(_kept: _Capture = capture) -> None:
            graph.launch(self._stream)

        weakref.finalize(launch, lambda _kept: self.wait(), capture).atexit = False
        return launch

    def constant(self, values: NDArray[Any]) -> Array:
        """A graph cannot upload, so during a capture this happens at once, on the scene's own stream."""
        if self._capture is None:
            return self.xp.asarray(values)
        with self._capture.stream:
            self._capture.constants.append(self.xp.asarray(values))
        return self._capture.constants[-1]

    def borrow(self, tensor: Any, copy: bool | None = None) -> Array:
        """Has the producer order its work before our stream."""
        array = self.xp.from_dlpack(tensor, copy=copy)
        self._loans.add(array)
        return array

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

    def bind(self, solver: Solver, storage: Storage, tiling: Tiling) -> GpuRunner:
        return GpuRunner(self, solver, storage, tiling)

    def wait(self, timeout: float | None = None) -> bool:
        _refuse_if_forked()
        with self._on_card():
            if timeout is not None:
                deadline = time.monotonic() + timeout
                # A stream's `done` takes a kernel's fault for work that is still running.
                while self.xp.cuda.runtime.streamQuery(self._stream.ptr) == _NOT_READY:
                    if time.monotonic() >= deadline:
                        return False
                    time.sleep(_POLL_SECONDS)
            self._stream.synchronize()
            self._loans.give_back()
        return True
