"""The arguments and options that several subcommands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ovphysx import PhysXError, arguments
from ovphysx.kernels.solvers import all_solvers, solver_named
from ovphysx.limits import WORLDS
from ovphysx.rendering import film

DEFAULT_SECONDS = 5


def default_steps(dt: float) -> int:
    return max(1, round(DEFAULT_SECONDS / dt))


def _step_size(dt: float | None) -> float | None:
    if dt is None:
        return None
    if dt <= 0:
        raise typer.BadParameter(f"the step size must be positive, not {dt:g}")
    try:
        return arguments.step_size(dt)
    except PhysXError as error:
        raise typer.BadParameter(str(error)) from None


def checked_solver(name: str | None) -> str | None:
    try:
        solver_named(name)
    except PhysXError as error:
        raise typer.BadParameter(str(error)) from None
    return name


def _solver_option(default: str) -> Any:
    names = ", ".join(solver.name for solver in all_solvers())
    return typer.Option(metavar="NAME", callback=checked_solver, help=f"One of {names}.", show_default=default)


Solver = Annotated[str | None, _solver_option("the scene's, else soft_step")]
TaskSolver = Annotated[str | None, _solver_option("the run's or the task's own")]
SceneFile = Annotated[str, typer.Argument(metavar="SCENE", help="A USD, URDF or MJCF file.")]
StepSize = Annotated[
    float | None,
    typer.Option(metavar="S", callback=_step_size, help="Seconds a step.", show_default="the scene's rate, else 1/60"),
]
Worlds = Annotated[
    int, typer.Option(metavar="N", min=1, max=WORLDS.most, help="Worlds, each a copy of the whole scene.")
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, cpu, gpu or cuda:N.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Record as time-sampled USD, or as .npz.")]
FixedBase = Annotated[bool, typer.Option("--fixed-base", help="Weld the root link of a URDF to the world.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Environments = Annotated[int, typer.Option(metavar="N", min=1, max=WORLDS.most, help="Copies of the task.")]
Seed = Annotated[int, typer.Option(metavar="S", min=0, max=2**63 - 1, help="The same seed gives the same run.")]
Video = Annotated[
    Path | None, typer.Option(metavar="FILE", help=f"Write an .mp4 film of the first {film.MOST_WORLDS} worlds.")
]
View = Annotated[bool, typer.Option("--view", help="Watch it in a browser, until Ctrl-C.")]
Port = Annotated[int, typer.Option(metavar="P", min=0, max=65535, help="If it is taken, the next free one is used.")]
