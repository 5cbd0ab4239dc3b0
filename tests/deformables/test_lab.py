"""Deformables as the lab declares them, and the manager's trajectories and schedules."""

import numpy as np
import pytest
import trimesh

from ovphysx import PhysX, PhysXError, lab
from ovphysx.lab.envs.robots import ARM
from tests.deformables.scenes import block, nodes, soft
from tests.scenes import G, Scene, box

SOFT = lab.DeformableAttributesCfg(youngs_modulus=1e5)
ROPE = lab.RopeCfg([(0, 0, 0), (0.2, 0, 0)], nodes=9)


@pytest.fixture
def manager():
    made = []

    def make(num_envs=2, **settings):
        made.append(lab.SimulationManager(lab.SimulationManagerCfg(num_envs=num_envs, **{"device": "cpu"} | settings)))
        return made[-1]

    yield make
    for sim in made:
        sim.destroy()


def add(sim, shape, height=0.1, uid="it", **settings):
    return sim.add_deformable_object(lab.DeformableObjectCfg(uid=uid, shape=shape, init_pos=(0, 0, height), **settings))


@pytest.mark.parametrize(
    ("shape", "kind", "mass", "height"),
    [
        (lab.BoxCfg((0.1, 0.1, 0.05)), "volume", 0.5, 0),
        (lab.SphereCfg(0.05), "volume", 0.5236, 0),
        (lab.ClothCfg((0.2, 0.1), (5, 3), 0.002), "cloth", 0.04, 0.001),
        (lab.ShellCfg(lab.BoxCfg((0.1, 0.1, 0.1))), "cloth", 0.06, 0.0005),
        (ROPE, "rope", 0.0157, 0.005),
        (lab.GrainsCfg((2, 2, 2), thickness=0.02), "grains", 0.0335, 0.01),
    ],
    ids=["box", "sphere", "cloth", "shell", "rope", "grains"],
)
def test_each_shape_has_its_mass_and_lands_in_its_arena(manager, shape, kind, mass, height):
    sim = manager(arena_space=2.0)
    it = add(sim, shape, attrs=SOFT, resolution=6)
    sim.prepare()
    sim.update(120)
    assert it is sim.get_deformable_object("it") and it.kind == kind and it.nodal_state_w.shape == (2, it.num_nodes, 6)
    assert it.get_nodal_mass().sum(axis=1) == pytest.approx(mass, rel=0.07)
    assert it.get_nodal_pos()[:, :, 2].min(axis=1) == pytest.approx(height, abs=5e-4)
    assert it.nodal_pos_w - it.get_nodal_pos() == pytest.approx(
        sim.physx.world_origins[:, None] + 0 * it.nodal_vel_w, abs=1e-6
    )
    assert abs(it.get_nodal_pos()[..., :2]).max() < 0.3


def test_a_mesh_file_is_filled_and_a_usd_file_takes_the_configs_constants(manager, tmp_path):
    trimesh.creation.box((100, 100, 100)).export(tmp_path / "cube.stl")
    scene = Scene((0, 0, -100 * G))
    scene.stage.SetMetadata("metersPerUnit", 0.01)
    own = {"omniphysics:poissonsRatio": 0.1, "physics:dynamicFriction": 0.9}
    soft(scene, "cube", block(10, 1), youngsModulus=1e3, density=0.002, attributes=own)
    sim = manager()
    filled = add(sim, lab.MeshCfg(tmp_path / "cube.stl", scale=3 * (0.001,)), resolution=2)
    with pytest.warns(match="ground is left out"):
        add(
            sim,
            None,
            1,
            "read",
            fpath=scene.stage,
            attrs=lab.DeformableAttributesCfg(poissons_ratio=0.4),
            material=lab.MaterialCfg(),
        )
    sim.prepare()
    assert filled.elements.shape == (40, 4) and filled.surface.shape == (48, 3)
    assert nodes(sim.physx, "NODAL_MASS").sum(axis=1) == pytest.approx([1, 2, 1, 2])
    assert nodes(sim.physx, "MATERIAL_YOUNGS_MODULUS", "/**/read") == pytest.approx(1e5)
    assert nodes(sim.physx, "MATERIAL_POISSONS_RATIO", "/**/read") == pytest.approx(0.4)
    assert nodes(sim.physx, "MATERIAL_DYNAMIC_FRICTION", "/**/read") == pytest.approx(0.5)


