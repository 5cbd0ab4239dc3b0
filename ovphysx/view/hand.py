"""Selecting a body by a click, and pulling it with the pointer."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ovphysx import TensorType as T
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.model.table import Column
from ovphysx.view.shown import Shown

# Of the critically damped spring that pulls. It acts explicitly, so it must be slow beside the step.
_RADIANS_A_SECOND, _MOST_RADIANS_A_STEP = 20.0, 0.4


class _Grip(NamedTuple):
    place: int
    grabbed: Floats  # where it was first touched
    pointer: Floats


class Hand:
    def __init__(self, shown: Shown) -> None:
        self._shown = shown
        self.selected: int | None = None
        self._grip: _Grip | None = None
        self._held: tuple[Floats, Floats] | None = None  # a grip's `grabbed`, and the centre of mass at that time

    def reach_for(self, handle: Any, places: Column) -> None:
        handle.on_click(partial(self._click, places))
        handle.on_drag(partial(self._drag, places))

    def let_go(self) -> None:
        self._grip = None

    def pull(self, dt: float) -> None:
        """Adds a force for the next step, at the centre of mass."""
        shown, grip = self._shown, self._grip
        if grip is None or not dt or shown.engine.layout.kinematic[shown.rows[grip.place]]:
            return
        centre = poses.compose(shown.poses(), shown.read(T.RIGID_BODY_COM_POSE))[grip.place, :3]
        if self._held is None or self._held[0] is not grip.grabbed:
            self._held = grip.grabbed, centre
        offset = self._held[1] - grip.grabbed
        rate, velocity = min(_RADIANS_A_SECOND, _MOST_RADIANS_A_STEP / dt), shown.read(T.RIGID_BODY_VELOCITY)
        wanted = rate**2 * (grip.pointer + offset - centre) - 2 * rate * velocity[grip.place, :3]
        if np.isfinite(wanted).all():
            shown.physx.add_force_at_pos(shown.paths[grip.place], shown.read(T.RIGID_BODY_MASS)[grip.place] * wanted)

    def facts(self) -> list[str]:
        shown, place = self._shown, self.selected
        if place is None:
            return ["Click a body to select it. Drag it to pull it."]
        pose, velocity = shown.read(T.RIGID_BODY_POSE)[place], shown.read(T.RIGID_BODY_VELOCITY)[place]
        layout, row = shown.engine.layout, shown.rows[place]
        state = (
            "kinematic"
            if layout.kinematic[row]
            else "asleep"
            if shown.physx.is_sleeping(shown.paths[place])
            else "awake"
        )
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
            self._grip = _Grip(self.selected, np.array(event.start_position), pointer)
        else:
            self._grip = self._grip._replace(pointer=pointer) if self._grip and event.phase == "update" else None
