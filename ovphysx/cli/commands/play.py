"""`ovphysx play`"""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from ovphysx.cli import options, output, tasks

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that train wrote, or a policy's file.")]


def play(
    folder: Folder,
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
    with closing(tasks.make(task := tasks.task_id(policy.task), envs, device)) as env:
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
