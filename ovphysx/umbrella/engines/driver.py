"""Runs a backend: the timeline, steps on the caller's thread or on a worker, their events and their counters."""

import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from time import perf_counter

from ovphysx.runtime.queries import instance_in
from ovphysx.tensors.errors import PhysXError, PhysXValueError
from ovphysx.umbrella.engines.backend import Backend, ContactPair, Contacts, Profile
from ovphysx.umbrella.engines.deferred_forces import DeferredForces
from ovphysx.umbrella.engines.scene import Scene
from ovphysx.umbrella.functions import OnStep
from ovphysx.umbrella.subscriptions import Listeners, raise_all
from ovphysx.umbrella.types import (
    NO_INDEX,
    ContactDataVector,
    ContactEventHeader,
    ContactEventHeaderVector,
    ContactEventType,
    FrictionAnchorsDataVector,
    PhysicsProfileStats,
    PhysicsStepContext,
)
from ovphysx.usd.stage_ids import stage_of, steps_per_second

Report = tuple[ContactEventHeaderVector, ContactDataVector, FrictionAnchorsDataVector]
_ROUNDING = 1e-4  # of a step: a frame time that has been through float32 still makes a whole number of them


def _contact_report(pairs: Sequence[ContactPair], before: set[tuple[str, str, str, str]], stage: int) -> Report:
    """Classifies contact pairs as found, persisting or lost, given the paths of those of the step before."""
    found, persists = ContactEventType.CONTACT_FOUND, ContactEventType.CONTACT_PERSIST
    events = [(persists if pair[:4] in before else found, pair) for pair in pairs]
    lost = sorted(before - {pair[:4] for pair in pairs})
    events += [(ContactEventType.CONTACT_LOST, ContactPair(*paths, ())) for paths in lost]
    report: Report = [], [], []
    headers, points, anchors = report
    for kind, pair in events:
        spans = len(points), len(pair.points), len(anchors), len(pair.anchors)
        instances = instance_in(pair.collider0, NO_INDEX), instance_in(pair.collider1, NO_INDEX)
        headers.append(ContactEventHeader(kind, stage, *pair[:4], *spans, *instances))
        points += pair.points
        anchors += pair.anchors
    return report


