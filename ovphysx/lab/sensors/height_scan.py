"""The height of the ground on a level grid that follows a body."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.sensor import MountedCfg, MountedSensor, for_each_arena
from ovphysx.runtime.queries import check_ray_count
from ovphysx.tensors.errors import PhysXValueError


class HeightScanReading(NamedTuple):
    """The ground height on a grid of X by Y points in each of B arenas."""

    height: Array
    """[B, X, Y]: the z of what is below each point, in metres in the arena; -inf where nothing is within reach."""
    pose: Array
    """[B, 7]: the position and xyzw quaternion of the grid's centre in its arena."""


class HeightScan(MountedSensor):
    """Measures the ground height on a grid. Make one with `add_sensor(HeightScanCfg(...))`."""

    def __init__(self, cfg: "HeightScanCfg", registry: Registry) -> None:
        super().__init__(cfg, registry)
        self.cfg = cfg
        check_ray_count(registry.arenas.count, math.prod(cfg._counts()), cfg.uid)

    def read(self) -> HeightScanReading:
        """Cast rays straight down from the grid. They ignore the asset that carries the sensor."""
        with self._reading() as arenas:
            site, offset = self._cached("mount", lambda: arenas.floats([self._site, self.cfg._offset()]))
            heading = _yaw_only(arenas, poses.compose(self._body_pose(arenas), site, arenas.xp))
            pose = for_each_arena(arenas, poses.compose(heading, offset, arenas.xp))
            grid = self._cached("grid", lambda: arenas.floats(self.cfg._grid()))
            down = self._cached("down", lambda: arenas.floats((0, 0, -1)))
            is_own = self._cached("own", lambda: self._own_shapes(arenas))
            hits = arenas.physx.raycast_batch(
                _starts(arenas, pose, grid), down, self.cfg.max_distance, ignore_inside=True, ignore_shapes=is_own
            )
            return HeightScanReading((pose[:, 2:3] - hits.distance).reshape(-1, *grid.shape[1:]), pose)

    def _own_shapes(self, arenas: Arenas) -> Array:
        """Return a mask over `PhysX.shape_paths` of the asset that carries the sensor."""
        paths, of_shapes = self._registry.colliders()
        parent = self.cfg.parent or ""
        is_group = parent and self._registry.items[parent.partition("/")[0]]._is_group
        names = [name if is_group else name.partition("/")[0] for name in (parent, *self._registry.owners(paths))]
        is_own = np.array([bool(parent) and name == names[0] for name in names[1:]], bool)[of_shapes]
        return arenas.xp.asarray(is_own)


@dataclass(frozen=True, kw_only=True)
class HeightScanCfg(MountedCfg[HeightScan]):
    """A `HeightScan`. The grid and its offset follow the parent's heading, but not its roll or pitch.

    Rays start on the grid, so let `offset_pos` raise it above all that it is to see.
    """

    size: tuple[float, float] = (1.6, 1.0)
    """The grid's extent along X and Y, in metres."""
    resolution: float = 0.1
    """The spacing of the points, in metres. As many as fit in `size` are centred on the sensor."""
    max_distance: float = 100.0
    """The range below the grid, in metres."""

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.numbers, "size", least=0, length=2)
        arguments.fields(self, arguments.positive, "resolution", "max_distance")
        if not np.allclose(poses.rotate(self._offset()[3:], np.eye(3)[2]), (0, 0, 1), atol=1e-6):
            raise PhysXValueError("HeightScanCfg.offset_rot may only turn about Z, as the grid is level")

    def _counts(self) -> list[int]:
        return [int(round(length / self.resolution, 6)) + 1 for length in self.size]

    def _grid(self) -> Floats:
        """[2, X, Y]: the x and the y of each point."""
        return np.stack([self.resolution * (index - index.max() / 2) for index in np.indices(self._counts())])

    def _create(self, registry: Registry) -> HeightScan:
        return HeightScan(self, registry)


def _starts(arenas: Arenas, pose: Array, grid: Array) -> Array:
    """[B, X * Y, 3] in the world. One coordinate at a time, since NumPy is slow along an axis of 3."""
    (x, y), center, z, w = grid.reshape(2, -1), pose[:, :3] + arenas.origins, pose[:, 5:6], pose[:, 6:]
    cosine, sine = w * w - z * z, 2 * z * w
    starts = arenas.xp.zeros((len(pose), len(x), 3), np.float32)
    starts[..., 0] = center[:, :1] + (cosine * x - sine * y)
    starts[..., 1] = center[:, 1:2] + (sine * x + cosine * y)
    starts[..., 2] = center[:, 2:]
    return starts


def _yaw_only(arenas: Arenas, pose: Array) -> Array:
    xp, (x, y, z, w) = arenas.xp, (pose[:, i : i + 1] for i in range(3, 7))
    half = xp.arctan2(x * y + z * w, 0.5 - y * y - z * z) / 2
    return xp.concatenate([pose[:, :3], 0 * x, 0 * y, xp.sin(half), xp.cos(half)], -1)
