"""What runs in each actor of a `ShardedEnv`. It takes and gives host arrays."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import PhysXWarning
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.tensors.foreign import to_host

Past = tuple[Mapping[str, NDArray[Any]] | None, Sequence[tuple[str, tuple[Any, ...]]]]  # a snapshot, and calls since


class Shard:
    def __init__(self, task: Callable[..., TaskEnv], num_envs: int, options: Mapping[str, Any]) -> None:
        # Made at the first call: Ray would take an error here for a lost actor.
        self._make: Callable[[], TaskEnv] = lambda: task(num_envs=num_envs, **options)
        self._env: TaskEnv | None = None

    def serve(self, name: str, arguments: Sequence[Any], past: Past | None = None) -> tuple[Any, list[str]]:
        """The answer to a call, and its warnings, which the user would not see in this process."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", PhysXWarning)
            env = self._env = self._env or self._make()
            if past:
                self._catch_up(env, *past)
                caught.clear()  # they were passed on the first time
            answer = getattr(self, f"_{name}")(env, *arguments)
        return answer, [str(warning.message) for warning in caught if warning.category is PhysXWarning]

    def _catch_up(self, env: TaskEnv, snapshot: Any, calls: Sequence[tuple[str, tuple[Any, ...]]]) -> None:
        if snapshot is not None:
            env.restore(snapshot)
        for name, arguments in calls:
            getattr(self, f"_{name}")(env, *arguments)

    def _describe(self, env: TaskEnv) -> tuple[Any, ...]:
        return env.single_observation_space, env.single_action_space, env.metadata

    def _capture(self, env: TaskEnv) -> Any:
        return env.capture()

    def _reset(self, env: TaskEnv, seeds: list[int | None], mask: NDArray[np.bool_]) -> tuple[Any, Any]:
        return to_host(env.reset(seed=seeds, options={"reset_mask": mask})[0]), env.capture()

    def _step(self, env: TaskEnv, actions: NDArray[Any]) -> tuple[Any, ...]:
        *results, info = env.step(actions)
        return *map(to_host, results), {name: to_host(values) for name, values in info.items()}
