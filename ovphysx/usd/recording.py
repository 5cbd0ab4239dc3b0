"""Writes the motion of a stage's bodies as one flat, time-sampled USD file."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Ar, Gf, Sdf, Usd, UsdGeom, UsdUtils

from ovphysx.description import Floats, SceneDescription
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import usd_errors
from ovphysx.usd.frames import Frames
from ovphysx.usd.recorded_instances import find_instancers
from ovphysx.usd.tree import Node, Tree

_SUFFIXES = (".usda", ".usdc", ".usd", ".usdz")
_TIME_DIGITS = 10  # significant ones, so that 60 steps of 1/60 s end on a whole time code


class Recording:
    """Frames `dt` seconds apart. The destination is checked at once, so that no simulation is lost to a bad one."""

    def __init__(self, stage: Usd.Stage, description: SceneDescription, path: Path, dt: float) -> None:
        self._stage, self._description, self._dt = stage, description, dt
        self._name, self._path = str(path), Path(os.path.realpath(os.path.expanduser(path)))
        self._poses: list[NDArray[np.float32]] = []
        self._check_destination()
        self._tree = Tree(stage)
        self._instancers = find_instancers(self._tree, description.bodies["path"])

    def add(self, poses: NDArray[np.float32]) -> None:
        """The next frame: [bodies, 7], in the order of the description. The first is at the stage's start time."""
        self._poses.append(poses)

    def save(self) -> None:
        """An older file is replaced only by a complete one."""
        with self._scratch_folder() as folder, usd_errors(f"{self._name}: cannot be written"):
            draft = folder / f"recording{self._path.suffix.lower()}"
            if not _export(self._layer(), draft):
                raise PhysXValueError(f"{self._name}: cannot be written")
            draft.replace(self._path)

    def _check_destination(self) -> None:
        if self._path.suffix.lower() not in _SUFFIXES:
            raise PhysXValueError(f"{self._name}: a recording's name must end in one of {', '.join(_SUFFIXES)}")
        with self._scratch_folder():
            if not self._path.exists():
                return
            if not self._path.is_file():
                raise PhysXValueError(f"{self._name}: exists, and is not a file")
            if any(self._path.samefile(source) for source in _files_of(self._stage)):
                raise PhysXValueError(f"{self._name}: the recording would overwrite a file of the scene itself")

    @contextmanager
    def _scratch_folder(self) -> Iterator[Path]:
        """Beside the destination, since a rename is atomic only within one file system."""
        try:
            with tempfile.TemporaryDirectory(prefix=".ovphysx-", dir=self._path.parent) as folder:
                yield Path(folder)
        except OSError as error:
            raise PhysXValueError(f"{self._name}: cannot be written: {error.strerror}") from None

    def _layer(self) -> Sdf.Layer:
        stage, description = self._stage, self._description
        # The stage keeps its own clock, so that whatever else is animated in it keeps its pace.
        start, rate = stage.GetStartTimeCode(), stage.GetTimeCodesPerSecond()
        times = [start + float(f"{frame * self._dt * rate:.{_TIME_DIGITS}g}") for frame in range(len(self._poses))]

        layer = stage.Flatten(addSourceFileComment=False)
        layer.startTimeCode, layer.endTimeCode, layer.timeCodesPerSecond = start, times[-1], rate
        layer.pseudoRoot.SetInfo("upAxis", description.up_axis)
        layer.pseudoRoot.SetInfo("metersPerUnit", description.meters_per_unit)

        tree, paths, poses = self._tree, description.bodies["path"], np.array(self._poses)
        bodies = {row: tree.by_path[path] for row, path in enumerate(paths) if path in tree.by_path}
        stretches = Frames(tree, bodies.values()).stretch
        for row, body in bodies.items():
            _write_motion(layer, body, times, poses[:, row], stretches[body.row])
        _regroup_colliders(layer, tree, [tree.by_path[path] for path in description.frames])
        for instancer in self._instancers:  # last, since the bodies above an instancer move it
            _make_editable(layer, instancer.node)
            instancer.write_motion(Usd.Stage.Open(layer), times, poses)
        return layer


def _files_of(stage: Usd.Stage) -> set[str]:
    paths = (Ar.SplitPackageRelativePathOuter(layer.realPath)[0] for layer in stage.GetUsedLayers())
    return set(filter(os.path.exists, paths))


