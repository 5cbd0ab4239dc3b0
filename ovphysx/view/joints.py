"""One robot's joints, as the sliders, the pointer and the plot use them."""

import numpy as np

from ovphysx import TensorType as T
from ovphysx.description import Floats
from ovphysx.tensors.flags import AxisKind
from ovphysx.view.shown import VisibleWorlds


class Joints:
    def __init__(self, shown: VisibleWorlds, robot: int) -> None:
        robots = shown.engine.layout.robots
        tree = shown.engine.structure.robots["tree"][robots.order[robot]]
        self._shown, self.robot, self.path, self.names = shown, robot, str(robots.paths[robot]), tree.outline.dof_names
        self.is_fixed_base, count = tree.outline.is_fixed_base, len(self.names)
        self.slides = np.isin(np.arange(count), tree.axes["dof"][tree.axes["kind"] == AxisKind.SLIDE])
        self.units = [shown.length if slides else "rad" for slides in self.slides]
        followers, leaders = (tree.axes["dof"][tree.mimics[end]] for end in ("follower", "leader"))
        self.leads, self._offsets = ~np.isin(np.arange(count), followers), np.zeros(count)
        self.coupling = np.eye(count)
        """From the motion of those that lead to that of all."""
        for _ in followers:  # a leader may follow in turn
            self.coupling[followers] = tree.mimics["ratio"][:, None] * self.coupling[leaders]
            self._offsets[followers] = tree.mimics["ratio"] * self._offsets[leaders] + tree.mimics["offset"]

    def read(self, kind: T = T.ARTICULATION_DOF_POSITION) -> Floats:
        return self._shown.read(kind, self.path)

    def aim(self, positions: Floats, moved: Floats) -> Floats:
        """Sets the targets of the masked joints, and of those that mimic them. Returns the mask of both."""
        return self._write(T.ARTICULATION_DOF_POSITION_TARGET, self._with_followers(positions), moved)

    def put(self, positions: Floats, moved: Floats) -> None:
        """Also puts them there, at rest."""
        moved = self.aim(positions, moved)
        self._write(T.ARTICULATION_DOF_POSITION, self._with_followers(positions), moved)
        self._write(T.ARTICULATION_DOF_VELOCITY, np.zeros(len(moved)), moved)

    def _with_followers(self, positions: Floats) -> Floats:
        return np.asarray(self.coupling @ positions.clip(*self.read(T.ARTICULATION_DOF_LIMIT).T) + self._offsets)

    def _write(self, kind: T, values: Floats, moved: Floats) -> Floats:
        moved = np.asarray(np.abs(self.coupling) @ moved + moved > 0)
        self._shown.write(kind, self.path, np.where(moved, values, self.read(kind)))
        return moved
