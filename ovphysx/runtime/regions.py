"""The subtrees of a stage that some edits concern, and their rows in its description."""

from typing import Any

import numpy as np

from ovphysx.description import SceneDescription, Table
from ovphysx.model import paths
from ovphysx.model.revision.submodel import Region
from ovphysx.model.table import Column, Lookup
from ovphysx.usd.diagnostics import refuse_expired
from ovphysx.usd.live.edits import Edits

_FAR_REACHING = {"Material", "PhysicsScene", "PhysicsCollisionGroup"}
_MOST_ROOTS = 1 / 8  # of the stage's colliders and bodies: with more, describing it whole is as quick


def edited_roots(stage: Any, description: SceneDescription, edits: Edits) -> list[str]:
    """Return disjoint subtrees that hold all edits and can be loaded alone, or none if the whole stage is needed."""
    refuse_expired(stage)
    if edits.is_broad:
        return []
    roots = set()
    for path, name in edits.properties:
        prim = stage.GetPrimAtPath(path)
        if not (prim and prim.GetAttribute(name)) or prim.GetTypeName() in _FAR_REACHING or prim.IsInPrototype():
            return []
        roots.add(next((each for each in paths.lineage(path) if each not in description.dependent_prims), "/"))
    if "/" in roots or len(roots) > max(1, _MOST_ROOTS * (len(description.bodies) + len(description.colliders))):
        return []
    tops = [root for root in roots if roots.isdisjoint(paths.lineage(root.rpartition("/")[0]))]
    return sorted(tops, key=lambda path: path.split("/"))


class RegionFinder:
    """An index into the descriptions of one stage. It is valid for as long as they keep their rows."""

    def __init__(self) -> None:
        self._bodies, self._colliders, self._joints = (Lookup(paths.names_in) for _ in range(3))
        self._robots: dict[int, int] | None = None  # by the row of link 0

    def region(self, description: SceneDescription, roots: list[str]) -> Region:
        """Return the rows below `roots`, root by root."""
        numbers = {root: number for number, root in enumerate(roots)}

        def rows_below(lookup: Lookup, table: Table) -> Column:
            names = table["path"]
            rows = lookup.find(names, lambda rows: paths.owners(names[rows], numbers) >= 0, map(paths.names_in, roots))
            return rows[np.argsort(paths.owners(names[rows], numbers), kind="stable")]

        if self._robots is None:
            self._robots = {int(robot.links[0]): number for number, robot in enumerate(description.articulations)}
        bodies = rows_below(self._bodies, description.bodies)
        robots = np.array([self._robots[row] for row in bodies.tolist() if row in self._robots], int)
        colliders, joints = (
            rows_below(self._colliders, description.colliders),
            rows_below(self._joints, description.joints),
        )
        return Region(bodies, colliders, robots, joints, is_whole=False)
