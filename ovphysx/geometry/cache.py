"""Keeps what is slow to cook on disk, under a hash of its input."""

import contextlib
import hashlib
import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx.files import draft_of

Arrays = list[NDArray[Any]]
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def cached(content: Iterable[bytes], cook: Callable[[], Arrays]) -> Arrays:
    """Returns what `cook` gives, now or in an earlier run. A damaged or unwritable cache only costs time."""
    name = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in content)).hexdigest()
    # `Path.home` raises RuntimeError for a user without a home, as in some containers.
    with contextlib.suppress(OSError, RuntimeError):
        if arrays := _decode((_cache_folder() / name).read_bytes()):
            return arrays
    arrays = cook()
    with contextlib.suppress(OSError, RuntimeError):
        _cache_folder().mkdir(parents=True, exist_ok=True)
        with draft_of(_cache_folder() / name) as draft:  # processes that load together never see half a file
            draft.write_bytes(_encode(arrays))
    return arrays


def _cache_folder() -> Path:
    if chosen := os.environ.get("OVPHYSX_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ovphysx"


def _encode(arrays: Arrays) -> bytes:
    archive = io.BytesIO()
    np.savez(archive, *arrays)
    return hashlib.sha256(archive.getvalue()).digest() + archive.getvalue()


def _decode(data: bytes) -> Arrays:
    checksum, archive = data[:_CHECKSUM_SIZE], data[_CHECKSUM_SIZE:]
    if hashlib.sha256(archive).digest() != checksum:
        return []
    return list(np.load(io.BytesIO(archive), allow_pickle=False).values())
