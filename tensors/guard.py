"""Keeps a second thread out of a scene while one is in it."""

import _thread
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .errors import PhysXError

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
        finally:
            guard.release()

    return cast(_Method, guarded)
