"""Bodies at rest on each other.

A contact is a spring whose angular frequency is the substep rate. Under a force F it sags by F / (m rate²), where m is
its effective mass. The rate is at least `LEAST_RATE`, and rises with the load.
"""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.spatial.transform import Rotation

from tests.scenes import DT, G, Scene, box, box_hull, capsule, hull, jumble, plane, read, sphere, state, trajectory

LEAST_RATE = 360  # Hz
OWN_SAG = G / LEAST_RATE**2  # of one body under its own weight


class Outcome(NamedTuple):
    sag: float  # this and the next three are the greatest of any body
    drift: float  # sideways
    creep: float  # in the second half of the time
    speed: float  # at the end, linear or angular
    carried: float  # the force of the ground over the weight of all bodies
    points: int  # of contact, that carry a force
    rate: float


def settled(scene, seconds):
    physx, states = scene.simulate(), []
    ground = physx.create_contact_binding("/**", "/World/ground")
    for steps in (0, round(seconds / DT / 2), round(seconds / DT / 2)):
        physx.step_n_sync(steps, DT)
        states.append(state(physx))
    (start, middle, end), stats = states, physx.get_solver_stats()
    return Outcome(
        sag=np.abs(end - start)[:, 2].max(),
        drift=np.linalg.norm((end - start)[:, :2], axis=1).max(),
        creep=np.abs(end - middle)[:, :3].max(),
        speed=np.abs(end[:, 7:]).max(),
        carried=ground.read_force_matrix()[:, 0, 2].sum() / (G * read(physx, "MASS").sum()),
        points=stats.contact_points,
        rate=stats.max_substeps / DT,
    )


def tower_sag(count, rate):
    """The ground carries n cubes, and the contacts between cubes n - 1 down to 1 at half the effective mass."""
    return G * count**2 / rate**2


@pytest.mark.parametrize("shape", [box(0.05), box_hull(0.05, 0.05, 0.05)], ids=["box", "hull"])
@pytest.mark.parametrize("untidy", [False, True])
def test_a_tower_of_twenty_sags_by_its_loads_and_stands_within_two_millimetres(shape, untidy):
    rng, scene = np.random.default_rng(0), Scene()
    for level in range(20):
        turn = Rotation.from_rotvec([0, 0, untidy * rng.uniform(-0.3, 0.3)]).as_quat()
        scene.body(f"cube_{level}", shape, (*untidy * rng.uniform(-0.002, 0.002, 2), 0.05 + 0.1 * level), turn)
    outcome = settled(scene, 10)
    assert outcome.sag == pytest.approx(tower_sag(20, outcome.rate), rel=0.01)
    assert outcome.sag < 0.002
    assert outcome.carried == pytest.approx(1, abs=1e-4)
    assert outcome.points == 4 * 20
    # An untidy tower leans, and still sways about that lean.
    assert outcome.drift < (5e-4 if untidy else 2e-6)
    assert outcome.speed < (1e-3 if untidy else 3e-5)


def test_a_pyramid_rests_on_every_face_without_creep():
    scene = Scene()
    for level in range(10):
        for index in range(10 - level):
            scene.body(f"cube_{level}_{index}", box(0.05), (0.105 * (index + level / 2), 0, 0.05 + 0.1 * level))
    outcome = settled(scene, 5)
    assert outcome.sag < 10 * 0.003 * 0.05  # 0.3 % of the half extent for each level
    assert outcome.drift < 2e-4
    assert outcome.creep < 1e-6
    assert outcome.speed < 5e-5
    assert outcome.carried == pytest.approx(1, abs=1e-4)
    assert outcome.points == 4 * (10 + 2 * 45)


def heavy_on_light(ratio, aside):
    scene = Scene()
    scene.body("light", box(0.05), (0, 0, 0.05))
    scene.body("heavy", box(0.05), (aside, 0, 0.15), mass=ratio)
    return settled(scene, 5)


@pytest.mark.parametrize(("ratio", "aside"), [(100, 0.0), (100, 0.01), (1000, 0.0)])
def test_a_light_cube_carries_a_heavy_one(ratio, aside):
    outcome = heavy_on_light(ratio, aside)
    # Both contacts sag alike at the highest rate, until the preload stops each at 0.3 % of the half extent.
    sag = 2 * min(G * (ratio + 1) / 3840**2, 0.003 * 0.05)
    assert outcome.sag == pytest.approx(sag, rel=0.1 if aside else 0.01)
    assert outcome.drift < (1.2e-4 if aside else 1e-6)
    assert outcome.creep < 1e-6
    assert outcome.speed < 2e-5
    assert outcome.carried == pytest.approx(1, abs=1e-4)
    assert outcome.points == 8


