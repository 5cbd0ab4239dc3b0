"""Masked steps, callbacks and the clock."""

import numpy as np
import pytest

from ovphysx import PhysXError, PhysXWarning, WorldStatus
from ovphysx.tensors.schema import Role
from tests.api.helpers import assert_same_bits, env, refused, space
from tests.api.mechanisms import workshop
from tests.scenes import DT, Scene, bind, box, jumble, read, sphere, state

WORLDS = 3
MASKS = [[True, False, True], [False, True, False], [False, False, False], [True, True, False], [False, True, True]]


def sleepers():
    scene = Scene()
    for level in range(2):
        sleepy = {"physxRigidBody:sleepThreshold": 5e-5}
        scene.body(f"cube_{level}", box(0.05), (0, 0, 0.05 + 0.1 * level), attributes=sleepy)
    return scene


def animated():
    scene = sleepers()
    lift = scene.body("lift", box(0.1), (1, 0, 0.1), kinematic=True).GetAttribute("xformOp:translate")
    lift.Set((1, 0, 0.1), 0)
    lift.Set((-1, 0, 0.1), 24)
    return scene


def by_world(physx):
    return state(physx).reshape(physx.world_count, -1, 13)


def lasting_bits(physx, world):
    """All that a world's bodies and robots keep from step to step."""
    storage = physx._core.ensure_engine().storage
    return {
        field.name: storage.download(field.name).reshape(WORLDS, -1)[world].tobytes()
        for field in storage.fields.values()
        if field.role is Role.STATE and field.domain in ("body", "robot", "joint", "joint_row")
        if storage.sizes[field.domain]
    }


def check_masked_run(scene, device, rounds, steps, **config):
    physx, alone = scene.simulate(WORLDS, device=device, **config), scene.simulate()
    expected, taken = [state(alone)], np.zeros(WORLDS, int)
    for mask in map(np.array, MASKS * rounds):
        held = {world: lasting_bits(physx, world) for world in np.flatnonzero(~mask)}
        physx.step_n_sync(steps, DT, worlds=mask)
        alone.step_n_sync(steps, DT)
        expected.append(state(alone))
        taken += mask
        assert {world: lasting_bits(physx, world) for world in held} == held
        assert_same_bits(by_world(physx), np.array(expected)[taken])
    return physx


