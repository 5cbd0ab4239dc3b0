"""Without its extra, a feature says in one line which to install, and how."""

import re
import runpy
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from ovphysx import PhysX, PhysXError, lab, umbrella
from ovphysx.cli import main
from ovphysx.lab import motion, programs
from ovphysx.lab.envs.cartpole import Cartpole
from ovphysx.view import Viewer
from tests.files import TETRAHEDRON
from tests.motion.test_planning import straight
from tests.motion.test_programs import cell_of

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
FILES = {
    "robot.urdf": '<robot name="robot"><link name="base"/></robot>',
    "model.xml": "<mujoco/>",
    "rock.obj": TETRAHEDRON,
    "rock.dae": "<COLLADA/>",
    "box.usda": (ROOT / "tutorials/box.usda").read_text("utf-8"),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text, "utf-8")
    shutil.copy(ROOT / "tests/data/policy_1.npz", "policy.npz")
    yield
    assert {path.name for path in tmp_path.iterdir()} == {*FILES, "policy.npz"}  # a refusal leaves nothing behind


def uninstall(monkeypatch, library):
    for name in {library, *(name for name in sys.modules if name.startswith(f"{library}."))}:
        monkeypatch.setitem(sys.modules, name, None)


def assert_names(message, extra, library):
    assert "\n" not in message
    assert f"needs the extra `{extra}`" in message
    assert f'`pip install ".[{extra}]"`' in message
    assert library in message
    assert any(library in requirement for requirement in EXTRAS[extra])


def load(path):
    with PhysX(device="cpu") as physx:
        physx.add_usd(path)


def add_mesh(path):
    with lab.SimulationManager(lab.SimulationManagerCfg(device="cpu")) as sim:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="rock", shape=lab.MeshCfg(path)))
        sim.prepare()


def watch():
    with PhysX(device="cpu") as physx:
        Viewer(physx)


def import_jax():
    runpy.run_path(str(ROOT / "ovphysx/jax/__init__.py"))


CALLS = [
    ("jax", "jax", import_jax),
    ("lab", "yourdfpy", lambda: load("robot.urdf")),
    ("lab", "yourdfpy", lambda: lab.import_urdf("robot.urdf")),
    ("lab", "trimesh", lambda: add_mesh("rock.obj")),
    ("lab", "collada", lambda: add_mesh("rock.dae")),
    ("lab", "gymnasium", lambda: Cartpole(device="cpu")),
    ("train", "skrl", lambda: lab.train(Cartpole(device="cpu"), "run")),
    ("lab", "ruamel.yaml", lambda: lab.load_task("model.xml")),
    ("train", "onnxruntime", lambda: lab.export_onnx(lab.Policy.load("policy.npz"), "policy.onnx")),
    ("rsl-rl", "tensordict", lambda: runpy.run_path(str(ROOT / "ovphysx/lab/wrappers/rsl_rl.py"))),
    ("sb3", "gymnasium", lambda: runpy.run_path(str(ROOT / "ovphysx/lab/wrappers/sb3.py"))),
    ("view", "viser", watch),
    ("motion", "ruckig", lambda: motion.timed(straight(1), None, "double_s")),
    ("motion", "toppra", lambda: motion.timed(straight(1), None, "toppra")),
    ("datasets", "pyarrow", lambda: programs.run_program(cell_of("drawer"), dataset="demos")),
    ("datasets", "av", lambda: programs.run_program(cell_of("bin"), dataset="demos")),
    ("ray", "ray", lambda: lab.ShardedEnv("ovphysx/Cartpole-v0", 2, 2)),
    ("ray", "gymnasium", lambda: lab.ShardedEnv("ovphysx/Cartpole-v0", 2, 2)),
    ("mujoco", "mujoco", lambda: load("model.xml")),
    ("mujoco", "mujoco", lambda: umbrella.register_engine("mujoco")),
]
COMMANDS = [
    ("lab", "yourdfpy", "inspect robot.urdf"),
    ("lab", "gymnasium", "play policy.npz"),
    ("train", "gymnasium", "train Cartpole"),
    ("train", "skrl", "train Cartpole --envs 1"),
    ("train", "matplotlib", "train Cartpole --envs 1"),
    ("plot", "matplotlib", "bench --plot rates.svg"),
    ("plot", "matplotlib", "compare box.usda --plot gap.svg"),
    ("video", "av", "run box.usda --video film.mp4"),
    ("view", "viser", "view box.usda"),
    ("mujoco", "mujoco", "run model.xml"),
    ("mujoco", "mujoco", "compare box.usda"),
]


@pytest.mark.parametrize(("extra", "library", "call"), CALLS)
def test_a_call_names_the_extra_that_it_lacks(monkeypatch, extra, library, call):
    uninstall(monkeypatch, library)
    with pytest.raises(PhysXError) as caught:
        call()
    assert isinstance(caught.value, ImportError)
    assert_names(str(caught.value), extra, library)


@pytest.mark.parametrize(("extra", "library", "command"), COMMANDS)
def test_a_command_names_the_extra_that_it_lacks(monkeypatch, capfd, extra, library, command):
    uninstall(monkeypatch, library)
    assert main(command.split()) == 1
    assert_names(capfd.readouterr().err.removesuffix("\n"), extra, library)


def test_a_gpu_names_both_of_its_extras(monkeypatch, capfd):
    uninstall(monkeypatch, "cupy")
    assert main(["run", "box.usda", "--device", "gpu"]) == 1
    assert re.fullmatch(r"error: .*cuda12.*cuda13.*\n", capfd.readouterr().err)


def test_a_mujoco_that_is_too_old_counts_as_missing(monkeypatch):
    monkeypatch.setattr("mujoco.__version__", "3.3.0")
    with pytest.raises(ImportError, match=r"needs the extra `mujoco` \(MuJoCo 3.3.0 is too old\)"):
        umbrella.register_engine("mujoco")


def test_nothing_tells_users_to_install_this_project_by_name():
    """On PyPI, `ovphysx` is NVIDIA's, and `ovphysx-open` is anybody's to take."""
    forms = ("README.md", "docs/**/*.md", "tutorials/*.*", "ovphysx/**/*.py", "kernels/**/*.py", "tensors/*.py")
    paths = [path for form in forms for path in ROOT.glob(form)]
    assert [path for path in paths if re.search(r"pip install \W*ovphysx", path.read_text("utf-8"))] == []
