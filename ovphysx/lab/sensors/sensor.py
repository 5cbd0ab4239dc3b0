"""The bases of all sensors, and the casting of their rays. In a sensor's frame, X is ahead, Y left and Z up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ovphysx import TensorType, arguments
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.geometry.poses import Quaternion, Vector
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.registry import Registry
from ovphysx.runtime.queries import RayHits
from ovphysx.usd.authoring.frames import Frame

_Cached = TypeVar("_Cached")
_VECTORS_IN_A_ROW = 4
_ROWS_IN_A_PRODUCT = 1024  # for more, BLAS starts threads, which go on spinning while the rays are cast


class Sensor:
    """The base of all sensors. Make one with `SimulationManager.add_sensor`."""

    def __init__(self, uid: str, registry: Registry) -> None:
        self.uid, self._registry = uid, registry
        self._cache: dict[object, Any] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.uid!r}>"

    def _prepare(self) -> None:
        """Called whenever the scene has been built anew."""
        self._cache.clear()

    @contextmanager
    def _reading(self) -> Iterator[Arenas]:
        """Yield the arenas, with the simulation's GPU and stream current."""
        arenas = self._registry.arenas_for(self.uid)
        with arenas.active():
            yield arenas

    def _cached(self, key: object, make: Callable[[], _Cached]) -> _Cached:
        """Bindings and tables are made at the first reading, and last as long as the scene."""
        if key not in self._cache:
            self._cache[key] = make()
        kept: _Cached = self._cache[key]
        return kept


SensorT = TypeVar("SensorT", bound=Sensor)


@dataclass(frozen=True, kw_only=True)
class SensorCfg(ABC, Generic[SensorT]):
    uid: str

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.identifier, "uid")

    @abstractmethod
    def _create(self, registry: Registry) -> SensorT: ...


@dataclass(frozen=True, kw_only=True)
class MountedCfg(SensorCfg[SensorT]):
    parent: str | None = None
    """The body or site that carries it: "uid", "uid/link" or "uid/site", or None for the arena."""
    offset_pos: Vector = (0.0, 0.0, 0.0)
    """In the parent's frame, in metres."""
    offset_rot: Quaternion = (0.0, 0.0, 0.0, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.instance, "parent", of=str | None, text='"uid", "uid/name" or None')
        arguments.fields(self, arguments.numbers, "offset_pos", length=3)
        arguments.fields(self, arguments.numbers, "offset_rot", length=4, nonzero=True)

    def _offset(self) -> Floats:
        return np.array([*self.offset_pos, *(np.array(self.offset_rot) / np.linalg.norm(self.offset_rot))])


class MountedSensor(Sensor):
    def __init__(self, cfg: MountedCfg[Any], registry: Registry) -> None:
        super().__init__(cfg.uid, registry)
        frame = Frame(None, poses.IDENTITY) if cfg.parent is None else registry.frame(cfg.parent)
        self._body, self._site = frame.body, frame.pose
        self._offset = poses.compose(self._site, cfg._offset())  # in the body's frame

    def _of_parent(self, arenas: Arenas, tensor_type: TensorType) -> Array:
        return self._cached(tensor_type, lambda: arenas.bind([self._body or ""], tensor_type)).read()

    def _body_pose(self, arenas: Arenas) -> Array:
        """Return its body's [B, 7] pose in the arena. A fixed sensor gets [1, 7], so arenas share their rays."""
        if self._body is None:
            return self._cached("arena", lambda: arenas.floats(poses.IDENTITY[None]))
        pose = self._of_parent(arenas, TensorType.RIGID_BODY_POSE)
        pose[:, :3] -= arenas.origins
        return pose

    def _pose_on(self, arenas: Arenas, parent: Array) -> Array:
        xp, offset = arenas.xp, self._cached("offset", lambda: arenas.floats(self._offset))
        return poses.compose(parent, offset, xp)

    def _pose(self, arenas: Arenas) -> Array:
        return self._pose_on(arenas, self._body_pose(arenas))


def for_each_arena(arenas: Arenas, rows: Array) -> Array:
    return rows if len(rows) == arenas.count else rows.repeat(arenas.count, 0)


def rotate_rays(xp: Any, rotation: Array, vectors: Array) -> Array:
    """[B, R, 3] from quaternions [B, 4] and vectors [R, 3]."""
    axes = poses.to_matrix(rotation, xp).transpose(0, 2, 1)
    if xp is not np:  # CuPy's matrix product would need cuBLAS
        return sum(vectors[:, i, None] * axes[:, None, i] for i in range(3))
    # NumPy is slow along an axis of 3, so a row holds several vectors, and the matrix repeats down a diagonal.
    group = math.gcd(len(vectors), _VECTORS_IN_A_ROW)
    blocks = np.kron(np.eye(group, dtype=axes.dtype), axes)
    rows = vectors.reshape(-1, math.gcd(len(vectors) // group, _ROWS_IN_A_PRODUCT), 3 * group)
    return (rows @ blocks[:, None]).reshape(len(axes), -1, 3)


def cast_rays(arenas: Arenas, starts: Array, directions: Array, reach: float) -> RayHits:
    """`starts` are relative to the arenas. A ray ignores a shape that it starts in, such as the sensor's own body."""
    return arenas.physx.raycast_batch(starts + arenas.origins[:, None], directions, reach, ignore_inside=True)
