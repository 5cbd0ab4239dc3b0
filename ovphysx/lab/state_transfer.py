"""Carries the state of a scene into one that was built anew, with more in it.

Rows are matched by their paths, and copied whole. Writing tensors would miss what none of them shows, such as a broken
joint, and a kinematic body would take its pose for a target and sweep there from its start.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ovphysx.model.deformables import with_present_deformables
from ovphysx.model.joints import JOINT_ROW_STATE_FIELDS, JOINT_STATE_FIELDS
from ovphysx.model.mechanisms import mechanism_keys, with_present_state
from ovphysx.model.model import Model
from ovphysx.model.revision.differences import earlier_rows
from ovphysx.model.robots import DOF_STATE_FIELDS, ROBOT_STATE_FIELDS
from ovphysx.model.rows import BODY_STATE_FIELDS, SHAPE_STATE_FIELDS, SHARED
from ovphysx.model.table import Column, NestedTable, Table, renumbering
from ovphysx.model.waking import awakened


def transfer_state(old: Model, new: Model) -> Model:
    """Return the new model with the old one's state. Sleeping bodies wake, since new ones may be in their way."""
    old = old.with_world_count(new.world_count)
    touching = earlier_rows(new.shapes["path"], old.shapes["path"])[old.contacts["shapes"]]
    model = replace(
        new,
        bodies=new.bodies.having(**_columns(old.bodies, new.bodies, [*BODY_STATE_FIELDS, "solver_row"])),
        shapes=new.shapes.having(**_columns(old.shapes, new.shapes, SHAPE_STATE_FIELDS)),
        robots=_nested(old.robots, new.robots, [*ROBOT_STATE_FIELDS, "solver_row"], DOF_STATE_FIELDS),
        joints=_nested(old.joints, new.joints, [*JOINT_STATE_FIELDS, "solver_row"], JOINT_ROW_STATE_FIELDS),
        mechanisms=_mechanisms(old.mechanisms, new.mechanisms),
        deformables=with_present_deformables(
            old.deformables,
            new.deformables.take(earlier_rows(old.deformables["path"], new.deformables["path"]) >= 0),
            new.deformables,
        ),
        contacts=old.contacts.having(shapes=touching).take(np.flatnonzero((touching >= 0).all(axis=1))),
        solver_state=old.solver_state,
        status=old.status,
        gravities=old.gravities,
    )
    return awakened(model, np.array([SHARED]))


def _mechanisms(old: NestedTable, new: NestedTable) -> NestedTable:
    rows = earlier_rows(mechanism_keys(old), mechanism_keys(new))
    kept = np.flatnonzero(rows >= 0)
    return with_present_state(old.take(rows[kept]), new.take(kept), new, renumbering(kept, len(new))[:-1])


def _nested(old: NestedTable, new: NestedTable, names: Iterable[str], part_names: Iterable[str]) -> NestedTable:
    old_parts, new_parts = (each.parts.having(path=each["path"].repeat(each["part_count"])) for each in (old, new))
    return new.having(**_columns(old, new, names)).having_parts(**_columns(old_parts, new_parts, part_names))


def _columns(old: Table, new: Table, names: Iterable[str]) -> dict[str, Column]:
    """Copy the new table's columns, with the old table's values in the rows that both have."""
    rows, columns = earlier_rows(old["path"], new["path"]), {name: new[name].copy() for name in names}
    for name, column in columns.items():
        column[rows >= 0] = old[name][rows[rows >= 0]]
    return columns
