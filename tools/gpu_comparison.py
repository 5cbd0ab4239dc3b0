"""Times this simulator and MuJoCo Warp on the built-in quadruped, on the first GPU. Writes Markdown to a file."""

import importlib
import importlib.util
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx import TensorType
from ovphysx.cli.batch import ROBOT_SCENE, Batch, Scene

WORLDS, DT = 4096, 1 / 120
STANCE = np.radians([35, -70] * 4)
_SWAY = 0.2  # how far the targets stray from the stance, in radians
_WARM_UP_ROUNDS, _TIMED_ROUNDS, _STEPS_PER_ROUND = 3, 25, 20
_CONTACTS, _CONSTRAINTS = 16, 80  # MuJoCo Warp's storage for each world: four rows a contact, and the limits

Floats = NDArray[np.float32]


class Contestant(NamedTuple):
    aim: Callable[[Floats], object]  # sets the drives' targets
    step: Callable[[], object]  # only queues it
    wait: Callable[[], object]
    heights: Callable[[], Floats]  # of the torsos


class Timing(NamedTuple):
    rate: float  # in world steps per second
    height: float  # the torsos' mean at the end, which shows whether the robots did the same


def mujoco_robot() -> tuple[Any, Any]:
    mujoco = importlib.import_module("mujoco")
    model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("quadruped.xml")))
    model.opt.timestep = DT
    data = mujoco.MjData(model)
    data.qpos[7:] = data.ctrl[:] = STANCE
    mujoco.mj_forward(model, data)
    return model, data


def time_ours(worlds: int) -> Timing:
    with Batch(Scene(ROBOT_SCENE), worlds, "cuda:0") as batch:
        physx = batch.physx
        targets = physx.create_tensor_binding("/**", tensor_type=TensorType.ARTICULATION_DOF_POSITION_TARGET)

        def heights() -> Floats:
            return batch.all_worlds(TensorType.RIGID_BODY_POSE)[:, 0, 2]

        timing = _timed(Contestant(targets.write, lambda: physx.step(DT), physx.wait_all, heights), worlds)
        if flagged := batch.flagged_worlds():
            raise RuntimeError(f"{flagged} worlds were flagged, and may have missed steps")
        return timing


def time_mujoco_warp(worlds: int) -> Timing:
    warp, mujoco_warp = importlib.import_module("warp"), importlib.import_module("mujoco_warp")
    host_model, host_data = mujoco_robot()
    with warp.ScopedDevice("cuda:0"):
        model = mujoco_warp.put_model(host_model)
        data = mujoco_warp.put_data(host_model, host_data, nworld=worlds, nconmax=_CONTACTS, njmax=_CONSTRAINTS)
        with warp.ScopedCapture() as capture:
            mujoco_warp.step(model, data)
        contestant = Contestant(
            data.ctrl.assign,
            lambda: warp.capture_launch(capture.graph),
            warp.synchronize,
            lambda: data.qpos.numpy()[:, 2],
        )
        return _timed(contestant, worlds)


def _timed(contestant: Contestant, worlds: int) -> Timing:
    """Every round has new targets, the same for each engine, so that the robots keep moving."""
    rng, seconds = np.random.default_rng(0), []
    for _ in range(_WARM_UP_ROUNDS + _TIMED_ROUNDS):
        contestant.aim((STANCE + rng.uniform(-_SWAY, _SWAY, (worlds, len(STANCE)))).astype(np.float32))
        contestant.wait()
        start = time.perf_counter()
        for _ in range(_STEPS_PER_ROUND):
            contestant.step()
        contestant.wait()
        seconds.append(time.perf_counter() - start)
    if not np.isfinite(heights := contestant.heights()).all():
        raise RuntimeError("some robots turned non-finite")
    return Timing(worlds * _STEPS_PER_ROUND / float(np.median(seconds[_WARM_UP_ROUNDS:])), float(heights.mean()))


def comparison(worlds: int) -> list[str]:
    timings = {"ovphysx-open": time_ours(worlds)}
    verdict = "MuJoCo Warp is not installed, so there is no ratio."
    if importlib.util.find_spec("mujoco_warp"):
        timings["MuJoCo Warp"] = time_mujoco_warp(worlds)
        ours, theirs = timings.values()
        verdict = f"Ratio of our rate to MuJoCo Warp's: **{ours.rate / theirs.rate:.2f}**"
    return [
        f"{worlds} quadrupeds, in steps of 1/{1 / DT:.0f} s.\n",
        "| Engine | World steps/s | Mean height at the end, m |\n|---|--:|--:|",
        *(f"| {name} | {timing.rate:,.0f} | {timing.height:.3f} |" for name, timing in timings.items()),
        f"\n{verdict}",
    ]


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("\n".join(comparison(WORLDS)))
