"""Joints against closed forms. Each law holds inside an articulation and outside one."""

import numpy as np
import pytest
from pxr import UsdPhysics
from scipy.spatial.transform import Rotation
from scipy.special import ellipk

from tests.robots import Rig, X, Y, Z, friction
from tests.scenes import G, author, bind, box, read, sphere, trajectory

DT = 1 / 60
WEIGHTLESS = {"gravity": (0, 0, 0)}


@pytest.fixture(params=[True, False], ids=["articulation", "free_bodies"])
def articulated(request):
    return request.param


def path_of(physx, steps, dt=DT):
    return trajectory(physx, steps, dt, "/**/bob")[:, 0].astype(float)


def twist_with(physx, torque):
    wrench = bind(physx, "WRENCH", "/**/bob")
    wrench.write(np.array([[0, 0, 0, *torque, 0, 0, 0]], float))


RETAINED = {"physxRigidBody:retainAccelerations": True}


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("kind", ["Revolute", "Spherical"])
def test_a_pendulum_has_its_period_and_keeps_its_energy(articulated, kind, flipped):
    rig = Rig(articulated)
    bob = rig.link("bob", (0.5, 0, 0), inertia=0.01)
    rig.joint(kind, "pivot", *((bob, None) if flipped else (None, bob)), (0, 0, 0), Y)
    path = path_of(rig.simulate(), 600)
    x = path[:, 0]
    crossing = np.flatnonzero((x[:-1] > 0) & (x[1:] <= 0))
    times = (crossing + x[crossing] / (x[crossing] - x[crossing + 1])) * DT
    assert np.diff(times).mean() == pytest.approx(4 * np.sqrt(0.26 / (0.5 * G)) * ellipk(0.5), rel=0.005)
    assert path[-120:, 2].max() == pytest.approx(0, abs=0.001)
    np.testing.assert_allclose(np.linalg.norm(path[:, :3], axis=1), 0.5, atol=1e-4)


@pytest.mark.parametrize(("length", "dt"), [(0.1, DT), (0.1, 1 / 240), (0.03, DT), (1.0, 1 / 30)])
def test_a_pendulum_of_any_length_keeps_its_energy_throughout(articulated, length, dt):
    rig, inertia = Rig(articulated), 0.04 * length**2
    rig.joint("Spherical", "pivot", None, rig.link("bob", (length, 0, 0), inertia=inertia), (0, 0, 0))
    path = path_of(rig.simulate(), round(10 / dt), dt)
    energy = 0.5 * (path[:, 7:10] ** 2).sum(axis=1) + 0.5 * inertia * (path[:, 10:] ** 2).sum(axis=1) + G * path[:, 2]
    assert np.abs(energy).max() < 0.005 * G * length


@pytest.mark.parametrize(
    ("arm", "moments", "spin", "dt"),
    [(0.1, (5e-3, 2.5e-3, 2.5e-3), 90, DT), (0.05, (1e-3, 6e-4, 6e-4), 90, 1 / 240), (0.1, (5e-3, 4e-3, 4e-3), 30, DT)],
)
def test_a_level_top_precesses_at_its_torque_over_its_momentum(arm, moments, spin, dt):
    rig, rate = Rig(articulated=False), G * arm / (moments[0] * spin)
    top = rig.link("bob", (arm, 0, 0), inertia=moments, spin=(spin, 0, rate), velocity=(0, rate * arm, 0))
    rig.joint("Spherical", "pivot", None, top, (0, 0, 0))
    path = path_of(rig.simulate(), round(5 / dt), dt)
    assert np.abs(path[:, 2]).max() < arm * np.radians(0.5)
    assert np.unwrap(np.arctan2(path[:, 1], path[:, 0]))[-1] == pytest.approx(5 * rate, rel=0.005)


def test_a_slider_runs_down_its_rail_to_its_limit(articulated):
    rig, rail = Rig(articulated), np.array([0.8, 0, -0.6])
    rig.joint("Prismatic", "rail", None, rig.link("bob", (0, 0, 0), inertia=0.01), (0, 0.2, 0), rail, (-1, 2))
    path = path_of(rig.simulate(), 120)
    np.testing.assert_allclose(path[29, 7:10], 0.5 * 0.6 * G * rail, atol=2e-3)
    np.testing.assert_allclose(path[-1], [*(2 * rail), 0, 0, 0, 1, *np.zeros(6)], atol=5e-4)
    assert (path[:, :3] @ rail).max() < 2 + 2e-4


def test_a_drive_sags_under_its_load(articulated):
    rig = Rig(articulated)
    rig.joint(
        "Revolute", "pivot", None, rig.link("bob", (0.5, 0, 0), inertia=0.01), (0, 0, 0), Y, stiffness=100, damping=10
    )
    last = path_of(rig.simulate(), 180)[-1]
    assert 2 * np.arcsin(last[4]) == pytest.approx(0.04899, abs=5e-5)
    assert abs(last[11]) < 1e-3


