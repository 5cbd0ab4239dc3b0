"""The collision approximations of a mesh: triangles, a convex hull, convex pieces, a bounding sphere or a bounding box.

Each is made from points that have been scaled already.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from ovphysx.description import Floats, Hull, ShapeKind
from ovphysx.geometry.arrays import Indices, box_centre, dots
from ovphysx.geometry.hull import cook_hull
from ovphysx.geometry.mass import box_mass, surface_mass, total_mass
from ovphysx.geometry.mesh import cook_meshes
from ovphysx.geometry.round import Round
from ovphysx.geometry.solids import CORNERS, NOTHING, Shape, Solid, hull_shape, hull_solid, quaternion
from ovphysx.geometry.surface import Surface

_ON_THE_SPHERE = 1e-7  # of its radius: how far outside a point may be left
_MOST_SPHERES = 200  # rounding could make the search circle; it takes about ten
_BOX_FACES = 24  # how many of a hull's largest faces are tried as a side of its box
_BOX_EDGES = 256  # and how many edges of its outline, seen from each of them
_WORTH_TURNING = 0.99  # the share of the upright box's size that a turned one must stay under


def triangle_shape(surface: Surface, part_of_face: Indices, sheet_thickness: float, base: float = 0.0) -> Shape:
    """Makes a triangle mesh with the mass of what it encloses, or of its hull if it is open.

    A height field's `base` is how far it is solid under its lowest point, and is negative if it is upside down.
    """
    solids, up = [], np.sign(base)
    for part, (mesh, centre) in cook_meshes(surface, part_of_face).items():
        corners = mesh.vertices[np.bincount(mesh.triangles.ravel(), minlength=len(mesh.vertices)) > 0]
        half = np.abs(corners).max(axis=0).astype(float)
        if base:
            bottom = up * (up * surface.vertices[:, 2]).min() - base
            lift = np.array([0, 0, (centre[2] - up * half[2] - bottom) / 2])
            mesh = replace(mesh, vertices=(mesh.vertices + lift).astype(np.float32), solid_up=float(up))
            centre, half = centre - lift, half + np.abs(lift)
        solids.append(Solid(ShapeKind.MESH, half, position=centre, mesh=mesh, part=part))
    if not solids:
        return NOTHING
    return Shape(
        tuple(solids), lambda: surface_mass(surface) or hull_shape(surface.vertices, sheet_thickness).mass_properties()
    )


def convex_shape(points: Floats, vertex_limit: int | None, sheet_thickness: float) -> Shape:
    """Makes a convex hull. Its mass is that of the full hull, so that a vertex limit does not change it."""
    shape = hull_shape(points, sheet_thickness)
    for solid in shape.solids:
        if solid.hull and vertex_limit and len(solid.hull.vertices) > vertex_limit:
            reduced = cook_hull(fewer_vertices(solid.hull, vertex_limit) + solid.position)
            return shape._replace(solids=(hull_solid(*reduced),)) if reduced else NOTHING
    return shape


def compound_shape(pieces: Sequence[Floats], surface: Surface, vertex_limit: int, sheet_thickness: float) -> Shape:
    """Convex pieces overlap and bridge hollows, so they give the mass only of a surface that is open."""
    shapes = [shape for points in pieces if (shape := convex_shape(points, vertex_limit, sheet_thickness)).solids]
    if not shapes:
        return NOTHING
    solids = tuple(solid for shape in shapes for solid in shape.solids)
    return Shape(solids, lambda: surface_mass(surface) or total_mass([shape.mass_properties() for shape in shapes]))


def bounding_sphere_shape(points: Floats) -> Shape:
    centre, radius = bounding_sphere(points) if len(points) else (np.zeros(3), 0.0)
    if radius == 0:
        return NOTHING
    ball = Round(0.0, radius, radius, capped=True)
    return Shape(
        (Solid(ShapeKind.SPHERE, radius=radius, position=centre),), lambda: ball.mass_properties().moved(centre)
    )


def bounding_box_shape(points: Floats, sheet_thickness: float) -> Shape:
    """Makes an oriented bounding box. That of a flat mesh is a rectangle, which only a hull can represent."""
    if (cooked := cook_hull(points)) is None:
        return NOTHING
    hull, hull_centre = cooked
    centre, half_extents, axes = bounding_box(hull)
    centre = centre + hull_centre
    if len(hull.faces) == 2:
        return hull_shape(CORNERS * half_extents @ axes.T + centre, sheet_thickness)
    box = Solid(ShapeKind.BOX, half_extents, position=centre, rotation=quaternion(axes))
    return Shape((box,), lambda: box_mass(half_extents).transformed(axes).moved(centre))


def fewer_vertices(hull: Hull, limit: int) -> Floats:
    """Greedily picks `limit` of a larger hull's vertices, at least four: each is the farthest outside those so far."""
    points = hull.vertices
    if len(hull.faces) == 2:
        points = points @ _plane_axes(hull.normals[0])
    chosen = _simplex(points)
    planes, heights = np.zeros((len(points), points.shape[1] + 1)), np.zeros(len(points))
    stale = np.ones(len(points), bool)
    while len(chosen) < limit:
        # Each point remembers the plane that it is highest above, and looks again only when that one has gone.
        equations = scipy.spatial.ConvexHull(points[chosen], qhull_options="QJ").equations
        above = points[stale] @ equations[:, :-1].T + equations[:, -1]
        planes[stale], heights[stale] = equations[above.argmax(axis=1)], above.max(axis=1)
        heights[chosen] = -np.inf
        chosen.append(int(heights.argmax()))
        stale = planes[:, :-1] @ points[chosen[-1]] + planes[:, -1] >= 0
    return hull.vertices[chosen]


