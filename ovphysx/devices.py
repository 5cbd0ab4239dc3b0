"""From the name of a device to its launcher."""

import re

from ovphysx.kernels.cpu_launcher import CpuLauncher
from ovphysx.kernels.gpu_launcher import FORKED, GpuLauncher, has_driver, why_no_gpu
from ovphysx.kernels.launcher import Launcher
from ovphysx.step import PROGRAMS
from ovphysx.tensors.errors import PhysXError, PhysXValueError, warn


def open_device(device: str, threads: int | None) -> Launcher:
    match = re.fullmatch(r"auto|cpu|gpu|cuda(?::(\d+))?", device) if isinstance(device, str) else None
    if not match:
        raise PhysXValueError(f"device must be 'auto', 'cpu', 'gpu' or 'cuda:N', not {device!r}")
    if device not in ("auto", "cpu"):
        return GpuLauncher(PROGRAMS, int(match[1] or 0))
    if device == "auto" and has_driver() and ((reason := why_no_gpu()) is None or FORKED in reason):
        try:
            return GpuLauncher(PROGRAMS, 0)
        except PhysXError as error:
            warn(f"{error}; using the CPU")
    return CpuLauncher(PROGRAMS, threads)
