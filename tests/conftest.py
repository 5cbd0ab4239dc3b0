import gc
import signal
import sys
import zlib

import pytest

from tests.gpu.emulator import cupy
from tests.gpu.emulator.machine import machine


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
def emulated_gpu(request, monkeypatch):
    """Makes `device="gpu"` run the GPU's source and launcher on the host. Gives the stand-in for `cupy`."""
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.delitem(sys.modules, "cupyx", raising=False)  # the real CuPy leaves it to load lazily, from `cupy`
    gc.collect()  # an earlier scene waits for its device when it is collected, which would count in this test
    machine.reset(seed=zlib.crc32(request.node.name.encode()))
    yield cupy
    machine.finish()
