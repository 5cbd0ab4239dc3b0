"""The scheduler that was compiled at install time, which can also make Ctrl-C wait while a change is half made."""

import importlib
import threading
from contextlib import AbstractContextManager, nullcontext

HOW_TO_BUILD = "run `make setup` in the checkout, or `pip install .`"

try:
    native = importlib.import_module(".._native", __package__)
except ModuleNotFoundError as error:
    raise ImportError(f"the kernels of ovphysx are not built: {HOW_TO_BUILD}") from error

_DEFERRAL: AbstractContextManager[None] = native.InterruptDeferral()
_NO_CONTEXT = nullcontext()


def interrupts_deferred() -> AbstractContextManager[None]:
    """A `KeyboardInterrupt` is raised before this block or after it. Only the main thread ever gets one."""
    return _DEFERRAL if threading.get_ident() == threading.main_thread().ident else _NO_CONTEXT
