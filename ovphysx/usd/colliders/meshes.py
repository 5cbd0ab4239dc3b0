"""Reads mesh prims, merges those of a `PhysxMeshMergeCollisionAPI`, and chooses the collision approximation of each."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Usd, UsdGeom

from ovphysx import limits
from ovphysx.description import Floats
from ovphysx.geometry.approximations import (
    bounding_box_shape,
    bounding_sphere_shape,
    compound_shape,
    convex_shape,
    triangle_shape,
)
from ovphysx.geometry.arrays import Indices, Mask
from ovphysx.geometry.decomposition import decompose
from ovphysx.geometry.distance_field import field_shape
from ovphysx.geometry.hull import dimensions
from ovphysx.geometry.solids import Shape
from ovphysx.geometry.spheres import spheres_shape
from ovphysx.geometry.surface import Surface, weld
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.colliders.cooking import Recipe, Scaling
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.frames import check_finite, read_matrix
from ovphysx.usd.stage.tree import Node, Tree

_FEWEST_VERTICES = 4
_ORIENTATIONS = ("rightHanded", "leftHanded")
_LEAST_RESOLUTION = 8
_EXACT = ("none", "meshSimplification", "sdf", "sphereFill")  # as triangles, on whatever is not dynamic
_CONCAVE = ("sdf", "sphereFill")
_APPROXIMATE = ("convexHull", "convexDecomposition", "boundingSphere", "boundingCube")
_COLLECTION = "collection:collisionmeshes"


class Polygons:
    """The content of a mesh prim. The faces that are holes have no corners."""

    def __init__(self, points: Floats, counts: Indices, corners: Indices, clockwise: Mask) -> None:
        self._points, self.counts, self._corners, self._clockwise = points, counts, corners, clockwise

    @functools.cached_property
    def points(self) -> Floats:
        """The points that the faces use, or all if there are no faces, which a convex shape does not need."""
        return self._points[np.unique(self._corners)] if len(self.counts) else self._points

    @functools.cached_property
    def surface(self) -> Surface:
        surface = weld(self._points, self.counts, self._corners)
        return surface.flipped(self._clockwise[surface.faces])

    def moved(self, matrix: Floats, first: int) -> tuple[Floats, Indices, Indices, Mask]:
        """Returns the arrays under a transform, with points numbered from `first`. A mirror flips the winding."""
        clockwise = self._clockwise ^ (np.linalg.det(matrix) < 0)
        return self._points @ matrix[:3, :3] + matrix[3, :3], self.counts, self._corners + first, clockwise


class Meshes:
    """Makes the recipe of each mesh prim. Prims of equal content get the very same polygons."""

    def __init__(self, tree: Tree, sheet_thickness: float) -> None:
        self._tree, self._thickness = tree, sheet_thickness
        self._by_source: dict[str, Polygons] = {}
        self._by_content: dict[tuple[bytes, ...], Polygons] = {}
        self._by_members: dict[tuple[tuple[Polygons, bytes], ...], Polygons] = {}
        self._transforms = UsdGeom.XformCache(tree.time)

    def recipe(self, node: Node, subsets: Sequence[Node]) -> Recipe:
        """`subsets` have materials of their own, and become the parts from 1 on."""
        polygons = self._merged(node) if is_merged(node) else self._polygons(node)
        method, thickness = self._method(node, polygons, bool(subsets)), self._thickness
        key = polygons, method
        if method == "triangles":
            parts = self._parts(subsets, len(polygons.counts))
            base = node.setting(attributes.HEIGHT_FIELD_BASE)
            return Recipe(
                (key, base, _digest(parts) if subsets else None),
                lambda stretch: triangle_shape(
                    polygons.surface.stretched(stretch), parts, thickness, base * stretch[2, 2]
                ),
                Scaling.SEVERAL,
            )
        for subset in subsets:
            self._tree.warn(subset, "only a triangle mesh has a material for each subset; the mesh's own is used")
        if method == "sdf":
            return self._field(node, polygons)
        if method == "sphereFill":
            most = node.setting(attributes.MAX_SPHERES)
            limits.FILL_SPHERES.check(most, f"{node.path}: {attributes.MAX_SPHERES.name} asks for")
            return Recipe(
                (key, most), lambda stretch: spheres_shape(polygons.surface.stretched(stretch), most), Scaling.UNIFORM
            )
        if method == "boundingSphere":
            return Recipe(key, lambda stretch: bounding_sphere_shape(polygons.points @ stretch.T), Scaling.UNIFORM)
        if method == "boundingCube":
            return Recipe(
                key, lambda stretch: bounding_box_shape(polygons.points @ stretch.T, thickness), Scaling.UNIFORM
            )
        if method == "convexDecomposition":
            return self._decomposition(node, polygons)
        limit = self._hull_vertex_limit(node)
        return Recipe(
            (key, limit), lambda stretch: convex_shape(polygons.points @ stretch.T, limit, thickness), Scaling.SEVERAL
        )

    def _method(self, node: Node, polygons: Polygons, has_subsets: bool) -> str:
        approximation: str = node.setting(attributes.APPROXIMATION)
        if approximation in _APPROXIMATE:
            return approximation
        if approximation not in _EXACT:
            self._tree.warn(node, f"approximation {approximation!r} is unknown, and is read as 'none'")
        if approximation == "sdf" and not node.setting(attributes.SDF_RESOLUTION):  # PhysX's way to turn it off
            approximation = "none"
        if not node.is_dynamic():
            # Triangles do all that a field does here, if more slowly, and unlike it they suit terrains and materials.
            is_plain = approximation == "sdf" and not has_subsets and not node.setting(attributes.HEIGHT_FIELD_BASE)
            return "sdf" if is_plain and polygons.surface.is_nearly_closed() else "triangles"
        if approximation in _CONCAVE:
            return approximation
        self._tree.warn(node, "a triangle mesh cannot be on a dynamic body; it collides as its convex hull")
        return "convexHull"

    def _field(self, node: Node, polygons: Polygons) -> Recipe:
        resolution, name = node.setting(attributes.SDF_RESOLUTION), attributes.SDF_RESOLUTION.name
        limits.FIELD_RESOLUTION.check(resolution, f"{node.path}: {name} asks for")
        if resolution < _LEAST_RESOLUTION:
            raise PhysXValueError(f"{node.path}: {name} is {resolution}, and must be at least {_LEAST_RESOLUTION}")
        subject = f"{node.path}: at a {name} of {resolution}, its surface covers"
        return Recipe(
            (polygons, "sdf", resolution),
            lambda stretch: field_shape(polygons.surface.stretched(stretch), resolution, self._thickness, subject),
            Scaling.SEVERAL,
        )

    def _decomposition(self, node: Node, polygons: Polygons) -> Recipe:
        most, limit = node.setting(attributes.MAX_HULLS), self._vertex_limit(node, attributes.PIECE_VERTEX_LIMIT)
        pieces = functools.cache(lambda: decompose(polygons.surface, most))  # mirrored copies share them too

        def cook(stretch: Floats) -> Shape:
            if dimensions(polygons.surface.vertices) < 3:
                shape = convex_shape(polygons.points @ stretch.T, limit, self._thickness)
                return shape._replace(caveat=shape.caveat or "is flat or has no faces; it collides as one convex hull")
            stretched = [points @ stretch.T for points in pieces()]
            return compound_shape(stretched, polygons.surface.stretched(stretch), limit, self._thickness)

        return Recipe((polygons, most, limit), cook, Scaling.SEVERAL)

    def _hull_vertex_limit(self, node: Node) -> int | None:
        """Returns PhysX's limit if it is authored, else Newton's, else the default of PhysX's API if applied."""
        holders = node, node.collision or node
        for attribute in (attributes.HULL_VERTEX_LIMIT, attributes.MAX_HULL_VERTICES):
            if any(holder.has(attribute) for holder in holders):
                return None if node.setting(attribute) == -1 else self._vertex_limit(node, attribute)
        is_applied = any("PhysxConvexHullCollisionAPI" in holder.schemas for holder in holders)
        return int(attributes.HULL_VERTEX_LIMIT.default) if is_applied else None

    def _vertex_limit(self, node: Node, attribute: Attribute) -> int:
        limit: int = node.setting(attribute)
        if limit < _FEWEST_VERTICES:
            self._tree.warn(node, f"{attribute.name} is {limit}, but a hull needs {_FEWEST_VERTICES} vertices")
        return max(limit, _FEWEST_VERTICES)

    def _parts(self, subsets: Sequence[Node], face_count: int) -> Indices:
        parts = np.zeros(face_count, np.intp)
        for part, subset in enumerate(subsets, 1):
            faces = subset.indices("indices", face_count, "faces")
            if parts[faces].any():
                self._tree.warn(subset, "shares faces with an earlier subset, whose material they keep")
            parts[faces[parts[faces] == 0]] = part
        return parts

    def _merged(self, node: Node) -> Polygons:
        meshes = merged_meshes(self._tree, node)
        members = [(self._polygons(mesh), relative_matrix(self._transforms, mesh, node)) for mesh in meshes]
        key = tuple((polygons, matrix.tobytes()) for polygons, matrix in members)
        if key not in self._by_members:
            limits.TRIANGLES.check(sum(_triangle_count(each.counts) for each, _ in members), f"{node.path}: merges")
            pieces, first = [(np.zeros((0, 3)), np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0, bool))], 0
            for polygons, matrix in members:
                pieces.append(polygons.moved(matrix, first))
                first += len(pieces[-1][0])
            self._by_members[key] = Polygons(*map(np.concatenate, zip(*pieces, strict=True)))
        return self._by_members[key]

    def _polygons(self, node: Node) -> Polygons:
        # A thousand instances of a large mesh are read and hashed once.
        source = node.prim.GetPrimInPrototype().GetPath().pathString if node.prim.IsInstanceProxy() else node.path
        if source not in self._by_source:
            arrays = read_arrays(node)
            self._by_source[source] = self._by_content.setdefault(tuple(map(_digest, arrays)), Polygons(*arrays))
        return self._by_source[source]


