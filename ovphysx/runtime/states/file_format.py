"""A snapshot as named arrays: one for each member of each record, so that a file outlives the structs' layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ovphysx.description import CombineMode
from ovphysx.files import one_line
from ovphysx.kernels.solvers import Solver, solver_named
from ovphysx.limits import WORLDS
from ovphysx.model.table import Column, starts
from ovphysx.runtime.core import Clock
from ovphysx.runtime.states import archive
from ovphysx.runtime.states.archive import Archive, require
from ovphysx.runtime.states.contacts import linked, listed
from ovphysx.runtime.states.contents import (
    CHANGING_FLAGS,
    DEFORMABLE_DOMAINS,
    DOMAINS,
    MECHANISM_DOMAINS,
    Contents,
    Needs,
    Outline,
    Part,
    parts_of,
)
from ovphysx.runtime.states.fingerprint import ASPECTS
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.fields import FIELD_PARTS
from ovphysx.tensors.flags import BodyFlag, Watch, WorldStatus
from ovphysx.tensors.storage import dtype_of

VERSION = 4
_INT, _COUNT, _HASH, _FLOAT, _TIME, _BOOL, _BYTE = map(np.dtype, ("i4", "i8", "u8", "f4", "f8", "?", "u1"))
_MOST = 2**31 - 1
_MOST_STEPS = 2**62  # so that the count still fits in a file after any more
# A slot decides the first. The others are the contacts' lists, which a file gives by owners, so that none can loop.
_NOT_STORED = ("body.world", "contact.next", "first_contact")
_FLAGS = {f"body_flags.{str(flag.name).lower()}": int(flag) for flag in CHANGING_FLAGS}
# The greatest value of each integer that is stored. None is negative, but for a contact's partner.
_GREATEST = {
    "status": sum(WorldStatus),
    "disable_simulation": 1,
    "disable_gravity": 1,
    "surface.friction_mode": max(CombineMode),
    "surface.restitution_mode": max(CombineMode),
    "contact.part": FIELD_PARTS - 1,
    "contact.is_loaded": 1,
    "contact.sensed": 1,
    "dof.is_acceleration": 1,
    "dof_state.active": 3,  # the last of `Active` in the kernels
    "joint_state.broken": 1,
    "equality_active": 1,
    "dof_history.is_kept": 1,
    "actuator_history.is_kept": 1,
    "contact_memory.key": _MOST,
    "deformable_load.partner": _MOST,
}
_POSITIVE = ("mass", "body.mass", "sizing.factor")
# Version 1 knew only the soft step, and kept its state among the rest. These are its names for what has moved since.
_HISTORY_1 = "color substep_rate stiffness last_load preload slipping twist twist_slip slip resistance"
_NAMES_1 = {
    **{f"solver.contact_history.{member}": f"contact.{member}" for member in _HISTORY_1.split()},
    **{f"solver.joint_history.{member}": f"joint_state.{member}" for member in ("substep_rate", "stiffness")},
    "solver.robot_rate": "robot_rate",
    "dof_state.active": "dof_state.held",
    "body_flags.moving": "body_flags.stirred",
}
_FIRST_VERSIONS = dict.fromkeys(MECHANISM_DOMAINS, 3) | dict.fromkeys(DEFORMABLE_DOMAINS, 4)  # of later domains
_NEW_IN_2 = ("contact.response_time", "contact.is_loaded")


def save(path: Any, contents: Contents, clock: Clock) -> None:
    """Takes contents that are on the host.

    A later domain raises the version only if it has rows. Checkpoints know their scene by a hash of these bytes.
    """
    outline, parts = contents.outline, parts_of(contents.outline.solver)
    version = max((first for domain, first in _FIRST_VERSIONS.items() if outline.counts[domain].any()), default=3)
    domains = [domain for domain in DOMAINS[1:] if _FIRST_VERSIONS.get(domain, 1) <= version]
    arrays = {
        name: rows for name, rows in contents.arrays.items() if _FIRST_VERSIONS.get(parts[name].domain, 1) <= version
    }
    shape_counts, contact_counts = outline.counts["shape"], contents.contact_counts
    bases = np.repeat(starts(contact_counts)[:-1], shape_counts)
    owners, _ = listed(arrays["first_contact"][:, 0], bases, arrays["contact"])
    named = {
        "solver": np.frombuffer(outline.solver.name.encode(), _BYTE),
        "time": np.array(clock.time, _TIME),
        "steps": np.array(clock.steps, _COUNT),
        "last_step": np.array(clock.last_step, _TIME),
        "world_count": np.array(outline.world_count, _COUNT),
        "knows_mechanisms": np.array(outline.knows_mechanisms),
        "worlds": outline.worlds.astype(_COUNT),
        "origins": outline.origins[:-1],
        **{f"fingerprint.{aspect}": outline.fingerprints[:, index] for index, aspect in enumerate(ASPECTS)},
        **{f"count.{domain}": outline.counts[domain].astype(_COUNT) for domain in domains},
        "contact.owner": owners.astype(_INT),
        **{name: arrays["body_flags"][:, 0] & flag != 0 for name, flag in _FLAGS.items()},
        **dict(_members(outline.solver, arrays)),
    }
    archive.write(path, "state", version, named)


def load(path: Any) -> tuple[Contents, Clock]:
    with archive.opened(path, "state", VERSION) as file:
        clock = Clock(
            *(file.read(*item, ()).item() for item in (("time", _TIME), ("steps", _COUNT), ("last_step", _TIME)))
        )
        require(all(0 <= value < np.inf for value in vars(clock).values()), "its clock is negative or not finite")
        require(clock.steps <= _MOST_STEPS, "its clock has more steps than can have been taken")
        name = "soft_step" if file.version == 1 else file.read("solver", _BYTE, (None,)).tobytes().decode("latin-1")
        try:
            solver = solver_named(name)
        except PhysXValueError as error:
            raise PhysXValueError(f"{path} needs a solver that is not installed: {one_line(str(error))}") from None
        return _contents(file, _outline(file, solver)), clock


def _members(solver: Solver, arrays: dict[str, Column]) -> Iterator[tuple[str, Column]]:
    """Views of the rows' members, with their own types and their names in the file. Flags are stored apart."""
    for name, rows in arrays.items():
        part = parts_of(solver)[name]
        kind, only, name = dtype_of(part.field.element), part.member, part.prefix + name
        if only:
            found = {f"{name}.{only}": rows.view(kind[only].base)}
        elif kind.names:
            found = {f"{name}.{member}": _unpacked(rows, kind)[member] for member in kind.names}
        else:
            found = {name: _unpacked(rows, kind)}
        yield from (item for item in found.items() if item[0] not in (*_NOT_STORED, "body_flags"))


