"""The main job of the package and of each extra. `check_packages` runs each beside a copy of the tutorials."""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np

import ovphysx

_URDF = """<robot name="block"><link name="base">
  <inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1"/></inertial>
  <visual><geometry><mesh filename="block.dae"/></geometry></visual>
  <collision><geometry><mesh filename="block.stl"/></geometry></collision>
</link></robot>"""
_MJCF = """<mujoco>
  <asset><mesh name="wedge" vertex="0 0 0  1 0 0  0 1 0  0 0 1"/></asset>
  <worldbody><body pos="0 0 1"><freejoint/><geom type="mesh" mesh="wedge"/></body></worldbody>
</mujoco>"""


def command(line: str, status: int = 0) -> str:
    """Through the installed script. Gives what it printed, or its complaint if that is what `status` expects."""
    done = subprocess.run([Path(sys.executable).with_name("ovphysx"), *line.split()], capture_output=True, text=True)
    assert done.returncode == status, f"ovphysx {line}: {done.stderr}"
    return done.stderr if status else done.stdout


def bodies_in(scene: str) -> Any:
    return json.loads(command(f"inspect {scene} --json"))["bodies"]


def base() -> None:
    example: dict[str, Any] = {}
    exec(re.findall(r"```python\n(.*?)```", Path("README.md").read_text("utf-8"), re.DOTALL)[0], example)
    np.testing.assert_allclose(example["velocity"][:, 2], 3 - 9.81 / 120, atol=0.01)
    command("--help")
    command("demo --envs 4")
    command("doctor")
    command("run tutorials/arm.usda --envs 2 --steps 5 --out recording.usda")
    assert bodies_in("tutorials/box.usda") == 1
    assert command("run tutorials/box.usda --steps many", 2).count("\n") == 1
    for name in ("lab", "umbrella", "view"):
        importlib.import_module(f"ovphysx.{name}")


def lab() -> None:
    block = importlib.import_module("trimesh").creation.box()
    for name in ("block.stl", "block.dae"):
        block.export(name)
    Path("block.urdf").write_text(_URDF)
    assert bodies_in("block.urdf") == 1
    importlib.import_module("ovphysx.lab")
    for task in ("Ant", "Cartpole", "InHand", "Lift", "Reach", "Velocity"):
        env = importlib.import_module("gymnasium").make_vec(f"ovphysx/{task}-v0", num_envs=2, device="cpu")
        env.reset(seed=0)
        assert np.isfinite(env.step(env.action_space.sample())[1]).all()
        env.close()


def plot() -> None:
    command("bench --envs 1,2 --steps 2 --plot rates.svg")
    assert "World steps a second" in Path("rates.svg").read_text("utf-8")


def train() -> None:
    command("train Cartpole --envs 8 --steps 512 --out balancer")
    assert json.loads(command("play balancer --envs 2 --json"))["figures"]["length"]["min"] > 0
    Path("task.yaml").write_text("extends: Reach")
    command("train task.yaml --envs 2 --steps 1 --out reacher")
    assert "onnxruntime is within" in command("export reacher")


def _wrapped(module: str, wrapper: str) -> Any:
    wrap = getattr(importlib.import_module(f"ovphysx.lab.wrappers.{module}"), wrapper)
    return wrap(importlib.import_module("gymnasium").make_vec("ovphysx/Cartpole-v0", num_envs=2, device="cpu"))


def rsl_rl() -> None:
    assert _wrapped("rsl_rl", "RslRlVecEnv").get_observations()["policy"].shape == (2, 4)


def sb3() -> None:
    assert _wrapped("sb3", "Sb3VecEnv").reset().shape == (2, 4)


def video() -> None:
    command("run tutorials/box.usda --steps 4 --video film.mp4")
    assert Path("film.mp4").stat().st_size


def motion() -> None:
    import numpy as np

    from ovphysx.lab.motion import Path, timed

    for timing in ("double_s", "toppra"):
        assert timed(Path(np.array([[[0.0], [1.0]]]), [""]), None, timing).duration[0] > 0.9


def datasets() -> None:
    from ovphysx.lab import programs

    with programs.Cell(programs.Program(task="Turn", steps=[programs.MoveJoints(to={"waist": 1})])) as cell:
        programs.run_program(cell, dataset="demos")
    assert programs.check_dataset("demos") == 1


def view() -> None:
    from ovphysx.view import Viewer

    with ovphysx.PhysX(device="cpu") as physx:
        physx.add_usd("tutorials/arm.usda")
        with Viewer(physx, port=0) as viewer:
            physx.step(1 / 60)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(viewer.url) as page:
                assert b"<html" in page.read()


def ray() -> None:
    from ovphysx.lab import ShardedEnv

    # Left to itself, Ray asks cloud metadata addresses and an outside host where it is.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(HOME=os.getcwd(), RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    library = importlib.import_module("ray")
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        local = {"address": "local", "_node_ip_address": "127.0.0.1", "include_dashboard": False, "_temp_dir": folder}
        with library.init(num_cpus=2, num_gpus=0, object_store_memory=100_000_000, **local):
            env = ShardedEnv("ovphysx/Cartpole-v0", num_envs=4, num_shards=2)
            env.reset(seed=0)
            assert len(env.step(env.action_space.sample())[0]) == 4
            env.close()


def mujoco() -> None:
    Path("wedge.xml").write_text(_MJCF)
    assert bodies_in("wedge.xml") == 1
    command("compare tutorials/box.usda --steps 10")


def jax() -> None:
    """The handler's source is installed, and compiles."""
    from ovphysx.jax import handler, step

    with ovphysx.PhysX(device="cpu") as physx:
        physx.add_usd("tutorials/box.usda")
        importlib.import_module("jax").jit(lambda: step(physx, 0.01))()
        assert physx.step_count == 1
    assert handler.is_registered()


def cuda13() -> None:
    """`doctor` steps a scene on a GPU if there is one. The installed sources compile without."""
    from ovphysx.kernels.gpu.modules import EVERYTHING, SET_LAUNCH, modules_of
    from ovphysx.kernels.solvers import solver_named

    command("doctor")
    sys.path.append(str(Path(__file__).parent))
    compiler = importlib.import_module("gpu_compiler")
    solver = solver_named(None)
    for module in (SET_LAUNCH, *modules_of(solver, solver.reset, EVERYTHING)):
        assert ".entry" in compiler.compiled(module.source, module.options, "sm_90").ptx


if __name__ == "__main__":
    assert Path(ovphysx.__file__).is_relative_to(sys.prefix), f"{ovphysx.__file__} is not the installed package"
    jobs = base, lab, plot, train, rsl_rl, sb3, video, motion, datasets, view, ray, mujoco, jax, cuda13
    {job.__name__: job for job in jobs}[sys.argv[1].replace("-", "_")]()
