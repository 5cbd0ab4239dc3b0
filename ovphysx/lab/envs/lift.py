"""Pick a cube up from the ground with an arm and a parallel gripper, and hold it."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ovphysx.lab.arenas import Array
from ovphysx.lab.cfg import JointDriveCfg, MaterialCfg, RigidBodyAttributesCfg, RigidObjectCfg, RobotCfg
from ovphysx.lab.envs.randomization import RandomizationCfg
from ovphysx.lab.envs.task import TaskEnv, sum_of_squares
from ovphysx.lab.manager import SimulationManager
from ovphysx.lab.shapes import BoxCfg

__all__ = ["Lift"]

_ARM = "waist|shoulder|elbow|forearm_roll|wrist_.*"
_HOME = {"shoulder": 0.2, "elbow": 1.6, "wrist_pitch": math.pi - 1.8}  # rad: the hand points down
_OPEN = 0.045  # m, of each finger from the middle
_SIDE = 0.05  # m, of the cube
_GOAL_HEIGHT = 0.2  # m, of the cube's centre
_HELD_WITHIN, _HELD_BELOW = 0.03, 0.1  # m from the grasp point, and m/s: a cube that was thrown up does not count
_REACH_SCALE = 0.1  # m: the distance at which the reward for reaching is a half
_SERIES_DEGREE = 12  # the next term is below float32's rounding
_RANDOMIZATION = RandomizationCfg(mass=(0.25, 2.5), friction=(0.5, 1.5), uids=["cube"])


class Lift(TaskEnv):
    """Actions are the six hinges' targets, as `joint_step` times the action from where they are, and the grip.

    A grip of -1 closes and 1 opens. Observations, in metres, radians and seconds, with xyzw poses in the arena:
    0:7 the hinges and the grip, 7:14 their speeds, 14:21 the hand's pose, 21:28 the cube's, 28:34 the cube's velocity,
    and 34:37 the way from the hand to the cube. The cube's mass and friction vary unless a `randomization` is given.
    """

    action_size, observation_size = 7, 37
    decimation = 2
    joint_step = 0.1
    """Radians."""

    def build(self, sim: SimulationManager) -> None:
        # Each finger presses on the cube with 40 N. With 10 N, a heavy one slips when the arm starts to move.
        drive = JointDriveCfg(
            stiffness={_ARM: 2000, "grip": 3200},
            damping={_ARM: 60, "grip": 240},
            max_effort={_ARM: 40, "grip": 100},
        )
        self.robot = sim.add_robot(
            RobotCfg(
                uid="arm",
                fpath=Path(__file__).with_name("lift.usda"),
                init_qpos=_HOME | {"grip": _OPEN},
                drive=drive,
                # As a real controller cancels an arm's weight. Targets start from the present pose: sag would add up.
                attrs=RigidBodyAttributesCfg(enable_gravity=False),
                material=MaterialCfg(static_friction=1.0),
                control_parts={"arm": [_ARM], "gripper": ["grip"]},
            )
        )
        self.cube = sim.add_rigid_object(
            RigidObjectCfg(
                uid="cube",
                shape=BoxCfg((_SIDE, _SIDE, _SIDE)),
                init_pos=(0.4, 0, _SIDE / 2),
                attrs=RigidBodyAttributesCfg(mass=0.2),
                material=MaterialCfg(static_friction=0.8),
            )
        )
        self.randomization = self.randomization or _RANDOMIZATION

    def begin(self, mask: Array) -> None:
        pose, half_yaw = self.cube.get_local_pose(), self.uniform(-math.pi / 2, math.pi / 2)
        pose[:, 0], pose[:, 1] = self.uniform(0.3, 0.5), self.uniform(-0.2, 0.2)
        pose[:, 5], pose[:, 6] = _sine_and_cosine(half_yaw)
        self.cube.set_local_pose(pose, mask)

    def act(self, actions: Array) -> None:
        self.robot.set_qpos_target(self.robot.get_qpos("arm") + self.joint_step * actions[:, :6], "arm")
        self.robot.set_qpos_target(_OPEN / 2 * (1 + actions[:, 6:]), "gripper")

    def observe(self) -> Array:
        hand, cube = self.robot.get_link_pose("hand"), self.cube.get_local_pose()
        joints = self.robot.get_qpos()[:, :7], self.robot.get_qvel()[:, :7]
        return self.xp.concatenate([*joints, hand, cube, self.cube.get_velocity(), cube[:, :3] - hand[:, :3]], axis=1)

    def evaluate(self, observations: Array) -> tuple[Array, Array]:
        figures = self.measure(observations)
        distance = figures["hand_distance"]
        rise = self.xp.clip((figures["cube_height"] - _SIDE / 2) / (_GOAL_HEIGHT - _SIDE / 2), 0.0, 1.0)
        rewards = _REACH_SCALE / (_REACH_SCALE + distance) + 4 * rise * (distance < _HELD_WITHIN) + figures["success"]
        # Success does not end an episode: that would cost the rest of its rewards, and teach a policy to avoid it.
        return rewards - 0.01 * sum_of_squares(self.actions[:, :6]), self.xp.zeros(self.num_envs, bool)

    def measure(self, observations: Array) -> Mapping[str, Array]:
        height, distance, speed = observations[:, 23], _length(observations[:, 34:37]), _length(observations[:, 28:31])
        success = (height > _GOAL_HEIGHT) & (distance < _HELD_WITHIN) & (speed < _HELD_BELOW)
        return {"success": success, "cube_height": height, "hand_distance": distance}


def _length(vectors: Array) -> Array:
    return np.sqrt(sum_of_squares(vectors))  # exact on every device, which a power of 0.5 is not


def _sine_and_cosine(angles: Array) -> tuple[Array, Array]:
    """Of up to a quarter turn, by their series: NumPy's functions and a GPU's round differently."""
    squares = angles * angles
    sine: Array = 1.0
    cosine: Array = 1.0
    for power in range(_SERIES_DEGREE, 0, -2):
        sine, cosine = 1 - squares / (power * (power + 1)) * sine, 1 - squares / (power * (power - 1)) * cosine
    return angles * sine, cosine
