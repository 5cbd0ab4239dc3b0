"""The solid that a mesh means, even if it has holes, flipped faces or parts that run through each other.

A point is inside if its generalised winding number is over a half (Jacobson et al. 2013), which libigl computes along
with nearest points. Lengths here are in cells of the grid that is to be sampled, and so are the tolerances.
"""

from typing import Any

import numpy as np
import scipy

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices, Mask, distinct_rows, dots
from ovphysx.geometry.hull import dimensions
from ovphysx.geometry.mesh import with_area, without_repeats
from ovphysx.geometry.surface import Surface, components

SKIN = 1.0  # on each side of a sheet, which a grid would otherwise miss
_THINNEST = 1.5  # a solid whose mean thickness is less counts as a sheet
_ENCLOSING = 0.96  # the mean winding number behind a part that is not just a sheet
_LEAK = 0.02  # of a part's area, that may be missing from one side for it to count as closed
_DENT = 0.002  # of a mesh's size: how far apart it and its hull may be before the mesh is concave
_PROBE = 0.02  # how far off a face its two sides are tested
_COARSE_AREA, _FINE_AREA = 16.0, 0.25  # of the pieces that are tested, in general and where parts cross
_TREE_AREA = 64.0  # libigl's tree is slow on long triangles
_FAR = 1.5  # in its radii: from here on, a cluster of triangles counts as one
_NEAR_CROSSING = 8.0  # within this, a piece may have a corner in the other part that no test has found
_STRAIGHT_ABOVE = 0.9999  # the cosine from which a point is over a face, and not beside an edge
_PROBE_WEIGHTS = np.array([[1, 1, 1], [28, 1, 1], [1, 28, 1], [1, 1, 28]]) / [[3], [30], [30], [30]]


class Boundary:
    """`surface` is the mesh with its faces turned outwards. It takes a mesh's `proper_part`."""

    def __init__(self, surface: Surface) -> None:
        surface, part = _consistent(surface)
        surface = _outwards(surface, part)
        pieces, owners = split(surface.vertices[surface.triangles], _COARSE_AREA)
        self._windings = _windings_of(surface.vertices[surface.triangles])
        front, back = (np.abs(self._windings(_off(pieces, side)[:, 0])) for side in (1, -1))
        areas = np.linalg.norm(area_vectors(pieces), axis=1)

        def mean_of_part(values: Floats) -> Floats:
            return np.asarray(np.bincount(part[owners], areas * values) / np.bincount(part[owners], areas))[part]

        self.is_sheet: Mask = mean_of_part(np.maximum(front, back)) < _ENCLOSING
        turned = surface.flipped(~self.is_sheet & (mean_of_part(front - back) > 0.5))
        corners = turned.vertices[turned.triangles[~self.is_sheet]]
        self.is_thin = 0 < _mean_thickness(corners) < _THINNEST
        self.is_sheet |= self.is_thin
        self._windings = _windings_of(turned.vertices[turned.triangles[~self.is_sheet]])

        # Two parts that overlap each have faces inside the other, which are no part of the boundary.
        overlaps = not self.is_thin and ((np.minimum(front, back) > 0.5) | (back > 1.5)).any()
        self.surface = turned
        solid = area_vectors(turned.vertices[turned.triangles[~self.is_sheet]])
        self.has_opening = bool(np.linalg.norm(solid.sum(axis=0)) > _LEAK * np.linalg.norm(solid, axis=1).sum())
        self.is_clean = bool(turned.is_closed() and not (overlaps or self.is_sheet.any()))
        corners = turned.vertices[turned.triangles]
        whole = corners, np.arange(len(corners)), corners[:0, 0]
        faces, owners, crossings = self._bare_pieces(corners) if overlaps else whole
        self.faces: Floats = faces  # [n, 3, 3]
        self._face_is_sheet: Mask = self.is_sheet[owners]
        self._crossings = scipy.spatial.KDTree(crossings)
        self._normals = normalized(area_vectors(self.faces))
        self._nearest = _nearest_of(self.faces)

    def contains(self, points: Floats) -> Mask:
        return np.asarray(np.abs(self._windings(points)) > 0.5)

    def nearest_points(self, points: Floats) -> Floats:
        return np.asarray(self._nearest(points)[2])

    def signed_distances(self, points: Floats) -> Floats:
        """Negative inside. The winding number is slow, so the nearest face decides wherever it can."""
        squared, face, foot = self._nearest(points)
        distance, height = np.sqrt(squared), dots(points - foot, self._normals[face])
        is_inside, at_sheet = height < 0, self._face_is_sheet[face]
        doubtful = at_sheet | (np.abs(height) < _STRAIGHT_ABOVE * distance)
        if self._crossings.n:
            nearest = self._crossings.query(foot[~is_inside], distance_upper_bound=_NEAR_CROSSING)[0]
            doubtful[~is_inside] |= nearest < np.inf
        is_inside[doubtful] = self.contains(points[doubtful])
        return np.asarray(np.where(is_inside, -distance, distance) - SKIN * at_sheet)

    def _bare_pieces(self, triangles: Floats) -> tuple[Floats, Indices, Floats]:
        """What is inside no other part, the triangle that each piece is from, and points where parts cross."""
        pieces, owners = split(triangles, _COARSE_AREA)
        found, crossings, is_whole = [], [], np.ones(len(triangles), bool)
        while len(pieces):
            buried = self.contains(_off(pieces, 1).reshape(-1, 3)).reshape(len(pieces), -1)
            touched, large = buried.any(axis=1), _is_large(pieces, _FINE_AREA)
            mixed, is_whole[owners[touched]] = touched & ~buried.all(axis=1), False
            found.append((pieces[~touched], owners[~touched]))
            crossings.append(pieces[mixed & ~large].mean(axis=1))
            pieces, owners = _halves(pieces[mixed & large]), np.tile(owners[mixed & large], 2)
        pieces, owners = map(np.concatenate, zip(*found, strict=True))
        cut = ~is_whole[owners]
        faces = np.concatenate([triangles[is_whole], pieces[cut]])
        return faces, np.concatenate([np.flatnonzero(is_whole), owners[cut]]), np.concatenate(crossings)


