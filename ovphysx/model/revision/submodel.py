"""Cuts the rows that an edit touches out of a running model, so that its cost does not grow with the scene."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovphysx.description import SceneDescription
from ovphysx.groups import GroupTable
from ovphysx.model import paths
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.buffers.packing import contacts_of
from ovphysx.model.joints import JOINT_ROW_STATE_FIELDS, JOINT_STATE_FIELDS
from ovphysx.model.model import Model
from ovphysx.model.revision.differences import same
from ovphysx.model.revision.numbering import first_rows
from ovphysx.model.revision.revise import Revised
from ovphysx.model.robots import DOF_STATE_FIELDS, ROBOT_STATE_FIELDS
from ovphysx.model.rows import BODY_STATE_FIELDS, SHAPE_STATE_FIELDS, SHARED
from ovphysx.model.table import Column, places_among, renumbering, runs, starts
from ovphysx.model.waking import sleepers_near
from ovphysx.tensors.flags import BodyFlag
from ovphysx.tensors.storage import Storage

# The columns of a description that hold numbers of other rows.
_REFERENCES = {"belt", "animation", "forces", "body", "hull", "mesh", "group", "bodies", "anchor_colliders"}


class Region(NamedTuple):
    """A self-contained set of a description's rows, which refer to no other rows."""

    bodies: Column
    colliders: Column
    robots: Column
    joints: Column
    is_whole: bool

    def keeps_mechanisms(self, part: SceneDescription, description: SceneDescription) -> bool:
        """Returns whether `part` has the very mechanisms that the region had."""
        anchors = np.isin([each.members[1] for each in description.mechanisms], self.bodies)
        own = (description.mechanisms[number] for number in np.flatnonzero(anchors))
        return same(
            tuple(replace(each, members=places_among(each.members, self.bodies)) for each in own), part.mechanisms
        )

    def holds_all_of(self, part: SceneDescription, description: SceneDescription) -> bool:
        """Returns whether `part`, a new description of the region, has the same prims."""
        tables = {"bodies": self.bodies, "colliders": self.colliders, "joints": self.joints}
        return (
            len(part.articulations) == len(self.robots)
            and part.frames.keys() <= description.frames.keys()
            and all(
                np.array_equal(getattr(part, name)["path"], getattr(description, name)["path"][rows])
                for name, rows in tables.items()
            )
        )


def whole(description: SceneDescription) -> Region:
    tables = description.bodies, description.colliders, description.articulations, description.joints
    bodies, colliders, robots, joints = (np.arange(len(table)) for table in tables)
    return Region(bodies, colliders, robots, joints, is_whole=True)


def sliced(description: SceneDescription, region: Region, like: SceneDescription) -> SceneDescription:
    """Returns the region's description, without groups and mechanisms. `like` is one such, and names the frames."""
    colliders, joints = description.colliders[region.colliders], description.joints[region.joints]
    colliders["body"], colliders["group"] = places_among(colliders["body"], region.bodies), 0
    joints["bodies"] = places_among(joints["bodies"], region.bodies)
    first, end = joints["anchor_colliders"].T
    anchors = places_among(first, region.colliders)[:, None] + np.column_stack([0 * first, end - first])
    joints["anchor_colliders"] = np.where((first < end)[:, None], anchors, 0)
    pairs = description.filtered_pairs[np.isin(description.filtered_pairs[:, 0], region.colliders)]
    pairs = np.sort(places_among(pairs, region.colliders), axis=1)
    robots = (description.articulations[number] for number in region.robots)
    return replace(
        description,
        bodies=description.bodies[region.bodies],
        colliders=colliders,
        groups_collide=GroupTable(),
        filtered_pairs=np.unique(pairs[pairs[:, 0] >= 0], axis=0),
        frames={path: description.frames[path] for path in like.frames},
        articulations=tuple(replace(robot, links=places_among(robot.links, region.bodies)) for robot in robots),
        joints=joints,
        mechanisms=(),
        joint_rows=description.joint_rows[_joint_rows(description, region)],
    )


def spliced(description: SceneDescription, region: Region, part: SceneDescription) -> SceneDescription:
    """Writes `part`, a new description of the region, into the whole description, whose tables it changes."""
    tables = {"bodies": region.bodies, "colliders": region.colliders, "joints": region.joints}
    for name, rows in (tables | {"joint_rows": _joint_rows(description, region)}).items():
        table = getattr(description, name)
        for column in set(table.dtype.names) - _REFERENCES:
            table[column][rows] = getattr(part, name)[column]
    description.frames.update(part.frames)
    robots = list(description.articulations)
    for number, robot in zip(region.robots, part.articulations, strict=True):
        robots[number] = replace(robot, links=robots[number].links)
    return replace(description, articulations=tuple(robots))


def _joint_rows(description: SceneDescription, region: Region) -> Column:
    counts = description.joints["row_count"]
    return runs(starts(counts)[region.joints], counts[region.joints])


