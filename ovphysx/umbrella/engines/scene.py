"""A backend and its stage: loading, following edits, and locking against other threads and engines."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ovphysx.tensors.errors import PhysXError, warn
from ovphysx.umbrella.engines.backend import Backend, Tracking
from ovphysx.usd.diagnostics import refuse_expired
from ovphysx.usd.live.edits import EditListener, edits_ignored
from ovphysx.usd.stage_ids import stage_of, steps_per_second

# One lock for all scenes, since a scene may have to take another's values off the stage. Steps and callbacks run
# without it, so engines still step side by side.
_lock = threading.Condition()
# A stage shows one engine at a time. Writers that lay on top of each other would each take the values of the one
# below for authored ones, and put them back on stop.
_shown: dict[int, "Scene"] = {}


class Scene:
    """Apart from `lock` and `end_step`, its methods are only for the thread that holds the lock."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.stage_id = 0
        self.is_stepping = False
        self._stage: Any = None
        self._rate: float | None = None  # found once, since that means a search of the stage
        self._listener: EditListener | None = None  # while loaded

    @property
    def is_loaded(self) -> bool:
        return self._listener is not None

    @contextmanager
    def lock(self, *, with_stage: bool = False) -> Iterator[None]:
        """Waits for the step that is running. `with_stage` is needed to load, unload, write or follow edits."""

        def is_free() -> bool:
            return not (self.is_stepping or (with_stage and _shown.get(self.stage_id, self).is_stepping))

        with _lock:
            _lock.wait_for(is_free)
            yield

    def needs_stage(self) -> bool:
        """Whether there is something to load or an edit to follow. If not, a step need not wait for other engines."""
        return self._listener is None or len(self._listener) > 0

    def end_step(self) -> None:
        with _lock:
            self.is_stepping = False
            _lock.notify_all()

    def attach(self, stage_id: int) -> None:
        """While nothing is loaded. 0 detaches."""
        self._stage, self.stage_id = stage_of(stage_id) if stage_id else None, stage_id

    def step_size(self) -> float:
        refuse_expired(self._stage)
        self._rate = self._rate or steps_per_second(self._stage, "")
        return 1 / self._rate

    def load(self) -> None:
        if self.is_loaded:
            return
        if not self.stage_id:
            raise PhysXError("no stage is attached: call initialize or on_attach first")
        self._clear_stage()
        self.backend.load(self._stage)
        self._listener = EditListener(self._stage, lambda: False)

    def unload(self, *, revert: bool) -> None:
        if self._listener is None:
            return
        if revert:
            self._clear_stage()
        elif _shown.get(self.stage_id) is self:
            del _shown[self.stage_id]
        self._listener.close()
        self._listener = self._rate = None
        self.backend.unload()

    def follow_edits(self) -> None:
        if self._listener is None or not (count := len(self._listener)):
            return
        self._rate = None
        if isinstance(self.backend, Tracking):
            self._clear_stage(keep=self)
            with edits_ignored():
                self.backend.apply_edits()
            self._listener.forget(count)
        else:
            self._listener.forget(count)
            warn("the stage was edited, but an engine does not track changes: it sees them after its next reset")

    def write_back(self) -> None:
        self._clear_stage(keep=self)
        _shown[self.stage_id] = self
        with edits_ignored():
            self.backend.write_back()

    def _clear_stage(self, keep: "Scene | None" = None) -> None:
        if (shown := _shown.get(self.stage_id)) and shown is not keep:
            with edits_ignored():
                shown.backend.revert()
            del _shown[self.stage_id]
