"""Rays, sweeps and overlaps. They work before the first step, and see writes at once."""

import inspect
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx import arguments
from ovphysx.deformables.tables import tables_of
from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.model.paths import checked_path, nearest
from ovphysx.runtime import probes
from ovphysx.runtime.core import Core
from ovphysx.runtime.probes import Probe
from ovphysx.runtime.stages import Stages
from ovphysx.tensors import foreign
from ovphysx.tensors.errors import PhysXIndexError, PhysXTypeError, PhysXValueError
from ovphysx.tensors.storage import Array, new_array
from ovphysx.types import SceneQueryGeometryType, SceneQueryMode
from ovphysx.usd.colliders.primitives import probe_of

Hit = dict[str, Any]
_MOST_RAYS = 2**28  # in one call
_WIDEST_BATCH = 16
_INSTANCE = re.compile(r"\[(\d+)\]")


class RayHits(NamedTuple):
    """The result of `PhysX.raycast_batch`, as new arrays on the simulation's device."""

    distance: Any
    """[W, R] float32: inf on a miss, and NaN for a ray that is not finite or has no direction."""
    normal: Any
    """[W, R, 3] float32, in the world frame and facing the ray; zero on a miss."""
    shape: Any
    """[W, R] int32: an index into `PhysX.shape_paths`, or -1 on a miss."""


