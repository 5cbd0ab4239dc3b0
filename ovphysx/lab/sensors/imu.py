"""An inertial measurement unit."""

from dataclasses import dataclass
from typing import NamedTuple

from ovphysx import TensorType as T
from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.lab.registry import Registry
from ovphysx.lab.sensors.sensor import MountedCfg, MountedSensor, for_each_arena


class ImuReading(NamedTuple):
    """The readings of an IMU in B arenas, without noise or bias."""

    specific_force: Array
    """[B, 3] in m/s², along the sensor's axes: 9.81 upwards at rest, and zero in free fall."""
    angular_velocity: Array
    """[B, 3] in rad/s, about the sensor's axes."""
    orientation: Array
    """[B, 4]: the sensor's xyzw quaternion in its arena."""


class Imu(MountedSensor):
    """An accelerometer and a gyroscope. Make one with `add_sensor(ImuCfg(...))`."""

    def read(self) -> ImuReading:
        """Return a reading. Accelerations are means over the last physics step, and zero at first and after a reset."""
        with self._reading() as arenas:
            xp, parent = arenas.xp, self._body_pose(arenas)
            pose = for_each_arena(arenas, self._pose_on(arenas, parent))
            force, spin = -arenas.gravity, xp.zeros((arenas.count, 3), xp.float32)
            if self._body is not None:
                # f = a + alpha x r + omega x (omega x r) - g, with a at the centre of mass and r from there.
                center = self._of_parent(arenas, T.RIGID_BODY_COM_POSE)[:, :3]
                offset = self._cached("lever", lambda: arenas.floats(self._offset[:3]))
                lever = poses.rotate(parent[:, 3:], offset - center, xp)
                spin = self._of_parent(arenas, T.RIGID_BODY_VELOCITY)[:, 3:]
                change = self._of_parent(arenas, T.RIGID_BODY_ACCELERATION)
                force += change[:, :3] + xp.cross(change[:, 3:], lever) + xp.cross(spin, xp.cross(spin, lever))
            back = poses.conjugate(pose[:, 3:], xp)
            force, spin = poses.rotate(back, force, xp), poses.rotate(back, spin, xp)
            return ImuReading(force, spin, pose[:, 3:].copy())


@dataclass(frozen=True, kw_only=True)
class ImuCfg(MountedCfg[Imu]):
    """An `Imu` at an offset on its `parent`."""

    def _create(self, registry: Registry) -> Imu:
        return Imu(self, registry)
