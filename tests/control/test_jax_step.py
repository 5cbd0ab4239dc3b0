"""`ovphysx.jax.step` gives the bits, the order and the refusals of the eager calls, with or without Python."""

import gc
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback

import ovphysx
from ovphysx import PhysX, PhysXError, PhysXWarning, TensorType, WorldStatus
from ovphysx.jax import handler, scenes, step
from tests.robots import bind_robots, snake
from tests.scenes import DT, Scene, bind, box, jumble, sphere, state

FINGER = Path(__file__).parents[2] / "tutorials/finger.xml"
STEPS = 20


@pytest.fixture
def python_calls(monkeypatch):
    """How far the tape had come in each call that Python served."""
    calls, serve = [], scenes._Step._serve

    def noted(self, inputs, outputs, progress, may_lend):
        calls.append(progress)
        serve(self, inputs, outputs, progress, may_lend)

    monkeypatch.setattr(scenes._Step, "_serve", noted)
    return calls


def ball(worlds=2):
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("ball", sphere(0.1))
    return scene.simulate(worlds)


def scanned(physx, written, values, read):
    def body(_, arrays):
        return None, step(physx, DT, zip(written, arrays, strict=True), read)

    return jax.jit(lambda arrays: lax.scan(body, None, arrays, length=STEPS)[1])(values)


def looped(physx, written, values, read):
    results = []
    for index in range(STEPS):
        for binding, array in zip(written, values, strict=True):
            binding.write(array[index])
        physx.step(DT)
        results.append([binding.read() for binding in read])
    return [np.stack(each) for each in zip(*results, strict=True)]


def assert_as_eager(make, written, read, change=lambda values: None):
    outcomes = []
    for run in (scanned, looped):
        physx, random = make(), np.random.default_rng(0)
        writes, reads = (
            [physx.create_tensor_binding("/**", tensor_type=TensorType[name]) for name in names]
            for names in (written, read)
        )
        values = [random.uniform(0.1, 1, (STEPS, *binding.shape)).astype(np.float32) for binding in writes]
        change(values)
        results = run(physx, writes, values, reads)
        clock = physx.simulation_time, physx.step_count, physx.last_time_step
        physx.step(DT)
        outcomes.append((list(results), clock, state(physx), physx.world_status()))
    np.testing.assert_equal(*jax.tree.map(np.asarray, outcomes))


def finger():
    physx = PhysX(device="cpu")
    physx.add_usd(FINGER)
    return physx


def unlike_snakes():
    """Their tensors are padded."""
    physx = snake(3).simulate()
    physx.add_usd(snake(5, height=1).stage, path_prefix="/other")
    return physx


NATIVE = {
    "forces": (lambda: jumble(3).simulate(3), ["RIGID_BODY_FORCE"], ["RIGID_BODY_POSE", "RIGID_BODY_VELOCITY"]),
    "poses": (ball, ["RIGID_BODY_POSE", "RIGID_BODY_DISABLE_GRAVITY"], ["RIGID_BODY_POSE"]),
    "joints": (
        unlike_snakes,
        ["ARTICULATION_DOF_VELOCITY", "ARTICULATION_DOF_STIFFNESS", "ARTICULATION_DOF_POSITION_TARGET"],
        ["ARTICULATION_DOF_POSITION", "ARTICULATION_LINK_POSE"],
    ),
    "actuators": (finger, ["ACTUATOR_CONTROL"], ["SENSOR_DATA", "ACTUATOR_FORCE", "ARTICULATION_DOF_POSITION"]),
}


@pytest.mark.parametrize("case", NATIVE)
def test_a_scan_gives_the_eager_bits_and_leaves_python_after_its_first_steps(case, python_calls):
    assert_as_eager(*NATIVE[case])
    assert 1 <= python_calls.count(None) <= 4


def test_tensors_that_python_computes_or_checks_give_the_eager_bits(python_calls):
    read = ["ARTICULATION_MASS_MATRIX", "ARTICULATION_BODY_INV_MASS"]
    assert_as_eager(lambda: snake(3).simulate(2), ["ARTICULATION_BODY_MASS"], read)
    assert len(python_calls) == STEPS


def test_contact_storage_grows_in_the_middle_of_a_tape(python_calls):
    def falling():
        scene = Scene()
        for index in range(6):
            scene.body(f"box_{index}", box(0.1), (index, 0, 0.17))
        return scene.simulate(2, contacts_per_world=1)

    assert_as_eager(falling, ["RIGID_BODY_FORCE"], ["RIGID_BODY_POSE"])
    assert any(progress and progress.has_stepped for progress in python_calls)


@pytest.mark.parametrize("written", [["RIGID_BODY_VELOCITY"], ["RIGID_BODY_VELOCITY", "RIGID_BODY_CONTACT_OFFSET"]])
def test_a_world_that_turns_non_finite_warns_and_is_revived_as_it_is_eagerly(written, python_calls):
    def spoil(values):
        values[0][10, 1, 0] = np.nan

    with pytest.warns(PhysXWarning, match="world 1 turned non-finite") as caught:
        assert_as_eager(ball, written, ["RIGID_BODY_POSE"], spoil)
    assert len(caught) == 2
    assert [progress.has_stepped for progress in python_calls if progress] == [len(written) == 1]


