"""How the interfaces fan calls out, on engines that only record them."""

import warnings

import pytest
from pxr import Gf, Sdf

from ovphysx import PhysXError, PhysXWarning, umbrella
from ovphysx.umbrella import DebugDataItemType, ForceMode, RaycastHit, SimulationEvent, SweepHit
from tests.umbrella.helpers import (
    DOWN,
    UPRIGHT,
    benchmarks,
    collector,
    fail,
    interaction,
    physics,
    queries,
    register,
    simulation,
    timeline,
)

POINT = (1.0, 2.0, 3.0)
CALLS = [
    (simulation, "initialize", (7,)),
    (simulation, "close", ()),
    (simulation, "get_attached_stage", ()),
    (simulation, "simulate", (0.01, 2.0)),
    (simulation, "simulate_async", (0.01, 2.0)),
    (simulation, "fetch_results", ()),
    (simulation, "check_results", ()),
    (simulation, "flush_changes", ()),
    (simulation, "pause_change_tracking", (True,)),
    (simulation, "add_force_at_pos", (7, "/a", DOWN, POINT, ForceMode.IMPULSE)),
    (simulation, "add_torque", (7, "/a", POINT)),
    *((simulation, name, (7, "/a")) for name in ("wake_up", "put_to_sleep", "is_sleeping")),
    (timeline, "on_attach", (7,)),
    (timeline, "on_update", (2.0, 0.01, False)),
    (timeline, "on_resume", (2.0,)),
    *((timeline, name, ()) for name in ("on_detach", "on_pause", "on_reset", "force_load_physics_from_usd")),
    *((timeline, name, ()) for name in ("release_physics_objects", "reset_simulation", "start_simulation")),
    (timeline, "handle_raycast", (POINT, DOWN, True)),
    (interaction, "handle_raycast", (POINT, DOWN, True)),
    (interaction, "disable_reset_on_stop", (True,)),
    (interaction, "get_prim_debug_data", ("/a",)),
]
PROBES = {"sphere": (0.5, POINT), "box": ((1.0, 1.0, 2.0), POINT, UPRIGHT), "shape": ("/a",)}
CASTS = {"raycast": (POINT, DOWN, 9.0)} | {f"sweep_{name}": (*probe, DOWN, 9.0) for name, probe in PROBES.items()}
CALLS += [(queries, f"{name}_any", (*query, True)) for name, query in CASTS.items()]
CALLS += [(queries, f"overlap_{name}_any", probe) for name, probe in PROBES.items()]
each_call = pytest.mark.parametrize(("interface", "name", "arguments"), CALLS, ids=[call[1] for call in CALLS])


@each_call
def test_a_call_reaches_the_active_engines_that_have_the_function(interface, name, arguments):
    calls = []
    register("empty")
    numbers = [register(**{name: lambda *given, n=n: calls.append((n, given))}) for n in range(3)]
    physics.deactivate_simulation(numbers[1])
    getattr(interface, name)(*arguments)
    assert calls == [(0, arguments), (2, arguments)]


@each_call
def test_an_engine_that_raises_is_named_and_the_others_are_served(interface, name, arguments):
    calls, broken = [], register("shaky", **{name: fail})
    register(**{name: lambda *given: calls.append(given)})
    with pytest.raises(PhysXError, match=f"'shaky'.* failed in {name}: ZeroDivisionError: broken") as caught:
        getattr(interface, name)(*arguments)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    physics.unregister_simulation(broken)
    getattr(interface, name)(*arguments)
    assert calls == 2 * [arguments]


def test_all_the_engines_that_fail_are_named():
    register("one", close=fail)
    register("two", close=fail)
    with pytest.raises(PhysXError, match=r"'one'.*'two'") as caught:
        simulation.close()
    assert len(caught.value.__cause__.exceptions) == 2


def test_an_engine_without_functions_gives_empty_answers():
    number = register()
    assert (simulation.initialize(7), simulation.get_attached_stage(), simulation.check_results()) == (False, 0, True)
    assert simulation.get_simulation_timestamp(number) == simulation.get_simulation_step_count(number) == 0
    assert simulation.is_capable_of_simulating(number, ["PhysicsJoint"]) == (False, [])
    assert not simulation.is_change_tracking_paused(number)
    assert not interaction.is_disabled_reset_on_stop(number)
    assert queries.raycast_closest(POINT, DOWN, 1.0, both_sides=False) == (False, RaycastHit())
    assert interaction.get_prim_debug_data("/a") == {}
    with pytest.warns(PhysXWarning, match="/a: wake_up did nothing"):
        simulation.wake_up(7, "/a")


