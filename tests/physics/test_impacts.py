"""Collisions, with and without restitution."""

import numpy as np
import pytest
from pxr import UsdPhysics
from scipy.spatial.transform import Rotation

from tests.robots import Rig, Y
from tests.scenes import G, Scene, box, box_hull, capsule, jumble, read, sphere, state, trajectory

SHAPES = {"sphere": sphere(0.05), "box": box(0.05), "capsule": capsule(0.05, 0.1), "hull": box_hull(0.05, 0.05, 0.05)}


def heights_reached(path, rest):
    """What each body's energy would lift it to, step by step."""
    return path[..., 2] - rest + path[..., 9] ** 2 / (2 * G)


@pytest.mark.parametrize("restitution", [0.3, 0.8])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("floor", ["plane", "box"])
def test_a_flat_drop_rebounds_to_e_squared_and_does_not_turn(floor, shape, restitution):
    scene = Scene(restitution=restitution, ground=floor == "plane")
    if floor == "box":
        scene.collider("/World/floor", box(20, 20, 0.5), (0, 0, -0.5))
    drops = 2 + np.linspace(0, 0.11, 12)  # a step's travel, so that they land at every phase of one
    for index, drop in enumerate(drops):
        scene.body(f"body_{index}", SHAPES[shape], (index, 0, 0.05 + drop))
    end = trajectory(scene.simulate(), 46, 1 / 60)[-1]
    assert heights_reached(end, 0.05) == pytest.approx(restitution**2 * drops, rel=0.01)
    assert np.abs(end[:, 10:]).max() < 0.02


def test_a_perfect_bounce_never_gains_height():
    scene = Scene(restitution=1.0)
    for index, drop in enumerate(drops := np.linspace(0.3, 2, 16)):
        scene.body(f"ball_{index}", sphere(0.05), (index, 0, 0.05 + drop))
    heights = heights_reached(trajectory(scene.simulate(), 1200, 1 / 60), 0.05) / drops
    assert heights.max() < 1 + 1e-4
    assert heights[-1].min() > 0.95


@pytest.mark.parametrize("shape", SHAPES)
def test_without_restitution_a_drop_stays_down(shape):
    scene = Scene()
    scene.body("body", SHAPES[shape], (0, 0, 1))
    path = trajectory(scene.simulate(), 120)[:, 0]
    assert path[54:, 2] == pytest.approx(0.05, abs=2e-4)
    assert np.abs(path[-1, [0, 1, 3, 4, 5]]).max() < 1e-4


@pytest.mark.parametrize("speed", [0.5, 3.0, 8.0])
@pytest.mark.parametrize("miss", [0.0, 0.5, 0.9, 1.05])
def test_billiard_balls_part_along_their_line_of_centres(miss, speed):
    scene = Scene(gravity=(0, 0, 0), ground=False, friction=0.0, restitution=1.0)
    scene.body("cue", sphere(0.03), (-0.313, 0.06 * miss, 0), velocity=(speed, 0, 0))
    scene.body("ball", sphere(0.03))
    cue, ball = trajectory(scene.simulate(), int(60 / speed) + 2)[-1, :, 7:10] / speed
    line = np.array([np.sqrt(max(1 - miss**2, 0)), -miss, 0])
    assert ball == pytest.approx(line[0] * line, abs=0.02)
    assert cue + ball == pytest.approx([1, 0, 0], abs=1e-5)


@pytest.mark.parametrize("restitution", [0.0, 0.7])
def test_collisions_keep_momentum_and_make_no_energy(restitution):
    scene = jumble(27, columns=3, restitution=restitution)
    scene.stage.RemovePrim("/World/ground")
    scene.physics.GetAttribute("physics:gravityMagnitude").Set(0.0)
    for prim in scene.stage.Traverse():
        if velocity := prim.GetAttribute("physics:velocity"):
            velocity.Set(tuple(-5 * (np.array(prim.GetAttribute("xformOp:translate").Get()) - (0.16, 0.16, 0.26))))
    physx = scene.simulate()
    inertia, center = read(physx, "INERTIA").reshape(-1, 3, 3), read(physx, "COM_POSE")[:, :3]
    totals = []
    for bodies in trajectory(physx, 120).astype(float):
        turn, linear = Rotation.from_quat(bodies[:, 3:7]), bodies[:, 7:10]
        spin = np.einsum("nij,nj->ni", inertia, local := turn.inv().apply(bodies[:, 10:]))
        angular = turn.apply(spin) + np.cross(bodies[:, :3] + turn.apply(center), linear)
        totals.append([*linear.sum(0), *angular.sum(0), ((linear**2).sum() + (spin * local).sum()) / 2])
    totals = np.array(totals)
    assert np.abs(totals[:, :3] - totals[0, :3]).max() < 1e-4
    assert np.abs(totals[:, 3:6] - totals[0, 3:6]).max() < 0.02  # of about 27 bodies x 1 m/s x 0.2 m
    assert totals[:, 6].max() < 1.001 * totals[0, 6]
    assert totals[-1, 6] < 0.7 * totals[0, 6]


