"""A task for Stable-Baselines3."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx.extras import missing
from ovphysx.lab.envs.trees import mapped
from ovphysx.lab.wrappers import with_same_step_resets
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.foreign import to_host

try:
    from gymnasium.spaces import Dict
    from stable_baselines3.common.vec_env import VecEnv
except ImportError as error:
    raise missing("sb3", "Sb3VecEnv", str(error)) from error

__all__ = ["Sb3VecEnv"]


class Sb3VecEnv(VecEnv):  # type: ignore[misc]
    """Switches `env` to same-step resets. Results are NumPy arrays, and the info of an episode's end has its `episode`.

    Its actors would see all observations, so the privileged ones, "critic", are left out. If one group is left, that is
    an array, for an `MlpPolicy`. Several are a dict, for a `MultiInputPolicy`.
    """

    def __init__(self, env: Any) -> None:
        self.env, space = with_same_step_resets(env), env.single_observation_space
        self._groups = [name for name in space.spaces if name != "critic"] if isinstance(space, Dict) else []
        boxes = self._seen(space)
        self._actions: Any = None
        self._totals = np.zeros((env.num_envs, 2))  # each episode's return and length
        super().__init__(env.num_envs, Dict(boxes) if isinstance(boxes, dict) else boxes, env.single_action_space)

    def reset(self) -> Any:
        """Start all episodes anew, with the seeds of the last `seed` if they have not been used."""
        if any(self._options):
            raise PhysXValueError("a task takes no options for one environment's reset")
        observations, _ = self.env.reset(seed=self._seeds)
        self._reset_seeds()
        self._totals[...] = 0
        return mapped(to_host, self._seen(observations))

    def step_async(self, actions: NDArray[Any]) -> None:
        """Keep the actions for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> tuple[Any, NDArray[Any], NDArray[Any], list[dict[str, Any]]]:
        """Take the step. The info of an episode's end also has the task's figures, and `is_success` for "success"."""
        observations, rewards, terminated, truncated, info = mapped(to_host, self.env.step(self._actions))
        self._totals += np.c_[rewards, np.ones(self.num_envs)]
        dones, final = terminated | truncated, self._seen(info["final_obs"])
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row in np.flatnonzero(dones):
            figures = {name: it[row].item() for name, it in info["final_info"].items() if not name.startswith("_")}
            infos[row] = figures | {
                "terminal_observation": mapped(lambda values, row=row: values[row].copy(), final),
                "TimeLimit.truncated": bool(truncated[row] and not terminated[row]),
                "episode": {"r": float(self._totals[row, 0]), "l": int(self._totals[row, 1])},
            }
            if "success" in figures:
                infos[row]["is_success"] = figures["success"]
        self._totals[dones] = 0
        return self._seen(observations), rewards, dones, infos

    def close(self) -> None:
        """Close the task."""
        self.env.close()

    def get_images(self) -> Sequence[NDArray[np.uint8]]:
        """Return what the task renders."""
        return list(self.env.render())

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Return the task's attribute, once for each environment."""
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Set the task's attribute, which all environments share."""
        setattr(self._shared(indices), attr_name, value)

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        """Call the task's method once, for all environments."""
        return [getattr(self._shared(indices), method_name)(*method_args, **method_kwargs)] * int(self.num_envs)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """It does the work of a `Monitor`, and has no other wrapper."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def _shared(self, indices: Any) -> Any:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise PhysXValueError("the environments of a task are one object, so indices must name them all")
        return self.env

    def _seen(self, observations: Any) -> Any:
        if len(self._groups) == 1:
            return observations[self._groups[0]]
        return {name: observations[name] for name in self._groups} if self._groups else observations
