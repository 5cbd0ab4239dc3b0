"""What the manager knows of any sensor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ovphysx import arguments
from ovphysx.lab.arenas import Arenas
from ovphysx.lab.registry import Registry

_Kept = TypeVar("_Kept")


class Sensor:
    """Make one with `SimulationManager.add_sensor`."""

    def __init__(self, uid: str, registry: Registry) -> None:
        self.uid, self._registry = uid, registry
        self._made: dict[object, Any] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.uid!r}>"

    def _prepare(self) -> None:
        """Called whenever the scene has been built anew."""
        self._made.clear()

    @contextmanager
    def _reading(self) -> Iterator[Arenas]:
        """Array work within it goes to the simulation's own GPU and stream."""
        arenas = self._registry.arenas_for(self.uid)
        with arenas.active():
            yield arenas

    def _kept(self, key: object, make: Callable[[], _Kept]) -> _Kept:
        """Bindings and tables are made at the first reading, and last as long as the scene."""
        if key not in self._made:
            self._made[key] = make()
        kept: _Kept = self._made[key]
        return kept


SensorT = TypeVar("SensorT", bound=Sensor)


@dataclass(frozen=True, kw_only=True)
class SensorCfg(ABC, Generic[SensorT]):
    uid: str

    def __post_init__(self) -> None:
        arguments.fields(self, arguments.identifier, "uid")

    @abstractmethod
    def _create(self, registry: Registry) -> SensorT: ...
