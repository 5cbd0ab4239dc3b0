"""Compiles a library of kernels for one SIMD width. The package's build calls this for the shipped ones."""

import os
import platform
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ...tensors.errors import PhysXError
from ..codegen import digest_of, source_of
from ..program import Library

# Fused multiply-adds would make the widths round differently.
_OPTIONS = "-std=c++17 -O2 -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fPIC -fvisibility=hidden -shared"
_INSTRUCTIONS = {4: "-msse4.2", 8: "-mavx2", 16: "-mavx512f -mavx512dq -mavx512vl"}  # NumPy needs the first too


def usual_compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "c++"))


def build(library: Library, lanes: int, target: Path, command: Sequence[str] = ()) -> None:
    """`command` is the compiler with any further options: by default `CXX`, or else `c++`."""
    command = command or usual_compiler()
    instructions = _INSTRUCTIONS[lanes] if platform.machine() == "x86_64" else ""
    options = *f"{_OPTIONS} {instructions}".split(), f"-DOVPHYSX_LANES={lanes}", f'-DDIGEST="{digest_of(library)}"'
    source = source_of(library, "cpu/library.cpp")
    try:
        subprocess.run([*command, *options, "-xc++", "-", "-o", target], input=source, encoding="utf-8", check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise PhysXError(f"{command[0]} cannot compile the kernels of {library.name}: {error}") from error
