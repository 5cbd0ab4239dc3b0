"""A solid's convex edges in short segments: all of it that can be first to touch a face or an edge of another.

Lengths are in cells. kernels/collision/fields/ridges.cuh tests the segments against another shape's distances.
"""

import numpy as np

from ovphysx.description import RIDGE, Floats, Table
from ovphysx.geometry.arrays import Indices, Mask, distinct_rows, dots, runs, starts_of
from ovphysx.geometry.boundary import Boundary, area_vectors, normalized
from ovphysx.geometry.mesh import hilbert_keys, without_repeats
from ovphysx.geometry.surface import Surface
from ovphysx.tensors.fields import RIDGE_CELLS

_FLAT = 1e-3  # the sine of a bend that is only rounding
_GENTLE = 0.98  # the cosine between the normals at an edge that is no crease
_SHARP = 0.35  # the cosine between the normals at an edge that has points inset from it
_INSETS = (2, 8, 32)  # clear of the rounding of the other shape's edges, and for as deep as they may sink in
_MOST_NEIGHBOURS = 16  # of a vertex that are compared, so that a fan cannot take quadratic time
_ANCHOR_HALVINGS = 6
_ANCHOR_SPACING = 2.0  # a point deep in a dense mesh is slow to measure, so neighbours share the way to theirs


def find_ridges(boundary: Boundary, depth: float) -> Table:
    """In an order that keeps runs of them close together. No anchor is deeper than `depth`."""
    once = without_repeats(boundary.surface.triangles)[0]
    surface = boundary.surface._replace(triangles=boundary.surface.triangles[once])
    ridges, is_sheet = _segments(surface, boundary.is_sheet[once], boundary)
    if not boundary.is_clean and (kept := _is_bare(ridges, boundary)).any():
        ridges, is_sheet = ridges[kept], is_sheet[kept]
    insets = np.concatenate([_insets(ridges[~is_sheet], boundary, inset) for inset in _INSETS])
    ridges, is_sheet = np.concatenate([ridges, insets]), np.pad(is_sheet, (0, len(insets)))
    ridges["anchor"][is_sheet] *= depth
    first, like = _one_in_each_place(solid := ridges[~is_sheet], _ANCHOR_SPACING)
    scales = np.linalg.norm(anchors := _anchors(solid[first], boundary, depth), axis=1, keepdims=True)
    ridges["anchor"][~is_sheet] = anchors[like] + scales[like] * (solid["anchor"] - solid["anchor"][first[like]])
    return ridges[np.argsort(hilbert_keys(ridges["middle"]), kind="stable")]


def _segments(surface: Surface, is_sheet: Mask, boundary: Boundary) -> tuple[Table, Mask]:
    """With anchors of unit length."""
    points, triangles = surface.vertices, surface.triangles
    starts, ends = triangles.ravel(), np.roll(triangles, -1, axis=1).ravel()
    normals, is_sheet = normalized(area_vectors(points[triangles])).repeat(3, axis=0), is_sheet.repeat(3)
    across = np.cross(normals, normalized(points[ends] - points[starts]))  # from each edge into its own face
    one, other = surface.edge_pairs().T
    beyond, loose = across.copy(), ~is_sheet
    beyond[one], loose[one], loose[other] = across[other], False, False
    middles, along = (points[starts] + points[ends]) / 2, np.cross(across, normals)
    beyond[loose] = _across_cracks(middles[loose], along[loose], across[loose], boundary)
    rise = dots(beyond, normals)
    # A sheet's valley is a ridge from behind.
    outwards = np.where(rise > _FLAT, -1, 1)[:, None] * (normals + np.cross(beyond, along)) - across - beyond
    is_ridge = (rise < -_FLAT) | (is_sheet & ((rise > _FLAT) | (dots(beyond, across) > 0)))
    is_ridge[other] = False

    # A gentle edge between two creases, as across the flank of a thread, is covered by the ridges at its ends.
    is_gentle = dots(beyond, across) < -_GENTLE
    is_gentle[other] = is_gentle[one]
    at_crease = np.bincount(np.r_[starts[~is_gentle], ends[~is_gentle]], minlength=len(points)) > 0
    is_short = np.linalg.norm(points[ends] - points[starts], axis=1) < 2 * RIDGE_CELLS
    is_ridge &= ~(is_gentle & is_short & at_crease[starts] & at_crease[ends])

    edges = np.flatnonzero(is_ridge)
    spans = points[ends[edges]] - points[starts[edges]]
    counts = np.ceil(np.linalg.norm(spans, axis=1) / RIDGE_CELLS).astype(np.intp)
    edge, place = runs(counts)
    ridges = np.zeros(len(edge), RIDGE)
    ridges["half"] = spans[edge] / (2 * counts[edge, None])
    ridges["middle"] = points[starts[edges[edge]]] + (2 * place[:, None] + 1) * ridges["half"]
    ridges["faces"] = np.stack([across, beyond], axis=1)[edges[edge]]
    ridges["anchor"] = -normalized(outwards)[edges[edge]]
    ridges["onward"] = normalized(ridges["half"])[:, None] * [[-1], [1]]
    ridges["onward"][place == 0, 0] = _onward(surface, starts[edges], -spans)
    ridges["onward"][place == counts[edge] - 1, 1] = _onward(surface, ends[edges], spans)
    return ridges, is_sheet[edges[edge]]


