"""What a manager has declared, by uid, and its prepared arenas. Sensors see this, and not the manager."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry import poses
from ovphysx.lab.arenas import FIRST_ARENA, TERRAIN, Arenas
from ovphysx.lab.asset import Asset
from ovphysx.lab.cfg import TerrainCfg
from ovphysx.model.paths import lineage, prims_of
from ovphysx.tensors.errors import PhysXError, PhysXValueError
from ovphysx.usd.authoring.frames import Frame

_Item = TypeVar("_Item")
_ARENA = re.compile(rf"^{FIRST_ARENA.removesuffix('0')}\d+")


class Registry:
    def __init__(self, arenas: Arenas, stage: Any) -> None:
        self.arenas, self.stage = arenas, stage
        self.items: dict[str, Any] = {}
        self.members: dict[str, Asset] = {}  # by "uid/name": the trees and the objects in articulations' files
        self.bodies: dict[str, tuple[str, Floats]] = {}  # by "uid" or "uid/link": the prim, and its first pose
        self.appearance: Any = None  # the manager's
        self._prepared: set[str] | None = None  # the uids that the arenas were built with

    @property
    def is_prepared(self) -> bool:
        return self._prepared is not None and len(self._prepared) == len(self.items)

    def adopt(self, arenas: Arenas) -> None:
        """Switch to arenas that were built from all items."""
        self.arenas, self._prepared = arenas, set(self.items)

    def arenas_for(self, uid: str) -> Arenas:
        """Return the arenas, provided that this item has been prepared."""
        if self._prepared is not None and uid.partition("/")[0] not in self._prepared:
            raise PhysXError(f"{uid}: was added after prepare(), so call that again")
        return self.arenas.require(uid)

    def arenas_of_all(self, call: str) -> Arenas:
        """Return the arenas, provided that every item has been prepared."""
        if self.arenas.require(call) and not self.is_prepared:
            raise PhysXError(f"{call}: {list(self.items)[-1]} was added after prepare(), so call that again")
        return self.arenas

    def refuse_if_destroyed(self) -> None:
        if self.arenas.is_destroyed:
            raise PhysXError("this SimulationManager was destroyed")

    def add(self, uid: str, item: _Item) -> _Item:
        self.items[uid] = item
        return item

    def all(self, kind: type[_Item]) -> list[_Item]:
        return [item for item in self.items.values() if isinstance(item, kind)]

    def get(self, uid: str, kind: type[_Item]) -> _Item:
        items = self.items | self.members
        if not isinstance(item := items.get(uid), kind):
            known = ", ".join(name for name, item in items.items() if isinstance(item, kind)) or "none"
            raise PhysXValueError(f"there is no {kind.__name__.removesuffix('Cfg')} {uid!r}: there are {known}")
        return item

    def name_bodies(self, names: Iterable[str], description: SceneDescription, rows: Iterable[int]) -> None:
        for name, row in zip(names, rows, strict=True):
            self.bodies[name] = description.bodies["path"][row], description.bodies["pose"][row]

    def body(self, name: str) -> tuple[str, Floats]:
        if name not in self.bodies:
            raise PhysXValueError(f"there is no body {name!r}: there are {', '.join(self.bodies) or 'none'}")
        return self.bodies[name]

    def frame(self, name: str) -> Frame:
        """Return the frame of a body, or of a site or another Xform in an asset's file."""
        if name in self.bodies:
            return Frame(self.bodies[name][0], poses.IDENTITY)
        uid, _, own = name.partition("/")
        if isinstance(asset := self.items.get(uid), Asset) and own in asset._frames:
            return asset._frames[own]
        sites = [f"{each.uid}/{site}" for each in self.all(Asset) for site in each.site_names]
        known = ", ".join(dict.fromkeys([*self.bodies, *sites])) or "none"
        raise PhysXValueError(f"there is no body {name!r}, nor such a site: there are {known}")

    def named_prims(self) -> dict[str, str]:
        """Return the prim of each "uid" and "uid/link" in the order of declaration, which keeps segmentation ids."""
        prims = {}
        for uid, item in self.items.items():
            if isinstance(item, Asset | TerrainCfg):
                prims[uid] = f"{FIRST_ARENA if isinstance(item, Asset) else TERRAIN}/{uid}"
                prims |= {name: path for name, (path, _) in self.bodies.items() if name.startswith(f"{uid}/")}
        return {name: path for name, path in prims.items() if "[" not in path}  # a point instance is no prim

    def labels(self) -> list[str]:
        """Return the name of each segmentation id."""
        return ["", *self.named_prims()]

    def check_labels(self, names: Iterable[str]) -> None:
        known = self.labels()[1:]
        if unknown := [name for name in names if name not in known]:
            raise PhysXValueError(f"there is no asset, body or terrain {min(unknown)!r}: there are {', '.join(known)}")

    def colliders(self) -> tuple[list[str], NDArray[np.intp]]:
        """Return the collider prims of the stage, and for each shape of each arena its index among them."""
        numbers: dict[str, int] = {}
        paths = (_ARENA.sub(FIRST_ARENA, path) for path in prims_of(np.array(self.arenas.physx.shape_paths, object)))
        of_shapes = [numbers.setdefault(path, len(numbers)) for path in paths]
        return list(numbers), np.array(of_shapes, np.intp)

    def owners(self, paths: list[str]) -> list[str]:
        """Return the name of the nearest named prim at or above each path, or ""."""
        names = {path: name for name, path in self.named_prims().items()}
        return [next((names[above] for above in lineage(path) if above in names), "") for path in paths]
