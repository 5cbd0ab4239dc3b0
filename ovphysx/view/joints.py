"""One robot's joints, as the sliders, the pointer and the plot use them."""

import numpy as np
from numpy.polynomial import Polynomial

from ovphysx import TensorType as T
from ovphysx.description import Floats
from ovphysx.tensors.flags import AxisKind, LengthKind, RowKind
from ovphysx.view.shown import VisibleWorlds


class Joints:
    def __init__(self, shown: VisibleWorlds, robot: int) -> None:
        robots = shown.engine.layout.robots
        tree = shown.engine.structure.robots["tree"][robots.order[robot]]
        self._shown, self.robot, self.path, self.names = shown, robot, str(robots.paths[robot]), tree.outline.dof_names
        self.is_fixed_base, count = tree.outline.is_fixed_base, len(self.names)
        self.slides = np.isin(np.arange(count), tree.axes["dof"][tree.axes["kind"] == AxisKind.SLIDE])
        self.units = [shown.length if slides else "rad" for slides in self.slides]
        rigid = {
            int(it["follower"]): (int(it["leader"]), Polynomial([it["offset"], it["ratio"]])) for it in tree.mimics
        }
        self._laws = _equalities(shown, robot) | rigid
        self.leads, self.coupling = ~np.isin(np.arange(count), list(self._laws)), np.eye(count)
        """From the motion of those that lead to that of all."""
        for follower, (leader, law) in list(self._laws.items()) * len(self._laws):  # a leader may follow in turn
            self.coupling[follower] = law.deriv()(0) * self.coupling[leader]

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
        positions = np.clip(positions, *self.read(T.ARTICULATION_DOF_LIMIT).T)
        for follower, (leader, law) in list(self._laws.items()) * len(self._laws):
            positions[follower] = law(positions[leader])
        return positions

    def _write(self, kind: T, values: Floats, moved: Floats) -> Floats:
        moved = np.asarray(np.abs(self.coupling) @ moved + moved > 0)
        self._shown.write(kind, self.path, np.where(moved, values, self.read(kind)))
        return moved


def _equalities(shown: VisibleWorlds, robot: int) -> dict[int, tuple[int, Polynomial]]:
    """The soft mimics of MJCF, between two of the robot's joints: each follower's leader and law."""
    layout, laws = shown.engine.layout, {}
    placed = layout.mechanisms
    for row in np.flatnonzero(placed.worlds == layout.robots.worlds[robot]):
        table, owners = placed.types[placed.type_index[row]].table, placed.robots[placed.first["member_slot"][row] :]
        rows = table("mechanism_row")
        for equality in rows[
            (rows["kind"] == RowKind.EQUALITY) & (rows["other_length"] >= 0) & (rows["starts_active"] > 0)
        ]:
            lengths = table("length")[[equality["length"], equality["other_length"]]]
            if ((lengths["kind"] == LengthKind.JOINTS) & (lengths["term_count"] == 1)).all():
                terms = table("term")[lengths["first_term"]]
                freedoms = table("freedom")[terms["freedom"]]
                if (owners[freedoms["member"]] == robot).all() and terms["coefficient"].all():
                    (own, other), (scale, other_scale) = lengths["offset"].tolist(), terms["coefficient"].tolist()
                    law = (Polynomial(equality["polynomial"])(Polynomial([other, other_scale])) - own) / scale
                    laws[int(freedoms["dof"][0])] = int(freedoms["dof"][1]), law
    return laws
