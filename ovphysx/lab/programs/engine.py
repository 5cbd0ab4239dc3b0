"""Runs compiled steps in each arena at its own pace, and gives the commands. The caller steps the scene."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovphysx import arguments
from ovphysx.lab.manager import registry_of
from ovphysx.lab.motion import Trajectory
from ovphysx.lab.programs.actor import Actor
from ovphysx.lab.programs.cell import Cell
from ovphysx.lab.programs.compiler import Call, Compiled, Compiler
from ovphysx.lab.programs.requests import Failure, Routine, together
from ovphysx.lab.programs.steps import Step
from ovphysx.tensors.errors import PhysXValueError

_FINAL_SECONDS = 0.2  # for which the effects must last


class Outcome(NamedTuple):
    """How an episode ended."""

    episode: int
    step: str
    """The one that failed, or ""."""
    reason: str
    retries: int

    @property
    def success(self) -> bool:
        """Whether each step's effect was measured, and those that should last held at the end."""
        return not self.reason


class AtomicActionEngine:
    """Turns steps into commands for a cell's arms. A step that fails is tried again in its arena alone."""

    def __init__(self, cell: Cell) -> None:
        arguments.instance(cell, "cell", Cell, "a Cell")
        self._cell, self._commands = cell, cell.targets.copy()
        self._running: dict[int, tuple[Routine[Outcome], Actor]] = {}

    @property
    def is_running(self) -> bool:
        """Whether any arena has not ended."""
        return bool(self._running)

    def compile(self, steps: Sequence[Step]) -> Compiled:
        """Check steps that start with empty hands. An error names the step, and nothing moves."""
        return Compiler(self._cell).compiled(steps)

    def plan(self, step: Step, seed: int = 0) -> Trajectory:
        """Return the [B, T, A] commands of a step up to its first measurement: a move, or the way to a grasp."""
        own, fps = AtomicActionEngine(self._cell), self._cell.program.fps
        [call] = self.compile([step])._calls
        if not isinstance(call, Call):
            raise PhysXValueError("plan takes one action, not a parallel step")
        own.start(Compiled([call._replace(retries=0)], []), seed=seed)
        frames, counts, reasons = [own._commands.copy()], np.zeros(len(own._commands)), [""] * len(own._commands)
        while own.is_running:
            commands, ended = own.tick()
            own._running = {row: each for row, each in own._running.items() if not each[1].motions}
            frames.append(commands)
            counts[list(own._running)] += 1
            for row, outcome in ended.items():
                reasons[row] = outcome.reason
        steps = np.arange(len(frames))
        return Trajectory(np.stack(frames, 1).astype(float), ((steps > 0) & (steps <= counts[:, None])) / fps, reasons)

    def start(
        self,
        compiled: Compiled,
        rows: Sequence[int] | None = None,
        episodes: Sequence[int] | None = None,
        seed: int = 0,
    ) -> None:
        """Begin in all arenas or in some. The seed and an episode's number, by default its arena's, decide."""
        rows = range(len(self._commands)) if rows is None else rows
        episodes = rows if episodes is None else episodes
        arguments.instance(compiled, "compiled", Compiled, "a result of compile")
        for row, episode in zip(self._cell._checked(rows, episodes, seed), episodes, strict=True):
            self._commands[row] = self._cell.targets[row]
            actor = Actor(self._cell, row, self._commands[row], episode, seed)
            self._running[row] = _episode(actor, compiled), actor

    def tick(self) -> tuple[Any, dict[int, Outcome]]:
        """Return the [B, A] commands for `Cell.step`, and the outcomes of the arenas that have just ended."""
        ended = {}
        for row, reason in self._cell._clashes().items():
            if row in self._running and (actor := self._running[row][1]).step:
                ended[row] = Outcome(actor.episode, actor.step, reason, actor.retries)
                del self._running[row]
        answers: dict[int, Any] = dict.fromkeys(self._running)
        while answers:
            groups: dict[Any, list[tuple[Any, ...]]] = {}
            for row, answer in answers.items():
                try:
                    if request := self._running[row][0].send(answer):
                        groups.setdefault(request[0], []).append((row, *request[1:]))
                except StopIteration as stop:
                    ended[row] = stop.value
                    del self._running[row]
            answers = {}
            for kind, group in groups.items():
                rows, *given = zip(*group, strict=True)
                with registry_of(self._cell.sim).arenas.active():
                    answers.update(
                        zip(rows, kind.answer(self._cell._motion_queries(kind.arm), list(rows), *given), strict=True)
                    )
        return self._commands.copy(), dict(sorted(ended.items()))


def judged(cell: Cell, compiled: Compiled, row: int, episode: int, retries: int = 0) -> Outcome:
    for step, effect in compiled._effects:
        if fault := effect.fault(cell, row):
            return Outcome(episode, step, f"at the end, {fault}", retries)
    return Outcome(episode, "", "", retries)


def _episode(actor: Actor, compiled: Compiled) -> Routine[Outcome]:
    try:
        yield from _sequence(actor, compiled._calls)
    except Failure as failure:
        return Outcome(actor.episode, failure.step, str(failure), actor.retries)
    yield from actor.wait(_FINAL_SECONDS)
    return judged(actor.cell, compiled, actor.row, actor.episode, actor.retries)


def _sequence(actor: Actor, calls: list[Any]) -> Routine[None]:
    for call in calls:
        if not isinstance(call, Call):
            yield from together(_sequence(actor, branch) for branch in call)
            continue
        for left in reversed(range(call.retries + 1)):
            actor.step = call.step
            try:
                yield from call.action(actor, *call.arguments)
                break
            except Failure as failure:
                failure.step = call.step
                if not left:
                    raise
                actor.retries += 1
