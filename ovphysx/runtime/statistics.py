"""Statistics of the last step. They cost a step nothing: they are worked out when they are asked for."""

from dataclasses import dataclass

from ovphysx.runtime.core import Core
from ovphysx.runtime.solver_stats import SolverStats, solver_stats


@dataclass(frozen=True)
class PerformanceStats:
    """The timings of the last step that advanced time."""

    step_seconds: float
    """The wall time without callbacks. For a GPU step that nobody waited for, it is the sum of the stages."""
    stage_seconds: dict[str, float]
    """The time of each kernel by its name, in their order. The names may change between versions."""


class Statistics:
    def __init__(self, core: Core) -> None:
        self._core = core

    def get_solver_stats(self) -> SolverStats:
        """Return the last step's counts, errors and convergence. `step(0)` or a new structure zeroes them."""
        core = self._core
        core.require_alive()
        if not (core.has_stepped and core.engine):
            return SolverStats()
        with core.launcher.active():
            return solver_stats(
                core.engine.storage, core.engine.layout, core.solver, core.clock.last_step, core.single_island
            )

    def get_performance_stats(self) -> PerformanceStats:
        """Return the time of the last step and of its stages. All are 0 after a change of structure."""
        core = self._core
        core.require_alive()
        timers = core.solver.timers
        if not core.engine:
            return PerformanceStats(0.0, dict.fromkeys(timers, 0.0))
        with core.launcher.active():
            # Tile 0 has the shared shapes, and does not run in every step.
            tiles = core.engine.storage.download("kernel_time")[1:, list(timers.values())] / 1e9
        if core.launcher.asynchronous:  # tiles run side by side
            seconds = tiles.max(axis=0)
        else:  # only a sample is timed, and threads overlap
            seconds = tiles.sum(axis=0) * ((core.step_seconds or 0.0) / (tiles.sum() or 1.0))
        total = float(seconds.sum()) if core.step_seconds is None else core.step_seconds
        return PerformanceStats(total, dict(zip(timers, seconds.tolist(), strict=True)))
