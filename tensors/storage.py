"""The buffers of the field table, on one device."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .errors import PhysXMemoryError
from .fields import FIELDS
from .flags import Feature
from .schema import Field, Record

Array = Any  # a NumPy or a CuPy array
ALIGNMENT = 64  # JAX copies a buffer that is less aligned
_OVER_READ = 256  # a SIMD load may reach past the last item, and idle lanes read item 0 of an empty field
_MOST_ITEMS = 2**31 - 1  # in one field: kernels index with ints
_SCALARS = {"float": np.float32, "int": np.int32, "short": np.int16, "byte": np.uint8, "uint64": np.uint64}
_WORDS = {"Vec3": (3,), "Quat": (4,), "Sym3": (6,)}
FIELD_BY_NAME = {field.name: field for field in FIELDS}


class Memory(Protocol):
    """What storage and bindings need of a device."""

    name: str
    xp: Any  # the array module

    def allocate(self, size: int) -> Array:
        """Zeroed, aligned bytes."""

    def allocate_mapped(self, size: int) -> NDArray[np.uint8]:
        """Zeroed host bytes that kernels can write."""

    def to_host(self, array: Array) -> NDArray[Any]: ...

    def address(self, array: Array) -> int: ...

    def active(self, *, joins_default: bool = False) -> AbstractContextManager[Any]:
        """Within this, array operations run on the device, in order with the kernels.

        They are ordered both ways with CuPy's current stream; if that is the default one, only with `joins_default`.
        """


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    block = np.zeros(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size]


def new_array(memory: Memory, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return memory.allocate(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)


@cache
def dtype_of(element: Record | str) -> np.dtype[Any]:
    if isinstance(element, str):
        return np.dtype(_SCALARS[element])
    return np.dtype(
        [
            (name, _SCALARS.get(kind, np.float32), ((length,) if length else ()) + _WORDS.get(kind, ()))
            for name, kind, length in element.members
        ]
    )


def host_rows(name: str, count: int) -> NDArray[Any]:
    """Zeroed host rows for a field, with the members of its record by name."""
    field = FIELD_BY_NAME[name]
    shape = (count, field.width) if isinstance(field.width, int) and field.width > 1 else count
    return np.zeros(shape, dtype_of(field.element))


class Storage:
    """`storage[name]` is a device array with a row for each item. Records show as float32 words."""

    def __init__(self, memory: Memory, fields: Iterable[Field], sizes: Mapping[str, int], features: Feature) -> None:
        self.memory, self.fields = memory, {field.name: field for field in fields}
        self.sizes, self.features = dict(sizes), features
        self.bound_fields: set[str] = set()  # those that a binding was made for
        self._arrays: dict[str, Array] = {}
        self._addresses: dict[str, int] = {}
        self._renew(self.fields.values())

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def member(self, name: str, member: str) -> Array:
        """A view of one member of a field's records, with its own type. Its last axis has the member's words."""
        kind, offset = dtype_of(self.fields[name].element).fields[member][:2]  # type: ignore[index]
        return self._arrays[name].view(kind.base)[..., offset // 4 : (offset + kind.itemsize) // 4]

    @contextmanager
    def resizing(self, sizes: Mapping[str, int], features: Feature | None = None) -> Iterator[None]:
        """Gives new, zeroed buffers to these domains, and to the fields that these further features need.

        If that fails, or the block does, they get their old ones back.
        """
        old = self.sizes, self.features, self._arrays, self._addresses
        wanted = self.features if features is None else self.features | features
        renewed = [*self.lacking(wanted), *(field for field in self.fields.values() if field.domain in sizes)]
        self.sizes, self.features = self.sizes | dict(sizes), wanted
        self._arrays, self._addresses = dict(self._arrays), dict(self._addresses)
        try:
            self._renew(renewed)
            yield
        except BaseException:
            self.sizes, self.features, self._arrays, self._addresses = old
            raise

    def has(self, name: str) -> bool:
        return self.fields[name].needs in self.features

    def lacking(self, features: Feature) -> list[Field]:
        """The fields that have no rows now, and would with these features."""
        return [field for field in self.fields.values() if not self.has(field.name) and field.needs in features]

    def addresses(self) -> list[int]:
        """The kernels' struct of fields."""
        return [self._addresses[name] for name in self.fields]

    def upload(self, **buffers: NDArray[Any]) -> None:
        """All of them or, if memory runs out, none."""
        staged = [(self._arrays[name], self._staged(name, rows)) for name, rows in buffers.items() if rows.size]
        for target, words in staged:
            target[...] = words

    def staged_rows(self, name: str, rows: NDArray[Any], values: NDArray[Any]) -> tuple[Array, Array]:
        """An index of some rows, and their new values, both ready on the device."""
        target, xp = self._arrays[name], self.memory.xp
        words = np.ascontiguousarray(values, dtype_of(self.fields[name].element)).view(target.dtype)
        return xp.asarray(rows), xp.asarray(words.reshape(len(rows), *target.shape[1:]))

    def download(self, name: str, chosen: NDArray[Any] | None = None) -> NDArray[Any]:
        """A host copy of the chosen rows or of all, shaped as `host_rows` would be."""
        field, array = self.fields[name], self._arrays[name]
        rows = np.array(self.memory.to_host(array if chosen is None else array[self.memory.xp.asarray(chosen)]))
        if isinstance(field.element, str):
            return rows
        records: NDArray[Any] = rows.view(dtype_of(field.element))
        return records[..., 0]

    def _staged(self, name: str, rows: NDArray[Any]) -> Array:
        target = self._arrays[name]
        words = np.ascontiguousarray(rows, dtype_of(self.fields[name].element)).view(target.dtype)
        return self.memory.xp.asarray(words.reshape(target.shape))

    def _renew(self, fields: Iterable[Field]) -> None:
        for field in fields:
            self._arrays[field.name], self._addresses[field.name] = self._allocate(field)

    def _allocate(self, field: Field) -> tuple[Array, int]:
        shape = [int(self.sizes[field.domain]) if self.has(field.name) else 0]
        if field.width != 1:
            shape.append(int(self.sizes[field.width]) if isinstance(field.width, str) else field.width)
        if (items := math.prod(shape) if isinstance(field.width, str) else shape[0]) > _MOST_ITEMS:
            raise PhysXMemoryError(f"the buffer {field.name} needs {items:,} items, and the limit is {_MOST_ITEMS:,}")
        dtype = dtype_of(field.element)
        if isinstance(field.element, Record):
            shape.append(dtype.itemsize // 4)
            dtype = np.dtype(np.float32)
        size = math.prod(shape) * dtype.itemsize
        if field.domain == "event":
            mapped = self.memory.allocate_mapped(size)
            return mapped.view(dtype), mapped.ctypes.data
        block = self.memory.allocate(size + _OVER_READ)
        return block[:size].view(dtype).reshape(shape), self.memory.address(block)
