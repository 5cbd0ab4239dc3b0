"""Many scenes on many threads, two threads in one scene, and a scene that was released."""

import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ovphysx import PhysX, PhysXError, SceneQueryGeometryType
from tests.api.helpers import assert_same_bits, env, space
from tests.api.mechanisms import workshop
from tests.scenes import DT, ENV, bind, jumble, state

PATIENCE = 60  # seconds; only a test that fails waits this long
BALL = f"{ENV}/ball"
# A value for each argument that some public method needs.
ARGUMENTS = {
    "dt": DT,
    "n": 1,
    "op_index": 1,
    "usd_handle": 1,
    "worlds": [0],
    "callback": print,
    "path": BALL,
    "paths": [ENV],
    "usd_path": space().stage,
    "source_path": ENV,
    "target_paths": [env(9)],
    "pattern": "/**",
    "force": (1, 0, 0),
    "torque": (1, 0, 0),
    "sensor_patterns": "/**",
    "geometry_type": SceneQueryGeometryType.SPHERE,
    "distance": 1.0,
    "state": space().simulate().capture_state(),
    **dict.fromkeys(("origin", "origins", "direction", "directions"), (0, 0, 1)),
}
METHODS = sorted(name for name, _ in inspect.getmembers(PhysX, inspect.isfunction) if not name.startswith("_"))


def call(physx, name):
    method = getattr(physx, name)
    if name == "register_query":  # its arguments are positional
        return method(print)
    parameters = inspect.signature(method).parameters
    needed = [name for name, p in parameters.items() if p.default is p.empty or name == "pattern"]
    geometry = {"radius": 1, "position": (0, 0, 0)} if "geometry" in parameters else {}
    return method(**{argument: ARGUMENTS[argument] for argument in needed if argument != "geometry"}, **geometry)


def test_scenes_stepped_at_once_give_the_bits_of_serial_runs():
    recipes = [(jumble(12), 40), (workshop(), 40), (jumble(300, columns=6), 1), (jumble(8, seed=1), 1)]
    start = threading.Barrier(len(recipes))

    def run(physx, wait):
        wait()
        for _ in range(12):
            physx.step(DT), physx.step_n_sync(3, DT)
        return state(physx)

    serial = [run(scene.simulate(worlds, num_threads=1), lambda: None) for scene, worlds in recipes]
    scenes = [scene.simulate(worlds, num_threads=3, contacts_per_world=2) for scene, worlds in recipes]
    with ThreadPoolExecutor(len(scenes)) as pool:
        for found, expected in zip(pool.map(run, scenes, [lambda: start.wait(PATIENCE)] * 4), serial, strict=True):
            assert_same_bits(found, expected)


def test_a_second_thread_is_refused_whatever_it_calls():
    physx, inside, leave = space().simulate(), threading.Event(), threading.Event()
    pose, before = bind(physx, "POSE"), state(physx)
    physx.subscribe_step(lambda dt: (inside.set(), leave.wait(PATIENCE)))
    intrusions = [lambda name=name: call(physx, name) for name in METHODS]
    intrusions += [pose.read, pose.view, lambda: pose.write(np.ones(pose.shape)), lambda: np.from_dlpack(pose)]
    intrusions += [lambda: setattr(physx, "gravity", (1, 1, 1)), lambda: setattr(physx, "force_single_island", True)]
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(physx.step, DT)
        try:
            assert inside.wait(PATIENCE)
            for intrude in intrusions:
                with pytest.raises(PhysXError, match="another thread is using this scene"):
                    intrude()
        finally:
            leave.set()
        step.result()
    physx.step(DT)  # threads may take turns
    assert_same_bits(state(physx), before)


def test_threads_that_race_for_one_scene_leave_it_as_the_calls_that_got_in_would():
    physx, serial = jumble(12).simulate(20, contacts_per_world=1), jumble(12).simulate(20)
    pose, start = bind(physx, "POSE"), threading.Barrier(3)

    def race(_):
        steps = 0
        start.wait(PATIENCE)
        while steps < 20:
            try:
                physx.step(DT)
                steps += 1
                pose.read()
            except PhysXError as error:
                assert "another thread" in str(error)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(race, range(3)))
    serial.step_n_sync(60, DT)
    assert physx.step_count == 60
    assert_same_bits(state(physx), state(serial))


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"release", "destroy"}))
def test_every_method_says_that_the_scene_was_released(name):
    physx = space().simulate()
    physx.subscribe_step(lambda dt: None)
    physx.step(DT)
    physx.release(), physx.destroy()
    with pytest.raises(PhysXError, match="was released"):
        call(physx, name)


def test_properties_and_bindings_say_so_too():
    physx = space().simulate()
    pose = bind(physx, "POSE")
    physx.release()
    properties = {name for name, _ in inspect.getmembers(PhysX, lambda member: isinstance(member, property))}
    uses = [lambda name=name: getattr(physx, name) for name in properties - {"device", "solver", "stream"}]
    uses += [lambda: setattr(physx, "gravity", (0, 0, 0)), lambda: setattr(physx, "force_single_island", True)]
    for use in (*uses, pose.read, pose.view, lambda: pose.write(np.ones(pose.shape))):
        with pytest.raises(PhysXError, match="release"):
            use()
