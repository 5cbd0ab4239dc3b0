"""Coulomb friction, and kinematic bodies that push and carry."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.scenes import (
    DT,
    G,
    Scene,
    bind,
    box,
    box_hull,
    capsule,
    cylinder,
    hull,
    plane,
    sphere,
    state,
    terrain,
    trajectory,
)

MODES = {"average": 0.5, "min": 0.2, "multiply": 0.16, "max": 0.8}
SLAB = (0.1, 0.1, 0.02)


def slope(tangent, heading=0.7):
    """Gravity, as seen from a slope."""
    angle = np.arctan(tangent)
    return G * np.array([np.sin(angle) * np.cos(heading), np.sin(angle) * np.sin(heading), -np.cos(angle)])


@pytest.mark.parametrize("heading", [0.0, 0.4, np.pi / 4, 2.0])
@pytest.mark.parametrize("shape", [box(*SLAB), box_hull(*SLAB)], ids=["box", "hull"])
def test_a_slab_stops_in_the_same_distance_in_every_direction(shape, heading):
    along = np.array([np.cos(heading), np.sin(heading), 0])
    scene = Scene(friction=0.4)
    scene.body("slab", shape, (0, 0, 0.02), velocity=2 * along)
    end = trajectory(scene.simulate(), 120)[-1, 0]
    distance = 2**2 / (2 * 0.4 * G)
    assert end[:2] == pytest.approx(distance * along[:2], abs=0.01 * distance)
    assert np.abs(end[3:6]).max() < 2e-3


@pytest.mark.parametrize("tangent", [0.3, 0.58, 0.62])
def test_static_friction_holds_to_its_limit_and_dynamic_friction_then_takes_over(tangent):
    scene = Scene(gravity=slope(tangent), ground=False)
    material = scene.material(0.6, dynamic=0.2)
    scene.collider("/World/ground", plane(), material=material)
    scene.body("slab", box(*SLAB), (0, 0, 0.02), material=material)
    path = trajectory(scene.simulate(), 240)[:, 0]
    if tangent < 0.6:
        assert np.abs(path[-1, :2] - path[60, :2]).max() < 1e-6
        assert np.abs(path[-1, :2]).max() < 1e-4
    else:
        acceleration = np.linalg.norm(path[-1, 7:9] - path[-121, 7:9])
        assert acceleration == pytest.approx(G * np.cos(np.arctan(tangent)) * (tangent - 0.2), rel=2e-3)


@pytest.mark.parametrize("first", MODES)
@pytest.mark.parametrize("second", MODES)
def test_of_two_combine_modes_the_later_wins(first, second):
    scene = Scene(ground=False)
    ground, body = (
        scene.material(
            value,
            restitution=value,
            attributes={f"physxMaterial:{kind}CombineMode": mode for kind in ("friction", "restitution")},
        )
        for value, mode in ((0.2, first), (0.8, second))
    )
    scene.collider("/World/ground", plane(), material=ground)
    scene.body("slab", box(*SLAB), (0, 0, 0.02), velocity=(6, 0, 0), material=body)
    scene.body("ball", sphere(0.05), (0, 1, 0.55), material=body)
    path = trajectory(scene.simulate(), 80)
    expected = MODES[max(first, second, key=list(MODES).index)]
    assert (path[9, 0, 7] - path[69, 0, 7]) / (0.5 * G) == pytest.approx(expected, rel=5e-3)
    assert np.sqrt((path[38:, 1, 2].max() - 0.05) / 0.5) == pytest.approx(expected, rel=1e-2)


def test_a_skidding_ball_ends_up_rolling_at_five_sevenths():
    scene = Scene()
    scene.body("ball", sphere(0.07), (0, 0, 0.07), velocity=(2, 1, 0))
    end = trajectory(scene.simulate(), 240)[-1, 0]
    assert end[7:] == pytest.approx(5 / 7 * np.array([2, 1, 0, -1 / 0.07, 2 / 0.07, 0]), rel=1e-3, abs=1e-4)


def test_a_capsule_rolls_down_a_slope_as_its_inertia_says():
    scene = Scene(gravity=slope(0.2, np.pi / 2))
    scene.body("log", capsule(0.05, 0.1), (0, 0, 0.05))
    caps = 0.05 / (0.05 + 1.5 * 0.1)
    share = 0.4 * caps + 0.5 * (1 - caps)
    end = trajectory(scene.simulate(), 120)[-1, 0]
    assert end[7:9] == pytest.approx([0, G * np.sin(np.arctan(0.2)) / (1 + share)], rel=2e-3, abs=1e-4)


PRISM = hull([(0.1 * np.cos(a), 0.1 * np.sin(a), z) for a in np.arange(32) * np.pi / 16 for z in (-0.02, 0.02)])


@pytest.mark.parametrize(
    "floor", [(plane(), 0), (box(1, 1, 0.1), -0.1), (terrain(1, 15), 0)], ids=["plane", "box", "mesh"]
)
@pytest.mark.parametrize(
    ("shape", "arm"),
    [(box(*SLAB), 0.0765), (box(0.1, 0.02, 0.02), 0.0524), (cylinder(0.1, 0.02), 0.0667), (PRISM, 0.0665)],
    ids=["square", "bar", "disc", "prism"],
)
def test_a_spinning_face_is_braked_at_its_mean_radius(shape, arm, floor):
    scene = Scene(ground=False)
    scene.collider("/World/floor", floor[0], (0, 0, floor[1]))
    scene.body("top", shape, (0, 0, 0.02), spin=(0, 0, 10), attributes={"physics:diagonalInertia": (0.01, 0.01, 0.02)})
    spin = trajectory(scene.simulate(), 120)[:, 0, 12]
    assert (spin[5] - spin[29]) / 0.2 == pytest.approx(0.5 * G * arm / 0.02, rel=0.07)
    assert abs(spin[-1]) < 1e-4


@pytest.mark.parametrize(("tangent", "topples"), [(0.23, False), (0.27, True)])
def test_a_block_topples_when_its_weight_passes_its_edge(tangent, topples):
    scene = Scene(gravity=slope(tangent, 0), friction=1.0)
    scene.body("block", box(0.05, 0.05, 0.2), (0, 0, 0.2))
    tilt = Rotation.from_quat(trajectory(scene.simulate(), 300)[-1, 0, 3:7]).magnitude()
    assert tilt > 1 if topples else tilt < 2e-3


def test_a_box_slides_over_the_seam_between_two_tiles():
    scene = Scene(ground=False, friction=0.0)
    for i in range(4):
        scene.collider(f"/World/tile_{i}", box(0.25, 0.25, 0.1), (0.5 * i, 0, -0.1))
    scene.body("box", box(0.05), (0, 0, 0.05), velocity=(1, 0, 0))
    path = trajectory(scene.simulate(), 180)[:, 0]
    assert path[:, 7] == pytest.approx(1, rel=1e-3)


def drive(physx, pose_at, steps):
    target = bind(physx, "POSE", "/**/mover")
    for step in range(1, steps + 1):
        target.write([pose_at(step * DT)])
        physx.step(DT)
    return state(physx)


@pytest.mark.parametrize("path", ["mover", "/World/mover"], ids=["own", "shared"])
def test_a_kinematic_body_pushes_what_is_in_its_way(path):
    scene = Scene()
    scene.body("box", box(0.05), (0.3, 0, 0.05))
    scene.body(path, box(0.1), (0, 0, 0.1), kinematic=True)
    pushed, mover = drive(scene.simulate(), lambda t: (0.5 * t, 0, 0.1, 0, 0, 0, 1), 120)
    assert mover == pytest.approx([0.5, 0, 0.1, 0, 0, 0, 1, 0.5, 0, 0, 0, 0, 0], abs=1e-5)
    assert pushed[[0, 7]] == pytest.approx([0.65, 0.5], abs=2e-4)


def test_a_platform_carries_its_load_without_slip():
    scene = Scene(ground=False)
    scene.body("box", box(0.05), (0, 0, 0.1))
    scene.body("mover", box(0.5, 0.5, 0.05), kinematic=True)
    load, mover = drive(
        scene.simulate(), lambda t: (0.2 * (1 - np.cos(3 * t)), 0, 0.1 * (1 - np.cos(4 * t)), 0, 0, 0, 1), 600
    )
    assert load[:3] - mover[:3] == pytest.approx([0, 0, 0.1], abs=2e-4)


def test_a_turntable_carries_its_load_round_without_creep():
    scene = Scene(ground=False, friction=0.8)
    scene.body("box", box(0.05, 0.05, 0.02), (0.5, 0, 0.07))
    scene.body("mover", box(1, 1, 0.05), kinematic=True)

    def turned(time):
        return 0, 0, 0, *Rotation.from_rotvec([0, 0, 2 * (time - 1 + np.exp(-time))]).as_quat()

    load, mover = drive(scene.simulate(), turned, 1200)
    assert Rotation.from_quat(mover[3:7]).inv().apply(load[:3]) == pytest.approx([0.5, 0, 0.07], abs=1e-3)
    assert mover[10:] == pytest.approx([0, 0, 2], abs=1e-3)


def test_a_paddle_flings_a_frictionless_ball_outwards_as_a_cosh():
    scene = Scene(gravity=(0, 0, 0), ground=False, friction=0.0)
    scene.body("ball", sphere(0.01), (0.1, 0.0125, 0), velocity=(-0.0125 * 3, 0.1 * 3, 0))
    scene.body("mover", box(5, 0.0025, 0.3), kinematic=True)
    ball, mover = drive(scene.simulate(), lambda t: (0, 0, 0, *Rotation.from_rotvec([0, 0, 3 * t]).as_quat()), 120)
    along, across, _ = Rotation.from_quat(mover[3:7]).inv().apply(ball[:3])
    assert along == pytest.approx(0.1 * np.cosh(3), rel=5e-3)
    assert across == pytest.approx(0.0125, abs=2e-4)


def test_a_cube_stays_put_on_the_wall_of_a_centrifuge():
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("cube", box(0.01), (0.29, 0, 0), velocity=(0, 0.29 * 6, 0), spin=(0, 0, 6))
    scene.body("mover", None, kinematic=True)
    scene.collider("mover/wall", box(0.1, 0.3, 0.3), (0.4, 0, 0))
    cube, mover = drive(scene.simulate(), lambda t: (0, 0, 0, *Rotation.from_rotvec([0, 0, 6 * t]).as_quat()), 360)
    assert Rotation.from_quat(mover[3:7]).inv().apply(cube[:3]) == pytest.approx([0.29, 0, 0], abs=2e-4)
