"""Frames on disk, until the recording is written."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLOCK_BYTES = 4 << 20


class Spool:
    """Each frame is a time, and a float32 array for each of `shapes`."""

    def __init__(self, folder: Path, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """`folder` is the destination's, since the system's temporary one is often itself in memory."""
        self.dtype = np.dtype([("times", "<f8"), *((name, "<f4", shape) for name, shape in shapes.items())])
        self.count = 0
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (it lives until `close`)

    def add(self, time: float, arrays: Mapping[str, NDArray[np.float32]]) -> None:
        frame = np.empty((), self.dtype)
        frame["times"] = time
        for name, values in arrays.items():
            frame[name] = values
        self._file.seek(self.count * self.dtype.itemsize)  # over what an interrupted call has left
        self._file.write(frame.tobytes())
        self._file.flush()
        self.count += 1

    def blocks(self, name: str, rows: Any = ...) -> Iterator[NDArray[Any]]:
        """One array of every frame, or some rows of it, a few frames at a time."""
        size = self.dtype.itemsize
        step = max(1, _BLOCK_BYTES // size)
        for first in range(0, self.count, step):
            # A map of the whole file would stay resident as it is read.
            frames = np.memmap(self._file, self.dtype, "r", first * size, min(step, self.count - first))
            yield np.array(frames[name][:, rows])

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported, and the rest of that frame is of no use
            self._file.close()
