"""The model of a scene, the engine that runs it, and its clock. Every other part of `PhysX` is given this one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ovphysx.config import PhysXConfig
from ovphysx.engine import Engine
from ovphysx.engine.patches import Patch
from ovphysx.kernels.launcher import Launcher
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.kernels.solvers import Solver
from ovphysx.model.buffers.packing import needed_capabilities
from ovphysx.model.model import Model
from ovphysx.model.solver_choice import chosen_solver, for_another_solver
from ovphysx.model.structure.draft import Addition, Draft
from ovphysx.model.table import Column
from ovphysx.tensors.errors import PhysXError
from ovphysx.tensors.flags import Feature
from ovphysx.tensors.guard import Guard

_MANY_ROWS = 10_000
Hook = Callable[[], None] | None  # runs together with a change of structure, so that Ctrl-C cannot come between them


@dataclass
class Clock:
    time: float = 0.0
    steps: int = 0
    last_step: float = 0.0


class Core:
    def __init__(self, config: PhysXConfig, launcher: Launcher, guard: Guard) -> None:
        self.config, self.launcher, self.guard, self.clock = config, launcher, guard, Clock()
        self.solver = chosen_solver(config, {})  # follows the model's stages
        self._model: Model | Draft | None = Model()  # a draft during a run of additions, and None once released
        self.engine: Engine | None = None  # built on first use; from then on it holds the state
        self.last_op = 0
        self.in_callback = self.single_island = False
        self.has_stepped = False  # whether the engine's buffers hold the results of a step that advanced time
        self.step_seconds: float | None = None  # the wall time of the engine's last step, if the caller waited for it

    @property
    def is_released(self) -> bool:
        return self._model is None

    def require_alive(self) -> Model | Draft:
        """Return the model or its draft, either of which knows the stages, the settings and the number of worlds."""
        if self._model is None:
            raise PhysXError("this PhysX was released")
        return self._model

    def structure(self) -> Model:
        """Return the model. It lacks the state while there is an engine."""
        model = self.require_alive()
        return model.model() if isinstance(model, Draft) else model

    def current_model(self) -> Model:
        """Return the model with its present state."""
        return self.engine.current_model() if self.engine else self.structure()

    def ensure_engine(self) -> Engine:
        if self.engine is None:
            self.engine = self._new_engine(self.structure())
            self._model = self.engine.structure
        return self.engine

    def refuse_in_callback(self, call: str) -> None:
        if self.in_callback:
            raise PhysXError(f"{call}() cannot be called from a step callback, which may only read and write state")

    def set_structure(self, model: Model) -> None:
        """Replace the engine's model by one that needs no change to its buffers."""
        self._model = self.ensure_engine().structure = model

    def patch(self, patch: Patch) -> None:
        self.ensure_engine().patch(patch)
        self._model = patch.structure

    def refit(self, model: Model) -> bool:
        """Load an edited model with the same rows into the present buffers. Return False if it does not fit them."""
        if not (self.engine and self.engine.refit(model)):
            return False
        self._model = self.engine.structure
        return True

    def restructure(self, call: str, edit: Callable[[Model], Model], then: Hook = None) -> int:
        """Replace the model by an edited copy, and return the op index."""
        self.refuse_in_callback(call)
        size, model = _size(self.structure()), self.admitted(edit(self.current_model()))
        return self.replace(
            call, model, then, self._early_engine(model) if _is_much(_size(model) - size, size) else None
        )

    def extend(self, call: str, plan: Callable[[Draft], tuple[Draft, Addition | None]], then: Hook = None) -> int:
        """Append rows to the draft, and return the op index."""
        self.refuse_in_callback(call)
        draft, addition = plan(self._model if isinstance(self._model, Draft) else Draft(self.current_model()))
        if addition and chosen_solver(self.config, draft.stages | addition.stages) is not self.solver:
            whole = Draft(draft.model()).add(addition).model()  # what is already loaded has to suit that solver too
            return self.restructure(call, lambda _: whole, then)
        if addition:
            self._admit_addition(draft, addition)
        if addition and _is_much(
            len(addition.bodies) + len(addition.shapes) + addition.worlds_beyond(draft), _size(draft)
        ):
            model = Draft(draft.model()).add(addition).model()
            del draft, addition  # their memory is needed for the buffers
            return self.replace(call, model, then, self._early_engine(model))
        with interrupts_deferred():
            return self.replace(call, draft.add(addition) if addition else draft, then)

    def replace(self, call: str, model: Model | Draft | None, then: Hook = None, engine: Engine | None = None) -> int:
        """Retire the engine in favour of a new model, and return the op index. None releases the scene."""
        self.refuse_in_callback(call)
        with interrupts_deferred():
            if self.engine:
                self.launcher.wait()
                self.engine.retired = f"{call}()"
            self._model, self.engine = engine.structure if engine else model, engine
            self.solver = self.solver if model is None else chosen_solver(self.config, model.stages)
            self.has_stepped, self.step_seconds = False, None
            self.last_op += 1
            if then:
                then()
        return self.last_op

    def admitted(self, model: Model) -> Model:
        """Return an edit of the current model as the solver that it gets can take it, or refuse it."""
        solver = chosen_solver(self.config, model.stages)
        _require_support(solver, model)
        if not self._may_yet_be_divided(model):
            _require_room(solver, model.bodies["world"])
        return model if solver is self.solver else for_another_solver(model)

    def _admit_addition(self, draft: Draft, addition: Addition) -> None:
        _require_support(self.solver, addition)
        if self.solver.most_bodies == np.inf or (addition.stages and self._may_yet_be_divided(draft)):
            return
        worlds, old = addition.bodies["world"], draft.rows.bodies["world"]
        joined = np.setdiff1d(worlds, addition.new_worlds)  # mostly none, and then the old rows cost nothing
        _require_room(self.solver, np.append(worlds, old[np.isin(old, joined)]) if len(joined) else worlds)

    def _may_yet_be_divided(self, model: Model | Draft) -> bool:
        """A stage that lays out many worlds loads into one, so its size cannot be judged before `assign_worlds`."""
        return not (model.roots or self.engine or self.clock.steps)

    def _early_engine(self, model: Model) -> Engine | None:
        is_crowded = (
            np.bincount(model.bodies["world"]).max(initial=0) > chosen_solver(self.config, model.stages).most_bodies
        )
        return None if is_crowded else self._new_engine(model)

    def _new_engine(self, model: Model) -> Engine:
        _require_room(chosen_solver(self.config, model.stages), model.bodies["world"])
        engine = Engine(model, self.launcher, self.config, self.guard)
        with self.launcher.active():
            engine.switch(Feature.SINGLE_ISLAND, self.single_island)
        return engine


def _require_support(solver: Solver, rows: Model | Addition) -> None:
    solver.require(needed_capabilities(rows.bodies, rows.shapes, rows.joints, rows.mechanisms))


def _require_room(solver: Solver, worlds_of_bodies: Column) -> None:
    if len(worlds_of_bodies) > solver.most_bodies:
        worlds, counts = np.unique(worlds_of_bodies, return_counts=True)
        solver.require_room(int(worlds[counts.argmax()]), int(counts.max()))


def _size(model: Model | Draft) -> int:
    rows = model.rows if isinstance(model, Draft) else model
    return len(rows.bodies) + len(rows.shapes) + model.world_count


def _is_much(growth: int, size: int) -> bool:
    """Buffers are allocated lazily, because more edits often follow.

    After a large growth they are allocated at once, while a lack of memory can still leave the scene as it was.
    """
    return growth >= max(_MANY_ROWS, size / 4)
