"""What differs between the built-in engines. `simulation_of` in wiring.py makes a full `Simulation` of a backend.

A backend has the methods of `Backend`, and those of any of the other protocols; the functions that need a protocol
which it lacks are left `None`. Calls never overlap, and all but `is_capable` come between `load` and `unload`.
Arguments are checked, and directions are of unit length. Everything is in the world frame and the stage's units.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ovphysx.description import Floats
from ovphysx.umbrella.types import ContactData, Float3, Float4, FrictionAnchor, OverlapHit, RaycastHit, SweepHit


class BodyState(NamedTuple):
    position: Floats  # of the prim
    rotation: Floats  # xyzw
    center_of_mass: Floats
    linear_velocity: Floats  # of the centre of mass
    angular_velocity: Floats
    mass: float
    inertia: Floats  # [3, 3], about the centre of mass, in the world's axes
    is_dynamic: bool


class ContactPair(NamedTuple):
    """A pair of colliders. It keeps its order from step to step. A static collider is its own actor."""

    actor0: str
    actor1: str
    collider0: str
    collider1: str
    points: Sequence[ContactData]
    anchors: Sequence[FrictionAnchor] = ()


class Sphere(NamedTuple):
    radius: float
    position: Float3


class Box(NamedTuple):
    half_extent: Float3
    position: Float3
    rotation: Float4


class Shape(NamedTuple):
    prim_path: str


Probe = Sphere | Box | Shape


class Backend(Protocol):
    def is_capable(self, schema: str) -> bool:
        """Return whether it simulates a prim type or an API schema, which comes without an instance name."""

    def load(self, stage: Any) -> None:
        """Load a `Usd.Stage` that shows no engine's state. If this raises, nothing is loaded."""

    def unload(self) -> None:
        """Leaves the stage as it is."""

    def step(self, dt: float) -> None:
        """Advance by exactly `dt` > 0. This may run on a worker thread, so it must not touch the stage."""

    def write_back(self) -> None:
        """Shows the state on the stage."""

    def revert(self) -> None:
        """Takes out what `write_back` has put in. More steps and writes may follow."""

    def body(self, path: str) -> BodyState | None:
        """Return the state of the rigid body at `path`, or None. It serves debug data, force modes and picking."""


@runtime_checkable
class Rays(Protocol):
    def raycast(self, origin: Float3, direction: Float3, distance: float, both_sides: bool) -> Sequence[RaycastHit]:
        """One hit for each collider, nearest first. `distance` may be as large as 1e30."""


@runtime_checkable
class Sweeps(Protocol):
    def sweep(self, probe: Probe, direction: Float3, distance: float, both_sides: bool) -> Sequence[SweepHit]:
        """As `raycast`."""


@runtime_checkable
class Overlaps(Protocol):
    def overlap(self, probe: Probe) -> Sequence[OverlapHit]:
        """One hit for each collider."""


@runtime_checkable
class Contacts(Protocol):
    def contact_pairs(self) -> Sequence[ContactPair]:
        """The pairs that `PhysxContactReportAPI` asks for, with the impulses of the last step."""


@runtime_checkable
class Forces(Protocol):
    """Forces on dynamic bodies, which add up and last for the next step. With `Rays`, they enable picking."""

    def add_force(self, path: str, force: Float3, position: Float3) -> None: ...

    def add_torque(self, path: str, torque: Float3) -> None: ...


@runtime_checkable
class Sleep(Protocol):
    def wake_up(self, path: str) -> None: ...

    def put_to_sleep(self, path: str) -> None: ...

    def is_sleeping(self, path: str) -> bool: ...


@runtime_checkable
class Tracking(Protocol):
    def apply_edits(self) -> None:
        """Takes over the edits to the stage since `load` or the last call. The stage shows no other engine's state."""


@runtime_checkable
class Profile(Protocol):
    def zone_seconds(self) -> dict[str, float]:
        """The parts of the last step. The whole step and the write-back are timed for every backend."""
