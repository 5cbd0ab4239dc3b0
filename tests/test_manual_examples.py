"""The Python blocks of each page run, in order and in one namespace, and give what their comments promise."""

import re
import shutil
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pxr import UsdUtils

import ovphysx
from ovphysx import PhysX, TensorType, umbrella
from tests.scenes import ENV, G, Scene, box
from tests.test_manual import PAGES as MANUAL

ROOT = Path(__file__).parents[1]


def blocks_of(page):
    """Each is padded, so that a traceback has the page's line numbers."""
    text = page.read_text("utf-8")
    found = re.finditer(r"^ *```py(?:thon)?\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, match.start(1)) + match[1] for match in found]


PAGES = {page.relative_to(ROOT).as_posix(): blocks for page in MANUAL if (blocks := blocks_of(page))}
ONLY_COMPILED = {"docs/sharding.md": "it needs a cluster, and a plain `ray.init()` asks outside hosts where it is"}
SHORTENED = {
    "docs/training.md": {"num_envs=256": "num_envs=2, max_episode_steps=5", '"walker")': '"walker", steps=64)'},
    "docs/viewer.md": {"range(600)": "range(3)", "Viewer(physx)": "Viewer(physx, port=0)"},
}
WARNINGS = dict.fromkeys(["docs/kinematics.md", "docs/lab.md"], "ground is left out")  # as those pages say


def loaded(source, worlds):
    physx = PhysX(device="cpu")
    physx.add_usd(source)
    physx.clone(ENV, [f"/World/envs/env_{index}" for index in range(1, worlds)])
    return physx


def with_body(path):
    """The file that pages call `scene.usda`."""
    scene = Scene()
    scene.body(path, box(0.1), (0, 0, 1))
    scene.stage.Export("scene.usda")
    return {"physx": PhysX(device="cpu")}


def importing():
    Path("arm.urdf").write_text(
        '<robot name="arm"><link name="base"><collision><geometry><box size="1 1 1"/></geometry></collision>'
        '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1"/></inertial></link></robot>'
    )
    return {}


def sensing():
    scene = Scene()
    scene.body("robot/leg/shin", box(0.1), (0, 0, 0.1))
    scene.body("crate", box(0.1), (1, 0, 0.1))
    scene.collider("/World/trigger", box(0.1), (5, 0, 1))
    origins, directions = np.full((4, 1, 3), (0, 0, 5)), np.full((4, 1, 3), (0, 0, -1))
    return {"physx": loaded(scene.stage, 4), "origins": origins, "directions": directions}


def snapshots():
    return {"ovphysx": ovphysx, "physx": loaded("tutorials/box.usda", 4), "other": loaded("tutorials/box.usda", 4)}


def stepping():
    with_body("/World/box")
    physx = loaded("tutorials/box.usda", 2)
    pose, force = (
        physx.create_tensor_binding("/**/box", tensor_type=TensorType[f"RIGID_BODY_{name}"])
        for name in ("POSE", "FORCE")
    )
    return {"physx": physx, "mask": [True, False], "pose": pose, "force": force, "policy": lambda pose: -pose[:, :3]}


def tensors():
    scene = Scene()
    scene.stage.GetRootLayer().subLayerPaths.append(str(Path("tutorials/arm.usda").resolve()))
    scene.body("cube", box(0.1), (2, 0, 1))
    return {"physx": loaded(scene.stage, 6), "TensorType": TensorType, "torch": pytest.importorskip("torch")}


def an_engine():
    return {"MyEngine": lambda: SimpleNamespace(initialize=lambda stage_id: True, simulate=lambda dt, time: None)}


# What a page's fragments take for granted.
PRELUDES = {
    "docs/importing.md": importing,
    "docs/live-usd.md": lambda: with_body("/World/box"),
    "docs/sensing.md": sensing,
    "docs/snapshots.md": snapshots,
    "docs/stepping.md": stepping,
    "docs/tensors.md": tensors,
    "docs/umbrella.md": an_engine,
    "docs/worlds.md": lambda: with_body("box"),
}


def sensor_readings(page):
    return [
        *page.imu.read().specific_force[0],
        *page.touch.read().filtered_in_contact[0].ravel(),
        page.lidar.read().distance[0].min(),
        page.camera.labels[int(page.camera.read().segmentation[0, 64, 64])],
    ]


# What to look at afterwards, and what the page says it is.
PROMISES = {
    "README.md": (lambda page: page.velocity[-1, 2], pytest.approx(3 - G / 120, abs=0.01)),
    "docs/kinematics.md": (lambda page: page.result.success.tolist(), [True, False]),
    "docs/lab-sensors.md": (sensor_readings, pytest.approx([0, 0, G, True, False, 1.8, "ball"], abs=0.01)),
    "docs/robots.md": (lambda page: page.position[0].tolist(), pytest.approx([1, 0.5, -0.5], abs=0.001)),
    "docs/sensing.md": (lambda page: (page.by_filter.shape, page.hits.normal.shape), ((4, 2, 3), (4, 1, 3))),
    "docs/worlds.md": (lambda page: page.physx.world_count, 4096),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tutorials", tmp_path / "tutorials")
    monkeypatch.chdir(tmp_path)
    yield
    for number in umbrella.get_physics_interface().get_simulation_ids():
        umbrella.get_physics_interface().unregister_simulation(number)
    umbrella.get_physics_stage_update_interface().get_simulation_event_stream().pump()
    UsdUtils.StageCache.Get().Clear()


def test_every_page_that_is_named_here_has_blocks():
    assert {*ONLY_COMPILED, *SHORTENED, *WARNINGS, *PRELUDES, *PROMISES} <= set(PAGES)


@pytest.mark.parametrize("page", ONLY_COMPILED)
def test_the_blocks_that_cannot_run_here_compile(page):
    for block in PAGES[page]:
        compile(block, ROOT / page, "exec")


@pytest.mark.parametrize("page", [page for page in PAGES if page not in ONLY_COMPILED])
def test_the_blocks_of_a_page_run(page, folder):
    blocks, names = PAGES[page], PRELUDES.get(page, dict)()
    for long, short in SHORTENED.get(page, {}).items():
        assert any(long in block for block in blocks)
        blocks = [block.replace(long, short) for block in blocks]
    with pytest.warns(ovphysx.PhysXWarning, match=WARNINGS[page]) if page in WARNINGS else nullcontext():
        for block in blocks:
            exec(compile(block, ROOT / page, "exec"), names)
    if page in PROMISES:
        look, promised = PROMISES[page]
        assert look(SimpleNamespace(**names)) == promised
