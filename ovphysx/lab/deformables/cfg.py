"""What a deformable is declared with. Sizes are in metres."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ovphysx import arguments, limits
from ovphysx.deformables import Floats, Indices
from ovphysx.lab.cfg import PlacedCfg
from ovphysx.lab.shapes import ShapeCfg
from ovphysx.tensors.errors import PhysXValueError

Nodes = Sequence[int] | ArrayLike | Callable[[Any], Any]
"""Indices, a mask, or a function that gives either from the nodes' [V, 3] first positions in their arena."""

_DISORDER = 0.05  # of a grain's thickness


def _check_counts(cfg: object, name: str, length: int, least: int) -> None:
    arguments.fields(cfg, arguments.numbers, name, length=length)
    subject, counts = f"{type(cfg).__name__}.{name}", np.ravel(getattr(cfg, name)).tolist()
    total = np.prod([arguments.count(count, subject, least=least) for count in counts], dtype=object)
    limits.NODES.check(total, f"{subject} makes")


def _checked_points(points: ArrayLike, subject: str, least: int) -> Floats:
    try:
        array = np.asarray(points, float)
    except (TypeError, ValueError):
        array = np.zeros(0)
    if array.shape[1:] != (3,) or len(array) < least or not np.isfinite(array).all():
        raise PhysXValueError(f"{subject} must be [n, 3] finite numbers, with n at least {least}")
    return array


@dataclass(frozen=True)
class ClothCfg:
    """A grid in the plane z = 0, about its frame's origin. Node (i, j) is number i * nodes[1] + j."""

    size: tuple[float, float]
    nodes: tuple[int, int] = (16, 16)
    thickness: float = 0.001

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "size", length=2)
        arguments.fields(self, arguments.positive, "thickness")
        _check_counts(self, "nodes", 2, least=2)

    def _mesh(self) -> tuple[Floats, Indices]:
        """Its diagonals alternate, so that it folds alike in all directions."""
        counts = np.array(self.nodes)
        points = (np.indices(self.nodes).reshape(2, -1).T / (counts - 1) - 0.5) * self.size
        x, y = np.indices(tuple(counts - 1)).reshape(2, -1, 1)
        quads = x * counts[1] + y + np.array([0, counts[1], counts[1] + 1, 1])
        quads = np.where((x + y) % 2, np.roll(quads, 1, axis=1), quads)
        return np.pad(points, ((0, 0), (0, 1))), quads[:, [(0, 1, 2), (0, 2, 3)]].reshape(-1, 3)


@dataclass(frozen=True)
class ShellCfg:
    """The surface of a shape as a cloth, such as a garment in a `MeshCfg`. It may be open."""

    shape: ShapeCfg
    thickness: float = 0.001

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.instance, "shape", of=ShapeCfg, text="a shape such as MeshCfg")
        arguments.fields(self, arguments.positive, "thickness")


@dataclass(frozen=True, eq=False)
class RopeCfg:
    """A round rope. It is straight at rest, however it is laid out."""

    points: ArrayLike
    """[n, 3]: the corners of the line that it lies along."""
    nodes: int | None = None
    """How many are spread evenly along that line. By default the points are the nodes."""
    thickness: float = 0.01

    def __post_init__(self) -> None:
        _checked_points(self.points, "RopeCfg.points", least=2)
        arguments.fields(self, arguments.positive, "thickness")
        if self.nodes is not None:
            _check_counts(self, "nodes", 0, least=2)

    def _mesh(self) -> tuple[Floats, Indices]:
        points = np.asarray(self.points, float)
        if self.nodes:
            along = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
            points = np.column_stack([np.interp(np.linspace(0, along[-1], self.nodes), along, x) for x in points.T])
        return points, np.arange(len(points) - 1)[:, None] + np.arange(2)


