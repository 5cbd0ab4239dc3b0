"""What CUDA's own errors look like to the user."""

import os
import sys
from types import SimpleNamespace

import pytest

from ovphysx import PhysX, PhysXError, PhysXWarning, devices
from ovphysx.kernels.gpu import launcher as gpu_launcher
from tests.gpu.emulator.machine import driver
from tests.gpu.test_streams import free_balls
from tests.scenes import DT, jumble

OUT_OF_MEMORY, NOT_INITIALIZED, ILLEGAL_ADDRESS = 2, 3, 700


@pytest.mark.parametrize("call", ["malloc", "hostAlloc", "graphLaunch", "moduleGetFunction"])
def test_lack_of_memory_is_a_memory_error_wherever_cuda_finds_it(emulated_gpu, monkeypatch, call):
    physx = jumble(2).simulate(device="gpu")
    monkeypatch.setitem(driver.faults, call, OUT_OF_MEMORY)
    with pytest.raises(MemoryError, match=r"(?i)out of memory|not enough memory"):
        physx.step(DT)


def test_a_kernels_fault_is_not_taken_for_a_timeout(emulated_gpu, monkeypatch):
    physx = free_balls()
    physx.step(DT)
    with monkeypatch.context() as patch:
        patch.setattr(emulated_gpu.cuda.runtime, "streamQuery", lambda stream: ILLEGAL_ADDRESS)
        patch.setitem(driver.faults, "streamSynchronize", ILLEGAL_ADDRESS)
        with pytest.raises(RuntimeError, match="cudaErrorIllegalAddress"):
            physx.wait_all(timeout_ns=0)


def test_a_forked_process_is_told_to_spawn(emulated_gpu, monkeypatch):
    physx, child = free_balls(), os.getpid() + 1
    with monkeypatch.context() as patch:
        patch.setattr(gpu_launcher, "os", SimpleNamespace(getpid=lambda: child))
        patch.setattr(devices, "has_driver", lambda: True)
        for call in (lambda: physx.step(DT), physx.wait_all, lambda: PhysX(device="gpu")):
            with pytest.raises(PhysXError, match=r"forked.*spawn"):
                call()
        with pytest.warns(PhysXWarning, match=r"forked.*using the CPU"):
            assert PhysX().device == "cpu"


def test_a_fork_is_told_to_spawn_if_another_library_started_cuda_in_its_parent(emulated_gpu, monkeypatch):
    monkeypatch.setitem(driver.faults, "getDeviceCount", NOT_INITIALIZED)
    with pytest.raises(PhysXError, match=r"cudaErrorInitializationError.*forked"):
        PhysX(device="gpu")


@pytest.mark.parametrize("attribute", ["device_id", "device_index"], ids=["cupy", "torch"])
def test_a_stream_of_another_gpu_is_refused(emulated_gpu, attribute):
    with pytest.raises(PhysXError, match="belongs to cuda:1"):
        free_balls().stream = SimpleNamespace(cuda_stream=0x77, **{attribute: 1})


def test_a_broken_cupy_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("raise ImportError('\\n===\\nlibcublas.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    assert "libcublas.so is missing" in gpu_launcher.why_no_gpu()
