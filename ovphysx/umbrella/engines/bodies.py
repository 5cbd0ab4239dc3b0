"""Control of a backend's single bodies, picking, and their debug data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np

from ovphysx.geometry.poses import float3
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.umbrella.engines.backend import BodyState, Forces, Sleep
from ovphysx.umbrella.engines.driver import Driver
from ovphysx.umbrella.types import DebugData, Float3, ForceMode
from ovphysx.umbrella.types import DebugDataItemType as Item


class Bodies:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._scene, self._deferred = driver, driver.scene, driver.deferred
        # Only the methods that the backend can serve are wired up.
        self._forces, self._sleep = cast(Forces, driver.scene.backend), cast(Sleep, driver.scene.backend)

    def add_force_at_pos(self, stage_id: int, path: str, force: Float3, position: Float3, mode: ForceMode) -> None:
        with self._body(stage_id, path, to_push=True) as body:
            push = np.multiply(force, body.mass if mode in (ForceMode.VELOCITY_CHANGE, ForceMode.ACCELERATION) else 1.0)
            if mode in (ForceMode.FORCE, ForceMode.ACCELERATION):
                self._forces.add_force(path, float3(push), position)
            else:
                self._deferred.impulses.setdefault(path, []).append((push, position))

    def add_torque(self, stage_id: int, path: str, torque: Float3) -> None:
        with self._body(stage_id, path, to_push=True):
            self._forces.add_torque(path, torque)

    def wake_up(self, stage_id: int, path: str) -> None:
        with self._body(stage_id, path):
            self._sleep.wake_up(path)

    def put_to_sleep(self, stage_id: int, path: str) -> None:
        with self._body(stage_id, path):
            self._sleep.put_to_sleep(path)
            self._deferred.impulses.pop(path, None)

    def is_sleeping(self, stage_id: int, path: str) -> bool:
        with self._body(stage_id, path):
            return self._is_asleep(path)

    def handle_raycast(self, origin: Float3, direction: Float3, is_pressed: bool) -> None:
        with self._scene.lock():
            if self._scene.is_loaded:
                self._deferred.pick(origin, direction, is_pressed)

    def debug_data(self, path: str) -> DebugData:
        with self._scene.lock():
            if not (self._scene.is_loaded and (body := self._scene.backend.body(path))):
                return {}
            items = [
                ("Body type", Item.STRING, "Dynamic" if body.is_dynamic else "Kinematic", "What moves the body"),
                ("Position", Item.POINT, float3(body.position), "Of the prim, in the world"),
                ("Rotation", Item.QUATERNION, tuple(map(float, body.rotation)), "Of the prim, in the world"),
                ("Center of mass", Item.POINT, float3(body.center_of_mass), "In the world"),
                ("Linear velocity", Item.VECTOR, float3(body.linear_velocity), "Of the centre of mass"),
                ("Angular velocity", Item.VECTOR, float3(body.angular_velocity), "In radians per second"),
                ("Mass", Item.FLOAT, float(body.mass), "In the stage's units"),
            ]
            if isinstance(self._scene.backend, Sleep):
                items.append(("Is sleeping", Item.BOOL, self._is_asleep(path), "Whether steps pass the body over"))
        return {name: {"type": kind, "value": value, "doc": doc} for name, kind, value, doc in items}

    def _is_asleep(self, path: str) -> bool:
        return path not in self._deferred.impulses and self._sleep.is_sleeping(path)

    @contextmanager
    def _body(self, stage_id: int, path: str, *, to_push: bool = False) -> Iterator[BodyState]:
        self._driver.load()
        with self._scene.lock():
            if stage_id != self._scene.stage_id:
                raise PhysXValueError(f"stage_id is {stage_id}, but the attached stage is {self._scene.stage_id}")
            if not (self._scene.is_loaded and (body := self._scene.backend.body(path))):
                raise PhysXValueError(f"{path!r} is not the path of a rigid body")
            if to_push and not body.is_dynamic:
                raise PhysXValueError(f"{path} is kinematic, so forces do not move it")
            yield body
