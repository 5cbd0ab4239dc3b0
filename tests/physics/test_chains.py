"""Many joints that lean on each other at once."""

import numpy as np
import pytest

from tests.robots import Rig, Y, friction, get, mimic, put
from tests.scenes import G, bind, box, capsule, read

DT = 1 / 60
LENGTH = 0.3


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
    np.testing.assert_allclose(get(physx, "DOF_PROJECTED_JOINT_FORCE"), get(physx, "GRAVITY_FORCE"), atol=1e-3)


def test_static_friction_holds_a_chain():
    physx = chain(7, attributes=friction(1.05 * G * 7 * 3.5 * LENGTH, 1.0))[0].simulate()
    physx.step_n_sync(300, DT)
    np.testing.assert_allclose(get(physx, "DOF_POSITION"), 0, atol=1e-6)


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
    assert np.abs(energies).max() < 0.03 * 2 * G * LENGTH


@pytest.mark.parametrize("articulated", [False, True])
@pytest.mark.parametrize(("links", "dt"), [(20, 1 / 30), (40, 1 / 60)])
def test_a_rope_that_cracks_like_a_whip_gains_no_energy(articulated, links, dt):
    rig, above = Rig(articulated), None
    for index in range(links):
        link = rig.link(f"link_{index}", ((index + 0.5) / links, 0, 0), capsule(0.005, 0.35 / links), mass=0.01)
        rig.joint("Spherical", f"joint_{index}", above, link, (index / links, 0, 0))
        above = link
    physx = rig.simulate()
    for _ in range(round(2.5 / dt)):
        physx.step(dt)
        energy = (0.5 * read(physx, "VELOCITY")[:, :3] ** 2).sum() + G * read(physx, "POSE")[:, 2].sum()
        assert energy < 0.1 * G * 0.5 * links


@pytest.mark.parametrize("articulated", [False, True])
def test_a_ball_joint_that_overshoots_half_a_turn_comes_back(articulated):
    rig = Rig(articulated, gravity=(0, 0, 0))
    gains = {"stiffness": np.radians(100.0), "damping": np.radians(1.0)}
    drives = {f"drive:rot{axis}:physics:{name}": gain for axis in "XYZ" for name, gain in gains.items()}
    locks = {f"limit:trans{axis}:physics:{end}": at for axis in "XYZ" for end, at in (("low", 1.0), ("high", -1.0))}
    settings = drives | locks | {"drive:rotZ:physics:targetPosition": np.degrees(2.5)}
    rig.joint("", "ball", None, rig.link("bob", (0, 0, 0), inertia=0.1), (0, 0, 0), attributes=settings)
    physx = rig.simulate()
    physx.step_n_sync(300, DT)
    np.testing.assert_allclose(np.abs(read(physx, "POSE")[0, 3:]), [0, 0, np.sin(1.25), np.cos(1.25)], atol=1e-3)


def test_a_press_does_not_squash_something_light_nor_lose_it_to_a_write():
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
    put(physx, "DOF_ACTUATION_FORCE", 500)
    physx.step_n_sync(180, DT)
    bind(physx, "MASS", "/**/cube").write(np.array([0.051]))
    for _ in range(10):
        physx.step(DT)
        assert get(physx, "DOF_POSITION")[0] == pytest.approx(0, abs=2e-4)
