"""A collider as the convex pieces that MuJoCo can collide."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
import scipy

from ovphysx.description import Floats, Mesh, ShapeKind
from ovphysx.geometry.decomposition import decompose
from ovphysx.geometry.hull import dimensions
from ovphysx.geometry.poses import Pose, float3
from ovphysx.geometry.round import Round
from ovphysx.geometry.solids import CORNERS
from ovphysx.geometry.surface import Surface
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.umbrella.engines.mujoco.builder import WORLD, SpecBuilder

_GEOM = mujoco.mjtGeom
_Z_TO_X = Pose(rotation=(0.5, 0.5, 0.5, 0.5))
_SIDES = 64  # of a round shape that becomes a hull
_DEPTH = 0.1  # m: of the solid behind a surface. A soft contact would let a body through a thin one
_SHEET = 0.001  # m: the thickness of a flat hull that moves
_SAME_VOLUME = 1e-4  # as a share
_MOST_PIECES = 32
_MOST_TRIANGLES = 20_000  # of one mesh that is not convex


class Piece(NamedTuple):
    kind: Any
    size: Any = (0.0, 0.0, 0.0)
    pose: Pose = Pose()  # in the shape's frame
    points: Floats | None = None  # of a hull


def pieces(builder: SpecBuilder, collider: Any) -> list[Piece]:
    half, radius, stretch = collider["half_extents"], collider["radius"], collider["stretch"]
    is_even = (stretch == 1).all()
    match ShapeKind(collider["kind"]):
        case ShapeKind.SPHERE:
            return [Piece(_GEOM.mjGEOM_SPHERE if is_even else _GEOM.mjGEOM_ELLIPSOID, radius * stretch)]
        case ShapeKind.BOX if half.all():
            return [Piece(_GEOM.mjGEOM_BOX, half)]
        case ShapeKind.BOX:
            return [_polyhedron(builder, collider, CORNERS * half)]
        case ShapeKind.PLANE:
            return [Piece(_GEOM.mjGEOM_PLANE, (0.0, 0.0, 1.0))]
        case ShapeKind.CAPSULE if is_even and half[0]:
            return [Piece(_GEOM.mjGEOM_CAPSULE, (radius, half[0], 0.0), _Z_TO_X)]
        case ShapeKind.CAPSULE:
            return [_hull(Round(half[0], radius, radius, True).surface_points(_SIDES // 2) * stretch)]
        case ShapeKind.CYLINDER if half[1] == half[2] and half.all() and is_even:
            return [Piece(_GEOM.mjGEOM_CYLINDER, (half[1], half[0], 0.0), _Z_TO_X)]
        case ShapeKind.CYLINDER | ShapeKind.CONE as kind:
            unit = Round(1.0, 1.0, float(kind is ShapeKind.CYLINDER), False)
            return [_polyhedron(builder, collider, unit.surface_points(_SIDES) * half * stretch)]
        case ShapeKind.HULL:
            return [_polyhedron(builder, collider, builder.scene.hulls[collider["hull"]].vertices * stretch)]
        case ShapeKind.MESH if _is_dynamic(builder, collider):
            return _decomposition(builder, collider, builder.scene.meshes[collider["mesh"]])
        case ShapeKind.MESH:
            return _surface(builder, collider, builder.scene.meshes[collider["mesh"]])
        case ShapeKind.DEFORMABLE:
            builder.warn(collider["path"], "deformables are left out")
            return []


def _hull(points: Floats) -> Piece:
    return Piece(_GEOM.mjGEOM_MESH, points=np.unique(points, axis=0))


def _polyhedron(builder: SpecBuilder, collider: Any, points: Floats) -> Piece:
    _, widths, directions = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    if widths[2] > 1e-6 * widths[0]:
        return _hull(points)
    if not _is_dynamic(builder, collider):
        depth, normal = _DEPTH, directions[2] * (1 if directions[2] @ _up(builder, collider) >= 0 else -1)
    else:
        depth, normal = _SHEET, directions[2]
        points = points + normal * depth * builder.metre / 2
    builder.warn(collider["path"], f"a shape cannot be flat, so it is {depth * builder.metre:g} thick")
    return _hull(np.vstack([points, points - normal * depth * builder.metre]))


def _is_dynamic(builder: SpecBuilder, collider: Any) -> bool:
    return collider["body"] != WORLD and not builder.scene.bodies["kinematic"][collider["body"]]


def _decomposition(builder: SpecBuilder, collider: Any, mesh: Mesh) -> list[Piece]:
    builder.warn(collider["path"], "a distance field collides as a convex decomposition")
    surface = Surface(mesh.vertices.astype(float), mesh.triangles.astype(np.intp), mesh.faces.astype(np.intp))
    runs = decompose(surface, _MOST_PIECES if dimensions(surface.vertices) == 3 else 1)
    return [_polyhedron(builder, collider, points * collider["stretch"]) for points in runs]


def _surface(builder: SpecBuilder, collider: Any, mesh: Mesh) -> list[Piece]:
    """Left to itself, MuJoCo would take the hull, and fill every bowl and valley."""
    corners = (mesh.vertices * collider["stretch"])[mesh.triangles]
    points = corners.reshape(-1, 3)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2
    areas = np.linalg.norm(normals, axis=1, keepdims=True)
    depth = _DEPTH * builder.metre
    if (mesh.wings >= 0).all() and (volume := np.sum(corners[:, 0] * normals) / 3):
        if _fills_hull(points, abs(volume)):
            builder.warn(collider["path"], "a closed convex triangle mesh is solid, not a surface")
            return [_hull(points)]
        outward, depth = np.sign(volume), min(depth, abs(volume) / areas.sum())  # half the thickness of a slab
    else:
        outward = 1 if normals.sum(axis=0) @ _up(builder, collider) >= 0 else -1
    backs = corners - (outward * depth * normals / areas)[:, None]
    prisms = np.concatenate([corners, backs], axis=1)
    if np.allclose(normals / areas, normals[0] / areas[0]) and _fills_hull(prisms.reshape(-1, 3), depth * areas.sum()):
        prisms = prisms.reshape(1, -1, 3)
    if len(prisms) > _MOST_TRIANGLES:
        raise PhysXValueError(
            f"{collider['path']}: MuJoCo collides only convex shapes, and {len(prisms):,} triangles are too many to "
            f"give each its own (at most {_MOST_TRIANGLES:,}); simplify the mesh, or use convexDecomposition"
        )
    builder.warn(collider["path"], f"a triangle mesh is made of prisms that reach {depth:.3g} behind its surface")
    return [_hull(prism) for prism in prisms]


def _fills_hull(points: Floats, volume: float) -> bool:
    try:
        return bool(abs(scipy.spatial.ConvexHull(points).volume - volume) <= _SAME_VOLUME * volume)
    except scipy.spatial.QhullError:
        return False


def _up(builder: SpecBuilder, collider: Any) -> Floats:
    """Returns the direction against gravity, or else the stage's up axis, in the shape's frame."""
    scene = builder.scene
    up = -scene.gravity if scene.gravity.any() else np.eye(3)["XYZ".index(scene.up_axis)]
    pose = builder.pose(collider["body"]) @ Pose.of(collider["pose"])
    return np.array(pose.inverse().rotate(float3(up)))
