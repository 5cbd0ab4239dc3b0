import gc
import subprocess
import sys
import threading
from concurrent import futures

import pytest

from ovphysx import AsyncScene, PhysXError
from ovphysx.async_scene import loop
from ovphysx.async_scene.pacing import Pacing
from tests.api.helpers import assert_same_bits, space
from tests.scenes import DT, ENV, jumble, state

PATIENCE = 60  # seconds; only a test that fails waits this long
BALL = f"{ENV}/ball"


def ask(scene, command):
    return scene.queue_command(command).result(PATIENCE)


def steps_of(scene):
    return ask(scene, lambda physx: physx.step_count)


def recording(physx, count):
    """The sizes of its steps, and an event that is set once there are `count`."""
    sizes, enough = [], threading.Event()
    physx.subscribe_step(lambda dt: (sizes.append(dt), len(sizes) >= count and enough.set()))
    return sizes, enough


def fail(message):
    def raising(*_):
        raise KeyError(message)

    return raising


def test_commands_run_in_order_on_another_thread_while_it_is_paused():
    with AsyncScene(space().simulate(), paused=True) as scene:
        order = []
        for number in range(50):
            scene.queue_command(lambda physx, number=number: order.append(number))
        scene.wait_for_queued_commands(PATIENCE)
        assert (order, scene.paused, steps_of(scene)) == (list(range(50)), True, 0)
        assert ask(scene, lambda physx: threading.current_thread()) is not threading.current_thread()


@pytest.mark.parametrize("real_time", [False, True])
def test_it_steps_as_a_plain_scene_would_and_hands_that_scene_back(real_time):
    physx, plain = jumble(4).simulate(), jumble(4).simulate()
    enough = recording(physx, 5)[1]
    with AsyncScene(physx, dt=DT, real_time=real_time) as scene:
        assert enough.wait(PATIENCE)
        scene.pause()
        scene.wait_for_queued_commands(PATIENCE)
        steps = physx.step_count
        assert steps_of(scene) == steps_of(scene) == steps
        with pytest.raises(PhysXError, match="another thread"):
            physx.step(DT)
    plain.step_n_sync(steps, DT)
    assert_same_bits(state(physx), state(plain))


def test_it_steps_a_gpu(cupy):
    physx = jumble(1).simulate(device="gpu")
    with AsyncScene(physx, paused=True, dt=DT) as scene:
        scene.request_step_then_pause()
        found = ask(scene, state)
    plain = jumble(1).simulate()
    plain.step(DT)
    assert_same_bits(found, state(plain))


def test_a_scene_of_its_own_is_built_by_commands_and_released_at_the_end():
    with AsyncScene(paused=True) as scene:
        stage = space().stage
        physx = ask(scene, lambda physx: (physx.add_usd(stage), physx)[1])
        last = scene.queue_command(lambda physx: physx.is_sleeping(BALL))
    assert last.result(0) is False and scene.paused
    scene.close()
    with pytest.raises(PhysXError, match="released"):
        physx.step(DT)
    for use in (scene.pause, scene.request_step_then_pause, scene.wait_for_queued_commands, lambda: ask(scene, id)):
        with pytest.raises(PhysXError, match="was closed"):
            use()


def test_a_command_for_a_body_that_is_gone_is_cancelled():
    with AsyncScene(space().simulate(), paused=True) as scene:
        before = scene.queue_body_command(BALL, lambda physx: physx.is_sleeping(BALL))
        scene.queue_command(lambda physx: physx.remove_usd(1))
        after = scene.queue_body_command(BALL, fail("ran"))
        assert not futures.wait([before, after], PATIENCE).not_done
        assert before.result() is False and after.cancelled()


def test_a_command_that_its_caller_cancels_does_not_run():
    go = threading.Event()
    with AsyncScene(space().simulate(), paused=True) as scene:
        scene.queue_command(lambda physx: go.wait(PATIENCE))
        assert scene.queue_command(fail("ran")).cancel()
        go.set()


