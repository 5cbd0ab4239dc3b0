"""Mechanisms in the model. Each owns its members, and the state of its actuators, tendons, equalities and rows."""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from ovphysx.mechanisms import Mechanism
from ovphysx.model.revision.differences import earlier_rows, merged
from ovphysx.model.rows import state_fields
from ovphysx.model.table import Column, NestedTable, Table, starts
from ovphysx.tensors.storage import host_rows

MECHANISM_STATE_FIELDS = state_fields("mechanism")
PART_STATE_FIELDS = {domain: state_fields(domain) for domain in ("actuator", "tendon", "equality", "row_slot")}
_MEMBERS = "member_slot"


def mechanism_table(mechanisms: tuple[Mechanism, ...]) -> NestedTable:
    types = [mechanism.type for mechanism in mechanisms]
    sizes = [each.sizes() for each in types]
    counts = {domain: np.array([own[domain] for own in sizes], np.int64) for domain in (_MEMBERS, *PART_STATE_FIELDS)}

    def loaded(name: str, domain: str) -> Column:
        rows = (getattr(each, name, host_rows(name, count)) for each, count in zip(types, counts[domain], strict=True))
        return np.concatenate([host_rows(name, 0), *rows])

    groups = {
        domain: Table(**{name: loaded(name, domain) for name in names}) for domain, names in PART_STATE_FIELDS.items()
    }
    groups["actuator"] = groups["actuator"].having(solver_row=np.zeros(counts["actuator"].sum(), np.int32))
    groups[_MEMBERS] = Table(body=np.concatenate([np.zeros(0, np.int64), *(each.members for each in mechanisms)]))
    return NestedTable(
        groups,
        path=np.array([mechanism.path for mechanism in mechanisms], object),
        type=np.fromiter(types, object, len(types)),
        **{f"{domain}_count": column for domain, column in counts.items()},
        **{name: host_rows(name, len(types)) for name in MECHANISM_STATE_FIELDS},
    )


def members_of(mechanisms: NestedTable) -> tuple[Column, Column]:
    """For each member, its mechanism and its body. That of a mechanism's own frame is -1."""
    return np.repeat(np.arange(len(mechanisms)), mechanisms[f"{_MEMBERS}_count"]), mechanisms.groups[_MEMBERS]["body"]


def anchors_of(mechanisms: NestedTable) -> Column:
    """The body of each one's member 1, whose world it is in."""
    return np.asarray(mechanisms.groups[_MEMBERS]["body"][starts(mechanisms[f"{_MEMBERS}_count"])[:-1] + 1])


def with_bodies(mechanisms: NestedTable, renumbered: Callable[[Column], Column]) -> NestedTable:
    """Renumbers the members' bodies. A mechanism goes with any of them that gets -1."""
    owners, old = members_of(mechanisms)
    new = np.where(old < 0, -1, renumbered(old))
    is_whole = np.bincount(owners[(new < 0) & (old >= 0)], minlength=len(mechanisms)) == 0
    mechanisms = mechanisms.having_parts(_MEMBERS, body=new)
    return mechanisms if is_whole.all() else mechanisms.take(is_whole)


def with_present_state(present: NestedTable, old: NestedTable, new: NestedTable, rows: Column) -> NestedTable:
    """Merges three ways, as `merged` does. `rows` are the new mechanisms' among the old."""
    now, before, after = (each.only(*MECHANISM_STATE_FIELDS) for each in (present, old, new))
    result = new.having(**merged(now, before, after, rows)[0].columns)
    for domain in PART_STATE_FIELDS:
        parts = earlier_rows(_part_keys(old, domain, np.arange(len(old))), _part_keys(new, domain, rows))
        own, _ = merged(present.groups[domain], old.groups[domain], new.groups[domain], parts)
        result = result.having_parts(domain, **own.columns)
    return result


def _part_keys(mechanisms: NestedTable, domain: str, owners: Column) -> Iterator[tuple[int, Hashable]]:
    """Parts are known by their names. Rows have none, so they keep their forces only while their number stays."""
    for owner, each in zip(owners.tolist(), mechanisms["type"], strict=True):
        rows = len(each.table("mechanism_row"))
        names = {
            "actuator": each.outline.actuator_names,
            "equality": each.outline.equality_names,
            "tendon": [(tendon.name, tendon.kind) for tendon in each.tendons],
            "row_slot": rows * [rows],
        }
        yield from ((owner, name) for name in names[domain])


def mechanism_keys(mechanisms: NestedTable) -> list[tuple[object, ...]]:
    """Those with equal keys have the same rows in every field."""
    return [
        (path, each.outline, each.tendons, *each.sizes().values())
        for path, each in zip(mechanisms["path"], mechanisms["type"], strict=True)
    ]
