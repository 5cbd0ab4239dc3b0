"""Applies an edit to a stage's own bodies and degrees of freedom, and decides which parts of their state it sets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovphysx.description import SceneDescription
from ovphysx.geometry import poses
from ovphysx.model.model import Model
from ovphysx.model.revision.differences import any_of, differs, mask_of, merged
from ovphysx.model.table import Column, Table
from ovphysx.tensors.flags import BodyFlag

_STATES = ("state", "kinematic_start")
_LOADED = ("loaded_pose", "loaded_start", "loaded_velocity")
_SIMILAR_MASS = 2.0  # as in the kernels: a smaller change keeps the contacts' forces
_BASE_FLAGS = BodyFlag.ANCHORED | BodyFlag.FOLLOWER
_PARTS = {
    "position": ("loaded_start", slice(0, 3)),
    "rotation": ("loaded_start", slice(3, 7)),
    "linear": ("loaded_velocity", slice(0, 3)),
    "angular": ("loaded_velocity", slice(3, 6)),
}


@dataclass(frozen=True)
class Intent:
    """What comparing two descriptions cannot tell about an edit. The masks are over the new one's rows."""

    may_move: bool  # else a changed start is a side effect, and not for the present state
    stated: Mapping[str, Column]  # by part: bodies that get it even if it is what they were loaded with
    echoed: Mapping[str, Column]  # by part: bodies that keep theirs, since the edit only repeats what we wrote
    direct: Column  # bodies whose own transform was edited, and no other that places them
    stated_dofs: Mapping[str, Column]
    shown: Callable[[], SceneDescription] | None  # the stage with the state that was written to it, if there is any


class RevisedBodies(NamedTuple):
    table: Table
    edited: Column
    displaced: Column  # so that their contacts and joints must start afresh
    state_set: Column  # given a pose or a velocity
    switched: Column  # between kinematic and dynamic


def revised_bodies(
    present: Table, old: Model, new: Model, rows: Column, intent: Intent, shown: Callable[[], Model]
) -> RevisedBodies:
    table, changes = merged(present, old.bodies, new.bodies, rows, ("robot", "body_flags", *_STATES, *_LOADED))
    kept = np.flatnonzero(rows >= 0)
    now, before, after = present.take(rows[kept]), old.bodies.take(rows[kept]), new.bodies.take(kept)
    toggled = before["body_flags"] ^ after["body_flags"]
    table["body_flags"][kept] = now["body_flags"] & ~toggled | after["body_flags"] & toggled
    for name in _STATES:
        table[name][kept] = now[name]

    # Principal axes and moments only make sense together, and those of a cube are chosen by rounding.
    for column, member in (("body", "axes"), ("body", "moments"), ("com_pose", "rotation")):
        is_new = changes["inertia"][kept, None]
        table[column][member][kept] = np.where(is_new, after[column][member], now[column][member])
        del changes[f"{column}.{member}"]

    switched = mask_of(kept[toggled & BodyFlag.KINEMATIC != 0], len(table))
    for name in ("state", "acceleration"):
        table[name]["linear"][switched & new.kinematic()] = table[name]["angular"][switched & new.kinematic()] = 0
    table["kinematic_start"][switched] = table["state"][switched]
    table["body_flags"][switched] &= ~int(BodyFlag.ASLEEP | BodyFlag.STIRRED)

    edited = {part: np.zeros(len(table), bool) for part in _PARTS}
    for part, (name, words) in _PARTS.items():
        edited[part][kept] = differs(before[name][:, words], after[name][:, words]) | intent.stated[part][kept]
        edited[part] &= ~intent.echoed[part] & intent.may_move & ~(
            switched & (name == "loaded_velocity")
        ) | intent.stated[part] & (rows >= 0)
    refixed = mask_of(
        kept[(toggled & _BASE_FLAGS != 0) | differs(before["loaded_start"], after["loaded_start"])], len(table)
    )
    placed, state_set = _set_state(table, new, edited, refixed, intent, shown, old.bodies["loaded_start"], rows)

    masses = np.sort([now["mass"], table["mass"][kept]], axis=0)
    displaced = placed | switched | changes["body.center"] | mask_of(kept[toggled & BodyFlag.LINK != 0], len(table))
    displaced[kept] |= masses[1] > _SIMILAR_MASS * masses[0]
    touched = any_of(changes) | displaced | state_set | mask_of(kept[toggled != 0], len(table))
    return RevisedBodies(table, touched, displaced, state_set, switched)


