"""A tensor binding: chosen rows of one field, to read, write or share."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from . import foreign
from .errors import PhysXBufferError, PhysXError, PhysXTypeError, PhysXValueError, warn
from .flags import WorldEdit
from .storage import FIELD_BY_NAME, Array, Storage
from .types import LOADS, SPECS, STATE, TensorType
from .validity import FINITE


class Source(Protocol):
    """What a binding needs of the simulation."""

    retired: str  # why its bindings no longer work, or ""

    @property
    def storage(self) -> Storage: ...

    def accept_writes(self) -> None: ...

    def prepare_write(self, watch: int) -> None: ...

    def note_write(self, watch: int) -> None: ...

    def note_export(self, watch: int) -> None: ...

    def may_have_frozen_worlds(self) -> bool: ...


class BodyRows(Protocol):
    """For each row of the body fields."""

    @property
    def paths(self) -> NDArray[np.object_]: ...

    @property
    def worlds(self) -> NDArray[np.int32]: ...

    @property
    def shape_counts(self) -> NDArray[np.int32]: ...

    @property
    def kinematic(self) -> NDArray[np.bool_]: ...


class TensorBinding:
    """One tensor type for a fixed list of bodies. Make one with `PhysX.create_tensor_binding`."""

    def __init__(self, source: Source, bodies: BodyRows, rows: NDArray[np.intp], tensor_type: TensorType) -> None:
        self._source: Source | None = source
        self._type, self._spec = tensor_type, SPECS[tensor_type]
        self._watch = int(self._spec.watch or 0)
        self._is_state, self._is_load = bool(self._watch & STATE), bool(self._watch & LOADS)
        self._memory = source.storage.memory
        self._paths, self._worlds, self._kinematic = bodies.paths[rows], bodies.worlds[rows], bodies.kinematic[rows]
        buffer = source.storage[self._spec.field]
        self._padding: NDArray[np.bool_] | None = None
        if FIELD_BY_NAME[self._spec.field].width == "shape_slot":
            counts = bodies.shape_counts[rows]
            buffer = buffer[:, : counts.max(initial=0)]
            self._padding = np.arange(buffer.shape[1]) >= counts[:, None]
        self._buffer = buffer
        self._shape: tuple[int, ...] = (len(rows), *buffer.shape[1:])
        self._dtype: np.dtype[Any] = buffer.dtype
        spacing = _even_spacing(rows)
        self._view = None if spacing is None else buffer[spacing]
        with self._memory.active():
            self._device_rows = self._memory.xp.asarray(rows)
            self._device_worlds = self._memory.xp.asarray(self._worlds)
            self._device_dynamic = self._memory.xp.asarray(~self._kinematic)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def count(self) -> int:
        """The number of rows."""
        return self._shape[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def tensor_type(self) -> TensorType:
        return self._type

    @property
    def prim_paths(self) -> list[str]:
        """Each row's prim."""
        return list(self._paths)

    @property
    def worlds(self) -> NDArray[np.int32]:
        """Each row's world, on the host."""
        return self._worlds.copy()

    def read(self, tensor: Any = None) -> Any:
        """Fill and return `tensor`, any writable DLPack tensor of this shape, or return a new array on the device."""
        source = self._live_source()
        if self._is_load:
            raise PhysXValueError(f"{self._type.name} is write-only")
        memory = self._memory
        with memory.active():
            target = self._new_array() if tensor is None else self._checked_output(tensor)
            source.accept_writes()
            values = self._buffer[self._device_rows] if self._view is None else self._view
            if self._spec.derive:
                values = self._spec.derive(memory.xp, values)
            target[...] = memory.to_host(values) if foreign.on_host(target) else values
        return target if tensor is None else tensor

    def write(self, tensor: Any, indices: Any = None, mask: Any = None) -> None:
        """Write the rows that `indices` or `mask` pick, or all. `tensor` has the binding's full shape in every case."""
        source = self._live_source()
        if not self._watch:
            raise PhysXValueError(f"{self._type.name} is read-only")
        with self._memory.active():
            values = self._checked_input(tensor)
            picked, stray_index = self._picked_rows(indices, mask)
            if foreign.on_host(values) and (self._spec.rules or self._is_state):
                self._refuse_impossible(values, picked)
            source.prepare_write(self._watch)
            self._store(values, picked)
            self._mark_worlds(source, picked, stray_index)
            source.note_write(self._watch)

    def view(self) -> Any:
        """The simulator's own memory, as a NumPy or CuPy array. What is written there counts as a `write`."""
        source = self._live_source()
        if self._spec.derive or self._view is None:
            reason = "is computed" if self._spec.derive else "has rows that are not evenly spaced"
            raise PhysXBufferError(
                f"this {self._type.name} binding {reason}, so it has no view: use read() and write()"
            )
        with self._memory.active():
            source.accept_writes()
        source.note_export(self._watch)
        return self._view[...]

    def __dlpack__(self, **options: Any) -> Any:
        view = self.view()
        with self._memory.active():
            try:
                return view.__dlpack__(**options)
            except (BufferError, RuntimeError, ValueError) as error:
                raise PhysXBufferError(f"cannot export {self._type.name} with {options}: {error}") from error

    def __dlpack_device__(self) -> tuple[int, int]:
        self._live_source()
        device: tuple[int, int] = self._buffer.__dlpack_device__()
        return device

    def destroy(self) -> None:
        """Let go of the simulation. Views made earlier keep working. Safe to call twice."""
        self._source = self._buffer = self._view = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.destroy()

    def __repr__(self) -> str:
        return f"<TensorBinding {self._type.name} {self._shape} on {self._memory.name}>"

    def _live_source(self) -> Source:
        if self._source is None:
            raise PhysXError(f"this {self._type.name} binding was destroyed")
        if self._source.retired:
            raise PhysXError(f"this {self._type.name} binding was made before {self._source.retired}: create a new one")
        return self._source

    def _new_array(self) -> Array:
        size = int(np.prod(self._shape)) * self._dtype.itemsize
        return self._memory.allocate(size).view(self._dtype).reshape(self._shape)

    def _check_shape(self, shape: Sequence[int]) -> None:
        if shape != self._shape:
            raise PhysXValueError(
                f"tensor has shape {tuple(shape)}, but this {self._type.name} binding has {self._shape}"
            )

    def _checked_output(self, tensor: Any) -> Array:
        target = foreign.as_output(tensor, self._memory)
        self._check_shape(target.shape)
        if target.dtype.kind not in ("f" if self._dtype.kind == "f" else "biuf"):
            raise PhysXTypeError(f"a tensor of {target.dtype} cannot hold {self._type.name}, which is {self._dtype}")
        return target

    def _checked_input(self, tensor: Any) -> Array:
        values = foreign.as_input(tensor, self._memory, "tensor")
        self._check_shape(values.shape)
        if self._dtype.kind == "u":
            return (values != 0).astype(self._dtype)
        if values.dtype == self._dtype:
            return values
        with np.errstate(over="ignore"):
            return values.astype(self._dtype)

    def _picked_rows(self, indices: Any, mask: Any) -> tuple[Array | None, Array | None]:
        if mask is not None:
            picked = foreign.row_mask(mask, self.count, self._memory, "mask")
            if indices is not None:
                warn("write() got both indices and a mask: the mask is used")
            return picked, None
        return (
            (None, None) if indices is None else foreign.mask_of_indices(indices, self.count, self._memory, "indices")
        )

    def _refuse_impossible(self, values: NDArray[Any], picked: Array | None) -> None:
        if picked is not None and not foreign.on_host(picked):
            return  # looking at the mask would stall the GPU; the kernels skip and flag instead
        rows = np.arange(self.count) if picked is None else np.flatnonzero(picked)
        checks = [(rule, rows) for rule in self._spec.rules]
        if self._is_state:  # a dynamic body may be given a NaN, which freezes its world alone
            checks.append((FINITE, rows[self._kinematic[rows]]))
        for rule, checked in checks:
            broken = ~rule.holds(values if len(checked) == self.count else values[checked])
            if self._padding is not None:
                broken[self._padding[checked]] = False
            if broken.any():
                row = checked[np.argwhere(broken)[0, 0]]
                raise PhysXValueError(
                    f"{self._type.name} of {self._paths[row]} (row {row}) {rule.demand}: got {values[row].tolist()}"
                )

    def _store(self, values: Array, picked: Array | None) -> None:
        xp = self._memory.xp
        values = xp.asarray(values)
        if picked is not None:
            held = self._buffer[self._device_rows] if self._view is None else self._view
            values = xp.where(xp.asarray(picked).reshape((-1,) + (1,) * (self.ndim - 1)), values, held)
        if self._view is None:
            self._buffer[self._device_rows] = values
        else:
            self._view[...] = values

    def _mark_worlds(self, source: Source, picked: Array | None, stray_index: Array | None) -> None:
        """Tell the kernels what they cannot see in the values. A world's rows all store the same, so none is lost."""
        xp, edits = self._memory.xp, source.storage["world_edits"]
        if stray_index is not None:
            edits[self._device_worlds] |= stray_index.astype(np.int32) * np.int32(WorldEdit.BAD_INDEX)
        # A frozen world still holds its last finite state, and writing that very state must revive it too.
        if self._is_state and source.may_have_frozen_worlds():
            reviving = self._device_dynamic if picked is None else self._device_dynamic & xp.asarray(picked)
            spare = len(edits) - 1
            edits[xp.where(reviving, self._device_worlds, spare)] |= np.int32(WorldEdit.FINITE)


def _even_spacing(rows: NDArray[np.intp]) -> slice | None:
    if len(rows) == 0:
        return slice(0, 0)
    stride = int(rows[1] - rows[0]) if len(rows) > 1 else 1
    return slice(int(rows[0]), int(rows[-1]) + 1, stride) if stride > 0 and (np.diff(rows) == stride).all() else None
