"""The interface for the stage's life and the timeline, and the stream of its events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.umbrella.dispatch import call
from ovphysx.umbrella.interaction import pick
from ovphysx.umbrella.registry import Registry
from ovphysx.umbrella.subscriptions import EventQueue, Subscription, raise_all
from ovphysx.umbrella.types import SimulationEvent
from ovphysx.usd.stage_ids import id_number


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
        pick(self._registry, "stage_update_fns", origin, direction, input)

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
