"""Mechanisms as plain data: all that a file adds to its bodies and joints. See docs/design/mechanisms.md."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx.tensors.flags import Feature, SensorKind
from ovphysx.tensors.measures import MechanismOutline
from ovphysx.tensors.mechanism_records import TYPE_TABLES

Rows = NDArray[Any]


class TendonInfo(NamedTuple):
    name: str
    kind: str  # "fixed" or "spatial"
    member: int  # a link of the articulation whose tensors have it, or 0


@dataclass(frozen=True, eq=False)
class MechanismType:
    """What a mechanism shares with its clones. Its rows are those of the fields of the same names."""

    outline: MechanismOutline
    tendons: tuple[TendonInfo, ...]
    mechanism_type: Rows  # one row, without the places of its runs
    tables: tuple[Rows, ...]  # as in TYPE_TABLES
    # The state that it is loaded with:
    actuator: Rows
    tendon: Rows
    equality_active: Rows

    def table(self, name: str) -> Rows:
        return self.tables[TYPE_TABLES.index(name)]

    def sizes(self) -> dict[str, int]:
        """The rows that each mechanism of this type has in its own domains."""
        return {
            **{f"{name}_slot": len(self.table(name)) for name in ("member", "freedom", "length", "term")},
            "row_slot": len(self.table("mechanism_row")),
            "entry": int(self.table("mechanism_row")["entry_count"].sum()),
            "actuator": len(self.actuator),
            "tendon": len(self.tendon),
            "equality": len(self.equality_active),
            "reading": sum(self.outline.sensor_sizes),
        }

    def senses(self, kind: SensorKind) -> bool:
        return bool((self.table("sensor")["kind"] == kind).any())

    def features(self) -> Feature:
        adheres = self.table("transmission")["adhering_member"].any()
        in_use = {
            Feature.MECHANISMS: self.mechanism_type["is_always_active"][0] or len(self.actuator),
            Feature.SENSING: adheres or self.senses(SensorKind.TOUCH),
            Feature.ADHESION | Feature.FORCES: adheres,
            Feature.DELAYS: self.actuator["delay"].any(),
        }
        return Feature(int(np.bitwise_or.reduce([0, *(feature for feature, used in in_use.items() if used)])))


@dataclass(frozen=True, eq=False)
class Mechanism:
    path: str  # of the nearest prim that is above all of it
    members: NDArray[np.int64]  # rows of the bodies. The first is -1
    type: MechanismType
