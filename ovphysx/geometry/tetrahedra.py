"""Fills a closed mesh with tetrahedra: those of a lattice that are mostly inside, drawn out to the surface.

No element gets much flatter than the lattice's own, since the flattest one sets a solver's step. So a part that is
thinner than a cell comes out too thick, but is never lost.
"""

import numpy as np
import scipy

from ovphysx import limits
from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask, dots
from ovphysx.geometry.boundary import Boundary, area_vectors, normalized, proper_part, split
from ovphysx.geometry.simplices import edges_of, face_numbers, hinge_nodes, measures, outer_faces
from ovphysx.geometry.surface import Surface, components
from ovphysx.tensors.errors import PhysXValueError

_SPAN = 256  # of the longest side, in the units of a Boundary's tolerances
_ROUNDS, _HALVINGS = 16, 4
_LEAST_QUALITY = 0.35  # of what an element had in the lattice
_WALL_SPACING = 0.1  # cells
_WALL_DEPTHS = 0.25 * np.arange(1, 8)  # likewise
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
# A cube is one regular tetrahedron and four corners. Its neighbours are mirrored, so that their faces fit.
_SPLIT = np.array([(0, 3, 5, 6), (1, 0, 3, 5), (2, 0, 3, 6), (4, 0, 5, 6), (7, 3, 5, 6)])


def fill_with_tetrahedra(surface: Surface, resolution: int, subject: str) -> tuple[Floats, Indices]:
    """`resolution` is the number of cells along the longest side. `subject` begins the message of an error."""
    if not len((surface := proper_part(surface)).triangles):
        raise PhysXValueError(f"{subject} has no faces to fill")
    low, size = surface.vertices.min(axis=0), np.ptp(surface.vertices, axis=0)
    counts = np.maximum(np.rint(resolution * size / size.max()), 1).astype(np.intp)
    limits.LATTICE_CELLS.check(int(np.prod(counts, dtype=object)), f"{subject} would be filled from")
    unit = size.max() / _SPAN
    boundary = Boundary(surface._replace(vertices=(surface.vertices - low) / unit))
    if boundary.is_thin:
        raise PhysXValueError(f"{subject} is too thin to fill: make it a cloth or a rope")
    if boundary.is_sheet.any() or boundary.has_opening:
        raise PhysXValueError(f"{subject} is not closed, so it has no inside to fill")

    cell = size / unit / counts
    points, elements = _lattice(counts, cell)
    kept = boundary.contains(points[elements].mean(axis=1))
    kept[_elements_at(_middles_of_walls(boundary, cell) / cell, counts)] = True
    kept = _without_bubbles(elements, _without_hinges(elements, kept))
    used, renumbered = np.unique(elements[kept], return_inverse=True)
    elements = renumbered.reshape(-1, 4)
    return low + unit * _fitted(points[used], elements, boundary), elements


def qualities(points: Floats, elements: Indices) -> Floats:
    """1 for a regular tetrahedron, 0 for a flat one, and negative for one that is inverted."""
    spans = np.diff(points[edges_of(elements)], axis=2)[:, :, 0]
    return np.asarray(6 * np.sqrt(2) * measures(points, elements) / dots(spans, spans).mean(axis=1) ** 1.5)


def _lattice(counts: Indices, cell: Floats) -> tuple[Floats, Indices]:
    """It spans the mesh's box, so a box is filled exactly."""
    cubes = np.indices(tuple(counts)).reshape(3, -1).T[:, None]
    corners = np.ravel_multi_index(tuple(np.moveaxis(cubes + (_CORNERS ^ cubes % 2), -1, 0)), counts + 1)
    points, elements = cell * np.indices(tuple(counts + 1)).reshape(3, -1).T, corners[:, _SPLIT].reshape(-1, 4)
    inverted = measures(points, elements) < 0
    elements[inverted, :2] = elements[inverted, 1::-1]
    return points, elements


def _elements_at(places: Floats, counts: Indices) -> Indices:
    """The lattice's, for places that are given in cells."""
    cubes = np.clip(places.astype(np.intp), 0, counts - 1)
    from_corners = np.abs((places - cubes)[:, None] - (_CORNERS[_SPLIT[1:, 0]] ^ cubes[:, None] % 2)).sum(axis=2)
    within = np.where(from_corners.min(axis=1) < 1, 1 + from_corners.argmin(axis=1), 0)
    return np.asarray(len(_SPLIT) * np.ravel_multi_index(tuple(cubes.T), counts) + within)


def _middles_of_walls(boundary: Boundary, cell: Floats) -> Floats:
    """Points all over the parts that are so thin that the lattice would leave holes in them, or miss them."""
    pieces = split(boundary.faces, np.median(cell) ** 2)[0]
    across = -normalized(area_vectors(pieces))
    across *= np.linalg.norm(across * cell, axis=1, keepdims=True)
    outside = np.column_stack([~boundary.contains(pieces.mean(axis=1) + depth * across) for depth in _WALL_DEPTHS])
    middles = pieces + (np.r_[0, _WALL_DEPTHS][outside.argmax(axis=1), None] / 2 * across)[:, None]
    return np.asarray(split(middles[outside.any(axis=1)], (_WALL_SPACING * np.median(cell)) ** 2)[0].mean(axis=1))


def _without_hinges(elements: Indices, kept: Mask) -> Mask:
    """Fills in all round each node at which the kept elements touch without holding together by their faces."""
    while len(hinges := hinge_nodes(elements[kept])):
        kept = kept | np.isin(elements, hinges).any(axis=1)
    return kept


def _without_bubbles(elements: Indices, kept: Mask) -> Mask:
    """Fills in the sealed gaps that are too small to have a node of their own, as between the turns of a thread."""
    faces, count = face_numbers(elements), len(elements)
    gaps = np.flatnonzero(~kept)
    links = np.column_stack([gaps.repeat(4), count + faces[gaps].ravel()])
    gap_of = components(count + faces.max() + 1, links)[:count]
    is_open = (np.bincount(faces.ravel())[faces] == 1) | ~np.isin(elements, elements[kept])
    return np.asarray(kept | ~np.isin(gap_of, gap_of[is_open.any(axis=1)]))


def _fitted(points: Floats, elements: Indices, boundary: Boundary) -> Floats:
    """Outer nodes go to the surface, and inner ones follow their neighbours."""
    lattice, outer, least = points, np.unique(outer_faces(elements)), _LEAST_QUALITY * qualities(points, elements)
    ends = edges_of(elements).reshape(-1, 2)
    links = scipy.sparse.csr_array((np.ones(2 * len(ends)), np.vstack([ends, ends[:, ::-1]]).T), (len(points),) * 2)
    for _ in range(_ROUNDS):
        moves = lattice + links @ (points - lattice) / links.sum(axis=1)[:, None] - points
        moves[outer] = boundary.nearest_points(points[outer]) - points[outer]
        # Holding a node back can spoil another element, so this goes on until none is left.
        moves, halvings, suspects = moves / 2, np.zeros(len(points), int), np.arange(len(elements))
        while len(spoilt := suspects[qualities(points + moves, elements[suspects]) < least[suspects]]):
            held = np.bincount(elements[spoilt].ravel(), minlength=len(points)) > 0
            halvings += held
            moves[held] *= np.where(halvings[held] < _HALVINGS, 0.5, 0)[:, None]
            suspects = np.flatnonzero(held[elements].any(axis=1) & moves[elements].any(axis=(1, 2)))
        points = points + moves
    return points
