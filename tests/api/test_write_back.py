"""`write_to_stage`, `revert_stage` and `get_stage`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pxr import Gf, Sdf, Usd, UsdGeom

from ovphysx import PhysX, PhysXConfig, PhysXError, PhysXWarning, Recorder
from ovphysx.usd import describe
from ovphysx.usd.live.writer import StageWriter
from tests.api.helpers import envs, placed_at, space
from tests.api.live import arm, assert_same_state, instancer, move, world_matrix
from tests.robots import read_robots
from tests.scenes import DT, ENV, Scene, author, bind, box, jumble, read, state

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")


def reloaded(stage):
    physx = PhysX(PhysXConfig(strict=True), device="cpu")
    physx.add_usd(stage)
    return physx


def written(scene, steps=30, **options):
    physx = scene.simulate(**options)
    for _ in range(2):
        physx.step_n_sync(steps // 2, DT)
        physx.write_to_stage()
    return physx


def tumbler(scene, path):
    settings = {"physics:centerOfMass": (0.02, 0.0, 0.01)}
    return scene.body(
        path, box(0.1, 0.06, 0.04), (0.3, 0.2, 2), velocity=(1, 0, 2), spin=(4, -9, 6), attributes=settings
    )


def test_the_written_stage_loads_with_the_same_state_and_its_root_layer_is_untouched():
    scene = jumble(12)
    authored = scene.stage.GetRootLayer().ExportToString()
    physx = written(scene)
    assert_same_state(state(reloaded(scene.stage)), state(physx))
    assert scene.stage.GetRootLayer().ExportToString() == authored
    spin = scene.stage.GetAttributeAtPath(f"{ENV}/body_0.physics:angularVelocity").Get()
    assert_allclose(spin, np.degrees(state(physx)[0, 10:]), rtol=1e-6)


STACKS = {
    "none": lambda x: None,
    "scale": lambda x: x.AddScaleOp().Set((1, 2, 3)),
    "mirror": lambda x: (x.AddTranslateOp().Set((0, 0, 2)), x.AddScaleOp().Set((1, -2, 1))),
    "matrix": lambda x: x.AddTransformOp().Set(Gf.Matrix4d().SetScale((1, 2, 3)).SetTranslateOnly((0, 0, 2))),
    "one axis": lambda x: (x.AddRotateZOp().Set(30), x.AddTranslateOp().Set((1, 0, 2))),
    "half": lambda x: x.AddOrientOp(UsdGeom.XformOp.PrecisionHalf).Set(Gf.Quath(1)),
    "reset": lambda x: (x.AddTranslateOp(UsdGeom.XformOp.PrecisionFloat).Set((0, 0, 2)), x.SetResetXformStack(True)),
    "pivot": lambda x: UsdGeom.XformCommonAPI(x).SetXformVectors(
        (0, 0, 2),
        (10, 20, 30),
        (1, 2, 1),
        (0.1, 0.2, 0.3),
        UsdGeom.XformCommonAPI.RotationOrderXYZ,
        Usd.TimeCode.Default(),
    ),
} | {
    axes: lambda x, axes=axes: getattr(x, f"AddRotate{axes}Op")().Set((10, 20, 30))
    for axes in ("XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX")
}


@pytest.mark.parametrize("parent_scale", [(2, 2, 2), (-1, 1, 1), (1, 2, 0.5)])
def test_any_stack_of_ops_below_any_parent_keeps_its_scale_and_takes_the_pose(parent_scale):
    scene, prims = Scene(ground=False), []
    parent = UsdGeom.Xformable(scene.stage.GetPrimAtPath(ENV))
    (
        parent.AddTranslateOp().Set((1, 2, 3)),
        parent.AddRotateXYZOp().Set((20, 30, 40)),
        parent.AddScaleOp().Set(parent_scale),
    )
    for index, fill in enumerate(STACKS.values()):
        prims.append(tumbler(scene, f"body_{index}"))
        scene.stage.GetAttributeAtPath(f"{prims[-1].GetPath()}/shape.size").Set(0.2)
        author(scene.stage.GetPrimAtPath(f"{prims[-1].GetPath()}/shape"), {"physics:collisionEnabled": False})
        author(prims[-1], {"physics:diagonalInertia": (1.0, 2.0, 2.5)})
        for name in ("xformOp:translate", "xformOp:orient", "xformOpOrder"):
            prims[-1].RemoveProperty(name)
        fill(UsdGeom.Xformable(prims[-1]))
    before, physx = [world_matrix(prim)[:3, :3] for prim in prims], PhysX(device="cpu")
    with pytest.MonkeyPatch.context() as patch:  # an uneven parent shears its children, which is only a load warning
        patch.setattr("ovphysx.runtime.stages.warn", lambda message: None)
        physx.add_usd(scene.stage)
    start = state(physx)
    physx.step_n_sync(40, DT)
    physx.write_to_stage()
    end = state(physx)
    for prim, linear, first, last in zip(prims, before, start.astype(float), end.astype(float), strict=True):
        turn_of = [np.array(Gf.Matrix3d(Gf.Quatd(row[6], *row[3:6]).GetNormalized())) for row in (first, last)]
        assert_allclose(world_matrix(prim)[:3, :3], linear @ turn_of[0].T @ turn_of[1], atol=1e-5)
        assert_allclose(world_matrix(prim)[3, :3], last[:3], atol=1e-5)


def test_ops_that_can_take_the_pose_are_kept_as_they_are():
    scene = Scene()
    prim = tumbler(scene, "box")
    UsdGeom.Xformable(prim).AddScaleOp().Set((1, 2, 3))
    order = prim.GetAttribute("xformOpOrder").Get()
    physx = written(scene)
    assert prim.GetAttribute("xformOpOrder").Get() == order
    assert prim.GetAttribute("xformOp:scale").Get() == (1, 2, 3)
    assert_allclose(prim.GetAttribute("xformOp:translate").Get(), state(physx)[0, :3], atol=1e-6)


def test_bodies_and_instancers_below_bodies_stay_where_they_are_in_the_world():
    scene = Scene(ground=False)
    UsdGeom.Xformable(tumbler(scene, "outer")).AddScaleOp().Set((2, 2, 2))
    UsdGeom.Xform.Define(scene.stage, f"{ENV}/outer/between").AddRotateXOp().Set(40)
    scene.body("outer/between/inner", box(0.05), (3, 0, 0), spin=(0, 5, 0))
    scene.body("outer/between/inner/still", box(0.05), (0, 3, 0), kinematic=True)
    instancer(scene, [(5, 0, 0), (6, 0, 0)], f"{ENV}/outer/points")
    physx = written(scene)
    assert_same_state(state(reloaded(scene.stage)), state(physx))


def test_instancer_arrays_take_the_state_and_inactive_instances_keep_theirs():
    scene = Scene()
    points = instancer(scene, [(0, 0, 1), (1, 0, 1), (2, 0, 0.2)])
    points.AddRotateZOp().Set(30), points.AddScaleOp().Set((2, 2, 2))
    points.DeactivateId(1)
    physx = written(scene, 60)
    assert_same_state(state(reloaded(scene.stage)), state(physx))
    assert points.GetPositionsAttr().Get()[1] == (1, 0, 1)
    assert_allclose(points.GetOrientationsAttr().Get(), points.GetOrientationsfAttr().Get(), atol=1e-3)


@pytest.mark.parametrize("floating", [False, True])
def test_a_robot_loads_again_with_its_joint_state(floating):
    rig = arm(floating)
    for name in "abc" * floating:
        rig.stage.GetPrimAtPath(f"{ENV}/robot/{name}").RemoveProperty("physics:velocity")
    physx = written(rig)
    again = reloaded(rig.stage)
    assert_same_state(state(again), state(physx))
    for name in ("DOF_POSITION", "DOF_VELOCITY"):
        assert_allclose(read_robots(again, name), read_robots(physx, name), rtol=1e-6)
    angle = rig.hinge.GetAttribute("state:angular:physics:position").Get()
    assert angle == pytest.approx(np.degrees(read_robots(physx, "DOF_POSITION")[0, 0]), rel=1e-6)


def test_the_authored_state_of_a_joint_outside_an_articulation_does_not_undo_the_poses():
    rig = arm(articulated=False)
    author(rig.hinge, {"state:angular:physics:position": 20.0})
    physx = written(rig)
    assert_same_state(describe_state(rig.stage), state(physx))


def describe_state(stage):
    bodies = describe(stage).bodies
    return np.hstack([bodies["pose"], bodies["velocity"]])


def test_bodies_inside_scenegraph_instances_are_written_and_become_instances_again():
    asset, scene = Scene(ground=False), Scene(ground=False)
    tumbler(asset, "box")
    asset.stage.GetPrimAtPath(f"{ENV}/box/shape").RemoveProperty("material:binding:physics")
    for index in range(2):
        prim = UsdGeom.Xform.Define(scene.stage, f"/World/copy_{index}")
        prim.AddTranslateOp().Set((5 * index, 0, 0))
        prim.GetPrim().GetReferences().AddReference(asset.stage.GetRootLayer().identifier, ENV)
        prim.GetPrim().SetInstanceable(True)
    physx = written(scene)
    assert_same_state(state(reloaded(scene.stage)), state(physx))
    physx.revert_stage()
    assert scene.stage.GetPrimAtPath("/World/copy_1").IsInstance()
    assert scene.stage.GetSessionLayer().empty


def test_clones_are_left_out_and_worlds_far_away_are_written_where_they_are():
    scene = jumble(3)
    UsdGeom.Xformable(scene.stage.GetPrimAtPath(ENV)).AddTranslateOp().Set((10, 0, 0))
    physx = written(scene, worlds=3, places=placed_at([(20, 0, 0), (30, 0, 0)]))
    assert_same_state(state(reloaded(scene.stage)), state(physx, f"{ENV}/*"))
    assert not any(scene.stage.GetPrimAtPath(path) for path in envs(1, 3))


def test_reverting_restores_the_session_layer_and_keeps_later_opinions():
    rig = arm()
    loose, points = tumbler(rig, "loose"), instancer(rig, [(3, 0, 1)])
    with Usd.EditContext(rig.stage, rig.stage.GetSessionLayer()):
        move(loose, 5, 5, 5)
        loose.GetAttribute("physics:velocity").Set((0, 1, 0), 0)
        points.CreateVisibilityAttr("invisible")
    session, physx = rig.stage.GetSessionLayer().ExportToString(), PhysX(device="cpu")
    physx.add_usd(rig.stage)
    physx.step_n_sync(10, DT)
    physx.write_to_stage()
    before = state(physx)
    assert_same_state(describe_state(rig.stage), before)
    physx.revert_stage()
    assert rig.stage.GetSessionLayer().ExportToString() == session
    assert np.array_equal(state(physx), before)

    physx.write_to_stage()
    with Usd.EditContext(rig.stage, rig.stage.GetSessionLayer()):
        move(loose, 7, 7, 7)
    physx.write_to_stage()
    assert loose.GetAttribute("xformOp:translate").Get() != (7, 7, 7)
    physx.revert_stage()
    assert rig.stage.GetSessionLayer().ExportToString() == session.replace("(5, 5, 5)", "(7, 7, 7)")


def test_without_tracking_writes_follow_an_edited_stage_and_name_what_it_has_lost():
    scene = space("a", "b")
    physx = written(scene)
    UsdGeom.Xformable(scene.stage.GetPrimAtPath(ENV)).AddTranslateOp().Set((0, 0, 5))
    scene.stage.RemovePrim(f"{ENV}/a")
    with pytest.warns(PhysXWarning, match=f"{ENV}/a: is no longer a body"):
        physx.write_to_stage()
    assert_allclose(world_matrix(scene.stage.GetPrimAtPath(f"{ENV}/b"))[3, :3], (1, 0, 0), atol=1e-12)
    assert not scene.stage.GetPrimAtPath(f"{ENV}/a")


def test_a_written_pose_shows_at_once_and_one_that_is_not_finite_is_refused():
    scene = space()
    physx = scene.simulate()
    bind(physx, "POSE").view()[0, 2] = 4
    physx.write_to_stage()
    assert scene.stage.GetAttributeAtPath(f"{ENV}/ball.xformOp:translate").Get() == (0, 0, 4)
    bind(physx, "POSE").view()[0, 2] = np.nan
    with pytest.warns(PhysXWarning), pytest.raises(PhysXError, match="ball: its state is not finite"):
        physx.write_to_stage()


def test_the_stage_of_a_file_is_private_and_never_makes_a_later_load_stale(tmp_path):
    path, scene, physx = str(tmp_path / "scene.usda"), space(), PhysX(device="cpu")
    scene.stage.Export(path)
    first, _ = physx.add_usd(path, "/first")
    unasked, _ = physx.add_usd(path, "/unasked")
    stage = physx.get_stage(first)
    assert physx.get_stage(first) is stage
    assert physx._stages.stage_at(f"/first{ENV}/ball/shape") == (stage, f"{ENV}/ball/shape")
    assert physx._stages.stage_at(f"/firstborn{ENV}/ball") is None

    move(scene.stage.GetPrimAtPath(f"{ENV}/ball"), 0, 0, 12.5)
    scene.stage.Export(path)
    physx.add_usd(path, "/second")
    assert read(physx, "POSE")[:, 2].tolist() == [0, 0, 12.5]
    with pytest.raises(PhysXError, match=r"scene\.usda: has changed"):
        physx.get_stage(unasked)
    with pytest.raises(ValueError, match="handle 9"):
        physx.get_stage(9)


def test_each_of_several_stages_gets_its_own_state():
    scenes, physx = [arm(), jumble(2), arm(floating=True)], PhysX(device="cpu")
    for index, scene in enumerate(scenes):
        UsdGeom.Xformable(scene.stage.GetPrimAtPath(ENV)).AddTranslateOp().Set((0, 4 * index, 0))
        physx.add_usd(scene.stage, f"/s{index}")
        if not index:
            physx.clone(f"/s0{ENV}", ["/copy"])
    physx.step_n_sync(20, DT)
    physx.write_to_stage()
    for index, scene in enumerate(scenes):
        assert_same_state(describe_state(scene.stage), state(physx, f"/s{index}/**"))
    assert physx._stages.stage_at("/copy/robot/a") is None


def test_the_writer_needs_only_arrays():
    scene = space()
    writer = StageWriter(scene.stage, describe(scene.stage))
    row = np.array([[1, 2, 3, 0, 0, 0.6, 0.8, 1, 0, 0, 0, 0, 2]])
    writer.write(row[:, :7], row[:, 7:])
    assert_same_state(describe_state(scene.stage), row)
    with pytest.raises(ValueError, match=r"velocities has shape \(1, 7\)"):
        writer.write(row[:, :7], row[:, :7])
    writer.revert()
    assert scene.stage.GetSessionLayer().empty


def test_a_stage_without_a_session_layer_is_refused():
    physx, layer = PhysX(device="cpu"), Sdf.Layer.CreateAnonymous()
    layer.TransferContent(space().stage.Flatten())
    physx.add_usd(Usd.Stage.Open(layer, sessionLayer=None))
    with pytest.raises(PhysXError, match="has no session layer"):
        physx.write_to_stage()


def test_a_stage_that_a_cache_has_destroyed_is_refused_but_its_scene_goes_on(tmp_path):
    stage, physx, cache = space().stage, PhysX(device="cpu"), Usd.StageCache()
    handle, _ = physx.add_usd(stage)
    physx.write_to_stage()
    cache.Insert(stage)
    cache.Clear()
    physx.step(DT)
    physx.revert_stage()
    physx.track_changes = True
    for call in (
        physx.write_to_stage,
        physx.flush_changes,
        lambda: physx.get_stage(handle),
        lambda: physx.add_usd(stage, "/again"),
        lambda: Recorder(physx, tmp_path / "out.usda"),
    ):
        with pytest.raises(PhysXError, match="Stage no longer exists"):
            call()
    physx.remove_usd(handle)
    physx.step(DT)
