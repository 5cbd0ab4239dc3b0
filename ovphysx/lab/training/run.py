"""A training run: how long it lasts, how it goes on from a checkpoint, and what it shows."""

import json
import math
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ovphysx import PhysXError, arguments
from ovphysx.extras import require
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.sharding import ShardedEnv
from ovphysx.lab.tasks.conforming import as_mapping
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.lab.training.checkpoint import Checkpoint
from ovphysx.lab.training.evaluation import check_environment, name_of
from ovphysx.lab.training.policy import Policy
from ovphysx.tensors.errors import PhysXValueError, warn

_SAVING_SECONDS = 30  # the most that a killed run loses
_LEAST_SAMPLES = 4  # every other step may be a reset, and a variance needs two
_OF_THE_OBJECT = "num_envs", "vectorization_mode", "device", "num_threads", "first_env", "render_mode", "graph"


def train(
    env: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    ppo: PpoCfg | None = None,
    resume: bool = False,
) -> Policy:
    """Learn a policy for a vector environment with PPO, for `steps` of all its environments together or for `minutes`.

    The folder `out`, which must hold no other run, gets the policy, a checkpoint and the logs, also if the run is
    interrupted. With `resume`, its run goes on for that much more, or by default to the end that it was given.
    `seed` is 0 and `ppo` the task's own, unless given or resumed.
    """
    return run(env, out, steps, minutes, seed, ppo, resume, None, {})


def run(
    env: Any,
    out: str | os.PathLike[str] | None,
    steps: int | None,
    minutes: float | None,
    seed: int | None,
    ppo: PpoCfg | None,
    resume: bool,
    name: str | None,
    origin: Mapping[str, Any],
) -> Policy:
    """`origin` is how to make the task again, where its Gymnasium spec does not say."""
    check_environment(env)
    budget = _budget(steps, minutes)
    seed = None if seed is None else arguments.count(seed, "seed", math.inf)
    arguments.instance(ppo, "ppo", PpoCfg | None, "a PpoCfg")
    if arguments.flag(resume, "resume") and out is None:
        raise PhysXValueError("resume needs the folder `out` of a run")
    for module in ("skrl.agents.torch.ppo", "filelock", "torch.utils.tensorboard"):
        require(module, "train", "training")
    from ovphysx.lab.training.folder import held
    from ovphysx.lab.training.learner import Learner

    with ExitStack() as stack:
        folder, task = None if out is None else stack.enter_context(held(out, resume)), env.unwrapped
        if not (folder and (state := folder.resumed)):
            metadata = _plain(_origin_of(env) | dict(origin) | {"description": _description(task)})
            state = Checkpoint(name or name_of(env), 0, getattr(task, "ppo", PpoCfg()), metadata, env.num_envs)
        goal = {unit: getattr(state, unit) + more for unit, more in budget.items()} or state.goal
        goal = goal or {"steps": getattr(task, "training_steps", TaskEnv.training_steps)}
        if state.updates and ppo and ppo.activation != state.ppo.activation:
            raise PhysXValueError(f"the run in {out} has the activation {state.ppo.activation!r}, which cannot change")
        if state.updates and ppo and ppo.learning_rate != state.ppo.learning_rate:
            state = replace(state, learnt={**state.learnt, "learning_rate": np.array(ppo.learning_rate, float)})
        state = replace(state, goal=goal, ppo=ppo or state.ppo, seed=state.seed if seed is None else seed)
        if _share(state) >= 1:
            raise PhysXValueError(f"the run in {out} has reached its end: give more steps or minutes")
        if state.ppo.rollout * env.num_envs < _LEAST_SAMPLES:
            raise PhysXValueError(f"an update needs {_LEAST_SAMPLES} samples: raise PpoCfg.rollout, or num_envs")
        _shorten_episodes(task, state.ppo, stack)
        learner = Learner(env, state.task, state.seed, state.ppo)
        if state.updates:
            _continue(learner, env, state, str(out))
        bar = stack.enter_context(_progress_bar())
        row, start, saved = bar.add_task("", total=1), time.perf_counter() - state.seconds, -math.inf
        policy, first = learner.policy(state.metadata), state
        try:
            while _share(state) < 1:
                figures, (total, length) = learner.improve(), learner.episodes.means()
                now, taken = time.perf_counter(), state.steps + state.ppo.rollout * env.num_envs
                if not all(math.isfinite(value) for name, value in figures.items() if name.startswith("ppo/")):
                    raise PhysXError(f"training diverged after {state.steps:,} steps: lower the learning rate")
                # Capturing is slow. A run that stops in between keeps the last capture, for its curriculum.
                counts = {"updates": learner.updates, "steps": taken, "seconds": now - start, "envs": env.num_envs}
                latest = replace(state, learnt=learner.learnt(), progress={}, **counts)
                is_due = folder and (now - saved > _SAVING_SECONDS or _share(latest) >= 1)
                if is_due and env is task and isinstance(task, TaskEnv):
                    latest = replace(latest, progress=learner.progress(), env=task.capture())
                state, policy = latest, learner.policy(state.metadata)
                if folder:
                    folder.log(taken, now - start, figures | {"train/return": total, "train/episode_length": length})
                if folder and is_due:
                    folder.save(state, policy)
                    saved, first = now, state
                bar.update(row, completed=_share(state), description=f"{taken:,} steps, return {total:.1f}")
        finally:
            if folder and state is not first:  # as it was after the last whole update
                folder.save(state, policy)
    return policy


