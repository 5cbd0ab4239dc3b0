"""Advancing time: steps, their callbacks, and waiting for them."""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any, Self

import numpy as np

from ovphysx import arguments
from ovphysx.config import PhysXConfig
from ovphysx.engine import Engine
from ovphysx.kernels.launcher import Launcher
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model.model import Model
from ovphysx.model.structure.draft import Draft
from ovphysx.runtime.core import Core
from ovphysx.tensors.errors import PhysXTimeoutError, PhysXTypeError, PhysXValueError
from ovphysx.tensors.guard import exclusive
from ovphysx.tensors.storage import Array
from ovphysx.types import OP_INDEX_ALL

# Many steps are taken in bursts, and Ctrl-C acts between two. A call's first is short, since its steps may cost far
# more than the last call's did.
_BURST_SECONDS, _FIRST_BURST, _LONGEST_BURST = 0.25, 8, 64


class Subscription:
    """A callback of `PhysX.subscribe_step`. It stays in force until `unsubscribe()`, also if this object is dropped."""

    def __init__(self, phase: list["Subscription"], callback: Callable[[float], object], order: float) -> None:
        self._phase, self._order = phase, order
        self._callback: Callable[[float], object] | None = callback
        phase.append(self)  # inserting in order would race with an `unsubscribe` on another thread

    def unsubscribe(self) -> None:
        """Takes effect at once. Safe to call twice, from a callback, and from any thread."""
        callback, self._callback = self._callback, None
        if callback is not None:
            self._phase.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unsubscribe()


