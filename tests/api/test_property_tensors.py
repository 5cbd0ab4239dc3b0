"""Masses, switches and surfaces, against closed forms."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from tests.api.helpers import QUARTER_TURN, assert_same_bits, both_routes, by_write, resting_box, space
from tests.scenes import DT, G, Scene, bind, box, plane, read, sphere, state, trajectory

MULTIPLY = {"physxMaterial:frictionCombineMode": "multiply", "physxMaterial:restitutionCombineMode": "multiply"}
AXES = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix()
INERTIA = AXES @ np.diag([0.2, 0.3, 0.4]) @ AXES.T


def on_neutral_ground(shape, height):
    """The body's own coefficients are the contact's."""
    scene = Scene(ground=False)
    scene.collider("/World/ground", plane(), material=scene.material(1, 1, 1, MULTIPLY))
    scene.body("body", shape, (0, 0, height))
    return scene


@both_routes
def test_a_mass_write_leaves_inertia_as_it_is(put):
    physx = space().simulate(2)
    inertia = read(physx, "INERTIA")
    put(bind(physx, "MASS"), [4, 0.5])
    assert read(physx, "INV_MASS").tolist() == [0.25, 2]
    assert_same_bits(read(physx, "INERTIA"), inertia)


def test_inertia_is_about_the_centre_of_mass_in_the_prims_axes():
    scene = Scene()
    scene.body("brick", None, (5, 0, 1), QUARTER_TURN, mass=3)
    scene.collider("brick/shape", box(0.1, 0.2, 0.3), (1, 0, 0))
    physx = scene.simulate()
    assert_allclose(read(physx, "INERTIA"), [np.diag([0.13, 0.10, 0.05]).ravel()], atol=1e-7)
    assert_allclose(read(physx, "COM_POSE")[:, :3], [[1, 0, 0]], atol=1e-7)


@both_routes
def test_a_torque_accelerates_by_the_inverse_of_the_written_inertia(put):
    physx, torque = space().simulate(), np.array([1.0, -2.0, 0.5])
    put(bind(physx, "POSE"), [0, 0, 0, *QUARTER_TURN])
    put(bind(physx, "INERTIA"), INERTIA.ravel())
    assert_allclose(read(physx, "INV_INERTIA").reshape(3, 3), np.linalg.inv(INERTIA), rtol=1e-5)
    axes = Rotation.from_quat(read(physx, "COM_POSE")[0, 3:]).as_matrix()
    principal = axes.T @ INERTIA @ axes
    assert_allclose(principal, np.diag(np.diag(principal)), atol=1e-6)
    put(bind(physx, "WRENCH"), [0, 0, 0, *torque, 0, 0, 0])
    physx.step(1e-3)
    turn = Rotation.from_quat(QUARTER_TURN).as_matrix()
    assert_allclose(read(physx, "VELOCITY")[0, 3:], 1e-3 * np.linalg.solve(turn @ INERTIA @ turn.T, torque), rtol=1e-5)


@both_routes
def test_a_body_spins_about_its_written_centre_of_mass_and_the_write_does_not_move_it(put):
    physx = space().simulate()
    before = state(physx)
    put(bind(physx, "COM_POSE"), [0.5, 0, 0, 0, 0, 0, 1])
    assert_same_bits(state(physx), before)
    put(bind(physx, "VELOCITY"), [0, 0, 0, 0, 0, np.pi])
    physx.step_n_sync(120, DT)
    assert_allclose(state(physx)[0, [0, 1, 2, 7, 8, 9]], [1, 0, 0, 0, 0, 0], atol=1e-5)


@both_routes
def test_turning_the_principal_axes_turns_the_inertia_written_before(put):
    physx = space().simulate()
    put(bind(physx, "INERTIA"), np.diag([1, 2, 2.5]).ravel())
    by_write(bind(physx, "COM_POSE"), [0, 0, 0, *QUARTER_TURN])
    assert_allclose(read(physx, "INERTIA"), [np.diag([2, 1, 2.5]).ravel()], atol=1e-6)


@both_routes
def test_a_body_without_gravity_floats_until_it_gets_it_back(put):
    scene = Scene(ground=False)
    scene.body("ball", sphere(0.1))
    physx = scene.simulate(2)
    put(bind(physx, "DISABLE_GRAVITY"), [1, 0])
    physx.step(0.1)
    put(bind(physx, "DISABLE_GRAVITY"), 0)
    physx.step(0.1)
    assert_allclose(read(physx, "VELOCITY")[:, 2], [-0.1 * G, -0.2 * G], rtol=1e-5)


@both_routes
def test_a_disabled_body_neither_moves_nor_collides_until_it_is_enabled(put):
    scene = Scene()
    scene.body("shelf", box(0.2, 0.2, 0.05), (0, 0, 1))
    scene.body("ball", sphere(0.1), (0, 0, 1.5))
    physx = scene.simulate()
    shelf, switch = state(physx)[0], bind(physx, "DISABLE_SIMULATION", "/shelf")
    put(switch, 1)
    put(bind(physx, "FORCE", "/shelf"), [100, 0, 0])
    physx.step_n_sync(120, DT)
    assert_same_bits(state(physx)[0], shelf)
    assert state(physx)[1, 2] == pytest.approx(0.1, abs=1e-3)
    put(switch, 0)
    physx.step(0.1)
    assert_allclose(read(physx, "VELOCITY")[0, :3], [0, 0, -0.1 * G], rtol=1e-5)


def test_any_value_but_zero_sets_a_switch():
    switch = bind(space().simulate(4), "DISABLE_GRAVITY")
    switch.write([0, 256, 0.25, -1])
    assert switch.read().tolist() == [0, 1, 1, 1]


@both_routes
def test_static_friction_holds_and_dynamic_friction_drags(put):
    physx = on_neutral_ground(box(0.2, 0.2, 0.02), 0.02).simulate(2)
    put(bind(physx, "SHAPE_FRICTION_AND_RESTITUTION"), [0.8, 0.3, 0])
    physx.step_n_sync(30, DT)
    force = bind(physx, "FORCE")
    for _ in range(60):
        put(force, [[0.7 * G, 0, 0], [0.9 * G, 0, 0]])
        physx.step(DT)
    assert_allclose(read(physx, "ACCELERATION")[:, 0], [0, 0.6 * G], atol=0.01)


@both_routes
def test_a_ball_rebounds_to_the_square_of_its_written_restitution(put):
    physx = on_neutral_ground(sphere(0.1), 1.1).simulate(2)
    put(bind(physx, "SHAPE_FRICTION_AND_RESTITUTION"), [[[0.5, 0.5, 0.5]], [[0.5, 0.5, 0.8]]])
    heights = trajectory(physx, 120)[60:, :, 2] - 0.1
    assert_allclose(heights.max(axis=0), [0.25, 0.64], rtol=0.02)


def test_each_shape_of_a_body_has_its_own_material():
    scene = on_neutral_ground(box(0.2, 0.2, 0.02), 0.02)
    scene.collider("body/top", box(0.01), (0, 0, 0.03))
    physx = scene.simulate(2)
    rough, smooth = [1, 1, 0], [0, 0, 0]
    bind(physx, "SHAPE_FRICTION_AND_RESTITUTION").write([[rough, smooth], [smooth, rough]])
    by_write(bind(physx, "VELOCITY"), [1, 0, 0, 0, 0, 0])
    physx.step_n_sync(60, DT)
    assert_allclose(read(physx, "VELOCITY")[:, 0], [0, 1], atol=1e-3)


@both_routes
def test_a_body_rests_at_its_rest_offset_whatever_its_contact_offset(put):
    physx = resting_box().simulate(3)
    put(bind(physx, "REST_OFFSET"), [[0.02], [-0.01], [0]])
    put(bind(physx, "CONTACT_OFFSET"), [[0.05], [0.005], [0.5]])
    physx.step_n_sync(120, DT)
    assert_allclose(read(physx, "POSE")[:, 2], [0.12, 0.09, 0.1], atol=3e-4)


def test_100_000_slabs_each_stop_by_their_own_friction_in_flat_memory():
    count, speed, rng = 100_000, 0.5, np.random.default_rng(0)
    physx = on_neutral_ground(box(0.1, 0.1, 0.01), 0.01).simulate(count)
    material, velocity, pose = (bind(physx, name) for name in ("SHAPE_FRICTION_AND_RESTITUTION", "VELOCITY", "POSE"))
    memory = []
    tracemalloc.start()
    try:
        for _ in range(2):
            physx.reset_worlds(np.ones(count, bool))
            friction = rng.uniform(0.1, 1, count)
            material.write(friction[:, None, None] * [1, 1, 0])
            by_write(velocity, [speed, 0, 0, 0, 0, 0])
            physx.step_n_sync(33, 1 / 60)
            assert_allclose(pose.read()[:, 0], speed**2 / (2 * friction * G), atol=1e-3)
            assert_allclose(velocity.read(), 0, atol=1e-2)
            memory.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert memory[1] - memory[0] < count, "less than a byte for each slab"
    assert_array_equal(physx.world_status(), 0)
