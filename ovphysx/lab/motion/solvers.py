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
from ovphysx.lab.motion.linkage import Linkage, axes_to, first_leader
from ovphysx.lab.motion.queries import Queries
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import AxisKind

TOLERANCES: dict[str, Any] = {"position_tolerance": 1e-4, "rotation_tolerance": 1e-3}
_LEAST_DAMPING, _MOST_DAMPING, _FARTHEST, _MOST_TRIES = 1e-9, 1e9, 1e15, 2**29  # that fit the kernels' numbers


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
        """Return the tool's [B, 7] position and xyzw quaternion, ignoring joint limits. [B, K, J] gives [B, K, 7]."""
        with self._on_device():
            queries, rows, many, shape = self._many(qpos)
            return queries.forward(rows, many)[0].reshape(*shape, 7)

    def jacobian(self, qpos: Any = None) -> Array:
        """Return the [B, 6, J] geometric Jacobian of the tool in the arena's axes, with the linear rows first."""
        with self._on_device():
            queries, rows, many, shape = self._many(qpos)
            return queries.forward(rows, many, True)[1].reshape(*shape, 6, -1)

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
        settings = {"damping": min(max(damping, _LEAST_DAMPING), _MOST_DAMPING), "iterations": 1}
        return self._solved(target, qpos, position_tolerance, rotation_tolerance, None, None, settings)

    def inverse(
        self,
        target: Any,
        qpos: Any = None,
        *,
        position_tolerance: float = 1e-4,
        rotation_tolerance: float = 1e-3,
        iterations: int = 20,
        restarts: int = 50,
        avoid: Any = None,
        posture: Any = None,
    ) -> IKResult:
        """Solve for joint positions that put the tool at `target`, within metres and radians.

        `target` is a position, [B, 3] or [3], or a pose, [B, 7] or [7]. The search takes up to `iterations` steps from
        `qpos`. Arenas that fail restart from random positions up to `restarts` times, and then return their best
        attempt. One whose input is not finite fails, and stays at its start.

        With a `CollisionChecker` to `avoid`, only positions that it finds clear are a success. Joints that the target
        leaves free come as near as they can to a [B, J] `posture`.
        """
        arguments.count(iterations, "iterations", math.inf, least=1)
        arguments.count(restarts, "restarts", math.inf)
        if avoid is not None and getattr(avoid, "chain", None) is not self:
            raise PhysXValueError("avoid must be a CollisionChecker of this chain")
        settings: dict[str, float] = {
            "iterations": min(iterations, _MOST_TRIES),
            "restarts": min(restarts, _MOST_TRIES),
        }
        return self._solved(target, qpos, position_tolerance, rotation_tolerance, avoid, posture, settings)

    @property
    def _linkage(self) -> Linkage:
        """Built at the first use, so that a chain can be declared before `prepare()`."""
        if self._built is None:
            self._built = Linkage(self._robot._arenas.xp, self._robot._tree, self._link, self._ids, self._tool)
        return self._built

    def _on_device(self) -> AbstractContextManager[Any]:
        return self._robot._arenas.active()

    def _motion_queries(self) -> Queries:
        robot = self._robot
        state = self._linkage.state(self._base.get_local_pose(), robot.get_qpos(), robot.get_qpos_limits())
        return Queries(robot._arenas, self._linkage, state)

    def _start(self, qpos: Any) -> tuple[Queries, Array, Array]:
        """With a query for each arena, and its [B, J] positions."""
        arenas, queries = self._robot._arenas, self._motion_queries()
        present = queries.state.present
        start = present if qpos is None else arenas.broadcast(qpos, present.shape, None, "qpos")[0]
        return queries, arenas.xp.arange(arenas.count, dtype=np.int32), start

    def _many(self, qpos: Any) -> tuple[Queries, Array, Array, tuple[int, ...]]:
        """Likewise with [B, K, J], and the shape that a result starts with."""
        arenas = self._robot._arenas
        given: Any = qpos if qpos is None or isinstance(qpos, int | float) else arenas.array(qpos, "qpos")
        if np.ndim(given) < 3:
            queries, rows, start = self._start(given)
            return queries, rows, start[:, None], (arenas.count,)
        shape = arenas.count, given.shape[1]
        return *self._start(None)[:2], arenas.broadcast(given, (*shape, len(self._ids)), None, "qpos")[0], shape

    def _problem(self, target: Any, qpos: Any) -> tuple[Queries, Array, Array, Array, Array]:
        """Arenas with input that is not finite get harmless starts and targets, and are false in the last array."""
        arenas, (queries, rows, start) = self._robot._arenas, self._start(qpos)
        xp, given, state = arenas.xp, arenas.array(target, "target"), queries.state
        if given.shape[-1:] not in ((3,), (7,)):
            raise PhysXValueError(f"target has shape {tuple(given.shape)}, but a position has 3 numbers and a pose 7")
        wanted = arenas.broadcast(given, (arenas.count, given.shape[-1]), None, "target")[0].astype(np.float64)
        is_valid = xp.isfinite(xp.concatenate([wanted, start, state.base, state.fixed], -1)).all(-1)
        wanted = xp.where(is_valid[:, None], wanted, 0.0).clip(-_FARTHEST, _FARTHEST)
        if wanted.shape[1] == 7:
            length = (wanted[:, 3:] ** 2).sum(-1) ** 0.5
            is_valid = is_valid & (length > 0)
            wanted[:, 3:] = wanted[:, 3:] / xp.where(is_valid, length, 1.0)[:, None]
        start = xp.minimum(xp.maximum(xp.where(xp.isfinite(start), start, 0.0), state.lower), state.upper)
        return queries, rows, start, wanted, is_valid

    def _solved(
        self,
        target: Any,
        qpos: Any,
        position_tolerance: float,
        rotation_tolerance: float,
        avoid: Any,
        posture: Any,
        settings: dict[str, float],
    ) -> IKResult:
        for name, value in zip(TOLERANCES, (position_tolerance, rotation_tolerance), strict=True):
            arguments.positive(value, name)
            settings[name] = min(value, _FARTHEST)
        with self._on_device():
            arenas, (queries, rows, start, wanted, is_valid) = self._robot._arenas, self._problem(target, qpos)
            postures = None if posture is None else arenas.broadcast(posture, start.shape, None, "posture")[0]
            found = queries.inverse(
                rows, start, wanted[:, None], avoid._couples() if avoid else None, postures, **settings
            )
            where, errors = arenas.xp.where, found.errors[:, 0].T
            distance, angle = (where(is_valid, each, np.float32(math.inf)) for each in errors)
            angle = angle if wanted.shape[1] == 7 else errors[1].copy()
            return IKResult(
                where(is_valid[:, None], found.qpos[:, 0], start),
                is_valid & (found.outcomes[:, 0] == 0),
                distance,
                angle,
            )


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
