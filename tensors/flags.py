"""Bit sets that Python and the kernels share."""

from enum import IntEnum, IntFlag, auto


class WorldStatus(IntFlag):
    """Why a world was flagged. `PhysX.world_status()` holds 0 for a healthy one."""

    NON_FINITE = 1
    """Its state turned NaN or infinite. It is frozen until finite state is written or it is reset."""
    OVERFLOW = 2
    """It missed an asynchronous GPU step for want of contact storage."""
    BAD_INPUT = 4
    """An impossible value, written through a view or from a GPU, was skipped."""


class BodyFlag(IntFlag):
    KINEMATIC = auto()
    SHARED = auto()  # kinematic, and seen by every world
    GYROSCOPIC = auto()
    NO_GRAVITY = auto()
    DISABLED = auto()
    EDITED = auto()  # written since the last step, so its contacts start afresh
    SWEPT = auto()
    SPECULATIVE = auto()
    RETAINS_FORCES = auto()
    BELT = auto()  # its surface moves
    ASLEEP = auto()
    STARTS_ASLEEP = auto()
    STIRRED = auto()  # kinematic, and disturbing what it touches in this step
    LOCKED_X = auto()
    LOCKED_Y = auto()
    LOCKED_Z = auto()
    LOCKED_ABOUT_X = auto()
    LOCKED_ABOUT_Y = auto()
    LOCKED_ABOUT_Z = auto()


class Feature(IntFlag):
    """What a scene uses anywhere. A scene without a feature skips its work, with the same result."""

    COMPLIANCE = auto()
    RESISTANCE = auto()  # to rolling and spinning
    FORCES = auto()
    ANIMATION = auto()
    SLEEP = auto()
    FILTERS = auto()


class Watch(IntFlag):
    """The public buffers that may hold something that the kernels have not seen."""

    POSE = auto()
    VELOCITY = auto()
    FORCE = auto()
    WRENCH = auto()
    MASS = auto()  # with inertia and the centre of mass
    SWITCHES = auto()
    SURFACE = auto()


class WorldEdit(IntFlag):
    FINITE = auto()
    NON_FINITE = auto()
    BAD_INDEX = auto()
    RESET = auto()


class Attempt(IntEnum):
    """What a step does about worlds whose contacts do not fit."""

    FIRST = 0  # hold them back, for a retry
    RETRY = 1  # advance only those that were held back
    ONLY = 2  # flag them: nobody waits to retry


class Event(IntEnum):
    """Slots of the `events` field, which the host can poll without waiting for the device."""

    OVERFLOWED = 0
    STATUS_CHANGED = 1


ENUMS = (WorldStatus, BodyFlag, Feature, Watch, WorldEdit, Attempt, Event)
