"""Other libraries' tensors, taken over DLPack as NumPy arrays or as arrays of the simulation's device."""

from types import SimpleNamespace
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from .errors import PhysXBufferError, PhysXIndexError, PhysXTypeError, PhysXValueError
from .storage import Array, Memory

_HOST_DEVICE_TYPES = (1, 3)  # DLPack's CPU and pinned host memory
_CUDA_DEVICE_TYPES = (2, 13)  # its device memory and managed memory
_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)  # each library has its own way to say no


class _Gpu(Protocol):
    def borrow(self, tensor: Any, copy: bool | None = None) -> Array:
        """A DLPack tensor of this device, kept alive until the work that the current call queues is done."""


def on_host(array: Array) -> bool:
    return isinstance(array, np.ndarray)


def to_host(tensor: Any, memory: Memory | None = None, name: str = "tensor") -> NDArray[Any]:
    """The values of a tensor or a binding, which may share its memory. Waits for the GPU that they are on."""
    if hasattr(tensor, "tensor_type"):  # not every binding has a view to export
        tensor = tensor.read(np.empty(tensor.shape, tensor.dtype))
    if memory is None:
        return np.asarray(as_input(tensor, None, name))
    with memory.active():
        return memory.to_host(as_input(tensor, memory, name))


def as_input(tensor: Any, memory: Memory | None, name: str) -> Array:
    """The tensor's values. They stay on the device of `memory` if they are there already."""
    if type(tensor) is np.ndarray:
        array = tensor
    elif on_host(tensor) or not hasattr(tensor, "__dlpack__"):
        try:
            array = np.asarray(tensor)
        except _REFUSALS as error:
            raise PhysXTypeError(f"{name} is not a tensor: {error}") from error
    else:
        array = _import(tensor, memory, name)
    if array.dtype.kind not in "biuf":
        if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # such as ml_dtypes' bfloat16
            return array.astype(np.float32)
        raise PhysXTypeError(f"{name} must hold real or integer numbers, not {array.dtype} ({type(tensor).__name__})")
    if memory and memory.xp is not np and on_host(array):
        return array.copy()  # if it is pinned, CuPy's upload reads it later, when its owner may have changed it
    return array


def as_output(tensor: Any, memory: Memory) -> Array:
    """An array that shares the tensor's memory."""
    array = tensor
    if not on_host(tensor):
        if not hasattr(tensor, "__dlpack__"):
            raise PhysXTypeError(f"read() fills a DLPack tensor, not a {type(tensor).__name__}")
        if type(tensor).__module__.startswith("jax"):
            raise PhysXBufferError("a JAX array cannot be filled: use jnp.from_dlpack(binding.read())")
        if hasattr(tensor, "is_neg") and tensor.is_neg():
            raise PhysXBufferError("read() cannot fill a tensor that PyTorch has lazily negated")
        try:
            array = _shared(_detached(tensor), memory)
        except _REFUSALS as error:
            raise PhysXBufferError(f"read() on {memory.name} cannot fill this tensor: {error}") from error
    if on_host(array) and not array.flags.writeable:
        raise PhysXBufferError("read() cannot fill a read-only tensor")
    if 0 in array.strides and array.size and _repeats_elements(array):
        raise PhysXBufferError("read() cannot fill a broadcast tensor, whose elements share memory")
    return array


def fill(target: Array, values: Array, memory: Memory) -> None:
    """`values` are on the device, and `target` is there or on the host."""
    target[...] = memory.to_host(values) if on_host(target) else values


def row_mask(mask: Any, count: int, memory: Memory, name: str) -> Array:
    array = as_input(mask, memory, name)
    if array.shape != (count,):
        raise PhysXValueError(f"{name} has shape {tuple(array.shape)}, but must have shape ({count},)")
    return array != 0


def mask_of_indices(indices: Any, count: int, memory: Memory, name: str) -> tuple[Array, Array | None]:
    """A mask of the rows named, and for indices on a GPU, which cannot be refused, whether any was out of range."""
    array = as_input(indices, memory, name)
    if array.ndim != 1:
        raise PhysXValueError(f"{name} must have one dimension, but has shape {tuple(array.shape)}")
    if array.dtype.kind not in "iu" and array.size:
        raise PhysXTypeError(f"{name} must be integers, not {array.dtype}")
    xp = np if on_host(array) else memory.xp
    wide = array.astype(np.int64)
    outside = (wide < 0) | (wide >= count)
    if on_host(array) and outside.any():
        raise PhysXIndexError(f"{name} holds {array[outside][0]}, which is outside 0 to {count - 1}")
    mask = xp.zeros(count + 1, bool)
    mask[xp.where(outside, count, wide)] = True
    return mask[:count], None if on_host(array) else mask[count]


def _repeats_elements(array: Array) -> bool:
    return any(length > 1 and stride == 0 for length, stride in zip(array.shape, array.strides, strict=True))


def _detached(tensor: Any) -> Any:
    return tensor.detach() if getattr(tensor, "requires_grad", False) else tensor


def _is_on(memory: Memory | None, device: tuple[int, int]) -> bool:
    return memory is not None and device[0] in _CUDA_DEVICE_TYPES and memory.name == f"cuda:{device[1]}"


def _shared(tensor: Any, memory: Memory) -> Array:
    device = tensor.__dlpack_device__()
    if device[0] not in _HOST_DEVICE_TYPES and not _is_on(memory, device):
        raise BufferError(f"it is on another device (DLPack type {int(device[0])}, number {device[1]})")
    take: Any = np.from_dlpack if device[0] in _HOST_DEVICE_TYPES else cast(_Gpu, memory).borrow
    try:
        return take(tensor, copy=False)
    except TypeError:  # a producer from before DLPack 1.0 has no `copy`, and never copies
        array = take(tensor)
    if not on_host(array):
        return array
    # Nor can it say that its memory is writable, so NumPy takes it for read-only.
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(owner=array, __array_interface__=interface))


def _import(tensor: Any, memory: Memory | None, name: str) -> Array:
    tensor = _detached(tensor)
    if hasattr(tensor, "resolve_neg"):  # PyTorch may negate lazily, which DLPack cannot say
        tensor = tensor.resolve_neg()
    if any(kind in str(getattr(tensor, "dtype", "")) for kind in ("bfloat16", "float8")):  # NumPy has neither
        tensor = tensor.float() if hasattr(tensor, "float") else tensor.astype("float32")
    try:
        device = tensor.__dlpack_device__()
        if device[0] in _HOST_DEVICE_TYPES:
            return np.from_dlpack(tensor)
        if _is_on(memory, device):
            return cast(_Gpu, memory).borrow(tensor)
        if hasattr(tensor, "cpu"):  # PyTorch exports only from the current GPU, and its older releases never copy
            return np.from_dlpack(tensor.cpu())
        return np.from_dlpack(tensor, device="cpu")
    except _REFUSALS as error:
        raise PhysXTypeError(f"{name} cannot be read over DLPack: {error}") from error
