"""`ovphysx program`: runs a task program, and writes its demonstrations."""

import sys
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ovphysx.cli import interruption, options, output
from ovphysx.cli.commands.view import watch
from ovphysx.view.page import DEFAULT_PORT

_SHOWN_REASONS = 10

File = Annotated[Path, typer.Argument(metavar="FILE", help="A program, in YAML or JSON.")]
Episodes = Annotated[int | None, typer.Option(metavar="N", min=1, help="Episodes to run.", show_default="one in each")]
Robot = Annotated[Path | None, typer.Option(metavar="FILE", help="Another robot for each arm, or a skill profile.")]
Dataset = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the successes as a LeRobot v3 dataset.")]


def program(
    file: File,
    envs: options.Environments = 16,
    episodes: Episodes = None,
    seed: options.Seed = 0,
    robot: Robot = None,
    dataset: Dataset = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
    view: options.View = False,
    port: options.Port = DEFAULT_PORT,
) -> None:
    """Run a task program in many arenas, and say how often it succeeded."""
    from ovphysx.lab.programs import Cell, Outcome, load_program
    from ovphysx.lab.programs.runs import ticks
    from ovphysx.lab.tasks.conforming import named

    if view and (dataset or as_json or episodes):
        hint = "it plays until Ctrl-C, so it goes with none of --dataset, --episodes and --json"
        raise typer.BadParameter(hint, param_hint="--view")
    loaded, episodes, outcomes = load_program(file, robot), episodes or envs, list[Outcome]()
    with named(str(file)):
        cell = Cell(loaded, min(envs, episodes), device)
        running = ticks(cell, sys.maxsize if view else episodes, seed, dataset)
    with cell:

        def restart() -> None:
            nonlocal running
            running = ticks(cell, sys.maxsize, seed, None)
            next(running)

        if view:
            next(running)
            watch(cell.sim, 1 / loaded.fps, lambda: next(running), restart, port)
        began = time.perf_counter()
        for done in output.progress("Episodes", episodes):
            while len(outcomes) <= done:
                interruption.check()
                outcomes += next(running)
    seconds, failures = time.perf_counter() - began, [each for each in sorted(outcomes) if not each.success]
    rate, retries = 1 - len(failures) / episodes, sum(each.retries for each in outcomes)
    if as_json:
        listed = [{"episode": each.episode, "step": each.step, "reason": each.reason} for each in failures]
        facts = {"task": loaded.task, "episodes": episodes, "seed": seed, "success_rate": rate, "retries": retries}
        output.print_json(
            facts | {"seconds": seconds, "dataset": str(dataset) if dataset and rate else None, "failures": listed}
        )
        return
    count, again = output.counted(episodes, "episode"), output.counted(retries, "retry", "retries")
    output.say(f"{episodes - len(failures):,} of {count} succeeded ({rate:.1%}), with {again}, in {seconds:.1f} s")
    reasons = Counter(f"{each.step}: {each.reason}" for each in failures).most_common()
    for reason, times in reasons[:_SHOWN_REASONS]:
        output.say(f"  {times:,} failed at {reason}")
    if len(reasons) > _SHOWN_REASONS:
        output.say("  --json lists the others")
    if dataset:
        output.say(f"Wrote {dataset}" if rate else f"Wrote nothing to {dataset}")
