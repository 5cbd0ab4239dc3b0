"""The interface of a solver. Each folder here is one, and declares a `SOLVER`. See docs/contributing.md."""

import importlib
import math
import pkgutil
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...tensors.errors import PhysXValueError
from ...tensors.fields import FIELDS, MOST_KERNELS, NO_HISTORY
from ...tensors.flags import Feature
from ...tensors.schema import Field, Record, Role, record
from ..program import Contents, Library, Program, kernels_of, loops_of
from ..step import SHARED, programs_with

DEFAULT = "soft_step"
STATE_DOMAINS = ("body", "robot", "joint")
# The features that need the solver's help. The shared stages see to the others.
CAPABILITIES = (
    Feature.ARTICULATIONS
    | Feature.JOINTS
    | Feature.COMPLIANCE
    | Feature.CONTACT_LAWS
    | Feature.ROLLING_FRICTION
    | Feature.SURFACE_VELOCITY
    | Feature.LOCKED_AXES
    | Feature.CCD
    | Feature.MECHANISMS
    | Feature.MOTOR_CURVES
    | Feature.DELAYS
    | Feature.DEFORMABLES
)


class Option(NamedTuple):
    """A setting of a solver, which a stage authors on its physics scene."""

    member: str  # of the kernels' `settings`
    attribute: str
    default: float | bool | str
    least: float = 0
    greatest: float = math.inf
    tokens: tuple[str, ...] = ()  # the kernels get a token's place among these
    scale: float = 1.0  # from the attribute's unit to the kernels'

    @property
    def name(self) -> str:
        """In `PhysXConfig.solver_options`."""
        return self.attribute.rpartition(":")[2]

    def word(self, value: float | bool | str) -> float:
        return self.tokens.index(value) if isinstance(value, str) else self.scale * value


