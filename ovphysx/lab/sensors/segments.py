"""Which declared thing each of the core's shapes belongs to."""

import re
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ovphysx.lab.arenas import FIRST_ARENA, TERRAIN, Arenas
from ovphysx.lab.asset import Asset
from ovphysx.lab.cfg import TerrainCfg
from ovphysx.model.paths import prims_of

if TYPE_CHECKING:
    from ovphysx.lab.manager import SimulationManager

_ARENA = re.compile(rf"^{FIRST_ARENA.removesuffix('0')}\d+")


def named_prims(sim: "SimulationManager") -> dict[str, str]:
    """The prim of each "uid" and "uid/link", as they were declared, so that later ones renumber nothing."""
    prims = {}
    for uid, item in sim._items.items():
        if isinstance(item, Asset | TerrainCfg):
            prims[uid] = f"{FIRST_ARENA if isinstance(item, Asset) else TERRAIN}/{uid}"
            prims |= {name: path for name, (path, _) in sim._bodies.items() if name.startswith(f"{uid}/")}
    return prims


def colliders(arenas: Arenas) -> tuple[list[str], NDArray[np.intp]]:
    """The collider prims of the stage, and which of them each shape of each arena is."""
    numbers: dict[str, int] = {}
    paths = (_ARENA.sub(FIRST_ARENA, path) for path in prims_of(np.array(arenas.physx.shape_paths, object)))
    of_shapes = [numbers.setdefault(path, len(numbers)) for path in paths]
    return list(numbers), np.array(of_shapes, np.intp)


def owners(sim: "SimulationManager", paths: list[str]) -> list[str]:
    """The name of the nearest named prim at or above each, or ""."""
    names = {path: name for name, path in named_prims(sim).items()}

    def owner(path: str) -> str:
        while path and path not in names:
            path = path.rpartition("/")[0]
        return names.get(path, "")

    return [owner(path) for path in paths]
