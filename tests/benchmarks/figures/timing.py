"""Timing several things against each other."""

import time

import numpy as np

from tests.scenes import DT

ROUNDS = 9


def seconds(work, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def in_turns(*works, repeats=4):
    """The median time of each. They take turns, so scenes that change are compared at the same moments."""
    return np.median([[seconds(work, repeats) for work in works] for _ in range(ROUNDS)], axis=0)


def stepper(physx, settling_steps):
    """Takes one step at each call: `step_n_sync` would keep tiles in the cache from one step to the next."""
    physx.step_n_sync(settling_steps, DT)
    assert not physx.world_status().any()
    return lambda: physx.step_sync(DT)
