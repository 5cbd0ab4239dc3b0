"""A training run: how long it lasts, how it goes on from a checkpoint, and what it shows."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ovphysx import PhysXError, arguments
from ovphysx.extras import require
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.training import resuming
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.lab.training.checkpoint import Checkpoint
from ovphysx.lab.training.evaluation import check_environment
from ovphysx.lab.training.policy import Policy
from ovphysx.tensors.errors import PhysXValueError

_SAVING_SECONDS = 30  # the most that a killed run loses
_LEAST_SAMPLES = 4  # every other step may be a reset, and a variance needs two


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
    arguments.instance(ppo, "ppo", PpoCfg | None, "a PpoCfg")
    return run(env, out, steps, minutes, seed, ppo, resume, None, {})


def run(
    env: Any,
    out: str | os.PathLike[str] | None,
    steps: int | None,
    minutes: float | None,
    seed: int | None,
    ppo: PpoCfg | Mapping[str, Any] | None,
    resume: bool,
    name: str | None,
    origin: Mapping[str, Any],
) -> Policy:
    """As `train`, for the command line, which knows more of the task. See `resuming.planned`."""
    check_environment(env)
    budget = _budget(steps, minutes)
    seed = None if seed is None else arguments.count(seed, "seed", math.inf)
    if arguments.flag(resume, "resume") and out is None:
        raise PhysXValueError("resume needs the folder `out` of a run")
    for module in ("skrl.agents.torch.ppo", "filelock", "torch.utils.tensorboard"):
        require(module, "train", "training")
    from ovphysx.lab.training.folder import held
    from ovphysx.lab.training.learner import Learner

    with ExitStack() as stack:
        folder, task = None if out is None else stack.enter_context(held(out, resume)), env.unwrapped
        state = resuming.planned(env, folder.resumed if folder else None, name, origin, ppo)
        goal = {unit: getattr(state, unit) + more for unit, more in budget.items()} or state.goal
        goal = goal or {"steps": getattr(task, "training_steps", TaskEnv.training_steps)}
        state = replace(state, goal=goal, seed=state.seed if seed is None else seed)
        if _share(state) >= 1:
            raise PhysXValueError(f"the run in {out} has reached its end: give more steps or minutes")
        if state.ppo.rollout * env.num_envs < _LEAST_SAMPLES:
            raise PhysXValueError(f"an update needs {_LEAST_SAMPLES} samples: raise PpoCfg.rollout, or num_envs")
        _shorten_episodes(task, state.ppo, stack)
        learner = Learner(env, state.task, state.seed, state.ppo)
        if not (state.updates and resuming.go_on(learner, env, state, str(out))):
            state = replace(state, env={}, fingerprint=resuming.fingerprint(env) if folder else "")
        return _learn(learner, env, state, folder, stack.enter_context(_progress_bar()))


def _learn(learner: Any, env: Any, state: Checkpoint, folder: Any, bar: Progress) -> Policy:
    row, start, saved_at = bar.add_task("", total=1), time.perf_counter() - state.seconds, -math.inf
    policy: Policy = learner.policy(state.metadata)
    saved = state
    try:
        while _share(state) < 1:
            figures, (total, length) = learner.improve(), learner.episodes.means()
            if not all(math.isfinite(value) for name, value in figures.items() if name.startswith("ppo/")):
                raise PhysXError(f"training diverged after {state.steps:,} steps: lower the learning rate")
            now, taken = time.perf_counter(), state.steps + state.ppo.rollout * env.num_envs
            with interrupts_deferred():  # Ctrl-C within TensorBoard's queue would leave its thread asleep
                state = replace(state, updates=learner.updates, steps=taken, seconds=now - start, envs=env.num_envs)
                state, policy = replace(state, learnt=learner.learnt(), progress={}), learner.policy(state.metadata)
                if folder:
                    folder.log(taken, now - start, figures | {"train/return": total, "train/episode_length": length})
                if folder and (now - saved_at > _SAVING_SECONDS or _share(state) >= 1):
                    # Capturing is slow. A run that stops in between keeps the last capture, for its curriculum.
                    if isinstance(env, TaskEnv):
                        state = replace(state, progress=learner.progress(), env=env.capture())
                    folder.save(state, policy)
                    saved_at, saved = now, state
            bar.update(row, completed=_share(state), description=f"{taken:,} steps, return {total:.1f}")
    finally:
        if folder and state is not saved:  # as it was after the last whole update
            with interrupts_deferred():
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


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    is_seen = console.is_terminal or console.is_jupyter
    return Progress(*columns, console=console, transient=True, disable=not is_seen, refresh_per_second=2)
