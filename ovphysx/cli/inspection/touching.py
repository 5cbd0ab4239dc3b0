"""The colliders that touch where they were loaded, as the engine's own narrow phase sees them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ovphysx import PhysXConfig
from ovphysx.description import Floats, SceneDescription
from ovphysx.devices import open_device
from ovphysx.engine import Engine
from ovphysx.model.model import Model
from ovphysx.model.structure.sources import with_source
from ovphysx.model.table import Column

_INSTANT = 1e-4  # s
# Bodies that are all in one place make a square of pairs, so a large scene is looked at in growing parts.
_FIRST_PART, _GROWTH = 256, 4
_CROWDED = 32  # overlaps for each body


class Touching(NamedTuple):
    colliders: Column  # [n, 2] rows of the description; the first is on a dynamic body, and a mesh may come again
    depths: Floats  # negative if they are only near
    sizes: Floats  # of the smaller collider, about its least half extent
    normals: Floats
    points: Floats  # [n, 4, 3], in the world; the deepest stands in for those that a pair lacks

    def take(self, rows: Column) -> "Touching":
        return Touching(*(column[rows] for column in self))


def touching_pairs(description: SceneDescription) -> Touching:
    """The deepest first. Stops short of the last bodies if the first are already one heap.

    Joints are taken out, so that the pairs that they hide from the solver are found too.
    """
    bodies = description.bodies.copy()
    bodies["velocity"], bodies["starts_asleep"] = 0, False
    bodies["animation"] = bodies["forces"] = -1
    loose = replace(description, articulations=(), joints=description.joints[:0], joint_rows=description.joint_rows[:0])
    model = with_source(Model(), replace(loose, bodies=bodies, gravity=np.zeros(3)), "", 1)

    count = _FIRST_PART
    while True:
        left_out = (np.arange(len(bodies)) >= count) & ~bodies["kinematic"]
        shapes = np.flatnonzero(~np.append(left_out, False)[model.shapes["body"]])
        found = _touching(model.keeping(~left_out, shapes))
        if count >= len(bodies) or (found.depths > 0).sum() > _CROWDED * count:
            return found._replace(colliders=shapes[found.colliders])
        count *= _GROWTH


def _touching(model: Model) -> Touching:
    """With one world and one thread there is one tile, so after a step its pairs are still at the start of scratch."""
    engine = Engine(model, open_device("cpu", 1), PhysXConfig(substeps=1))
    engine.step(_INSTANT, 1, wait=True)
    download = engine.storage.download
    count = download("world_step")["pair_count"][0]
    pair, manifold = download("pair")[:count], download("manifold")[:count]
    gaps = np.where(np.arange(4) < manifold["count"][:, None], manifold["gaps"], np.inf)
    depths, slots = -gaps.min(axis=1), np.where(np.isfinite(gaps), np.arange(4), gaps.argmin(axis=1)[:, None])
    points = np.take_along_axis(manifold["points"], slots[:, :, None], axis=1)

    rows = np.argsort(-depths, kind="stable")[: np.isfinite(depths).sum()]
    shapes = np.column_stack([pair["shape_a"], pair["shape_b"]])[rows]
    sizes = download("surface")["size"][shapes].min(axis=1)
    return Touching(engine.layout.shape_order[shapes], depths[rows], sizes, manifold["normal"][rows], points[rows])
