"""The three solvers beside each other, and how often PADMM converges."""

import numpy as np

from tests.benchmarks import workloads
from tests.benchmarks.figures.timing import in_turns, stepper
from tests.scenes import DT
from tests.solvers.linkages import Gait, walker

SOLVERS = ("soft_step", "xpbd", "padmm")
SETTLING_STEPS = 60
WALKING_TIME = 4.0  # s


def _walking(physx):
    gait, steps = Gait(physx), iter(range(1 << 30))

    def step():
        gait.command(next(steps) * DT)
        physx.step_sync(DT)

    for _ in range(SETTLING_STEPS):
        step()
    return step


def solvers(sized):
    for scene, worlds, prepare in (
        (workloads.tabletop, sized(256), lambda physx: stepper(physx, SETTLING_STEPS)),
        (walker, sized(64), _walking),
    ):
        times = in_turns(*(prepare(scene().simulate(worlds, solver=name)) for name in SOLVERS))
        rates = ", ".join(f"{name} {worlds / each:,.0f}" for name, each in zip(SOLVERS, times, strict=True))
        yield f"{scene.__name__}, {worlds} worlds: {rates} steps/s"


def convergence(sized):
    """A step of several substeps has converged only if all of them have."""
    worlds = sized(64)
    for rate in (120, 480, 1000):
        with walker().simulate(worlds, solver="padmm") as physx:
            gait, steps = Gait(physx), []
            for step in range(round(WALKING_TIME * rate)):
                gait.command(step / rate)
                physx.step_sync(1 / rate)
                stats = physx.get_solver_stats()
                iterations = stats.mean_iterations / stats.mean_substeps
                steps.append((len(stats.unconverged_worlds) / worlds, iterations, stats.max_joint_gap))
        failed, iterations, gaps = np.transpose(steps)
        yield (
            f"{worlds} walkers at {rate} Hz: {100 * (1 - failed.mean()):.2f} % of steps converge, "
            f"in {iterations.mean():.1f} iterations a substep; joints open by {1e6 * gaps.max():.1f} um at most"
        )
