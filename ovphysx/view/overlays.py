"""The lines that are drawn on top of the scene, and the scale and the values of forces."""

import math
import time
from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np

from ovphysx.description import Floats
from ovphysx.rendering.pieces import EVERY_WORLD
from ovphysx.view import lines
from ovphysx.view.display import Display
from ovphysx.view.lines import Lines
from ovphysx.view.page import Text
from ovphysx.view.shown import VisibleWorlds

_FORCES, _TENDONS = "Contact forces", "Tendons"
_KINDS: dict[str, tuple[Callable[[VisibleWorlds, float], Lines] | None, tuple[int, int, int]]] = {
    "Contacts": (lines.contacts, (220, 4, 4)),
    _FORCES: (None, (255, 70, 0)),
    "Centres of mass": (lines.centres_of_mass, (130, 0, 190)),
    "Joint axes": (lines.joint_axes, (0, 100, 10)),
    _TENDONS: (lines.tendons, (200, 0, 80)),
}
_SELECTION = (0, 90, 255)  # linear, as the others are
_THICKNESS = 2.5  # pixels
_NEARNESS = 0.4  # of their distance from the camera
_VALUES = 6  # of the greatest forces
_PEAK_SECONDS = 1.0  # in which the force that sets the scale fades


class Overlays:
    """Viser hides lines behind surfaces, so each browser gets them moved along its lines of sight, to its camera."""

    def __init__(self, server: Any, display: Display) -> None:
        self._server, self._display = server, display
        self._boxes = {name: server.gui.add_checkbox(name, name == _TENDONS) for name in _KINDS}
        self._legend = Text(server, "Scale of forces")
        self._values = [server.scene.add_label(f"/force_{number}", "", visible=False) for number in range(_VALUES)]
        self._ends, self._colors = np.zeros((0, 2, 3)), np.zeros((0, 2, 3), np.uint8)
        self._handles, self._lock = dict[int, Any](), Lock()  # a camera moves on the server's thread
        self._peak, self._peak_at = 0.0, 0.0

    def offer(self, shown: VisibleWorlds) -> None:
        mechanisms = np.flatnonzero(np.isin(shown.engine.layout.mechanisms.worlds, shown.worlds))
        self._boxes[_TENDONS].visible = any(lines.has_tendons(shown, row) for row in mechanisms.tolist())

    def draw(self, shown: VisibleWorlds, body_size: float, reach: float, selection: Lines | None) -> None:
        """The greatest force is drawn at most `reach` long."""
        found = [(self._arrows(shown, reach), _KINDS[_FORCES][1]), (selection, _SELECTION)]
        found += [
            (of(shown, body_size), color) for name, (of, color) in _KINDS.items() if of and self._boxes[name].value
        ]
        parts = [(self._in_picture(*own), color) for own, color in found if own]
        with self._lock:
            self._ends = np.concatenate([np.zeros((0, 2, 3)), *(ends for ends, _ in parts)])
            self._colors = np.concatenate(
                [self._colors[:0], *(np.full(ends.shape, color, np.uint8) for ends, color in parts)]
            )
        clients = self._server.get_clients()
        for client in clients.values():
            self._send(client)
        self._handles = {number: handle for number, handle in self._handles.items() if number in clients}

    def _in_picture(self, points: Floats, worlds: Any) -> Floats:
        """Of the worlds that are drawn."""
        points = points + self._display.grid.offsets[worlds, None] + self._display.shift
        return np.asarray(
            points[np.isin(worlds, [*self._display.worlds, EVERY_WORLD]) & np.isfinite(points).all(axis=(1, 2))]
        )

    def _send(self, client: Any) -> None:
        with self._lock:
            if client.client_id not in self._handles:
                self._handles[client.client_id] = client.scene.add_line_segments(
                    "/overlays",
                    np.zeros((1, 2, 3)),
                    np.zeros((1, 2, 3), np.uint8),
                    thickness=_THICKNESS,
                    thickness_units="screen",
                )
                client.camera.on_update(self._look_again)
            handle, eye = self._handles[client.client_id], client.camera.position
            with client.atomic():
                if len(self._ends):
                    handle.points, handle.colors = (
                        (eye + _NEARNESS * (self._ends - eye)).astype(np.float32),
                        self._colors,
                    )
                handle.visible = bool(len(self._ends))

    async def _look_again(self, camera: Any) -> None:
        self._send(camera.client)

    def _arrows(self, shown: VisibleWorlds, reach: float) -> Lines | None:
        self._legend.folder.visible = is_on = self._boxes[_FORCES].value
        arrows, values = None, list[tuple[float, Floats]]()
        if is_on:
            forces = lines.contact_forces(shown)
            is_drawn = np.isin(forces.worlds, self._display.worlds) & np.isfinite(np.hstack(forces[:2])).all(axis=1)
            forces = lines.Forces(*(each[is_drawn] for each in forces))
            sizes, now = np.linalg.norm(forces.vectors, axis=1), time.monotonic()
            self._peak = max(sizes.max(initial=0), self._peak * math.exp((self._peak_at - now) / _PEAK_SECONDS))
            self._peak_at, most = now, _rounded_up(self._peak)
            arrows, greatest = lines.arrows(forces, reach / most), np.argsort(-sizes)[:_VALUES]
            tips = self._in_picture(arrows.ends[5 * greatest], forces.worlds[greatest])[:, 1]
            values = list(zip(sizes[greatest].tolist(), tips, strict=False))
            scale = f"An arrow of {reach:.2g} {shown.length} is {most:g} {shown.force}"
            self._legend.show([scale] if len(sizes) else ["No contact carried a force in the last step"])
        for label, (size, tip) in zip(self._values, values, strict=False):
            label.text, label.position, label.visible = f"{float(f'{size:.3g}'):g} {shown.force}", tip, True
        for label in self._values[len(values) :]:
            label.visible = False
        return arrows


def _rounded_up(force: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(max(force, 1e-9)))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= force)
