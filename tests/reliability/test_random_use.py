"""No sequence of calls crashes, hangs, raises anything but a PhysXError, or hides a non-finite state."""

import contextlib

import numpy as np
import pytest

from ovphysx import WorldStatus
from ovphysx.tensors.types import ROBOT_SPECS, SPECS
from tests.api.helpers import assert_same_bits
from tests.fuzzing import rounds
from tests.reliability.random_use import ACTIONS, RandomUser, any_numbers, check_padding, scenes
from tests.scenes import DT, bind, state


@pytest.mark.parametrize("seed", rounds(4))
def test_any_calls_with_any_numbers_are_survived(seed):
    user = RandomUser(seed)
    for turn in range(400):
        user.act()
        if turn % 10 == 0:
            check_padding(user.physx)
    assert len(user.done) > len(ACTIONS) / 2, "too many calls were refused for this to test much"


@pytest.mark.filterwarnings("ignore::ovphysx.PhysXWarning")
@pytest.mark.parametrize("seed", rounds(5))
def test_no_numbers_in_one_worlds_views_reach_its_neighbours(seed):
    rng, physx = np.random.default_rng(seed), scenes()[seed % len(scenes())].simulate(3, num_threads=2)
    physx.step_n_sync(rng.integers(30), DT)
    writable = [kind for kind, spec in (SPECS | ROBOT_SPECS).items() if spec.watch is not None]
    views = {}
    for kind in writable:
        binding = physx.create_tensor_binding("/World/envs/env_1/**", tensor_type=kind)
        with contextlib.suppress(BufferError):
            if (view := binding.view()).size:
                views[kind] = view
    start, others = physx.capture_state(), bind(physx, "POSE").worlds != 1
    physx.step_n_sync(3, DT)
    expected = state(physx)[others]
    for kind in 2 * list(views):
        physx.restore_state(start)
        for view in views[kind], views[rng.choice(list(views))]:
            with np.errstate(all="ignore"):
                np.copyto(view, any_numbers(rng, view.shape), "unsafe", rng.random(view.shape) < rng.random() ** 2)
        physx.step_n_sync(3, DT)
        assert_same_bits(state(physx)[others], expected)
        assert physx.world_status()[1] & WorldStatus.NON_FINITE or np.isfinite(state(physx)).all()
    check_padding(physx)
