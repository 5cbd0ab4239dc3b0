"""The optional libraries, and what a user is told when one is missing."""

from importlib import import_module
from typing import Any

from ovphysx.tensors.errors import PhysXImportError


def how_to_install(extra: str) -> str:
    """By its path, since the project is not on PyPI: pip would fetch somebody else's package by name."""
    return f'run `pip install ".[{extra}]"` in the checkout of ovphysx-open'


def missing(extra: str, feature: str, cause: str) -> PhysXImportError:
    return PhysXImportError(f"{feature} needs the extra `{extra}` ({cause}): {how_to_install(extra)}")


def require(module: str, extra: str, feature: str) -> Any:
    """Imports `module`, which `extra` brings for `feature`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing(extra, feature, str(error).strip().partition("\n")[0]) from error
