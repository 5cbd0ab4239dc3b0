"""What `ovphysx run --out` writes, as any USD viewer would read it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from pxr import Ar, Gf, Sdf, Usd, UsdGeom, UsdPhysics
from scipy.spatial.transform import Rotation

from ovphysx.cli import main
from ovphysx.usd.recording import motion
from tests.scenes import ENV, Scene, box, read, sphere
from tests.showcase import instancer

SECONDS = 0.5
VELOCITY = np.array([1.0, -2.0, 0.5])
TILT = (0.36, 0.48, 0.0, 0.8)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(source="scene.usda", out="out.usda"):
    return main(["run", source, "--steps", "30", "--envs", "2", "--record-worlds", "0", "--out", out])


def recorded(scene, out="out.usda"):
    scene.stage.GetRootLayer().Export("scene.usda")
    assert run(out=out) == 0
    return Usd.Stage.Open(out)


def matrix(stage, path, seconds=0.0):
    time = stage.GetStartTimeCode() + seconds * stage.GetTimeCodesPerSecond()
    return np.array(UsdGeom.Xformable(stage.GetPrimAtPath(path)).ComputeLocalToWorldTransform(time))


def assert_glides(stage, scene, path, velocity):
    """From where it was authored, in the shape it was authored, and between samples too."""
    for seconds in (0, 0.123, SECONDS):
        expected = matrix(scene.stage, path)
        expected[3, :3] += seconds * velocity
        np.testing.assert_allclose(matrix(stage, path, seconds), expected, atol=1e-4)


def weightless():
    return Scene(gravity=(0, 0, 0), ground=False)


@pytest.mark.parametrize("suffix", [".usda", ".usdc", ".usd", ".usdz"])
def test_a_recording_keeps_paths_units_and_clock_and_sets_the_time_range(suffix):
    scene = weightless()
    scene.body("ball", sphere(1), velocity=VELOCITY)
    UsdGeom.SetStageMetersPerUnit(scene.stage, 0.001)
    UsdGeom.SetStageUpAxis(scene.stage, "Y")
    scene.stage.SetTimeCodesPerSecond(30)
    scene.stage.SetStartTimeCode(10)
    scene.stage.SetEndTimeCode(1000)
    stage = recorded(scene, f"out{suffix}")
    assert [prim.GetPath() for prim in stage.Traverse()] == [prim.GetPath() for prim in scene.stage.Traverse()]
    assert (UsdGeom.GetStageMetersPerUnit(stage), UsdGeom.GetStageUpAxis(stage)) == (0.001, "Y")
    assert (stage.GetTimeCodesPerSecond(), stage.GetStartTimeCode(), stage.GetEndTimeCode()) == (30, 10, 25)
    assert_glides(stage, scene, f"{ENV}/ball", VELOCITY)


@pytest.mark.parametrize("parent_scale", [(1, 1, 1), (2, 2, 2), (-1, 1, 1), (1, -2, 3)], ids=str)
@pytest.mark.parametrize("resets", [False, True])
def test_a_body_keeps_its_scale_mirror_and_shear(parent_scale, resets):
    scene = weightless()
    parent = UsdGeom.Xformable(scene.stage.GetPrimAtPath(ENV))
    parent.AddTranslateOp().Set((1, 2, 3))
    parent.AddRotateZOp().Set(30)
    parent.AddScaleOp().Set(parent_scale)
    body = UsdGeom.Xformable(scene.body("brick", box(0.1, 0.2, 0.3), (1, 0, 1), TILT, velocity=VELOCITY))
    body.AddScaleOp().Set((1, -2, 0.5))
    body.SetResetXformStack(resets)
    assert_glides(recorded(scene), scene, f"{ENV}/brick/shape", VELOCITY)


def test_a_spinning_body_turns_rigidly_between_samples():
    scene = weightless()
    UsdGeom.Xformable(scene.body("top", sphere(1), spin=(0, 0, 10))).AddScaleOp().Set((2, 2, 2))
    stage = recorded(scene)
    for seconds in np.linspace(0, SECONDS, 14):
        expected = 2 * np.array(Gf.Matrix3d(Gf.Rotation((0, 0, 1), np.degrees(10 * seconds))))
        np.testing.assert_allclose(matrix(stage, f"{ENV}/top", seconds)[:3, :3], expected, atol=0.01)


def test_what_is_below_a_body_moves_as_it_was_simulated():
    scene = weightless()
    scene.body("outer", sphere(0.1), rotation=TILT, velocity=VELOCITY)
    scene.body("outer/inner", sphere(0.1), (0, 0, 5), velocity=-VELOCITY)
    scene.body("outer/disabled", sphere(0.1), (5, 0, 0), attributes={"physics:rigidBodyEnabled": False})
    UsdGeom.Xformable(scene.collider("outer/reset", sphere(0.1), (0, 5, 0))).SetResetXformStack(True)
    stage = recorded(scene)
    for name, factor in {"shape": 1, "inner/shape": -1, "disabled/shape": 0, "reset": 1}.items():
        assert_glides(stage, scene, f"{ENV}/outer/{name}", factor * VELOCITY)


def test_bodies_inside_instances_move_each_on_its_own():
    scene = weightless()
    scene.stage.CreateClassPrim("/Asset")
    scene.body("/Asset/ball", sphere(0.1), velocity=VELOCITY)
    for index in range(2):
        instance = UsdGeom.Xform.Define(scene.stage, f"/World/instance_{index}")
        instance.AddTranslateOp().Set((5 * index, 0, 0))
        instance.GetPrim().GetReferences().AddInternalReference("/Asset")
        instance.GetPrim().SetInstanceable(True)
    stage = recorded(scene)
    for index in range(2):
        assert_glides(stage, scene, f"/World/instance_{index}/ball/shape", VELOCITY)


def test_a_bodys_own_time_samples_are_replaced():
    scene = weightless()
    translate = scene.body("ball", sphere(1), velocity=VELOCITY).GetAttribute("xformOp:translate")
    translate.Set((0, 0, 0), 0)
    translate.Set((9, 9, 9), 2.9)
    assert_glides(recorded(scene), scene, f"{ENV}/ball", VELOCITY)


def instance_matrices(stage, path, seconds=0.0):
    """To the world, with those of inactive instances."""
    points, time = UsdGeom.PointInstancer.Get(stage, path), seconds * stage.GetTimeCodesPerSecond()
    local = points.ComputeInstanceTransformsAtTime(time, time, applyMask=UsdGeom.PointInstancer.IgnoreMask)
    return np.array(local) @ matrix(stage, path, seconds)


@pytest.mark.parametrize("scale", [(2, 2, 2), (-1, 1, 1)], ids=str)
@pytest.mark.parametrize("carried", [False, True])
def test_point_instances_are_recorded_in_their_instancers_arrays(scale, carried):
    """Each brick turns about its own centre, which is off its instance's origin. Posts stay where they are."""
    scene, spin = weightless(), np.array([1.0, 0.5, -2.0])
    scene.body("carrier", None, (0, 0, 9), velocity=-VELOCITY * carried, spin=(0, 0, 3 * carried))
    brick = scene.body("carrier/heap/brick", box(0.1), (0.3, 0, 0), TILT, velocity=VELOCITY, spin=spin)
    post = scene.body("carrier/heap/post", box(0.1), kinematic=True)
    positions = [(3 * index, 0, 0) for index in range(5)]
    points = instancer(scene, "carrier/heap", [brick, post], positions, scales=np.full((5, 3), 1.5))
    points.CreateOrientationsAttr([Gf.Quath(0.5, 0.5, 0.5, 0.5)] * 5)
    points.AddRotateYOp().Set(40)
    points.AddScaleOp().Set(scale)
    points.DeactivateId(2)
    path = points.GetPath()

    velocity = read(scene.simulate(), "VELOCITY", "/heap").astype(float)
    stage, start = recorded(scene), instance_matrices(scene.stage, path)[[0, 1, 3, 4]]
    for seconds in (0, 0.2, SECONDS):
        expected = start.copy()
        expected[:, :3, :3] @= Rotation.from_rotvec(seconds * velocity[:, 3:]).as_matrix().swapaxes(1, 2)
        expected[:, 3, :3] += seconds * velocity[:, :3]
        np.testing.assert_allclose(instance_matrices(stage, path, seconds)[[0, 1, 3, 4]], expected, atol=2e-4)
    assert UsdGeom.PointInstancer.Get(stage, path).GetPositionsAttr().Get(stage.GetEndTimeCode())[2] == positions[2]


