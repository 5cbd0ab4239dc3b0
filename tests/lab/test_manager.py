"""Declaring a scene, and its objects' and robots' tensors, against closed forms."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from pxr import UsdGeom, UsdPhysics

from ovphysx import PhysX, PhysXError, PhysXWarning, Recorder, TensorType, lab
from ovphysx.cli.batch import ROBOT_SCENE
from ovphysx.lab import ArticulationCfg, BoxCfg, JointDriveCfg, MaterialCfg, RigidObjectCfg, RobotCfg, SphereCfg
from ovphysx.lab import RigidBodyAttributesCfg as Attributes
from tests.gpu.emulator.machine import machine
from tests.robots import Rig, Y, bind_robots
from tests.scenes import DT, ENV, G, Scene, bind, box, state

BOX = Path(__file__).parents[2] / "tutorials/box.usda"


def manager(num_envs=2, device="cpu", **settings):
    return lab.SimulationManager(lab.SimulationManagerCfg(num_envs=num_envs, device=device, **settings))


def cube(uid="cube", z=0.1, **settings):
    return RigidObjectCfg(uid=uid, shape=BoxCfg((0.2, 0.2, 0.2)), **{"init_pos": (0, 0, z)} | settings)


def arm(fixed=True):
    """A kilogram half a metre out from a shoulder, and a light hand beyond it."""
    rig = Rig()
    base = rig.base() if fixed else rig.link("base", (0, 0, 0), inertia=1.0)
    upper = rig.link("upper", (0.5, 0, 0), box(0.05), inertia=0.01)
    rig.joint("Revolute", "shoulder", base, upper, np.zeros(3), Y, (-2, 2), stiffness=7, damping=1)
    hand = rig.link("hand", (1, 0, 0), inertia=1e-6, mass=1e-4)
    rig.joint("Prismatic", "finger", upper, hand, np.array([1, 0, 0]), limits=(0, 0.1), stiffness=10, damping=1)
    return rig.stage


def test_preparing_takes_no_step_and_a_second_time_does_nothing():
    with manager(physics_dt=0.01) as sim:
        falling = sim.add_rigid_object(cube(z=5))
        sim.prepare()
        physx = sim.physx
        assert falling.get_local_pose().tolist() == 2 * [[0, 0, 5, 0, 0, 0, 1]]
        sim.update(step=30)
        sim.prepare()
        assert sim.physx is physx
        assert sim.get_rigid_object("cube").get_local_pose()[:, 2] == pytest.approx(2 * [5 - G * 0.3**2 / 2])


def test_use_before_prepare_and_after_destroy_says_so():
    sim = manager()
    body = sim.add_rigid_object(cube())
    calls = body.get_local_pose, lambda: body.set_mass(1), sim.update, sim.reset, lambda: sim.physx
    for cause in (r"call prepare\(\)", "destroyed"):
        for call in calls:
            with pytest.raises(PhysXError, match=cause):
                call()
        sim.prepare() if cause != "destroyed" else None
        sim.destroy()


def test_a_scene_with_nothing_in_its_arenas_steps():
    sim = manager(3)
    sim.prepare()
    sim.update()
    assert sim.physx.world_count == 3


@pytest.mark.parametrize("space", [0, 7])
def test_poses_are_relative_to_the_arena_and_chosen_arenas_reset(space):
    sim = manager(5, arena_space=space, gravity=(0, 0, 0))
    body = sim.add_rigid_object(cube(z=1))
    sim.prepare()
    body.set_local_pose(torch.tensor([[4.0, 0, 1, 0, 0, 0, 1], [1, 0, 1, 0, 0, 0, 1]]), env_ids=[4, 1])
    body.set_velocity(np.outer(range(5), (1, 0, 0, 0, 0, 0)), env_ids=np.arange(5) >= 3)
    sim.update(120)
    assert body.get_local_pose()[:, 0] == pytest.approx([0, 1, 0, 3, 8], abs=1e-4)
    sim.reset([3, 1])
    assert body.get_local_pose()[:, 0] == pytest.approx([0, 0, 0, 0, 8], abs=1e-4)
    assert sim.physx.world_origins[4].tolist() == [space, space, 0]


def test_mass_friction_and_forces_act_as_the_textbook_says():
    sim = manager(3, ground_plane=False)
    sim.add_material(MaterialCfg(uid="rough", static_friction=0.6))
    sim.add_terrain(lab.TerrainCfg(uid="floor", material="rough"))
    slider = sim.add_rigid_object(cube(attrs=Attributes(sleep_threshold=0)))
    floating = sim.add_rigid_object(
        cube("floating", 3, attrs=Attributes(mass=2, enable_gravity=False, angular_damping=0))
    )
    sim.prepare()
    slider.set_friction([0.0, 0.2, 0.4])
    slider.set_velocity((2, 0, 0, 0, 0, 0))
    floating.set_mass([4], env_ids=[2])
    floating.set_force_torque((12, 0, 0), (0, 0, 1))
    sim.update(120)
    assert slider.get_local_pose()[:, 0] == pytest.approx(2 / (G * np.array([0.3, 0.4, 0.5])), rel=0.02)
    masses = np.array([2, 2, 4])
    assert floating.get_velocity()[:, [0, 5]] == pytest.approx(DT * np.outer(1 / masses, (12, 6 / 0.2**2)), rel=1e-5)


def test_every_shape_comes_to_rest_on_a_height_field_at_its_own_height():
    sim = manager(ground_plane=False)
    heights = np.add.outer(np.clip(np.arange(13) - 9, 0, None), np.ones(5))
    sim.add_terrain(lab.TerrainCfg(uid="land", shape=lab.HeightFieldCfg(heights, cell_size=2)))
    shapes = (
        SphereCfg(0.1),
        BoxCfg((1, 1, 0.4)),
        lab.CapsuleCfg(0.3, 1, "X"),
        lab.CylinderCfg(0.5, 0.8),
        lab.ConeCfg(1, 1),
    )
    members = [RigidObjectCfg(uid=f"o{i}", shape=shape, init_pos=(2 * i - 9, 0, 1.6)) for i, shape in enumerate(shapes)]
    group = sim.add_rigid_object_group(lab.RigidObjectGroupCfg(uid="things", rigid_objects=members))
    sim.prepare()
    sim.update(180)
    assert group.get_local_pose()[..., 2] == pytest.approx(np.tile([1.1, 1.2, 1.3, 1.4, 1.5], (2, 1)), abs=2e-3)
    assert sim.physx.raycast((11, 0, 9), (0, 0, -1), 20)[0]["position"][2] == pytest.approx(3.5)
    group.set_mass(np.arange(1, 6), env_ids=[False, True])
    assert (group.object_names[1], group.get_mass()[1].tolist()) == ("o1", [1, 2, 3, 4, 5])


def test_a_prop_in_centimetres_with_y_up_and_no_physics_is_converted():
    source = Scene(ground=False).stage
    UsdGeom.SetStageMetersPerUnit(source, 0.01), UsdGeom.SetStageUpAxis(source, "Y")
    UsdGeom.Xformable(UsdGeom.Cube.Define(source, "/prop")).AddScaleOp().Set((20, 5, 10))
    sim = manager()
    prop = sim.add_rigid_object(
        RigidObjectCfg(uid="prop", fpath=source, init_pos=(0, 0, 1), attrs=Attributes(density=500))
    )
    sim.prepare()
    sim.update(120)
    assert [prop.get_local_pose()[0, 2], prop.get_mass()[0]] == pytest.approx([0.05, 500 * 0.4 * 0.1 * 0.2], abs=1e-3)


def test_a_files_physics_is_kept_or_overlaid():
    sim, heavy = manager(), {"fpath": BOX, "attrs": Attributes(mass=3)}
    with pytest.warns(PhysXWarning, match="ground is left out"):
        overlaid = sim.add_rigid_object(RigidObjectCfg(uid="overlaid", **heavy))
    with pytest.warns(PhysXWarning, match="ground is left out"), pytest.warns(PhysXWarning, match="attrs unused"):
        kept = sim.add_rigid_object(RigidObjectCfg(uid="kept", asset_physics_mode="preserve", **heavy))
    sim.prepare()
    assert [kept.get_mass()[0], overlaid.get_mass()[0]] == [1, 3]


def test_a_robot_starts_as_declared_and_sags_by_its_load_over_its_stiffness():
    sim = manager()
    drive, parts = JointDriveCfg(stiffness={"should.*": 100}, damping=10), {"all": ["finger", ".*"], "arm": "shoulder"}
    start = {"init_pos": (0, 3, 2), "init_rot": (0, 0, 1, 0), "init_qpos": {"shoulder": -np.pi / 2}}
    robot = sim.add_robot(RobotCfg(uid="robot", fpath=arm(), drive=drive, control_parts=parts, **start))
    sim.prepare()
    assert robot.control_parts == {"all": ["finger", "shoulder"], "arm": ["shoulder"]}
    assert robot.get_link_pose("hand")[0, :3] == pytest.approx([0, 3, 3], abs=1e-5)
    assert robot.get_gains("all")[0][0] == pytest.approx([10, 100])
    robot.set_qpos_target([[0.0]], "arm", env_ids=[1])
    sim.update(360)
    assert robot.get_qpos("arm")[:, 0] == pytest.approx([-np.pi / 2, 0.049], abs=1e-4)
    assert robot.get_link_pose("hand")[1, 0] == pytest.approx(-1, abs=0.01)


@pytest.mark.parametrize("authored", [False, True])
@pytest.mark.parametrize("wanted", [False, True])
def test_a_base_is_fixed_or_freed(authored, wanted):
    sim = manager()
    robot = sim.add_articulation(ArticulationCfg(uid="a", fpath=arm(authored), fix_base=wanted, init_pos=(1, 0, 9)))
    sim.prepare()
    sim.update(12)
    assert robot.is_fixed_base == wanted
    assert robot.get_local_pose()[0, :3] == pytest.approx([1, 0, 9 if wanted else 9 - G * 0.1**2 / 2], abs=1e-3)


def test_constraints_hold_what_they_join_in_every_arena():
    sim = manager(arena_space=5)
    drive = JointDriveCfg(stiffness=1e6, damping=1e4)
    sim.add_robot(RobotCfg(uid="robot", fpath=arm(), init_pos=(0, 0, 2), init_qpos={"shoulder": 0.5}, drive=drive))
    held, bob = sim.add_rigid_object(cube("held", 1.2)), sim.add_rigid_object(cube("bob", init_pos=(0, 2, 2)))
    sim.add_rigid_constraint(lab.RigidConstraintCfg(uid="weld", body0="robot/upper", body1="held"))
    hinge = {"constraint_type": "revolute", "anchor": (1, 0, 0), "axis": "Y"}
    sim.add_rigid_constraint(lab.RigidConstraintCfg(uid="hinge", body0=None, body1="bob", **hinge))
    sim.prepare()
    sim.update(60)
    assert held.get_local_pose()[:, :3] == pytest.approx(np.array(2 * [(0, 0, 1.2)]), abs=2e-3)
    assert np.linalg.norm(bob.get_local_pose()[:, :3] - (1, 2, 2), axis=1) == pytest.approx([1, 1], abs=1e-3)
    assert bob.get_local_pose()[:, 2].max() < 1.2


def test_assets_added_later_need_another_prepare_which_keeps_the_earlier_ones_state():
    sim = manager()
    first, robot = sim.add_rigid_object(cube(z=9)), sim.add_robot(RobotCfg(uid="r", fpath=arm(), init_pos=(3, 0, 2)))
    sim.prepare()
    first.set_mass([1, 2])
    sim.update(20)
    before, second = (first.get_local_pose(), first.get_mass(), robot.get_qvel()), sim.add_rigid_object(cube("second"))
    for call in (sim.update, second.get_mass):
        with pytest.raises(PhysXError, match=r"second.* after prepare"):
            call()
    sim.prepare()
    for found, expected in zip((first.get_local_pose(), first.get_mass(), robot.get_qvel()), before, strict=True):
        assert found.tolist() == expected.tolist()


def test_all_that_was_there_goes_on_through_a_second_prepare_as_if_there_had_been_none():
    stage, results = arm(), []
    UsdPhysics.CollisionAPI.Apply(UsdGeom.Sphere.Define(stage, f"{ENV}/toy").GetPrim())
    UsdPhysics.RigidBodyAPI.Apply(stage.GetPrimAtPath(f"{ENV}/toy"))
    UsdGeom.Xformable(stage.GetPrimAtPath(f"{ENV}/toy")).AddTranslateOp().Set((0, 5, 9))
    for is_prepared_again in (False, True):
        sim = manager(arena_space=3)
        robot = sim.add_robot(RobotCfg(uid="robot", fpath=stage, init_pos=(0, 9, 2)))
        resting, paddle, floating, _ = (
            sim.add_rigid_object(cube("resting")),
            sim.add_rigid_object(cube("paddle", init_pos=(-0.3, 0, 0.1), body_type="kinematic")),
            sim.add_rigid_object(cube("floating", z=5)),
            sim.add_rigid_object(cube("hung", z=3)),
        )
        sim.add_rigid_constraint(lab.RigidConstraintCfg(uid="thread", body0=None, body1="hung", break_force=1))
        sim.prepare()
        robot.set_qpos_target(0.05), paddle.set_local_pose((-0.3, 2, 0.1, 0, 0, 0, 1))
        floating.binding(TensorType.RIGID_BODY_DISABLE_GRAVITY).write([1, 0])
        sim.update(10)
        resting.set_force_torque((0, 0, 900))
        if is_prepared_again:
            sim.add_terrain(lab.TerrainCfg(uid="rock", shape=SphereCfg(1), init_pos=(50, 0, 0)))
            sim.add_rigid_object(cube("later", init_pos=(0, -9, 1)))
            sim.prepare()
        sim.update(1)
        is_earlier = ["later" not in path for path in bind(sim.physx, "POSE").prim_paths]
        results.append((state(sim.physx)[is_earlier].tolist(), sim.physx.simulation_time))
    assert results[0] == results[1]


def test_a_robot_added_later_starts_afresh_also_in_a_batch_so_large_that_cloning_builds_its_buffers(monkeypatch):
    results = []
    for many_rows in (10_000, 1):
        monkeypatch.setattr("ovphysx.runtime.core._MANY_ROWS", many_rows)
        sim = manager(4)
        sim.add_robot(RobotCfg(uid="first", fpath=arm(), init_pos=(0, 0, 2)))
        sim.prepare()
        sim.update(10)
        sim.add_robot(RobotCfg(uid="later", fpath=arm(), init_pos=(0, 3, 2)))
        sim.prepare()
        sim.update(10)
        results.append(state(sim.physx).tolist())
    assert results[0] == results[1]


def test_a_state_that_was_written_to_the_stage_is_not_the_start_after_a_second_prepare():
    sim = manager()
    body, robot = sim.add_rigid_object(cube(z=9)), sim.add_robot(RobotCfg(uid="r", fpath=arm(), init_pos=(3, 0, 2)))
    sim.prepare()
    sim.update(20)
    sim.physx.write_to_stage()
    sim.add_rigid_object(cube("later"))
    sim.prepare()
    sim.reset()
    assert body.get_local_pose().tolist() == 2 * [[0, 0, 9, 0, 0, 0, 1]]
    assert not body.get_velocity().any()
    assert not robot.get_qpos().any()


def test_callbacks_and_switches_outlast_a_second_prepare():
    sim, calls = manager(), []
    sim.add_rigid_object(cube())
    sim.prepare()
    before = sim.physx.subscribe_step(lambda _: calls.append("before"), pre_step=True)
    sim.physx.subscribe_step(lambda _: calls.append("after"))
    sim.physx.force_single_island = sim.physx.track_changes = True
    sim.physx.pause_change_tracking()
    sim.add_rigid_object(cube("later", z=1))
    sim.prepare()
    sim.update()
    before.unsubscribe()
    sim.update()
    assert calls == ["before", "after", "after"]
    assert all([sim.physx.force_single_island, sim.physx.track_changes, sim.physx.is_change_tracking_paused()])


def test_a_second_prepare_ends_a_recording_with_a_warning(tmp_path):
    sim = manager()
    sim.add_rigid_object(cube())
    sim.prepare()
    with Recorder(sim, tmp_path / "out.npz"):
        sim.update(3)
        sim.add_rigid_object(cube("later", z=1))
        sim.prepare()
        with pytest.warns(PhysXWarning, match=r"prepare\(\).* the recording ends there"):
            sim.update(3)
        with np.load(tmp_path / "out.npz") as file:
            assert len(file["times"]) == 4


def test_the_stream_outlasts_a_second_prepare(cupy):
    sim = manager(device="gpu")
    body = sim.add_rigid_object(cube(z=5))
    sim.prepare()
    sim.physx.stream = own = sim.xp.cuda.Stream(non_blocking=True)
    sim.update(6)
    sim.add_rigid_object(cube("later"))
    sim.prepare()
    assert sim.physx.stream.ptr == own.ptr
    sim.update(6)
    with own:
        assert body.get_local_pose().get()[:, 2] == pytest.approx(2 * [5 - G * 0.1**2 / 2])


def test_an_asset_outlasts_a_binding_that_it_gave_out():
    sim = manager()
    body = sim.add_rigid_object(cube())
    sim.prepare()
    with body.binding(TensorType.RIGID_BODY_MASS) as masses:
        masses.write([2, 3])
    assert body.get_mass().tolist() == [2, 3]


def test_a_control_part_has_all_the_joints_that_share_a_name():
    with pytest.warns(PhysXWarning, match="ground is left out"):
        robot = manager().add_robot(RobotCfg(uid="dog", fpath=ROBOT_SCENE, control_parts={"knees": ["knee"]}))
    assert robot.get_joint_ids("knees") == [1, 3, 5, 7]


@pytest.mark.parametrize("joints", [[True, False], np.array([False, True]), 0.5])
def test_joints_are_not_picked_by_a_mask_or_a_fraction(joints):
    with pytest.raises(PhysXError, match="has no joint"):
        manager().add_robot(RobotCfg(uid="arm", fpath=arm())).get_joint_ids(joints)


@pytest.mark.parametrize("damping", [None, -1])
def test_gains_are_set_together_or_not_at_all(damping):
    sim = manager()
    robot = sim.add_robot(RobotCfg(uid="arm", fpath=arm()))
    sim.prepare()
    before = np.array(robot.get_gains())
    with pytest.raises(PhysXError):
        robot.set_gains(99, damping)
    assert np.array_equal(robot.get_gains(), before)
    robot.set_gains(5, [[6], [7]], "finger")
    assert np.array(robot.get_gains("finger"))[..., 0].tolist() == [[5, 5], [6, 7]]


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (SphereCfg, "radius", None),
        (MaterialCfg, "static_friction", None),
        (Attributes, "mass", {"link": 1}),
        (Attributes, "enable_gravity", "no"),
        (lab.SimulationManagerCfg, "arena_space", None),
        (lab.HeightFieldCfg, "heights", [[0, 0], [0]]),
        (partial(RobotCfg, uid="arm", fpath="arm.usda"), "fix_base", "false"),
        (partial(RobotCfg, uid="arm", fpath="arm.usda"), "control_parts", {"arm": 3}),
    ],
)
def test_a_config_names_the_field_that_holds_the_wrong_kind_of_value(kind, field, value):
    with pytest.raises(PhysXError, match=f"Cfg.{field} must"):
        kind(**{field: value})


def test_the_exported_stage_moves_as_the_manager_does(tmp_path):
    sim, physx = manager(1), PhysX(device="cpu")
    sim.add_robot(RobotCfg(uid="robot", fpath=arm(False), init_pos=(0, 0, 0.3), drive=JointDriveCfg(friction=0.1)))
    sim.add_rigid_object(cube(z=1, material=MaterialCfg(restitution=0.9, color=(1, 0, 0))))
    sim.add_light(lab.LightCfg(uid="sun", direction=(1, 0, -1)))
    sim.export_usd(tmp_path / "scene.usda")
    sim.prepare()
    physx.add_usd(tmp_path / "scene.usda")
    sim.update(90), physx.step_n_sync(90, DT)
    assert state(physx).tolist() == state(sim.physx).tolist()


def test_tensors_stay_on_a_gpu(cupy):
    results = []
    for device in ("gpu", "cpu"):
        sim = manager(device=device, arena_space=2)
        robot = sim.add_robot(RobotCfg(uid="robot", fpath=arm(), init_pos=(0, 0, 1)))
        sim.prepare()
        robot.set_qf(sim.xp.asarray([[3.0]]), ["shoulder"], env_ids=[1])
        robot.set_mass(2 * robot.get_mass(), env_ids=sim.xp.asarray([True, False]))
        sim.update(3)
        results.append(robot.get_link_pose())
    assert results[0].get().tolist() == results[1].tolist()


def test_assets_do_their_array_work_on_the_simulations_stream(emulated_gpu, monkeypatch):
    sim = manager(device="gpu", arena_space=2)
    robot, thing = sim.add_robot(RobotCfg(uid="robot", fpath=arm(), init_pos=(0, 0, 1))), sim.add_rigid_object(cube())
    sim.prepare()
    sim.physx.stream = own = sim.xp.cuda.Stream(non_blocking=True)
    used, submit = set(), machine.submit

    def noting(stream, work):
        if machine.stream(stream).capture is None:
            used.add(stream)
        submit(stream, work)

    monkeypatch.setattr(machine, "submit", noting)
    robot.set_qpos_target(robot.get_qpos(["finger"]), ["finger"], env_ids=[True, False])
    for asset in robot, thing:
        asset.set_local_pose(asset.get_local_pose())
        asset.set_velocity(0)
        asset.set_mass(2)
        asset.set_friction(0.3)
    thing.set_force_torque(force=1)
    sim.reset()
    assert used == {own.ptr}


def test_a_name_that_several_links_or_joints_share_picks_none_of_them():
    with manager() as sim:
        with pytest.warns(PhysXWarning, match="ground"):
            robot = sim.add_robot(RobotCfg(uid="dog", fpath=BOX.parents[1] / "ovphysx/cli/quadruped.usda"))
        with pytest.raises(PhysXError, match=r"no joint 'hip'.*front_left/hip.*back_right/hip"):
            robot.get_joint_ids("hip")
        assert len(set(robot.link_names)) == 9
        assert robot.link_names[0] == "torso"
        with pytest.raises(PhysXError, match=r"no body 'dog/shin'.*dog/front_left/shin.*dog/back_right/shin"):
            sim.add_sensor(lab.ImuCfg(uid="imu", parent="dog/shin"))


def test_joints_that_share_a_name_are_set_together_by_it_or_singly_by_their_own():
    drive = lab.JointDriveCfg(stiffness={"hip": 7, "back_left/hip": 9})
    source = BOX.parents[1] / "ovphysx/cli/quadruped.usda"
    with manager() as sim:
        with pytest.warns(PhysXWarning, match="ground"):
            robot = sim.add_robot(RobotCfg(uid="dog", fpath=source, drive=drive, control_parts={"hips": "hip"}))
        sim.prepare()
        stiffness = bind_robots(sim.physx, "DOF_STIFFNESS").read()[0, robot.get_joint_ids("hips")]
        expected = {f"{leg}/hip": 7 for leg in ("front_left", "front_right", "back_right")} | {"back_left/hip": 9}
        assert dict(zip(robot.control_parts["hips"], stiffness, strict=True)) == pytest.approx(expected)


def test_a_mesh_file_is_an_object_or_a_terrain(tmp_path):
    trimesh.creation.box((1, 1, 1)).export(path := tmp_path / "cube.stl")
    with manager(ground_plane=False) as sim:
        sim.add_terrain(lab.TerrainCfg(uid="table", shape=lab.MeshCfg(path, scale=(4, 4, 2))))
        brick = sim.add_rigid_object(
            RigidObjectCfg(uid="brick", shape=lab.MeshCfg(path, scale=(0.4, 0.2, 0.1)), init_pos=(0, 0, 1.2))
        )
        with pytest.raises(PhysXError, match=r"absent\.obj: no such file"):
            sim.add_rigid_object(RigidObjectCfg(uid="other", shape=lab.MeshCfg(tmp_path / "absent.obj")))
        sim.prepare()
        sim.update(120)
        assert brick.get_local_pose()[:, 2] == pytest.approx(1.05, abs=1e-3)
        assert brick.get_mass() == pytest.approx(8, rel=1e-4)


PENDULUM_URDF = """<robot name="pendulum"><link name="world"/>
  <link name="bob"><inertial>
    <origin xyz="0.5 0 0"/><mass value="2"/><inertia ixx="0.01" iyy="0.01" izz="0.01"/>
  </inertial></link>
  <joint name="pivot" type="continuous"><parent link="world"/><child link="bob"/><axis xyz="0 1 0"/></joint>
