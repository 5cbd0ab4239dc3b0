"""`ovphysx bench`"""

import time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ovphysx.cli import options, output
from ovphysx.cli.batch import DEMO_SCENE, ROBOT_SCENE, Batch, Scene
from ovphysx.cli.output import counted
from ovphysx.cli.plot import PlotFile, throughput_svg
from ovphysx.config import MAX_THREADS
from ovphysx.kernels.cpu.launcher import usable_cores
from ovphysx.limits import WORLDS
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.umbrella.engines.mujoco import require_mujoco
from ovphysx.usd.importing import formats

_WARM_UP_STEPS = 5  # they touch fresh memory and start the threads
_WORLD_COUNTS, _COMPARED_WORLDS, _STEPS = "1,16,256,4096", "256", 120

SceneFile = Annotated[
    str | None, typer.Argument(metavar="[SCENE]", help="A USD, URDF or MJCF file.", show_default="the demo scene")
]
WorldCounts = Annotated[
    str | None,
    typer.Option(
        metavar="N,N,...",
        help="The numbers of worlds to measure.",
        show_default=f"{_WORLD_COUNTS}; with --against, {_COMPARED_WORLDS}",
    ),
]
Steps = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        max=2**31 - 1,
        help="Timed steps for each number of worlds.",
        show_default=f"{_STEPS}; with --against, 400 in each round",
    ),
]
Robot = Annotated[
    bool, typer.Option("--robot", help="Measure a built-in four-legged robot in place of the demo scene.")
]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw throughput against worlds, as an .svg.")]
Against = Annotated[
    Literal["mujoco"] | None, typer.Option(help="Time the robot of an MJCF or URDF file in this engine too.")
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=MAX_THREADS, help="CPU threads.", show_default="one for each core")
]
Rounds = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, max=1000, help="With --against: the turns that each engine gets.", show_default="3"
    ),
]
Wander = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        help="With --against: how far the targets stray, as a share of each joint's range.",
        show_default="0.05",
    ),
]


def bench(
    scene_file: SceneFile = None,
    envs: WorldCounts = None,
    steps: Steps = None,
    dt: options.StepSize = None,
    device: options.Device = "auto",
    robot: Robot = False,
    plot: Plot = None,
    threads: Threads = None,
    fixed_base: options.FixedBase = False,
    against: Against = None,
    rounds: Rounds = None,
    wander: Wander = None,
    as_json: options.Json = False,
    solver: options.Solver = None,
) -> None:
    """Measure throughput against the number of worlds, alone or beside MuJoCo."""
    counts = _world_counts((_COMPARED_WORLDS if against else _WORLD_COUNTS) if envs is None else envs)
    if against:
        _refuse("it does not go with --against", robot=robot or None, plot=plot)
        path = _robot_file(scene_file)
        if wander is not None and not 0 <= wander <= 1:
            raise typer.BadParameter(f"it must be from 0 to 1, not {wander:g}", param_hint="'--wander'")
        require_mujoco("bench --against mujoco")
        from ovphysx.cli.against.command import measure, print_comparison
        from ovphysx.cli.against.timing import Rules
        from ovphysx.cli.against.workload import load_workload

        workload, rules = load_workload(path, fixed_base, dt), Rules.of(steps, rounds, wander)
        # MuJoCo runs on the CPU, so a GPU is used only if it is asked for.
        device = "cpu" if device == "auto" else device
        comparison = measure(workload, counts, threads or usable_cores(), device, rules, solver)
        return (output.print_json if as_json else print_comparison)({"scene": path} | comparison)

    _refuse("it needs --against", rounds=rounds, wander=wander)
    if robot and scene_file is not None:
        raise typer.BadParameter("it is a scene of its own, so give no other", param_hint="'--robot'")
    plot_file = plot and PlotFile(plot)
    built_in = ROBOT_SCENE if robot else DEMO_SCENE
    scene = Scene(built_in if scene_file is None else scene_file, fixed_base, solver)
    dt, steps = dt or scene.default_dt, steps or _STEPS
    results = []
    for worlds in counts:
        start = time.perf_counter()
        with Batch(scene, worlds, device, threads=threads) as batch:
            setup_seconds = time.perf_counter() - start
            batch.physx.step_n_sync(_WARM_UP_STEPS, dt)
            step_seconds = batch.advance(steps, dt) / steps
            device, flagged, stats = batch.physx.device, batch.flagged_worlds(), batch.physx.get_solver_stats()
        results.append(
            {
                "envs": worlds,
                "setup_seconds": setup_seconds,
                "seconds_per_step": step_seconds,
                "world_steps_per_second": worlds / step_seconds,
                "body_steps_per_second": worlds * len(scene.body_paths) / step_seconds,
                "flagged_worlds": flagged,
                "mean_iterations": stats.mean_iterations,
                "unconverged_worlds": len(stats.unconverged_worlds),
            }
        )
    setting = {
        "scene": scene_file or built_in.stem,
        "device": device,
        "solver": scene.choice.solver.name,
        "steps": steps,
        "dt": dt,
    }
    document: dict[str, Any] = setting | {"bodies_per_world": len(scene.body_paths), "results": results}
    (output.print_json if as_json else _print)(document)
    if plot_file:
        rates = {result["envs"]: result["world_steps_per_second"] for result in document["results"]}
        plot_file.write(throughput_svg(rates, _caption(Path(document["scene"]).name, document)))


def _refuse(reason: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise typer.BadParameter(reason, param_hint=f"'--{name}'")


def _robot_file(path: str | None) -> str:
    if path is None:
        raise typer.BadParameter("it needs an MJCF or URDF file", param_hint="'--against'")
    if not path.lower().endswith(formats.SUFFIXES):
        raise PhysXValueError(
            f"{path}: --against needs a file that both engines read, which is MJCF or URDF (.xml, .mjcf or .urdf); "
            "`ovphysx compare` runs one world of a USD scene in MuJoCo"
        )
    return path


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
        f"{counted(document['steps'], 'step')} of {document['dt']:.4g} s, "
        f"by {document['solver']} on {document['device']}"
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
    for result in document["results"]:
        if failed := result["unconverged_worlds"]:
            output.say(f"In the last step, {failed:,} of {counted(result['envs'], 'world')} did not converge.")
