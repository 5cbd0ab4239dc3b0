"""Finds and wakes the sleeping bodies that an edit affects. They would not notice a lost support or a new obstacle."""

from dataclasses import replace

import numpy as np

from ovphysx.description import Floats, ShapeKind
from ovphysx.geometry import poses
from ovphysx.model.model import Model
from ovphysx.model.rows import SHARED
from ovphysx.model.table import Column
from ovphysx.tensors.flags import BodyFlag

_MOST_TESTS = 2_000_000  # beyond that, waking whole worlds is quicker


def awakened(model: Model, worlds: Column, *, all_sleepers: bool = False) -> Model:
    """Wakes the bodies that have come to rest in these worlds; SHARED stands for all of them.

    Those that started asleep are left so, unless `all_sleepers`: building a scene in several calls must not drop them.
    """
    bodies, rest = model.bodies, model.bodies["rest"].copy()
    waking = (bodies["body_flags"] & BodyFlag.ASLEEP != 0) & (all_sleepers | (rest["time"] > 0))
    if SHARED not in worlds:
        waking &= np.isin(bodies["world"], worlds)
    rest["time"][waking] = 0
    flags = np.where(waking, bodies["body_flags"] & ~int(BodyFlag.ASLEEP), bodies["body_flags"])
    return replace(model, bodies=bodies.having(body_flags=flags, rest=rest))


def sleepers_near(model: Model, other: Model, shapes: Column) -> Column:
    """Returns a mask of the sleeping bodies near some shapes of `other`, a model with the same worlds."""
    near = np.zeros(len(model.bodies), bool)
    is_asleep = np.append(model.bodies["body_flags"] & BodyFlag.ASLEEP != 0, False)
    sleeping = np.flatnonzero(is_asleep[model.shapes["body"]])
    if not (len(sleeping) and len(shapes)):
        return near
    bodies, own_worlds, worlds = (
        model.shapes["body"][sleeping],
        model.shape_worlds()[sleeping],
        other.shape_worlds()[shapes],
    )
    if len(sleeping) * len(shapes) > _MOST_TESTS:
        near[bodies[np.isin(own_worlds, worlds) | (SHARED in worlds)]] = True
        return near
    centers, extents = _boxes(model, sleeping)
    radii = np.linalg.norm(extents, axis=1)
    for world, kind, pose, half in zip(worlds, other.shapes["kind"][shapes], *_boxes(other, shapes), strict=True):
        local = poses.relative(pose, centers)[:, :3]
        gaps = (
            local[:, 2] - half[2]
            if kind == ShapeKind.PLANE
            else np.linalg.norm(np.maximum(np.abs(local) - half, 0), axis=1)
        )
        near[bodies[(gaps <= radii) & ((own_worlds == world) | (world == SHARED))]] = True
    return near


def _boxes(model: Model, rows: Column) -> tuple[Floats, Floats]:
    """Returns the shapes' oriented bounding boxes in the world, as poses and half extents, with contact offsets."""
    shapes = model.shapes.take(rows)
    sizing, surface, body, pose = shapes["sizing"], shapes["surface"], shapes["body"], shapes["pose"]
    state = model.bodies["state"][body[body >= 0]]
    with np.errstate(invalid="ignore"):  # a frozen world may hold infinities
        pose[body >= 0] = poses.compose(np.hstack([state["position"], state["rotation"]]), pose[body >= 0])
    pose[:, :3] += model.origins[np.where(body >= 0, np.append(model.bodies["world"], 0)[body], shapes["world"])]
    half = (sizing["half_extents"] + sizing["radius"][:, None]) * sizing["loaded_stretch"]
    growth = np.abs(sizing["factor"] - 1).max(axis=1, keepdims=True) * (half + np.abs(sizing["center"]))
    offsets = surface["contact_offset"] + np.abs(surface["rest_offset"])
    geoms = np.flatnonzero(shapes["law"])
    offsets[geoms] += [abs(law.margin) + law.reach for law in shapes["law"][geoms]]
    return pose, half + growth + offsets[:, None]
