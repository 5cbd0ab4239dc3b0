"""Checks steps against a scene, and against what the steps before them leave, and binds them to atomic actions."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab.programs import actions, steps
from ovphysx.lab.programs.arms import Arm
from ovphysx.lab.programs.cell import Cell
from ovphysx.lab.programs.effects import ARRIVED, Effect, Held, JointAt, Placed
from ovphysx.lab.programs.objects import SceneObject
from ovphysx.lab.programs.requests import Routine
from ovphysx.lab.tasks.conforming import named, suggestion
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.foreign import to_host

_LEAST_TOLERANCE = 1e-3


class Call(NamedTuple):
    step: str
    action: Callable[..., Routine[None]]
    arguments: tuple[Any, ...]
    retries: int


class Compiled:
    """Steps that are checked, and bound to one cell. Make them with `AtomicActionEngine.compile`."""

    def __init__(self, calls: list[Any], effects: list[Any]) -> None:
        self._calls = calls  # each is a Call, or a list of branches, which are lists like this
        self._effects = effects  # that must hold at the end, each after its step


class Compiler:
    def __init__(self, cell: Cell) -> None:
        self._cell, self._holding, self._used = cell, dict[Arm, SceneObject](), dict[str, str]()
        self._effects: dict[SceneObject, tuple[str, Effect]] = {}

    def compiled(self, given: Sequence[steps.Step]) -> Compiled:
        return Compiled(self._sequence(_numbered(given, "steps")), list(self._effects.values()))

    def _sequence(self, given: list[tuple[str, Any]]) -> list[Any]:
        calls: list[Any] = []
        for where, step in given:
            if isinstance(step, steps.Parallel):
                calls += self._stages(step, where)
                continue
            with named(where):
                self._where, self._retries = where, 0
                action, *bound = self._bound(step)
                calls.append(Call(where, action, tuple(bound), self._retries))
        return calls

    def _stages(self, step: steps.Parallel, where: str) -> list[Any]:
        """Barriers cut it into stages that run one after another."""
        parts, stages = list[list[list[tuple[str, Any]]]](), []
        for index, branch in enumerate(step.branches):
            parts.append([[]])
            for each in _numbered(branch, f"{where}[{index}]"):
                parts[-1].append([]) if isinstance(each[1], steps.Barrier) else parts[-1][-1].append(each)
        if not parts:
            raise PhysXValueError(f"{where}: it has no branches")
        if len({len(each) for each in parts}) > 1:
            raise PhysXValueError(f"{where}: each branch must have as many barriers as the others")
        for branches in zip(*parts, strict=True):
            before, used = self._used, []
            stages.append(stage := list[Any]())
            for branch in branches:
                self._used = {}
                stage.append(self._sequence(branch))
                used.append(self._used)
            for one, other in combinations(used, 2):
                if twice := [name for name in other if name in one]:
                    raise PhysXValueError(
                        f"{other[twice[0]]}: {twice[0]} is in use by {one[twice[0]]} at the same time"
                    )
            self._used = before | {name: by for each in used for name, by in each.items()}
        return stages

    def _bound(self, step: Any) -> tuple[Any, ...]:
        match step:
            case steps.Settle():
                return actions.settle, step.seconds
            case steps.Expect():
                if (thing := self._thing(step.object, "object")) in self._holding.values():
                    raise PhysXValueError(f"object: {thing.name} is still held")
                return actions.expect, self._placed(step, thing, [])
            case steps.Barrier():
                raise PhysXValueError("it must be in a branch of a parallel step")
        arms = [self._arm(name) for name in getattr(step, "arms", None) or [step.arm]]
        arm, self._retries = arms[0], min(each.profile.retries for each in arms)
        if len(set(arms)) < len(arms):
            raise PhysXValueError(f"arms has {arm.name} twice")
        match step:
            case steps.Pick() | steps.CoordinatedPickment():
                if not (thing := self._thing(step.object, "object")).is_loose:
                    raise PhysXValueError(f"object: {thing.name} is no loose, dynamic body")
                if holders := [each.name for each, held in self._holding.items() if held is thing]:
                    raise PhysXValueError(f"object: {holders[0]} holds {thing.name}")
                self._take(arms, thing)
                return actions.pick_up, arms, thing
            case steps.Place() | steps.CoordinatedPlacement():
                return actions.place, arms, self._placed(step, self._given_up(arms), arms)
            case steps.HandOver():
                if (taker := self._arm(step.to)) is arm:
                    raise PhysXValueError("to must be another arm")
                self._take([taker], thing := self._given_up(arms))
                return actions.hand_over, arm, taker, thing, self._near([arm, taker], step.at, "at", thing)
            case steps.MoveHeldObject():
                self._take(arms, thing := self._given_up(arms))
                self._effects[thing] = self._where, Held(thing, (arm,), point := self._near(arms, step.to, "to", thing))
                return actions.move_held_object, arm, thing, point
            case steps.Press() | steps.Slide() | steps.Twist():
                return self._operation(step, arm)
        if arm in self._holding:
            self._take(arms, self._given_up(arms))
        if isinstance(step, steps.MoveJoints):
            with named("to"):
                return actions.move_joints, arm, arm.positions(step.to)
        if step.rotation is not None and not np.any(step.rotation):
            raise PhysXValueError("rotation must not be zero")
        return actions.move_end_effector, arm, self._near(arms, step.to, "to"), step.rotation

    def _operation(self, step: steps.Press | steps.Slide | steps.Twist, arm: Arm) -> tuple[Any, ...]:
        thing, is_hinge = self._thing(step.object, "object"), isinstance(step, steps.Twist)
        if not (joint := thing.joint) or joint.is_hinge != is_hinge:
            raise PhysXValueError(f"object: {thing.name} is no link on a {'hinge' if is_hinge else 'slide'}")
        if not joint.limits[0] - 1e-6 <= step.to <= joint.limits[1] + 1e-6:
            raise PhysXValueError(f"to: its joint goes from {joint.limits[0]:.4g} to {joint.limits[1]:.4g}")
        self._check_hands([arm], None if isinstance(step, steps.Press) else thing)
        last = self._effects.get(thing, (None, None))[1]
        way = abs(step.to - (last.position if isinstance(last, JointAt) else joint.declared))
        effect = JointAt(thing, step.to, step.tolerance or max(way / 10, _LEAST_TOLERANCE))
        if isinstance(step, steps.Press):
            self._effects.pop(thing, None)
            return actions.press, arm, effect
        self._effects[thing] = self._where, effect
        return actions.operate, arm, effect

    def _arm(self, name: str | None) -> Arm:
        arms = self._cell.arms
        if name is None and len(arms) > 1:
            raise PhysXValueError(f"arm is missing: there are {', '.join(arms)}")
        if (name := next(iter(arms)) if name is None else name) not in arms:
            raise PhysXValueError(f"there is no arm {name!r}: {suggestion(name, list(arms))}")
        self._used.setdefault(name, self._where)
        return arms[name]

    def _thing(self, name: str, field: str) -> SceneObject:
        with named(field):
            self._used.setdefault(name, self._where)
            return self._cell.registry[name]

    def _check_hands(self, arms: list[Arm], thing: SceneObject | None) -> None:
        for arm in arms:
            if arm in self._holding:
                raise PhysXValueError(f"{arm.name} already holds {self._holding[arm].name}")
            if thing and not (thing.grasps.widths < arm.opening - actions.PLAY).any():
                raise PhysXValueError(
                    f"no part of {thing.name} fits between the fingers of {arm.name}, {arm.opening:g} m apart"
                )

    def _take(self, arms: list[Arm], thing: SceneObject) -> None:
        self._check_hands(arms, thing)
        self._holding |= dict.fromkeys(arms, thing)
        self._effects[thing] = self._where, Held(thing, tuple(arms))

    def _given_up(self, arms: list[Arm]) -> SceneObject:
        if empty := [arm.name for arm in arms if arm not in self._holding]:
            raise PhysXValueError(f"{empty[0]} holds nothing")
        thing = self._thing(self._holding[arms[0]].name, "object")
        if set(holders := [arm for arm, held in self._holding.items() if held is thing]) != set(arms):
            raise PhysXValueError(f"{thing.name} is held by {' and '.join(arm.name for arm in holders)}")
        self._holding = {arm: held for arm, held in self._holding.items() if held is not thing}
        return thing

    def _placed(
        self, step: steps.Place | steps.CoordinatedPlacement | steps.Expect, thing: SceneObject, arms: list[Arm]
    ) -> Placed:
        where: SceneObject | Floats
        if step.at is not None:
            where = self._near(arms, step.at, "at", thing)
        else:
            with named("inside" if step.on is None else "on"):
                if (where := self._cell.registry[step.on or step.inside or ""]) is thing:
                    raise PhysXValueError(f"it is {thing.name} itself")
        self._effects[thing] = (
            self._where,
            (effect := Placed(thing, where, step.inside is not None, step.tolerance or ARRIVED)),
        )
        return effect

    def _near(self, arms: list[Arm], point: Sequence[float], field: str, held: SceneObject | None = None) -> Floats:
        spare = _LEAST_TOLERANCE + (np.linalg.norm(np.ptp(held.bounds, axis=0)) if held else 0)
        for arm in arms:
            if (gap := to_host(arm.chain.inverse(point).position_error)[0]) > spare:
                raise PhysXValueError(f"{field}: {list(point)} is {gap:.2f} m beyond the reach of {arm.name}")
        return np.array(point, float)


def _numbered(given: Sequence[Any], where: str) -> list[tuple[str, Any]]:
    for index, step in enumerate(given):
        if type(step) not in steps.STEPS.values():
            raise PhysXValueError(f"{where}[{index}] must be a step such as Pick, not {step!r}")
    return [(f"{where}[{index}].{step.key}", step) for index, step in enumerate(given)]