class Driver:
    """Callbacks run on the thread that starts or fetches a step, and outside the scene's lock."""

    def __init__(self, backend: Backend) -> None:
        self.scene, self.deferred = Scene(backend), DeferredForces(backend)
        self.pre_step, self.post_step, self.contacts, self.stats = Listeners(), Listeners(), Listeners(), Listeners()
        self.timestamp = self.step_count = 0
        self.is_tracking_paused = self.keeps_state_on_stop = False
        self._is_playing = False
        self._accumulator = 0.0  # seconds of the timeline that made less than a step
        self._pending: tuple[float, Future[float]] | None = None  # the size of the unfetched step, and its wall time
        self._touching: set[tuple[str, str, str, str]] = set()  # the paths of the last step's contact pairs
        self._calling_back: list[int] = []  # threads, once for each level of callbacks that they are in

    def initialize(self, stage_id: int) -> bool:
        stage_of(stage_id)  # here, 0 is no way to detach
        self.attach(stage_id)
        try:
            self.load()
        except BaseException:
            self.attach(0)
            raise
        return True

    def attach(self, stage_id: int) -> None:
        if stage_id:
            stage_of(stage_id)  # a bad id must not cost the stage that is attached
        with self._unloaded(revert=not self.keeps_state_on_stop):
            self.scene.attach(stage_id)
            self._is_playing = False

    def load(self) -> None:
        if not self.scene.is_loaded:
            with self.scene.lock(with_stage=True):
                self.scene.load()

    def release(self) -> None:
        with self._unloaded(revert=not self.keeps_state_on_stop):
            pass

    def reset(self) -> None:
        with self._unloaded(revert=True):
            if self.scene.stage_id:
                self.scene.load()

    def resume(self, current_time: float) -> None:
        self.load()
        self._is_playing = True

    def pause(self) -> None:
        self._is_playing = False

    def stop(self) -> None:
        self._is_playing = False
        self.release()

    def update(self, current_time: float, elapsed: float, enabled: bool) -> None:
        """Take fixed steps at the stage's rate, so that the result does not depend on the frame rate."""
        if not (enabled and self._is_playing):
            return
        with self.scene.lock():
            dt = self.scene.step_size()
            steps = math.floor((self._accumulator + elapsed) / dt + _ROUNDING)
            self._accumulator += elapsed - steps * dt
        for _ in range(steps):
            if self._is_playing:  # a callback may have paused or stopped
                self.simulate(dt, current_time)

    def simulate(self, dt: float, current_time: float) -> None:
        self._run(dt, self._begin(dt))
        self.fetch_results()

    def simulate_async(self, dt: float, current_time: float) -> None:
        outcome = self._begin(dt)
        try:
            threading.Thread(target=self._run, args=(dt, outcome), name="ovphysx-umbrella").start()
        except RuntimeError:  # there is no thread to be had, and others would wait for this step for ever
            self._run(dt, outcome)

    def check_results(self) -> bool:
        return not self.scene.is_stepping

    def fetch_results(self) -> None:
        if self._pending is None:
            return
        scene, backend, report = self.scene, self.scene.backend, None
        with scene.lock(with_stage=True):
            pending, self._pending = self._pending, None
            if pending is None:
                return
            dt, zones = pending[0], {"Simulation": pending[1].result()}
            start = perf_counter()
            scene.write_back()
            zones["Write-back"] = perf_counter() - start
            if dt and self.stats and isinstance(backend, Profile):
                zones |= backend.zone_seconds()
            if not self.contacts:
                self._touching = set()  # so that the next subscriber finds pairs before they persist
            elif dt and isinstance(backend, Contacts) and ((pairs := backend.contact_pairs()) or self._touching):
                report = _contact_report(pairs, self._touching, scene.stage_id)
                self._touching = {pair[:4] for pair in pairs}
            context = PhysicsStepContext(scene.stage_id)
        with self._callbacks():
            errors = self.post_step.call(dt, context)
            errors += self.contacts.call(*report) if report else []
            errors += self.stats.call([PhysicsProfileStats(name, 1e3 * seconds) for name, seconds in zones.items()])
        raise_all(errors)

    def flush_changes(self) -> None:
        with self.scene.lock(with_stage=True):
            self.scene.follow_edits()

    def steps_per_second(self, stage_id: int, scene_path: str) -> float:
        if not (stage_id or self.scene.stage_id):
            raise PhysXValueError("stage_id is 0, and no stage is attached")
        return steps_per_second(stage_of(stage_id or self.scene.stage_id), scene_path)

    def subscribe_step(self, pre_step: bool, order: int, callback: OnStep) -> int:
        return (self.pre_step if pre_step else self.post_step).add(callback, order)

    def unsubscribe_step(self, number: int) -> None:
        self.pre_step.remove(number)
        self.post_step.remove(number)

    def _begin(self, dt: float) -> Future[float]:
        """Prepare a step. All reads of the stage happen here, so the caller may edit it while the step runs."""
        if threading.get_ident() in self._calling_back:
            raise PhysXError("a callback of a step cannot start another step")
        self.fetch_results()
        self.load()
        with self._callbacks():
            raise_all(self.pre_step.call(dt, PhysicsStepContext(self.scene.stage_id)))
        while True:
            needs_stage = self.scene.needs_stage()
            with self.scene.lock(with_stage=needs_stage):
                if self._pending is None and (needs_stage or self.scene.is_loaded):
                    self.scene.load()
                    if needs_stage and not self.is_tracking_paused:
                        self.scene.follow_edits()
                    if dt:
                        self.deferred.apply(dt)
                    outcome = Future[float]()
                    self._pending, self.scene.is_stepping = (dt, outcome), True
                    return outcome
            self.fetch_results()  # another thread got in first

    def _run(self, dt: float, outcome: Future[float]) -> None:
        start = perf_counter()
        try:
            if dt:
                self.scene.backend.step(dt)
                self.timestamp, self.step_count = self.timestamp + 1, self.step_count + 1
            outcome.set_result(perf_counter() - start)
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            self.scene.end_step()

    @contextmanager
    def _unloaded(self, *, revert: bool) -> Iterator[None]:
        """A step that was not fetched has no events, but its state is kept if asked for, and its error is raised."""
        with self.scene.lock(with_stage=True):
            pending, self._pending = self._pending, None
            error = pending[1].exception() if pending else None
            try:
                if pending and not (error or revert):
                    self.scene.write_back()
            finally:
                self.scene.unload(revert=revert)
                self.deferred.clear()
                self.step_count, self._accumulator, self._touching = 0, 0.0, set()
            yield
        if error:
            raise error

    @contextmanager
    def _callbacks(self) -> Iterator[None]:
        self._calling_back.append(threading.get_ident())
        try:
            yield
        finally:
            self._calling_back.remove(threading.get_ident())
