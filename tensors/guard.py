"""What every public call of a scene goes through. It keeps a second thread out, and names a lack of memory."""

import _thread
import functools
import traceback
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from .errors import PhysXError, PhysXMemoryError

_Method = TypeVar("_Method", bound=Callable[..., Any])


class Borrower(Protocol):
    """Compiled code that steps a scene without holding its lock."""

    def wait(self) -> None:
        """Wait for what this thread has dispatched."""

    def recall(self) -> None:
        """Stop it from using the scene, and bring the scene's clock up to date."""


class Guard(_thread.RLock):  # type: ignore[misc]  # `threading.RLock` is a function, and no type
    borrower: Borrower | None = None

    def is_held_here(self) -> bool:
        return bool(self._is_owned())  # type: ignore[attr-defined]

    def catch_up(self) -> None:
        """For the calls that take no lock."""
        if self.borrower:
            self.borrower.wait()
            self.borrower.recall()


def exclusive(method: _Method) -> _Method:
    """For methods of an object whose `_guard` is its scene's. Waiting instead would hide a race in the program."""

    @functools.wraps(method)
    def guarded(self: Any, *args: Any, **options: Any) -> Any:
        guard = self._guard
        if borrower := guard.borrower:
            borrower.wait()
        if not guard.acquire(False):
            raise PhysXError(
                f"{method.__name__} was called while another thread is using this scene: take turns, or use AsyncScene"
            )
        try:
            if borrower:
                borrower.recall()
            return method(self, *args, **options)
        except MemoryError as error:
            traceback.clear_frames(error.__traceback__)  # they hold what had been allocated so far
            if isinstance(error, PhysXError):
                raise
            raise PhysXMemoryError(f"{method.__name__} ran out of memory. {error}".strip()) from error
        finally:
            guard.release()

    return cast(_Method, guarded)