def test_a_thousandfold_load_off_centre_stays_on_its_cube():
    """This bound is loose because the pair never comes to rest, which the manual lists as a limit of the solver."""
    outcome = heavy_on_light(1000, 0.01)
    assert np.hypot(outcome.sag, outcome.drift) < 0.005


@pytest.mark.parametrize(("mass", "most_sag"), [(0.2, 7e-4), (5.0, 3e-4)])
def test_a_tray_carries_more_bodies_than_there_are_graph_colours(mass, most_sag):
    scene = Scene()
    scene.body("tray", box(0.6, 0.6, 0.02), (0, 0, 0.02), mass=5)
    for index in range(81):
        scene.body(f"cube_{index}", box(0.04), (*(0.12 * np.array(divmod(index, 9)) - 0.48), 0.08), mass=mass)
    outcome = settled(scene, 2)
    assert outcome.sag < most_sag
    assert outcome.drift < 2e-5
    assert outcome.creep < 1e-6
    assert outcome.speed < 1e-5
    assert outcome.carried == pytest.approx(1, abs=1e-4)
    assert outcome.points == 4 * 82


def test_a_compound_table_stands_on_its_legs():
    scene = Scene()
    scene.body("table", box(0.5, 0.3, 0.02), (0, 0, 0.72), mass=10)
    for index, (x, y) in enumerate([(-0.4, -0.2), (-0.4, 0.2), (0.4, -0.2), (0.4, 0.2)]):
        scene.collider(f"table/leg_{index}", capsule(0.02, 0.33), (x, y, -0.37), (0, 0.5**0.5, 0, 0.5**0.5))
    scene.body("ball", sphere(0.05), (0.1, 0.1, 0.79))
    outcome = settled(scene, 1)
    assert outcome.sag == pytest.approx(2 * OWN_SAG, rel=0.1)  # the ball in the top, and the legs in the ground
    # The ball's weight tilts the table a little, so the ball starts to roll.
    assert outcome.drift < 1e-4
    assert outcome.speed < 0.003
    assert outcome.carried == pytest.approx(1, abs=1e-4)
    assert outcome.points == 4 + 1


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("shape", [sphere(0.05), capsule(0.05, 0.1), box(0.05), box_hull(0.05, 0.05, 0.05)])
def test_a_flat_hull_is_solid_from_both_sides(shape, side):
    scene = Scene(gravity=(0, 0, -9.81 * side), ground=False)
    scene.collider("/World/quad", hull([(-50, -50, 0), (50, -50, 0), (50, 50, 0), (-50, 50, 0)]))
    scene.body("body", shape, (3, 1, side))
    assert trajectory(scene.simulate(), 120)[-1, 0, :3] == pytest.approx([3, 1, (0.05 - OWN_SAG) * side], abs=1e-6)


def test_a_heap_in_a_bin_comes_to_rest():
    scene = jumble(144, columns=3)
    for index, (x, y) in enumerate([(-0.2, 0.16), (0.52, 0.16), (0.16, -0.2), (0.16, 0.52)]):
        scene.collider(f"/World/wall_{index}", box(*((0.1, 0.5) if index < 2 else (0.5, 0.1)), 2), (x, y, 2))
    physx = scene.simulate()
    contacts = physx.create_contact_binding("/**")
    physx.step_n_sync(600, 1 / 120)
    end = state(physx)
    assert (np.abs(end[:, :2] - 0.16) < 0.26).all()
    assert end[:, 2].min() > 0
    assert physx.get_solver_stats().max_penetration < 0.003 * 0.05  # 0.3 % of the greatest half extent
    assert np.median(np.linalg.norm(end[:, 7:10], axis=1)) < 1e-4
    # The forces between bodies cancel, which leaves those of the floor and the walls.
    total = (contacts.read_net_forces() + contacts.read_net_friction_forces()).sum(axis=0)
    assert total / (144 * G) == pytest.approx([0, 0, 1], abs=2e-3)


def test_rest_offsets_keep_shapes_apart():
    scene = Scene()
    scene.body("box", None, (0, 0, 0.2))
    scene.collider(
        "box/shape", box(0.05), attributes={"physxCollision:restOffset": 0.01, "physxCollision:contactOffset": 0.02}
    )
    assert trajectory(scene.simulate(), 120)[-1, 0, 2] == pytest.approx(0.06 - OWN_SAG, abs=1e-6)


