"""What the manager knows of any sensor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from ovphysx.lab import checks

if TYPE_CHECKING:
    from ovphysx.lab.manager import SimulationManager


class Sensor:
    """Make one with `SimulationManager.add_sensor`. It costs nothing until it is read."""

    def __init__(self, uid: str, sim: "SimulationManager") -> None:
        self.uid, self._sim = uid, sim

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.uid!r}>"

    def _prepare(self) -> None:
        """Called whenever the scene has been built anew."""


SensorT = TypeVar("SensorT", bound=Sensor)


@dataclass(frozen=True, kw_only=True)
class SensorCfg(ABC, Generic[SensorT]):
    uid: str

    def __post_init__(self) -> None:
        checks.uid(self)

    @abstractmethod
    def _create(self, sim: "SimulationManager") -> SensorT: ...
