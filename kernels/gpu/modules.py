"""The GPU's modules: each kernel's source, and the options that cut it down to what a scene needs."""

from collections.abc import Iterable
from enum import IntEnum
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ...tensors.flags import Feature
from ...tensors.storage import Storage
from ..codegen import source_of
from ..program import Contents, Each, Kernel, Library, Node, kernels_of, walk
from ..solvers import Solver
from ..step import ON_DEMAND, SHARED
from ..tiling import Tiling

NOTHING, EVERYTHING = Contents(0), ~Contents(0)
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


class Kind(IntEnum):
    """The kinds of shape that are not collided as convex ones, numbered as in core/tile.cuh."""

    SPHERE = 0
    CAPSULE = 1
    BOX = 2
    PLANE = 6
    MESH = 7
    DEFORMABLE = 8


_OF_KIND = {
    Kind.SPHERE: Contents.SPHERES | Contents.ROUND_SHAPES,
    Kind.CAPSULE: Contents.CAPSULES | Contents.ROUND_SHAPES,
    Kind.BOX: Contents.BOXES,
    Kind.PLANE: Contents.PLANES,
    Kind.MESH: Contents.MESHES,
    Kind.DEFORMABLE: Contents.DEFORMABLES,
}


def has_work(library: Library, body: tuple[Node, ...], contents: Contents) -> bool:
    return any(
        library.needs.get(node.name, NOTHING) in contents
        and (isinstance(node, Each) or has_work(library, node.body, contents))
        for node in body
    )


def consulted_by(library: Library, body: tuple[Node, ...]) -> Contents:
    """The contents that make a difference to which of these stages are kept."""
    return reduce(or_, (library.needs.get(node.name, NOTHING) for node in walk(body)), NOTHING)


def contents_of(storage: Storage, tiling: Tiling) -> Contents:
    """Waits for the device. Only `with_stretching` can add to this before the structure changes."""
    tiles, sizing = tiling.buffers["tile"][1:], storage.download("sizing")
    robots, joints = tiles["end_robot"] > tiles["first_robot"], tiles["end_joint"] > tiles["first_joint"]
    firsts = storage.download("world")["first_mechanism"]
    mechanisms = firsts[tiles["end_world"]] > firsts[tiles["first_world"]]
    deforming = storage.download("world")["first_deformable"]
    deformables = deforming[tiles["end_world"]] > deforming[tiles["first_world"]]
    round_shapes = sizing[sizing["kind"] <= Kind.CAPSULE]
    present = {
        Contents.FREE_BODIES: tiles["free_bodies"].any(),
        Contents.ROBOTS: robots.any(),
        Contents.JOINTS: joints.any(),
        Contents.MECHANISMS: mechanisms.any(),
        Contents.DYNAMIC_MESHES: Feature.DYNAMIC_MESHES in storage.features,
        Contents.DEFORMABLES: deformables.any(),
        Contents.PLAIN_TILES: not (robots | joints | mechanisms | deformables).all(),
        Contents.GENERAL_TILES: (robots | joints | mechanisms | deformables).any(),
        Contents.CONVEX_SHAPES: any(np.ptp(round_shapes[name], axis=1).any() for name in ("loaded_stretch", "factor")),
    }
    contents = Contents(sum(member for member, found in present.items() if found))
    for kind in np.unique(sizing["kind"]):
        contents |= _OF_KIND.get(kind, Contents.CONVEX_SHAPES)
    return contents


def with_stretching(contents: Contents) -> Contents:
    """Once scales can be written: a stretched sphere or capsule is collided as a convex shape."""
    return contents | Contents.CONVEX_SHAPES if Contents.ROUND_SHAPES in contents else contents
