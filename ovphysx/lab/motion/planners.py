"""Paths in joint space and of the tool, and their timing. Results are on the host."""

from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.lab.motion.collisions import CollisionChecker
from ovphysx.lab.motion.solvers import TOLERANCES, KinematicChain
from ovphysx.lab.motion.timing import Limits, Timing, profile_of
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.foreign import to_host
from ovphysx.tensors.motion_records import Verdict

MOST_NODES = 4096
CURVE_WAYPOINTS = 16
REASONS = {
    Verdict.FOUND: "",
    Verdict.START_COLLIDES: "the start is in collision",
    Verdict.GOAL_COLLIDES: "the goal is in collision",
    Verdict.NO_PATH: "no clear path was found",
    Verdict.OUT_OF_REACH: "the goal is out of reach",
}
_MOST_JUMP = 5.0  # times the median distance between two waypoints of a curve


class Path(NamedTuple):
    """A path in each of B arenas. One that failed stays at its start."""

    positions: Floats
    """[B, W, J]. A shorter one repeats its last waypoint."""
    reasons: list[str]
    """Why each failed, or ""."""
    is_curve: bool = False
    """Whether the waypoints lie evenly along a smooth curve. Otherwise it runs straight between them."""

    @property
    def success(self) -> NDArray[np.bool_]:
        """[B] bools."""
        return np.array([not reason for reason in self.reasons], bool)


class Trajectory(NamedTuple):
    """A timed path in each of B arenas, from rest to rest. One that failed stays at its start."""

    positions: Floats
    """[B, T, J]. A shorter one repeats its last waypoint."""
    intervals: Floats
    """[B, T]: the seconds to each waypoint from the one before. 0 for the first, and for those that are repeated."""
    reasons: list[str]
    """Why each failed, or ""."""

    @property
    def success(self) -> NDArray[np.bool_]:
        """[B] bools."""
        return np.array([not reason for reason in self.reasons], bool)

    @property
    def duration(self) -> Floats:
        """[B] seconds."""
        return np.asarray(self.intervals.sum(axis=1))


