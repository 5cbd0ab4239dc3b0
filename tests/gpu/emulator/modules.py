"""Compiles CUDA source for the host, both ours and CuPy's own, and runs its kernels."""

import ctypes
import functools
import itertools
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from tests.gpu.cache import ROOT, cached

from .machine import MULTIPROCESSORS, driver, machine

_HERE, _KERNELS = Path(__file__).parent, ROOT / "kernels"
_COMPILER = os.environ.get("CXX", "c++"), "-std=c++17", "-fPIC", "-pthread", "-ffp-contract=off", "-fno-strict-aliasing"
_BUILDING = threading.RLock()
_MOST_THREADS, _MOST_SHARED_ITEMS = 1024, 2**14
_ALIGNMENT = 16


class _Grid(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint)
        for name in ("blocks", "threads", "cooperative", "fibers", "lenient", "barriers", "seed", "contents")
    )


class Module(NamedTuple):
    library: ctypes.CDLL
    names: list[str]
    contents: int = 0
    most_threads: int = _MOST_THREADS
    needs_fibers: bool = True


def _with_headers(text):
    """It and all that it includes from this folder, which is what decides the result."""
    files = [_HERE / name for name in re.findall(r'#include "(.*)"', text) if (_HERE / name).exists()]
    return [text, *(_with_headers(file.read_text("utf-8")) for file in files)]


def built(name, text, *options, source="", after=()):
    """The path of a shared library. `text` may include `source` as source.cu."""

    def build(path):
        path.with_name("source.cu").write_text(source, encoding="utf-8")
        folders = (f"-I{folder}" for folder in (path.parent, _HERE, _KERNELS))
        command = [*_COMPILER, *options, *folders, "-shared", "-xc++", "-", "-o", path]
        if (done := subprocess.run(command, input=text, capture_output=True, text=True)).returncode:
            raise RuntimeError(f"the host's compiler refuses {name}:\n{done.stderr[:3000]}")

    return str(cached(f"{name}.so", (_COMPILER, options, _with_headers(text), source, after), build))


@functools.cache
def _grid():
    pool = [(_KERNELS / name).read_bytes() for name in ("cpu/pool.cpp", "cpu/pool.h")]
    # A fortified longjmp refuses to change stacks.
    path = built("grid", '#include "grid.cpp"\n#include "cpu/pool.cpp"', "-O2", "-U_FORTIFY_SOURCE", after=pool)
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)  # the modules link to it
    library.run_grid.restype = ctypes.c_char_p
    return library


@functools.cache
def _our_library(source, block_size):
    return ctypes.CDLL(built("emulated", '#include "ours.cpp"', "-O1", f"-DBLOCK_SIZE={block_size}", source=source))


def _ours(source, options):
    macros = dict(option[2:].split("=") for option in options if option.startswith("-D"))
    name = macros["ENTRIES"].removeprefix("ENTRY(").removesuffix(")").lower()
    library = _our_library(source, macros["BLOCK_SIZE"])
    return Module(library, [f"ovphysx_{name}"], int(macros["CONTENTS"]), int(macros["BLOCK_SIZE"]))


@functools.cache
def _cupys_options():
    """With its headers compiled ahead, which makes each of some hundred kernels several times quicker to build."""
    cupy, text = sys.modules["cupy"], '#include "cupy.h"'
    options = "-w", "-fpermissive", f"-I{Path(cupy.__file__).parent / '_core/include'}"

    def build(path):
        command = [*_COMPILER, *options, f"-I{_HERE}", "-xc++-header", _HERE / "cupy.h", "-o", path]
        subprocess.run(command, check=True)

    ahead = cached("cupy.h.gch", (_COMPILER, options, _with_headers(text), cupy.__version__), build)
    return *options, "-include", str(ahead.with_suffix(""))


def _cupys(source):
    source = re.sub(r'#include [<"]cupy/(complex|carray|atomics|math_constants|float16)\.\w+[>"]', "", source)
    source = re.sub(r"extern (__shared__ [^;]*)\[\]", rf"\1[{_MOST_SHARED_ITEMS}]", source)
    names = re.findall(r"__global__ void\s+(\w+)", source)
    text = "\n".join([source, *(f"EXPORT({name}, {name})" for name in names)])
    waits = bool(re.search("__sync|__shfl", source))
    return Module(ctypes.CDLL(built("cupy", text, *_cupys_options())), names, needs_fibers=waits)


def compiled(source, options=(), **_):
    """In place of NVRTC. The image that CuPy hands to the driver is the number of the module."""
    with _BUILDING:
        _grid()
        handle = driver.add(_ours(source, options) if "ovphysx_" in source else _cupys(source))
    module = sys.modules["cupy"].cuda.function.Module()
    module.load(str(handle).encode())
    return module


class Function:
    def __init__(self, module, name):
        self.name, self.card, self._module = name, machine.card, module
        self._call, sizes = module.library[f"call_{name}"], module.library[f"sizes_{name}"]
        sizes.restype = ctypes.POINTER(ctypes.c_size_t)
        self._sizes = list(itertools.takewhile(bool, sizes()))

    def bound(self, blocks, threads, arguments, cooperative):
        """The work of one launch, with copies of its arguments."""
        if blocks < 1 or threads > self._module.most_threads or (cooperative and blocks > MULTIPROCESSORS):
            raise RuntimeError(f"{self.name} cannot be launched with {blocks} blocks of {threads}")
        places = (ctypes.c_void_p * len(self._sizes)).from_address(arguments)
        values = [(ctypes.c_longdouble * (size // _ALIGNMENT + 1))() for size in self._sizes]
        for value, place, size in zip(values, places, self._sizes, strict=True):
            ctypes.memmove(value, place, size)

        def run():
            module, barriers = self._module, self.name not in machine.kernels_without_barriers
            seed, is_ours = machine.random.getrandbits(32), self.name.startswith("ovphysx_")
            grid = _Grid(
                blocks, threads, cooperative, module.needs_fibers, not is_ours, barriers, seed, module.contents
            )
            if is_ours:
                machine.launches.append((self.name, blocks))
            pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
            if error := _grid().run_grid(ctypes.byref(grid), self._call, pointers):
                raise RuntimeError(f"{self.name}: {error.decode()}")

        return run
