"""The same closed forms on every solver. Where they differ in accuracy, each has a tolerance of its own."""

import numpy as np
import pytest
from pxr import UsdPhysics
from scipy.spatial.transform import Rotation
from scipy.special import ellipk

from ovphysx import PhysX, PhysXConfig, PhysXWarning, TensorType
from tests.mechanisms.models import MODELS
from tests.mechanisms.test_closed_forms import hung
from tests.mechanisms.twins import Twins, written
from tests.physics.test_overlaps import knuckle
from tests.robots import Rig, X, Y, Z, friction, get, mimic, put
from tests.scenes import DT, G, Scene, author, bind, box, read, sphere, state, terrain, trajectory
from tests.solvers.linkages import Gait, parallelogram, walker

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
WEIGHTLESS = {"gravity": (0, 0, 0)}
both_kinds = pytest.mark.parametrize("articulated", [True, False], ids=["articulation", "free_bodies"])


class Solver:
    def __init__(self, name):
        self.name = name

    def run(self, scene, seconds=0.0, **config):
        options = {"restitutionEnabled": True} if self.name == "xpbd" else None
        physx = scene.simulate(solver=self.name, solver_options=options, **config)
        if seconds:
            physx.step_n_sync(round(seconds / DT), DT)
        return physx

    def allows(self, **tolerances):
        return tolerances[self.name]


@pytest.fixture(params=["soft_step", "xpbd", "padmm"])
def solver(request):
    return Solver(request.param)


def tilted(angle):
    return {"gravity": (G * np.sin(angle), 0, -G * np.cos(angle))}


def arm(articulated=True, kind="Revolute", axis=Y, **settings):
    """1 kg at half a metre along X from its joint, with 0.26 kg m^2 about that."""
    rig = Rig(articulated, gravity=settings.pop("gravity", (0, 0, -G)))
    rig.joint(kind, "joint", rig.base(), rig.link("arm", 0.5 * X, inertia=0.01), (0, 0, 0), axis, **settings)
    return rig


def tip(physx):
    return state(physx, "/**/arm")[0].astype(float)


def angle_of(physx):
    return np.arctan2(-tip(physx)[2], tip(physx)[0])


def period_of(values, dt):
    rising = np.flatnonzero((values[:-1] < 0) & (values[1:] >= 0))
    return dt * np.diff(rising + values[rising] / (values[rising] - values[rising + 1])).mean()


def test_a_throw_is_a_parabola(solver):
    scene = Scene()
    scene.body("ball", sphere(0.1), (0, 0, 4), velocity=(1, 0, 2))
    assert read(solver.run(scene, 1), "POSE")[0, :3] == pytest.approx([1, 0, 6 - G / 2], abs=2e-5)


def test_a_tumbling_body_keeps_its_angular_momentum(solver):
    scene, half, spin = Scene(ground=False, **WEIGHTLESS), np.array([0.05, 0.1, 0.2]), np.array([0.3, 5, 0.3])
    scene.body("brick", box(*half), spin=spin)
    end, moments = state(solver.run(scene, 4))[0], (half @ half - half**2) / 3
    turn = Rotation.from_quat(end[3:7])
    assert turn.apply(moments * turn.inv().apply(end[10:])) == pytest.approx(moments * spin, abs=1e-5)


def test_a_box_slides_down_a_slope_without_lifting_off(solver):
    scene = Scene(**tilted(np.pi / 6))
    scene.body("box", box(0.1, 0.1, 0.05), (0, 0, 0.05))
    path = trajectory(solver.run(scene), 240)[:, 0]
    assert path[-1, 7] - path[119, 7] == pytest.approx(0.6571, rel=2e-3)
    assert np.abs(path[:, 2] - 0.05).max() < solver.allows(soft_step=1e-4, xpbd=1e-5, padmm=1e-6)


