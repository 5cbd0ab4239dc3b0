"""The interface for rays, sweeps and overlaps."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ovphysx import arguments
from ovphysx.geometry.poses import float3
from ovphysx.umbrella.dispatch import call
from ovphysx.umbrella.functions import OnOverlap, OnRay, OnSweep
from ovphysx.umbrella.registry import Registry
from ovphysx.umbrella.types import RaycastHit, SceneQueryHitLocation, SweepHit
from ovphysx.usd.stage_ids import path_string

Vector = Iterable[float]
_Query = tuple[Any, ...]
_Hit = TypeVar("_Hit", bound=SceneQueryHitLocation)


class IPhysicsSceneQuery:
    """Searches all active engines, once their simulations have begun. Rotations are xyzw.

    A `_closest` form returns whether anything was hit, and the nearest hit of any engine. A `report_fn` gets the hits
    engine by engine, until it returns something false. An overlap returns the number of hits that it reported.
    """

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def raycast_closest(
        self, origin: Vector, unit_dir: Vector, distance: float, both_sides: bool = False
    ) -> tuple[bool, RaycastHit]:
        return self._closest("raycast", _ray(origin) + _direction(unit_dir, distance), both_sides, RaycastHit)

    def raycast_any(self, origin: Vector, unit_dir: Vector, distance: float, both_sides: bool = False) -> bool:
        return self._any("raycast", _ray(origin) + _direction(unit_dir, distance) + _sides(both_sides))

    def raycast_all(
        self, origin: Vector, unit_dir: Vector, distance: float, report_fn: OnRay, both_sides: bool = False
    ) -> None:
        self._report("raycast_all", _ray(origin) + _direction(unit_dir, distance), report_fn, _sides(both_sides))

    def sweep_sphere_closest(
        self, radius: float, origin: Vector, unit_dir: Vector, distance: float, both_sides: bool = False
    ) -> tuple[bool, SweepHit]:
        query = _sphere(radius, origin, "origin") + _direction(unit_dir, distance)
        return self._closest("sweep_sphere", query, both_sides, SweepHit)

    def sweep_sphere_any(
        self, radius: float, origin: Vector, unit_dir: Vector, distance: float, both_sides: bool = False
    ) -> bool:
        query = _sphere(radius, origin, "origin") + _direction(unit_dir, distance)
        return self._any("sweep_sphere", query + _sides(both_sides))

    def sweep_sphere_all(
        self,
        radius: float,
        origin: Vector,
        unit_dir: Vector,
        distance: float,
        report_fn: OnSweep,
        both_sides: bool = False,
    ) -> None:
        query = _sphere(radius, origin, "origin") + _direction(unit_dir, distance)
        self._report("sweep_sphere_all", query, report_fn, _sides(both_sides))

    def sweep_box_closest(
        self,
        half_extent: Vector,
        position: Vector,
        rotation: Vector,
        unit_dir: Vector,
        distance: float,
        both_sides: bool = False,
    ) -> tuple[bool, SweepHit]:
        query = _box(half_extent, position, rotation) + _direction(unit_dir, distance)
        return self._closest("sweep_box", query, both_sides, SweepHit)

    def sweep_box_any(
        self,
        half_extent: Vector,
        position: Vector,
        rotation: Vector,
        unit_dir: Vector,
        distance: float,
        both_sides: bool = False,
    ) -> bool:
        query = _box(half_extent, position, rotation) + _direction(unit_dir, distance)
        return self._any("sweep_box", query + _sides(both_sides))

    def sweep_box_all(
        self,
        half_extent: Vector,
        position: Vector,
        rotation: Vector,
        unit_dir: Vector,
        distance: float,
        report_fn: OnSweep,
        both_sides: bool = False,
    ) -> None:
        query = _box(half_extent, position, rotation) + _direction(unit_dir, distance)
        self._report("sweep_box_all", query, report_fn, _sides(both_sides))

    def sweep_shape_closest(
        self, g_prim_path: Any, unit_dir: Vector, distance: float, both_sides: bool = False
    ) -> tuple[bool, SweepHit]:
        return self._closest("sweep_shape", _shape(g_prim_path) + _direction(unit_dir, distance), both_sides, SweepHit)

    def sweep_shape_any(self, g_prim_path: Any, unit_dir: Vector, distance: float, both_sides: bool = False) -> bool:
        return self._any("sweep_shape", _shape(g_prim_path) + _direction(unit_dir, distance) + _sides(both_sides))

    def sweep_shape_all(
        self, g_prim_path: Any, unit_dir: Vector, distance: float, report_fn: OnSweep, both_sides: bool = False
    ) -> None:
        self._report(
            "sweep_shape_all", _shape(g_prim_path) + _direction(unit_dir, distance), report_fn, _sides(both_sides)
        )

    def overlap_sphere(self, radius: float, position: Vector, report_fn: OnOverlap) -> int:
        return self._report("overlap_sphere", _sphere(radius, position, "position"), report_fn)

    def overlap_sphere_any(self, radius: float, position: Vector) -> bool:
        return self._any("overlap_sphere", _sphere(radius, position, "position"))

    def overlap_box(self, half_extent: Vector, position: Vector, rotation: Vector, report_fn: OnOverlap) -> int:
        return self._report("overlap_box", _box(half_extent, position, rotation), report_fn)

    def overlap_box_any(self, half_extent: Vector, position: Vector, rotation: Vector) -> bool:
        return self._any("overlap_box", _box(half_extent, position, rotation))

    def overlap_shape(self, g_prim_path: Any, report_fn: OnOverlap) -> int:
        return self._report("overlap_shape", _shape(g_prim_path), report_fn)

    def overlap_shape_any(self, g_prim_path: Any) -> bool:
        return self._any("overlap_shape", _shape(g_prim_path))

    def _closest(self, kind: str, query: _Query, both_sides: bool, miss: type[_Hit]) -> tuple[bool, _Hit]:
        name = f"scene_query_fns.{kind}_closest"
        results = call(self._registry.active(), name, *query, *_sides(both_sides), then=_with_distance)
        found = [result for result in results if result]
        return (True, min(found, key=lambda pair: pair[0])[1]) if found else (False, miss())

    def _any(self, kind: str, query: _Query) -> bool:
        return any(call(self._registry.active(), f"scene_query_fns.{kind}_any", *query))

    def _report(self, name: str, query: _Query, report_fn: Callable[[Any], object], rest: _Query = ()) -> int:
        search = _Search(arguments.callback(report_fn, "report_fn"))
        engines = (entry for entry in self._registry.active() if search.goes_on)
        try:
            call(engines, f"scene_query_fns.{name}", *query, search.report, *rest)
        finally:
            if search.error:
                raise search.error
        return search.count


class _Search:
    """Wraps `report_fn`. It stays stopped even if an engine goes on, and keeps the callback's error apart."""

    def __init__(self, report_fn: Callable[[Any], object]) -> None:
        self._report_fn = report_fn
        self.count, self.goes_on = 0, True
        self.error: Exception | None = None

    def report(self, hit: Any) -> bool:
        if self.goes_on:
            self.count += 1
            try:
                self.goes_on = bool(self._report_fn(hit))
            except Exception as error:
                self.goes_on, self.error = False, error
        return self.goes_on


def _with_distance(result: tuple[bool, _Hit]) -> tuple[float, _Hit] | None:
    is_found, hit = result
    return (float(hit.distance), hit) if is_found else None


def _ray(origin: Vector) -> _Query:
    return (float3(arguments.vector(origin, "origin")),)


def _sphere(radius: float, center: Vector, name: str) -> _Query:
    return arguments.length(radius, "radius"), float3(arguments.vector(center, name))


def _box(half_extent: Vector, position: Vector, rotation: Vector) -> _Query:
    size = float3(arguments.length(half, "half_extent") for half in arguments.vector(half_extent, "half_extent"))
    center = float3(arguments.vector(position, "position"))
    return size, center, tuple(arguments.unit_vector(rotation, "rotation", length=4).tolist())


def _shape(path: Any) -> _Query:
    return (path_string(path, "g_prim_path"),)


def _direction(unit_dir: Vector, distance: float) -> _Query:
    return float3(arguments.unit_vector(unit_dir, "unit_dir")), arguments.length(distance, "distance")


def _sides(both_sides: bool) -> _Query:
    return (arguments.flag(both_sides, "both_sides", or_bit=True),)
