"""Cylinders, cones and stretched spheres."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.scenes import (
    G,
    Scene,
    bind,
    box,
    box_hull,
    capsule,
    cone,
    cylinder,
    ellipsoid,
    plane,
    read,
    sphere,
    terrain,
    trajectory,
)

FLOORS = {"plane": (plane(), 0), "box": (box(8, 8, 0.5), -0.5), "mesh": (terrain(8, 40), 0)}


def on_floor(floor, **options):
    scene = Scene(ground=False, **options)
    shape, height = FLOORS[floor]
    scene.collider("/World/floor", shape, (0, 0, height))
    return scene


@pytest.mark.parametrize("floor", FLOORS)
def test_a_cylinder_rolls_down_a_slope_at_two_thirds_without_a_bump(floor):
    scene = on_floor(floor, gravity=(G * np.sin(0.2), 0, -G * np.cos(0.2)))
    scene.body("wheel", cylinder(0.1, 0.05, "Y"), (0, 0.03, 0.1))
    path = trajectory(scene.simulate(), 240)[:, 0]
    assert path[-1, 7] == pytest.approx(2 / 3 * G * np.sin(0.2) * 2, rel=3e-3)
    assert path[:, 2] == pytest.approx(0.1, abs=2e-4)
    assert np.abs(path[10:, 9]).max() < 5e-3
    assert path[-1, 1] == pytest.approx(0.03, abs=1e-3)


@pytest.mark.parametrize("floor", FLOORS)
@pytest.mark.parametrize(
    ("shape", "height"),
    [
        (cylinder(0.05, 0.1), 0.1),
        (cylinder(0.05, 0.1, "X"), 0.05),
        (cone(0.05, 0.1), 0.1),
        (ellipsoid(0.1, 0.07, 0.04), 0.04),
    ],
    ids=["upright", "lying", "cone", "ellipsoid"],
)
def test_a_round_shape_stands_still(floor, shape, height):
    scene = on_floor(floor)
    scene.body("body", shape, (0.02, 0.01, height + 0.01))
    end = trajectory(scene.simulate(), 360)[-1, 0]
    assert end[:3] == pytest.approx([0.02, 0.01, height], abs=3e-4)
    assert np.abs(end[7:]).max() < 2e-3


def test_a_cone_on_its_side_rolls_round_its_tip():
    tilt = Rotation.from_rotvec([0, np.arctan(0.05 / 0.2), 0])
    tip = tilt.apply([0.1, 0, 0])
    scene = Scene(friction=1.0)
    scene.body(
        "cone",
        cone(0.05, 0.1, "X"),
        -tip,
        tilt.as_quat(),
        spin=(3, 0, 0),
        velocity=np.cross((3, 0, 0), tilt.apply([-0.15, 0, 0])),
    )
    path = trajectory(scene.simulate(), 480)[:, 0]
    assert np.abs(path[:, :3] + Rotation.from_quat(path[:, 3:7]).apply([0.1, 0, 0])).max() < 2e-3
    assert np.linalg.norm(path[-1, 10:]) == pytest.approx(3, rel=0.05)


def test_coins_and_logs_stack():
    scene = Scene(friction=0.8)
    for level in range(6):
        scene.body(f"coin_{level}", cylinder(0.05, 0.01), (1 + 0.002 * level, 0, 0.01 + 0.02 * level))
    for index, (y, z) in enumerate([(-0.05, 0.05), (0.05, 0.05), (0, 0.05 + 0.05 * np.sqrt(3))]):
        scene.body(f"log_{index}", cylinder(0.05, 0.2, "X"), (0, y, z))
    path = trajectory(scene.simulate(), 360)
    assert np.abs(path[-1, :, :3] - path[0, :, :3]).max() < 2e-3


@pytest.mark.parametrize(
    ("shape", "factor", "height"),
    [
        (sphere(0.05), (2, 2, 2), 0.1),
        (sphere(0.05), (2, 2, 0.5), 0.025),
        (box(0.05), (1, 2, 3), 0.15),
        (capsule(0.05, 0.1), (1, 2, 0.5), 0.025),
        (cylinder(0.05, 0.05), (2, 2, 0.5), 0.025),
        (box_hull(0.05, 0.05, 0.05), (3, 2, 1.5), 0.075),
    ],
)
def test_a_written_scale_resizes_a_shape_in_one_world(shape, factor, height):
    scene = Scene()
    scene.body("body", shape, (0, 0, 0.2))
    physx = scene.simulate(3)
    bind(physx, "SHAPE_SCALE").write(np.tile(factor, (3, 1, 1)), indices=[1])
    assert trajectory(physx, 120)[-1, :, 2] == pytest.approx([0.05, height, 0.05], abs=3e-4)
    assert read(physx, "MASS") == pytest.approx(1)
