"""Walk along X on four legs."""

from collections.abc import Mapping

import numpy as np

from ovphysx.lab.arenas import Array
from ovphysx.lab.cfg import MaterialCfg, RobotCfg
from ovphysx.lab.envs.robots import ANT
from ovphysx.lab.envs.task import TaskEnv, sum_of_squares
from ovphysx.lab.manager import SimulationManager

__all__ = ["Ant"]

_SWING = 0.6  # rad from the stance to a joint's target, at an action of 1
_LEAST_HEIGHT = 0.28  # m; the torso touches the ground at 0.2
_LEAST_UPRIGHTNESS = 0.5  # the cosine of the torso's tilt


class Ant(TaskEnv):
    """Observes the torso's height, quaternion and velocity, the joints' angles and speeds, and the last actions."""

    action_size, observation_size = 8, 35
    decimation = 3
    training_steps = 2_000_000

    def build(self, sim: SimulationManager) -> None:
        friction = MaterialCfg(static_friction=1.0)
        self.robot = sim.add_robot(RobotCfg(uid="ant", fpath=ANT, init_pos=(0, 0, 0.56), material=friction))
        self._stance = self.xp.asarray(np.radians(4 * [0, 65]), np.float32)

    def begin(self, mask: Array) -> None:
        rows = self.subset(mask)
        self.robot.set_qpos(self._stance + rows.uniform(-0.1, 0.1, 8), env_ids=rows.ids)

    def act(self, actions: Array) -> None:
        self.robot.set_qpos_target(self._stance + _SWING * actions)

    def observe(self) -> Array:
        robot = self.robot
        parts = robot.get_local_pose()[:, 2:], robot.get_velocity(), robot.get_qpos(), robot.get_qvel(), self.actions
        return self.xp.concatenate(parts, axis=1)

    def evaluate(self, observations: Array) -> tuple[Array, Array]:
        height, _, y, z, _, forward, sideways = (observations[:, column] for column in range(7))
        uprightness, heading = _uprightness(observations), 1 - 2 * (y * y + z * z)
        effort = sum_of_squares(self.actions)
        rewards = forward + 0.5 * (uprightness + heading) - 0.2 * abs(sideways) - 0.1 * effort
        return rewards, (height < _LEAST_HEIGHT) | (uprightness < _LEAST_UPRIGHTNESS)

    def measure(self, observations: Array) -> Mapping[str, Array]:
        return {"forward_speed": observations[:, 5].copy(), "uprightness": _uprightness(observations)}


def _uprightness(observations: Array) -> Array:
    x, y = observations[:, 1], observations[:, 2]
    return 1 - 2 * (x * x + y * y)
