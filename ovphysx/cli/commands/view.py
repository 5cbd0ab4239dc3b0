"""`ovphysx view`, and what `ovphysx play --view` shows."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any, NoReturn

import numpy as np
import typer

from ovphysx.cli import interruption, options, output
from ovphysx.cli.batch import DEMO_SCENE, Batch, Scene
from ovphysx.cli.commands.demo import throw_balls
from ovphysx.limits import WORLDS
from ovphysx.tensors.errors import PhysXFileNotFoundError, PhysXValueError
from ovphysx.usd.visuals import is_recording
from ovphysx.view.page import DEFAULT_PORT, LOOPBACK
from ovphysx.view.playback import POLL_SECONDS
from ovphysx.view.recordings import ArrayRecording, Arrays, Recording, UsdRecording
from ovphysx.view.replay import Replay
from ovphysx.view.shown import VisibleWorlds
from ovphysx.view.viewer import DEFAULT_WORLDS, Viewer

_IDLE_SECONDS = 0.1
_FEW_WORLDS = 9

SceneFile = Annotated[
    str | None,
    typer.Argument(metavar="[SCENE]", help="A USD, URDF or MJCF file, or a recording.", show_default="the demo"),
]
Worlds = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        max=WORLDS.most,
        help="Copies of the scene.",
        show_default=f"1, or {_FEW_WORLDS} of the demo",
    ),
]
Host = Annotated[
    str, typer.Option(metavar="H", help="The address to listen on. Whoever reaches it controls the scene.")
]
RecordedScene = Annotated[
    str | None,
    typer.Option(
        "--scene", metavar="FILE", help="What an .npz recording is drawn with.", show_default="the one it names"
    ),
]


def view(
    scene_file: SceneFile = None,
    envs: Worlds = None,
    port: options.Port = DEFAULT_PORT,
    host: Host = LOOPBACK,
    dt: options.StepSize = None,
    device: options.Device = "auto",
    fixed_base: options.FixedBase = False,
    solver: options.Solver = None,
    recorded_scene: RecordedScene = None,
) -> None:
    """Show a scene or a recording in a browser, until Ctrl-C."""
    arrays = Arrays(scene_file) if scene_file and scene_file.lower().endswith(".npz") else None
    if recorded_scene and not arrays:
        raise typer.BadParameter("it is only for an .npz recording", param_hint="--scene")
    if arrays and not (recorded_scene or os.path.isfile(arrays.scene)):
        cause = f"its scene {arrays.scene} is missing" if arrays.scene else "does not name its scene"
        raise PhysXFileNotFoundError(f"{scene_file}: {cause}, so give that with --scene FILE")
    path = recorded_scene or (arrays.scene if arrays else DEMO_SCENE if scene_file is None else scene_file)
    scene = Scene(path, fixed_base, solver)
    if not (arrays or is_recording(scene.stage)):
        return _simulate(scene, envs, dt or scene.default_dt, device, host, port)
    if (envs or 1) > 1 or dt:
        raise PhysXValueError(f"{scene_file}: is a recording, so --envs and --dt do not apply")
    if solver:
        raise PhysXValueError(f"{scene_file}: is a recording, so --solver does not apply")
    recording: Recording
    if arrays:
        with Batch(scene, 1, "cpu") as batch:
            recording = ArrayRecording(arrays, VisibleWorlds(batch.physx, np.arange(1), None), DEFAULT_WORLDS)
    else:
        recording = UsdRecording(scene.stage, scene.description)
    replay = Replay(recording, host, port)
    with closing(replay.page):
        _invite(replay.page.url)
        while True:
            interruption.check()
            if replay.page.is_watched:
                replay.advance()
            time.sleep(5 * POLL_SECONDS if replay.page.is_watched else _IDLE_SECONDS)


def _simulate(scene: Scene, envs: int | None, dt: float, device: str, host: str, port: int) -> None:
    is_demo = scene.path is DEMO_SCENE
    with Batch(scene, envs or (_FEW_WORLDS if is_demo else 1), device) as batch:

        def reset() -> None:
            batch.physx.reset_worlds(np.ones(batch.physx.world_count, bool))
            if is_demo:
                throw_balls(batch)

        reset()
        with Viewer(batch.physx, host=host, port=port, paused=True, on_reset=reset) as viewer:
            _serve(viewer, dt, lambda: batch.physx.step_sync(dt))


def watch_policy(env: Any, policy: Callable[[Any], Any], seed: int, port: int) -> NoReturn:
    if not hasattr(task := env.unwrapped, "sim"):
        raise PhysXValueError(f"--view needs an environment with a `sim`, which {type(task).__name__} lacks")
    observations, _ = env.reset(seed=seed)

    def reset() -> None:
        nonlocal observations
        observations, _ = env.reset(seed=seed)

    def step() -> None:
        nonlocal observations
        observations, *_ = env.step(policy(observations))

    watch(task.sim, task.step_dt, step, reset, port)


def watch(sim: Any, dt: float, step: Callable[[], object], reset: Callable[[], None], port: int) -> NoReturn:
    worlds = range(min(sim.num_envs, _FEW_WORLDS))
    with Viewer(sim, worlds=worlds, port=port, paused=True, on_reset=reset) as viewer:
        _serve(viewer, dt, step)


def _serve(viewer: Viewer, dt: float, step: Callable[[], object]) -> NoReturn:
    _invite(viewer.url)
    while True:
        interruption.check()
        viewer.pace(dt)
        step() if viewer.is_watched else time.sleep(_IDLE_SECONDS)


def _invite(url: str) -> None:
    output.say(f"Open {url} and press Play. Ctrl-C stops.")
