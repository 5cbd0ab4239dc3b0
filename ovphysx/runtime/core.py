"""What every part of a scene shares: its model, the engine that runs it, and its clock."""

from collections.abc import Callable
from dataclasses import dataclass

from ovphysx.config import PhysXConfig
from ovphysx.engine import Engine
from ovphysx.kernels.launcher import Launcher
from ovphysx.kernels.native import interrupts_deferred
from ovphysx.model.model import Model
from ovphysx.model.structure.draft import Addition, Draft
from ovphysx.tensors.errors import PhysXError
from ovphysx.tensors.flags import Feature
from ovphysx.tensors.guard import Guard

_MANY_ROWS = 10_000


@dataclass
class Clock:
    time: float = 0.0
    steps: int = 0
    last_step: float = 0.0


class Core:
    def __init__(self, config: PhysXConfig, launcher: Launcher) -> None:
        self._config, self._launcher, self._guard, self._clock = config, launcher, Guard(), Clock()
        self._model: Model | Draft | None = Model()  # a draft during a run of additions; None once released
        self._engine: Engine | None = None  # built when it is first needed; from then on it holds the state
        self._last_op = 0
        self._in_callback = self._single_island = False
        self._before_step: list[Callable[[], None]] = []  # ahead of the user's callbacks; may change the structure

    def _outline(self) -> Model | Draft:
        """For its stages, settings and number of worlds, which a draft can tell without being finished."""
        if self._model is None:
            raise PhysXError("this PhysX was released")
        return self._model

    def _structure(self) -> Model:
        """The model, which lacks its state while there is an engine."""
        model = self._outline()
        return model.model() if isinstance(model, Draft) else model

    def _current_model(self) -> Model:
        return self._engine.current_model() if self._engine else self._structure()

    def _running(self) -> Engine:
        if self._engine is None:
            return self._run_on(self._new_engine(self._structure()))
        return self._engine

    def _new_engine(self, model: Model) -> Engine:
        engine = Engine(model, self._launcher, self._config, self._guard)
        with self._launcher.active():
            engine.switch(Feature.SINGLE_ISLAND, self._single_island)
        return engine

    def _run_on(self, engine: Engine) -> Engine:
        self._engine, self._model = engine, engine.structure
        return engine

    def _refuse_in_callback(self, call: str) -> None:
        if self._in_callback:
            raise PhysXError(f"{call}() cannot be called from a step callback, which may only read and write state")

    def _restructure(self, call: str, edit: Callable[[Model], Model]) -> int:
        self._refuse_in_callback(call)
        size, model = _size(self._structure()), edit(self._current_model())
        return self._replace(call, model, self._new_engine(model) if _is_much(_size(model) - size, size) else None)

    def _extend(
        self, call: str, plan: Callable[[Draft], tuple[Draft, Addition | None]], then: Callable[[], None] = lambda: None
    ) -> int:
        self._refuse_in_callback(call)
        draft, addition = plan(self._model if isinstance(self._model, Draft) else Draft(self._current_model()))
        if addition and _is_much(
            len(addition.bodies) + len(addition.shapes) + addition.worlds_beyond(draft), _size(draft)
        ):
            model = Draft(draft.model()).add(addition).model()
            del draft, addition  # their memory is needed for the buffers
            return self._replace(call, model, self._new_engine(model), then)
        with interrupts_deferred():
            return self._replace(call, draft.add(addition) if addition else draft, None, then)

    def _replace(
        self, call: str, model: Model | Draft, engine: Engine | None, then: Callable[[], None] = lambda: None
    ) -> int:
        with interrupts_deferred():
            op = self._adopt(model, call)
            if engine:
                self._run_on(engine)
            then()
        return op

    def _adopt(self, model: Model | Draft | None, call: str) -> int:
        self._refuse_in_callback(call)
        if self._engine:
            self._launcher.wait()
            self._engine.retired = f"{call}()"
        self._model, self._engine = model, None
        self._last_op += 1
        return self._last_op


def _size(model: Model | Draft) -> int:
    rows = model.rows if isinstance(model, Draft) else model
    return len(rows.bodies) + len(rows.shapes) + model.world_count


def _is_much(growth: int, size: int) -> bool:
    """Buffers wait until they are needed, as more edits often follow.

    But those of a much larger scene are made at once, while a lack of memory can still leave the scene as it was.
    """
    return growth >= max(_MANY_ROWS, size / 4)
