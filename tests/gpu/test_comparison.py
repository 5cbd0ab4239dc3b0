"""The comparison of `make gpu-check`, on the emulator. MuJoCo Warp runs on the CPU, or has a stand-in."""

import enum
import re
import shutil
import sys
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("mujoco")

from ovphysx.cli.against.timing import Rules
from tools import gpu_comparison

BRIEF = Rules(control_steps=25, rounds=1)
Overflow = enum.IntFlag("Overflow", "NEFC NJMAX_NNZ BROADPHASE NARROWPHASE CCD BADQACC")


class WarpArray:
    def __init__(self, values):
        self.values = values

    def assign(self, values):
        self.values[:] = values

    def zero_(self):
        self.values[:] = 0

    def numpy(self):
        return self.values.copy()


class StandIn:
    """Both `warp` and `mujoco_warp`, as on a GPU: a step that is captured runs only when its graph is launched."""

    __spec__, OverflowType = ModuleSpec("mujoco_warp", None), Overflow

    def __init__(self):
        self.rooms, self.needed_rows, self._captured = [], 0, None

    def set_device(self, device):
        assert device == "cuda:0"

    def get_device(self):
        return SimpleNamespace(is_cuda=True)

    @contextmanager
    def ScopedCapture(self):
        self._captured = []
        yield SimpleNamespace(graph=self._captured)
        self._captured = None

    def capture_launch(self, graph):
        for data in graph:
            data.batch.step()
            data.overflow.values[-1] |= Overflow.NEFC * (data.rows < self.needed_rows)

    def put_model(self, model):
        return SimpleNamespace(opt=SimpleNamespace())

    def make_data(self, model, nworld, nconmax, njmax):
        self.rooms.append((nconmax, njmax))
        batch = pytest.importorskip("mujoco.batch").Batch(model, nworld, nthread=1)
        arrays = {"qpos": batch.bind("qpos"), "ctrl": batch.bind("ctrl"), "overflow": np.zeros(nworld, np.int32)}
        return SimpleNamespace(batch=batch, rows=njmax, **{name: WarpArray(each) for name, each in arrays.items()})

    def reset_data(self, model, data):
        data.batch.reset()

    def step(self, model, data):
        self._captured.append(data)


@pytest.fixture(autouse=True)
def makers_folder(emulated_gpu, monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_comparison, "MAKERS_FOLDER", tmp_path / "robots")
    return tmp_path / "robots"


@pytest.fixture
def stand_in(monkeypatch):
    both = StandIn()
    for name in ("warp", "mujoco_warp"):
        monkeypatch.setitem(sys.modules, name, both)
    return both


def report(**options):
    return "\n".join(gpu_comparison.report(2, BRIEF, **options))


def robots_with_a_ratio(text):
    return re.findall(r"^\| (\w+) \| ovphysx .* \*\*[\d.]+\*\* \|$", text, re.MULTILINE)


def test_the_robots_that_are_there_get_a_ratio_and_the_others_are_named(stand_in, makers_folder):
    makers_folder.mkdir()
    shutil.copy(gpu_comparison.QUADRUPED, makers_folder / "go2.xml")
    text = report()
    assert robots_with_a_ratio(text) == ["go2", "quadruped"]
    assert re.findall(r"- (\w+) was not timed", text) == ["g1", "hand", "arm"]


def test_mujoco_warp_gets_the_storage_that_it_needs_and_no_more(stand_in):
    stand_in.needed_rows = 200
    assert robots_with_a_ratio(report()) == ["quadruped"]
    assert stand_in.rooms == [(16, 64), (16, 128), (16, 256)]


def test_there_is_no_ratio_if_mujoco_warp_drops_constraints(stand_in, monkeypatch):
    monkeypatch.setattr(gpu_comparison, "_MOST_ROOM", 64)
    stand_in.needed_rows = 200
    text = report()
    assert robots_with_a_ratio(text) == []
    assert "quadruped has no ratio: MuJoCo Warp reported NEFC" in text


def test_without_mujoco_warp_or_the_makers_robots_it_says_so_and_times_the_quadruped(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    text = report()
    assert ("not installed" in text, text.count("was not timed"), text.count("| quadruped |")) == (True, 4, 1)


@pytest.mark.filterwarnings("ignore")  # Warp's own
def test_mujoco_warp_itself_moves_the_quadruped_as_we_do():
    pytest.importorskip("mujoco_warp")
    assert robots_with_a_ratio(report(warp_device="cpu")) == ["quadruped"]
