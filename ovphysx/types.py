"""The enums and constants of the public API."""

from enum import IntEnum

from ovphysx.tensors.errors import PhysXDeviceError
from ovphysx.tensors.flags import WorldStatus
from ovphysx.tensors.types import TensorType

__all__ = [
    "OP_INDEX_ALL",
    "ContactEventType",
    "DeviceType",
    "LogLevel",
    "PhysXDeviceError",
    "SceneQueryGeometryType",
    "SceneQueryMode",
    "TensorType",
    "WorldStatus",
]

OP_INDEX_ALL = 2**64 - 1
"""For `PhysX.wait_op`: all that is queued."""


class DeviceType(IntEnum):
    """What `PhysX` takes as its `device`, beside the names. The numbers are not those of cards."""

    AUTO = 0
    GPU = 1
    CPU = 2


class LogLevel(IntEnum):
    """The least that is reported. All reports are warnings, so `ERROR` and `NONE` silence them."""

    VERBOSE = 0
    INFO = 1
    WARNING = 2
    ERROR = 3
    NONE = 4


class SceneQueryMode(IntEnum):
    """Which hits a query returns."""

    CLOSEST = 0
    ANY = 1
    """One hit at most. It is the closest here, which other engines do not promise."""
    ALL = 2
    """One for each collider, nearest first."""


class SceneQueryGeometryType(IntEnum):
    """What a sweep or an overlap is made with."""

    SPHERE = 0
    """Takes `radius` and `position`."""
    BOX = 1
    """Takes `half_extent`, `position` and, if it is turned, `rotation` (xyzw)."""
    SHAPE = 2
    """Takes `prim_path`: a collider, a body or another prim above colliders, or a shape prim that is no collider."""


class ContactEventType(IntEnum):
    """How a pair in `PhysX.get_contact_report` compares with the report of an earlier step."""

    FOUND = 0
    LOST = 1
    PERSIST = 2