def revised_dofs(
    present: Table, old: Table, new: Table, rows: Column, intent: Intent, shown: Callable[[], Model]
) -> tuple[Table, Column, Column]:
    """The table, and masks of the rows that were edited and of those that were moved."""
    table, changes = merged(present, old, new, rows, ("dof_state",))
    state, is_kept, limited = table["dof_state"], rows >= 0, any_of(changes, "dof.lower", "dof.upper")
    state[is_kept] = present["dof_state"][rows[is_kept]]
    edited = {
        part: changes[f"loaded_dof.{part}"] & intent.may_move & ~limited | intent.stated_dofs[part] & is_kept
        for part in ("position", "velocity")
    }
    for part, mask in edited.items():
        if mask.any():
            state[part][mask] = shown().robots.parts["dof_state"][part][mask]
    state["residual"][edited["position"]] = 0
    return table, any_of(changes) | edited["position"] | edited["velocity"], edited["position"]


def _set_state(
    table: Table,
    new: Model,
    edited: dict[str, Column],
    refixed: Column,
    intent: Intent,
    shown: Callable[[], Model],
    old_starts: Column,
    rows: Column,
) -> tuple[Column, Column]:
    """Sets the edited parts of the state in `table`. Returns which bodies were placed, and which got anything."""
    flags, kinematic = new.bodies["body_flags"], new.kinematic()
    is_first, is_free = new.bodies["link"] == 0, flags & _BASE_FLAGS == 0
    # A jointed body, or one that moved with an ancestor, takes both position and rotation. Half a pose would be wrong.
    placed = (edited["position"] | edited["rotation"]) & is_free
    whole = placed & (~intent.direct | mask_of(new.joints["bodies"], len(table)))
    parts = {part: edited[part] & is_free | whole for part in ("position", "rotation")}
    parts |= {part: edited[part] & is_free & ~kinematic for part in ("linear", "angular")}

    animated = placed & ~intent.direct & (table["clock"]["time"] > 0)
    moved_poses = np.hstack([table["state"]["position"][animated], table["state"]["rotation"][animated]]).astype(float)
    for part, mask in parts.items():
        if mask.any():
            name, words = _PARTS[part]
            table["state"][part][mask] = shown().bodies[name][mask, words]
    moved_poses = poses.compose(
        new.bodies["loaded_start"][animated], poses.relative(old_starts[rows[animated]], moved_poses)
    )
    table["state"]["position"][animated], table["state"]["rotation"][animated] = moved_poses[:, :3], moved_poses[:, 3:]
    table["state"]["residual"][parts["position"]] = 0
    # A kinematic body's own edit is a target, as a written pose is. Moved with an ancestor, it teleports instead.
    jumps = kinematic & placed & ~intent.direct
    table["kinematic_start"][jumps] = table["state"][jumps]

    # A fixed base is wherever its joint to the world is.
    fixed = is_first & ~is_free & refixed
    for name in _STATES:
        table[name][fixed] = new.bodies[name][fixed]
    placed = placed & ~kinematic | jumps | fixed
    return placed, placed | np.any(list(parts.values()), axis=0)


def with_flags(bodies: Table, edited: Column, displaced: Column) -> Table:
    """Flags edited bodies as a write would, so that the next step wakes them. A robot's links go together."""
    robot, flags = bodies["robot"], bodies["body_flags"].copy()
    for mask, flag in ((edited | displaced, BodyFlag.EDITED), (displaced, BodyFlag.DISPLACED)):
        flags[mask | (robot >= 0) & np.isin(robot, robot[mask])] |= flag
    return bodies.having(body_flags=flags)
