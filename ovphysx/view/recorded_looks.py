"""The pieces that a recording is drawn from, and their poses at any time."""

from itertools import accumulate, compress
from typing import Any

import numpy as np

from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry.poses import IDENTITY
from ovphysx.model import paths
from ovphysx.usd.visuals import Visuals
from ovphysx.view.pieces import STATIC, Piece, are_covered


class _Revealed(Visuals):
    """The shapes of just these prims, whether they are visible or not."""

    def __init__(self, stage: Any, prims: set[str]) -> None:
        self._ways = {above for prim in prims for above in accumulate(prim.split("/"), "{}/{}".format)}
        super().__init__(stage)

    def is_shown(self, prim: Any, in_prototype: bool) -> bool:
        return in_prototype or str(prim.GetPath()) in self._ways


class RecordedLooks:
    """As in a simulation, colliders stand in for a body that shows nothing, and for what no scenery covers."""

    def __init__(self, stage: Any, description: SceneDescription) -> None:
        self.visuals = Visuals(stage)
        self._sources = self.visuals, _Revealed(stage, _unseen_colliders(self.visuals, description))
        self.warnings = [line for source in self._sources for line in source.warnings]
        shapes = [each for source in self._sources for each in zip(source.shapes, source.may_move(), strict=True)]
        pieces = [
            Piece(shape.skin, shape.color, *((row, IDENTITY, row) if moves else (STATIC, pose, 0)))
            for row, ((shape, moves), pose) in enumerate(zip(shapes, self.poses(0), strict=True))
        ]
        shown, revealed = pieces[: len(self.visuals.shapes)], pieces[len(self.visuals.shapes) :]
        still = [piece for piece in revealed if piece.carrier == STATIC]
        scenery = [piece for piece, shape in zip(shown, self.visuals.shapes, strict=True) if not shape.is_physical]
        covered = are_covered(still, [piece for piece in scenery if piece.carrier == STATIC])
        self.pieces = [*shown, *(piece for piece in revealed if piece.carrier != STATIC), *compress(still, ~covered)]

    def poses(self, seconds: float) -> Floats:
        """Those of the pieces' carriers."""
        time = self.visuals.start + seconds * self.visuals.codes_per_second
        return np.vstack([source.poses(time) for source in self._sources if source.shapes] or [np.zeros((0, 7))])


def _unseen_colliders(visuals: Visuals, description: SceneDescription) -> set[str]:
    """The prims of those that are not visible, and on no body or in no point instancer that shows something."""
    bodies, colliders = paths.prims_of(description.bodies["path"]), paths.prims_of(description.colliders["path"])
    seen = {str(shape.instancer.GetPath()) if shape.instancer else shape.path for shape in visuals.shapes}
    seen.update(filter(None, visuals.carriers(set(bodies))))
    owners = np.append(bodies, "")[description.colliders["body"]]
    return {prim for prim, owner in zip(colliders, owners, strict=True) if prim not in seen and owner not in seen}
