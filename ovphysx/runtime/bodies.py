"""Control of single bodies by their prim paths: sleep, forces and torques."""

from typing import Any

import numpy as np

from ovphysx import arguments
from ovphysx.engine import Engine
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.paths import path_text
from ovphysx.model.table import Column
from ovphysx.runtime.core import Core
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.tensors.flags import BodyFlag, Feature, Watch
from ovphysx.tensors.storage import Storage

_NEVER_SLEEPS = {
    BodyFlag.KINEMATIC: "is kinematic",
    BodyFlag.LINK: "is a link of an articulation",
    BodyFlag.JOINTED: "is held by a joint",
    BodyFlag.BELT: "has a surface velocity",
}


class Bodies:
    def __init__(self, core: Core) -> None:
        self._core = core

    def is_sleeping(self, path: str) -> bool:
        """Return whether a body is asleep. It counts as awake as soon as it is written to or given a force."""
        engine, row = self._body(path)
        storage, to_host = engine.storage, self._core.launcher.to_host
        with self._core.launcher.active():
            engine.accept_writes()
            flags = int(storage["body_flags"][row])
            if not flags & BodyFlag.ASLEEP or flags & BodyFlag.EDITED or _why_cannot_sleep(engine, row):
                return False
            return not (to_host(storage["force"][row]).any() or to_host(storage["wrench"][row, :6]).any())

    def wake_up(self, path: str) -> None:
        """Wake a body and restart its sleep timer. Sleeping bodies that touch it wake in the next step."""
        engine, row = self._body(path)
        with self._core.launcher.active():
            _wake(engine, np.array([row]))

    def put_to_sleep(self, path: str) -> None:
        """Stop a free dynamic body where it is, and drop its pending forces. It wakes as any other sleeper would."""
        engine, row = self._body(path)
        storage = engine.storage
        with self._core.launcher.active():
            engine.accept_writes()
            if reason := _why_cannot_sleep(engine, row):
                raise PhysXValueError(f"{engine.layout.paths[row]} {reason}, so it cannot sleep")
            engine.switch(Feature.SLEEP)  # first, since it may run out of memory, and a sleeper needs its fields
            # Without that feature the shared shapes count as moving, and static ones are never looked at again.
            storage.member("world_step", "is_awake")[-1] = 0
            for name in ("velocity", "acceleration", "force", "wrench"):
                storage[name][row] = 0
            engine.note_write(int(Watch.VELOCITY))
            engine.accept_writes()

            # The next step would wake a body that is marked as edited, so its pending edits are handled here.
            flags = int(storage["body_flags"][row])
            if flags & (BodyFlag.DISPLACED | BodyFlag.DISABLED):
                _wake(engine, _drop_cached_contacts(storage, engine.layout, row))
            storage["body_flags"][row] = flags & ~int(BodyFlag.EDITED | BodyFlag.DISPLACED) | int(BodyFlag.ASLEEP)
            storage.member("rest", "time")[row] = 0  # like one that starts asleep, it sleeps through an `add_usd`

    def add_force_at_pos(self, path: str, force: Any, position: Any = None) -> None:
        """Add a force for the next step, at a point or else at the centre of mass. Both are in the world frame."""
        engine, row = self._dynamic_body(path)
        push, xp = arguments.vector(force, "force", self._core.launcher), self._core.launcher.xp
        point = None if position is None else arguments.vector(position, "position", self._core.launcher)
        with self._core.launcher.active(), np.errstate(over="ignore", invalid="ignore"):
            if point is None:
                engine.storage["force"][row] += xp.asarray(push, np.float32)
                return engine.note_write(int(Watch.FORCE))
            # A wrench has one point, so the pending one is shifted to the new point as float32 rounds it.
            pending, stored = engine.storage["wrench"][row].astype(float), point.astype(np.float32).astype(float)
            added = xp.asarray(np.concatenate([push, np.cross(point - stored, push), stored]))
            added[:6] += pending[:6]
            added[3:6] += xp.cross(pending[6:] - added[6:], pending[:3])
            engine.storage["wrench"][row] = added
            engine.note_write(int(Watch.WRENCH))

    def add_torque(self, path: str, torque: Any) -> None:
        """Add a torque for the next step, in the world frame."""
        engine, row = self._dynamic_body(path)
        twist = arguments.vector(torque, "torque", self._core.launcher)
        with self._core.launcher.active(), np.errstate(over="ignore"):
            engine.storage["wrench"][row, 3:6] += self._core.launcher.xp.asarray(twist, np.float32)
            engine.note_write(int(Watch.WRENCH))

    def _body(self, path: Any) -> tuple[Engine, int]:
        rows, text = self._core.ensure_engine().directory.body_rows, path_text(path, "path")
        if text not in rows:
            raise PhysXValueError(f"{text!r} is not the path of a rigid body")
        return self._core.ensure_engine(), rows[text]

    def _dynamic_body(self, path: Any) -> tuple[Engine, int]:
        engine, row = self._body(path)
        if engine.layout.kinematic[row]:
            raise PhysXValueError(f"{engine.layout.paths[row]} is kinematic, so forces do not move it")
        return engine, row


def _why_cannot_sleep(engine: Engine, row: int) -> str:
    if engine.structure.bodies["forces"][engine.layout.body_order[row]] is not None:
        return "is pushed by a PhysxForceAPI in every step"
    flags = int(engine.storage["body_flags"][row])
    return next((reason for flag, reason in _NEVER_SLEEPS.items() if flags & flag), "")


def _wake(engine: Engine, rows: Column) -> None:
    """Wake a few rows, where `Engine.wake` would visit every body of every world."""
    engine.storage["body_flags"][rows] &= ~int(BodyFlag.ASLEEP)
    engine.storage.member("rest", "time")[rows] = 0


def _drop_cached_contacts(storage: Storage, layout: Layout, body: int) -> Column:
    """Unlink a body from its world's contact cache, and return the bodies that it touched."""
    memory, world = storage.memory, int(layout.worlds[body])
    start, size = (int(storage.member("world", name)[world, 0]) for name in ("first_contact", "contact_capacity"))
    first_shape, end_shape = layout.first_shape[world : world + 2].tolist()
    stored_heads = storage["first_contact"][first_shape:end_shape]
    stored_links, stored_partners = (
        storage.member("contact", name)[start : start + size, 0] for name in ("next", "partner")
    )
    heads, links, partners = (np.array(memory.to_host(part)) for part in (stored_heads, stored_links, stored_partners))

    owner, slot = _entries(heads, links)
    sides = layout.shape_bodies[np.stack([first_shape + owner, partners[slot]])]
    kept = (sides != body).all(axis=0)
    owner, slot = owner[kept], slot[kept]
    is_head = np.diff(owner, prepend=-1) != 0
    heads[:] = -1
    heads[owner[is_head]], links[slot] = slot[is_head], np.roll(np.where(is_head, -1, slot), -1)
    stored_heads[...], stored_links[...] = memory.xp.asarray(heads), memory.xp.asarray(links)
    return np.setdiff1d(sides[:, ~kept], [-1, body])


def _entries(heads: Column, links: Column) -> tuple[Column, Column]:
    """Walk all linked lists at once. Return each entry's list and slot, list by list."""
    owner, at = np.arange(len(heads)), heads
    owners, slots = [owner[:0]], [owner[:0]]
    while len(owner := owner[at >= 0]):
        owners.append(owner)
        slots.append(at[at >= 0])
        at = links[slots[-1]]
    order = np.argsort(np.concatenate(owners), kind="stable")
    return np.concatenate(owners)[order], np.concatenate(slots)[order]
