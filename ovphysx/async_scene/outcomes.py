"""What became of commands, and the errors that nobody has seen yet."""

import threading
from concurrent.futures import Future
from typing import Any

from ovphysx.tensors.errors import PhysXError

_NAMED = 8  # later errors in the notes of the first


class Failures:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._errors: dict[object, BaseException] = {}  # oldest first

    def add(self, key: object, error: BaseException) -> None:
        with self._lock:
            self._errors[key] = error

    def forget(self, key: object) -> None:
        with self._lock:
            self._errors.pop(key, None)

    def raise_unseen(self) -> None:
        """The oldest, since the others often follow from it."""
        with self._lock:
            errors, self._errors = list(self._errors.values()), {}
        if errors:
            first, *others = errors
            for other in others[:_NAMED]:
                first.add_note(f"later, the scene's thread also raised {other!r}")
            if len(others) > _NAMED:
                first.add_note(f"and {len(others) - _NAMED} more")
            raise first


class Outcome(Future[Any]):
    """A future that notices when its exception is collected."""

    def __init__(self, failures: Failures, runner: threading.Thread) -> None:
        super().__init__()
        self._failures, self._runner = failures, runner

    def set_exception(self, exception: BaseException | None) -> None:
        if exception is not None:
            self._failures.add(self, exception)
        super().set_exception(exception)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if threading.current_thread() is self._runner and not self.done():
            raise PhysXError("a command or callback cannot wait for a queued command, which would run after it")
        error = super().exception(timeout)
        self._failures.forget(self)
        return error

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result()
