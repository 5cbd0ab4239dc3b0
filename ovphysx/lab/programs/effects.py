"""What steps bring about, as it is measured. `fault` says what is wrong in an arena, or ""."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab.programs.arms import Arm
from ovphysx.lab.programs.cell import Cell
from ovphysx.lab.programs.objects import TOUCHING, SceneObject

ARRIVED = 0.02  # m
_ROOM, _GRID = 0.02, np.linspace(0, 1, 15)  # m between two objects, and shares of a surface
_STEEPEST = 0.2  # a slope


class Placed(NamedTuple):
    thing: SceneObject
    where: SceneObject | Floats
    is_inside: bool
    tolerance: float

    def goals(self, cell: Cell, row: int, arms: list[Arm]) -> Iterator[Floats]:
        """Points for the object's foot: the middle of a surface if that is free, and then others that are."""
        if not isinstance(where := self.where, SceneObject):
            yield where
            return
        frame, own = cell._frames(where)[row], cell._frames(self.thing)[row]
        radius, sky = self.thing.radius_at(own), where.top_at(frame) + 1

        def on_surface(point: Floats) -> Floats:
            return np.array([*point[:2], where.surface_under(frame, np.array([*point[:2], sky]))])

        things = (it for it in cell.registry.objects.values() if it.is_loose and it not in (self.thing, where))
        frames = {each: cell._frames(each)[row] for each in things}
        taken = [(it.foot_at(at), it.radius_at(at) + radius + _ROOM) for it, at in frames.items()]

        def is_free(spot: Floats) -> bool:
            near = (np.linalg.norm((foot - spot)[:2]) < room and foot[2] > spot[2] - _ROOM for foot, room in taken)
            return bool(np.isfinite(spot[2])) and all(arm.is_about(spot) for arm in arms) and not any(near)

        if is_free(middle := on_surface(where.middle_at(frame))):
            yield middle
        corners = where.points @ frame[:2, :3].T + frame[:2, 3]
        grid = corners.min(axis=0) + np.array(list(product(_GRID, _GRID))) * np.ptp(corners, axis=0)
        for spot in map(on_surface, grid[np.argsort(np.linalg.norm(grid - middle[:2], axis=1), kind="stable")]):
            around = (on_surface(spot + radius * np.array([x, y, 0]))[2] for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1)))
            is_low = not self.is_inside or spot[2] < sky - 1 - TOUCHING
            if is_low and is_free(spot) and all(abs(each - spot[2]) < _STEEPEST * radius for each in around):
                yield spot
        yield np.array([*middle[:2], max(middle[2], where.foot_at(frame)[2])])  # where the planner will say why not

    def fault(self, cell: Cell, row: int) -> str:
        thing, where = self.thing, self.where
        foot = thing.foot_at(frame := cell._frames(thing)[row])
        if not isinstance(where, SceneObject):
            if not (distance := np.linalg.norm(foot - where)) <= self.tolerance:
                return f"{thing.name} is {distance:.3f} m from its place"
        elif self.is_inside:
            other = cell._frames(where)[row]
            if not (
                where.surface_under(other, thing.middle_at(frame)) > -np.inf
                and foot[2] < where.top_at(other) - TOUCHING
            ):
                return f"{thing.name} is not inside {where.name}"
        elif not where.bears(cell._frames(where)[row], thing, frame):
            return f"{thing.name} is not on {where.name}"
        return "" if cell._rests(thing)[row] else f"{thing.name} does not rest"


class JointAt(NamedTuple):
    thing: SceneObject
    position: float
    tolerance: float

    def fault(self, cell: Cell, row: int) -> str:
        if abs((now := cell._joint_positions(self.thing)[row]) - self.position) <= self.tolerance:
            return ""
        return f"the joint of {self.thing.name} is at {now:.3g}, not at {self.position:g}"


class Held(NamedTuple):
    """It is between the fingers, which it keeps apart, and rests on nothing."""

    thing: SceneObject
    arms: tuple[Arm, ...]
    point: Floats | None = None  # of its middle

    def fault(self, cell: Cell, row: int) -> str:
        for arm in self.arms:
            local = np.linalg.solve(cell._frames(self.thing)[row], cell._tools(arm)[row, :, 3])[:3]
            gap = min(np.maximum(it.min(0) - local, local - it.max(0)).max() for it in self.thing.outlines)
            shares = (cell._state()[row, arm.fingers] - arm.closed) / (arm.open - arm.closed)
            if not (gap < arm.tip and 0.01 < shares.mean() < 0.99):
                return f"{arm.name} does not hold {self.thing.name}"
        thing, frame = self.thing, cell._frames(self.thing)[row]
        others = (each for each in cell.registry.objects.values() if each is not thing)
        if thing.foot_at(frame)[2] < TOUCHING or any(it.bears(cell._frames(it)[row], thing, frame) for it in others):
            return f"{thing.name} is not lifted"
        if self.point is not None and not (distance := np.linalg.norm(thing.middle_at(frame) - self.point)) < ARRIVED:
            return f"{thing.name} is {distance:.3f} m from its goal"
        return ""


Effect = Placed | JointAt | Held
