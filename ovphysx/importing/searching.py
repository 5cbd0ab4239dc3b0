"""Finds a file whose path was written on another system."""

import os
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize


def with_slashes(filename: str) -> str:
    return filename.strip().replace("\\", "/")


def first_file(paths: Iterable[Path]) -> Path | None:
    """If none is there as it is spelled, the first that Windows or macOS would find."""
    missing = []
    for path in paths:
        if os.path.isfile(path):
            return path
        missing.append(path)
    return next(filter(os.path.isfile, map(_respelled, missing)), None)


def _respelled(path: Path) -> Path:
    found = Path()
    for part in path.parts:
        if not os.path.exists(found / part) and os.path.isdir(found) and os.access(found, os.R_OK):
            alike = [name for name in os.listdir(found) if _folded(name) == _folded(part)]
            part = alike[0] if len(alike) == 1 else part
        found /= part
    return found


def _folded(name: str) -> str:
    return normalize("NFC", name).casefold()
