"""Settings of a simulation."""

from dataclasses import dataclass
from numbers import Integral

from ovphysx.kernels.solvers import solver_named
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.fields import MOST_PAIRS

MAX_THREADS, MAX_SUBSTEPS = 1024, 256
_GREATEST = {"num_threads": MAX_THREADS, "substeps": MAX_SUBSTEPS, "contacts_per_world": MOST_PAIRS}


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
    """The solver's name. None takes "soft_step", the only one that is shipped."""

    def __post_init__(self) -> None:
        solver_named(self.solver)
        for name, greatest in _GREATEST.items():
            value = getattr(self, name)
            if value is not None and (
                isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= greatest
            ):
                raise PhysXValueError(f"{name} must be None or an integer from 1 to {greatest}, not {value!r}")