def _unpacked(rows: Column, kind: np.dtype[Any]) -> Column:
    items = rows.view(kind)
    return items if items.shape[1] > 1 else items[:, 0]


def _outline(file: Archive, solver: Solver) -> Outline:
    world_count, worlds = int(file.read("world_count", _COUNT, ())), file.read("worlds", _COUNT, (None,))
    count = len(worlds)
    require(0 < world_count <= WORLDS.most, f"world_count is {world_count}")
    require(((worlds >= 0) & (worlds < world_count)).all(), "worlds is out of range")
    require(len(np.unique(worlds)) == count, "worlds names one twice")
    origins = file.read("origins", _FLOAT, (count, 3))
    require(np.isfinite(origins).all(), "origins is not finite")
    counts = {"world": np.append(np.ones(count, _COUNT), 0)}

    def since(version: int, name: str, kind: np.dtype[Any], shape: tuple[int, ...]) -> Column:
        return np.zeros(shape, kind) if file.version < version else file.read(name, kind, shape)

    for domain in DOMAINS[1:]:
        counts[domain] = since(_FIRST_VERSIONS.get(domain, 1), f"count.{domain}", _COUNT, (count + 1,))
        require(((counts[domain] >= 0) & (counts[domain] <= _MOST)).all(), f"count.{domain} is out of range")
    prints = np.stack(
        [since(3 if name == "mechanisms" else 1, f"fingerprint.{name}", _HASH, (count,)) for name in ASPECTS], axis=1
    )
    knows_mechanisms = bool(since(3, "knows_mechanisms", _BOOL, ()))
    return Outline(
        solver, worlds, world_count, np.vstack([origins, np.zeros(3, _FLOAT)]), prints, counts, knows_mechanisms
    )


