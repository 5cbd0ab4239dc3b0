"""Runs episodes of a program or of a policy in a cell."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from ovphysx import arguments
from ovphysx.lab.programs.cell import Cell
from ovphysx.lab.programs.datasets import DatasetWriter
from ovphysx.lab.programs.engine import AtomicActionEngine, Outcome, judged
from ovphysx.tensors.errors import PhysXValueError


def run_program(
    cell: Cell, episodes: int | None = None, *, seed: int = 0, dataset: str | os.PathLike[str] | None = None
) -> list[Outcome]:
    """Run episodes, by default one in each arena, and write those that succeed to a new folder."""
    arguments.instance(cell, "cell", Cell, "a Cell")
    count = cell.sim.num_envs if episodes is None else arguments.count(episodes, "episodes", least=1)
    return sorted(outcome for ended in ticks(cell, count, seed, dataset) for outcome in ended)


def ticks(cell: Cell, episodes: int, seed: int, dataset: str | os.PathLike[str] | None) -> Iterator[list[Outcome]]:
    """Yields what has ended, after each command. An arena that has ended starts the next episode."""
    engine, seed = AtomicActionEngine(cell), arguments.count(seed, "seed", 2**63)
    compiled = engine.compile(cell.program.steps)
    writer = None if dataset is None else DatasetWriter(dataset, cell, seed)

    def running() -> Iterator[list[Outcome]]:
        free, begun = list(range(cell.sim.num_envs)), 0
        while begun < episodes or engine.is_running:
            if rows := free[: episodes - begun]:
                numbers = range(begun, begun := begun + len(rows))
                cell.reset(rows, numbers, seed)
                engine.start(compiled, rows, numbers, seed)
            action, ended = engine.tick()
            if writer:
                writer.add(list(engine._running), cell.observe() | {"action": action})
                for row, outcome in ended.items():
                    writer.end(row, outcome.episode, outcome.success)
            cell.step(action)
            free = list(ended)
            yield list(ended.values())

    return running()


def evaluate_policy(
    cell: Cell, policy: Callable[[dict[str, Any]], Any], seconds: float, *, seed: int = 0
) -> list[Outcome]:
    """Let a policy turn `cell.observe()` into [B, A] commands, and then judge it by the program's lasting effects."""
    arguments.positive(seconds, "seconds")
    compiled, rows = AtomicActionEngine(cell).compile(cell.program.steps), range(cell.sim.num_envs)
    if not compiled._effects:
        raise PhysXValueError("the program has no lasting effect to judge a policy by: add an expect step")
    cell.reset(rows, rows, arguments.count(seed, "seed", 2**63))
    for _ in range(round(seconds * cell.program.fps)):
        cell.step(policy(cell.observe()))
    return [judged(cell, compiled, row, row) for row in rows]
