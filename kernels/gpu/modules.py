"""The GPU's modules: each kernel's source, and the options that cut it down to what a scene needs."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from ..codegen import source_of
from ..program import Contents, Kernel, Library, kernels_of
from ..solvers import Solver
from ..step import ON_DEMAND, SHARED
from .contents import NOTHING, consulted_by, has_work

BLOCK_SIZE = 128
# As on the CPU: no fused multiply-adds, and exact division and square roots. CuPy adds -ftz=true itself.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", f"-DBLOCK_SIZE={BLOCK_SIZE}")


class Module(NamedTuple):
    library: Library
    kernel: Kernel
    contents: Contents  # only those that matter to it, so that unlike scenes share it

    @property
    def source(self) -> str:
        return _source(self.library)

    @property
    def entry(self) -> str:
        return f"ovphysx_{self.kernel.name}"

    @property
    def options(self) -> tuple[str, ...]:
        entries = "SET_LAUNCH" if self == SET_LAUNCH else f"ENTRY({self.kernel.name})"
        options = *COMPILE_OPTIONS, f"-DENTRIES={entries}", f"-DCONTENTS={int(self.contents)}"
        blocks = self.kernel.resident_blocks
        return (*options, f"-DRESIDENT_BLOCKS={blocks}") if blocks else options


SET_LAUNCH = Module(SHARED, Kernel("set_launch"), NOTHING)


@cache
def _source(library: Library) -> str:
    return source_of(library, "gpu/entries.cuh")


def modules_of(solver: Solver, kernels: Iterable[Kernel], contents: Contents) -> list[Module]:
    """Of the kernels that have anything to do, in their order."""
    homes = ((SHARED if kernel in SHARED.kernels else solver.library, kernel) for kernel in kernels)
    return [
        Module(library, kernel, contents & consulted_by(library, kernel.body))
        for library, kernel in homes
        if has_work(library, kernel.body, contents)
    ]


def modules_at_start(solver: Solver, contents: Contents) -> list[Module]:
    kernels = (kernel for kernel in kernels_of(solver.programs.values()) if kernel not in ON_DEMAND)
    return modules_of(solver, sorted(kernels, key=lambda kernel: not kernel.is_large), contents)
