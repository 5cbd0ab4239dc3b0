"""What each of XPBD's options does."""

import numpy as np
import pytest

from tests.robots import Rig, X, Y
from tests.scenes import DT, G, Scene, bind, box, read, sphere, state, trajectory

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
WEIGHTLESS = {"gravity": (0, 0, 0)}
SUBSTEP = 1 / 1920
both_kinds = pytest.mark.parametrize("articulated", [True, False], ids=["articulation", "free_body"])


def run(scene, iterations=None, **options):
    return scene.simulate(solver="xpbd", iterations=iterations, solver_options=options)


def welded(articulated, position=(0, 0, 0), **settings):
    """1 kg that a fixed joint at the origin holds. Damping lets it come to rest."""
    rig = Rig(articulated, **settings)
    damping = {"physxRigidBody:linearDamping": 20.0, "physxRigidBody:angularDamping": 20.0}
    body = rig.link("body", position, inertia=0.1, attributes=damping)
    rig.joint("Fixed", "joint", rig.base() if articulated else None, body, (0, 0, 0))
    return rig


@both_kinds
@pytest.mark.parametrize(("dt", "iterations"), [(1 / 30, 2), (1 / 240, 1), (1 / 2000, 2), (1 / 120, 20)])
def test_a_compliant_joint_opens_by_its_load_at_any_step(articulated, dt, iterations):
    physx = run(welded(articulated), iterations, jointLinearCompliance=0.001)
    physx.step_n_sync(round(1.5 / dt), dt)
    assert state(physx, "/**/body")[0, 2] == pytest.approx(-0.00981, rel=1e-3)


@both_kinds
def test_angular_compliance_is_in_degrees_for_each_unit_of_torque(articulated):
    physx = run(welded(articulated, 0.5 * X), jointAngularCompliance=0.2)
    physx.step_n_sync(240, DT)
    x, _, z = state(physx, "/**/body")[0, :3]
    assert np.degrees(np.arctan2(-z, x)) == pytest.approx(0.2 * G * x, rel=1e-3)


@pytest.mark.parametrize("iterations", [1, 3])
@pytest.mark.parametrize("relaxation", [0.0, 0.25, 1.0])
@pytest.mark.parametrize(("option", "column"), [("jointLinearRelaxation", 0), ("jointAngularRelaxation", 3)])
def test_each_iteration_closes_the_relaxations_share_of_a_gap(option, column, relaxation, iterations):
    physx, pose = run(welded(False, **WEIGHTLESS), iterations, **{option: relaxation}), np.eye(7)[6]
    pose[column] = 1e-3
    bind(physx, "POSE", "/**/body").write([pose])
    physx.step_sync(SUBSTEP)
    assert state(physx, "/**/body")[0, column] == pytest.approx(1e-3 * (1 - relaxation) ** iterations, abs=1e-7)


@pytest.mark.parametrize("iterations", [1, 3])
@pytest.mark.parametrize("relaxation", [0.25, 0.8, 1.0])
def test_each_iteration_takes_the_relaxations_share_of_a_contacts_approach(relaxation, iterations):
    scene = Scene(**WEIGHTLESS)
    scene.body("ball", sphere(0.125), (0, 0, 0.125), velocity=(0, 0, -0.1))
    physx = run(scene, iterations, rigidContactRelaxation=relaxation)
    physx.step_sync(SUBSTEP)
    assert state(physx)[0, 9] == pytest.approx(-0.1 * (1 - relaxation) ** iterations, abs=1e-6)


@pytest.mark.parametrize(("weighting", "speed"), [(True, 0.0), (False, 0.2)])
def test_weighting_keeps_three_contacts_from_each_stopping_the_same_body(weighting, speed):
    scene = Scene(ground=False, **WEIGHTLESS)
    for index in range(3):
        scene.collider(f"/World/floor_{index}", box(1 + index, 1, 1), (0, 0, -1))
    scene.body("ball", sphere(0.125), (0, 0, 0.125), velocity=(0, 0, -0.1))
    physx = run(scene, 1, rigidContactRelaxation=1.0, rigidContactConWeighting=weighting)
    physx.step_sync(SUBSTEP)
    assert state(physx)[0, 9] == pytest.approx(speed, abs=1e-6)


def test_angular_damping_slows_spin_alone():
    scene = Scene(ground=False, **WEIGHTLESS)
    scene.body("ball", sphere(0.1), velocity=X, spin=3 * Y)
    physx = run(scene, angularDamping=2.0)
    physx.step_n_sync(120, DT)
    assert read(physx, "VELOCITY")[0] == pytest.approx([1, 0, 0, 0, 3 * (1 - 2 * SUBSTEP) ** 1920, 0], rel=1e-4)


@pytest.mark.parametrize(("options", "height"), [({}, 0.0), ({"restitutionEnabled": True}, 0.25)])
def test_a_ball_rebounds_only_with_restitution_enabled(options, height):
    scene = Scene(restitution=0.5)
    scene.body("ball", sphere(0.05), (0, 0, 1.05))
    physx = run(scene, **options)
    physx.step_n_sync(56, DT)
    assert trajectory(physx, 50)[:, 0, 2].max() - 0.05 == pytest.approx(height, abs=3e-3)


def test_a_tower_of_twenty_stands_at_the_defaults():
    scene = Scene()
    for level in range(20):
        scene.body(f"box_{level}", box(0.1), (0.002 * (level % 3), 0, 0.1 + 0.2 * level))
    physx = run(scene)
    start = read(physx, "POSE")[:, :3]
    physx.step_n_sync(600, DT)
    assert read(physx, "POSE")[:, :3] == pytest.approx(start, abs=5e-3)
