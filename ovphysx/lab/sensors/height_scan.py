"""The height of the ground on a level grid that follows a body."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.lab import checks
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.sensors import rays, segments
from ovphysx.lab.sensors.mount import MountedCfg, MountedSensor, for_each_arena
from ovphysx.model import poses
from ovphysx.tensors.errors import PhysXValueError

if TYPE_CHECKING:
    from ovphysx.lab.manager import SimulationManager

_MOST_OWN_SHAPES = 8  # that one ray passes through: each takes another cast
_ENTRY = 1e-3  # metres: a ray starts again this deep in a shape, and so passes out of it


class HeightScanReading(NamedTuple):
    """Of a grid of X by Y points in each of B arenas."""

    height: Array
    """[B, X, Y]: the z of what is below each point, in metres in the arena; -inf where nothing is within reach."""
    pose: Array
    """[B, 7]: the position and xyzw quaternion of the grid's centre in its arena."""


class HeightScan(MountedSensor):
    """Make one with `add_sensor(HeightScanCfg(...))`."""

    def __init__(self, cfg: "HeightScanCfg", sim: "SimulationManager") -> None:
        super().__init__(cfg, sim)
        self.cfg = cfg

    def read(self) -> HeightScanReading:
        """Looks straight down, through the asset that carries it."""
        with self._reading() as arenas:
            xp, reach = arenas.xp, self.cfg.max_distance
            pose = for_each_arena(arenas, self._pose_on(arenas, _levelled(arenas, self._parent_pose(arenas))))
            grid = self._kept("grid", lambda: arenas.floats(self.cfg._grid()))
            down = self._kept("down", lambda: arenas.floats((0, 0, -1)))
            is_own, passes = self._kept("own", lambda: self._own_shapes(arenas))
            starts = pose[:, None, :3] + rays.turned(xp, pose[:, 3:], grid.reshape(-1, 3))
            hits = rays.cast(arenas, starts, down, reach)
            for _ in range(passes):
                is_blocked = is_own.take(hits.shape + 1)
                if xp is np and not is_blocked.any():  # asking would stall a GPU
                    break
                starts[..., 2] -= xp.where(is_blocked, hits.distance + _ENTRY, 0)
                hits = rays.cast(arenas, starts, down, reach)
            height = starts[..., 2] - hits.distance
            height = xp.where(height < pose[:, 2:3] - reach, np.float32(-np.inf), height)
            return HeightScanReading(height.reshape(-1, *grid.shape[:2]), pose)

    def _own_shapes(self, arenas: Arenas) -> tuple[Array, int]:
        """A mask of the miss and then the shapes, and how many casts it takes to get through them."""
        paths, of_shapes = segments.colliders(arenas)
        parent = self.cfg.parent or ""
        is_group = parent and self._sim._items[parent.partition("/")[0]]._is_group
        names = [name if is_group else name.partition("/")[0] for name in (parent, *segments.owners(self._sim, paths))]
        is_own = np.array([bool(parent) and name == names[0] for name in names[1:]], bool)[of_shapes]
        surfaces = 2 * int(is_own.sum()) // arenas.count  # a triangle mesh is hit on the way out as well
        return arenas.xp.asarray(np.append(False, is_own)), min(surfaces, _MOST_OWN_SHAPES)


@dataclass(frozen=True, kw_only=True)
class HeightScanCfg(MountedCfg[HeightScan]):
    """A `HeightScan`. The grid and its offset follow the parent's heading, but not its roll or pitch.

    Rays start on the grid, so let `offset_pos` raise it above all that it is to see.
    """

    size: tuple[float, float] = (1.6, 1.0)
    """Along X and Y, in metres."""
    resolution: float = 0.1
    """The spacing of the points, in metres. As many as fit in `size` are centred on the sensor."""
    max_distance: float = 100.0
    """Below the grid, in metres."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.amounts(self, "size", length=2)
        checks.sizes(self, "resolution", "max_distance")
        if not np.allclose(poses.rotate(self._offset()[3:], np.eye(3)[2]), (0, 0, 1), atol=1e-6):
            raise PhysXValueError("HeightScanCfg.offset_rot may only turn about Z, as the grid is level")

    def _grid(self) -> Floats:
        counts = [int(round(length / self.resolution, 6)) + 1 for length in self.size]
        x, y = (self.resolution * (index - index.max() / 2) for index in np.indices(counts))
        return np.stack([x, y, 0 * x], -1)

    def _create(self, sim: "SimulationManager") -> HeightScan:
        return HeightScan(self, sim)


def _levelled(arenas: Arenas, pose: Array) -> Array:
    xp, (x, y, z, w) = arenas.xp, (pose[:, i : i + 1] for i in range(3, 7))
    half = xp.arctan2(x * y + z * w, 0.5 - y * y - z * z) / 2
    return xp.concatenate([pose[:, :3], 0 * x, 0 * y, xp.sin(half), xp.cos(half)], -1)
