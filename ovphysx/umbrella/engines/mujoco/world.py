"""A running MuJoCo model, whose inputs and outputs use the rows and frames of the scene description."""

import mujoco
import numpy as np

from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry.poses import Pose, matrices_of, quaternions_of
from ovphysx.tensors.errors import PhysXError
from ovphysx.umbrella.engines.mujoco.corrections import AppliedForces, Friction, MocapBodies
from ovphysx.umbrella.engines.mujoco.quiet import quiet
from ovphysx.umbrella.engines.mujoco.translation import translate

_TIME_CONSTANT = 2  # steps: the time constant of contacts and limits. At 1 or less, what rests on them chatters


class World:
    def __init__(self, scene: SceneDescription) -> None:
        self.scene = scene
        self.built = built = translate(scene)
        self._friction = Friction(scene.colliders[built.collider_rows])
        self._forces, self._mocap = AppliedForces(scene, built), MocapBodies(scene, built)
        self._prims = np.array([Pose.of(center).inverse().row() for center in built.centers.tolist()]).reshape(-1, 7)
        self._warning_counts = built.data.warning.number
        self._dt, self._failure = 0.0, ""
        self._is_current = False  # whether the bodies' frames are those of the coordinates
        self._state: Floats | None = None  # their poses and velocities, once asked for

    def step(self, dt: float) -> None:
        """One step of MuJoCo's, of exactly this length."""
        model, data = self.built.model, self.built.data
        self._check()
        if dt != self._dt:
            self._dt = model.opt.timestep = dt
            for springs in (model.geom_solref, model.jnt_solref, model.tendon_solref_lim):
                springs[:, 0] = _TIME_CONSTANT * dt
        self._is_current, start = False, data.time
        self._mocap.play(start, dt)
        try:
            with quiet():
                mujoco.mj_step1(model, data)
                self._friction.correct(model, data)
                self._forces.add(dt)
                mujoco.mj_step2(model, data)
                mujoco.mj_checkPos(model, data)
                mujoco.mj_checkVel(model, data)
            cause = self._warning_text() if self._warning_counts.any() else ""
        except mujoco.FatalError as error:
            cause = " ".join(str(error).split())
        if cause:
            self._failure = f"MuJoCo failed in the step of {dt:g} s from time {start:g} s: {cause}"
        self._check()
        data.xfrc_applied = 0
        self._mocap.place(data.time)

    def push(self, row: int, force: Floats, point: Floats | None, torque: Floats) -> None:
        """Apply a world-frame force and torque in the next step. Without a point, it acts at the centre of mass."""
        self.update()
        data, body = self.built.data, self.built.body_ids[row]
        lever = 0 if point is None else np.cross(point - data.xpos[body], force)
        data.xfrc_applied[body] += np.r_[force, torque + lever]

    def update(self) -> None:
        """Run forward kinematics, since MuJoCo's step leaves the body frames of its start."""
        self._check()
        if not self._is_current:
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
                stage(self.built.model, self.built.data)
            self._is_current, self._state = True, None

    def poses(self) -> Floats:
        return self._bodies()[:, :7]

    def velocities(self) -> Floats:
        return self._bodies()[:, 7:]

    def dof_state(self) -> tuple[Floats, Floats]:
        """The positions and velocities of all articulations in a row."""
        model, data, state = self.built.model, self.built.data, np.empty((2, len(self.built.dofs)))
        for column, (joint, direction) in zip(state.T, self.built.dofs, strict=True):
            position, velocity = data.qpos[model.jnt_qposadr[joint] :], data.qvel[model.jnt_dofadr[joint] :]
            if direction is None:
                column[:] = position[0], velocity[0]
            else:
                w, x, y, z = position[:4]
                column[:] = np.dot([Pose(rotation=(x, y, z, w)).rotation_vector(), velocity[:3]], direction)
        return state[0], state[1]

    def _bodies(self) -> Floats:
        self.update()
        if self._state is None:
            data, ids = self.built.data, self.built.body_ids
            axes = data.xmat[ids].reshape(-1, 3, 3)
            positions = data.xpos[ids] + np.einsum("bij,bj->bi", axes, self._prims[:, :3])
            rotations = quaternions_of(axes @ matrices_of(self._prims[:, 3:]))
            self._state = np.hstack([positions, rotations, self.built.velocities(ids) + self._mocap.velocities])
        return self._state

    def _check(self) -> None:
        if self._failure:
            raise PhysXError(self._failure)

    def _warning_text(self) -> str:
        model, kinds = self.built.model, mujoco.mjtWarning
        kind = int(self._warning_counts.nonzero()[0][0])
        index = self.built.data.warning.lastinfo[kind]
        if kind == kinds.mjWARN_BADQPOS.value:
            body = model.jnt_bodyid[np.searchsorted(model.jnt_qposadr, index, "right") - 1]
        elif kind in (kinds.mjWARN_BADQVEL.value, kinds.mjWARN_BADQACC.value):
            body = model.dof_bodyid[index]
        else:
            return str(mujoco.mju_warningText(kind, index))
        path = model.body(body).name.rpartition(" #")[0]
        return f"the motion of {path} diverged; take smaller steps, or look for extreme masses, gains and speeds"
