"""`ovphysx demo`"""

import numpy as np
from numpy.typing import NDArray

from ovphysx import TensorType
from ovphysx.cli import options, output
from ovphysx.cli.batch import DEMO_SCENE, Batch, Scene
from ovphysx.cli.output import counted

_SECONDS = 3
_SPEED_BANDS = 6
_FALLEN = 0.05  # m, half a block


def demo(
    envs: options.Worlds = 1024, device: options.Device = "auto", out: options.Out = None, solver: options.Solver = None
) -> None:
    """Throw a ball at a pyramid of blocks, at another speed in every world."""
    scene = Scene(DEMO_SCENE, solver=solver)
    dt = scene.default_dt
    steps = round(_SECONDS / dt)
    scene.check_destination(out)

    with Batch(scene, envs, device) as batch:
        output.say(f"Throwing a ball at a pyramid of blocks in {counted(envs, 'world')}, each at its own speed.")
        speeds = throw_balls(batch)
        before = batch.all_worlds(TensorType.RIGID_BODY_POSE)
        with batch.recording(out):
            seconds = batch.advance(steps, dt)
        drops = (before - batch.all_worlds(TensorType.RIGID_BODY_POSE))[..., 2]
        device = batch.physx.device

    is_block = [path.startswith("/World/pyramid/") for path in scene.body_paths]
    _print_outcomes(speeds, (drops[:, is_block] > _FALLEN).sum(axis=1))
    output.say(
        f"Simulated {_SECONDS} s of {counted(envs * len(scene.body_paths), 'body', 'bodies')} on {device} "
        f"in {seconds:.3g} s: {envs * steps / seconds:,.0f} world steps a second."
    )
    if out:
        output.say(f"Recorded the fastest throw in {out}. To watch it: ovphysx view {out}")
    else:
        output.say("To watch nine throws in a browser, run `ovphysx view`, or in a clone `make view`.")


def throw_balls(batch: Batch) -> NDArray[np.float32]:
    """World 0 keeps the scene's own throw, and each later one gets a slower one. Returns the speeds."""
    binding = batch.physx.create_tensor_binding("/**/ball", tensor_type=TensorType.RIGID_BODY_VELOCITY)
    velocity: NDArray[np.float32] = binding.read(np.empty(binding.shape, np.float32))
    velocity[:, 0] *= np.linspace(1, 0, binding.count)
    binding.write(velocity)
    return velocity[:, 0]


def _print_outcomes(speeds: NDArray[np.float32], fallen: NDArray[np.intp]) -> None:
    bands = np.array_split(np.argsort(speeds), min(_SPEED_BANDS, len(speeds)))
    rows = (
        (f"{speeds[band].min():.1f} to {speeds[band].max():.1f}", f"{len(band):,}", f"{fallen[band].mean():.1f}")
        for band in bands
    )
    output.print_table(("Speed (m/s)", "Worlds", "Blocks knocked down, on average"), rows)
