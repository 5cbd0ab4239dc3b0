"""A world's bits depend on its own inputs alone, whatever features it and its neighbours use."""

import numpy as np
import pytest

from ovphysx import PhysX
from ovphysx.kernels.cpu.launcher import supported_lanes
from tests.api.helpers import assert_same_bits, env, placed_at
from tests.scenes import DT, ENV, Scene, bind, jumble, obstacle_course, state, trajectory
from tests.showcase import FEATURES, rescale, showcase

STEPS = 120
# Copies of the showcase in a world, and worlds. The large one has a tree, and all threads work on it together.
SIZES = {"small": (1, 19), "large": (28, 1)}


class Case:
    def __init__(self, copies, worlds):
        self.scene, self.copies, self.worlds = showcase(), copies, worlds
        self.expected = self.outcome(self.start(1, num_threads=1))[0]

    def start(self, worlds, **config):
        physx = self.scene.simulate(worlds, **config)
        beside = range(1, self.copies)
        places = placed_at([(0, 3 * index, 0) for index in beside]).reshape(-1, 7)
        physx.clone(ENV, [f"/World/beside_{index}" for index in beside], places, env_ids=[0] * len(beside))
        return rescale(physx)

    def outcome(self, physx, steps=STEPS):
        physx.step_n_sync(steps, DT)
        return state(physx, "/World/**").reshape(physx.world_count, -1, 13)

    def check(self, **config):
        assert_same_bits(self.outcome(self.start(self.worlds, **config)), self.expected)


@pytest.fixture(scope="module", params=SIZES)
def case(request):
    return Case(*SIZES[request.param])


def test_the_showcase_sleeps_and_wakes_within_the_steps_that_are_compared():
    physx = showcase().simulate()
    still = ~trajectory(physx, STEPS, pattern="/(tower_1|hanging|sleeper)")[..., 7:].any(axis=2)
    assert still[[5, 60, -1]].tolist() == [[False, True, False], [True, False, True], [False, False, True]]


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_batch_and_the_thread_count_change_no_bit(case, threads):
    case.check(num_threads=threads)


@pytest.mark.parametrize("lanes", supported_lanes())
def test_the_simd_width_changes_no_bit(case, lanes, monkeypatch):
    monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
    case.check()


@pytest.mark.parametrize("capacity", [1, 20_000])
def test_contact_capacity_changes_no_bit(case, capacity):
    case.check(contacts_per_world=capacity)


def test_changes_to_another_world_in_mid_run_change_no_bit(case):
    physx = case.start(1)
    for index in range(5):
        physx.step_n_sync(STEPS // 5, DT)
        physx.clone(ENV, [f"/other_{index}"])
        physx.remove_usd(physx.add_usd(Scene().stage, f"/other_{index}/more")[0])
    assert_same_bits(state(physx, "/World/**"), case.expected)


def test_a_reset_world_repeats_itself_while_its_neighbours_are_elsewhere_in_time():
    physx = rescale(showcase().simulate(3))
    first = trajectory(physx, STEPS, pattern=f"{env(1)}/**")
    physx.reset_worlds([1])
    assert_same_bits(trajectory(physx, STEPS, pattern=f"{env(1)}/**"), first)


@pytest.fixture(scope="module")
def unlike_worlds():
    """A world for each feature, and one that uses none, beside each other; each in two slots."""
    scenes = {feature.__name__: showcase(feature) for feature in FEATURES} | {"none": jumble(12, restitution=0.3)}
    physx, roots = PhysX(device="cpu"), [f"/{side}/{name}" for side in "ab" for name in scenes]
    for root in roots:
        physx.add_usd(scenes[root[3:]].stage, root)
    physx.assign_worlds(np.random.default_rng(0).permutation(roots).tolist())
    physx.step_n_sync(STEPS, DT)
    return scenes, physx


@pytest.mark.parametrize("name", [*(feature.__name__ for feature in FEATURES), "none"])
def test_the_features_of_other_worlds_change_no_bit(unlike_worlds, name):
    scenes, together = unlike_worlds
    alone = trajectory(scenes[name].simulate(), STEPS)[-1]
    for side in "ab":
        assert_same_bits(state(together, f"/{side}/{name}/**"), alone)


@pytest.mark.parametrize("lanes", supported_lanes())
def test_a_world_of_fast_bodies_changes_no_bit_of_its_neighbours(lanes, monkeypatch):
    def outcome(haste):
        physx = obstacle_course().simulate(len(haste))
        velocities = bind(physx, "VELOCITY")
        velocities.write(velocities.read() * np.repeat(haste, velocities.count // len(haste))[:, None])
        physx.step_n_sync(60, 1 / 60)
        return state(physx).reshape(len(haste), -1).view(np.int32)

    haste = np.float32([1, 0, 0.02, 3, 0.3])
    alone = np.concatenate([outcome(haste[[index]]) for index in range(len(haste))])
    monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
    np.testing.assert_array_equal(outcome(haste), alone)
