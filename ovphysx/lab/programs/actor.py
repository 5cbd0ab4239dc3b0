"""The motions that the atomic actions of one arena are made of."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab.motion.planners import REASONS, fault_of_curve
from ovphysx.lab.motion.timing import Limits, profile_of, sampled
from ovphysx.lab.programs.arms import Arm
from ovphysx.lab.programs.cell import Cell
from ovphysx.lab.programs.objects import SceneObject, shifted
from ovphysx.lab.programs.requests import Contact, Failure, Line, Route, Routine
from ovphysx.tensors.motion_records import Verdict

UP = np.array([0.0, 0.0, 1.0])
SHARES = np.linspace(0, 1, 7)  # of a straight way
_FIRST_CANDIDATES, _MOST_CANDIDATES = 2, 254
_GRIP_SECONDS, _PAUSE_SECONDS = 0.35, 0.1  # the latter for the joints to catch up with their targets


class Actor:
    """Its routines write the arena's row of `commands`, once in each tick."""

    def __init__(self, cell: Cell, row: int, commands: Floats, episode: int, seed: int) -> None:
        self.cell, self.row, self.commands, self.episode = cell, row, commands, episode
        self.rng = np.random.default_rng([seed, episode, 1])
        self.holding: dict[Arm, SceneObject] = {}
        self.upright: dict[SceneObject, Floats] = {}  # the frames in which objects were picked
        self.motions, self.retries, self.step = 0, 0, ""

    def frame(self, thing: SceneObject) -> Floats:
        frame: Floats = self.cell._frames(thing)[self.row]
        if not np.isfinite(frame).all():
            raise Failure(f"the pose of {thing.name} is not finite")
        return frame

    def tool(self, arm: Arm) -> Floats:
        return np.asarray(self.cell._tools(arm)[self.row])

    def wait(self, seconds: float = _PAUSE_SECONDS) -> Routine[None]:
        for _ in range(max(round(seconds * self.cell.program.fps), 1)):
            yield None

    def grip(self, arm: Arm, goal: Floats) -> Routine[None]:
        if not np.allclose(self.commands[arm.fingers], goal):
            ticks = round(_GRIP_SECONDS * self.cell.program.fps) + 1
            yield from self._play(arm.fingers, np.linspace(self.commands[arm.fingers], goal, ticks + 1))
            yield from self.wait()

    def release(self, arm: Arm) -> Routine[None]:
        """Opens, and backs away."""
        self.holding.pop(arm, None)
        yield from self.grip(arm, arm.open)
        yield from self.shift([arm], -arm.profile.approach * self.tool(arm)[:3, 2], is_needed=False)

    def move(self, paths: Mapping[Arm, Floats], is_curve: bool) -> Routine[None]:
        """Several arms keep in step."""
        columns = np.r_[tuple(arm.joints for arm in paths)]
        limits = Limits(*map(np.concatenate, zip(*(arm.limits for arm in paths), strict=True)))
        profile = profile_of(np.hstack(list(paths.values())), is_curve, limits)
        return self._play(columns, sampled(profile, 1 / self.cell.program.fps))

    def go(self, arm: Arm, goal: Floats) -> Routine[None]:
        """By a clear path."""
        path, reason = yield Route(arm, self._held(arm)), self._joints(arm), goal, self.rng.integers(2**31)
        if reason:
            raise Failure(reason + (yield Contact(arm, self._held(arm)), np.array([self._joints(arm), goal])))
        yield from self.move({arm: path}, is_curve=False)

    def line(
        self, arm: Arm, frames: Floats, start: Floats | None = None, ignored: Collection[str] | None = None
    ) -> Routine[tuple[Floats, str]]:
        """The positions along frames, as far as the arm can follow them, and why it cannot go on."""
        start = self._joints(arm) if start is None else start
        request = Line(arm, frozenset(), None if ignored is None else frozenset(ignored), False, len(frames) - 1)
        [found], [verdicts] = yield request, start, frames[None, 1:]
        path = np.vstack([start, found])
        return path[: 1 + np.append(verdicts, 1).nonzero()[0][0]], fault_of_curve(path, verdicts)

    def shift(self, arms: Sequence[Arm], way: Floats, is_needed: bool = True) -> Routine[None]:
        """Moves tools straight. Unless the whole way `is_needed`, they go as far as they reach, with no check."""
        paths, shares = {}, SHARES if np.abs(way).max() < 0.1 else np.linspace(0, 1, 25)
        ignored = [arm.name for arm in arms] + [self.holding[arm].name for arm in arms if arm in self.holding]
        for arm in arms:
            others = [name for name in ignored if name != arm.name] if is_needed else None
            paths[arm], fault = yield from self.line(arm, shifted(self.tool(arm), np.outer(shares, way)), None, others)
            if fault and is_needed:
                raise Failure(f"{arm.name}: {fault}")
        count = min(map(len, paths.values()))
        yield from self.move({arm: path[:count] for arm, path in paths.items()}, is_curve=True)

    def reach(
        self,
        arm: Arm,
        candidates: Floats,
        what: str,
        back: Floats | None = None,
        then: Callable[[Floats], Floats] | None = None,
    ) -> Routine[Floats]:
        """Goes to one of the first tool frames that can be reached, and straight for the last of the way, from `back`.

        `then` gives frames that the tool must be able to follow from there, and their positions are returned.
        """
        lines = candidates[:_MOST_CANDIDATES, None]
        if back is not None:
            lines = shifted(lines, np.broadcast_to(back, (len(candidates), 3))[: len(lines), None] * SHARES[:, None])
        first, count, reason, start = 0, _FIRST_CANDIDATES, "", self._joints(arm)
        while len(some := lines[first : first + count]):
            found, verdicts = yield Line(arm, self._held(arm), frozenset(), True, some.shape[1]), start, some
            for index in np.argsort(np.abs(found[:, -1] - start).max(axis=1), kind="stable"):
                path, rest = found[index], found[index, :1]
                fault = REASONS[Verdict(verdicts[index, 0])] or (
                    back is not None and fault_of_curve(path, verdicts[index])
                )
                if then and not fault:
                    rest, fault = yield from self.line(arm, then(some[index, 0]), path[0])
                if not fault:
                    yield from self.go(arm, path[-1])
                    yield from self.move({arm: path[::-1]}, is_curve=True)
                    self.motions += 1
                    yield from self.wait()
                    return np.asarray(rest)
                if not reason and verdicts[index, 0] != Verdict.OUT_OF_REACH:
                    reason = fault + (yield Contact(arm, self._held(arm)), path[[0, -1]])
            first, count = first + count, 2 * count
        raise Failure(f"{arm.name} cannot get to {what}: {reason or 'it is out of reach'}")

    def _play(self, columns: Any, samples: Floats) -> Routine[None]:
        for sample in samples[1:]:
            self.commands[columns] = sample
            yield None

    def _joints(self, arm: Arm) -> Floats:
        return self.commands[arm.joints].astype(float)

    def _held(self, arm: Arm) -> frozenset[str]:
        return frozenset([self.holding[arm].name] if arm in self.holding else [])
