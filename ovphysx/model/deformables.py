"""Deformables in the model. Each owns its particles and its attachments, and names all else by its path."""

from collections.abc import Sequence

import numpy as np

from ovphysx.deformables import Deformable, Floats
from ovphysx.deformables.tables import padded
from ovphysx.geometry import poses
from ovphysx.model import paths
from ovphysx.model.revision.differences import differs, earlier_rows, merged, same
from ovphysx.model.table import Column, NestedTable, Table
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.storage import host_rows

MATERIALS = ("deformable_material", "accepted_material")
PARTICLE_STATE = ("particle", "contact_memory")


def deformable_table(deformables: Sequence[Deformable], handle: int) -> NestedTable:
    """They are in the frame of no world. Particles come in whole runs, as in the buffers."""
    material = host_rows("deformable_material", len(deformables))
    material[:] = [tuple(each.material) for each in deformables]
    particles = np.concatenate([host_rows("particle", 0), *map(_particles, deformables)])
    attachments = [attachment for each in deformables for attachment in each.attachments]
    rows = host_rows("attachment", len(attachments))
    for row, each in zip(rows, attachments, strict=True):
        count = row["count"] = len(each.nodes) + len(each.other_nodes)
        row["particles"][:count], row["own_count"], row["point"] = (
            each.nodes + each.other_nodes,
            len(each.nodes),
            each.point,
        )
        row["weights"][:count] = [*each.weights, *np.negative(each.other_weights)]
    memory = host_rows("contact_memory", len(particles))
    return NestedTable(
        {
            "particle": Table(particle=particles, loaded_particle=particles, contact_memory=memory),
            "attachment": Table(attachment=rows, target=np.array([each.target for each in attachments], object)),
        },
        path=np.array([each.path for each in deformables], object),
        type=np.fromiter((each.type for each in deformables), object, len(deformables)),
        handle=np.full(len(deformables), handle),
        world=np.full(len(deformables), -1),
        particle_count=np.array([padded(len(each.positions)) for each in deformables], np.int64),
        attachment_count=np.array([len(each.attachments) for each in deformables], np.int64),
        **dict.fromkeys(MATERIALS, material),
    )


def _particles(deformable: Deformable) -> Column:
    count = len(deformable.positions)
    rows = host_rows("particle", padded(count))
    own = rows[:count]
    own["position"], own["velocity"], own["target"] = deformable.positions, deformable.velocities, deformable.targets
    own["residual"], own["is_free"] = deformable.positions - own["position"], ~deformable.is_pinned
    return rows


def moved_deformables(table: NestedTable, shift: Floats, turn: Floats | None = None) -> NestedTable:
    """Turns each about the origin, and then shifts it, both as it is and as it was loaded."""
    if turn is None and not shift.any():
        return table
    owners = np.repeat(np.arange(len(table)), table["particle_count"])

    def turned(vectors: Floats) -> Floats:
        return vectors if turn is None else poses.rotate(turn[owners], vectors)

    def moved(old: Column) -> Column:
        new, exact = old.copy(), old["position"].astype(float) + old["residual"]
        is_there = (old["target"] == old["position"]).all(axis=1, keepdims=True)
        new["target"] = turned(np.where(is_there, exact, old["target"])) + shift[owners]
        new["position"] = exact = turned(exact) + shift[owners]
        new["residual"], new["velocity"] = exact - new["position"], turned(old["velocity"])
        new["mean_force"] = turned(old["mean_force"])
        return new

    with np.errstate(invalid="ignore", over="ignore"):  # a frozen world may hold infinities
        return table.having_parts(
            "particle", **{name: moved(table.groups["particle"][name]) for name in ("particle", "loaded_particle")}
        )


def renamed(table: NestedTable, source: str, targets: list[str]) -> NestedTable:
    """Copies for each target, without contacts. An attachment to something outside the source stays that."""
    old = table.groups["attachment"]["target"]
    inside = paths.within(old, source) & (old != "")
    names = np.tile(old, (len(targets), 1))
    names[:, inside] = paths.moved(old[inside], source, targets).reshape(len(targets), -1)
    copies = table.take(np.tile(np.arange(len(table)), len(targets))).having(
        path=paths.moved(table["path"], source, targets)
    )
    memory = host_rows("contact_memory", len(copies.groups["particle"]))
    return copies.having_parts("attachment", target=names.ravel()).having_parts("particle", contact_memory=memory)


def check_attached_within(table: NestedTable, groups: Column, others: dict[str, int], how: str) -> None:
    """Refuses an attachment to a path that `others` puts into another group than its deformable's."""
    owners = np.repeat(np.arange(len(table)), table["attachment_count"])
    for owner, target in dict.fromkeys(zip(owners.tolist(), table.groups["attachment"]["target"], strict=True)):
        if others.get(target, groups[owner]) != groups[owner]:
            path = table["path"][owner]
            raise PhysXValueError(f"an attachment would be split across worlds: of {path} and {target}, {how}")


def with_present_deformables(present: NestedTable, old: NestedTable, new: NestedTable) -> NestedTable:
    """The new ones, as they are now wherever the old ones were loaded alike. The present ones include the old."""
    before, now = earlier_rows(old["path"], new["path"]), earlier_rows(present["path"], old["path"])
    present = present.take(now)
    materials = merged(present.only(*MATERIALS), old.only(*MATERIALS), new.only(*MATERIALS), before)[0]
    result = new.having(**materials.columns)
    state, types = {name: new.groups["particle"][name].copy() for name in PARTICLE_STATE}, new["type"].copy()
    for row in np.flatnonzero(before >= 0):
        if same(old["type"][before[row]], types[row]):
            types[row] = present["type"][before[row]]
        elif not same(old["type"][before[row]].elements, types[row].elements):
            continue
        then, here = old.rows_in("particle", before[row : row + 1]), new.rows_in("particle", np.array([row]))
        loaded = old.groups["particle"]["loaded_particle"][then], new.groups["particle"]["loaded_particle"][here]
        if len(then) == len(here) and not any(
            differs(loaded[0][name], loaded[1][name]).any() for name in ("position", "velocity", "is_free")
        ):
            for name, column in state.items():
                column[here] = present.groups["particle"][name][then]
    return result.having(type=types).having_parts("particle", **state)