@dataclass(frozen=True)
class LimitsCfg:
    """The most that a joint may have, in radians or metres and seconds. Each is one number, or one for each joint."""

    velocity: Any = 1.5
    acceleration: Any = 6.0
    jerk: Any = 100.0
    """Only double-S timing keeps to it."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            arguments.positive(value, f"LimitsCfg.{name}", np.size(value) if np.ndim(value) else 0)

    def _of(self, joints: int) -> Limits:
        if wrong := [name for name, value in vars(self).items() if np.size(value) not in (1, joints)]:
            raise PhysXValueError(f"LimitsCfg.{wrong[0]} must be one number, or one for each of the {joints} joints")
        return Limits(*(np.broadcast_to(np.array(value, float), joints) for value in vars(self).values()))


def joint_path(chain: KinematicChain, goal: Any, start: Any = None) -> Path:
    """Go straight to [B, J] positions, from `start` or the present ones, whatever is in the way."""
    with chain._on_device():
        _, _, *ends, reasons = _ends(chain, goal, start)
    return failing(Path(np.stack(ends, axis=1), reasons), reasons)


def collision_free_path(
    checker: CollisionChecker, goal: Any, start: Any = None, *, seed: int = 0, most_nodes: int = MOST_NODES
) -> Path:
    """Search for a path to [B, J] positions on which nothing touches, with trees of up to `most_nodes` together."""
    seeds = arguments.count(seed, "seed")
    most_nodes = 2 * (arguments.count(most_nodes, "most_nodes", 2**24, least=4) // 2)
    with checker.chain._on_device():
        queries, rows, start, goal, reasons = _ends(checker.chain, goal, start)
        couples = checker._couples()
        found, outcomes = map(to_host, queries.paths(rows, start, goal, couples, np.full(len(rows), seeds), most_nodes))
        is_blocked = np.isin(outcomes, (Verdict.START_COLLIDES, Verdict.GOAL_COLLIDES))
        ends = np.where((outcomes == Verdict.START_COLLIDES)[:, None], start, goal)[:, None]
        touches = to_host(queries.touches(rows, ends, couples))[:, 0] if is_blocked.any() else outcomes
    for row in np.flatnonzero(outcomes).tolist():
        between = f": {checker._words(touches[row])}" if is_blocked[row] else ""
        reasons[row] = reasons[row] or REASONS[Verdict(outcomes[row])] + between
    used = 2 + np.flatnonzero(np.diff(found, axis=1).any(axis=(0, 2))).max(initial=0)
    return failing(Path(found[:, :used].astype(float), reasons), reasons)


def cartesian_path(chain: KinematicChain, target: Any, start: Any = None, *, waypoints: int = CURVE_WAYPOINTS) -> Path:
    """Take the tool along a straight line to a [B, 7] pose, turning it evenly. A [B, 3] position keeps its rotation."""
    arguments.count(waypoints, "waypoints", 2**16, least=2)
    with chain._on_device():
        queries, rows, first, goal, is_valid = chain._problem(target, start)
        here, goal = to_host(queries.forward(rows, first[:, None])[0])[:, 0].astype(float), to_host(goal).astype(float)
        line = between(here, np.hstack([goal, here[:, goal.shape[1] :]]), waypoints)
        found = queries.inverse(rows, first, line[:, 1:], iterations=20, **TOLERANCES)
        path = np.concatenate([to_host(first)[:, None], to_host(found.qpos)], axis=1).astype(float)
        reasons = list(map(fault_of_curve, path, to_host(found.outcomes)))
    reasons = [
        reason if ok else "its input is not finite" for reason, ok in zip(reasons, to_host(is_valid), strict=True)
    ]
    return failing(Path(path, reasons, is_curve=True), reasons)


def timed(
    path: Path, limits: LimitsCfg | None = None, timing: Timing = "trapezoidal", *, dt: float = 1 / 120
) -> Trajectory:
    """Time a path as fast as the limits let this kind of timing, with waypoints at most `dt` seconds apart."""
    arguments.instance(path, "path", Path, "a Path")
    arguments.instance(limits, "limits", LimitsCfg | None, "a LimitsCfg")
    arguments.choice(timing, "timing", get_args(Timing))
    arguments.positive(dt, "dt")
    own = (limits or LimitsCfg())._of(path.positions.shape[2])
    profiles = [profile_of(each, path.is_curve, own, timing) for each in path.positions]
    steps = [int(np.ceil(profile.duration / dt - 1e-9)) for profile in profiles]
    shares = (np.minimum(np.arange(max(steps) + 1) / max(count, 1), 1) for count in steps)
    times = np.array([share * profile.duration for share, profile in zip(shares, profiles, strict=True)])
    positions = np.array([profile.at(own) for profile, own in zip(profiles, times, strict=True)])
    return Trajectory(positions, np.diff(times, axis=1, prepend=0), list(path.reasons))


def between(first: Floats, last: Floats, count: int) -> Floats:
    """[..., count, 7] poses along straight lines."""
    shares = np.linspace(0, 1, count)[:, None]
    turn = poses.rotation_vector(poses.multiply(last[..., 3:], poses.conjugate(first[..., 3:])))[..., None, :]
    turns = poses.turns_by((shares * turn).reshape(-1, 3)).reshape(*first.shape[:-1], count, 4)
    places = first[..., None, :3] + shares * (last - first)[..., None, :3]
    return np.concatenate([places, poses.multiply(turns, first[..., None, 3:])], -1)


def fault_of_curve(path: Floats, outcomes: Any) -> str:
    if outcomes.any():
        first = outcomes[outcomes != 0][0]
        return "the tool's line leaves its reach" if first == Verdict.OUT_OF_REACH else "the tool's line is blocked"
    steps = np.linalg.norm(np.diff(path, axis=0), axis=1)
    return "the tool's line passes a singularity" if steps.max() > _MOST_JUMP * np.median(steps) + 0.01 else ""


def failing(path: Path, reasons: list[str]) -> Path:
    """With these further reasons. The paths that have one stay at their starts."""
    path = path._replace(reasons=[old or new for old, new in zip(path.reasons, reasons, strict=True)])
    return path._replace(positions=np.where(path.success[:, None, None], path.positions, path.positions[:, :1]))


def _ends(chain: KinematicChain, goal: Any, start: Any) -> tuple[Any, Any, Floats, Floats, list[str]]:
    queries, rows, first = chain._start(start)
    first, (lower, upper) = to_host(first).astype(float), map(to_host, queries.state[-2:])
    last = to_host(chain._robot._arenas.broadcast(goal, first.shape, None, "goal")[0]).astype(float)
    is_valid, is_inside = np.isfinite(first + last).all(axis=1), ((last >= lower) & (last <= upper)).all(axis=1)
    reasons = np.where(
        is_valid, np.where(is_inside, "", "the goal is outside the joints' limits"), "its input is not finite"
    )
    first = np.nan_to_num(first, posinf=0, neginf=0)
    return queries, rows, first, np.where((reasons == "")[:, None], last, first), reasons.tolist()
