"""The shapes that objects and terrain are made of. Each is centred on its frame, and sizes are in metres."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from ovphysx import arguments
from ovphysx.description import Approximation
from ovphysx.geometry.poses import Vector
from ovphysx.importing.blueprint import Paint, Triangles
from ovphysx.importing.mesh_files import joined, read_mesh
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.authoring.prims import mesh_values

_HEIGHT_FIELD_BASE = 1.0  # m


class Geometry(NamedTuple):
    kind: str  # of prim
    values: dict[str, Any]
    scale: Vector | None = None
    approximation: str | None = None
    resolution: int | None = None
    looks: tuple[Triangles, list[tuple[Paint, int]]] | None = None  # of a mesh file


class ShapeCfg:
    """The base of the shapes."""

    def _geometry(self) -> Geometry:
        raise PhysXValueError(f"{type(self).__name__} is no shape: use BoxCfg, SphereCfg, MeshCfg or another")


@dataclass(frozen=True)
class BoxCfg(ShapeCfg):
    """A box about its frame's origin, in metres."""

    size: Vector
    """The full lengths of its edges."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "size", length=3)

    def _geometry(self) -> Geometry:
        return Geometry("Cube", {"size": 1.0}, self.size)


@dataclass(frozen=True)
class SphereCfg(ShapeCfg):
    """A sphere of `radius` metres."""

    radius: float

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "radius")

    def _geometry(self) -> Geometry:
        return Geometry("Sphere", {"radius": float(self.radius)})


@dataclass(frozen=True)
class _AxialCfg(ShapeCfg):
    radius: float
    height: float
    axis: Literal["X", "Y", "Z"] = "Z"
    _kind: ClassVar[str]  # of prim

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "radius", "height")
        arguments.fields(self, arguments.choice, "axis", among=("X", "Y", "Z"))

    def _geometry(self) -> Geometry:
        return Geometry(self._kind, {"radius": float(self.radius), "height": float(self.height), "axis": self.axis})


class CapsuleCfg(_AxialCfg):
    """A capsule along `axis`. `height` is the length of its cylindrical part."""

    _kind = "Capsule"


class CylinderCfg(_AxialCfg):
    """A cylinder of `radius` and `height` along `axis`."""

    _kind = "Cylinder"


class ConeCfg(_AxialCfg):
    """A cone of `radius` and `height` whose tip points along `axis`."""

    _kind = "Cone"


@dataclass(frozen=True)
class PlaneCfg(ShapeCfg):
    """An infinite plane, which is solid below z = 0."""

    def _geometry(self) -> Geometry:
        return Geometry("Plane", {"axis": "Z"})


@dataclass(frozen=True)
class MeshCfg(ShapeCfg):
    """The triangles of a mesh file, whose units `scale` turns into metres."""

    fpath: str | os.PathLike[str]
    """Any file that trimesh reads: OBJ, STL, PLY, GLB and others. Its own origin is kept."""
    scale: Vector = (1.0, 1.0, 1.0)
    approximation: Approximation | None = None
    """By default it keeps its shape: a dynamic body gets a "convexHull" if the mesh is convex and an "sdf" if it is
    not, and any other gets the triangles themselves ("none")."""
    sdf_resolution: int | None = None
    """The cells of an "sdf" along the mesh's longest side, by default 256. Giving it asks for an "sdf"."""

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.instance, "fpath", of=str | os.PathLike, text="a path")
        arguments.fields(self, arguments.positive, "scale", length=3)
        arguments.fields(self, arguments.choice, "approximation", among=(*get_args(Approximation), None))
        if self.sdf_resolution is not None:
            arguments.fields(self, arguments.count, "sdf_resolution", least=1)
            if self.approximation not in ("sdf", None):
                raise PhysXValueError(f"MeshCfg has an sdf_resolution, but its approximation is {self.approximation!r}")

    def _geometry(self) -> Geometry:
        triangles = joined(parts := read_mesh(Path(self.fpath).expanduser()))
        resolution = self.sdf_resolution and int(self.sdf_resolution)
        return Geometry(
            "Mesh",
            mesh_values(triangles.points, triangles.corners),
            self.scale,
            "sdf" if resolution else self.approximation,
            resolution,
            (triangles, [(part.paint, len(part.triangles.corners)) for part in parts]),
        )


@dataclass(frozen=True, eq=False)
class HeightFieldCfg(ShapeCfg):
    """Ground over a square grid that is centred in x and y, solid to 1 m under its lowest point. In metres."""

    heights: ArrayLike
    """[nx, ny]: the height at each corner of a grid, whose first index runs along x."""
    cell_size: float = 1.0

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.positive, "cell_size")
        try:
            heights = np.asarray(self.heights)
        except ValueError:
            raise PhysXValueError("HeightFieldCfg.heights must have rows of equal length") from None
        if heights.ndim != 2 or min(heights.shape) < 2 or heights.dtype.kind not in "iuf":
            raise PhysXValueError(f"HeightFieldCfg.heights must be at least 2 x 2 numbers, not {heights.shape}")
        if not np.isfinite(heights).all():
            raise PhysXValueError("HeightFieldCfg.heights must be finite")

    def _geometry(self) -> Geometry:
        heights = np.asarray(self.heights, float)
        x, y = (self.cell_size * (index - index.max() / 2) for index in np.indices(heights.shape))
        row = heights.shape[1]
        corners = np.arange(heights.size).reshape(heights.shape)[:-1, :-1].reshape(-1, 1, 1)
        triangles = corners + np.array([(0, row, row + 1), (0, row + 1, 1)])
        values = mesh_values(np.stack([x, y, heights], -1).reshape(-1, 3), triangles.reshape(-1, 3))
        return Geometry("Mesh", values | {"ovphysx:heightFieldBase": _HEIGHT_FIELD_BASE})
