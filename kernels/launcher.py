"""What the engine needs of a processor."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from ..tensors.storage import Array, Memory, Storage
from .solvers import Solver
from .tiling import Policy, Tiling


class Call(NamedTuple):
    """Run `shared_program` on the shared shapes and then `program` on every tile, `repeats` times."""

    shared_program: str | None
    program: str
    dt: float = 0.0
    watch: int = 0
    watch_after_first: int = 0
    mode: int = 0  # an Attempt or a Measure
    repeats: int = 1


class Runner(Protocol):
    """Programs bound to one scene's buffers."""

    def run(self, call: Call, tiles: Collection[int] | None = None) -> int:
        """Returns how many repeats were started, which is fewer if a world's contacts did not fit.

        Unless it is the only attempt, a step returns no sooner than the events say whether they did.
        `tiles` is a promise that the call, which is no step, would change nothing in any other nor in what is shared.
        """

    def spread(self, program: str) -> None:
        """Run a program of one stage once, on all threads."""

    def forget_settings(self) -> None:
        """A graph that is not the runner's own may have changed the settings of launches on the device."""

    def prepare(self) -> None:
        """Do now whatever the first step would have to do once."""


class Launcher(Memory, Protocol):
    asynchronous: bool

    @property
    def spare_bytes(self) -> int:
        """What a scene may spend on room for contacts that it will hardly need, so that its steps need not wait."""

    def constant(self, values: NDArray[Any]) -> Array:
        """Host values on the device, also for work that is being captured."""

    def captured(self, work: Callable[[], object]) -> Callable[[], object]:
        """A function that repeats the device's part of `work`, which has not been done yet."""

    def policy(self, total_size: int) -> Policy: ...

    def bind(self, solver: Solver, storage: Storage, tiling: Tiling) -> Runner: ...

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for all queued work. False if `timeout` seconds passed first."""
