"""The elements of a deformable: segments, triangles or tetrahedra, as rows of two, three or four nodes."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, distinct_rows
from ovphysx.geometry.surface import ROUNDING, components
from ovphysx.tensors.errors import PhysXValueError

_NAMES = {2: ("segment", "length"), 3: ("triangle", "area"), 4: ("tetrahedron", "volume")}
# Each without one corner, and facing away from it.
_FACES = np.array([(1, 2, 3), (0, 3, 2), (0, 1, 3), (0, 2, 1)])


class Repaired(NamedTuple):
    elements: Indices
    repairs: list[str]  # each goes on from the subject, as a warning


def measures(points: Floats, elements: Indices) -> Floats:
    """Lengths, areas or volumes. An inverted tetrahedron's is negative."""
    edges = points[elements[:, 1:]] - points[elements[:, :1]]
    if elements.shape[1] == 4:
        return np.asarray(np.linalg.det(edges) / 6)
    spans = np.cross(edges[:, 0], edges[:, 1]) / 2 if elements.shape[1] == 3 else edges[:, 0]
    return np.asarray(np.linalg.norm(spans, axis=1))


def edges_of(elements: Indices) -> Indices:
    """[elements, edges, 2]"""
    return elements[:, list(itertools.combinations(range(elements.shape[1]), 2))]


def repaired(points: Floats, elements: Indices, subject: str) -> Repaired:
    """Turns inverted elements and drops repeated ones, or raises. The nodes keep their numbers, which users rely on."""
    name, measure = _NAMES[elements.shape[1]]
    if not len(elements):
        raise PhysXValueError(f"{subject} has no {name}")
    if len(bad := np.flatnonzero(~np.isfinite(points).all(axis=1))):
        raise PhysXValueError(f"{subject} has a point that is not finite: number {bad[0]}")
    if len(bad := np.flatnonzero(((elements < 0) | (elements >= len(points))).any(axis=1))):
        nodes = elements[bad[0]].tolist()
        raise PhysXValueError(f"{subject} has {len(points):,} points, but {name} {bad[0]} is on {nodes}")

    sizes, ends = measures(points, elements), points[edges_of(elements)]
    longest = np.linalg.norm(ends[:, :, 1] - ends[:, :, 0], axis=2).max(axis=1)
    order = elements.shape[1] - 1
    noise = ROUNDING * np.abs(points[elements]).max(axis=(1, 2)) * longest ** (order - 1) / math.factorial(order)
    if len(bad := np.flatnonzero(np.abs(sizes) <= noise)):
        others = f", nor have {len(bad) - 1:,} more" if len(bad) > 1 else ""
        raise PhysXValueError(f"{subject} cannot deform: {name} {bad[0]} has no {measure}{others}")

    repairs, kept = [], np.sort(distinct_rows(*np.sort(elements, axis=1).T)[0])
    if len(kept) < len(elements):
        repairs.append(f"has {len(elements) - len(kept):,} of its elements again, and each is counted once")
    elements, inverted = elements[kept], sizes[kept] < 0
    if inverted.any():
        elements[inverted, :2] = elements[inverted, 1::-1]
        repairs.append(f"has {inverted.sum():,} of its tetrahedra inside out, which are turned")
    if order == 3 and len(bad := _folds(elements)):
        raise PhysXValueError(f"{subject} is tangled: tetrahedron {kept[bad[0]]} overlaps its neighbour")
    return Repaired(elements, repairs)


def outer_faces(tetrahedra: Indices) -> Indices:
    """The triangles that only one of them has, facing outwards."""
    faces = face_numbers(tetrahedra)
    return np.asarray(tetrahedra[:, _FACES][np.bincount(faces.ravel())[faces] == 1])


def hinge_nodes(tetrahedra: Indices) -> Indices:
    """Those whose tetrahedra do not all hold together by faces, and so could turn freely about the node."""
    kinds, count = face_numbers(tetrahedra).ravel(), tetrahedra.size
    corners = (4 * np.arange(len(tetrahedra))[:, None, None] + _FACES).reshape(-1, 3)
    corners = np.take_along_axis(corners, tetrahedra.ravel()[corners].argsort(axis=1), axis=1)
    links = np.column_stack([corners.ravel(), count + (3 * kinds[:, None] + np.arange(3)).ravel()])
    fans = np.unique(components(links.max() + 1, links)[:count], return_index=True)[1]
    return np.flatnonzero(np.bincount(tetrahedra.ravel()[fans]) > 1)


def face_numbers(tetrahedra: Indices) -> Indices:
    """[tetrahedra, 4]: faces on the same nodes share a number."""
    return distinct_rows(*np.sort(tetrahedra[:, _FACES].reshape(-1, 3), axis=1).T)[1].reshape(-1, 4)


def _folds(tetrahedra: Indices) -> Indices:
    """Those that are on the same side of a face as another, as when a node has been pushed through that face."""
    faces = tetrahedra[:, _FACES]
    sides = 2 * face_numbers(tetrahedra) + (faces < np.roll(faces, -1, axis=2)).sum(axis=2) - 1
    return np.flatnonzero((np.bincount(sides.ravel())[sides] > 1).any(axis=1))
