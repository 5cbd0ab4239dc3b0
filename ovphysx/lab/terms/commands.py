"""Command terms: `func(env, rows, **params)` draws [n, size] commands for a `Subset`."""

import math

from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.lab.envs.subset import Subset
from ovphysx.lab.tasks.conforming import Fraction, Range
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.terms.events import drawn
from ovphysx.lab.terms.maths import turn_about

__all__ = ["orientation", "position", "velocity"]


def velocity(
    env: ManagedEnv,
    rows: Subset,
    x: Range = (-1.0, 1.0),
    y: Range = (-1.0, 1.0),
    yaw_rate: Range = (-1.0, 1.0),
    standing: Fraction = 0.05,
) -> Array:
    """Speeds along a body's X and Y, and about its Z. The share `standing` of the commands is zero."""
    return drawn(env, rows, x, y, yaw_rate) * (rows.uniform(0, 1, 1) >= standing)


def position(env: ManagedEnv, rows: Subset, x: Range, y: Range, z: Range) -> Array:
    """A point in a box of the arena."""
    return drawn(env, rows, x, y, z)


def orientation(env: ManagedEnv, rows: Subset, upright: bool = False) -> Array:
    """A quaternion, uniform over all rotations, or over those about the vertical."""
    xp, (first, second) = env.xp, (rows.uniform(-math.pi, math.pi) for _ in range(2))
    if upright:
        return turn_about(xp, 2, first)
    share, tilt = rows.uniform(0, 1), xp.zeros((len(rows), 4), xp.float32)
    tilt[:, 0], tilt[:, 3] = xp.sqrt(share), xp.sqrt(1 - share)  # the cosine of the tilt is uniform
    return poses.multiply(turn_about(xp, 2, first), poses.multiply(tilt, turn_about(xp, 2, second), xp), xp)
