"""`ovphysx compare`, which runs one scene on two engines or solvers through the umbrella."""

import math
import posixpath
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from ovphysx import PhysXError
from ovphysx.cli import options, output
from ovphysx.cli.batch import Scene
from ovphysx.cli.output import counted
from ovphysx.cli.plot import Panel, PlotFile, differences_svg
from ovphysx.description import Floats
from ovphysx.geometry.poses import angles_between
from ovphysx.umbrella import PhysicsProfileStats, Simulation, get_physics_interface, register_engine
from ovphysx.umbrella.dispatch import cause_of
from ovphysx.usd import open_stage
from ovphysx.usd.stage_ids import cached_id, uncache
from ovphysx.usd.visuals import shown_poses

_MOST_STEPS = 1_000_000
_STEP_ZONE = "Simulation"
_OURS = "ovphysx"


class Trial(NamedTuple):
    poses: Floats  # [steps, bodies, 7], after each step
    load_seconds: float
    seconds_per_step: float
    includes_write_back: bool


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise typer.BadParameter(f"it must be positive and finite, not {value:g}")
    return value


Engines = Annotated[
    tuple[str, str] | None,
    typer.Option(metavar="A B", help="The two engines, by their names in the umbrella.", show_default="ovphysx mujoco"),
]
Solvers = Annotated[
    tuple[str, str] | None, typer.Option(metavar="A B", help="Two solvers of ovphysx, in place of two engines.")
]
Steps = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, max=_MOST_STEPS, help="Steps to take.", show_default=f"{options.DEFAULT_SECONDS} s worth"
    ),
]
Tolerance = Annotated[float, typer.Option(metavar="M", callback=_positive, help="Metres at which a body has parted.")]
AngleTolerance = Annotated[float, typer.Option(metavar="DEG", callback=_positive, help="Likewise, in degrees.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the differences against time, as an .svg.")]


def compare(
    scene_file: options.SceneFile,
    engines: Engines = None,
    steps: Steps = None,
    dt: options.StepSize = None,
    tolerance: Tolerance = 0.01,
    angle_tolerance: AngleTolerance = 5.0,
    plot: Plot = None,
    as_json: options.Json = False,
    solver: options.Solver = None,
    solvers: Solvers = None,
) -> None:
    """Run a scene on two engines or solvers, and show their speeds and where their trajectories part."""
    names = _contenders(engines, solver, solvers)
    plot_file = plot and PlotFile(plot)
    with ExitStack() as stack:
        simulations = [stack.enter_context(registered(name)) for name in names]
        scene = Scene(scene_file)
        if not (paths := scene.body_paths):
            raise PhysXError(f"{scene_file}: has no rigid bodies to compare")
        dt = dt or scene.default_dt
        steps = steps or min(options.default_steps(dt), _MOST_STEPS)
        trials = [run_trial(*engine, scene_file, paths, steps, dt) for engine in zip(names, simulations, strict=True)]

    first, second = (trial.poses for trial in trials)
    distances = np.linalg.norm(first[..., :3] - second[..., :3], axis=2) * scene.description.meters_per_unit
    angles = np.degrees(angles_between(first[..., 3:].reshape(-1, 4), second[..., 3:].reshape(-1, 4))).reshape(
        steps, -1
    )
    excess = np.maximum(distances / tolerance, angles / angle_tolerance)
    order = np.argsort(-excess.max(axis=0), kind="stable")
    document: dict[str, Any] = {
        "scene": scene_file,
        "steps": steps,
        "dt": dt,
        "tolerance": tolerance,
        "angle_tolerance": angle_tolerance,
        "engines": [_speed(name, trial, dt) for name, trial in zip(names, trials, strict=True)],
        "parts_at": _first_time(excess.max(axis=1), dt),
        "bodies": [
            {
                "path": paths[body],
                "parts_at": _first_time(excess[:, body], dt),
                "greatest_distance": distances[:, body].max(),
                "final_distance": distances[-1, body],
                "greatest_angle": angles[:, body].max(),
                "final_angle": angles[-1, body],
            }
            for body in order
        ],
    }
    (output.print_json if as_json else _print)(document)
    if plot_file:
        panels = (
            Panel("Distance (m)", distances[:, order], tolerance),
            Panel("Angle (°)", angles[:, order], angle_tolerance),
        )
        title, caption = " against ".join(names), _caption(Path(scene_file).name, document)
        plot_file.write(differences_svg(title, caption, [paths[body] for body in order], panels, dt))


def _contenders(engines: Sequence[str] | None, solver: str | None, solvers: Sequence[str] | None) -> list[str]:
    """Their names in the umbrella."""
    if solvers:
        if engines or solver:
            raise typer.BadParameter("it goes with neither --engines nor --solver", param_hint="'--solvers'")
        return [f"{_OURS}:{options.checked_solver(name)}" for name in solvers]
    engines = engines or (_OURS, "mujoco")
    if solver and _OURS not in engines:
        raise typer.BadParameter(f"it is for the engine {_OURS}, which is not compared", param_hint="'--solver'")
    return [f"{name}:{solver}" if solver and name == _OURS else name for name in engines]