</robot>"""
PENDULUM_MJCF = """<mujoco><worldbody><body name="bob">
  <joint name="pivot" axis="0 1 0"/><inertial pos="0.5 0 0" mass="2" diaginertia="0.01 0.01 0.01"/>
</body></worldbody></mujoco>"""


@pytest.mark.parametrize(("name", "text"), [("bob.urdf", PENDULUM_URDF), ("bob.xml", PENDULUM_MJCF)], ids=lambda _: "")
def test_a_robot_from_urdf_or_mjcf_sags_on_its_drive_by_its_weight(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with manager() as sim:
        drive = JointDriveCfg(stiffness=1000, damping=50)
        robot = sim.add_robot(RobotCfg(uid="robot", fpath=path, init_pos=(1, 2, 3), drive=drive))
        sim.prepare()
        sim.update(120)
        assert robot.get_qpos("pivot") == pytest.approx(2 * G * 0.5 / 1000, rel=1e-2)
        assert robot.get_link_pose("bob")[0, :3] == pytest.approx([1, 2, 3], abs=1e-5)


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda sim: sim.add_rigid_object(cube()), "already in use"),
        (lambda sim: sim.add_rigid_object(cube("a b")), "uid must be a name"),
        (lambda sim: sim.add_robot(cube("other")), "must be a RobotCfg"),
        (lambda sim: sim.add_rigid_object(cube("other", material="gold")), "no Material 'gold'"),
        (lambda sim: sim.add_rigid_object(cube("other", init_rot=(0, 0, 0, 0))), "init_rot must not be zero"),
        (lambda sim: sim.add_rigid_object(RigidObjectCfg(uid="other")), "exactly one of shape and fpath"),
        (lambda sim: sim.add_rigid_object(RigidObjectCfg(uid="other", fpath="absent.usda")), "absent.usda: no such"),
        (lambda sim: sim.add_rigid_object(RigidObjectCfg(uid="other", fpath=arm())), "its file has 3"),
        (lambda sim: sim.add_robot(RobotCfg(uid="other", fpath=BOX)), "one articulation"),
        (lambda sim: sim.add_robot(RobotCfg(uid="other", fpath=arm(), init_qpos={"elbow": 1})), "'elbow' matches none"),
        (lambda sim: sim.add_robot(RobotCfg(uid="other", fpath=arm(), control_parts={"x": ["("]})), "no regular"),
        (lambda sim: sim.add_rigid_constraint(lab.RigidConstraintCfg(uid="c", body0="x", body1="cube")), "no body 'x'"),
        (lambda sim: sim.add_rigid_object(RigidObjectCfg(uid="x", fpath=Scene(ground=False).stage)), "nor a shape"),
        (lambda sim: SphereCfg(0), "radius must be greater than 0"),
        (lambda sim: JointDriveCfg(damping={"a": -1}), "damping must be at least 0"),
        (lambda sim: sim.get_robot("cube"), "no Robot 'cube'"),
        (lambda sim: sim.get_rigid_object("cube").set_velocity((1, 2, 3)), "does not broadcast"),
        (lambda sim: sim.get_rigid_object("cube").set_mass([1, -1]), "MASS"),
        (lambda sim: sim.reset([2]), "outside 0 to 1"),
        (lambda sim: sim.update(-1), "at least 0"),
    ],
)
def test_what_is_wrong_is_refused_and_changes_nothing(declare, cause):
    sim = manager()
    body = sim.add_rigid_object(cube())
    sim.prepare()
    before = sim.stage.GetRootLayer().ExportToString(), body.get_mass().tolist()
    with pytest.raises(PhysXError, match=cause):
        declare(sim)
    sim.update()
    assert (sim.stage.GetRootLayer().ExportToString(), body.get_mass().tolist()) == before


@pytest.mark.parametrize("is_plane", [True, False])
def test_a_files_ground_is_left_out_rather_than_raised_with_its_asset(is_plane):
    source, sim = Scene(ground=is_plane), manager()
    if not is_plane:
        source.collider("/World/slab", box(9, 9, 0.01))
    source.body("box", box(0.1), (0, 0, 0.1))
    with pytest.warns(PhysXWarning, match="prop: its file's ground is left out"):
        prop = sim.add_rigid_object(RigidObjectCfg(uid="prop", fpath=source.stage, init_pos=(2, 0, 1)))
    other = sim.add_rigid_object(cube())
    sim.prepare()
    sim.update(120)
    assert [prop.get_local_pose()[0, 2], other.get_local_pose()[0, 2]] == pytest.approx([0.1, 0.1], abs=1e-3)


def test_overlaid_gains_are_forces_even_where_the_file_has_an_acceleration_drive():
    source, sim = arm(), manager()
    shoulder = next(prim for prim in source.Traverse() if prim.GetName() == "shoulder")
    UsdPhysics.DriveAPI(shoulder, "angular").CreateTypeAttr("acceleration")
    drive = JointDriveCfg(stiffness=100, damping=10)
    robot = sim.add_robot(RobotCfg(uid="robot", fpath=source, init_pos=(0, 0, 2), drive=drive))
    sim.prepare()
    sim.update(360)
    assert robot.get_qpos(np.int64(0))[:, 0] == pytest.approx([0.049, 0.049], abs=1e-4)


def test_a_damper_turns_a_joint_at_its_target_speed_less_its_load_over_its_damping():
    sim = manager(ground_plane=False)
    robot = sim.add_robot(RobotCfg(uid="robot", fpath=arm(), drive=JointDriveCfg(stiffness=0, damping=100)))
    sim.prepare()
    robot.set_qvel_target(0.2, ["shoulder"])
    sim.update(30)
    load = 0.5 * G * np.cos(robot.get_qpos(["shoulder"]))
    np.testing.assert_allclose(robot.get_drive_force(["shoulder"]), -load, rtol=0.005)
    np.testing.assert_allclose(robot.get_link_velocity("upper")[:, 4:5], 0.2 + load / 100, rtol=0.005)


def test_what_was_declared_is_found_by_its_uid():
    sim = manager()
    sim.add_rigid_object(cube())
    declarations = {
        "light": lab.LightCfg(uid="light"),
        "terrain": lab.TerrainCfg(uid="terrain"),
        "rigid_object_group": lab.RigidObjectGroupCfg(uid="rigid_object_group", rigid_objects=[cube("member")]),
        "articulation": ArticulationCfg(uid="articulation", fpath=arm()),
        "rigid_constraint": lab.RigidConstraintCfg(uid="rigid_constraint", body0=None, body1="cube"),
        "sensor": lab.ImuCfg(uid="sensor"),
    }
    for kind, cfg in declarations.items():
        added = getattr(sim, f"add_{kind}")(cfg)
        assert getattr(sim, f"get_{kind}")(kind) is (added or cfg)
        with pytest.raises(PhysXError, match="cube"):
            getattr(sim, f"get_{kind}")("cube")
