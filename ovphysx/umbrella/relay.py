"""Carries the events of whichever engines are active to the subscribers of an interface."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ovphysx.tensors.errors import PhysXError, warn
from ovphysx.umbrella.dispatch import Entry, Failures
from ovphysx.umbrella.subscriptions import Listeners, Subscription, raise_all
from ovphysx.umbrella.types import PhysicsStepContext, k_invalid_subscription_id

Channel = tuple[Any, ...]  # the arguments of an engine's subscribing function, up to the callback


@dataclass(eq=False)
class _Link:
    channel: Channel
    id: int = k_invalid_subscription_id
    is_open: bool = False


class Relay:
    """An engine gets one callback for each channel, however many subscribe, so order holds whatever the engine does."""

    def __init__(
        self, group: str, events: str, channels: Iterable[Channel], engines: Callable[[], list[Entry]]
    ) -> None:
        self._subscribe, self._unsubscribe = f"{group}.subscribe_{events}", f"{group}.unsubscribe_{events}"
        self._channels = {channel: Listeners() for channel in channels}
        self._engines = engines
        self._links: dict[Entry, list[_Link]] = {}
        self._lock = threading.Lock()

    def subscribe(self, callback: Callable[..., object], channel: Channel = (), order: float = 0) -> Subscription:
        listeners = self._channels[channel]
        subscription = Subscription(partial(self._end, listeners, listeners.add(callback, order)))
        try:
            self._follow().raise_any()
        except PhysXError:
            subscription.unsubscribe()
            raise
        return subscription

    def refresh(self) -> None:
        """Update the links after a registry change. That change cannot be undone, so errors become warnings."""
        for line in self._follow().lines:
            warn(line)

    def _end(self, listeners: Listeners, number: int) -> None:
        listeners.remove(number)
        # The collector may be calling from inside the lock. A link that is left then is idle, and goes next time.
        if not self._lock.locked():
            self.refresh()

    def _follow(self) -> Failures:
        failures = Failures()
        for entry in dict.fromkeys([*self._links.copy(), *self._engines()]):
            for channel in self._channels:
                with failures.of(entry, self._subscribe):
                    self._open(entry, channel)
            while link := self._pop_idle(entry):
                if link.id != k_invalid_subscription_id and (unsubscribe := entry.function(self._unsubscribe)):
                    with failures.of(entry, self._unsubscribe):
                        unsubscribe(link.id)
        return failures

    def _open(self, entry: Entry, channel: Channel) -> None:
        with self._lock:
            is_missing = entry.is_active and bool(self._channels[channel]) and not self._is_linked(entry, channel)
        if is_missing and (subscribe := entry.function(self._subscribe)):
            link = _Link(channel)
            link.id = subscribe(*channel, partial(self._deliver, entry, link))
            with self._lock:
                link.is_open = not self._is_linked(entry, channel)  # another thread may have done the same meanwhile
                self._links.setdefault(entry, []).append(link)

    def _is_linked(self, entry: Entry, channel: Channel) -> bool:
        return any(link.is_open and link.channel == channel for link in self._links.get(entry, ()))

    def _pop_idle(self, entry: Entry) -> _Link | None:
        """Pop only the newest link, since some engines' ids are list indices that move when an older one goes."""
        with self._lock:
            links = self._links.get(entry)
            if not links or (links[-1].is_open and entry.is_active and self._channels[links[-1].channel]):
                return None
            link = links.pop()
            link.is_open = False
            if not links:
                del self._links[entry]
            return link

    def _deliver(self, entry: Entry, link: _Link, *event: Any) -> None:
        if link.is_open and entry.is_active:
            # An engine is not told its id, so it need not know it.
            named = (replace(x, simulation_id=entry.id) if isinstance(x, PhysicsStepContext) else x for x in event)
            raise_all(self._channels[link.channel].call(*named))
