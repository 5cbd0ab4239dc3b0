"""The buttons for playback and keyframes. They only record requests, which the stepping loop polls."""

from collections import deque
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from ovphysx.view.page import Later
from ovphysx.view.shown import VisibleWorlds

POLL_SECONDS = 0.002
_SPEEDS = {"0.1": 0.1, "0.25": 0.25, "0.5": 0.5, "1": 1.0, "2": 2.0, "5": 5.0, "Unlimited": float("inf")}
_MOST_LAG = 0.05  # seconds; a longer delay is not made up for


class Playback:
    def __init__(self, server: Any, paused: bool) -> None:
        self.folder = server.gui.add_folder("Playback", visible=False)
        with self.folder:
            buttons = server.gui.add_button_group("", ("Play", "Pause", "Step", "Reset"))
            self._speed = server.gui.add_dropdown("Speed", tuple(_SPEEDS), initial_value="1")
        self.paused, self._due = paused, 0.0
        self._steps, self._resets = deque[None](), deque[None]()
        buttons.on_click(self._press)

    async def _press(self, event: Any) -> None:
        """Viser runs coroutines in order, and plain functions on a pool of threads."""
        if (button := event.target.value) == "Reset":
            self._resets.append(None)
        else:
            self.paused = button != "Play"
        if button == "Step":
            self._steps.append(None)

    @property
    def state(self) -> str:
        return "Paused" if self.paused else "Playing"

    @property
    def is_unlimited(self) -> bool:
        return _SPEEDS[self._speed.value] == float("inf")

    def takes_reset(self) -> bool:
        return _taken(self._resets)

    def takes_step(self, dt: float) -> bool:
        """Whether a step of `dt` seconds is due now."""
        if _taken(self._steps):
            return True
        if self.paused or (now := monotonic()) < self._due:
            return False
        self._due = max(self._due, now - _MOST_LAG) + dt / _SPEEDS[self._speed.value]
        return True


class Keyframes:
    """Puts the worlds that have it into a chosen keyframe, and then calls `after`."""

    def __init__(self, gui: Any, later: Later, after: Callable[[], None]) -> None:
        self._folder, self._later, self._after = gui.add_folder("Keyframes", visible=False), later, after
        with self._folder:
            self._choice = gui.add_dropdown("Keyframe", ("",))
            gui.add_button("Load keyframe").on_click(self._press)

    def offer(self, shown: VisibleWorlds) -> None:
        self._shown, names = shown, shown.physx.keyframe_names
        self._choice.options, self._folder.visible = names or [""], bool(names)

    async def _press(self, _: Any) -> None:
        self._later(partial(self._load, self._choice.value))

    def _load(self, name: str) -> None:
        self._shown.physx.reset_worlds(np.unique(self._shown.engine.layout.mechanisms.worlds_with(name)), name)
        self._after()


def _taken(requests: deque[None]) -> bool:
    if is_waiting := bool(requests):
        requests.popleft()
    return is_waiting
