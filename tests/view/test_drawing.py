"""What the viewer hands to Viser, against rays and closed forms. No browser is needed."""

import asyncio
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from time import sleep
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from pxr import Gf, UsdGeom, UsdPhysics
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXError, Recorder, TensorType, lab
from ovphysx.cli import main
from ovphysx.geometry import poses
from ovphysx.rendering.pieces import placed
from ovphysx.usd import describe, open_stage
from ovphysx.usd.visuals import Visuals
from ovphysx.view import Viewer, lines
from ovphysx.view.page import Page
from ovphysx.view.recordings import UsdRecording
from ovphysx.view.shown import VisibleWorlds
from tests import scenes
from tests.robots import Rig, Y, bind_robots
from tests.scenes import DT, G, Scene

TUTORIALS = Path(__file__).parents[2] / "tutorials"


def shown(physx, spacing=None):
    return VisibleWorlds(physx, np.arange(physx.world_count), spacing)


def solids(view, as_colliders):
    pieces = [piece for piece in view.pieces(as_colliders) if piece.skin]
    return [
        trimesh.Trimesh(pose[:3] + poses.rotate(pose[3:], piece.skin.points), piece.skin.triangles, process=False)
        for piece, pose in zip(pieces, placed(pieces, view.poses()), strict=True)
    ]


def ball(worlds=1, z=0.1):
    scene = Scene()
    scene.body("ball", scenes.sphere(0.1), (0, 0, z), mass=2)
    return scene.simulate(worlds)


def watch(viewer, monkeypatch, is_watched=True):
    monkeypatch.setattr(Page, "is_watched", is_watched)
    asyncio.run(viewer._count_browsers(None))


@pytest.mark.parametrize("as_colliders", [False, True])
@pytest.mark.parametrize(
    "shape", [scenes.sphere(0.3), scenes.box(0.1, 0.2, 0.3), scenes.capsule(0.2, 0.3), scenes.cylinder(0.2, 0.3)]
)
def test_the_corners_of_what_is_drawn_lie_on_the_collider(shape, as_colliders):
    scene = Scene(ground=False, gravity=(0, 0, 0))
    scene.body("thing", shape, (1, 2, 3), Rotation.random(rng=0).as_quat())
    with scene.simulate() as physx:
        scenes.bind(physx, "VELOCITY").write([[1, 0, 0, 0, 3, 1]])
        physx.step_n_sync(30, DT)
        (solid,) = solids(shown(physx), as_colliders)
        outward = solid.vertices - solid.center_mass
        hits = physx.raycast_batch((solid.vertices + outward)[None], -outward[None], 9.0)
        assert hits.distance[0] == pytest.approx(np.linalg.norm(outward, axis=1), abs=1e-4)
        assert solid.volume > 0  # so it is not inside out


def test_clones_show_their_sources_visual_shapes_and_hidden_ones_are_left_out():
    scene = Scene()
    scene.body("ball", scenes.sphere(0.1), (0, 0, 1))
    body = next(prim.GetPath() for prim in scene.stage.Traverse() if prim.GetName() == "ball")
    flag, hidden = (UsdGeom.Cube.Define(scene.stage, body.AppendChild(name)) for name in ("flag", "hidden"))
    flag.AddTranslateOp().Set((0, 0, 3))
    hidden.MakeInvisible()
    with scene.simulate(4) as physx:
        view = shown(physx, spacing=5)
        flags = [solid.center_mass for solid in solids(view, False) if solid.volume > 1] + view.grid.offsets[:4]
        np.testing.assert_allclose(flags, [(0, 0, 4), (5, 0, 4), (0, 5, 4), (5, 5, 4)], atol=1e-6)
        assert len(solids(view, True)) == 4


def test_point_instances_and_planes_are_placed_as_usd_says():
    stage = Scene(ground=False).stage
    instancer = UsdGeom.PointInstancer.Define(stage, "/World/many")
    instancer.AddTranslateOp().Set((0, 0, 1))
    instancer.CreatePrototypesRel().AddTarget(UsdGeom.Cube.Define(stage, "/World/many/cube").GetPath())
    instancer.CreateProtoIndicesAttr([0, 0])
    instancer.CreateScalesAttr([Gf.Vec3f(1), Gf.Vec3f(1, 2, 3)])
    for time in (0, 10):
        instancer.CreatePositionsAttr().Set([Gf.Vec3f(0), Gf.Vec3f(time, 0, 0)], time)
    UsdGeom.Plane.Define(stage, "/World/wall").CreateAxisAttr("Y")
    UsdGeom.Points.Define(stage, "/World/dust")
    visuals = Visuals(stage)
    places = visuals.poses(5)
    assert places[:2, :3].tolist() == [[0, 0, 1], [5, 0, 1]]
    assert np.ptp(visuals.shapes[1].skin.points, axis=0).tolist() == [2, 4, 6]
    assert poses.rotate(places[2, 3:], np.array([0.0, 0, 1])) == pytest.approx([0, 1, 0])
    assert visuals.warnings == ["/World/dust: this Points is not drawn"]


