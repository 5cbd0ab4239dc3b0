"""What the routine of one arena asks of the planning kernels. Like requests of all arenas are answered in one call."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab.motion.planners import MOST_NODES, REASONS
from ovphysx.lab.motion.queries import Queries
from ovphysx.lab.motion.solvers import TOLERANCES
from ovphysx.lab.programs.arms import Arm
from ovphysx.lab.programs.objects import poses_of
from ovphysx.tensors.foreign import to_host
from ovphysx.tensors.motion_records import Verdict

CLOSE_CLEARANCE = 0.002  # m, on the way to a grasp or a place
_RESTARTS = 15


class Failure(Exception):
    """Why a step failed in one arena."""

    step = ""


@dataclass(frozen=True)
class Line:
    """Inverse kinematics along each of K lists of W frames. The answer is [K, W, J] positions and [K, W] verdicts."""

    arm: Arm
    held: frozenset[str]
    ignored: frozenset[str] | None  # None for no check at all
    is_anywhere: bool  # whether it may start far from `start`
    waypoints: int

    def answer(
        self, queries: Queries, rows: list[int], starts: Sequence[Floats], frames: Sequence[Floats]
    ) -> Iterable[Any]:
        counts, checker = [len(each) for each in frames], self.arm.checker
        couples = None if self.ignored is None else checker._couples(self.held, self.ignored, CLOSE_CLEARANCE)
        found = queries.inverse(
            np.repeat(rows, counts),
            np.repeat(starts, counts, axis=0),
            poses_of(np.concatenate(frames)),
            couples,
            iterations=20,
            restarts=_RESTARTS * self.is_anywhere,
            **TOLERANCES,
        )
        ends = np.cumsum(counts)[:-1]
        return zip(
            np.split(to_host(found.qpos).astype(float), ends), np.split(to_host(found.outcomes), ends), strict=True
        )


@dataclass(frozen=True)
class Route:
    """A clear path between a start and a goal, by a seed. The answer is its waypoints, and why there is none."""

    arm: Arm
    held: frozenset[str]

    def answer(self, queries: Queries, rows: list[int], *given: Sequence[Any]) -> Iterable[Any]:
        starts, goals, seeds = map(np.array, given)
        found = queries.paths(np.array(rows), starts, goals, self.arm.checker._couples(self.held), seeds, MOST_NODES)
        return zip(to_host(found[0]).astype(float), (REASONS[Verdict(it)] for it in to_host(found[1])), strict=True)


@dataclass(frozen=True)
class Contact:
    """The answer names two bodies that some positions bring too close, after a colon."""

    arm: Arm
    held: frozenset[str]

    def answer(self, queries: Queries, rows: list[int], positions: Sequence[Floats]) -> Iterable[str]:
        checker = self.arm.checker
        found = queries.touches(np.array(rows), np.array(positions), checker._couples(self.held, (), CLOSE_CLEARANCE))
        return (f": {checker._words(it, self.held)}" if it >= 0 else "" for it in to_host(found).max(axis=1))


_Result = TypeVar("_Result")
Routine = Generator[tuple[Any, ...] | None, Any, _Result]
"""It yields a request with its arguments and gets the answer, or yields None and goes on in the next tick."""


def together(routines: Iterable[Routine[Any]]) -> Routine[None]:
    """Runs them side by side, until the last has ended."""
    running = list(routines)
    while running:
        for routine in list(running):
            try:
                request = next(routine)
                while request:
                    request = routine.send((yield request))
            except StopIteration:
                running.remove(routine)
        if running:
            yield None
