"""Tensors that cross between a GPU's scene and another library: who owns their memory, and until when."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovphysx import PhysXError
from ovphysx.tensors.foreign import to_host
from tests.gpu.emulator.machine import driver
from tests.gpu.test_streams import MASS, WORLDS, fill_slowly, free_balls
from tests.scenes import DT, bind, read

VALUES = np.arange(6 * WORLDS, dtype=np.float32).reshape(WORLDS, 6)


class Producer:
    """From before DLPack 1.0."""

    def __init__(self, array, device=None):
        self._array, self._device = array, device or array.__dlpack_device__()

    def __dlpack_device__(self):
        return self._device

    def __dlpack__(self, stream=None):
        return self._array.__dlpack__(stream=stream)


def test_a_tensor_is_kept_until_the_device_has_read_it_and_no_longer(cupy):
    physx = free_balls()
    mass, masses = bind(physx, "MASS"), cupy.asarray(np.full(WORLDS, 5, np.float32))
    mass.write(masses)  # compiles what the next needs, which would outlast the slow fill
    fill_slowly(cupy, bind(physx, "FORCE").view(), 0.0)
    lent = weakref.ref(masses)
    mass.write(masses)
    del masses
    assert lent() is not None
    physx.wait_all()
    assert lent() is None


def test_a_loop_that_never_waits_does_not_hoard_tensors(emulated_gpu):
    physx, lent = free_balls(), []
    for _ in range(4):
        driver.finish()  # the card keeps up
        lent.append(weakref.ref(masses := emulated_gpu.asarray(np.ones(WORLDS, np.float32))))
        bind(physx, "MASS").write(masses)
    assert [tensor() is None for tensor in lent] == [True, True, True, False]


def test_pinned_memory_may_be_changed_as_soon_as_a_write_returns(cupy):
    physx = free_balls()
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(VALUES.nbytes), np.float32, VALUES.size).reshape(VALUES.shape)
    pinned[...], velocity = VALUES, bind(physx, "VELOCITY")
    fill_slowly(cupy, bind(physx, "FORCE").view(), 0.0)
    velocity.write(pinned)
    pinned[...] = 0
    assert_array_equal(to_host(velocity), VALUES)


def test_a_view_may_be_copied_onto_itself_in_another_order(cupy):
    velocity = bind(free_balls(), "VELOCITY")
    velocity.write(VALUES)
    velocity.write(velocity.view()[::-1])
    assert_array_equal(to_host(velocity), VALUES[::-1])
    velocity.read(velocity.view()[::-1])
    assert_array_equal(to_host(velocity), VALUES)


def test_a_consumer_that_asks_for_a_copy_gets_one(cupy):
    physx = free_balls()
    masses, inverses = (cupy.from_dlpack(bind(physx, name), copy=True) for name in ("MASS", "INV_MASS"))
    bind(physx, "MASS").write(np.ones(WORLDS))
    assert (masses.get().tolist(), inverses.get().tolist()) == ([MASS] * WORLDS, [1 / MASS] * WORLDS)
    assert np.from_dlpack(bind(physx, "MASS"), device="cpu", copy=True).tolist() == [1] * WORLDS


def test_an_older_producers_tensor_is_read_and_filled(cupy):
    velocity, target = bind(free_balls(), "VELOCITY"), cupy.zeros(VALUES.shape, np.float32)
    velocity.write(Producer(cupy.asarray(VALUES)))
    velocity.read(Producer(target))
    assert_array_equal(target.get(), VALUES)


@pytest.mark.parametrize("device", [(2, 1), (10, 0)], ids=["second GPU", "ROCm"])
def test_a_tensor_on_another_device_is_not_filled(cupy, device):
    with pytest.raises(PhysXError, match="another device"):
        bind(free_balls(), "VELOCITY").read(Producer(cupy.zeros(VALUES.shape, np.float32), device))


def test_a_stream_that_was_made_current_with_use_stays_current(cupy):
    physx, side = free_balls(), cupy.cuda.Stream(non_blocking=True)
    side.use()
    try:
        physx.step(DT)
        read(physx, "POSE")
        assert cupy.cuda.get_current_stream().ptr == side.ptr
    finally:
        cupy.cuda.Stream.null.use()
