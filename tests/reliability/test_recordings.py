"""A recording outlives its process and its disk, and no forked child reaches it."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pxr import Usd, UsdGeom

from ovphysx import PhysX, PhysXError, PhysXWarning, Recorder
from ovphysx.cli import main
from ovphysx.recording import unfinished
from tests.scenes import ENV, G, Scene, box, sphere
from tests.showcase import instancer

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="forks, signals and caps on files")

# Never write these again. Each has 4 frames of `falling`, and from version 2 on also of a rope.
SAMPLES = Path(__file__).parents[1] / "data/unfinished_1"
DT = 1 / 24
START = f"""
import os, resource, signal, sys
import numpy as np
from ovphysx import PhysX, PhysXError, Recorder
physx = PhysX(device="cpu")
physx.add_usd("scene.usda")
DT = {DT}
"""


def falling():
    """A body and a point instance, both from a height of 0."""
    scene = Scene(ground=False)
    scene.body("box", box(0.1))
    instancer(scene, "heap", [scene.body("heap/ball", sphere(0.1))], [(5, 0, 0)])
    return scene


@pytest.fixture(autouse=True)
def beside_the_scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    falling().stage.Export("scene.usda")


def run(program):
    return subprocess.run([sys.executable, "-c", START + program], capture_output=True, text=True, check=False)


def left_behind():
    return sorted(path.name for path in Path().iterdir() if path.name != "scene.usda")


def assert_falls(path, frames):
    if path.endswith(".npz"):
        with np.load(path) as file:
            assert file["version"] == 1 and file["body_paths"].tolist() == [f"{ENV}/box", f"{ENV}/heap[0]"]
            heights = file["poses"][:, :, 2]
    else:
        stage = Usd.Stage.Open(path)
        body, heap = (stage.GetPrimAtPath(f"{ENV}/{name}") for name in ("box", "heap"))
        points = UsdGeom.PointInstancer(heap).GetPositionsAttr()
        heights = [
            (body.GetAttribute("xformOp:translate").Get(time)[2], points.Get(time)[0][2])
            for time in points.GetTimeSamples()
        ]
    np.testing.assert_allclose(heights, np.outer((DT * np.arange(frames)) ** 2, [-G / 2, -G / 2]), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("out", ["out.npz", "out.usda"])
def test_a_forked_child_leaves_the_recording_to_its_parent(out):
    done = run(f"""
with Recorder(physx, "{out}"):
    physx.step_n_sync(2, DT)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.read(reader, 1)
        physx.create_tensor_binding("/**").write(np.tile(np.float32([0, 0, 3, 0, 0, 0, 1]), (2, 1)))
        with Recorder(physx, "own.npz"):
            physx.step_n_sync(9, DT)
        sys.exit()  # through the parent's block, and its handlers at exit
    physx.step_n_sync(2, DT)
    os.write(writer, b"!")
    assert os.waitpid(child, 0)[1] == 0 and not os.path.exists("{out}")
    physx.step_n_sync(2, DT)
""")
    assert done.returncode == 0, done.stderr
    assert_falls(out, 7)
    assert left_behind() == [out, "own.npz"]
    with np.load("own.npz") as file:
        assert len(file["times"]) == 10


@pytest.mark.parametrize(
    ("out", "recovered", "end"), [("out.npz", "out.npz", "SIGKILL"), ("out.usdc", "a.usdz", "SIGTERM")]
)
def test_the_frames_of_a_killed_process_can_be_recovered(out, recovered, end, capfd):
    done = run(f"Recorder(physx, '{out}'); physx.step_n_sync(5, DT); signal.raise_signal(signal.{end})")
    assert done.returncode == -getattr(signal, end)
    (folder,) = left_behind()
    assert folder.startswith(f"{out}.unfinished-")
    Recorder(falling().simulate(), out).close()  # a rerun spares it
    Path("scene.usda").unlink()
    assert main(["recover", folder, recovered]) == 0
    assert "6 frames" in capfd.readouterr().out
    assert_falls(recovered, 6)


@pytest.mark.parametrize("out", ["out.npz", "out.usda"])
def test_a_full_disk_keeps_every_whole_frame_and_the_older_file(out):
    Path(out).write_text("older")
    done = run(f"""
with Recorder(physx, "{out}") as recorder:
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
    try:
        physx.step_n_sync(100, DT)
    finally:
        print(recorder.frame_count)
""")
    frames, (_, folder) = int(done.stdout), left_behind()
    assert 5 < frames < 100 and Path(out).read_text() == "older"
    assert f"its {frames} frames so far are kept, and `ovphysx recover " in done.stderr.splitlines()[-1]
    assert len(np.load(f"{folder}/frames.npy")) == Recorder.recover(folder, out) == frames
    assert_falls(out, frames)


def test_ctrl_c_while_the_file_is_written_keeps_the_frames(monkeypatch):
    physx = PhysX(device="cpu")
    physx.add_usd("scene.usda")
    recorder = Recorder(physx, "out.npz")
    physx.step_n_sync(3, DT)
    with monkeypatch.context() as patch, pytest.warns(PhysXWarning, match="recover"), pytest.raises(KeyboardInterrupt):
        patch.setattr(unfinished, "write_trajectory", lambda *_: signal.raise_signal(signal.SIGINT))
        recorder.close()
    Recorder.recover(*left_behind(), "out.npz")
    assert_falls("out.npz", 4)


@pytest.mark.parametrize(("sample", "out"), [("arrays", "out.npz"), ("usd", "out.usda")])
def test_the_samples_of_version_1_are_recovered_also_with_their_last_frame_cut(sample, out):
    assert Recorder.recover(SAMPLES / sample, out) == 4
    assert_falls(out, 4)
    frames = shutil.copytree(SAMPLES / sample, Path("cut")) / "frames.npy"
    frames.write_bytes(frames.read_bytes()[:-1])
    Recorder.recover("cut", f"cut_{out}")
    assert_falls(f"cut_{out}", 3)


def test_the_samples_of_version_2_are_recovered_with_their_rope():
    for sample, out in (("arrays", "out.npz"), ("usd", "out.usda")):
        Recorder.recover(SAMPLES.with_name("unfinished_2") / sample, out)
        assert_falls(out, 4)
    stage = Usd.Stage.Open("out.usda")
    last = np.load("out.npz")["nodal_positions"][-1]
    assert last[:, 2] == pytest.approx(-G / 2 * (3 * DT) ** 2, rel=0.01)
    np.testing.assert_array_equal(stage.GetPrimAtPath(f"{ENV}/rope_recorded").GetAttribute("points").Get(3), last)


@pytest.mark.parametrize(
    ("damage", "out", "cause"),
    [
        (lambda _: None, "out.npz", "was recorded for USD"),
        (shutil.rmtree, "out.usda", "has no labels.npz"),
        (lambda folder: (folder / "labels.npz").write_text("PK"), "out.usda", "damaged"),
        (lambda folder: (folder / "frames.npy").write_text(""), "out.usda", "damaged"),
        (lambda folder: (folder / "scene.usdc").unlink(), "out.usda", "scene.usdc"),
        (lambda folder: np.savez(folder / "labels.npz", ovphysx_unfinished_version=3), "out.usda", "version 3"),
    ],
    ids=range(6),
)
def test_what_cannot_be_recovered_is_refused_with_its_cause(damage, out, cause):
    damage(shutil.copytree(SAMPLES / "usd", Path("left")))
    with pytest.raises(PhysXError, match=cause):
        Recorder.recover("left", out)
    assert set(left_behind()) <= {"left"}
