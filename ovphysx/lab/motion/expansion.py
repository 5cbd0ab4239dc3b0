"""Makes varied trajectories of one demonstration. It neither simulates nor stores them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.lab.motion.planners import Trajectory
from ovphysx.tensors.errors import PhysXValueError

Operator = Callable[[Floats, Floats, float, np.random.Generator], tuple[Floats, Floats]]
_WAVES = 3


def _detour(positions: Floats, intervals: Floats, size: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Smooth bumps of up to `size`, which leave both ends and their speeds as they are."""
    shares = np.cumsum(intervals)[:, None] / intervals.sum()
    waves = np.sin(np.pi * shares * np.arange(1, _WAVES + 1)) * np.sin(np.pi * shares) / _WAVES
    return positions + waves @ rng.uniform(-size, size, (_WAVES, positions.shape[1])), intervals


def _slow_down(positions: Floats, intervals: Floats, size: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    return positions, intervals * rng.uniform(1, 1 + size)


def _warp(positions: Floats, intervals: Floats, size: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Slower in one part, and nowhere faster."""
    wave = np.sin(np.pi * (np.linspace(0, 1, len(intervals)) + rng.random())) ** 2
    return positions, intervals * (1 + size * wave)


OPERATORS: dict[str, Operator] = {"detour": _detour, "slow_down": _slow_down, "warp": _warp}


class Expansion(NamedTuple):
    """The result of `expand`."""

    trajectories: Trajectory
    """One row for each candidate that was kept."""
    coverage: int
    """How many cells of joint space they visit together."""
    rejected: dict[str, int]
    """How many were not kept, by their reasons."""


def expand(
    demonstration: Trajectory,
    operators: Mapping[str, float],
    *,
    count: int,
    budget: int | None = None,
    seed: int = 0,
    cell: float = 0.05,
    fault: Callable[[Floats, Floats], Any] | None = None,
) -> Expansion:
    """Draw up to `count` candidates from a demonstration's first arena, in at most `budget` tries, or ten for each.

    `operators` gives sizes for "detour", in radians, and for "slow_down" and "warp", as shares of the time. A candidate
    is kept if it is in a `cell` of joint space at a tenth of a second in which no earlier one is, and if
    `fault(positions, intervals)` gives no reason against it.
    """
    arguments.instance(demonstration, "demonstration", Trajectory, "a Trajectory")
    if unknown := [name for name in operators if name not in OPERATORS]:
        raise PhysXValueError(f"there is no operator {unknown[0]!r}: there are {', '.join(OPERATORS)}")
    for name, size in operators.items():
        arguments.numbers(size, f"operators[{name!r}]", least=0)
    arguments.positive(cell, "cell")
    if not demonstration.duration[0] > 0:
        raise PhysXValueError("the demonstration does not move")
    count, rng = arguments.count(count, "count"), np.random.default_rng(arguments.count(seed, "seed"))
    kept, visited, rejected = list[tuple[Floats, Floats]](), set[tuple[int, ...]](), dict[str, int]()
    for _ in range(10 * count if budget is None else arguments.count(budget, "budget")):
        if len(kept) == count:
            break
        candidate = demonstration.positions[0], demonstration.intervals[0]
        for name, size in operators.items():
            candidate = OPERATORS[name](*candidate, size, rng)
        cells = set(
            map(
                tuple,
                np.floor(np.column_stack([10 * np.cumsum(candidate[1]), candidate[0] / cell])).astype(int).tolist(),
            )
        )
        if reason := "it covers nothing new" if cells <= visited else fault and fault(*candidate):
            rejected[str(reason)] = rejected.get(str(reason), 0) + 1
        else:
            kept.append(candidate)
            visited |= cells
    shape = demonstration.positions.shape[1:]
    parts = (np.reshape([each[part] for each in kept], (-1, *shape[: 2 - part])) for part in (0, 1))
    return Expansion(
        Trajectory(next(parts), next(parts), [""] * len(kept)), len({each[1:] for each in visited}), rejected
    )