def test_a_box_below_the_friction_limit_does_not_creep(solver):
    scene = Scene(**tilted(np.arctan(0.45)))
    scene.body("box", box(0.1, 0.1, 0.02), (0, 0, 0.02))
    path = trajectory(solver.run(scene, 0.5), 240)[:, 0]
    assert abs(path[-1, 0] - path[0, 0]) < 1e-6


def test_dynamic_friction_takes_over_from_static(solver):
    scene = Scene(ground=False)
    rough = scene.material(0.8, 0.3)
    scene.collider("/World/floor", box(9, 9, 1), (0, 0, -1), material=rough)
    scene.body("box", box(0.1, 0.1, 0.02), (0, 0, 0.02), velocity=(3, 0, 0), material=rough)
    assert state(solver.run(scene, 0.5))[0, 7] == pytest.approx(3 - 0.15 * G, rel=1e-3)


def test_a_ball_that_skids_rolls_on_at_five_sevenths(solver):
    scene = Scene()
    scene.body("ball", sphere(0.1), (0, 0, 0.1), velocity=(2, 0, 0))
    assert state(solver.run(scene, 1))[0, [7, 11]] == pytest.approx([10 / 7, 100 / 7], rel=1e-3)


def test_a_ball_rebounds_to_e_squared(solver):
    scene = Scene(restitution=0.7)
    scene.body("ball", sphere(0.05), (0, 0, 1.05))
    assert trajectory(solver.run(scene, 0.5), 60)[:, 0, 2].max() - 0.05 == pytest.approx(0.49, rel=0.01)


def test_an_elastic_hit_shares_momentum_and_energy(solver):
    scene = Scene(ground=False, restitution=1.0, **WEIGHTLESS)
    scene.body("light", sphere(0.1), velocity=(2, 0, 0))
    scene.body("heavy", sphere(0.1), (0.5, 0, 0), mass=3.0)
    assert read(solver.run(scene, 0.5), "VELOCITY", "/**/(light|heavy)")[:, 0] == pytest.approx([-1, 1], abs=2e-3)


def test_a_stack_stands_and_each_contact_carries_what_is_above_it(solver):
    scene = Scene()
    for level in range(5):
        scene.body(f"box_{level}", box(0.1), (0, 0, 0.1 + 0.2 * level))
    physx = solver.run(scene)
    sensor = physx.create_contact_binding(["/**/box_0"], ["/World/ground", "/**/box_1"], 2)
    physx.step_n_sync(240, DT)
    assert sensor.read_force_matrix()[0, :, 2] == pytest.approx([5 * G, -4 * G], rel=1e-3)
    assert read(physx, "POSE")[-1, :3] == pytest.approx(
        [0, 0, 0.9], abs=solver.allows(soft_step=3e-3, xpbd=1e-3, padmm=1e-6)
    )


def test_a_ball_rests_on_a_mesh_and_a_ray_finds_it(solver):
    scene = Scene(ground=False)
    scene.collider("/World/land", terrain(1, 4))
    scene.body("ball", sphere(0.1), (0.1, 0.2, 0.3))
    hits = solver.run(scene, 1).raycast_batch(np.array([[0.1, 0.2, 1]]), np.array([[0.0, 0, -1]]), 9)
    assert hits.distance[0] == pytest.approx(0.8, abs=1e-4)


def test_a_compliant_contact_sags_by_its_load(solver):
    scene = Scene()
    spring = {"physxMaterial:compliantContactStiffness": 1000.0, "physxMaterial:compliantContactDamping": 40.0}
    scene.body("ball", sphere(0.1), (0, 0, 0.1), material=scene.material(attributes=spring))
    assert 0.1 - read(solver.run(scene, 2), "POSE")[0, 2] == pytest.approx(G / 1000, rel=1e-3)