def test_bodies_that_start_inside_each_other_part_gently():
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("a", box(0.1))
    scene.body("b", box(0.1), (0.05, 0, 0))
    a, b = trajectory(scene.simulate(), 60)[-1]
    assert b[0] - a[0] == pytest.approx(0.2, abs=1e-3)
    assert np.abs([a[7:], b[7:]]).max() < 1e-3


@pytest.mark.parametrize(
    ("half", "restitution"), [((0.05, 0.03, 0.02), 0.8), ((0.1, 0.001, 0.001), 0.5)], ids=["brick", "rod"]
)
def test_a_tumbling_body_never_has_more_energy_than_it_was_dropped_with(half, restitution):
    scene, rng = Scene(restitution=restitution), np.random.default_rng(0)
    for index, drop in enumerate(drops := rng.uniform(0.3, 1, 100)):
        scene.body(f"body_{index}", box(*half), (5 * index, 0, drop), Rotation.random(rng=rng).as_quat())
    path = trajectory(scene.simulate(), 120, 1 / 60).reshape(-1, 13)
    spin = Rotation.from_quat(path[:, 3:7]).inv().apply(path[:, 10:])
    energy = (
        G * path[:, 2]
        + ((path[:, 7:10] ** 2).sum(axis=1) + spin**2 @ (np.square(half).sum() - np.square(half)) / 3) / 2
    )
    assert (energy.reshape(120, -1) / (G * drops)).max() < 1.001


@pytest.mark.parametrize(("gap", "speed"), [(0, 1), (1e-4, 5), (1e-3, 1), (0.01, 1)])
@pytest.mark.parametrize("struck_by", [1, 2])
@pytest.mark.parametrize("shape", [sphere(0.05), box(0.05)], ids=["balls", "cubes"])
def test_newtons_cradle_sends_off_as_many_as_struck_it(shape, struck_by, gap, speed):
    scene = Scene(ground=False, gravity=(0, 0, 0), restitution=1.0, friction=0.0)
    for index in range(5):
        moves = index < struck_by
        scene.body(f"body_{index}", shape, ((0.1 + gap) * index - 0.1037 * moves, 0, 0), velocity=(speed * moves, 0, 0))
    physx = scene.simulate()
    physx.step_n_sync(30, 1 / 60)
    np.testing.assert_allclose(state(physx)[:, 7] / speed, np.arange(5) >= 5 - struck_by, atol=5e-3)


@pytest.mark.parametrize("articulated", [False, True])
def test_newtons_cradle_on_hinges_passes_all_the_speed_to_its_last_ball(articulated):
    rig = Rig(articulated=False, friction=0.0, restitution=1.0)
    for index, angle in enumerate([0.4, 0, 0, 0, 0]):
        ball = rig.link(f"ball_{index}", (0.1 * index - 0.5 * np.sin(angle), 0, 1 - 0.5 * np.cos(angle)), sphere(0.05))
        hinge = rig.joint("Revolute", f"hinge_{index}", None, ball, np.array([0.1 * index, 0, 1]), Y)
        if articulated:
            UsdPhysics.ArticulationRootAPI.Apply(hinge)
    speeds = trajectory(rig.simulate(), 23, 1 / 60)[-1, :, 7]
    np.testing.assert_allclose(speeds / np.sqrt(G * (1 - np.cos(0.4))), [0, 0, 0, 0, 1], atol=0.02)


def test_a_ball_that_rests_against_a_cushion_reflects_an_impact():
    scene = Scene(ground=False, gravity=(0, 0, 0), restitution=1.0, friction=0.0)
    scene.body("ball_0", sphere(0.05), (-0.2037, 0, 0), velocity=(2, 0, 0))
    scene.body("ball_1", sphere(0.05))
    scene.collider("/World/cushion", box(0.05, 1, 1), (0.1, 0, 0))
    physx = scene.simulate()
    physx.step_n_sync(30, 1 / 60)
    np.testing.assert_allclose(state(physx)[:, [0, 7]], [[-0.1 - (1 - 0.1037), -2], [0, 0]], atol=1e-3)


@pytest.mark.parametrize("speed", [3, 8])
@pytest.mark.parametrize("on_a_table", [False, True])
@pytest.mark.parametrize("gap", [0, 0.002])
def test_a_pool_break_keeps_its_energy_and_momentum(gap, on_a_table, speed):
    scene, radius = Scene(ground=on_a_table, gravity=(0, 0, -G * on_a_table), restitution=1.0, friction=0.0), 0.0286
    scene.body("cue", sphere(radius), (-0.5, 0.002, radius), velocity=(speed, 0, 0), mass=0.17)
    for row in range(5):
        for place in range(row + 1):
            position = (*(radius + gap / 2) * np.array([row * 3**0.5, 2 * place - row]), radius)
            scene.body(f"ball_{row}_{place}", sphere(radius), position, mass=0.17)
    physx = scene.simulate()
    physx.step_n_sync(40, 1 / 60)
    velocities = state(physx)[:, 7:10] / speed
    assert (velocities**2).sum() == pytest.approx(1, abs=0.01)
    assert velocities.sum(axis=0) == pytest.approx([1, 0, 0], abs=1e-4)