class Submodel:
    """A region of a running model, in the few worlds that it touches and world 0. It has no groups and no contacts."""

    def __init__(
        self, structure: Model, layout: Layout, storage: Storage, handle: int, region: Region, before: SceneDescription
    ) -> None:
        """`before` is the region's own description."""
        # Its rows in the model's tables, and in the buffers of each domain.
        self.bodies, self.shapes, self.robots, self.joints = (
            first + rows for first, rows in zip(first_rows(structure, handle), region[:4], strict=True)
        )
        stored = self.stored = {
            "body": layout.body_rows[self.bodies],
            "shape": layout.shape_rows[self.shapes],
            "robot": renumbering(layout.robots.order, len(structure.robots))[self.robots],
            "joint": renumbering(layout.joints.order, len(structure.joints))[self.joints],
        }
        bodies, shapes = structure.bodies.take(self.bodies), structure.shapes.take(self.shapes)
        robots, joints = structure.robots.take(self.robots), structure.joints.take(self.joints)
        stored["joint_row"] = runs(storage.download("joint", stored["joint"])["first_row"], joints["part_count"])

        def state(domain: str, *names: str) -> dict[str, Column]:
            return {name: storage.download(name, stored[domain]) for name in names}

        prims = paths.prims_of(np.concatenate([bodies["path"], shapes["path"]]))
        above = {"/"}.union(*map(paths.lineage, set(prims)))
        roots = {path: structure.roots[path] for path in above if path in structure.roots}
        worlds = self.worlds = np.unique([0, *roots.values()])
        in_use = np.arange(storage.sizes["dof_slot"]) < robots["part_count"][:, None]
        joint = joints["joint"]
        joint["first_anchor"], joint["end_anchor"] = before.joints["anchor_colliders"].T
        self.model = Model(
            bodies=bodies.having(
                world=places_among(bodies["world"], worlds),
                robot=places_among(bodies["robot"], self.robots),
                **state("body", *BODY_STATE_FIELDS),
            ),
            shapes=shapes.having(
                world=places_among(shapes["world"], worlds),
                body=places_among(shapes["body"], self.bodies),
                group=np.zeros_like(shapes["group"]),
                stage_order=np.arange(len(shapes)),
                **state("shape", *SHAPE_STATE_FIELDS),
            ),
            robots=robots.having(**state("robot", *ROBOT_STATE_FIELDS)).having_parts(
                **{name: slots[in_use] for name, slots in state("robot", *DOF_STATE_FIELDS).items()}
            ),
            joints=joints.having(
                bodies=places_among(joints["bodies"], self.bodies), **state("joint", *JOINT_STATE_FIELDS)
            ).having_parts(**state("joint_row", *JOINT_ROW_STATE_FIELDS)),
            exclusions=before.filtered_pairs,
            roots={path: int(np.searchsorted(worlds, world)) for path, world in roots.items()},
            origins=structure.origins[np.append(worlds, -1)],
            status=storage.download("status", worlds),
            stages=structure.stages,
        )

    def in_all_worlds(self, model: Model, origins: Column) -> Model:
        """Renumbers the worlds of the submodel, or of a revision of it, to those of the whole model."""
        worlds = np.append(self.worlds, -1)
        bodies, shapes = (table.having(world=worlds[table["world"]]) for table in (model.bodies, model.shapes))
        return replace(model, bodies=bodies, shapes=shapes, origins=origins)


def affected_neighbours(
    structure: Model, layout: Layout, storage: Storage, submodel: Submodel, result: Revised
) -> tuple[Column, Column]:
    """Returns buffer rows outside the submodel: bodies that must wake, and those that lose their warm start."""
    old, new = (submodel.in_all_worlds(model, structure.origins) for model in (submodel.model, result.model))

    def rows_beside(shapes: Column, first: Column) -> Column:
        worlds = np.unique(new.shape_worlds()[shapes])
        worlds = np.arange(structure.world_count) if SHARED in worlds else worlds
        return runs(first[worlds], first[worlds + 1] - first[worlds])

    pairs = contacts_of(storage, layout, rows_beside(result.reshaped, layout.first_shape))["shapes"]
    touching = structure.shapes["body"][pairs[np.isin(pairs[:, 1], submodel.shapes[result.reshaped]), 0]]

    rows = rows_beside(result.changed, layout.first_body)
    rows = rows[storage.download("body_flags", rows) & BodyFlag.ASLEEP != 0]
    rows = rows[~np.isin(rows, submodel.stored["body"])]
    sleepers, changed = _placements(structure, layout, storage, rows), np.flatnonzero(result.changed)
    near = rows[sleepers_near(sleepers, old, changed) | sleepers_near(sleepers, new, changed)]
    return _with_robots(structure, layout, layout.body_order[near]), _with_robots(structure, layout, touching)


def _placements(structure: Model, layout: Layout, storage: Storage, rows: Column) -> Model:
    """Returns a model with only the columns that tell where these bodies and their shapes are."""
    spans, bodies = storage.download("body_shapes", rows), layout.body_order[rows]
    shape_rows = runs(spans["first"], spans["count"])
    shapes = structure.shapes.only("body", "pose", "world", "law").take(layout.shape_order[shape_rows])
    return Model(
        bodies=structure.bodies.only("world", "rooted")
        .take(bodies)
        .having(**{name: storage.download(name, rows) for name in ("state", "body_flags")}),
        shapes=shapes.having(
            body=places_among(shapes["body"], bodies),
            **{name: storage.download(name, shape_rows) for name in SHAPE_STATE_FIELDS},
        ),
        origins=structure.origins,
    )


def _with_robots(structure: Model, layout: Layout, bodies: Column) -> Column:
    """Maps rows of the model to rows of the buffers, and adds all other links of the same robots."""
    robots = np.setdiff1d(structure.bodies["robot"][bodies], [-1])
    links = layout.robots.links[np.isin(layout.robots.order, robots)] if len(robots) else robots
    return np.union1d(layout.body_rows[bodies], links[links >= 0])