class Stepping(Core):
    def __init__(self, config: PhysXConfig, launcher: Launcher) -> None:
        super().__init__(config, launcher)
        self._pre_step: list[Subscription] = []
        self._post_step: list[Subscription] = []
        self._stepped = False  # whether the last step advanced time, and the buffers are still those that it ran on
        self._step_seconds: float | None = None  # on the wall clock; None if nobody waited for it

    @property
    def simulation_time(self) -> float:
        """The sum of the steps taken, in seconds. A masked step counts."""
        self._structure()
        return self._clock.time

    @property
    def step_count(self) -> int:
        """The number of steps that advanced time."""
        self._structure()
        return self._clock.steps

    @property
    def last_time_step(self) -> float:
        """The size of the last step that advanced time, or 0 before the first."""
        self._structure()
        return self._clock.last_step

    @exclusive
    def step(self, dt: float, sim_time: float | None = None, *, worlds: Any = None) -> int:
        """Advance by `dt` seconds. Nothing depends on the caller's clock.

        On a GPU this queues the work, and waits at most for its broad phase, if contact storage could run out.

        `worlds`, a bool mask or indices, names those that advance; the others keep every bit. A `dt` of 0 takes over
        what was written and runs the callbacks.
        """
        return self._advance(1, dt, sim_time, False, worlds)

    @exclusive
    def step_sync(self, dt: float, sim_time: float | None = None, *, worlds: Any = None) -> None:
        """As `step`, and wait for it."""
        self._advance(1, dt, sim_time, True, worlds)

    @exclusive
    def step_n_sync(self, n: int, dt: float, current_time: float | None = None, *, worlds: Any = None) -> None:
        """Take `n` steps of `dt` seconds and wait for them. A written force acts in the first.

        Ctrl-C, or an error, stops it between two steps. `step_count` then says how far it came.
        """
        self._advance(arguments.count(n, "n"), dt, current_time, True, worlds)

    @exclusive
    def subscribe_step(
        self, callback: Callable[[float], object], *, pre_step: bool = False, order: float = 0
    ) -> Subscription:
        """Call `callback(dt)` after each step, or before it: lower `order` first, then in the order of subscribing.

        It may read and write state, but not step or change the structure. What it raises reaches the caller of `step`.
        """
        self._structure()
        if not callable(callback):
            raise PhysXTypeError(f"callback must be callable, not {callback!r}")
        phase = self._pre_step if arguments.flag(pre_step, "pre_step") else self._post_step
        return Subscription(phase, callback, arguments.number(order, "order"))

    @exclusive
    def wait_op(self, op_index: int, timeout_ns: int | None = None) -> None:
        """Wait for the call that returned `op_index`, or with `OP_INDEX_ALL` for every call."""
        index = arguments.count(op_index, "op_index", np.inf)
        if index != OP_INDEX_ALL and not 0 < index <= self._last_op:
            raise PhysXValueError(f"op {op_index} was not returned by this simulation")
        self.wait_all(timeout_ns)

    @exclusive
    def wait_all(self, timeout_ns: int | None = None) -> None:
        """Wait for all queued work, or raise a `TimeoutError`."""
        self._structure()
        timeout = None if timeout_ns is None else arguments.count(timeout_ns, "timeout_ns", np.inf) / 1e9
        if not self._launcher.wait(timeout):
            raise PhysXTimeoutError(f"queued work did not finish within timeout_ns={timeout_ns}")
        if self._engine:
            with self._launcher.active():
                self._engine.handle_events()

    @exclusive
    def warmup(self) -> None:
        """Allocate and compile now, not in the first step. Time does not advance."""
        self._running().warm_up()

    warmup_gpu = warmup

    def _adopt(self, model: Model | Draft | None, call: str) -> int:
        op = super()._adopt(model, call)
        self._stepped, self._step_seconds = False, None
        return op

    def _advance(self, steps: int, dt: float, clock: float | None, wait: bool, worlds: Any) -> int:
        seconds = arguments.step_size(dt)
        if clock is not None:
            arguments.number(clock, "the time")
        self._refuse_in_callback("step")
        mask = None if worlds is None else self._checked_mask(worlds)
        for prepare in self._before_step:
            prepare()
        if mask is not None and len(mask) != self._structure().world_count:
            raise PhysXValueError("edits to a stage have changed the number of worlds, so worlds no longer fits")
        if steps and (self._pre_step or self._post_step):
            self._structure()
            for _ in range(steps):
                self._call_back(self._pre_step, seconds)
                before = self._clock.steps
                try:
                    self._take_steps(1, seconds, wait, mask)
                finally:  # a step that was taken has its callbacks, also if Ctrl-C or an error ends it
                    if self._clock.steps > before or not seconds:
                        self._call_back(self._post_step, seconds)
        else:
            self._take_steps(steps, seconds, wait, mask)
        self._last_op += 1
        return self._last_op

    def _checked_mask(self, worlds: Any) -> Array:
        with self._launcher.active():
            mask, stray_index = arguments.world_mask(worlds, self._structure().world_count, self._launcher)
            if stray_index is not None:
                self._running().note_stray_index(stray_index)
        return mask

    def _take_steps(self, steps: int, dt: float, wait: bool, mask: Array | None) -> None:
        engine = self._running()
        if not (dt and steps):
            self._stepped &= not steps
            with self._launcher.active():
                engine.accept_writes()
            return engine.step(0.0, 0, wait)
        most = _FIRST_BURST
        while steps:
            burst = min(steps, most, self._steps_in_a_burst()) if steps > 1 else 1
            with interrupts_deferred():
                self._take_burst(engine, burst, dt, wait, mask)
            steps, most = steps - burst, min(2 * most, _LONGEST_BURST)

    def _steps_in_a_burst(self) -> int:
        return math.ceil(_BURST_SECONDS / (self._step_seconds or _BURST_SECONDS))

    def _take_burst(self, engine: Engine, steps: int, dt: float, wait: bool, mask: Array | None) -> None:
        clock, start = self._clock, perf_counter()
        # First, since a warning about a flagged world may be raised as an error once the steps are taken.
        for _ in range(steps):  # one by one, so that the time does not depend on how steps are grouped
            clock.time += dt
        clock.steps, clock.last_step, self._stepped = clock.steps + steps, dt, True
        try:
            engine.step(dt, steps, wait, mask)
        finally:
            self._step_seconds = (perf_counter() - start) / steps if wait or not self._launcher.asynchronous else None

    def _call_back(self, phase: list[Subscription], dt: float) -> None:
        self._in_callback = True
        try:
            for subscription in sorted(phase, key=lambda subscription: subscription._order):
                if (callback := subscription._callback) is not None:
                    callback(dt)
        finally:
            self._in_callback = False