def test_a_resting_balls_force_is_drawn_upward_from_its_contact_in_each_world():
    with ball(2) as physx:
        physx.step_n_sync(20, DT)
        ends, worlds = lines.arrows(lines.contact_forces(shown(physx)), 0.5 / (2 * G))
        np.testing.assert_allclose(ends[::5], 2 * [[(0, 0, 0), (0, 0, 0.5)]], atol=1e-3)
        assert worlds[::5].tolist() == [0, 1]


def test_the_axes_of_joints_in_series_turn_with_those_before_them():
    rig = Rig()
    base, link = rig.base(), rig.link("link", (0.5, 0, 0), inertia=0.01)
    rig.joint("Revolute", "pitch", base, link, np.array([0.1, 0, 0]), Y)
    rig.joint("Prismatic", "reach", base, link, np.array([0.1, 0, 0]))
    with PhysX(device="cpu") as physx:
        physx.add_usd(rig.stage)
        bind_robots(physx, "DOF_POSITION").write([[0.6, 0.2]])
        ends = lines.joint_axes(shown(physx), 1.0).ends
    along = np.array([np.cos(0.6), 0, -np.sin(0.6)])
    directions = np.diff(ends, axis=1)[:, 0]
    np.testing.assert_allclose(directions / np.linalg.norm(directions, axis=1, keepdims=True), [Y, along], atol=1e-6)
    np.testing.assert_allclose(ends.mean(axis=1), [(0.1, 0, 0), (0.1, 0, 0) + 0.2 * along], atol=1e-6)


def test_a_scene_has_a_callback_only_while_watched_and_keeps_its_bits(attach, monkeypatch):
    with ball(2, z=0.3) as alone, ball(2, z=0.3) as physx:
        viewer = attach(physx)
        assert viewer.url.startswith("http://127.0.0.1:")
        assert not physx._stepper.post_step
        watch(viewer, monkeypatch)
        for box in viewer._overlays._boxes.values():
            box.value = True
        for _ in range(40):
            alone.step(DT), physx.step(DT), viewer.update()
        assert scenes.read(physx, "POSE").tolist() == scenes.read(alone, "POSE").tolist()
        assert len(physx._stepper.post_step) == 1
        watch(viewer, monkeypatch, False)
        assert not physx._stepper.post_step


def test_a_dragged_body_hangs_below_the_pointer_by_its_weight(attach, monkeypatch):
    with ball() as physx:
        watch(viewer := attach(physx), monkeypatch)
        event = SimpleNamespace(phase="start", instance_index=0, start_position=(0, 0, 0.2), end_position=(1, 0, 1.1))
        asyncio.run(viewer._picker._drag(np.array([0]), event))
        physx.step_n_sync(120, DT)
        assert scenes.read(physx, "POSE")[0, :3] == pytest.approx([1, 0, 1 - G / 20**2], abs=1e-3)


def test_it_follows_a_manager_through_a_second_prepare(attach, monkeypatch):
    with lab.SimulationManager(lab.SimulationManagerCfg(num_envs=3, device="cpu")) as sim:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="first", shape=lab.SphereCfg(0.1)))
        sim.prepare()
        watch(viewer := attach(sim, worlds=[0, 2]), monkeypatch)
        sim.add_rigid_object(lab.RigidObjectCfg(uid="second", shape=lab.SphereCfg(0.1), init_pos=(0, 0, 5)))
        sim.prepare()
        viewer.update()
        assert viewer._shown.paths == [f"/World/envs/env_{i}/{uid}" for i in (0, 2) for uid in ("first", "second")]
        assert len(sim.physx._stepper.post_step) == 1


