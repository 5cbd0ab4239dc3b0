"""The launcher's calls, held against the installed CuPy as far as that goes without a driver."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest

from ovphysx.kernels import gpu_launcher
from ovphysx.kernels.gpu.streams import ForeignStream
from tests.gpu.emulator import cupy as stand_in
from tests.gpu.emulator import raw
from tests.scenes import DT, jumble

real = pytest.importorskip("cupy")


def offered(owner):
    """What the stand-in offers, without the modules and helpers that it imports."""
    helpers = {"np", "itertools", "SimpleNamespace", "machine", "on_device", "elementwise"}
    return [
        name
        for name, value in vars(owner).items()
        if name not in helpers and not name.isupper() and (callable(value) if name.endswith("__") else name[0] != "_")
    ]


def parameters(function):
    """Cython keeps the signature of most functions only as the first line of their documentation."""
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:
        declared = function.__doc__.partition("(")[2].partition(")")[0].split(",")
        return [parameter.partition("=")[0].split()[-1] for parameter in declared]


@pytest.mark.parametrize(
    "path",
    ["", "ndarray", "RawKernel", "RawModule", "cuda", "cuda.runtime", "cuda.Device", "cuda.Graph", "cuda.Stream"],
)
def test_the_stand_in_offers_nothing_that_cupy_lacks(path):
    ours, theirs = stand_in, real
    for name in filter(None, path.split(".")):
        ours, theirs = getattr(ours, name), getattr(theirs, name)
    assert [name for name in offered(ours) if not hasattr(theirs, name)] == []


@pytest.mark.parametrize(
    "pick",
    [
        lambda cupy: cupy.zeros,
        lambda cupy: cupy.asarray,
        lambda cupy: cupy.asnumpy,
        lambda cupy: cupy.from_dlpack,
        lambda cupy: cupy.ndarray.__dlpack__,
        lambda cupy: cupy.RawModule.get_function,
        lambda cupy: cupy.cuda.Graph.launch,
        lambda cupy: cupy.cuda.Stream.__init__,
        lambda cupy: cupy.cuda.Stream.from_external,
        lambda cupy: cupy.cuda.Stream.wait_event,
        lambda cupy: cupy.cuda.alloc_pinned_memory,
    ],
    ids=lambda pick: pick(stand_in).__qualname__,
)
def test_the_stand_in_takes_no_parameter_that_cupy_lacks(pick):
    ours, theirs = parameters(pick(stand_in)), parameters(pick(real))
    assert ours == [name for name in theirs if name in ours]


def test_cupy_packs_the_launchers_arguments(emulated_gpu, monkeypatch):
    calls = []
    monkeypatch.setattr(raw.Function, "__call__", lambda self, *args, **options: calls.append((args, options)))
    jumble(2).simulate(device="gpu").step(DT)
    assert any(options for _, options in calls)
    # Wrong arguments are a TypeError. Right ones get as far as CUDA, which has no driver or no such function.
    function = real.cuda.Function.__new__(real.cuda.Function)
    for args, options in calls:
        with pytest.raises((real.cuda.runtime.CUDARuntimeError, real.cuda.driver.CUDADriverError)):
            function(*args, **options, stream=real.cuda.Stream.null)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_cupy_adopts_a_stream_without_destroying_it():
    stream = real.cuda.Stream.from_external(ForeignStream(0x1234, owner=None))
    assert stream.ptr == 0x1234
    del stream  # complains if it reaches CUDA


def test_numpy_can_write_to_cupys_pinned_memory():
    host, memory = np.ones(8, np.uint8), real.cuda.PinnedMemory(0)
    memory.ptr, memory.size = host.ctypes.data, host.size
    cuda = SimpleNamespace(alloc_pinned_memory=lambda size: real.cuda.PinnedMemoryPointer(memory, 0))
    launcher = SimpleNamespace(xp=SimpleNamespace(cuda=cuda), wait=lambda: True)
    try:
        mapped = gpu_launcher.GpuLauncher.allocate_mapped(launcher, 4)
        assert mapped.ctypes.data == host.ctypes.data
        assert host.tolist() == [0, 0, 0, 0, 1, 1, 1, 1]
    finally:
        memory.ptr = 0  # it is not CUDA's to free
