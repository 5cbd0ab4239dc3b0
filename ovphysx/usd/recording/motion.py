"""Adds the motion of recorded bodies to their scene, as one flat, time-sampled USD file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Ar, Sdf, Usd, UsdUtils, Vt

from ovphysx.description import Floats
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import usd_errors
from ovphysx.usd.recording import transforms
from ovphysx.usd.recording.instances import Instancer

FrameReader = Callable[
    [str, Any], Iterator[Floats]
]  # for some rows of an array: [frames, rows, n], in blocks of frames

_TIME_DIGITS = 10  # significant ones, so that 60 steps of 1/60 s end on a whole time code
_UNSAVED_NODES = 2_000_000
_UNSAVED_POSES = 200_000  # a crate layer lets go of its samples when it is saved


def write_motion(
    scene: Path, labels: Mapping[str, Any], path: Path, seconds: Floats, read: FrameReader, failure: str
) -> None:
    """Adds time samples to the layer that `StaticScene.save` wrote. `path` must be in a folder of its own."""
    with usd_errors(failure):
        if not (scene.is_file() and (still := Sdf.Layer.OpenAsAnonymous(str(scene)))):
            raise PhysXValueError(f"{failure}: {scene} is missing or damaged")
        # The stage keeps its own clock, so that whatever else is animated in it keeps its pace.
        start, rate = still.startTimeCode, still.timeCodesPerSecond
        times = [start + float(f"{time * rate:.{_TIME_DIGITS}g}") for time in seconds]
        still.endTimeCode = times[-1]
        if path.suffix == ".usdz":
            # Packing would fail on a texture or shader that is missing, as a renderer's built-in ones always are.
            UsdUtils.ModifyAssetPaths(still, lambda asset: asset if Ar.GetResolver().Resolve(asset) else "")
        crate = str(path.with_name("scene.usdc"))
        if not still.Export(crate):
            raise PhysXValueError(failure)
        layer = Sdf.Layer.FindOrOpen(crate)
        # Instancers come last, since the bodies above one move it.
        writers = _write_bodies, _write_deformables, _write_instancers
        portions = chain.from_iterable(write(layer, labels, times, read) for write in writers)
        if not (all(layer.Save() for _ in portions) and _export(layer, path)):
            raise PhysXValueError(failure)


def _write_bodies(
    layer: Sdf.Layer, labels: Mapping[str, Any], times: Sequence[float], read: FrameReader
) -> Iterator[None]:
    """Yields for a save only between whole bodies, since each save would store an attribute's samples again."""
    step = max(1, _UNSAVED_POSES // len(times))
    for first in range(0, len(labels["body_rows"]), step):
        poses = np.concatenate(list(read("poses", labels["body_rows"][first : first + step])))
        for column, path in enumerate(labels["body_paths"][first : first + step].tolist()):
            transforms.write_motion(layer, Sdf.Path(path), times, poses[:, column])
        yield


def _write_deformables(
    layer: Sdf.Layer, labels: Mapping[str, Any], times: Sequence[float], read: FrameReader
) -> Iterator[None]:
    first, unsaved = 0, 0
    for path, count in zip(labels.get("stand_in_paths", ()), labels.get("node_counts", ()), strict=True):
        attribute = Sdf.Path(str(path)).AppendProperty("points")
        for time, points in zip(
            times, chain.from_iterable(read("nodal_positions", slice(first, first + count))), strict=True
        ):
            layer.SetTimeSample(attribute, time, Vt.Vec3fArray.FromNumpy(points))
            if (unsaved := unsaved + count) >= _UNSAVED_NODES:
                yield
                unsaved = 0
        first += count
    yield


def _write_instancers(
    layer: Sdf.Layer, labels: Mapping[str, Any], times: Sequence[float], read: FrameReader
) -> Iterator[None]:
    """Yields whenever the layer should be saved."""
    if not len(labels["instancer_paths"]):
        return
    stage, unsaved = Usd.Stage.Open(layer), 0
    for number, path in enumerate(labels["instancer_paths"].tolist()):
        instancer = Instancer(*(labels[f"instancer.{number}.{field}"] for field in Instancer._fields))
        frames = zip(times, chain.from_iterable(read("poses", instancer.bodies)), strict=True)
        for count in instancer.write_motion(stage.GetPrimAtPath(path), frames):
            if (unsaved := unsaved + count) >= _UNSAVED_POSES:
                yield
                unsaved = 0
    yield


def _export(layer: Sdf.Layer, path: Path) -> bool:
    """Converts a saved crate layer to the format that `path` names."""
    if path.suffix == ".usda":
        return bool(layer.Export(str(path)))
    if path.suffix == ".usdz":
        return bool(UsdUtils.CreateNewUsdzPackage(layer.realPath, str(path)))
    Path(layer.realPath).replace(path)
    return True
