"""Chains in which many limits, drives and contacts are active at once."""

import numpy as np
import pytest

from ovphysx.model.buffers import robots as robot_buffers
from tests.robots import Rig, Y, Z, friction, get, mimic, put, snake
from tests.scenes import G, bind, box, capsule, read, sphere, trajectory

DT = 1 / 60
LENGTH = 0.3
SAG = 1.1 * 0.003 * 0.02  # preload stops a link of radius 0.02 at 0.3 % of that, here with a tenth to spare


def chain(links, **settings):
    """Level, of 1 kg links. Returns the rig and its joints."""
    rig, joints = Rig(), []
    above = rig.base()
    for index in range(links):
        link = rig.link(f"link_{index}", ((index + 0.5) * LENGTH, 0, 0), inertia=0.01)
        joints.append(rig.joint("Revolute", f"joint_{index}", above, link, (index * LENGTH, 0, 0), Y, **settings))
        above = link
    return rig, joints


@pytest.mark.parametrize("drive", [{}, {"stiffness": 1e6, "damping": 1e3, "target": 1.0, "effort": 100.0}])
def test_a_chain_rests_on_its_limits(drive):
    physx = chain(6, limits=(-0.1, 0.1), **drive)[0].simulate()
    physx.step_n_sync(180, DT)
    np.testing.assert_allclose(get(physx, "DOF_POSITION"), 0.1, rtol=1e-6)
    np.testing.assert_allclose(get(physx, "DOF_VELOCITY"), 0, atol=1e-5)
    joints = np.r_[0, np.cumsum(LENGTH * np.cos(0.1 * np.arange(1, 7)))]  # along X, with the tip
    centers = (joints[:-1] + joints[1:]) / 2
    moments = [-G * (centers[index:] - joints[index]).sum() for index in range(6)]
    for name in ("DOF_PROJECTED_JOINT_FORCE", "GRAVITY_FORCE"):
        np.testing.assert_allclose(get(physx, name), moments, atol=1e-4)


@pytest.mark.parametrize("share", [0.995, 1.005])
def test_static_friction_holds_a_chain_only_if_it_exceeds_the_moment_of_its_weight(share):
    physx = chain(7, attributes=friction(share * G * 7 * 3.5 * LENGTH, 1.0))[0].simulate()
    physx.step_n_sync(300, DT)
    turned = np.abs(get(physx, "DOF_POSITION")).max()
    assert turned < 1e-6 if share > 1 else turned > 0.5


def test_a_followers_limit_stops_its_leader():
    rig, (leader, follower) = chain(2)
    mimic(follower, leader, 0.5)
    physx = rig.simulate()
    put(physx, "DOF_LIMIT", [[-np.inf, np.inf], [-0.2, 0.2]])
    physx.step_n_sync(120, DT)
    np.testing.assert_allclose(get(physx, "DOF_POSITION"), [0.4, 0.2], atol=1e-5)
    np.testing.assert_allclose(get(physx, "DOF_VELOCITY"), 0, atol=1e-4)


def test_no_joint_travels_faster_than_its_limit():
    physx, rng = chain(6, stiffness=1e4, damping=100, effort=300)[0].simulate(), np.random.default_rng(0)
    put(physx, "DOF_MAX_VELOCITY", 2.0)
    path = []
    for step in range(120):
        if step % 10 == 0:
            put(physx, "DOF_POSITION_TARGET", rng.uniform(-2, 2, 6))
        physx.step(DT)
        path.append(get(physx, "DOF_POSITION"))
    assert np.abs(np.diff(path, axis=0)).max() / DT == pytest.approx(2, rel=1e-4)


def test_a_double_pendulum_keeps_its_energy():
    physx, energies = chain(2)[0].simulate(), []
    for _ in range(600):
        physx.step(DT)
        speed = get(physx, "DOF_VELOCITY")
        energies.append(0.5 * speed @ get(physx, "MASS_MATRIX") @ speed + 3 * G * get(physx, "MASS_CENTER_WORLD")[2])
        velocity, height = read(physx, "VELOCITY", "/**/link_*"), read(physx, "POSE", "/**/link_*")[:, 2]
        energies.append(0.5 * (velocity**2 @ np.repeat([1, 0.01], 3)).sum() + G * height.sum())  # by authored inertias
    assert np.abs(energies).max() < 0.007 * 2 * G * LENGTH


