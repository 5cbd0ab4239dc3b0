"""The state and the controls of alike worlds as vectors, with rotations in their tangent space."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx.engine import Engine
from ovphysx.geometry import poses
from ovphysx.model.table import Column
from ovphysx.tensors import foreign
from ovphysx.tensors.binding import TensorBinding
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import AxisKind, BodyFlag, Dynamics
from ovphysx.tensors.types import TensorType

Floats = NDArray[np.float64]
_T = TensorType
_POSE_NAMES, _TWIST_NAMES = ("x", "y", "z", "rx", "ry", "rz"), ("vx", "vy", "vz", "wx", "wy", "wz")


class Block:
    """Some columns of one tensor, with a row for each chosen world. Its values are [worlds, columns] on the host."""

    def __init__(self, engine: Engine, kind: TensorType, rows: Column, names: list[str], columns: Any = None) -> None:
        self.names, self._engine = names, engine
        self._binding = TensorBinding(engine, engine.layout, rows, kind)
        self._columns = slice(None) if columns is None else columns

    def read(self) -> Floats:
        return self._whole()[:, self._columns].astype(np.float64)

    def move(self, column: int, amounts: Floats) -> None:
        """Move each world by its amount along one coordinate."""
        whole, change = self._whole(), np.zeros((len(amounts), len(self.names)))
        change[:, column] = amounts
        whole[:, self._columns] = self._plus(whole[:, self._columns].astype(np.float64), change)
        self._binding.write(whole)

    def minus(self, values: Floats, others: Floats) -> Floats:
        """[worlds, names]: the move that leads from `others` to `values`."""
        return values - others

    def magnitude(self, column: int) -> Floats:
        """Of the float32 that a move along this coordinate is rounded to."""
        return np.abs(self._whole()[:, self._columns][:, column]).astype(np.float64)

    def _plus(self, values: Floats, change: Floats) -> Floats:
        return values + change

    def _whole(self) -> NDArray[np.float32]:
        return foreign.to_host(self._binding)


class Poses(Block):
    """A rotation is perturbed about the world's axes, q' = exp(r) q, so that its rate is the angular velocity."""

    def __init__(self, engine: Engine, kind: TensorType, rows: Column, names: list[str], bodies: Column) -> None:
        super().__init__(engine, kind, rows, names)
        self._bodies = bodies

    def read(self) -> Floats:
        """From the kernels' own state, which is not rounded to a float32 about a far origin."""
        state = self._engine.storage.download("state", self._bodies)
        return np.column_stack([state["position"].astype(np.float64) + state["residual"], state["rotation"]])

    def minus(self, values: Floats, others: Floats) -> Floats:
        turn = poses.rotation_vector(poses.multiply(values[:, 3:], poses.conjugate(others[:, 3:])))
        return np.column_stack([values[:, :3] - others[:, :3], turn])

    def _plus(self, values: Floats, change: Floats) -> Floats:
        return np.column_stack(
            [values[:, :3] + change[:, :3], poses.multiply(poses.turns_by(change[:, 3:]), values[:, 3:])]
        )


class JointPositions(Block):
    """A ball joint is perturbed about its child's axes, q' = q exp(r), in which its velocity is given."""

    def __init__(self, engine: Engine, rows: Column, names: list[str], balls: list[int]) -> None:
        super().__init__(engine, _T.ARTICULATION_DOF_POSITION, rows, names)
        self._balls = [slice(first, first + 3) for first in balls]

    def minus(self, values: Floats, others: Floats) -> Floats:
        change = values - others
        for ball in self._balls:
            turn = poses.multiply(poses.conjugate(poses.turns_by(others[:, ball])), poses.turns_by(values[:, ball]))
            change[:, ball] = poses.rotation_vector(turn)
        return change

    def _plus(self, values: Floats, change: Floats) -> Floats:
        moved = values + change
        for ball in self._balls:
            if change[:, ball].any():
                moved[:, ball] = poses.rotation_vector(
                    poses.multiply(poses.turns_by(values[:, ball]), poses.turns_by(change[:, ball]))
                )
        return moved


class ActuatorControls(Block):
    """A control at the end of its range is moved only inwards, which makes its difference one-sided."""

    def __init__(self, engine: Engine, rows: Column, names: list[str]) -> None:
        super().__init__(engine, _T.ACTUATOR_CONTROL, rows, names)
        self._ranges = TensorBinding(engine, engine.layout, rows, _T.ACTUATOR_CONTROL_RANGE)

    def _plus(self, values: Floats, change: Floats) -> Floats:
        low, high = np.moveaxis(foreign.to_host(self._ranges), -1, 0)
        moved: Floats = np.clip(values + change, np.minimum(low, values), np.maximum(high, values))
        return moved


class Coordinates(NamedTuple):
    positions: list[Block]
    velocities: list[Block]
    activations: list[Block]
    controls: list[Block]


