"""Stands in for the module `cupy`. It has only what the simulator uses: a test holds each name against the real one."""

from types import SimpleNamespace

import numpy as np

from . import cuda
from .arrays import asarray, asnumpy, elementwise, from_dlpack, ndarray, on_device, zeros
from .raw import RawKernel, RawModule

__all__ = ["RawKernel", "RawModule", "asarray", "asnumpy", "cuda", "from_dlpack", "ndarray", "zeros"]

float32, float64 = np.float32, np.float64

# Before adding a function, make sure that CuPy's does not wait for the device, as its `nonzero` and `unique` do.
arange = on_device(np.arange)
arctan2 = elementwise(np.arctan2)
clip = elementwise(np.clip)
concatenate = on_device(np.concatenate)
cos = elementwise(np.cos)
cross = on_device(np.cross)
eye = on_device(np.eye)
isfinite = elementwise(np.isfinite)
lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=on_device(np.lib.stride_tricks.as_strided)))
maximum = elementwise(np.maximum)
minimum = elementwise(np.minimum)
reciprocal = elementwise(np.reciprocal)
roll = on_device(np.roll)
sin = elementwise(np.sin)


def where(condition, x, y):
    return elementwise(np.where)(condition.astype(bool), x, y)


def _solve(a, b):
    if a.shape[:-1] != b.shape[:-1]:  # it does not broadcast
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    return np.linalg.solve(a, b)


linalg = SimpleNamespace(solve=on_device(_solve))
