"""Plays a recording, which needs no physics."""

from typing import Any

import numpy as np

from ovphysx.description import SceneDescription
from ovphysx.view.canvas import Canvas
from ovphysx.view.page import FRAME_SECONDS, Page, Text
from ovphysx.view.playback import Playback
from ovphysx.view.recorded_looks import RecordedLooks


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
                self._canvas.move(self._looks.poses(seconds))
            self._drawn, self._clock.value = seconds, float(np.round(seconds, 3))

    async def _seek(self, event: Any) -> None:
        if event.client is not None:
            self._seconds = float(event.target.value)