def _export(layer: Sdf.Layer, path: Path) -> bool:
    if path.suffix != ".usdz":
        return bool(layer.Export(str(path)))
    # Packing would fail on a texture or shader that is missing, as a renderer's built-in ones always are.
    UsdUtils.ModifyAssetPaths(layer, lambda asset: asset if Ar.GetResolver().Resolve(asset) else "")
    content = str(path.with_suffix(".usdc"))
    return bool(layer.Export(content) and UsdUtils.CreateNewUsdzPackage(content, str(path)))


def _write_motion(
    layer: Sdf.Layer, body: Node, times: Sequence[float], poses: NDArray[np.float32], stretch: Floats
) -> None:
    """Position and rotation apart, because a viewer blends sampled matrices entry by entry, which shrinks a body."""
    # The poses are in the world. Below a scaled parent, no local position and rotation could express them.
    prim = _Transform(layer, body, in_world=any(map(_has_transform, list(body.lineage())[1:])))
    position = prim.add_op("translate", Sdf.ValueTypeNames.Double3, Gf.Vec3d(*poses[0, :3].tolist()))
    rotation = prim.add_op("orient", Sdf.ValueTypeNames.Quatf, _quaternion(poses[0].tolist()))
    for time, pose in zip(times, poses.tolist(), strict=True):
        layer.SetTimeSample(position, time, Gf.Vec3d(*pose[:3]))
        layer.SetTimeSample(rotation, time, _quaternion(pose))

    if np.array_equal(stretch, np.diag(stretch.diagonal())):
        prim.add_op("scale", Sdf.ValueTypeNames.Double3, Gf.Vec3d(*stretch.diagonal()))
    else:
        prim.add_op("transform", Sdf.ValueTypeNames.Matrix4d, Gf.Matrix4d(Gf.Matrix3d(*stretch.T.flat), Gf.Vec3d()))


def _regroup_colliders(layer: Sdf.Layer, tree: Tree, nodes: Sequence[Node]) -> None:
    """Where USD's hierarchy and the simulation disagree on what moves with a body, the simulation wins."""
    cache = UsdGeom.XformCache(tree.time)
    for node in nodes:
        if node.body is node or not (node.parent and node.parent.body):
            continue
        matrix = cache.GetLocalToWorldTransform(node.prim)
        if node.body is None:  # a disabled body stays behind
            _Transform(layer, node, in_world=True).add_op("transform", Sdf.ValueTypeNames.Matrix4d, matrix)
        elif cache.GetLocalTransformation(node.prim)[1]:  # a collider that resets the transform stack comes along
            local = matrix * cache.GetLocalToWorldTransform(node.parent.prim).GetInverse()
            _Transform(layer, node, in_world=False).add_op("transform", Sdf.ValueTypeNames.Matrix4d, local)


def _make_editable(layer: Sdf.Layer, node: Node) -> None:
    """USD ignores edits inside a scenegraph instance."""
    for ancestor in list(node.lineage())[1:]:
        if ancestor.prim.IsInstance():
            Sdf.CreatePrimInLayer(layer, ancestor.path).instanceable = False


def _has_transform(node: Node) -> bool:
    return node.body is node or bool((xform := UsdGeom.Xformable(node.prim)) and xform.GetOrderedXformOps())


def _quaternion(pose: Sequence[float]) -> Gf.Quatf:
    return Gf.Quatf(pose[6], *pose[3:6])


class _Transform:
    """A new transform for a prim, in place of its old one."""

    def __init__(self, layer: Sdf.Layer, node: Node, in_world: bool) -> None:
        _make_editable(layer, node)
        self._prim = Sdf.CreatePrimInLayer(layer, node.path)
        for attribute in list(self._prim.attributes):
            if attribute.name.startswith("xformOp"):
                self._prim.RemoveProperty(attribute)
        self._order = Sdf.AttributeSpec(
            self._prim, "xformOpOrder", Sdf.ValueTypeNames.TokenArray, Sdf.VariabilityUniform
        )
        self._order.default = [UsdGeom.XformOpTypes.resetXformStack] if in_world else []

    def add_op(self, kind: str, value_type: Sdf.ValueTypeName, value: Any) -> Sdf.Path:
        op = Sdf.AttributeSpec(self._prim, f"xformOp:{kind}", value_type)
        op.default = value
        self._order.default = [*self._order.default, op.name]
        return op.path
