"""Registering engines, by hand and by name."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ovphysx import PhysXError, PhysXWarning, umbrella
from ovphysx.umbrella import Simulation
from ovphysx.umbrella import SimulationRegistryEventType as Change
from tests.umbrella.helpers import PATIENCE, box_scene, fail, id_of, layers, physics, register, run, simulation


def test_an_engine_is_found_and_active_from_registering_to_unregistering():
    engine = Simulation()
    first, second = physics.register_simulation(engine, "a"), register("a")
    assert len({first, second, umbrella.k_invalid_simulation_id}) == 3
    assert (physics.get_num_simulations(), physics.get_simulation_ids()) == (2, [first, second])
    assert physics.get_simulation(first) is engine
    assert (physics.get_simulation_name(first), physics.is_simulation_active(first)) == ("a", True)
    physics.unregister_simulation(first)
    assert physics.get_simulation_ids() == [second]
    assert physics.get_simulation(first) is None
    assert (physics.get_simulation_name(first), physics.is_simulation_active(first)) == ("", False)
    assert register() not in (first, second)


def test_each_event_follows_its_change_and_registering_is_no_activation():
    seen = []

    def note(event, number, name):
        seen.append((event, number, name, number in physics.get_simulation_ids(), physics.is_simulation_active(number)))

    with physics.subscribe_simulation_registry_events(note):
        number = register("a")
        for change in 2 * [physics.deactivate_simulation] + 2 * [physics.activate_simulation]:
            change(number)
        physics.unregister_simulation(number)
    assert seen == [
        (Change.SIMULATION_REGISTERED, number, "a", True, True),
        (Change.SIMULATION_DEACTIVATED, number, "a", True, False),
        (Change.SIMULATION_ACTIVATED, number, "a", True, True),
        (Change.SIMULATION_UNREGISTERED, number, "a", False, False),
    ]


def test_a_subscription_ends_when_dropped_or_unsubscribed():
    seen = []
    held = [physics.subscribe_simulation_registry_events(lambda *event, n=n: seen.append(n)) for n in range(4)]
    del held[0]
    held[0].unsubscribe()
    held[0].unsubscribe()
    physics.unsubscribe_simulation_registry_events(held[1])
    register()
    assert seen == [3]


def test_a_change_made_by_a_callback_reaches_all_in_order():
    seen = []
    with (
        physics.subscribe_simulation_registry_events(lambda event, number, name: physics.deactivate_simulation(number)),
        physics.subscribe_simulation_registry_events(lambda event, *rest: seen.append(event)),
    ):
        register()
    assert seen == [Change.SIMULATION_REGISTERED, Change.SIMULATION_DEACTIVATED]


def test_a_callback_that_raises_is_a_warning_and_the_id_still_comes_back():
    with physics.subscribe_simulation_registry_events(fail), pytest.warns(PhysXWarning, match="broken"):
        number = register()
    assert physics.get_simulation_ids() == [number]


def test_another_thread_can_use_the_registry_while_a_callback_runs():
    others = []

    def register_elsewhere(event, number, name):
        if name == "first":
            others.append(pool.submit(register, "second").result(PATIENCE))

    with ThreadPoolExecutor(1) as pool, physics.subscribe_simulation_registry_events(register_elsewhere):
        first = register("first")
    assert physics.get_simulation_ids() == [first, *others] != [first]


def test_threads_get_distinct_ids_and_each_engines_events_in_order():
    seen, start = {}, threading.Barrier(4)

    def churn(_):
        start.wait(PATIENCE)
        for _ in range(50):
            number = register()
            physics.deactivate_simulation(number)
            simulation.simulate(0.01, 0)
            physics.activate_simulation(number)
            physics.unregister_simulation(number)

    note = physics.subscribe_simulation_registry_events(
        lambda event, n, name: seen.setdefault(n, []).append(event.name)
    )
    with note, ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    life = [f"SIMULATION_{name}" for name in ("REGISTERED", "DEACTIVATED", "ACTIVATED", "UNREGISTERED")]
    assert list(seen.values()) == 200 * [life]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: physics.register_simulation("a", "a"), "must be a Simulation"),
        (lambda: physics.register_simulation(Simulation(), None), "name must be a string"),
        (lambda: physics.register_simulation(Simulation(simulation_fns=None), "a"), "must be a SimulationFns"),
        (lambda: register(simulate=3), "simulation_fns.simulate must be callable"),
        (lambda: physics.unregister_simulation(umbrella.k_invalid_simulation_id), "no simulation is registered"),
        (lambda: physics.activate_simulation(10**9), "with the id 1000000000"),
        (lambda: physics.get_simulation("ovphysx"), "a simulation id is an integer"),
        (lambda: physics.subscribe_simulation_registry_events(None), "on_event must be callable"),
        (lambda: umbrella.register_engine("bullet"), "no engine 'bullet'; those installed are ovphysx, mujoco"),
    ],
)
def test_bad_input_names_its_cause_and_registers_nothing(call, cause):
    with pytest.raises(PhysXError, match=cause):
        call()
    assert physics.get_num_simulations() == 0


def test_a_misspelt_function_is_an_error():
    with pytest.raises(AttributeError, match="simulte"):
        Simulation().simulation_fns.simulte = print


def test_other_packages_engines_are_found_through_entry_points(tmp_path, monkeypatch):
    (info := tmp_path / "toy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: toy\nVersion: 1\n")
    points = ["toy = ovphysx.umbrella:Simulation", "wrong = builtins:dict", "lost = no_such_module:create"]
    (info / "entry_points.txt").write_text("\n".join(["[ovphysx.engines]", *points]))
    monkeypatch.syspath_prepend(tmp_path)
    assert physics.get_simulation_name(umbrella.register_engine("toy")) == "toy"
    with pytest.raises(PhysXError, match="'wrong' must return a Simulation"):
        umbrella.register_engine("wrong")
    with pytest.raises(PhysXError, match=r"'lost' could not be created.*no_such_module"):
        umbrella.register_engine("lost")


def test_unregistering_an_engine_that_came_by_name_restores_its_stage():
    stage, number = box_scene().stage, umbrella.register_engine("ovphysx")
    before = layers(stage)
    simulation.initialize(id_of(stage))
    run(2)
    assert layers(stage) != before
    physics.unregister_simulation(number)
    assert layers(stage) == before