def test_views_are_written_and_refreshed():
    outcomes = []
    for run in (scanned, looped):
        physx = unlike_snakes()
        links = bind_robots(physx, "LINK_POSE").view()
        bind_robots(physx, "ROOT_VELOCITY").view()[:, 2] = 1
        run(physx, [], [], [bind_robots(physx, "ROOT_POSE")])
        outcomes.append(links.copy())
    np.testing.assert_array_equal(*outcomes)


def test_calls_whose_results_are_unused_run_once_and_in_order(python_calls):
    physx = ball()
    velocity, seen = bind(physx, "VELOCITY"), []

    def body(index, _):
        step(physx, 0.5, [(velocity, jnp.zeros((2, 6)).at[:, 0].set(index))])
        step(physx, 0.25, reads=[velocity])
        lax.cond(index % 2 == 0, lambda: step(physx, 0.25), lambda: ())

    @jax.jit
    def program():
        lax.fori_loop(0, STEPS, body, None)
        io_callback(lambda: seen.append(physx.step_count), None, ordered=True)
        step(physx, 1, [(velocity, jnp.zeros((2, 6)))])

    program()
    assert state(physx)[0, 0] == sum(index * (0.75 if index % 2 else 1) for index in range(STEPS))
    assert seen == [2.5 * STEPS]
    assert (physx.step_count, physx.last_time_step) == (2.5 * STEPS + 1, 1)
    assert len(python_calls) < 10


@pytest.mark.parametrize("look", [lambda physx: physx.step_count, lambda physx: state(physx)[0, 0] / 0.5])
def test_an_eager_call_waits_for_a_program_that_was_dispatched_before_it(look):
    physx = ball()
    velocity = bind(physx, "VELOCITY")
    slow = jax.jit(lambda x: lax.fori_loop(0, 30, lambda _, y: y @ x, x)[:2, :6])
    push = jax.jit(lambda values: step(physx, 0.5, [(velocity, values)]))
    for count in (1, 2, 3):  # JAX defers a call whose input is not ready
        push(slow(jnp.eye(300)))
        assert look(physx) == count


def test_a_cached_program_sees_what_was_done_between_its_calls():
    physx, seen = ball(), []
    velocity = bind(physx, "VELOCITY")
    program = jax.jit(lambda: [step(physx, DT, reads=[velocity]) for _ in range(3)][-1][0])
    program(), program()
    velocity.write(np.ones((2, 6)), indices=[1])
    assert program()[:, 0].tolist() == [0, 1]
    with physx.subscribe_step(lambda _: seen.append(physx.step_count)):
        program(), program()
        physx.wait_all()
    program()
    assert (seen, physx.step_count) == ([10, 11, 12, 13, 14, 15], 18)


def test_it_works_without_jit_and_with_a_step_of_zero():
    physx = ball()
    velocity = bind(physx, "VELOCITY")
    for call in (step, jax.jit(lambda: step(physx, 0, [(velocity, np.full((2, 6), 2))], [velocity]))):
        given = (physx, 0, [(velocity, [[2] * 6] * 2)], [velocity]) if call is step else ()
        velocity.write(np.zeros((2, 6)))
        (result,) = call(*given)
        assert isinstance(result, jax.Array)
        assert result.tolist() == [[2] * 6] * 2
    assert physx.step_count == 0


@pytest.mark.parametrize(("kind", "bad"), [("POSE", 0), ("CONTACT_OFFSET", -1), ("CONTACT_OFFSET", np.nan)])
def test_a_refused_value_stops_the_program_before_any_write_of_its_call(kind, bad):
    physx = ball()
    written = [bind(physx, "VELOCITY"), bind(physx, kind)]
    values = [np.ones((STEPS, *binding.shape), np.float32) for binding in written]
    values[0][10], values[1][10, 1] = 5, bad
    with pytest.raises((jax.errors.JaxRuntimeError, PhysXError), match=f"RIGID_BODY_{kind} of .*env_1/ball"):
        scanned(physx, written, values, [])
        physx.wait_all()
    assert physx.step_count == 10
    assert state(physx)[0, 7] == 1
    jax.jit(lambda: step(physx, DT))()
    assert physx.step_count == 11


