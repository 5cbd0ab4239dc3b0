"""Ctrl-C, and the SIGTERM with which a cluster ends a job.

Both raise `KeyboardInterrupt`, so that a recording or a policy is saved on the way out. Inside an import, a finalizer
or a call into USD, that exception may be swallowed or turned into another, so the signal is remembered as well.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ovphysx import PhysXError

_received: list[int] = []  # during the present command


@contextmanager
def interruptible() -> Iterator[None]:
    """After a signal the block ends in `KeyboardInterrupt`, or in an error of its own, such as that of a full disk."""
    with ExitStack() as afterwards:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            afterwards.callback(_received.clear)
            afterwards.callback(setattr, sys, "unraisablehook", report := sys.unraisablehook)
            sys.unraisablehook = lambda lost: None if _is_interrupt(lost.exc_value) else report(lost)
            for number in (signal.SIGINT, signal.SIGTERM):
                if (before := signal.getsignal(number)) != signal.SIG_IGN:  # as Ctrl-C is for a job in the background
                    afterwards.callback(signal.signal, number, before or signal.SIG_DFL)
                    signal.signal(number, _interrupt)
        try:
            yield
        except Exception as error:
            if _is_interrupt(error) or not isinstance(error, PhysXError | OSError):
                check()
            raise
        check()


def check() -> None:
    """Raises `KeyboardInterrupt` if a signal has arrived. Long loops call this."""
    if _received:
        raise KeyboardInterrupt


def _interrupt(number: int, _: object) -> None:
    _received.append(number)
    raise KeyboardInterrupt


def _is_interrupt(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__))
