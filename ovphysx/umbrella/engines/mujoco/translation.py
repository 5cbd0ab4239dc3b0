"""From a scene description to a compiled MuJoCo model in its first state."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry.poses import matrices_of
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.umbrella.engines.mujoco.builder import SpecBuilder
from ovphysx.umbrella.engines.mujoco.capabilities import report_omissions
from ovphysx.umbrella.engines.mujoco.colliders import add_colliders
from ovphysx.umbrella.engines.mujoco.quiet import quiet
from ovphysx.umbrella.engines.mujoco.trees import add_articulation, add_kinematic_bodies, add_other_bodies

_MEMORY = 64 << 20, 256 << 10  # bytes for contacts and constraints: the least, and more for each body
_IMPEDANCE_RATIO = 10  # of friction to the normal force. At MuJoCo's default of 1, bodies creep down slopes

_CROSS = np.cross(np.eye(3)[:, None], np.eye(3))  # on a few rows, `np.cross` itself takes longer than a step


@dataclass(frozen=True, eq=False)
class Translation:
    model: Any
    data: Any
    body_ids: NDArray[np.int64]  # MuJoCo's, for each row of the bodies
    centers: Floats  # [bodies, 7]: each MuJoCo body's frame in its prim's
    collider_rows: NDArray[np.int64]  # for each geom
    dofs: list[tuple[int, Any]]  # of all articulations: the joint, and the direction if it is a ball, else None
    warnings: tuple[str, ...]  # one line each, starting with a prim path

    def velocities(self, ids: NDArray[np.int64]) -> Floats:
        """Return bodies' linear and angular velocities at their centres of mass. `cvel` is about each tree's."""
        data = self.data
        angular, linear = data.cvel[ids, :3], data.cvel[ids, 3:]
        arms = data.xpos[ids] - data.subtree_com[self.model.body_rootid[ids]]
        return np.hstack([linear + np.einsum("ijk,bj,bk->bi", _CROSS, angular, arms), angular])


def translate(scene: SceneDescription) -> Translation:
    builder = SpecBuilder(scene)
    _configure(builder)
    add_kinematic_bodies(builder)
    dofs = [dof for robot in scene.articulations for dof in add_articulation(builder, robot)]
    add_other_bodies(builder)
    geoms = add_colliders(builder)
    report_omissions(builder)
    with quiet():
        model = _compile(builder)
        data = mujoco.MjData(model)
        _set_inertias(builder, model, data)
        _set_initial_state(builder, model, data)

    rows = range(len(scene.bodies))
    return Translation(
        model=model,
        data=data,
        body_ids=np.array([builder.bodies[row].id for row in rows], np.int64),
        centers=np.array([builder.center(row).row() for row in rows]).reshape(-1, 7),
        collider_rows=np.array([row for _, row in sorted((geom.id, row) for geom, row in geoms)], np.int64),
        dofs=[(joint.id, direction) for joint, direction in dofs],
        warnings=tuple(dict.fromkeys(builder.warnings)),
    )


def _configure(builder: SpecBuilder) -> None:
    spec, option, off = builder.spec, builder.spec.option, mujoco.mjtDisableBit
    spec.compiler.degree = False
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    spec.memory = _MEMORY[0] + _MEMORY[1] * len(builder.scene.bodies)
    option.gravity = builder.scene.gravity
    option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE  # the only one that is implicit in a drive's stiffness
    option.cone, option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, _IMPEDANCE_RATIO
    option.ccd_tolerance *= builder.metre
    option.enableflags |= mujoco.mjtEnableBit.mjENBL_SPECULATIVE.value  # at 60 Hz, a dropped body may miss a table
    # Parent-child filtering is already in the description, and an automatic reset would hide a divergence.
    option.disableflags |= off.mjDSBL_FILTERPARENT.value | off.mjDSBL_AUTORESET.value


def _compile(builder: SpecBuilder) -> Any:
    for parts in builder.parts.values():
        for part in parts:
            part.mass, part.inertia = 1.0, (1.0, 1.0, 1.0)
    try:
        return builder.spec.compile()
    except (ValueError, mujoco.FatalError) as error:
        raise PhysXValueError(f"MuJoCo refuses the scene: {' '.join(str(error).split())}") from None


def _set_inertias(builder: SpecBuilder, model: Any, data: Any) -> None:
    """Set masses and inertias after compiling, which would refuse a plate's rounded moments as impossible."""
    for row, parts in builder.parts.items():
        body, ids = builder.scene.bodies[row], [part.id for part in parts]
        if not body["kinematic"]:
            model.body_mass[ids] = body["mass"] / len(ids)
            model.body_inertia[ids] = body["principal_inertia"] / len(ids)
    mujoco.mj_setConst(model, data)
    for actuator, joint in builder.acceleration_drives:
        model.actuator_biasprm[actuator.id] /= model.dof_invweight0[model.jnt_dofadr[joint.id]]


def _set_initial_state(builder: SpecBuilder, model: Any, data: Any) -> None:
    """Velocities come from the bodies' momenta: where they disagree with the joints, that is the impact's outcome."""
    for joint, position in builder.positions:
        data.joint(joint.id).qpos = position
    for joint, velocity in builder.velocities:
        data.joint(joint.id).qvel = velocity
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_makeM, mujoco.mj_factorM):
        stage(model, data)
    momentum = model.dof_armature * data.qvel
    for row in np.flatnonzero(builder.scene.bodies["velocity"].any(axis=1)).tolist():
        linear, angular = builder.scene.bodies["velocity"][row].reshape(2, 3)
        for body in (part.id for part in builder.parts[row]):
            axes = matrices_of(np.roll(data.xquat[[body]], -1, axis=1))[0]
            spin = axes @ (model.body_inertia[body] * (angular @ axes))
            mujoco.mj_applyFT(model, data, model.body_mass[body] * linear, spin, data.xipos[body], body, momentum)
    mujoco.mj_solveM(model, data, data.qvel[None], momentum[None])
