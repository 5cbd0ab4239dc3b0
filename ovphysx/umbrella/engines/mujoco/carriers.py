"""Plays kinematic bodies' time samples, and gives surfaces their velocities."""

import numpy as np

from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry import poses
from ovphysx.geometry.poses import Pose, Twist
from ovphysx.umbrella.engines.mujoco.draft import real_first
from ovphysx.umbrella.engines.mujoco.translation import Translation


class Carriers:
    """MuJoCo takes a mocap body to stand still wherever it is put, so its motion reaches friction as a surface's."""

    def __init__(self, scene: SceneDescription, built: Translation) -> None:
        self._scene, self._built = scene, built
        self._owners = scene.colliders["body"][built.collider_rows]
        self._animated: list[int] = np.flatnonzero(scene.bodies["animation"] >= 0).tolist()
        self.velocities = np.zeros((len(scene.bodies), 6))  # of the animated bodies, over the last step
        for row in np.flatnonzero(scene.bodies["surface_velocity"].any(axis=1)).tolist():
            self._set_surface(row, Twist())

    def play(self, time: float, dt: float) -> None:
        """Sets the velocities for a step that starts at `time`."""
        for row in self._animated:
            pose, body = self._pose(row, time), self._scene.bodies[row]
            motion = pose.inverse() @ self._pose(row, time + dt)
            angular = poses.scaled(motion.rotation_vector(), 1 / dt)
            twist = Twist(poses.scaled(motion.position, 1 / dt), angular)
            self._set_surface(row, twist)
            local = twist.at(tuple(body["com_pose"][:3])), angular
            self.velocities[row] = np.ravel([pose.rotate(vector) for vector in local])

    def place(self, time: float) -> None:
        model, data = self._built.model, self._built.data
        for row in self._animated:
            pose, slot = self._pose(row, time), model.body_mocapid[self._built.body_ids[row]]
            data.mocap_pos[slot], data.mocap_quat[slot] = pose.position, real_first(pose.rotation)

    def _pose(self, row: int, time: float) -> Pose:
        body = self._scene.bodies[row]
        samples: Floats = self._scene.animations[body["animation"]]
        blend = np.array([np.interp(time, samples[:, 0], column) for column in samples.T[1:]])
        blend[3:] /= np.linalg.norm(blend[3:])
        return Pose.of(body["pose"].tolist()) @ Pose.of(blend.tolist())

    def _set_surface(self, row: int, motion: Twist) -> None:
        """`motion` is in the prim's frame."""
        model, authored = self._built.model, self._scene.bodies["surface_velocity"][row]
        twist = motion.plus(Twist(tuple(authored[:3]), tuple(authored[3:])))
        center = Pose.of(self._built.centers[row].tolist())
        for geom in np.flatnonzero(self._owners == row):
            frame = center @ Pose.of([*model.geom_pos[geom], *np.roll(model.geom_quat[geom], -1)])
            back = frame.inverse()
            model.geom_surfacevel[geom] = *back.rotate(twist.at(frame.position)), *back.rotate(twist.angular)
        model.flg_surfacevel = True
