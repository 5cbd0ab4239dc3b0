"""Errors and warnings. Each error is a `PhysXError` and also the built-in that fits."""

import logging
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass


class PhysXError(RuntimeError):
    """Base of every error that ovphysx raises. The failed call has changed nothing."""

    __module__ = "ovphysx"


class PhysXValueError(PhysXError, ValueError):
    """An argument or an authored value is wrong."""


class PhysXTypeError(PhysXValueError, TypeError):
    """An argument is of the wrong kind."""


class PhysXIndexError(PhysXValueError, IndexError):
    """An index is out of range."""


class PhysXFileNotFoundError(PhysXError, FileNotFoundError):
    """A file does not exist."""


class PhysXOSError(PhysXError, OSError):
    """A file cannot be read or written."""


class PhysXBufferError(PhysXError, BufferError):
    """A tensor cannot be shared without a copy."""


class PhysXMemoryError(PhysXError, MemoryError):
    """There is not enough memory, on the host or on the GPU."""


class PhysXImportError(PhysXError, ImportError):
    """A feature needs an extra that is not installed."""


class PhysXTimeoutError(PhysXError, TimeoutError):
    """Queued work did not finish in time."""


class PhysXDeviceError(PhysXError):
    """The GPU that was asked for cannot be used."""

    __module__ = "ovphysx"


class PhysXWarning(UserWarning):
    """Something in a file is not simulated as authored, or a world was flagged."""

    __module__ = "ovphysx"


@dataclass
class _Routes:
    silenced: bool = False
    as_warnings: bool = True
    logger: logging.Logger | None = None


warning_routes = _Routes()  # set through ovphysx.log


def first_few(names: Sequence[object], most: int = 8) -> str:
    """For a message: "a, b and 3 more"."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def warn(message: str) -> None:
    """Issue a `PhysXWarning` from the user's line, however deep below it the cause was found."""
    if warning_routes.silenced:
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("ovphysx."):
        frame, level = frame.f_back, level + 1
    if warning_routes.logger:
        warning_routes.logger.warning("%s", message, stacklevel=level)
    if warning_routes.as_warnings:
        warnings.warn(message, PhysXWarning, stacklevel=level)