def test_success_needs_every_engine():
    register(initialize=lambda stage: True, check_results=lambda: True, get_attached_stage=lambda: 0)
    assert (simulation.initialize(7), simulation.check_results()) == (True, True)
    register(initialize=lambda stage: False, check_results=lambda: False, get_attached_stage=lambda: 7)
    assert (simulation.initialize(7), simulation.check_results(), simulation.get_attached_stage()) == (False, False, 7)


def test_a_call_with_an_id_asks_that_engine_even_if_inactive():
    register(get_simulation_timestamp=fail)
    number = register(
        get_simulation_timestamp=lambda: 5,
        get_simulation_step_count=lambda: 3,
        get_simulation_time_steps_per_second=lambda stage, scene: {(7, ""): 90, (7, "/b"): 30}[stage, scene],
        is_capable_of_simulating=lambda names: (True, [name == "PhysicsJoint" for name in names]),
        is_disabled_reset_on_stop=lambda: True,
    )
    physics.deactivate_simulation(number)
    assert (simulation.get_simulation_timestamp(number), simulation.get_simulation_step_count(number)) == (5, 3)
    assert [simulation.get_simulation_time_steps_per_second(number, 7, scene) for scene in (0, "/b")] == [90, 30]
    assert simulation.is_capable_of_simulating(number, ["Other", "PhysicsJoint"]) == (True, [False, True])
    assert interaction.is_disabled_reset_on_stop(number)


def test_either_form_of_stepping_stands_in_for_the_other():
    calls = []
    register(simulate=lambda *times: calls.append("whole"))
    register(simulate_async=lambda *times: calls.append("start"), fetch_results=lambda: calls.append("fetch"))
    simulation.simulate(0.01, 0)
    simulation.simulate_async(0.01, 0)
    assert calls == ["whole", "start", "fetch", "whole", "start"]


@pytest.mark.parametrize("name", CASTS)
def test_the_closest_hit_is_the_closest_of_all_engines(name):
    kind = RaycastHit if name == "raycast" else SweepHit
    for found, distance in [(True, 3.0), (False, 0.0), (True, 2.0), (True, 4.0)]:
        result = found, kind(distance=distance)
        register(**{f"{name}_closest": lambda *query, result=result: result})
    assert getattr(queries, f"{name}_closest")(*CASTS[name], False) == (True, kind(distance=2.0))


@pytest.mark.parametrize("name", [*(f"{name}_all" for name in CASTS), *(f"overlap_{name}" for name in PROBES)])
def test_a_callback_stops_the_search_in_all_engines(name):
    query = CASTS.get(name.removesuffix("_all")) or PROBES[name.removeprefix("overlap_")]
    for hits in ("ab", "cd", "ef"):
        register(**{name: lambda *given, hits=hits: [given[len(query)](hit) for hit in hits]})
    every, some = [], []
    getattr(queries, name)(*query, collector(every))
    count = getattr(queries, name)(*query, lambda hit: some.append(hit) or hit != "c")
    assert (every, some, count) == (list("abcdef"), list("abc"), 3 if name.startswith("overlap") else None)
    with pytest.raises(ZeroDivisionError):
        getattr(queries, name)(*query, fail)


