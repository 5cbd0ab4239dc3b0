"""A forked child goes on with its parent's scenes, or is told why it cannot."""

import multiprocessing
import signal
import threading
from multiprocessing.pool import ThreadPool

import pytest

from ovphysx import AsyncScene, PhysXError
from ovphysx.kernels.native import interrupts_deferred
from tests.api.helpers import assert_same_bits
from tests.reliability.processes import in_a_new_process
from tests.scenes import DT, jumble, state, terrain


def in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def _scene():
    scene = jumble(8)
    scene.collider("/World/terrain", terrain(1, 8), (0, 0, 0.01))
    return scene


def children_step_and_load_while_the_parents_threads_are_busy():
    def advanced(physx):
        physx.step_n_sync(20, DT)
        return state(physx)

    inherited, twin, busy = (_scene().simulate(40, num_threads=3) for _ in range(3))
    first, second = advanced(inherited), [advanced(twin), advanced(twin)][1]

    def child():
        assert_same_bits(advanced(inherited), second)
        assert_same_bits(advanced(_scene().simulate(40, num_threads=3)), first)

    with AsyncScene(busy, real_time=False):
        for _ in range(3):
            in_a_fork(child)
    assert_same_bits(advanced(inherited), second)


def a_child_is_refused_what_another_thread_was_using():
    physx, inside, done = _scene().simulate(), threading.Event(), threading.Event()
    physx.subscribe_step(lambda dt: (inside.set(), done.wait()))
    threading.Thread(target=physx.step, args=[DT], daemon=True).start()
    inside.wait()
    running = AsyncScene(_scene().simulate())

    def child():
        with pytest.raises(PhysXError, match="another thread"):
            physx.step(DT)
        for call in (running.pause, running.request_step_then_pause, running.wait_for_queued_commands):
            with pytest.raises(PhysXError, match="parent of this fork"):
                call()
        running.close()

    in_a_fork(child)
    done.set()
    running.close()


def a_child_that_is_forked_during_a_step_hears_ctrl_c():
    def child():
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with interrupts_deferred(), ThreadPool(1) as other_thread:
        other_thread.apply(in_a_fork, [child])


@pytest.mark.parametrize(
    "program",
    [
        children_step_and_load_while_the_parents_threads_are_busy,
        a_child_is_refused_what_another_thread_was_using,
        a_child_that_is_forked_during_a_step_hears_ctrl_c,
    ],
)
def test_a_forked_child_works_or_is_told_why_it_cannot(program):
    """From a process of its own: pytest's has the threads of JAX, which do not survive a fork."""
    in_a_new_process(program)