def test_authored_velocities_do_not_carry_an_instance_on_between_samples():
    scene = Scene()
    ball = scene.body("heap/ball", sphere(0.1))
    points = instancer(scene, "heap", [ball], [(0, 0, 0.1)], velocities=[(0, 0, -0.1)])
    points.GetVelocitiesAttr().Set([(0, 0, -0.1)], 0)
    assert instance_matrices(recorded(scene), points.GetPath(), 0.01)[0, 3, 2] == pytest.approx(0.1, abs=1e-4)


def test_what_an_instancers_arrays_cannot_hold_is_named(capfd):
    scene = weightless()
    for index in range(2):
        scene.body(f"carts/cart/part_{index}", box(0.1), (index, 0, 0))
    instancer(scene, "carts", [scene.stage.GetPrimAtPath(f"{ENV}/carts/cart")], [(0, 0, 0)]).AddScaleOp().Set((1, 2, 1))
    recorded(scene)
    several, uneven = capfd.readouterr().err.splitlines()
    assert several.startswith(f"warning: {ENV}/carts: an instance has only one pose")
    assert uneven.startswith(f"warning: {ENV}/carts: is scaled unevenly")


@pytest.fixture
def layered_scene():
    """source/scene.usda, whose body and texture are in other files."""
    Path("source/parts").mkdir(parents=True)
    Path("source/parts/wood.png").write_bytes(b"image")
    scene = weightless()
    ball = scene.body("ball", sphere(1), velocity=VELOCITY)
    ball.CreateAttribute("texture", Sdf.ValueTypeNames.Asset).Set("./wood.png")
    ball.CreateAttribute("shader", Sdf.ValueTypeNames.Asset).Set("Missing.mdl")
    scene.stage.GetRootLayer().Export("source/parts/ball.usda")
    Path("source/scene.usda").write_text("#usda 1.0\n(subLayers = [@parts/ball.usda@])\n")
    return scene


