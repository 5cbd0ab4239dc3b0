"""The kinematics of one chain of an articulation, as its user calls them."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.lab.articulations import Articulation, Joints
from ovphysx.lab.motion import solver
from ovphysx.lab.motion.linkage import ChainState, Linkage, axes_to, first_leader
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import AxisKind


class IKResult(NamedTuple):
    """The result of inverse kinematics in each of B arenas, as arrays on the simulation's device."""

    qpos: Array
    """[B, J], in radians or metres. Finite and within the limits, also after a failure."""
    success: Array
    """[B] bools: whether both errors are within their tolerances."""
    position_error: Array
    """[B]: the metres from the tool at `qpos` to the target. Infinite where the input was not finite."""
    rotation_error: Array
    """[B]: likewise in radians. 0 for a target that is only a position."""


class KinematicChain:
    """The chain of J joints from an articulation's base to a tool on a link or a site, in each of B arenas.

    `link` names either, in any of the articulation's trees. `joints` is a control part, or names or indices; by
    default, all that move the link. Joints that mimic them follow, and the others stay as they are. `offset` is the
    tool in the frame of the link or site: a position in metres, or that and an xyzw quaternion.

    Each call reads the present base pose, other joints and limits, and writes nothing. Poses are in the arena. `qpos`
    is any tensor that broadcasts to [B, J], in radians or metres, and by default the present positions.
    """

    def __init__(
        self, robot: Articulation, link: str, joints: Joints = None, *, offset: Sequence[float] = (0.0, 0.0, 0.0)
    ) -> None:
        arguments.instance(robot, "robot", Articulation, "an Articulation or a Robot")
        frame = robot._frame(link)
        if (carrier := robot._link_under(frame)) is None:
            raise PhysXValueError(f"{robot.uid}: {link!r} is on none of its links, so no joint moves it")
        self._robot, self._link = robot, robot.get_link_id(carrier)
        self._base = next(tree for tree in robot.trees.values() if carrier in tree.link_names)
        self._tool, self._ids = poses.compose(frame.pose, _tool(offset)), _chosen(robot, self._link, link, joints)
        self._built: Linkage | None = None

    @property
    def joint_names(self) -> list[str]:
        """The names of the J columns. The articulation's getters and setters accept this as their `joints`."""
        return [self._robot.joint_names[column] for column in self._ids]

    def forward(self, qpos: Any = None) -> Array:
        """Return the tool's [B, 7] position and xyzw quaternion by forward kinematics, ignoring joint limits."""
        with self._on_device():
            return self._linkage.pose_and_jacobian(*self._state(qpos))[0].astype(np.float32)

    def jacobian(self, qpos: Any = None) -> Array:
        """Return the [B, 6, J] geometric Jacobian of the tool in the arena's axes, with the linear rows first."""
        with self._on_device():
            return self._linkage.pose_and_jacobian(*self._state(qpos))[1].astype(np.float32)

    def differential(
        self,
        target: Any,
        qpos: Any = None,
        *,
        damping: float = 0.05,
        position_tolerance: float = 1e-4,
        rotation_tolerance: float = 1e-3,
    ) -> IKResult:
        """Take one damped least-squares step from `qpos` towards `target`, for a control loop. Never waits for a GPU.

        `target` and the tolerances are as for `inverse`. More `damping` gives shorter steps near a singularity: no step
        is longer than the error over twice the damping, unless a joint meets its limit.
        """
        arguments.positive(damping, "damping")
        with self._on_device():
            state, goal, start, is_valid = self._problem(target, qpos, position_tolerance, rotation_tolerance)
            xp, (pose, jacobian) = self._linkage.xp, self._linkage.pose_and_jacobian(state, start)
            moved = solver.step(xp, state, start, jacobian, goal.error(xp, pose), float(damping) ** 2)
            return self._result(state, goal, xp.where(is_valid[:, None], moved, start), is_valid)

    def inverse(
        self,
        target: Any,
        qpos: Any = None,
        *,
        position_tolerance: float = 1e-4,
        rotation_tolerance: float = 1e-3,
        iterations: int = 20,
        restarts: int = 50,
    ) -> IKResult:
        """Solve for joint positions that put the tool at `target`, within metres and radians. Waits for a GPU.

        `target` is a position, [B, 3] or [3], or a pose, [B, 7] or [7]. The search takes up to `iterations` steps from
        `qpos`. Arenas that fail restart from random positions up to `restarts` times, and then return their best
        attempt. One whose input is not finite fails, and stays at its start.
        """
        arguments.count(iterations, "iterations", math.inf, least=1)
        arguments.count(restarts, "restarts", math.inf)
        with self._on_device():
            state, goal, found, is_valid = self._problem(target, qpos, position_tolerance, rotation_tolerance)
            if len(rows := self._linkage.xp.arange(len(found))[is_valid]):
                valid = state.of(rows), goal._replace(target=goal.target[rows]), found[rows]
                found[rows] = solver.search(self._linkage, *valid, iterations, restarts)
            return self._result(state, goal, found, is_valid)

    @property
    def _linkage(self) -> Linkage:
        """Built at the first use, so that a chain can be declared before `prepare()`."""
        if self._built is None:
            self._built = Linkage(self._robot._arenas.xp, self._robot._tree, self._link, self._ids, self._tool)
        return self._built

    def _on_device(self) -> AbstractContextManager[Any]:
        return self._robot._arenas.active()

    def _state(self, qpos: Any) -> tuple[ChainState, Array]:
        robot, present = self._robot, self._robot.get_qpos()
        state = self._linkage.state(self._base.get_local_pose(), present, robot.get_qpos_limits())
        if qpos is None:
            return state, present[:, robot._columns(self._ids)].astype(np.float64)
        return state, robot._arenas.broadcast(qpos, state.lower.shape, None, "qpos")[0].astype(np.float64)

    def _problem(
        self, target: Any, qpos: Any, position_tolerance: float, rotation_tolerance: float
    ) -> tuple[ChainState, solver.Goal, Array, Array]:
        """Set up the IK problem. Arenas with non-finite input get harmless numbers, and are false in the last array."""
        arguments.positive(position_tolerance, "position_tolerance")
        arguments.positive(rotation_tolerance, "rotation_tolerance")
        arenas, (state, start) = self._robot._arenas, self._state(qpos)
        xp, given = arenas.xp, arenas.array(target, "target")
        if given.shape[-1:] not in ((3,), (7,)):
            raise PhysXValueError(f"target has shape {tuple(given.shape)}, but a position has 3 numbers and a pose 7")
        wanted = arenas.broadcast(given, (arenas.count, given.shape[-1]), None, "target")[0].astype(np.float64)
        is_valid = xp.isfinite(xp.concatenate([wanted, start, state.base, state.fixed], -1)).all(-1)
        wanted = xp.where(is_valid[:, None], wanted, 0.0)
        if wanted.shape[1] == 7:
            length = (wanted[:, 3:] ** 2).sum(-1) ** 0.5
            is_valid = is_valid & (length > 0)
            wanted[:, 3:] = wanted[:, 3:] / xp.where(is_valid, length, 1.0)[:, None]
        start = solver.within_limits(xp, state, xp.where(xp.isfinite(start), start, 0.0))
        return state, solver.Goal(wanted, float(position_tolerance), float(rotation_tolerance)), start, is_valid

    def _result(self, state: ChainState, goal: solver.Goal, qpos: Array, is_valid: Array) -> IKResult:
        xp, qpos = self._linkage.xp, qpos.astype(np.float32)
        error = goal.error(xp, self._linkage.pose_and_jacobian(state, qpos.astype(np.float64))[0])
        error = xp.where(is_valid[:, None], error, math.inf)
        return IKResult(qpos, goal.is_met(error), *(size.astype(np.float32) for size in solver.sizes(error)))


