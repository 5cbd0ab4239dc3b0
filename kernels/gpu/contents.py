"""What a scene contains, and the stages that it can do without. A GPU neither compiles nor launches those."""

from enum import IntEnum, IntFlag, auto

import numpy as np

from ...tensors.storage import Storage
from ..program import Each, Node, Repeat
from ..tiling import Tiling


class Contents(IntFlag):
    FREE_BODIES = auto()
    ROBOTS = auto()
    JOINTS = auto()
    PLAIN_TILES = auto()  # with no robots or joints
    GENERAL_TILES = auto()  # with either
    SPHERES = auto()
    CAPSULES = auto()
    ROUND_SHAPES = auto()  # either of those
    BOXES = auto()
    PLANES = auto()
    CONVEX_SHAPES = auto()  # those that no closed form collides
    MESHES = auto()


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

# Without all of these, a range is empty and a loop or test fails. One that is not listed is always kept.
NEEDS = {
    "nodes": Contents.FREE_BODIES,
    "robots": Contents.ROBOTS,
    "robots_with_watched_roots": Contents.ROBOTS,
    "robots_with_watched_dofs": Contents.ROBOTS,
    "seats": Contents.ROBOTS,
    "watched_seats": Contents.ROBOTS,
    "reseated_blocks": Contents.ROBOTS,
    "has_chains": Contents.ROBOTS,
    "joints": Contents.JOINTS,
    "joint_color": Contents.JOINTS,
    "has_joints": Contents.JOINTS,
    "has_sweeps": Contents.FREE_BODIES,
    "is_plain": Contents.PLAIN_TILES,
    "is_jointed": Contents.GENERAL_TILES,
    "round_plane_pairs": Contents.ROUND_SHAPES | Contents.PLANES,
    "box_plane_pairs": Contents.BOXES | Contents.PLANES,
    "round_round_pairs": Contents.ROUND_SHAPES,
    "sphere_box_pairs": Contents.SPHERES | Contents.BOXES,
    "capsule_box_pairs": Contents.CAPSULES | Contents.BOXES,
    "box_box_pairs": Contents.BOXES,
    "convex_plane_pairs": Contents.CONVEX_SHAPES | Contents.PLANES,
    "convex_pairs": Contents.CONVEX_SHAPES,
    "round_mesh_pairs": Contents.ROUND_SHAPES | Contents.MESHES,
    "mesh_pairs": Contents.MESHES,
}


def subject_of(node: Node) -> str:
    return node.over if isinstance(node, Each) else node.loop if isinstance(node, Repeat) else node.test


def needs_of(node: Node) -> Contents:
    return NEEDS.get(subject_of(node), NOTHING)


def has_work(body: tuple[Node, ...], contents: Contents) -> bool:
    return any(
        needs_of(node) in contents and (isinstance(node, Each) or has_work(node.body, contents)) for node in body
    )


def consulted_by(body: tuple[Node, ...]) -> Contents:
    """The contents that make a difference to which of these stages are kept."""
    found = NOTHING
    for node in body:
        found |= needs_of(node) | (NOTHING if isinstance(node, Each) else consulted_by(node.body))
    return found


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
