"""Damped least squares within joint limits: one step of it, and a search that repeats it from several starts."""

import math
from typing import Any, NamedTuple

import numpy as np

from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.lab.motion.linkage import ChainState, Linkage

# The search's squared damping grows with the squared error. That bounds a step to 1 / (2 sqrt(0.1)) = 1.6 rad far from
# the target, and leaves Newton's convergence near it, where a constant damping would crawl.
_DAMPING_PER_ERROR = 0.1
_LEAST_SQUARED_DAMPING = 1e-9  # added to any other, so that the matrix of a singular arm can still be solved
_WIDEST_RESTART = 2 * math.pi  # radians or metres: the range that restarts cover of a joint with a wider one


class Goal(NamedTuple):
    target: Array  # [B, 3], or [B, 7] with unit quaternions
    position_tolerance: float
    rotation_tolerance: float

    def error(self, xp: Any, pose: Array) -> Array:
        """Return the [B, 3] translation, or the [B, 6] translation and rotation vector, from the pose to the target."""
        move = self.target[:, :3] - pose[:, :3]
        if self.target.shape[1] == 3:
            return move
        turn = poses.multiply(self.target[:, 3:], poses.conjugate(pose[:, 3:], xp), xp)
        return xp.concatenate([move, poses.rotation_vector(turn, xp)], -1)

    def is_met(self, error: Array) -> Array:
        distance, angle = sizes(error)
        return (distance <= self.position_tolerance) & (angle <= self.rotation_tolerance)


def sizes(error: Array) -> tuple[Array, Array]:
    """Return the distance and the angle of an error."""
    squares = error * error
    return squares[:, :3].sum(-1) ** 0.5, squares[:, 3:].sum(-1) ** 0.5


def within_limits(xp: Any, state: ChainState, qpos: Array) -> Array:
    return xp.minimum(xp.maximum(qpos, state.lower), state.upper)


def step(xp: Any, state: ChainState, qpos: Array, jacobian: Array, error: Array, squared_damping: Array) -> Array:
    """qpos + J' (J J' + damping^2 I)^-1 error

    Joints that this takes past a limit stop there, and the others are solved again for what remains. Clipping alone
    would stall, since the others would go on counting on them.
    """
    jacobian = jacobian[:, : error.shape[1]]
    damping = (_LEAST_SQUARED_DAMPING + squared_damping) * xp.eye(error.shape[1])

    def solve(columns: Array, wanted: Array) -> Array:
        rows = columns.transpose(0, 2, 1)
        return (rows @ xp.linalg.solve(columns @ rows + damping, wanted))[..., 0]

    free = qpos + solve(jacobian, error[..., None])
    bounded = within_limits(xp, state, free)
    is_free = bounded == free
    stopped = xp.where(is_free, qpos, bounded)
    remaining = error[..., None] - jacobian @ (stopped - qpos)[..., None]
    return within_limits(xp, state, stopped + solve(jacobian * is_free[:, None], remaining))


def search(linkage: Linkage, state: ChainState, goal: Goal, seed: Array, iterations: int, restarts: int) -> Array:
    """Return [B, J]: each arena's first positions that meet the goal, or else the closest that it found."""
    xp, best = linkage.xp, seed.copy()
    least, rows = xp.zeros(len(seed)) + math.inf, xp.arange(len(seed))
    qpos = seed
    # Every arena draws the same fractions of its ranges, so that its result owes nothing to the batch.
    fractions = xp.asarray(np.random.default_rng(0).random((restarts, seed.shape[1])))
    for attempt in range(restarts + 1):
        if attempt:
            qpos = _restart(linkage, state, seed[rows], fractions[attempt - 1])
        for remaining in range(iterations, -1, -1):
            # Judged as it will be returned, so that rounding cannot undo a success.
            qpos = qpos.astype(np.float32).astype(np.float64)
            pose, jacobian = linkage.pose_and_jacobian(state, qpos)
            error = goal.error(xp, pose)
            cost, is_met = (error * error).sum(-1), goal.is_met(error)
            is_better = is_met | (cost < least[rows])
            best[rows] = xp.where(is_better[:, None], qpos, best[rows])
            least[rows] = xp.where(is_better, cost, least[rows])
            if is_met.any():
                left = xp.arange(len(rows))[~is_met]
                rows, qpos, jacobian, error, cost = (values[left] for values in (rows, qpos, jacobian, error, cost))
                state, goal = state.of(left), goal._replace(target=goal.target[left])
                if not len(rows):
                    return best
            if remaining:
                qpos = step(xp, state, qpos, jacobian, error, _DAMPING_PER_ERROR * cost[:, None, None])
    return best


def _restart(linkage: Linkage, state: ChainState, seed: Array, fractions: Array) -> Array:
    xp = linkage.xp
    lower = xp.maximum(state.lower, xp.minimum(seed - _WIDEST_RESTART / 2, state.upper - _WIDEST_RESTART))
    upper = xp.minimum(state.upper, lower + _WIDEST_RESTART)
    return xp.where(linkage.moves_tool, lower + fractions * (upper - lower), seed)
