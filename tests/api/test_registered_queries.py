"""Queries that every step refreshes, on a scene and on an `AsyncScene`."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ovphysx import AsyncScene, ContactEventType, PhysX, PhysXError, SceneQueryGeometryType, lab
from ovphysx.engine import Engine
from tests.api.helpers import assert_same_bits, env, refused, resting_box, space
from tests.scenes import DT, ENV, G, Scene, bind, box, jumble, state

PATIENCE = 60  # seconds; only a test that fails waits this long
ABOVE, DOWN, SPHERE = (0, 0, 5), (0, 0, -1), SceneQueryGeometryType.SPHERE


def sinking(worlds=1, **options):
    """A ball of radius 0.1 that leaves the origin at 1 m/s, so a ray from above meets it at 4.9 + t."""
    physx = space().simulate(worlds, **options)
    velocity = bind(physx, "VELOCITY")
    velocity.write(np.broadcast_to([0, 0, -1.0, 0, 0, 0], velocity.shape))
    return physx


def depth(physx):
    return physx.raycast(ABOVE, DOWN, np.inf)[0]["distance"]


@pytest.mark.parametrize(
    ("query", "arguments", "options"),
    [
        (PhysX.raycast, (ABOVE, DOWN, 10), {"world": 1}),
        (PhysX.sweep, (SPHERE, DOWN, 10), {"radius": 0.2, "position": ABOVE}),
        (PhysX.overlap, (SPHERE,), {"radius": 0.1, "position": (0, 0, -0.4)}),
        (PhysX.raycast_batch, (ABOVE, DOWN, 10), {}),
    ],
)
def test_a_result_is_what_the_same_call_gives_after_each_step(query, arguments, options):
    physx, seen = sinking(2), set()
    handle = physx.register_query(query, *arguments, **options)
    for step in range(4):
        np.testing.assert_equal(handle.result, query(physx, *arguments, **options))
        assert handle.latest[1:] == (step, physx.simulation_time)
        seen.add(repr(handle.result))
        physx.step(0.15)
    assert len(seen) > 1


def test_contact_forces_and_reports_can_be_registered():
    scene = Scene()
    scene.body("box", box(0.1), (0, 0, 0.1))
    scene.stage.GetPrimAtPath(f"{ENV}/box").AddAppliedSchema("PhysxContactReportAPI")
    physx = scene.simulate()
    sensor = physx.create_contact_binding("/**")
    forces = physx.register_query(lambda physx: sensor.read_net_forces())
    report, kinds = physx.register_query(PhysX.get_contact_report), []
    physx.subscribe_step(lambda dt: kinds.extend(report.result["headers"]["type"]))
    physx.step_n_sync(30, DT)
    assert forces.result[0, 2] == pytest.approx(G * bind(physx, "MASS").read()[0], rel=1e-2)
    assert kinds == [ContactEventType.FOUND] + 29 * [ContactEventType.PERSIST]


def test_a_write_shows_after_a_zero_step_and_not_before():
    physx = space().simulate()
    handle = physx.register_query(depth)
    bind(physx, "POSE").view()[0, 2] = 1
    assert handle.result == pytest.approx(4.9)
    physx.step(0)
    assert handle.latest == (pytest.approx(3.9), 0, 0)


def test_each_of_many_steps_refreshes_between_the_two_phases_of_callbacks():
    physx, seen = sinking(), []
    physx.subscribe_step(lambda dt: seen.append(("post", handle.latest.step_count)), order=-1e300)
    physx.subscribe_step(lambda dt: seen.append(("pre", handle.latest.step_count)), pre_step=True)
    handle = physx.register_query(depth)
    physx.step_n_sync(2, DT)
    assert seen == [("pre", 0), ("post", 1), ("pre", 1), ("post", 2)]


def test_many_steps_refresh_each_time_also_without_callbacks_and_no_steps_never():
    physx, counts = sinking(), []
    physx.register_query(lambda physx: counts.append(physx.step_count))
    physx.step_n_sync(3, DT)
    physx.step_n_sync(0, DT)
    assert counts == [0, 1, 2, 3]


def test_a_masked_step_refreshes_all_worlds_and_array_arguments_are_read_anew():
    physx, origins = sinking(2), np.array([[ABOVE], [ABOVE]], np.float32)
    handle = physx.register_query(PhysX.raycast_batch, origins, DOWN, 10)
    earlier = handle.result
    origins[0, 0, 2] = 6
    physx.step(0.25, worlds=[1])
    assert handle.result.distance[:, 0] == pytest.approx([5.9, 5.15])
    assert earlier.distance[:, 0] == pytest.approx([4.9, 4.9])


def test_queries_change_no_bit_of_the_simulation():
    plain, asked = (jumble(6).simulate(3) for _ in range(2))
    asked.register_query(PhysX.raycast_batch, ABOVE, DOWN, 10)
    asked.register_query(PhysX.overlap, SPHERE, radius=1)
    plain.step_n_sync(60, DT), asked.step_n_sync(60, DT)
    assert_same_bits(state(asked), state(plain))


def test_a_cancelled_query_keeps_its_result_and_the_scene_steps_in_bursts_again(monkeypatch):
    physx, bursts, step = sinking(), [], Engine.step
    with physx.register_query(depth) as handle:
        physx.step(DT)
        assert handle.is_active
    handle.cancel()
    physx.step_n_sync(2, DT)
    assert (handle.is_active, handle.latest.step_count) == (False, 1)
    monkeypatch.setattr(Engine, "step", lambda *arguments: (bursts.append(arguments[2]), step(*arguments)))
    physx.step_n_sync(50, DT)
    assert sum(bursts) == 50 > len(bursts)


def test_a_result_that_is_being_computed_does_not_arrive_after_the_cancel():
    physx, handles = sinking(), []
    handles.append(physx.register_query(lambda physx: [handle.cancel() for handle in handles]))
    handles.append(physx.register_query(depth))
    physx.step(DT)
    assert [handle.latest.step_count for handle in handles] == [0, 0]


def test_a_callback_may_register_and_still_may_not_step():
    physx, handles = sinking(), []

    def register(dt):
        handles.append(physx.register_query(depth))
        with pytest.raises(PhysXError, match="cannot be called from a step callback"):
            physx.step(DT)

    physx.subscribe_step(register, pre_step=True)
    physx.step_n_sync(2, DT)
    assert [handle.latest.step_count for handle in handles] == [2, 2]


@pytest.mark.parametrize(
    ("arguments", "cause", "kind"),
    [
        (lambda physx: [None], "query must be callable", TypeError),
        (lambda physx: [physx.raycast, ABOVE, DOWN, 1], "bound method raycast", TypeError),
        (lambda physx: [bind(physx, "POSE").read], "bound method read", TypeError),
        (lambda physx: [PhysX.raycast, ABOVE, (0, 0, 0), 1], "direction must not be zero", ValueError),
        (lambda physx: [PhysX.step, DT], r"step\(\) cannot be called", RuntimeError),
        (lambda physx: [PhysX.reset], r"reset\(\) cannot be called", RuntimeError),
        (lambda physx: [PhysX.release], r"release\(\) cannot be called", RuntimeError),
    ],
)
def test_a_query_that_fails_at_once_is_not_registered(arguments, cause, kind):
    physx = sinking()
    with refused(physx, cause, kind):
        physx.register_query(*arguments(physx))
    assert not physx._registered.handles
    physx.step(DT)


def test_an_error_reaches_the_reader_spares_the_step_and_ends_with_its_cause():
    physx, called = space().simulate(), []
    failing, sound = physx.register_query(depth), physx.register_query(PhysX.world_status)
    physx.subscribe_step(called.append)
    pose = bind(physx, "POSE").view()
    pose[0, 0] = 9
    physx.step(DT)
    with pytest.raises(IndexError):
        _ = failing.result
    assert (sound.latest.step_count, called) == (1, [DT])
    pose[0, 0] = 0
    physx.step(DT)
    assert failing.result == pytest.approx(4.9)


def test_a_query_outlives_a_change_of_structure_but_its_binding_does_not():
    physx = sinking()
    pose = bind(physx, "POSE")
    rays = physx.register_query(PhysX.raycast_batch, ABOVE, DOWN, 10)
    poses = physx.register_query(lambda physx: pose.read())
    physx.clone(ENV, [env(1)])
    assert rays.result.distance.shape == (1, 1)
    physx.step(DT)
    assert rays.result.distance.shape == (2, 1)
    with pytest.raises(PhysXError, match=r"made before clone\(\)"):
        _ = poses.result


def test_a_query_follows_a_manager_into_the_scene_that_it_prepares_anew():
    with lab.SimulationManager(lab.SimulationManagerCfg(device="cpu")) as sim:
        sim.prepare()
        handle = sim.physx.register_query(depth)
        sim.add_rigid_object(lab.RigidObjectCfg(uid="ball", shape=lab.SphereCfg(1), init_pos=(0, 0, 1)))
        sim.prepare()
        sim.update()
        assert handle.result == pytest.approx(3, abs=1e-2)
    assert not handle.is_active


def test_releasing_cancels_and_the_last_result_stays():
    physx = sinking()
    handle = physx.register_query(depth)
    physx.release()
    assert (handle.is_active, handle.result) == (False, pytest.approx(4.9))


def test_a_dropped_scene_is_freed_at_once_while_its_query_is_kept():
    gc.disable()
    try:
        physx = resting_box().simulate()
        physx.track_changes = True
        handle = physx.register_query(depth)
        physx.step(DT)
        engine = weakref.ref(physx._core.engine)
        del physx
        assert engine() is None
        assert handle.result == pytest.approx(4.8, abs=1e-2)
    finally:
        gc.enable()


def test_a_gpu_gives_the_results_of_the_cpu(cupy):
    scenes = [sinking(2, device=device) for device in ("cpu", "gpu")]
    on_cpu, on_gpu = (physx.register_query(PhysX.raycast_batch, ABOVE, DOWN, 10) for physx in scenes)
    for physx in scenes:
        physx.step(DT), physx.step_sync(DT)
    assert_same_bits(on_gpu.result.distance.get(), on_cpu.result.distance)


def test_threads_register_read_and_cancel_on_a_running_scene_and_see_whole_results():
    def use(_):
        for _ in range(5):
            with scene.register_query(lambda physx: (physx.step_count, depth(physx))) as handle:
                first = latest = handle.latest
                while latest.step_count < first.step_count + 3:
                    assert not scene.paused
                    latest = handle.latest
                    assert latest.value == (latest.step_count, pytest.approx(4.9 + latest.simulation_time, abs=1e-3))
                    pause.wait(1e-4)
            last = handle.latest
            scene.wait_for_queued_commands(PATIENCE)
            assert handle.latest is last

    pause = threading.Event()
    with AsyncScene(sinking(), dt=1e-3) as scene, ThreadPoolExecutor(3) as pool:
        list(pool.map(use, range(3)))


def test_a_paused_scene_gives_a_first_result_and_a_command_may_register():
    with AsyncScene(sinking(), paused=True, dt=0.5) as scene:
        outer = scene.register_query(depth)
        inner = scene.queue_command(lambda physx: scene.register_query(depth)).result(PATIENCE)
        assert outer.result == inner.result == pytest.approx(4.9)
        scene.request_step_then_pause().result(PATIENCE)
        assert outer.result == inner.result == pytest.approx(5.4)
        with pytest.raises(ValueError, match="direction must not be zero"):
            scene.register_query(PhysX.raycast, ABOVE, (0, 0, 0), 1)
    with pytest.raises(PhysXError, match="was closed"):
        scene.register_query(depth)


def test_polling_a_failed_query_keeps_no_frames_of_earlier_reads():
    physx = PhysX(device="cpu")
    query, depths = physx.register_query(lambda physx: 1 / (1 - physx.step_count)), set()
    physx.step(DT)
    for _ in range(3):
        with pytest.raises(ZeroDivisionError) as caught:
            _ = query.result
        depths.add(len(caught.traceback))
    assert len(depths) == 1
