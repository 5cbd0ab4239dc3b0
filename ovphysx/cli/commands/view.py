"""`ovphysx view`"""

import time
from contextlib import closing
from typing import Annotated

import typer

from ovphysx.cli import interruption, options, output
from ovphysx.cli.batch import DEMO_SCENE, Batch, Scene
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.visuals import is_recording
from ovphysx.view import Viewer
from ovphysx.view.page import DEFAULT_PORT, LOOPBACK
from ovphysx.view.playback import POLL_SECONDS
from ovphysx.view.replay import Replay

_IDLE_SECONDS = 0.1

SceneFile = Annotated[
    str | None,
    typer.Argument(metavar="[SCENE]", help="A USD, URDF or MJCF file, or a recording.", show_default="the demo"),
]
Port = Annotated[int, typer.Option(metavar="P", min=0, max=65535, help="If it is taken, the next free one is used.")]
Host = Annotated[
    str, typer.Option(metavar="H", help="The address to listen on. Whoever reaches it controls the scene.")
]


def view(
    scene_file: SceneFile = None,
    envs: options.Worlds = 1,
    port: Port = DEFAULT_PORT,
    host: Host = LOOPBACK,
    dt: options.StepSize = None,
    device: options.Device = "auto",
    fixed_base: options.FixedBase = False,
    solver: options.Solver = None,
) -> None:
    """Show a scene or a recording in a browser, until Ctrl-C."""
    scene = Scene(DEMO_SCENE if scene_file is None else scene_file, fixed_base, solver)
    if not is_recording(scene.stage):
        _simulate(scene, envs, dt or scene.default_dt, device, host, port)
    elif envs > 1 or dt:
        raise PhysXValueError(f"{scene_file}: is a recording, so --envs and --dt do not apply")
    elif solver:
        raise PhysXValueError(f"{scene_file}: is a recording, so --solver does not apply")
    else:
        _replay(Replay(scene.stage, scene.description, host, port))


def _simulate(scene: Scene, envs: int, dt: float, device: str, host: str, port: int) -> None:
    with Batch(scene, envs, device) as batch, Viewer(batch.physx, host=host, port=port, paused=True) as viewer:
        _invite(viewer.url)
        while True:
            interruption.check()
            viewer.pace(dt)
            if viewer.is_watched:
                batch.physx.step_sync(dt)
            else:
                time.sleep(_IDLE_SECONDS)


def _replay(replay: Replay) -> None:
    with closing(replay.page):
        _invite(replay.page.url)
        while True:
            interruption.check()
            if replay.page.is_watched:
                replay.advance()
            time.sleep(5 * POLL_SECONDS if replay.page.is_watched else _IDLE_SECONDS)


def _invite(url: str) -> None:
    output.say(f"Open {url} and press Play. Ctrl-C stops.")
