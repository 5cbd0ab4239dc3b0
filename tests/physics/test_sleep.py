"""Sleeping. A sleeping body has no velocity at all, and keeps every bit of its pose."""

import numpy as np
import pytest

from tests.scenes import DT, G, Scene, author, bind, box, sphere, state, trajectory

SLEEPY = {"physxRigidBody:sleepThreshold": 5e-5}


def towers(support=None, height=3):
    """Two towers, far apart. The first stands on a kinematic support, if its path is given."""
    scene = Scene()
    for x in (0, 2):
        base = 0.2 * (x == 0 and support is not None)
        for level in range(height):
            scene.body(f"cube_{x}_{level}", box(0.05), (x, 0, base + 0.05 + 0.1 * level), attributes=SLEEPY)
    if support:
        scene.body(support, box(0.5, 0.5, 0.1), (0, 0, 0.1), kinematic=True)
    return scene


def asleep(physx):
    """For each cube, after one more step."""
    physx.step(DT)
    return ~state(physx, "/**/cube_*")[:, 7:].any(axis=1) & ~_awake_flags(physx)


def _awake_flags(physx):
    from ovphysx.tensors.flags import BodyFlag

    engine = physx._core.engine
    cubes = ["cube_" in path for path in engine.layout.paths]
    return (engine.storage.download("body_flags") & BodyFlag.ASLEEP == 0)[cubes]


def rested(scene, worlds=1):
    physx = scene.simulate(worlds)
    physx.step_n_sync(240, DT)
    assert asleep(physx).all()
    return physx


def test_bodies_at_rest_fall_asleep_and_keep_their_bits():
    physx = rested(towers())
    before = state(physx)
    assert (trajectory(physx, 20) == before).all()


@pytest.mark.parametrize(("speed", "sleeps"), [(0.009, True), (0.011, False)])
def test_the_threshold_is_kinetic_energy_over_mass(speed, sleeps):
    scene = Scene(friction=0.0)
    scene.body("cube_0", box(0.05), (0, 0, 0.05), velocity=(speed, 0, 0), mass=7, attributes=SLEEPY)
    path = trajectory(scene.simulate(), 90)[:, 0]
    assert path[45, 7] == pytest.approx(speed, rel=1e-5)
    assert (path[-1, 7] == 0) == sleeps


def test_one_moving_body_keeps_its_island_awake():
    scene = towers()
    scene.body("top", sphere(0.05), (0, 0, 0.35), spin=(0, 0, 5), attributes=SLEEPY)
    physx = scene.simulate()
    physx.step_n_sync(240, DT)
    assert asleep(physx).tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize(
    ("tensor", "value"), [("VELOCITY", [0.01] * 6), ("FORCE", [1, 0, 0]), ("MASS", 2), ("POSE", [0, 0, 5, 0, 0, 0, 1])]
)
@pytest.mark.parametrize("level", [0, 2])
def test_a_write_wakes_the_whole_island_and_no_other(level, tensor, value):
    physx = rested(towers(), 2)
    bind(physx, tensor, f"/World/envs/env_1/cube_0_{level}").write([value])
    assert asleep(physx).tolist() == [True] * 6 + [False] * 3 + [True] * 3


def test_writing_what_is_there_wakes_nothing():
    physx = rested(towers())
    for tensor in ("POSE", "VELOCITY", "MASS", "SHAPE_SCALE", "SURFACE_VELOCITY"):
        bind(physx, tensor).write(bind(physx, tensor).read())
    bind(physx, "FORCE").write(np.zeros((6, 3)))
    assert asleep(physx).all()


@pytest.mark.parametrize("support", ["support", "/World/support"], ids=["own", "shared"])
@pytest.mark.parametrize(
    ("tensor", "value"), [("POSE", [0, 0, -9, 0, 0, 0, 1]), ("DISABLE_SIMULATION", 1), ("SHAPE_SCALE", [[0.1] * 3])]
)
def test_a_lost_support_drops_its_load_at_once(tensor, value, support):
    physx = rested(towers(support))
    bind(physx, tensor, "/**/support").write([value])
    falling = trajectory(physx, 6)[-1, :6, 9]
    assert falling[:3].mean() == pytest.approx(-6 * G * DT, abs=0.02)
    assert not falling[3:].any()


