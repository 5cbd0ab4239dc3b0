"""What is added to each MuJoCo step: applied forces, the motion of mocap bodies, and USD's friction mixing."""

from typing import Any

import mujoco
import numpy as np

from ovphysx.description import CombineMode, Floats, SceneDescription, Table
from ovphysx.geometry import poses
from ovphysx.geometry.poses import Pose, Twist, matrices_of
from ovphysx.umbrella.engines.mujoco.builder import real_first
from ovphysx.umbrella.engines.mujoco.translation import Translation

_COLUMNS = [0, 0, 1, 2, 2]  # a contact's five coefficients: two of sliding, one of twisting, two of rolling


class AppliedForces:
    """Applies the forces that MuJoCo's model does not hold: body damping and authored forces."""

    def __init__(self, scene: SceneDescription, built: Translation) -> None:
        self._scene, self._built = scene, built
        bodies = scene.bodies
        rates = np.column_stack([bodies["linear_damping"], bodies["angular_damping"]])
        damped = np.flatnonzero(rates.any(axis=1) & ~bodies["kinematic"])
        self._damped, self._rates = built.body_ids[damped], rates[damped]
        self._masses, self._moments = bodies["mass"][damped, None], bodies["principal_inertia"][damped]
        self._pushed: list[int] = np.flatnonzero((bodies["forces"] >= 0) & ~bodies["kinematic"]).tolist()

    def add(self, dt: float) -> None:
        """Needs the poses and velocities of the step's start."""
        data, ids = self._built.data, self._damped
        if len(ids):
            rates = -np.expm1(-dt * self._rates) / dt  # so that no damping overshoots
            axes, velocities = data.xmat[ids].reshape(-1, 3, 3), self._built.velocities(ids)
            spins = np.einsum("bij,bj,bkj,bk->bi", axes, self._moments, axes, velocities[:, 3:])
            data.xfrc_applied[ids, :3] -= rates[:, :1] * self._masses * velocities[:, :3]
            data.xfrc_applied[ids, 3:] -= rates[:, 1:] * spins
        for row in self._pushed:
            data.xfrc_applied[self._built.body_ids[row]] += self._authored(row)

    def _authored(self, row: int) -> Floats:
        body, wrench = self._scene.bodies[row], np.zeros(6)
        axes = self._built.data.xmat[self._built.body_ids[row]].reshape(3, 3)
        prim = axes @ matrices_of(body["com_pose"][None, 3:])[0].T
        for push in self._scene.forces[body["forces"]]:
            force, torque = (
                push[name] if push["in_world_frame"] else prim @ push[name] for name in ("force", "torque")
            )
            if push["is_acceleration"]:
                force, torque = body["mass"] * force, axes @ (body["principal_inertia"] * (torque @ axes))
            arm = prim @ np.nan_to_num(push["point"] - body["com_pose"][:3])
            wrench += np.r_[force, torque + np.cross(arm, force)]
        return wrench


class MocapBodies:
    """Animates kinematic bodies. MuJoCo treats a mocap body as at rest, so friction gets a surface velocity."""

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


class Friction:
    """Combines two materials' friction as USD says. MuJoCo alone would take the greater."""

    def __init__(self, colliders: Table) -> None:
        """`colliders` has a row for each geom."""
        fields = ("dynamic_friction", "torsional_friction", "rolling_friction")
        self._values = np.column_stack([colliders[field] for field in fields])[:, _COLUMNS]
        self._modes = colliders["friction_mode"]
        self._is_uniform = (self._values == self._values[:1]).all() and (self._modes != CombineMode.MULTIPLY).all()

    def correct(self, model: Any, data: Any) -> None:
        """Overwrite the contacts' friction. Call this between collision detection and the constraint solve."""
        if self._is_uniform or not data.ncon:
            return
        geoms = data.contact.geom
        one, other = self._values[geoms.T]
        choices = (one + other) / 2, np.minimum(one, other), one * other, np.maximum(one, other)  # as CombineMode
        combined = np.maximum(np.choose(self._modes[geoms].max(axis=1)[:, None], choices), mujoco.mjMINMU)
        if (combined != data.contact.friction).any():
            data.contact.friction[:] = combined
            for stage in (mujoco.mj_makeConstraint, mujoco.mj_island, mujoco.mj_projectConstraint):
                stage(model, data)
            mujoco.mj_fwdVelocity(model, data)