def test_pins_targets_attachments_and_resets_act_in_the_chosen_arenas(manager, tmp_path):
    sim = manager()
    weight = sim.add_rigid_object(lab.RigidObjectCfg(uid="weight", shape=lab.SphereCfg(0.005), init_pos=(0.21, 0, 0.5)))
    rope = add(sim, ROPE, 0.5, pins=lambda points: points[:, 0] < 0.01, attachments={"weight": [-1]})
    sim.prepare()
    start = rope.nodal_pos_w
    rope.release_nodes(env_ids=[1])
    rope.set_nodal_targets([0, 0, 0.505], [0], env_ids=[0])
    sim.update(60)
    assert rope.nodal_pos_w[:, 0, 2] == pytest.approx([0.505, 0.005], abs=1e-3)
    assert np.linalg.norm(weight.get_local_pose()[:, :3] - rope.nodal_pos_w[:, -1], axis=1) == pytest.approx(
        0.01, abs=1e-3
    )
    sim.reset([1])
    assert rope.nodal_pos_w[1].tobytes() == start[1].tobytes() and rope.nodal_pos_w[0, -1, 2] < 0.5
    sim.export_usd(tmp_path / "scene.usda")
    (physx := PhysX(device="cpu")).add_usd(tmp_path / "scene.usda")
    assert nodes(physx, "SIM_KINEMATIC_TARGET")[0, :2, 3].tolist() == [0, 1]


def test_a_later_prepare_keeps_the_nodes_and_their_constants(manager):
    sim = manager()
    cloth = add(sim, lab.ClothCfg((0.1, 0.1), (3, 3)), 1)
    sim.prepare()
    cloth.set_friction([0.25, 0.75])
    cloth.set_nodal_vel([1, 0, 0], env_ids=[1])
    sim.update(10)
    before = cloth.nodal_state_w
    add(sim, ROPE, uid="rope")
    sim.prepare()
    assert cloth.nodal_state_w.tobytes() == before.tobytes()
    assert nodes(sim.physx, "MATERIAL_STATIC_FRICTION", "/**/it").tolist() == [0.25, 0.75]


def test_a_robots_file_brings_its_flexes(manager, tmp_path):
    flex = '<flexcomp name="{}" dim="1" count="3 1 1" spacing=".1 1 1">{}<edge equality="true"/></flexcomp>'
    (path := tmp_path / "robot.xml").write_text(
        f"""<mujoco><worldbody><body name="a" pos="0 0 1"><joint/><geom size=".01"/>
        {flex.format("tail", '<pin id="1"/>')}</body>
        {flex.format("loose", "")}</worldbody></mujoco>"""
    )
    sim = manager()
    sim.add_robot(lab.RobotCfg(uid="robot", fpath=path, surroundings=False, init_pos=(1, 0, 0)))
    sim.prepare()
    sim.update(30)
    assert len(nodes(sim.physx)) == 2
    assert sim.get_deformable_object("robot/tail").nodal_pos_w[1, 1] == pytest.approx([1, 0, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda: {"shape": ROPE, "pins": [9]}, "there is no node 9"),
        (lambda: {"shape": ROPE, "pins": lambda points: points[:, 0] > 1}, "none of its 9 nodes"),
        (lambda: {"shape": ROPE, "attachments": {"hand": [0]}}, "there is no body 'hand'"),
        (lambda: {"shape": lab.PlaneCfg()}, "a plane is endless"),
        (lambda: {"shape": lab.RopeCfg([(0, 0, 0), (0, 0, 0)])}, "segment 0 has no length"),
        (lambda: {"shape": lab.ClothCfg((1, 1), (10**5, 10**5))}, "nodes"),
        (lambda: {"shape": lab.BoxCfg((1, 1, 1)), "resolution": 10**4}, "would be filled from"),
        (lambda: {"shape": None, "fpath": ARM}, "one deformable and no body"),
        (lambda: {"shape": ROPE, "attrs": lab.DeformableAttributesCfg(poissons_ratio=0.5)}, "below 0.5"),
    ],
    ids=range(9),
)
def test_a_bad_declaration_names_its_cause_and_adds_nothing(manager, settings, cause):
    sim = manager()
    with pytest.raises(PhysXError, match=cause):
        add(sim, **settings())
    add(sim, ROPE)


@pytest.mark.parametrize("solver", ["soft_step", "xpbd", "padmm"])
def test_a_joint_trajectory_is_followed_through_a_load_and_starts_again_at_a_reset(manager, solver):
    sim = manager(physics_cfg=lab.PhysicsCfg(solver=solver))
    arm = sim.add_robot(lab.RobotCfg(uid="arm", fpath=ARM))
    joints = arm.joint_names[:2]
    sim.register_kinematic_joint_trajectory("arm", [(0, 0.2), (1, 0.6), (1, 0.4)], joints=joints, fps=2)
    sim.prepare()
    arm.set_qf(20, joints)
    sim.update(30)
    assert arm.get_qvel(joints) == pytest.approx(np.tile([2, 0.8], (2, 1)), abs=1e-2)
    sim.reset([1])
    sim.update(15)
    assert arm.get_qpos(joints) == pytest.approx(np.array([[0.75, 0.5], [0.25, 0.3]]), abs=1e-4)
    sim.update(120)
    assert arm.get_qpos(joints) == pytest.approx(np.tile([1, 0.4], (2, 1)), abs=1e-4)