@dataclass(frozen=True, eq=False)
class GrainsCfg:
    """Spheres of one diameter, which slide on each other and do not roll."""

    counts: tuple[int, int, int] | None = None
    """A loose block of so many, about its frame's origin."""
    points: ArrayLike | None = None
    """Or else their [n, 3] centres."""
    thickness: float = 0.01

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "thickness")
        if (self.counts is None) == (self.points is None):
            raise PhysXValueError("GrainsCfg needs exactly one of counts and points")
        if self.points is None:
            _check_counts(self, "counts", 3, least=1)
        else:
            _checked_points(self.points, "GrainsCfg.points", least=1)

    def _mesh(self) -> tuple[Floats, Indices]:
        if self.counts is None:
            points = np.asarray(self.points, float)
        else:
            lattice = np.indices(self.counts).reshape(3, -1).T - (np.array(self.counts) - 1) / 2
            # Grains in upright columns would never fall, so each layer is shifted.
            rng, layers = np.random.default_rng(0), np.arange(len(lattice)) % self.counts[2]
            lattice[:, :2] += rng.uniform(-0.5, 0.5, (self.counts[2], 2))[layers]
            points = self.thickness * (
                (1 + 2 * _DISORDER) * lattice + rng.uniform(-_DISORDER, _DISORDER, lattice.shape)
            )
        return points, np.arange(len(points))[:, None]


@dataclass(frozen=True, kw_only=True)
class DeformableAttributesCfg:
    """What a deformable is made of, in SI units. What is None is as its file has it, or at its default."""

    youngs_modulus: float | None = None
    """By default 1 MPa."""
    poissons_ratio: float | None = None
    """From 0 to below 0.5, and by default 0.3."""
    density: float | None = None
    """By default 1000 kg/m³."""
    mass: float | None = None
    bending_stiffness: float | None = None
    """A rope's in N m², and a cloth's in N m. By default that of a solid rod or plate."""
    elasticity_damping: float | None = None
    """Viscosity over stiffness: by default 0.003 s for a volume, and 0 otherwise."""
    deformation_damping: float | None = None
    """The rate at which all motion that is not rigid dies away: by default 1/s."""
    linear_damping: float | None = None
    enable_gravity: bool | None = None
    self_collision: bool | None = None

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "youngs_modulus", "density", "mass")
        dampings = "elasticity_damping", "deformation_damping", "linear_damping"
        arguments.fields(self, arguments.numbers, "poissons_ratio", "bending_stiffness", *dampings, least=0)
        arguments.fields(self, arguments.flag, "enable_gravity", "self_collision", or_bit=True)
        if (self.poissons_ratio or 0) >= 0.5:
            raise PhysXValueError(
                f"DeformableAttributesCfg.poissons_ratio must be below 0.5, not {self.poissons_ratio}"
            )
        if self.mass and self.density:
            raise PhysXValueError("DeformableAttributesCfg takes a mass or a density, not both")


@dataclass(frozen=True, kw_only=True)
class DeformableObjectCfg(PlacedCfg):
    """One deformable in each arena, from a `shape` or from `fpath`. Its `material` gives its friction and colour."""

    shape: ShapeCfg | ClothCfg | ShellCfg | RopeCfg | GrainsCfg | None = None
    """A closed shape, such as a `BoxCfg` or a `MeshCfg`, is filled with tetrahedra."""
    resolution: int = 8
    """The cells along the longest side of a shape that is filled. Each has five tetrahedra."""
    fpath: Any = None
    """A USD or MJCF file, or a `Usd.Stage`, that has one deformable and no rigid body."""
    attrs: DeformableAttributesCfg = field(default_factory=DeformableAttributesCfg)
    pins: Nodes | None = None
    """The nodes that stay where they are, until they get targets."""
    attachments: Mapping[str, Nodes] = field(default_factory=dict)
    """For each body, as "uid" or "uid/link", the nodes that move with it and pull on it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = ShapeCfg | ClothCfg | ShellCfg | RopeCfg | GrainsCfg | None
        arguments.fields(self, arguments.instance, "shape", of=shapes, text="a shape such as ClothCfg or BoxCfg")
        arguments.fields(self, arguments.count, "resolution", least=1)
        arguments.fields(
            self, arguments.instance, "attrs", of=DeformableAttributesCfg, text="a DeformableAttributesCfg"
        )
        arguments.fields(self, arguments.instance, "attachments", of=Mapping, text="a dict of nodes by bodies")
        if (self.shape is None) == (self.fpath is None):
            raise PhysXValueError(f"DeformableObjectCfg {self.uid!r} needs exactly one of shape and fpath")
