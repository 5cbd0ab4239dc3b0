"""Write a task of your own, train a policy on it for a few seconds, and replay it: a drone flies to a random goal.

Needs the extras `lab` and `train`.
"""

import tempfile
from typing import Any

from ovphysx import lab


class Hover(lab.TaskEnv):
    action_size, observation_size = 3, 6
    physics_dt, ground_plane = 1 / 10, False

    def build(self, sim: lab.SimulationManager) -> None:
        body = lab.RigidBodyAttributesCfg(mass=1, linear_damping=1)
        self.drone = sim.add_rigid_object(lab.RigidObjectCfg(uid="drone", shape=lab.SphereCfg(0.1), attrs=body))
        self.goal = self.xp.zeros((self.num_envs, 3), "float32")
        self.lift = self.xp.asarray([0, 0, 9.81])

    def begin(self, mask: Any) -> None:
        self.goal = self.xp.where(mask[:, None], self.uniform(-1, 1, 3), self.goal)

    def act(self, actions: Any) -> None:
        self.drone.set_force_torque(self.lift + 5 * actions)

    def observe(self) -> Any:
        to_goal = self.goal - self.drone.get_local_pose()[:, :3]
        return self.xp.concatenate([to_goal, self.drone.get_velocity()[:, :3]], axis=1)

    def evaluate(self, observations: Any) -> tuple[Any, Any]:
        miss = self.measure(observations)["miss"]
        return 1 / (1 + 3 * miss), miss > 4

    def measure(self, observations: Any) -> dict[str, Any]:
        return {"miss": self.xp.linalg.norm(observations[:, :3], axis=1)}


env = Hover(128, max_episode_steps=40)
idle = lab.play(env, lambda observations: 0 * observations[:, :3])
print(f"doing nothing, the mean miss = {idle['final_miss'].mean():.3f} m")

with tempfile.TemporaryDirectory() as folder:
    lab.train(env, folder, steps=60_000)
    policy = lab.Policy.load(f"{folder}/policy.npz")

print(f"after training, the mean miss = {lab.play(env, policy)['final_miss'].mean():.3f} m")
env.close()
