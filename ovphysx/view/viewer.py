"""A page that follows a simulation. Browser events arrive on the server's thread, and are queued for the scene's."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from threading import Lock
from typing import Any, Self

import numpy as np

from ovphysx import PhysX, PhysXError, arguments
from ovphysx.description import Floats
from ovphysx.physx import internals
from ovphysx.runtime.stepping import Subscription
from ovphysx.tensors.errors import PhysXIndexError, PhysXTypeError, warn
from ovphysx.view.canvas import Canvas
from ovphysx.view.looks import EVERY_WORLD
from ovphysx.view.markers import Gizmo, Markers
from ovphysx.view.overlays import Overlays
from ovphysx.view.page import DEFAULT_PORT, FRAME_SECONDS, LOOPBACK, Page, Text
from ovphysx.view.picking import Picker
from ovphysx.view.pieces import typical_size
from ovphysx.view.playback import POLL_SECONDS, Playback
from ovphysx.view.shown import VisibleWorlds
from ovphysx.view.sliders import Sliders

DEFAULT_WORLDS = 64


class Viewer:
    """Serves a `PhysX` or a prepared `SimulationManager` at `url`, and redraws it as the program steps it.

    `worlds` are the indices to show, by default the first 64. Worlds that lie in one place are drawn on a grid,
    `spacing` apart. If `port` is taken, the next free one is used, and 0 takes any. `paused` is for `pace`.
    """

    def __init__(
        self,
        scene: Any,
        *,
        worlds: Iterable[int] | None = None,
        spacing: float | None = None,
        host: str = LOOPBACK,
        port: int = DEFAULT_PORT,
        paused: bool = False,
    ) -> None:
        self._scene, self._is_closed = scene, False
        if not isinstance(getattr(scene, "physx", scene), PhysX):
            raise PhysXTypeError(f"scene must be a PhysX or a SimulationManager, not {scene!r}")
        self._worlds = np.array(
            range(DEFAULT_WORLDS) if worlds is None else arguments.world_list(worlds, self._physx.world_count)
        )
        self._spacing = None if spacing is None else arguments.length(arguments.number(spacing, "spacing"), "spacing")
        paused, shown = arguments.flag(paused, "paused"), VisibleWorlds(self._physx, self._worlds, self._spacing)
        self._page = Page(host, port)
        self._requests, self._drawn_at, self._names = deque[Callable[[], None]](), -math.inf, count()
        self._subscription: Subscription | None = None
        self._subscription_lock = Lock()  # both threads replace the subscription
        self._canvas: Canvas | None = None
        self._sliders: Sliders | None = None
        try:
            self._add_panels(paused)
            self._show(shown)
            self._draw()
        except BaseException:  # nobody else could close it
            self._page.close()
            raise
        self._page.server.on_client_connect(self._count_browsers)
        self._page.server.on_client_disconnect(self._count_browsers)

    @property
    def url(self) -> str:
        """The address to open in a browser."""
        return self._page.url

    @property
    def is_watched(self) -> bool:
        """Whether a browser is connected."""
        return not self._is_closed and self._page.is_watched

    def update(self) -> None:
        """Apply the browser's requests and redraw. Stepping does both by itself, 30 times a second."""
        self._refuse_if_closed()
        if self.is_watched:
            self._refresh(at_once=True)

    def pace(self, dt: float) -> None:
        """Call before a step of `dt` seconds to obey the playback buttons: it returns when that step is due.

        Reset puts all worlds back as they were loaded. With no browser connected, it returns at once.
        """
        self._refuse_if_closed()
        dt, self._playback.folder.visible = arguments.step_size(dt), True
        while self.is_watched:
            if self._playback.takes_reset():
                self._physx.reset_worlds(np.ones(self._physx.world_count, bool))
            self._refresh()
            if self._playback.takes_step(dt):
                return
            time.sleep(FRAME_SECONDS if self._playback.paused else POLL_SECONDS)

    def add_markers(
        self, positions: Any, *, radius: float = 0.02, color: Any = (1, 0, 0), world: int | None = None
    ) -> Markers:
        """Draw spheres at [N, 3] `positions`, in `world` or else the first one shown. `color` is RGB from 0 to 1."""
        size = arguments.length(arguments.number(radius, "radius"), "radius")
        return Markers(*self._marker_placement(world), positions, size, color)

    def add_gizmo(self, pose: Any, *, size: float = 0.3, world: int | None = None) -> Gizmo:
        """Draw a handle at a [7] `pose`, which the user can move and rotate. Its arrows are `size` long."""
        return Gizmo(*self._marker_placement(world), pose, arguments.length(arguments.number(size, "size"), "size"))

    def close(self) -> None:
        """Stop serving. The scene is left as it is. Safe to call twice."""
        if not self._is_closed:
            self._is_closed = True
            self._page.close()
            self._update_subscription()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _physx(self) -> PhysX:
        physx: PhysX = getattr(self._scene, "physx", self._scene)
        return physx

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise PhysXError("this Viewer was closed")

    def _marker_placement(self, world: int | None) -> tuple[Any, str, Any, Floats]:
        self._refuse_if_closed()
        worlds = self._shown.worlds
        if world is not None and arguments.count(world, "world") not in worlds:
            raise PhysXIndexError(f"world {world} is not among those that are shown")
        first = worlds[0] if len(worlds) else EVERY_WORLD
        shift = self._shown.offsets[first if world is None else world]
        return self._page.server.scene, f"/marks/{next(self._names)}", internals(self._physx).launcher, shift

    def _add_panels(self, paused: bool) -> None:
        server = self._page.server
        self._status = Text(server, "Scene")
        self._playback = Playback(server, paused)
        with server.gui.add_folder("Show"):
            self._as_colliders = server.gui.add_checkbox("Colliders", False)
            self._overlays = Overlays(server)
        self._selection = Text(server, "Selected body")
        self._joints = server.gui.add_folder("Joints")
        self._warnings = Text(server, "Warnings", is_open=False)

    async def _count_browsers(self, _: Any) -> None:
        self._picker.end_drag()
        self._update_subscription()

    def _update_subscription(self) -> None:
        """Subscribe only while a browser is connected, since a callback makes a scene take its steps one by one."""
        # `subscribe_step` would refuse the server's thread while the scene is stepping.
        with self._subscription_lock:
            physx = self._shown.physx
            with suppress(PhysXError):  # a manager may be destroyed, or in the middle of `prepare`
                physx = self._physx
            old = self._subscription
            self._subscription = internals(physx).subscribe_last(self._after_step) if self.is_watched else None
            if old:
                old.unsubscribe()

    def _after_step(self, dt: float) -> None:
        self._refresh()
        self._picker.pull(dt)

    def _refresh(self, at_once: bool = False) -> None:
        if internals(self._physx).engine() is not self._shown.engine:
            self._show(VisibleWorlds(self._physx, self._worlds, self._spacing))
            self._update_subscription()
        while self._requests:
            try:
                self._requests.popleft()()
            except PhysXError as error:  # a mistake in a browser must not end a long run
                warn(f"the viewer could not do what its user asked: {error}")
        if at_once or time.monotonic() - self._drawn_at >= FRAME_SECONDS:
            self._draw()

    def _show(self, shown: VisibleWorlds) -> None:
        self._requests.clear()
        self._shown, self._picker = shown, Picker(shown)
        self._warnings.show(shown.looks.warnings or ["None"])
        canvas = self._rebuild_canvas()
        self._page.frame(shown.up_axis, canvas.centre, canvas.radius)
        self._show_sliders(int(shown.robots[0]) if len(shown.robots) else None)

    def _rebuild_canvas(self) -> Canvas:
        old, self._shows_colliders = self._canvas, self._as_colliders.value
        pieces = self._shown.pieces(self._shows_colliders)
        self._canvas = Canvas(self._page.server, pieces, self._shown.poses(), self._picker.make_pickable)
        self._body_size = typical_size(pieces) or self._canvas.radius
        if old:
            old.remove()
        return self._canvas

    def _show_sliders(self, robot: int | None) -> None:
        if self._sliders:
            self._sliders.remove()
        self._sliders, self._joints.visible = None, robot is not None
        if robot is not None:
            with self._joints:
                self._sliders = Sliders(
                    self._page.server.gui, self._shown, robot, 4 * self._body_size, self._requests.append
                )

    def _draw(self) -> None:
        shown, physx, canvas = self._shown, self._physx, self._canvas
        if canvas is None or self._shows_colliders != self._as_colliders.value:
            canvas = self._rebuild_canvas()
        robot = None if self._picker.selected is None else shown.robot_of(self._picker.selected)
        if robot is not None and self._sliders and robot != self._sliders.robot:
            self._show_sliders(robot)
        with self._page.server.atomic():
            canvas.move(shown.poses(), shown.looks.deformed_skins())
            self._overlays.draw(shown, self._body_size)
        self._status.show(
            [f"Time: {physx.simulation_time:.3f} s", f"Worlds: {len(shown.worlds)} of {physx.world_count}"]
        )
        self._selection.show(self._picker.selection_text())
        if self._sliders:
            self._sliders.follow()
        self._drawn_at = time.monotonic()
