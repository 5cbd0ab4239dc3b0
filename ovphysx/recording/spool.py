"""Frames on disk, as an `.npy` file of records that can be opened at any moment."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

_BLOCK_BYTES = 4 << 20


class Spool:
    """An append-only file of frames. It is never kept open, since a forked child would share its position."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            npy.read_magic(file)
            (counted,), _, self.dtype = npy.read_array_header_1_0(file)
            self._start = file.tell()
        if self.dtype.hasobject or not self.dtype.names:
            raise ValueError(f"{path.name} holds no frames")
        # After a power cut, the header may be ahead of the frames.
        self.count: int = min(counted, (path.stat().st_size - self._start) // self.dtype.itemsize)

    @classmethod
    def create(cls, path: Path, shapes: Mapping[str, tuple[int, ...]]) -> Self:
        """Each frame is a time, and a float32 array for each of `shapes`."""
        dtype = np.dtype([("times", "<f8"), *((name, "<f4", shape) for name, shape in shapes.items())])
        with path.open("xb") as file:
            _write_header(file, dtype, 0)
        return cls(path)

    def add(self, time: float, arrays: Mapping[str, NDArray[np.float32]]) -> None:
        """A frame counts only once all of it is written."""
        frame = np.empty((), self.dtype)
        frame["times"] = time
        for name, values in arrays.items():
            frame[name] = values
        with self._path.open("r+b") as file:
            file.seek(self._start + self.count * self.dtype.itemsize)  # over what an interrupted call has left
            file.write(frame.tobytes())
            file.flush()
            _write_header(file, self.dtype, self.count + 1)
        self.count += 1

    def blocks(self, name: str, rows: Any = ...) -> Iterator[NDArray[Any]]:
        """Yield one array of every frame, or some rows of it, a few frames at a time."""
        size = self.dtype.itemsize
        step = max(1, _BLOCK_BYTES // size)
        for first in range(0, self.count, step):
            # A map of the whole file would stay resident as it is read.
            frames = np.memmap(self._path, self.dtype, "r", self._start + first * size, min(step, self.count - first))
            yield np.array(frames[name][:, rows])


def _write_header(file: BinaryIO, dtype: np.dtype[Any], count: int) -> None:
    """Rewrite the header in place, which works because NumPy pads it to one length for every count."""
    file.seek(0)
    npy.write_array_header_1_0(file, {"descr": dtype.descr, "fortran_order": False, "shape": (count,)})
