"""Mass properties of shapes, and of several shapes together.

A distribution is kept as its covariance C = ∫ r rᵀ dm / m about its centre rather than as its inertia
I = m (tr C - C). Any linear map A, uneven or not, just turns C into A C Aᵀ, and a new mass leaves C as it is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats, Hull
from ovphysx.geometry.arrays import Indices, Mask, dots
from ovphysx.geometry.hull import fan_triangles
from ovphysx.geometry.surface import Surface

_ROUNDING = 1e-9  # a product of inertia below this share of the trace is noise
_HOLLOW = 1e-6  # a closed surface with less than this share of its box inside is a sheet with two sides
_PLATE = 1e-3  # the share by which the rounded moments of a plate may break the triangle inequality
_THINNEST = 1e-3  # the least moment of a mended inertia, as a share of the greatest
_ZERO = np.zeros(3)


class MassProperties(NamedTuple):
    """The mass properties of one shape at unit density."""

    volume: float
    centre: Floats
    covariance: Floats
    normal: Floats = _ZERO  # of a sheet, whose thickness no scale changes

    def moved(self, offset: Floats) -> "MassProperties":
        return self._replace(centre=self.centre + offset)

    def transformed(self, linear: Floats) -> "MassProperties":
        volume = self.volume * abs(float(np.linalg.det(linear)))
        return MassProperties(volume, linear @ self.centre, linear @ self.covariance @ linear.T)


NO_MASS = MassProperties(0.0, _ZERO, np.zeros((3, 3)))


class Parts(NamedTuple):
    """The mass properties of several shapes or bodies, one in each row."""

    mass: Floats  # [n]
    centre: Floats  # [n, 3]
    covariance: Floats  # [n, 3, 3]


def box_mass(half_extents: Floats) -> MassProperties:
    return MassProperties(8 * float(half_extents.prod()), np.zeros(3), np.diag(half_extents**2 / 3))


def hull_mass(hull: Hull, sheet_thickness: float) -> MassProperties:
    """A flat hull has no volume of its own, so it weighs as a sheet of the given thickness."""
    inside = hull.vertices.mean(axis=0)
    triangles = fan_triangles(hull) - inside
    if len(hull.faces) > 2:
        return _simplices(triangles, _cone_volumes(triangles), 4).moved(inside)
    a, b, c = triangles.swapaxes(0, 1)
    volumes = np.linalg.norm(np.cross(b - a, c - a), axis=1) * sheet_thickness / 4  # each side holds half
    return _simplices(triangles, volumes, 3).moved(inside)._replace(normal=hull.normals[0])


def surface_mass(surface: Surface) -> MassProperties | None:
    """Returns the mass properties of the enclosed volume, for either winding. None if it is open or empty."""
    if not (len(surface.triangles) and surface.is_closed()):
        return None
    inside = surface.vertices.mean(axis=0)
    triangles = (surface.vertices - inside)[surface.triangles]
    volumes = _cone_volumes(triangles)
    if abs(volumes.sum()) <= _HOLLOW * np.ptp(surface.vertices, axis=0).prod():
        return None
    mass_properties = _simplices(triangles, volumes * np.sign(volumes.sum()), 4).moved(inside)
    # Shells that are wound in opposite ways subtract from each other, and can leave what no body could be.
    return mass_properties if np.linalg.eigvalsh(mass_properties.covariance)[0] > 0 else None


def sheet_mass(surface: Surface, thickness: float) -> MassProperties:
    inside = surface.vertices.mean(axis=0)
    triangles = (surface.vertices - inside)[surface.triangles]
    a, b, c = triangles.swapaxes(0, 1)
    return _simplices(triangles, np.linalg.norm(np.cross(b - a, c - a), axis=1) * thickness / 2, 3).moved(inside)


def voxel_moments(centres: Floats, volumes: Floats | float) -> Floats:
    """[4, 4]: the sum of v p pᵀ with p = (x, y, z, 1), which holds the volume and its first and second moments."""
    points = np.column_stack([centres, np.ones(len(centres))])
    return np.asarray((points.T * volumes) @ points)


def from_moments(moments: Floats) -> MassProperties:
    centre = moments[3, :3] / moments[3, 3]
    return MassProperties(float(moments[3, 3]), centre, moments[:3, :3] / moments[3, 3] - np.outer(centre, centre))


def total_mass(masses: Sequence[MassProperties]) -> MassProperties:
    parts = scaled_parts(masses, np.arange(len(masses)), np.ones((len(masses), 3)))
    total = combine(parts, np.zeros(len(masses), np.intp), 1)
    return MassProperties(float(total.mass[0]), total.centre[0], total.covariance[0])


def scaled_parts(masses: Sequence[MassProperties], which: Indices, scales: Floats) -> Parts:
    """`masses[which]` at unit density, each under its positive scale."""
    volume = np.array([each.volume for each in masses])[which] * scales.prod(axis=1)
    centre = np.reshape([each.centre for each in masses], (-1, 3))[which] * scales
    covariance = np.reshape([each.covariance for each in masses], (-1, 3, 3))[which]
    thinning = np.linalg.norm(np.reshape([each.normal for each in masses], (-1, 3))[which] / scales, axis=1)
    return Parts(volume * np.where(thinning, thinning, 1), centre, scales[:, :, None] * covariance * scales[:, None])


def combine(parts: Parts, owners: Indices, count: int) -> Parts:
    """Adds each part to the row that `owners` gives it. A row that gets no mass is all zero."""
    total = Parts(np.zeros(count), np.zeros((count, 3)), np.zeros((count, 3, 3)))
    np.add.at(total.mass, owners, parts.mass)
    shares = np.divide(parts.mass, total.mass[owners], out=np.zeros(len(owners)), where=parts.mass > 0)
    np.add.at(total.centre, owners, shares[:, None] * parts.centre)
    arms = parts.centre - total.centre[owners]
    np.add.at(total.covariance, owners, shares[:, None, None] * (parts.covariance + arms[:, :, None] * arms[:, None]))
    return total


def principal_inertia(parts: Parts) -> tuple[Floats, Floats]:
    """The principal moments [n, 3], and their axes as the columns of rotation matrices [n, 3, 3]."""
    spreads, axes = np.linalg.eigh(parts.covariance)
    axes[:, :, 2] *= np.sign(np.linalg.det(axes))[:, None]

    # Axes that are principal already stay: `eigh` would sort them, and spin those of a cube at random.
    diagonal = np.diagonal(parts.covariance, axis1=1, axis2=2)
    products = np.abs(np.triu(parts.covariance, 1)).max(axis=(1, 2))
    aligned = products <= _ROUNDING * diagonal.sum(axis=1)
    spreads[aligned], axes[aligned] = diagonal[aligned], np.eye(3)
    return parts.mass[:, None] * (spreads[:, [1, 2, 0]] + spreads[:, [2, 0, 1]]), axes


def _cone_volumes(triangles: Floats) -> Floats:
    """Returns the signed volume of the tetrahedron between each triangle and the origin."""
    return dots(triangles[:, 0], np.cross(triangles[:, 1], triangles[:, 2])) / 6


def _simplices(triangles: Floats, volumes: Floats, corner_count: int) -> MassProperties:
    # Over a simplex with k corners p and their sum s, the mean of r rᵀ is (Σ p pᵀ + s sᵀ) / (k (k + 1)).
    shares, sums = volumes / volumes.sum(), triangles.sum(axis=1)
    centre = shares @ sums / corner_count
    moment = np.einsum("n,nki,nkj->ij", shares, triangles, triangles) + np.einsum("n,ni,nj->ij", shares, sums, sums)
    covariance = moment / (corner_count * (corner_count + 1)) - np.outer(centre, centre)
    return MassProperties(float(volumes.sum()), centre, covariance)


def is_impossible(moments: Floats) -> Mask:
    """Returns which principal moments [..., 3] break the triangle inequality, as no real body's do."""
    greatest = moments.max(axis=-1)
    return np.asarray(moments.sum(axis=-1) - greatest < (1 - _PLATE) * greatest)


def made_possible(moments: Floats) -> Floats:
    """Raises the two lesser moments equally until they meet the triangle inequality, as a plate's do."""
    greatest = moments.max(axis=-1, keepdims=True)
    moments = np.maximum(moments, _THINNEST * greatest)
    lack = np.maximum(2 * greatest - moments.sum(axis=-1, keepdims=True), 0)
    return np.asarray(moments + lack / 2 * (moments < greatest))
