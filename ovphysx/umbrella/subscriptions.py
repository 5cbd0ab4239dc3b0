"""Lists of callbacks. They take no lock, since the collector can end a subscription at any point of any thread."""

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, Self

_ids = itertools.count(1)


class Subscription:
    """Keeps a callback in force until it is dropped, unsubscribed, or its `with` block ends."""

    def __init__(self, end: Callable[[], object]) -> None:
        self._end = weakref.finalize(self, end)
        self._end.atexit = False

    def unsubscribe(self) -> None:
        """Takes effect at once. Safe to call twice, from a callback, and from any thread."""
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unsubscribe()


class Listeners:
    def __init__(self) -> None:
        self._all: dict[int, tuple[float, Callable[..., object]]] = {}

    def __bool__(self) -> bool:
        return bool(self._all)

    def add(self, callback: Callable[..., object], order: float = 0) -> int:
        """Returns an id that no other list uses."""
        self._all[number := next(_ids)] = order, callback
        return number

    def remove(self, number: int) -> None:
        self._all.pop(number, None)

    def subscribe(self, callback: Callable[..., object]) -> Subscription:
        number = self.add(callback)
        return Subscription(lambda: self.remove(number))

    def call(self, *arguments: Any) -> list[Exception]:
        """Lower order first, then older first. One that raises does not cost the others their event."""
        errors = []
        for number, (_, callback) in sorted(self._all.copy().items(), key=lambda item: (item[1][0], item[0])):
            try:
                if number in self._all:
                    callback(*arguments)
            except Exception as error:
                errors.append(error)
        return errors


class EventQueue:
    """All listeners see the events in one order, also those that a listener or another thread causes meanwhile."""

    def __init__(self) -> None:
        self.listeners = Listeners()
        self._waiting: deque[tuple[Any, ...]] = deque()
        self._delivering = threading.Lock()  # only a flag: nobody ever waits for it

    def push(self, *arguments: Any) -> None:
        self._waiting.append(arguments)

    def deliver(self) -> list[Exception]:
        """If a delivery is under way, the events are left to that."""
        errors = []
        while self._waiting and self._delivering.acquire(blocking=False):
            try:
                if self._waiting:
                    errors += self.listeners.call(*self._waiting.popleft())
            finally:
                self._delivering.release()
        return errors


def raise_all(errors: list[Exception]) -> None:
    if errors:
        raise errors[0] if len(errors) == 1 else ExceptionGroup("; ".join(map(repr, errors)), errors)