def test_removing_a_support_wakes_its_load():
    table = Scene(ground=False)
    table.collider("/table", box(0.5), (0, 0, 0.5))
    scene = Scene()
    scene.body("cube_0", box(0.05), (0, 0, 1.05), attributes=SLEEPY)
    physx = scene.simulate()
    handle, _ = physx.add_usd(table.stage)
    physx.step_n_sync(120, DT)
    assert asleep(physx).all()
    physx.remove_usd(handle)
    assert trajectory(physx, 120)[-1, 0, 2] == pytest.approx(0.05, abs=1e-3)


@pytest.mark.parametrize("support", ["support", "/World/support"], ids=["own", "shared"])
def test_a_belt_that_starts_wakes_its_load(support):
    physx = rested(towers(support, height=1))
    bind(physx, "SURFACE_VELOCITY", "/**/support").write([(0.005, 0, 0, 0, 0, 0)])
    assert trajectory(physx, 120)[-1, :2, 7] == pytest.approx([0.005, 0], abs=1e-5)


def test_a_body_that_starts_asleep_hangs_until_it_is_hit_and_again_after_a_reset():
    scene = Scene(ground=False)
    scene.body("cube_0", box(0.05), attributes=SLEEPY | {"physics:startsAsleep": True})
    scene.body("ball", sphere(0.05), (0, 0, 1.1), attributes=SLEEPY)
    physx = scene.simulate()
    path = trajectory(physx, 70)
    assert not path[:50, 0, 2].any()
    assert path[-1, :, 9].sum() == pytest.approx(-G * (70 + 70 - 54) * DT, abs=2 * G * DT)
    physx.reset_worlds([0])
    assert (trajectory(physx, 70) == path).all()


def test_a_tower_that_wakes_beside_a_moving_body_still_carries_its_weight():
    scene = towers(height=12)
    scene.body("roller", sphere(0.05), (0, 5, 0.05), spin=(0, 0, 5))
    physx = rested(scene)
    before = state(physx)[:12, 2]
    bind(physx, "FORCE", "/**/cube_0_11").write([(0, 0, -0.01)])
    assert np.abs(trajectory(physx, 30)[:, :12, 2] - before).max() < 1e-4


@pytest.mark.parametrize(("velocity", "spin"), [((0.009, 0, 0), (0, 0, 0)), ((0, 0, 0), (0, 0, 0.01))])
def test_a_weightless_body_drifts_on(velocity, spin):
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("crate", box(0.5), mass=100, velocity=velocity, spin=spin, attributes=SLEEPY)
    assert trajectory(scene.simulate(), 240)[-1, 0, 7:] == pytest.approx([*velocity, *spin], rel=1e-5)


def test_small_pushes_on_a_weightless_body_add_up():
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("crate", box(0.5), mass=100, attributes=SLEEPY)
    physx = scene.simulate()
    physx.step_n_sync(60, 1 / 60)
    assert physx.get_solver_stats().sleeping_bodies == 1
    for _ in range(10):
        bind(physx, "FORCE").write(np.array([[0.5 * 60, 0, 0]]))
        physx.step_n_sync(60, 1 / 60)
    assert state(physx)[0, 7] == pytest.approx(0.05, rel=1e-5)


@pytest.mark.parametrize("uphill", [0.0, 0.008])
@pytest.mark.parametrize("degrees", [0.1, 0.03])
def test_a_ball_on_a_slight_slope_does_not_fall_asleep(degrees, uphill):
    slope, scene = np.radians(degrees), Scene()
    author(scene.physics, {"physics:gravityDirection": (np.sin(slope), 0.0, -np.cos(slope))})
    scene.body(
        "ball", sphere(0.05), (0, 0, 0.05), velocity=(-uphill, 0, 0), spin=(0, -uphill / 0.05, 0), attributes=SLEEPY
    )
    physx = scene.simulate()
    physx.step_n_sync(600, 1 / 60)
    assert state(physx)[0, 0] == pytest.approx(0.5 * 5 / 7 * G * np.sin(slope) * 10**2 - 10 * uphill, rel=5e-3)
