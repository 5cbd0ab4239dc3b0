"""The GPU's modules: one source text, and for each kernel the options that cut it down to what a scene needs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..codegen import flattened, generated_headers, kernels_of
from ..program import Kernel, Node, Program
from .contents import NOTHING, Contents, consulted_by, has_work, needs_of

BLOCK_SIZE = 128
# As on the CPU: no fused multiply-adds, and exact division and square roots. CuPy adds -ftz=true itself.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", f"-DBLOCK_SIZE={BLOCK_SIZE}")
# Programs that many simulations never run.
_ON_FIRST_USE = ("measure", "locate", "cast_rays", "probe", "sum_forces", "list_points")
_SLOWEST_FIRST = (
    "solve_swept",
    "solve_general",
    "collide_hulls",
    "solve",
    "prepare_rows",
    "collide_primitives",
    "accept_writes",
    "commit",
)


class Module(NamedTuple):
    kernel: str
    contents: Contents  # only those that matter to it, so that unlike scenes share it

    @property
    def entry(self) -> str:
        return f"ovphysx_{self.kernel}"

    @property
    def options(self) -> tuple[str, ...]:
        entries = "SET_LAUNCH" if self == SET_LAUNCH else f"ENTRY({self.kernel})"
        options = *COMPILE_OPTIONS, f"-DENTRIES={entries}", f"-DCONTENTS={int(self.contents)}"
        blocks = self._resident_blocks
        return (*options, f"-DRESIDENT_BLOCKS={blocks}") if blocks else options

    @property
    def _resident_blocks(self) -> int | None:
        """Set where the compiler, left alone, would spill to fit one more block on a multiprocessor."""
        if self.kernel == "probe":  # single queries never fill a card
            return 1
        if self.kernel == "solve_general":
            return 3
        return 4 if self.kernel in ("prepare_nodes", "broad_phase") else None


SET_LAUNCH = Module("set_launch", NOTHING)


def gpu_source(programs: Mapping[str, Program]) -> str:
    def guard(node: Node) -> str:
        return f"if (contains({int(needs)})) " if (needs := needs_of(node)) else ""

    return flattened("gpu/entries.cuh", generated_headers(programs, guard))


def modules_of(kernels: Iterable[Kernel], contents: Contents) -> list[Module]:
    """Of the kernels that have anything to do, in their order."""
    return [
        Module(kernel.name, contents & consulted_by(kernel.body))
        for kernel in kernels
        if has_work(kernel.body, contents)
    ]


def modules_at_start(programs: Mapping[str, Program], contents: Contents) -> list[Module]:
    """The slowest to compile come first, so that no thread is left with a long one at the end."""
    kernels = kernels_of({name: program for name, program in programs.items() if name not in _ON_FIRST_USE})
    rank = {name: place for place, name in enumerate(_SLOWEST_FIRST)}
    return sorted(modules_of(kernels, contents), key=lambda module: rank.get(module.kernel, len(rank)))
