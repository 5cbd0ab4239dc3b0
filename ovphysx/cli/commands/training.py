"""`ovphysx train` and `ovphysx play`. They import the lab only when they run, because that takes a while."""

import csv
import math
import os
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from ovphysx import PhysXError
from ovphysx.cli import interruption, options, output
from ovphysx.cli.plot import PlotFile, learning_svg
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
PolicyFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that train wrote, or a policy's file.")]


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
    require("gymnasium", "train", "training")  # else the error would name `lab`, which is not enough
    require("matplotlib", "train", "training")
    task = task_id(task)
    from ovphysx.lab.training import run

    out = _unused_folder(task) if out is None else Path(os.path.expanduser(out))
    with closing(_make_env(task, envs, device)) as env:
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


def play(
    folder: PolicyFolder,
    envs: options.Environments = 64,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Replay a trained policy for one episode in each environment, and say what it achieved."""
    from ovphysx import lab
    from ovphysx.lab.training.run import POLICY_FILE

    path = Path(os.path.expanduser(folder))
    policy = lab.Policy.load(path / POLICY_FILE if path.is_dir() else path)
    with closing(_make_env(task := task_id(policy.task), envs, device)) as env:
        results, device = lab.play(env, policy, seed=seed), env.sim.device
    broken = int(results.pop("final_non_finite").sum())
    del results["non_finite"]
    if broken:
        output.report("warning", f"{output.counted(broken, 'episode')} ended in a state that is not finite")
    names = dict.fromkeys(["return", "length", "terminated", *results])
    figures = {name: {how: float(getattr(results[name], how)()) for how in ("mean", "min", "max")} for name in names}
    if as_json:
        output.print_json({"task": task, "device": device, "envs": envs, "seed": seed, "figures": figures})
    else:
        output.say(f"{task}: {output.counted(envs, 'episode')} on {device}, seed {seed}")
        rows = ((name, *(f"{value:.4g}" for value in figure.values())) for name, figure in figures.items())
        output.print_table(("Figure", "Mean", "Least", "Most"), rows)


def task_id(name: str) -> str:
    """Finds a task by its id or name, in any case. `gymnasium.spec` would import a module that the id names."""
    gymnasium = require("gymnasium", "lab", "a task")
    import ovphysx.lab  # noqa: F401

    specs = [spec for spec in gymnasium.registry.values() if spec.namespace == "ovphysx"]
    for spec in sorted(specs, key=lambda spec: -(spec.version or 0)):
        if name.lower() in (spec.id.lower(), spec.id.lower().removeprefix("ovphysx/"), spec.name.lower()):
            return str(spec.id)
    raise PhysXError(f"there is no task {name!r}: there are {', '.join(spec.id for spec in specs)}")


def _make_env(task: str, envs: int, device: str) -> Any:
    import gymnasium

    return gymnasium.make_vec(task, num_envs=envs, device=device)
