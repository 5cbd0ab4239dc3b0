"""Compliant contact, rolling and torsional friction, offsets and thresholds."""

import numpy as np
import pytest

from tests.scenes import DT, G, Scene, author, box, plane, sphere, trajectory


def springy(scene, stiffness, damping=0.0, **more):
    values = {"compliantContactStiffness": stiffness, "compliantContactDamping": damping} | more
    return scene.material(attributes={f"physxMaterial:{name}": value for name, value in values.items()})


@pytest.mark.parametrize(("shape", "points"), [(sphere(0.1), 1), (box(0.1), 4)], ids=["ball", "box"])
@pytest.mark.parametrize("stiffness", [2e3, 1e5])
def test_each_point_of_a_compliant_contact_sags_by_its_force_over_the_stiffness(stiffness, shape, points):
    scene = Scene()
    scene.body("body", shape, (0, 0, 0.1), mass=3, material=springy(scene, stiffness, 100.0))
    assert 0.1 - trajectory(scene.simulate(), 240)[-1, 0, 2] == pytest.approx(3 * G / (points * stiffness), rel=5e-3)


@pytest.mark.parametrize("mass", [0.01, 100.0])
def test_an_acceleration_spring_sags_alike_under_any_mass(mass):
    scene = Scene()
    scene.body(
        "ball",
        sphere(0.1),
        (0, 0, 0.1),
        mass=mass,
        material=springy(scene, 1e3, 40.0, compliantContactAccelerationSpring=True),
    )
    assert 0.1 - trajectory(scene.simulate(), 240)[-1, 0, 2] == pytest.approx(G / 1e3, rel=5e-3)


def test_a_compliant_contact_is_a_damped_oscillator():
    scene = Scene()
    scene.body("ball", sphere(0.2), (0, 0, 0.2), material=springy(scene, 400.0, 4.0))
    depth, time = 0.2 - trajectory(scene.simulate(), 120)[:, 0, 2], DT * np.arange(1, 121)
    frequency = np.sqrt(400 - 2**2)
    exact = G / 400 * (1 - np.exp(-2 * time) * (np.cos(frequency * time) + 2 / frequency * np.sin(frequency * time)))
    assert depth == pytest.approx(exact, abs=0.04 * G / 400)


@pytest.mark.parametrize(("mode", "stiffness"), [("average", 2e3), ("min", 1e3), ("max", 3e3)])
def test_two_compliant_materials_combine_by_the_restitution_mode(mode, stiffness):
    scene = Scene(ground=False)
    scene.collider("/World/ground", plane(), material=springy(scene, 1e3, 50.0, restitutionCombineMode=mode))
    scene.body("ball", sphere(0.1), (0, 0, 0.1), material=springy(scene, 3e3, 50.0))
    assert 0.1 - trajectory(scene.simulate(), 240)[-1, 0, 2] == pytest.approx(G / stiffness, rel=5e-3)


def resisting(gravity=(0, 0, -G), **coefficients):
    scene = Scene(gravity=gravity, ground=False)
    scene.default_material = scene.material(attributes={f"newton:{k}Friction": v for k, v in coefficients.items()})
    scene.collider("/World/ground", plane())
    return scene


def test_rolling_friction_brakes_a_ball_evenly_until_it_stops():
    scene = resisting(rolling=0.005)
    scene.body("ball", sphere(0.1), (0, 0, 0.1), velocity=(0.6, 0.8, 0), spin=(-8, 6, 0))
    path, braking = trajectory(scene.simulate(), 480)[:, 0], 0.005 * G / (1.4 * 0.1)
    assert path[119, 7:9] == pytest.approx((1 - braking) * np.array([0.6, 0.8]), rel=5e-3)
    assert np.abs(path[-1, 7:]).max() < 1e-4


@pytest.mark.parametrize(("tangent", "rolls"), [(0.045, False), (0.055, True)])
def test_rolling_friction_holds_a_ball_on_a_gentle_slope(tangent, rolls):
    scene = resisting((G * tangent, 0, -G), rolling=0.005)
    scene.body("ball", sphere(0.1), (0, 0, 0.1))
    speed = trajectory(scene.simulate(), 240)[-1, 0, 7]
    assert speed == pytest.approx(rolls * 2 * G * (tangent - 0.05) / 1.4, rel=0.03, abs=1e-4)


@pytest.mark.parametrize("length", [0.0, 0.002])
def test_torsional_friction_brakes_a_spinning_ball(length):
    scene = resisting(torsional=length)
    scene.body("ball", sphere(0.1), (0, 0, 0.1), spin=(0, 0, 10))
    assert trajectory(scene.simulate(), 120)[-1, 0, 12] == pytest.approx(10 - length * G / 0.004, rel=5e-3)


def test_contact_margins_add_up():
    scene = Scene(ground=False)
    scene.collider("/World/ground", plane(), attributes={"newton:contactMargin": 0.01})
    scene.body("ball", None, (0, 0, 0.3))
    scene.collider("ball/shape", sphere(0.1), attributes={"newton:contactMargin": 0.02, "newton:contactGap": 0.01})
    assert trajectory(scene.simulate(), 120)[-1, 0, 2] == pytest.approx(0.13, abs=2e-4)


@pytest.mark.parametrize(("speed", "leaving"), [(0.9, 0.0), (1.1, 0.55)])
def test_an_impact_below_the_bounce_threshold_does_not_bounce(speed, leaving):
    scene = Scene(gravity=(0, 0, 0), restitution=0.5)
    author(scene.physics, {"physxScene:bounceThreshold": 1.0})
    scene.body("ball", sphere(0.1), (0, 0, 0.2), velocity=(0, 0, -speed))
    assert trajectory(scene.simulate(), 30)[-1, 0, 9] == pytest.approx(leaving, abs=1e-4)


def test_an_overlap_is_undone_no_faster_than_the_body_allows():
    scene = Scene(gravity=(0, 0, 0))
    scene.body("box", box(0.5), attributes={"physxRigidBody:maxDepenetrationVelocity": 0.2})
    assert trajectory(scene.simulate(), 120)[-1, 0, 2] == pytest.approx(0.2, rel=0.01)


@pytest.mark.parametrize("stiffness", [1e4, 1e5])
def test_an_undamped_spring_returns_a_dropped_ball(stiffness):
    scene = Scene()
    scene.body("ball", sphere(0.1), (0, 0, 1.1), material=springy(scene, stiffness))
    assert trajectory(scene.simulate(), 140)[70:, 0, 2].max() - 0.1 == pytest.approx(1, abs=0.03)
