"""Plays a recording, which needs no physics: its meshes are drawn at their recorded poses."""

from itertools import compress
from typing import Any

import numpy as np

from ovphysx.deformables.drawing import Drawing
from ovphysx.deformables.tables import tables_of
from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry.poses import IDENTITY
from ovphysx.geometry.skins import Skin
from ovphysx.model import paths
from ovphysx.usd.visuals import RECORDED_DEFORMABLE, Visuals, own_color
from ovphysx.view.canvas import Canvas
from ovphysx.view.page import FRAME_SECONDS, Page, Text
from ovphysx.view.pieces import STATIC, Piece, are_covered
from ovphysx.view.playback import Playback


class _HiddenColliders(Visuals):
    """The shapes of just these prims, whether they are visible or not."""

    def __init__(self, stage: Any, prims: set[str]) -> None:
        self._shown = {above for prim in prims for above in paths.lineage(prim)}
        super().__init__(stage)

    def is_shown(self, prim: Any, in_prototype: bool) -> bool:
        return in_prototype or str(prim.GetPath()) in self._shown


class RecordedLooks:
    """As in a simulation, colliders stand in for a body that shows nothing, and for what no scenery covers."""

    def __init__(self, stage: Any, description: SceneDescription) -> None:
        self.visuals = Visuals(stage)
        self._sources = self.visuals, _HiddenColliders(stage, _unseen_colliders(self.visuals, description))
        self.warnings = [line for source in self._sources for line in source.warnings]
        shapes = [each for source in self._sources for each in zip(source.shapes, source.may_move(), strict=True)]
        pieces = [
            Piece(shape.skin, shape.color, *((row, IDENTITY, row) if moves else (STATIC, pose, 0)))
            for row, ((shape, moves), pose) in enumerate(zip(shapes, self.poses(0), strict=True))
        ]
        shown, revealed = pieces[: len(self.visuals.shapes)], pieces[len(self.visuals.shapes) :]
        still = [piece for piece in revealed if piece.parent == STATIC]
        scenery = [piece for piece, shape in zip(shown, self.visuals.shapes, strict=True) if not shape.is_physical]
        covered = are_covered(still, [piece for piece in scenery if piece.parent == STATIC])
        self.pieces = [*shown, *(piece for piece in revealed if piece.parent != STATIC), *compress(still, ~covered)]
        kinds, prims = {each.path: each.type for each in description.deformables}, self.visuals.recorded_deformables
        self._deformables = [
            (prim, Drawing(tables_of(kind).surface, kind.radius))
            for prim in prims
            if (kind := kinds.get(prim.GetCustomDataByKey(RECORDED_DEFORMABLE)))
        ]
        for (number, skin), (prim, _) in zip(self.skins(0).items(), self._deformables, strict=True):
            self.pieces.append(Piece(skin, own_color(prim), STATIC, IDENTITY, number, number))

    def skins(self, seconds: float) -> dict[int, Skin]:
        """Those of the deformables."""
        time = self.visuals.start + seconds * self.visuals.codes_per_second
        drawn = (drawing.skin(np.array(prim.GetAttribute("points").Get(time))) for prim, drawing in self._deformables)
        return dict(enumerate(drawn))

    def poses(self, seconds: float) -> Floats:
        """Those of the pieces' parents."""
        time = self.visuals.start + seconds * self.visuals.codes_per_second
        return np.vstack([source.poses(time) for source in self._sources if source.shapes] or [np.zeros((0, 7))])


def _unseen_colliders(visuals: Visuals, description: SceneDescription) -> set[str]:
    """The prims of those that are not visible, and on no body or in no point instancer that shows something."""
    bodies, colliders = paths.prims_of(description.bodies["path"]), paths.prims_of(description.colliders["path"])
    seen = {str(shape.instancer.GetPath()) if shape.instancer else shape.path for shape in visuals.shapes}
    seen.update(filter(None, visuals.carriers(set(bodies))), (each.path for each in description.deformables))
    owners = np.append(bodies, "")[description.colliders["body"]]
    return {prim for prim, owner in zip(colliders, owners, strict=True) if prim not in seen and owner not in seen}


class Replay:
    def __init__(self, stage: Any, description: SceneDescription, host: str, port: int) -> None:
        self._looks = looks = RecordedLooks(stage, description)
        visuals = looks.visuals
        self._length = max(visuals.end - visuals.start, 0) / visuals.codes_per_second
        self.page = Page(host, port)
        server = self.page.server
        self._playback = Playback(server, paused=True)
        self._playback.folder.visible = True
        with self._playback.folder:
            self._clock = server.gui.add_slider("Seconds", 0.0, max(self._length, 1e-3), 1e-3, 0.0, marks=())
        Text(server, "Warnings", is_open=False).show(looks.warnings or ["None"])
        self._canvas, self._seconds, self._drawn = Canvas(server, looks.pieces, looks.poses(0)), 0.0, 0.0
        self.page.frame(visuals.up_axis, self._canvas.centre, self._canvas.radius)
        self._clock.on_update(self._seek)

    def advance(self) -> None:
        """Draws the next frame if it is due. After the last comes the first."""
        if self._playback.takes_reset():
            self._seconds = 0.0
        while self._playback.takes_step(FRAME_SECONDS):
            self._seconds = 0.0 if self._seconds >= self._length else min(self._seconds + FRAME_SECONDS, self._length)
            if self._playback.is_unlimited:
                break
        if (seconds := self._seconds) != self._drawn:
            with self.page.server.atomic():
                self._canvas.move(self._looks.poses(seconds), self._looks.skins(seconds))
            self._drawn, self._clock.value = seconds, float(np.round(seconds, 3))

    async def _seek(self, event: Any) -> None:
        if event.client is not None:
            self._seconds = float(event.target.value)
