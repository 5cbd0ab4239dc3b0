"""Makes a `Simulation` of a backend."""

from functools import partial

from ovphysx.umbrella.engines.backend import Backend, Contacts, Forces, Rays, Sleep, Tracking
from ovphysx.umbrella.engines.bodies import Bodies
from ovphysx.umbrella.engines.driver import Driver
from ovphysx.umbrella.engines.queries import query_functions
from ovphysx.umbrella.functions import BenchmarkFns, InteractionFns, Simulation, SimulationFns, StageUpdateFns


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
