"""Deformables as plain data, and the tables that the kernels read of them. See docs/design/deformables.md."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
KINDS = ("grains", "rope", "cloth", "volume")  # by dimension


@dataclass(frozen=True, eq=False)
class DeformableType:
    """What all copies of a deformable share. Lengths are in the unscaled frame of its prim."""

    rest: Floats  # [v, 3]
    elements: Indices  # [e, dimension + 1]
    section: float  # times an element's measure, its volume: a grain's own, a rope's area, a cloth's thickness, or 1
    radius: float  # from a node to the surface
    density: float
    most_rate: float  # of microsteps, in Hz
    self_collision: bool
    collides: bool
    has_gravity: bool
    depth: int  # how many prims above its own the one with the body's API is

    @property
    def dimension(self) -> int:
        return int(self.elements.shape[1]) - 1

    def body_above(self, path: str) -> str:
        return path.rsplit("/", self.depth)[0]


class Material(NamedTuple):
    youngs_modulus: float
    poissons_ratio: float
    bending_stiffness: float  # EI of a rope, and D of a cloth
    deformation_damping: float
    linear_damping: float
    elasticity_damping: float
    static_friction: float
    dynamic_friction: float


class Attachment(NamedTuple):
    """A weighted sum of nodes stays at `point`, or on the like sum of another deformable's."""

    nodes: tuple[int, ...]
    weights: tuple[float, ...]
    target: str  # the path of a rigid body or of that deformable; "" if `point` is in the frame of its own prim
    point: tuple[float, ...] = (0.0, 0.0, 0.0)
    other_nodes: tuple[int, ...] = ()
    other_weights: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Deformable:
    """It also has a row among the colliders, with the same path, which gives it its world and its filters."""

    path: str
    type: DeformableType
    material: Material
    positions: Floats  # [v, 3]; these three are in the world
    velocities: Floats
    targets: Floats
    is_pinned: NDArray[np.bool_]
    attachments: tuple[Attachment, ...] = ()

    @property
    def body_path(self) -> str:
        return self.type.body_above(self.path)
