"""What the tasks for arms share: the arm on the ground, its tool, and its actions."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ovphysx.geometry import poses
from ovphysx.lab.anatomy.arms import find_arm
from ovphysx.lab.anatomy.skeleton import Skeleton, selectors
from ovphysx.lab.cfg import JointDriveCfg, MaterialCfg, RigidBodyAttributesCfg, RobotCfg
from ovphysx.lab.envs.robots import ARM
from ovphysx.lab.tasks.cfg import ActionTermCfg, FrameCfg
from ovphysx.lab.tasks.conforming import Range
from ovphysx.lab.terms import actions

Control = Literal["joints", "end_effector"]
Home = Mapping[str, float] | str | None
Patterns = str | Sequence[str] | None

_OUR_HOME = {"shoulder": 0.2, "elbow": 1.6, "wrist_pitch": math.pi - 1.8}  # rad: the hand points down
_OUR_REACH = 0.8  # m, for which workspaces and gains are given
_ARM_DRIVE = {"stiffness": 2000.0, "damping": 60.0, "max_effort": 40.0}
# Of one finger, along its way. It presses on a cube of 5 cm with 40 N; with 10 N a heavy one slips as the arm starts.
_FINGER_DRIVE = {"stiffness": (1600.0, 2), "damping": (120.0, 2), "max_effort": (50.0, 1)}


class Manipulator:
    """An arm of the uid "arm", with the control parts "arm" and "gripper", and the frame "tool"."""

    def __init__(self, robot: Any, tool: str | None, gripper: Patterns, home: Home) -> None:
        self._file = os.fspath(robot) if isinstance(robot, os.PathLike) else robot
        self.skeleton = Skeleton(robot, fix_base=True)
        self.arm = find_arm(self.skeleton, tool, gripper, _OUR_HOME if home is None and robot is ARM else home)
        self.scale = self.arm.reach / _OUR_REACH
        self.joints = selectors("arm", self.skeleton.joint_names, self.arm.joints)
        hand = f"arm/{self.skeleton.link_names[self.arm.hand]}"
        self.frames = {"tool": FrameCfg(parent=hand, offset_pos=poses.float3(self.arm.tool))}

    def box(self, *ranges: Range) -> dict[str, Range]:
        """A part of our own arm's workspace, as x, y and z for this one."""
        bounds = np.round(self.arm.base[: len(ranges), None] + self.scale * np.array(ranges), 4).tolist()
        return {axis: (low, high) for axis, (low, high) in zip("xyz", bounds, strict=False)}

    def robot_cfg(self, drive: JointDriveCfg | None) -> RobotCfg:
        skeleton, arm, grip = self.skeleton, self.arm, self.arm.gripper
        parts = {"arm": arm.joints} | ({"gripper": grip.joints} if grip else {})
        driven, ours = [dof for dofs in parts.values() for dof in dofs], {}
        for name, value in _ARM_DRIVE.items():
            values = np.full(len(skeleton.dofs), value * self.scale**3)
            if grip:  # a joint that moves both fingers needs twice the gains of one that moves one
                fingers = 2 / len(grip.joints)
                levers = grip.travel / 2 / (skeleton.upper - skeleton.lower)[grip.joints]
                values[grip.joints] = fingers * _FINGER_DRIVE[name][0] * levers ** _FINGER_DRIVE[name][1]
            is_kept = np.isfinite(skeleton.dofs["max_force"]) & (name == "max_effort")  # the file's own limits
            ours[name] = skeleton.by_joint(values, [dof for dof in driven if not is_kept[dof]])
        return RobotCfg(
            uid="arm",
            fpath=self._file,
            surroundings=False,
            tendon_actuators=False,
            fix_base=skeleton.fix_base,
            init_qpos=skeleton.by_joint(arm.home, skeleton.free),
            drive=skeleton.drive_under(drive or JointDriveCfg(), ours),
            # As a real controller cancels an arm's weight. Targets start from the present pose: sag would add up.
            attrs=RigidBodyAttributesCfg(enable_gravity=False),
            material=MaterialCfg(static_friction=1.0),
            control_parts={part: list(skeleton.by_joint(arm.home, dofs)) for part, dofs in parts.items()},
        )

    def action(self, control: Control, joint_step: float) -> ActionTermCfg:
        if control == "joints":
            return ActionTermCfg(actions.joint_delta, {"joints": self.joints, "scale": joint_step})
        return ActionTermCfg(actions.end_effector, {"body": "tool", "joints": self.joints})