def test_rolling_friction_slows_a_ball(solver):
    scene = Scene(ground=False)
    felt = scene.material(attributes={"newton:rollingFriction": 0.002})
    scene.collider("/World/floor", box(9, 9, 1), (0, 0, -1), material=felt)
    scene.body("ball", sphere(0.1), (0, 0, 0.1), velocity=(1, 0, 0), spin=(0, 10, 0), material=felt)
    assert 1 - state(solver.run(scene, 1))[0, 7] == pytest.approx(5 / 7 * 0.02 * G, rel=0.01)


def test_a_belt_carries_a_box(solver):
    scene = Scene(ground=False)
    scene.body("belt", box(5, 1, 0.1), (0, 0, -0.1), kinematic=True)
    scene.body("box", box(0.1), (0, 0, 0.1))
    physx = solver.run(scene)
    bind(physx, "SURFACE_VELOCITY", "/**/belt").write([[0.5, 0, 0, 0, 0, 0]])
    physx.step_n_sync(60, DT)
    assert state(physx, "/**/box")[0, 7:10] == pytest.approx([0.5, 0, 0], abs=1e-4)


def test_a_ball_that_cannot_turn_slides_to_a_halt(solver):
    scene = Scene()
    scene.body("ball", sphere(0.1), (0, 0, 0.1), velocity=(2, 0, 0), attributes={"physxRigidBody:lockedRotAxis": 2})
    assert state(solver.run(scene, 1))[0, [0, 7, 11]] == pytest.approx([4 / G, 0, 0], abs=4e-3)


def test_a_body_at_rest_falls_asleep(solver):
    scene = Scene()
    scene.body("box", box(0.1), (0, 0, 0.15), attributes={"physxRigidBody:sleepThreshold": 5e-5})
    assert solver.run(scene, 1.5).get_solver_stats().sleeping_bodies == 1


@both_kinds
@pytest.mark.parametrize("kind", ["Revolute", "Spherical"])
def test_a_pendulum_has_its_period(solver, kind, articulated):
    path = trajectory(solver.run(arm(articulated, kind)), 700, pattern="/**/arm")[:, 0]
    assert period_of(path[:, 0], DT) == pytest.approx(4 * np.sqrt(0.26 / (0.5 * G)) * ellipk(0.5), rel=2e-3)
    assert np.abs(np.linalg.norm(path[:, :3], axis=1) - 0.5).max() < solver.allows(
        soft_step=3e-4, xpbd=2e-5, padmm=3e-4
    )


def test_an_arm_that_whirls_keeps_its_speed(solver):
    physx = solver.run(arm(**WEIGHTLESS))
    put(physx, "DOF_VELOCITY", 60)
    physx.step_n_sync(1200, DT)
    assert get(physx, "DOF_VELOCITY") == pytest.approx([60], rel=3e-3)


def test_a_chain_that_whips_gains_no_energy(solver):
    rig = Rig()
    above = rig.base()
    for index in range(10):
        link = rig.link(f"link_{index}", (0.1 * index + 0.05) * X, inertia=1e-4, mass=0.1)
        rig.joint("Revolute", f"joint_{index}", above, link, 0.1 * index * X, Y)
        above = link
    end = state(solver.run(rig, 5), "/**/link_*").astype(float)
    energy = (0.1 * G * end[:, 2] + 0.05 * (end[:, 7:10] ** 2).sum(1) + 0.5e-4 * end[:, 11] ** 2).sum()
    assert energy / (0.5 * G) < solver.allows(soft_step=0.1, xpbd=0.005, padmm=0)


def test_a_light_foot_stops_a_heavy_robot(solver):
    rig = Rig(ground=True)
    trunk, foot = rig.link("trunk", 0.8 * Z, inertia=0.5, mass=20), rig.link("foot", 0.55 * Z, sphere(0.05), mass=0.05)
    rig.joint("Fixed", "ankle", trunk, foot, 0.55 * Z)
    assert np.abs(trajectory(solver.run(rig, 0.325), 60, pattern="/**/foot")[:, 0, 2] - 0.05).max() < 2e-3


