"""From the arguments that choose a device to its launcher."""

import re
from numbers import Integral

from ovphysx.kernels.cpu.launcher import CpuLauncher
from ovphysx.kernels.gpu.launcher import FORKED, GpuLauncher, has_driver, why_no_gpu
from ovphysx.kernels.launcher import Launcher
from ovphysx.tensors.errors import PhysXDeviceError, PhysXValueError, warn
from ovphysx.types import DeviceType


def open_device(device: str | int | None, threads: int | None, active_cuda_gpus: str | None = None) -> Launcher:
    (kind, named), allowed = _parsed(device), _ordinals(active_cuda_gpus)
    if named is not None and allowed and named not in allowed:
        raise PhysXValueError(f"device {device!r} is not among active_cuda_gpus={active_cuda_gpus!r}")
    index = next(iter(allowed), 0) if named is None else named
    if kind is DeviceType.GPU:
        return GpuLauncher(index)
    # Having no GPU is no news, unless one was named.
    if kind is DeviceType.AUTO and has_driver() and (allowed or (reason := why_no_gpu()) is None or FORKED in reason):
        try:
            return GpuLauncher(index)
        except PhysXDeviceError as error:
            warn(f"{error}; using the CPU")
    return CpuLauncher(threads)


def _parsed(device: object) -> tuple[DeviceType, int | None]:
    if device is None:
        return DeviceType.AUTO, None
    if isinstance(device, Integral) and not isinstance(device, bool) and 0 <= int(device) < len(DeviceType):
        return DeviceType(int(device)), None
    if isinstance(device, str) and (match := re.fullmatch(r"(auto|cpu|gpu)|cuda(?::(\d+))?", device.strip().lower())):
        return DeviceType[(match[1] or "gpu").upper()], int(match[2]) if match[2] else None
    raise PhysXValueError(f"device must be 'auto', 'cpu', 'gpu', 'cuda:N', a DeviceType or None, not {device!r}")


def _ordinals(gpus: object) -> list[int]:
    """Empty if the choice is left to us."""
    if gpus is None or (isinstance(gpus, str) and gpus.strip() in ("", "-1")):
        return []
    if not isinstance(gpus, str) or not all(re.fullmatch(r"\s*\d+\s*", part) for part in gpus.split(",")):
        raise PhysXValueError(f"active_cuda_gpus must be a string of CUDA ordinals, as '1' or '0,1', not {gpus!r}")
    return [int(part) for part in gpus.split(",")]
