"""Tensors that the kernels work out for every articulation when one is read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .flags import Measure
from .selection import Indices
from .storage import Array, Memory


class Outline(NamedTuple):
    """What bindings tell of an articulation."""

    link_names: tuple[str, ...]
    joint_names: tuple[str, ...]
    dof_names: tuple[str, ...]
    is_fixed_base: bool
    link_is_base: bool  # else link 0 hangs on the base by a joint that moves

    @property
    def coordinates(self) -> int:
        return len(self.dof_names) + 6 * (not self.is_fixed_base)

    @property
    def jacobian_rows(self) -> int:
        return 6 * (len(self.link_names) - (self.is_fixed_base and self.link_is_base))


class MechanismOutline(NamedTuple):
    """What bindings tell of a mechanism."""

    actuator_names: tuple[str, ...]
    sensor_names: tuple[str, ...]
    sensor_sizes: tuple[int, ...]
    equality_names: tuple[str, ...]
    keyframe_names: tuple[str, ...]


def matrix_size(outlines: Sequence[Outline]) -> tuple[int, int]:
    """The rows and columns of `measured`, in a scene with these articulations."""
    columns = max([1, *(outline.coordinates for outline in outlines)])
    return max([columns, *(6 * len(outline.link_names) for outline in outlines)]), columns


class Measurement:
    """The part of `measured` that belongs to some of the scene's articulations."""

    def __init__(
        self, memory: Memory, kind: Measure, rows: Indices, own: Sequence[Outline], scene: Sequence[Outline]
    ) -> None:
        height, width = matrix_size(scene)
        sizes = [(len(o.link_names), len(o.dof_names), o.coordinates, o.jacobian_rows) for o in own]
        links, dofs, coordinates, twists = np.max([(0, 0, 0, 0), *sizes], axis=0).tolist()
        # What each robot has in the buffer, and the corner of it that these fill.
        self._stored, corner = {
            Measure.MASS_CENTER_WORLD: ((1, 3), (1, 3)),
            Measure.MASS_CENTER_LOCAL: ((1, 3), (1, 3)),
            Measure.JACOBIAN: ((height, width), (twists, coordinates)),
            Measure.MASS_MATRIX: ((width, width), (coordinates, coordinates)),
            Measure.CORIOLIS_FORCE: ((1, width), (1, coordinates)),
            Measure.GRAVITY_FORCE: ((1, width), (1, coordinates)),
            Measure.JOINT_FORCE: ((1, height), (1, 6 * links)),
            Measure.PROJECTED_JOINT_FORCE: ((1, width), (1, dofs)),
        }[kind]
        is_matrix = kind in (Measure.JACOBIAN, Measure.MASS_MATRIX)
        tail = (links, 6) if kind is Measure.JOINT_FORCE else corner if is_matrix else corner[1:]
        self.kind, self.words = kind, self._stored[0] * self._stored[1]
        self.shape: tuple[int, ...] = (len(rows), *tail)
        self.dtype = np.dtype(np.float32)
        in_order = (rows == np.arange(len(rows))).all()
        self._part = slice(len(rows)) if in_order else memory.xp.asarray(rows), slice(corner[0]), slice(corner[1])

    def cut(self, measured: Array) -> Array:
        return measured.reshape(len(measured) // self.words, *self._stored)[self._part].reshape(self.shape)
