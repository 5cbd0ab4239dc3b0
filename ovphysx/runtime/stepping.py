"""Advancing time: steps, their callbacks, and waiting for them."""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any, Self

import numpy as np

from ovphysx import arguments
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.runtime.core import Core
from ovphysx.runtime.registered_queries import RegisteredQueries
from ovphysx.runtime.tracking import ChangeTracker
from ovphysx.tensors.errors import PhysXTimeoutError, PhysXValueError
from ovphysx.tensors.storage import Array
from ovphysx.types import OP_INDEX_ALL

# `step_n_sync` runs in bursts, and Ctrl-C acts between two of them. The first burst is short, since the steps may cost
# far more than those of the last call did.
_BURST_SECONDS, _FIRST_BURST, _LONGEST_BURST = 0.25, 8, 64


class Subscription:
    """A callback of `PhysX.subscribe_step`. It stays in force until `unsubscribe()`, also if this object is dropped."""

    def __init__(self, phase: list["Subscription"], callback: Callable[[float], object], order: float) -> None:
        self._phase, self._order = phase, order
        self._callback: Callable[[float], object] | None = callback
        phase.append(self)  # inserting in order would race with an `unsubscribe` on another thread

    def unsubscribe(self) -> None:
        """Stop the callback at once. It is safe to call this twice, from a callback, and from any thread."""
        callback, self._callback = self._callback, None
        if callback is not None:
            self._phase.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.unsubscribe()


class Stepper:
    def __init__(self, core: Core, tracker: ChangeTracker, queries: RegisteredQueries) -> None:
        self._core, self._tracker, self._queries = core, tracker, queries
        self.pre_step: list[Subscription] = []
        self.post_step: list[Subscription] = []
        self.mask: Array | None = None  # of the worlds that the step under way takes

    def subscribe_step(
        self, callback: Callable[[float], object], *, pre_step: bool = False, order: float = 0
    ) -> Subscription:
        """Call `callback(dt)` after each step, or before it: lower `order` first, then in the order of subscribing.

        It may read and write state, but not step or change the structure. What it raises reaches the caller of `step`.
        """
        self._core.require_alive()
        arguments.callback(callback, "callback")
        phase = self.pre_step if arguments.flag(pre_step, "pre_step") else self.post_step
        return Subscription(phase, callback, arguments.number(order, "order"))

    def wait_op(self, op_index: int, timeout_ns: int | None = None) -> None:
        """Wait for the call that returned `op_index`, or with `OP_INDEX_ALL` for every call."""
        index = arguments.count(op_index, "op_index", np.inf)
        if index != OP_INDEX_ALL and not 0 < index <= self._core.last_op:
            raise PhysXValueError(f"op {op_index} was not returned by this simulation")
        self.wait_all(timeout_ns)

    def wait_all(self, timeout_ns: int | None = None) -> None:
        """Wait for all queued work, or raise a `TimeoutError`."""
        self._core.require_alive()
        timeout = None if timeout_ns is None else arguments.count(timeout_ns, "timeout_ns", np.inf) / 1e9
        if not self._core.launcher.wait(timeout):
            raise PhysXTimeoutError(f"queued work did not finish within timeout_ns={timeout_ns}")
        if self._core.engine:
            with self._core.launcher.active():
                self._core.engine.handle_events()

    def warmup(self) -> None:
        """Allocate and compile now, not in the first step. Time does not advance."""
        self._core.ensure_engine().warm_up()

    def has_listeners(self) -> bool:
        tracks = self._tracker.enabled and not self._tracker.paused
        return bool(tracks or self.pre_step or self.post_step or self._queries.handles)

    def advance(self, steps: int, dt: float, clock: float | None, wait: bool, worlds: Any) -> int:
        core, seconds = self._core, arguments.step_size(dt)
        if clock is not None:
            arguments.number(clock, "the time")
        core.refuse_in_callback("step")
        mask = None if worlds is None else self._checked_mask(worlds)
        if self._tracker.enabled and not self._tracker.paused:
            self._tracker.apply_edits()
        if mask is not None and len(mask) != core.structure().world_count:
            raise PhysXValueError("edits to a stage have changed the number of worlds, so worlds no longer fits")
        if steps and (self.pre_step or self.post_step or self._queries.handles):
            core.require_alive()
            self.mask = mask
            for _ in range(steps):
                self._call_back(self.pre_step, seconds)
                before = core.clock.steps
                try:
                    self._take_steps(1, seconds, wait, mask)
                finally:  # a step that was taken has its callbacks, also if Ctrl-C or an error ends it
                    if core.clock.steps > before or not seconds:
                        if self._queries.handles:
                            self._queries.refresh(wait)
                        self._call_back(self.post_step, seconds)
        else:
            self._take_steps(steps, seconds, wait, mask)
        core.last_op += 1
        return core.last_op

    def _checked_mask(self, worlds: Any) -> Array:
        with self._core.launcher.active():
            mask, stray_index = arguments.world_mask(worlds, self._core.structure().world_count, self._core.launcher)
            if stray_index is not None:
                self._core.ensure_engine().note_stray_index(stray_index)
        return mask

    def _take_steps(self, steps: int, dt: float, wait: bool, mask: Array | None) -> None:
        core, most = self._core, _FIRST_BURST
        engine, clock = core.engine or core.ensure_engine(), core.clock
        if not (dt and steps):
            core.has_stepped &= not steps
            with core.launcher.active():
                engine.accept_writes()
            return engine.step(0.0, 0, wait)
        while steps:
            burst = min(steps, most, _steps_in_a_burst(core.step_seconds)) if steps > 1 else 1
            with interrupts_deferred():
                start = perf_counter()
                # The clock goes first, since a warning about a flagged world may be raised as an error after the steps.
                for _ in range(burst):  # one by one, so that the time does not depend on how steps are grouped
                    clock.time += dt
                clock.steps, clock.last_step, core.has_stepped = clock.steps + burst, dt, True
                try:
                    engine.step(dt, burst, wait, mask)
                finally:
                    is_timed = wait or not core.launcher.asynchronous
                    core.step_seconds = (perf_counter() - start) / burst if is_timed else None
            steps, most = steps - burst, min(2 * most, _LONGEST_BURST)

    def _call_back(self, phase: list[Subscription], dt: float) -> None:
        self._core.in_callback = True
        try:
            for subscription in sorted(phase, key=lambda subscription: subscription._order):
                if (callback := subscription._callback) is not None:
                    callback(dt)
        finally:
            self._core.in_callback = False


def _steps_in_a_burst(step_seconds: float | None) -> int:
    return math.ceil(_BURST_SECONDS / (step_seconds or _BURST_SECONDS))