def test_a_robot_rebounds_as_a_whole(solver):
    rig = Rig(ground=True, restitution=1.0, **WEIGHTLESS)
    rig.joint("Fixed", "weld", rig.link("arm", 0.2 * Z, sphere(0.1)), rig.link("load", 0.2 * Z, inertia=0.01), 0.2 * Z)
    physx = solver.run(rig)
    put(physx, "ROOT_VELOCITY", [0, 0, -2, 0, 0, 0])
    physx.step_n_sync(30, DT)
    assert tip(physx)[9] == pytest.approx(2, rel=solver.allows(soft_step=1e-3, xpbd=0.1, padmm=1e-3))


@pytest.mark.parametrize("inertia", [1.0, 1e-2, 1e-6])
def test_a_torque_turns_a_rotor_however_small(solver, inertia):
    rig = Rig(**WEIGHTLESS)
    rig.joint("Revolute", "axle", rig.base(), rig.link("rotor", (0, 0, 0), inertia=inertia), (0, 0, 0), Z)
    physx = solver.run(rig)
    put(physx, "DOF_ACTUATION_FORCE", inertia)
    physx.step_n_sync(12, DT)
    assert get(physx, "DOF_VELOCITY") == pytest.approx([0.1], rel=2e-4)


@both_kinds
def test_a_slide_takes_only_the_gravity_along_it(solver, articulated):
    along = np.array([0.6, 0, -0.8])
    end = tip(solver.run(arm(articulated, "Prismatic", along), 0.5))
    assert end[7:] == pytest.approx([*(0.4 * G * along), 0, 0, 0], abs=2e-3)


@both_kinds
def test_a_fixed_joint_holds_its_body(solver, articulated):
    sag = solver.allows(soft_step=2e-3, xpbd=1e-5, padmm=1e-6)
    assert tip(solver.run(arm(articulated, "Fixed"), 1))[:7] == pytest.approx([0.5, 0, 0, 0, 0, 0, 1], abs=sag)


@both_kinds
def test_a_welded_pair_that_is_pushed_moves_as_one(solver, articulated):
    rig = Rig(articulated, **WEIGHTLESS)
    rig.joint(
        "Fixed", "weld", rig.link("arm", (0, 0, 0), inertia=0.1), rig.link("load", X, inertia=0.1, mass=3), 0.5 * X
    )
    physx = solver.run(rig)
    for _ in range(12):
        bind(physx, "FORCE", "/**/load").write([8 * X])
        physx.step_sync(DT)
    assert state(physx)[:, 7] == pytest.approx([0.2, 0.2], rel=1e-3)


@both_kinds
def test_a_d6_joint_frees_only_the_axes_that_it_does_not_lock(solver, articulated):
    """It is a planar joint, on which a spinning body is thrown."""
    rig = Rig(articulated, gravity=(1, 2, -G))
    body = rig.link("arm", (0, 0, 0), inertia=0.01)
    joint = rig.joint("", "joint", rig.base(), body, (0, 0, 0))
    for name in ("transZ", "rotX", "rotY"):
        UsdPhysics.LimitAPI.Apply(joint, name)
        author(joint, {f"limit:{name}:physics:low": 1.0, f"limit:{name}:physics:high": -1.0})
    physx = solver.run(rig)
    if articulated:
        put(physx, "DOF_VELOCITY", [1, 0, 2])
    else:
        bind(physx, "VELOCITY", "/**/arm").write([[1, 0, 0, 0, 0, 2]])
    physx.step_n_sync(120, DT)
    expected = [1.5, 1, 0, 0, 0, np.sin(1), np.cos(1), 2, 2, 0, 0, 0, 2]
    assert tip(physx) == pytest.approx(expected, abs=3e-3)


def test_a_distance_joint_catches_a_falling_body(solver):
    rig = Rig(articulated=False)
    rig.joint(
        "Distance",
        "rope",
        None,
        rig.link("arm", (0, 0, 0), inertia=0.01),
        (0, 0, 0),
        attributes={"physics:maxDistance": 0.3},
    )
    assert tip(solver.run(rig, 1))[[2, 9]] == pytest.approx([-0.3, 0], abs=1e-4)


