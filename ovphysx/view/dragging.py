"""Brings a body to the pointer: by forces while the scene steps, and by placing it while it does not."""

import numpy as np

from ovphysx import TensorType as T
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.view.joints import Joints
from ovphysx.view.shown import VisibleWorlds

# A critically damped spring pulls the body. It is integrated explicitly, so it must be slow compared with the step.
_FREQUENCY, _MAX_PHASE_PER_STEP = 20.0, 0.4  # rad/s and rad
_TARGET_RATE, _MOST_LEAD = 8.0, 0.5  # of drives' targets: 1/s, and rad or m ahead of their joints
_DAMPING, _MOST_MOTION, _ITERATIONS = 0.05, 0.2, 8  # of the least squares: a share of the Jacobian, and rad or m
_SAG_RATE = 2.0  # 1/s, at which a target's lead counts as what its load needs, and not as motion that is still to come
_AT_LIMIT = 1e-3  # rad or m


class Handle:
    """A grabbed body. A link of a fixed robot moves by its joints, and any other body with all its assembly."""

    def __init__(self, shown: VisibleWorlds, place: int) -> None:
        self._shown, self._place, robot = shown, place, shown.robot_of(place)
        joints = None if robot is None else Joints(shown, robot)
        self._arm = joints if joints and joints.is_fixed_base else None
        self._sag: Floats | None = None
        kinematic = shown.engine.layout.kinematic[shown.rows]
        self._assembly = [] if kinematic[place] else shown.assembly_of(place).tolist()

    def centre(self) -> Floats:
        return np.asarray(poses.compose(self._shown.poses(), self._shown.read(T.RIGID_BODY_COM_POSE))[self._place, :3])

    def pull(self, goal: Floats, dt: float) -> None:
        """Adds forces for the next step."""
        shown, way, rate = self._shown, goal - self.centre(), min(_FREQUENCY, _MAX_PHASE_PER_STEP / dt)
        velocities, masses = shown.read(T.RIGID_BODY_VELOCITY)[:, :3], shown.read(T.RIGID_BODY_MASS)[self._assembly]
        if not (self._assembly and np.isfinite(way).all()):
            return
        if not (arm := self._arm):
            wanted = rate**2 * way - 2 * rate * np.average(velocities[self._assembly], 0, masses)
            for place, mass in zip(self._assembly, masses, strict=True):
                shown.physx.add_force_at_pos(shown.paths[place], mass * wanted)
        elif (jacobian := self._jacobian(arm)).any():
            # The force moves joints that are loose, and the targets those that drives hold.
            mobility = jacobian @ np.linalg.solve(arm.read(T.ARTICULATION_MASS_MATRIX), jacobian.T)
            wanted = rate**2 * way - 2 * rate * velocities[self._place]
            shown.physx.add_force_at_pos(shown.paths[self._place], _damped_inverse(mobility, _DAMPING) @ wanted)
            motion, now = _motion(arm, jacobian, way), arm.read()
            lead = arm.read(T.ARTICULATION_DOF_POSITION_TARGET) - now
            self._sag = lead if self._sag is None else self._sag + min(_SAG_RATE * dt, 1) * (lead - self._sag)
            targets = now + lead + min(_TARGET_RATE * dt, 1) * (motion + self._sag - lead)
            arm.aim(targets.clip(now - _MOST_LEAD, now + _MOST_LEAD), motion != 0)

    def place(self, goal: Floats) -> None:
        shown, way = self._shown, goal - self.centre()
        if not np.isfinite(way).all():
            return
        for _ in range(_ITERATIONS if self._arm else 0):
            assert self._arm
            motion = _motion(self._arm, self._jacobian(self._arm), goal - self.centre())
            self._arm.put(self._arm.read() + motion, motion != 0)
        roots = {shown.robot_of(place): place for place in self._assembly}
        for place in () if self._arm else self._assembly:
            if (robot := shown.robot_of(place)) is None:
                path, kinds = shown.paths[place], (T.RIGID_BODY_POSE, T.RIGID_BODY_VELOCITY)
            elif roots[robot] == place and not (joints := Joints(shown, robot)).is_fixed_base:
                path, kinds = joints.path, (T.ARTICULATION_ROOT_POSE, T.ARTICULATION_ROOT_VELOCITY)
            else:
                continue
            shown.write(kinds[0], path, shown.read(kinds[0], path) + np.pad(way, (0, 4)))
            shown.write(kinds[1], path, np.zeros(6))

    def _jacobian(self, arm: Joints) -> Floats:
        """[3, joints], of its centre of mass."""
        if not arm.names:
            return np.zeros((3, 0))
        rows, links = arm.read(T.ARTICULATION_JACOBIAN).reshape(-1, 6, len(arm.names)), self._shown.links_of(arm.robot)
        row = links.tolist().index(self._place) + len(rows) - len(links)  # a fixed base has none
        return np.asarray(rows[row, :3] * (row >= 0))


def _damped_inverse(matrix: Floats, damping: float) -> Floats:
    return np.linalg.inv(matrix + (damping * np.trace(matrix) or 1.0) * np.eye(len(matrix)))


def _motion(arm: Joints, jacobian: Floats, way: Floats) -> Floats:
    """Joints that would push into their limits are left out, and the others are solved again."""
    jacobian, room = jacobian @ arm.coupling, arm.read(T.ARTICULATION_DOF_LIMIT).T - arm.read()
    while True:
        motion = jacobian.T @ _damped_inverse(jacobian @ jacobian.T, _DAMPING**2) @ way
        if not (is_stuck := ((motion < 0) & (room[0] > -_AT_LIMIT)) | ((motion > 0) & (room[1] < _AT_LIMIT))).any():
            break
        jacobian = jacobian * ~is_stuck
    return np.asarray(motion * _MOST_MOTION / np.abs(motion).max(initial=_MOST_MOTION))
