"""Trajectories and schedules that a manager plays before each physics step. Each arena has a clock of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ovphysx import TensorType as T
from ovphysx import arguments
from ovphysx.description import Floats
from ovphysx.lab.arenas import Arenas, Array
from ovphysx.lab.articulations import Articulation, Joints
from ovphysx.lab.asset import Asset
from ovphysx.lab.deformables.cfg import Nodes
from ovphysx.lab.deformables.object import DeformableObject
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.tensors.types import DEFORMABLE_SPECS

Keyframes = Sequence[tuple[float, Mapping[str, float]]]

_IRRESISTIBLE = 1e6  # an armature, in kg or kg m², against which no load of a robot's size changes a speed
_ROUNDING = 1e-6  # of a step
_OF_SHAPES = ("static_friction", "dynamic_friction", "restitution")
_OF_DEFORMABLES = {spec.member: kind for kind, spec in DEFORMABLE_SPECS.items() if spec.member}
_MOST = {"restitution": 1.0, "poissons_ratio": 0.499}


class Control:
    """`claims` are what it alone may set."""

    def __init__(self, arenas: Arenas, claims: set[str]) -> None:
        self.claims, self._xp = claims, arenas.xp
        self.times: Array = arenas.xp.zeros(arenas.count)  # seconds since each arena's reset

    def restart(self, mask: Array) -> None:
        self.times *= ~mask

    def apply(self, dt: float, mask: Array) -> None:
        """Prepares a step of the masked arenas."""
        raise NotImplementedError


class _Trajectory(Control):
    """Linear between its frames. It stays at the last."""

    def __init__(self, arenas: Arenas, claims: set[str], frames: Any, shape: tuple[int, ...], fps: float) -> None:
        super().__init__(arenas, claims)
        values = np.array(foreign.to_host(arenas.array(frames, "the trajectory")), np.float32)
        values = values[None] if values.ndim == 1 + len(shape) else values
        if values.shape[2:] != shape or len(values) not in (1, arenas.count) or not values.shape[1]:
            one = ", ".join(map(str, ("T", *shape)))
            raise PhysXValueError(
                f"the trajectory has shape {np.shape(frames)}, but must have [{one}] or [{arenas.count}, {one}]"
            )
        if not np.isfinite(values).all():
            raise PhysXValueError("the trajectory must be finite")
        self._frames, self._fps = arenas.floats(values), fps
        self._rows = self._xp.arange(arenas.count) % len(values)

    def _at(self, times: Array) -> Array:
        last = self._frames.shape[1] - 1
        place = self._xp.minimum(times * self._fps, last)
        frame = place.astype(np.int64)
        before, after = (self._frames[self._rows, self._xp.minimum(frame + i, last)] for i in (0, 1))
        return before + (place - frame).astype(np.float32).reshape(-1, *(before.ndim - 1) * (1,)) * (after - before)


class JointTrajectory(_Trajectory):
    """The joints are given speeds and not positions, so that what they touch is pushed and rubbed as it should be."""

    def __init__(self, arenas: Arenas, robot: Articulation, positions: Any, joints: Joints, fps: float) -> None:
        self._robot, self._joints = robot, robot.get_joint_ids(joints)
        claims = {f"the joint {robot.joint_names[joint]} of {robot.uid}" for joint in self._joints}
        super().__init__(arenas, claims, positions, (len(self._joints),), fps)

    def apply(self, dt: float, mask: Array) -> None:
        robot, joints, starts = self._robot, self._joints, mask & (self.times == 0)
        robot._set_joints(T.ARTICULATION_DOF_ARMATURE, _IRRESISTIBLE, joints, starts, "armature")
        robot.set_qpos(self._at(self.times), joints, starts)
        goal = self._at(self.times + dt)
        robot.set_qvel((goal - robot.get_qpos(joints)) / np.float32(dt), joints, mask)
        robot.set_qpos_target(goal, joints, mask)


class NodalTrajectory(_Trajectory):
    def __init__(self, arenas: Arenas, deformable: DeformableObject, nodes: Nodes, offsets: Any, fps: float) -> None:
        self._deformable, self._nodes = deformable, deformable.get_node_ids(nodes)
        claims = {f"node {node} of {deformable.uid}" for node in self._nodes}
        super().__init__(arenas, claims, offsets, (len(self._nodes), 3), fps)
        self._origins = self._xp.zeros((arenas.count, len(self._nodes), 3), np.float32)

    def apply(self, dt: float, mask: Array) -> None:
        now = self._deformable.get_nodal_pos()[:, self._deformable._columns(self._nodes)]
        self._origins[...] = self._xp.where((self.times == 0)[:, None, None], now, self._origins)
        self._deformable.set_nodal_targets(self._origins + self._at(self.times + dt), self._nodes, mask)


class _Schedule(Control):
    """Each keyframe's values hold until the next. A value that it leaves out stays."""

    def __init__(self, arenas: Arenas, owners: Sequence[str], keyframes: Keyframes, known: Sequence[str]) -> None:
        times, self._names, values = _checked(keyframes, known)
        super().__init__(arenas, {f"the {name} of {owner}" for name in self._names for owner in owners})
        self._starts, self._values = self._xp.asarray(times), arenas.floats(values)
        self._passed = self._xp.zeros(arenas.count, np.int64)  # keyframes

    def restart(self, mask: Array) -> None:
        super().restart(mask)
        self._passed *= ~mask

    def _due(self, dt: float, mask: Array) -> tuple[dict[str, Array], Array]:
        """Each arena's values, and a mask of those in which they have just changed."""
        now = self._xp.searchsorted(self._starts, self.times + _ROUNDING * dt)
        changed = mask & (now > self._passed)
        self._passed[...] = self._xp.where(mask, now, self._passed)
        return dict(zip(self._names, self._values[now - 1].T, strict=True)), changed