def read_arrays(node: Node) -> tuple[Floats, Indices, Indices, Mask]:
    """Reads and checks a mesh prim's arrays, as the arguments of `Polygons`."""
    counts = node.integers("faceVertexCounts")
    limits.TRIANGLES.check(_triangle_count(counts), f"{node.path}: has")
    points = node.vectors("points")
    corners = node.indices("faceVertexIndices", len(points), "points")
    if (counts < 0).any():
        raise PhysXValueError(f"{node.path}: faceVertexCounts holds a negative count")
    if counts.sum() != len(corners):
        raise PhysXValueError(
            f"{node.path}: faceVertexCounts adds up to {counts.sum()}, but there are {len(corners)} faceVertexIndices"
        )
    is_face = np.ones(len(counts), bool)
    is_face[node.indices("holeIndices", len(counts), "faces")] = False
    clockwise = np.full(len(counts), node.token("orientation", _ORIENTATIONS) == "leftHanded")
    return points, counts * is_face, corners[np.repeat(is_face, counts)], clockwise


def _triangle_count(counts: Indices) -> int:
    return int(np.maximum(counts - 2, 0).sum())


def _digest(array: NDArray[Any]) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()


def is_merged(node: Node) -> bool:
    return node.collision is node and "PhysxMeshMergeCollisionAPI" in node.schemas


