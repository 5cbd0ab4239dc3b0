"""From a goal to a trajectory that has been timed and checked."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.lab.motion import planners
from ovphysx.lab.motion.collisions import CollisionChecker
from ovphysx.lab.motion.planners import LimitsCfg, Path, Trajectory
from ovphysx.lab.motion.solvers import TOLERANCES
from ovphysx.lab.motion.timing import Timing
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.foreign import to_host

Planner = Callable[[Floats, Floats], Any]
_LEAST_GAP = 1e-4  # m, that a trajectory must keep
_SLACK = 1e-5  # of a joint's limits, for rounding


class MotionGenerator:
    """Plans, times and checks motions of a checker's chain from where it is. It does not step or write to the scene.

    `planner` replaces the search: it takes [B, J] starts and goals on the host, and gives [B, W, J] waypoints between.
    """

    def __init__(
        self,
        checker: CollisionChecker,
        limits: LimitsCfg | None = None,
        timing: Timing = "trapezoidal",
        *,
        dt: float = 1 / 120,
        planner: Planner | None = None,
    ) -> None:
        arguments.instance(checker, "checker", CollisionChecker, "a CollisionChecker")
        arguments.instance(limits, "limits", LimitsCfg | None, "a LimitsCfg")
        arguments.choice(timing, "timing", get_args(Timing))
        arguments.positive(dt, "dt")
        self._checker, self._limits, self._timing, self._dt = checker, limits, timing, dt
        self._planner = None if planner is None else arguments.callback(planner, "planner")

    def to_joints(self, goal: Any, *, seed: int = 0) -> Trajectory:
        """Go to [B, J] positions."""
        return self._finished(self._path(goal, seed))

    def to_pose(self, target: Any, *, straight: bool = False, seed: int = 0) -> Trajectory:
        """Bring the tool to a [B, 7] pose or a [B, 3] position, by any way or along a `straight` line."""
        chain = self._checker.chain
        if arguments.flag(straight, "straight"):
            return self._finished(planners.cartesian_path(chain, target))
        found = chain.inverse(target, avoid=self._checker)
        is_near = to_host(found.position_error) <= TOLERANCES["position_tolerance"]
        is_near &= to_host(found.rotation_error) <= TOLERANCES["rotation_tolerance"]
        reasons = np.where(is_near, "", "the goal is out of reach").tolist()
        path = self._path(found.qpos, seed)
        return self._finished(planners.failing(path._replace(reasons=reasons), path.reasons))

    def _path(self, goal: Any, seed: int) -> Path:
        if self._planner is None:
            return planners.collision_free_path(self._checker, goal, seed=seed)
        ends = planners.joint_path(self._checker.chain, goal)
        start, last = ends.positions.swapaxes(0, 1)
        given = np.asarray(to_host(self._planner(start.copy(), last.copy())), float)
        if given.ndim != 3 or given.shape[::2] != start.shape:
            raise PhysXValueError(f"the planner gave {given.shape}, but must give ({len(start)}, W, {start.shape[1]})")
        reasons = np.where(np.isfinite(given).all(axis=(1, 2)), "", "the planner's path is not finite").tolist()
        return planners.failing(ends._replace(positions=np.hstack([start[:, None], given, last[:, None]])), reasons)

    def _finished(self, path: Path) -> Trajectory:
        found = planners.timed(path, self._limits, self._timing, dt=self._dt)
        reasons = [old or new for old, new in zip(found.reasons, self.faults(found.positions), strict=True)]
        kept = planners.failing(Path(found.positions, reasons), reasons)
        return Trajectory(kept.positions, found.intervals * kept.success[:, None], reasons)

    def faults(self, positions: Any) -> list[str]:
        """Say for each arena why its [B, T, J] waypoints are unfit, or "": one touches something or passes a limit."""
        checker = self._checker
        with checker.chain._on_device():
            queries, rows, many, _ = checker.chain._many(positions)
            touches = to_host(queries.touches(rows, many, checker._couples(clearance=_LEAST_GAP))).max(axis=1)
            many, lower, upper = map(to_host, (many, *queries.state[-2:]))
        lower, upper = np.minimum(lower, many[:, 0])[:, None], np.maximum(upper, many[:, 0])[:, None]
        is_inside = ((many >= lower - _SLACK) & (many <= upper + _SLACK)).all(axis=(1, 2))
        return [
            "the path passes a joint's limit"
            if not inside
            else f"{checker._words(touch)} would touch"
            if touch >= 0
            else ""
            for touch, inside in zip(touches.tolist(), is_inside, strict=True)
        ]
