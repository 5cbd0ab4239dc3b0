"""What steps bring about, as it is measured. `fault` says what is wrong in an arena, or ""."""

from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab.programs.arms import Arm
from ovphysx.lab.programs.cell import Cell
from ovphysx.lab.programs.objects import SceneObject

_TOUCHING = 0.005  # m


class Placed(NamedTuple):
    thing: SceneObject
    where: SceneObject | Floats
    is_inside: bool
    tolerance: float

    def goal(self, cell: Cell, row: int) -> Floats:
        """The point under the object's middle."""
        if not isinstance(self.where, SceneObject):
            return self.where
        point = self.where.middle_at(frame := cell._frames(self.where)[row])
        point[2] = max(self.where.surface_under(frame, point), self.where.foot_at(frame)[2])
        return point

    def fault(self, cell: Cell, row: int) -> str:
        thing, where = self.thing, self.where
        foot = thing.foot_at(frame := cell._frames(thing)[row])
        if not isinstance(where, SceneObject):
            if not (distance := np.linalg.norm(foot - where)) <= self.tolerance:
                return f"{thing.name} is {distance:.3f} m from its place"
        elif self.is_inside:
            local = np.linalg.solve(cell._frames(where)[row], [*thing.middle_at(frame), 1])[:3]
            if not ((where.bounds[0] < local) & (local < where.bounds[1])).all():
                return f"{thing.name} is not inside {where.name}"
        elif not abs(foot[2] - where.surface_under(cell._frames(where)[row], foot)) < _TOUCHING:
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
    """It is between the fingers, which it keeps apart."""

    thing: SceneObject
    arms: tuple[Arm, ...]

    def fault(self, cell: Cell, row: int) -> str:
        for arm in self.arms:
            local = np.linalg.solve(cell._frames(self.thing)[row], cell._tools(arm)[row, :, 3])[:3]
            gap = min(np.maximum(it.min(0) - local, local - it.max(0)).max() for it in self.thing.outlines)
            shares = (cell._state()[row, arm.fingers] - arm.closed) / (arm.open - arm.closed)
            if not (gap < arm.tip and 0.01 < shares.mean() < 0.99):
                return f"{arm.name} does not hold {self.thing.name}"
        return ""


Effect = Placed | JointAt | Held
