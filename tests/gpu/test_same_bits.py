"""The GPU gives the CPU's bits, and the emulator notices when it would not."""

import json

import numpy as np
import pytest

from ovphysx.kernels.gpu import launcher as gpu_launcher
from tests.gpu.emulator.machine import machine
from tests.gpu.robot_scenarios import ROBOT_SCENARIOS
from tests.gpu.scenarios import SCENARIOS, kinematic_bodies_shared_and_own
from tests.reliability.test_pinned_results import CASES, PINS, state_hash
from tests.scenes import jumble


def assert_same_bits(scenario, cupy):
    for index, (gpu, cpu) in enumerate(zip(scenario("gpu", cupy), scenario("cpu", np), strict=True)):
        assert np.isfinite(cpu).all()
        bits = f"u{cpu.itemsize}"
        np.testing.assert_array_equal(gpu.view(bits), cpu.view(bits), f"the bits of observation {index} differ")


@pytest.mark.parametrize("scenario", SCENARIOS + ROBOT_SCENARIOS)
def test_the_gpu_gives_the_cpus_bits(cupy, scenario):
    assert_same_bits(scenario, cupy)


def test_the_emulator_notices_missing_barriers(emulated_gpu):
    machine.kernels_without_barriers.add("ovphysx_solve")  # it computes no indices, so its races corrupt no memory
    with pytest.raises(AssertionError, match="bits of observation"):
        assert_same_bits(kinematic_bodies_shared_and_own, emulated_gpu)


def test_the_emulator_notices_a_grid_that_is_not_cooperative(emulated_gpu, monkeypatch):
    machine.honours_cooperation = False
    monkeypatch.setattr(gpu_launcher, "WIDE_SIZE", 1)
    physx = jumble(8).simulate(device="gpu")
    with pytest.raises(RuntimeError, match="not resident"):
        physx.warmup()  # which queues one kernel: a step would leave more faults behind for the next test
        physx.wait_all()


@pytest.mark.parametrize("name", CASES)
def test_the_gpu_gives_the_pinned_bits(cupy, name):
    assert state_hash(name, "gpu") == json.loads(PINS.read_text())[name]
