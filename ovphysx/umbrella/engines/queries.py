"""The closest, any and all forms of each query, from a backend's lists of hits."""

from collections.abc import Callable, Sequence
from typing import Any

from ovphysx.umbrella.engines.backend import Box, Overlaps, Rays, Shape, Sphere, Sweeps
from ovphysx.umbrella.engines.scene import Scene
from ovphysx.umbrella.functions import SceneQueryFns
from ovphysx.umbrella.types import RaycastHit, SweepHit

_Find = Callable[..., Sequence[Any]]
_PROBES = {"sphere": Sphere, "box": Box, "shape": Shape}


def query_functions(scene: Scene) -> SceneQueryFns:
    backend = scene.backend
    functions: dict[str, Any] = {}
    if isinstance(backend, Rays):
        functions |= _casts("raycast", _in_turn(scene, backend.raycast), RaycastHit)
    for name, probe in _PROBES.items():
        if isinstance(backend, Sweeps):
            functions |= _casts(f"sweep_{name}", _in_turn(scene, _with_probe(backend.sweep, probe)), SweepHit)
        if isinstance(backend, Overlaps):
            functions |= _overlaps(f"overlap_{name}", _in_turn(scene, _with_probe(backend.overlap, probe)))
    return SceneQueryFns(**functions)


def _with_probe(find: _Find, probe: Any) -> _Find:
    count = len(probe._fields)
    return lambda *arguments: find(probe(*arguments[:count]), *arguments[count:])


def _in_turn(scene: Scene, find: _Find) -> _Find:
    """The hits are gathered first, so that a callback is free to use the scene."""

    def found(*arguments: Any) -> Sequence[Any]:
        with scene.turn():
            return find(*arguments) if scene.is_loaded else ()

    return found


def _casts(name: str, find: _Find, miss: Callable[[], Any]) -> dict[str, Any]:
    return {
        f"{name}_closest": lambda *query: (True, hits[0]) if (hits := find(*query)) else (False, miss()),
        f"{name}_any": lambda *query: bool(find(*query)),
        f"{name}_all": lambda *query: _report(find(*query[:-2], query[-1]), query[-2]),
    }


def _overlaps(name: str, find: _Find) -> dict[str, Any]:
    return {
        name: lambda *query: _report(find(*query[:-1]), query[-1]),
        f"{name}_any": lambda *query: bool(find(*query)),
    }


def _report(hits: Sequence[Any], report: Callable[[Any], object]) -> int:
    return next((count for count, hit in enumerate(hits, 1) if not report(hit)), len(hits))
