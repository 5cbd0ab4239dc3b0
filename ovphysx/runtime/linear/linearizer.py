"""Central differences of a step, taken in a copy of the scene so that the scene itself never changes."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.engine import Engine
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.table import Column
from ovphysx.runtime.core import Core
from ovphysx.runtime.linear.coordinates import Block, Coordinates, Floats, coordinates_of
from ovphysx.runtime.snapshots import Snapshots
from ovphysx.runtime.states.state import State
from ovphysx.tensors.errors import PhysXValueError, first_few
from ovphysx.tensors.flags import Feature, WorldStatus
from ovphysx.tensors.guard import Guard
from ovphysx.tensors.types import TensorType

_CONTROLS = (
    TensorType.ARTICULATION_DOF_ACTUATION_FORCE,
    TensorType.ARTICULATION_DOF_POSITION_TARGET,
    TensorType.ARTICULATION_DOF_VELOCITY_TARGET,
    TensorType.ACTUATOR_CONTROL,
)
_VELOCITY_STEP = 10  # times epsilon: rounding is coarser in velocities, and the dynamics are nearly linear in them
_LEAST_RELATIVE_STEP = 2**-21  # four float32 roundings of the value that is moved
_ROUNDING = 2**-19  # what float32 leaves uncertain after a step, relative to the greatest speed or to 1
_INPUT_SCALES = (1e-3, 1e3)  # how far the step of a control or an activation may be adapted


@dataclass(frozen=True, eq=False)
class Linearization:
    """What `PhysX.linearize` returns: near the present state and control, `dx_next = A @ dx + B @ du` in each world.

    The state has all positions, then all velocities in the same order, then the activations of actuators.
    """

    __module__ = "ovphysx"

    A: NDArray[np.float64]
    """[W, X, X] on the host: the next state by the state."""
    B: NDArray[np.float64]
    """[W, X, U] on the host: the next state by the control."""
    state_names: list[str]
    """[X], with the prim paths of the first of the worlds."""
    control_names: list[str]
    """[U], likewise."""


class Linearizer:
    def __init__(self, core: Core) -> None:
        self._core = core
        # Kept, since MPC asks in every step. An edit of the stage gives the engine a new layout.
        self._copies: WeakKeyDictionary[Engine, tuple[Layout, Core]] = WeakKeyDictionary()

    def linearize(
        self,
        dt: float,
        control: TensorType | None = TensorType.ARTICULATION_DOF_ACTUATION_FORCE,
        *,
        worlds: Any = None,
        steps: int = 1,
        epsilon: float = 1e-3,
    ) -> Linearization:
        """Return each world's Jacobians of its state after `steps` steps of `dt`, by its present state and control.

        `control` is `ARTICULATION_DOF_ACTUATION_FORCE`, `_POSITION_TARGET` or `_VELOCITY_TARGET`, `ACTUATOR_CONTROL`,
        or None. `worlds`, indices or a bool mask, must be alike in their bodies and joints. Central differences move
        positions by `epsilon` and velocities by ten times that. The scene does not change, and no callback runs.
        """
        core, seconds = self._core, arguments.step_size(dt)
        if not seconds:
            raise PhysXValueError("linearize needs a step size dt above 0")
        kind = None if control is None else arguments.member(control, "control", TensorType)
        if kind is not None and kind not in _CONTROLS:
            raise PhysXValueError(
                f"control must be None or one of {', '.join(c.name for c in _CONTROLS)}, not {kind.name}"
            )
        steps = arguments.count(steps, "steps", least=1)
        arguments.positive(epsilon, "epsilon")
        with core.launcher.active():
            snapshots = Snapshots(core)
            state = snapshots.capture_state()
            chosen = state.worlds if worlds is None else snapshots.each_once(worlds)
            if not len(chosen):
                raise PhysXValueError("worlds names no world")
            is_frozen = core.ensure_engine().storage.download("status")[chosen] & WorldStatus.NON_FINITE != 0
            if is_frozen.any():
                frozen = first_few(chosen[is_frozen].tolist())
                raise PhysXValueError(
                    f"cannot linearize world {frozen}, which is frozen: reset it, or give other worlds"
                )
            copy = self._copy()
            coordinates = coordinates_of(copy.ensure_engine(), chosen, kind)
            if not coordinates.positions:
                raise PhysXValueError("there is nothing to linearize: these worlds have no dynamic bodies")
            if kind is TensorType.ACTUATOR_CONTROL and not coordinates.controls:
                raise PhysXValueError("control is ACTUATOR_CONTROL, but these worlds have no actuators")
            return _Differences(copy, state, coordinates, chosen, seconds, steps).jacobians(float(epsilon))

    def _copy(self) -> Core:
        core, engine = self._core, self._core.ensure_engine()
        if engine not in self._copies or self._copies[engine][0] is not engine.layout:
            self._copies.clear()
            copy = Core(core.config, core.launcher, Guard())
            copy.replace("linearize", core.current_model())
            self._copies[engine] = engine.layout, copy
        copy = self._copies[engine][1]
        copy.ensure_engine().switch(Feature.SINGLE_ISLAND, core.single_island)
        return copy


class _Differences:
    """All worlds take each perturbation at once."""

    def __init__(self, copy: Core, state: State, found: Coordinates, worlds: Column, dt: float, steps: int) -> None:
        self._snapshots, self._engine, self._start = Snapshots(copy), copy.ensure_engine(), state
        self._found, self._states = found, [*found.positions, *found.velocities, *found.activations]
        self._dt, self._steps = dt, steps
        self._mask = None if len(worlds) == len(state.worlds) else np.isin(state.worlds, worlds)

    def jacobians(self, epsilon: float) -> Linearization:
        found, fast = self._found, _VELOCITY_STEP * epsilon
        columns = [self._column(block, at, epsilon) for block, at in _each(found.positions)]
        columns += [self._column(block, at, fast) for block, at in _each(found.velocities)]
        columns += [self._input_column(block, at, fast) for block, at in _each(found.activations + found.controls)]
        both, size = np.stack(columns, axis=2), len(_each(self._states))
        names = ([block.names[at] for block, at in _each(blocks)] for blocks in (self._states, found.controls))
        return Linearization(both[:, :, :size].copy(), both[:, :, size:].copy(), *names)

    def _input_column(self, block: Block, at: int, change: float) -> Floats:
        """A unit of control may barely move a trunk and yet fling a finger. So a trial finds the step that suits.

        A longer step only serves to average out rounding. If it changes more than that, it has crossed a kink, as when
        it pulls a joint off its limit, and the trial stands.
        """
        trial = self._column(block, at, change)
        scale = np.maximum(1 / np.maximum(np.abs(trial).max(axis=1), 1 / _INPUT_SCALES[1]), _INPUT_SCALES[0])
        adapted = self._column(block, at, change * scale)
        speed = np.abs(np.hstack([each.read() for each in self._found.velocities])).max(axis=1, initial=1)
        is_linear = np.abs(adapted - trial).max(axis=1) * change <= _ROUNDING * speed
        return np.where((is_linear | (scale < 1))[:, None], adapted, trial)

    def _column(self, block: Block, at: int, step: Floats | float) -> Floats:
        """[worlds, X]. It divides by the move that was made, which rounding or a range may have changed."""
        starts, ends = [], []
        for sign in (1, -1):
            self._snapshots.restore_state(self._start)
            block.move(at, sign * np.maximum(step, _LEAST_RELATIVE_STEP * block.magnitude(at)))
            self._engine.accept_writes()
            starts.append(block.read())
            self._engine.step(self._dt, self._steps, True, self._mask)
            ends.append([each.read() for each in self._states])
        moved = block.minus(*starts)[:, at, None]
        change = np.hstack([each.minus(high, low) for each, high, low in zip(self._states, *ends, strict=True)])
        column: Floats = np.divide(change, moved, out=np.zeros_like(change), where=moved != 0)
        return column


def _each(blocks: list[Block]) -> list[tuple[Block, int]]:
    return [(block, at) for block in blocks for at in range(len(block.names))]
