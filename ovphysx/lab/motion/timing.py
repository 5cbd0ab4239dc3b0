"""Turns one path into positions at equal intervals, within limits. It starts and ends at rest."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import scipy

from ovphysx.description import Floats
from ovphysx.extras import require
from ovphysx.tensors.errors import PhysXError

Timing = Literal["trapezoidal", "double_s", "toppra"]
_CURVE_SAMPLES = np.linspace(0, 1, 65)
_TINY = 1e-9
_TOPPRA_SPACING, _TOPPRA_POINTS = 0.05, 400  # of the knots of its spline, in rad; and of its grid


class Limits(NamedTuple):
    """[J] each."""

    velocity: Floats
    acceleration: Floats
    jerk: Floats


class Profile(NamedTuple):
    """A motion, with its values at any times from 0 to its duration."""

    duration: float
    at: Callable[[Floats], Floats]


def trapezoid(speed: float, acceleration: float, _: float) -> Profile:
    """From 0 to 1."""
    speed = min(speed, math.sqrt(acceleration))
    ramp, duration = speed / acceleration, speed / acceleration + 1 / speed

    def at(times: Floats) -> Floats:
        rising, falling = np.minimum(times, ramp), np.maximum(times - (duration - ramp), 0)
        return np.asarray(speed * (times - rising) + acceleration / 2 * (rising**2 - falling**2))

    return Profile(duration, at)


def double_s(speed: float, acceleration: float, jerk: float) -> Profile:
    ruckig = require("ruckig", "motion", "double-S timing")
    given, found = ruckig.InputParameter(1), ruckig.Trajectory(1)
    given.current_position, given.target_position = [0.0], [1.0]
    given.max_velocity, given.max_acceleration, given.max_jerk = [speed], [acceleration], [jerk]
    ruckig.Ruckig(1).calculate(given, found)
    return Profile(found.duration, lambda times: np.array([found.at_time(time)[0][0] for time in times.tolist()]))


def profile_of(path: Floats, is_curve: bool, limits: Limits, timing: Timing = "trapezoidal") -> Profile:
    """The [W, J] waypoints lie evenly along a curve, or else it goes straight between them and stops at each."""
    if not np.ptp(path, axis=0).any():
        return Profile(0.0, lambda times: path[:1].repeat(len(times), 0))
    if timing == "toppra":
        return _time_optimal(path, is_curve, limits)
    law = trapezoid if timing == "trapezoidal" else double_s
    if is_curve:
        curve = scipy.interpolate.CubicSpline(np.linspace(0, 1, len(path)), path)
        slope, bend, twist = (np.abs(curve(_CURVE_SAMPLES, order)).max(axis=0) + _TINY for order in (1, 2, 3))
        # Half of each limit is left for going along the curve.
        speed = min(
            (limits.velocity / slope).min(),
            np.sqrt(limits.acceleration / bend / 2).min(),
            np.cbrt(limits.jerk / twist / 4).min(),
        )
        acceleration = min(
            ((limits.acceleration - bend * speed**2) / slope).min(), (limits.jerk / bend / speed / 12).min()
        )
        along = law(float(speed), float(acceleration), float((limits.jerk / slope / 2).min()))
        return Profile(along.duration, lambda times: np.asarray(curve(along.at(times))))
    ways = np.diff(path, axis=0)
    ways = ways[ways.any(axis=1)]
    parts = [law(*(float((limit / (np.abs(way) + _TINY * _TINY)).min()) for limit in limits)) for way in ways]
    starts = np.cumsum([0.0, *(part.duration for part in parts)])

    def at(times: Floats) -> Floats:
        shares = [part.at((times - start).clip(0, part.duration)) for part, start in zip(parts, starts, strict=False)]
        return np.asarray(path[0] + np.transpose(shares) @ ways)

    return Profile(float(starts[-1]), at)


def _time_optimal(path: Floats, is_curve: bool, limits: Limits) -> Profile:
    """It does not stop at corners, and so follows a spline through points that are close together along the path."""
    toppra, places = require("toppra", "motion", "TOPP-RA timing"), np.linspace(0, 1, len(path))
    if not is_curve:
        path = path[np.r_[True, np.diff(path, axis=0).any(axis=1)]]
        lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))]
        places = np.linspace(0, lengths[-1], math.ceil(lengths[-1] / _TOPPRA_SPACING) + 1)
        path = np.column_stack([np.interp(places, lengths, column) for column in path.T])
    kinds = toppra.constraint.JointVelocityConstraint, toppra.constraint.JointAccelerationConstraint
    bounds = [kind(np.column_stack([-limit, limit])) for kind, limit in zip(kinds, limits, strict=False)]
    grid = np.linspace(0, places[-1], max(_TOPPRA_POINTS, 8 * len(places)))
    solver = toppra.algorithm.TOPPRA(
        bounds, toppra.SplineInterpolator(places, path), grid, parametrizer="ParametrizeConstAccel"
    )
    if (found := solver.compute_trajectory()) is None:
        raise PhysXError("TOPP-RA found no timing")
    return Profile(float(found.duration), lambda times: np.asarray(found(times.clip(0, found.duration))))


def sampled(profile: Profile, dt: float) -> Floats:
    """[steps + 1, J], slowed just so that it takes whole steps."""
    steps = max(math.ceil(profile.duration / dt - _TINY), 0)
    return profile.at(np.linspace(0, profile.duration, steps + 1))
