"""Plays a recording, which needs no physics."""

from typing import Any

import numpy as np

from ovphysx.model.poses import IDENTITY
from ovphysx.usd.visuals import Visuals
from ovphysx.view.canvas import Canvas, Piece
from ovphysx.view.page import FRAME_SECONDS, Page, Text
from ovphysx.view.playback import Playback


class Replay:
    def __init__(self, stage: Any, host: str, port: int) -> None:
        self._visuals = visuals = Visuals(stage)
        self._length = max(visuals.end - visuals.start, 0) / visuals.codes_per_second
        self.page = Page(host, port)
        server, first = self.page.server, visuals.poses(visuals.start)
        self._playback = Playback(server, paused=True)
        self._playback.folder.visible = True
        with self._playback.folder:
            self._clock = server.gui.add_slider("Seconds", 0.0, max(self._length, 1e-3), 1e-3, 0.0, marks=())
        Text(server, "Warnings", is_open=False).show(visuals.warnings or ["None"])
        pieces = [
            Piece(shape.skin, shape.color, row, IDENTITY, row) if moves else Piece(shape.skin, shape.color, -1, pose)
            for row, (shape, moves, pose) in enumerate(zip(visuals.shapes, visuals.may_move(), first, strict=True))
        ]
        self._canvas, self._seconds, self._drawn = Canvas(server, pieces, first), 0.0, 0.0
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
                self._canvas.move(self._visuals.poses(self._visuals.start + seconds * self._visuals.codes_per_second))
            self._drawn, self._clock.value = seconds, float(np.round(seconds, 3))

    async def _seek(self, event: Any) -> None:
        if event.client is not None:
            self._seconds = float(event.target.value)
