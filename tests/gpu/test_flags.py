"""What a GPU cannot refuse or redo without making the host wait, it skips and flags."""

import numpy as np
import pytest

from ovphysx import PhysXWarning, WorldStatus
from tests.scenes import DT, bind, jumble, read, state

WORLDS = 3


def by_world(physx):
    return state(physx).reshape(WORLDS, -1, 13)


def status(physx):
    return physx.world_status().get().tolist()


def test_an_impossible_value_on_the_device_is_skipped(cupy):
    physx = jumble(1).simulate(WORLDS, device="gpu")
    with pytest.warns(PhysXWarning, match="world 1 got an impossible value"):
        bind(physx, "MASS").write(cupy.asarray([2.0, -1.0, 3.0]))
        physx.wait_all()
    assert read(physx, "MASS").tolist() == [2, 1, 3]
    assert status(physx) == [0, WorldStatus.BAD_INPUT, 0]


@pytest.mark.parametrize("stray", [-1, 2])
def test_a_stray_index_on_the_device_is_skipped(cupy, stray):
    physx = jumble(2).simulate(WORLDS, device="gpu")
    with pytest.warns(PhysXWarning, match="world 2 got an impossible value or index"):
        bind(physx, "MASS", "/World/envs/env_2/*").write(cupy.asarray([2.0, 3.0]), indices=cupy.asarray([0, stray]))
        physx.wait_all()
    assert read(physx, "MASS").tolist() == [1, 1, 1, 1, 2, 1]
    assert status(physx) == [0, 0, WorldStatus.BAD_INPUT]


def test_a_stray_world_on_the_device_is_not_reset(cupy):
    physx = jumble(2).simulate(WORLDS, device="gpu")
    loaded = by_world(physx)
    physx.step_sync(DT)
    moved = by_world(physx)
    with pytest.warns(PhysXWarning, match="world 0 got an impossible value or index"):
        physx.reset_worlds(cupy.asarray([1, WORLDS]))
        assert status(physx) == [WorldStatus.BAD_INPUT, 0, 0]
        physx.wait_all()
    np.testing.assert_array_equal(by_world(physx), [moved[0], loaded[1], moved[2]])


def test_a_nan_freezes_its_world_alone_until_it_is_reset(cupy):
    gpu, cpu = (jumble(4).simulate(WORLDS, device=device) for device in ("gpu", "cpu"))
    loaded = by_world(cpu)
    bind(gpu, "FORCE").view()[5, 0] = np.nan
    with pytest.warns(PhysXWarning, match="world 1 turned non-finite"):
        gpu.step_n_sync(20, DT)
    cpu.step_n_sync(20, DT)
    moved = by_world(cpu)
    np.testing.assert_array_equal(by_world(gpu), [moved[0], loaded[1], moved[2]])
    gpu.reset_worlds([1])
    gpu.step_n_sync(20, DT)
    np.testing.assert_array_equal(by_world(gpu)[1], moved[1])
    assert status(gpu) == [0, 0, 0]