def test_a_browser_that_comes_after_a_second_prepare_sees_the_new_scene(attach, monkeypatch):
    with lab.SimulationManager(lab.SimulationManagerCfg(num_envs=1, device="cpu")) as sim:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="first", shape=lab.SphereCfg(0.1)))
        sim.prepare()
        viewer = attach(sim)
        sim.add_rigid_object(lab.RigidObjectCfg(uid="second", shape=lab.SphereCfg(0.1), init_pos=(0, 0, 5)))
        sim.prepare()
        viewer.update()
        watch(viewer, monkeypatch)
        sim.update()
        assert len(viewer._shown.paths) == 2


def test_two_threads_that_subscribe_at_once_leave_one_callback(attach, monkeypatch):
    with ball() as physx:
        viewer = attach(physx)
        watch(viewer, monkeypatch, property(lambda _: sleep(0.05) or True))
        with ThreadPoolExecutor(2) as pool:
            pool.submit(viewer._update_subscription), pool.submit(viewer._update_subscription)
        assert len(physx._stepper.post_step) == 1


def test_a_drag_may_start_while_the_last_one_is_pulling(attach, monkeypatch):
    with ball() as physx:
        watch(viewer := attach(physx), monkeypatch)
        event = SimpleNamespace(phase="start", instance_index=0, start_position=(0, 0, 0.2), end_position=(0, 0, 1))
        read = viewer._shown.read

        def interrupted(tensor_type):
            asyncio.run(viewer._picker._drag(np.array([0]), event))
            return read(tensor_type)

        monkeypatch.setattr(viewer._shown, "read", interrupted)
        viewer.update()
        physx.step_n_sync(3, DT)
        assert scenes.read(physx, "VELOCITY")[0, 2] > 0


def test_marks_can_be_added_when_the_chosen_worlds_are_gone(attach, monkeypatch):
    with ball(2) as physx:
        watch(viewer := attach(physx, worlds=[1]), monkeypatch)
        physx.reset()
        viewer.update()
        assert viewer.add_markers([[0, 0, 1]])._handle.position.tolist() == [0, 0, 0]


def test_an_instance_that_is_gone_at_a_later_time_is_nowhere():
    stage = Scene(ground=False).stage
    instancer = UsdGeom.PointInstancer.Define(stage, "/World/many")
    instancer.CreatePrototypesRel().AddTarget(UsdGeom.Cube.Define(stage, "/World/many/cube").GetPath())
    for code, count in ((0, 2), (10, 1)):
        instancer.CreateProtoIndicesAttr().Set([0] * count, code)
        instancer.CreatePositionsAttr().Set([Gf.Vec3f(1)] * count, code)
    np.testing.assert_equal(Visuals(stage).poses(10)[:, :3], [[1] * 3, [np.nan] * 3])


def furnished():
    """An unseen table inside its look, an unseen crate on a floor that is only a look, and an unseen falling ball."""
    scene = Scene(ground=False)
    table, crate = (scene.collider(name, scenes.box(0.5), (0, y, 0.5)) for name, y in (("table", 1), ("crate", 4)))
    for unseen in (table, crate, scene.body("ball", scenes.sphere(0.1), (0, 2.5, 5))):
        UsdGeom.Imageable(unseen).MakeInvisible()
    for name, shape, position in (
        ("look", scenes.box(0.6), (0, 1, 0.5)),
        ("/World/floor", scenes.box(50, 50, 0.01), 0),
    ):
        scene.collider(name, shape, np.broadcast_to(position, 3)).RemoveAPI(UsdPhysics.CollisionAPI)
    return scene


def widths_and_places(pieces, parents):
    rows = [(np.ptp(piece.skin.points), *pose[:3]) for piece, pose in zip(pieces, placed(pieces, parents), strict=True)]
    return sorted(np.round(rows, 1).tolist())


def test_a_scene_and_its_recording_draw_each_clones_scenery_and_the_colliders_that_nothing_covers(tmp_path):
    half_turn, path = [9, 0, 0, 0, 0, 1, 0], tmp_path / "run.usdc"
    with furnished().simulate(2, [half_turn]) as physx:
        with Recorder(physx, path, worlds=[0, 1]):
            physx.step_n_sync(60, DT)
        view, z = shown(physx), round(5 - G * 0.5**2 / 2, 1)
        balls, crates = [[0.2, 0, 2.5, z], [0.2, 9, -2.5, z]], [[1, 0, 4, 0.5], [1, 9, -4, 0.5]]
        expected = [*balls, *crates, [1.2, 0, 1, 0.5], [1.2, 9, -1, 0.5], [100, 0, 0, 0]]
        assert widths_and_places(view.pieces(False), view.poses()) == expected
        second = VisibleWorlds(physx, np.array([1]), None)
        assert widths_and_places(second.pieces(False), second.poses()) == [*expected[1::2], expected[-1]]
    stage = open_stage(path)
    looks = UsdRecording(stage, describe(stage))
    assert widths_and_places(looks.pieces, looks.poses(0.5)) == expected


