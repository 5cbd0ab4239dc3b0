"""Calls the kernels of kernels/motion, for Q queries that each name their arena. All arrays are on the device."""

from typing import Any, NamedTuple

import numpy as np

from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.motion.linkage import ChainState, Linkage
from ovphysx.tensors.motion_records import MOST_WAYPOINTS, MOTION
from ovphysx.tensors.storage import dtype_of

_MOST_TREE_WORDS = 2**23  # of the searches of one call
_LOCATED_WORDS, _SPARE_WORDS = 12, 16


class Couples(NamedTuple):
    """The shapes that a chain carries, and those that each must keep clear of."""

    carriers: Array  # for each of an arena's own shapes, and then each shared one
    table: Array  # [couples, 3]: the words of a `SHAPE_COUPLE`
    own_shapes: int
    clearance: float


class Solutions(NamedTuple):
    qpos: Array  # [Q, K, J]
    errors: Array  # [Q, K, 2]: the distance and the angle
    outcomes: Array  # [Q, K]


class Queries:
    """They are about the scene as it was when this was made."""

    def __init__(self, arenas: Arenas, linkage: Linkage, state: ChainState) -> None:
        self._arenas, self._linkage, self.state, self._xp = arenas, linkage, state, arenas.xp
        self._joints = state.lower.shape[1]

    def forward(self, rows: Array, qpos: Array, with_jacobian: bool = False) -> tuple[Array, Array]:
        """[Q, K, 7] poses and [Q, K, 6, J] Jacobians, from [Q, K, J]."""
        size = qpos.shape[:2]
        poses, jacobians = self._empty(*size, 7), self._empty(*size, 6, self._joints) if with_jacobian else None
        self._serve("place_tool", rows, None, {"count": size[1]}, starts=qpos, results=poses, details=jacobians)
        return poses, jacobians

    def inverse(
        self,
        rows: Array,
        starts: Array,
        targets: Array,
        couples: Couples | None = None,
        postures: Array | None = None,
        **settings: float,
    ) -> Solutions:
        """Each of [Q, K, 3 or 7] `targets` is sought from the solution of the one before."""
        size = targets.shape[:2]
        found = Solutions(self._empty(*size, self._joints), self._empty(*size, 2), self._xp.empty(size, np.int32))
        settings |= {"count": size[1], "target_size": targets.shape[2]}
        arrays = dict(zip(("results", "details", "outcomes"), found, strict=True))
        self._serve("solve_inverse", rows, couples, settings, starts=starts, goals=targets, postures=postures, **arrays)
        return found

    def touches(self, rows: Array, qpos: Array, couples: Couples) -> Array:
        """[Q, K]: the first couple that each of [Q, K, J] brings within the clearance, or -1."""
        found = self._xp.empty(qpos.shape[:2], np.int32)
        self._serve("check_clearance", rows, couples, {"count": qpos.shape[1]}, starts=qpos, outcomes=found)
        return found

    def paths(
        self, rows: Array, starts: Array, goals: Array, couples: Couples, seeds: Array, most_nodes: int
    ) -> tuple[Array, Array]:
        """[Q, MOST_WAYPOINTS, J], with the last waypoint repeated, and [Q] outcomes."""
        found, outcomes = self._empty(len(rows), MOST_WAYPOINTS, self._joints), self._xp.empty(len(rows), np.int32)
        at_once = max(_MOST_TREE_WORDS // (words := most_nodes * (self._joints + 2)), 1)
        trees = self._empty(min(len(rows), at_once) * words + _SPARE_WORDS)
        for part in (slice(first, first + at_once) for first in range(0, len(rows), at_once)):
            arrays = {"seeds": seeds, "starts": starts, "goals": goals, "results": found, "outcomes": outcomes}
            own = {name: array[part] for name, array in arrays.items()}
            self._serve("plan_path", rows[part], couples, {"most_nodes": most_nodes}, trees=trees, **own)
        return found, outcomes

    def _empty(self, *shape: int) -> Array:
        return self._xp.empty(shape, np.float32)

    def _serve(
        self, program: str, rows: Array, couples: Couples | None, settings: dict[str, Any], **given: Array
    ) -> None:
        xp, engine, motion = self._xp, self._arenas.internals.engine(), np.zeros(1, dtype_of(MOTION))
        settings |= {"queries": len(rows), "axes": len(self._linkage.table), "joints": self._joints}
        shapes: tuple[Array, ...] = None, None, None
        if couples and len(couples.table):
            engine.locate_shapes()
            count = len(couples.carriers)
            settings |= {"shapes": count, "own_shapes": couples.own_shapes, "couples": len(couples.table)}
            settings["clearance"] = couples.clearance
            shapes = couples.carriers, couples.table, self._empty(len(rows), count, _LOCATED_WORDS)
        for name, value in settings.items():
            motion[name] = value

        def packed(value: Array, dtype: type) -> Array:
            return None if value is None else xp.ascontiguousarray(xp.asarray(value), dtype)

        numbers = packed(rows, np.int32), packed(given.get("seeds"), np.int32)
        inputs = (packed(given.get(name), np.float32) for name in ("starts", "goals", "postures"))
        outputs = map(given.get, ("results", "details", "outcomes"))
        header = self._arenas.memory.constant(motion.view(np.int32)), self._linkage.axes, *self.state
        engine.serve(program, *header, *numbers, *inputs, *outputs, *shapes, given.get("trees"))