def coordinates_of(engine: Engine, worlds: Column, control: TensorType | None) -> Coordinates:
    """The names are those of the first world."""
    found, layout = Coordinates([], [], [], []), engine.layout
    robots, mechanisms = layout.robots, layout.mechanisms
    if len(soft := layout.deformables.paths[np.isin(layout.deformables.worlds, worlds)]):
        raise PhysXValueError(f"{soft[0]}: a world with a deformable cannot be linearized")
    balls = [tuple(tree.axes["dof"][tree.axes["kind"] == AxisKind.BALL].tolist()) for tree, _ in robots.topologies]
    for rows in _by_world(np.arange(len(robots.worlds)), robots.worlds, worlds, "articulations"):
        path, outline = robots.paths[rows[0]], robots.outlines[robots.outline_index[rows[0]]]
        outlines, topologies = robots.outline_index[rows].tolist(), robots.topology_index[rows].tolist()
        kinds = [
            (robots.outlines[each].dof_names, robots.outlines[each].is_fixed_base, balls[topology])
            for each, topology in zip(outlines, topologies, strict=True)
        ]
        _require_alike(kinds, worlds, "joints")
        if not outline.is_fixed_base:
            names = _named(path, _POSE_NAMES)
            found.positions.append(Poses(engine, _T.ARTICULATION_ROOT_POSE, rows, names, robots.links[rows, 0]))
            found.velocities.append(Block(engine, _T.ARTICULATION_ROOT_VELOCITY, rows, _named(path, _TWIST_NAMES)))
        if dofs := _named(path, outline.dof_names):
            found.positions.append(JointPositions(engine, rows, [f"{dof}.position" for dof in dofs], list(kinds[0][2])))
            found.velocities.append(Block(engine, _T.ARTICULATION_DOF_VELOCITY, rows, [f"{d}.velocity" for d in dofs]))
            if control is not None and control is not _T.ACTUATOR_CONTROL:
                found.controls.append(Block(engine, control, rows, dofs))

    free = np.flatnonzero(layout.flags & (BodyFlag.LINK | BodyFlag.KINEMATIC) == 0)
    for rows in _by_world(free, layout.worlds[free], worlds, "free bodies"):
        path = layout.paths[rows[0]]
        found.positions.append(Poses(engine, _T.RIGID_BODY_POSE, rows, _named(path, _POSE_NAMES), rows))
        found.velocities.append(Block(engine, _T.RIGID_BODY_VELOCITY, rows, _named(path, _TWIST_NAMES)))

    actuated = np.flatnonzero(np.diff(mechanisms.first["actuator"]))
    for rows in _by_world(actuated, mechanisms.worlds[actuated], worlds, "files with actuators"):
        actuators = [mechanisms.outlines[index].actuator_names for index in mechanisms.type_index[rows]]
        lagging = _with_activations(engine, rows, len(actuators[0]))
        _require_alike(list(zip(actuators, lagging, strict=True)), worlds, "actuators")
        names = _named(mechanisms.paths[rows[0]], actuators[0])
        if columns := list(lagging[0]):
            named = [f"{names[column]}.activation" for column in columns]
            found.activations.append(Block(engine, _T.ACTUATOR_ACTIVATION, rows, named, columns))
        if control is _T.ACTUATOR_CONTROL:
            found.controls.append(ActuatorControls(engine, rows, names))
    return found


def _with_activations(engine: Engine, mechanisms: Column, count: int) -> list[tuple[int, ...]]:
    """For each mechanism, those of its first `count` actuators that have dynamics."""
    storage = engine.storage
    firsts = storage.download("mechanism_type")["first_transmission"][storage.download("mechanism", mechanisms)["type"]]
    has_dynamics = storage.download("transmission")["dynamics"] != Dynamics.NONE
    return [tuple(np.flatnonzero(has_dynamics[first : first + count]).tolist()) for first in firsts]


def _by_world(rows: Column, owners: Column, worlds: Column, what: str) -> Column:
    """[items, worlds]: the rows that each world owns. `owners` rises."""
    first, end = (np.searchsorted(owners, worlds, side) for side in ("left", "right"))
    _require_alike((end - first).tolist(), worlds, f"number of {what}")
    return np.asarray(rows[first + np.arange(end[0] - first[0])[:, None]])


def _require_alike(kinds: list[Any], worlds: Column, what: str) -> None:
    for world, kind in zip(worlds, kinds, strict=True):
        if kind != kinds[0]:
            raise PhysXValueError(
                f"linearize needs alike worlds, but {worlds[0]} and {world} differ in their {what}: "
                "call it with the worlds of each kind"
            )


def _named(path: str, names: tuple[str, ...]) -> list[str]:
    return [f"{path}.{name}" for name in names]
