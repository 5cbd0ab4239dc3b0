"""Reads what a stage displays: its visible shapes, their colours, and the poses of shapes and bodies."""

import json
import re
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pxr import Usd, UsdGeom, UsdPhysics, UsdShade

from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import quaternions_of
from ovphysx.geometry.skins import Skin, box_skin, round_skin, square_skin
from ovphysx.geometry.surface import triangulate
from ovphysx.geometry.textures import Texture
from ovphysx.limits import WORLDS
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.appearance import WHITE, Color, Corners, Look, Materials, is_transparent, own_color
from ovphysx.usd.authoring.prims import new_stage, set_values
from ovphysx.usd.colliders.meshes import read_arrays
from ovphysx.usd.colliders.primitives import axis_of, cube_size, round_of
from ovphysx.usd.diagnostics import stage_name, usd_errors
from ovphysx.usd.stage.frames import check_finite, factor
from ovphysx.usd.stage.instancers import check_prim_count, instance_matrices, prototypes_of
from ovphysx.usd.stage.node import Node
from ovphysx.usd.stage.tree import SHAPE_TYPES

RECORDED_DEFORMABLE = "ovphysx_deformable"  # in the custom data of its stand-in: its path
RECORDED_WORLDS = "ovphysx_worlds"  # in the custom data of a recording's layer
_SHOWN_PURPOSES = (UsdGeom.Tokens.default_, UsdGeom.Tokens.render)
_STRETCH_DIGITS = 6  # shapes that agree to these share a skin
_INSTANCE = re.compile(r"(.*?)\[(\d+)\]")


class Visual(NamedTuple):
    path: str
    skin: Skin | None  # None for a plane, which faces along the Z of its pose
    color: Color | None
    texture: Texture | None
    is_physical: bool  # it or a prim above it is a collider or a body
    instancer: Usd.Prim | None
    instance: int
    inner: Floats  # from the skin to the prim, or to the instance, for row vectors


