"""`ovphysx train`, `play` and `export`. They import the lab only when they run, because that takes a while."""

import csv
import math
import os
import re
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from ovphysx.cli import interruption, options, output
from ovphysx.cli.commands.view import watch_policy
from ovphysx.cli.plot import PlotFile, learning_svg
from ovphysx.extras import require
from ovphysx.limits import WORLDS
from ovphysx.rendering import film
from ovphysx.view.page import DEFAULT_PORT

_TASKS = "A name such as Velocity or Lift, a registered id, MODULE:ID, or a YAML file."
Task = Annotated[str | None, typer.Argument(metavar="TASK", help=_TASKS, show_default=False)]
OtherTask = Annotated[str | None, typer.Option(metavar="TASK", help=_TASKS, show_default="the policy's own")]
Robot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A USD, URDF or MJCF robot, in place of the task's own.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An argument of the task, such as terrain=rough.")
]
Ppo = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="A setting of PPO or the network, such as hidden=[256,128]."),
]
Environments = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=WORLDS.most, help="Copies of the task.", show_default="the task's own"),
]
Seed = Annotated[
    int | None,
    typer.Option(metavar="S", min=0, max=2**63 - 1, help="The same seed gives the same run.", show_default="0"),
]
Steps = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Steps of all environments together.", show_default="enough for the task"),
]
Minutes = Annotated[float | None, typer.Option(metavar="M", help="Train for this long instead.")]
Folder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="For the policy and its logs.", show_default="a new one in runs")
]
Resume = Annotated[Path | None, typer.Option(metavar="DIR", help="Go on with the run in this folder.")]
PolicyFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that train wrote, or a policy's file.")]
Model = Annotated[Path | None, typer.Option(metavar="FILE", help="The ONNX file.", show_default="beside the policy")]


def train(
    task: Task = None,
    robot: Robot = None,
    settings: Settings = None,
    ppo: Ppo = None,
    envs: Environments = None,
    steps: Steps = None,
    minutes: Minutes = None,
    seed: Seed = None,
    out: Folder = None,
    resume: Resume = None,
    device: options.Device = "auto",
    solver: options.TaskSolver = None,
) -> None:
    """Learn a task with PPO, and save the policy, a checkpoint and the logs."""
    if minutes is not None and (steps is not None or not 0 < minutes < math.inf):
        cause = "give it or --steps, not both" if steps else f"it must be positive and finite, not {minutes:g}"
        raise typer.BadParameter(cause, param_hint="'--minutes'")
    if resume is not None and out is not None:
        raise typer.BadParameter("give it or --out, not both", param_hint="'--resume'")
    if resume is None and task is None:
        raise typer.BadParameter("give one, or --resume", param_hint="'TASK'")
    for module in ("gymnasium", "matplotlib", "filelock"):  # else the error would name `lab`, which is not enough
        require(module, "train", "training")
    from ovphysx.lab.tasks.conforming import conformed
    from ovphysx.lab.training import folder, run
    from ovphysx.lab.training.cfg import PpoCfg
    from ovphysx.lab.training.checkpoint import Checkpoint

    changes = _pairs(ppo, "--ppo")
    conformed(changes, PpoCfg, "--ppo")  # before a large task is made
    out = None if (given := resume or out) is None else Path(os.path.expanduser(given))
    earlier = Checkpoint.load(folder.require_checkpoint(out)) if resume and out else None
    recipe = _recipe(task, earlier, robot, settings, solver, "give it as TASK")
    out = out or _unused_folder(recipe.name)
    with closing(recipe.make(envs or changes.get("envs") or (earlier and earlier.envs), device)) as env:
        chosen = (earlier.seed if earlier else 0) if seed is None else seed
        caption = f"{recipe.name}: {output.counted(env.num_envs, 'environment')} on {_device_of(env)}, seed {chosen}"
        if hasattr(env, "sim"):
            env.sim.physx.subscribe_step(lambda _: interruption.check())
        before = _modified(curve := out / folder.CURVE_FILE)
        try:
            run.run(env, out, steps, minutes, seed, changes, bool(earlier), recipe.name, recipe.origin())
        finally:  # Ctrl-C too
            if _modified(curve) != before:
                _report(caption, out / folder.POLICY_FILE, curve, out / folder.PLOT_FILE)


def _recipe(
    task: str | None, run: Any, robot: Path | None, settings: list[str] | None, solver: str | None, how: str
) -> Any:
    """`run` is a policy or a checkpoint. Its arguments hold, unless they are given again or another task is."""
    from ovphysx.lab.training.recipes import Recipe, plain_arguments

    given = _pairs(settings, "--set") | ({} if robot is None else {"robot": str(robot)})
    given |= {"solver": solver} if solver else {}
    if isinstance(given.get("robot"), str):
        given["robot"] = os.path.abspath(os.path.expanduser(given["robot"]))
    recipe = Recipe.of_run(run.task, run.metadata, how) if task is None else Recipe.of_text(task, {})
    earlier = plain_arguments(run.metadata, given) if run and run.task == recipe.name else {}
    if "physics_cfg" in given:  # which the run's --solver would overrule
        earlier.pop("solver", None)
    return recipe._replace(arguments=earlier | given)


