"""Bodies that touch nothing."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from ovphysx import PhysXWarning
from tests.scenes import DT, G, Scene, box, read, sphere, state, trajectory

BRICK = np.array([0.05, 0.1, 0.2])
BRICK_MOMENTS = (np.square(BRICK).sum() - np.square(BRICK)) / 3


def in_space(shape=sphere(0.1), **body):  # noqa: B008
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("body", shape, **body)
    return scene.simulate()


def test_a_throw_is_a_parabola_whatever_the_step_sizes():
    scene = Scene(ground=False)
    scene.body("ball", sphere(0.1), velocity=(1, 2, 3))
    physx, steps = scene.simulate(), np.random.default_rng(0).uniform(0.001, 0.03, 100)
    for dt in steps:
        physx.step(dt)
    time = steps.sum()
    assert state(physx)[0, :3] == pytest.approx([time, 2 * time, 3 * time - G * time**2 / 2], abs=1e-4)
    assert read(physx, "ACCELERATION")[0] == pytest.approx([0, 0, -G, 0, 0, 0], abs=2e-3)


@pytest.mark.parametrize("speed", [0.01, 3.0, 90.0])
def test_a_steady_spin_turns_by_its_speed_times_the_time(speed):
    axis = np.array([2, -1, 2]) / 3
    turn = Rotation.from_quat(trajectory(in_space(spin=speed * axis), 120)[-1, 0, 3:7])
    assert (turn * Rotation.from_rotvec(-speed * axis)).magnitude() < 1e-5 * (1 + speed)


def test_a_tumbling_brick_follows_eulers_equations():
    spin = np.array([0.3, 5.0, 0.3])
    end = trajectory(in_space(box(*BRICK), spin=spin), 360)[-1, 0]
    exact = solve_ivp(lambda _, w: np.cross(BRICK_MOMENTS * w, w) / BRICK_MOMENTS, (0, 3), spin, rtol=1e-10, atol=1e-10)
    assert Rotation.from_quat(end[3:7]).inv().apply(end[10:]) == pytest.approx(exact.y[:, -1], abs=2e-3)


@pytest.mark.parametrize("spin", [(0.3, 5, 0.3), (30, 40, 30)])
def test_tumbling_keeps_energy_and_angular_momentum(spin):
    path = trajectory(in_space(box(*BRICK), spin=spin), 1200)[:, 0]
    turn = Rotation.from_quat(path[:, 3:7])
    local = turn.inv().apply(path[:, 10:])
    momentum = BRICK_MOMENTS * spin
    assert np.abs(turn.apply(BRICK_MOMENTS * local) - momentum).max() < 5e-3 * np.linalg.norm(momentum)
    assert (BRICK_MOMENTS * local**2).sum(axis=1) == pytest.approx(momentum @ spin, rel=5e-3)


def test_without_gyroscopic_forces_the_spin_never_changes():
    physx = in_space(box(*BRICK), spin=(1, 5, 1), attributes={"physxRigidBody:enableGyroscopicForces": False})
    assert trajectory(physx, 120)[-1, 0, 10:] == pytest.approx([1, 5, 1], rel=1e-6)


def test_a_body_turns_about_its_centre_of_mass():
    center = (0.3, 0.0, 0.1)
    path = trajectory(in_space(spin=(0, 1, 4), attributes={"physics:centerOfMass": center}), 120)[:, 0]
    assert np.abs(path[:, :3] + Rotation.from_quat(path[:, 3:7]).apply(center) - center).max() < 1e-5


def test_damping_is_exponential():
    damping = {"physxRigidBody:linearDamping": 0.7, "physxRigidBody:angularDamping": 2.0}
    end = trajectory(in_space(velocity=(2, 0, 0), spin=(0, 0, 3), attributes=damping), 120)[-1, 0]
    assert end[[0, 7, 12]] == pytest.approx([2 * (1 - np.exp(-0.7)) / 0.7, 2 * np.exp(-0.7), 3 * np.exp(-2)], rel=1e-4)


def test_speed_limits_hold_within_a_step():
    limits = {"physxRigidBody:maxLinearVelocity": 2.0, "physxRigidBody:maxAngularVelocity": 90.0}
    end = trajectory(in_space(velocity=(30, 40, 0), spin=(0, 0, 50), attributes=limits), 1)[-1, 0]
    assert end[7:] == pytest.approx([1.2, 1.6, 0, 0, 0, np.pi / 2], rel=1e-6)
    assert end[:3] == pytest.approx([1.2 * DT, 1.6 * DT, 0], rel=1e-5)


def test_a_slow_body_far_from_the_origin_keeps_its_speed():
    physx = in_space(position=(500, 0, 0), velocity=(0.001, 0, 0))
    physx.step_n_sync(2400, 1 / 240)
    assert state(physx)[0, 0] == pytest.approx(500.01, abs=float(np.spacing(np.float32(500))))


def test_a_body_whose_inertia_had_to_be_corrected_keeps_its_angular_momentum():
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("top", None, spin=(3, 4, 5), attributes={"physics:diagonalInertia": (0.01, 0.02, 0.04)})
    with pytest.warns(PhysXWarning, match="impossible inertia"):
        physx = scene.simulate()
    inertia, path = read(physx, "INERTIA").reshape(3, 3), trajectory(physx, 300, 1 / 60)[:, 0]
    turn = Rotation.from_quat(path[:, 3:7])
    momentum = turn.apply(turn.inv().apply(path[:, 10:]) @ inertia)
    np.testing.assert_allclose(momentum, np.tile(inertia @ (3, 4, 5), (300, 1)), atol=1e-4)