def test_each_request_takes_one_step_of_the_callbacks_size_or_else_the_fixed_one():
    physx, choices = space().simulate(), [0.5, None, -1, 0]
    sizes = recording(physx, 0)[0]
    with AsyncScene(physx, paused=True, dt=0.25, dt_range=(1, 2), dt_callback=lambda physx: choices.pop(0)) as scene:
        for _ in range(4):
            last = scene.request_step_then_pause()
        last.result(PATIENCE)
        assert (steps_of(scene), sizes, scene.paused) == (3, [0.5, 0.25, 0.25, 0], True)


def test_commands_do_not_wait_for_the_next_step_to_fall_due():
    physx = space().simulate()
    stepped = recording(physx, 1)[1]
    with AsyncScene(physx, dt=1000) as scene:
        assert stepped.wait(PATIENCE) and steps_of(scene) == 1
        scene.pause(False)
        assert steps_of(scene) == steps_of(scene) == 1
        scene.request_step_then_pause()
        assert (steps_of(scene), scene.paused) == (2, True)


def test_free_steps_follow_the_callback_and_else_the_clamped_wall_time():
    physx = space().simulate()
    sizes, enough = recording(physx, 4)
    with AsyncScene(physx, dt_range=(100, 200), dt_callback=lambda p: [0.5, None][p.step_count % 2], real_time=False):
        assert enough.wait(PATIENCE)
    assert sizes[:4] == [0.5, 100, 0.5, 100]


def test_pacing_makes_up_for_jitter_but_not_for_a_stall_or_a_pause():
    fixed = Pacing(0.25, None, True)
    turns = [(10, None), (10.26, None), (10.5, 1.0), (20, None), (20.25, 0.0)]
    assert [(fixed.take(*turn), fixed.due) for turn in turns] == [
        (0.25, 10.25),
        (0.25, 10.5),
        (1, 11.5),
        (0.25, 20.25),
        (0, 20.5),
    ]
    wall = Pacing(0.25, (0.5, 2), True)
    assert [(wall.take(now, None), wall.due) for now in (10, 11, 20)] == [(0.5, 10.5), (1, 11.5), (2, 20.5)]
    wall.restart()
    assert wall.due < 0 and wall.take(30, None) == 0.5


def test_a_paused_scene_waits_without_a_timeout(monkeypatch):
    timeouts, waiting, wait = [], threading.Event(), threading.Condition.wait

    def watched(condition, timeout=None):
        if isinstance(threading.current_thread(), loop.Loop):
            timeouts.append(timeout), waiting.set()
        return wait(condition, timeout)

    monkeypatch.setattr(threading.Condition, "wait", watched)
    with AsyncScene(space().simulate(), paused=True):
        assert waiting.wait(PATIENCE)
    assert timeouts == [None]


def test_a_command_that_queues_itself_starves_neither_steps_nor_closing():
    physx = space().simulate()
    enough = recording(physx, 3)[1]
    with AsyncScene(physx, paused=True, real_time=False) as scene:

        def again(physx):
            scene.queue_command(again)

        scene.queue_command(again)
        scene.pause(False)
        assert enough.wait(PATIENCE)


def test_an_exception_is_raised_once_by_its_future_or_else_by_waiting_or_closing():
    scene = AsyncScene(space().simulate(), paused=True)
    with pytest.raises(KeyError, match="collected"):
        ask(scene, fail("collected"))
    assert scene.queue_command(lambda physx: sys.exit()).exception(PATIENCE)
    scene.wait_for_queued_commands()
    scene.queue_command(fail("first")), scene.queue_command(fail("second"))
    with pytest.raises(KeyError, match=r"(?s)first.*also raised.*second"):
        scene.wait_for_queued_commands()
    scene.wait_for_queued_commands()
    scene.queue_command(fail("last"))
    with pytest.raises(KeyError, match="last"):
        scene.close()
    scene.close()