def _speed(name: str, trial: Trial, dt: float) -> dict[str, Any]:
    return {
        "name": name,
        "load_seconds": trial.load_seconds,
        "seconds_per_step": trial.seconds_per_step,
        "real_time_factor": dt / trial.seconds_per_step if trial.seconds_per_step else None,
        "includes_write_back": trial.includes_write_back,
    }


def _first_time(excess: Floats, dt: float) -> float | None:
    return (int((excess > 1).argmax()) + 1) * dt if excess.max() > 1 else None


def _caption(scene: str, document: dict[str, Any]) -> str:
    bodies, steps = counted(len(document["bodies"]), "body", "bodies"), counted(document["steps"], "step")
    return f"{scene}: {bodies}, {steps} of {document['dt']:.4g} s"


def _print(document: dict[str, Any]) -> None:
    output.say(_caption(document["scene"], document))
    output.print_table(("Engine", "Load (s)", "Step (ms)", "Times real time"), map(_engine_row, document["engines"]))
    output.say("Step is the mean time to step one world, without the first step and the write-back.")
    for engine in document["engines"]:
        if engine["includes_write_back"]:
            output.say(f"{engine['name']} does not time its own steps, so its figure includes the write-back.")

    bodies, bound = document["bodies"], f"{document['tolerance']:g} m or {document['angle_tolerance']:g}°"
    if parted := sum(body["parts_at"] is not None for body in bodies):
        output.say(
            f"Parted by more than {bound}: {parted:,} of {len(bodies):,}, the first at {document['parts_at']:.4g} s."
        )
    else:
        output.say(f"No body parts by more than {bound}.")
    # Whole paths would be folded, beside five columns of figures.
    above = posixpath.commonpath([body["path"].rpartition("/")[0] or "/" for body in bodies]).rstrip("/") + "/"
    headers = f"Body in {above}", "Parts (s)", "Max (m)", "End (m)", "Max (°)", "End (°)"
    output.print_bodies(headers, bodies, partial(_body_row, above))


def _engine_row(engine: dict[str, Any]) -> tuple[str, ...]:
    factor = "-" if engine["real_time_factor"] is None else f"{engine['real_time_factor']:,.1f}"
    return engine["name"], f"{engine['load_seconds']:.3f}", f"{1e3 * engine['seconds_per_step']:.3f}", factor


def _body_row(above: str, body: dict[str, Any]) -> tuple[str, ...]:
    return (
        body["path"].removeprefix(above),
        "never" if body["parts_at"] is None else f"{body['parts_at']:.3f}",
        *(f"{body[key]:.5f}" for key in ("greatest_distance", "final_distance")),
        *(f"{body[key]:.2f}" for key in ("greatest_angle", "final_angle")),
    )


@contextmanager
def registered(name: str) -> Iterator[Simulation]:
    """Registers an engine as inactive, so that it does not disturb a program that has engines of its own."""
    physics, number = get_physics_interface(), register_engine(name)
    try:
        physics.deactivate_simulation(number)
        simulation = physics.get_simulation(number)
        if not (simulation and simulation.simulation_fns.initialize and simulation.simulation_fns.simulate):
            raise PhysXError(f"the engine {name!r} cannot be compared: it lacks `initialize` or `simulate`")
        yield simulation
    finally:
        physics.unregister_simulation(number)


def run_trial(name: str, simulation: Any, scene_file: str, paths: Sequence[str], steps: int, dt: float) -> Trial:
    """Runs one engine on a stage of its own, so that nothing that another engine has written can reach it."""
    stage, core, profile = open_stage(scene_file), simulation.simulation_fns, simulation.benchmark_fns
    poses, walls, zones = np.empty((steps, len(paths), 7)), list[float](), list[float]()

    def note(stats: Sequence[PhysicsProfileStats]) -> None:
        zones.extend(zone.ms / 1e3 for zone in stats if zone.zone_name == _STEP_ZONE)

    with _blaming(name), ExitStack() as afterwards:
        afterwards.callback(uncache, stage_id := cached_id(stage))
        if core.close:
            afterwards.callback(core.close)
        if profile.subscribe_profile_stats_events:
            profile.subscribe_profile_stats_events(note)
        start = time.perf_counter()
        if not core.initialize(stage_id):
            raise PhysXError(f"it could not load {scene_file}")
        load_seconds = time.perf_counter() - start
        for step in output.progress(f"Stepping {name}", steps):
            start = time.perf_counter()
            core.simulate(dt, step * dt)
            walls.append(time.perf_counter() - start)
            poses[step] = shown_poses(stage, paths)

    is_profiled = len(zones) == steps
    seconds = zones if is_profiled else walls
    # The first step allocates and warms up, which is loading by another name.
    return Trial(poses, load_seconds, float(np.mean(seconds[1:] or seconds)), not is_profiled)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Reports whatever another package's engine raises as that engine's failure."""
    try:
        yield
    except Exception as error:
        raise PhysXError(f"the engine {name!r} failed: {cause_of(error)}") from error