def _budget(steps: int | None, minutes: float | None) -> dict[str, float]:
    if steps is not None and minutes is not None:
        raise PhysXValueError("give steps or minutes, not both")
    if minutes is not None:
        if not 0 < arguments.number(minutes, "minutes") < math.inf:
            raise PhysXValueError(f"minutes must be positive and finite, not {minutes}")
        return {"seconds": 60.0 * minutes}
    return {} if steps is None else {"steps": arguments.count(steps, "steps", math.inf, least=1)}


def _share(state: Checkpoint) -> float:
    return max(state.steps / state.goal.get("steps", math.inf), state.seconds / state.goal.get("seconds", math.inf))


def _shorten_episodes(task: Any, ppo: PpoCfg, stack: ExitStack) -> None:
    if ppo.episode_steps is not None:
        if not isinstance(task, TaskEnv):
            raise PhysXValueError("PpoCfg.episode_steps is for a TaskEnv: give this one a max_episode_steps instead")
        stack.callback(setattr, task, "max_episode_steps", task.max_episode_steps)
        task.max_episode_steps = min(task.max_episode_steps, ppo.episode_steps)


def _continue(learner: Any, env: Any, state: Checkpoint, out: str) -> None:
    ours = learner.learnt()
    for name in sorted(ours.keys() | state.learnt.keys()):
        shapes = [getattr(arrays.get(name), "shape", "nothing") for arrays in (state.learnt, ours)]
        if shapes[0] != shapes[1]:
            raise PhysXValueError(
                f"the run in {out} is of another task or network: for {name} it has {shapes[0]}, and this {shapes[1]}"
            )
    learner.continue_from(state.learnt, state.updates)
    if not (state.env and isinstance(env, TaskEnv)):
        return
    if state.envs != env.num_envs:
        return warn(f"the run in {out} had {state.envs} environments, so its episodes and its curriculum start anew")
    try:
        env.restore(state.env)
    except PhysXError as error:
        return warn(f"the episodes of the run in {out} start anew, since the task has changed: {error}")
    if state.progress.keys() == learner.progress().keys():
        learner.continue_episodes(state.progress)
    else:
        learner.start_episodes(env.reset()[0])


def _origin_of(env: Any) -> dict[str, Any]:
    given = {} if env.spec is None else env.spec.kwargs
    return {"arguments": {name: value for name, value in given.items() if name not in _OF_THE_OBJECT}}


def _description(task: Any) -> dict[str, Any]:
    return task.describe() if isinstance(task, TaskEnv | ShardedEnv) else {}


def _plain(data: Any) -> Any:
    """As JSON has it. A config becomes the mapping that a task's file would have for it."""

    def converted(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.path.abspath(value)
        if is_dataclass(value) and not isinstance(value, type):
            return {"type": type(value).__name__} | as_mapping(value)
        if callable(value) and hasattr(value, "__name__"):
            return f"{value.__module__}:{value.__name__}"
        return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"

    return json.loads(json.dumps(data, default=converted, skipkeys=True))


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    is_seen = console.is_terminal or console.is_jupyter
    return Progress(*columns, console=console, transient=True, disable=not is_seen, refresh_per_second=2)
