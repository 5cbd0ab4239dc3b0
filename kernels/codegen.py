"""Turns a library's fields and kernels into C++, for either processor."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum, IntFlag
from functools import cache
from pathlib import Path

from ..tensors import motion_records as motion
from ..tensors import render_records as render
from ..tensors.fields import CONSTANTS
from ..tensors.flags import ENUMS
from ..tensors.schema import Record
from .program import Each, Library, Node, Repeat

SOURCES = Path(__file__).parent
MEMBER_TYPES = {"float": "R", "int": "I", "Vec3": "Vec3T<R>", "Quat": "QuatT<R>", "Sym3": "Sym3T<R>"}
_OF_REQUESTS = {"FANOUT": render.FANOUT, "MOST_JOINTS": motion.MOST_JOINTS, "MOST_WAYPOINTS": motion.MOST_WAYPOINTS}
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def source_of(library: Library, entry: str) -> str:
    """One translation unit with our includes pasted in, so that a cache keyed on the text sees every change."""
    generated, seen = _generated(library), set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        own = library.header.parent / name
        text = generated.get(name) or (own if own.exists() else SOURCES / name).read_text(encoding="utf-8")
        # Compilers' messages and profilers then name the files that people edit.
        lines = enumerate(text.replace("#pragma once", "").split("\n"), 2)
        return f'#line 1 "{name}"\n' + "\n".join(
            f'{paste(found[1])}\n#line {following} "{name}"' if (found := _INCLUDE.match(line)) else line
            for following, line in lines
        )

    return paste(entry)


@cache
def digest_of(library: Library) -> str:
    """Differs if a compiled library was built for other fields or programs."""
    return hashlib.sha256("".join(_generated(library).values()).encode()).hexdigest()[:16]


def _generated(library: Library) -> dict[str, str]:
    return {"generated/fields.cuh": "\n".join(_fields(library)), "generated/kernels.cuh": "\n".join(_kernels(library))}


def _fields(library: Library) -> Iterator[str]:
    for name, value in (CONSTANTS | _OF_REQUESTS).items():
        yield f"constexpr int {name} = {value};"
    for enum in (*ENUMS, render.Form, render.LightKind, motion.Verdict):
        yield _enum(enum)
    in_fields = (field.element for field in library.fields if isinstance(field.element, Record))
    for record in dict.fromkeys((*in_fields, *render.RECORDS, *motion.RECORDS)):
        yield from _record(record)
    yield "struct Fields {"
    for field in library.fields:
        yield f"  {field.element.name if isinstance(field.element, Record) else field.element}* {field.name};"
    yield "};"
    for field in library.fields:
        if isinstance(field.width, int) and field.width > 1:
            yield f"constexpr int {field.name.upper()}_WIDTH = {field.width};"
    yield f"struct LoopCounters {{ int {', '.join(library.loops)}; }};"


def _enum(enum: type[IntEnum | IntFlag]) -> str:
    members = ", ".join(f"{name} = {member.value}" for name, member in enum.__members__.items())
    return f"struct {enum.__name__} {{ enum : int {{ {members} }}; }};"


def _record(record: Record) -> Iterator[str]:
    yield f"template <class R, class I> struct {record.name}T {{"
    for name, kind, length in record.members:
        yield f"  {MEMBER_TYPES[kind]} {name}{f'[{length}]' if length else ''};"
    yield "};"
    yield f"using {record.name} = {record.name}T<float, int>;"
    yield f"using {record.name}Lanes = {record.name}T<Real, Int>;"


def _kernels(library: Library) -> Iterator[str]:
    yield '#include "core/team.cuh"'
    yield f'#include "{library.header.name}"'
    for number, kernel in enumerate(library.kernels, library.first_timer):
        yield f"template <class Team> DEVICE void run_{kernel.name}(Team& team, const Fields& f, Tile& tile) {{"
        yield f"  if (is_timed(tile) && team.is_leader()) start_timer(f, tile, {number});"
        yield from _statements(library, kernel.body)
        yield f"  if (is_timed(tile) && team.is_leader()) stop_timer(f, tile, {number});"
        yield "}"
    yield "#define FOR_EACH_KERNEL(X) " + " ".join(f"X({kernel.name})" for kernel in library.kernels)


def _statements(library: Library, body: Sequence[Node]) -> Iterable[str]:
    for node in body:
        guard = f"if (contains({int(library.needs[node.name])})) " if node.name in library.needs else ""
        if isinstance(node, Each):
            contended = str(node.contended).lower()
            yield f"{guard}team.template each<{node.stage}, {contended}>(f, tile, over::{node.name}(f, tile));"
            continue
        if isinstance(node, Repeat):
            yield f"{guard}for (tile.{node.name} = 0; team.agree(more::{node.name}(f, tile)); ++tile.{node.name}) {{"
        else:
            yield f"{guard}if (team.agree({node.name}(f, tile))) {{"
        yield from (*_statements(library, node.body), "}")
