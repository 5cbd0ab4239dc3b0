"""The Python blocks of each page run, in order and in one namespace, and give what their comments promise.

A block that cannot run, as for want of a GPU, must follow a line `<!-- not run: the reason -->`. It is only compiled.
"""

import re
import shutil
import textwrap
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from pxr import UsdUtils

import ovphysx
from ovphysx import PhysX, TensorType, lab, umbrella
from ovphysx.lab.envs.robots import CARTPOLE, QUADRUPED
from tests.lab.test_sharding import ray  # noqa: F401 (a fixture)
from tests.scenes import ENV, G, Scene, box
from tests.test_manual import PAGES as MANUAL

ROOT = Path(__file__).parents[1]
_FENCE = re.compile(r"^(?: *<!-- not run: (.+) -->\n+)? *(```+|~~~+)(.*)\n((?s:.*?))^ *\2$", re.MULTILINE)
OTHER_LANGUAGES = {"cpp", "json", "sh", "text", "toml", "xml", "yaml"}


class Block(NamedTuple):
    language: str
    code: str  # padded, so that a traceback has the page's line numbers
    why_not_run: str | None


def blocks_of(page):
    text = page.read_text("utf-8")
    return [
        Block(match[3], "\n" * text.count("\n", 0, match.start(4)) + textwrap.dedent(match[4]), match[1])
        for match in _FENCE.finditer(text)
    ]


BLOCKS = {page.relative_to(ROOT).as_posix(): blocks_of(page) for page in MANUAL}
PAGES = {
    page: python
    for page, blocks in BLOCKS.items()
    if (python := [block for block in blocks if block.language == "python"])
}
REPLACED = {
    "docs/guide/training.md": {
        "num_envs=256": "num_envs=2, max_episode_steps=5",
        "num_envs=1024": "num_envs=2, max_episode_steps=5",
        "learn(1_000_000)": "learn(1)",
        "num_envs=4096": "num_envs=4",
        '"walker")': '"walker", steps=64)',
        "ray.init()": "assert ray.is_initialized()",  # by the fixture, which keeps it on loopback
    },
    "docs/guide/viewing.md": {"range(600)": "range(3)", "Viewer(physx)": "Viewer(physx, port=0)"},
}
WARNINGS = {
    "docs/guide/cameras.md": "ground is left out",
    "docs/guide/lab.md": "ground is left out",
}  # as the page says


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


def loading():
    Path("arm.urdf").write_text(
        '<robot name="arm"><link name="base"><collision><geometry><box size="1 1 1"/></geometry></collision>'
        '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1"/></inertial></link></robot>'
    )
    with_body("/World/box")
    return {}


def sensing():
    scene = Scene()
    scene.body("robot/leg/shin", box(0.1), (0, 0, 0.1))
    scene.body("crate", box(0.1), (1, 0, 0.1))
    scene.collider("/World/trigger", box(0.1), (5, 0, 1))
    origins, directions = np.full((4, 1, 3), (0, 0, 5)), np.full((4, 1, 3), (0, 0, -1))
    return {"physx": loaded(scene.stage, 4), "origins": origins, "directions": directions}


def worlds():
    other = with_body("box")["physx"]
    other.add_usd("scene.usda")
    other.clone(ENV, [f"/World/envs/env_{index}" for index in range(1, 4096)])
    return {"ovphysx": ovphysx, "physx": PhysX(device="cpu"), "other": other}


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
    "docs/guide/loading.md": loading,
    "docs/guide/sensing.md": sensing,
    "docs/guide/stepping.md": stepping,
    "docs/guide/tensors.md": tensors,
    "docs/guide/umbrella.md": an_engine,
    "docs/guide/worlds.md": worlds,
}


def lab_results(page):
    return [
        *page.imu.read().specific_force[0],
        *page.touch.read().filtered_in_contact[0].ravel(),
        page.lidar.read().distance[0].min(),
        page.camera.labels[int(page.camera.read().segmentation[0, 64, 64])],
        *page.result.success.tolist(),
    ]


# What to look at afterwards, and what the page says it is.
PROMISES = {
    "docs/guide/control.md": (
        lambda page: [*page.angles[-1, 0].tolist(), page.rewards.shape, page.physx.step_count],
        [pytest.approx(0, abs=0.01), pytest.approx(np.pi, abs=0.01), (100, 64), 1200],
    ),
    "README.md": (lambda page: page.velocity[-1, 2], pytest.approx(3 - G / 120, abs=0.01)),
    "docs/guide/lab.md": (lab_results, pytest.approx([0, 0, G, True, False, 1.8, "ball", True, False], abs=0.01)),
    "docs/guide/mechanisms.md": (lambda page: np.sign(np.diff([0, *page.touch[:, 0]])).tolist(), [0, 1, 1]),
    "docs/guide/robots.md": (lambda page: page.position[0].tolist(), pytest.approx([1, 0.5, -0.5], abs=0.001)),
    "docs/guide/sensing.md": (lambda page: (page.by_filter.shape, page.hits.normal.shape), ((4, 2, 3), (4, 1, 3))),
    "docs/guide/tasks.md": (lambda page: (page.seen.shape, "reward/near" in page.info), ((64, 9), True)),
    "docs/guide/worlds.md": (lambda page: page.physx.world_count, 4096),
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
    assert {*REPLACED, *WARNINGS, *PRELUDES, *PROMISES} <= set(PAGES)


def test_no_python_block_hides_under_another_label():
    labels = {(page, block.language) for page, blocks in BLOCKS.items() for block in blocks}
    assert [label for label in labels if label[1] not in {"python", *OTHER_LANGUAGES}] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_blocks_of_a_page_run(page, folder, request):
    for block in PAGES[page]:
        compile(block.code, ROOT / page, "exec")
    blocks, names = [block.code for block in PAGES[page] if not block.why_not_run], PRELUDES.get(page, dict)()
    for written, tested in REPLACED.get(page, {}).items():
        assert any(written in block for block in blocks)
        blocks = [block.replace(written, tested) for block in blocks]
    if any("import ray" in block for block in blocks):
        assert not any("ray.init(" in block for block in blocks), "Ray would contact outside hosts"
        request.getfixturevalue("ray")
    with pytest.warns(ovphysx.PhysXWarning, match=WARNINGS[page]) if page in WARNINGS else nullcontext():
        for block in blocks:
            exec(compile(block, ROOT / page, "exec"), names)
    if page in PROMISES:
        look, promised = PROMISES[page]
        assert look(SimpleNamespace(**names)) == promised


@pytest.mark.parametrize("page", ["docs/guide/tasks.md", "docs/reference/task-configs.md"])
def test_the_yaml_of_a_page_is_a_task_that_steps(page, folder):
    shutil.copy(QUADRUPED, "go2.xml"), shutil.copy(CARTPOLE, "cartpole.usda")
    (block,) = (block for block in BLOCKS[page] if block.language == "yaml")
    Path("task.yaml").write_text(block.code, "utf-8")
    env = lab.ManagedEnv(2, cfg=lab.load_task("task.yaml"), device="cpu")
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[1].all()
