"""The interfaces that an editor calls: the stage's timeline with its events, and picking and debug data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ovphysx import arguments
from ovphysx.geometry.poses import float3
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.umbrella.dispatch import Failures, call
from ovphysx.umbrella.registry import Registry
from ovphysx.umbrella.subscriptions import EventQueue, Subscription, raise_all
from ovphysx.umbrella.types import DebugData, SimulationEvent
from ovphysx.usd.stage_ids import id_number, path_string


@dataclass(frozen=True)
class Event:
    type: SimulationEvent


class EventStream:
    def __init__(self, queue: EventQueue) -> None:
        self._queue = queue

    def create_subscription_to_pop(self, fn: Callable[[Event], object], name: str = "") -> Subscription:
        """Calls `fn(event)` when the stream is pumped. `name` is only a label for the reader."""
        return self._queue.listeners.subscribe(arguments.callback(fn, "fn"))

    def pump(self) -> None:
        """Delivers the events that are waiting. `on_update` does so too."""
        raise_all(self._queue.deliver())


class IPhysicsStageUpdate:
    """The application calls these as its stage and its timeline change, and they go to all active engines."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self._queue = registry, EventQueue()
        self._stream = EventStream(self._queue)

    def get_simulation_event_stream(self) -> EventStream:
        return self._stream

    def on_attach(self, stage_id: Any) -> None:
        """Attach a stage, without loading it yet."""
        self._all("on_attach", id_number(stage_id, "stage_id"))

    def on_detach(self) -> None:
        self._all("on_detach")

    def on_update(self, current_time: float, elapsed_secs: float, enable_update: bool) -> None:
        """Advance by one frame. The event stream is pumped first, so that a start is announced before its steps."""
        if (elapsed := arguments.number(elapsed_secs, "elapsed_secs")) < 0:
            raise PhysXValueError(f"elapsed_secs must not be negative, but is {elapsed}")
        now = arguments.number(current_time, "current_time")
        frame = now, elapsed, arguments.flag(enable_update, "enable_update", or_bit=True)
        try:
            self._stream.pump()
        finally:
            self._all("on_update", *frame)

    def on_resume(self, current_time: float) -> None:
        self._change(SimulationEvent.RESUMED, "on_resume", arguments.number(current_time, "current_time"))

    def on_pause(self) -> None:
        self._change(SimulationEvent.PAUSED, "on_pause")

    def on_reset(self) -> None:
        """The timeline has stopped. The stage is restored, unless reset on stop is disabled."""
        self._change(SimulationEvent.STOPPED, "on_reset")

    def handle_raycast(self, origin: Iterable[float], direction: Iterable[float], input: bool) -> None:
        """Pick and drag a body, as `IPhysicsInteraction.handle_raycast` does."""
        _pick(self._registry, "stage_update_fns", origin, direction, input)

    def force_load_physics_from_usd(self) -> None:
        self._all("force_load_physics_from_usd")

    def release_physics_objects(self) -> None:
        """Unload the physics. The stage stays attached."""
        self._all("release_physics_objects")

    def reset_simulation(self) -> None:
        """Restores the stage, and loads it again."""
        self._all("reset_simulation")

    def start_simulation(self) -> None:
        self._all("start_simulation")

    def _all(self, name: str, *values: Any) -> None:
        call(self._registry.active(), f"stage_update_fns.{name}", *values)

    def _change(self, event: SimulationEvent, name: str, *values: Any) -> None:
        try:
            self._all(name, *values)
        finally:  # the timeline has changed, whatever an engine made of it
            self._queue.push(Event(event))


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
        _pick(self._registry, "interaction_fns", origin, direction, input)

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


def _pick(registry: Registry, group: str, origin: Iterable[float], direction: Iterable[float], input: bool) -> None:
    ray = float3(arguments.vector(origin, "origin")), float3(arguments.unit_vector(direction, "direction"))
    call(registry.active(), f"{group}.handle_raycast", *ray, arguments.flag(input, "input", or_bit=True))
