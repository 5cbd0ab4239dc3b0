"""`Recorder`, against the poses that bindings read, with USD's own transforms as the oracle."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pxr import Sdf, Usd, UsdGeom, UsdLux, UsdShade
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXError, PhysXWarning, Recorder, TensorType, lab
from ovphysx.cli import main
from ovphysx.cli.batch import DEMO_SCENE, ROBOT_SCENE, Batch
from ovphysx.recording import spool
from ovphysx.usd.recording import motion
from tests.scenes import DT, ENV, Scene, bind, box, read, sphere
from tests.showcase import instancer

PLACES = np.array([[5, 0, 0, 0, 0, 0.6, 0.8], [0, 7, 1, 0, 0, 0, 1]])
SAMPLE = Path(__file__).parents[1] / "data/recording_1.npz"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # So that even a short recording is written in many pieces.
    monkeypatch.setattr(spool, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(motion, "_UNSAVED_POSES", 8)


def table_and_ball():
    scene = Scene()
    scene.collider("table", box(0.5), (1, 0, 0.5))
    scene.body("ball", sphere(0.1), (0, 1, 2), velocity=(1, 0, 0), spin=(1, 2, 3))
    return scene


def matrix_of(pose):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[3, :3] = Rotation.from_quat(pose[3:]).as_matrix().T, pose[:3]
    return matrix


def world_matrix(stage, path, seconds=0.0):
    cache = UsdGeom.XformCache(seconds * stage.GetTimeCodesPerSecond())
    return np.array(cache.GetLocalToWorldTransform(stage.GetPrimAtPath(path)))


def drawn(stage):
    prims = stage.Traverse(Usd.TraverseInstanceProxies())
    return {str(prim.GetPath()) for prim in prims if prim.IsA(UsdGeom.Gprim)}


def record(physx, out="out.usdc", steps=5, **options):
    """The stage, and for each frame the poses of the recorded bodies by path."""
    binding, frames = bind(physx, "POSE"), []
    chosen = np.isin(binding.worlds, options.get("worlds", [0]))
    with Recorder(physx, out, **options):
        for step in range(steps + 1):
            physx.step(DT * bool(step))
            frames.append(dict(zip(np.array(binding.prim_paths)[chosen].tolist(), binding.read()[chosen], strict=True)))
    stage = Usd.Stage.Open(out)
    assert not stage.GetCompositionErrors()
    assert stage.GetRootLayer().customLayerData["ovphysx_recording"] == 1
    return stage, frames


def assert_plays(stage, frames):
    assert frames[0]
    for step, frame in enumerate(frames):
        for path, pose in frame.items():
            np.testing.assert_allclose(world_matrix(stage, path, step * DT), matrix_of(pose), atol=1e-5)


@pytest.mark.parametrize("out", ["out.usda", "out.usdc", "out.usd", "out.usdz"])
def test_clones_get_prims_with_their_static_parts_in_their_own_place(out):
    scene = table_and_ball()
    UsdGeom.Xformable(scene.collider("post", sphere(0.1), (3, 0, 0))).SetResetXformStack(True)
    stage, frames = record(scene.simulate(3, PLACES), out, worlds=[0, 1, 2])
    assert_plays(stage, frames)
    for world, place in enumerate(PLACES, 1):
        for name in ("table", "post"):
            expected = world_matrix(scene.stage, f"{ENV}/{name}") @ matrix_of(place)
            np.testing.assert_allclose(world_matrix(stage, f"/World/envs/env_{world}/{name}"), expected, atol=1e-6)


def test_only_the_chosen_worlds_and_what_all_share_are_drawn():
    scene = table_and_ball()
    scene.body("/World/lift", box(0.1), (9, 9, 9), kinematic=True)
    stage, frames = record(scene.simulate(3, PLACES), worlds=[2])
    assert_plays(stage, frames)
    own = {"/World/envs/env_2/table", "/World/envs/env_2/ball/shape"}
    assert drawn(stage) == own | {"/World/ground", "/World/lift/shape"}


def test_a_clone_of_a_clone_and_a_part_cloned_into_a_world_follow_every_move():
    scene = table_and_ball()
    UsdGeom.Xform.Define(scene.stage, "/World/envs/env_1/extra").AddTranslateOp().Set((4, 4, 4))
    physx = scene.simulate(2, PLACES[:1])
    physx.clone(f"{ENV}/table", ["/World/envs/env_1/extra"], [[5, 0, 9, 0, 0, 0.6, 0.8]], env_ids=[1])
    physx.clone("/World/envs/env_1", ["/far/away"], PLACES[1:])
    stage, frames = record(physx, worlds=[2])
    assert_plays(stage, frames)
    assert drawn(stage) == {"/World/ground", "/far/away/table", "/far/away/extra", "/far/away/ball/shape"}
    for name, position in {"table": (1, 7, 1.5), "extra": (0, 7, 10)}.items():
        expected = world_matrix(scene.stage, f"{ENV}/table")
        expected[3, :3] = position
        np.testing.assert_allclose(world_matrix(stage, f"/far/away/{name}"), expected, atol=1e-6)


def test_a_prim_at_a_clones_target_gives_way():
    scene = table_and_ball()
    UsdGeom.Xform.Define(scene.stage, "/World/spot").AddTranslateOp().Set((4, 4, 4))
    physx = scene.simulate()
    physx.clone(f"{ENV}/table", ["/World/spot"], PLACES[1:], env_ids=[0])
    stage, _ = record(physx)
    assert "/World/spot" in drawn(stage)
    np.testing.assert_allclose(world_matrix(stage, "/World/spot")[3, :3], PLACES[1, :3], atol=1e-6)


def test_stages_under_prefixes_keep_their_places_materials_and_instances():
    scene, tool = table_and_ball(), Scene(ground=False)
    UsdGeom.Xformable(scene.stage.GetPrimAtPath(ENV)).AddTranslateOp().Set((0, 0, 1))
    tool.stage.CreateClassPrim("/Asset")
    tool.body("/Asset/head", sphere(0.1), (0, 0, 5))
    tool.collider("/World/stand", sphere(0.1), (0, 3, 1))
    hammer = tool.stage.DefinePrim("/World/hammer", "Xform")
    hammer.GetReferences().AddInternalReference("/Asset")
    hammer.SetInstanceable(True)
    physx = scene.simulate()
    physx.add_usd(tool.stage, f"{ENV}/tool")
    physx.clone(ENV, ["/World/envs/env_1"], [[8, 0, 1, 0, 0, 0, 1]])
    physx.clone(f"{ENV}/tool/World/hammer/head", ["/spare"], PLACES[1:], env_ids=[1])
    stage, frames = record(physx, worlds=[0, 1])
    assert_plays(stage, frames)
    assert "/spare/shape" in drawn(stage)
    for world in range(2):
        root = f"/World/envs/env_{world}/tool/World"
        assert f"{root}/hammer/head/shape" in drawn(stage)
        np.testing.assert_allclose(world_matrix(stage, f"{root}/stand")[3, :3], (8 * world, 3, 1), atol=1e-6)
        binding = UsdShade.MaterialBindingAPI(stage.GetPrimAtPath(f"{root}/stand")).GetDirectBinding("physics")
        assert binding.GetMaterial().GetPath() == f"{root}/material_1"


def test_cloned_instancers_play_also_when_the_recording_starts_in_mid_run():
    scene = Scene()
    ball = scene.body("heap/ball", sphere(0.1), velocity=(1, 0, 0), spin=(1, 2, 3))
    instancer(scene, "heap", [ball], [(0, index, 2) for index in range(3)]).AddRotateZOp().Set(30)
    physx = scene.simulate(3, PLACES)
    physx.step_n_sync(10, DT)
    stage, frames = record(physx, worlds=[1])
    assert not stage.GetPrimAtPath(f"{ENV}/heap").IsActive()
    points = UsdGeom.PointInstancer.Get(stage, "/World/envs/env_1/heap")
    for step, frame in enumerate(frames):
        time = round(step * DT * stage.GetTimeCodesPerSecond(), 9)
        matrices = np.array(points.ComputeInstanceTransformsAtTime(time, time)) @ world_matrix(stage, points.GetPath())
        np.testing.assert_allclose(matrices, [matrix_of(pose) for pose in frame.values()], atol=1e-5)


def test_what_was_written_to_the_stage_does_not_reach_a_recording():
    scene = table_and_ball()
    scene.body("ball/inner", sphere(0.01), (0, 0, 3), attributes={"physics:rigidBodyEnabled": False})
    physx = scene.simulate()
    physx.step_n_sync(10, DT)
    physx.write_to_stage()
    stage, frames = record(physx)
    assert_plays(stage, frames)
    np.testing.assert_allclose(world_matrix(stage, f"{ENV}/ball/inner")[3, :3], (0, 1, 5), atol=1e-6)


def test_a_manager_is_recorded_through_its_scene():
    manager = lab.SimulationManager(lab.SimulationManagerCfg(num_envs=3, device="cpu"))
    manager.add_rigid_object(lab.RigidObjectCfg(uid="ball", shape=lab.SphereCfg(0.1), init_pos=(0, 0, 1)))
    manager.prepare()
    with Recorder(manager, "out.usda", worlds=range(3)) as recorder:
        manager.update()
    assert recorder.frame_count > 1
    stage, binding = Usd.Stage.Open("out.usda"), bind(manager.physx, "POSE")
    for path, pose in zip(binding.prim_paths, binding.read(), strict=True):
        np.testing.assert_allclose(world_matrix(stage, path, 1e3)[3, :3], pose[:3], atol=1e-6)


def test_arrays_hold_the_very_numbers_of_bindings():
    physx = PhysX(device="cpu")
    physx.add_usd(ROBOT_SCENE)
    physx.clone("/", ["/a", "/b"])
    joints = physx.create_tensor_binding("/**", tensor_type=TensorType.ARTICULATION_DOF_POSITION)
    joints.write(np.linspace(0, 0.2, 24, dtype=np.float32).reshape(3, 8))
    bodies, expected = bind(physx, "POSE"), []
    rows = bodies.worlds != 1
    with Recorder(physx, "out.npz", worlds=np.array([2, 0]), every=2):
        for dt in (0.01, 0.02, 0.005):
            expected.append((bodies.read()[rows], read(physx, "VELOCITY")[rows], joints.read()[[0, 2]].ravel()))
            physx.step(0)
            physx.step_n_sync(2 if len(expected) < 3 else 1, dt)
    with np.load("out.npz", allow_pickle=False) as file:
        assert file["times"] == pytest.approx([0, 0.02, 0.06])
        for name, values in zip(("poses", "velocities", "joint_positions"), zip(*expected, strict=True), strict=True):
            np.testing.assert_array_equal(file[name], values)
        assert file["body_paths"].tolist() == np.array(bodies.prim_paths)[rows].tolist()
        assert file["body_worlds"].tolist() == bodies.worlds[rows].tolist()
        assert file["joint_names"].tolist() == 2 * joints.dof_names
        assert file["joint_articulations"].tolist() == np.repeat(joints.prim_paths[::2], 8).tolist()
        assert file["joint_worlds"].tolist() == [0] * 8 + [2] * 8


def test_the_first_version_of_the_arrays_is_what_is_written_today():
    main(["run", str(ROBOT_SCENE), "--steps", "1", "--out", "out.npz"])
    with np.load(SAMPLE, allow_pickle=False) as sample, np.load("out.npz") as new:
        optional = {"scene": ("U", 0), "world_origins": ("f", 2)}
        assert sample["version"] == 1
        assert {name: (sample[name].dtype.kind, sample[name].ndim) for name in sample} | optional == {
            name: (new[name].dtype.kind, new[name].ndim) for name in new
        }
        assert sample["poses"].shape == (len(sample["times"]), len(sample["body_paths"]), 7)


def test_a_pose_that_is_not_finite_does_not_lose_the_recording():
    scene = table_and_ball()
    instancer(scene, "heap", [scene.body("heap/ball", sphere(0.1))], [(5, 0, 2)])
    physx = scene.simulate()
    before = read(physx, "POSE")
    with Recorder(physx, "out.usda"):
        bind(physx, "POSE").write(np.full_like(before, np.nan))
        with pytest.warns(PhysXWarning):
            physx.step_sync(DT)
    assert "nan" not in Path("out.usda").read_text()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_an_exception_still_writes_the_frames_so_far(failure):
    physx = table_and_ball().simulate()
    Path("out.npz").write_text("older")

    def fail():
        with Recorder(physx, "out.npz"):
            physx.step_n_sync(3, DT)
            assert Path("out.npz").read_text() == "older"
            physx.release()
            raise failure

    with pytest.raises(failure):
        fail()
    with np.load("out.npz") as file:
        assert file["poses"].shape == (4, 1, 7)
        assert file["joint_positions"].shape == (4, 0)
    assert [path.name for path in Path().iterdir()] == ["out.npz"]


def test_a_recorder_that_is_left_open_is_written_at_exit():
    program = "import sys, ovphysx as o; p = o.PhysX(device='cpu'); p.add_usd(sys.argv[1]); o.Recorder(p, 'out.usdc')"
    subprocess.run([sys.executable, "-c", f"{program}; p.step(1)", DEMO_SCENE], check=True)
    layer = Sdf.Layer.FindOrOpen("out.usdc")
    assert layer.endTimeCode == layer.timeCodesPerSecond


def test_a_change_of_structure_ends_the_recording_and_keeps_it():
    physx = table_and_ball().simulate()
    with Recorder(physx, "out.npz") as recorder:
        physx.step_n_sync(2, DT)
        physx.clone(ENV, ["/copy"])
        with pytest.warns(PhysXWarning, match=r"structure has changed \(clone\(\)\)"):
            physx.step(DT)
        physx.step(DT)
    with np.load("out.npz") as file:
        assert len(file["times"]) == recorder.frame_count == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"simulation": None}, "PhysX or a SimulationManager"),
        ({"simulation": PhysX(device="cpu")}, "no stage"),
        ({"path": 3}, "file name"),
        ({"path": "out.mp4"}, "must end in"),
        ({"path": "nowhere/out.npz"}, "cannot be written"),
        ({"path": "scene.usda"}, "overwrite"),
        ({"worlds": 0}, "list of world"),
        ({"worlds": []}, "at least one"),
        ({"worlds": [1]}, "has only 1"),
        ({"worlds": [True]}, "integer"),
        ({"every": 0}, "at least 1"),
    ],
)
def test_bad_input_is_refused_at_the_start(options, cause):
    table_and_ball().stage.Export("scene.usda")
    physx = PhysX(device="cpu")
    physx.add_usd("scene.usda")
    with pytest.raises(PhysXError, match=cause):
        Recorder(**{"simulation": physx, "path": "out.usda"} | options)
    assert [path.name for path in Path().iterdir()] == ["scene.usda"]


def test_the_command_records_the_worlds_that_it_is_given(capfd):
    scene = table_and_ball()
    UsdLux.DomeLight.Define(scene.stage, "/World/sky")
    scene.stage.Export("scene.usda")
    command = ["run", "scene.usda", "--steps", "2", "--envs", "3", "--record-worlds"]
    assert main([*command, "2", "--out", "out.usda"]) == 0
    stage = Usd.Stage.Open("out.usda")
    assert drawn(stage) == {f"/copies/world_2{path}" for path in drawn(scene.stage)}
    assert sum(prim.IsA(UsdLux.DomeLight) for prim in stage.Traverse()) == 1
    assert main([*command, "all", "--out", "out.npz"]) == 0
    assert "Recorded 3 worlds in out.npz" in capfd.readouterr().out
    for bad in (["3", "--out", "out.npz"], ["1,x", "--out", "out.npz"], ["1"]):
        assert main([*command, *bad]) == 2
        assert "--record-worlds" in capfd.readouterr().err


@pytest.mark.parametrize("is_terminated", [False, True])
def test_an_interrupted_command_leaves_its_frames(monkeypatch, is_terminated):
    def interrupt(batch, _, dt):
        batch.physx.step_n_sync(2, dt)
        if not is_terminated:
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Batch, "advance", interrupt)
    assert main(["demo", "--envs", "2", "--out", "out.npz"]) == 130
    with np.load("out.npz") as file:
        assert len(file["poses"]) == 3
