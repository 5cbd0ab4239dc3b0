"""Reported contact forces against statics and against the change of momentum."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.benchmarks.workloads import humanoid
from tests.robots import bind_robots
from tests.scenes import DT, ENV, G, Scene, bind, box, capsule, jumble, plane, read, sphere, terrain

SLEEPY = {"physxRigidBody:sleepThreshold": 5e-5}


def test_the_ground_carries_twelve_stacked_boxes_from_the_smallest_storage():
    scene = Scene()
    for level in range(12):
        scene.body(f"box_{level}", box(0.1), (0, 0, 0.1 + 0.2 * level))
    physx = scene.simulate(contacts_per_world=1)
    sensor = physx.create_contact_binding("/**/box_0", "/World/ground")
    physx.step_n_sync(240, DT)
    assert sensor.read_force_matrix()[0, 0] == pytest.approx([0, 0, 117.72], rel=1e-3)


def test_a_slope_holds_a_box_with_the_parts_of_its_weight():
    scene, tilt = Scene(ground=False), Rotation.from_euler("y", 20, degrees=True)
    scene.collider("/World/slope", plane(), rotation=tilt.as_quat())
    scene.body("box", box(0.1), tilt.apply([0, 0, 0.1]), tilt.as_quat())
    physx = scene.simulate()
    sensor = physx.create_contact_binding("/**/box", "/World/slope")
    physx.step_n_sync(120, DT)
    for normal in (sensor.read_net_forces()[0], sensor.read_force_matrix()[0, 0]):
        assert normal == pytest.approx(tilt.apply([0, 0, 9.218]), abs=2e-3)
    for friction in (sensor.read_net_friction_forces()[0], sensor.read_friction_force_matrix()[0, 0]):
        assert friction == pytest.approx(tilt.apply([-3.355, 0, 0]), abs=2e-3)


@pytest.mark.parametrize("asleep", [False, True])
@pytest.mark.parametrize("floor", [(plane(), 0), (box(1, 1, 0.5), -0.5), (terrain(1, 9), 0)])
def test_a_box_between_the_floor_and_another_feels_each(floor, asleep):
    scene, attributes = Scene(ground=False), SLEEPY if asleep else {}
    scene.collider("/World/floor", floor[0], (0, 0, floor[1]))
    scene.body("upper", box(0.08), (0, 0, 0.28), attributes=attributes)
    scene.body("lower", box(0.1), (0, 0, 0.1), mass=2, attributes=attributes)
    scene.body("restless", sphere(0.1), (0.7, 0, 0.1))
    physx = scene.simulate(2)
    sensor = physx.create_contact_binding("/**/lower", ["/World/floor", "/**/upper"], 2)
    physx.step_n_sync(240, DT)
    assert physx.is_sleeping(f"{ENV}/lower") == asleep
    assert sensor.read_force_matrix() == pytest.approx(np.array(2 * [[(0, 0, 29.43), (0, 0, -9.81)]]), abs=0.01)
    assert sensor.read_net_forces() == pytest.approx(np.array(2 * [(0, 0, 19.62)]), abs=0.01)


def test_a_launched_box_feels_exactly_nothing_in_flight():
    scene = Scene()
    scene.body("box", box(0.1), (0, 0, 0.1))
    physx = scene.simulate()
    sensor = physx.create_contact_binding("/**/box")
    physx.step_n_sync(60, DT)
    assert sensor.read_net_forces()[0, 2] == pytest.approx(G, rel=1e-3)
    bind(physx, "VELOCITY").write([[0.5, 0, 3, 0, 0, 0]])
    for _ in range(15):
        physx.step_n_sync(4, DT)
        assert not sensor.read_net_forces().any()
        assert not sensor.read_net_friction_forces().any()


def total_force(sensor):
    return sensor.read_net_forces().astype(float) + sensor.read_net_friction_forces()


@pytest.mark.parametrize("restitution", [0.0, 0.7])
def test_contact_forces_and_gravity_make_up_each_bodys_change_of_momentum(restitution):
    scene = jumble(12, restitution=restitution)
    scene.collider("/World/bumps", terrain(0.3, 6, lambda x, y: 0.02 + 0.02 * np.sin(20 * x)))
    physx = scene.simulate()
    sensor, velocity, greatest = physx.create_contact_binding("/**"), bind(physx, "VELOCITY"), 0
    for dt in np.random.default_rng(0).choice([DT, 2 * DT], 90):
        before = velocity.read()[:, :3]
        physx.step(dt)
        felt = total_force(sensor)
        assert (felt - (0, 0, G)) * dt == pytest.approx(velocity.read()[:, :3] - before, abs=2e-5)
        greatest = max(greatest, np.abs(felt).max())
    assert greatest > 10 * G


def test_the_forces_on_a_falling_robot_make_up_its_change_of_momentum():
    physx = humanoid().simulate()
    sensor, masses, greatest = physx.create_contact_binding("/**"), read(physx, "MASS").astype(float), 0
    velocity, weight = bind_robots(physx, "LINK_VELOCITY"), np.array([0, 0, G * masses.sum()])
    for _ in range(200):
        before = masses @ velocity.read()[0, :, :3]
        physx.step(DT)
        felt = total_force(sensor).sum(axis=0)
        assert (felt - weight) * DT == pytest.approx(masses @ velocity.read()[0, :, :3] - before, abs=2e-4)
        greatest = max(greatest, felt[2])
    assert greatest > 2 * weight[2]


def test_the_points_of_a_beam_share_its_load_as_levers_do():
    scene = Scene(ground=False)
    scene.collider("left", sphere(0.05), (-0.1, 0, -0.05))
    scene.collider("right", capsule(0.05, 0.3), (0.3, 0, -0.05), Rotation.from_euler("z", 90, degrees=True).as_quat())
    scene.body("beam", box(0.5, 0.1, 0.02), (0, 0, 0.02), mass=4)
    physx = scene.simulate()
    sensor = physx.create_contact_binding("/**/beam", ["/**/left", "/**/right"])
    physx.step_n_sync(240, DT)
    forces, positions, normals, gaps = (np.ones((5, width)) for width in (1, 3, 3, 1))
    counts, starts = np.zeros((2, 1, 2), np.uint32)
    sensor.read_contact_data(forces, positions, normals, gaps, counts, starts)
    assert (counts.tolist(), starts.tolist()) == ([[1, 2]], [[0, 1]])
    assert forces[:, 0] == pytest.approx([3 * G, G / 2, G / 2, 0, 0], rel=2e-3)
    assert np.abs(positions[:3]) == pytest.approx(np.array([(0.1, 0, 0), (0.3, 0.1, 0), (0.3, 0.1, 0)]), abs=1e-3)
    assert normals[:3] == pytest.approx(np.array(3 * [(0, 0, 1)]), abs=1e-3)
    assert gaps[:3].min() > -2e-4
    assert gaps[:3].max() <= 0


def test_friction_at_each_point_of_a_sliding_box_is_mu_times_its_load():
    scene = Scene(friction=0.3)
    scene.body("box", box(0.1), (0, 0, 0.1), velocity=(3, 0, 0))
    physx = scene.simulate()
    sensor, tables = physx.create_contact_binding("/**/box", "/World/ground"), np.zeros((2, 1, 1), np.int32)
    physx.step_n_sync(40, DT)
    (forces, gaps), (positions, normals, friction, points) = np.zeros((2, 4, 1)), np.zeros((4, 4, 3))
    sensor.read_contact_data(forces, positions, normals, gaps, *tables)
    sensor.read_friction_data(friction, points, *tables)
    assert friction == pytest.approx(forces * (-0.3, 0, 0), abs=1e-3)
    # It does not tip, so the forces have no moment about its centre.
    moment = np.cross(points - read(physx, "POSE")[0, :3], forces * normals + friction).sum(axis=0)
    assert moment == pytest.approx(np.zeros(3), abs=2e-3)