def test_the_error_of_a_deferred_program_is_raised_once():
    physx = ball()
    mass = bind(physx, "MASS")
    slow = jax.jit(lambda x: -lax.fori_loop(0, 30, lambda _, y: y @ x, x)[0, :2])
    write = jax.jit(lambda values: step(physx, DT, [(mass, values)]))
    write(jnp.ones(2))
    with pytest.raises((jax.errors.JaxRuntimeError, PhysXError), match="must be greater than 0"):
        write(slow(jnp.eye(300)))
        physx.wait_all()
    write(jnp.ones(2))
    assert physx.step_count == 2


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (lambda physx, pose: physx.release(), "was released"),
        (lambda physx, pose: pose.destroy(), "binding was destroyed"),
        (lambda physx, pose: physx.clone("/World/envs/env_0", ["/World/more"]), r"made before clone\(\)"),
    ],
)
def test_a_cached_program_refuses_what_has_ended(end, message):
    physx = ball()
    pose = bind(physx, "POSE")
    program = jax.jit(lambda: step(physx, DT, reads=[pose]))
    for _ in range(3):
        program()
    end(physx, pose)
    with pytest.raises((jax.errors.JaxRuntimeError, PhysXError), match=message):
        program()
        pose.read()


def test_a_scene_is_freed_with_its_programs():
    physx = ball()
    scanned(physx, [], [], [bind(physx, "POSE")])
    scene = weakref.ref(physx)
    del physx
    jax.effects_barrier()
    jax.clear_caches()
    gc.collect()
    assert scene() is None


def test_a_scene_that_another_thread_is_using_is_refused():
    physx, inside, done = ball(), threading.Event(), threading.Event()
    program = jax.jit(lambda: step(physx, DT))
    for _ in range(3):
        program()
    jax.effects_barrier()
    thread = threading.Thread(target=physx.register_query, args=[lambda _: (inside.set(), done.wait())])
    thread.start()
    inside.wait()
    try:
        with pytest.raises((jax.errors.JaxRuntimeError, PhysXError), match="another thread is using this scene"):
            program()
            physx.step_count  # noqa: B018
    finally:
        done.set()
        thread.join()
    assert physx.step_count == 3


def test_bad_calls_are_refused_while_tracing():
    physx = ball()
    pose, force, ones = bind(physx, "POSE"), bind(physx, "FORCE"), jnp.ones((2, 3))
    calls = {
        "dt must be a Python number": lambda: jax.jit(lambda dt: step(physx, dt))(DT),
        "physx must be a PhysX": lambda: step(None, DT),
        "reads must be a list": lambda: step(physx, DT, reads=pose),
        r"writes\[0\] must be a pair": lambda: step(physx, DT, (force, ones)),
        r"writes\[0\] has shape \(2, 3\)": lambda: step(physx, DT, [(pose, ones)]),
        r"writes\[0\] is not an array": lambda: step(physx, DT, [(force, "up")]),
        r"reads\[1\]: RIGID_BODY_FORCE is write-only": lambda: step(physx, DT, reads=[pose, force]),
        "INV_MASS is read-only": lambda: step(physx, DT, [(bind(physx, "INV_MASS"), ones)]),
        "of another scene": lambda: step(physx, DT, reads=[bind(ball(), "POSE")]),
        "cannot be mapped with vmap": lambda: jax.vmap(lambda x: step(physx, DT, [(force, x)]))(ones[None]),
        "cannot be differentiated": lambda: jax.grad(lambda x: step(physx, DT, [(force, x)], [pose])[0].sum())(ones),
    }
    for message, call in calls.items():
        with pytest.raises(PhysXError, match=message):
            jax.jit(call)()
    assert (physx.step_count, physx.world_status().tolist()) == (0, [WorldStatus(0)] * 2)


def test_a_gradient_may_use_a_rollout_but_not_go_through_its_loop():
    physx = ball()
    velocity = bind(physx, "VELOCITY")

    def speed(gain):
        return step(physx, DT, [(velocity, lax.stop_gradient(gain) * jnp.ones((2, 6)))], [velocity])[0][0, 0]

    def after(gain):
        fixed = lax.stop_gradient(gain)
        return gain * (lax.scan(lambda *_: (None, speed(fixed)), None, length=4)[1].sum() + jax.jit(speed)(gain))

    def within(gain):
        return lax.scan(lambda total, _: (total + gain * speed(gain), None), 0.0, length=4)[0]

    assert jax.jit(jax.grad(after))(3.0) == jax.grad(after)(3.0) == 15
    with pytest.raises(PhysXError, match="inside a loop that is differentiated"):
        jax.jit(jax.grad(within))(3.0)
    assert physx.step_count == 10


def test_without_a_compiler_it_warns_and_calls_python(monkeypatch, tmp_path, python_calls):
    monkeypatch.setenv("CXX", str(tmp_path / "none"))
    monkeypatch.setattr(handler, "is_registered", handler.is_registered.__wrapped__)
    with pytest.warns(PhysXWarning, match="cannot build its handler"):
        assert_as_eager(ball, ["RIGID_BODY_FORCE"], ["RIGID_BODY_POSE"])
    assert len(python_calls) == STEPS


def test_jax_is_imported_only_on_first_use():
    program = "import sys, ovphysx; assert 'jax' not in sys.modules; print(ovphysx.jax.step.__name__)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "step\n"
    assert not hasattr(ovphysx, "jaxx")
