"""The play, pause, step and reset buttons. They only record requests, which the stepping loop polls."""

from collections import deque
from time import monotonic
from typing import Any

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


def _taken(requests: deque[None]) -> bool:
    if is_waiting := bool(requests):
        requests.popleft()
    return is_waiting
