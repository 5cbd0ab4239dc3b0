"""Evaluating a policy, and checking that an environment suits training and evaluation."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx.lab.arenas import Array
from ovphysx.rendering.film import Film
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.tensors.foreign import to_host


def play(
    env: Any, policy: Callable[[Array], Any], *, seed: int = 0, video: str | os.PathLike[str] | None = None
) -> dict[str, NDArray[np.float64]]:
    """Run one episode in each of the B environments, and return its metrics as [B] arrays on the host.

    They are "return", "length" and "terminated", and for each figure in `info` its mean and, as "final_...", its last.
    `video` is an .mp4 file for a film of the first nine environments.
    """
    check_environment(env)
    observations, _ = env.reset(seed=seed)
    if video is None:
        return _episodes(env, policy, observations)
    if (sim := getattr(env.unwrapped, "sim", None)) is None:
        raise PhysXTypeError(f"a film needs an environment with a `sim`, which {name_of(env)} lacks")
    with Film(sim.physx, video, sim.appearance._renderer(), sim.appearance._light_words):
        return _episodes(env, policy, observations)


def _episodes(env: Any, policy: Callable[[Array], Any], observations: Array) -> dict[str, NDArray[np.float64]]:
    totals = {name: np.zeros(env.num_envs) for name in ("return", "length", "terminated")}
    sums: dict[str, NDArray[np.float64]] = {}
    finals: dict[str, NDArray[np.float64]] = {}
    running = np.ones(env.num_envs, bool)
    while running.any():
        observations, *outcome, info = env.step(policy(observations))
        if not isinstance(info, Mapping):
            raise PhysXTypeError(f"env's info must be a dict, not a {type(info).__name__}: leave DictInfoToList out")
        rewards, terminated, truncated = map(to_host, outcome)
        totals["return"] += np.where(running, rewards, 0)
        totals["length"] += running
        totals["terminated"] += running & terminated
        for name, values in info.items():
            if not name.startswith("_") and getattr(values, "shape", ()) == running.shape:
                finals[name] = np.where(running, to_host(values), finals.get(name, 0.0))
                sums[name] = sums.get(name, 0.0) + np.where(running, finals[name], 0)
        running &= ~(terminated | truncated)
    means = {name: values / totals["length"] for name, values in sums.items()}
    return means | {f"final_{name}": values for name, values in finals.items()} | totals


def check_environment(env: Any) -> None:
    if not hasattr(env, "single_observation_space"):
        raise PhysXTypeError(f"env must be a vector environment, as from gymnasium.make_vec, not {env!r}")
    from gymnasium.spaces import Box, Dict
    from gymnasium.vector import AutoresetMode

    if (mode := env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)) != AutoresetMode.NEXT_STEP:
        raise PhysXValueError(f"env must reset in the next step, but its autoreset_mode is {mode}")
    observations, actions = env.single_observation_space, env.single_action_space
    if not isinstance(actions, Box) or len(actions.shape) != 1:
        raise PhysXValueError(f"env's actions must be a Box of one dimension, not {actions}")
    boxes = observations.spaces if isinstance(observations, Dict) else {"policy": observations}
    if not (boxes.keys() - {"critic"} and all(isinstance(box, Box) and box.shape for box in boxes.values())):
        raise PhysXValueError(
            f"env's observations must be a Box, or a Dict of more than the critic's, not {observations}"
        )


def name_of(env: Any) -> str:
    return type(env.unwrapped).__name__ if env.spec is None else str(env.spec.id)
