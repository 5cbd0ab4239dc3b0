"""What every public call of a scene goes through. It keeps a second thread out, and names a lack of memory."""

import _thread
import functools
import traceback
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .errors import PhysXError, PhysXMemoryError

Guard = _thread.RLock  # `threading.RLock` is a function, and no type
_Method = TypeVar("_Method", bound=Callable[..., Any])


def exclusive(method: _Method) -> _Method:
    """For methods of an object whose `_guard` is its scene's. Waiting instead would hide a race in the program."""

    @functools.wraps(method)
    def guarded(self: Any, *args: Any, **options: Any) -> Any:
        guard = self._guard
        if not guard.acquire(False):
            raise PhysXError(
                f"{method.__name__} was called while another thread is using this scene: take turns, or use AsyncScene"
            )
        try:
            return method(self, *args, **options)
        except MemoryError as error:
            traceback.clear_frames(error.__traceback__)  # they hold what had been allocated so far
            if isinstance(error, PhysXError):
                raise
            raise PhysXMemoryError(f"{method.__name__} ran out of memory. {error}".strip()) from error
        finally:
            guard.release()

    return cast(_Method, guarded)
