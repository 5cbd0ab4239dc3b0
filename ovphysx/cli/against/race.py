"""Times two engines on one workload in turns, and checks that they moved alike."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ovphysx.cli import interruption, output
from ovphysx.cli.against.workload import Workload
from ovphysx.description import Floats

STEPS_PER_CONTROL = 4
_MEMORY = 0.95  # the share of a target's offset that is left after a control step
_LIKENESS = 0.15  # the share of the peer's figure by which ours may differ
_NOISE = {"height": 1e-3, "miss": 1e-4}  # m and rad: differences that count for nothing, where a figure is about zero

Targets = NDArray[np.float32]


class Engine(Protocol):
    name: str

    def reset(self) -> None:
        """Puts every world into the home pose."""

    def control(self, targets: Targets) -> Floats:
        """Writes [worlds, driven joints], takes the steps of one control step, and reads those joints' positions."""

    def heights(self) -> Floats:
        """Of the free bodies."""

    def trouble(self) -> str:
        """What has gone wrong since the reset, as a phrase that follows the engine's name, or nothing."""


class Rules(NamedTuple):
    control_steps: int = 100  # in a round
    rounds: int = 3
    wander: float = 0.05  # the targets' standard deviation, as a share of each joint's range

    @classmethod
    def of(cls, steps: int | None, rounds: int | None, wander: float | None) -> "Rules":
        """None keeps a default. Steps are rounded up to whole control steps."""
        given = steps and math.ceil(steps / STEPS_PER_CONTROL), rounds, wander
        return cls(**{name: value for name, value in zip(cls._fields, given, strict=True) if value is not None})  # type: ignore[arg-type]


class Figures(NamedTuple):
    """Of one engine. A mean over nothing is NaN."""

    world_steps_per_second: float
    height: float  # the mean of the free bodies
    miss: float  # the mean distance of the driven joints from their targets


class Result(NamedTuple):
    figures: dict[str, Figures]  # by the engines' names: the medians of the rounds
    objections: list[str]  # why the rates cannot be compared

    @property
    def ratio(self) -> float | None:
        """The first engine's rate over the second's."""
        rates = [figures.world_steps_per_second for figures in self.figures.values()]
        return None if self.objections or len(rates) != 2 else rates[0] / rates[1]


def race(engines: Sequence[Engine], workload: Workload, worlds: int, rules: Rules) -> Result:
    """Turns spread a machine's changes of speed over both engines. A round's targets are the same for both."""
    rounds: dict[str, list[Figures]] = {engine.name: [] for engine in engines}
    objections = []
    for engine in engines:  # the first steps allocate, compile and start threads
        _round(engine, workload, worlds, rules._replace(control_steps=1), 0)
    for seed in output.progress(f"Timing {output.counted(worlds, 'world')}", rules.rounds):
        for engine in engines:
            rounds[engine.name].append(_round(engine, workload, worlds, rules, seed))
            if trouble := engine.trouble():
                objections.append(f"{engine.name} {trouble}")
    figures = {name: Figures(*np.median(found, axis=0).tolist()) for name, found in rounds.items()}
    if len(engines) == 2:
        objections += _differences(workload, figures)
    return Result(figures, list(dict.fromkeys(objections)))


def _round(engine: Engine, workload: Workload, worlds: int, rules: Rules, seed: int) -> Figures:
    """The targets' offsets from home are an Ornstein-Uhlenbeck process of unit variance."""
    rng, home = np.random.default_rng(seed), workload.qpos[workload.driven_addresses]
    offsets, seconds, height, miss = np.zeros((worlds, len(home))), 0.0, 0.0, 0.0
    engine.reset()
    for _ in range(rules.control_steps):
        interruption.check()
        offsets = _MEMORY * offsets + math.sqrt(1 - _MEMORY**2) * rng.normal(size=offsets.shape)
        targets = np.clip(home + rules.wander * workload.spans * offsets, *workload.limits.T).astype(np.float32)
        start = time.perf_counter()
        positions = engine.control(targets)
        seconds += time.perf_counter() - start
        height += _mean(engine.heights() - workload.floor) / rules.control_steps
        miss += _mean(np.abs(positions - targets)) / rules.control_steps
    return Figures(worlds * rules.control_steps * STEPS_PER_CONTROL / seconds, height, miss)


def _mean(values: Floats) -> float:
    return float(values.mean(dtype=float)) if values.size else math.nan


def _differences(workload: Workload, figures: dict[str, Figures]) -> Iterator[str]:
    (_, ours), (peer, theirs) = figures.items()
    for name, exists in (("height", workload.free_poses), ("miss", workload.driven_names)):
        mine, other = getattr(ours, name), getattr(theirs, name)
        if exists and not abs(mine - other) <= max(_LIKENESS * abs(other), _NOISE[name]):
            yield f"the two do not move alike: the mean {name} is {mine:.4g} here and {other:.4g} in {peer}"
