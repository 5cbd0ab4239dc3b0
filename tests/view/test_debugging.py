"""What the viewer's controls do to a scene, and what it makes of recordings. No browser is needed."""

import asyncio
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest

from ovphysx import PhysX, PhysXError, Recorder
from ovphysx.cli import main
from ovphysx.cli.batch import DEMO_SCENE
from ovphysx.rendering.pieces import placed, world_boxes
from ovphysx.usd import describe, open_stage
from ovphysx.view import lines
from ovphysx.view.recordings import ArrayRecording, Arrays, UsdRecording
from tests import scenes
from tests.deformables.scenes import medley, nodes
from tests.robots import bind_robots
from tests.scenes import DT, Scene
from tests.view.test_drawing import TUTORIALS, ball, shown, watch

ROBOT = """<mujoco><compiler angle="radian"/>
<default><geom size="0.03" contype="0"/><joint axis="0 1 0" damping="0.5"/></default>
<worldbody><body name="base" pos="0 0 1">{}<geom mass="20"/>
<body name="upper"><joint name="a"/><geom pos="0.3 0 0" mass="1"/>
<body name="tip" pos="0.3 0 0"><joint name="b"/><geom pos="0 0 -0.3" mass="0.01"/></body></body>
<body name="twin"><joint name="c"/><geom mass="0.1"/></body></body></worldbody>
<equality><joint joint1="c" joint2="a" polycoef="0 -2 0 0 0"/></equality>
<actuator><position joint="a" kp="300"/><position joint="b" kp="30"/></actuator></mujoco>"""


def loaded(tmp_path, text):
    (tmp_path / "m.xml").write_text(text)
    physx = PhysX(device="cpu")
    physx.add_usd(tmp_path / "m.xml")
    return physx


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize("base", ["", "<freejoint/>"])
def test_a_robot_follows_the_pointer_that_drags_its_lightest_link(base, is_paused, tmp_path, attach, monkeypatch):
    with loaded(tmp_path, ROBOT.format(base)) as physx:
        watch(viewer := attach(physx, paused=is_paused), monkeypatch)
        tip, way = [path.endswith("tip") for path in viewer._shown.paths].index(True), np.array([0.1, 0, 0.25])
        start = lines.centres_of_mass(viewer._shown, 0).ends[3 * tip, 0]
        event = SimpleNamespace(phase="start", instance_index=0, start_position=start, end_position=start + way)
        asyncio.run(viewer._picker._drag(np.array([tip]), event))
        viewer.update() if is_paused else physx.step_n_sync(240, DT)
        sag = (0, 0, scenes.G / 20**2 * bool(base and not is_paused))
        assert lines.centres_of_mass(viewer._shown, 0).ends[3 * tip, 0] == pytest.approx(start + way - sag, abs=0.01)


def test_a_slider_takes_the_joints_that_mimic_its_own_along(tmp_path, attach, monkeypatch):
    with loaded(tmp_path, ROBOT.format("")) as physx:
        watch(viewer := attach(physx, paused=True), monkeypatch)
        sliders, angles = viewer._inspector._sliders[0], bind_robots(physx, "DOF_POSITION")
        sliders._write(angles.dof_names.index("a"), 0.25)
        viewer.update()
        assert dict(zip(angles.dof_names, angles.read()[0], strict=True)) == {"a": 0.25, "b": 0, "c": -0.5}
        assert [each.label for each in sliders.handles if each.disabled] == ["c (rad)"]


@pytest.mark.parametrize("obstacle", ['type="sphere" size="0.2"', 'type="cylinder" size="0.2 1" euler="90 0 0"'])
def test_a_drawn_tendon_is_as_long_as_mujoco_has_it(obstacle, tmp_path):
    text = f"""<mujoco><worldbody><geom name="g" {obstacle}/><site name="a" pos="-1 0.1 0"/>
<site name="top" pos="0 0 1"/>
<site name="c" pos="2 0 3"/><body pos="1 0 -0.3"><joint/><geom size="0.01"/><site name="b"/></body></worldbody>
<tendon><spatial>
<site site="a"/><geom geom="g" sidesite="top"/><site site="b"/><pulley divisor="1"/><site site="top"/><site site="c"/>
</spatial></tendon></mujoco>"""
    mujoco.mj_forward(model := mujoco.MjModel.from_xml_string(text), data := mujoco.MjData(model))
    with loaded(tmp_path, text) as physx:
        ends = lines.tendons(shown(physx), 1.0).ends
    assert np.linalg.norm(np.diff(ends, axis=1), axis=2).sum() == pytest.approx(data.ten_length[0], abs=5e-4)