def bounding_sphere(points: Floats) -> tuple[Floats, float]:
    """Returns the centre and radius of the minimal sphere, by adding the farthest point to a support set."""
    support, centre, radius = [points[0]], points[0], 0.0
    for _ in range(_MOST_SPHERES):
        distances = np.linalg.norm(points - centre, axis=1)
        if distances.max() <= radius * (1 + _ON_THE_SPHERE):
            break
        support, centre, radius = _smallest_sphere(support, [points[distances.argmax()]])
    return centre, float(np.linalg.norm(points - centre, axis=1).max())


def bounding_box(hull: Hull) -> tuple[Floats, Floats, Floats]:
    """The centre, half extents and axes, as columns, of a tight box. It is upright unless turning it gains enough."""
    points = hull.vertices
    areas = [np.linalg.norm(np.cross(points[face], points[np.roll(face, 1)]).sum(axis=0)) for face in hull.faces]
    largest = np.argsort(areas, kind="stable")[-_BOX_FACES:]
    turned = min((_box_on(points, normal) for normal in hull.normals[largest]), key=lambda axes: _area(points @ axes))
    axes = turned if _area(points @ turned) < _WORTH_TURNING * _area(points) else np.eye(3)
    return axes @ box_centre(points @ axes), np.ptp(points @ axes, axis=0) / 2, axes


def _simplex(points: Floats) -> list[int]:
    """A large triangle or tetrahedron: each corner is the farthest from the line or plane of those before it."""
    chosen = [int(dots(points, points).argmax())]
    rest = points - points[chosen[0]]
    for _ in range(points.shape[1]):
        chosen.append(int(dots(rest, rest).argmax()))
        direction = rest[chosen[-1]] / np.linalg.norm(rest[chosen[-1]])
        rest = rest - np.outer(rest @ direction, direction)
    return chosen


def _smallest_sphere(inside: list[Floats], touching: list[Floats]) -> tuple[list[Floats], Floats, float]:
    """Welzl's recursion: the points that hold the ball, its centre and its radius."""
    arms = np.array(touching) - touching[0]
    centre = touching[0] + np.linalg.lstsq(arms, dots(arms, arms) / 2)[0]
    support, radius = touching, float(np.linalg.norm(centre - touching[0]))
    for count, point in enumerate(inside if len(touching) < 4 else []):
        if np.linalg.norm(point - centre) > radius * (1 + _ON_THE_SPHERE):
            support, centre, radius = _smallest_sphere(inside[:count], [*touching, point])
    return support, centre, radius


def _box_on(points: Floats, normal: Floats) -> Floats:
    """The axes of the smallest box with a side facing `normal`. Another side lies along an edge of the outline."""
    plane = _plane_axes(normal)
    outline = scipy.spatial.ConvexHull(points @ plane)
    corners = outline.points[outline.vertices]
    along = corners - np.roll(corners, 1, axis=0)
    along = along[np.argsort(dots(along, along), kind="stable")[-_BOX_EDGES:]]
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    areas = np.ptp(corners @ along.T, axis=0) * np.ptp(corners @ (along[:, ::-1] * [-1, 1]).T, axis=0)
    first = plane @ along[areas.argmin()]
    return np.column_stack([first, np.cross(normal, first), normal])


def _area(points: Floats) -> float:
    """Returns half the area of the points' axis-aligned bounding box. Volume could not rank flat boxes."""
    sides = np.ptp(points, axis=0)
    return float(sides @ np.roll(sides, 1))


def _plane_axes(normal: Floats) -> Floats:
    return np.linalg.svd(normal[None])[2][1:].T
