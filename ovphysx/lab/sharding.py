"""One vector environment, spread over Ray actors."""

import importlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ovphysx import PhysXError, PhysXWarning, arguments
from ovphysx.extras import require
from ovphysx.lab.envs import draws
from ovphysx.lab.envs.checks import check_actions, reset_mask
from ovphysx.lab.envs.spaces import batched
from ovphysx.lab.envs.task import TaskEnv, VectorEnv
from ovphysx.lab.envs.trees import mapped
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError, warn
from ovphysx.tensors.foreign import to_host
from ovphysx.torch_compile import opaque

Host = NDArray[Any]
_Call = tuple[str, tuple[Any, ...]]
_Past = tuple[Mapping[str, Host] | None, Sequence[_Call]]  # a snapshot, and the calls since


class Shard:
    """The Ray actor of a `ShardedEnv`. It takes and returns host arrays."""

    def __init__(self, task: Callable[..., TaskEnv], num_envs: int, options: Mapping[str, Any]) -> None:
        # Made at the first call: Ray would take an error here for a lost actor.
        self._make: Callable[[], TaskEnv] = lambda: task(num_envs=num_envs, **options)
        self._env: TaskEnv | None = None

    def serve(self, name: str, values: Sequence[Any], past: _Past | None = None) -> tuple[Any, list[str]]:
        """Run a call, and return its result and its warnings, which the user would not see in this process."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", PhysXWarning)
            env = self._env = self._env or self._make()
            if past:
                self._replay(env, *past)
                caught.clear()  # they were passed on the first time
            answer = getattr(self, f"_{name}")(env, *values)
        return answer, [str(warning.message) for warning in caught if warning.category is PhysXWarning]

    def _replay(self, env: TaskEnv, snapshot: Any, calls: Sequence[_Call]) -> None:
        if snapshot is not None:
            env.restore(snapshot)
        for name, values in calls:
            getattr(self, f"_{name}")(env, *values)

    def _describe(self, env: TaskEnv) -> tuple[Any, ...]:
        learning = {"ppo": replace(env.ppo, episode_steps=None), "training_steps": env.training_steps}
        facts = {"metadata": env.metadata, "max_episode_steps": env.max_episode_steps, "_description": env.describe()}
        return env.single_observation_space, env.single_action_space, learning | facts

    def _capture(self, env: TaskEnv) -> Any:
        return env.capture()

    def _reset(self, env: TaskEnv, seeds: list[int | None], mask: NDArray[np.bool_]) -> tuple[Any, Any]:
        return mapped(to_host, env.reset(seed=seeds, options={"reset_mask": mask})[0]), env.capture()

    def _step(self, env: TaskEnv, actions: NDArray[Any]) -> Any:
        return mapped(to_host, env.step(actions))


class ShardedEnv(VectorEnv):
    """`num_envs` environments of a task, by its id or class, in `num_shards` actors. Results are NumPy arrays.

    They are the same bits as those of one `TaskEnv`. Call `ray.init` first. `options` go to the task.

    Each actor has `cpus_per_shard` threads, and with `device="gpu"` a GPU to itself. Every `snapshot_every` steps their
    states are fetched. An actor that is lost is made anew from its last, and takes the steps since then again; that
    happens at most `max_restarts` times in all, and is then an error.
    """

    def __init__(
        self,
        task: str | type[TaskEnv],
        num_envs: int,
        num_shards: int,
        *,
        device: str = "cpu",
        cpus_per_shard: int = 1,
        snapshot_every: int = 100,
        max_restarts: int = 3,
        **options: Any,
    ) -> None:
        self._actors: list[Any] = []
        self._description: dict[str, Any] = {}
        self.num_envs, self.num_shards, self.device = num_envs, num_shards, device
        self.cpus_per_shard, self.snapshot_every = cpus_per_shard, snapshot_every
        arguments.fields(self, arguments.count, "num_envs", "num_shards", "cpus_per_shard", "snapshot_every", least=1)
        arguments.fields(self, arguments.choice, "device", among=("cpu", "gpu"))
        if num_shards > num_envs:
            raise PhysXValueError(f"num_shards is {num_shards}, but there are only {num_envs} environments")
        if not (isinstance(task, str) or (isinstance(task, type) and issubclass(task, TaskEnv))):
            raise PhysXTypeError(f"task must be a registered id or a subclass of TaskEnv, not {task!r}")
        if options.get("render_mode") is not None:
            raise PhysXValueError("a ShardedEnv does not render: make the task itself for that")
        self._restarts_left, self._ray = arguments.count(max_restarts, "max_restarts"), _running_ray()
        self._task, self._options = _entry_of(task, options)
        self._options |= {"device": device, "num_threads": cpus_per_shard}
        self._needs = {"CPU": cpus_per_shard, "GPU": int(device == "gpu")}
        self._check_resources()
        ends = np.linspace(0, num_envs, num_shards + 1).astype(int).tolist()
        self._rows = [slice(start, end) for start, end in pairwise(ends)]
        self._snapshots: list[Any] = num_shards * [None]
        self._log: list[list[_Call]] = []  # of each shard, since the snapshots
        self._is_synchronized = False  # whether all shards are known to be at the same step
        self._actors = [self._start(shard) for shard in range(num_shards)]
        try:
            self._declare(*self._ask(num_shards * [("describe", ())])[0])
        except BaseException:
            self.close()
            raise

    @opaque
    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Host, dict[str, Any]]:
        """Reset all shards, as `TaskEnv.reset` does."""
        self._refuse_if_closed()
        seeds, mask = draws.seeds(seed, 0, self.num_envs), reset_mask(options, self.num_envs)
        if not (self._is_synchronized or mask.all()):
            raise PhysXError("this reset() must be of all environments, so it takes no reset_mask")
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        self._is_synchronized = False
        answers = self._ask([("reset", (seeds[rows], mask[rows])) for rows in self._rows])
        # The snapshots come with the results, since a reset without a seed could not be repeated.
        self._snapshots, self._log, self._is_synchronized = [snapshot for _, snapshot in answers], [], True
        return mapped(_joined, *(observations for observations, _ in answers)), {}

    @opaque
    def step(self, actions: Any) -> tuple[Host, Host, Host, Host, dict[str, Any]]:
        """Step all shards, as `TaskEnv.step` does."""
        self._refuse_if_closed()
        if not self._is_synchronized:
            raise PhysXError("step(): call reset() first, also after a step that failed")
        given = to_host(actions, name="actions")
        check_actions(given, (self.num_envs, *(self.single_action_space.shape or ())))
        calls: list[_Call] = [("step", (given[rows].copy(),)) for rows in self._rows]
        self._is_synchronized = False
        answers = self._ask(calls)
        self._log.append(calls)
        if len(self._log) >= self.snapshot_every:
            self._snapshots, self._log = self._ask(self.num_shards * [("capture", ())]), []
        self._is_synchronized = True
        observations, rewards, terminated, truncated, info = mapped(_joined, *answers)
        return observations, rewards, terminated, truncated, info

    def describe(self) -> dict[str, Any]:
        """Return what the task's `describe` gave."""
        return dict(self._description)

    def close_extras(self, **kwargs: Any) -> None:
        while self._actors:
            actor = self._actors.pop()
            if self._ray.is_initialized():  # else the call would start another Ray
                self._ray.kill(actor)

    def _refuse_if_closed(self) -> None:
        if self.closed:
            raise PhysXError("this environment was closed")
        _running_ray()

    def _check_resources(self) -> None:
        """Refuse a request that the cluster cannot meet, for which Ray would wait for ever."""
        for name, each in self._needs.items():
            if (needed := each * self.num_shards) > (present := self._ray.cluster_resources().get(name, 0)):
                raise PhysXValueError(f"{self.num_shards} shards need {needed} {name}s, but Ray has {present:g}")

    def _declare(self, observations: Any, actions: Any, facts: dict[str, Any]) -> None:
        self.single_observation_space, self.single_action_space = observations, actions
        self.observation_space, self.action_space = (batched(one, self.num_envs) for one in (observations, actions))
        vars(self).update(facts, metadata=facts["metadata"] | {"render_modes": []})

    def _start(self, shard: int) -> Any:
        rows, actor = self._rows[shard], self._ray.remote(Shard)
        placed = actor.options(num_cpus=self._needs["CPU"], num_gpus=self._needs["GPU"])
        return placed.remote(self._task, rows.stop - rows.start, self._options | {"first_env": rows.start})

    def _ask(self, calls: Sequence[_Call]) -> list[Any]:
        """Send one call to each shard, and wait for all results."""
        pending = [actor.serve.remote(*call) for actor, call in zip(self._actors, calls, strict=True)]
        return [self._answer(shard, call, pending[shard]) for shard, call in enumerate(calls)]

    def _answer(self, shard: int, call: _Call, pending: Any) -> Any:
        errors, rows = self._ray.exceptions, self._rows[shard]
        name = f"shard {shard} (environments {rows.start} to {rows.stop - 1})"
        while True:
            try:
                answer, warned = self._ray.get(pending)
            except errors.RayTaskError as error:
                raise PhysXError(f"{name} failed: {type(error.cause).__name__}: {error.cause}") from error
            except errors.RayActorError as error:
                if not self._restarts_left:
                    raise PhysXError(f"{name} was lost, and max_restarts is used up") from error
                self._restarts_left -= 1
                self._check_resources()
                self._ray.kill(self._actors[shard])  # it may only be out of reach, and still hold its device
                self._actors[shard] = self._start(shard)
                past = self._snapshots[shard], [calls[shard] for calls in self._log]
                pending = self._actors[shard].serve.remote(*call, past)
                warn(f"{name} was lost, and is restored from its snapshot of {len(self._log)} steps ago")
            else:
                for message in warned:
                    warn(f"{name}: {message}")
                return answer


def _joined(*parts: Host) -> Host:
    return np.concatenate(parts)


def _running_ray() -> Any:
    require("gymnasium", "ray", "ShardedEnv")
    ray = require("ray", "ray", "ShardedEnv")
    if not ray.is_initialized():
        raise PhysXError("ShardedEnv needs a running Ray: call ray.init() first")
    return ray


def _entry_of(task: str | type[TaskEnv], options: Mapping[str, Any]) -> tuple[Callable[..., TaskEnv], dict[str, Any]]:
    """An id is looked up here, since what a program has registered is unknown to a new process."""
    if not isinstance(task, str):
        return task, dict(options)
    registration = importlib.import_module("gymnasium.envs.registration")
    if not (spec := registration.registry.get(task)) or not (entry := spec.vector_entry_point):
        raise PhysXValueError(f"no vector environment is registered as {task!r}")
    limit = {"max_episode_steps": spec.max_episode_steps} if spec.max_episode_steps else {}
    return entry if callable(entry) else registration.load_env_creator(entry), limit | spec.kwargs | dict(options)
