"""Which items of which buffer a tensor type has for some bodies, articulations, mechanisms or deformables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .flags import BodyFlag
from .measures import Measurement, MechanismOutline, Outline
from .selection import Indices, Mask, Selection
from .storage import FIELD_BY_NAME, Array, Storage
from .types import TensorSpec, TensorType

Column = NDArray[Any]


class RobotRows(Protocol):
    """For each row of the robot fields."""

    paths: Column
    worlds: Column
    links: Column  # rows of the body fields, padded with -1
    dof_counts: Column
    is_carried: Column  # by a kinematic body
    outline_index: Column
    outlines: list[Outline]


class MechanismRows(Protocol):
    """For each row of the mechanism fields."""

    paths: Column
    worlds: Column
    first: dict[str, Column]  # of its run in each of its own domains, with one more entry for the end
    type_index: Column
    outlines: list[MechanismOutline]

    @property
    def tendon_names(self) -> Column:
        """By the rows of the tendon fields."""

    def tendons_of(self, robots: Indices, kind: str) -> Indices:
        """[robots, tendons]: the rows of their "fixed" or "spatial" ones, padded with -1."""


class DeformableRows(Protocol):
    """For each row of the deformable fields."""

    paths: Column
    worlds: Column
    particle_counts: Column
    first: dict[str, Column]

    def constants(self, name: str, rows: Indices) -> list[Column]: ...


class SceneRows(Protocol):
    """For each row of the body fields."""

    paths: Column
    worlds: Column
    shape_counts: Column
    flags: Column  # of which only those that never change are current

    @property
    def robots(self) -> RobotRows: ...

    @property
    def mechanisms(self) -> MechanismRows: ...

    @property
    def deformables(self) -> DeformableRows: ...


class Lock(NamedTuple):
    """Rows that a write must leave as they are."""

    rows: Mask
    reason: str


@dataclass(frozen=True)
class Rows:
    """Those of one binding."""

    paths: Column
    worlds: Column
    kinematic: Mask
    lock: Lock | None
    outlines: Sequence[Outline] | None  # the distinct ones; None unless the rows are articulations
    mechanisms: Sequence[MechanismOutline] | None = None  # likewise
    tendon_names: Callable[[str], Column] | None = None  # [rows, tendons] of a kind, padded with ""


Addressed = tuple[Rows, Selection | Measurement]

_BY_JOINTS = "follows from its articulation's joints: write the ARTICULATION_ROOT_ and ARTICULATION_DOF_ tensors"
_BY_CARRIER = "follows the kinematic body that carries it: write that body's pose"
_LOCKS = {
    TensorType.RIGID_BODY_POSE: (BodyFlag.FOLLOWER, _BY_JOINTS),
    TensorType.RIGID_BODY_VELOCITY: (BodyFlag.FOLLOWER, _BY_JOINTS),
    TensorType.RIGID_BODY_DISABLE_SIMULATION: (BodyFlag.LINK, "must stay 0 for a link of an articulation"),
}


def body_rows(storage: Storage, scene: SceneRows, rows: Indices, kind: TensorType, spec: TensorSpec) -> Addressed:
    flags = scene.flags[rows]
    if FIELD_BY_NAME[spec.field].width == "shape_slot":
        values = _slots(storage, spec.field, rows, scene.shape_counts[rows])
    else:
        values = Selection(storage.memory, storage[spec.field], rows)
    locking, reason = _LOCKS.get(kind, (0, ""))
    lock = Lock(locked, reason) if (locked := flags & locking != 0).any() else None
    return Rows(scene.paths[rows], scene.worlds[rows], flags & BodyFlag.KINEMATIC != 0, lock, None), values


def robot_rows(storage: Storage, scene: SceneRows, rows: Indices, kind: TensorType, spec: TensorSpec) -> Addressed:
    robots, field = scene.robots, FIELD_BY_NAME[spec.field]
    outlines = list({robots.outlines[index] for index in np.unique(robots.outline_index[rows])})
    links = robots.links[rows, : max((len(outline.link_names) for outline in outlines), default=0)]
    carried = robots.is_carried[rows] & (kind is TensorType.ARTICULATION_ROOT_POSE)
    lock = Lock(carried, _BY_CARRIER) if carried.any() else None
    values: Selection | Measurement
    if spec.measure is not None:
        values = Measurement(storage.memory, spec.measure, rows, outlines, robots.outlines)
    elif spec.tendons:
        tendons = scene.mechanisms.tendons_of(rows, spec.tendons)
        values = Selection(storage.memory, _items(storage, spec), tendons, tendons < 0)
    elif field.width == "dof_slot":
        values = _slots(storage, spec.field, rows, robots.dof_counts[rows])
    elif field.width == "shape_slot":
        values = _shapes_of_links(storage, spec.field, links, scene.shape_counts[links] * (links >= 0))
    elif field.domain == "body":
        values = Selection(storage.memory, storage[spec.field], links, links < 0)
    else:
        values = Selection(storage.memory, storage[spec.field], rows)

    def tendon_names(of_kind: str) -> Column:
        return np.append(mechanisms.tendon_names, "")[mechanisms.tendons_of(rows, of_kind)]

    mechanisms, none = scene.mechanisms, np.zeros(len(rows), bool)
    return Rows(robots.paths[rows], robots.worlds[rows], none, lock, outlines, None, tendon_names), values


def mechanism_rows(storage: Storage, scene: SceneRows, rows: Indices, _: TensorType, spec: TensorSpec) -> Addressed:
    mechanisms = scene.mechanisms
    first = mechanisms.first[FIELD_BY_NAME[spec.field].domain]
    counts = first[rows + 1] - first[rows]
    columns = np.arange(counts.max(initial=0))
    padding = columns >= counts[:, None]
    values = Selection(
        storage.memory, _items(storage, spec), np.where(padding, -1, first[rows, None] + columns), padding
    )
    outlines = list({mechanisms.outlines[index] for index in np.unique(mechanisms.type_index[rows])})
    return Rows(
        mechanisms.paths[rows], mechanisms.worlds[rows], np.zeros(len(rows), bool), None, None, outlines
    ), values


def deformable_rows(storage: Storage, scene: SceneRows, rows: Indices, _: TensorType, spec: TensorSpec) -> Addressed:
    deformables, memory = scene.deformables, storage.memory
    if spec.constant:
        values = Selection(
            memory,
            memory.xp.asarray(_stacked(deformables.constants(spec.constant, rows), spec.constant)),
            np.arange(len(rows)),
        )
    elif spec.member:
        values = Selection(memory, _items(storage, spec), rows)
    else:
        counts = deformables.particle_counts[rows]
        columns = np.arange(counts.max(initial=0))
        padding = columns >= counts[:, None]
        index = np.where(padding, -1, deformables.first["particle"][rows, None] + columns)
        values = Selection(memory, storage[spec.field], index, padding)
    return Rows(deformables.paths[rows], deformables.worlds[rows], np.zeros(len(rows), bool), None, None), values


def _stacked(arrays: list[Column], name: str) -> Column:
    """Indices are padded with -1, and numbers with 0."""
    are_indices, least = name in ("elements", "surface"), {"masses": (0,), "rest": (0, 3)}.get(name, (0, 0))
    shape = np.max([least, *(array.shape for array in arrays)], axis=0)
    stack = np.full((len(arrays), *shape), -are_indices, np.int32 if are_indices else np.float32)
    for row, array in zip(stack, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stack


def _items(storage: Storage, spec: TensorSpec) -> Array:
    if not spec.member:
        return storage[spec.field]
    words = storage.member(spec.field, spec.member)
    return words[:, 0] if words.shape[1] == 1 else words


def _slots(storage: Storage, field: str, rows: Indices, counts: Indices) -> Selection:
    """The first `counts` slots of each row."""
    columns = np.arange(counts.max(initial=0))
    return _of_slots(storage, field, rows[:, None] * storage[field].shape[1] + columns, columns >= counts[:, None])


def _shapes_of_links(storage: Storage, field: str, links: Indices, counts: Indices) -> Selection:
    totals, slots = counts.sum(axis=1), np.arange(storage[field].shape[1])
    padding = np.arange(totals.max(initial=0)) >= totals[:, None]
    index = np.full(padding.shape, -1)
    index[~padding] = (links[..., None] * len(slots) + slots)[slots < counts[..., None]]
    return _of_slots(storage, field, index, padding)


def _of_slots(storage: Storage, field: str, index: Indices, padding: Mask) -> Selection:
    rows, slots, *item = storage[field].shape
    return Selection(storage.memory, storage[field].reshape(rows * slots, *item), index, padding)
