"""The vocabulary of the field table. Plain Python, because the build reads it to generate the kernel-side structs."""

from dataclasses import dataclass
from enum import Enum, auto

from .flags import Feature

_ALWAYS = Feature(0)


@dataclass(frozen=True)
class Record:
    """A struct of 32-bit words, given as `member="type"`: float, int, Vec3, Quat or Sym3, with `[n]` for arrays."""

    name: str
    members: tuple[tuple[str, str, int], ...]  # name, type, array length (0 if not an array)


def record(name: str, /, **members: str) -> Record:
    def parse(member: str, declared: str) -> tuple[str, str, int]:
        kind, _, length = declared.rstrip("]").partition("[")
        return member, kind, int(length or 0)

    return Record(name, tuple(parse(*item) for item in members.items()))


class Role(Enum):
    """What happens to a field when the scene is rebuilt, cloned or saved."""

    STRUCTURE = auto()  # derived from the model
    STATE = auto()  # decides the future: it follows its body, shape or world through every change
    SCRATCH = auto()  # means nothing between steps


@dataclass(frozen=True)
class Field:
    """One buffer, with `width` elements for each item of `domain`."""

    name: str
    domain: str
    element: Record | str  # a record, or float, int, byte or uint64
    role: Role
    width: int | str = 1  # a number, or the name of another domain
    needs: Feature = _ALWAYS  # it has no rows until the scene has all of these