class ShapeSchedule(_Schedule):
    def __init__(self, arenas: Arenas, bodies: Asset, keyframes: Keyframes) -> None:
        super().__init__(arenas, bodies._paths, keyframes, _OF_SHAPES)
        self._bodies = bodies

    def apply(self, dt: float, mask: Array) -> None:
        (values, changed), kind = self._due(dt, mask), T.RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION
        materials = self._bodies._get(kind)
        for name, value in values.items():
            materials[..., _OF_SHAPES.index(name)] = value[:, None, None]
        self._bodies._write(kind, materials, changed)


class DeformableSchedule(_Schedule):
    def __init__(self, arenas: Arenas, deformables: Sequence[DeformableObject], keyframes: Keyframes) -> None:
        super().__init__(arenas, [each.uid for each in deformables], keyframes, list(_OF_DEFORMABLES))
        self._deformables = deformables

    def apply(self, dt: float, mask: Array) -> None:
        values, changed = self._due(dt, mask)
        for deformable in self._deformables:
            for name, value in values.items():
                deformable._set(_OF_DEFORMABLES[name], value, changed, name)


def _checked(keyframes: Keyframes, known: Sequence[str]) -> tuple[Floats, list[str], Floats]:
    if not isinstance(keyframes, Sequence) or not all(
        isinstance(each, Sequence) and len(each) == 2 and isinstance(each[1], Mapping) for each in keyframes
    ):
        raise PhysXTypeError(f"keyframes must be a list of (seconds, dict of values), not {keyframes!r}")
    times = np.array([arguments.number(time, "a keyframe's time") for time, _ in keyframes])
    if not len(times) or times[0] != 0 or (np.diff(times) <= 0).any():
        raise PhysXValueError(f"the times of keyframes must start at 0 and rise, not {times.tolist()}")
    present, rows = dict(keyframes[0][1]), []
    for time, values in keyframes:
        for name, value in values.items():
            arguments.choice(name, "a keyframe's value", known)
            arguments.numbers(value, f"{name} at {time} s", least=0, most=_MOST.get(name, np.inf))
            if name not in present:
                raise PhysXValueError(f"the first keyframe must give {name} too, since a reset returns to it")
        present |= values
        rows.append(list(present.values()))
    return times, list(present), np.array(rows, float)


class Controls:
    """All those of one manager."""

    def __init__(self) -> None:
        self._all: list[Control] = []
        self._arenas: Arenas | None = None
        self._is_subscribed = False

    def add(self, control: Control) -> None:
        for other in self._all:
            if twice := control.claims & other.claims:
                raise PhysXValueError(f"{min(twice)} has a trajectory or a schedule already")
        self._all.append(control)
        if self._arenas:
            self.follow(self._arenas)

    def follow(self, arenas: Arenas) -> None:
        """Arenas that are built anew take the callbacks of the old ones over."""
        self._arenas = arenas
        if self._all and not self._is_subscribed:
            arenas.physx.subscribe_step(self._apply, pre_step=True)
            self._is_subscribed = True

    def restart(self, mask: Array) -> None:
        for control in self._all:
            control.restart(mask)

    def _apply(self, dt: float) -> None:
        assert self._arenas
        with self._arenas.active():
            xp, chosen = self._arenas.xp, self._arenas.internals.stepped_worlds()
            mask = xp.ones(self._arenas.count, bool) if chosen is None else xp.asarray(chosen).astype(bool)
            for control in self._all if dt else ():
                control.apply(dt, mask)
                control.times += dt * mask
