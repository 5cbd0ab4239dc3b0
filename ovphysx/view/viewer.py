"""A page that follows a simulation. Browser events arrive on the server's thread, and are queued for the scene's."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import count
from threading import Lock
from typing import Any, Self

import numpy as np

from ovphysx import PhysX, PhysXError, WorldStatus, arguments
from ovphysx.physx import internals
from ovphysx.rendering.pieces import EVERY_WORLD, bounds, typical_size
from ovphysx.runtime.stepping import Subscription
from ovphysx.tensors.errors import PhysXIndexError, PhysXTypeError, first_few, warn
from ovphysx.tensors.foreign import to_host
from ovphysx.view.display import Display
from ovphysx.view.inspector import Inspector
from ovphysx.view.lines import box_around
from ovphysx.view.markers import Gizmo, Markers
from ovphysx.view.overlays import Overlays
from ovphysx.view.page import DEFAULT_PORT, FRAME_SECONDS, LOOPBACK, Page, Text, WarningList
from ovphysx.view.picking import Picker
from ovphysx.view.playback import POLL_SECONDS, Keyframes, Playback
from ovphysx.view.shown import VisibleWorlds

DEFAULT_WORLDS = 64
_FLAGS = {
    WorldStatus.BAD_INPUT: "skipped an impossible value",
    WorldStatus.OVERFLOW: "missed a step for lack of memory",
    WorldStatus.NON_FINITE: "not finite, and frozen",
}


class Viewer:
    """Serves a `PhysX` or a prepared `SimulationManager` at `url`, and redraws it as the program steps it.

    `worlds` are the indices to show, by default the first 64. Worlds that lie in one place are drawn on a grid,
    `spacing` apart. If `port` is taken, the next free one is used, and 0 takes any. `paused` is for `pace`, as is
    `on_reset`, which the Reset button calls in place of resetting all worlds.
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
        on_reset: Callable[[], object] | None = None,
    ) -> None:
        self._scene, self._is_closed = scene, False
        if not isinstance(getattr(scene, "physx", scene), PhysX):
            raise PhysXTypeError(f"scene must be a PhysX or a SimulationManager, not {scene!r}")
        self._worlds = np.array(
            range(DEFAULT_WORLDS) if worlds is None else arguments.world_list(worlds, self._physx.world_count)
        )
        self._spacing = None if spacing is None else arguments.length(arguments.number(spacing, "spacing"), "spacing")
        paused, shown = arguments.flag(paused, "paused"), VisibleWorlds(self._physx, self._worlds, self._spacing)
        self._on_reset, self._reset_at = None if on_reset is None else arguments.callback(on_reset, "on_reset"), 0.0
        self._page = Page(host, port)
        self._requests, self._drawn_at, self._names = deque[Callable[[], None]](), -math.inf, count()
        self._subscription: Subscription | None = None
        self._subscription_lock = Lock()  # both threads replace the subscription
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
                self._reset()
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

    def _marker_placement(self, world: int | None) -> tuple[Any, str, Any]:
        self._refuse_if_closed()
        worlds = self._shown.worlds
        if world is not None and arguments.count(world, "world") not in worlds:
            raise PhysXIndexError(f"world {world} is not among those that are shown")
        node = self._display.node_of(int(next(iter(worlds), EVERY_WORLD) if world is None else world))
        return self._page.server.scene, f"{node}/mark_{next(self._names)}", internals(self._physx).launcher

    def _add_panels(self, paused: bool) -> None:
        server = self._page.server
        self._status, self._playback = Text(server, "Scene"), Playback(server, paused)
        self._keyframes = Keyframes(server.gui, self._requests.append, self._restart)
        with server.gui.add_folder("Show"):
            self._display = Display(self._page)
            self._as_colliders = server.gui.add_checkbox("Colliders", False)
            self._overlays = Overlays(server, self._display)
        self._selection = Text(server, "Selected body")
        self._inspector = Inspector(server, self._scene, self._requests.append)
        self._warnings = WarningList(server)
        server.scene.on_click()(self._click_anywhere)

    async def _click_anywhere(self, _: Any) -> None:
        self._picker.click_anywhere()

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
        if dt:
            self._inspector.sample(self._seconds)
            self._picker.pull(dt)

    @property
    def _seconds(self) -> float:
        """Since the last Reset. A restored state may turn the scene's clock back to before that."""
        self._reset_at = min(self._reset_at, self._physx.simulation_time)
        return self._physx.simulation_time - self._reset_at

    def _reset(self) -> None:
        if self._on_reset:
            self._on_reset()
        else:
            self._physx.reset_worlds(np.ones(self._physx.world_count, bool))
        self._restart()

    def _restart(self) -> None:
        self._reset_at = self._physx.simulation_time
        self._display.restart()

    def _refresh(self, at_once: bool = False) -> None:
        if internals(self._physx).engine() is not self._shown.engine:
            self._show(VisibleWorlds(self._physx, self._worlds, self._spacing))
            self._update_subscription()
        if self._picker.is_dragging and self._playback.paused:
            self._requests.append(partial(self._picker.pull, 0.0))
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
        self._warnings.show(shown.looks.warnings)
        self._overlays.offer(shown)
        self._keyframes.offer(shown)
        self._show_pieces()

    def _show_pieces(self) -> None:
        shown, self._shows_colliders = self._shown, self._as_colliders.value
        self._pieces, self._structure = shown.pieces(self._shows_colliders), shown.engine.structure
        self._display.show(self._pieces, poses := shown.poses(), shown.grid, self._picker.make_pickable)
        self._body_size = typical_size(self._pieces) or shown.grid.first_width
        links = set(shown.links_of(shown.robots[0]).tolist()) if len(shown.robots) else ()
        robot = [piece for piece in self._pieces if piece.parent in links]
        self._reach = float(np.ptp(bounds(robot, poses), axis=0).max()) if robot else 2 * self._body_size

    def _draw(self) -> None:
        shown, display, place = self._shown, self._display, self._picker.selected
        if self._shows_colliders != self._as_colliders.value or self._structure is not shown.engine.structure:
            self._show_pieces()
        if place is not None and shown.owners[place] not in (*display.worlds, EVERY_WORLD):
            place = self._picker.selected = None
        poses, mark = shown.poses(), None
        self._inspector.attend(shown, display.worlds, place, 4 * self._body_size)
        if place is not None:
            mark = box_around([it for it in self._pieces if it.parent == place], poses[place], shown.owners[place])
        selected = None if place is None else shown.assembly_of(place).tolist()
        with self._page.server.atomic():
            display.move(poses, shown.looks.nodes.skins(), shown.scales(), selected, self._followed(place))
        self._overlays.draw(shown, self._body_size, self._reach, mark)
        self._show_status()
        self._selection.show(self._picker.selection_text())
        self._inspector.draw(self._seconds)
        self._drawn_at = time.monotonic()

    def _followed(self, place: int | None) -> int | None:
        """The root of the selected robot, or else the selected body, or else a free robot in a world that is alone."""
        shown, joints = self._shown, self._inspector.joints
        if self._picker.is_dragging:  # the pointer would run ahead of it
            return None
        if place is not None:
            return place if (robot := shown.robot_of(place)) is None else int(shown.links_of(robot)[0])
        is_free = joints and not joints.is_fixed_base and len(self._display.worlds) == 1
        return int(shown.links_of(joints.robot)[0]) if joints and is_free else None

    def _show_status(self) -> None:
        physx, status = self._physx, to_host(self._physx.world_status())
        flagged = {text: np.flatnonzero(status & flag).tolist() for flag, text in _FLAGS.items()}
        self._display.label({world: text for text, worlds in flagged.items() for world in worlds})
        state = self._playback.state if self._playback.folder.visible else "Stepped by its program"
        self._status.show(
            [
                f"{state}: {self._seconds:.3f} s",
                f"Worlds: {len(self._display.worlds)} of {physx.world_count}",
                *self._warnings.count,
            ],
            [
                f"World{'s' * (len(worlds) > 1)} {first_few(worlds)}: {text}"
                for text, worlds in flagged.items()
                if worlds
            ],
        )
