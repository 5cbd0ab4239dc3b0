"""Traces what is recorded back to the stages that it was loaded or cloned from."""

from collections.abc import Mapping, Sequence

import numpy as np

from ovphysx.geometry import poses
from ovphysx.model import paths
from ovphysx.model.model import Model
from ovphysx.model.rows import SHARED
from ovphysx.model.table import Column
from ovphysx.usd.recording.parts import Part


def find_parts(model: Model, prefixes: Mapping[int, str], bodies: Column, worlds: Sequence[int]) -> list[Part]:
    """Each stage as it was loaded, then the clones that hold one of `bodies` or a static collider of these worlds."""
    statics = np.flatnonzero((model.shapes["body"] < 0) & np.isin(model.shapes["world"], [*worlds, SHARED]))
    names, stage_paths, handles = (
        np.concatenate([model.bodies[column][bodies], model.shapes[column][statics]])
        for column in ("path", "stage_path", "handle")
    )
    prims, stage_prims = paths.prims_of(names), paths.prims_of(stage_paths)
    is_clone = names != np.array([prefixes[handle] for handle in handles], object) + stage_paths
    depths, motions = _undo_clonings(model, prims, handles, is_clone, _depths(stage_prims))

    parts = {
        (handle, "/", prefix or "/"): Part(handle, "/", prefix or "/", poses.IDENTITY, False, {}, set())
        for handle, prefix in prefixes.items()
    }
    for row, (handle, depth) in enumerate(zip(handles.tolist(), depths.tolist(), strict=True)):
        source, target = (path.rsplit("/", depth)[0] or "/" for path in (stage_prims[row], prims[row]))
        part = parts.setdefault((handle, source, target), Part(handle, source, target, motions[row], True, {}, set()))
        part.prims.add(stage_prims[row])
        if row < len(bodies):
            part.bodies[stage_paths[row]] = row
    return list(parts.values())


def _undo_clonings(
    model: Model, prims: Column, handles: Column, is_clone: Column, depths: Column
) -> tuple[Column, Column]:
    """For each prim, how far it is below the subtree that was always copied whole, and how that has been moved."""
    prims, motions = prims.copy(), np.tile(poses.IDENTITY, (len(prims), 1))
    for cloning in reversed(model.clonings):
        found = paths.owners(prims, {target: number for number, target in enumerate(cloning.targets)})
        rows = np.flatnonzero((found >= 0) & is_clone & (handles <= cloning.last_handle))
        tails = [prims[row].removeprefix(cloning.targets[found[row]]) for row in rows]
        prims[rows] = [cloning.source.rstrip("/") + tail for tail in tails]
        depths[rows] = np.minimum(depths[rows], _depths(tails))
        back = poses.relative(cloning.root, poses.IDENTITY)
        motions[rows] = poses.compose(motions[rows], poses.compose(cloning.places[found[rows]], back))
    return depths, motions


def _depths(prims: Sequence[str] | Column) -> Column:
    return np.array([prim.count("/") for prim in prims], int)