def proper_part(surface: Surface) -> Surface:
    """Without the triangles that have no area, or that repeat another and so would count twice."""
    kept = with_area(surface.vertices, surface.triangles)
    once, has_back = without_repeats(surface.triangles[kept])
    single = kept[np.sort(once)]
    # Exporters give faces a back. But where two closed parts touch, each needs its own face.
    if has_back.sum() > len(once) / 2 or (has_back.any() and _consistent(surface.part(single))[0].is_closed()):
        kept = single
    triangles = surface.triangles[kept]
    from_least = np.take_along_axis(triangles, (triangles.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    return surface.part(kept[np.sort(distinct_rows(*from_least.T)[0])])


def is_concave(surface: Surface) -> bool:
    """Whether its hull would fill a hollow, a hole or an opening in it."""
    if not len(surface.triangles) or dimensions(surface.vertices) < 3:
        return False
    vertices = surface.vertices / (_DENT * np.ptp(surface.vertices, axis=0).max())
    own, hull = vertices[surface.triangles], vertices[scipy.spatial.ConvexHull(vertices).simplices]
    lids = split(hull, _COARSE_AREA)[0].mean(axis=1)
    return bool(_nearest_of(own)(lids)[0].max() > 1 or _nearest_of(hull)(own.mean(axis=1))[0].max() > 1)


def area_vectors(triangles: Floats) -> Floats:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def normalized(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def _mean_thickness(triangles: Floats) -> float:
    """That of the plate with the same volume and area."""
    if not len(triangles):
        return 0.0
    areas = area_vectors(triangles)
    volume = dots(triangles[:, 0] - triangles.mean(axis=(0, 1)), areas).sum() / 3
    return float(2 * abs(volume) / np.linalg.norm(areas, axis=1).sum())


def _consistent(surface: Surface) -> tuple[Surface, Indices]:
    """Winds each connected part as most of its area is wound. Also returns the part of each triangle."""
    count, (one, other) = len(surface.triangles), surface.edge_pairs().T
    agree = surface.triangles.ravel()[one] != surface.triangles.ravel()[other]
    # Each triangle has a node for either winding, and a link joins windings that fit together.
    links = np.column_stack([one // 3, other // 3 + count * ~agree])
    own, opposite = components(2 * count, np.vstack([links, (links + count) % (2 * count)])).reshape(2, count)
    areas = np.bincount(own, np.linalg.norm(area_vectors(surface.vertices[surface.triangles]), axis=1), 2 * count)
    flips = (areas[opposite] > areas[own]) | ((areas[opposite] == areas[own]) & (opposite < own))
    return surface.flipped(flips), np.unique(np.minimum(own, opposite), return_inverse=True)[1]


def _outwards(surface: Surface, part: Indices) -> Surface:
    """Turns each closed part outwards, unless it is a hollow: wound against the largest, and wholly inside others."""
    corners = surface.vertices[surface.triangles]
    areas, middles = area_vectors(corners), corners.mean(axis=1)
    sums = np.column_stack([np.bincount(part, column) for column in areas.T])
    is_closed = np.linalg.norm(sums, axis=1) < _LEAK * np.bincount(part, np.linalg.norm(areas, axis=1))
    centres = np.column_stack([np.bincount(part, column) for column in middles.T]) / np.bincount(part)[:, None]
    volumes = np.bincount(part, dots(middles - centres[part], areas)) * is_closed
    surface, against = surface.flipped(volumes[part] < 0), volumes * volumes[np.abs(volumes).argmax()] < 0
    if not against.any():
        return surface
    corners = surface.vertices[surface.triangles]
    is_out = _windings_of(corners)(_off(corners[against[part]], 1).reshape(-1, 3)) < 0.5
    is_hollow = against & (np.bincount(part[against[part]].repeat(4), is_out, len(against)) == 0)
    return surface.flipped(is_hollow[part])


def _is_large(triangles: Floats, area: float) -> Mask:
    """A sliver counts as an eighth as wide as it is long."""
    edges = triangles - np.roll(triangles, 1, axis=1)
    sizes = np.maximum(np.linalg.norm(area_vectors(triangles), axis=1), dots(edges, edges).max(axis=1) / 64)
    return np.asarray(sizes > area)


def _halves(triangles: Floats) -> Floats:
    """Cut across their longest edges: all first halves, and then all second."""
    edges = np.roll(triangles, -1, axis=1) - triangles
    order = (dots(edges, edges).argmax(axis=1)[:, None] + np.arange(3)) % 3
    a, b, c = np.take_along_axis(triangles, order[:, :, None], axis=1).swapaxes(0, 1)
    return np.concatenate([np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)])


def split(triangles: Floats, area: float) -> tuple[Floats, Indices]:
    owners = np.arange(len(triangles))
    found = [(triangles[:0], owners[:0])]
    while len(triangles):
        large = _is_large(triangles, area)
        found.append((triangles[~large], owners[~large]))
        triangles, owners = _halves(triangles[large]), np.tile(owners[large], 2)
    return np.concatenate([pieces for pieces, _ in found]), np.concatenate([owners for _, owners in found])


def _off(triangles: Floats, side: int) -> Floats:
    """[n, 4, 3]: points just off the middle of each, and off near its corners."""
    return np.asarray(_PROBE_WEIGHTS @ triangles + side * _PROBE * normalized(area_vectors(triangles))[:, None])


def _windings_of(triangles: Floats) -> Any:
    import igl  # here, as it loads a large library that few scenes need

    if not len(triangles):
        return lambda points: np.zeros(len(points))
    triangles, tree = split(triangles, _TREE_AREA)[0], igl.FastWindingNumberBVH()
    tree.init(triangles.reshape(-1, 3), np.arange(triangles.size // 3).reshape(-1, 3))
    return lambda points: tree.winding_number(np.ascontiguousarray(points, float), _FAR) if len(points) else np.zeros(0)


def _nearest_of(triangles: Floats) -> Any:
    """A function that gives the squared distances of points, their nearest triangles, and the nearest points."""
    import igl

    vertices, corners, tree = triangles.reshape(-1, 3), np.arange(triangles.size // 3).reshape(-1, 3), igl.AABB()
    tree.init(vertices, corners)
    return lambda points: tree.squared_distance(vertices, corners, np.ascontiguousarray(points, float))
