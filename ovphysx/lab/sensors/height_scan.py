"""The height of the ground on a level grid that follows a body."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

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
            carrier = self._body_pose(arenas)
            if not np.array_equal(self._site, poses.IDENTITY):
                carrier = poses.compose(carrier, site, arenas.xp)
            pose = for_each_arena(arenas, _level_pose(arenas.xp, carrier, offset))
            basis = self._cached("basis", lambda: arenas.floats(_basis(self.cfg._grid())))
            down = self._cached("down", lambda: arenas.floats((0, 0, -1)))
            is_own = self._cached("own", lambda: self._own_shapes(arenas))
            hits = arenas.physx.raycast_batch(
                _starts(arenas, pose, basis), down, self.cfg.max_distance, ignore_inside=True, ignore_shapes=is_own
            )
            return HeightScanReading((pose[:, 2:3] - hits.distance).reshape(-1, *self.cfg._counts()), pose)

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


def _starts(arenas: Arenas, pose: Array, basis: Array) -> Array:
    """[B, X * Y, 3] in the world: the `_basis`, weighted by the heading's cosine and sine and by the centre."""
    xp, z, w = arenas.xp, pose[:, 5:6], pose[:, 6:]
    weights = xp.concatenate([w * w - z * z, 2 * z * w, pose[:, :3] + arenas.origins], 1)
    if xp is np:  # one product for each arena, so that its rounding owes nothing to the batch
        return (weights[:, None] @ basis).reshape(len(pose), -1, 3)
    starts: Array = sum(weights[:, row, None] * basis[row] for row in range(len(basis)))
    return starts.reshape(len(pose), -1, 3)


def _basis(grid: Floats) -> Floats:
    """[5, X * Y * 3]: the points, those turned by a right angle, and a unit step of them all along each axis."""
    x, y = grid.reshape(2, -1)
    shifts = np.repeat(np.eye(3)[:, None], len(x), axis=1)
    return np.concatenate([[np.c_[x, y, 0 * x], np.c_[-y, x, 0 * x]], shifts]).reshape(5, -1)


def _level_pose(xp: Any, pose: Array, offset: Array) -> Array:
    """The offset, which turns only about Z, from a pose without its roll and pitch."""
    x, y, z, w = (pose[:, column] for column in range(3, 7))
    half = xp.arctan2(x * y + z * w, 0.5 - y * y - z * z) / 2
    z, w = xp.sin(half), xp.cos(half)
    cosine, sine, level = w * w - z * z, 2 * z * w, xp.zeros_like(pose)
    level[:, 0] = pose[:, 0] + (cosine * offset[0] - sine * offset[1])
    level[:, 1] = pose[:, 1] + (sine * offset[0] + cosine * offset[1])
    level[:, 2] = pose[:, 2] + offset[2]
    level[:, 5], level[:, 6] = z * offset[6] + w * offset[5], w * offset[6] - z * offset[5]
    return level
