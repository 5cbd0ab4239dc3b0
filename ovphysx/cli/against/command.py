"""Runs the comparison for each number of worlds, and prints it."""

import math
from collections.abc import Sequence
from typing import Any

import mujoco

from ovphysx.cli import output
from ovphysx.cli.against.timing import STEPS_PER_CONTROL, Mujoco, Ours, Rules, race
from ovphysx.cli.against.workload import Workload
from ovphysx.cli.output import counted
from ovphysx.umbrella.engines.mujoco.quiet import quiet


def measure(
    workload: Workload, counts: Sequence[int], threads: int, device: str, rules: Rules, solver: str | None = None
) -> dict[str, Any]:
    results = []
    for worlds in counts:
        with quiet(), Ours(workload, worlds, threads, device, solver) as ours:
            result = race([ours, Mujoco(workload, worlds, threads)], workload, worlds, rules)
            device, solver = ours.physx.device, ours.physx.solver
        engines = [{"name": name} | figures._asdict() for name, figures in result.figures.items()]
        results.append({"envs": worlds, "engines": engines, "ratio": result.ratio, "objections": result.objections})
        for objection in result.objections:
            output.report("warning", f"no ratio for {counted(worlds, 'world')}: {objection}")
    return {
        "device": device,
        "solver": solver,
        "threads": threads,
        "steps": rules.control_steps * STEPS_PER_CONTROL,
        "dt": workload.dt,
        "rounds": rules.rounds,
        "wander": rules.wander,
        "mujoco_version": mujoco.__version__,
        "driven_joints": len(workload.driven_names),
        "changes": workload.changes,
        "results": results,
    }


def print_comparison(document: dict[str, Any]) -> None:
    output.say(
        f"{document['scene']}: {counted(document['driven_joints'], 'driven joint')}, the median of "
        f"{counted(document['rounds'], 'round')} of {counted(document['steps'], 'step')} of {document['dt']:.4g} s"
    )
    threads = counted(document["threads"], "thread")
    ours = threads if document["device"] == "cpu" else document["device"]
    output.say(
        f"ovphysx on {ours}, MuJoCo {document['mujoco_version']} on {threads}; our solver is {document['solver']}"
    )
    for change in document["changes"]:
        output.say(f"In both engines, {change}.")
    rows = (
        (
            engine["name"],
            f"{result['envs']:,}",
            f"{engine['world_steps_per_second']:,.0f}",
            *("-" if math.isnan(engine[name]) else f"{engine[name]:.4f}" for name in ("height", "miss")),
        )
        for result in document["results"]
        for engine in result["engines"]
    )
    output.print_table(("Engine", "Worlds", "World steps/s", "Mean height (m)", "Mean miss"), rows)
    for result in document["results"]:
        verdict = f"none, because {result['objections'][0]}" if result["objections"] else f"{result['ratio']:.2f}"
        output.say(f"ovphysx / MuJoCo in {counted(result['envs'], 'world')}: {verdict}")