@pytest.mark.parametrize(("dt", "least_swing"), [(1 / 60, 0.27), (1 / 240, 0.29)])
def test_a_weighted_ball_rocks_at_its_period_and_gains_no_energy(dt, least_swing):
    scene = Scene(friction=1.0)
    tilt, weight = Rotation.from_rotvec([0, 0.3, 0]), (0.0, 0.0, -0.05)
    inertia = {"physics:centerOfMass": weight, "physics:diagonalInertia": (0.004, 0.004, 0.004)}
    scene.body("ball", sphere(0.1), (0, 0, 0.1), tilt.as_quat(), attributes=inertia)
    path = trajectory(scene.simulate(), int(10 / dt), dt)[:, 0]
    angle = Rotation.from_quat(path[:, 3:7]).as_rotvec()[:, 1]
    assert np.abs(angle).max() < 0.3
    assert np.abs(angle[-int(1 / dt) :]).max() > least_swing

    def seconds_per_radian(at):
        about_contact = 0.004 + 0.1**2 + 0.05**2 - 2 * 0.1 * 0.05 * np.cos(at)
        return np.sqrt(about_contact / (2 * G * 0.05 * (np.cos(at) - np.cos(0.3))))

    before = np.flatnonzero((angle[:-1] > 0) & (angle[1:] <= 0))
    upright = dt * (before + angle[before] / (angle[before] - angle[before + 1]))
    assert np.diff(upright).mean() == pytest.approx(4 * quad(seconds_per_radian, 0, 0.3)[0], rel=0.003)


@pytest.mark.parametrize(("count", "half"), [(20, 0.05), (40, 0.05), (25, 0.02)])
def test_a_tower_that_is_set_up_at_rest_never_sinks_far_and_stays_up(count, half):
    scene = Scene()
    for level in range(count):
        scene.body(f"cube_{level:02}", box(half), (0, 0, half * (2 * level + 1)))
    physx = scene.simulate()
    top = trajectory(physx, 900, 1 / 60)[:, -1, :3] - (0, 0, half * (2 * count - 1))
    assert np.abs(top[:, 2]).max() < 0.0018 * count * half
    assert np.abs(top[:, :2]).max() < 1e-4 * half
    assert -top[-1, 2] == pytest.approx(tower_sag(count, 60 * physx.get_solver_stats().max_substeps), rel=0.01)


@pytest.mark.parametrize("gap", [1e-4, 1e-3, 4e-3])
def test_a_tower_whose_cubes_start_a_little_apart_settles_to_the_same_sag(gap):
    scene = Scene()
    for level in range(20):
        scene.body(f"cube_{level:02}", box(0.05), (0, 0, 0.05 + (0.1 + gap) * level))
    physx = scene.simulate()
    sag = 1.95 - trajectory(physx, 90, 1 / 60)[:, -1, 2]
    assert sag.max() < 0.0025
    assert sag[-1] == pytest.approx(tower_sag(20, 60 * physx.get_solver_stats().max_substeps), rel=0.01)


@pytest.mark.parametrize(("count", "thickness", "half"), [(5, 0.001, 0.05), (5, 0.001, 0.1), (8, 0.003, 0.1)])
def test_thin_plates_stay_stacked_on_a_slope(count, thickness, half):
    scene, tilt = Scene(ground=False), Rotation.from_euler("y", 10, degrees=True)
    scene.collider("/World/slope", plane(), rotation=tilt.as_quat())
    for level in range(count):
        place = tilt.apply([0, 0, thickness * (level + 0.5)])
        scene.body(f"plate_{level}", box(half, half, thickness / 2), place, tilt.as_quat(), mass=0.05)
    path = trajectory(scene.simulate(), 300, 1 / 60)[..., :3]
    slip, height = path @ tilt.apply([1, 0, 0]), path[-1] @ tilt.apply([0, 0, 1])
    assert np.abs(slip).max() < 3e-5
    assert np.abs(slip[-1] - slip[150]).max() < 1e-7  # friction gives elastically, and then does not creep
    np.testing.assert_allclose(np.diff(height), thickness, rtol=0.04)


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
    path = trajectory(physx, 300, 1 / 60)[..., :2]
    assert np.abs(path - start).max() < 5e-5
    assert np.abs(path[-1] - path[150]).max() < 1e-6
