"""Past a limit comes a refusal, and a lack of memory leaves the scene usable."""

import contextlib
import itertools
import os
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

from ovphysx import PhysXError, WorldStatus, limits
from ovphysx.kernels.cpu.launcher import CpuLauncher
from tests.api.helpers import assert_same_bits, envs, refused, resting_box
from tests.reliability.processes import in_a_new_process
from tests.reliability.scenes import scattered_balls
from tests.scenes import DT, ENV, bind, state
from tests.showcase import field_of_instances

can_be_capped = pytest.mark.skipif(
    sys.platform != "linux" or "san.so" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's cap on the address space, of which a sanitizer reserves terabytes",
)


@contextlib.contextmanager
def spare_memory(megabytes):
    used, usual = int(Path("/proc/self/statm").read_text().split()[0]), resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used * resource.getpagesize() + megabytes * 2**20, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, usual)


@contextlib.contextmanager
def failing_allocations(first):
    """Every allocation of a buffer fails, from that one on."""
    calls, allocate = itertools.count(), CpuLauncher.allocate

    def failing(self, size):
        if next(calls) >= first:
            raise MemoryError("no more")
        return allocate(self, size)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CpuLauncher, "allocate", failing)
        yield


def clone_under_caps():
    scene = field_of_instances(1000)
    physx, twin = scene.simulate(), scene.simulate()
    physx.step(DT), twin.step(DT)
    too_many, many = envs(1, 17_000), envs(1, 150)
    with refused(physx, r"17,000,000 bodies, and the limit is 16,777,216"), spare_memory(30):
        physx.clone(ENV, too_many)
    for megabytes in (10, 100, 300):  # too little for the model, and too little for the buffers
        with refused(physx, "clone ran out of memory", MemoryError), spare_memory(megabytes):
            physx.clone(ENV, many)
    for each in (physx, twin):
        each.clone(ENV, many[:2])
        each.step_n_sync(5, DT)
    assert_same_bits(state(physx), state(twin))


def pile_up_under_a_cap():
    physx = field_of_instances(3000).simulate(2)
    physx.step(DT)
    pose = bind(physx, "POSE").view()
    pose[3000:, :3] = 0, 0, 1
    with pytest.raises(MemoryError, match="world 1 stood still for want of memory"), spare_memory(200):
        physx.step(DT)
    physx.reset_worlds([1])
    physx.step(DT)
    assert not physx.world_status().any()


@can_be_capped
@pytest.mark.parametrize("program", [clone_under_caps, pile_up_under_a_cap])
def test_a_scene_outlives_a_cap_on_memory(program):
    in_a_new_process(program)


@pytest.mark.parametrize("first", range(0, 12, 3))
@pytest.mark.parametrize("steps", [1, 5])
def test_a_world_whose_storage_cannot_grow_stands_still_and_the_others_go_on(first, steps):
    physx, twin = (scattered_balls(40).simulate(9, num_threads=2) for _ in range(2))
    physx.step(DT), twin.step(DT)
    bind(physx, "VELOCITY").view()[:, 0] = bind(twin, "VELOCITY").view()[:, 0] = 1
    bind(physx, "POSE").view()[40:80, :3] *= 0.001
    before = state(physx)[40:80]
    with failing_allocations(first), pytest.raises(MemoryError, match=r"world 1 stood still.*no more") as caught:
        physx.step_n_sync(steps, DT)
    assert isinstance(caught.value, PhysXError)
    twin.step_n_sync(physx.step_count - 1, DT)
    others = np.arange(360) // 40 != 1
    assert_same_bits(state(physx)[others], state(twin)[others])
    assert_same_bits(state(physx)[~others], before)
    assert physx.world_status().tolist() == [0, WorldStatus.OVERFLOW] + [0] * 7

    physx.step(DT), twin.step(DT)
    assert_same_bits(state(physx)[others], state(twin)[others])
    assert (state(physx)[~others] != before).any()


def test_a_state_whose_contacts_do_not_fit_is_not_restored():
    source, physx = (scattered_balls(20).simulate() for _ in range(2))
    bind(source, "POSE").view()[:, :3] *= 0.001
    source.step(DT), physx.step(DT)
    snapshot = source.capture_state()
    with refused(physx, "restore_state ran out of memory", MemoryError), failing_allocations(0):
        physx.restore_state(snapshot)
    physx.restore_state(snapshot)
    assert_same_bits(state(physx), state(source))


def test_a_body_stays_awake_if_there_is_no_memory_for_the_contacts_of_sleepers():
    physx, twin = (resting_box().simulate() for _ in range(2))
    physx.step(DT), twin.step(DT)
    with refused(physx, "put_to_sleep ran out of memory", MemoryError), failing_allocations(0):
        physx.put_to_sleep(f"{ENV}/box")
    assert not physx.is_sleeping(f"{ENV}/box")
    physx.step(DT), twin.step(DT)
    assert_same_bits(state(physx), state(twin))


@pytest.mark.parametrize(("name", "most"), [("BODIES", 4), ("SHAPES", 5), ("WORLDS", 2)])
def test_clones_may_reach_a_limit_but_not_pass_it(name, most, monkeypatch):
    monkeypatch.setattr(limits, name, limits.Limit(most, "things"))
    physx = scattered_balls(2).simulate(2)
    with refused(physx, f"with 1 copies of {ENV}, the scene would have .* things, and the limit is {most}"):
        physx.clone(ENV, envs(2, 3))


@pytest.mark.parametrize("name", ["BODIES", "SHAPES"])
def test_stages_count_together(name, monkeypatch):
    scene = scattered_balls(3)
    physx = scene.simulate()
    monkeypatch.setattr(limits, name, limits.Limit(5, "things"))
    with refused(physx, "with this stage, the scene would have [68] things, and the limit is 5"):
        physx.add_usd(scene.stage, "/more")


def test_a_buffer_that_an_int_cannot_index_is_refused():
    storage = scattered_balls(1).simulate()._core.ensure_engine().storage
    refusal = pytest.raises(MemoryError, match="measured needs 2,147,483,648 items")
    with refusal, storage.resizing({"measure": 2**31}):
        pass
    assert storage["measured"].size == storage.sizes["measure"] < 2**31


def test_pairs_are_counted_no_further_than_an_int_can():
    physx = field_of_instances(70_000).simulate()
    bind(physx, "POSE").view()[:, :3] = 0, 0, 1
    with pytest.raises(MemoryError, match="world 0 has more than 268,435,456 pairs"):
        physx.step(DT)
    physx.reset_worlds([0])
    physx.step(DT)
    assert not physx.world_status().any()
