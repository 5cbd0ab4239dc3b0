"""Making Ctrl-C wait while a change is half made."""

import threading
from contextlib import AbstractContextManager, nullcontext

from .native import native

_DEFERRAL: AbstractContextManager[None] = native.InterruptDeferral()
_NO_CONTEXT = nullcontext()


def interrupts_deferred() -> AbstractContextManager[None]:
    """A `KeyboardInterrupt` is raised before this block or after it. Only the main thread ever gets one."""
    return _DEFERRAL if threading.get_ident() == threading.main_thread().ident else _NO_CONTEXT