@pytest.mark.parametrize("articulated", [False, True])
@pytest.mark.parametrize(("links", "dt"), [(20, 1 / 30), (40, 1 / 60)])
def test_a_rope_that_cracks_like_a_whip_gains_no_energy(articulated, links, dt):
    rig, above = Rig(articulated), None
    for index in range(links):
        link = rig.link(f"link_{index}", ((index + 0.5) / links, 0, 0), capsule(0.005, 0.35 / links), mass=0.01)
        rig.joint("Spherical", f"joint_{index}", above, link, (index / links, 0, 0))
        above = link
    physx = rig.simulate()
    if articulated:
        put(physx, "DOF_MAX_VELOCITY", np.inf)
    for step in range(round(2.5 / dt)):
        physx.step(dt)
        energy = (0.5 * read(physx, "VELOCITY")[:, :3] ** 2).sum() + G * read(physx, "POSE")[:, 2].sum()
        assert energy < 0.01 * G * 0.5 * links
        assert step * dt > 0.35 or energy > -0.03 * G * 0.5 * links  # nor does it lose much before it cracks


@pytest.mark.parametrize("articulated", [False, True])
def test_a_ball_joint_that_overshoots_half_a_turn_comes_back(articulated):
    rig = Rig(articulated, gravity=(0, 0, 0))
    gains = {"stiffness": np.radians(100.0), "damping": np.radians(1.0)}
    drives = {f"drive:rot{axis}:physics:{name}": gain for axis in "XYZ" for name, gain in gains.items()}
    locks = {f"limit:trans{axis}:physics:{end}": at for axis in "XYZ" for end, at in (("low", 1.0), ("high", -1.0))}
    settings = drives | locks | {"drive:rotZ:physics:targetPosition": np.degrees(2.5)}
    rig.joint("", "ball", None, rig.link("bob", (0, 0, 0), inertia=0.1), (0, 0, 0), attributes=settings)
    rotation = trajectory(rig.simulate(), 300, DT)[:, 0, 3:7]
    np.testing.assert_allclose(np.abs(rotation[-1]), [0, 0, np.sin(1.25), np.cos(1.25)], atol=1e-5)
    # An implicit spring adds damping of its own, so it overshoots a little less than the exact oscillator.
    ratio = 1.0 / (2 * np.sqrt(100.0 * 0.1))
    exact = 2.5 * (1 + np.exp(-np.pi * ratio / np.sqrt(1 - ratio**2)))
    assert 0.94 * exact < np.unwrap(2 * np.arctan2(rotation[:, 2], rotation[:, 3])).max() < exact


def test_a_press_does_not_crush_a_light_cube_even_when_its_mass_is_written():
    rig = Rig(ground=True)
    rig.joint(
        "Prismatic",
        "ram",
        rig.base((0, 0, 1)),
        rig.link("plate", (0, 0, 0.05), box(0.05, 0.05, 0.01)),
        (0, 0, 0),
        (0, 0, -1),
    )
    rig.body("cube", box(0.02), (0, 0, 0.02), mass=0.05)
    physx = rig.simulate()
    ground = physx.create_contact_binding("/**/cube", "/World/ground")
    put(physx, "DOF_ACTUATION_FORCE", 500)
    physx.step_n_sync(180, DT)
    assert ground.read_force_matrix()[0, 0, 2] == pytest.approx(500 + 1.05 * G, rel=1e-4)
    bind(physx, "MASS", "/**/cube").write(np.array([0.051]))
    for _ in range(10):
        physx.step(DT)
        assert get(physx, "DOF_POSITION")[0] == pytest.approx(0, abs=2 * 0.003 * 0.02)  # 0.3 % at each face


