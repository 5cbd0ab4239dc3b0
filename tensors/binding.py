"""A tensor binding: chosen rows of one field, to read, write or share."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from . import foreign, refusals
from .addressing import SceneRows, body_rows, deformable_rows, mechanism_rows, robot_rows
from .errors import PhysXBufferError, PhysXError, PhysXTypeError, PhysXValueError, warn
from .flags import Feature, Measure, Watch, WorldEdit
from .guard import Guard, exclusive
from .measures import Measurement, MechanismOutline, Outline
from .selection import Indices, Selection
from .storage import Array, Storage, new_array
from .types import DEFORMABLE_SPECS, LOADS, MECHANISM_SPECS, ROBOT_SPECS, SPECS, STATE, TensorType
from .validity import FINITE

_ALL_SPECS = SPECS | ROBOT_SPECS | MECHANISM_SPECS | DEFORMABLE_SPECS
_ADDRESSING = {
    kind: address
    for specs, address in (
        (SPECS, body_rows),
        (ROBOT_SPECS, robot_rows),
        (MECHANISM_SPECS, mechanism_rows),
        (DEFORMABLE_SPECS, deformable_rows),
    )
    for kind in specs
}


class Source(Protocol):
    """What a binding needs of the simulation."""

    retired: str  # why its bindings no longer work, or ""
    guard: Guard

    @property
    def storage(self) -> Storage: ...

    def accept_writes(self) -> None: ...

    def prepare_write(self, watch: int, worlds: Indices | None = None) -> None: ...

    def note_write(self, watch: int, worlds: Indices | None = None) -> None: ...

    def note_export(self, watch: int) -> None: ...

    def may_have_frozen_worlds(self) -> bool: ...

    def measure(self, kind: Measure, words: int) -> Array: ...

    def sense(self, with_sensors: bool) -> None: ...

    def switch(self, feature: Feature) -> None: ...

    def mirror(self, field: str, selection: Selection) -> Array: ...


class TensorBinding:
    """One tensor type for fixed bodies, articulations, mechanisms or deformables, from `create_tensor_binding`."""

    def __init__(self, source: Source, scene: SceneRows, rows: Indices, tensor_type: TensorType) -> None:
        self._source: Source | None = source
        self._guard = source.guard
        self._type, self._spec = tensor_type, _ALL_SPECS[tensor_type]
        self._watch = int(self._spec.watch or 0)
        self._is_state, self._is_load = bool(self._watch & STATE), bool(self._watch & LOADS)
        self._memory = source.storage.memory
        source.storage.bound_fields.add(self._spec.field)
        with self._memory.active():
            if self._spec.needs:
                source.switch(self._spec.needs)
            address = _ADDRESSING[tensor_type]
            self._rows, values = address(source.storage, scene, rows, tensor_type, self._spec)
            self._device_worlds = self._memory.xp.asarray(self._rows.worlds)
            self._device_dynamic = self._memory.xp.asarray(~self._rows.kinematic)
            # Writing the control that a servo already has must take its drive's target back too.
            self._marks: Selection | None = None
            if self._watch & Watch.ACTUATORS and isinstance(values, Selection):
                marks = source.storage["actuator_is_written"]
                self._marks = Selection(self._memory, marks, values.index, values.padding)
        self._values: Selection | Measurement | None = values
        self._shape, self._dtype = values.shape, values.dtype
        # A dynamic body may be given a NaN, which freezes its world alone.
        self._guards_kinematic = self._is_state and bool(self._rows.kinematic.any())
        self._is_checked = bool(self._spec.rules or self._guards_kinematic or self._rows.lock)

    @property
    def shape(self) -> tuple[int, ...]:
        """`count` rows, then the dimensions of the tensor type, padded to the longest row."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The length of `shape`."""
        return len(self._shape)

    @property
    def count(self) -> int:
        """The number of rows."""
        return self._shape[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32; uint8 for the `DISABLE_` switches and `EQUALITY_ACTIVE`, and int32 for elements' indices."""
        return self._dtype

    @property
    def tensor_type(self) -> TensorType:
        """What it was created with."""
        return self._type

    @property
    def prim_paths(self) -> list[str]:
        """Each row's prim."""
        return list(self._rows.paths)

    @property
    def worlds(self) -> NDArray[np.int32]:
        """Each row's world, on the host."""
        return self._rows.worlds.copy()

    @property
    def dof_count(self) -> int:
        """The most degrees of freedom that any of the articulations has; 0 for a binding of rigid bodies."""
        return max((len(outline.dof_names) for outline in self._rows.outlines or ()), default=0)

    @property
    def body_count(self) -> int:
        """The most links."""
        return max((len(outline.link_names) for outline in self._outlines("body_count")), default=0)

    @property
    def joint_count(self) -> int:
        """The most joints, not counting one that welds a base to the world."""
        return max((len(outline.joint_names) for outline in self._outlines("joint_count")), default=0)

    @property
    def fixed_tendon_count(self) -> int:
        """The most fixed tendons. One that spans articulations belongs to the first that it names."""
        return int(self._tendon_names("fixed", "fixed_tendon_count").shape[1])

    @property
    def spatial_tendon_count(self) -> int:
        """The most spatial tendons, likewise."""
        return int(self._tendon_names("spatial", "spatial_tendon_count").shape[1])

    @property
    def fixed_tendon_names(self) -> list[str]:
        """[T], in the file's order. An error if the articulations differ in them."""
        return self._alike_tendons("fixed")

    @property
    def spatial_tendon_names(self) -> list[str]:
        """[T], likewise."""
        return self._alike_tendons("spatial")

    @property
    def actuator_names(self) -> list[str]:
        """[U], in the file's order, for the `ACTUATOR_`, `SENSOR_` and `EQUALITY_` types, as are the names below."""
        return list(self._mechanism("actuator_names").actuator_names)

    @property
    def sensor_names(self) -> list[str]:
        """In the file's order."""
        return list(self._mechanism("sensor_names").sensor_names)

    @property
    def sensor_slices(self) -> dict[str, slice]:
        """Each sensor's columns of `SENSOR_DATA`, by name."""
        outline = self._mechanism("sensor_slices")
        ends = pairwise(accumulate(outline.sensor_sizes, initial=0))
        return {name: slice(*span) for name, span in zip(outline.sensor_names, ends, strict=True)}

    @property
    def equality_names(self) -> list[str]:
        """[E], in the file's order."""
        return list(self._mechanism("equality_names").equality_names)

    @property
    def keyframe_names(self) -> list[str]:
        """In the file's order."""
        return list(self._mechanism("keyframe_names").keyframe_names)

    @property
    def dof_names(self) -> list[str]:
        """A joint with several degrees of freedom gives `name:0`, `name:1` and so on."""
        return self._names("dof_names", lambda outline: outline.dof_names)

    @property
    def body_names(self) -> list[str]:
        """[L]: the links' prim names, made unique, parents first. An error if the articulations differ in them."""
        return self._names("body_names", lambda outline: outline.link_names)

    @property
    def joint_names(self) -> list[str]:
        """The joints' prim names, made unique, parents first. An error if the articulations differ in them."""
        return self._names("joint_names", lambda outline: outline.joint_names)

    @property
    def is_fixed_base(self) -> bool:
        """Whether a joint holds link 0 to the world. An error if the articulations differ in that."""
        bases = {outline.is_fixed_base for outline in self._outlines("is_fixed_base")}
        if len(bases) > 1:
            raise PhysXValueError("is_fixed_base needs alike articulations, but this binding has both kinds of base")
        return any(bases)

    @exclusive
    def read(self, tensor: Any = None) -> Any:
        """Fill and return `tensor`, any writable DLPack tensor of this shape, or return a new array on the device."""
        source = self._live_source()
        if self._is_load:
            raise PhysXValueError(f"{self._type.name} is write-only")
        memory, stored = self._memory, self._values
        with memory.active():
            target = new_array(memory, self._shape, self._dtype) if tensor is None else self._checked_output(tensor)
            source.accept_writes()
            if self._spec.is_sensed:
                source.sense(self._type is TensorType.SENSOR_DATA)
            if isinstance(stored, Selection):
                values = stored.gather(self._spec.derive)
                if tensor is not None and stored.races_with(target):
                    values = values.copy()
            elif stored:
                values = stored.cut(source.measure(stored.kind, stored.words))
            foreign.fill(target, values, memory)
        return target if tensor is None else tensor

    @exclusive
    def write(self, tensor: Any, indices: Any = None, mask: Any = None) -> None:
        """Write the rows that `indices` or `mask` pick, or all. `tensor` has the binding's full shape in every case."""
        source, stored = self._live_source(), self._values
        if self._spec.watch is None or not isinstance(stored, Selection):
            raise PhysXValueError(f"{self._type.name} is read-only")
        with self._memory.active():
            values = self._checked_input(tensor)
            picked, stray_index = self._picked_rows(indices, mask)
            # Looking at values or a mask on a GPU would stall it; the kernels skip and flag instead.
            if self._is_checked and foreign.on_host(values) and (picked is None or foreign.on_host(picked)):
                self._refuse_impossible(source, stored, values, picked)
            rows = np.flatnonzero(picked) if picked is not None and self._memory.xp is np else None
            worlds = None if rows is None else self._rows.worlds[rows]
            source.prepare_write(self._watch, worlds)
            if rows is None:
                self._store(stored, values, picked)
            else:
                stored.scatter_rows(values, rows)
            if self._marks:
                self._store(self._marks, self._memory.xp.ones(self._marks.shape, np.float32), picked)
            self._mark_worlds(source, picked, stray_index)
            source.note_write(self._watch, worlds)

    @exclusive
    def view(self) -> Any:
        """The simulator's own memory, as a NumPy or CuPy array. What is written there counts as a `write`."""
        source, stored = self._live_source(), self._values
        if self._spec.derive or self._spec.is_sensed or not isinstance(stored, Selection):
            raise self._no_view("is computed")
        if stored.view is None and not self._spec.mirrored:
            raise self._no_view("has rows that are not evenly spaced")
        with self._memory.active():
            source.accept_writes()
            view = source.mirror(self._spec.field, stored) if stored.view is None else stored.view
        source.note_export(self._watch)
        return view[...]

    @exclusive
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device, "copy": copy}
        with self._memory.active():
            if copy:  # which also a binding without a view can give
                array = self.view().copy() if self._is_load else self.read()
                if not foreign.on_host(array):
                    options["copy"] = None  # CuPy refuses to copy within a GPU
            else:
                array = self.view()
                # Only DLPack 1.0 can say so, and NumPy would refuse an older consumer, such as JAX.
                if self._spec.watch is None and foreign.on_host(array) and max_version and max_version[0] >= 1:
                    array.flags.writeable = False
            try:
                return array.__dlpack__(**options)
            except (BufferError, RuntimeError, ValueError) as error:
                raise PhysXBufferError(f"cannot export {self._type.name} with {options}: {error}") from error

    def __dlpack_device__(self) -> tuple[int, int]:
        device: tuple[int, int] = self._live_source().storage[self._spec.field].__dlpack_device__()
        return device

    def destroy(self) -> None:
        """Let go of the simulation. Views made earlier keep working. Safe to call twice."""
        self._guard.catch_up()
        self._source = self._values = self._marks = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def __repr__(self) -> str:
        return f"<TensorBinding {self._type.name} {self._shape} on {self._memory.name}>"

    def _live_source(self) -> Source:
        if self._source is None:
            raise PhysXError(f"this {self._type.name} binding was destroyed")
        if self._source.retired:
            raise PhysXError(f"this {self._type.name} binding was made before {self._source.retired}: create a new one")
        return self._source

    def _no_view(self, reason: str) -> PhysXBufferError:
        return PhysXBufferError(f"this {self._type.name} binding {reason}, so it has no view: use read() and write()")

    def _outlines(self, attribute: str) -> Sequence[Outline]:
        if self._rows.outlines is None:
            raise PhysXTypeError(f"{attribute} is for bindings of articulations, and this is one of {self._type.name}")
        return self._rows.outlines

    def _tendon_names(self, kind: str, attribute: str) -> NDArray[Any]:
        self._outlines(attribute)
        assert self._rows.tendon_names
        return self._rows.tendon_names(kind)

    def _alike_tendons(self, kind: str) -> list[str]:
        names = self._tendon_names(kind, attribute := f"{kind}_tendon_names")
        if (names != names[:1]).any():
            raise PhysXValueError(f"{attribute} needs alike articulations: bind each of these unlike ones by itself")
        return list(names[:1].ravel())

    def _mechanism(self, attribute: str) -> MechanismOutline:
        if self._rows.mechanisms is None:
            raise PhysXTypeError(
                f"{attribute} is for bindings of actuators, sensors and equalities, not one of {self._type.name}"
            )
        if len({getattr(outline, attribute, outline) for outline in self._rows.mechanisms}) > 1:
            raise PhysXValueError(f"{attribute} needs alike mechanisms: bind each of these unlike ones by itself")
        return next(iter(self._rows.mechanisms), MechanismOutline((), (), (), (), ()))

    def _names(self, attribute: str, names: Callable[[Outline], tuple[str, ...]]) -> list[str]:
        """Copies of a robot often differ in the name of their root link, and still share their other names."""
        kinds = {(names(o), len(o.link_names), len(o.dof_names)) for o in self._outlines(attribute)}
        if len(kinds) > 1:
            raise PhysXValueError(f"{attribute} needs alike articulations: bind each of these unlike ones by itself")
        return list(kinds.pop()[0]) if kinds else []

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
        with np.errstate(all="ignore"):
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

    def _refuse_impossible(self, source: Source, stored: Selection, values: NDArray[Any], picked: Array | None) -> None:
        name, rows = self._type.name, self._rows
        refusals.check_rules(name, rows, stored, self._spec.rules, values, picked)
        if self._guards_kinematic:
            kinematic = rows.kinematic if picked is None else rows.kinematic & picked
            refusals.check_rules(name, rows, stored, (FINITE,), values, kinematic)
        if rows.lock and (picked is None or (picked & rows.lock.rows).any()):
            source.accept_writes()
            refusals.check_lock(name, rows, rows.lock, self._memory.to_host(stored.gather()), values, picked)

    def _store(self, stored: Selection, values: Array, picked: Array | None) -> None:
        xp = self._memory.xp
        values = xp.asarray(values)
        if picked is not None:
            values = xp.where(xp.asarray(picked).reshape((-1,) + (1,) * (values.ndim - 1)), values, stored.gather())
        stored.scatter(values)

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
