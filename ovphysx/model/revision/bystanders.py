"""The bodies outside an excerpt that its revision concerns, found without reading the other worlds."""

import numpy as np

from ovphysx.model.buffers.layout import Layout
from ovphysx.model.buffers.packing import contacts_of
from ovphysx.model.model import Model
from ovphysx.model.revision.excerpts import Excerpt
from ovphysx.model.revision.revise import Revised
from ovphysx.model.revision.surroundings import sleepers_near
from ovphysx.model.rows import SHAPE_STATE_FIELDS, SHARED
from ovphysx.model.table import Column, places_among, runs
from ovphysx.tensors.flags import BodyFlag
from ovphysx.tensors.storage import Storage


def bystanders(
    structure: Model, layout: Layout, storage: Storage, excerpt: Excerpt, result: Revised
) -> tuple[Column, Column]:
    """Rows of the buffers: the bodies that must wake, and those whose contacts must start afresh too."""
    old, new = (excerpt.in_all_worlds(model, structure.origins) for model in (excerpt.model, result.model))

    def rows_beside(shapes: Column, first: Column) -> Column:
        worlds = np.unique(new.shape_worlds()[shapes])
        worlds = np.arange(structure.world_count) if SHARED in worlds else worlds
        return runs(first[worlds], first[worlds + 1] - first[worlds])

    pairs = contacts_of(storage, layout, rows_beside(result.reshaped, layout.first_shape))["shapes"]
    touching = structure.shapes["body"][pairs[np.isin(pairs[:, 1], excerpt.shapes[result.reshaped]), 0]]

    rows = rows_beside(result.changed, layout.first_body)
    rows = rows[storage.download("body_flags", rows) & BodyFlag.ASLEEP != 0]
    rows = rows[~np.isin(rows, excerpt.stored["body"])]
    sleepers, changed = _outlines(structure, layout, storage, rows), np.flatnonzero(result.changed)
    near = rows[sleepers_near(sleepers, old, changed) | sleepers_near(sleepers, new, changed)]
    return _with_robots(structure, layout, layout.body_order[near]), _with_robots(structure, layout, touching)


def _outlines(structure: Model, layout: Layout, storage: Storage, rows: Column) -> Model:
    """Only what tells where these bodies and their shapes are."""
    spans, bodies = storage.download("body_shapes", rows), layout.body_order[rows]
    shape_rows = runs(spans["first"], spans["count"])
    shapes = structure.shapes.only("body", "pose", "world").take(layout.shape_order[shape_rows])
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
    """From rows of the model to rows of the buffers. A robot's links go together."""
    robots = np.setdiff1d(structure.bodies["robot"][bodies], [-1])
    links = layout.robots.links[np.isin(layout.robots.order, robots)] if len(robots) else robots
    return np.union1d(layout.body_rows[bodies], links[links >= 0])