def test_engines_get_tuples_strings_and_unit_directions():
    calls = []
    register(sweep_shape_any=lambda *query: calls.append(query))
    queries.sweep_shape_any(Sdf.Path("/a"), Gf.Vec3f(0, 0, -2), 1)
    assert calls == [("/a", DOWN, 1.0, False)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simulation.initialize("scene.usda"), "id must be an id from UsdUtils.StageCache"),
        (lambda: simulation.initialize(-1), "insert the stage into UsdUtils.StageCache"),
        (lambda: simulation.simulate(-1, 0), "step size"),
        (lambda: simulation.wake_up(7, 456), "path must be a prim path"),
        (lambda: simulation.add_force_at_pos(7, "/a", DOWN, POINT, "impulse"), "mode must be a ForceMode"),
        (lambda: simulation.add_torque(7, "/a", (0, float("nan"), 0)), r"torque\[1\] must be finite"),
        (lambda: simulation.is_capable_of_simulating(1, "PhysicsJoint"), "list of strings"),
        (lambda: simulation.get_simulation_step_count(-1), "no simulation is registered"),
        (lambda: timeline.on_update(0, -1, True), "elapsed_secs must not be negative"),
        (lambda: queries.raycast_any((0, 0), DOWN, 1), "origin must be 3 numbers"),
        (lambda: queries.raycast_any(POINT, (0, 0, 0), 1), "unit_dir must not be zero"),
        (lambda: queries.raycast_all(POINT, DOWN, 1, False), "report_fn must be callable"),
        (lambda: queries.overlap_sphere_any(-1, POINT), "radius must not be negative"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(PhysXError, match=cause):
        call()


def test_debug_data_of_several_engines_is_all_kept():
    item = {"type": DebugDataItemType.FLOAT, "value": 1.0, "doc": "Mass"}
    for name in "abb":
        last = register(name, get_prim_debug_data=lambda path: {"Mass": item})
    assert interaction.get_prim_debug_data("/a") == dict.fromkeys(["Mass", "Mass (b)", f"Mass (b {last})"], item)


def test_debug_types_are_plain_integers():
    names = "FLOAT", "VECTOR", "POINT", "QUATERNION", "STRING", "BOOL", "INT", "UNDEFINED"
    assert [repr(getattr(DebugDataItemType, name)) for name in names] == list("01234567")


def test_the_timelines_events_come_in_order_when_pumped():
    seen, stream = [], timeline.get_simulation_event_stream()
    subscription = stream.create_subscription_to_pop(lambda event: seen.append(event.type))
    timeline.on_resume(0)
    timeline.on_pause()
    timeline.on_resume(1)
    assert seen == []
    stream.pump()
    register(on_reset=fail)
    with pytest.raises(PhysXError, match="on_reset"):
        timeline.on_reset()
    timeline.on_update(1, 0.01, False)
    del subscription
    timeline.on_pause()
    stream.pump()
    assert seen == [SimulationEvent[name] for name in ("RESUMED", "PAUSED", "RESUMED", "STOPPED")]


class Emitter:
    """An engine whose subscription ids are places in a list, and which knows no order."""

    def __init__(self, events):
        self.callbacks = []
        self.id = register(**{f"subscribe_{events}": self.add, f"unsubscribe_{events}": self.remove})

    def add(self, *arguments):
        self.callbacks.append(arguments)
        return len(self.callbacks)

    def remove(self, number):
        del self.callbacks[number - 1]

    def emit(self, *event):
        for *_, callback in self.callbacks:
            callback(*event)


SUBSCRIBE = {
    "physics_on_step_events": lambda callback: simulation.subscribe_physics_on_step_events(False, 0, callback),
    "physics_contact_report_events": simulation.subscribe_physics_contact_report_events,
    "profile_stats_events": benchmarks.subscribe_profile_stats_events,
}


@pytest.mark.parametrize("events", SUBSCRIBE)
def test_a_subscription_follows_the_active_engines_until_it_is_dropped(events):
    seen, early, idle = [], Emitter(events), Emitter(events)
    physics.deactivate_simulation(idle.id)
    subscription = SUBSCRIBE[events](seen.append)
    engines = {"early": early, "idle": idle, "late": Emitter(events)}

    def heard():
        seen.clear()
        for name, engine in engines.items():
            engine.emit(name)
        return seen

    assert heard() == ["early", "late"]
    physics.activate_simulation(idle.id)
    physics.deactivate_simulation(early.id)
    assert heard() == ["idle", "late"]
    physics.unregister_simulation(idle.id)
    assert heard() == ["late"]
    del subscription
    assert [engine.callbacks for engine in engines.values()] == [[], [], []]


def test_step_callbacks_go_by_order_and_end_singly_whatever_the_engine():
    seen, engine = [], Emitter("physics_on_step_events")

    def subscribe(pre_step, order):
        return simulation.subscribe_physics_on_step_events(
            pre_step, order, lambda dt, context: seen.append((order, context.simulation_id))
        )

    held = [subscribe(True, 9), subscribe(False, 2), subscribe(False, 1), subscribe(False, 0)]
    del held[2], held[0]
    engine.emit(0.01, umbrella.PhysicsStepContext())
    assert seen == [(0, engine.id), (2, engine.id)]
    held.clear()
    assert engine.callbacks == []


def test_an_engine_that_fails_to_subscribe_is_named():
    with benchmarks.subscribe_profile_stats_events(print):
        with pytest.warns(PhysXWarning, match="'shaky'"):
            number = register("shaky", subscribe_profile_stats_events=fail)
        physics.deactivate_simulation(number)
    physics.activate_simulation(number)
    with warnings.catch_warnings(action="error"), pytest.raises(PhysXError, match="'shaky'"):
        benchmarks.subscribe_profile_stats_events(print)
