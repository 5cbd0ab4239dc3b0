"""Making a card the current one without touching any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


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
