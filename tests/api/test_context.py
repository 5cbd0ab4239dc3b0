"""A context owns named scenes, and bounds the threads that they use."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ovphysx import AsyncScene, Context, PhysX, PhysXConfig, PhysXError
from ovphysx.kernels.cpu.launcher import usable_cores
from tests.api.helpers import assert_same_bits, envs
from tests.reliability.processes import in_a_new_process
from tests.scenes import DT, ENV, jumble, state

PATIENCE = 60  # seconds; only a test that fails waits this long
_SCENE = jumble(12)


def filled(physx, worlds=100):
    physx.add_usd(_SCENE.stage)
    physx.clone(ENV, envs(1, worlds))
    return physx


def is_released(physx):
    return physx._core.is_released


def behind(scene):
    return scene.queue_command(lambda physx: physx).result(PATIENCE)


def test_scenes_are_found_by_name_and_a_destroyed_one_frees_its_name():
    with Context(2) as context:
        first, second = context.create_scene("first"), context.create_async_scene("second", paused=True)
        inner = behind(second)
        assert (type(first), type(second), second.paused, second.closed) == (PhysX, AsyncScene, True, False)
        assert [context.get_scene(name) for name in context.scene_names] == [first, second]
        context.destroy_scene(first)
        assert is_released(first) and context.scene_names == ["second"]
        context.destroy_scene("second")
        assert second.closed and is_released(inner)
        again = context.create_scene("first")
    assert is_released(again) and context.scene_names == []


@pytest.mark.parametrize("count", [None, -1])
def test_the_default_is_a_thread_for_each_core(count):
    assert Context(count).num_worker_threads == usable_cores()


@pytest.mark.parametrize("count", [0, -2, 1025, 2.0, -1.0, True, "2"])
def test_a_bad_count_is_refused(count):
    with pytest.raises(PhysXError, match="num_worker_threads must be") as caught:
        Context(count)
    assert isinstance(caught.value, ValueError)


def test_a_scene_keeps_its_config_and_gets_the_threads_of_its_context_or_fewer():
    with Context(3) as context:
        for asked, given in ((None, 3), (3, 3), (1, 1)):
            physx = context.create_scene(str(asked), PhysXConfig(num_threads=asked, substeps=5), device="cpu")
            assert physx._core.config == PhysXConfig(num_threads=given, substeps=5)
            assert physx._launcher.threads == given


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda context: context.create_scene("taken"), "already has a scene named 'taken'"),
        (lambda context: context.create_async_scene("taken"), "already has a scene named 'taken'"),
        (lambda context: context.create_scene(""), "name must not be empty"),
        (lambda context: context.create_scene(PhysXConfig()), "name must be a string"),
        (lambda context: context.create_scene("new", "cpu"), "config must be a PhysXConfig"),
        (lambda context: context.create_scene("new", PhysXConfig(num_threads=3)), "is 3.*num_worker_threads=2"),
        (lambda context: context.create_scene("new", device="tpu"), "device must be"),
        (lambda context: context.create_async_scene("new", dt=-1), "dt must be above 0"),
        (lambda context: context.get_scene("other"), "no scene named 'other': it has 'taken'"),
        (lambda context: context.destroy_scene("other"), "no scene named 'other'"),
        (lambda context: context.destroy_scene(Context(1).create_scene("taken")), "not created by this Context"),
        (lambda context: context.destroy_scene(0), "scene must be a PhysX"),
    ],
)
def test_a_refused_call_names_its_cause_and_changes_nothing(call, cause):
    with Context(2) as context:
        taken, threads = context.create_scene("taken"), threading.enumerate()
        with pytest.raises(PhysXError, match=cause) as caught:
            call(context)
        assert isinstance(caught.value, ValueError)
        assert context.scene_names == ["taken"] and context.get_scene("taken") is taken and not is_released(taken)
        assert set(threading.enumerate()) <= set(threads)


@pytest.mark.parametrize("method", ["create_scene", "create_async_scene", "get_scene", "destroy_scene"])
def test_a_context_that_was_shut_down_says_so(method):
    context = Context(1)
    context.create_scene("scene").release()
    context.shutdown(), context.shutdown()
    with pytest.raises(PhysXError, match="was shut down"):
        getattr(context, method)("scene")


def test_shutdown_releases_every_scene_and_then_raises_what_failed():
    context = Context(1)
    scenes = [context.create_async_scene(name, paused=True) for name in "abc"]
    inner = [*map(behind, scenes), context.create_scene("d")]
    scenes[0].queue_command(lambda physx: 1 / 0)
    scenes[1].queue_command(lambda physx: {}["key"])
    with pytest.raises(ZeroDivisionError) as caught:
        context.shutdown()
    assert caught.value.__notes__ == ["in the scene 'a'", "the scene 'b' raised KeyError('key')"]
    assert all(map(is_released, inner)) and all(scene.closed for scene in scenes) and not context.scene_names


def test_a_scene_that_another_thread_is_using_stays_until_a_later_shutdown():
    context, inside, leave = Context(1), threading.Event(), threading.Event()
    busy, idle = context.create_scene("busy"), context.create_scene("idle")
    busy.subscribe_step(lambda dt: (inside.set(), leave.wait(PATIENCE)))
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(busy.step, DT)
        try:
            assert inside.wait(PATIENCE)
            for call in (lambda: context.destroy_scene(busy), context.shutdown):
                with pytest.raises(PhysXError, match="another thread is using this scene"):
                    call()
        finally:
            leave.set()
        step.result()
    assert context.scene_names == ["busy"] and is_released(idle) and busy.step_count == 1
    context.shutdown()
    assert is_released(busy)


def test_a_command_may_use_the_context_but_not_destroy_its_own_scene():
    with Context(1) as context:
        scene = context.create_async_scene("own")
        with pytest.raises(PhysXError, match="cannot be called from a command"):
            scene.queue_command(lambda physx: context.destroy_scene("own")).result(PATIENCE)
        assert not is_released(behind(scene))
        made = scene.queue_command(lambda physx: context.create_scene("made"))
        context.destroy_scene(scene)
        assert context.get_scene("made") is made.result(0)


def test_of_threads_that_race_for_a_name_one_wins_and_no_scene_escapes_a_shutdown():
    context, start = Context(1), threading.Barrier(4)

    def race(number):
        made = []
        start.wait(PATIENCE)
        for name in map(str, range(40)):
            try:
                made.append((name, context.create_scene(name)))
            except PhysXError as error:
                assert "already has" in str(error) or "shut down" in str(error)
            if number < 2 and name == "30":
                context.shutdown()
        return made

    with ThreadPoolExecutor(4) as pool:
        made = [pair for pairs in pool.map(race, range(4)) for pair in pairs]
    assert len({name for name, _ in made}) == len(made) > 30
    assert all(is_released(physx) for _, physx in made)


def test_scenes_that_share_the_workers_give_the_bits_of_one_alone():
    alone = filled(PhysX(PhysXConfig(num_threads=1), device="cpu"))
    alone.step_n_sync(20, DT)
    with Context(3) as context, ThreadPoolExecutor(3) as pool:
        scenes = [filled(context.create_scene(name, device="cpu")) for name in "abc"]
        list(pool.map(lambda physx: physx.step_n_sync(20, DT), scenes))
        for physx in scenes:
            assert_same_bits(state(physx), state(alone))


def count_the_helpers():
    """A helper is a thread that stepping has started and that Python does not know."""

    def helpers_after_stepping(scenes):
        before = set(os.listdir("/proc/self/task"))
        threads = [threading.Thread(target=physx.step_n_sync, args=(10, DT)) for physx in scenes]
        for act in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                act(thread)
        assert all(physx.step_count == 10 for physx in scenes)
        return len(set(os.listdir("/proc/self/task")) - before - {str(thread.native_id) for thread in threads})

    with Context(1) as single, Context(3) as several:
        groups = [[filled(each.create_scene(name, device="cpu")) for name in "abcdef"] for each in (single, several)]
        assert [helpers_after_stepping(group) for group in groups] == [0, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="counts the threads in /proc")
def test_six_scenes_that_step_at_once_start_no_more_helpers_than_one():
    in_a_new_process(count_the_helpers)
