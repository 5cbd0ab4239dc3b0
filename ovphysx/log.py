"""Where the process's warnings go. Errors are raised whatever is set here."""

import logging

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXTypeError, warning_routes
from ovphysx.types import LogLevel

_level = LogLevel.WARNING


def set_log_level(level: int) -> None:
    """Takes a `LogLevel`."""
    global _level
    _level = LogLevel(arguments.count(level, "level", len(LogLevel)))
    warning_routes.silenced = _level > LogLevel.WARNING


def get_log_level() -> LogLevel:
    """`LogLevel.WARNING` until it is set."""
    return _level


def enable_default_log_output(enable: bool = True) -> None:
    """Whether reports are issued as `PhysXWarning`s, as they are at first."""
    warning_routes.as_warnings = arguments.flag(enable, "enable")


def enable_python_logging(logger_name: str = "ovphysx") -> None:
    """Also send each report to this logger."""
    if not isinstance(logger_name, str):
        raise PhysXTypeError(f"logger_name must be a string, not {logger_name!r}")
    warning_routes.logger = logging.getLogger(logger_name)


def disable_python_logging() -> None:
    """Undoes `enable_python_logging`."""
    warning_routes.logger = None
