"""Keeps MuJoCo from logging to the terminal and to a file in the working folder."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import mujoco


class _Log:
    """MuJoCo has one log for the process, so the user's settings return once no thread of ours is in it."""

    def __init__(self) -> None:
        self._lock, self._users, self._theirs = threading.Lock(), 0, mujoco.MjLogConfig.get()

    @contextmanager
    def silenced(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._theirs, ours = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
                ours.logto_console = ours.logto_file = False
                ours.set()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._theirs.set()


quiet = _Log().silenced
