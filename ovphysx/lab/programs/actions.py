"""The atomic actions, as routines of one arena. Each raises a Failure if what it measures is not what it meant."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab.programs.actor import SHARES, UP, Actor
from ovphysx.lab.programs.arms import Arm
from ovphysx.lab.programs.effects import ARRIVED, Effect, Held, JointAt, Placed
from ovphysx.lab.programs.objects import TOUCHING, SceneObject, frames_of, shifted, turned
from ovphysx.lab.programs.requests import CLOSE_CLEARANCE, Failure, Routine, together

PLAY = 0.004  # m that the open fingers must be wider than a grasp
_YAWS = np.pi / 6 * np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6])
_DROPS = CLOSE_CLEARANCE + np.array([0.002, 0.02, 0.04, 0.08])  # m; the higher ones are for narrow containers
_JOINT_ARRIVED = 0.05  # rad or m
_SPOTS = 12  # that are tried on a surface
_RESTING_SECONDS = 1.0
# What a grasp costs, beside 1 for pointing across the wanted way: for each metre from where it should be, for half a
# turn of the wrist, and at most by chance, which varies demonstrations and retries.
_PER_METRE, _PER_TURN, _CHANCE = 6.0, 0.2, 0.05


def expect(actor: Actor, effect: Effect) -> Routine[None]:
    if isinstance(effect, Placed):
        yield from _rested(actor, effect.thing)
    if fault := effect.fault(actor.cell, actor.row):
        raise Failure(fault)


def settle(actor: Actor, seconds: float) -> Routine[None]:
    things, ticks = actor.cell.registry.objects.values(), seconds * actor.cell.program.fps
    while moving := [each.name for each in things if not actor.cell._rests(each)[actor.row]]:
        if (ticks := ticks - 1) < 0:
            raise Failure(f"{moving[0]} does not rest")
        yield None


def move_joints(actor: Actor, arm: Arm, goal: Floats) -> Routine[None]:
    yield from _regained(actor, [arm], actor.holding.get(arm))
    yield from actor.go(arm, goal)
    actor.motions += 1
    yield from actor.wait()
    if not (error := np.abs(actor.cell._state()[actor.row, arm.joints] - goal).max()) < _JOINT_ARRIVED:
        raise Failure(f"a joint of {arm.name} stopped {error:.3f} short")


def move_end_effector(actor: Actor, arm: Arm, point: Floats, rotation: Sequence[float] | None) -> Routine[None]:
    yield from _regained(actor, [arm], actor.holding.get(arm))
    goal = actor.tool(arm).copy() if rotation is None else frames_of(np.r_[point, rotation])
    goal[:3, 3] = point
    yield from actor.reach(arm, goal[None], "its goal")
    if not (distance := np.linalg.norm(actor.tool(arm)[:3, 3] - point)) < ARRIVED:
        raise Failure(f"the tool of {arm.name} stopped {distance:.3f} m short")


def pick_up(actor: Actor, arms: Sequence[Arm], thing: SceneObject) -> Routine[None]:
    """With two arms, it is the coordinated pickment."""
    yield from together(actor.release(arm) for arm in arms if not np.allclose(actor.commands[arm.fingers], arm.open))
    yield from _rested(actor, thing)
    if not _has_tipped(actor, thing):
        actor.upright[thing] = actor.frame(thing)
    frame = actor.frame(thing)
    middle = thing.middle_at(frame)
    sides = {arm: arm.base - np.mean([each.base for each in arms], axis=0) for arm in arms}
    yield from together(_grasp(actor, arm, thing, -UP, middle + sides[arm]) for arm in arms)
    yield from together(actor.grip(arm, arm.closed) for arm in arms)
    actor.holding |= dict.fromkeys(arms, thing)
    yield from actor.shift(arms, arms[0].profile.approach * UP, is_needed=False)
    yield from actor.wait()
    yield from expect(actor, Held(thing, tuple(arms)))
    if not thing.foot_at(actor.frame(thing))[2] > thing.foot_at(frame)[2] + TOUCHING:
        raise Failure(f"{thing.name} is not lifted")


def move_held_object(actor: Actor, arm: Arm, thing: SceneObject, point: Floats) -> Routine[None]:
    yield from _regained(actor, [arm], thing)
    upright = actor.upright[thing]
    yield from actor.reach(arm, _holding(actor, arm, shifted(upright, point - thing.middle_at(upright))), "its goal")
    yield from expect(actor, Held(thing, (arm,), point))


def place(actor: Actor, arms: Sequence[Arm], effect: Placed) -> Routine[None]:
    """With two arms, it is the coordinated placement."""
    thing, height = effect.thing, arms[0].profile.approach * UP
    yield from _regained(actor, arms, thing)
    goals = effect.goals(actor.cell, actor.row, list(arms) * (len(arms) == 1))
    if len(arms) == 1:
        upright, drops = actor.upright[thing], np.outer(_DROPS if effect.is_inside else _DROPS[:1], UP)
        frames, failures = _holding(actor, arms[0], shifted(upright, -thing.foot_at(upright))), []
        for goal in islice(goals, _SPOTS):
            candidates = shifted(frames, goal + drops[:, None]).reshape(-1, 4, 4)
            try:
                yield from actor.reach(arms[0], candidates, f"the place of {thing.name}", height)
                break
            except Failure as failure:
                failures.append(failure)
        else:
            raise failures[0]
    else:
        way = (goal := next(goals)) + height - thing.foot_at(actor.frame(thing))
        rise = UP * max(way[2], 0)
        for part in (rise, way - rise):
            if np.abs(part).max() > CLOSE_CLEARANCE:
                yield from actor.shift(arms, part)
                yield from actor.wait()
        yield from actor.shift(arms, goal + _DROPS[0] * UP - thing.foot_at(actor.frame(thing)))
        yield from actor.wait()
    yield from together(map(actor.release, arms))
    yield from expect(actor, effect)
    if not effect.is_inside and _has_tipped(actor, thing):
        raise Failure(f"{thing.name} has tipped over")
    del actor.upright[thing]


def hand_over(actor: Actor, giver: Arm, taker: Arm, thing: SceneObject, point: Floats) -> Routine[None]:
    if taker in actor.holding:  # it lost it at an earlier try
        yield from actor.release(taker)
        yield from actor.go(taker, taker.home)
    yield from move_held_object(actor, giver, thing, point)
    yield from _grasp(actor, taker, thing, -UP, taker.base + point * UP)
    yield from actor.grip(taker, taker.closed)
    actor.holding[taker] = thing
    yield from expect(actor, Held(thing, (taker,)))
    yield from actor.release(giver)
    yield from expect(actor, Held(thing, (taker,)))


def press(actor: Actor, arm: Arm, effect: JointAt) -> Routine[None]:
    thing, (_, way, amount) = effect.thing, _motion(actor, effect)
    way, frame = way * (np.sign(amount) or 1), actor.frame(thing)
    middle, before = thing.middle_at(frame), 4 * CLOSE_CLEARANCE
    tip = middle + (((thing.points - thing.middle) @ (way @ frame[:3, :3])).min() - arm.tip - before) * way
    across = np.cross(way, actor.tool(arm)[:3, np.abs(way @ actor.tool(arm)[:3, :2]).argmin()])
    across /= np.linalg.norm(across)
    start = np.vstack([np.column_stack([np.cross(across, way), across, way, tip]), [0, 0, 0, 1]])
    push = np.outer(SHARES, (before + abs(amount)) * way)
    yield from actor.grip(arm, arm.closed)
    candidates = turned(tip, way, _YAWS) @ start
    path = yield from actor.reach(
        arm, candidates, thing.name, -arm.profile.approach * way, lambda it: shifted(it, push)
    )
    yield from actor.move({arm: path}, is_curve=True)
    yield from actor.wait(0.2)
    fault = effect.fault(actor.cell, actor.row)
    yield from actor.shift([arm], -arm.profile.approach * way, is_needed=False)
    yield from actor.grip(arm, arm.open)
    if fault:
        raise Failure(fault)


def operate(actor: Actor, arm: Arm, effect: JointAt) -> Routine[None]:
    """Slides or twists a link."""
    thing, (anchor, axis, amount) = effect.thing, _motion(actor, effect)
    assert thing.joint
    shares, middle = np.linspace(0, amount, 25), thing.middle_at(actor.frame(thing))
    moves = turned(anchor, axis, shares) if thing.joint.is_hinge else shifted(np.eye(4), np.outer(shares, axis))
    # A hinge is met along its axis, and the handle of a slide is at the end that is nearer to the arm.
    inward = axis * (np.sign(axis @ (middle - actor.tool(arm)[:3, 3])) or 1)
    way, near = (inward, middle) if thing.joint.is_hinge else (-UP, middle - inward)
    path = yield from _grasp(actor, arm, thing, way, near, lambda frame: moves @ frame)
    yield from actor.grip(arm, arm.closed)
    yield from actor.move({arm: path}, is_curve=True)
    yield from actor.wait(0.2)
    yield from actor.release(arm)
    yield from expect(actor, effect)


def _grasp(
    actor: Actor,
    arm: Arm,
    thing: SceneObject,
    way: Floats,
    near: Floats,
    then: Callable[[Floats], Floats] | None = None,
) -> Routine[Floats]:
    """Brings the open fingers round it, by choice pointing along `way` and close to `near`."""
    frames = actor.frame(thing) @ thing.grasps.frames[thing.grasps.widths < arm.opening - PLAY]
    costs = _PER_METRE * np.linalg.norm(frames[:, :3, 3] - near, axis=1) - frames[:, :3, 2] @ way
    costs += _CHANCE * actor.rng.random(len(frames)) - _PER_TURN / 2 * frames[:, :3, 1] @ actor.tool(arm)[:3, 1]
    if thing.is_loose and thing.grasps.widths.any():  # proposed ones give way, so that the fingertips clear the floor
        floor, down = thing.foot_at(actor.frame(thing))[2] + 2 * CLOSE_CLEARANCE, -frames[:, 2, 2]
        back = (floor - frames[:, 2, 3] + arm.tip * down).clip(0) * (down > 0.9)
        frames = shifted(frames, -back[:, None] * frames[:, :3, 2])
    frames = frames[np.argsort(costs, kind="stable")]
    return actor.reach(arm, frames, f"a grasp of {thing.name}", -arm.profile.approach * frames[:, :3, 2], then)


def _rested(actor: Actor, thing: SceneObject) -> Routine[None]:
    """Waits a short while at most."""
    for _ in range(round(_RESTING_SECONDS * actor.cell.program.fps)):
        if actor.cell._rests(thing)[actor.row]:
            break
        yield None


def _regained(actor: Actor, arms: Sequence[Arm], thing: SceneObject | None) -> Routine[None]:
    if thing and (arms[0] not in actor.holding or Held(thing, tuple(arms)).fault(actor.cell, actor.row)):
        yield from pick_up(actor, arms, thing)


def _holding(actor: Actor, arm: Arm, frame: Floats) -> Floats:
    """The tool's frames that put the held object at `frame`, and at that turned about the vertical."""
    thing = actor.holding[arm]
    return turned(thing.middle_at(frame), UP, _YAWS) @ frame @ np.linalg.solve(actor.frame(thing), actor.tool(arm))


def _motion(actor: Actor, effect: JointAt) -> tuple[Floats, Floats, float]:
    """The joint's anchor and axis in the arena, and how far it has to go."""
    joint, frame = effect.thing.joint, actor.frame(effect.thing)
    assert joint
    amount = effect.position - float(actor.cell._joint_positions(effect.thing)[actor.row])
    return frame[:3, :3] @ joint.anchor + frame[:3, 3], frame[:3, :3] @ joint.direction, amount


def _has_tipped(actor: Actor, thing: SceneObject) -> bool:
    now, before = (thing.height_at(it) for it in (actor.frame(thing), actor.upright.get(thing, actor.frame(thing))))
    return abs(now - before) > TOUCHING + before / 10
