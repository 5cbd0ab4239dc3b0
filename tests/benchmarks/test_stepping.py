"""The time of one step."""

import numpy as np
import pytest

from tests.scenes import DT, G, Scene, jumble, read, sphere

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
