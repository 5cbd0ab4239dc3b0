"""Stands in for the module `cupy`. It has only what the simulator uses: a test holds each name against the real one."""

from types import SimpleNamespace

import numpy as np

from . import cuda
from .arrays import asarray, asnumpy, from_dlpack, ndarray, on_device, zeros
from .raw import RawKernel, RawModule

__all__ = ["RawKernel", "RawModule", "asarray", "asnumpy", "cuda", "from_dlpack", "ndarray", "zeros"]

float32, float64 = np.float32, np.float64

# Before adding a function, make sure that CuPy's does not wait for the device, as its `nonzero` and `unique` do.
arange = on_device(np.arange)
arctan2 = on_device(np.arctan2)
clip = on_device(np.clip)
concatenate = on_device(np.concatenate)
cos = on_device(np.cos)
cross = on_device(np.cross)
eye = on_device(np.eye)
isfinite = on_device(np.isfinite)
lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=on_device(np.lib.stride_tricks.as_strided)))
linalg = SimpleNamespace(solve=on_device(np.linalg.solve))
maximum = on_device(np.maximum)
minimum = on_device(np.minimum)
reciprocal = on_device(np.reciprocal)
roll = on_device(np.roll)
sin = on_device(np.sin)
where = on_device(np.where)
