"""Articulations on kinematic bodies."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXError
from tests.api.mechanisms import crane
from tests.robots import Rig, X, Y, Z, bind_robots, get, mimic, put, read_robots
from tests.scenes import G, bind, box, capsule, read, state

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
DT = 1 / 60


@pytest.fixture(params=["hook", "/World/hook"], ids=["own", "shared"])
def hook(request):
    return request.param


def carry(physx, path, seconds, dt=DT):
    """Steps, with every hook at `path(time)`: a position, and an angle about Z."""
    target = bind(physx, "POSE", "/**/hook")
    for time in dt * np.arange(1, round(seconds / dt) + 1):
        position, angle = path(time)
        target.write(np.tile([*position, 0, 0, np.sin(angle / 2), np.cos(angle / 2)], (target.count, 1)))
        physx.step_sync(dt)


def pendulum(hook, at=(0, 0, 0), **drive):
    rig = Rig()
    bob = rig.link("bob", np.add(at, (0, 0, -0.5)), inertia=1e-6)
    rig.joint("Revolute", "pivot", rig.body(hook, None, kinematic=True), bob, at, Y, **drive)
    return rig


@pytest.mark.parametrize("dt", [DT, 1 / 240])
def test_a_pendulum_leans_back_on_a_base_that_accelerates(hook, dt):
    physx = pendulum(hook, damping=2).simulate(worlds=2)
    carry(physx, lambda time: (1.5 * time**2 * X, 0), 4, dt)
    np.testing.assert_allclose(read_robots(physx, "DOF_POSITION"), np.arctan(3 / G), atol=1e-3)
    np.testing.assert_allclose(read_robots(physx, "DOF_VELOCITY"), 0, atol=2e-3)
    np.testing.assert_allclose(get(physx, "ROOT_POSE"), [24, 0, -0.5, 0, 0, 0, 1], atol=1e-5)
    np.testing.assert_allclose(get(physx, "ROOT_VELOCITY"), [12, 0, 0, 0, 0, 0], atol=0.01)


def test_a_pendulum_flies_out_on_a_carousel(hook):
    physx = pendulum(hook, at=(1, 0, 0), damping=2).simulate()
    carry(physx, lambda time: ((0, 0, 0), 2 * time), 5)
    angle = -get(physx, "DOF_POSITION")[0]
    assert G * np.tan(angle) == pytest.approx(2**2 * (1 + 0.5 * np.sin(angle)), rel=2e-3)


@pytest.mark.parametrize(("kind", "axis"), [("Prismatic", X), ("Revolute", Z)])
def test_a_free_joint_leaves_its_link_behind_however_its_base_is_jerked(hook, kind, axis):
    rig, rng = Rig(), np.random.default_rng(0)
    rig.joint(
        kind, "free", rig.body(hook, None, kinematic=True), rig.link("bob", (0, 0, 0), inertia=0.1), (0, 0, 0), axis
    )
    physx, slides = rig.simulate(), kind == "Prismatic"
    for place in rng.uniform(-0.2, 0.2, 20).repeat(rng.integers(1, 3, 20)):
        carry(physx, lambda _, place=place: (place * slides * X, place * (not slides)), DT)
        assert get(physx, "DOF_POSITION") == pytest.approx([-place], abs=1e-5)
    np.testing.assert_allclose(state(physx, "/**/bob")[0], [0, 0, 0, 0, 0, 0, 1, *np.zeros(6)], atol=1e-4)


def test_a_fast_rotor_keeps_its_speed_on_a_base_that_is_shaken():
    rig, rng = Rig(), np.random.default_rng(0)
    rotor = rig.link("rotor", (0, 0, 0), inertia=1e-5, mass=5)
    rig.joint("Revolute", "axle", rig.body("hook", None, kinematic=True), rotor, (0, 0, 0), Z)
    physx = rig.simulate()
    put(physx, "DOF_VELOCITY", 80)
    for place in rng.uniform(-0.05, 0.05, (30, 3)):
        carry(physx, lambda _, place=place: (place, 0), DT)
    assert get(physx, "DOF_VELOCITY") == pytest.approx([80], rel=1e-4)


def test_a_rope_that_is_cracked_by_its_base_gains_no_energy_as_seen_from_there():
    rig, links = Rig(), 20
    above = rig.body("hook", None, kinematic=True)
    for index in range(links):
        link = rig.link(f"link_{index}", ((index + 0.5) / links, 0, 0), capsule(0.005, 0.35 / links), mass=0.01)
        rig.joint("Spherical", f"joint_{index}", above, link, (index / links, 0, 0))
        above = link
    physx = rig.simulate()
    put(physx, "DOF_MAX_VELOCITY", np.inf)
    carry(physx, lambda time: (0.2 * time * Y, 0), 3)
    rope = state(physx, "/**/link_*")
    assert (0.5 * (rope[:, 7:10] - 0.2 * Y) ** 2).sum() + G * rope[:, 2].sum() < 0.1 * G * 0.5 * links


def test_a_drive_on_a_lift_carries_weight_and_acceleration(hook):
    rig = Rig()
    load = rig.link("load", (0, 0, 0), inertia=0.1, mass=2)
    rig.joint(
        "Prismatic", "spring", rig.body(hook, None, kinematic=True), load, (0, 0, 0), Z, stiffness=2e3, damping=150
    )
    physx = rig.simulate()
    carry(physx, lambda time: (2 * time**2 * Z, 0), 1)
    assert get(physx, "DOF_DRIVE_FORCE") == pytest.approx([2 * (G + 4)], rel=2e-3)
    assert get(physx, "DOF_PROJECTED_JOINT_FORCE") == pytest.approx([2 * (G + 4)], rel=2e-3)


def test_fingers_on_a_kinematic_palm_are_one_articulation_and_carry_what_they_hold():
    rig = Rig(ground=True, friction=1.0)
    palm, slides = rig.body("hook", box(0.05, 0.02, 0.01), (0, 0, 0), kinematic=True), []
    for name, side in (("left", -1), ("right", 1)):
        finger = rig.link(name, (0.03 * side, 0, 0.04), box(0.01, 0.02, 0.02), mass=0.1)
        slides.append(rig.joint("Prismatic", f"{name}_slide", palm, finger, (0, 0, 0), -side * X))
    mimic(*slides, 1)
    rig.body("cube", box(0.02), (0, 0, 0.04), mass=0.1)
    physx = rig.simulate()
    assert bind_robots(physx, "DOF_POSITION").shape == (1, 2)
    put(physx, "DOF_ACTUATION_FORCE", 10)
    carry(physx, lambda time: ((0.2 * np.sin(3 * time) ** 2, 0, time**2), time**2), 1)
    hook, cube = read(physx, "POSE", "/**/hook")[0], read(physx, "POSE", "/**/cube")[0]
    np.testing.assert_allclose(cube[:3] - hook[:3], (0, 0, 0.04), atol=1e-3)
    assert (Rotation.from_quat(hook[3:]).inv() * Rotation.from_quat(cube[3:])).magnitude() < 0.01


def test_a_world_that_is_reset_or_cloned_finds_its_robot_on_the_base(hook):
    physx = pendulum(hook, at=(1, 0, 0)).simulate(worlds=2)
    carry(physx, lambda time: (time * Y, 0), 0.5)
    physx.reset_worlds([1])
    physx.clone("/World/envs/env_0", ["/World/envs/late"], [[5, 0, 0, 0, 0, 0, 1]])
    expected = [[1, 0.5, -0.5], [1, 0.5 * hook.startswith("/"), -0.5], [6, 0.5, -0.5]]
    for _ in range(2):
        np.testing.assert_allclose(read(physx, "POSE", "/**/bob")[:, :3], expected, atol=1e-5)
        physx.step_sync(DT)


def test_a_snapshot_of_a_carried_robot_goes_on_with_the_same_bits(hook):
    physx, outcomes = crane(shared=hook.startswith("/")).simulate(worlds=2), []
    carry(physx, lambda time: (time**2 * X, time), 0.2)
    snapshot = physx.capture_state()
    for _ in range(2):
        carry(physx, lambda time: ((0.2 + time) ** 2 * X, 0.2 + time), 0.2)
        outcomes.append(state(physx).tobytes())
        physx.restore_state(snapshot)
    assert outcomes[0] == outcomes[1]


def test_the_root_of_a_carried_robot_cannot_be_placed():
    with pytest.raises(PhysXError, match="kinematic body that carries it"):
        put(pendulum("hook").simulate(), "ROOT_POSE", [1, 0, 0, 0, 0, 0, 1])


def test_an_arm_on_a_mocap_body_is_an_articulation(tmp_path):
    pytest.importorskip("mujoco")
    arm = '<body name="bob"><joint name="j" axis="0 1 0" damping="2"/><geom size=".05" pos="0 0 -.5" mass="1"/></body>'
    bodies = f'<body name="hook" mocap="true"><body name="bracket"><geom size=".01"/>{arm}</body></body>'
    (tmp_path / "arm.xml").write_text(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")
    with PhysX(device="cpu") as physx:
        physx.add_usd(tmp_path / "arm.xml")
        assert bind_robots(physx, "DOF_POSITION").dof_names == ["j"]
        carry(physx, lambda time: (time**2 * X, 0), 4)
        assert get(physx, "DOF_POSITION") == pytest.approx([np.arctan(2 / G)], abs=1e-3)
