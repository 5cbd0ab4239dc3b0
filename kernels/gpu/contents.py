"""What a scene contains, and the stages that it can do without. A GPU neither compiles nor launches those."""

from enum import IntEnum
from functools import reduce
from operator import or_

import numpy as np

from ...tensors.storage import Storage
from ..program import Contents, Each, Library, Node, walk
from ..tiling import Tiling


class Kind(IntEnum):
    """The kinds of shape that are not collided as convex ones, numbered as in core/tile.cuh."""

    SPHERE = 0
    CAPSULE = 1
    BOX = 2
    PLANE = 6
    MESH = 7


NOTHING, EVERYTHING = Contents(0), ~Contents(0)
_OF_KIND = {
    Kind.SPHERE: Contents.SPHERES | Contents.ROUND_SHAPES,
    Kind.CAPSULE: Contents.CAPSULES | Contents.ROUND_SHAPES,
    Kind.BOX: Contents.BOXES,
    Kind.PLANE: Contents.PLANES,
    Kind.MESH: Contents.MESHES,
}


def has_work(library: Library, body: tuple[Node, ...], contents: Contents) -> bool:
    return any(
        library.needs.get(node.name, NOTHING) in contents
        and (isinstance(node, Each) or has_work(library, node.body, contents))
        for node in body
    )


def consulted_by(library: Library, body: tuple[Node, ...]) -> Contents:
    """The contents that make a difference to which of these stages are kept."""
    return reduce(or_, (library.needs.get(node.name, NOTHING) for node in walk(body)), NOTHING)


def contents_of(storage: Storage, tiling: Tiling) -> Contents:
    """Waits for the device. Only `with_stretching` can add to this before the structure changes."""
    tiles, sizing = tiling.buffers["tile"][1:], storage.download("sizing")
    robots, joints = tiles["end_robot"] > tiles["first_robot"], tiles["end_joint"] > tiles["first_joint"]
    round_shapes = sizing[sizing["kind"] <= Kind.CAPSULE]
    present = {
        Contents.FREE_BODIES: tiles["free_bodies"].any(),
        Contents.ROBOTS: robots.any(),
        Contents.JOINTS: joints.any(),
        Contents.PLAIN_TILES: not (robots | joints).all(),
        Contents.GENERAL_TILES: (robots | joints).any(),
        Contents.CONVEX_SHAPES: any(np.ptp(round_shapes[name], axis=1).any() for name in ("loaded_stretch", "factor")),
    }
    contents = Contents(sum(member for member, found in present.items() if found))
    for kind in np.unique(sizing["kind"]):
        contents |= _OF_KIND.get(kind, Contents.CONVEX_SHAPES)
    return contents


def with_stretching(contents: Contents) -> Contents:
    """Once scales can be written: a stretched sphere or capsule is collided as a convex shape."""
    return contents | Contents.CONVEX_SHAPES if Contents.ROUND_SHAPES in contents else contents
