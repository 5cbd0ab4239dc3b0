"""What a written value must satisfy. The kernels apply the same rules to values that the host never sees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .mechanism_records import MOST_DELAY

_TINY = 1e-30
_ASYMMETRY = 1e-4  # of the trace


class Rule(NamedTuple):
    demand: str
    holds: Callable[[NDArray[np.float32]], NDArray[np.bool_]]  # of a list of items, and keeps that axis


def _is_inertia(rows: NDArray[np.float32]) -> NDArray[np.bool_]:
    matrix = rows.astype(np.float64).reshape(-1, 3, 3)
    asymmetry = np.abs(matrix - matrix.transpose(0, 2, 1)).sum(axis=(1, 2)) / 2
    symmetric = asymmetry <= _ASYMMETRY * np.trace(matrix, axis1=1, axis2=2)
    return np.asarray(symmetric & (np.linalg.eigvalsh(matrix)[:, 0] > _TINY))


FINITE = Rule("must be finite", np.isfinite)
POSITIVE = Rule("must be greater than 0", lambda values: values > _TINY)
NOT_NEGATIVE = Rule("must not be negative", lambda values: values >= 0)
BOUND = Rule("must not be negative or NaN", lambda values: values >= 0)
INTERVAL = Rule(
    "must be a lower limit and an upper one that is no less",
    lambda limits: (limits[:, 0] <= limits[:, 1]) & (limits[:, 0] < np.inf) & (limits[:, 1] > -np.inf),
)
DELAY = Rule(
    f"must be a whole number of steps from 0 to {MOST_DELAY}",
    lambda steps: (steps >= 0) & (steps <= MOST_DELAY) & (steps == np.rint(steps)),
)
RESTITUTION = Rule("must have a restitution of at most 1", lambda values: values[..., 2] <= 1)
POISSONS_RATIO = Rule("must be at least 0, and less than 0.5", lambda values: (values >= 0) & (values < 0.5))
INERTIA = Rule("must be symmetric and positive definite", _is_inertia)
ROTATION = Rule(
    "must have a quaternion (xyzw) that is not zero",
    lambda poses: ~(np.einsum("ij,ij->i", poses[:, 3:], poses[:, 3:]) < _TINY),
)
