"""Keeps slowly cooked point sets on disk, under a hash of what they were cooked from."""

import contextlib
import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from ovphysx.description import Floats

_CHECKSUM_SIZE = hashlib.sha256().digest_size


def cached(content: Iterable[bytes], cook: Callable[[], list[Floats]]) -> list[Floats]:
    """What `cook` returns, now or in an earlier run. A cache that is damaged or unwritable only costs time."""
    name = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in content)).hexdigest()
    # `Path.home` raises RuntimeError for a user without a home, as in some containers.
    with contextlib.suppress(OSError, RuntimeError):
        if pieces := _decode((_folder() / name).read_bytes()):
            return pieces
    pieces = cook()
    with contextlib.suppress(OSError, RuntimeError):
        _write(_folder() / name, _encode(pieces))
    return pieces


def _folder() -> Path:
    if chosen := os.environ.get("OVPHYSX_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ovphysx"


def _encode(pieces: list[Floats]) -> bytes:
    archive = io.BytesIO()
    np.savez(archive, *pieces)
    return hashlib.sha256(archive.getvalue()).digest() + archive.getvalue()


def _decode(data: bytes) -> list[Floats]:
    checksum, archive = data[:_CHECKSUM_SIZE], data[_CHECKSUM_SIZE:]
    if hashlib.sha256(archive).digest() != checksum:
        return []
    return list(np.load(io.BytesIO(archive), allow_pickle=False).values())


def _write(path: Path, data: bytes) -> None:
    """Through a rename, so that processes which load the same scene together never see half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        draft.write_bytes(data)
        draft.replace(path)
