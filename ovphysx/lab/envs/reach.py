"""Bring the tool of any arm to commanded points."""

from typing import Any

from ovphysx.lab.cfg import JointDriveCfg
from ovphysx.lab.envs.manipulator import Control, Home, Manipulator, Patterns
from ovphysx.lab.envs.robots import ARM
from ovphysx.lab.tasks.cfg import (
    CommandTermCfg,
    EventTermCfg,
    MetricTermCfg,
    ObservationTermCfg,
    RewardTermCfg,
    TaskCfg,
)
from ovphysx.lab.tasks.conforming import Range
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.terms import commands, events, metrics, observations, rewards
from ovphysx.lab.training.cfg import PpoCfg

__all__ = ["Reach"]


class Reach(ManagedEnv):
    """Move the tool to a point that changes every 4 s. It takes the arguments of `make_cfg`."""

    @classmethod
    def make_cfg(
        cls,
        robot: Any = ARM,
        control: Control = "joints",
        tool: str | None = None,
        gripper: Patterns = None,
        home: Home = None,
        workspace: tuple[Range, Range, Range] | None = None,
        drive: JointDriveCfg | None = None,
    ) -> TaskCfg:
        """`robot` is a USD, URDF or MJCF file, with X ahead. What else is None is found from that.

        `tool` is a link or a site, and `gripper` regular expressions of the joints that are not the arm's. `home` is
        joint positions or the name of a keyframe. `workspace` is the ranges of the points' x, y and z.
        """
        arm = Manipulator(robot, tool, gripper, home)
        box = (
            dict(zip("xyz", workspace, strict=True)) if workspace else arm.box((0.3, 0.55), (-0.25, 0.25), (0.1, 0.45))
        )
        joints, goal = {"joints": arm.joints}, {"body": "tool", "command": "goal"}
        return TaskCfg(
            scene=[arm.robot_cfg(drive)],
            frames=arm.frames,
            physics_dt=1 / 60,
            decimation=2,
            max_episode_steps=360,
            actions={"arm": arm.action(control, 0.1)},
            observations={
                "policy": {
                    "joint_position": ObservationTermCfg(observations.joint_position, joints),
                    "joint_velocity": ObservationTermCfg(observations.joint_velocity, joints),
                    "goal": ObservationTermCfg(observations.command, {"name": "goal"}),
                    "way": ObservationTermCfg(observations.offset_to_command, goal),
                    "last_action": ObservationTermCfg(observations.last_action),
                }
            },
            commands={"goal": CommandTermCfg(commands.position, box, interval=(4, 4))},
            events={"joints": EventTermCfg(events.reset_joints, joints | {"position": (-0.1, 0.1)})},
            rewards={
                "coarse": RewardTermCfg(rewards.track_position, goal | {"width": 0.2 * arm.scale}, weight=1.0),
                "fine": RewardTermCfg(rewards.track_position, goal | {"width": 0.02}, weight=1.0),
                "action_rate": RewardTermCfg(rewards.action_rate, weight=-0.02),
                "posture": RewardTermCfg(rewards.joint_deviation, joints, weight=-0.03),
            },
            metrics={
                "success": MetricTermCfg(metrics.is_near, goal),
                "position_error": MetricTermCfg(metrics.position_error, goal),
            },
            training_steps=2_000_000,
            ppo=PpoCfg(activation="elu", discount=0.95, envs=512, rollout=16),
        )
