"""Turn a cube in a hand to commanded orientations."""

import math

from ovphysx.lab.cfg import MaterialCfg, RigidBodyAttributesCfg, RigidObjectCfg, RobotCfg
from ovphysx.lab.envs.randomization import RandomizationCfg
from ovphysx.lab.envs.robots import HAND
from ovphysx.lab.shapes import BoxCfg
from ovphysx.lab.tasks.cfg import (
    ActionTermCfg,
    CommandTermCfg,
    EventTermCfg,
    FrameCfg,
    MetricTermCfg,
    ObservationTermCfg,
    RewardTermCfg,
    TaskCfg,
    TerminationTermCfg,
)
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.terms import actions, commands, events, metrics, observations, rewards, terminations
from ovphysx.lab.training.cfg import PpoCfg

__all__ = ["InHand"]

_SIDE = 0.06  # m, of the cube
_PALM = 0.312  # m: the z of its surface


class InHand(ManagedEnv):
    """Our hand of 16 joints, palm up, with a cube on it. It takes the arguments of `make_cfg`."""

    @classmethod
    def make_cfg(cls, upright: bool = True, randomize: bool = True) -> TaskCfg:
        """The goals are turns about the vertical if `upright`, and otherwise any orientation."""
        hand = RobotCfg(uid="robot", fpath=str(HAND), init_qpos={".*_base": 0.5, ".*_middle": 1.45, ".*_tip": 1.05})
        cube = RigidObjectCfg(
            uid="cube",
            shape=BoxCfg((_SIDE, _SIDE, _SIDE)),
            init_pos=(0, 0, _PALM + _SIDE / 2 + 0.002),
            attrs=RigidBodyAttributesCfg(mass=0.08),
            material=MaterialCfg(static_friction=0.8),
        )
        goal, way = {"body": "cube", "command": "goal"}, {"body": "center", "target": "cube"}
        start = {"asset": "cube", "x": (-0.005, 0.005), "y": (-0.005, 0.005), "yaw": (-math.pi, math.pi)}
        varied = RandomizationCfg(mass=(0.5, 1.5), friction=(0.7, 1.3), uids=["cube"])
        return TaskCfg(
            scene=[hand, cube],
            frames={"center": FrameCfg(parent="robot/palm", offset_pos=(0.0, 0.0, 0.012 + _SIDE / 2))},
            physics_dt=1 / 120,
            decimation=4,
            max_episode_steps=300,
            actions={"joints": ActionTermCfg(actions.joint_position, {"scale": 0.6})},
            observations={
                "policy": {
                    "joint_position": ObservationTermCfg(observations.joint_position),
                    "joint_velocity": ObservationTermCfg(observations.joint_velocity),
                    "cube_offset": ObservationTermCfg(observations.offset, way),
                    "cube_axes": ObservationTermCfg(observations.axes, {"body": "cube"}),
                    "cube_velocity": ObservationTermCfg(observations.velocity, {"body": "cube"}),
                    "turn": ObservationTermCfg(observations.rotation_to_command, goal),
                    "last_action": ObservationTermCfg(observations.last_action),
                }
            },
            commands={"goal": CommandTermCfg(commands.orientation, {"upright": upright}, interval=(5, 5))},
            events={"cube": EventTermCfg(events.reset_pose, start)},
            randomization=varied if randomize else None,
            terminations={"dropped": TerminationTermCfg(terminations.apart, way | {"distance": 0.1})},
            rewards={
                "turn": RewardTermCfg(rewards.track_rotation, goal | {"width": 0.5}, weight=2.0),
                "progress": RewardTermCfg(rewards.rotation_progress, goal, weight=3.0),
                "success": RewardTermCfg(rewards.is_turned, goal, weight=1.0),
                "centered": RewardTermCfg(rewards.approach, way | {"width": 0.05}, weight=0.5),
                "action_rate": RewardTermCfg(rewards.action_rate, weight=-0.01),
                "dropped": RewardTermCfg(rewards.terminated, weight=-30.0),
            },
            metrics={
                "success": MetricTermCfg(metrics.is_turned, goal),
                "rotation_error": MetricTermCfg(metrics.rotation_error, goal),
            },
            training_steps=8_000_000 if upright else 100_000_000,
            ppo=PpoCfg(
                hidden=(128, 128),
                activation="elu",
                envs=512,
                rollout=16,
                discount=0.96,
                gae_lambda=0.9,
                desired_kl=0.02,
                entropy=0.002,
                threads=2,
            ),
        )