@both_kinds
def test_a_limit_stops_a_joint(solver, articulated):
    assert angle_of(solver.run(arm(articulated, limits=(-0.3, 0.4)), 2)) == pytest.approx(
        0.4, abs=solver.allows(soft_step=3e-3, xpbd=2e-5, padmm=1e-5)
    )


@pytest.mark.parametrize("excess", [0.1, -0.8])
def test_a_joint_that_is_put_past_a_limit_comes_to_rest_on_it(solver, excess):
    physx, limit = solver.run(arm(limits=(-0.2, 0.2), **WEIGHTLESS)), np.sign(excess) * 0.2
    put(physx, "DOF_POSITION", limit + excess)
    physx.step_n_sync(360, DT)
    assert tip(physx)[11] == pytest.approx(0, abs=1e-3)
    assert get(physx, "DOF_POSITION") == pytest.approx([limit], abs=2e-3)


@both_kinds
def test_a_drive_sags_by_its_load_over_its_stiffness(solver, articulated):
    angle = angle_of(solver.run(arm(articulated, stiffness=100, damping=10), 2))
    assert 100 * angle == pytest.approx(
        0.5 * G * np.cos(angle), rel=solver.allows(soft_step=5e-3, xpbd=1e-4, padmm=1e-4)
    )


@both_kinds
def test_a_stiff_drive_gives_no_more_than_its_effort(solver, articulated):
    rig = arm(articulated, stiffness=1e7, damping=1e5, target=3, effort=0.26, **WEIGHTLESS)
    assert tip(solver.run(rig, 1))[11] == pytest.approx(1, rel=2e-3)


@both_kinds
@pytest.mark.parametrize(("static", "speed"), [(5, 0), (4.8, 0.1 * (0.5 * G - 4) / 0.26)])
def test_a_joint_sticks_below_its_static_friction(solver, articulated, static, speed):
    rig = Rig(articulated)
    link = rig.link("arm", 0.5 * X, inertia=0.01)
    rig.joint(
        "Revolute", "joint", rig.base() if articulated else None, link, (0, 0, 0), Y, attributes=friction(static, 4)
    )
    physx = solver.run(rig, 0.1)
    assert tip(physx)[11] == pytest.approx(speed, abs=0.04 * speed + 1e-4)


def test_an_overlap_that_no_joint_can_undo_is_named_and_locks_nothing(solver):
    physx = solver.run(knuckle(box(0.02), 0.03, axis=(0.02, 0, 1)))
    for name, value in {"STIFFNESS": 3, "DAMPING": 0.1, "POSITION_TARGET": 0.8}.items():
        put(physx, f"DOF_{name}", value)
    with pytest.warns(PhysXWarning, match="deeper than its joints can undo"):
        physx.step_n_sync(120, DT)
    assert get(physx, "DOF_POSITION") == pytest.approx([0.8], abs=1e-3)


def test_a_link_that_can_leave_an_overlap_does_so(solver):
    physx = solver.run(knuckle(sphere(0.02), 0.015, "Prismatic", Z, (-0.1, 0.1)), 1.5)
    assert get(physx, "DOF_POSITION") == pytest.approx([0.015], abs=2e-4)


def test_armature_adds_to_a_joints_inertia(solver):
    physx = solver.run(arm(**WEIGHTLESS))
    put(physx, "DOF_ARMATURE", 0.24), put(physx, "DOF_ACTUATION_FORCE", 1.0)
    physx.step_n_sync(120, DT)
    assert get(physx, "DOF_VELOCITY") == pytest.approx([2], rel=1e-3)