def _across_cracks(middles: Floats, along: Floats, across: Floats, boundary: Boundary) -> Floats:
    """The way into the next face from edges that no triangle shares. Where there is none, it is straight down."""
    down = np.cross(across, along)
    ways = boundary.nearest_points(middles + (down - across) / 2) - middles
    ways -= dots(ways, along)[:, None] * along
    return np.where(dots(ways, ways)[:, None] > 0.01, normalized(ways), down)


def _onward(surface: Surface, vertices: Indices, directions: Floats) -> Floats:
    """For each vertex, the direction of the edge that leaves it most nearly along a given one."""
    starts = surface.triangles.ravel().repeat(2)
    ends = np.stack([np.roll(surface.triangles, turn, axis=1) for turn in (1, -1)], axis=-1).ravel()
    starts, ends = np.divmod(np.unique(starts * len(surface.vertices) + ends), len(surface.vertices))
    counts = np.bincount(starts, minlength=len(surface.vertices))
    first, best = starts_of(counts)[vertices], -normalized(directions)
    for step in range(_MOST_NEIGHBOURS):
        neighbours = ends[first + step * counts[vertices] // _MOST_NEIGHBOURS]
        leaving = normalized(surface.vertices[neighbours] - surface.vertices[vertices])
        best = np.where(dots(leaving - best, directions)[:, None] > 0, leaving, best)
    return best


def _is_bare(ridges: Table, boundary: Boundary) -> Mask:
    """Whether there is air to both sides, as there is not at a crack in a face, or where another part covers it."""
    aside = normalized(ridges["faces"][:, 0] - ridges["faces"][:, 1])
    above = ridges["middle"] - 0.05 * ridges["anchor"]
    return np.asarray(~boundary.contains(above + aside / 2) & ~boundary.contains(above - aside / 2))


def _insets(ridges: Table, boundary: Boundary, inset: float) -> Table:
    """Points on the faces beside sharp edges. Where two solids stand flush, neither's edges are over the other."""
    sharp = ridges[dots(ridges["faces"][:, 0], ridges["faces"][:, 1]) > -_SHARP]
    inwards, along = sharp["faces"].reshape(-1, 3), normalized(sharp["half"]).repeat(2, axis=0)
    anchors = sharp["anchor"].repeat(2, axis=0)
    points = np.zeros(len(inwards), RIDGE)
    points["middle"] = sharp["middle"].repeat(2, axis=0) + inset * inwards
    points["half"] = _FLAT * along  # next to nothing, but it tells the ends apart
    points["faces"], points["onward"] = inwards[:, None] * [[-1], [1]], along[:, None] * [[-1], [1]]
    points["anchor"] = normalized(anchors - dots(anchors, inwards)[:, None] * inwards)
    misses = np.linalg.norm(boundary.nearest_points(points["middle"]) - points["middle"], axis=1)
    points = np.compress(misses < 0.01, points)
    return np.take(points, _one_in_each_place(points, inset)[0])


def _one_in_each_place(ridges: Table, size: float) -> tuple[Indices, Indices]:
    """The first of those in each cube of a size whose anchors point alike, and which of these each is like."""
    return distinct_rows(*np.floor(ridges["middle"] / size).T, *np.rint(2 * ridges["anchor"]).T)


def _anchors(ridges: Table, boundary: Boundary, depth: float) -> Floats:
    """Each goes as far in as is still well inside, and then away from whatever other face is near, as at a corner."""
    middles, anchors, unsure = ridges["middle"], depth * ridges["anchor"].astype(float), np.arange(len(ridges))
    for _ in range(_ANCHOR_HALVINGS):
        depths = -boundary.signed_distances(middles[unsure] + anchors[unsure])
        unsure = unsure[depths < np.minimum(0.3 * np.linalg.norm(anchors[unsure], axis=1), 0.5)]
        anchors[unsure] /= 2
    wanted = 0.5 * np.linalg.norm(anchors, axis=1, keepdims=True)
    for _ in range(2):
        feet = boundary.nearest_points(middles + anchors)
        moved = feet + wanted * normalized(middles + anchors - feet)
        is_deeper = boundary.signed_distances(moved) < -np.linalg.norm(middles + anchors - feet, axis=1)
        anchors[is_deeper] = (moved - middles)[is_deeper]
    return np.asarray(anchors)