@pytest.mark.parametrize("steps", [1, 7])
@pytest.mark.parametrize("scene", [lambda: jumble(12), workshop, sleepers, animated])
def test_held_worlds_keep_every_bit_and_the_others_step_as_they_would_alone(scene, steps):
    check_masked_run(scene(), "cpu", 35 // steps, steps)


@pytest.mark.parametrize("steps", [1, 7])
def test_storage_grows_under_a_mask(steps):
    physx = check_masked_run(jumble(12), "cpu", 21 // steps, steps, contacts_per_world=1)
    assert physx._core.engine.storage.sizes["contact"] > WORLDS


def test_masks_reach_across_tiles_and_threads():
    scene, mask = jumble(12), np.random.default_rng(0).random(70) < 0.5
    physx, alone = scene.simulate(70, num_threads=2, contacts_per_world=1), scene.simulate()
    before = state(alone)
    physx.step_n_sync(40, DT, worlds=np.flatnonzero(mask))
    alone.step_n_sync(40, DT)
    assert_same_bits(by_world(physx), np.where(mask[:, None, None], state(alone), before))


def test_masked_steps_on_a_gpu(cupy):
    check_masked_run(workshop(), "gpu", 1, 4, contacts_per_world=1)


def test_a_mask_or_indices_may_be_on_the_gpu(cupy):
    physx = jumble(1).simulate(WORLDS, device="gpu")
    before = by_world(physx)
    physx.step(DT, worlds=cupy.asarray([True, False, False]))
    with pytest.warns(PhysXWarning, match="impossible value or index"):
        physx.step_sync(DT, worlds=cupy.asarray([2, 7]))
    after = by_world(physx)
    assert (after[0] == after[2]).all() and (after[1] == before[1]).all() and (after[0] != before[0]).any()
    assert physx.world_status().get().tolist() == [WorldStatus.BAD_INPUT, 0, 0]


@pytest.mark.parametrize("scene", [space, workshop, sleepers])
def test_what_is_written_to_a_held_world_waits_for_its_next_step(scene):
    physx = scene().simulate(2, contacts_per_world=1)
    physx.step_n_sync(90, DT)
    for name, values in (("FORCE", (1, 2, 30)), ("WRENCH", (0, 0, 1, 0.1, 0, 0, 0, 0, 0))):
        binding = bind(physx, name)
        binding.write(np.broadcast_to(values, binding.shape))
    before = by_world(physx)
    physx.step_n_sync(5, DT, worlds=[0])
    assert_same_bits(by_world(physx)[1], before[1])
    physx.step_n_sync(5, DT, worlds=[1])
    assert_same_bits(*by_world(physx))
    assert (by_world(physx) != before).any()
    physx.step(DT)
    assert_same_bits(*by_world(physx))


def test_a_sleeper_in_a_held_world_falls_later_if_a_shared_support_left_meanwhile():
    scene = Scene()
    scene.body("/World/shelf", box(0.5), (0, 0, 1), kinematic=True)
    scene.body("box", box(0.1), (0, 0, 1.6), attributes={"physxRigidBody:sleepThreshold": 5e-5})
    physx = scene.simulate(2)
    physx.step_n_sync(120, DT)
    assert physx.is_sleeping(f"{env(1)}/box")
    bind(physx, "POSE", "/World/shelf").write([[0, 0, -5, 0, 0, 0, 1]])
    physx.step_n_sync(5, DT, worlds=[0])
    physx.step_n_sync(120, DT)
    assert read(physx, "POSE", "/**/box")[:, 2] == pytest.approx([0.1, 0.1], abs=1e-3)


def test_a_body_teleported_in_a_held_world_wakes_what_slept_on_it_when_that_world_steps():
    physx = sleepers().simulate(2)
    physx.step_n_sync(120, DT)
    bind(physx, "POSE", "/**/cube_0").write([[1, 0, 0.05, 0, 0, 0, 1]] * 2)
    for world in range(2):
        physx.step_n_sync(60, DT, worlds=[world])
    assert_same_bits(*by_world(physx))
    assert read(physx, "POSE")[:, 2] == pytest.approx(0.05, abs=1e-3)


@pytest.mark.parametrize("worlds", [[True], [2], [-1], [0.5], [[0]], "all", 1])
def test_a_bad_mask_is_refused_before_any_callback(worlds):
    physx, calls = space().simulate(2), []
    physx.subscribe_step(calls.append, pre_step=True)
    with refused(physx, "worlds"):
        physx.step(DT, worlds=worlds)
    assert (calls, physx.step_count) == ([], 0)


def test_callbacks_run_by_phase_then_order_then_subscription_around_each_step():
    physx, calls = space().simulate(), []
    for name, pre_step, order in (
        ("d", False, 1),
        ("b", True, 0),
        ("e", False, 1),
        ("c", False, -2),
        ("a", True, -0.5),
    ):
        physx.subscribe_step(lambda dt, n=name: calls.append((n, dt, physx.step_count)), pre_step=pre_step, order=order)
    physx.step_n_sync(2, 0.25)
    assert calls == [(name, 0.25, step + (name > "b")) for step in range(2) for name in "abcde"]


def test_a_force_written_before_each_step_acts_in_it_and_the_state_is_there_after_it():
    physx, speeds = space().simulate(), []
    force, velocity = bind(physx, "FORCE"), bind(physx, "VELOCITY")
    physx.subscribe_step(lambda dt: force.write([[4, 0, 0]]), pre_step=True)
    physx.subscribe_step(lambda dt: speeds.append(velocity.read()[0, 0]))
    physx.subscribe_step(lambda dt: velocity.write(velocity.read() / 2), order=1)
    physx.step_n_sync(3, 0.25)
    assert speeds == pytest.approx([1, 1.5, 1.75])


def test_idle_callbacks_change_no_bit():
    plain, watched = workshop().simulate(), workshop().simulate()
    watched.subscribe_step(lambda dt: state(watched))
    for physx in (plain, watched):
        physx.step_n_sync(30, DT)
    assert_same_bits(state(watched), state(plain))
    assert watched.simulation_time == plain.simulation_time


@pytest.mark.parametrize("pre_step", [False, True])
def test_a_callback_can_neither_step_nor_change_the_structure(pre_step):
    physx, tried = space().simulate(), []
    calls = [
        lambda: physx.step(DT),
        lambda: physx.step_n_sync(0, DT),
        lambda: physx.add_usd(space().stage, "/more"),
        lambda: physx.remove_usd(1),
        lambda: physx.clone(env(0), [env(1)]),
        lambda: physx.assign_worlds([env(0)]),
        physx.reset,
        physx.release,
    ]

    def callback(dt):
        for call in calls:
            with refused(physx, "from a step callback", PhysXError):
                call()
            tried.append(call)

    physx.subscribe_step(callback, pre_step=pre_step)
    physx.step(DT)
    assert (tried, physx.step_count) == (calls, 1)


def test_unsubscribing_acts_at_once_and_subscribing_at_the_next_phase():
    physx, calls = space().simulate(), []

    def first(dt):
        calls.append("first")
        once.unsubscribe(), never.unsubscribe(), never.unsubscribe()
        physx.subscribe_step(lambda dt: calls.append("late"))

    once, never = physx.subscribe_step(first), physx.subscribe_step(calls.append)
    with physx.subscribe_step(lambda dt: calls.append("block")):
        physx.step(DT)
    physx.clone(env(0), [env(1)])
    physx.step(DT)
    assert calls == ["first", "block", "late"]


@pytest.mark.parametrize(("pre_step", "steps"), [(True, 0), (False, 1)])
def test_what_a_callback_raises_ends_the_call_and_leaves_the_scene_usable(pre_step, steps):
    physx = space().simulate()
    with physx.subscribe_step(lambda dt: 1 / 0, pre_step=pre_step), pytest.raises(ZeroDivisionError):
        physx.step_n_sync(5, DT)
    assert physx.step_count == steps
    physx.clone(env(0), [env(1)])
    physx.step(DT)


@pytest.mark.parametrize("options", [{"callback": 3}, {"order": "first"}, {"order": np.nan}, {"pre_step": "no"}])
def test_a_bad_subscription_is_refused(options):
    physx = space().simulate()
    with refused(physx, next(iter(options))):
        physx.subscribe_step(**{"callback": print} | options)


def test_a_step_of_zero_runs_callbacks_and_takes_writes_but_keeps_time_and_forces():
    physx, calls = space().simulate(), []
    physx.step(0.25)
    pose = bind(physx, "POSE").view()
    physx.subscribe_step(calls.append, pre_step=True), physx.subscribe_step(calls.append)
    bind(physx, "FORCE").write([[4, 0, 0]])
    pose[0, 3:] = 0, 0, 0, 2
    physx.step(0)
    assert (calls, pose[0, 6], state(physx)[0, 7]) == ([0, 0], 1, 0)
    assert (physx.simulation_time, physx.step_count, physx.last_time_step) == (0.25, 1, 0.25)
    physx.step(0.25)
    assert state(physx)[0, 7] == pytest.approx(1)


@pytest.mark.parametrize("with_callback", [False, True])
def test_no_steps_at_all_change_nothing(with_callback):
    physx = space().simulate()
    physx.step(DT)
    if with_callback:
        physx.subscribe_step(lambda dt: 1 / 0)
    stats = physx.get_solver_stats()
    physx.step_n_sync(0, 1.0)
    assert (physx.step_count, physx.last_time_step, physx.get_solver_stats()) == (1, DT, stats)


def test_the_clock_sums_every_step_and_only_reset_clears_it():
    scene = Scene()
    scene.body("ball", sphere(0.1), (0, 0, 1))
    physx = scene.simulate(2)

    def clock():
        return physx.simulation_time, physx.step_count, physx.last_time_step

    assert clock() == (0, 0, 0)
    physx.warmup(), physx.step(0.5, 99.0), physx.step_n_sync(3, 0.125), physx.step_sync(0.25, worlds=[])
    with refused(physx, "dt"):
        physx.step(-1)
    physx.reset_worlds([0, 1]), physx.clone(env(0), [env(2)])
    assert clock() == (1.125, 5, 0.25)
    physx.reset()
    assert clock() == (0, 0, 0)
