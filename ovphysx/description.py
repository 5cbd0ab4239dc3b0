"""A scene as plain data: what the USD loader produces and the model is built from.

Lengths and masses are in the stage's units, angles in radians, quaternions xyzw. A pose is a position and a
quaternion: scale and mirroring are already baked into sizes, hull vertices and offsets.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Table = NDArray[np.void]


class ShapeKind(IntEnum):
    """Each shape is centred on its own frame, and `half_extents` grown by `radius` bounds it."""

    SPHERE = 0  # half extents 0
    CAPSULE = 1  # along X; half extents (half the distance between the caps' centres, 0, 0)
    BOX = 2  # radius 0
    HULL = 3  # radius 0
    PLANE = 4  # the solid below z = 0; never on a dynamic body


class CombineMode(IntEnum):
    """How two materials' coefficients combine. Of two modes, the greater wins."""

    AVERAGE = 0
    MIN = 1
    MULTIPLY = 2
    MAX = 3


BODY = np.dtype(
    [
        ("path", object),
        ("pose", float, 7),  # the prim frame in the world
        ("velocity", float, 6),  # of the centre of mass, then angular; world frame
        ("kinematic", bool),
        ("mass", float),
        ("principal_inertia", float, 3),  # about the axes of `com_pose`; all positive
        ("com_pose", float, 7),  # in the prim frame
        ("linear_damping", float),
        ("angular_damping", float),
        ("max_linear_speed", float),  # may be inf
        ("max_angular_speed", float),
        ("disable_gravity", bool),
        ("gyroscopic", bool),
    ]
)

COLLIDER = np.dtype(
    [
        ("path", object),
        ("body", np.int64),  # a row of the bodies, or -1 if static
        ("kind", np.int32),
        ("pose", float, 7),  # in the body's prim frame, or in the world if static
        ("half_extents", float, 3),
        ("radius", float),
        ("hull", np.int64),  # an index into the hulls, or -1
        ("static_friction", float),
        ("dynamic_friction", float),
        ("restitution", float),
        ("friction_mode", np.int32),
        ("restitution_mode", np.int32),
        ("contact_offset", float),  # NaN: chosen from the shape's size
        ("rest_offset", float),
        ("group", np.int64),  # a row of `groups_collide`; 0 for a collider in no group
    ]
)


@dataclass(frozen=True, eq=False)
class Hull:
    """A convex polyhedron, centred on its bounding box. A flat one has two faces, back to back."""

    vertices: Floats  # [v, 3]
    normals: Floats  # [f, 3], outward unit vectors
    faces: tuple[NDArray[np.int32], ...]  # coplanar triangles merged; anticlockwise seen from outside


@dataclass(frozen=True, eq=False)
class SceneDescription:
    """One stage. Bodies and colliders come in stage order."""

    bodies: Table
    colliders: Table
    hulls: tuple[Hull, ...]
    groups_collide: NDArray[np.bool_]  # [g, g], symmetric
    filtered_pairs: NDArray[np.int64]  # [n, 2] rows of the colliders that never touch
    frames: dict[str, Floats]  # the world pose of every body and collider and of all their ancestors, "/" too
    gravity: Floats
    has_physics_scene: bool
    meters_per_unit: float
    kilograms_per_unit: float
    up_axis: str
    steps_per_second: float | None  # as authored on the physics scene
    joint_count: int
    articulation_count: int
    warnings: tuple[str, ...]  # one line each, starting with a prim path
