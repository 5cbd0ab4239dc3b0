"""The steps of a program. Places are in the arena, in metres, and an object is a uid or "uid/link"."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ovphysx.geometry.poses import Quaternion, Vector
from ovphysx.lab.tasks.conforming import Positive, as_mapping, conformed_call
from ovphysx.tensors.errors import PhysXValueError


@dataclass(frozen=True, kw_only=True)
class Step:
    """The base of the steps. `key` names each in a file."""

    key: ClassVar[str]

    def __post_init__(self) -> None:
        vars(self).update(conformed_call(type(self), as_mapping(self), ""))


@dataclass(frozen=True, kw_only=True)
class _OfOneArm(Step):
    arm: str | None = None
    """It may be left out where there is one."""


@dataclass(frozen=True, kw_only=True)
class _Placement(Step):
    at: Vector | None = None
    """The point under the object's middle."""
    on: str | None = None
    inside: str | None = None
    tolerance: Positive | None = None
    """How far it may be from `at`, by default 2 cm."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.at, self.on, self.inside).count(None) != 2:
            raise PhysXValueError("it needs exactly one of at, on and inside")
        if self.tolerance and self.at is None:
            raise PhysXValueError("tolerance has no use without at")


@dataclass(frozen=True, kw_only=True)
class _Operation(_OfOneArm):
    object: str
    """A link, whose joint is to move."""
    to: float
    """The joint's position, in radians or metres."""
    tolerance: Positive | None = None
    """By default a tenth of the way from where the joint is declared."""


@dataclass(frozen=True, kw_only=True)
class MoveJoints(_OfOneArm):
    """Go by a clear path to "home", to one of the profile's `commands`, or to positions by joint."""

    key = "move_joints"
    to: str | Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class MoveEndEffector(_OfOneArm):
    """Bring the tool to a point by a clear path."""

    key = "move_end_effector"
    to: Vector
    rotation: Quaternion | None = None
    """Of the tool, which points along its Z and closes along its Y. By default it stays."""


@dataclass(frozen=True, kw_only=True)
class Pick(_OfOneArm):
    """Grasp an object and lift it."""

    key = "pick_up"
    object: str


@dataclass(frozen=True, kw_only=True)
class MoveHeldObject(_OfOneArm):
    """Bring the held object's middle to a point by a clear path."""

    key = "move_held_object"
    to: Vector


@dataclass(frozen=True, kw_only=True)
class Place(_OfOneArm, _Placement):
    """Put the held object down `at` a point, `on` an object or `inside` one, the same way up as it was picked."""

    key = "place"


@dataclass(frozen=True, kw_only=True)
class Press(_Operation):
    """Push a sliding link with the closed fingers, and let go. It may spring back."""

    key = "press"


@dataclass(frozen=True, kw_only=True)
class Slide(_Operation):
    """Grasp a sliding link, such as a drawer, and move it."""

    key = "slide"


@dataclass(frozen=True, kw_only=True)
class Twist(_Operation):
    """Grasp a hinged link, such as a knob, and turn it."""

    key = "twist"


@dataclass(frozen=True, kw_only=True)
class HandOver(_OfOneArm):
    """Bring the held object's middle to `at`, where the arm `to` takes it."""

    key = "hand_over"
    to: str
    at: Vector


@dataclass(frozen=True, kw_only=True)
class CoordinatedPickment(Step):
    """Grasp an object with two arms, each on its own side, and lift it."""

    key = "coordinated_pickment"
    arms: tuple[str, str]
    object: str


@dataclass(frozen=True, kw_only=True)
class CoordinatedPlacement(_Placement):
    """Carry what two arms hold along straight lines, without turning it, and put it down."""

    key = "coordinated_placement"
    arms: tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Expect(_Placement):
    """Fail unless an object rests there, now and at the end. Picking it up later ends that."""

    key = "expect"
    object: str


@dataclass(frozen=True, kw_only=True)
class Settle(Step):
    """Wait until all objects rest, and fail after `seconds`."""

    key = "settle"
    seconds: Positive = 2.0


@dataclass(frozen=True, kw_only=True)
class Barrier(Step):
    """Wait until each branch of a `Parallel` is at its barrier."""

    key = "barrier"


@dataclass(frozen=True, kw_only=True)
class Parallel(Step):
    """Run lists of steps at once. Between two barriers, no two may use the same arm or move the same object."""

    key = "parallel"
    branches: Sequence[Sequence[Any]]


STEPS: dict[str, type[Step]] = {
    vars(kind)["key"]: kind for kind in list(globals().values()) if isinstance(kind, type) and "key" in vars(kind)
}
