"""Worlds never touch, so no articulation or joint may reach from one into another."""

import numpy as np

from ovphysx.model.model import Model
from ovphysx.model.table import Column
from ovphysx.tensors.errors import PhysXValueError


def check_whole(model: Model, groups: Column, exempt: Column, how: str) -> None:
    """Raises unless all that is joined is in one of the bodies' `groups`. Any joint may reach the `exempt` bodies."""
    links, sides, paths = model.link_rows(), model.joints["bodies"], model.bodies["path"]
    sides = np.where(np.append(exempt, True)[sides].any(axis=1, keepdims=True), -1, sides)
    for kind, table, rows in (("articulation", model.robots, links), ("joint", model.joints, sides)):
        if (apart := (rows >= 0) & (groups[rows] != groups[rows[:, :1]])).any():
            row, column = np.argwhere(apart)[0]
            raise PhysXValueError(
                f"the {kind} {table['path'][row]} would be split across worlds: "
                f"of {paths[rows[row, 0]]} and {paths[rows[row, column]]}, {how}"
            )