def test_a_motor_follows_its_curve_after_its_delay(solver):
    physx = solver.run(arm(**WEIGHTLESS))
    put(physx, "DOF_MOTOR_CURVE", [0.52, 1.0]), put(physx, "DOF_DELAY", 30)
    physx.step_sync(DT)
    put(physx, "DOF_ACTUATION_FORCE", 100.0)
    physx.step_n_sync(90, DT)
    assert get(physx, "DOF_VELOCITY") == pytest.approx([1 - np.exp(-1)], rel=0.01)


def test_a_mimic_shares_a_torque(solver):
    rig = Rig(**WEIGHTLESS)
    base = rig.base()
    leader, follower = (
        rig.joint("Revolute", f"joint_{i}", base, rig.link(f"wheel_{i}", i * X, inertia=0.1), i * X, Z)
        for i in range(2)
    )
    mimic(follower, leader, -2)
    physx = solver.run(rig)
    put(physx, "DOF_ACTUATION_FORCE", [1, 0])
    physx.step_n_sync(120, DT)
    assert get(physx, "DOF_VELOCITY") == pytest.approx([2, -4], rel=2e-4)
    assert get(physx, "DOF_POSITION") @ [2, 1] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("kind", ["FIXED", "SPATIAL"])
def test_a_tendon_stretches_by_its_load(solver, kind):
    error = solver.allows(soft_step=1e-3, xpbd=1e-3, padmm=1e-3)
    assert get(solver.run(hung(kind), 2), "DOF_POSITION") == pytest.approx([-G / 1000], rel=error)


ACTUATED = """
<mujoco model="rig"><worldbody><body name="cart"><joint name="x" type="slide" axis="1 0 0" damping="1"/>
  <geom size="0.1" mass="2" contype="0" conaffinity="0"/>
  <body name="pole" pos="0 0 -0.1">
    <joint name="a" axis="0 1 0" damping="0.05"/><joint name="b" axis="1 0 0" damping="0.05"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.4" size="0.02" contype="0" conaffinity="0"/></body></body></worldbody>
  <tendon><fixed name="both"><joint joint="a" coef="1"/><joint joint="b" coef="-0.5"/></fixed></tendon>
  <actuator><position joint="x" kp="50" kv="10" forcerange="-4 9"/><motor joint="a" gear="0.3"/>
    <general tendon="both" dyntype="filter" dynprm="0.05" gainprm="0.2"/></actuator></mujoco>"""


SLIDE = """
<mujoco model="rig"><worldbody><body name="load"><joint name="z" type="slide" axis="0 0 1"/>
  <geom size="0.1" mass="1"/></body></worldbody>
  <tendon><fixed {}><joint joint="z" coef="1"/></fixed></tendon></mujoco>"""


@pytest.mark.parametrize(("term", "speed"), [('armature="10"', G / 11), ('damping="1e4"', G / 1e4)])
def test_a_tendon_slows_a_fall(solver, term, speed, tmp_path):
    (path := tmp_path / "rig.xml").write_text(SLIDE.format(term))
    with PhysX(PhysXConfig(solver=solver.name)) as physx:
        physx.add_usd(path)
        physx.step_n_sync(120, DT)
        assert get(physx, "DOF_VELOCITY") == pytest.approx([-speed], rel=1e-3)


def test_a_tendons_armature_slows_an_arm_as_in_mujoco(solver, tmp_path):
    twins = Twins(written(tmp_path, MODELS["tendon: armature"]), dt=2e-4, solver=solver.name)
    twins.run(0.5)
    assert twins.position_error() < 2e-3


def test_actuators_move_a_robot_as_in_mujoco(solver, tmp_path):
    mujoco = pytest.importorskip("mujoco")
    (path := tmp_path / "rig.xml").write_text(ACTUATED)
    model = mujoco.MjModel.from_xml_path(str(path))
    model.opt.timestep, data = 1e-4, mujoco.MjData(model)
    data.ctrl = 0.5, 1, -1
    mujoco.mj_step(model, data, 10_000)
    with PhysX(PhysXConfig(solver=solver.name)) as physx:
        physx.add_usd(path)
        physx.create_tensor_binding("/rig", tensor_type=TensorType.ACTUATOR_CONTROL).write([data.ctrl])
        physx.step_n_sync(500, 0.002)
        assert get(physx, "DOF_POSITION") == pytest.approx(data.qpos, abs=5e-3)


