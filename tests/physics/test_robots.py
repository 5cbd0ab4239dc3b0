"""Articulations against closed forms, at default settings."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.robots import Rig, X, Y, Z, bind_robots, friction, get, mimic, put
from tests.scenes import G, author, bind, box, capsule, read, sphere

DT = 1 / 60
WEIGHTLESS = {"gravity": (0, 0, 0)}
LOOP = {"physics:excludeFromArticulation": True}


def history(physx, steps, name, dt=DT):
    return np.array([physx.step_sync(dt) or get(physx, name) for _ in range(steps)])


def level_arm(**drive):
    rig = Rig()
    rig.joint("Revolute", "shoulder", rig.base(), rig.link("arm", (0.5, 0, 0), inertia=0.01), (0, 0, 0), Y, **drive)
    return rig.simulate()


def test_links_follow_a_write_without_a_step():
    rig = Rig()
    upper, lower, tip = (
        rig.link(name, (x, 0, 0), inertia=0.1) for name, x in (("upper", 0.5), ("lower", 1.5), ("tip", 2))
    )
    rig.joint("Revolute", "shoulder", rig.base(), upper, (0, 0, 0), Z)
    rig.joint("Revolute", "elbow", upper, lower, (1, 0, 0), Z)
    rig.joint("Fixed", "wrist", lower, tip, (2, 0, 0))
    physx = rig.simulate()
    put(physx, "DOF_POSITION", [np.pi / 2, 0])
    put(physx, "DOF_VELOCITY", [1, 0])
    np.testing.assert_allclose(get(physx, "LINK_POSE")[-1, :3], [0, 2, 0], atol=1e-6)
    np.testing.assert_allclose(get(physx, "LINK_VELOCITY")[-1], [-2, 0, 0, 0, 0, 1], atol=1e-6)
    np.testing.assert_allclose(get(physx, "JACOBIAN")[-6:].T, [[-2, 0, 0, 0, 0, 1], [-1, 0, 0, 0, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "drive", "stiffness", "limit"), [("Revolute", "angular", 57.296, 1.5708), ("Prismatic", "linear", 1, 90)]
)
def test_gains_and_limits_are_read_in_radians(kind, drive, stiffness, limit):
    rig = Rig()
    joint = rig.joint(kind, "joint", rig.base(), rig.link("arm", (1, 0, 0), inertia=0.1), (0, 0, 0), stiffness=0)
    author(joint, {f"drive:{drive}:physics:stiffness": 1.0, "physics:lowerLimit": -90.0, "physics:upperLimit": 90.0})
    physx = rig.simulate()
    np.testing.assert_allclose(get(physx, "DOF_STIFFNESS"), [stiffness], rtol=1e-5)
    np.testing.assert_allclose(get(physx, "DOF_LIMIT"), [[-limit, limit]], rtol=1e-5)


def test_a_drive_sags_by_its_load_over_its_stiffness_and_reports_its_torque():
    physx = level_arm(stiffness=100, damping=10)
    physx.step_n_sync(180, DT)
    sag = get(physx, "DOF_POSITION")[0]
    assert sag == pytest.approx(0.04899, abs=1e-5)
    assert abs(get(physx, "DOF_VELOCITY")[0]) < 1e-3
    for name in ("DOF_DRIVE_FORCE", "DOF_PROJECTED_JOINT_FORCE"):
        assert get(physx, name)[0] == pytest.approx(-4.899, abs=1e-3)
    base, arm = get(physx, "LINK_INCOMING_JOINT_FORCE")
    assert not base.any()
    np.testing.assert_allclose(arm, [0, G * np.sin(sag), G * np.cos(sag), -4.899, 0, 0], atol=1e-3)


@pytest.mark.parametrize("stiffness", [100, 1e9])
def test_a_drive_never_exceeds_its_effort_limit(stiffness):
    physx, spins = level_arm(stiffness=stiffness, damping=stiffness / 10, effort=2.0), [0.0]
    torques, angles = [], [0.0]
    for _ in range(180):
        physx.step(DT)
        torques.append(get(physx, "DOF_DRIVE_FORCE")[0])
        spins.append(get(physx, "DOF_VELOCITY")[0])
        angles.append(get(physx, "DOF_POSITION")[0])
    assert np.abs(torques).max() <= 2
    # The motion must show the torque that was reported.
    weight = 0.5 * G * np.cos(np.convolve(angles, [0.5, 0.5], "valid"))
    np.testing.assert_allclose(0.26 * np.diff(spins) / DT - weight, torques, atol=0.03)


@pytest.mark.parametrize(("torque", "acceleration"), [(0.3, 0), (1.05, 10)])
def test_a_joint_sticks_below_its_static_friction_and_slips_against_its_dynamic_friction(torque, acceleration):
    rig = Rig()
    rig.joint(
        "Revolute",
        "joint",
        rig.base(),
        rig.link("wheel", (0, 0, 0), inertia=0.1),
        (0, 0, 0),
        Z,
        attributes=friction(0.5, 0.05),
    )
    physx = rig.simulate()
    put(physx, "DOF_ACTUATION_FORCE", torque)
    physx.step_n_sync(60, DT)
    assert get(physx, "DOF_VELOCITY")[0] == pytest.approx(acceleration, rel=1e-4, abs=1e-7)


def pinch(force, by_drives):
    """A 45 g capsule between two pads."""
    rig = Rig(friction=0.7)
    base = rig.base((0, 0, 0.2))
    for name, side in (("left", 1), ("right", -1)):
        pad = rig.link(name, (0, 0.015 * side, 0), box(0.02, 0.005, 0.02), mass=0.05)
        drive = {"stiffness": 1e5, "damping": 1e3, "target": 0.02, "effort": force} if by_drives else {}
        rig.joint("Prismatic", f"{name}_slide", base, pad, (0, 0, 0), -side * Y, **drive)
    rig.body("capsule", capsule(0.01, 0.03), mass=0.045)
    physx = rig.simulate()
    put(physx, "DOF_ACTUATION_FORCE", 0 if by_drives else force)
    return physx


@pytest.mark.parametrize("by_drives", [False, True])
def test_a_grasp_does_not_creep(by_drives):
    physx = pinch(12.0, by_drives)
    physx.step_n_sync(30, DT)
    start = read(physx, "POSE", "/**/capsule")[0, :3]
    physx.step_n_sync(3600, DT)
    assert np.abs(start).max() < 2e-4
    # Along y nothing holds the three together in place.
    assert np.linalg.norm((read(physx, "POSE", "/**/capsule")[0, :3] - start)[::2]) < 1e-5


@pytest.mark.parametrize(("force", "holds"), [(0.30, False), (0.33, True)])
def test_a_grasp_slips_outside_the_friction_cone(force, holds):
    physx = pinch(force, by_drives=False)
    physx.step_n_sync(60, DT)
    assert (read(physx, "POSE", "/**/capsule")[0, 2] > -0.002) == holds


def fingers(**drive):
    rig = Rig(**WEIGHTLESS)
    base, joints = rig.base(), []
    for name, y in (("leader", 0.1), ("follower", -0.1)):
        finger = rig.link(f"{name}_finger", (0.05, y, 0), sphere(0.01), mass=0.02)
        joints.append(rig.joint("Revolute", name, base, finger, (0, y, 0), Z, **(drive if y > 0 else {})))
    mimic(joints[1], joints[0], -1)
    return rig


def test_a_loaded_mimic_keeps_its_ratio_and_passes_its_load_on():
    physx = fingers(stiffness=5, damping=0.1).simulate()
    put(physx, "DOF_ACTUATION_FORCE", [0, 1])
    angles = history(physx, 60, "DOF_POSITION")
    assert np.abs(angles.sum(axis=1)).max() < 1e-5
    np.testing.assert_allclose(angles[-1], [-0.2, 0.2], atol=1e-4)


@pytest.mark.parametrize("side", [1, -1])
def test_blocking_one_finger_stops_both(side):
    rig = fingers(damping=1.0, speed=1.0, effort=1.0)
    rig.collider("wall", box(0.1, 0.01, 0.1), (0.05, side * (0.12 + 0.05 * np.sin(0.5)), 0))
    physx = rig.simulate()
    angles = history(physx, 120, "DOF_POSITION")
    assert np.abs(angles.sum(axis=1)).max() < 1e-3
    np.testing.assert_allclose(angles[-1], [0.5, -0.5], atol=0.003)
    assert np.abs(get(physx, "DOF_VELOCITY")).max() < 1e-3


@pytest.mark.parametrize("drive", [{}, {"stiffness": 200, "damping": 20}], ids=["swinging", "held"])
@pytest.mark.parametrize("kind", ["Revolute", "Spherical"])
def test_a_loaded_parallelogram_stays_closed(kind, drive):
    rig, down = Rig(), np.array([0.4, 0, -0.3])
    base = rig.base()
    near, far = (
        rig.link(name, 0.5 * down + (x, 0, 0), inertia=0.01, mass=0.5) for name, x in (("near", 0), ("far", 0.3))
    )
    bar = rig.link("bar", down + 0.15 * X, inertia=0.1, mass=10.0)
    rig.joint("Revolute", "near_top", base, near, (0, 0, 0), Y, **drive)
    rig.joint("Revolute", "far_top", base, far, 0.3 * X, Y)
    rig.joint("Revolute", "near_end", near, bar, down, Y)
    rig.joint(kind, "far_end", far, bar, down + 0.3 * X, Y, attributes=LOOP)
    physx = rig.simulate()
    pose, names = history(physx, 300, "LINK_POSE"), bind_robots(physx, "LINK_POSE").body_names
    ends = [pose[:, names.index(name)] for name in ("far", "bar")]
    far_end, bar_end = (
        p[:, :3] + Rotation.from_quat(p[:, 3:]).apply(arm) for p, arm in zip(ends, (0.5 * down, 0.15 * X), strict=True)
    )
    assert np.linalg.norm(far_end - bar_end, axis=1).max() < 1e-4
    assert drive or ends[1][-120:, 2].max() == pytest.approx(-0.3, abs=0.005)


@pytest.mark.parametrize("wall_speed", [0, 5])
@pytest.mark.parametrize("mount", ["slide", "floating"])
def test_a_fast_link_leaves_a_thin_wall_at_e_times_its_relative_speed(mount, wall_speed):
    rig = Rig(restitution=0.8, **WEIGHTLESS)
    author(rig.physics, {"physxScene:enableCCD": True})
    ball = rig.link("ball", (0, 0, 0), sphere(0.02), attributes={"physxRigidBody:enableCCD": True})
    if mount == "slide":
        rig.joint("Prismatic", "rail", rig.base((0, 0, 1)), ball, (0, 0, 0))
    else:
        rig.joint("Revolute", "hub", ball, rig.link("rotor", (0, 0, 0), inertia=1e-4), (0, 0, 0))
    rig.body("wall", box(0.0025, 1, 1), (2, 0, 0), kinematic=True)
    physx = rig.simulate()
    put(physx, *(("DOF_VELOCITY", 50) if mount == "slide" else ("ROOT_VELOCITY", [50, 0, 0, 0, 0, 0])))
    for step in range(1, 7):
        bind(physx, "POSE", "/**/wall").write(np.array([[2 - wall_speed * step * DT, 0, 0, 0, 0, 0, 1]]))
        physx.step(DT)
    assert read(physx, "VELOCITY", "/**/ball")[0, 0] + wall_speed == pytest.approx(-0.8 * (50 + wall_speed), rel=0.01)


@pytest.mark.parametrize("effort", [np.inf, 500.0])
def test_the_stiffest_drives_hold_a_long_arm_at_60_hz(effort):
    rig = Rig()
    above = rig.base()
    for index in range(12):
        link = rig.link(f"link_{index}", (0.2 * index + 0.1, 0, 0), inertia=0.003)
        rig.joint(
            "Revolute",
            f"joint_{index}",
            above,
            link,
            (0.2 * index, 0, 0),
            (Y, Z)[index % 2],
            stiffness=1e10,
            damping=1e8,
            effort=effort,
        )
        above = link
    physx = rig.simulate()
    targets = 0.02 * np.sin(np.arange(12))
    put(physx, "DOF_POSITION_TARGET", targets)
    physx.step_n_sync(180, DT)
    np.testing.assert_allclose(get(physx, "DOF_POSITION"), targets, atol=1e-5)
    np.testing.assert_allclose(get(physx, "DOF_DRIVE_FORCE"), get(physx, "GRAVITY_FORCE"), atol=0.05)


def test_a_hinge_without_limits_turns_for_ever():
    rig = Rig(**WEIGHTLESS)
    rig.joint("Revolute", "hub", rig.base(), rig.link("rim", (1, 0, 0), inertia=0.1), (0, 0, 0), Z)
    physx = rig.simulate()
    put(physx, "DOF_POSITION", 1e6)
    put(physx, "DOF_VELOCITY", 0.5)
    physx.step_n_sync(1200, DT)
    assert get(physx, "DOF_POSITION")[0] == 1e6 + 10
    np.testing.assert_allclose(get(physx, "LINK_POSE")[1, :2], [np.cos(1e6 + 10), np.sin(1e6 + 10)], atol=1e-4)


def test_a_thrown_robot_follows_a_parabola():
    rig = Rig()
    rig.joint(
        "Revolute",
        "hip",
        rig.link("torso", (0, 0, 0), inertia=0.1),
        rig.link("leg", (0.3, 0, 0), inertia=0.1),
        (0.1, 0, 0),
        Y,
    )
    physx = rig.simulate()
    put(physx, "ROOT_VELOCITY", [1, 0, 5, 0, 0, 0])
    physx.step_n_sync(60, DT)
    np.testing.assert_allclose(get(physx, "MASS_CENTER_WORLD"), [1.15, 0, 5 - G / 2], atol=1e-4)


@pytest.mark.parametrize("self_collision", [False, True])
def test_links_collide_with_each_other_only_with_self_collision(self_collision):
    rig = Rig(self_collision=self_collision, **WEIGHTLESS)
    palm = rig.link("palm", (0, 0, 0), inertia=0.01)
    for name, side in (("left", 1), ("right", -1)):
        finger = rig.link(name, (0.1, 0.05 * side, 0), sphere(0.02), mass=0.1)
        rig.joint(
            "Prismatic", f"{name}_slide", palm, finger, (0, 0, 0), -side * Y, stiffness=100, damping=10, target=0.05
        )
    physx = rig.simulate()
    physx.step_n_sync(120, DT)
    np.testing.assert_allclose(get(physx, "DOF_POSITION"), 0.03 if self_collision else 0.05, atol=2e-4)
    np.testing.assert_allclose(get(physx, "ROOT_VELOCITY"), 0, atol=1e-4)


def test_joint_forces_carry_the_ground_and_the_load():
    """A foot on the ground, a body on a sprung leg, and a free box on the body."""
    rig = Rig(ground=True)
    body, foot = rig.link("body", (0, 0, 0.5), box(0.1), mass=5.0), rig.link("foot", (0, 0, 0.02), box(0.2, 0.2, 0.02))
    rig.joint("Prismatic", "leg", body, foot, (0, 0, 0.02), Z, stiffness=2000, damping=200)
    rig.body("load", box(0.05), (0, 0, 0.65), mass=2.0)
    physx = rig.simulate()
    physx.step_n_sync(180, DT)
    assert get(physx, "DOF_POSITION")[0] == pytest.approx(7 * G / 2000, rel=1e-3)
    np.testing.assert_allclose(
        get(physx, "LINK_INCOMING_JOINT_FORCE"), [np.zeros(6), [-7 * G, 0, 0, 0, 0, 0]], atol=0.02
    )


def test_a_swinging_pendulum_pulls_on_its_joint():
    physx = level_arm()
    for _ in range(60):
        before = get(physx, "DOF_POSITION")[0]
        physx.step(DT)
        angle = (before + get(physx, "DOF_POSITION")[0]) / 2
        tension = G * np.sin(angle) * (1 + 2 * 0.25 / 0.26)
        force = get(physx, "LINK_INCOMING_JOINT_FORCE")[1]
        np.testing.assert_allclose(force[:4], [0, tension, G * np.cos(angle) * 0.01 / 0.26, 0], atol=0.2)


def test_two_robots_and_a_ball_share_their_momentum():
    rig = Rig(restitution=1.0, friction=0.0, **WEIGHTLESS)
    for name, x in (("first", 0), ("second", 1)):
        hull, keel = rig.link(name, (x, 0, 0), sphere(0.1)), rig.link(f"{name}_keel", (x, 0, 0), inertia=0.01)
        rig.joint("Revolute", f"{name}_hub", hull, keel, (x, 0, 0))
    rig.body("ball", sphere(0.1), (-1, 0, 0), mass=2.0, velocity=(3, 0, 0))
    physx = rig.simulate()
    physx.step_n_sync(60, DT)
    np.testing.assert_allclose(read(physx, "VELOCITY")[:, 0], [0, 0, 3, 3, 0], atol=0.01)


def test_a_cart_rolls_on_driven_wheels():
    rig = Rig(ground=True, friction=1.0)
    chassis = rig.link("chassis", (0, 0, 0.1), inertia=0.3, mass=10.0)
    for index, (x, y) in enumerate([(0.3, 0.2), (0.3, -0.2), (-0.3, 0.2), (-0.3, -0.2)]):
        wheel = rig.link(f"wheel_{index}", (x, y, 0.1), sphere(0.1), mass=0.5)
        rig.joint("Revolute", f"axle_{index}", chassis, wheel, (x, y, 0.1), Y, damping=5.0, speed=50.0, effort=2.0)
    physx = rig.simulate()
    speeds = history(physx, 180, "ROOT_VELOCITY")
    assert speeds[29, 0] == pytest.approx(0.5 * 4 * 2 / 0.1 / (12 + 4 * 0.2), rel=0.01)
    np.testing.assert_allclose(speeds[-1], [5, 0, 0, 0, 0, 0], atol=0.01)
    assert get(physx, "ROOT_POSE")[2] == pytest.approx(0.1, abs=0.002)