def lifted_rope(sim):
    rope = add(sim, ROPE, 0.005)
    offsets = np.zeros((2, 2, 1, 3))
    offsets[:, 1, 0, 2] = 0.1, 0.2
    sim.register_kinematic_nodal_trajectory("it", [0], offsets, fps=4)
    sim.register_particle_contact_material_schedule([(0, {"youngs_modulus": 2e6}), (0.1, {"youngs_modulus": 3e6})])
    sim.prepare()
    sim.update(15)
    return rope


def test_a_nodal_trajectory_moves_each_arenas_nodes_from_where_they_start(manager):
    rope = lifted_rope(sim := manager(arena_space=3.0))
    assert rope.get_nodal_pos()[:, 0] == pytest.approx(np.array([[0, 0, 0.055], [0, 0, 0.105]]), abs=1e-5)
    sim.reset([1])
    sim.update(3)
    assert rope.get_nodal_pos()[:, 0, 2] == pytest.approx([0.065, 0.025], abs=1e-5)
    assert nodes(sim.physx, "MATERIAL_YOUNGS_MODULUS").tolist() == [3e6, 2e6]


def test_an_arenas_clock_counts_only_the_time_that_it_is_stepped(manager):
    rope = lifted_rope(sim := manager())
    for _ in range(6):
        sim.physx.step(1 / 240, worlds=[0])
    sim.update(3)
    assert rope.nodal_pos_w[:, 0, 2] == pytest.approx([0.075, 0.125], abs=1e-5)


def test_controls_run_on_a_gpu(manager, cupy):
    on_cpu, on_gpu = (lifted_rope(manager(device=device)).nodal_state_w for device in ("cpu", "gpu"))
    assert on_gpu.get().tobytes() == on_cpu.tobytes()


def test_schedules_let_a_box_and_a_soft_cube_slide_at_their_times(manager):
    sim, grippy = manager(gravity=(2, 0, -G)), {"static_friction": 1, "dynamic_friction": 1}
    crate = sim.add_rigid_object(
        lab.RigidObjectCfg(uid="crate", shape=lab.BoxCfg((0.1, 0.1, 0.1)), init_pos=(0, 1, 0.05))
    )
    cube = add(sim, lab.BoxCfg((0.1, 0.1, 0.1)), 0.05, resolution=2)
    sim.register_contact_material_schedule("crate", [(0, grippy), (0.25, dict.fromkeys(grippy, 0))])
    sim.prepare()
    sim.register_particle_contact_material_schedule([(0, grippy), (0.5, dict.fromkeys(grippy, 0))], uid="it")
    sim.update(120)
    assert crate.get_velocity()[:, 0] == pytest.approx(1.5, abs=5e-3)
    assert cube.nodal_vel_w[..., 0].mean(axis=1) == pytest.approx(1, abs=5e-3)


@pytest.mark.parametrize(
    ("call", "arguments", "cause"),
    [
        ("kinematic_joint_trajectory", ("arm", np.zeros((5, 3))), r"must have \[T, 8\] or \[2, T, 8\]"),
        ("kinematic_joint_trajectory", ("arm", np.full((5, 8), np.nan)), "must be finite"),
        ("kinematic_nodal_trajectory", ("it", [0], np.zeros((5, 1, 3))), "node 0 of it has a trajectory"),
        ("contact_material_schedule", ("arm/hand", [(1, {"restitution": 0})]), "must start at 0"),
        ("contact_material_schedule", ("arm", [(0, {}), (1, {"restitution": 0})]), "must give restitution too"),
        ("particle_contact_material_schedule", ([(0, {"grip": 1})],), "must be one of"),
    ],
    ids=range(6),
)
def test_a_bad_control_names_its_cause(manager, call, arguments, cause):
    sim = manager()
    sim.add_robot(lab.RobotCfg(uid="arm", fpath=ARM))
    add(sim, ROPE)
    sim.register_kinematic_nodal_trajectory("it", [0], np.zeros((1, 1, 3)))
    with pytest.raises(PhysXError, match=cause):
        getattr(sim, f"register_{call}")(*arguments)


def test_a_rigid_object_refuses_a_file_with_a_deformable(manager):
    scene = Scene(ground=False)
    scene.body("box", box(0.1))
    soft(scene, "cube", block(0.1, 1))
    with pytest.raises(PhysXError, match="takes a DeformableObjectCfg"):
        manager().add_rigid_object(lab.RigidObjectCfg(uid="it", fpath=scene.stage))
