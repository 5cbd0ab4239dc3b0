"""Builds a `Simulation` from a backend, with the closest, any and all forms of each query."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ovphysx.umbrella.engines.backend import (
    Backend,
    Box,
    Contacts,
    Forces,
    Overlaps,
    Rays,
    Shape,
    Sleep,
    Sphere,
    Sweeps,
    Tracking,
)
from ovphysx.umbrella.engines.bodies import Bodies
from ovphysx.umbrella.engines.driver import Driver
from ovphysx.umbrella.engines.scene import Scene
from ovphysx.umbrella.functions import (
    BenchmarkFns,
    InteractionFns,
    SceneQueryFns,
    Simulation,
    SimulationFns,
    StageUpdateFns,
)
from ovphysx.umbrella.types import RaycastHit, SweepHit

_Find = Callable[..., Sequence[Any]]
_PROBES = {"sphere": Sphere, "box": Box, "shape": Shape}


def simulation_of(backend: Backend) -> Simulation:
    driver = Driver(backend)
    bodies = Bodies(driver)
    pick = bodies.handle_raycast if isinstance(backend, Rays) and isinstance(backend, Forces) else None
    timeline = StageUpdateFns(
        on_attach=driver.attach,
        on_detach=partial(driver.attach, 0),
        on_update=driver.update,
        on_resume=driver.resume,
        on_pause=driver.pause,
        on_reset=driver.stop,
        handle_raycast=pick,
        force_load_physics_from_usd=driver.load,
        release_physics_objects=driver.release,
        reset_simulation=driver.reset,
        start_simulation=driver.load,
    )
    interaction = InteractionFns(
        disable_reset_on_stop=partial(setattr, driver, "keeps_state_on_stop"),
        is_disabled_reset_on_stop=lambda: driver.keeps_state_on_stop,
        handle_raycast=pick,
        get_prim_debug_data=bodies.debug_data,
    )
    benchmarks = BenchmarkFns(driver.stats.add, driver.stats.remove)
    return Simulation(_core(backend, driver, bodies), timeline, query_functions(driver.scene), interaction, benchmarks)


def _core(backend: Backend, driver: Driver, bodies: Bodies) -> SimulationFns:
    core = SimulationFns(
        initialize=driver.initialize,
        close=partial(driver.attach, 0),
        get_attached_stage=lambda: driver.scene.stage_id,
        simulate=driver.simulate,
        simulate_async=driver.simulate_async,
        fetch_results=driver.fetch_results,
        check_results=driver.check_results,
        get_simulation_time_steps_per_second=driver.steps_per_second,
        get_simulation_timestamp=lambda: driver.timestamp,
        get_simulation_step_count=lambda: driver.step_count,
        is_capable_of_simulating=lambda names: (True, [backend.is_capable(name.partition(":")[0]) for name in names]),
        subscribe_physics_on_step_events=driver.subscribe_step,
        unsubscribe_physics_on_step_events=driver.unsubscribe_step,
    )
    if isinstance(backend, Tracking):
        core.flush_changes = driver.flush_changes
        core.pause_change_tracking = partial(setattr, driver, "is_tracking_paused")
        core.is_change_tracking_paused = lambda: driver.is_tracking_paused
    if isinstance(backend, Forces):
        core.add_force_at_pos, core.add_torque = bodies.add_force_at_pos, bodies.add_torque
    if isinstance(backend, Sleep):
        core.wake_up, core.put_to_sleep, core.is_sleeping = bodies.wake_up, bodies.put_to_sleep, bodies.is_sleeping
    if isinstance(backend, Contacts):
        core.subscribe_physics_contact_report_events = driver.contacts.add
        core.unsubscribe_physics_contact_report_events = driver.contacts.remove
    return core


def query_functions(scene: Scene) -> SceneQueryFns:
    backend = scene.backend
    functions: dict[str, Any] = {}
    if isinstance(backend, Rays):
        functions |= _casts("raycast", _locked(scene, backend.raycast), RaycastHit)
    for name, probe in _PROBES.items():
        if isinstance(backend, Sweeps):
            functions |= _casts(f"sweep_{name}", _locked(scene, _with_probe(backend.sweep, probe)), SweepHit)
        if isinstance(backend, Overlaps):
            functions |= _overlaps(f"overlap_{name}", _locked(scene, _with_probe(backend.overlap, probe)))
    return SceneQueryFns(**functions)


def _with_probe(find: _Find, probe: Any) -> _Find:
    count = len(probe._fields)
    return lambda *arguments: find(probe(*arguments[:count]), *arguments[count:])


def _locked(scene: Scene, find: _Find) -> _Find:
    """The hits are gathered first, so that a callback is free to use the scene."""

    def found(*arguments: Any) -> Sequence[Any]:
        with scene.lock():
            return find(*arguments) if scene.is_loaded else ()

    return found


def _casts(name: str, find: _Find, miss: Callable[[], Any]) -> dict[str, Any]:
    return {
        f"{name}_closest": lambda *query: (True, hits[0]) if (hits := find(*query)) else (False, miss()),
        f"{name}_any": lambda *query: bool(find(*query)),
        f"{name}_all": lambda *query: _report(find(*query[:-2], query[-1]), query[-2]),
    }


def _overlaps(name: str, find: _Find) -> dict[str, Any]:
    return {
        name: lambda *query: _report(find(*query[:-1]), query[-1]),
        f"{name}_any": lambda *query: bool(find(*query)),
    }


def _report(hits: Sequence[Any], report: Callable[[Any], object]) -> int:
    return next((count for count, hit in enumerate(hits, 1) if not report(hit)), len(hits))
