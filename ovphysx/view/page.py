"""The server, and what every page has: a camera that frames the scene, and panels of plain text."""

import html
import socket
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.extras import require
from ovphysx.tensors.errors import PhysXValueError

LOOPBACK, DEFAULT_PORT = "127.0.0.1", 8080
FRAME_SECONDS = 1 / 30
_LAST = 1e15  # the order of a panel that stays below those that are added later
_LAST_PORT = 65535
_VIEWPOINTS = {"Z": (-0.9, -1.7, 1.0), "Y": (-0.9, 1.0, 1.7)}
_DISTANCE = 3.0  # in radii of what is framed
Later = Callable[[Callable[[], None]], None]  # queues a call for the thread that steps


class Page:
    def __init__(self, host: str, port: int) -> None:
        viser = require("viser", "view", "the viewer")
        with redirect_stdout(None):  # it prints a banner even when it is not verbose
            self.server: Any = viser.ViserServer(host, _usable_port(host, port), label="ovphysx", verbose=False)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server.get_port()}"
        # Sharing would relay the scene through somebody else's server.
        self.server.gui.configure_theme(show_logo=False, show_share_button=False)
        self.server.gui.main_panel.dock_right()

    @property
    def is_watched(self) -> bool:
        return bool(self.server.get_clients())

    def close(self) -> None:
        with redirect_stdout(None):
            self.server.stop()

    def start_at(self, up_axis: str, centre: Floats, radius: float, scene_radius: float) -> None:
        """Aim the initial camera of the browsers that connect from now on at a sphere."""
        camera, way = self.server.initial_camera, np.array(_VIEWPOINTS[up_axis])
        self.server.scene.set_up_direction(f"+{up_axis.lower()}")
        camera.look_at, camera.position = centre, centre + _DISTANCE * radius * way / np.linalg.norm(way)
        camera.up, camera.fov = np.eye(3)["XYZ".index(up_axis)], np.radians(50)
        camera.near, camera.far = radius / 100, scene_radius * 500

    def frame(self, centre: Floats, radius: float) -> None:
        """Fit a sphere into the view of each browser, from the side that it looks from."""
        for client in self.server.get_clients().values():
            camera = client.camera
            way = camera.position - camera.look_at
            with client.atomic():
                camera.position = centre + _DISTANCE * radius * way / (np.linalg.norm(way) or 1)
                camera.look_at, camera.near = centre, min(camera.near, radius / 100)


class Text:
    """A panel of lines. They are escaped, since names from a file must never be taken for markup."""

    def __init__(self, server: Any, title: str, is_open: bool = True, order: float | None = None) -> None:
        self.folder = server.gui.add_folder(title, order=order, expand_by_default=is_open)
        with self.folder:
            self._handle = server.gui.add_html("")

    def show(self, lines: Iterable[str], alarms: Iterable[str] = ()) -> None:
        styled = [(line, "") for line in lines] + [(line, "color: #d02020; font-weight: bold") for line in alarms]
        style = "padding: 0 0.8em 0.3em; font-size: 0.75em; overflow-wrap: anywhere"
        self._handle.content = "".join(f'<div style="{style}; {own}">{html.escape(line)}</div>' for line, own in styled)


class WarningList:
    def __init__(self, server: Any) -> None:
        self._text, self.count = Text(server, "Warnings", is_open=False, order=_LAST), list[str]()

    def show(self, lines: list[str]) -> None:
        """`count` becomes a line for the top of the page, if there are any."""
        self._text.folder.label = f"Warnings ({len(lines)})"
        self._text.show(lines or ["None"])
        self.count = [f"{len(lines)} warning{'s' * (len(lines) > 1)}, listed at the bottom"] if lines else []


def _usable_port(host: str, port: int) -> int:
    """Viser moves on from a port that is taken, but never returns if it cannot listen at all."""
    if arguments.count(port, "port") > _LAST_PORT:
        raise PhysXValueError(f"port must be at most {_LAST_PORT}, not {port}")
    if not isinstance(host, str) or not host:
        raise PhysXValueError(f"host must be a name or an address of this machine, not {host!r}")
    try:
        with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            return port or int(trial.getsockname()[1])
    except OSError as error:
        raise PhysXValueError(f"cannot listen on {host!r}: {error.strerror}") from None
