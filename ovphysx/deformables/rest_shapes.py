"""The masses of a deformable's nodes, and its elements' rest shapes as kernels/deformables/elements.cuh reads them."""

import numpy as np

from ovphysx.deformables import DeformableType, Floats, Indices, Material
from ovphysx.geometry.arrays import dots
from ovphysx.geometry.simplices import measures

_STABLE_PHASE, _VISCOUS_STIFFNESS = 1.6, 0.3  # as in kernels/deformables/tolerances.cuh


def volumes(kind: DeformableType) -> Floats:
    return kind.section * (measures(kind.rest, kind.elements) if kind.dimension else np.ones(len(kind.elements)))


def masses(kind: DeformableType) -> Floats:
    """Lumped. A node that no element has is as light as the lightest other."""
    corners = kind.dimension + 1
    lumped = np.bincount(
        kind.elements.ravel(), np.repeat(kind.density * volumes(kind) / corners, corners), len(kind.rest)
    )
    return np.where(lumped > 0, lumped, lumped[lumped > 0].min())


def stretching(kind: DeformableType) -> tuple[Indices, Floats]:
    """The corners that each element pushes, and its rest shape. A segment also has the bend at its end."""
    if kind.dimension < 2:
        return _segments(kind) if kind.dimension else (np.zeros((0, 1), np.intp), np.zeros((0, 1)))
    count, volume = kind.dimension, volumes(kind)
    edges = kind.rest[kind.elements[:, 1:]] - kind.rest[kind.elements[:, :1]]
    weights = volume[:, None, None] * np.linalg.inv(edges @ edges.swapaxes(1, 2))
    differences = np.column_stack([-np.ones(count), np.eye(count)])
    greatest = np.linalg.eigvalsh(differences.T @ weights @ differences)[:, -1]
    upper = *weights.diagonal(axis1=1, axis2=2).T, *weights[:, *np.triu_indices(count, 1)].T
    sizes = (1 / volume,) if count == 3 else (kind.section / volume, volume)
    return kind.elements, np.column_stack([*upper, *sizes, greatest])


def hinges(kind: DeformableType) -> tuple[Indices, Floats]:
    """The same for the edges between a cloth's triangles: their two ends, and then the two far corners."""
    if kind.dimension != 2:
        return np.zeros((0, 4), np.intp), np.zeros((0, 1))
    starts, ends, far = (np.roll(kind.elements, -step, axis=1).ravel() for step in range(3))
    keys = np.minimum(starts, ends) * len(kind.rest) + np.maximum(starts, ends)
    order = np.argsort(keys, kind="stable")
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    corners = np.column_stack([each[order[shared]] for each in (starts, ends, far)] + [far[order[shared + 1]]])
    edge, a, b = (kind.rest[corners[:, corner]] - kind.rest[corners[:, 0]] for corner in (1, 2, 3))
    left, right, squared = np.cross(edge, a), np.cross(b, edge), dots(edge, edge)
    areas = np.linalg.norm([left, right], axis=2) / 2
    n, m = left / (2 * areas[0, :, None]), right / (2 * areas[1, :, None])
    angle = np.where(dots(n, b) < 0, -4, 4) * np.linalg.norm(n - m, axis=1) / (2 + np.linalg.norm(n + m, axis=1))
    stiffness, levers = squared / areas.sum(axis=0), np.sqrt(squared) / (2 * areas)
    along = np.array([dots(a, edge), dots(b, edge)]) / squared
    on_ends = np.abs(along * levers).sum(axis=0) ** 2 + np.abs((1 - along) * levers).sum(axis=0) ** 2
    # A triangle gives a third of each corner's mass to each of its hinges.
    inverse_mass = 9 / kind.section * ((levers**2 / areas).sum(axis=0) + on_ends / areas.sum(axis=0))
    lever = levers.max(axis=0)
    return corners, np.column_stack([stiffness, angle, stiffness * inverse_mass / lever**2, lever])


def _segments(kind: DeformableType) -> tuple[Indices, Floats]:
    """A segment bends into the one that starts where it ends."""
    lengths, following = measures(kind.rest, kind.elements), np.full(len(kind.rest), -1)
    following[kind.elements[:, 0]] = np.arange(len(lengths))
    after = following[kind.elements[:, 1]]
    bends = np.where(after < 0, 0, 2 / (lengths + lengths[after]))
    corners = np.column_stack([kind.elements, np.where(after < 0, kind.elements[:, 1], kind.elements[after, 1])])
    ringing = (after >= 0) * 16 / (kind.section * np.minimum(lengths, lengths[after]) ** 4)
    return corners, np.column_stack([lengths, kind.section / lengths, bends, 4 / lengths**2, ringing])


def rest_rate(kind: DeformableType, material: Material) -> float:
    """The rate of microsteps that the kernels ask for while it has its rest shape."""
    if not kind.dimension:
        return 0.0
    shape, young, nu = stretching(kind)[1], material.youngs_modulus, material.poissons_ratio
    if kind.dimension == 1:
        squared = young * shape[:, 3] + material.bending_stiffness * shape[:, 4]
    else:
        mu, count = young / (2 + 2 * nu), kind.dimension
        trace = 2 * shape[:, : count * (count + 1) // 2].sum(axis=1)
        squared = (count + 1) * 2 * mu * (nu / (1 - (count - 1) * nu) * trace + shape[:, -1]) / volumes(kind)
    bending = hinges(kind)[1]
    most = max(
        squared.max(), material.bending_stiffness * (bending[:, 2] * bending[:, 3] ** 2).max() if len(bending) else 0
    )
    most *= 1 + _VISCOUS_STIFFNESS * (material.elasticity_damping > 0)
    return float(np.sqrt(most / kind.density) / _STABLE_PHASE)