def _blank_rows(part: Part, count: int) -> Column:
    return np.zeros((count, part.words), _BYTE if part.field.element == "byte" else _INT)


def _contents(file: Archive, outline: Outline) -> Contents:
    solver, owners = outline.solver, file.read("contact.owner", _INT, (None,))
    held = {name.partition(".")[0] for name in file.unread}
    parts = {name: part for name, part in parts_of(solver).items() if name in held or not part.is_optional}
    sizes = {domain: int(counts.sum()) for domain, counts in outline.counts.items()} | {"contact": len(owners)}
    names, lacking = (_NAMES_1, _NEW_IN_2) if file.version == 1 else ({}, ())
    # Read first: only then are the declared sizes known to be real ones, that may be allocated.
    stored = {
        name: file.read(names.get(name, name), like.dtype, (sizes[part.domain], *like.shape[1:]))
        for field, part in parts.items()
        for name, like in _members(solver, {field: _blank_rows(part, 0)})
        if name not in lacking and file.version >= _FIRST_VERSIONS.get(part.domain, 1)
    }
    if file.version == 1:
        with np.errstate(all="ignore"):
            stored["contact.response_time"] = 1 / stored["solver.contact_history.stiffness"]
        stored["contact.is_loaded"] = stored["solver.contact_history.last_load"] > 0
    _check_values(stored, _GREATEST | {f"solver.{name}": most for name, most in solver.greatest.items()}, names)
    _check_contacts(owners, stored["contact.partner"], stored["contact.part"], outline)
    arrays = {name: _blank_rows(part, sizes[part.domain]) for name, part in parts.items()}
    for name, member in _members(solver, arrays):
        if member.size:
            member[...] = stored[name]
    flags = arrays["body_flags"][:, 0]
    for name, flag in _FLAGS.items():
        flags[file.read(names.get(name, name), _BOOL, (sizes["body"],))] |= flag
    arrays["first_contact"], contact_counts = linked(arrays["contact"], owners, outline.counts["shape"])
    needs = Needs(
        loads=sum(int(Watch[name.upper()]) for name in ("force", "wrench") if arrays[name].any()),
        sleep=bool((flags & BodyFlag.ASLEEP).any() or (stored["rest.threshold"] > 0).any()),
        stretching=bool((stored["sizing.factor"] != 1).any()),
        flagged=bool(stored["status"].any()),
    )
    return Contents(outline, arrays, contact_counts, needs, is_from_file=True)


def _check_values(stored: dict[str, Column], greatest: dict[str, int], names: dict[str, str]) -> None:
    """Other floats may be anything, as those that users write may: a step freezes the world."""
    for name, values in stored.items():
        if values.dtype.kind != "f" and name != "contact.partner":
            require(((values >= 0) & (values <= greatest[name])).all(), f"{names.get(name, name)} is out of range")
    for name in _POSITIVE:
        require((np.isfinite(stored[name]) & (stored[name] > 0)).all(), f"{name} is not positive and finite")


def _check_contacts(owners: Column, partners: Column, parts: Column, outline: Outline) -> None:
    first = outline.first["shape"]
    require(((owners >= 0) & (owners < first[-2])).all(), "contact.owner is out of range")
    require((np.diff(owners) >= 0).all(), "contact.owner is out of order")
    sections = np.searchsorted(first, owners, "right") - 1
    own = owners - first[sections]
    require(
        ((partners < outline.counts["shape"][sections]) & (partners != own)).all(), "contact.partner is out of range"
    )
    # Sleeping shapes keep their contacts, so repeated ones could need more room than storage ever grows to.
    keys = np.stack([sections, np.maximum(own, partners), np.minimum(own, partners), parts])
    require(np.diff(keys[:, np.lexsort(keys)]).any(axis=0).all(), "a contact is listed twice")