def _pairs(texts: list[str] | None, option: str) -> dict[str, Any]:
    from ovphysx.lab.tasks.conforming import named
    from ovphysx.lab.tasks.files import parsed

    pairs = {}
    for key, equals, value in (text.partition("=") for text in texts or ()):
        if not (key.isidentifier() and equals) or key in pairs:
            cause = "is given twice" if key in pairs else "must be KEY=VALUE"
            raise typer.BadParameter(f"{key + equals + value!r} {cause}", param_hint=f"'{option}'")
        with named(f"{option} {key} (in YAML, where text that starts with [ needs 'quotes')"):
            pairs[key] = parsed(value)
    return pairs


def _device_of(env: Any) -> str:
    return str(env.sim.device) if hasattr(env, "sim") else "cpu"


def _modified(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if os.path.isfile(path) else None


def _unused_folder(task: str) -> Path:
    name = re.sub(r"^.*/|-v\d+$|\.ya?ml$", "", task.lower())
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
    task: OtherTask = None,
    robot: Robot = None,
    settings: Settings = None,
    envs: options.Environments = 64,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    as_json: options.Json = False,
    solver: options.TaskSolver = None,
    video: options.Video = None,
    view: options.View = False,
    port: options.Port = DEFAULT_PORT,
) -> None:
    """Replay a trained policy for one episode in each environment, and say what it achieved."""
    from ovphysx import lab

    policy = lab.Policy.load(_policy_file(folder))
    recipe = _recipe(task, policy, robot, settings, solver, "give it with --task")
    if view and (video or as_json):
        raise typer.BadParameter(
            "it plays until Ctrl-C, so it goes with neither --video nor --json", param_hint="--view"
        )
    if video:
        film.check_destination(video)
    with closing(recipe.make(envs, device)) as env:
        if view:
            watch_policy(env, policy, seed, port)
        results, device, task = lab.play(env, policy, seed=seed, video=video), _device_of(env), recipe.name
        solver = env.sim.physx.solver if hasattr(env, "sim") else None
    if "non_finite" in results:
        del results["non_finite"]
        if broken := int(results.pop("final_non_finite").sum()):
            output.report("warning", f"{output.counted(broken, 'episode')} ended in a state that is not finite")
    # Of a reward the mean says all, and of a termination the last step.
    results = {name: it for name, it in results.items() if not name.startswith(("final_reward/", "termination/"))}
    names = dict.fromkeys(["return", "length", "terminated", *results])
    figures = {name: {how: float(getattr(results[name], how)()) for how in ("mean", "min", "max")} for name in names}
    if as_json:
        output.print_json(
            {"task": task, "device": device, "solver": solver, "envs": envs, "seed": seed, "figures": figures}
        )
    else:
        output.say(f"{task}: {output.counted(envs, 'episode')} on {device}, seed {seed}")
        rows = ((name, *(f"{value:.4g}" for value in figure.values())) for name, figure in figures.items())
        output.print_table(("Figure", "Mean", "Least", "Most"), rows)
        if video:
            output.say(f"Filmed {output.counted(min(envs, film.MOST_WORLDS), 'episode')} in {video}")


def export(folder: PolicyFolder, out: Model = None) -> None:
    """Write a trained policy as ONNX, with its normalisation inside, and check that with onnxruntime."""
    from ovphysx import lab

    path = _policy_file(folder)
    target = path.with_suffix(".onnx") if out is None else Path(os.path.expanduser(out))
    if target.suffix.lower() != ".onnx":
        raise typer.BadParameter(f"{target} must end in .onnx", param_hint="'--out'")
    policy = lab.Policy.load(path)
    error = lab.export_onnx(policy, target)
    inputs = policy.inputs or {"observations": ((policy.observation_size,), "float32")}
    output.print_facts(
        [
            ("Model", str(target)),
            *(
                ("Input", f"{name}: {dtype} [batch, {', '.join(map(str, shape))}]")
                for name, (shape, dtype) in inputs.items()
            ),
            ("Output", f"actions: float32 [batch, {policy.action_size}]"),
            ("Checked", f"onnxruntime is within {error:.1g} of the policy"),
        ]
    )


def _policy_file(folder: Path) -> Path:
    path = Path(os.path.expanduser(folder))
    return path / "policy.npz" if path.is_dir() else path
