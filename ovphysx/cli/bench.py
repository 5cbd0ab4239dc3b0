"""`ovphysx bench`"""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from ovphysx.cli import options, output
from ovphysx.cli.batch import DEMO_SCENE, ROBOT_SCENE, Batch, Scene
from ovphysx.cli.output import counted
from ovphysx.cli.plot import throughput_svg
from ovphysx.cli.plot_file import PlotFile
from ovphysx.limits import WORLDS

_WARM_UP_STEPS = 5  # they touch fresh memory and start the threads

SceneFile = Annotated[str | None, typer.Argument(metavar="[SCENE]", help="A USD file.", show_default="the demo scene")]
WorldCounts = Annotated[str, typer.Option(metavar="N,N,...", help="The numbers of worlds to measure.")]
Steps = Annotated[int, typer.Option(metavar="N", min=1, max=2**31 - 1, help="Timed steps for each number of worlds.")]
Robot = Annotated[
    bool, typer.Option("--robot", help="Measure a built-in four-legged robot in place of the demo scene.")
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw throughput against worlds, as an .svg.")]


def bench(
    scene_file: SceneFile = None,
    envs: WorldCounts = "1,16,256,4096",
    steps: Steps = 120,
    dt: options.StepSize = None,
    device: options.Device = "auto",
    robot: Robot = False,
    plot: Plot = None,
    as_json: options.Json = False,
) -> None:
    """Measure throughput against the number of worlds."""
    counts = _world_counts(envs)
    if robot and scene_file is not None:
        raise typer.BadParameter("it is a scene of its own, so give no other", param_hint="'--robot'")
    plot_file = plot and PlotFile(plot)
    built_in = ROBOT_SCENE if robot else DEMO_SCENE
    scene = Scene(built_in if scene_file is None else scene_file)
    dt = dt or scene.default_dt
    results = []
    for worlds in counts:
        start = time.perf_counter()
        with Batch(scene, worlds, device) as batch:
            setup_seconds = time.perf_counter() - start
            batch.physx.step_n_sync(_WARM_UP_STEPS, dt)
            step_seconds = batch.advance(steps, dt) / steps
            device, flagged = batch.physx.device, batch.flagged_worlds()
        results.append(
            {
                "envs": worlds,
                "setup_seconds": setup_seconds,
                "seconds_per_step": step_seconds,
                "world_steps_per_second": worlds / step_seconds,
                "body_steps_per_second": worlds * len(scene.body_paths) / step_seconds,
                "flagged_worlds": flagged,
            }
        )
    setting = {"scene": scene_file or built_in.stem, "device": device, "steps": steps, "dt": dt}
    document: dict[str, Any] = setting | {"bodies_per_world": len(scene.body_paths), "results": results}
    (output.print_json if as_json else _print)(document)
    if plot_file:
        rates = {result["envs"]: result["world_steps_per_second"] for result in document["results"]}
        plot_file.write(throughput_svg(rates, _caption(Path(document["scene"]).name, document)))


def _world_counts(text: str) -> list[int]:
    try:
        counts = [int(part) for part in text.split(",")]
    except ValueError:
        counts = []
    if not counts or not all(1 <= count <= WORLDS.most for count in counts):
        message = f"{text!r} is not a comma-separated list of integers from 1 to {WORLDS.most}"
        raise typer.BadParameter(message, param_hint="'--envs'")
    return counts


def _caption(scene: str, document: dict[str, Any]) -> str:
    return (
        f"{scene}: {counted(document['bodies_per_world'], 'body', 'bodies')} a world, "
        f"{counted(document['steps'], 'step')} of {document['dt']:.4g} s, on {document['device']}"
    )


def _print(document: dict[str, Any]) -> None:
    output.say(_caption(document["scene"], document))
    rows = (
        (
            f"{result['envs']:,}",
            f"{result['setup_seconds']:.3f}",
            f"{1e3 * result['seconds_per_step']:.3f}",
            f"{result['world_steps_per_second']:,.0f}",
            f"{result['body_steps_per_second']:,.0f}",
        )
        for result in document["results"]
    )
    output.print_table(("Worlds", "Setup (s)", "Step (ms)", "World steps/s", "Body steps/s"), rows)
