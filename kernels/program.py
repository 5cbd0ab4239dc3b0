"""How Python declares programs of stages. Each name in a program is a function in the kernel sources."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntFlag, auto
from pathlib import Path

from ..tensors.schema import Field


@dataclass(frozen=True)
class Each:
    """Run `stage` on every item of the range `over::<name>`, in any order or all at once, then wait for them all."""

    name: str
    stage: str
    contended: bool = False  # mostly counting, which one CPU thread does faster than several that share the counters
    body = ()


class Repeat:
    """Run `body` for as long as `more::<name>` holds. Stages read the round from the tile's member of that name."""

    def __init__(self, name: str, *body: "Node") -> None:
        self.name, self.body = name, body


class When:
    """Run `body` if the tile passes the test `name`."""

    def __init__(self, name: str, *body: "Node") -> None:
        self.name, self.body = name, body


Node = Each | Repeat | When


class Kernel:
    """Stages that a GPU runs in one launch. They share one register budget, which is the reason to have several.

    Set `resident_blocks` where the GPU's compiler would otherwise spill to fit one more block on a multiprocessor.
    A kernel that `is_large` is compiled first, so that no thread is left with it at the end.
    """

    def __init__(self, name: str, *body: Node, resident_blocks: int = 0, is_large: bool = False) -> None:
        self.name, self.body, self.resident_blocks, self.is_large = name, body, resident_blocks, is_large


Program = tuple[Kernel, ...]


class Contents(IntFlag):
    """What a scene may contain. A GPU neither compiles nor launches the stages for what it lacks."""

    FREE_BODIES = auto()
    ROBOTS = auto()
    JOINTS = auto()
    MECHANISMS = auto()
    PLAIN_TILES = auto()  # with no robots, joints, mechanisms or deformables
    GENERAL_TILES = auto()  # with any
    SPHERES = auto()
    CAPSULES = auto()
    ROUND_SHAPES = auto()  # either of those
    BOXES = auto()
    PLANES = auto()
    CONVEX_SHAPES = auto()  # those that no closed form collides
    MESHES = auto()
    DYNAMIC_MESHES = auto()
    DEFORMABLES = auto()


@dataclass(frozen=True, eq=False)
class Library:
    """Kernels that are compiled together, from one header and with only these fields in sight."""

    name: str
    header: Path
    fields: tuple[Field, ...]
    kernels: Program
    loops: tuple[str, ...]
    needs: Mapping[str, Contents]  # without all of these, a range is empty, or a loop or test fails
    first_timer: int = 0


def kernels_of(programs: Iterable[Program]) -> Program:
    return tuple(dict.fromkeys(kernel for program in programs for kernel in program))


def walk(body: Iterable[Node | Kernel]) -> Iterator[Node | Kernel]:
    for node in body:
        yield node
        yield from walk(node.body)


def loops_of(body: Iterable[Node | Kernel]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.name for node in walk(body) if isinstance(node, Repeat)))
