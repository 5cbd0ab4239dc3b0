"""Compiles the GPU's modules with NVRTC as CuPy would, which needs no GPU, and reads the compiler's report."""

import importlib
import re
from typing import Any, NamedTuple

from ovphysx.kernels.gpu.modules import BLOCK_SIZE

_CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")  # which it adds to every compilation
_WARP_SIZE, _REGISTERS_PER_SCHEDULER, _SCHEDULERS, _REGISTER_UNIT = 32, 16384, 4, 8
RESIDENT_WARPS = {"sm_80": 64, "sm_90": 64, "sm_120": 48}  # on one multiprocessor


class Compiled(NamedTuple):
    log: str
    ptx: str

    @property
    def registers(self) -> int:
        return max(self._figures("registers"))

    @property
    def stack(self) -> int:
        """In bytes, along the deepest chain of calls."""
        return max(self._figures("bytes (?:stack frame|cumulative stack)"))

    @property
    def spills(self) -> dict[str, int]:
        """The bytes that the kernel, and each function that it calls, stores for want of registers."""
        return {
            name: int(size) for name, size in re.findall(r"properties for (\S+)\n.* (\d+) bytes spill st", self.log)
        }

    def _figures(self, label: str) -> list[int]:
        return [int(number) for number in re.findall(rf"(\d+) {label}", self.log)]


def nvrtc() -> Any:
    return importlib.import_module("cupy_backends.cuda.libs.nvrtc")


def why_no_compiler() -> str | None:
    try:
        nvrtc().getVersion()
    except (ImportError, RuntimeError, OSError) as error:
        return f"CuPy or NVRTC is not installed: {error}"
    return None


def compiled(source: str, options: tuple[str, ...], architecture: str) -> Compiled:
    library = nvrtc()
    program = library.createProgram(source, "ovphysx.cu", (), ())
    try:
        library.compileProgram(program, [*options, *_CUPY_OPTIONS, f"-arch={architecture}", "-Xptxas=-v"])
        return Compiled(library.getProgramLog(program), library.getPTX(program).decode())
    except library.NVRTCError:
        raise RuntimeError(library.getProgramLog(program)) from None
    finally:
        library.destroyProgram(program)


def occupancy(registers: int, architecture: str) -> float:
    """The share of a multiprocessor's warps that can be resident. No kernel uses shared memory."""
    allocated = -(-registers // _REGISTER_UNIT) * _REGISTER_UNIT * _WARP_SIZE
    most, block = RESIDENT_WARPS[architecture], BLOCK_SIZE // _WARP_SIZE
    return min(_REGISTERS_PER_SCHEDULER // allocated * _SCHEDULERS, most) // block * block / most
