"""Puts the emulated CUDA under CuPy.

CuPy's compiled modules reach CUDA through function pointers, which they take from the `__pyx_capi__` of its modules
`runtime` and `driver` when they are imported. So those are replaced just before, and for the life of the process.
"""

import ctypes
import importlib
import inspect
import os
import re
import sys
import sysconfig

from ovphysx.kernels.gpu.launcher import has_driver

from . import libraries, modules
from .calls import Driver, Runtime, entered

_TYPES = {r"struct __pyx_opt_args\w+ \*\w+": "void*", r"struct __pyx_obj\w+": "PyObject", r" __pyx_skip_dispatch": ""}
_kept = []  # a capsule does not copy its name


def is_chosen():
    """A process has the emulator or the hardware."""
    choice = os.environ.get("OVPHYSX_TEST_GPU") or ("hardware" if has_driver() else "emulated")
    if choice not in ("emulated", "hardware"):
        raise ValueError(f"OVPHYSX_TEST_GPU must be 'emulated' or 'hardware', not {choice!r}")
    return choice == "emulated"


def install_with_cupy():
    """Most tests never import it, and need no compiler."""
    assert "cupy" not in sys.modules, "CuPy was imported before the emulator could get under it"
    sys.meta_path.insert(0, _Watcher)


class _Watcher:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "cupy" and not _kept and importlib.util.find_spec("cupy_backends"):
            _install()


def _install():
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB is compiled for real cards
    calls = [
        (importlib.import_module(f"cupy_backends.cuda.api.{table.__name__.lower()}"), name, function)
        for table in (Driver, Runtime)
        for name, function in vars(table).items()
        if inspect.isfunction(function)
    ]
    signatures = [repr(module.__pyx_capi__[name]).split('"')[1] for module, name, _ in calls]
    lines = ['#include "hooks.h"', *(f"HOOK({number}, {_plain(text)})" for number, text in enumerate(signatures))]
    hooks = ctypes.PyDLL(modules.built("hooks", "\n".join(lines), f"-I{sysconfig.get_paths()['include']}"))
    handlers = [entered(name, function) for _, name, function in calls]
    hooks.set_handlers(ctypes.py_object(handlers))
    capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
        ("PyCapsule_New", ctypes.pythonapi)
    )
    for number, (module, name, _) in enumerate(calls):
        address = ctypes.PYFUNCTYPE(ctypes.c_void_p)((f"hook_{number}", hooks))()
        _kept.append(signatures[number].encode())
        module.__pyx_capi__[name] = capsule(address, _kept[-1], None)
        setattr(module, name, handlers[number])


def _plain(signature):
    for form, plain in _TYPES.items():
        signature = re.sub(form, plain, signature)
    return signature


def emulated_cupy(patch):
    """CuPy, with the host's compiler and libraries in place of NVIDIA's for as long as `patch` lasts."""
    cupy = importlib.import_module("cupy")
    patch.setattr(cupy.cuda.compiler, "_compile_module_with_cache", modules.compiled)
    libraries.replace(cupy, patch)
    return cupy