class Visuals:
    """The visible shapes of a stage. A shape that cannot be read is left out, and named in `warnings`."""

    def __init__(self, stage: Usd.Stage, skipped: Container[str] = ()) -> None:
        self.stage, self.warnings, self._skipped = stage, list[str](), skipped
        self.recorded_deformables: list[Usd.Prim] = []
        self.up_axis: str = UsdGeom.GetStageUpAxis(stage)
        self.start, self.end = float(stage.GetStartTimeCode()), float(stage.GetEndTimeCode())
        self.codes_per_second = float(stage.GetTimeCodesPerSecond())
        self._time, self._cache = Usd.TimeCode(self.start), UsdGeom.XformCache(Usd.TimeCode(self.start))
        self._placed = np.zeros((0, 4, 4))  # the instances of the instancer that is being read
        self._materials, self._skins = Materials(self.warnings), dict[Hashable, Skin]()
        self._meshes: dict[int, tuple[Indices, Indices]] = {}  # the corners and the faces of their triangles
        self._parts: dict[Hashable, list[tuple[Skin | None, Look]]] = {}
        with usd_errors(stage_name(stage)):
            check_prim_count(stage)
            self.shapes = list(self._below(stage.GetPseudoRoot(), None, 0))

    def poses(self, time: float) -> Floats:
        """[shapes, 7] in the world, at a time code. An instance that is gone by then has a position of NaN."""
        cache, matrices = UsdGeom.XformCache(Usd.TimeCode(time)), np.full((len(self.shapes), 4, 4), np.nan)
        instancers = {shape.instancer for shape in self.shapes if shape.instancer}
        instances = {prim: instance_matrices(prim, cache) for prim in instancers}
        for row, shape in enumerate(self.shapes):
            if not shape.instancer:
                matrices[row] = shape.inner @ self._matrix(shape.path, cache)
            elif shape.instance < len(outer := instances[shape.instancer]):
                matrices[row] = shape.inner @ outer[shape.instance]
        return _poses(matrices)

    def may_move(self) -> list[bool]:
        return [shape.instancer is not None or _may_move(self.stage.GetPrimAtPath(shape.path)) for shape in self.shapes]

    def pose_of(self, path: str) -> Floats:
        """Returns any prim's pose in the world at the start."""
        return np.asarray(_poses(self._matrix(path, self._cache)[None])[0])

    def carriers(self, bodies: Container[str]) -> list[str | None]:
        """For each shape, the nearest of these prims at or above it."""
        lineages = (self.stage.GetPrimAtPath(shape.path).GetPath().GetAncestorsRange() for shape in self.shapes)
        return [next((str(path) for path in lineage if str(path) in bodies), None) for lineage in lineages]

    def _matrix(self, path: str, cache: UsdGeom.XformCache) -> Floats:
        return np.array(cache.GetLocalToWorldTransform(self.stage.GetPrimAtPath(path)))

    def _below(self, root: Usd.Prim, instancer: Usd.Prim | None, instance: int) -> Iterator[Visual]:
        prims = iter(Usd.PrimRange(root, Usd.TraverseInstanceProxies(Usd.PrimIsActive & ~Usd.PrimIsAbstract)))
        for prim in prims:
            if (
                not (prim.IsPseudoRoot() or self.is_shown(prim, in_prototype=instancer is not None))
                or prim.GetPath().pathString in self._skipped
            ):
                prims.PruneChildren()
            elif prim.HasCustomDataKey(RECORDED_DEFORMABLE):
                self.recorded_deformables.append(prim)
            elif prim.IsA(UsdGeom.PointInstancer) and instancer is None:
                prims.PruneChildren()
                yield from self._instances(prim)
            elif prim.GetTypeName() in SHAPE_TYPES:
                try:
                    yield from () if is_transparent(prim) else self._visuals(prim, root, instancer, instance)
                except PhysXValueError as error:
                    self.warnings.append(f"{error}, so it is not drawn")
            elif prim.IsA(UsdGeom.Gprim) or prim.IsA(UsdGeom.PointInstancer):
                prims.PruneChildren()
                self.warnings.append(f"{prim.GetPath()}: this {prim.GetTypeName()} is not drawn")

    def is_shown(self, prim: Usd.Prim, in_prototype: bool) -> bool:
        if not (in_prototype or prim.IsDefined()):
            return False
        look = UsdGeom.Imageable(prim)
        return not look or (
            look.GetVisibilityAttr().Get(self._time) != UsdGeom.Tokens.invisible
            and look.GetPurposeAttr().Get() in _SHOWN_PURPOSES
        )

    def _instances(self, prim: Usd.Prim) -> Iterator[Visual]:
        instancer, roots = UsdGeom.PointInstancer(prim), prototypes_of(prim)
        self._placed = instance_matrices(prim, self._cache)
        kinds, mask = instancer.GetProtoIndicesAttr().Get(self._time) or (), instancer.ComputeMaskAtTime(self._time)
        for instance, kind in enumerate(kinds if len(kinds) == len(self._placed) else ()):
            if (not mask or mask[instance]) and (root := self.stage.GetPrimAtPath(roots[kind])):
                yield from self._below(root, prim, instance)

    def _visuals(self, prim: Usd.Prim, root: Usd.Prim, instancer: Usd.Prim | None, instance: int) -> list[Visual]:
        """One for each of its materials."""
        node, inner = Node(prim, None, 0, self._time), np.eye(4)
        if node.type == "Plane":
            inner[:3, :3] = np.roll(np.eye(3), axis_of(node) + 1, axis=1)
        if instancer:
            inner = inner @ np.array(self._cache.ComputeRelativeTransform(prim, root)[0])
        matrix = inner @ (self._placed[instance] if instancer else self._matrix(node.path, self._cache))
        check_finite(matrix[None], [node.path])
        stretch, is_physical = factor(matrix[None, :3, :3].swapaxes(1, 2))[1][0], _is_physical(prim)
        # All instances of a prototype have its path.
        if (key := (node.path, (stretch.round(_STRETCH_DIGITS) + 0.0).tobytes())) not in self._parts:
            parts = self._mesh_parts(node) if node.type == "Mesh" else [self._primitive(node, is_physical)]
            self._parts[key] = [(skin and self._stretched(skin, stretch), look) for skin, look in parts]
        return [
            Visual(node.path, skin, look.color, look.texture, is_physical, instancer, instance, inner)
            for skin, look in self._parts[key]
        ]

    def _stretched(self, skin: Skin, stretch: Floats) -> Skin:
        if (key := (skin, (stretch.round(_STRETCH_DIGITS) + 0.0).tobytes())) not in self._skins:
            self._skins[key] = skin.stretched(stretch)
        return self._skins[key]

    def _primitive(self, node: Node, is_physical: bool) -> tuple[Skin | None, Look]:
        look = _without_coordinates(self._materials.look_of(node.prim), node.prim)
        if node.type == "Plane":  # a collider is endless, whatever its size
            half = [0.5 * float(node.value(name)) for name in ("width", "length")]
            return None if is_physical else square_skin(*half), look
        if (key := cube_size(node) if node.type == "Cube" else (round_of(node), axis_of(node))) not in self._skins:
            self._skins[key] = skin_of(node)
        return self._skins[key], look

    def _mesh_parts(self, node: Node) -> list[tuple[Skin | None, Look]]:
        (points, counts, vertices, clockwise), prim = read_arrays(node), node.prim
        if (shape := _digest(points, counts, vertices, clockwise)) not in self._meshes:
            corners, faces = triangulate(points[vertices], counts, np.arange(len(vertices)))
            corners = np.where(clockwise[faces, None], corners[:, ::-1], corners)
            self._meshes[shape] = corners, faces
        corners, faces = self._meshes[shape]
        skipped = np.cumsum(node.integers("faceVertexCounts") - counts)  # the corners of holes
        rows = Corners(corners + skipped[faces, None], vertices[corners], faces[:, None].repeat(3, axis=1))
        subsets = UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets()
        owners, parts = np.zeros(len(faces), np.intp), list[tuple[Skin | None, Look]]()
        for number, subset in enumerate(subsets, 1):
            owners[np.isin(faces, subset.GetIndicesAttr().Get(self._time) or ())] = number
        normals, colors = (self._values(prim, rows, (name,), 3) for name in ("normals", "displayColor"))
        for number in np.unique(owners).tolist() or [0]:
            look = self._materials.look_of(subsets[number - 1].GetPrim() if number else prim)
            uvs = self._values(prim, rows, look.coordinates, 2) if look.texture else None
            tints = None if look.color or colors is None else colors.clip(0, 1)
            if uvs is None:
                look = _without_coordinates(look if tints is None else Look(WHITE), prim)
            chosen, uvs = owners == number, None if uvs is None else look.placed(uvs)
            if (key := (shape, _digest(chosen, normals, uvs, tints))) not in self._skins:
                self._skins[key] = Skin(points, rows.points, True, normals=normals, uvs=uvs, colors=tints).part(chosen)
            parts.append((self._skins[key], look))
        return parts

    def _values(self, prim: Usd.Prim, rows: Corners, names: tuple[str, ...], width: int) -> Floats | None:
        try:
            return rows.values(prim, names, width)
        except ValueError as error:
            self.warnings.append(f"{prim.GetPath()}: {error}, and are left out")
            return None


