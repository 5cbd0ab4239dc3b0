"""Builds and registers the XLA FFI handler. That waits until its first use, since it needs JAX's own header."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import jax

from ovphysx.kernels.cpu.compiler import usual_compiler
from ovphysx.tensors.errors import warn

TARGET = "ovphysx_step"


@cache
def is_registered() -> bool:
    compiler, source = usual_compiler(), Path(__file__).with_name("handler.cpp")
    options = "-std=gnu++17", "-O1", "-fPIC", "-shared", "-fpermissive", "-w", f"-I{jax.ffi.include_dir()}"
    try:
        with tempfile.TemporaryDirectory() as folder:
            built = f"{folder}/handler.so"
            subprocess.run([*compiler, *options, source, "-o", built], check=True, capture_output=True, text=True)
            library = ctypes.CDLL(built)  # never unloaded
    except (OSError, subprocess.CalledProcessError) as error:
        cause = (getattr(error, "stderr", "") or str(error)).strip()
        warn(f"ovphysx.jax.step calls into Python in every step, since {compiler[0]} cannot build its handler: {cause}")
        return False
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(library[TARGET]), platform="cpu")
    return True
