"""Combines two materials' friction as USD says. MuJoCo alone would take the greater."""

from typing import Any

import mujoco
import numpy as np

from ovphysx.description import CombineMode, Table

_COLUMNS = [0, 0, 1, 2, 2]  # a contact's five coefficients: two of sliding, one of twisting, two of rolling


class Friction:
    def __init__(self, colliders: Table) -> None:
        """`colliders` has a row for each geom."""
        fields = ("dynamic_friction", "torsional_friction", "rolling_friction")
        self._values = np.column_stack([colliders[field] for field in fields])[:, _COLUMNS]
        self._modes = colliders["friction_mode"]
        self._is_uniform = (self._values == self._values[:1]).all() and (self._modes != CombineMode.MULTIPLY).all()

    def correct(self, model: Any, data: Any) -> None:
        """Between finding the contacts and solving them."""
        if self._is_uniform or not data.ncon:
            return
        geoms = data.contact.geom
        one, other = self._values[geoms.T]
        choices = (one + other) / 2, np.minimum(one, other), one * other, np.maximum(one, other)  # as CombineMode
        combined = np.maximum(np.choose(self._modes[geoms].max(axis=1)[:, None], choices), mujoco.mjMINMU)
        if (combined != data.contact.friction).any():
            data.contact.friction[:] = combined
            for stage in (mujoco.mj_makeConstraint, mujoco.mj_island, mujoco.mj_projectConstraint):
                stage(model, data)
            mujoco.mj_fwdVelocity(model, data)