@pytest.mark.parametrize(("strength", "breaks"), [(1.05 * G, False), (0.95 * G, True)])
def test_a_joint_breaks_under_more_than_it_can_bear(solver, strength, breaks):
    rig = Rig(articulated=False)
    rig.joint(
        "Fixed",
        "glue",
        None,
        rig.link("arm", (0, 0, 0), inertia=0.01),
        (0, 0, 0),
        attributes={"physics:breakForce": strength},
    )
    assert (tip(solver.run(rig, 0.5))[2] < -0.5) == breaks


@both_kinds
def test_a_kinematic_body_carries_what_hangs_from_it(solver, articulated):
    rig = Rig(articulated, **WEIGHTLESS)
    rig.joint("Prismatic", "slide", rig.body("hook", None, kinematic=True), rig.link("arm", -Z, inertia=0.01), -Z, X)
    physx = solver.run(rig)
    hook = bind(physx, "POSE", "/**/hook")
    for step in range(1, 61):
        hook.write([[step * DT, step * DT, 0, 0, 0, 0, 1]])
        physx.step_sync(DT)
    assert tip(physx)[[0, 1, 2, 7, 8]] == pytest.approx([0, 0.5, -1, 0, 1], abs=1e-3)


def test_joint_space_tensors_describe_the_links(solver):
    rig = arm(stiffness=50, damping=5)
    hand = rig.link("hand", X, inertia=0.01)
    rig.joint(
        "Revolute",
        "wrist",
        rig.stage.GetPrimAtPath(f"{rig.root.GetPath()}/arm"),
        hand,
        0.8 * X,
        Y,
        stiffness=50,
        damping=5,
    )
    physx = solver.run(rig, 0.1)
    moving = get(physx, "JACOBIAN") @ get(physx, "DOF_VELOCITY")
    assert np.abs(moving).max() > 0.5
    assert moving.ravel() == pytest.approx(get(physx, "LINK_VELOCITY")[1:].ravel(), abs=2e-3)
    physx.step_n_sync(900, DT)
    assert get(physx, "DOF_POSITION")[0] == pytest.approx(angle_of(physx), abs=1e-5)
    for name in ("DOF_DRIVE_FORCE", "DOF_PROJECTED_JOINT_FORCE"):
        assert get(physx, name) == pytest.approx(get(physx, "GRAVITY_FORCE"), rel=1e-3)
    assert np.linalg.norm(get(physx, "LINK_INCOMING_JOINT_FORCE")[1:, :3], axis=1) == pytest.approx(
        [2 * G, G], rel=1e-3
    )


@both_kinds
def test_a_parallelogram_swings_as_a_simple_pendulum(solver, articulated):
    mass = 0.05
    beam = trajectory(solver.run(parallelogram(0.05, articulated, crank_mass=mass)), 600, pattern="/**/beam")[:, 0]
    assert period_of(beam[:, 0] - 0.5, DT) == pytest.approx(
        2 * np.pi * np.sqrt((1 + 2 * mass / 3) / (1 + mass) / G), rel=1e-3
    )


def test_a_walker_with_closed_legs_goes_as_far_as_its_strides(solver):
    physx = solver.run(walker())
    gait = Gait(physx)
    for step in range(240):
        gait.command(step * DT)
        physx.step_sync(DT)
    assert get(physx, "ROOT_POSE")[0] == pytest.approx(2 * 1.75 * gait.rate[0] * gait.stride[0], rel=0.1)
    assert physx.get_solver_stats().max_joint_gap < solver.allows(soft_step=3e-4, xpbd=1e-3, padmm=1e-5)
