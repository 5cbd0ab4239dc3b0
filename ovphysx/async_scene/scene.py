"""The thread-safe handle of a scene that steps on its own thread."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from ovphysx import arguments
from ovphysx.async_scene.loop import Loop
from ovphysx.async_scene.pacing import Pacing
from ovphysx.model.paths import path_text
from ovphysx.physx import PhysX, internals
from ovphysx.runtime.registered_queries import RegisteredQuery
from ovphysx.tensors.errors import PhysXError, PhysXTimeoutError, PhysXValueError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class AsyncScene:
    """Steps `physx`, or a new scene, on its own thread. Until `close`, only commands and callbacks may use that scene.

    A step's size is `dt_callback(physx)` unless that is None or negative; else the wall time since the last step,
    clamped to `dt_range`, if that is given; else `dt`. Without `real_time`, steps follow each other without a wait.
    """

    def __init__(
        self,
        physx: PhysX | None = None,
        *,
        paused: bool = False,
        dt: float = 1 / 60,
        dt_range: tuple[float, float] | None = None,
        dt_callback: Callable[[PhysX], float | None] | None = None,
        real_time: bool = True,
    ) -> None:
        arguments.instance(physx, "physx", PhysX | None, "a PhysX")
        if dt_callback is not None:
            arguments.callback(dt_callback, "dt_callback")
        pacing, paused = Pacing(dt, dt_range, arguments.flag(real_time, "real_time")), arguments.flag(paused, "paused")
        scene = physx or PhysX()
        internals(scene).require_alive()
        self._loop = Loop(scene, physx is None, paused, pacing, dt_callback)
        self._loop.start()
        weakref.finalize(self, self._loop.stop, abandoned=True).atexit = False
        if not self._loop.has_scene.result():
            raise PhysXError("physx is in use: by another thread, another AsyncScene, or the step that called back")

    @property
    def paused(self) -> bool:
        """Whether stepping is paused. It is also true after a step has failed, and once the scene is closed."""
        return self._loop.paused

    @property
    def closed(self) -> bool:
        """Whether the scene's thread has ended."""
        return not self._loop.is_alive()

    def pause(self, paused: bool = True) -> None:
        """Stop or resume stepping. Commands still run. `wait_for_queued_commands` then waits out a running step."""
        self._loop.pause(arguments.flag(paused, "paused"))

    def request_step_then_pause(self) -> Future[None]:
        """Pause, and queue one step as a command. Its size is that of `dt_callback`, or else `dt`."""
        return self._loop.step_then_pause()

    def queue_command(self, command: Callable[[PhysX], _Result]) -> Future[_Result]:
        """Run `command(physx)` between two steps, after the commands before it. It may change the structure."""
        return self._loop.queue(arguments.callback(command, "command"))

    def queue_body_command(self, path: str, command: Callable[[PhysX], _Result]) -> Future[_Result]:
        """Queue a command that is cancelled if there is no rigid body at `path` when its turn comes."""
        return self._loop.queue(arguments.callback(command, "command"), path_text(path, "path"))

    def register_query(
        self,
        query: Callable[Concatenate[PhysX, _Arguments], _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> RegisteredQuery[_Result]:
        """Call `PhysX.register_query` from any thread. This waits for the commands before it and the first result."""
        if threading.current_thread() is self._loop:
            return self._loop.physx.register_query(query, *args, **kwargs)
        try:
            return self.queue_command(lambda physx: physx.register_query(query, *args, **kwargs)).result()
        except CancelledError:
            raise PhysXError("this AsyncScene was closed before the query was registered") from None

    def wait_for_queued_commands(self, timeout: float | None = None) -> None:
        """Wait for the commands queued so far, and raise any uncollected error of a step, callback or command."""
        self._refuse_on_own_thread("wait_for_queued_commands")
        seconds = _checked_timeout(timeout)
        fence = self._loop.queue(lambda physx: None)
        if not wait([fence], seconds).done:
            raise PhysXTimeoutError(f"the queued commands did not finish within timeout={timeout}")
        self._loop.failures.raise_unseen()
        if fence.cancelled():
            raise PhysXError("this AsyncScene was closed before its queued commands had run")

    def close(self, timeout: float | None = 10.0) -> None:
        """Run the queued commands and stop. Raises as `wait_for_queued_commands` does. Safe to call twice.

        A scene that was passed in is the caller's again; one that was made here is released.
        """
        self._refuse_on_own_thread("close")
        seconds = _checked_timeout(timeout)
        self._loop.stop()
        self._loop.join(seconds)
        if self._loop.is_alive():
            self._loop.cancel_commands()
            raise PhysXTimeoutError(
                f"a command or a step was still running after timeout={timeout}. The commands behind it are cancelled, "
                "and the thread ends when it returns; close() may then be called again"
            )
        self._loop.failures.raise_unseen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refuse_on_own_thread(self, call: str) -> None:
        if threading.current_thread() is self._loop:
            raise PhysXError(f"{call}() cannot be called from a command or a callback, which it would wait for")


def _checked_timeout(timeout: Any) -> float | None:
    if timeout is None:
        return None
    if (seconds := arguments.number(timeout, "timeout")) < 0:
        raise PhysXValueError(f"timeout must be None or at least 0 seconds, not {timeout}")
    return min(seconds, threading.TIMEOUT_MAX)