@dataclass(frozen=True, eq=False)
class Solver:
    """What takes a tile from its manifolds to its new state.

    Its history and its fields of the role STATE start as zeros. They follow their contacts, bodies, robots and joints
    through every change of the scene, and make up the solver's section of a snapshot.
    """

    name: str
    header: Path  # defines its stages
    step: Program
    supports: Feature  # a scene that needs other CAPABILITIES is refused
    fields: tuple[Field, ...] = ()
    history: Record = NO_HISTORY  # what it keeps with each contact, as a record named ContactHistory
    reset: Program = ()  # clears its state in the worlds that are reset
    needs: Mapping[str, Contents] = field(default_factory=dict)  # of its own ranges, loops and tests
    greatest: Mapping[str, int] = field(default_factory=dict)  # of each integer in its state, to check a file by
    schema: str = ""  # a physics scene that applies this API asks for it
    options: tuple[Option, ...] = ()
    iterations: int = 0  # of a substep, at most, unless the scene says otherwise; 0 if it has no such setting
    has_free_links: bool = False  # it moves links as bodies of their own, so that their joints may have gaps
    most_bodies: float = math.inf  # in a world
    # For a workspace with a lane for each world: from the model's buffers, how many of each item a world may have.
    # That sizes the domain `<item>_room`, as the contact storage does `pair_room`, and fills the field `room`.
    room: Callable[[Mapping[str, Any]], dict[str, int]] | None = None

    def __post_init__(self) -> None:
        kernels = kernels_of(self.programs.values())
        faults = [
            f"two {kind}s are named {name}"
            for kind, items in (("kernel", kernels), ("field", self.library.fields))
            for name, count in Counter(item.name for item in items).items()
            if count > 1
        ]
        faults += [
            f"the state {each.name} needs a fixed width, and one of the domains {', '.join(STATE_DOMAINS)}"
            for each in self.state
            if each.domain not in STATE_DOMAINS or (isinstance(each.width, str) and each.width != "dof_slot")
        ]
        faults += [
            f"`greatest` lacks {name}"
            for each in self.library.fields
            if each in self.state or each.name == "contact_history"
            for name in _integers(each)
            if name not in self.greatest
        ]
        if len(kernels) > MOST_KERNELS:
            faults.append(f"with the shared ones it has {len(kernels)} kernels, and the limit is {MOST_KERNELS}")
        if not re.fullmatch(r"[a-z]\w*", self.name, re.ASCII) or self.name == SHARED.name:
            faults.append(f"its name must be an identifier in lower case, other than {SHARED.name}")
        if faults:
            raise PhysXValueError(f"the solver {self.name!r} is declared wrongly: {'; '.join(faults)}")

    def __reduce__(self) -> tuple[Callable[[str], "Solver"], tuple[str]]:
        """Solvers are told apart by identity, which must survive in a copied or pickled snapshot."""
        return solver_named, (self.name,)

    @cached_property
    def programs(self) -> dict[str, Program]:
        return programs_with(self.step, self.reset)

    @cached_property
    def state(self) -> tuple[Field, ...]:
        return tuple(each for each in self.fields if each.role is Role.STATE)

    @cached_property
    def library(self) -> Library:
        """Its own fields follow the shared ones, so that one struct of addresses serves both libraries."""
        shared = (replace(each, element=self.history) if each.element is NO_HISTORY else each for each in FIELDS)
        kernels = tuple(kernel for kernel in kernels_of([self.step, self.reset]) if kernel not in SHARED.kernels)
        loops, needs = tuple(dict.fromkeys(SHARED.loops + loops_of(kernels))), {**SHARED.needs, **self.needs}
        kinds = {each.member: "float" if isinstance(each.default, float) else "int" for each in self.options}
        settings = Field("settings", "one", record("Settings", iterations="int", **kinds), Role.STRUCTURE)
        fields = *shared, *self.fields, *((settings,) if self.options or self.iterations else ())
        return Library(self.name, self.header, fields, kernels, loops, needs, len(SHARED.kernels))

    @cached_property
    def timers(self) -> dict[str, int]:
        """The column in `kernel_time` of each kernel of a step."""
        kernels = SHARED.kernels + self.library.kernels
        return {kernel.name: kernels.index(kernel) for kernel in self.programs["step"]}

    def require(self, features: Feature) -> None:
        if lacking := features & CAPABILITIES & ~self.supports:
            names = ", ".join(str(feature.name).lower().replace("_", " ") for feature in lacking)
            able = [each.name for each in all_solvers() if not features & CAPABILITIES & ~each.supports]
            raise PhysXValueError(
                f"the scene needs {names}, which the solver {self.name!r} does not support: "
                f"do without, or choose the solver {' or '.join(map(repr, able))}"
            )

    def require_room(self, world: int, bodies: int) -> None:
        if bodies > self.most_bodies:
            able = [each.name for each in all_solvers() if bodies <= each.most_bodies]
            raise PhysXValueError(
                f"the solver {self.name!r} takes at most {self.most_bodies:,} bodies in a world, not the {bodies:,} of "
                f"world {world}: put what does not interact into worlds of its own with assign_worlds or clone, "
                f"or choose the solver {' or '.join(map(repr, able))}"
            )


def _integers(field: Field) -> list[str]:
    if isinstance(field.element, Record):
        return [f"{field.name}.{member}" for member, kind, _ in field.element.members if kind == "int"]
    return [] if field.element == "float" else [field.name]


@cache
def _known() -> dict[str, Solver]:
    found = (importlib.import_module(f".{folder.name}", __name__).SOLVER for folder in pkgutil.iter_modules(__path__))
    return {solver.name: solver for solver in found}


def all_solvers() -> list[Solver]:
    return list(_known().values())


def register(solver: Solver) -> None:
    """Adds a solver from another folder. Its CPU kernels are compiled when a process first uses them."""
    if _known().setdefault(solver.name, solver) is not solver:
        raise PhysXValueError(f"there is already a solver named {solver.name!r}")


def solver_named(name: str | None) -> Solver:
    name = DEFAULT if name is None else name
    if not isinstance(name, str) or name not in _known():
        raise PhysXValueError(f"there is no solver {name!r}: choose from {', '.join(map(repr, _known()))}")
    return _known()[name]