def test_a_shape_whose_collision_is_turned_off_is_still_drawn():
    scene = Scene(ground=False)
    scene.collider("curtain", scenes.box(0.5), attributes={"physics:collisionEnabled": False})
    with scene.simulate() as physx:
        assert [solid.volume for solid in solids(shown(physx), False)] == pytest.approx([1])


def test_a_viewer_that_cannot_start_leaves_no_server(monkeypatch):
    closed, close = [], Page.close
    monkeypatch.setattr(Page, "close", lambda page: closed.append(close(page)))
    monkeypatch.setattr(Viewer, "_draw", lambda _: signal.raise_signal(signal.SIGINT))
    with ball() as physx, pytest.raises(KeyboardInterrupt):
        Viewer(physx, port=0)
    assert len(closed) == 1


def test_it_reads_a_gpu(attach, monkeypatch, cupy):
    with PhysX(device="gpu") as physx:
        physx.add_usd(TUTORIALS / "arm.usda")
        watch(viewer := attach(physx), monkeypatch)
        for box in viewer._overlays._boxes.values():
            box.value = True
        (sliders := viewer._inspector._sliders[0])._write(0, 0.3)
        viewer.update()
        physx.step(DT)
        viewer.update()
        position = physx.create_tensor_binding("/**", tensor_type=TensorType.ARTICULATION_DOF_POSITION).read().get()
        assert sliders.handles[0].value == pytest.approx(position[0, 0], abs=1e-3) == pytest.approx(0.3, abs=0.02)


def test_marks_are_given_in_the_frame_of_the_tensors_and_drawn_with_their_world(attach):
    with ball(2) as physx:
        viewer = attach(physx, spacing=3)
        gizmo, markers = viewer.add_gizmo((1, 0, 0, 0, 0, 1, 0), world=1), viewer.add_markers([[0, 0, 1]], world=1)
        markers.move(np.ones((2, 3)))
        frame = viewer._display._frames[1]
        assert gizmo._handle.name.startswith(f"{frame.name}/") and markers._handle.name.startswith(f"{frame.name}/")
        assert ((frame.position + gizmo._handle.position).tolist(), gizmo._handle.wxyz.tolist()) == (
            [4, 0, 0],
            [0, 0, 0, 1],
        )
        assert gizmo.pose.tolist() == [1, 0, 0, 0, 0, 1, 0]
        assert (markers._handle.batched_positions + frame.position).tolist() == [[4, 1, 1]] * 2
        with pytest.raises(PhysXError, match=r"shape \(N, 3\)"):
            markers.move([1, 2, 3])
        with pytest.raises(PhysXError, match="world 5 is not among"):
            viewer.add_markers([[0, 0, 0]], world=5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"worlds": [2]}, "has only 2"),
        ({"worlds": []}, "at least one"),
        ({"worlds": 1}, "list of world indices"),
        ({"port": 70000}, "at most 65535"),
        ({"host": ""}, "host must be"),
        ({"spacing": -1}, "spacing"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with ball(2) as physx, pytest.raises(PhysXError, match=cause):
        Viewer(physx, **options)


@pytest.mark.parametrize("is_recording", [False, True])
def test_the_command_serves_a_scene_or_a_recording_until_it_is_interrupted(tmp_path, is_recording):
    scene = TUTORIALS / "box.usda"
    if is_recording:
        source, scene = scene, tmp_path / "run.usda"
        assert main(["run", str(source), "--steps", "2", "--out", str(scene)]) == 0
        assert main(["view", str(scene), "--envs", "2"]) == 1
    command = [sys.executable, "-m", "ovphysx", "view", scene, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as child:
        try:
            port = re.fullmatch(r"Open http://127\.0\.0\.1:(\d+) and press Play.*\n", child.stdout.readline())[1]
            with closing(HTTPConnection("127.0.0.1", int(port), timeout=60)) as connection:
                connection.request("GET", "/")
                assert b"<html" in connection.getresponse().read()
            child.terminate()
            assert child.wait(60) == 130
        finally:
            child.kill()
