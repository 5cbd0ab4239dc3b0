"""The forces on bodies that MuJoCo's model does not hold: damping, authored forces, and a caller's."""

import numpy as np

from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry.poses import matrices_of
from ovphysx.umbrella.engines.mujoco.translation import Translation


class Loads:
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