def gaps(display, parents):
    """Between the boxes around the first two worlds, along X."""
    pieces = [piece for piece in display._pieces if piece.skin]
    worlds = np.array([piece.world for piece in pieces])
    boxes = world_boxes(pieces, placed(pieces, parents))[..., 0] + display.grid.offsets[worlds, :1]
    return boxes[worlds == 1].min() - boxes[worlds == 0].max()


def test_worlds_keep_apart_with_their_floors_and_as_their_bodies_spread(attach, monkeypatch):
    scene = Scene(ground=False)
    scene.collider("/World/floor", scenes.box(3, 3, 0.01))
    scene.body("ball", scenes.sphere(0.1), (0, 0, 1))
    with scene.simulate(2) as physx:
        watch(viewer := attach(physx), monkeypatch)
        assert gaps(viewer._display, viewer._shown.poses()) > 0
        assert viewer._page.server.initial_camera.look_at[2] == pytest.approx(1)  # on what moves
        scenes.bind(physx, "POSE").view()[0, 0] = 20
        viewer.update()
        assert gaps(viewer._display, viewer._shown.poses()) > 0


def test_the_first_view_frames_a_small_body_on_a_large_slab(attach):
    scene = Scene(ground=False)
    scene.collider("slab", scenes.box(5, 5, 5), (0, 0, -5))
    scene.body("pea", scenes.sphere(0.01), (1, 0, 0.01))
    with scene.simulate() as physx:
        assert np.linalg.norm(attach(physx)._page.server.initial_camera.position - (1, 0, 0)) < 0.1


def test_reset_may_be_the_programs_own(attach, monkeypatch):
    with ball() as physx:
        calls = []
        watch(viewer := attach(physx, on_reset=lambda: calls.append(1)), monkeypatch)
        physx.step_n_sync(5, DT)
        viewer._playback._resets.append(None)
        viewer.pace(DT)
        assert calls == [1] and viewer._seconds == 0


@pytest.mark.parametrize("suffix", [".usdc", ".npz"])
def test_run_records_all_worlds_which_a_replay_tells_apart(suffix, tmp_path):
    out = str(tmp_path / f"r{suffix}")
    assert main(["run", str(DEMO_SCENE), "--envs", "3", "--steps", "5", "--out", out]) == 0
    with PhysX(device="cpu") as physx:
        if suffix == ".npz":
            physx.add_usd((arrays := Arrays(out)).scene)
            recording = ArrayRecording(arrays, shown(physx), 64)
        else:
            recording = UsdRecording(stage := open_stage(out), describe(stage))
    assert recording.times == pytest.approx(np.arange(6) / 60) and recording.grid.worlds.tolist() == [0, 1, 2]
    moving = [piece for piece in recording.pieces if piece.parent >= 0]
    assert np.bincount([piece.world for piece in moving]).tolist() == [11] * 3
    moved = placed(moving, recording.poses(5 / 60)) - placed(moving, recording.poses(0))
    assert (moved[:, 0] > 0.1).sum() == 3  # the balls


def test_run_says_how_to_record_more_than_it_does(tmp_path, capsys):
    assert (
        main(["run", str(TUTORIALS / "box.usda"), "--envs", "70", "--steps", "1", "--out", str(tmp_path / "r.npz")])
        == 0
    )
    assert "Recorded 64 worlds" in (said := capsys.readouterr().out) and "--record-worlds all" in said


def test_an_npz_recording_plays_deformables_and_only_beside_its_own_scene(tmp_path, capsys):
    with medley().simulate(2) as physx, medley().simulate() as scene, ball() as other:
        with Recorder(physx, path := str(tmp_path / "r.npz"), worlds=[0, 1]):
            physx.step_n_sync(3, DT)
        skins = ArrayRecording(Arrays(path), shown(scene), 64).skins(3 * DT)
        assert skins[5].points == pytest.approx(nodes(physx, pattern="/**/cloth")[1])
        with pytest.raises(PhysXError, match="not those of the scene"):
            ArrayRecording(Arrays(path), shown(other), 64)
    assert main(["view", path]) == 1 and "--scene FILE" in capsys.readouterr().err
    np.savez(path, version=1)
    assert main(["view", path]) == 1 and "damaged, or no recording" in capsys.readouterr().err