@pytest.mark.parametrize("inertia", [1e-4, 10.0])
def test_an_acceleration_drive_does_not_depend_on_inertia(articulated, inertia):
    rig, kind = Rig(articulated, **WEIGHTLESS), {"drive:angular:physics:type": "acceleration"}
    bob = rig.link("bob", (0, 0, 0), inertia=inertia)
    rig.joint("Revolute", "pivot", None, bob, (0, 0, 0), Z, attributes=kind, stiffness=25, damping=10, target=1.0)
    time, path = DT * np.arange(1, 61), path_of(rig.simulate(), 60)
    np.testing.assert_allclose(2 * np.arcsin(path[:, 5]), 1 - (1 + 5 * time) * np.exp(-5 * time), atol=0.006)


def test_a_drive_at_its_effort_limit_accelerates_evenly_with_its_armature(articulated):
    rig, armature = Rig(articulated, **WEIGHTLESS), {"physxJoint:armature": 0.3}
    bob = rig.link("bob", (0, 0, 0), inertia=0.1)
    rig.joint("Revolute", "pivot", None, bob, (0, 0, 0), Z, attributes=armature, damping=1e6, speed=4.0, effort=2.0)
    spin = path_of(rig.simulate(), 90)[:, 12]
    np.testing.assert_allclose(spin, np.minimum(2 / 0.4 * DT * np.arange(1, 91), 4), atol=1e-3)


@pytest.mark.parametrize(("torque", "acceleration"), [(0.3, 0), (0.49, 0), (1.05, 10), (-0.55, -5)])
def test_a_joint_sticks_below_its_static_effort_and_slips_against_its_dynamic_one(articulated, torque, acceleration):
    rig = Rig(articulated, **WEIGHTLESS)
    bob = rig.link("bob", (0, 0, 0), inertia=0.1, attributes=RETAINED)
    rig.joint("Revolute", "pivot", None, bob, (0, 0, 0), Z, attributes=friction(0.5, 0.05))
    physx = rig.simulate()
    twist_with(physx, torque * Z)
    last = path_of(physx, 60)[-1]
    assert last[12] == pytest.approx(acceleration, abs=1e-6, rel=1e-4)
    assert acceleration or abs(last[5]) < 1e-6


@pytest.mark.parametrize(
    ("attributes", "speed"), [(friction(0, 0, 0.5), 4.0), ({"physxJoint:maxJointVelocity": np.degrees(3.0)}, 3.0)]
)
def test_viscous_friction_and_a_speed_limit_set_a_top_speed(articulated, attributes, speed):
    rig = Rig(articulated, **WEIGHTLESS)
    bob = rig.link("bob", (0, 0, 0), inertia=0.05, attributes=RETAINED)
    rig.joint("Revolute", "pivot", None, bob, (0, 0, 0), Z, attributes=attributes)
    physx = rig.simulate()
    twist_with(physx, 2 * Z)
    assert path_of(physx, 90)[-1, 12] == pytest.approx(speed, rel=1e-4)


def test_a_drive_winds_a_hinge_through_several_turns(articulated):
    rig = Rig(articulated, **WEIGHTLESS)
    rig.joint(
        "Revolute",
        "pivot",
        None,
        rig.link("bob", (0.2, 0, 0), inertia=0.01),
        (0, 0, 0),
        Z,
        stiffness=1,
        damping=0.5,
        target=20.0,
    )
    path = path_of(rig.simulate(), 300)
    assert np.unwrap(np.arctan2(path[:, 1], path[:, 0]))[-1] == pytest.approx(20, abs=0.01)


def test_a_cone_limit_bounds_the_swing(articulated):
    rig, cone = Rig(articulated), {"physics:coneAngle0Limit": 30.0, "physics:coneAngle1Limit": 30.0}
    rig.joint("Spherical", "pivot", None, rig.link("bob", (0.5, 0, 0), inertia=0.01), (0, 0, 0), X, attributes=cone)
    path = path_of(rig.simulate(), 90)
    assert np.degrees(np.arccos(path[:, 0] / np.linalg.norm(path[:, :3], axis=1))).max() < 30.2
    np.testing.assert_allclose(path[-1, :3], [0.5 * np.cos(np.pi / 6), 0, -0.25], atol=5e-4)


def test_a_d6_moves_only_along_its_free_axes(articulated):
    rig = Rig(articulated, gravity=(1, 2, 3))
    bob = rig.link("bob", (0, 0, 0), inertia=0.01, attributes=RETAINED)
    joint = rig.joint("", "d6", None, bob, (0, 0, 0))
    for axis, (low, high) in {
        "transX": (1, -1),
        "transZ": (-1, 0.5),
        "rotX": (1, -1),
        "rotZ": (1, -1),
        "rotY": (-20, 100),
    }.items():
        UsdPhysics.LimitAPI.Apply(joint, axis)
        author(joint, {f"limit:{axis}:physics:low": float(low), f"limit:{axis}:physics:high": float(high)})
    physx = rig.simulate()
    twist_with(physx, (0.1, 0.1, 0.1))
    last = path_of(physx, 60)[-1]
    np.testing.assert_allclose(last[[0, 2, 7, 8, 9]], [0, 0.5, 0, 2, 0], atol=2e-4)
    np.testing.assert_allclose(Rotation.from_quat(last[3:7]).as_rotvec(degrees=True), [0, 100, 0], atol=0.05)


