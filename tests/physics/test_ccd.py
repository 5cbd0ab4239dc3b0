"""Continuous collision detection."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.scenes import (
    G,
    Scene,
    author,
    bind,
    box,
    box_hull,
    box_mesh,
    capsule,
    cylinder,
    sphere,
    state,
    terrain,
    trajectory,
)

DT = 1 / 60
SWEPT, SPECULATIVE = {"physxRigidBody:enableCCD": True}, {"physxRigidBody:enableSpeculativeCCD": True}
KINDS = {"swept": SWEPT, "speculative": SPECULATIVE, "both": SWEPT | SPECULATIVE}
TOWARDS_X = (0, 0.5**0.5, 0, 0.5**0.5)


def range_with(**options):
    scene = Scene(**{"gravity": (0, 0, 0), "ground": False} | options)
    author(scene.physics, {"physxScene:enableCCD": True})
    return scene


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("wall", ["box", "mesh", "moving"])
def test_a_shot_leaves_a_thin_wall_at_e_times_its_speed_and_keeps_the_rest_of_its_step(wall, kind):
    scene, speed = range_with(restitution=0.8), -15.0 * (wall == "moving")
    starts = -1 - np.linspace(0, 0.8, 9)
    for index, start in enumerate(starts):
        scene.body(f"ball_{index}", sphere(0.01), (start, 0.1 * index, 0), velocity=(50, 0, 0), attributes=KINDS[kind])
    if wall == "moving":
        scene.body("wall", box(0.0025, 2, 2), (0.0025, 0, 0), kinematic=True)
    elif wall == "box":
        scene.collider("wall", box(0.0025, 2, 2), (0.0025, 0, 0))
    else:
        scene.collider("wall", terrain(2, 9), rotation=TOWARDS_X)
    physx = scene.simulate()
    target = bind(physx, "POSE", "/**/wall")
    for step in range(1, 5):
        target.write(np.tile((0.0025 + speed * step * DT, 0, 0, 0, 0, 0, 1), (target.count, 1)))
        physx.step(DT)
    end, hit = state(physx, "/**/ball_*"), (-0.01 - starts) / (50 - speed)
    leaving = speed - 0.8 * (50 - speed)
    assert end[:, 7] == pytest.approx(leaving, rel=1e-3)
    assert end[:, 0] == pytest.approx(starts + 50 * hit + leaving * (4 * DT - hit), abs=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_two_shots_collide_head_on(kind):
    scene = range_with(restitution=1.0)
    scene.body("light", sphere(0.01), (-1.1, 0, 0), velocity=(200, 0, 0), attributes=KINDS[kind])
    scene.body("heavy", sphere(0.01), (0.9, 0, 0), velocity=(-100, 0, 0), mass=3, attributes=KINDS[kind])
    assert trajectory(scene.simulate(), 2, DT)[-1, :, 7] == pytest.approx([-250, 50], rel=1e-3)


def test_a_shot_carries_off_the_plate_that_it_hits():
    scene = range_with()
    scene.body("ball", sphere(0.01), (-1, 0, 0), velocity=(120, 0, 0), attributes=SWEPT)
    scene.body("plate", box(0.0025, 0.2, 0.2), mass=3)
    ball, plate = trajectory(scene.simulate(), 3, DT)[-1]
    assert [ball[7], plate[7]] == pytest.approx([30, 30], rel=0.01)
    assert plate[0] - ball[0] == pytest.approx(0.0125, abs=0.01)


def test_a_ricochet_is_caught_by_a_dynamic_body():
    scene = range_with(restitution=1.0)
    scene.body("ball", sphere(0.01), velocity=(100, 0, 0), attributes=SWEPT)
    scene.body("plate", box(0.0025, 0.2, 0.2), (-0.3, 0, 0))
    scene.collider("wall", box(0.0025, 2, 2), (0.3, 0, 0))
    assert trajectory(scene.simulate(), 3, DT)[-1, :, 7] == pytest.approx([0, -100], abs=0.5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("obstacle", [sphere(0.1), box(0.1), box_mesh(0.1, 0.1, 0.1)], ids=["ball", "box", "mesh"])
def test_a_near_miss_is_not_deflected(obstacle, kind):
    scene = range_with()
    scene.body("ball", sphere(0.01), (-1.3, 0.115, 0), velocity=(100, 0, 0), attributes=KINDS[kind])
    scene.collider("obstacle", obstacle)
    assert trajectory(scene.simulate(), 3, DT)[-1, 0, 7:10] == pytest.approx([100, 0, 0], abs=1e-3)


@pytest.mark.parametrize("kinematic", [False, True])
@pytest.mark.parametrize("angle", [0.4, 0.9, 1.3, 2.0])
def test_speculative_ccd_catches_a_thin_spinning_bar(angle, kinematic):
    scene, place = range_with(restitution=0.5, friction=0.0), 0.8 * np.array([np.cos(angle), np.sin(angle), 0])
    scene.body("ball", sphere(0.01), place, mass=0.01)
    scene.body(
        "bar",
        box(1, 0.005, 0.05),
        mass=100,
        spin=(0, 0, 0 if kinematic else 90),
        kinematic=kinematic,
        attributes=SPECULATIVE,
    )
    physx = scene.simulate()
    for step in range(1, 2 + (angle > 1.5)):
        if kinematic:
            bind(physx, "POSE", "/**/bar").write([(0, 0, 0, *Rotation.from_rotvec([0, 0, 90 * step * DT]).as_quat())])
        physx.step(DT)
    assert state(physx)[0, 7:9] == pytest.approx(1.5 * 90 * np.array([-place[1], place[0]]), abs=0.05 * 1.5 * 72)


@pytest.mark.parametrize("ccd", [{}, SWEPT], ids=["off", "on"])
@pytest.mark.parametrize("restitution", [0.3, 0.5, 0.8, 0.95])
def test_a_drop_reaches_e_squared_at_every_phase_of_a_step(restitution, ccd):
    scene = range_with(gravity=(0, 0, -G), ground=True, restitution=restitution)
    for index, drop in enumerate(drops := 2 + np.linspace(0, 0.11, 24)):
        scene.body(f"ball_{index}", sphere(0.02), (index, 0, 0.02 + drop), attributes=ccd)
    path = trajectory(scene.simulate(), 80, DT)
    assert path[42:, :, 2].max(axis=0) - 0.02 == pytest.approx(restitution**2 * drops, rel=0.02)


@pytest.mark.parametrize("walls", ["boxes", "mesh"])
def test_of_ten_thousand_shots_none_leaves_a_room_with_thin_walls(walls):
    scene = range_with(gravity=(0, 0, -G), restitution=0.8)
    if walls == "mesh":
        scene.collider("/World/room", box_mesh(1, 1, 1))
    for axis in np.eye(3) if walls == "boxes" else ():
        for side in (1, -1):
            scene.collider(
                f"/World/wall_{axis.argmax()}_{side + 1}", box(*(1.005 - 1.0025 * axis)), 1.0025 * side * axis
            )
    shapes = sphere(0.01), box(0.01, 0.02, 0.015), capsule(0.01, 0.03), box_hull(0.02, 0.01, 0.01), cylinder(0.01, 0.02)
    for index, shape in enumerate(shapes):
        scene.body(f"shot_{index}", shape, mass=0.01, attributes=SWEPT)
    physx, rng = scene.simulate(2000), np.random.default_rng(0)
    turn = Rotation.random(10_000, rng=rng)
    bind(physx, "POSE").write(
        np.hstack([rng.uniform(-0.9, 0.9, (10_000, 3)), Rotation.random(10_000, rng=rng).as_quat()])
    )
    bind(physx, "VELOCITY").write(
        np.hstack([rng.uniform(1, 300, (10_000, 1)) * turn.apply([1, 0, 0]), np.zeros((10_000, 3))])
    )
    path = trajectory(physx, 40, DT)
    assert np.abs(path[..., :3]).max() < 1
    assert np.linalg.norm(path[..., 7:10], axis=-1).max() < 301
    assert np.median(np.linalg.norm(path[0, :, 7:10], axis=-1)) > 30


@pytest.mark.parametrize("restitution", [0.0, 0.8])
def test_long_and_compound_shots_stay_in_a_room_though_hits_set_them_spinning(restitution):
    scene = range_with(restitution=restitution)
    scene.collider("/World/room", box_mesh(1, 1, 1))
    scene.body("rod", box(0.15, 0.003, 0.003), mass=0.05, attributes=SWEPT)
    scene.body("dumbbell", None, mass=0.05, attributes=SWEPT)
    for name, x in (("left", -0.1), ("right", 0.1)):
        scene.collider(f"dumbbell/{name}", sphere(0.01), (x, 0, 0))
    physx, rng = scene.simulate(200), np.random.default_rng(0)
    bind(physx, "POSE").write(np.hstack([rng.uniform(-0.7, 0.7, (400, 3)), Rotation.random(400, rng=rng).as_quat()]))
    bind(physx, "VELOCITY").write(np.hstack([rng.uniform(-170, 170, (400, 3)), np.zeros((400, 3))]))
    assert np.abs(trajectory(physx, 60, DT)[..., :3]).max() < 1
