"""A task for RSL-RL's runners."""

from collections.abc import Mapping
from typing import Any

from ovphysx.extras import missing
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.wrappers import with_same_step_resets
from ovphysx.tensors.errors import PhysXValueError

try:
    import torch
    from rsl_rl.env import VecEnv
    from tensordict import TensorDict

    from ovphysx.lab.training.tensors import as_tensor
except ImportError as error:
    raise missing("rsl-rl", "RslRlVecEnv", str(error)) from error

__all__ = ["RslRlVecEnv"]


class RslRlVecEnv(VecEnv):  # type: ignore[misc]
    """Switches `env` to same-step resets, and resets it. Observations that are no dict are the group "policy"."""

    def __init__(self, env: Any, seed: int | None = None) -> None:
        self.env = with_same_step_resets(env)
        self.num_envs, self.num_actions = env.num_envs, env.single_action_space.shape[0]
        self.max_episode_length = env.unwrapped.max_episode_steps
        self.cfg: dict[str, Any] = env.unwrapped.describe()
        self._observations = self._grouped(env.reset(seed=seed)[0])
        self.device = next(iter(self._observations.values())).device
        self._lengths = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """The steps of each episode so far. A runner sets them at random, so that the episodes do not end together."""
        return self._lengths

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: torch.Tensor) -> None:
        if not isinstance(task := self.env.unwrapped, TaskEnv):
            raise PhysXValueError("init_at_random_ep_len needs a TaskEnv, and does not work on shards")
        task._shorten_episodes((lengths - self._lengths).cpu().numpy())
        self._lengths = lengths.clone()

    def get_observations(self) -> Any:
        """Return the latest ones."""
        return self._observations

    def step(self, actions: torch.Tensor) -> tuple[Any, torch.Tensor, torch.Tensor, dict[str, Any]]:
        """The extras hold `time_outs`, `final_obs`, and as `log` each figure of the task's info."""
        observations, *outcome, info = self.env.step(actions.detach())
        rewards, terminated, truncated = map(as_tensor, outcome)
        self._observations, dones = self._grouped(observations), terminated | truncated
        self._lengths = (self._lengths + 1) * ~dones
        figures = (name for name in info if not name.startswith(("_", "final_")))
        log = {name if "/" in name else f"metric/{name}": as_tensor(info[name]).float().mean() for name in figures}
        extras = {"time_outs": truncated & ~terminated, "final_obs": self._grouped(info["final_obs"]), "log": log}
        return self._observations, rewards, dones.long(), extras

    def close(self) -> None:
        """Close the task."""
        self.env.close()

    def _grouped(self, observations: Any) -> Any:
        groups = observations if isinstance(observations, Mapping) else {"policy": observations}
        tensors = {name: as_tensor(values) for name, values in groups.items()}
        # Its convolutions take floats, with the channels first.
        images = {name: it.movedim(-1, 1) / 255 for name, it in tensors.items() if it.dtype == torch.uint8}
        return TensorDict(
            tensors | {name: it.flatten(1, -3) if it.ndim > 3 else it for name, it in images.items()}, [self.num_envs]
        )