def test_the_ground_carries_a_long_chain_and_what_lies_on_it():
    rig = snake(60, height=0.1)
    rig.body("plank", box(0.15, 0.015, 0.01), (3, 0, 0.2), mass=0.5)
    physx = rig.simulate()
    sensor = physx.create_contact_binding("/**/link_*", "/World/ground")
    physx.step_n_sync(120, DT)
    assert sensor.read_force_matrix()[:, 0, 2].sum() == pytest.approx(6.5 * G, rel=2e-4)
    np.testing.assert_allclose(read(physx, "POSE", "/**/link_*")[:, 2], 0.02, atol=SAG)


@pytest.mark.parametrize("links", [6, 20, 60])
def test_a_chain_that_is_dropped_comes_to_rest(links):
    physx = snake(links, height=0.1).simulate()
    physx.step_n_sync(300, DT)
    path = trajectory(physx, 60, DT)
    assert np.abs(path[..., 7:10]).max() < 1e-4
    np.testing.assert_allclose(path[..., 2], 0.02, atol=SAG)


def test_a_long_chain_slides_as_far_as_its_friction_lets_it():
    physx = snake(60).simulate()
    physx.step_n_sync(10, DT)
    put(physx, "ROOT_VELOCITY", [2, 0, 0, 0, 0, 0])
    physx.step_n_sync(60, DT)
    lag = 2 * (DT / 4) / 2  # semi-implicit Euler brakes before it moves, which costs half a substep's travel
    assert get(physx, "ROOT_POSE")[0] == pytest.approx(2**2 / (2 * 0.5 * G) - lag, rel=0.004)


def test_propagating_impulses_along_a_chain_equals_propagating_each_through_the_base(monkeypatch):
    """With one contact at a time, the order of the contacts makes no difference."""

    def struck():
        rig = snake(40, height=1.0, gravity=(0, 0, 0))
        rig.body("ball", sphere(0.03), (3.1, 0.1, 1.0), mass=0.3, velocity=(0, -2, 0))
        physx = rig.simulate()
        physx.step_n_sync(5, DT)
        return read(physx, "VELOCITY")

    along_chain = struck()
    monkeypatch.setattr(robot_buffers, "_CHAIN_DEPTH", 100)
    assert np.abs(along_chain[:-1, 1]).max() > 0.5
    np.testing.assert_allclose(along_chain, struck(), atol=1e-5)
    np.testing.assert_allclose(np.r_[40 * [0.1], 0.3] @ along_chain[:, :3], [0, 0.3 * -2, 0], atol=1e-5)


@pytest.mark.parametrize("driven", [False, True])
@pytest.mark.parametrize(("body", "foot", "gravity"), [(10, 1, G), (30, 0.1, G), (30, 0.1, 0.5), (100, 0.05, G)])
def test_a_heavy_body_comes_to_rest_on_light_feet(body, foot, driven, gravity):
    """The feet slide, and are held by limits or by drives that could saturate."""
    rig = Rig(ground=True, gravity=(0, 0, -gravity))
    torso = rig.link("torso", (0.02, 0.01, 0.225), box(0.2, 0.1, 0.05), mass=body)
    support = {"stiffness": 1e5, "damping": 3e3, "effort": 5e3} if driven else {"limits": (-0.1, 0)}
    for index, at in enumerate([(x, y, 0.025) for x in (-0.2, 0.2) for y in (-0.1, 0.1)]):
        rig.joint(
            "Prismatic", f"leg_{index}", torso, rig.link(f"foot_{index}", at, sphere(0.02), mass=foot), at, Z, **support
        )
    physx = rig.simulate()
    feet = physx.create_contact_binding("/**/foot_*")
    physx.step_n_sync(2000, 0.005)
    assert feet.read_net_forces()[:, 2].sum() == pytest.approx((body + 4 * foot) * gravity, rel=1e-4)
    assert get(physx, "DOF_POSITION").sum() == pytest.approx(driven * body * gravity / 1e5, rel=1e-4, abs=1e-8)
    for _ in range(50):
        physx.step(0.005)
        np.testing.assert_allclose(read(physx, "VELOCITY"), 0, atol=2e-5)
        np.testing.assert_allclose(read(physx, "POSE", "/**/foot_*")[:, 2], 0.02, atol=SAG)
