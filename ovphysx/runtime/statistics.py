"""Statistics of the last step. They cost a step nothing: they are worked out when they are asked for."""

from dataclasses import dataclass

from ovphysx.kernels.solvers import solver_named
from ovphysx.runtime.solver_stats import SolverStats, solver_stats
from ovphysx.runtime.stepping import Stepping
from ovphysx.tensors.guard import exclusive


@dataclass(frozen=True)
class PerformanceStats:
    """Of the last step that advanced time."""

    step_seconds: float
    """On the wall clock, without callbacks. For a GPU step that nobody waited for, the sum of its stages."""
    stage_seconds: dict[str, float]
    """By the names of the kernels, in their order. The names may change between versions."""


class Statistics(Stepping):
    @exclusive
    def get_solver_stats(self) -> SolverStats:
        """Contacts, islands, substeps and residuals. All are 0 after a `step(0)` or a change of structure."""
        self._structure()
        if not (self._stepped and self._engine):
            return SolverStats()
        with self._launcher.active():
            return solver_stats(self._engine.storage, self._engine.layout, self._clock.last_step, self._single_island)

    @exclusive
    def get_performance_stats(self) -> PerformanceStats:
        """The time of the last step and of its stages. All are 0 after a change of structure."""
        self._structure()
        timers = solver_named(self._config.solver).timers
        if not self._engine:
            return PerformanceStats(0.0, dict.fromkeys(timers, 0.0))
        with self._launcher.active():
            # Tile 0 has the shared shapes, and does not run in every step.
            tiles = self._engine.storage.download("kernel_time")[1:, list(timers.values())] / 1e9
        if self._launcher.asynchronous:  # tiles run side by side
            seconds = tiles.max(axis=0)
        else:  # only a sample is timed, and threads overlap
            seconds = tiles.sum(axis=0) * ((self._step_seconds or 0.0) / (tiles.sum() or 1.0))
        total = float(seconds.sum()) if self._step_seconds is None else self._step_seconds
        return PerformanceStats(total, dict(zip(timers, seconds.tolist(), strict=True)))
