"""Stages by their ids in `UsdUtils.StageCache`, and prim paths as text."""

import weakref
from typing import Any

from pxr import Sdf, Usd, UsdUtils

from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError
from ovphysx.usd.diagnostics import stage_name
from ovphysx.usd.stage import attributes

_DEFAULT_RATE = 60


def cached_id(stage: Usd.Stage) -> int:
    """Puts the stage into the cache, which keeps it alive until `uncache`."""
    return int(UsdUtils.StageCache.Get().Insert(stage).ToLongInt())


def uncache(stage_id: int) -> None:
    UsdUtils.StageCache.Get().Erase(Usd.StageCache.Id.FromLongInt(stage_id))


class CacheEntry:
    """Keeps a stage in the cache while this object lives. A stage that was there before is left there."""

    def __init__(self, stage: Usd.Stage) -> None:
        self._stage = stage
        if not (cache := UsdUtils.StageCache.Get()).Contains(stage):
            weakref.finalize(self, cache.Erase, stage).atexit = False

    @property
    def id(self) -> int:
        return cached_id(self._stage)


_entries: weakref.WeakValueDictionary[Usd.Stage, CacheEntry] = weakref.WeakValueDictionary()


def cache_entry(stage: Usd.Stage) -> CacheEntry:
    """Returns one shared entry for a stage, so that the stage keeps its id until the last holder lets go."""
    return _entries.get(stage) or _entries.setdefault(stage, CacheEntry(stage))


def stage_of(stage_id: int) -> Usd.Stage:
    if not (stage := UsdUtils.StageCache.Get().Find(Usd.StageCache.Id.FromLongInt(stage_id))):
        raise PhysXValueError(
            f"no stage has the id {stage_id}: get one from UsdUtils.StageCache.Get().Insert(stage).ToLongInt()"
        )
    return stage


def id_number(stage_id: Any, name: str) -> int:
    number = stage_id.ToLongInt() if isinstance(stage_id, Usd.StageCache.Id) else stage_id
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise PhysXTypeError(f"{name} must be an id from UsdUtils.StageCache, not {stage_id!r}")
    if not 0 <= number < 2**63:
        raise PhysXValueError(f"{name} is {number}, which is no stage's id: insert the stage into UsdUtils.StageCache")
    return int(number)


def path_string(path: Any, name: str) -> str:
    if not isinstance(path, str | Sdf.Path):
        raise PhysXTypeError(f"{name} must be a prim path, as a string or an Sdf.Path, not {path!r}")
    return str(path)


def steps_per_second(stage: Usd.Stage, scene_path: str) -> float:
    """Returns the step rate of the physics scene at `scene_path`, or of the first if that is empty."""
    prims = Usd.PrimRange.Stage(stage, Usd.TraverseInstanceProxies())
    scenes = (prim for prim in prims if prim.GetTypeName() == "PhysicsScene")
    scene = next((prim for prim in scenes if scene_path in ("", prim.GetPath().pathString)), None)
    if scene_path and not scene:
        raise PhysXValueError(f"{stage_name(stage)}: has no PhysicsScene at {scene_path}")
    for row in (attributes.PHYSX_STEP_RATE, attributes.NEWTON_STEP_RATE):
        if scene and (attribute := scene.GetAttribute(row.name)) and (rate := attribute.Get()) and rate >= row.least:
            return int(rate) if float(rate).is_integer() else float(rate)
    if scene and (step := scene.GetAttribute(attributes.TIME_STEP.name).Get()) and step > 0:
        return float(1 / step)
    schemas = scene.GetPrimTypeInfo().GetAppliedAPISchemas() if scene else ()
    return int(max(attributes.fallback(attributes.NEWTON_STEP_RATE, schemas), 0)) or _DEFAULT_RATE
