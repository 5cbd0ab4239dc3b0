import gc
import importlib
import signal
import zlib

import pytest

from ovphysx.kernels.gpu.launcher import why_no_gpu
from tests.gpu.emulator import hooks
from tests.gpu.emulator.machine import driver, machine

if hooks.is_chosen():
    hooks.install_with_cupy()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cupy" in item.fixturenames or item.name.endswith("[gpu]"):
            item.add_marker("gpu")


@pytest.fixture(scope="session", autouse=True)
def cooking_cache(tmp_path_factory):
    """Keeps the tests out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OVPHYSX_CACHE_DIR", str(tmp_path_factory.mktemp("cooked")))
        yield


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A process that was started in the background ignores it."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.fixture
def emulated_gpu(request):
    """Gives the real CuPy, with two emulated cards: `device="gpu"` runs the GPU's source and launcher on the host."""
    if not hooks.is_chosen():
        pytest.skip("this process has the hardware: OVPHYSX_TEST_GPU=emulated chooses the emulator")
    pytest.importorskip("cupy")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "is_plugged_in", True)
        cupy = hooks.emulated_cupy(patch)
        gc.collect()  # an earlier scene waits for its device when it is collected, which would count in this test
        cupy.get_default_pinned_memory_pool().free_all_blocks()
        cupy.get_default_memory_pool().free_all_blocks()
        machine.reset(seed=zlib.crc32(request.node.name.encode()))
        driver.contexts.clear()
        yield cupy
        driver.faults.clear()
        driver.finish()


@pytest.fixture
def cupy(request):
    """The module behind `device="gpu"`, on this process's emulator or real GPU. Only the emulator counts traffic."""
    if hooks.is_chosen():
        return request.getfixturevalue("emulated_gpu")
    if reason := why_no_gpu():
        pytest.skip(reason)
    return importlib.import_module("cupy")
