"""What a snapshot holds, which the field table decides.

A snapshot has a section for each of its worlds, and a last one for the kinematic bodies that all worlds share.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ovphysx.kernels.launcher import Launcher
from ovphysx.kernels.solvers import Solver
from ovphysx.model.rows import OPTIONAL_STATE
from ovphysx.model.table import Column, starts
from ovphysx.tensors.flags import BodyFlag
from ovphysx.tensors.schema import Field, Role
from ovphysx.tensors.storage import FIELD_BY_NAME, Array, Storage, dtype_of

MECHANISM_DOMAINS = ("mechanism", "actuator", "tendon", "equality", "row_slot")
DEFORMABLE_DOMAINS = ("deformable", "particle", "deformable_load")
DOMAINS = ("world", "body", "shape", "robot", "dof", "joint", "joint_row", *MECHANISM_DOMAINS, *DEFORMABLE_DOMAINS)
CONTACT_PARTS = ("contact", "contact_load", "contact_history")
# Steps and writes change these. The other flags are the scene's.
CHANGING_FLAGS = (
    BodyFlag.NO_GRAVITY
    | BodyFlag.DISABLED
    | BodyFlag.EDITED
    | BodyFlag.DISPLACED
    | BodyFlag.BELT
    | BodyFlag.ASLEEP
    | BodyFlag.MOVING
)
_REPUBLISHED = ("pose", "velocity")  # from `state`, about the origin of the world that takes it
_ONE_MEMBER = {"sizing": "factor", "world": "gravity"}  # the rest of these records is structure


class Part(NamedTuple):
    """A field, or one member of its records."""

    field: Field
    domain: str
    member: str | None
    prefix: str  # of its names in a file

    @property
    def is_optional(self) -> bool:
        """A snapshot has it only if its scene had the field. Otherwise it counts as zeros."""
        return self.field in OPTIONAL_STATE

    @property
    def words(self) -> int:
        """In a row. A byte counts as one."""
        kind, width = dtype_of(self.field.element), self.field.width
        return max((kind[self.member] if self.member else kind).itemsize // 4, 1) * (
            width if isinstance(width, int) else 1
        )

    def rows_in(self, storage: Storage) -> Array:
        """A view with a row for each item. Its words are integers, which no device rounds or flushes."""
        array = storage.member(self.field.name, self.member) if self.member else storage[self.field.name]
        if array.dtype == np.float32:
            array = array.view(np.int32)
        return array if self.member else array.reshape(-1, self.words)


def column_of(field: str, member: str) -> int:
    """The first word of a member."""
    return int(dtype_of(FIELD_BY_NAME[field].element).fields[member][1]) // 4  # type: ignore[index]


@cache
def parts_of(solver: Solver) -> dict[str, Part]:
    return {
        field.name: Part(
            field,
            "dof" if field.width == "dof_slot" else field.domain,
            _ONE_MEMBER.get(field.name),
            "solver." if field in solver.state or field.name == "contact_history" else "",
        )
        for field in solver.library.fields
        if (field.role is Role.STATE or field.name in _ONE_MEMBER) and field.name not in _REPUBLISHED
    }


@dataclass(frozen=True, eq=False)
class Outline:
    """Which worlds a snapshot has, and what they are like. Captures of the same worlds share one."""

    solver: Solver
    worlds: Column
    world_count: int  # of the scene that they were in
    origins: Column  # of each section
    fingerprints: Column  # [worlds, aspects]
    counts: dict[str, Column]  # by domain, the rows of each section
    knows_mechanisms: bool = True  # not if it was saved before they were simulated

    @cached_property
    def first(self) -> dict[str, Column]:
        return {domain: starts(counts) for domain, counts in self.counts.items()}

    def sections_of(self, worlds: Column) -> Column:
        """-1 for a world that is not here."""
        ordered, sections = self._sorted
        places = np.searchsorted(ordered[:-1], worlds)
        return np.where(ordered[places] == worlds, sections[places], -1)

    @cached_property
    def _sorted(self) -> tuple[Column, Column]:
        order = np.argsort(self.worlds)
        return np.append(self.worlds[order], -1), np.append(order, -1)


class Needs(NamedTuple):
    """What an engine must be ready for. Known on the host, so that nobody waits for a GPU to look."""

    loads: int  # the Watch of the forces that may be pending
    sleep: bool
    stretching: bool
    flagged: bool


@dataclass(frozen=True, eq=False)
class Contents:
    """`arrays` has the rows of each part, section after section.

    A contact's partner counts from its world's first shape, or is -1 less its place among the shared shapes. On the
    host, contacts are packed by owner. On a GPU they come with their worlds' empty slots: packing would have to wait.
    """

    outline: Outline
    arrays: dict[str, Array]
    contact_counts: Column  # of each section
    needs: Needs
    gpu: Launcher | None = None
    is_from_file: bool = False

    @cached_property
    def first_contacts(self) -> Column:
        return starts(self.contact_counts)
