"""The thread of an `AsyncScene`. It does not refer to that object, so one that is dropped can stop it."""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic
from typing import Any, NamedTuple

from ovphysx import arguments
from ovphysx.async_scene.pacing import Pacing
from ovphysx.physx import PhysX, internals
from ovphysx.tensors.errors import PhysXError

_NAMED = 8  # later errors in the notes of the first
_EXIT_SECONDS = 5.0  # for all scenes together to finish what they are doing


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
        """Raise the oldest uncollected error, since the others often follow from it."""
        with self._lock:
            errors, self._errors = list(self._errors.values()), {}
        if errors:
            first, *others = errors
            for other in others[:_NAMED]:
                first.add_note(f"later, the scene's thread also raised {other!r}")
            if len(others) > _NAMED:
                first.add_note(f"and {len(others) - _NAMED} more")
            raise first


class CommandFuture(Future[Any]):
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


class _Command(NamedTuple):
    run: Callable[[PhysX], Any]
    body: str | None  # the path of one that it needs
    future: CommandFuture


class Loop(threading.Thread):
    def __init__(
        self, physx: PhysX, owns: bool, paused: bool, pacing: Pacing, choose: Callable[[PhysX], float | None] | None
    ) -> None:
        super().__init__(name="ovphysx.AsyncScene", daemon=True)
        self.physx, self._owns, self._pacing, self._choose = physx, owns, pacing, choose
        self.failures = Failures()
        self.has_scene: Future[bool] = Future()
        self._changed = threading.Condition()  # guards the pacing and all below
        self._process = os.getpid()
        self._commands: deque[_Command] = deque()
        self.paused, self.closing, self._abandoned = paused, False, False

    def queue(self, run: Callable[[PhysX], Any], body: str | None = None) -> CommandFuture:
        self._refuse_in_fork()
        future = CommandFuture(self.failures, self)
        with self._changed:
            if self._is_open():
                self._commands.append(_Command(run, body, future))
                self._changed.notify()
            else:
                _cancel(future)
        return future

    def pause(self, paused: bool) -> None:
        self._refuse_in_fork()
        with self._changed:
            if self._is_open() and paused != self.paused:
                self.paused = paused
                self._pacing.restart()
                self._changed.notify()

    def step_then_pause(self) -> CommandFuture:
        self._refuse_in_fork()
        with self._changed:
            self.pause(True)
            return self.queue(self._step_once)

    def stop(self, abandoned: bool = False) -> None:
        if os.getpid() != self._process:
            return
        with self._changed:
            self._abandoned |= abandoned and not self.closing
            self.closing = self.paused = True
            self._changed.notify()

    def cancel_commands(self) -> None:
        while command := self._next_command():
            _cancel(command.future)

    def run(self) -> None:
        # Held throughout, so that a use from outside fails every time, and fails there instead of in a step.
        guard = internals(self.physx).guard
        self.has_scene.set_result(guard.acquire(False))
        if not self.has_scene.result():
            return
        try:
            while self._run_once():
                pass
            if self._owns:
                self.physx.release()
        except BaseException as error:
            self.failures.add(object(), error)
        finally:
            self.stop()
            self.cancel_commands()
            guard.release()
        if self._abandoned:
            self.failures.raise_unseen()  # to `threading.excepthook`, as nobody is left to ask

    def _refuse_in_fork(self) -> None:
        """Call this before taking any lock, since one that the thread held at the fork is never released."""
        if os.getpid() != self._process:
            raise PhysXError("this AsyncScene's thread stayed behind in the parent of this fork: make a new one here")

    def _is_open(self) -> bool:
        """Refuse outside callers once closing. A command that queues its successor gets False, and does not fail."""
        if self.closing and threading.current_thread() is not self:
            raise PhysXError("this AsyncScene was closed")
        return not self.closing

    def _run_once(self) -> bool:
        """Run the commands that are queued now and then one step, so that neither can starve the other."""
        with self._changed:
            while not (self._commands or self.closing or self._is_due()):
                self._changed.wait(None if self.paused else self._pacing.due - monotonic())
            count, is_last = len(self._commands), self.closing
        for _ in range(count):
            if command := self._next_command():
                self._execute(command)
        if self._is_due():
            self._step_when_due()
        return not is_last

    def _is_due(self) -> bool:
        return not self.paused and monotonic() >= self._pacing.due

    def _next_command(self) -> _Command | None:
        with self._changed:
            return self._commands.popleft() if self._commands else None

    def _execute(self, command: _Command) -> None:
        future = command.future
        try:
            if command.body is not None and command.body not in internals(self.physx).engine().directory.body_rows:
                future.cancel()
        except Exception as error:
            if future.set_running_or_notify_cancel():
                future.set_exception(error)
            return
        if future.set_running_or_notify_cancel():
            try:
                result = command.run(self.physx)
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)

    def _step_when_due(self) -> None:
        try:
            chosen = self._chosen_dt()
            with self._changed:
                dt = self._pacing.take(monotonic(), chosen)
            self.physx.step_sync(dt)  # waiting, or a GPU's queue would grow without end
        except BaseException as error:
            self.failures.add(object(), error)
            self.pause(True)

    def _step_once(self, physx: PhysX) -> None:
        try:
            chosen = self._chosen_dt()
            physx.step_sync(self._pacing.dt if chosen is None else chosen)
        except BaseException:
            self.pause(True)  # it may have been resumed since the request
            raise

    def _chosen_dt(self) -> float | None:
        chosen = self._choose(self.physx) if self._choose else None
        if chosen is None or arguments.number(chosen, "the result of dt_callback") < 0:
            return None
        return arguments.step_size(chosen)


def _cancel(future: CommandFuture) -> None:
    future.cancel()
    future.set_running_or_notify_cancel()  # which `concurrent.futures.wait` goes by


@atexit.register
def _stop_all() -> None:
    """A daemon thread that is inside a kernel while the interpreter is torn down could crash it."""
    loops, deadline = [loop for loop in threading.enumerate() if isinstance(loop, Loop)], monotonic() + _EXIT_SECONDS
    for loop in loops:
        loop.stop(abandoned=True)
    for loop in loops:
        loop.join(max(deadline - monotonic(), 0))
