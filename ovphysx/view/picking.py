"""Selecting a body by a click, and dragging it with the pointer."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ovphysx import TensorType as T
from ovphysx.description import Floats
from ovphysx.model.table import Column
from ovphysx.view.dragging import Handle
from ovphysx.view.shown import VisibleWorlds


class _Drag(NamedTuple):
    place: int
    grabbed: Floats  # where it was first touched
    pointer: Floats


class Picker:
    def __init__(self, shown: VisibleWorlds) -> None:
        self._shown, self._has_hit = shown, False
        self.selected: int | None = None
        self._dragging: _Drag | None = None
        self._held: tuple[Floats, Handle, Floats] | None = None  # a drag's `grabbed`, and the centre of mass then

    @property
    def is_dragging(self) -> bool:
        return self._dragging is not None

    def make_pickable(self, handle: Any, places: Column) -> None:
        handle.on_click(partial(self._click, places))
        handle.on_drag(partial(self._drag, places))

    def end_drag(self) -> None:
        self._dragging = None

    def click_anywhere(self) -> None:
        """It comes after the click on a body, if there was one."""
        self.selected, self._has_hit = self.selected if self._has_hit else None, False

    def pull(self, dt: float) -> None:
        """For a next step of `dt` seconds. With 0, the body is placed at once."""
        if (drag := self._dragging) is None:
            return
        if self._held is None or self._held[0] is not drag.grabbed:
            handle = Handle(self._shown, drag.place)
            self._held = drag.grabbed, handle, handle.centre()
        _, handle, start = self._held
        goal = start + drag.pointer - drag.grabbed
        handle.pull(goal, dt) if dt else handle.place(goal)

    def selection_text(self) -> list[str]:
        shown, place = self._shown, self.selected
        if place is None:
            return ["Click a body to select it. Drag it to move it."]
        pose, velocity = shown.read(T.RIGID_BODY_POSE)[place], shown.read(T.RIGID_BODY_VELOCITY)[place]
        layout, row, robot = shown.engine.layout, shown.rows[place], shown.robot_of(place)
        if layout.kinematic[row]:
            state = "kinematic"
        else:
            state = "asleep" if shown.physx.is_sleeping(shown.paths[place]) else "awake"
        vectors = {
            f"Position ({shown.length})": pose[:3],
            "Rotation (xyzw)": pose[3:],
            f"Velocity ({shown.length}/s)": velocity[:3],
            "Spin (rad/s)": velocity[3:],
        }
        return [
            shown.paths[place],
            *([] if robot is None else [f"A link of the robot {layout.robots.paths[robot]}"]),
            f"World {layout.worlds[row]}, {state}, mass {shown.read(T.RIGID_BODY_MASS)[place]:.4g} {shown.mass}",
            *(f"{name}: {', '.join(f'{value:z.3f}' for value in values)}" for name, values in vectors.items()),
        ]

    async def _click(self, places: Column, event: Any) -> None:
        self.selected, self._has_hit = int(places[event.instance_index]), True

    async def _drag(self, places: Column, event: Any) -> None:
        pointer = np.array(event.end_position)
        if event.phase == "start":
            self.selected = int(places[event.instance_index])
            self._dragging = _Drag(self.selected, np.array(event.start_position), pointer)
        elif event.phase == "update" and (drag := self._dragging):
            self._dragging = drag._replace(pointer=pointer)
        else:
            self.end_drag()