def _without_coordinates(look: Look, prim: Usd.Prim) -> Look:
    """The texture is then projected from the sides of a box."""
    texture = look.texture and look.texture._replace(repeat=(look.placement[0], look.placement[1]))
    return look._replace(color=look.color or own_color(prim), texture=texture)


def _digest(*arrays: Any) -> int:
    return hash(tuple(None if each is None else each.tobytes() for each in arrays))


def skin_of(node: Node) -> Skin:
    if node.type == "Mesh":
        points, counts, corners, _ = read_arrays(node)
        return Skin(points, triangulate(points, counts, corners)[0])
    return box_skin(cube_size(node) / 2) if node.type == "Cube" else round_skin(round_of(node), axis_of(node))


def shape_skin(kind: str, values: Mapping[str, Any]) -> Skin:
    """That of a prim of this type with these attributes."""
    stage = new_stage()
    set_values(prim := stage.DefinePrim("/shape", kind), values)
    return skin_of(Node(prim, None, 0, Usd.TimeCode.Default()))


def is_recording(stage: Usd.Stage) -> bool:
    return "ovphysx_recording" in stage.GetRootLayer().customLayerData


def recorded_worlds(stage: Usd.Stage) -> tuple[Indices, Floats, dict[str, int]]:
    """Their numbers, their origins, and the world of each root prim. A file that does not say is one world."""
    try:
        given = json.loads(stage.GetRootLayer().customLayerData.get(RECORDED_WORLDS, '{"0": [[0, 0, 0], []]}'))
        worlds, origins = np.array(list(given), np.intp), np.array([origin for origin, _ in given.values()], float)
        if origins.shape != (len(worlds), 3) or not (
            np.isfinite(origins).all() and 0 <= worlds.min() <= worlds.max() < WORLDS.most
        ):
            raise ValueError("it needs worlds, each with an origin")
        return worlds, origins, {str(root): int(world) for world, (_, roots) in given.items() for root in roots}
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise PhysXValueError(f"{stage_name(stage)}: its {RECORDED_WORLDS} is damaged: {error}") from None


