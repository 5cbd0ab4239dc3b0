"""Listens to a stage, and remembers where it was edited."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from pxr import Sdf, Tf, Usd

_COSMETIC = re.compile(r"(primvars|inputs|outputs|ui):|(visibility|normals|doubleSided)$")
_VIEWERS = ("Camera", "Light")
_ANNOTATIONS = {"customData", "documentation", "comment", "displayName", "displayGroup", "hidden"}

# The properties that state one part of a prim's state outright.
_PARTS = {
    "position": re.compile(r"xformOp:(translate$|transform)"),
    "rotation": re.compile(r"xformOp:(orient|rotate|transform)"),
    "linear": re.compile(r"physics:velocity$"),
    "angular": re.compile(r"physics:angularVelocity$"),
    "instances": re.compile(r"(positions|orientationsf?)$"),
    "transform": re.compile(r"xformOp"),
}
_STATE = re.compile(
    r"xformOp|state:|physics:(velocity|angularVelocity|localPos.|localRot.)$"
    r"|(positions|orientationsf?|velocities|angularVelocities|protoIndices|prototypes)$"
)

_are_edits_ignored = ContextVar("are_edits_ignored", default=False)


@contextmanager
def edits_ignored() -> Iterator[None]:
    """Hides this thread's changes from all edit listeners. USD sends notices on the thread that edits."""
    token = _are_edits_ignored.set(True)
    try:
        yield
    finally:
        _are_edits_ignored.reset(token)


@dataclass(frozen=True)
class Edits:
    properties: frozenset[tuple[str, str]] = frozenset()  # a prim's path and a property's name
    is_broad: bool = False  # prims, schemas or layers have changed, so any value may have

    def __bool__(self) -> bool:
        return self.is_broad or bool(self.properties)

    def may_move(self) -> bool:
        """If this is false, a changed start is only a side effect, as when a new limit clamps a joint."""
        return self.is_broad or bool(self.moved_prims())

    def moved_prims(self) -> set[str]:
        """Returns the prims with an edited transform, velocity, joint state or instancer array."""
        return {path for path, name in self.properties if _STATE.match(name)}

    def stating(self, part: str) -> set[str]:
        """The prims whose "position", "rotation", "linear", "angular", "instances" or "transform" was edited."""
        return {path for path, name in self.properties if _PARTS[part].match(name)}


class EditListener:
    """Collects the edits that could matter to physics, in any layer, also those that a stronger opinion hides.

    `is_ours` tells whether the change that is being made is one to overlook. Listening ends with this object.
    """

    def __init__(self, stage: Usd.Stage, is_ours: Callable[[], bool]) -> None:
        self._is_ours = is_ours
        # Only appended to, and cut at the front, so an edit that another thread makes meanwhile is never lost.
        self._log: list[tuple[str, str] | None] = []
        self._key = Tf.Notice.Register(Usd.Notice.ObjectsChanged, self._note, stage)

    def __len__(self) -> int:
        return len(self._log)

    def edits(self, count: int | None = None) -> Edits:
        """The first `count` of those pending, or all."""
        log = self._log[:count]
        return Edits(frozenset(filter(None, log)), None in log)

    def forget(self, count: int) -> None:
        del self._log[:count]

    def suspect_everything(self) -> None:
        self._log.append(None)

    def close(self) -> None:
        self._key.Revoke()

    def _note(self, notice: Usd.Notice.ObjectsChanged, stage: Usd.Stage) -> None:
        if self._is_ours() or _are_edits_ignored.get():
            return
        changed = [
            path for path in notice.GetChangedInfoOnlyPaths() if set(notice.GetChangedFields(path)) - _ANNOTATIONS
        ]
        self._log += _entries(stage, [*notice.GetResyncedPaths(), *changed])


def _entries(stage: Usd.Stage, paths: Iterable[Sdf.Path]) -> list[tuple[str, str] | None]:
    entries: list[tuple[str, str] | None] = []
    for path in paths:
        if not path.IsPrimPropertyPath():
            entries.append(None)
        elif not (_COSMETIC.match(path.name) or _is_camera_or_light(stage.GetPrimAtPath(path.GetPrimPath()))):
            entries.append((path.GetPrimPath().pathString, path.name))
    return entries


def _is_camera_or_light(prim: Usd.Prim) -> bool:
    """Tests for a camera or light without physics, whose motion must not cause a reload in every frame."""
    is_viewer = bool(prim) and prim.GetTypeName().endswith(_VIEWERS)
    return is_viewer and not prim.GetAllChildren() and "PhysicsRigidBodyAPI" not in prim.GetAppliedSchemas()