@pytest.mark.parametrize("culprit", ["step callback", "dt_callback", "bad size"])
def test_a_step_that_fails_pauses_the_scene_which_can_go_on(culprit):
    physx, failed = space().simulate(), threading.Event()

    def once(_):
        if not failed.is_set():
            failed.set()
            return "soon" if culprit == "bad size" else fail(culprit)()

    if culprit == "step callback":
        physx.subscribe_step(once, pre_step=True)
    stepped = recording(physx, 1)[1]
    with AsyncScene(physx, dt_callback=None if culprit == "step callback" else once) as scene:
        assert failed.wait(PATIENCE)
        with pytest.raises((KeyError, PhysXError), match="callback"):
            scene.wait_for_queued_commands()
        assert scene.paused and steps_of(scene) == 0
        scene.pause(False)
        assert stepped.wait(PATIENCE)


def test_waiting_on_its_own_thread_is_refused():
    with AsyncScene(space().simulate(), paused=True) as scene:
        for call in (scene.close, scene.wait_for_queued_commands, lambda: scene.queue_command(id).result()):
            with pytest.raises(PhysXError, match=r"command or (a )?callback"):
                ask(scene, lambda physx, call=call: call())


def test_closing_comes_back_while_a_command_is_stuck():
    physx, stuck, free = space().simulate(), threading.Event(), threading.Event()
    scene = AsyncScene(physx, paused=True)
    scene.queue_command(lambda physx: (stuck.set(), free.wait(PATIENCE)))
    behind = scene.queue_command(fail("ran"))
    assert stuck.wait(PATIENCE)
    for call in (scene.wait_for_queued_commands, scene.close):
        with pytest.raises(TimeoutError, match="timeout=0") as caught:
            call(timeout=0)
        assert isinstance(caught.value, PhysXError)
    assert behind.cancelled()
    free.set()
    scene.close()
    physx.step(DT)


def test_a_scene_that_is_dropped_stops_and_reports_what_nobody_saw(monkeypatch):
    reports = []
    monkeypatch.setattr(threading, "excepthook", reports.append)
    scene = AsyncScene(space().simulate())
    thread = ask(scene, lambda physx: threading.current_thread())
    scene.queue_command(fail("unseen"))
    del scene
    gc.collect()
    thread.join(PATIENCE)
    assert not thread.is_alive() and [report.exc_type for report in reports] == [KeyError]


@pytest.mark.parametrize("is_stuck", [False, True])
def test_forgotten_scenes_let_the_interpreter_exit(is_stuck):
    program = f"""
import threading, ovphysx
ovphysx.async_scene.loop._EXIT_SECONDS = {0.2 if is_stuck else PATIENCE}
scenes = [ovphysx.PhysX(device="cpu") for _ in range(3)]
busy, idle, stuck = (ovphysx.AsyncScene(physx, paused=True, real_time=False) for physx in scenes)
busy.request_step_then_pause().result()
busy.pause(False)
stuck.queue_command(lambda physx: {is_stuck} and threading.Event().wait())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert is_stuck or done.stderr == ""  # the buffers that a stuck thread holds are reported as leaked


@pytest.mark.parametrize(
    "options",
    [
        {"physx": "cpu"},
        {"dt": 0},
        {"dt": 1e9},
        {"dt_range": 1},
        {"dt_range": (2, 1)},
        {"dt_range": (0, 1)},
        {"dt_callback": 0.1},
        {"paused": "yes"},
        {"real_time": None},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(PhysXError, match=next(iter(options))):
        AsyncScene(**options)


def test_bad_calls_and_scenes_that_are_taken_or_released_are_refused():
    physx = space().simulate()
    with AsyncScene(physx, paused=True) as scene:
        calls = {
            "in use": lambda: AsyncScene(physx),
            "command": lambda: scene.queue_command(None),
            "path": lambda: scene.queue_body_command(None, id),
            "timeout": lambda: scene.close(-1),
        }
        for cause, call in calls.items():
            with pytest.raises(PhysXError, match=cause):
                call()
        ask(scene, lambda physx: physx.release())
        assert "released" in str(scene.queue_body_command(BALL, id).exception(PATIENCE))
    with pytest.raises(PhysXError, match="released"):
        AsyncScene(physx)
