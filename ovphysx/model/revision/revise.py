"""Brings a loaded stage up to date with a new description, changing only what differs from the old one.

Both descriptions are loaded into empty models. The stage's own rows, which are one run in each table, are then replaced
by the new ones, with every value that the two agree on kept as it is now. Clones are left alone.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovphysx.description import SceneDescription
from ovphysx.model import paths
from ovphysx.model.deformables import with_present_deformables
from ovphysx.model.mechanisms import anchors_of, mechanism_keys, with_bodies, with_present_state
from ovphysx.model.model import Model
from ovphysx.model.revision.bodies import Intent, revised_bodies, revised_dofs, with_flags
from ovphysx.model.revision.differences import any_of, earlier_rows, mask_of, merged, same
from ovphysx.model.revision.numbering import (
    RowRange,
    dof_keys,
    joined_groups,
    joint_row_keys,
    own_ranges,
    refiltered,
    stage_orders,
)
from ovphysx.model.structure.sources import with_source
from ovphysx.model.structure.worlds import check_not_split
from ovphysx.model.table import Column, NestedTable
from ovphysx.model.waking import sleepers_near
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import BodyFlag, WorldStatus


class Revised(NamedTuple):
    model: Model
    keeps_rows: bool  # every row of every table is still where and what it was
    changed: Column  # a mask of the shapes whose sleeping neighbours must wake
    reshaped: Column  # and of the static ones whose contacts must start afresh


def revised(
    model: Model, handle: int, prefix: str, before: SceneDescription, after: SceneDescription, intent: Intent
) -> Revised:
    revision = _Revision(model, handle, prefix, before, after, intent)
    result = revision.with_joints(revision.with_robots(revision.with_shapes(revision.with_bodies(model))))
    result = revision.with_deformables(revision.with_mechanisms(result))
    revision.check(result)
    return revision.with_consequences(result.without_empty_groups())


class _Revision:
    """Each `with_` method replaces one table, and notes the bodies that its changes concern."""

    def __init__(
        self, model: Model, handle: int, prefix: str, before: SceneDescription, after: SceneDescription, intent: Intent
    ) -> None:
        blank = Model(roots=model.roots, origins=model.origins, status=np.zeros_like(model.status), stages=model.stages)
        old, new = (with_source(blank, description, prefix, handle) for description in (before, after))
        self._earlier, self._old, self._new, self._intent = model, old, new, intent
        self._shown = functools.cache(
            lambda: with_source(blank, intent.shown(), prefix, handle) if intent.shown else new
        )
        self._bodies, self._shapes, self._robots, self._joints, self._frames = own_ranges(model, old, new, handle)
        self._mechanisms = earlier_rows(old.mechanisms["path"], new.mechanisms["path"])
        self._body_numbers, self._shape_numbers = (
            self._bodies.numbers(len(model.bodies)),
            self._shapes.numbers(len(model.shapes)),
        )
        self._own = revised_bodies(self._bodies.of(model.bodies), old, new, self._bodies.rows, intent, self._shown)

        orders = model.shapes["stage_order"]
        self._orders, self._reordering = stage_orders(
            orders[self._shapes.others(model.shapes)],
            self._shapes.of(model.shapes)["stage_order"],
            self._shapes.rows,
            orders[: self._shapes.first].max(initial=-1),
        )
        self._changed_shapes = self._reshaped = np.zeros(len(new.shapes), bool)
        self._keeps_deformables = True

    def with_bodies(self, model: Model) -> Model:
        others = model.bodies.having(robot=self._robots.numbers(len(model.robots))[model.bodies["robot"]])
        own = self._own.table.having(robot=self._robots.shifted(self._new.bodies["robot"]))
        frames = self._frames.replaced(model.frames, self._new.frames)
        return replace(model, bodies=self._bodies.replaced(others, own), frames=frames, stages=self._new.stages)

    def with_shapes(self, model: Model) -> Model:
        run, old, new, present = self._shapes, self._old, self._new, self._shapes.of(model.shapes)
        own, changes = merged(present, old.shapes, new.shapes, run.rows, ("body", "group", "stage_order"))
        self._reshaped = any_of(changes, "kind", "pose", "sizing", "hull", "mesh")
        self._changed_shapes = any_of(changes) | refiltered(old, new, run.rows)
        self._note(new.shapes["body"], self._changed_shapes, self._reshaped)
        groups_collide, groups = joined_groups(
            model.groups_collide, model.shapes["group"][run.others(model.shapes)], new, present["group"], run.rows
        )
        own = own.having(body=self._bodies.shifted(new.shapes["body"]), group=groups, stage_order=self._orders)
        others = model.shapes.having(
            body=self._body_numbers[model.shapes["body"]], stage_order=self._reordering[model.shapes["stage_order"]]
        )

        # A contact belongs to a shape on a dynamic body, so it cannot outlast a switch to kinematic.
        switched = run.first + np.flatnonzero(np.append(self._own.switched, False)[new.shapes["body"]])
        touching, exclusions = self._shape_numbers[model.contacts["shapes"]], self._shape_numbers[model.exclusions]
        lasting = np.flatnonzero(~np.isin(touching, [-1, *switched]).any(axis=1))
        exclusions = exclusions[(exclusions >= 0).all(axis=1) & run.others(model.shapes)[model.exclusions].any(axis=1)]
        return replace(
            model,
            shapes=run.replaced(others, own),
            contacts=model.contacts.having(shapes=touching).take(lasting),
            exclusions=np.concatenate([exclusions, new.exclusions + run.first]),
            groups_collide=groups_collide,
        )

    def with_robots(self, model: Model) -> Model:
        run, old, new, present = self._robots, self._old, self._new, self._robots.of(model.robots)
        own, changes = merged(present, old.robots, new.robots, run.rows)
        rows = earlier_rows(dof_keys(old), dof_keys(new))
        dofs, edited, moved = revised_dofs(
            present.parts, old.robots.parts, new.robots.parts, rows, self._intent, self._shown
        )
        bases = new.link_rows()[:, 0]
        self._note(bases, any_of(changes), any_of(changes, "tree"))
        self._note(owners := np.repeat(bases, new.robots["part_count"]), edited, moved)
        self._own.state_set[owners[moved]] = True
        return replace(model, robots=run.replaced(model.robots, NestedTable(dofs, **own.columns)))

    def with_joints(self, model: Model) -> Model:
        run, old, new, present = self._joints, self._old, self._new, self._joints.of(model.joints)
        own, changes = merged(present, old.joints, new.joints, run.rows, ("bodies",))
        rows = earlier_rows(joint_row_keys(old), joint_row_keys(new))
        parts, part_changes = merged(present.parts, old.joints.parts, new.joints.parts, rows)
        sides = new.joints["bodies"]
        self._note(sides, (run.rows < 0) | any_of(changes, "part_count"), any_of(changes, "frames"))
        self._note(np.repeat(sides, new.joints["part_count"], axis=0), any_of(part_changes), np.zeros(len(parts), bool))
        for name in ("first_anchor", "end_anchor"):
            own["joint"][name] = new.joints["joint"][name]

        other_sides = self._body_numbers[model.joints["bodies"]]
        joints = run.replaced(
            _reanchored(model.joints, self._reordering).having(bodies=other_sides),
            _reanchored(NestedTable(parts, **own.columns), self._orders).having(bodies=self._bodies.shifted(sides)),
        )
        # A clone's joint goes with the shared body that it hangs on.
        is_orphan = ((model.joints["bodies"] >= 0) & (other_sides < 0)).any(axis=1) & run.others(model.joints)
        return replace(model, joints=joints.take(~mask_of(run.numbers(len(model.joints))[:-1][is_orphan], len(joints))))

    def with_mechanisms(self, model: Model) -> Model:
        old, new, anchors = self._old.mechanisms, self._new.mechanisms, anchors_of(model.mechanisms)
        run = RowRange(int((anchors < self._bodies.first).sum()), len(old), self._mechanisms)
        own = with_bodies(with_present_state(run.of(model.mechanisms), old, new, run.rows), self._bodies.shifted)
        before, after = (
            with_bodies(model.mechanisms.take(rows), self._body_numbers.__getitem__)
            for rows in (np.arange(run.first), np.arange(run.first + run.length, len(anchors)))
        )
        return replace(model, mechanisms=before + own + after)

    def with_deformables(self, model: Model) -> Model:
        present, old = model.deformables, self._old.deformables
        own = with_present_deformables(present, old, self._new.deformables)
        self._keeps_deformables = all(
            np.array_equal(own[name], present.take(earlier_rows(present["path"], old["path"]))[name])
            for name in ("path", "type", "attachment_count")
        )
        return replace(model, deformables=present.take(~paths.among(present["path"], set(old["path"]))) + own)

    def check(self, model: Model) -> None:
        added, others = set[str](), []
        for run, table in ((self._bodies, model.bodies), (self._shapes, model.shapes)):
            added.update(table["path"][run.spread(run.rows < 0, table)])
            others += [table["path"][: run.first], table["path"][run.first + len(run.rows) :]]
        if added and (taken := added.intersection(np.concatenate(others))):
            raise PhysXValueError(f"{min(taken)} was added to a stage, but a clone or another stage has that path")
        check_not_split(model, model.bodies["world"], model.shared_bodies(), "each is in a different one")

    def with_consequences(self, model: Model) -> Revised:
        """Flags the edited bodies, wakes their neighbours, and unfreezes worlds whose state is finite again."""
        bodies, shapes, pairs, own = model.bodies, model.shapes, model.contacts["shapes"], self._own
        masks = own.edited, own.displaced, own.state_set, self._bodies.rows < 0
        edited, displaced, state_set, added = (self._bodies.spread(mask, bodies) for mask in masks)
        reshaped = self._shapes.spread(self._reshaped, shapes) & (shapes["body"] < 0)
        displaced |= mask_of(shapes["body"][pairs[reshaped[pairs[:, 1]], 0]], len(bodies))

        changed = self._shapes.spread(self._changed_shapes | (self._shapes.rows < 0), shapes)
        changed |= np.append(self._bodies.spread(own.displaced, bodies), False)[shapes["body"]]
        edited |= sleepers_near(
            model, self._earlier, np.flatnonzero(np.append(changed, True)[self._shape_numbers[:-1]])
        )
        edited |= sleepers_near(model, model, np.flatnonzero(changed))
        if not same(self._earlier.settings.gravity, model.settings.gravity):
            model = replace(model, gravities=None)
            edited |= bodies["body_flags"] & BodyFlag.ASLEEP != 0

        state, count = bodies["state"], model.world_count
        is_finite = np.isfinite(np.hstack([state[name] for name in state.dtype.names or ()])).all(axis=1)
        recovered = mask_of(bodies["world"][state_set], count) & ~mask_of(bodies["world"][~is_finite], count)
        status = np.where(recovered, model.status & ~int(WorldStatus.NON_FINITE), model.status)
        model = replace(model, bodies=with_flags(bodies, edited & ~added, displaced & ~added), status=status)
        return Revised(model, self._keeps_rows(), changed, reshaped)

    def _keeps_rows(self) -> bool:
        old, new = (
            [(path, tree.outline) for path, tree in zip(m.robots["path"], m.robots["tree"], strict=True)]
            for m in (self._old, self._new)
        )
        runs = self._bodies, self._shapes, self._robots, self._joints
        is_alike = old == new and mechanism_keys(self._old.mechanisms) == mechanism_keys(self._new.mechanisms)
        return (
            is_alike
            and self._keeps_deformables
            and all(run.is_unchanged() for run in runs)
            and not self._own.switched.any()
        )

    def _note(self, bodies: Column, is_edited: Column, is_displaced: Column) -> None:
        """Marks bodies as edited or displaced. `bodies` has one or more of the stage's for each item."""
        own = self._own
        own.edited[...] |= mask_of(bodies[is_edited], len(own.edited))
        own.displaced[...] |= mask_of(bodies[is_displaced], len(own.edited))


def _reanchored(joints: NestedTable, numbers: Column) -> NestedTable:
    """Renumbers the stage orders of the joints' anchor colliders."""
    joint = joints["joint"].copy()
    first, end, has_any = joint["first_anchor"], joint["end_anchor"], joint["first_anchor"] < joint["end_anchor"]
    first[has_any], end[has_any] = numbers[first[has_any]], numbers[end[has_any] - 1] + 1
    return joints.having(joint=joint)
