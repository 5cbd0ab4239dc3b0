"""When the next step of a free-running scene is due, and how long it is."""

import math
from typing import Any

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError

_MOST_LAG = 0.05  # s. Lateness up to this is made up for; more is given up, so a stall is not followed by a rush


class Pacing:
    """Schedules steps. The caller passes the time in, so it reads no clock itself."""

    def __init__(self, dt: Any, dt_range: Any, real_time: bool) -> None:
        self.dt, self._range, self._real_time = _positive(dt, "dt"), _checked_range(dt_range), real_time
        self.restart()

    def restart(self) -> None:
        """Forget the schedule, so that time spent paused is not caught up."""
        self.due, self._last = -math.inf, math.inf

    def take(self, now: float, chosen: float | None) -> float:
        """Return the size of the step that starts now, which is `chosen` if there is one, and schedule the next."""
        elapsed, self._last = now - self._last, now
        if chosen is None and self._range:
            dt, due = min(max(elapsed, self._range[0]), self._range[1]), now + self._range[0]
        else:
            dt = self.dt if chosen is None else chosen
            start = self.due if now - self.due <= _MOST_LAG else now
            due = start + (dt or self.dt)  # or steps of 0 would spin
        if self._real_time:
            self.due = due
        return dt


def _positive(value: Any, name: str) -> float:
    if arguments.number(value, name) <= 0:
        raise PhysXValueError(f"{name} must be above 0, not {value}")
    return arguments.step_size(value)


def _checked_range(dt_range: Any) -> tuple[float, float] | None:
    if dt_range is None:
        return None
    try:
        least, most = dt_range
    except (TypeError, ValueError):
        raise PhysXTypeError(f"dt_range must be the least and the greatest step size, not {dt_range!r}") from None
    least, most = _positive(least, "dt_range[0]"), _positive(most, "dt_range[1]")
    if least > most:
        raise PhysXValueError(f"dt_range must give the least step size first, not {dt_range!r}")
    return least, most
