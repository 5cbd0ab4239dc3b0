"""Lends a scene to native code, which holds neither its lock nor the GIL, until the next call from Python."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from ovphysx.jax.primitive import wait_for_effects
from ovphysx.kernels.native import interrupts_deferred, native
from ovphysx.runtime.internals import SceneInternals
from ovphysx.tensors.errors import PhysXError


class Loan:
    """A tape is valid in the term in which it was recorded. Any other use of the scene ends the term."""

    def __init__(self, scene: SceneInternals) -> None:
        self.native, self.term, self._is_lent = native.Loan(), 1, False
        self._scene = weakref.ref(scene)  # which refers to this one, through its guard
        self._lock = threading.RLock()  # since the clock may be read from any thread
        self._routine: object = None
        self._serving: int | None = None  # the thread

    @staticmethod
    def of(scene: SceneInternals) -> "Loan":
        if not isinstance(scene.guard.borrower, Loan):
            scene.guard.borrower = Loan(scene)
        return scene.guard.borrower

    def wait(self) -> None:
        if (scene := self._scene()) and not scene.guard.is_held_here():
            wait_for_effects()

    def recall(self) -> None:
        if self._serving != threading.get_ident():
            with self._lock:
                self._take_back()
                self.term += 1

    @contextmanager
    def serving(self, scene: SceneInternals) -> Iterator[None]:
        """Holds the scene's lock for a call of a compiled program. That leaves the program's other tapes valid."""
        if not scene.guard.acquire(False):
            raise PhysXError(
                "ovphysx.jax.step ran while another thread is using this scene: take turns, or use AsyncScene"
            )
        outer, self._serving = self._serving, threading.get_ident()
        try:
            with self._lock:
                self._take_back()
            yield
        except BaseException:
            self._routine = None
            raise
        finally:
            self._serving = outer
            scene.guard.release()

    def lend(self, scene: SceneInternals, routine: object, term: int, time: float) -> int:
        """Return the term, which is a new one if the engine's routine has changed. 0 if it has ended since `term`."""
        with self._lock:
            if term != self.term or scene.steps_need_python():
                return 0
            if routine != self._routine:
                self.term, self._routine = self.term + 1, routine
            self._is_lent = True
            self.native.lend(self.term, time)
            return self.term

    def _take_back(self) -> None:
        if self._is_lent:
            with interrupts_deferred():
                self._is_lent, (steps, time, last_step) = False, self.native.recall()
                if steps and (scene := self._scene()):
                    scene.count_steps(steps, time, last_step)