def _tool(offset: Sequence[float]) -> Floats:
    try:
        pose = np.array(offset, float)
    except (TypeError, ValueError):
        pose = np.zeros(0)
    if pose.shape == (3,):
        pose = np.r_[pose, 0, 0, 0, 1]
    if pose.shape != (7,) or not np.isfinite(pose).all() or not pose[3:].any():
        raise PhysXValueError(f"offset must be 3 finite numbers, or those and a quaternion, not {offset!r}")
    pose[3:] /= np.linalg.norm(pose[3:])
    return pose


def _chosen(robot: Articulation, link: int, name: str, joints: Joints) -> list[int]:
    tree, names = robot._tree, robot.joint_names
    leaders = [first_leader(tree, dof)[0] for dof in range(robot.dof)]
    moving = {leaders[dof] for dof in axes_to(tree, link)["dof"] if dof >= 0}
    ids = sorted(moving) if joints is None else robot.get_joint_ids(joints)
    if moving.isdisjoint(ids):
        movers = ", ".join(names[dof] for dof in sorted(moving)) or "no joint"
        raise PhysXValueError(f"{robot.uid}: none of the chosen joints moves {name!r}, which is moved by {movers}")
    for dof in ids:
        if ids.count(dof) > 1:
            raise PhysXValueError(f"{robot.uid}: {names[dof]!r} is chosen twice")
        if leaders[dof] != dof:
            raise PhysXValueError(f"{robot.uid}: {names[dof]!r} mimics {names[leaders[dof]]!r}, so choose only that")
    for dof in tree.axes["dof"][np.isin(tree.axes["kind"], [AxisKind.BALL, AxisKind.BALL_REST])]:
        if leaders[dof] in ids:
            raise PhysXValueError(
                f"{robot.uid}: {names[dof]!r} is part of a ball joint, which a chain can hold but not move: "
                "leave it out of `joints`"
            )
    return ids
