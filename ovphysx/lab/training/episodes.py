"""The returns and lengths of episodes, for a learning curve."""

import numpy as np
from numpy.typing import NDArray


class Episodes:
    """Counts one episode for each environment.

    The few that end in any one rollout are a biased sample: once a policy is good, they are its rare failures.
    """

    def __init__(self, num_envs: int) -> None:
        self._running, self._latest = np.zeros((num_envs, 2)), np.full((num_envs, 2), np.nan)
        self._ended = np.zeros(num_envs, bool)

    def add(self, rewards: NDArray[np.floating], ended: NDArray[np.bool_]) -> None:
        self._running[:, 0] += rewards
        self._running[:, 1] += ~self._ended  # the step after an end only resets
        self._latest[ended], self._running[ended] = self._running[ended], 0
        self._ended = ended

    def means(self) -> tuple[float, float]:
        """The return and the length, each environment giving its last episode or its present one, if that is longer."""
        chosen = np.where(self._latest[:, 1:] >= self._running[:, 1:], self._latest, self._running)
        return float(chosen[:, 0].mean()), float(chosen[:, 1].mean())
