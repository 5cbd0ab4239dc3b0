"""Mechanisms, from the model to the buffers of the field table, and back."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ovphysx.model.mechanisms import MECHANISM_STATE_FIELDS, PART_STATE_FIELDS, anchors_of, members_of
from ovphysx.model.model import Model
from ovphysx.model.table import Column, distinct, runs, starts
from ovphysx.tensors.flags import SensorKind
from ovphysx.tensors.mechanism_records import OWN_DOMAINS, TYPE_TABLES
from ovphysx.tensors.storage import Storage, host_rows


class MechanismLayout:
    """Mechanisms come by world, in stage order, and so do their runs in each of their own domains."""

    def __init__(self, model: Model, body_rows: Column, robot_order: Column) -> None:
        table = model.mechanisms
        worlds = model.bodies["world"][anchors_of(table)]
        self.order = np.argsort(worlds, kind="stable")
        self.worlds: Column = worlds[self.order].astype(np.int32)
        self.paths: Column = table["path"][self.order]
        self.first_of_world = starts(np.bincount(worlds, minlength=model.world_count))
        self.type_index, self.types = distinct(table["type"][self.order])
        self.outlines = [each.outline for each in self.types]
        sizes = [each.sizes() for each in self.types]
        self.first = {
            domain: starts(np.array([own[domain] for own in sizes], np.int64)[self.type_index])
            for domain in OWN_DOMAINS
        }
        bodies = members_of(table)[1][table.rows_in("member_slot", self.order)]
        self.bodies: Column = body_rows[bodies]
        self.robots: Column = np.append(np.argsort(robot_order), -1)[
            np.where(bodies < 0, -1, model.bodies["robot"][bodies])
        ]
        self.keyframe_names = tuple(dict.fromkeys(name for each in self.outlines for name in each.keyframe_names))
        self.casts_rays = any(each.senses(SensorKind.RANGEFINDER) for each in self.types)

    def owners(self, domain: str) -> Column:
        """The mechanism of each row."""
        return np.repeat(np.arange(len(self.order)), np.diff(self.first[domain]))

    def worlds_with(self, keyframe: str) -> Column:
        has_it = np.array([keyframe in each.keyframe_names for each in self.outlines], bool)
        return np.asarray(self.worlds[has_it[self.type_index]])

    @property
    def tendon_names(self) -> Column:
        return self._tendons[0]

    def tendons_of(self, robots: Column, kind: str) -> Column:
        _, kinds, members = self._tendons
        owners = self.robots[self.first["member_slot"][self.owners("tendon")] + members.astype(int)]
        rows = np.flatnonzero(kinds == kind)
        rows = rows[np.argsort(owners[rows], kind="stable")]
        first, end = (np.searchsorted(owners[rows], robots, side)[:, None] for side in ("left", "right"))
        places = first + np.arange((end - first).max(initial=0))
        return np.append(rows, -1)[np.where(places < end, places, -1)]

    @cached_property
    def _tendons(self) -> tuple[Column, ...]:
        """The name, the kind and the member of each."""
        infos = np.array([info for each in self.types for info in each.tendons], object).reshape(-1, 3)
        counts = np.array([len(each.tendons) for each in self.types], np.int64)
        return tuple(infos[runs(starts(counts)[self.type_index], counts[self.type_index])].T)


def mechanism_buffers(model: Model, layout: MechanismLayout) -> dict[str, Column]:
    table = model.mechanisms.take(layout.order)
    buffers = {name: table[name] for name in MECHANISM_STATE_FIELDS} | {"member_body": layout.bodies}
    buffers |= {name: table.groups[domain][name] for domain, names in PART_STATE_FIELDS.items() for name in names}
    own = buffers["mechanism"] = host_rows("mechanism", len(table))
    own["type"], own["world"] = layout.type_index, layout.worlds
    for domain, first in layout.first.items():
        own[f"first_{domain}"] = first[:-1]

    types = np.concatenate([host_rows("mechanism_type", 0), *(each.mechanism_type for each in layout.types)])
    for name in TYPE_TABLES:
        tables = [each.table(name) for each in layout.types]
        types[f"{name}_count"] = [len(rows) for rows in tables]
        types[f"first_{name}"] = starts(types[f"{name}_count"])[:-1]
        buffers[name] = np.concatenate([host_rows(name, 0), *tables])
    numbers = {name: number for number, name in enumerate(layout.keyframe_names, 1)}
    for each, first, count in zip(layout.types, types["first_key_value"], types["key_value_count"], strict=True):
        names = buffers["key_value"]["name"][first : first + count]
        names[:] = np.array([numbers[name] for name in each.outline.keyframe_names], np.int32)[names]
    return buffers | {"mechanism_type": types}


def with_mechanism_state_of(storage: Storage, model: Model, layout: MechanismLayout) -> Model:
    table = model.mechanisms.take(layout.order).having(
        **{name: storage.download(name) for name in MECHANISM_STATE_FIELDS}
    )
    for domain, names in PART_STATE_FIELDS.items():
        table = table.having_parts(domain, **{name: storage.download(name) for name in names})
    table = table.having_parts("actuator", solver_row=1 + np.arange(storage.sizes["actuator"], dtype=np.int32))
    return replace(model, mechanisms=table.take(np.argsort(layout.order)))
