"""Control of single bodies by their prim paths: sleep, forces and torques."""

from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.engine import Engine
from ovphysx.model.paths import path_text
from ovphysx.model.table import Column
from ovphysx.runtime.core import Core
from ovphysx.runtime.parting import part_from_contacts
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import BodyFlag, Feature, Watch
from ovphysx.tensors.guard import exclusive

_NEVER_SLEEPS = {
    BodyFlag.KINEMATIC: "is kinematic",
    BodyFlag.LINK: "is a link of an articulation",
    BodyFlag.JOINTED: "is held by a joint",
    BodyFlag.BELT: "has a surface velocity",
}


class Bodies(Core):
    @exclusive
    def is_sleeping(self, path: str) -> bool:
        """False from the moment that the body is written to or given a force."""
        engine, row = self._body(path)
        storage, to_host = engine.storage, self._launcher.to_host
        with self._launcher.active():
            engine.accept_writes()
            flags = int(storage["body_flags"][row])
            if not flags & BodyFlag.ASLEEP or flags & BodyFlag.EDITED or _why_sleepless(engine, row):
                return False
            return not (to_host(storage["force"][row]).any() or to_host(storage["wrench"][row, :6]).any())

    @exclusive
    def wake_up(self, path: str) -> None:
        """Wake a body, and start its time at rest afresh. What sleeps against it follows in the next step."""
        engine, row = self._body(path)
        with self._launcher.active():
            _wake(engine, np.array([row]))

    @exclusive
    def put_to_sleep(self, path: str) -> None:
        """Stop a free dynamic body where it is, and drop its pending forces. It wakes as any other sleeper would."""
        engine, row = self._body(path)
        storage = engine.storage
        with self._launcher.active():
            engine.accept_writes()
            if reason := _why_sleepless(engine, row):
                raise PhysXValueError(f"{engine.layout.paths[row]} {reason}, so it cannot sleep")
            for name in ("velocity", "acceleration", "force", "wrench"):
                storage[name][row] = 0
            engine.note_write(int(Watch.VELOCITY))
            engine.accept_writes()

            # The next step would wake a body that is marked as edited, so what the marks stand for is done here.
            flags = int(storage["body_flags"][row])
            if flags & (BodyFlag.DISPLACED | BodyFlag.DISABLED):
                _wake(engine, part_from_contacts(storage, engine.layout, row))
            storage["body_flags"][row] = flags & ~int(BodyFlag.EDITED | BodyFlag.DISPLACED) | int(BodyFlag.ASLEEP)
            storage.member("rest", "time")[row] = 0  # like one that starts asleep, it sleeps through an `add_usd`
            engine.switch(Feature.SLEEP)
            # Without that feature the shared shapes count as moving, and static ones are never looked at again.
            storage.member("world_step", "is_awake")[-1] = 0

    @exclusive
    def add_force_at_pos(self, path: str, force: Any, position: Any = None) -> None:
        """Add a force for the next step, at a point or else at the centre of mass. Both are in the world frame."""
        engine, row = self._dynamic_body(path)
        push, xp = arguments.vector(force, "force", self._launcher), self._launcher.xp
        point = None if position is None else arguments.vector(position, "position", self._launcher)
        with self._launcher.active(), np.errstate(over="ignore", invalid="ignore"):
            if point is None:
                engine.storage["force"][row] += xp.asarray(push, np.float32)
                return engine.note_write(int(Watch.FORCE))
            # A wrench has one point. What is pending moves to the new one, and float32's rounding of that is made good.
            pending, stored = engine.storage["wrench"][row].astype(float), point.astype(np.float32).astype(float)
            added = xp.asarray(np.concatenate([push, np.cross(point - stored, push), stored]))
            added[:6] += pending[:6]
            added[3:6] += xp.cross(pending[6:] - added[6:], pending[:3])
            engine.storage["wrench"][row] = added
            engine.note_write(int(Watch.WRENCH))

    @exclusive
    def add_torque(self, path: str, torque: Any) -> None:
        """Add a torque for the next step, in the world frame."""
        engine, row = self._dynamic_body(path)
        twist = arguments.vector(torque, "torque", self._launcher)
        with self._launcher.active(), np.errstate(over="ignore"):
            engine.storage["wrench"][row, 3:6] += self._launcher.xp.asarray(twist, np.float32)
            engine.note_write(int(Watch.WRENCH))

    def _body_rows(self) -> dict[str, int]:
        return self._running().directory.body_rows

    def _is_dynamic(self, path: str) -> bool | None:
        """None if there is no body at `path`."""
        row = self._body_rows().get(path)
        return None if row is None else not self._running().layout.kinematic[row]

    def _body(self, path: Any) -> tuple[Engine, int]:
        rows, text = self._body_rows(), path_text(path, "path")
        if text not in rows:
            raise PhysXValueError(f"{text!r} is not the path of a rigid body")
        return self._running(), rows[text]

    def _dynamic_body(self, path: Any) -> tuple[Engine, int]:
        engine, row = self._body(path)
        if engine.layout.kinematic[row]:
            raise PhysXValueError(f"{engine.layout.paths[row]} is kinematic, so forces do not move it")
        return engine, row


def _why_sleepless(engine: Engine, row: int) -> str:
    if engine.structure.bodies["forces"][engine.layout.body_order[row]] is not None:
        return "is pushed by a PhysxForceAPI in every step"
    flags = int(engine.storage["body_flags"][row])
    return next((reason for flag, reason in _NEVER_SLEEPS.items() if flags & flag), "")


def _wake(engine: Engine, rows: Column) -> None:
    """`Engine.wake` would go over every body of every world."""
    engine.storage["body_flags"][rows] &= ~int(BodyFlag.ASLEEP)
    engine.storage.member("rest", "time")[rows] = 0
