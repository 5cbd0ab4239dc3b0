"""The transforms that a recording gives its prims, in place of the authored ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pxr import Gf, Sdf, UsdGeom, Vt

from ovphysx.description import Floats
from ovphysx.usd.recording.parts import Part, RecordedStage
from ovphysx.usd.stage.tree import Node


def add_motion_ops(layer: Sdf.Layer, part: Part, body: Node, stretch: Floats, is_grafted: bool) -> None:
    """Adds separate translate and orient ops, as viewers interpolate matrices by entry, which shrinks a body."""
    # The poses are in the world. Below a scaled parent, no local position and rotation could express them.
    prim = _Transform(layer, part, body, in_world=is_grafted or any(map(_has_transform, list(body.lineage())[1:])))
    prim.add_op("translate", Sdf.ValueTypeNames.Double3, Gf.Vec3d())
    prim.add_op("orient", Sdf.ValueTypeNames.Quatf, Gf.Quatf(1))
    if np.array_equal(stretch, np.diag(stretch.diagonal())):
        prim.add_op("scale", Sdf.ValueTypeNames.Double3, Gf.Vec3d(*stretch.diagonal()))
    else:
        prim.add_op("transform", Sdf.ValueTypeNames.Matrix4d, Gf.Matrix4d(Gf.Matrix3d(*stretch.T.flat), Gf.Vec3d()))


def write_motion(layer: Sdf.Layer, path: Sdf.Path, times: Sequence[float], poses: Floats) -> None:
    """Writes time samples into a prim's motion ops. A pose that is not finite gets no sample."""
    position, rotation = path.AppendProperty("xformOp:translate"), path.AppendProperty("xformOp:orient")
    frames = np.flatnonzero(np.isfinite(poses).all(axis=1)).tolist()
    # Twice as quick as constructing each value, and announcing each change.
    positions = Vt.Vec3dArray.FromNumpy(poses[frames, :3].astype(float))
    rotations = Vt.QuatfArray.FromNumpy(poses[frames, 3:].astype(np.float32))
    with Sdf.ChangeBlock():
        for frame, place, turn in zip(frames, positions, rotations, strict=True):
            layer.SetTimeSample(position, times[frame], place)
            layer.SetTimeSample(rotation, times[frame], turn)
    for op in (position, rotation) if frames else ():
        layer.GetAttributeAtPath(op).default = layer.QueryTimeSample(op, times[frames[0]])


def place_static_prims(layer: Sdf.Layer, stage: RecordedStage, part: Part, kept: set[Sdf.Path]) -> None:
    """Pins the outermost transforms of a part to the world, whatever prims it has come to lie below."""
    cache, is_placed = UsdGeom.XformCache(stage.tree.time), dict[Node | None, bool]()
    for node in nodes_of(stage, part):
        is_placed[node] = is_placed.get(node.parent, False)
        if node.body or not node.prim.IsA(UsdGeom.Xformable) or part.path_of(node) in kept:
            continue
        if not is_placed[node] or cache.GetLocalTransformation(node.prim)[1]:
            _pin(layer, part, node, cache)
        is_placed[node] = True


def regroup_colliders(layer: Sdf.Layer, stage: RecordedStage, part: Part) -> None:
    """Where USD's hierarchy and the simulation disagree on what moves with a body, the simulation wins."""
    cache = UsdGeom.XformCache(stage.tree.time)
    for node in nodes_of(stage, part):
        if node.path not in stage.description.frames or node.body is node or not (node.parent and node.parent.body):
            continue
        if node.body is None:  # a disabled body stays behind
            _pin(layer, part, node, cache)
        elif cache.GetLocalTransformation(node.prim)[1]:  # a collider that resets the transform stack comes along
            own, parent = (cache.GetLocalToWorldTransform(each.prim) for each in (node, node.parent))
            transform = _Transform(layer, part, node, in_world=False)
            transform.add_op("transform", Sdf.ValueTypeNames.Matrix4d, own * parent.GetInverse())


def nodes_of(stage: RecordedStage, part: Part) -> list[Node]:
    """Returns a part's nodes, parents first, without the prototypes of point instancers."""
    root = stage.tree.by_path[part.source]
    return [node for node in stage.tree.nodes[max(root.row, 1) : root.end] if not node.prototype]


def editable(layer: Sdf.Layer, part: Part, node: Node) -> Sdf.PrimSpec:
    """Returns a prim's spec after expanding the scenegraph instances above it, inside which USD ignores edits."""
    for ancestor in list(node.lineage())[1:]:
        if ancestor.prim.IsInstance() and part.holds(ancestor):
            Sdf.CreatePrimInLayer(layer, part.path_of(ancestor)).instanceable = False
    return Sdf.CreatePrimInLayer(layer, part.path_of(node))


def _pin(layer: Sdf.Layer, part: Part, node: Node, cache: UsdGeom.XformCache) -> None:
    x, y, z, i, j, k, real = part.motion.tolist()
    motion = Gf.Matrix4d().SetRotate(Gf.Quatd(real, i, j, k)).SetTranslateOnly(Gf.Vec3d(x, y, z))
    matrix = cache.GetLocalToWorldTransform(node.prim) * motion
    _Transform(layer, part, node, in_world=True).add_op("transform", Sdf.ValueTypeNames.Matrix4d, matrix)


def _has_transform(node: Node) -> bool:
    return node.body is node or bool((xform := UsdGeom.Xformable(node.prim)) and xform.GetOrderedXformOps())


class _Transform:
    """A new transform for a prim, in place of its old one."""

    def __init__(self, layer: Sdf.Layer, part: Part, node: Node, in_world: bool) -> None:
        self._prim = editable(layer, part, node)
        for attribute in list(self._prim.attributes):
            if attribute.name.startswith("xformOp"):
                self._prim.RemoveProperty(attribute)
        self._order = Sdf.AttributeSpec(
            self._prim, "xformOpOrder", Sdf.ValueTypeNames.TokenArray, Sdf.VariabilityUniform
        )
        self._order.default = [UsdGeom.XformOpTypes.resetXformStack] if in_world else []

    def add_op(self, kind: str, value_type: Sdf.ValueTypeName, value: Any) -> None:
        op = Sdf.AttributeSpec(self._prim, f"xformOp:{kind}", value_type)
        op.default = value
        self._order.default = [*self._order.default, op.name]
