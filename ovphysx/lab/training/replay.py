"""Judging a policy by what it does."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx.lab.arenas import Array
from ovphysx.lab.training.environments import check_environment
from ovphysx.tensors.errors import PhysXTypeError
from ovphysx.tensors.foreign import to_host


def play(env: Any, policy: Callable[[Array], Any], *, seed: int = 0) -> dict[str, NDArray[np.float64]]:
    """One episode in each of the B environments, as [B] arrays on the host.

    They are "return", "length" and "terminated", and for each figure in `info` its mean and, as "final_...", its last.
    """
    check_environment(env)
    observations, _ = env.reset(seed=seed)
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