def _lineage(prim: Usd.Prim) -> Iterator[Usd.Prim]:
    while prim:
        yield prim
        prim = prim.GetParent()


def _is_physical(prim: Usd.Prim) -> bool:
    return any(each.HasAPI(UsdPhysics.CollisionAPI) or each.HasAPI(UsdPhysics.RigidBodyAPI) for each in _lineage(prim))


def _may_move(prim: Usd.Prim) -> bool:
    return any(frame and frame.TransformMightBeTimeVarying() for frame in map(UsdGeom.Xformable, _lineage(prim)))


def _poses(matrices: Floats) -> Floats:
    """A matrix that is not finite, as a frozen world's may be, gives a position that is not."""
    turns = factor(np.nan_to_num(matrices[:, :3, :3], posinf=0, neginf=0).swapaxes(1, 2))[0]
    return np.hstack([matrices[:, 3, :3], quaternions_of(turns)])


def collider_colors(stage: Usd.Stage, paths: Sequence[str]) -> list[Color | None]:
    """Returns each collider's colour, or else the first on its body, as visual meshes often hide colliders."""
    prims = [stage.GetPrimAtPath(path) for path in paths]
    with usd_errors(stage_name(stage)):
        return [(own_color(prim) or _color_of_body(prim)) if prim else None for prim in prims]


def _color_of_body(collider: Usd.Prim) -> Color | None:
    body = next((prim for prim in _lineage(collider) if prim.HasAPI(UsdPhysics.RigidBodyAPI)), None)
    below = iter(Usd.PrimRange(body or collider))
    for prim in below:
        if prim != body and prim.HasAPI(UsdPhysics.RigidBodyAPI):
            below.PruneChildren()
        elif (prim.IsA(UsdGeom.Gprim) or prim.IsA(UsdGeom.Subset)) and (color := own_color(prim)):
            return color
    return None


def shown_poses(stage: Usd.Stage, paths: Sequence[str]) -> Floats:
    """[bodies, 7] in the world. A body in a point instance has that instance's pose, which is all that USD keeps."""
    time = Usd.TimeCode(stage.GetStartTimeCode())
    cache, instancers, matrices = UsdGeom.XformCache(time), dict[str, Floats](), np.empty((len(paths), 4, 4))
    for matrix, path in zip(matrices, paths, strict=True):
        if not (instance := _INSTANCE.match(path)):
            matrix[:] = np.frombuffer(cache.GetLocalToWorldTransform(stage.GetPrimAtPath(path))).reshape(4, 4)
            continue
        if instance[1] not in instancers:
            instancers[instance[1]] = instance_matrices(stage.GetPrimAtPath(instance[1]), cache)
        matrix[:] = instancers[instance[1]][int(instance[2])]
    check_finite(matrices, paths)
    linear = matrices[:, :3, :3].swapaxes(1, 2)
    linear[np.linalg.det(linear) < 0] *= -1  # else `factor` would choose an axis to mirror anew for each pose
    return np.hstack([matrices[:, 3, :3], quaternions_of(factor(linear)[0])])
