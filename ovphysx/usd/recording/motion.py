"""Writes the motion of recorded bodies as one flat, time-sampled USD file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Ar, Sdf, Usd, UsdGeom, UsdUtils

from ovphysx.description import Floats
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import usd_errors
from ovphysx.usd.recording import transforms
from ovphysx.usd.recording.instances import Instancer, find_instancers
from ovphysx.usd.recording.parts import Part, RecordedStage

PoseReader = Callable[[Any], Iterator[Floats]]  # for some rows: [frames, rows, 7], in blocks of frames

_VERSION = 1
_TIME_DIGITS = 10  # significant ones, so that 60 steps of 1/60 s end on a whole time code
_UNSAVED_POSES = 200_000  # a crate layer lets go of its samples when it is saved
_SCENE_WIDE = {"PhysicsScene", "DomeLight", "DomeLight_1", "DistantLight"}  # a copy in each clone would add up


class Recording:
    """All that does not move is authored at once, so that a scene that cannot be recorded is refused at the start."""

    def __init__(
        self,
        stages: Mapping[int, RecordedStage],
        parts: Sequence[Part],
        in_other_worlds: Callable[[list[str]], NDArray[np.bool_]],
        failure: str,
    ) -> None:
        self._stages, self._failure = stages, failure
        self._bodies: list[tuple[Sdf.Path, int]] = []
        self._instancers: list[tuple[Sdf.Path, Instancer]] = []
        with usd_errors(failure):
            self._layer = _empty_layer(stages[parts[0].handle])
            # Outer parts first, so that each prim is made by the part that defines it.
            parts = sorted(parts, key=lambda part: Sdf.Path(part.target).pathElementCount)
            for part in parts:
                self._add(stages[part.handle], part, is_grafted=part is not parts[0] or part.target != "/")
            needed = {above for part in parts for above in self._needed_paths(part)}
            for part in parts:
                self._leave_out_the_rest(stages[part.handle], part, needed, in_other_worlds)

    def save(self, path: Path, seconds: Floats, read: PoseReader) -> None:
        """`path` is in a folder of its own. The first frame is at the stage's start time."""
        # The stage keeps its own clock, so that whatever else is animated in it keeps its pace.
        start, rate = self._layer.startTimeCode, self._layer.timeCodesPerSecond
        times = [start + float(f"{time * rate:.{_TIME_DIGITS}g}") for time in seconds]
        self._layer.endTimeCode = times[-1]
        with usd_errors(self._failure):
            if path.suffix == ".usdz":
                # Packing would fail on a texture or shader that is missing, as a renderer's built-in ones always are.
                UsdUtils.ModifyAssetPaths(self._layer, lambda asset: asset if Ar.GetResolver().Resolve(asset) else "")
            crate = str(path.with_name("scene.usdc"))
            self._require(self._layer.Export(crate))
            layer = Sdf.Layer.FindOrOpen(crate)
            self._write_bodies(layer, times, read)
            self._write_instancers(layer, times, read)  # last, since the bodies above an instancer move it
            self._require(_export(layer, path))

    def _add(self, stage: RecordedStage, part: Part, is_grafted: bool) -> None:
        stage.check(part)
        kept = stage.copy_into(self._layer, part)
        if is_grafted:
            transforms.place_static_prims(self._layer, stage, part, kept)
        for path, row in part.bodies.items():
            if body := stage.tree.by_path.get(path):
                transforms.add_motion_ops(self._layer, part, body, stage.stretches[body.row], is_grafted)
                self._bodies.append((part.path_of(body), row))
        transforms.regroup_colliders(self._layer, stage, part)
        for instancer in find_instancers(stage.tree, part.bodies, stage.loaded_poses):
            self._instancers.append((transforms.editable(self._layer, part, instancer.node).path, instancer))

    def _needed_paths(self, part: Part) -> Iterator[Sdf.Path]:
        nodes = self._stages[part.handle].tree.by_path
        return chain.from_iterable(part.path_of(nodes[prim]).GetPrefixes() for prim in part.prims)

    def _leave_out_the_rest(
        self,
        stage: RecordedStage,
        part: Part,
        needed: set[Sdf.Path],
        in_other_worlds: Callable[[list[str]], NDArray[np.bool_]],
    ) -> None:
        """Bodies and shapes, and not whole worlds, whose materials the recorded ones may use."""
        nodes, holders = transforms.nodes_of(stage, part), {path.partition("[")[0] for path in stage.loaded_poses}
        paths = [part.path_of(node) for node in nodes]
        for node, path, is_other in zip(nodes, paths, in_other_worlds(list(map(str, paths))), strict=True):
            is_drawn = is_other and not node.body and node.prim.IsA(UsdGeom.Boundable)
            if path not in needed and (
                node.path in holders or is_drawn or (part.is_clone and node.type in _SCENE_WIDE)
            ):
                transforms.editable(self._layer, part, node).active = False

    def _write_bodies(self, layer: Sdf.Layer, times: Sequence[float], read: PoseReader) -> None:
        """Whole bodies between saves, since each save of an attribute would store its list of samples again."""
        step = max(1, _UNSAVED_POSES // len(times))
        for first in range(0, len(self._bodies), step):
            paths, rows = zip(*self._bodies[first : first + step], strict=True)
            poses = np.concatenate(list(read(list(rows))))
            for column, path in enumerate(paths):
                transforms.write_motion(layer, path, times, poses[:, column])
            self._require(layer.Save())

    def _write_instancers(self, layer: Sdf.Layer, times: Sequence[float], read: PoseReader) -> None:
        if not self._instancers:
            return
        stage, unsaved = Usd.Stage.Open(layer), 0
        for path, instancer in self._instancers:
            frames = zip(times, chain.from_iterable(read(instancer.bodies)), strict=True)
            for count in instancer.write_motion(stage.GetPrimAtPath(path), frames):
                if (unsaved := unsaved + count) >= _UNSAVED_POSES:
                    self._require(layer.Save())
                    unsaved = 0
        self._require(layer.Save())

    def _require(self, succeeded: bool) -> None:
        if not succeeded:
            raise PhysXValueError(self._failure)


def _empty_layer(first: RecordedStage) -> Sdf.Layer:
    """With the settings of the oldest stage, whose units are in force."""
    layer, settings = Sdf.Layer.CreateAnonymous(".usdc"), first.layer.pseudoRoot
    for key in settings.ListInfoKeys():
        if not (key == "defaultPrim" and first.prefix):
            layer.pseudoRoot.SetInfo(key, settings.GetInfo(key))
    layer.pseudoRoot.SetInfo("upAxis", first.description.up_axis)
    layer.pseudoRoot.SetInfo("metersPerUnit", first.description.meters_per_unit)
    layer.customLayerData = {**layer.customLayerData, "ovphysx_recording": _VERSION}
    return layer


def _export(layer: Sdf.Layer, path: Path) -> bool:
    """From a saved crate layer."""
    if path.suffix == ".usda":
        return bool(layer.Export(str(path)))
    if path.suffix == ".usdz":
        return bool(UsdUtils.CreateNewUsdzPackage(layer.realPath, str(path)))
    Path(layer.realPath).replace(path)
    return True
