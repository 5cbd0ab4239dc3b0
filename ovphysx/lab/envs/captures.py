"""A physics `State` as one array, which can be pickled and sent."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovphysx import State


def packed(state: State) -> NDArray[np.uint8]:
    """The bytes of its file, so that they have that format's version and checks."""
    with tempfile.TemporaryDirectory() as folder:
        state.save(path := Path(folder, "physics"))
        return np.fromfile(path, np.uint8)


def unpacked(data: NDArray[np.uint8]) -> State:
    with tempfile.TemporaryDirectory() as folder:
        data.tofile(path := Path(folder, "physics"))
        return State.load(path)
