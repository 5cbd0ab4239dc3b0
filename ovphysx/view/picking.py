"""Selecting a body by a click, and pulling it with the pointer."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ovphysx import TensorType as T
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.model.table import Column
from ovphysx.view.shown import VisibleWorlds

# A critically damped spring pulls the body. It is integrated explicitly, so it must be slow compared with the step.
_FREQUENCY, _MAX_PHASE_PER_STEP = 20.0, 0.4  # rad/s and rad


class _Drag(NamedTuple):
    place: int
    grabbed: Floats  # where it was first touched
    pointer: Floats


class Picker:
    def __init__(self, shown: VisibleWorlds) -> None:
        self._shown = shown
        self.selected: int | None = None
        self._dragging: _Drag | None = None
        self._anchor: tuple[Floats, Floats] | None = None  # a drag's `grabbed`, and the centre of mass at that time

    def make_pickable(self, handle: Any, places: Column) -> None:
        handle.on_click(partial(self._click, places))
        handle.on_drag(partial(self._drag, places))

    def end_drag(self) -> None:
        self._dragging = None

    def pull(self, dt: float) -> None:
        """Adds a force for the next step, at the centre of mass."""
        shown, drag = self._shown, self._dragging
        if drag is None or not dt or shown.engine.layout.kinematic[shown.rows[drag.place]]:
            return
        centre = poses.compose(shown.poses(), shown.read(T.RIGID_BODY_COM_POSE))[drag.place, :3]
        if self._anchor is None or self._anchor[0] is not drag.grabbed:
            self._anchor = drag.grabbed, centre
        offset = self._anchor[1] - drag.grabbed
        rate, velocity = min(_FREQUENCY, _MAX_PHASE_PER_STEP / dt), shown.read(T.RIGID_BODY_VELOCITY)
        wanted = rate**2 * (drag.pointer + offset - centre) - 2 * rate * velocity[drag.place, :3]
        if np.isfinite(wanted).all():
            shown.physx.add_force_at_pos(shown.paths[drag.place], shown.read(T.RIGID_BODY_MASS)[drag.place] * wanted)

    def selection_text(self) -> list[str]:
        shown, place = self._shown, self.selected
        if place is None:
            return ["Click a body to select it. Drag it to pull it."]
        pose, velocity = shown.read(T.RIGID_BODY_POSE)[place], shown.read(T.RIGID_BODY_VELOCITY)[place]
        layout, row = shown.engine.layout, shown.rows[place]
        if layout.kinematic[row]:
            state = "kinematic"
        else:
            state = "asleep" if shown.physx.is_sleeping(shown.paths[place]) else "awake"
        vectors = {"Position": pose[:3], "Rotation, xyzw": pose[3:], "Velocity": velocity[:3], "Spin": velocity[3:]}
        return [
            shown.paths[place],
            f"World {layout.worlds[row]}, {state}, mass {shown.read(T.RIGID_BODY_MASS)[place]:.4g}",
            *(f"{name}: {', '.join(f'{value:z.3f}' for value in values)}" for name, values in vectors.items()),
        ]

    async def _click(self, places: Column, event: Any) -> None:
        self.selected = int(places[event.instance_index])

    async def _drag(self, places: Column, event: Any) -> None:
        pointer = np.array(event.end_position)
        if event.phase == "start":
            self.selected = int(places[event.instance_index])
            self._dragging = _Drag(self.selected, np.array(event.start_position), pointer)
        elif event.phase == "update" and (drag := self._dragging):
            self._dragging = drag._replace(pointer=pointer)
        else:
            self.end_drag()
