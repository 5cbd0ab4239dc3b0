"""Calling many engines: all are served, and those that fail are named afterwards."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ovphysx.tensors.errors import PhysXError, PhysXTypeError, PhysXValueError
from ovphysx.umbrella.functions import Simulation


@dataclass(eq=False)
class Entry:
    """A registered engine."""

    id: int
    name: str
    simulation: Simulation
    is_active: bool = True

    def function(self, name: str) -> Callable[..., Any] | None:
        """`name` is as in "simulation_fns.close"."""
        group, _, member = name.partition(".")
        found: Callable[..., Any] | None = getattr(getattr(self.simulation, group), member)
        return found


class Failures:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._errors: list[Exception] = []

    @contextmanager
    def of(self, entry: Entry, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = cause_of(error)
            self.lines.append(f"engine {entry.name!r} (id {entry.id}) failed in {name.rpartition('.')[2]}: {cause}")
            self._errors.append(error)

    def raise_any(self) -> None:
        if not (errors := self._errors):
            return
        kind = PhysXError
        for built_in, ours in ((ValueError, PhysXValueError), (TypeError, PhysXTypeError)):
            kind = ours if all(isinstance(error, built_in) for error in errors) else kind
        raise kind("; ".join(self.lines)) from errors[0] if len(errors) == 1 else ExceptionGroup("engines", errors)


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, PhysXError) else f"{type(error).__name__}: {error}"


def call(entries: Iterable[Entry], name: str, *arguments: Any, then: Callable[[Any], Any] | None = None) -> list[Any]:
    """Call each engine that has the function, and return the results. An error in `then` counts as the engine's."""
    failures, results = Failures(), []
    for entry in entries:
        if function := entry.function(name):
            with failures.of(entry, name):
                result = function(*arguments)
                results.append(then(result) if then else result)
    failures.raise_any()
    return results
