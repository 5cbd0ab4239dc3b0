"""One joint of MuJoCo's, with its limits, friction, spring and drive."""

import math
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from ovphysx.geometry import poses
from ovphysx.geometry.poses import Vector
from ovphysx.umbrella.engines.mujoco.builder import HARD, HARD_LIMIT, UNBOUNDED, SpecBuilder, real_first

HINGE, SLIDE, BALL = mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE, mujoco.mjtJoint.mjJNT_BALL


def is_limited(dof: Any) -> bool:
    return bool(dof["lower"] > -math.inf or dof["upper"] < math.inf)


def add_axis(
    builder: SpecBuilder, body: Any, label: str, kind: Any, anchor: Vector, direction: Vector, dof: Any
) -> Any:
    """A hinge or a slide. `anchor` and `direction` are in the MuJoCo body's frame, and `dof` has the fields of DOF."""
    joint = _add_joint(builder, body, label, kind, anchor, [dof])
    joint.axis = direction
    joint.stiffness[0], joint.springref = dof["spring_stiffness"], dof["spring_position"]
    if dof["lower"] == dof["upper"]:  # a range must have some width
        couple(builder, joint, None, 0.0, dof["lower"])
    elif is_limited(dof):
        joint.limited, joint.range = True, np.clip([dof["lower"], dof["upper"]], -UNBOUNDED, UNBOUNDED)
    _add_drive(builder, joint, (1.0, 0.0, 0.0), dof)
    builder.positions.append((joint, [dof["position"]]))
    builder.velocities.append((joint, [dof["velocity"]]))
    return joint


def add_ball(
    builder: SpecBuilder, body: Any, label: str, anchor: Vector, directions: Sequence[Vector], dofs: Sequence[Any]
) -> Any:
    """Its coordinates are the components of a rotation vector."""
    joint = _add_joint(builder, body, label, BALL, anchor, dofs)
    for direction, dof in zip(directions, dofs, strict=True):
        _add_drive(builder, joint, direction, dof)
        if stiffness := dof["spring_stiffness"]:
            _add_servo(builder, joint, direction, (stiffness * dof["spring_position"], -stiffness, 0.0))
    if any(map(is_limited, dofs)):
        builder.warn(label, "the limits of a ball joint's single axes are left out")
    turn, spin = (np.array([dof[field] for dof in dofs]) @ directions for field in ("position", "velocity"))
    builder.positions.append((joint, real_first(poses.from_rotation_vector(tuple(turn)))))
    builder.velocities.append((joint, spin))
    return joint


def couple(builder: SpecBuilder, follower: Any, leader: Any, ratio: float, offset: float) -> None:
    equality = builder.spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, objtype=mujoco.mjtObj.mjOBJ_JOINT, **HARD)
    equality.name1, equality.name2 = follower.name, leader.name if leader else ""
    equality.data[:5] = offset, ratio, 0, 0, 0


def _add_joint(builder: SpecBuilder, body: Any, label: str, kind: Any, anchor: Vector, dofs: Sequence[Any]) -> Any:
    terms = np.array(
        [(dof["armature"], dof["dynamic_friction"], dof["viscous_friction"] + dof["spring_damping"]) for dof in dofs]
    )
    if np.ptp(terms, axis=0).any():
        builder.warn(label, "a ball joint has one armature, friction and damping, so the means of its axes' are used")
    if any(dof["static_friction"] > dof["dynamic_friction"] for dof in dofs):
        builder.warn(label, "a joint has one friction, so its dynamic friction is used at rest too")
    if any(dof["max_velocity"] < math.inf for dof in dofs):
        builder.warn(label, "a joint's speed limit is left out")
    joint = body.add_joint(name=builder.name(label), type=kind, pos=anchor, limited=False, **HARD_LIMIT)
    joint.armature, joint.frictionloss, joint.damping[0] = terms.mean(axis=0)
    joint.solref_friction, joint.solimp_friction = HARD["solref"], HARD["solimp"]
    return joint


def _add_drive(builder: SpecBuilder, joint: Any, gear: Vector, dof: Any) -> None:
    stiffness, damping, effort = dof["stiffness"], dof["damping"], dof["max_force"]
    if not (effort and (stiffness or damping)):
        return
    pull = stiffness * dof["position_target"] + damping * dof["velocity_target"]
    actuator = _add_servo(builder, joint, gear, (pull, -stiffness, -damping))
    if effort < math.inf:
        actuator.forcelimited, actuator.forcerange = True, (-effort, effort)
    if dof["is_acceleration"]:
        builder.acceleration_drives.append((actuator, joint))


def _add_servo(builder: SpecBuilder, joint: Any, gear: Vector, bias: Vector) -> Any:
    """Its force is bias[0] + bias[1] * position + bias[2] * velocity. Targets never change, so it needs no control."""
    actuator = builder.spec.add_actuator(
        target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT, biastype=mujoco.mjtBias.mjBIAS_AFFINE
    )
    actuator.gear[:3], actuator.biasprm[:3] = gear, bias
    return actuator