def test_a_rope_lets_a_body_fall_until_it_is_taut():
    rig, lengths = Rig(False), {"physics:minDistance": 0.0, "physics:maxDistance": 1.0}
    rig.joint("Distance", "rope", None, rig.link("bob", (0, 0, 0), inertia=0.01), (0, 0, 0), attributes=lengths)
    path = path_of(rig.simulate(), 90)
    assert path[19, 9] == pytest.approx(-G / 3, rel=1e-4)
    assert path[:, 2].min() > -1.001
    np.testing.assert_allclose(path[-1, [2, 9]], [-1, 0], atol=1e-4)


def test_a_rod_keeps_a_body_circling_at_its_speed():
    rig, lengths = Rig(False, **WEIGHTLESS), {"physics:minDistance": 1.0, "physics:maxDistance": 1.0}
    joint = rig.joint(
        "Distance",
        "rod",
        None,
        rig.link("bob", (1, 0, 0), inertia=0.01, velocity=(0, 5, 0)),
        (1, 0, 0),
        attributes=lengths,
    )
    joint.GetAttribute("physics:localPos0").Set((0, 0, 0))
    path = path_of(rig.simulate(), 300)
    np.testing.assert_allclose(np.linalg.norm(path[:, :3], axis=1), 1, atol=2e-4)
    np.testing.assert_allclose(np.linalg.norm(path[:, 7:10], axis=1), 5, rtol=0.005)


@pytest.mark.parametrize(("name", "load"), [("Force", G), ("Torque", 0.5 * G)])
@pytest.mark.parametrize("share", [0.9, 1.5])
def test_a_joint_breaks_past_its_limit_and_a_reset_restores_it(name, load, share):
    rig = Rig(False)
    rig.joint(
        "Fixed",
        "glue",
        None,
        rig.link("bob", (0.5, 0, 0), inertia=0.01),
        (0, 0, 0),
        attributes={f"physics:break{name}": share * load},
    )
    physx = rig.simulate()
    first = path_of(physx, 60)
    assert (first[-1, 2] < -4) if share < 1 else (first[-1, 2] > -1e-3)
    physx.reset_worlds([0])
    np.testing.assert_array_equal(path_of(physx, 60), first)


@pytest.mark.parametrize("collides", [False, True])
def test_jointed_bodies_touch_only_if_their_joint_says_so(articulated, collides):
    rig = Rig(articulated, self_collision=True)
    base, bob = rig.base(shape=box(0.1)), rig.link("bob", (0, 0, 0.3), sphere(0.1))
    rig.joint("Prismatic", "rail", base, bob, (0, 0, 0.3), Z, (-0.5, 0), {"physics:collisionEnabled": collides})
    assert path_of(rig.simulate(), 60)[-1, 2] == pytest.approx(0.2 if collides else -0.2, abs=5e-4)


@pytest.mark.parametrize("shared", [False, True])
def test_a_kinematic_body_carries_what_is_jointed_to_it(articulated, shared):
    rig = Rig(articulated)
    hook = rig.body("/World/hook" if shared else "hook", None, kinematic=True)
    rig.joint("Fixed", "glue", hook, rig.link("bob", (0.3, 0, 0), inertia=0.01), (0.1, 0, 0))
    physx = rig.simulate(worlds=2)
    target = bind(physx, "POSE", "/**/hook")
    for time in DT * np.arange(1, 61):
        target.write(np.tile([0, 0, time, 0, 0, np.sin(time), np.cos(time)], (target.count, 1)))
        physx.step(DT)
    np.testing.assert_allclose(
        read(physx, "POSE", "/**/bob")[:, :3], 2 * [[0.3 * np.cos(2), 0.3 * np.sin(2), 1]], atol=2e-4
    )


def test_a_chain_holds_a_heavy_weight(articulated):
    rig, above = Rig(articulated), None
    for index in range(10):
        name, mass = ("bob", 10.0) if index == 9 else (f"link_{index}", 0.1)
        link = rig.link(name, (0.1 * index + 0.05, 0, 0), inertia=mass * 1e-3, mass=mass)
        rig.joint("Revolute", f"joint_{index}", above, link, (0.1 * index, 0, 0), Y)
        above = link
    path = path_of(rig.simulate(), 240)
    assert np.linalg.norm(path[:, :3], axis=1).max() < 0.95 * 1.01
    assert path[:, 2].max() < 0.02
