"""The records and enums that pass between programs and engines. Vectors are tuples, and prim paths are strings."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ovphysx.geometry.poses import ZERO

Float3 = tuple[float, float, float]
Float4 = tuple[float, float, float, float]
DebugData = dict[str, dict[str, Any]]

k_invalid_simulation_id = -1
k_invalid_subscription_id = -1
NO_INDEX = 0xFFFFFFFF  # of a face or a point instance


class SimulationRegistryEventType(IntEnum):
    SIMULATION_REGISTERED = 0
    SIMULATION_UNREGISTERED = 1
    SIMULATION_ACTIVATED = 2
    SIMULATION_DEACTIVATED = 3


class SimulationEvent(IntEnum):
    RESUMED = 0
    PAUSED = 1
    STOPPED = 2


class ForceMode(IntEnum):
    """The last two are multiplied by the body's mass."""

    FORCE = 0
    IMPULSE = 1
    VELOCITY_CHANGE = 2
    ACCELERATION = 3


class ContactEventType(IntEnum):
    CONTACT_FOUND = 0
    CONTACT_LOST = 1
    CONTACT_PERSIST = 2


class DebugDataItemType:
    """Plain integers. Vectors and points are three floats, and quaternions xyzw."""

    FLOAT = 0
    VECTOR = 1
    POINT = 2
    QUATERNION = 3
    STRING = 4
    BOOL = 5
    INT = 6
    UNDEFINED = 7


@dataclass(slots=True)
class SceneQueryHitObject:
    collision: str = ""
    rigid_body: str = ""
    """Empty for a static collider."""
    proto_index: int = NO_INDEX


@dataclass(slots=True)
class SceneQueryHitLocation(SceneQueryHitObject):
    normal: Float3 = ZERO
    position: Float3 = ZERO
    distance: float = 0.0
    face_index: int = NO_INDEX
    material: str = ""


@dataclass(slots=True)
class OverlapHit(SceneQueryHitObject):
    """A collider that a shape touches."""


@dataclass(slots=True)
class RaycastHit(SceneQueryHitLocation):
    """Where a ray meets a collider."""


@dataclass(slots=True)
class SweepHit(SceneQueryHitLocation):
    """Where a moving shape first meets a collider."""


@dataclass(slots=True)
class ContactEventHeader:
    """A pair of colliders, and its rows in the lists of points and of anchors."""

    type: ContactEventType = ContactEventType.CONTACT_FOUND
    stage_id: int = 0
    actor0: str = ""
    actor1: str = ""
    collider0: str = ""
    collider1: str = ""
    contact_data_offset: int = 0
    num_contact_data: int = 0
    friction_anchors_data_offset: int = 0
    num_friction_anchors_data: int = 0
    proto_index0: int = NO_INDEX
    proto_index1: int = NO_INDEX


@dataclass(slots=True)
class ContactData:
    """The normal and its impulse act on `actor0`."""

    position: Float3 = ZERO
    normal: Float3 = ZERO
    separation: float = 0.0
    impulse: Float3 = ZERO


@dataclass(slots=True)
class FrictionAnchor:
    """The impulse acts on `actor0`."""

    position: Float3 = ZERO
    impulse: Float3 = ZERO


ContactEventHeaderVector = list[ContactEventHeader]
ContactDataVector = list[ContactData]
FrictionAnchorsDataVector = list[FrictionAnchor]


@dataclass(slots=True)
class PhysicsStepContext:
    scene_path: int = 0
    """The id of the stage that is stepped."""
    simulation_id: int = k_invalid_simulation_id


@dataclass(slots=True)
class PhysicsProfileStats:
    zone_name: str = ""
    ms: float = 0.0
