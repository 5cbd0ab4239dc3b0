"""The cost of capturing and restoring, beside that of the step that follows."""

import numpy as np
import pytest

from ovphysx import State
from tests.api.helpers import assert_same_bits
from tests.benchmarks.workloads import cartpole, humanoid, tabletop
from tests.scenes import DT, read

pytestmark = pytest.mark.benchmark(group="snapshots")

WORLDS = 1024


@pytest.fixture(params=[cartpole, tabletop, humanoid], ids=lambda make: make.__name__)
def physx(request, bench_device):
    with request.param().simulate(WORLDS, device=bench_device) as physx:
        physx.step_n_sync(60, DT)
        physx.restore_state(physx.capture_state())  # the first of each works out the worlds' fingerprints
        yield physx


def timed(benchmark, physx, work):
    """On a GPU, a call only queues its work."""
    benchmark(lambda: (work(), physx.wait_all()))


def test_forking_one_world_into_all(benchmark, physx):
    physx.step(DT, worlds=[7])
    timed(benchmark, physx, lambda: physx.restore_state(physx.capture_state([7]), source_worlds=[7]))
    poses = read(physx, "POSE").reshape(WORLDS, -1, 7)
    assert_same_bits(poses, poses[7])


def test_capturing_all(benchmark, physx):
    timed(benchmark, physx, physx.capture_state)


def test_restoring_all(benchmark, physx):
    snapshot = physx.capture_state()
    timed(benchmark, physx, lambda: physx.restore_state(snapshot))


def test_restoring_a_different_tenth_each_time(benchmark, physx):
    snapshot, rng = physx.capture_state(), np.random.default_rng(0)
    timed(benchmark, physx, lambda: physx.restore_state(snapshot, rng.random(WORLDS) < 0.1))


def test_saving_and_loading_all(benchmark, physx, tmp_path):
    snapshot, path = physx.capture_state(), tmp_path / "state.npz"
    benchmark(lambda: (snapshot.save(path), State.load(path)))
    benchmark.extra_info["megabytes"] = path.stat().st_size / 1e6


def test_a_step_for_comparison(benchmark, physx):
    timed(benchmark, physx, lambda: physx.step(DT))
