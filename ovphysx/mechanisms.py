"""Mechanisms as plain data: all that a file adds to its bodies and joints. See docs/design/mechanisms.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ovphysx.tensors.flags import Dynamics, Feature, SensorKind, Servo
from ovphysx.tensors.measures import MechanismOutline
from ovphysx.tensors.mechanism_records import TYPE_TABLES

Rows = NDArray[Any]


UNBOUNDED = (-math.inf, math.inf)


def rate_for_softness(solref: Sequence[float]) -> float:
    """The substeps a second at which a soft constraint is as stiff as it was authored."""
    return 2 / solref[0] if solref[0] > 0 else max(2 * math.sqrt(-solref[0]), -solref[1])


class ActuatorLaw(NamedTuple):
    """force = (gain . x) input + bias . x, where x is 1, its length and its speed. Those are geared."""

    gear: float
    gain: tuple[float, ...]
    bias: tuple[float, ...]
    control_range: tuple[float, float]
    force_range: tuple[float, float]
    dynamics: Dynamics
    is_muscle: bool

    @property
    def servo(self) -> Servo:
        """What it could be to a joint's drive."""
        if self.is_muscle or any(self.gain[1:3]) or max(self.bias[1:3]) > 0 or not self.gear:
            return Servo.NONE
        return Servo.POSITION if self.bias[1] else Servo.VELOCITY if self.bias[2] else Servo.NONE

    @property
    def effort_limit(self) -> float:
        return abs(self.gear) * max(-self.force_range[0], self.force_range[1]) if self.gear else 0.0

    @property
    def force_at_rest(self) -> float:
        """On its joint at zero, with the control nearest to zero."""
        control = 0.0 if self.dynamics else min(max(0.0, self.control_range[0]), self.control_range[1])
        return self.gear * (self.gain[0] * control + self.bias[0])


class Drive(NamedTuple):
    """The drive that some of a joint's actuators amount to."""

    servos: dict[int, Servo]  # by their places among them
    stiffness: float
    damping: float
    max_force: float
    position_target: float
    velocity_target: float


def drive_of(laws: Sequence[ActuatorLaw]) -> Drive:
    """Takes the first servo of each kind. A drive has one effort limit, so one with a limit of its own goes alone."""
    kinds = [law.servo for law in laws]
    servos: dict[int, Servo]
    servos = {kinds.index(kind): kind for kind in (Servo.POSITION, Servo.VELOCITY) if kind in kinds}
    if any(laws[place].force_range != UNBOUNDED for place in servos):
        servos = dict([next(iter(servos.items()))])
    stiffness, damping = (-sum(laws[place].bias[k] * laws[place].gear ** 2 for place in servos) for k in (1, 2))
    forces = {kind: laws[place].force_at_rest for place, kind in servos.items()}
    return Drive(
        servos,
        stiffness + 0.0,
        damping + 0.0,
        min((laws[place].effort_limit for place in servos), default=math.inf),
        forces[Servo.POSITION] / stiffness if Servo.POSITION in forces else 0.0,
        forces[Servo.VELOCITY] / damping if Servo.VELOCITY in forces else 0.0,
    )


class TendonInfo(NamedTuple):
    name: str
    kind: str  # "fixed" or "spatial", or "" for the spring of a free joint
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
