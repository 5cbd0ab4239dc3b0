"""Action terms: `func(env, actions, **params)`."""

from collections.abc import Sequence

import numpy as np

from ovphysx.geometry import poses
from ovphysx.lab.arenas import Array
from ovphysx.lab.motion import KinematicChain
from ovphysx.lab.tasks.conforming import Positive
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.tasks.scene import Joints, Names
from ovphysx.lab.terms.maths import length
from ovphysx.tensors.errors import PhysXValueError

__all__ = ["end_effector", "gripper", "joint_delta", "joint_effort", "joint_position", "joint_velocity"]

PerJoint = float | Sequence[float]


def joint_position(env: ManagedEnv, actions: Array, joints: Names = "robot", scale: PerJoint = 1.0) -> None:
    """Set the drives' targets to the default positions plus `scale` times the actions."""
    own = _driven(env, joints, "stiffness")
    own.asset.set_qpos_target(own.default + _each(env, own, scale) * _sized(actions, len(own.names)), own.ids)


def joint_delta(env: ManagedEnv, actions: Array, joints: Names = "robot", scale: PerJoint = 0.1) -> None:
    """Set the drives' targets to the present positions plus `scale` times the actions."""
    own = _driven(env, joints, "stiffness")
    own.asset.set_qpos_target(own.position + _each(env, own, scale) * _sized(actions, len(own.names)), own.ids)


def joint_velocity(env: ManagedEnv, actions: Array, joints: Names = "robot", scale: PerJoint = 1.0) -> None:
    """Set the drives' velocity targets to `scale` times the actions."""
    own = _driven(env, joints, "damping")
    own.asset.set_qvel_target(_each(env, own, scale) * _sized(actions, len(own.names)), own.ids)


def joint_effort(env: ManagedEnv, actions: Array, joints: Names = "robot", scale: PerJoint = 1.0) -> None:
    """Apply `scale` times the actions as torques or forces, in addition to the drives'."""
    own = env.scene.joints(joints)
    own.asset.set_qf(_each(env, own, scale) * _sized(actions, len(own.names)), own.ids)


def gripper(
    env: ManagedEnv, actions: Array, joints: Names, closed: PerJoint, open: PerJoint, binary: bool = False
) -> None:
    """One action moves all the joints, from `closed` at -1 to `open` at 1. If `binary`, only its sign counts."""
    own = _driven(env, joints, "stiffness")
    share = (_sized(actions, 1) > 0).astype(np.float32) if binary else (1 + _sized(actions, 1)) / 2
    first, last = _each(env, own, closed), _each(env, own, open)
    own.asset.set_qpos_target(first + (last - first) * share, own.ids)


def end_effector(
    env: ManagedEnv,
    actions: Array,
    body: str,
    joints: Names = "robot",
    position_scale: Positive = 0.03,
    rotation_scale: Positive = 0.1,
    damping: Positive = 0.05,
) -> None:
    """Move `body` by three actions in metres and turn it by three in radians, along the arena's axes.

    The targets are one damped least-squares step from the present pose. With a `size` of 3, the body turns freely.
    """
    own, tool, xp = _driven(env, joints, "stiffness"), env.scene.body(body), env.xp
    link = tool.parent.partition("/")[2] or own.asset.link_names[0]
    chain = env.scene.kept((own, tool), lambda: KinematicChain(own.asset, link, own.names, offset=tool.offset.tolist()))
    target = tool.position + position_scale * actions[:, :3]
    if actions.shape[1] != 3:
        halves = rotation_scale / 2 * _sized(actions, 6)[:, 3:]
        angles = length(halves)[:, None]
        turn = xp.concatenate([halves * xp.sinc(angles / np.pi), xp.cos(angles)], 1)
        target = xp.concatenate([target, poses.multiply(turn, tool.rotation, xp)], 1)
    own.asset.set_qpos_target(chain.differential(target, damping=damping).qpos, own.ids)


vars(gripper).update(size=1)
vars(end_effector).update(size=6, can_be_captured=False)  # CuPy's linear algebra refuses a capture


def _driven(env: ManagedEnv, joints: Names, gain: str) -> Joints:
    own = env.scene.joints(joints)
    if not own.declared[gain].all():
        with env.scene.seeking(joints):
            name = own.names[own.declared[gain].argmin()]
            raise PhysXValueError(f"a target would not move {name}, whose drive has no {gain}: set the robot's `drive`")
    return own


def _each(env: ManagedEnv, joints: Joints, values: PerJoint) -> Array:
    if isinstance(values, Sequence) and len(values) != len(joints.names):
        with env.scene.seeking(values):
            raise PhysXValueError(f"{len(values)} numbers are given for {len(joints.names)} joints")
    return env.scene.constant(tuple(values)) if isinstance(values, Sequence) else values


def _sized(actions: Array, size: int) -> Array:
    if actions.shape[1] != size:
        raise PhysXValueError(f"its size must be {size}, not {actions.shape[1]}")
    return actions
