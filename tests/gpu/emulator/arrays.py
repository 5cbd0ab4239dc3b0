"""Stands in for CuPy's arrays. NumPy does the work, but host and device arrays mix no more than they do in CuPy."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from ovphysx.tensors.storage import aligned_bytes

from .cuda import Stream, get_current_stream
from .machine import LEGACY_STREAM, driver, machine

_DLPACK_HOST, _DLPACK_GPU = (1, 0), (2, 0)


def _unwrapped(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrapped, value))
    return value._memory if isinstance(value, ndarray) else value


def _check_operands(*operands):
    """Where NumPy takes a list, an IntFlag or the like, CuPy does not."""
    for operand in operands:
        if not (isinstance(operand, ndarray | np.generic) or type(operand) in (bool, int, float)):
            raise TypeError(f"Unsupported type {type(operand)}")


def elementwise(function):
    """The result is in C order, whatever the order of the operands."""

    def call(*operands, **options):
        _check_operands(*operands)
        result = on_device(function)(*operands, **options)
        return result if "out" in options else ndarray(np.asarray(result._memory, order="C"))

    return call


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
    # With this, a single element is a view too.
    return parts if any(part is ... for part in parts) else (*parts, ...)


def _is_basic(key):
    return not any(isinstance(part, ndarray | np.ndarray | list) for part in (key if type(key) is tuple else (key,)))


def _refuse_overlap(target, values):
    """CuPy does not see one in a scatter, between contiguous arrays, or in an array that came over DLPack."""
    if np.shares_memory(target, values) and target.__array_interface__ != values.__array_interface__:
        raise RuntimeError("the threads of a copy between overlapping arrays race")


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, memory):
        self._memory = memory

    shape = property(lambda self: self._memory.shape)
    ndim = property(lambda self: self._memory.ndim)
    strides = property(lambda self: self._memory.strides)
    size = property(lambda self: self._memory.size)
    nbytes = property(lambda self: self._memory.nbytes)
    dtype = property(lambda self: self._memory.dtype)
    device = nullcontext()  # there is only one
    data = property(lambda self: SimpleNamespace(ptr=self._memory.ctypes.data))

    all = on_device(np.ndarray.all)
    any = on_device(np.ndarray.any)
    astype = on_device(np.ndarray.astype)
    clip = elementwise(np.ndarray.clip)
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
        if isinstance(value, list | tuple):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        if isinstance(value, ndarray) and np.may_share_memory(self._memory, value._memory):
            _refuse_overlap(self[key]._memory if _is_basic(key) else self._memory, value._memory)
        on_device(np.ndarray.__setitem__)(self, _as_index(key), value)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return elementwise(getattr(ufunc, method))(*inputs, **options)

    def __dlpack_device__(self):
        return _DLPACK_GPU

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """Only `from_dlpack` below can take what this gives, unless a host copy is asked for."""
        if dl_device == _DLPACK_HOST:
            if copy is False:
                raise ValueError("GPU memory cannot be exported to CPU without copy.")
            return self.get().__dlpack__(max_version=max_version)
        if dl_device not in (None, _DLPACK_GPU):
            raise BufferError("unsupported device requested.")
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
        stream = get_current_stream().ptr or LEGACY_STREAM
        try:
            array = array.__dlpack__(stream=stream, max_version=(1, 0), copy=copy)
        except TypeError:
            if copy is not None:
                raise
            array = array.__dlpack__(stream=stream)
    return array.exported


def zeros(shape, dtype=float):
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"Unsupported dtype {dtype}")
    return ndarray(aligned_bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize).view(dtype).reshape(shape))


def asarray(a, dtype=None):
    if isinstance(a, ndarray):
        return a if dtype in (None, a.dtype) else a.astype(dtype)
    host = np.asarray(a, dtype)
    if host.flags.forc and any(np.may_share_memory(host, block) for block in list(driver.pinned.values())):
        raise RuntimeError("an upload reads pinned memory after the call has returned")
    machine.uploads += 1
    # The order of the host's array is kept, so a kernel that is given the result may not assume rows.
    array = ndarray(zeros(host.shape[::-1], host.dtype)._memory.T) if host.flags.fnc else zeros(host.shape, host.dtype)
    array._memory[...] = host
    return array


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)
