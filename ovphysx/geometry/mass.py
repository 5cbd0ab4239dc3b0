"""Mass properties of shapes, and of several shapes together.

A distribution is kept as its covariance C = ∫ r rᵀ dm / m about its centre rather than as its inertia
I = m (tr C - C). Any linear map A, uneven or not, just turns C into A C Aᵀ, and a new mass leaves C as it is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx.description import Floats, Hull
from ovphysx.geometry.hull import fan_triangles

_ROUNDING = 1e-9  # a product of inertia below this share of the trace is noise


class Bulk(NamedTuple):
    """One shape of even density."""

    volume: float
    centre: Floats
    covariance: Floats

    def transformed(self, linear: Floats) -> "Bulk":
        volume = self.volume * abs(float(np.linalg.det(linear)))
        return Bulk(volume, linear @ self.centre, linear @ self.covariance @ linear.T)


class Parts(NamedTuple):
    """Several distributions of mass, one a row."""

    mass: Floats  # [n]
    centre: Floats  # [n, 3]
    covariance: Floats  # [n, 3, 3]


def box_bulk(half_extents: Floats) -> Bulk:
    return Bulk(8 * float(half_extents.prod()), np.zeros(3), np.diag(half_extents**2 / 3))


def hull_bulk(hull: Hull, sheet_thickness: float) -> Bulk:
    """A flat hull has no volume of its own, so it weighs as a sheet of the given thickness."""
    inside = hull.vertices.mean(axis=0)
    triangles = fan_triangles(hull) - inside
    a, b, c = triangles.swapaxes(0, 1)
    areas = np.cross(b - a, c - a) / 2
    if len(hull.faces) == 2:
        corner_count, volumes = 3, np.linalg.norm(areas, axis=1) * sheet_thickness / 2  # each side holds half
    else:
        corner_count, volumes = 4, (areas * a).sum(axis=1) / 3  # tetrahedra with their fourth corner at `inside`

    # Over a simplex with k corners p and their sum s, the mean of r rᵀ is (Σ p pᵀ + s sᵀ) / (k (k + 1)).
    shares, sums = volumes / volumes.sum(), a + b + c
    centre = shares @ sums / corner_count
    moment = np.einsum("n,nki,nkj->ij", shares, triangles, triangles) + np.einsum("n,ni,nj->ij", shares, sums, sums)
    covariance = moment / (corner_count * (corner_count + 1)) - np.outer(centre, centre)
    return Bulk(float(volumes.sum()), inside + centre, covariance)


def combine(parts: Parts, owners: NDArray[np.intp], count: int) -> Parts:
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
