"""The one interface through which the recorder, `AsyncScene`, the lab, the viewer and the umbrella go past the API."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from ovphysx.engine import Engine
from ovphysx.model.buffers.packing import without_solver_state
from ovphysx.model.model import Model
from ovphysx.model.solver_choice import for_another_solver
from ovphysx.runtime.core import Core
from ovphysx.runtime.registered_queries import RegisteredQueries
from ovphysx.runtime.stages import Source, Stages
from ovphysx.runtime.stepping import Stepper, Subscription


class SceneInternals:
    """`ovphysx.physx.internals(physx)` returns it. Nothing here takes the scene's lock, which is `guard`."""

    def __init__(self, core: Core, stages: Stages, stepper: Stepper, queries: RegisteredQueries) -> None:
        self._core, self._stages, self._stepper, self._queries = core, stages, stepper, queries
        self.guard, self.launcher = core.guard, core.launcher
        self.sources: Mapping[int, Source] = stages.sources  # the loaded stages, by handle

    def engine(self) -> Engine:
        """Return the buffers, their layout and the model. A change of structure makes a new engine."""
        self.guard.catch_up()
        return self._core.ensure_engine()

    def require_alive(self) -> None:
        self._core.require_alive()

    def refuse_in_callback(self, call: str) -> None:
        self._core.refuse_in_callback(call)

    def open_stage(self, source: Source) -> Any:
        """Return the `Usd.Stage` of one of `sources`."""
        return self._stages.open(source)

    def as_authored(self, stage: Any) -> AbstractContextManager[Any]:
        """Within this block, the stage lacks what `write_to_stage` has put into it."""
        return self._stages.as_authored(stage)

    def subscribe_last(self, callback: Callable[[float], object]) -> Subscription:
        """Add a post-step callback that runs after all others. Any thread may call this, also during a step."""
        subscription = Subscription(self._stepper.post_step, callback, math.inf)
        if self.guard.borrower:
            self.guard.borrower.recall()
        return subscription

    def stepped_worlds(self) -> Any:
        """Within a step's callback: the mask of the worlds that it takes, or None for all."""
        return self._stepper.mask

    def steps_need_python(self) -> bool:
        """Whether a step has callbacks, registered queries or tracked stages to see to."""
        return self._stepper.has_listeners()

    def count_steps(self, steps: int, time: float, last_step: float) -> None:
        """Account for steps that native code has taken, which brought the clock to `time`."""
        core = self._core
        core.clock.time, core.clock.last_step = time, last_step
        core.clock.steps += steps
        core.last_op += steps
        core.ensure_engine().version += 1

    def continue_from(self, old: "SceneInternals", call: str, transfer: Callable[[Model, Model], Model]) -> None:
        """Take over the clock, callbacks and queries of `old`, and the state that `transfer(old, new)` carries."""
        before = old._core.current_model()
        before = before if old._core.solver is self._core.solver else for_another_solver(before)
        self._core.restructure(call, lambda model: transfer(before, without_solver_state(model)))
        self._core.clock = replace(old._core.clock)
        # The lists themselves are shared, because subscriptions refer to them.
        self._stepper.pre_step, self._stepper.post_step = old._stepper.pre_step, old._stepper.post_step
        self._queries.handles = list(old._queries.handles)

    def retire(self, call: str) -> None:
        """Release a scene that another one continues. Its bindings and recorders then name `call` as the cause."""
        self._stages.release(call)
