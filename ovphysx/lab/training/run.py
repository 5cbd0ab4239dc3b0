"""A training run: how long it lasts, what it shows, and what it leaves in its folder."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ovphysx import arguments
from ovphysx.extras import require
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.training.evaluation import check_environment, name_of
from ovphysx.lab.training.policy import Policy
from ovphysx.tensors.errors import PhysXOSError, PhysXValueError

POLICY_FILE, CURVE_FILE, PLOT_FILE = "policy.npz", "curve.csv", "curve.svg"
_SAVING_SECONDS = 30  # the most that a killed run loses


def train(
    env: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
) -> Policy:
    """Learn a policy for a vector environment with PPO, for `steps` of all its environments together or for `minutes`.

    The folder `out`, which must hold no other run, gets `policy.npz` and `curve.csv`, also if the run is interrupted.
    """
    check_environment(env)
    most_steps, most_seconds = _budget(env, steps, minutes)
    seed = arguments.count(seed, "seed", math.inf)
    require("skrl.agents.torch.ppo", "train", "training")
    from ovphysx.lab.training.learner import ROLLOUT, Learner

    with ExitStack() as stack:
        curve = None if out is None else stack.enter_context(_open_curve(out))
        bar = stack.enter_context(_progress_bar())
        learner, row = Learner(env, name_of(env), seed), bar.add_task("", total=1)
        start = saved = time.perf_counter()
        taken, share, policy = 0, 0.0, learner.policy()
        try:
            while share < 1:
                reward = learner.improve()
                policy, taken, now = learner.policy(), taken + ROLLOUT * env.num_envs, time.perf_counter()
                total, length = learner.episodes.means()
                if curve:
                    print(f"{taken},{now - start:.2f},{total:.6g},{length:.6g},{reward:.6g}", file=curve, flush=True)
                share = max(taken / most_steps, (now - start) / most_seconds)
                bar.update(row, completed=share, description=f"{taken:,} steps, return {total:.1f}")
                if out is not None and now - saved > _SAVING_SECONDS:
                    policy.save(Path(out, POLICY_FILE))
                    saved = now
        finally:
            if out is not None and taken:  # as it was after the last whole update
                policy.save(Path(out, POLICY_FILE))
    return policy


def _budget(env: Any, steps: int | None, minutes: float | None) -> tuple[float, float]:
    if steps is not None and minutes is not None:
        raise PhysXValueError("give steps or minutes, not both")
    if minutes is not None:
        if not 0 < arguments.number(minutes, "minutes") < math.inf:
            raise PhysXValueError(f"minutes must be positive and finite, not {minutes}")
        return math.inf, 60 * minutes
    steps = getattr(env.unwrapped, "training_steps", TaskEnv.training_steps) if steps is None else steps
    return arguments.count(steps, "steps", math.inf, least=1), math.inf


@contextmanager
def _open_curve(out: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Create the curve's file, which also keeps a second run out of the folder. An empty one is removed."""
    arguments.instance(out, "out", str | os.PathLike, "a string or a path")
    path = Path(out, CURVE_FILE)
    if held := [name for name in (POLICY_FILE, CURVE_FILE, PLOT_FILE) if os.path.lexists(Path(out, name))]:
        raise PhysXValueError(f"{out} holds the {held[0]} of another run: remove that, or choose another folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        curve = path.open("x", encoding="utf-8")
    except OSError as error:
        raise PhysXOSError(f"cannot write {path}: {error.strerror or error}") from error
    with curve:
        print("steps,seconds,return,episode_length,step_reward", file=curve)
        empty = curve.tell()
        try:
            yield curve
        finally:
            if curve.tell() == empty:
                path.unlink(missing_ok=True)


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    is_seen = console.is_terminal or console.is_jupyter
    return Progress(*columns, console=console, transient=True, disable=not is_seen, refresh_per_second=2)
