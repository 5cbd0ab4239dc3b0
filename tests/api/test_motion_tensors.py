"""Poses, velocities and forces, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.api.helpers import QUARTER_TURN, assert_same_bits, both_routes, placed_at, space
from tests.scenes import DT, G, Scene, bind, box, read, sphere, state

BALL_INERTIA = 0.4 * 0.1**2


def test_a_force_gives_each_mass_its_impulse_once():
    physx = space().simulate(3)
    bind(physx, "MASS").view()[:] = 1, 2, 4
    force = bind(physx, "FORCE").view()
    force[:, 0] = 10
    for _ in range(2):
        physx.step(0.01)
        assert_allclose(read(physx, "VELOCITY")[:, 0], [0.1, 0.05, 0.025], rtol=1e-6)
        assert_array_equal(force, 0)


@both_routes
def test_a_force_acts_in_the_first_of_several_steps(put):
    physx = space().simulate()
    put(bind(physx, "FORCE"), [0, 10, 0])
    physx.step_n_sync(5, 0.01)
    assert_allclose(read(physx, "VELOCITY"), [[0, 0.1, 0, 0, 0, 0]], rtol=1e-6)


@both_routes
def test_a_wrench_turns_by_its_torque_and_its_lever_in_the_world_frame(put):
    physx = space().simulate(2, placed_at([(64, 0, 0)]))
    put(bind(physx, "WRENCH"), [[0, 2, 0, 0, 0, 0.1, x + 0.125, 0, 0] for x in (0, 64)])
    put(bind(physx, "FORCE"), [0, 1, 0])
    for _ in range(2):
        physx.step(0.01)
        assert_allclose(read(physx, "VELOCITY"), [[0, 0.03, 0, 0, 0, 0.01 * 0.35 / BALL_INERTIA]] * 2, rtol=1e-5)


@both_routes
def test_a_written_velocity_moves_and_turns_in_the_world_frame(put):
    physx = space().simulate()
    put(bind(physx, "POSE"), [1, 2, 3, *QUARTER_TURN])
    put(bind(physx, "VELOCITY"), [1, 0, -2, np.pi / 2, 0, 0])
    physx.step_n_sync(120, DT)
    assert_allclose(read(physx, "POSE"), [[2, 2, 1, 0.5, -0.5, 0.5, 0.5]], atol=1e-5)


@both_routes
def test_a_teleport_keeps_the_velocity_and_pushes_nothing_on_its_way(put):
    physx = space("mover", "bystander").simulate()
    put(bind(physx, "VELOCITY", "/mover"), [0, 1, 0, 0, 0, 0])
    put(bind(physx, "POSE", "/mover"), [2, 0, 0, 0, 0, 0, 1])
    physx.step(0.25)
    assert_allclose(state(physx)[:, [0, 1, 7, 8]], [[2, 0.25, 0, 1], [1, 0, 0, 0]], atol=1e-6)


@both_routes
def test_a_written_quaternion_is_normalised(put):
    pose = bind(space().simulate(), "POSE")
    put(pose, [0, 0, 0, 0, 3, 0, 4])
    assert_allclose(pose.read()[0, 3:], [0, 0.6, 0, 0.8], rtol=1e-6)


@both_routes
def test_a_kinematic_pose_is_a_target_that_pushes_what_is_in_the_way(put):
    scene = space()
    scene.body("pusher", box(0.1), (-0.2, 0, 0), kinematic=True)
    physx = scene.simulate()
    target = bind(physx, "POSE", "/pusher")
    for step in range(1, 61):
        put(target, [-0.2 + step * DT, 0, 0, 0, 0, 0, 1])
        physx.step(DT)
    ball, pusher = state(physx)
    assert_allclose(pusher[[0, 7]], [0.3, 1], rtol=1e-4)
    assert_allclose(ball[[0, 7]], [0.5, 1], rtol=0.01)
    physx.step(DT)
    assert state(physx)[1, [0, 7]].tolist() == [pusher[0], 0]


def test_acceleration_is_the_last_change_of_velocity():
    scene = Scene()
    scene.body("falling", sphere(0.1), (0, 0, 10))
    scene.body("resting", box(0.1), (1, 0, 0.1))
    physx = scene.simulate()
    acceleration = bind(physx, "ACCELERATION").view()
    assert_array_equal(acceleration, 0)
    physx.step_n_sync(60, DT)
    bind(physx, "WRENCH", "/falling").write([[0, 0, 0, 0.01, 0, 0, 0, 0, 0]])
    physx.step(DT)
    assert_allclose(acceleration, [[0, 0, -G, 0.01 / BALL_INERTIA, 0, 0], [0] * 6], atol=1e-3)


def test_steps_of_varying_size_add_up_exactly():
    scene = Scene(ground=False)
    scene.body("ball", sphere(0.1))
    physx, sizes = scene.simulate(), np.random.default_rng(0).uniform(1e-4, 0.05, 40)
    for dt in sizes:
        physx.step(dt)
    assert_allclose(state(physx)[0, [2, 9]], [-G * sizes.sum() ** 2 / 2, -G * sizes.sum()], rtol=1e-5)


@both_routes
@pytest.mark.parametrize(
    "idle",
    [lambda physx: physx.step(0), lambda physx: physx.step_n_sync(0, DT), lambda physx: physx.warmup()],
    ids=["no time", "no steps", "warmup"],
)
def test_a_call_that_does_not_advance_loses_no_write(idle, put):
    physx = space().simulate()
    put(bind(physx, "VELOCITY"), [1, 0, 0, 0, 0, 0])
    put(bind(physx, "FORCE"), [0, 10, 0])
    idle(physx)
    physx.step(0.1)
    assert_allclose(state(physx)[0, [0, 7, 8]], [0.1, 1, 1], rtol=1e-5)


@both_routes
def test_a_slow_body_covers_its_distance_far_from_the_origin_even_if_its_pose_is_written_back(put):
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("ball", sphere(0.1), velocity=(1e-3, 0, 0))
    untouched, rewritten = (scene.simulate(3, placed_at([(0, 0, 0), (1000, 0, 0)])) for _ in range(2))
    untouched.step_n_sync(2400, 1 / 240)
    pose = bind(rewritten, "POSE")
    for _ in range(2400):
        put(pose, pose.read())
        rewritten.step(1 / 240)
    assert_same_bits(state(rewritten), state(untouched))
    near, far = pose.read()[1:, 0]
    assert near == pytest.approx(0.01, rel=1e-6)
    assert far == np.float32(1000.01)


@both_routes
def test_writing_one_component_does_not_round_the_others(put):
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("ball", sphere(0.1), velocity=(1e-3, 0, 0))
    physx = scene.simulate(2, placed_at([(10_000, 0, 0)]))
    pose = bind(physx, "POSE")
    for step in range(1200):
        values = pose.read()
        values[:, 2] = step
        put(pose, values)
        physx.step(DT)
    assert pose.read()[1, 0] == np.float32(10_000.01)
