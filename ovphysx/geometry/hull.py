"""Cooks points into a convex polyhedron whose faces are whole polygons."""

import numpy as np
import scipy  # it imports each of its parts at first use, which spares scenes without meshes

from ovphysx.description import Floats, Hull
from ovphysx.geometry.arrays import Indices, box_centre, starts_of

# Points are stored in float32 and often printed with six digits, so a flat face is only flat to about this much.
_SIZE_TOLERANCE = 2e-6  # of the greatest half extent
_POSITION_TOLERANCE = 2e-7  # of the greatest coordinate
_THINNEST = 4.0  # in tolerances: anything thinner has lost that dimension


def cook_hull(points: Floats) -> tuple[Hull, Floats] | None:
    """The hull of `points` and the position of its centre, or None if they all lie on one line."""
    unit, axes, tolerance = _span(points)
    if axes.shape[1] < 2:
        return None
    if axes.shape[1] == 2:
        outline = scipy.spatial.ConvexHull(unit @ axes, qhull_options=f"C{tolerance:.12f}").vertices
        corners, counts = np.concatenate([outline, outline[::-1]]), np.full(2, len(outline))
    else:
        corners, counts = _polygons(unit, tolerance)

    used, corners = np.unique(corners, return_inverse=True)
    centre = box_centre(points[used])
    vertices = points[used] - centre
    faces = np.split(corners.astype(np.int32), np.cumsum(counts)[:-1])
    return Hull(vertices, _normals(vertices, corners, counts), tuple(faces)), centre


def fan_triangles(hull: Hull) -> Floats:
    """The surface as [n, 3, 3] triangles that face outwards. Two in each face have no area."""
    return _fans(hull.vertices, np.concatenate(hull.faces), np.array([len(face) for face in hull.faces]))


def dimensions(points: Floats) -> int:
    """Returns 3 for points that enclose a volume, 2 for coplanar ones, and fewer for those without area."""
    return len(_span(points)[1].T)


def _span(points: Floats) -> tuple[Floats, Floats, float]:
    """The points scaled into a unit box, the directions that they spread in as columns, and their rounding."""
    if len(points) < 3 or not (size := np.ptp(points, axis=0).max() / 2):
        return points, np.empty((3, 0)), 0.0
    centre = box_centre(points)
    unit = (points - centre) / size
    tolerance = _SIZE_TOLERANCE + _POSITION_TOLERANCE * np.abs(centre).max() / size
    axes = np.linalg.eigh(np.cov(unit.T))[1]
    return unit, axes[:, np.ptp(unit @ axes, axis=0) >= _THINNEST * tolerance], tolerance


def _polygons(points: Floats, tolerance: float) -> tuple[Indices, Indices]:
    """The corners of all faces, one face after another, and how many each face has."""
    # Merging nearly flat facets can tangle on noisy points. Each retry merges less, and the last one cannot fail.
    for options in (f"C{tolerance:.12f}", "Qt"):
        try:
            corners, counts = _ordered_corners(scipy.spatial.ConvexHull(points, qhull_options=options))
        except scipy.spatial.QhullError:
            continue
        if _is_closed(corners, counts):
            return corners, counts
    return _ordered_corners(scipy.spatial.ConvexHull(points, qhull_options="QJ"))


def _ordered_corners(hull: "scipy.spatial.ConvexHull") -> tuple[Indices, Indices]:
    # SciPy always triangulates, but the triangles of one merged facet keep the very same plane.
    planes, face_of_triangle = np.unique(hull.equations, axis=0, return_inverse=True)
    face, corner = np.divmod(np.unique(face_of_triangle[:, None] * hull.npoints + hull.simplices), hull.npoints)
    counts = np.bincount(face)
    starts = starts_of(counts)

    spokes = hull.points[corner] - (np.add.reduceat(hull.points[corner], starts) / counts[:, None])[face]
    first = spokes[starts]
    second = np.cross(planes[:, :3], first)
    angles = np.arctan2((spokes * second[face]).sum(axis=1), (spokes * first[face]).sum(axis=1))
    return corner[np.lexsort((angles, face))], counts


def _following(corners: Indices, counts: Indices) -> Indices:
    """For each corner, the next one round its face."""
    ends = np.cumsum(counts)
    following = np.roll(corners, -1)
    following[ends - 1] = corners[ends - counts]
    return following


def _is_closed(corners: Indices, counts: Indices) -> bool:
    """Whether each edge is walked exactly once in each direction."""
    following, base = _following(corners, counts), corners.max() + 1
    edges = np.unique(corners * base + following)
    return len(edges) == len(corners) and np.array_equal(edges, np.sort(following * base + corners))


def _fans(vertices: Floats, corners: Indices, counts: Indices) -> Floats:
    hubs = np.repeat(corners[starts_of(counts)], counts)
    return np.stack([vertices[hubs], vertices[corners], vertices[_following(corners, counts)]], axis=1)


def _normals(vertices: Floats, corners: Indices, counts: Indices) -> Floats:
    """Averages each face's normal by area, as Qhull's own plane fits only the first facet that it merged."""
    a, b, c = _fans(vertices, corners, counts).swapaxes(0, 1)
    areas = np.add.reduceat(np.cross(b - a, c - a), starts_of(counts))
    normals: Floats = areas / np.linalg.norm(areas, axis=1, keepdims=True)
    return normals
