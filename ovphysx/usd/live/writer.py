"""Puts the state of a simulation into a stage's session layer, and takes it out again."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pxr import Sdf, Usd

from ovphysx.description import Floats, SceneDescription
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import refuse_expired, stage_name, usd_errors
from ovphysx.usd.live.edits import EditListener
from ovphysx.usd.live.instances import echoes
from ovphysx.usd.live.overrides import Overrides
from ovphysx.usd.live.plan import WritingPlan


class StageWriter:
    """Writes any engine's state, given as plain arrays in the order and the units of the description."""

    def __init__(self, stage: Usd.Stage, description: SceneDescription) -> None:
        if not stage.GetSessionLayer():
            raise PhysXValueError(f"{stage_name(stage)}: has no session layer to write to")
        self._stage, self.description, self._overrides = stage, description, Overrides(stage)
        self._subject = f"{stage_name(stage)}: cannot be written to"
        # A list and not an attribute, so that the listener does not hold on to this object.
        self._writing = writing = list[bool]()
        self._listener = EditListener(stage, lambda: bool(writing))
        self._plan: WritingPlan | None = None
        self._spared: Collection[str] | None = None
        self._last: Floats | None = None
        # What was learned of edits to things that we had written, since `settle`:
        self._yielded: set[str] = set()
        self.erased: set[tuple[str, str]] = set()  # attributes that only lost our value, which is not an edit
        self.echoes: dict[str, set[str]] = {}  # for each part of the state, the instances that got our own value back

    @property
    def is_writing(self) -> bool:
        """Whether the change that the stage is announcing is ours."""
        return bool(self._writing)

    @property
    def has_written(self) -> bool:
        return bool(self._overrides)

    def write(
        self,
        poses: ArrayLike,
        velocities: ArrayLike,
        dof_positions: ArrayLike = (),
        dof_velocities: ArrayLike = (),
        spared: Collection[str] | None = None,
    ) -> None:
        """[bodies, 7] and [bodies, 6], and the degrees of freedom of all articulations in a row.

        `spared` is for a caller that has yet to take edits over: these prims, those whose written values were edited,
        and all below them are left as they are until `settle`.
        """
        refuse_expired(self._stage)
        bodies, dofs = len(self.description.bodies), sum(len(robot.dofs) for robot in self.description.articulations)
        state = np.hstack([_checked(poses, "poses", (bodies, 7)), _checked(velocities, "velocities", (bodies, 6))])
        joints = [
            _checked(dof_positions, "dof_positions", (dofs,)),
            _checked(dof_velocities, "dof_velocities", (dofs,)),
        ]
        if not (has_rotation := state[:, 3:7].any(axis=1)).all():
            raise PhysXValueError(f"the rotation of {self.description.bodies['path'][has_rotation.argmin()]} is zero")
        if self._plan is None or len(self._listener) or spared != self._spared:
            with self.lifted():
                if spared is None:
                    self.settle(self.description)
                self._plan = None
                with self._changing():
                    held = {*(spared or ()), *self._yielded}
                    self._plan = WritingPlan(self._stage, self.description, self._overrides, held)
            self._spared, self._last = spared, None
        changed = np.ones(bodies, bool) if self._last is None else np.asarray((state != self._last).any(axis=1))
        with self._changing(), Sdf.ChangeBlock():
            self._plan.write(state[:, :7], state[:, 7:], np.column_stack(joints), changed)
        self._last = state

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """The stage without our values. Afterwards they are back, except those that would hide a user's edit."""
        refuse_expired(self._stage)
        self._lift()
        try:
            yield
        finally:
            with self._changing():
                self._overrides.restore()

    def settle(self, description: SceneDescription) -> None:
        """Records that the edits so far have been applied to the simulation, and have led to this description."""
        self.description, self._plan = description, None
        self._yielded, self.erased, self.echoes = set(), set(), {}

    def revert(self) -> None:
        """Removes exactly what was written. The session layer's earlier opinions return, and its later ones stay."""
        if not self._stage:  # it has expired, and what was written with it
            return
        self._lift()
        with self._changing():
            self._overrides.remove()
        self._plan = None

    def _lift(self) -> None:
        count = len(self._listener)
        with self._changing():
            outdated = self._overrides.lift(self._listener.edits(count))
        self._listener.forget(count)
        if count or outdated:
            self._plan = None
        for override in outdated:
            value = override.authored_values(Usd.TimeCode(self._stage.GetStartTimeCode()))[0] if override.prim else None
            if override.was_erased and value == override.hidden[0]:
                self.erased.add((override.path, override.name))
                continue
            self.erased.discard((override.path, override.name))
            self._yielded.add(override.path)
            if echo := echoes(override, value):
                self.echoes.setdefault(echo[0], set()).update(f"{override.path}[{row}]" for row in echo[1].tolist())

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self._writing.append(True)
        try:
            with usd_errors(self._subject):
                yield
        finally:
            self._writing.pop()


def _checked(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(values, float)
    if array.shape != shape:
        raise PhysXValueError(f"{name} has shape {array.shape}, but the stage needs {shape}")
    if not np.isfinite(array).all():
        raise PhysXValueError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}")
    return array
