"""The page that plays a recording."""

from typing import Any

import numpy as np

from ovphysx.view.display import Display
from ovphysx.view.page import FRAME_SECONDS, Page, Text, WarningList
from ovphysx.view.playback import Playback
from ovphysx.view.recordings import Recording, frame_at


class Replay:
    def __init__(self, recording: Recording, host: str, port: int) -> None:
        self._recording, self.page = recording, Page(host, port)
        server, self._frame, self._drawn, self._selected = self.page.server, 0, -1, list[int]()
        self._status, self._playback = Text(server, "Recording"), Playback(server, paused=True)
        self._playback.folder.visible = True
        with self._playback.folder:
            self._clock = server.gui.add_slider("Seconds", 0.0, max(recording.times[-1], 1e-3), 1e-3, 0.0, marks=())
        with server.gui.add_folder("Show"):
            self._display = Display(self.page)
        self._warnings = WarningList(server)
        self._warnings.show(recording.warnings)
        self._poses, self._skins = recording.poses(0), recording.skins(0)
        self._display.show(recording.pieces, self._poses, recording.grid, self._make_pickable)
        self._clock.on_update(self._seek)
        self.advance()

    def advance(self) -> None:
        """Draws the next frame if it is due. After the last comes the first."""
        times, recording = self._recording.times, self._recording
        if self._playback.takes_reset():
            self._frame = 0
            self._display.restart()
        for _ in range(1 if self._playback.is_unlimited else len(times)):
            following = (self._frame + 1) % len(times)
            if not self._playback.takes_step(
                float(times[following] - times[self._frame]) if following else FRAME_SECONDS
            ):
                break
            self._frame = following
        seconds = float(times[frame := self._frame])
        if frame != self._drawn:
            self._poses, self._skins = recording.poses(seconds), recording.skins(seconds)
            self._drawn, self._clock.value = frame, float(np.round(seconds, 3))
        with self.page.server.atomic():
            self._display.move(self._poses, self._skins, None, self._selected, next(iter(self._selected), None))
        self._status.show(
            [
                f"{self._playback.state}: {seconds:.3f} s",
                f"Frame {frame} of 0 to {len(times) - 1}",
                *self._warnings.count,
            ]
        )

    def _make_pickable(self, handle: Any, parents: Any) -> None:
        async def select(event: Any) -> None:
            self._selected = [int(parents[event.instance_index])]

        handle.on_click(select)

    async def _seek(self, event: Any) -> None:
        if event.client is not None:
            self._frame = frame_at(self._recording.times, float(event.target.value))
