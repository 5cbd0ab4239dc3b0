"""No world misses a queued step for want of contact storage, and a step waits only as long as that takes."""

import numpy as np
import pytest

from ovphysx import PhysXWarning, WorldStatus
from ovphysx.model.buffers.layout import Layout
from tests.api.helpers import assert_same_bits
from tests.gpu.emulator.machine import machine
from tests.gpu.robot_scenarios import walker
from tests.robots import bind_robots
from tests.scenes import DT, Scene, bind, box, sphere, state

WORLDS, BALLS = 3, 12
AMPLE = 2**28


def scattered_balls():
    scene = Scene()
    for i in range(BALLS):
        scene.body(f"ball_{i}", sphere(0.1), (i - 5.5, i % 3 - 1, 0.5 + 0.01 * i))
    return scene


def squeezes(xp):
    """Factors on the positions, which pile up one world after another, and each more tightly than the last."""
    for world, factor in enumerate((0.2, 0.05, 0.01)):
        factors = np.ones((WORLDS, BALLS, 7), np.float32)
        factors[world, :, :3] = factor, factor, 0.2
        yield xp.asarray(factors.reshape(-1, 7))


def writes_and_forces(physx, xp):
    pose, force = bind(physx, "POSE"), bind(physx, "FORCE")
    for factors in squeezes(xp):
        pose.write(pose.read() * factors)
        for push in (3.0, -5.0):
            force.write(xp.asarray(np.full(force.shape, push)))
            physx.step(DT)
            yield pose.read()


def feedback_through_views(physx, xp):
    pose, velocity, force = (bind(physx, name).view() for name in ("POSE", "VELOCITY", "FORCE"))
    for factors in squeezes(xp):
        pose *= factors
        for _ in range(2):
            force[...] = velocity[:, :3] * -2
            physx.step(DT)
            yield pose.copy()


def masked_steps_and_resets(physx, xp):
    pose, force = bind(physx, "POSE").view(), bind(physx, "FORCE").view()
    for world, factors in enumerate(squeezes(xp)):
        pose *= factors
        force[...] = 4
        for held in (world, (world + 1) % WORLDS):
            physx.step(DT * (1 + held), worlds=xp.asarray(np.arange(WORLDS) != held))
            yield pose.copy()
        physx.reset_worlds(xp.asarray([(world + 2) % WORLDS]))


def a_shared_body_that_moves(physx, xp):
    pose, lift = bind(physx, "POSE", "/World/envs/*/*"), bind(physx, "POSE", "/World/lift").view()
    for factors in squeezes(xp):
        pose.write(pose.read() * factors)
        for _ in range(2):
            lift[:, 2] += 0.01
            physx.step(DT)
            yield pose.read()


def with_a_lift():
    scene = scattered_balls()
    scene.body("/World/lift", box(2, 2, 0.1), (0, 0, -0.09), kinematic=True)
    return scene


def a_robot_that_lands(physx, xp):
    root, position, target = (
        bind_robots(physx, name).view() for name in ("ROOT_POSE", "DOF_POSITION", "DOF_POSITION_TARGET")
    )
    for world in range(WORLDS):
        root[world, 2] = 0.05
        for _ in range(2):
            target[...] = position * 0.5
            physx.step(DT)
            yield position.copy()


@pytest.mark.parametrize(
    ("make", "loop"),
    [
        (scattered_balls, writes_and_forces),
        (scattered_balls, feedback_through_views),
        (scattered_balls, masked_steps_and_resets),
        (with_a_lift, a_shared_body_that_moves),
        (walker, a_robot_that_lands),
    ],
    ids=lambda function: function.__name__,
)
def test_queued_steps_that_overflow_give_the_bits_of_ample_storage(cupy, make, loop):
    expected = list(loop(make().simulate(WORLDS, device="cpu", contacts_per_world=AMPLE), np))
    for room in (1, AMPLE):
        physx = make().simulate(WORLDS, device="gpu", contacts_per_world=room)
        found = list(loop(physx, cupy))  # on the device, so that the test itself waits for nothing in between
        assert_same_bits(np.array([each.get() for each in found]), np.array(expected))
        assert physx.world_status().get().tolist() == [0] * WORLDS
        assert physx._core.ensure_engine().condition()[0].min() > 1


def kernels_run_by_a_step(physx):
    physx.step_sync(DT)
    machine.launches.clear()
    physx.step(DT)
    early = [name for name, _ in machine.launches]
    physx.wait_all()
    return early, [name for name, _ in machine.launches[len(early) :]]


def test_a_step_waits_for_nothing_if_every_pair_has_room(emulated_gpu):
    physx = scattered_balls().simulate(WORLDS, device="gpu")
    bind(physx, "POSE").view()[:, :3] *= 0.01
    early, late = kernels_run_by_a_step(physx)
    assert (early, "ovphysx_broad_phase" in late) == ([], True)
    assert physx.world_status().get().tolist() == [0] * WORLDS


def test_on_a_full_device_a_step_waits_for_its_broad_phase_but_not_for_its_solver(emulated_gpu):
    machine.free_bytes = 1000
    early, late = kernels_run_by_a_step(scattered_balls().simulate(WORLDS, device="gpu"))
    assert ("ovphysx_broad_phase" in early, "ovphysx_solve" in early, "ovphysx_solve" in late) == (True, False, True)


def test_steps_stop_waiting_once_the_storage_has_grown_to_every_pair(emulated_gpu):
    physx = scattered_balls().simulate(WORLDS, device="gpu", contacts_per_world=1)
    bind(physx, "POSE").view()[:, :3] *= 0.01
    assert kernels_run_by_a_step(physx)[0] == []


def test_a_queued_step_raises_if_the_storage_cannot_grow(emulated_gpu, monkeypatch):
    physx = scattered_balls().simulate(WORLDS, device="gpu", contacts_per_world=1)
    bind(physx, "POSE").view()[BALLS : 2 * BALLS, :3] *= 0.01
    before = state(physx)

    def refuse(size):
        raise MemoryError("no more")

    with monkeypatch.context() as patch:
        patch.setattr(physx._launcher, "allocate", refuse)
        with pytest.raises(MemoryError, match="world 1 stood still"):
            physx.step(DT)
    assert physx.world_status().get().tolist() == [0, WorldStatus.OVERFLOW, 0]
    assert (state(physx) == before).reshape(WORLDS, -1).all(axis=1).tolist() == [False, True, False]


def test_a_wrong_bound_on_the_pairs_would_not_go_unnoticed(emulated_gpu, monkeypatch):
    monkeypatch.setattr(Layout, "most_pairs", lambda self: np.ones(WORLDS, np.int64))
    physx = scattered_balls().simulate(WORLDS, device="gpu")
    bind(physx, "POSE").view()[:BALLS, :3] *= 0.01
    with pytest.warns(PhysXWarning, match="world 0 missed a step"):
        physx.step_sync(DT)
