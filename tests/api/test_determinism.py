"""A world's bits depend on its own inputs alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pxr import Sdf, UsdGeom

from ovphysx import PhysX
from ovphysx.kernels.cpu.launcher import supported_lanes
from tests.api.helpers import assert_same_bits, env, placed_at
from tests.scenes import DT, ENV, bind, jumble, read, state, trajectory

# Bodies, columns, worlds and steps. The large world has a tree, and all threads work on it together.
SIZES = {"small": (12, 2, 37, 150), "large": (1100, 12, 1, 50)}


class Case:
    def __init__(self, bodies, columns, worlds, steps):
        self.scene, self.worlds, self.steps = jumble(bodies, columns=columns, restitution=0.3), worlds, steps
        self.expected = self.outcome(self.scene.simulate(num_threads=1))[0]

    def outcome(self, physx):
        physx.step_n_sync(self.steps, DT)
        return state(physx).reshape(physx.world_count, -1, 13)

    def check(self, **config):
        assert_same_bits(self.outcome(self.scene.simulate(self.worlds, **config)), self.expected)


@pytest.fixture(scope="module", params=SIZES)
def case(request):
    return Case(*SIZES[request.param])


@pytest.mark.parametrize("threads", [2, np.int64(3), 7])
def test_the_thread_count_changes_no_bit(case, threads):
    case.check(num_threads=threads)


@pytest.mark.parametrize("lanes", supported_lanes())
def test_the_simd_width_changes_no_bit(case, lanes, monkeypatch):
    monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
    case.check()


@pytest.mark.parametrize("capacity", [1, np.int32(20_000)])
def test_contact_capacity_changes_no_bit(case, capacity):
    case.check(contacts_per_world=capacity)


def test_single_steps_equal_many_at_once_while_storage_grows(case):
    assert_same_bits(trajectory(case.scene.simulate(contacts_per_world=1), case.steps)[-1], case.expected)


def test_ten_kilometres_round_the_reported_positions_and_nothing_else(case):
    offset = np.float32([10_000, -7_000.25, 0])
    near, far = case.outcome(case.scene.simulate(2, placed_at([offset])))
    assert_same_bits(near, case.expected)
    assert_same_bits(far[:, 2:], near[:, 2:])
    assert np.abs(far[:, :3].astype(float) - offset - near[:, :3]).max() <= 0.501 * np.spacing(offset[0])


def test_unlike_neighbours_and_the_slot_change_no_bit(case):
    physx = PhysX(device="cpu")
    for index, scene in enumerate([jumble(3, seed=1), jumble(100, seed=2, columns=5), case.scene, jumble(9, seed=3)]):
        physx.add_usd(scene.stage, f"/scene_{index}")
    physx.assign_worlds([f"/scene_{index}" for index in (3, 1, 2, 0)])
    physx.step_n_sync(case.steps, DT)
    assert_same_bits(state(physx, "/scene_2/**"), case.expected)


def test_a_world_authored_far_away_equals_one_at_the_origin():
    scene = jumble(12)
    expected = trajectory(scene.simulate(), 60)
    layer = scene.stage.GetRootLayer()
    Sdf.CopySpec(layer, ENV, layer, env(1))
    UsdGeom.Xformable(scene.stage.GetPrimAtPath(env(1))).AddTranslateOp().Set((10_000, 0, 0))
    physx = scene.simulate()
    physx.assign_worlds([env(0), env(1)])
    assert_same_bits(trajectory(physx, 60, pattern=f"{env(1)}/*")[..., 1:], expected[..., 1:])


def test_32_drops_give_the_same_bits_in_another_order_and_batch():
    scene, rng = jumble(4), np.random.default_rng(0)
    heights, spins = rng.uniform(0, 2, 32), rng.uniform(-5, 5, (32, 4, 3))

    def drop(order):
        physx = scene.simulate(len(order))
        bind(physx, "POSE").view()[:, 2] += np.repeat(heights[order], 4).astype(np.float32)
        bind(physx, "VELOCITY").view()[:, 3:] = spins[order].reshape(-1, 3)
        physx.step_n_sync(1000, DT)
        return state(physx).reshape(len(order), -1)

    expected = drop(np.arange(32))
    assert len(np.unique(expected, axis=0)) == 32
    for order in (rng.permutation(32), rng.integers(32, size=75), rng.permutation(32)[:5], [17]):
        assert_same_bits(drop(order), expected[order])


def test_a_force_acts_once_in_a_step_that_is_retried_for_want_of_storage():
    velocities = []
    for capacity in (1, 1000):
        physx = jumble(8).simulate(3, contacts_per_world=capacity)
        bind(physx, "POSE").view()[8:16, :3] *= 0.5  # only this world overflows
        bind(physx, "FORCE").view()[...] = 20
        physx.step_n_sync(3, DT)
        velocities.append(read(physx, "VELOCITY"))
    assert_same_bits(*velocities)


def test_scenes_stepped_from_several_threads_do_not_disturb_each_other():
    scenes = [jumble(8, seed) for seed in range(4)]

    def run(physx):
        return trajectory(physx, 60)

    expected = [run(scene.simulate(40, num_threads=1)) for scene in scenes]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(run, [scene.simulate(40, num_threads=3, contacts_per_world=1) for scene in scenes])
    for actual, alone in zip(results, expected, strict=True):
        assert_same_bits(actual, alone)
