"""Balance a pole by pushing the cart that it stands on."""

from collections.abc import Mapping

from ovphysx.lab.arenas import Array
from ovphysx.lab.cfg import RobotCfg
from ovphysx.lab.envs.robots import CARTPOLE
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.manager import SimulationManager

__all__ = ["Cartpole"]

_FORCE = 20.0  # N, at an action of 1
_MOST_TRAVEL, _MOST_TILT = 2.4, 0.8  # m and rad


class Cartpole(TaskEnv):
    """Observes the cart's place, the pole's angle, and the speeds of both."""

    action_size, observation_size = 1, 4
    ground_plane = False
    training_steps = 500_000

    def build(self, sim: SimulationManager) -> None:
        self.robot = sim.add_robot(RobotCfg(uid="cartpole", fpath=CARTPOLE))

    def begin(self, mask: Array) -> None:
        rows = self.subset(mask)
        start = rows.uniform(-0.2, 0.2, 4)
        self.robot.set_qpos(start[:, :2], env_ids=rows.ids)
        self.robot.set_qvel(start[:, 2:], env_ids=rows.ids)

    def act(self, actions: Array) -> None:
        self.robot.set_qf(_FORCE * actions, "slide")

    def observe(self) -> Array:
        return self.xp.concatenate([self.robot.get_qpos(), self.robot.get_qvel()], axis=1)

    def evaluate(self, observations: Array) -> tuple[Array, Array]:
        place, tilt = observations[:, 0] / _MOST_TRAVEL, observations[:, 1] / _MOST_TILT
        return 1 - 0.5 * (place * place + tilt * tilt), (abs(place) > 1) | (abs(tilt) > 1)

    def measure(self, observations: Array) -> Mapping[str, Array]:
        return {"pole_tilt": abs(observations[:, 1]), "cart_offset": abs(observations[:, 0])}
