"""The interface for picking, reset on stop and debug data."""

from collections.abc import Iterable
from typing import Any

from ovphysx import arguments
from ovphysx.umbrella.dispatch import Failures, call
from ovphysx.umbrella.registry import Registry
from ovphysx.umbrella.types import DebugData, float3
from ovphysx.usd.stage_ids import path_string


class IPhysicsInteraction:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def disable_reset_on_stop(self, disable: bool) -> None:
        """Make the engines that are active now leave the simulated state on the stage when the timeline stops."""
        disable = arguments.flag(disable, "disable", or_bit=True)
        call(self._registry.active(), "interaction_fns.disable_reset_on_stop", disable)

    def is_disabled_reset_on_stop(self, simulation_id: int) -> bool:
        return any(call([self._registry.entry(simulation_id)], "interaction_fns.is_disabled_reset_on_stop"))

    def handle_raycast(self, origin: Iterable[float], direction: Iterable[float], input: bool) -> None:
        """While `input` is true, the first ray that hits a dynamic body grabs it, and later ones drag it."""
        pick(self._registry, "interaction_fns", origin, direction, input)

    def get_prim_debug_data(self, prim_path: Any) -> DebugData:
        """Return items by name, each with a "type", "value" and "doc". A repeated name gets its engine's added."""
        path, failures = path_string(prim_path, "prim_path"), Failures()
        items: DebugData = {}
        for entry in self._registry.active():
            if describe := entry.simulation.interaction_fns.get_prim_debug_data:
                with failures.of(entry, "get_prim_debug_data"):
                    for name, item in (describe(path) or {}).items():
                        names = name, f"{name} ({entry.name})", f"{name} ({entry.name} {entry.id})"
                        items[next(each for each in names if each not in items)] = item
        failures.raise_any()
        return items


def pick(registry: Registry, group: str, origin: Iterable[float], direction: Iterable[float], input: bool) -> None:
    ray = float3(arguments.vector(origin, "origin")), float3(arguments.unit_vector(direction, "direction"))
    call(registry.active(), f"{group}.handle_raycast", *ray, arguments.flag(input, "input", or_bit=True))
