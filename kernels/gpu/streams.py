"""Sharing CUDA with other libraries: the current card, their streams, and the tensors that they lend."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...tensors.errors import PhysXTypeError, PhysXValueError
from ...tensors.storage import Array

LEGACY_STREAM = 1  # CUDA's other handle for stream 0


@contextmanager
def on_card(cupy: Any, index: int) -> Iterator[None]:
    """A thread that has not used CUDA yet stays on this card afterwards.

    CuPy's `with device:` would go back to card 0, and `cudaSetDevice` makes a context there, of some hundred MB.
    """
    runtime = cupy.cuda.runtime
    previous = runtime.getDevice()
    goes_back = previous != index and cupy.cuda.driver.ctxGetCurrent()
    if previous != index:
        runtime.setDevice(index)
    try:
        yield
    finally:
        if goes_back:
            runtime.setDevice(previous)


class ForeignStream(NamedTuple):
    """A stream as CuPy adopts it, which also keeps its owner alive."""

    handle: int
    owner: object

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def handle_of(stream: Any, device: int) -> int:
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = 0 if stream is None else getattr(stream, "cuda_stream", stream)
    if not isinstance(handle, int) or isinstance(handle, bool) or handle < 0:
        raise PhysXTypeError(f"stream must be a CUDA stream, its handle or None, not {stream!r}")
    # CuPy's name for it and PyTorch's. CuPy itself adopts a stream without asking where it is.
    if (its_device := getattr(stream, "device_id", getattr(stream, "device_index", -1))) not in (-1, device):
        raise PhysXValueError(f"stream belongs to cuda:{its_device}, but the scene is on cuda:{device}")
    return handle


class Loans:
    """Keeps borrowed tensors alive until our stream is past them.

    An allocator hands freed memory out again at once, since it knows only of the work on its own library's stream.
    """

    def __init__(self) -> None:
        self._in_use: list[Array] = []
        self._queued: deque[tuple[Any, list[Array]]] = deque()

    def add(self, array: Array) -> None:
        self._in_use.append(array)

    def settle(self, stream: Any) -> None:
        """Call it when all work on the arrays has been queued."""
        if self._in_use:
            arrays, self._in_use = self._in_use, []
            self._queued.append((stream.record(), arrays))
        self.give_back()

    def give_back(self) -> None:
        # Taken out before it is looked at, since a finalizer may get here at any moment and on any thread.
        while True:
            try:
                event, arrays = self._queued.popleft()
            except IndexError:
                return
            if not event.done:
                return self._queued.appendleft((event, arrays))
