"""Stands in for CuPy's arrays. NumPy does the work, but host and device arrays mix no more than they do in CuPy."""

from types import SimpleNamespace

import numpy as np

from ovphysx.tensors.storage import aligned_bytes

from .cuda import Stream, get_current_stream
from .machine import LEGACY_STREAM, machine

_DLPACK_HOST, _DLPACK_GPU = (1, 0), (2, 0)


def _unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value._memory if isinstance(value, ndarray) else value


def on_device(function):
    """A NumPy function as device work: after what its stream holds, silent about NaN, and never giving a scalar."""

    def call(*args, **options):
        machine.queue().run()
        with np.errstate(all="ignore"):
            result = function(*_unwrapped(args), **{name: _unwrapped(value) for name, value in options.items()})
        return None if result is None else ndarray(np.asarray(result))

    return call


def _as_index(key):
    """Host arrays may index. A mask makes the host wait, since its values decide the size of the result."""
    parts = tuple(
        asarray(part) if isinstance(part, np.ndarray) else part for part in (key if type(key) is tuple else (key,))
    )
    if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
        machine.wait()
    return parts


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, memory):
        self._memory = memory

    shape = property(lambda self: self._memory.shape)
    ndim = property(lambda self: self._memory.ndim)
    strides = property(lambda self: self._memory.strides)
    size = property(lambda self: self._memory.size)
    dtype = property(lambda self: self._memory.dtype)
    data = property(lambda self: SimpleNamespace(ptr=self._memory.ctypes.data))

    all = on_device(np.ndarray.all)
    any = on_device(np.ndarray.any)
    astype = on_device(np.ndarray.astype)
    clip = on_device(np.ndarray.clip)
    copy = on_device(np.ndarray.copy)
    cumsum = on_device(np.ndarray.cumsum)
    fill = on_device(np.ndarray.fill)
    repeat = on_device(np.ndarray.repeat)
    reshape = on_device(np.ndarray.reshape)
    sum = on_device(np.ndarray.sum)
    take = on_device(np.ndarray.take)
    transpose = on_device(np.ndarray.transpose)
    view = on_device(np.ndarray.view)

    def get(self):
        machine.wait()
        return self._memory.copy()

    def __len__(self):
        return len(self._memory)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __getitem__(self, key):
        return on_device(np.ndarray.__getitem__)(self, _as_index(key))

    def __setitem__(self, key, value):
        on_device(np.ndarray.__setitem__)(self, _as_index(key), value)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return on_device(getattr(ufunc, method))(*inputs, **options)

    def __dlpack_device__(self):
        return _DLPACK_GPU

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """Only `from_dlpack` below can take what this gives, unless a host copy is asked for."""
        if dl_device == _DLPACK_HOST:
            return self.get().__dlpack__(max_version=max_version)
        if copy:
            raise BufferError("copy=True only supported for copy to CPU.")
        stream = LEGACY_STREAM if stream is None else stream
        if not isinstance(stream, int) or stream < -1:
            raise ValueError(f"{stream} is no valid stream for the DLPack protocol")
        if stream != -1:
            consumer = Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
            consumer.wait_event(get_current_stream().record())
        return SimpleNamespace(exported=self)


def from_dlpack(array, *, copy=None):
    if hasattr(array, "__dlpack_device__"):
        if array.__dlpack_device__() != _DLPACK_GPU:
            raise TypeError("CPU arrays cannot be directly imported to CuPy")
        array = array.__dlpack__(stream=get_current_stream().ptr or LEGACY_STREAM, max_version=(1, 0), copy=copy)
    return array.exported


def zeros(shape, dtype=float):
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"Unsupported dtype {dtype}")
    return ndarray(aligned_bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize).view(dtype).reshape(shape))


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a if dtype in (None, a.dtype) else a.astype(dtype)
    host = np.asarray(a, dtype)
    machine.uploads += 1
    array = zeros(host.shape, host.dtype)
    array._memory[...] = host
    return array


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)
