"""A lidar: rings of rays about its Z axis."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.lab.arenas import Array
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.sensor import MountedCfg, MountedSensor, cast_rays, for_each_arena, rotate_rays
from ovphysx.runtime.queries import check_ray_count
from ovphysx.tensors.errors import PhysXValueError


class LidarReading(NamedTuple):
    """One whole scan in each of B arenas, taken in an instant."""

    distance: Array
    """[B, channels, columns] in metres, and inf where nothing is within reach."""
    pose: Array
    """[B, 7]: the sensor's position and xyzw quaternion in its arena."""


class Lidar(MountedSensor):
    """Measures distances along rings of rays. Make one with `add_sensor(LidarCfg(...))`."""

    def __init__(self, cfg: "LidarCfg", registry: Registry) -> None:
        super().__init__(cfg, registry)
        self.cfg = cfg
        check_ray_count(registry.arenas.count, cfg.channels * cfg.columns, cfg.uid)

    @property
    def directions(self) -> Array:
        """[channels, columns, 3]: unit vectors in the sensor's frame. Times `distance`, they are the point cloud."""
        with self._reading() as arenas:
            return arenas.floats(self.cfg._directions())

    def read(self) -> LidarReading:
        """Scans the scene as it is now."""
        with self._reading() as arenas:
            pose, own = self._pose(arenas), self._cached("rays", lambda: self.directions.reshape(-1, 3))
            hits = cast_rays(arenas, pose[:, None, :3], rotate_rays(arenas.xp, pose[:, 3:], own), self.cfg.max_distance)
            distance = hits.distance.reshape(-1, self.cfg.channels, self.cfg.columns)
            return LidarReading(distance, for_each_arena(arenas, pose))


@dataclass(frozen=True, kw_only=True)
class LidarCfg(MountedCfg[Lidar]):
    """A `Lidar`. Its rays are evenly spaced over each range, ends included. A single one takes the middle."""

    channels: int = 1
    columns: int = 360
    vertical_range: tuple[float, float] = (0.0, 0.0)
    """The elevations of the first and last channel above the XY plane, in radians."""
    horizontal_range: tuple[float, float] = (-math.pi, math.pi)
    """The azimuths of the first and last column, from X towards Y. A whole turn leaves out its repeated end."""
    max_distance: float = 100.0
    """The range, in metres."""

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.fields(self, arguments.count, "channels", "columns", least=1)
        arguments.fields(self, arguments.positive, "max_distance")
        for field, count, most in (
            ("vertical_range", self.channels, math.pi / 2),
            ("horizontal_range", self.columns, 2 * math.pi),
        ):
            arguments.fields(self, arguments.numbers, field, least=-most, most=most, length=2)
            if count > 1 and not np.ptp(getattr(self, field)):
                raise PhysXValueError(f"LidarCfg.{field} is empty, so its {count} rays would be the same")

    def _directions(self) -> Floats:
        up = _spaced(*self.vertical_range, self.channels)[:, None]
        around = _spaced(*self.horizontal_range, self.columns)
        return np.stack(np.broadcast_arrays(np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)), -1)

    def _create(self, registry: Registry) -> Lidar:
        return Lidar(self, registry)


def _spaced(first: float, last: float, count: int) -> Floats:
    if count == 1:
        return np.array([(first + last) / 2])
    return np.linspace(first, last, count, endpoint=not np.isclose(abs(last - first), math.tau))
