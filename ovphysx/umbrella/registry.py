"""The engines that are registered, and which of them are active."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields

from ovphysx import arguments
from ovphysx.tensors.errors import PhysXTypeError, PhysXValueError, warn
from ovphysx.umbrella.dispatch import Entry
from ovphysx.umbrella.functions import Simulation
from ovphysx.umbrella.relay import Channel, Relay
from ovphysx.umbrella.subscriptions import EventQueue, Subscription
from ovphysx.umbrella.types import SimulationRegistryEventType as Change


class Registry:
    """The state behind all the interfaces. Its lock is never held while an engine or a callback runs."""

    def __init__(self) -> None:
        self.events = EventQueue()
        self._entries: dict[int, Entry] = {}
        self._ids = itertools.count(1)
        self._relays: list[Relay] = []
        self._lock = threading.Lock()

    def entries(self) -> list[Entry]:
        return list(self._entries.copy().values())

    def active(self) -> Iterator[Entry]:
        """Yield the active engines in the order of registering, skipping any that is deactivated meanwhile."""
        return (entry for entry in self.entries() if entry.is_active)

    def find(self, simulation_id: int) -> Entry | None:
        if isinstance(simulation_id, bool) or not hasattr(simulation_id, "__index__"):
            raise PhysXTypeError(f"a simulation id is an integer from register_simulation, not {simulation_id!r}")
        return self._entries.get(int(simulation_id))

    def entry(self, simulation_id: int) -> Entry:
        if not (entry := self.find(simulation_id)):
            raise PhysXValueError(f"no simulation is registered with the id {simulation_id}")
        return entry

    def relay(self, group: str, events: str, channels: Iterable[Channel] = ((),)) -> Relay:
        self._relays.append(relay := Relay(group, events, channels, self.entries))
        return relay

    def add(self, simulation: Simulation, name: str) -> int:
        with self._lock:
            entry = Entry(next(self._ids), name, simulation)
            self._entries[entry.id] = entry
            self.events.push(Change.SIMULATION_REGISTERED, entry.id, name)
        self._announce()
        return entry.id

    def remove(self, simulation_id: int) -> None:
        with self._lock:
            entry = self._entries.pop(self.entry(simulation_id).id)
            entry.is_active = False
            self.events.push(Change.SIMULATION_UNREGISTERED, entry.id, entry.name)
        self._announce()

    def switch(self, simulation_id: int, is_active: bool) -> None:
        with self._lock:
            if (entry := self.entry(simulation_id)).is_active == is_active:
                return
            entry.is_active = is_active
            change = Change.SIMULATION_ACTIVATED if is_active else Change.SIMULATION_DEACTIVATED
            self.events.push(change, entry.id, entry.name)
        self._announce()

    def _announce(self) -> None:
        """Deliver the change's events. Errors become warnings, since raising would lose a new engine's id."""
        for relay in self._relays:
            relay.refresh()
        for error in self.events.deliver():
            warn(f"a callback of the registry's events raised {type(error).__name__}: {error}")


class IPhysics:
    """Registers engines. An id is never used twice; names may repeat."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def register_simulation(self, simulation: Simulation, name: str) -> int:
        """Register an engine and return its id. It is active at once, without an activation event."""
        _check(simulation)
        arguments.instance(name, "name", str, "a string")
        return self._registry.add(simulation, name)

    def unregister_simulation(self, id: int) -> None:
        self._registry.remove(id)

    def get_simulation(self, id: int) -> Simulation | None:
        return entry.simulation if (entry := self._registry.find(id)) else None

    def get_simulation_name(self, id: int) -> str:
        """Return the engine's name, or "" for an id that is not registered."""
        return entry.name if (entry := self._registry.find(id)) else ""

    def get_num_simulations(self) -> int:
        return len(self._registry.entries())

    def get_simulation_ids(self) -> list[int]:
        """Return the ids of all engines, active or not, in the order of registering."""
        return [entry.id for entry in self._registry.entries()]

    def activate_simulation(self, id: int) -> None:
        self._registry.switch(id, True)

    def deactivate_simulation(self, id: int) -> None:
        self._registry.switch(id, False)

    def is_simulation_active(self, id: int) -> bool:
        return bool((entry := self._registry.find(id)) and entry.is_active)

    def subscribe_simulation_registry_events(self, on_event: Callable[[Change, int, str], object]) -> Subscription:
        """Calls `on_event(event_type, id, name)` after each change."""
        return self._registry.events.listeners.subscribe(arguments.callback(on_event, "on_event"))

    def unsubscribe_simulation_registry_events(self, subscription: Subscription) -> None:
        arguments.instance(subscription, "subscription", Subscription, "a Subscription")
        subscription.unsubscribe()


def _check(simulation: Simulation) -> None:
    arguments.instance(simulation, "simulation", Simulation, "a Simulation")
    for group in fields(Simulation):
        functions, kind = getattr(simulation, group.name), type(getattr(Simulation(), group.name))
        if not isinstance(functions, kind):
            raise PhysXTypeError(f"{group.name} must be a {kind.__name__}, not {functions!r}")
        for member in fields(kind):
            if (function := getattr(functions, member.name)) is not None:
                arguments.callback(function, f"{group.name}.{member.name}")