@pytest.mark.parametrize("out", ["out.usda", "out.usdz"])
def test_a_recording_plays_from_any_folder_without_its_sources(layered_scene, out):
    assert run("source/scene.usda", out) == 0
    Path("elsewhere").mkdir()
    for source in Path("source").rglob("*.usda"):
        source.unlink()
    stage = Usd.Stage.Open(shutil.move(out, "elsewhere"))
    assert not stage.GetCompositionErrors()
    assert "SDF_FORMAT_ARGS" not in stage.GetRootLayer().ExportToString()
    ball = stage.GetPrimAtPath(f"{ENV}/ball")
    assert ball.HasAPI(UsdPhysics.RigidBodyAPI)
    texture = ball.GetAttribute("texture").Get().resolvedPath
    assert texture.endswith(("wood.png", "wood.png]"))
    assert Ar.IsPackageRelativePath(texture) == out.endswith(".usdz")
    assert_glides(stage, layered_scene, f"{ENV}/ball", VELOCITY)


@pytest.mark.parametrize("out", ["source/scene.usda", "source/parts/ball.usda", "link.usda"])
def test_no_file_of_the_scene_is_overwritten(layered_scene, capfd, out):
    Path("link.usda").symlink_to("source/scene.usda")
    before = Path(out).read_bytes()
    assert run("source/scene.usda", out) == 1
    assert "overwrite" in capfd.readouterr().err
    assert Path(out).read_bytes() == before


def test_a_failed_write_keeps_the_older_file_and_the_frames(layered_scene, monkeypatch, capfd):
    def fill_the_disk(_, path):
        path.write_text("#usda 1.0\ndef")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(motion, "_export", fill_the_disk)
    Path("out.usda").write_text("older")
    assert run("source/scene.usda") == 1
    (folder,) = (path for path in Path.cwd().iterdir() if path.name not in ("out.usda", "source"))
    assert capfd.readouterr().err == (
        "error: out.usda: cannot be written: No space left on device; "
        f"its 31 frames so far are kept, and `ovphysx recover {folder} out.usda` writes them\n"
    )
    assert Path("out.usda").read_text() == "older"
