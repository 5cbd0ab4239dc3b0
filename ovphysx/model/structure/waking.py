"""What a change of structure does to sleeping bodies, which would not notice a lost support or a new obstacle."""

from dataclasses import replace

import numpy as np

from ovphysx.model.model import Model
from ovphysx.model.rows import SHARED
from ovphysx.model.table import Column
from ovphysx.tensors.flags import BodyFlag


def awakened(model: Model, worlds: Column, *, all_sleepers: bool = False) -> Model:
    """Wakes the bodies that have come to rest in these worlds; SHARED stands for all of them.

    Those that started asleep are left so, unless `all_sleepers`: building a scene in several calls must not drop them.
    """
    bodies, rest = model.bodies, model.bodies["rest"].copy()
    waking = (bodies["body_flags"] & BodyFlag.ASLEEP != 0) & (all_sleepers | (rest["time"] > 0))
    if SHARED not in worlds:
        waking &= np.isin(bodies["world"], worlds)
    rest["time"][waking] = 0
    flags = np.where(waking, bodies["body_flags"] & ~int(BodyFlag.ASLEEP), bodies["body_flags"])
    return replace(model, bodies=bodies.having(body_flags=flags, rest=rest))
