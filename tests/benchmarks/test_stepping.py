"""The time of one step."""

import numpy as np
import pytest

from tests.benchmarks.workloads import FIVE_VIEWS, cartpole, humanoid, randomizer
from tests.robots import bind_robots, get, put, read_robots
from tests.scenes import DT, G, Scene, author, bind, box, box_mesh, jumble, read, sphere
from tests.showcase import SLEEPY, SPECULATIVE, SWEPT, field_of_instances, hills, pile_on_a_million_triangles

pytestmark = pytest.mark.benchmark(group="stepping")

SETTLING_STEPS = 120
ROUNDS = 120  # a fixed number, so that every run times the same moments of its scene
LOWEST_ORIGIN = -0.09  # of a body on the ground: that of a random hull may lie this far outside it


def time_steps(benchmark, physx):
    benchmark.pedantic(physx.step_sync, (DT,), rounds=ROUNDS, warmup_rounds=SETTLING_STEPS)
    benchmark.extra_info["bodies"] = len(read(physx, "MASS"))
    assert not physx.world_status().any()


@pytest.mark.parametrize("worlds", [1, 256, 4096])
def test_small_worlds_of_eight_bodies(benchmark, bench_device, worlds):
    with jumble(8).simulate(worlds, device=bench_device) as physx:
        time_steps(benchmark, physx)
        assert read(physx, "POSE")[:, 2].min() > LOWEST_ORIGIN


def test_one_large_world_of_4096_bodies(benchmark, bench_device):
    with jumble(4096, columns=16).simulate(device=bench_device) as physx:
        time_steps(benchmark, physx)
        assert read(physx, "POSE")[:, 2].min() > LOWEST_ORIGIN


def test_free_flight_of_100000_bodies(benchmark, bench_device):
    scene = Scene(ground=False)
    scene.body("ball", sphere(0.1), spin=(1, 2, 3))
    with scene.simulate(100_000, device=bench_device) as physx:
        time_steps(benchmark, physx)
        np.testing.assert_allclose(read(physx, "VELOCITY")[:, 2], -G * DT * (SETTLING_STEPS + ROUNDS), rtol=1e-3)


@pytest.mark.parametrize("kind", [SWEPT, SWEPT | SPECULATIVE], ids=["swept", "both"])
def test_4096_shots_that_ricochet_in_rooms(benchmark, bench_device, kind):
    scene = Scene(ground=False, friction=0.0, restitution=1.0)
    author(scene.physics, {"physxScene:enableCCD": True})
    scene.collider("/World/room", box_mesh(1, 1, 1))
    scene.body("shot", sphere(0.01), attributes=kind)
    with scene.simulate(4096, device=bench_device) as physx:
        bind(physx, "VELOCITY").write(np.random.default_rng(0).uniform(-100, 100, (4096, 6)))
        time_steps(benchmark, physx)
        assert np.abs(read(physx, "POSE")[:, :3]).max() < 1
        assert np.median(np.linalg.norm(read(physx, "VELOCITY")[:, :3], axis=1)) > 50


def test_1024_worlds_of_eight_bodies_on_a_million_triangles(benchmark, bench_device):
    places = [(2 * (index % 32) - 31, 2 * (index // 32) - 31, 0, 0, 0, 0, 1) for index in range(1, 1024)]
    with pile_on_a_million_triangles().simulate(1024, places, device=bench_device) as physx:
        time_steps(benchmark, physx)
        x, y, z = read(physx, "POSE")[:, :3].T
        assert (z - hills(x, y)).min() > LOWEST_ORIGIN


@pytest.mark.parametrize("asleep", [False, True], ids=["awake", "asleep"])
def test_4096_worlds_of_a_resting_tower(benchmark, bench_device, asleep):
    scene = Scene()
    for level in range(8):
        scene.body(f"cube_{level}", box(0.05), (0, 0, 0.05 + 0.1 * level), attributes=SLEEPY if asleep else {})
    with scene.simulate(4096, device=bench_device) as physx:
        time_steps(benchmark, physx)
        assert read(physx, "VELOCITY").any() != asleep


def test_one_world_of_100000_instances(benchmark, bench_device):
    with field_of_instances(100_000).simulate(device=bench_device) as physx:
        time_steps(benchmark, physx)
        np.testing.assert_allclose(read(physx, "POSE")[:, 2], 0.05, atol=1e-3)


@pytest.mark.parametrize("views", ["none", *FIVE_VIEWS])
def test_4096_cartpoles(benchmark, bench_device, views):
    with cartpole().simulate(4096, device=bench_device) as physx:
        for name in FIVE_VIEWS.get(views, ()):
            bind_robots(physx, name).view()
        put(physx, "DOF_ACTUATION_FORCE", (0.5, 0))
        time_steps(benchmark, physx)
        assert get(physx, "DOF_POSITION")[0] > 0.2


@pytest.mark.parametrize("worlds", [1, 1024])
def test_humanoids_that_have_fallen_over(benchmark, bench_device, worlds):
    with humanoid().simulate(worlds, device=bench_device) as physx:
        time_steps(benchmark, physx)
        assert 0 < get(physx, "ROOT_POSE")[2] < 0.5


def test_1024_humanoids_with_their_own_masses_friction_and_gains(benchmark, bench_device):
    with humanoid().simulate(1024, device=bench_device) as physx:
        randomizer(physx)()
        time_steps(benchmark, physx)
        assert read_robots(physx, "BODY_MASS")[:, 0].std() > 0.5
