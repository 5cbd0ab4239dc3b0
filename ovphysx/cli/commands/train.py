"""`ovphysx train`"""

import csv
import math
import os
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from ovphysx.cli import interruption, options, output, tasks
from ovphysx.cli.plot import learning_svg
from ovphysx.cli.plot_file import PlotFile
from ovphysx.extras import require

Task = Annotated[str, typer.Argument(metavar="TASK", help="Such as Cartpole, Ant or ovphysx/Ant-v0.")]
Steps = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Steps of all environments together.", show_default="enough for the task"),
]
Minutes = Annotated[float | None, typer.Option(metavar="M", help="Train for this long instead.")]
Folder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="For the policy and its curve.", show_default="a new one in runs")
]


def train(
    task: Task,
    envs: options.Environments = 256,
    steps: Steps = None,
    minutes: Minutes = None,
    seed: options.Seed = 0,
    out: Folder = None,
    device: options.Device = "auto",
) -> None:
    """Learn a task with PPO, and save the policy and its learning curve."""
    if minutes is not None and (steps is not None or not 0 < minutes < math.inf):
        cause = "give it or --steps, not both" if steps else f"it must be positive and finite, not {minutes:g}"
        raise typer.BadParameter(cause, param_hint="'--minutes'")
    require("gymnasium", "train", "training")  # or `lab` would be named, which is not enough
    task = tasks.task_id(task)
    from ovphysx.lab.training import run

    out = _unused_folder(task) if out is None else Path(os.path.expanduser(out))
    with closing(tasks.make(task, envs, device)) as env:
        caption = f"{task}: {output.counted(envs, 'environment')} on {env.sim.device}, seed {seed}"
        env.sim.physx.subscribe_step(lambda _: interruption.check())
        is_free = not (out / run.CURVE_FILE).exists()
        try:
            run.train(env, out, steps=steps, minutes=minutes, seed=seed)
        finally:  # Ctrl-C too
            if is_free and (out / run.CURVE_FILE).exists():
                _report(caption, *(out / name for name in (run.POLICY_FILE, run.CURVE_FILE, run.PLOT_FILE)))


def _unused_folder(task: str) -> Path:
    name = task.removeprefix("ovphysx/").rpartition("-v")[0].lower()
    return next(path for number in count(1) if not os.path.lexists(path := Path("runs", f"{name}-{number}")))


def _report(caption: str, policy: Path, curve: Path, plot: Path) -> None:
    with curve.open(encoding="utf-8") as file:
        rows = [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]
    PlotFile(plot).write(learning_svg({row["steps"]: row["return"] for row in rows}, caption))
    last = rows[-1]
    output.say(caption)
    output.print_facts(
        [
            ("Trained", f"{last['steps']:,.0f} steps in {last['seconds']:.1f} s"),
            ("Return", f"{last['return']:.1f}, in episodes of {last['episode_length']:.0f} steps"),
            ("Policy", str(policy) if policy.exists() else "could not be saved"),
            ("Curve", f"{curve}, {plot}"),
        ]
    )
