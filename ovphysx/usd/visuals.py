"""Reads what a stage displays: its visible shapes, their colours, and the poses of shapes and bodies."""

import re
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pxr import Usd, UsdGeom, UsdPhysics, UsdShade

from ovphysx.description import Floats
from ovphysx.geometry.poses import float3, quaternions_of
from ovphysx.geometry.skins import Skin, convex_skin, round_skin
from ovphysx.geometry.solids import CORNERS
from ovphysx.geometry.surface import triangulate
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.authoring.prims import new_stage, set_values
from ovphysx.usd.colliders.meshes import read_arrays
from ovphysx.usd.colliders.primitives import axis_of, cube_size, round_of
from ovphysx.usd.diagnostics import stage_name, usd_errors
from ovphysx.usd.stage.frames import check_finite, factor
from ovphysx.usd.stage.instancers import check_prim_count, instance_matrices, prototypes_of
from ovphysx.usd.stage.node import Node
from ovphysx.usd.stage.tree import SHAPE_TYPES

RECORDED_DEFORMABLE = "ovphysx_deformable"  # in the custom data of its stand-in: its path
_SHOWN_PURPOSES = (UsdGeom.Tokens.default_, UsdGeom.Tokens.render)
_STRETCH_DIGITS = 6  # shapes that agree to these share a skin
Color = tuple[float, float, float]
_DIFFUSE_INPUTS = ("diffuseColor", "diffuse_color_constant", "base_color")  # preview surface, OmniPBR, MaterialX
_INSTANCE = re.compile(r"(.*?)\[(\d+)\]")


class Visual(NamedTuple):
    path: str
    skin: Skin | None  # None for a plane, which faces along the Z of its pose
    color: Color | None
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
        self._skins: dict[Hashable, Skin | None] = {}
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
                    yield self._visual(prim, root, instancer, instance)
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

    def _visual(self, prim: Usd.Prim, root: Usd.Prim, instancer: Usd.Prim | None, instance: int) -> Visual:
        node, inner = Node(prim, None, 0, self._time), np.eye(4)
        if node.type == "Plane":
            inner[:3, :3] = np.roll(np.eye(3), axis_of(node) + 1, axis=1)
        if instancer:
            inner = inner @ np.array(self._cache.ComputeRelativeTransform(prim, root)[0])
        matrix = inner @ (self._placed[instance] if instancer else self._matrix(node.path, self._cache))
        check_finite(matrix[None], [node.path])
        stretch = factor(matrix[None, :3, :3].swapaxes(1, 2))[1][0]
        return Visual(
            node.path, self._skin(node, stretch), own_color(prim), _is_physical(prim), instancer, instance, inner
        )

    def _skin(self, node: Node, stretch: Floats) -> Skin | None:
        if node.type == "Plane":
            return None
        if node.type == "Mesh":
            points, counts, corners, _ = read_arrays(node)
            content: Hashable = hash((points.tobytes(), counts.tobytes(), corners.tobytes()))
        else:
            content = cube_size(node) if node.type == "Cube" else (round_of(node), axis_of(node))
        if (key := (node.type, content, (stretch.round(_STRETCH_DIGITS) + 0.0).tobytes())) not in self._skins:
            self._skins[key] = skin_of(node).stretched(stretch)
        return self._skins[key]


def skin_of(node: Node) -> Skin:
    if node.type == "Mesh":
        points, counts, corners, _ = read_arrays(node)
        return Skin(points, triangulate(points, counts, corners)[0])
    if node.type == "Cube":
        return convex_skin(CORNERS * cube_size(node) / 2)
    return round_skin(round_of(node), axis_of(node))


def shape_skin(kind: str, values: Mapping[str, Any]) -> Skin:
    """That of a prim of this type with these attributes."""
    stage = new_stage()
    set_values(prim := stage.DefinePrim("/shape", kind), values)
    return skin_of(Node(prim, None, 0, Usd.TimeCode.Default()))


def is_recording(stage: Usd.Stage) -> bool:
    return "ovphysx_recording" in stage.GetRootLayer().customLayerData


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


def own_color(prim: Usd.Prim) -> Color | None:
    display = UsdGeom.PrimvarsAPI(prim).FindPrimvarWithInheritance("displayColor")
    if display and (color := _mean(display.Get(Usd.TimeCode.EarliestTime()))):
        return color
    material, _ = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()
    for shader in map(UsdShade.Shader, Usd.PrimRange(material.GetPrim())) if material else ():
        for given in filter(None, map(shader.GetInput, _DIFFUSE_INPUTS)) if shader else ():
            for source in given.GetValueProducingAttributes():
                if color := _mean(source.Get()):  # a texture has no value
                    return color
    return None


def _color_of_body(collider: Usd.Prim) -> Color | None:
    body = next((prim for prim in _lineage(collider) if prim.HasAPI(UsdPhysics.RigidBodyAPI)), None)
    below = iter(Usd.PrimRange(body or collider))
    for prim in below:
        if prim != body and prim.HasAPI(UsdPhysics.RigidBodyAPI):
            below.PruneChildren()
        elif (prim.IsA(UsdGeom.Gprim) or prim.IsA(UsdGeom.Subset)) and (color := own_color(prim)):
            return color
    return None


def _mean(value: object) -> Color | None:
    colors = np.asarray(value)
    if colors.dtype.kind != "f" or not colors.size or colors.shape[-1:] != (3,) or not np.isfinite(colors).all():
        return None
    return float3(colors.reshape(-1, 3).mean(axis=0).clip(0, 1))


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