def merged_meshes(tree: Tree, node: Node) -> list[Node]:
    """Returns the meshes in a merge's collection, or below it if that is empty, except those on another body."""
    includes, excludes = (_targets(tree, node, name) for name in ("includes", "excludes"))
    is_explicit = node.value(f"{_COLLECTION}:expansionRule") == Usd.Tokens.explicitOnly
    rules = dict.fromkeys(includes or [node], True) | dict.fromkeys(excludes, False)
    reached = {below for top in rules for below in ([top] if is_explicit else tree.nodes[top.row : top.end])}
    return [
        mesh
        for mesh in sorted(reached, key=lambda mesh: mesh.row)
        if mesh.type == "Mesh" and mesh.body is node.body and next(rules[a] for a in mesh.lineage() if a in rules)
    ]


def collection_paths(node: Node, name: str) -> list[str]:
    """Returns the paths that a merge's collection "includes" or "excludes"."""
    relationship = node.prim.GetRelationship(f"{_COLLECTION}:{name}")
    return [path.pathString for path in relationship.GetForwardedTargets()] if relationship else []


def relative_matrix(cache: UsdGeom.XformCache, mesh: Node, node: Node) -> Floats:
    """Returns the transform from a mesh to `node`, for row vectors. It has the same bits wherever a robot stands."""
    matrix = np.eye(4)
    if node.row <= mesh.row < node.end and not cache.ComputeRelativeTransform(mesh.prim, node.prim)[1]:
        for below in mesh.lineage():
            if below is node:
                break
            matrix = matrix @ read_matrix(cache, below, in_world=False)
    else:
        matrix = read_matrix(cache, mesh) @ np.linalg.pinv(read_matrix(cache, node))
    check_finite(matrix[None], [mesh.path])
    return matrix


def _targets(tree: Tree, node: Node, name: str) -> list[Node]:
    targets = []
    for path in collection_paths(node, name):
        named = [target for target in tree.named(path) if target.prototype is node.prototype]
        if not named:
            tree.warn(node, f"{_COLLECTION}:{name} names {path}, which is not in the scene")
        targets += named
    return targets
