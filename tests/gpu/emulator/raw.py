"""Stands in for CuPy's raw kernels: compiles their source for the host, and launches it on fibers."""

import ctypes
import functools
import os
import subprocess
import threading
from pathlib import Path

import numpy as np

from tests.gpu.cache import ROOT, cached

from .cuda import get_current_stream
from .machine import MULTIPROCESSORS, driver, machine

_HERE, _KERNELS = Path(__file__).parent, ROOT / "kernels"
_UNITS = _HERE / "launch.cpp", _KERNELS / "cpu/pool.cpp"
_HEADERS = _HERE / "cuda.h", _HERE / "fibers.h", _KERNELS / "cpu/pool.h"
_FLAGS = ("-std=c++17", "-O1", "-shared", "-fPIC", "-pthread", "-ffp-contract=off", "-fno-strict-aliasing")
_FIBER_FLAGS = ("-U_FORTIFY_SOURCE",)  # a fortified longjmp refuses to change stacks
_BUILDING = threading.Lock()


class _Grid(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint) for name in ("blocks", "threads", "cooperative", "barriers", "seed", "contents")
    )


class _Argument(ctypes.Structure):
    _fields_ = (("value", ctypes.c_char_p), ("size", ctypes.c_size_t))


@functools.cache
def _library(code, block_size):
    command = [os.environ.get("CXX", "c++"), *_FLAGS, *_FIBER_FLAGS, f"-DBLOCK_SIZE={block_size}"]

    def build(path):
        path.with_name("source.cu").write_text(code, encoding="utf-8")
        subprocess.run([*command, f"-I{path.parent}", f"-I{_KERNELS}", *_UNITS, "-o", path], check=True)

    inputs = code, command, [source.read_bytes() for source in _UNITS + _HEADERS]
    return ctypes.CDLL(str(cached("emulated.so", inputs, build)))


def _by_value(argument):
    if not isinstance(argument, np.ndarray | np.generic) or argument.size != 1:
        raise TypeError(f"only a NumPy scalar or an array of one element is passed by value, not {argument!r}")
    return _Argument(argument.tobytes(), argument.nbytes)


class Function:
    def __init__(self, library, name, contents):
        self._name, self._contents, self._launch = name, contents, library[f"launch_{name}"]
        self._launch.restype = ctypes.c_char_p

    def __call__(self, grid, block, args, *, enable_cooperative_groups=False):
        (blocks,), (threads,) = grid, block
        if blocks < 1 or (enable_cooperative_groups and blocks > MULTIPROCESSORS):
            raise RuntimeError(f"{self._name} cannot be launched with {blocks} blocks")
        frozen = (_Argument * len(args))(*map(_by_value, args))

        def run():
            barriers = self._name not in machine.kernels_without_barriers
            seed = machine.random.getrandbits(32)
            shape = _Grid(blocks, threads, enable_cooperative_groups, barriers, seed, self._contents)
            machine.launches.append((self._name, blocks))
            if error := self._launch(ctypes.byref(shape), frozen, len(frozen)):
                raise RuntimeError(f"{self._name}: {error.decode()}")

        get_current_stream()._submit(run)


class RawKernel:
    def __init__(self, function):
        self._function = function

    @property
    def kernel(self):
        return self._function


class RawModule:
    def __init__(self, *, code, options=()):
        self._macros = dict(option[2:].split("=") for option in options if option.startswith("-D"))
        with _BUILDING:
            self._library = _library(code, self._macros["BLOCK_SIZE"])

    def get_function(self, name):
        kernel = name.removeprefix("ovphysx_")
        if self._macros["ENTRIES"] not in (kernel.upper(), f"ENTRY({kernel})"):
            raise RuntimeError(f"the module has no {name}")
        if driver.capturing:
            raise RuntimeError(f"{name} is loaded during a capture")
        driver.loaded.append(kernel)
        return RawKernel(Function(self._library, name, int(self._macros["CONTENTS"])))
