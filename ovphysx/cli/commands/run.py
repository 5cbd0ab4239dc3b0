"""`ovphysx run`, and `ovphysx recover` for a recording that was cut short."""

import math
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from ovphysx import Recorder, TensorType
from ovphysx.cli import options, output
from ovphysx.cli.batch import Batch, Scene
from ovphysx.cli.output import counted
from ovphysx.rendering import film
from ovphysx.tensors.errors import first_few

_RECORDED = 64

Steps = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=0, max=2**31 - 1, help="Steps to take.", show_default=f"{options.DEFAULT_SECONDS} s worth"
    ),
]
RecordedWorlds = Annotated[
    str | None,
    typer.Option(
        metavar="N,N,...", help="The worlds that --out records, or all.", show_default=f"the first {_RECORDED}"
    ),
]
Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="What the recording left, named NAME.unfinished-...")]
RecoveredFile = Annotated[
    Path, typer.Argument(metavar="OUT", help="The file to write: .npz or USD, as the recording was to be.")
]


def run(
    scene_file: options.SceneFile,
    steps: Steps = None,
    dt: options.StepSize = None,
    envs: options.Worlds = 1,
    device: options.Device = "auto",
    out: options.Out = None,
    record_worlds: RecordedWorlds = None,
    video: options.Video = None,
    as_json: options.Json = False,
    fixed_base: options.FixedBase = False,
    solver: options.Solver = None,
) -> None:
    """Simulate a scene, and report where its bodies ended."""
    recorded = _recorded_worlds(record_worlds, envs, out)
    scene = Scene(scene_file, fixed_base, solver)
    dt = dt or scene.default_dt
    steps = options.default_steps(dt) if steps is None else steps
    scene.check_destination(out)
    if video:
        film.check_destination(video)

    is_picture = out is not None and out.suffix.lower() != ".npz"
    with Batch(scene, envs, device, side_by_side=recorded if is_picture else ()) as batch:
        with batch.recording(out, recorded), film.Film(batch.physx, video) if video else nullcontext():
            seconds = batch.advance(steps, dt)
        result = {
            "scene": scene_file,
            "device": batch.physx.device,
            "solver": batch.physx.solver,
            "envs": envs,
            "steps": steps,
            "dt": dt,
            "simulated_seconds": steps * dt,
            "wall_seconds": seconds,
            "world_steps_per_second": envs * steps / seconds if seconds else 0.0,
            "flagged_worlds": batch.flagged_worlds(),
            "solver_stats": asdict(batch.physx.get_solver_stats()),
            "out": out and str(out),
            "recorded_worlds": recorded,
            "video": video and str(video),
            "warnings": scene.warnings,
            "bodies": _body_states(scene, batch),
        }
    (output.print_json if as_json else _print)(result)


def _recorded_worlds(text: str | None, envs: int, out: Path | None) -> list[int]:
    if text is None:
        return list(range(min(envs, _RECORDED))) if out else []
    if out is None:
        raise typer.BadParameter("there is nothing to record into without --out", param_hint="--record-worlds")
    if text == "all":
        return list(range(envs))
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and float(word) < envs for word in words):
        raise typer.BadParameter(
            f"{text!r} is neither all nor a list of worlds from 0 to {envs - 1}", param_hint="--record-worlds"
        )
    return sorted(set(map(int, words)))


def _body_states(scene: Scene, batch: Batch) -> list[dict[str, Any]]:
    poses = batch.first_world(TensorType.RIGID_BODY_POSE).tolist()
    velocities = batch.first_world(TensorType.RIGID_BODY_VELOCITY).tolist()
    return [
        {
            "path": path,
            "position": pose[:3],
            "orientation": pose[3:],
            "linear_velocity": velocity[:3],
            "angular_velocity": velocity[3:],
        }
        for path, pose, velocity in zip(scene.body_paths, poses, velocities, strict=True)
    ]


def _print(result: dict[str, Any]) -> None:
    output.say(
        f"Simulated {result['simulated_seconds']:g} s ({counted(result['steps'], 'step')}) "
        f"of {counted(result['envs'], 'world')} with {counted(len(result['bodies']), 'body', 'bodies')} "
        f"on {result['device']} in {result['wall_seconds']:.3g} s: "
        f"{result['world_steps_per_second']:,.0f} world steps a second."
    )
    if result["steps"]:
        _print_last_step(result["solver"], result["solver_stats"])
    output.print_bodies(("Body in world 0", "x", "y", "z", "Speed"), result["bodies"], _row)
    if result["out"]:
        worlds = result["recorded_worlds"]
        which = f"world {worlds[0]}" if len(worlds) == 1 else counted(len(worlds), "world")
        output.say(f"Recorded {which} in {result['out']}")
        if len(worlds) < result["envs"]:
            output.say("To choose others, give --record-worlds N,N,... or --record-worlds all.")
    if result["video"]:
        output.say(f"Filmed {counted(min(result['envs'], film.MOST_WORLDS), 'world')} in {result['video']}")


def _print_last_step(solver: str, stats: dict[str, Any]) -> None:
    output.say(
        f"In the last step, {solver} took up to {counted(stats['max_iterations'], 'iteration')} "
        f"in {counted(stats['max_substeps'], 'substep')}, and left a penetration of {stats['max_penetration']:.2g} "
        f"and a joint gap of {stats['max_joint_gap']:.2g}."
    )
    residuals = {kind: stats[f"{kind}_residual"] for kind in ("primal", "dual", "complementarity")}
    if any(residuals.values()):
        output.say(f"Residuals: {', '.join(f'{kind} {value:.2g}' for kind, value in residuals.items())}.")
    if failed := stats["unconverged_worlds"]:
        output.say(f"{counted(len(failed), 'world')} did not converge: {first_few(list(failed))}.")


def _row(body: dict[str, Any]) -> tuple[str, ...]:
    return body["path"], *(f"{value:z.3f}" for value in (*body["position"], math.hypot(*body["linear_velocity"])))


def recover(folder: Folder, out: RecoveredFile) -> None:
    """Write the frames of a recording that was cut short."""
    output.say(f"Recovered {output.counted(Recorder.recover(folder, out), 'frame')} in {out}. {folder} can be deleted.")