class Queries:
    def __init__(self, core: Core, stages: Stages) -> None:
        self._core, self._stages = core, stages

    def raycast(
        self,
        origin: Any,
        direction: Any,
        distance: float,
        mode: SceneQueryMode = SceneQueryMode.CLOSEST,
        both_sides: bool = False,
        *,
        world: int | None = None,
    ) -> list[Hit]:
        """Cast a ray up to `distance`, in one world or in all. With `both_sides` it also hits back faces.

        A hit has the prim paths `collision`, `rigid_body` and `material` ("" for none), `position`, `normal`,
        `distance`, and `face_index`, `proto_index` and `world` (-1 for none).
        """
        ray = Probe(arguments.vector(origin, "origin", self._core.launcher))
        return self._cast(ray, direction, distance, mode, both_sides, world)

    def sweep(
        self,
        /,
        geometry_type: SceneQueryGeometryType,
        direction: Any,
        distance: float,
        mode: SceneQueryMode = SceneQueryMode.CLOSEST,
        both_sides: bool = False,
        *,
        world: int | None = None,
        **geometry: Any,
    ) -> list[Hit]:
        """Cast a shape that does not rotate, and return hits as `raycast` does. It hits both sides of triangles."""
        return self._cast(self._probe(geometry_type, geometry), direction, distance, mode, both_sides, world)

    def overlap(
        self,
        /,
        geometry_type: SceneQueryGeometryType,
        mode: SceneQueryMode = SceneQueryMode.ALL,
        *,
        world: int | None = None,
        **geometry: Any,
    ) -> list[Hit]:
        """Return the colliders that a shape touches, as hits whose position, normal and distance are zero.

        None is closer than another, so `CLOSEST` gives them all.
        """
        if arguments.member(mode, "mode", SceneQueryMode) is SceneQueryMode.CLOSEST:
            mode = SceneQueryMode.ALL
        hits = self._cast(self._probe(geometry_type, geometry), (0, 0, 1), 0.0, mode, True, world)
        return [hit | {"position": (0.0, 0.0, 0.0), "normal": (0.0, 0.0, 0.0)} for hit in hits]

    def raycast_batch(
        self, origins: Any, directions: Any, distance: float, *, ignore_inside: bool = False, ignore_shapes: Any = None
    ) -> RayHits:
        """Cast R rays in each world, and return the closest hit of each. Triangles are hit from both sides.

        `origins` and `directions` are [W, R, 3] in the world frame, or broadcast to that: [W, 1, 3] and [R, 3] make a
        lidar. With `ignore_inside`, a ray passes out of the shapes that it starts in, instead of hitting them at 0.
        `ignore_shapes` is a mask over `shape_paths` of those that no ray hits, such as the robot that carries a sensor.
        """
        engine, memory, worlds = self._core.ensure_engine(), self._core.launcher, self._core.structure().world_count
        limit = np.array([arguments.length(distance, "distance")], np.float32)
        with memory.active():
            starts, ways = self._rays(origins, "origins"), self._rays(directions, "directions")
            rays = ways.shape[1] if starts.shape[1] == 1 else starts.shape[1]
            if ways.shape[1] not in (1, rays):
                raise PhysXValueError(f"origins has {rays} rays for each world, but directions has {ways.shape[1]}")
            check_ray_count(worlds, rays, "raycast_batch")
            starts, ways = self._packed(starts, "origins"), self._packed(ways, "directions")
            ignored = None
            if ignore_shapes is not None:
                count = engine.storage.sizes["shape"]
                ignored = memory.xp.asarray(foreign.row_mask(ignore_shapes, count, memory, "ignore_shapes"))
            hits = RayHits(
                new_array(memory, (worlds, rays), np.dtype(np.float32)),
                new_array(memory, (worlds, rays, 3), np.dtype(np.float32)),
                new_array(memory, (worlds, rays), np.dtype(np.int32)),
            )
            if rays:
                engine.locate_shapes()
                inputs = *_with_strides(starts), *_with_strides(ways), memory.constant(limit)
                engine.serve("cast_rays", *inputs, rays, bool(ignore_inside), ignored, *hits)
        return hits

    def _rays(self, tensor: Any, name: str) -> Array:
        """Reshape to three axes without a copy, since a broadcast view may be larger than memory."""
        worlds = self._core.structure().world_count
        values = np.asarray(tensor) if foreign.on_host(tensor) else foreign.as_input(tensor, self._core.launcher, name)
        shape = (1,) * (3 - values.ndim) + tuple(values.shape)
        if len(shape) != 3 or shape[0] not in (1, worlds) or shape[2] != 3:
            raise PhysXValueError(
                f"{name} has shape {tuple(values.shape)}, which does not broadcast to ({worlds}, R, 3)"
            )
        return values.reshape(shape)

    def _packed(self, rays: Array, name: str) -> Array:
        """Return contiguous float32 on the device."""
        memory = self._core.launcher
        values = foreign.as_input(rays, memory, name) if foreign.on_host(rays) else rays
        if not foreign.on_host(values):  # a copy of our own, since its owner may free it before the kernel has run
            return values.astype(np.float32, order="C")
        with np.errstate(all="ignore"):
            return memory.xp.asarray(np.require(values, np.float32, ["C", "A"]))

    def _probe(self, geometry_type: Any, geometry: dict[str, Any]) -> Probe:
        kind = arguments.member(geometry_type, "geometry_type", SceneQueryGeometryType)
        make: Any = (probes.sphere_probe, probes.box_probe, Queries._prim_probe)[kind]
        owner = self if kind is SceneQueryGeometryType.SHAPE else self._core.launcher
        try:
            inspect.signature(make).bind(owner, **geometry)
        except TypeError as error:
            raise PhysXTypeError(f"a query with a {kind.name}: {error}") from None
        probe: Probe = make(owner, **geometry)
        return probe

    def _prim_probe(self, prim_path: Any) -> Probe:
        is_instance = isinstance(prim_path, str) and instance_in(prim_path) >= 0
        path = prim_path if is_instance else checked_path(prim_path, "prim_path")
        if loaded := probes.loaded_probe(self._core.ensure_engine(), path):
            return loaded
        if is_instance or not (source := self._stages.stage_at(path)):
            raise PhysXValueError(f"prim_path {path} is neither a collider, nor above one, nor in a loaded stage")
        (stage, inner), engine = source, self._core.ensure_engine()
        body = nearest(path, {name: row for row, name in enumerate(engine.layout.paths) if path.startswith(name)})
        if body < 0:
            points, radius = probe_of(stage, inner)
        else:
            points, radius = probe_of(stage, inner, engine.layout.paths[body][len(path) - len(inner) :])
            with self._core.launcher.active():
                engine.accept_writes()
                pose = self._core.launcher.to_host(engine.storage["pose"][body]).astype(float)
            if not np.isfinite(pose).all():
                raise PhysXValueError(f"prim_path {path} is on a body whose pose is not finite")
            points = poses.rotate(pose[3:], points) + pose[:3]
        return Probe(points.mean(axis=0), points - points.mean(axis=0), radius)

    def _cast(self, probe: Probe, direction: Any, distance: Any, mode: Any, both_sides: bool, world: Any) -> list[Hit]:
        way = arguments.unit_vector(direction, "direction", self._core.launcher)
        reach = arguments.length(distance, "distance")
        wants_all = arguments.member(mode, "mode", SceneQueryMode) is SceneQueryMode.ALL
        worlds = range(self._core.structure().world_count)
        if world is not None:
            if arguments.count(world, "world") not in worlds:
                raise PhysXIndexError(f"world is {world}, which is outside 0 to {len(worlds) - 1}")
            worlds = worlds[int(world) : int(world) + 1]
        found = probes.found_by(self._core.ensure_engine(), probe, way, reach, worlds, bool(both_sides))
        hits: dict[str, Hit] = {}
        for row in found if wants_all else found[:1]:
            hit = self._hit(row)
            hits.setdefault(hit["collision"], hit)
        return list(hits.values())

    def _hit(self, found: NDArray[np.void]) -> Hit:
        engine, shape = self._core.ensure_engine(), int(found["shape"])
        layout, model = engine.layout, engine.structure
        path, body, row = layout.shape_paths[shape], layout.shape_bodies[shape], layout.shape_order[shape]
        world = int(layout.shape_worlds[shape])
        face, placed = int(found["triangle"]), layout.deformables
        if face >= 0 and model.shapes["mesh"][row]:
            face = int(model.shapes["mesh"][row].faces[face])
        elif face >= 0:
            face = int(tables_of(placed.type_of(int(np.searchsorted(placed.shapes, shape)))).order[face])
        position: Floats = model.origins[world].astype(float) + found["position"]
        return {
            "collision": path,
            "rigid_body": layout.paths[body] if body >= 0 else "",
            "material": model.shapes["material"][row],
            "position": tuple(position.tolist()),
            "normal": tuple((found["normal"] + 0.0).tolist()),
            "distance": float(found["distance"]),
            "face_index": face,
            "proto_index": instance_in(path),
            "world": world if world < model.world_count else -1,
        }


def check_ray_count(worlds: int, rays: int, subject: str) -> None:
    """Each world's rays are padded to whole SIMD batches."""
    if worlds * (rays + _WIDEST_BATCH) > _MOST_RAYS:
        raise PhysXValueError(
            f"{subject}: {worlds} worlds of {rays} rays are more than {_MOST_RAYS}: cast them in parts"
        )


def instance_in(path: str, default: int = -1) -> int:
    """The index of the point instance that a path leads through."""
    return int(found[1]) if (found := _INSTANCE.search(path)) else default


def _with_strides(rays: Array) -> tuple[Array, int, int]:
    """Add the world and ray strides, in floats. An axis of length 1 is broadcast by a stride of 0."""
    worlds, count, _ = rays.shape
    return rays, 3 * count * (worlds > 1), 3 * (count > 1)
