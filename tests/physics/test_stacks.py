"""Bodies at rest on each other."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.scenes import Scene, box, box_hull, capsule, hull, jumble, plane, sphere, state, trajectory


def settled(scene, seconds, **config):
    """How far each body has gone, and its final speed."""
    physx = scene.simulate(**config)
    start = state(physx)
    physx.step_n_sync(int(120 * seconds), 1 / 120)
    end = state(physx)
    return np.linalg.norm(end[:, :3] - start[:, :3], axis=1), np.abs(end[:, 7:]).max()


@pytest.mark.parametrize("shape", [box(0.05), box_hull(0.05, 0.05, 0.05)], ids=["box", "hull"])
@pytest.mark.parametrize("untidy", [False, True])
def test_a_tower_of_twenty_stands(shape, untidy):
    rng, scene = np.random.default_rng(0), Scene()
    for level in range(20):
        turn = Rotation.from_rotvec([0, 0, untidy * rng.uniform(-0.3, 0.3)]).as_quat()
        scene.body(f"cube_{level}", shape, (*untidy * rng.uniform(-0.002, 0.002, 2), 0.05 + 0.1 * level), turn)
    moved, speed = settled(scene, 10)
    assert moved.max() < 0.005
    assert speed < 0.01


def test_a_pyramid_stands():
    scene = Scene()
    for level in range(10):
        for index in range(10 - level):
            scene.body(f"cube_{level}_{index}", box(0.05), (0.105 * (index + level / 2), 0, 0.05 + 0.1 * level))
    moved, speed = settled(scene, 5)
    assert moved.max() < 0.002
    assert speed < 0.001


@pytest.mark.parametrize(("ratio", "limit"), [(100, 0.001), (1000, 0.005)])
@pytest.mark.parametrize("aside", [0.0, 0.01])
def test_a_light_cube_carries_a_heavy_one(ratio, limit, aside):
    scene = Scene()
    scene.body("light", box(0.05), (0, 0, 0.05))
    scene.body("heavy", box(0.05), (aside, 0, 0.15), mass=ratio)
    assert settled(scene, 5)[0].max() < limit


@pytest.mark.parametrize("mass", [0.2, 5.0])
def test_a_tray_carries_more_bodies_than_there_are_graph_colours(mass):
    scene = Scene()
    scene.body("tray", box(0.6, 0.6, 0.02), (0, 0, 0.02), mass=5)
    for index in range(81):
        scene.body(f"cube_{index}", box(0.04), (*(0.12 * np.array(divmod(index, 9)) - 0.48), 0.08), mass=mass)
    moved, speed = settled(scene, 2)
    assert moved.max() < 0.001
    assert speed < 0.001


def test_a_compound_table_stands_on_its_legs():
    scene = Scene()
    scene.body("table", box(0.5, 0.3, 0.02), (0, 0, 0.72), mass=10)
    for index, (x, y) in enumerate([(-0.4, -0.2), (-0.4, 0.2), (0.4, -0.2), (0.4, 0.2)]):
        scene.collider(f"table/leg_{index}", capsule(0.02, 0.33), (x, y, -0.37), (0, 0.5**0.5, 0, 0.5**0.5))
    scene.body("ball", sphere(0.05), (0.1, 0.1, 0.79))
    moved, speed = settled(scene, 1)
    assert moved.max() < 0.001
    assert speed < 0.01


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("shape", [sphere(0.05), capsule(0.05, 0.1), box(0.05), box_hull(0.05, 0.05, 0.05)])
def test_a_flat_hull_is_solid_from_both_sides(shape, side):
    scene = Scene(gravity=(0, 0, -9.81 * side), ground=False)
    scene.collider("/World/quad", hull([(-50, -50, 0), (50, -50, 0), (50, 50, 0), (-50, 50, 0)]))
    scene.body("body", shape, (3, 1, side))
    assert trajectory(scene.simulate(), 120)[-1, 0, :3] == pytest.approx([3, 1, 0.05 * side], abs=3e-4)


def test_a_heap_in_a_bin_comes_to_rest():
    scene = jumble(144, columns=3)
    for index, (x, y) in enumerate([(-0.2, 0.16), (0.52, 0.16), (0.16, -0.2), (0.16, 0.52)]):
        scene.collider(f"/World/wall_{index}", box(*((0.1, 0.5) if index < 2 else (0.5, 0.1)), 2), (x, y, 2))
    physx = scene.simulate()
    physx.step_n_sync(600, 1 / 120)
    end = state(physx)
    assert (np.abs(end[:, :2] - 0.16) < 0.26).all()
    assert end[:, 2].min() > 0
    assert physx.get_solver_stats().max_penetration < 5e-4
    assert np.median(np.linalg.norm(end[:, 7:10], axis=1)) < 0.001


def test_rest_offsets_keep_shapes_apart():
    scene = Scene()
    scene.body("box", None, (0, 0, 0.2))
    scene.collider(
        "box/shape", box(0.05), attributes={"physxCollision:restOffset": 0.01, "physxCollision:contactOffset": 0.02}
    )
    assert trajectory(scene.simulate(), 120)[-1, 0, 2] == pytest.approx(0.06, abs=2e-4)


@pytest.mark.parametrize("dt", [1 / 60, 1 / 240])
def test_a_weighted_ball_rocks_without_gaining_or_losing_much_energy(dt):
    scene = Scene(friction=1.0)
    tilt, weight = Rotation.from_rotvec([0, 0.3, 0]), (0.0, 0.0, -0.05)
    inertia = {"physics:centerOfMass": weight, "physics:diagonalInertia": (0.004, 0.004, 0.004)}
    scene.body("ball", sphere(0.1), (0, 0, 0.1), tilt.as_quat(), attributes=inertia)
    path = trajectory(scene.simulate(), int(10 / dt), dt)[:, 0]
    swing = Rotation.from_quat(path[-int(1 / dt) :, 3:7]).magnitude().max()
    assert 0.2 < swing < 0.3


@pytest.mark.parametrize(("count", "half"), [(20, 0.05), (40, 0.05), (25, 0.02)])
def test_a_tower_that_is_set_up_at_rest_never_sinks_far_and_stays_up(count, half):
    scene = Scene()
    for level in range(count):
        scene.body(f"cube_{level:02}", box(half), (0, 0, half * (2 * level + 1)))
    top = trajectory(scene.simulate(), 900, 1 / 60)[:, -1, :3]
    assert np.abs(top - (0, 0, half * (2 * count - 1))).max() < 0.1 * half


@pytest.mark.parametrize("gap", [1e-4, 1e-3, 4e-3])
def test_a_tower_whose_cubes_start_a_little_apart_settles_to_the_same_sag(gap):
    scene = Scene()
    for level in range(20):
        scene.body(f"cube_{level:02}", box(0.05), (0, 0, 0.05 + (0.1 + gap) * level))
    assert trajectory(scene.simulate(), 90, 1 / 60)[:, -1, 2].min() > 1.95 - 0.005


@pytest.mark.parametrize(("count", "thickness", "half"), [(5, 0.001, 0.05), (5, 0.001, 0.1), (8, 0.003, 0.1)])
def test_thin_plates_stay_stacked_on_a_slope(count, thickness, half):
    scene, tilt = Scene(ground=False), Rotation.from_euler("y", 10, degrees=True)
    scene.collider("/World/slope", plane(), rotation=tilt.as_quat())
    for level in range(count):
        place = tilt.apply([0, 0, thickness * (level + 0.5)])
        scene.body(f"plate_{level}", box(half, half, thickness / 2), place, tilt.as_quat(), mass=0.05)
    path = trajectory(scene.simulate(), 300, 1 / 60)[..., :3]
    assert np.abs(path @ tilt.apply([1, 0, 0])).max() < 5e-5


@pytest.mark.parametrize(
    ("side", "half", "thickness"), [(3, 0.2, 0.01), (3, 0.17, 0.02), (3, 0.3, 0.04), (4, 0.25, 0.02)]
)
def test_heavy_cubes_do_not_creep_on_a_light_tray(side, half, thickness):
    scene, spots = Scene(), 0.11 * (np.arange(side) - (side - 1) / 2)
    scene.body("tray", box(half, half, thickness / 2), (0, 0, thickness / 2), mass=0.1)
    for index, (x, y) in enumerate((x, y) for x in spots for y in spots):
        scene.body(f"cube_{index}", box(0.05), (x, y, 0.05 + thickness), mass=2)
    physx = scene.simulate()
    start = state(physx)[:, :2]
    assert np.abs(trajectory(physx, 300, 1 / 60)[..., :2] - start).max() < 5e-5
