"""What a loaded stage shows, sorted into the shapes of its bodies and its scenery."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from ovphysx import PhysXError
from ovphysx.model import paths, poses
from ovphysx.runtime.internals import SceneInternals
from ovphysx.runtime.stages import Source
from ovphysx.usd.colors import Color, collider_colors
from ovphysx.usd.visuals import Visuals
from ovphysx.view.pieces import STATIC, Piece


class StageLooks:
    """If the stage's file has changed since it was loaded, it shows nothing. Paths are those in the stage."""

    def __init__(self, scene: SceneInternals, source: Source) -> None:
        description = source.description
        self.warnings = list(description.warnings)
        self._colliders = list(set(paths.prims_of(description.colliders["path"])))
        self.on_bodies: dict[str, list[Piece]] = defaultdict(list)
        self.scenery: list[tuple[str, Piece]] = []  # each with its prim
        self.visible_colliders: set[str] = set()  # of those that are static
        self._visuals: Visuals | None = None
        try:
            self._visuals = visuals = Visuals(scene.open_stage(source))
        except PhysXError as error:
            self.warnings.append(f"Only colliders are drawn: {error}")
            return
        self.warnings += visuals.warnings
        prims = [str(shape.instancer.GetPath()) if shape.instancer else shape.path for shape in visuals.shapes]
        colliders = paths.owners(np.array(prims, object), {path: row for row, path in enumerate(self._colliders)})
        bodies, places = visuals.carriers(set(description.bodies["path"])), visuals.poses(visuals.start)
        for shape, prim, body, collider, pose in zip(visuals.shapes, prims, bodies, colliders, places, strict=True):
            if body:
                on_body = poses.relative(visuals.pose_of(body), pose)
                self.on_bodies[body].append(Piece(shape.skin, shape.color, 0, on_body))
            elif shape.is_physical and collider >= 0:
                self.visible_colliders.add(self._colliders[collider])
            elif not (shape.is_physical and shape.instancer):
                self.scenery.append((prim, Piece(shape.skin, shape.color, STATIC, pose)))

    @cached_property
    def colors(self) -> dict[str, Color | None]:
        """By the prims of colliders."""
        if not self._visuals:
            return {}
        return dict(zip(self._colliders, collider_colors(self._visuals.stage, self._colliders), strict=True))
