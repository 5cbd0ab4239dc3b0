"""The comparison with MuJoCo Warp gives both engines the same robot. Plain MuJoCo stands in for it here."""

import copy
import re
import sys
from contextlib import nullcontext
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest

from ovphysx.cli.batch import ROBOT_SCENE, Batch, Scene
from tests.robots import get
from tools import gpu_comparison

mujoco = pytest.importorskip("mujoco")


def test_both_engines_get_the_same_robot():
    model, data = gpu_comparison.mujoco_robot()
    physx = Batch(Scene(ROBOT_SCENE), 1, "cpu").physx
    same = {
        "BODY_MASS": model.body_mass[1:],
        "DOF_POSITION": data.qpos[7:],
        "DOF_LIMIT": model.jnt_range[1:],
        "DOF_STIFFNESS": model.actuator_gainprm[:, 0],
        "DOF_DAMPING": -model.actuator_biasprm[:, 2],
        "DOF_MAX_FORCE": model.actuator_forcerange[:, 1],
    }
    for name, values in same.items():
        np.testing.assert_allclose(get(physx, name), values, rtol=1e-5, err_msg=name)
    np.testing.assert_allclose(get(physx, "LINK_POSE")[:, :3], data.xipos[1:], atol=1e-6)
    moments = np.linalg.eigvalsh(get(physx, "BODY_INERTIA").reshape(-1, 3, 3))
    np.testing.assert_allclose(moments, np.sort(model.body_inertia[1:]), rtol=1e-4)
    np.testing.assert_allclose(get(physx, "SHAPE_FRICTION_AND_RESTITUTION")[:, 0], model.geom_friction[1:, 0])


@pytest.fixture
def brief(emulated_gpu, monkeypatch):
    monkeypatch.setattr(gpu_comparison, "_TIMED_ROUNDS", 1)


def test_the_report_has_both_rates_and_their_ratio(brief, monkeypatch):
    model, start = gpu_comparison.mujoco_robot()
    worlds = [copy.copy(start) for _ in range(2)]

    def assign(targets):
        for world, row in zip(worlds, targets, strict=True):
            world.ctrl[:] = row

    data = SimpleNamespace(
        ctrl=SimpleNamespace(assign=assign), qpos=SimpleNamespace(numpy=lambda: np.array([w.qpos for w in worlds]))
    )
    warp = SimpleNamespace(
        ScopedDevice=nullcontext,
        ScopedCapture=lambda: nullcontext(SimpleNamespace(graph=None)),
        capture_launch=lambda graph: [mujoco.mj_step(model, world) for world in worlds],
        synchronize=lambda: None,
    )
    mujoco_warp = SimpleNamespace(
        __spec__=ModuleSpec("mujoco_warp", None),
        put_model=lambda model: model,
        put_data=lambda model, start, nworld, nconmax, njmax: data,
        step=lambda model, data: None,
    )
    monkeypatch.setitem(sys.modules, "warp", warp)
    monkeypatch.setitem(sys.modules, "mujoco_warp", mujoco_warp)
    report = "\n".join(gpu_comparison.comparison(len(worlds)))
    ours, theirs = map(float, re.findall(r"\| (0\.\d+) \|", report))
    assert ours == pytest.approx(theirs, abs=0.01)
    assert "Ratio of our rate" in report


def test_the_report_says_when_mujoco_warp_is_missing(brief, monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    assert "not installed" in gpu_comparison.comparison(1)[-1]
