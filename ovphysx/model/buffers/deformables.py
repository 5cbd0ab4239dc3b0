"""Deformables, from the model to the buffers of the field table, and back."""

from dataclasses import replace

import numpy as np

from ovphysx.deformables import DeformableType
from ovphysx.deformables.tables import tables_of
from ovphysx.description import ShapeKind
from ovphysx.model.deformables import MATERIALS, PARTICLE_STATE
from ovphysx.model.model import Model
from ovphysx.model.revision.differences import earlier_rows
from ovphysx.model.table import Column, distinct, starts
from ovphysx.tensors.deformable_records import RUN
from ovphysx.tensors.storage import Storage, host_rows

_LEAST_LOADS = 64  # shapes whose forces a deformable can keep apart; or as many as it has particles
_FIRSTS = {"first_rest": "rest_particle", "first_element_run": "element_run", "first_patch": "patch"}


class DeformableLayout:
    """Deformables come in the order of their shapes, and so do their runs in each of their own domains."""

    def __init__(self, model: Model, shape_order: Column, first_shape: Column) -> None:
        table = model.deformables
        self.shapes = np.flatnonzero(model.shapes["kind"][shape_order] == ShapeKind.DEFORMABLE)
        self.paths: Column = model.shapes["path"][shape_order[self.shapes]]
        self.order = earlier_rows(table["path"], self.paths)
        self.worlds: Column = table["world"][self.order].astype(np.int32)
        self.first_of_world = starts(np.bincount(self.worlds, minlength=model.world_count))
        self.type_index, self.types = distinct(table["type"][self.order])
        rows = [tables_of(each).rows for each in self.types]

        def of_types(counts: list[int]) -> Column:
            return np.asarray(np.array(counts, np.int64)[self.type_index])

        self.particle_counts = of_types([len(each.rest) for each in self.types])
        seen = np.diff(first_shape)[self.worlds] + np.diff(first_shape)[-1]
        counts = {
            "particle": table["particle_count"][self.order],
            "element": of_types([RUN * len(each["element_run"]) for each in rows]),
            "patch": of_types([each["deformable_type"]["patch_count"][0] for each in rows]),
            "load": np.minimum(seen, np.maximum(self.particle_counts, _LEAST_LOADS)),
        }
        self.first = {item: starts(column) for item, column in counts.items()}

    def type_of(self, row: int) -> DeformableType:
        kind: DeformableType = self.types[self.type_index[row]]
        return kind

    def owners(self, item: str) -> Column:
        """The deformable of each row."""
        return np.repeat(np.arange(len(self.order)), np.diff(self.first[item]))

    def of_worlds(self) -> dict[str, Column]:
        """The first particle, element and patch of each world."""
        return {item: self.first[item][self.first_of_world] for item in ("particle", "element", "patch")}

    def constants(self, name: str, rows: Column) -> list[Column]:
        """The "rest" positions, the "elements" or the "masses" of some deformables."""
        types = [self.types[index] for index in self.type_index[rows]]
        if name == "masses":
            return [tables_of(each).rows["rest_particle"]["mass"][: len(each.rest)] for each in types]
        return [tables_of(each).surface if name == "surface" else getattr(each, name) for each in types]


def deformable_buffers(
    model: Model, layout: DeformableLayout, body_paths: Column, tree_nodes: Column
) -> dict[str, Column]:
    """`tree_nodes` are those of the tree over each one's patches."""
    table = model.deformables.take(layout.order)
    buffers = {name: table[name] for name in MATERIALS} | table.groups["particle"].columns | _types(layout)
    attachments, targets = (table.groups["attachment"][name] for name in ("attachment", "target"))
    for name, known in (("body", body_paths), ("other", layout.paths)):
        rows = dict(zip(known, range(len(known)), strict=True)) if len(targets) else {}
        attachments[name] = [rows.get(target, -1) for target in targets]
    lasts = (targets == "") | (
        np.maximum(attachments["body"], attachments["other"]) >= 0
    )  # else its target was removed
    holders = np.repeat(np.arange(len(table)), table["attachment_count"])[lasts]

    own = host_rows("deformable", len(table) + 1)
    own["type"][:-1], own["world"][:-1], own["shape"][:-1] = layout.type_index, layout.worlds, layout.shapes
    own["first_bound"], own["first_attachment"] = starts(tree_nodes), starts(np.bincount(holders, minlength=len(table)))
    for item, first in layout.first.items():
        own[f"first_{item}"] = first
    return buffers | {
        "deformable": own,
        "attachment": attachments[lasts],
        "particle_owner": np.repeat(np.arange(len(table)), np.diff(layout.first["particle"]) // RUN),
        "element_owner": np.repeat(np.arange(len(table)), np.diff(layout.first["element"]) // RUN),
        "patch_owner": layout.owners("patch"),
        "patch_bounds": host_rows("patch_bounds", int(tree_nodes.sum())),
        "deformable_load": host_rows("deformable_load", int(layout.first["load"][-1])),
    }


def _types(layout: DeformableLayout) -> dict[str, Column]:
    names = "deformable_type", "rest_particle", "particle_corner", "element_run", "patch", "facet"
    parts = {name: [tables_of(each).rows[name] for each in layout.types] for name in names}
    buffers = {name: np.concatenate([host_rows(name, 0), *rows]) for name, rows in parts.items()}
    counts = {name: np.array([len(each) for each in rows], np.int64) for name, rows in parts.items()}
    for member, name in _FIRSTS.items():
        buffers["deformable_type"][member] = starts(counts[name])[:-1]
    buffers["rest_particle"]["first_corner"] += starts(counts["particle_corner"])[:-1].repeat(counts["rest_particle"])
    buffers["patch"]["first"] += starts(counts["facet"])[:-1].repeat(counts["patch"])[:, None]
    return buffers


def with_deformable_state_of(storage: Storage, model: Model, layout: DeformableLayout) -> Model:
    table = model.deformables.take(layout.order).having(**{name: storage.download(name) for name in MATERIALS})
    return replace(
        model,
        deformables=table.having_parts("particle", **{name: storage.download(name) for name in PARTICLE_STATE}).take(
            np.argsort(layout.order)
        ),
    )
