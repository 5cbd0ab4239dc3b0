"""Settings of a simulation."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

from ovphysx.kernels.solvers import solver_named
from ovphysx.solver_options import checked_options
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.fields import MOST_PAIRS

MAX_THREADS, MAX_SUBSTEPS, MAX_ITERATIONS = 1024, 256, 1_000_000
_GREATEST = {
    "num_threads": MAX_THREADS,
    "substeps": MAX_SUBSTEPS,
    "contacts_per_world": MOST_PAIRS,
    "iterations": MAX_ITERATIONS,
}


@dataclass(frozen=True)
class PhysXConfig:
    """The defaults suit nearly every scene."""

    num_threads: int | None = None
    """CPU threads. None uses every core that the process may."""
    substeps: int | None = None
    """Solver substeps in each step. None lets every world choose from its own loads."""
    strict: bool = False
    """Makes an error of every load warning."""
    contacts_per_world: int | None = None
    """The contact storage to start with. It grows as needed, and never changes a result.

    On a GPU, a step need not wait for its broad phase if there is room for every pair of shapes.
    """
    solver: str | None = None
    """The solver: "soft_step", "xpbd" or "padmm". None takes the one that a stage asks for, or else "soft_step"."""
    iterations: int | None = None
    """The solver's iterations in a substep, at most. It overrules a stage's `newton:maxSolverIterations`.

    Each substep of "soft_step" is one iteration, so there it is the most substeps that a world may choose.
    """
    solver_options: Mapping[str, float | bool | str] | None = None
    """The solver's options by the last names of their USD attributes, as in `{"dualTolerance": 1e-5}`.

    They overrule a stage's, and have the same ranges and units.
    """

    def __post_init__(self) -> None:
        solver = None if self.solver is None else solver_named(self.solver)
        if self.solver_options is not None:
            object.__setattr__(self, "solver_options", checked_options(self.solver_options, solver))
        for name, greatest in _GREATEST.items():
            value = getattr(self, name)
            if value is not None and (
                isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= greatest
            ):
                raise PhysXValueError(f"{name} must be None or an integer from 1 to {greatest}, not {value!r}")
