"""Bodies that move or turn far in one step, with no CCD asked for."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.robots import Rig, X, Z, get, put
from tests.scenes import G, Scene, bind, box, box_mesh, capsule, cylinder, read, sphere, state, terrain, trajectory

DT = 1 / 60


def place(physx, columns, values, pattern="/**"):
    poses = bind(physx, "POSE", pattern)
    rows = poses.read()
    rows[:, columns] = values
    poses.write(rows)


def energies(path, moments):
    """Of bodies of unit mass, from their trajectory."""
    spin = Rotation.from_quat(path[..., 3:7].reshape(-1, 4)).inv().apply(path[..., 10:].reshape(-1, 3))
    turning = (spin**2 @ moments).reshape(path.shape[:-1])
    return 0.5 * ((path[..., 7:10] ** 2).sum(axis=-1) + turning) + G * path[..., 2]


@pytest.mark.parametrize("speed", [15, 30, 120])
@pytest.mark.parametrize("wall", ["box", "mesh", "heavy body"])
def test_a_tennis_ball_bounces_off_a_thin_wall(wall, speed):
    scene = Scene(ground=False, gravity=(0, 0, 0), restitution=0.5)
    scene.body("ball", sphere(0.033), mass=0.057, velocity=(speed, 0, 0))
    if wall == "heavy body":
        scene.body("wall", box(0.025, 2, 2), (3, 0, 0), mass=1e4)
    else:
        scene.collider("/World/wall", box(0.025, 2, 2) if wall == "box" else box_mesh(0.001, 2, 2), (3, 0, 0))
    physx = scene.simulate(64)
    place(physx, 0, np.linspace(0, 2, 64), "/**/ball")
    physx.step_n_sync(20, DT)
    np.testing.assert_allclose(read(physx, "VELOCITY", "/**/ball")[:, 0], -0.5 * speed, rtol=1e-3)


def test_a_ball_that_ricochets_several_times_a_step_stays_in_its_box():
    scene = Scene(ground=False, gravity=(0, 0, 0), restitution=1.0, friction=0.0)
    scene.collider("/World/room", box_mesh(0.15, 0.2, 0.25))
    scene.body("ball", sphere(0.02), velocity=(40, 23, 11))
    path = trajectory(scene.simulate(), 120, DT)[:, 0]
    assert (np.abs(path[:, :3]) < [0.15, 0.2, 0.25]).all()


@pytest.mark.parametrize("shelf", [box(3, 3, 0.002), terrain(3, 3)], ids=["box", "mesh"])
def test_a_ruler_does_not_fall_through_a_thin_shelf(shelf):
    scene, rng = Scene(ground=False), np.random.default_rng(0)
    scene.collider("/World/shelf", shelf)
    scene.body("ruler", box(0.15, 0.015, 0.001), mass=0.02)
    physx = scene.simulate(256)
    place(physx, slice(2, 7), np.c_[rng.uniform(1, 1.1, 256), Rotation.random(256, rng=rng).as_quat()])
    physx.step_n_sync(90, DT)
    assert read(physx, "POSE")[:, 2].min() > 0


@pytest.mark.parametrize("articulated", [False, True])
@pytest.mark.parametrize("rate", [20, 40])
def test_a_hinged_bat_hits_the_ball_in_its_arc(articulated, rate):
    rig, angles = Rig(articulated, gravity=(0, 0, 0)), np.linspace(1, 2.5, 32)
    motion = {} if articulated else {"spin": (0, 0, rate), "velocity": (0, 0.4 * rate, 0)}
    rig.joint("Revolute", "grip", None, rig.link("bat", (0.4, 0, 0), capsule(0.02, 0.38), **motion), (0, 0, 0), Z)
    rig.body("ball", sphere(0.03), (0, 0.7, 0), mass=0.05)
    physx = rig.simulate(32)
    place(physx, slice(2), 0.7 * np.c_[np.cos(angles), np.sin(angles)], "/**/ball")
    if articulated:
        put(physx, "DOF_VELOCITY", rate)
    physx.step_n_sync(round(4 / rate / DT), DT)
    speeds = np.linalg.norm(read(physx, "VELOCITY", "/**/ball")[:, :3], axis=1)
    np.testing.assert_allclose(speeds, 0.7 * rate, rtol=0.15)  # a plastic hit by a bat of about nine times its mass


def test_a_link_bounces_between_walls_at_its_speed():
    rig = Rig(gravity=(0, 0, 0), restitution=1.0)
    rig.joint("Prismatic", "rail", rig.base((0, 0, 1)), rig.link("puck", (0, 0, 0), sphere(0.05)), (0, 0, 0), X)
    for side in (-1, 1):
        rig.collider(f"/World/wall_{side + 1}", box(0.02, 1, 1), (side, 0, 0))
    physx = rig.simulate()
    put(physx, "DOF_VELOCITY", 50)
    physx.step_n_sync(120, DT)
    assert abs(get(physx, "DOF_POSITION")[0]) < 0.93
    assert abs(get(physx, "DOF_VELOCITY")[0]) == pytest.approx(50, rel=2e-3)


@pytest.mark.parametrize("dt", [DT, DT / 2])
@pytest.mark.parametrize(("floor", "level"), [(None, 0), (box(30, 30, 0.5), -0.5)], ids=["plane", "box"])
@pytest.mark.parametrize(("radius", "speed"), [(0.1, 1.5), (0.04, 1.0), (0.3, 3.0)])
def test_a_leaning_disc_rolls_on_upright(radius, speed, floor, level, dt):
    """Without losses it would nod between 15 and 19 degrees for ever."""
    scene, lean, half = Scene(friction=0.8, ground=not floor), np.radians(15), 0.05 * radius
    if floor:
        scene.collider("/World/floor", floor, (0, 0, level))
    turn, height = Rotation.from_euler("x", lean), radius * np.cos(lean) + half * np.sin(lean)
    motion = {"velocity": (speed, 0, 0), "spin": turn.apply([0, speed / radius, 0])}
    scene.body("disc", cylinder(radius, half, "Y"), (0, 0, height), turn.as_quat(), **motion)
    path = trajectory(scene.simulate(), round(10 / dt), dt)[:, 0]
    assert np.abs(Rotation.from_quat(path[:, 3:7]).apply([0, 1, 0])[:, 2]).max() < np.sin(np.radians(20))
    energy = energies(path, radius**2 / 4 * np.array([1, 2, 1]) + half**2 / 3 * np.array([1, 0, 1]))
    np.testing.assert_allclose(energy, energy[0], rtol=0.03)


@pytest.mark.parametrize(("restitution", "friction", "rate"), [(0.8, 0.5, 60), (0.8, 0.0, 60), (1.0, 0.5, 30)])
@pytest.mark.parametrize("shape", [capsule(0.01, 0.15), box(0.15, 0.01, 0.01)], ids=["round", "square"])
def test_a_spinning_rod_gains_no_energy_in_a_bounce(shape, restitution, friction, rate):
    scene, moments = Scene(restitution=restitution, friction=friction), (1e-4, 0.008, 0.008)
    scene.body("rod", shape, (0, 0, 0.5), spin=(0, rate, 0), attributes={"physics:diagonalInertia": moments})
    physx = scene.simulate(32)
    place(physx, 2, np.linspace(0.5, 1, 32))
    energy = energies(trajectory(physx, 120, DT), np.array(moments))
    assert (np.diff(energy, axis=0) / energy[0]).max() < 2e-3


@pytest.mark.parametrize(("rate", "dt"), [(15, DT), (5, DT), (15, DT / 4)])
@pytest.mark.parametrize("has_floor", [False, True])
def test_a_cube_stays_against_the_wall_of_a_fast_turntable(has_floor, rate, dt):
    """The wall puts the turntable's centre of mass off its axis."""
    scene = Scene(ground=False, gravity=(0, 0, -G * has_floor))
    scene.body("table", box(0.5, 0.5, 0.02) if has_floor else None, (0, 0, -0.02), kinematic=True)
    scene.collider("table/wall", box(0.02, 0.3, 0.1), (0.35, 0, 0.1))
    scene.body("cube", box(0.03), (0.3, 0, 0.03), velocity=(0, 0.3 * rate, 0), spin=(0, 0, rate))
    physx = scene.simulate()
    table = bind(physx, "POSE", "/**/table")
    for step in range(1, round(3 / dt)):
        turn = Rotation.from_euler("z", rate * dt * step)
        table.write(np.array([[0, 0, -0.02, *turn.as_quat()]]))
        physx.step(dt)
    assert turn.inv().apply(state(physx, "/**/cube")[0, :3]) == pytest.approx([0.3, 0, 0.03], abs=5e-3)


@pytest.mark.parametrize(("articulated", "rate"), [(False, 15), (False, 8), (True, 5)])
def test_a_cube_stays_against_the_wall_of_a_turntable_that_a_motor_drives(articulated, rate):
    rig = Rig(articulated)
    spin = (0, 0, 0 if articulated else rate)
    table = rig.link("table", (0, 0, -0.02), cylinder(0.4, 0.02), inertia=(5, 5, 8), mass=100, spin=spin)
    rig.collider("robot/table/wall", box(0.01, 0.15, 0.1), (0.335, 0, 0.12))
    rig.joint("Revolute", "motor", None, table, np.zeros(3), Z, damping=1e5, speed=float(rate))
    rig.body("cube", box(0.025), (0.3, 0, 0.025), velocity=(0, 0.3 * rate, 0), spin=(0, 0, rate))
    physx = rig.simulate()
    if articulated:
        put(physx, "DOF_VELOCITY", rate)
    physx.step_n_sync(60, DT)
    turn = Rotation.from_quat(read(physx, "POSE", "/**/table")[0, 3:])
    assert turn.inv().apply(read(physx, "POSE", "/**/cube")[0, :3]) == pytest.approx([0.3, 0, 0.025], abs=5e-3)
