"""Queries that a scene evaluates again in every step, and whose latest results any thread may read."""

import threading
from collections.abc import Callable
from types import TracebackType
from typing import Any, Generic, NamedTuple, Self, TypeVar

from ovphysx.runtime.core import Core

_Value = TypeVar("_Value")


class QueryResult(NamedTuple, Generic[_Value]):
    """One result of a registered query, together with the clock of the state that it was computed from."""

    value: _Value
    step_count: int
    simulation_time: float


class _Failure(NamedTuple):
    error: Exception
    traceback: TracebackType | None  # as it was caught: raising an error again adds to its own


class RegisteredQuery(Generic[_Value]):
    """A query from `register_query`. It stays in force until `cancel()`, also if this object is dropped.

    Any thread may use it at any time. A refresh replaces the result as a whole, and never changes an earlier one.
    """

    def __init__(self, evaluate: Callable[[Any], _Value], first: QueryResult[_Value]) -> None:
        self._evaluate: Callable[[Any], _Value] | None = evaluate
        self._latest: QueryResult[_Value] | _Failure = first
        self._lock = threading.RLock()  # so that no result arrives after `cancel` has returned

    @property
    def latest(self) -> QueryResult[_Value]:
        """The latest result with its step count and time. If the last refresh raised an error, this raises it."""
        if isinstance(latest := self._latest, _Failure):
            raise latest.error.with_traceback(latest.traceback)
        return latest

    @property
    def result(self) -> _Value:
        """The value of `latest`."""
        return self.latest.value

    @property
    def is_active(self) -> bool:
        """Whether steps still refresh it. Releasing its scene cancels it."""
        return self._evaluate is not None

    def cancel(self) -> None:
        """Stop refreshing it. The last result stays readable. It is safe to call this twice, and from any thread."""
        with self._lock:
            self._evaluate = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def _publish(self, outcome: QueryResult[_Value] | _Failure) -> None:
        with self._lock:
            if self.is_active:
                self._latest = outcome


class RegisteredQueries:
    """`scene` is a weak reference to the `PhysX` that queries are given."""

    def __init__(self, core: Core, scene: Callable[[], Any]) -> None:
        self._core, self._scene = core, scene
        self.handles: list[RegisteredQuery[Any]] = []  # a cancelled one leaves at the next refresh or registration

    def register(self, evaluate: Callable[[Any], _Value]) -> RegisteredQuery[_Value]:
        self._core.require_alive()
        handle = RegisteredQuery(evaluate, self._result_of(evaluate))
        self._core.launcher.wait()
        self.handles = [*(each for each in self.handles if each.is_active), handle]
        return handle

    def refresh(self, wait: bool) -> None:
        """With `wait`, results on a GPU are complete before another thread can see them."""
        self.handles = [handle for handle in self.handles if handle.is_active]
        outcomes: list[tuple[RegisteredQuery[Any], QueryResult[Any] | _Failure]] = []
        for handle in self.handles:
            if (evaluate := handle._evaluate) is not None:
                try:
                    outcomes.append((handle, self._result_of(evaluate)))
                except Exception as error:  # it concerns the reader of this query, who may not be the one who steps
                    outcomes.append((handle, _Failure(error, error.__traceback__)))
        if wait:
            self._core.launcher.wait()
        for handle, outcome in outcomes:
            handle._publish(outcome)

    def cancel_all(self) -> None:
        while self.handles:
            self.handles.pop().cancel()

    def _result_of(self, evaluate: Callable[[Any], _Value]) -> QueryResult[_Value]:
        core = self._core
        was_in_callback, core.in_callback = core.in_callback, True
        try:
            return QueryResult(evaluate(self._scene()), core.clock.steps, core.clock.time)
        finally:
            core.in_callback = was_in_callback
