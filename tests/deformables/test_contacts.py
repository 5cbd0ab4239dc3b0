"""Deformables against rigid shapes, against each other and against themselves."""

import numpy as np
import pytest
from pxr import UsdPhysics
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from tests import scenes
from tests.concave import meshes
from tests.concave import scenes as concave
from tests.deformables.scenes import attach, ball, bind_soft, block, crossings, heap, line, nodes, run, sheet, soft
from tests.scenes import ENV, G, Scene, box, read, sphere

SOLVERS = ["soft_step", "xpbd", "padmm"]
KINDS = {
    "grains": (heap((2, 2, 1), 0.012), 0.005),
    "rope": (line(np.linspace((-0.03, 0, 0.005), (0.03, 0, 0.005), 7)), 0.005),
    "cloth": (sheet(0.06, 5), 0.0005),
    "volume": ((block(0.04, 2)[0] + (0, 0, 0.02), block(0.04, 2)[1]), 0.0),
}  # each with the height of its lowest nodes


def load_on(physx, binding):
    return (binding.read_net_forces() + binding.read_net_friction_forces())[0]


def test_a_sphere_carries_the_cloth_that_is_draped_on_it():
    scene, shape = Scene(ground=False), sheet(1, 32)
    scene.body("ball", sphere(0.25), kinematic=True)
    soft(scene, "cloth", shape, (0, 0, 0.26), attributes={"physics:mass": 1.0})
    physx = scene.simulate()
    sensor = physx.create_contact_binding([f"{ENV}/ball"])
    run(physx, 4)
    assert np.mean([load_on(run(physx, 1 / 60), sensor)[2] for _ in range(30)]) == pytest.approx(-G, rel=0.005)
    points = nodes(physx)[0]
    assert np.linalg.norm(points, axis=1).min() > 0.25 and points[:, 2].min() < -0.1
    assert crossings(points, shape[1]) == 0


def test_no_edge_passes_through_a_face_of_a_cloth_that_is_folded_twice():
    scene, (points, triangles) = Scene(), sheet(0.4, 17)
    soft(
        scene, "cloth", (points, triangles), (0, 0, 0.001), attributes={"physics:mass": 0.1}, surfaceBendStiffness=1e-6
    )
    physx = scene.simulate()
    targets = bind_soft(physx, "SIM_KINEMATIC_TARGET")
    for axis, height in ((0, 0.01), (1, 0.03)):
        start, held = nodes(physx)[0], points[:, axis] > 0.199
        for angle in np.linspace(0, np.pi, 90):
            goal = start.copy()
            turned = (start[:, axis] + 1j * (start[:, 2] - height)) * np.exp(1j * angle) * (1 - 0.3 * np.sin(angle))
            goal[:, axis], goal[:, 2] = turned.real, turned.imag + height
            targets.write(np.c_[goal, ~held][None])
            run(physx, 1 / 60)
        assert crossings(nodes(physx)[0], triangles) == 0
        targets.write(np.c_[goal, np.ones(len(goal))][None])
        assert crossings(nodes(run(physx, 0.5))[0], triangles) == 0
    assert (np.ptp(nodes(physx)[0], axis=0) < (0.3, 0.3, 0.08)).all()


def test_a_cloth_that_falls_on_its_edge_crumples_without_crossing_itself():
    scene, shape = Scene(), sheet(0.4, 16)
    soft(scene, "cloth", shape, (0, 0, 0.3), (np.sin(0.75), 0, 0, np.cos(0.75)), surfaceBendStiffness=1e-6)
    physx = scene.simulate()
    assert [crossings(nodes(run(physx, 0.2))[0], shape[1]) for _ in range(5)] == 5 * [0]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("mass", [0.01, 0.5, 50])
def test_a_soft_ball_and_a_free_box_keep_their_momentum(solver, mass):
    scene = Scene((0, 0, 0), ground=False)
    soft(scene, "ball", ball(0.05, 4), velocity=(1, 0, 0), youngsModulus=1e5)
    scene.body("box", box(0.05), (0.15, 0.02, 0), mass=mass)
    physx = run(scene.simulate(solver=solver), 0.4)
    masses, velocity = nodes(physx, "NODAL_MASS")[0], read(physx, "VELOCITY")[0, :3]
    assert (masses @ nodes(physx, "VELOCITY")[0] + mass * velocity) / masses.sum() == pytest.approx([1, 0, 0], abs=1e-3)
    assert 0.5 < velocity[0] * (1 + mass / masses.sum()) < 2


FLOORS = {
    "box": box(0.2, 0.2, 0.1),
    "hull": scenes.box_hull(0.2, 0.2, 0.1),
    "mesh": scenes.box_mesh(0.2, 0.2, 0.1),
    "cylinder": scenes.cylinder(0.2, 0.1),
    "terrain": scenes.terrain(0.2, 7, lambda x, y: 0.1 + 0 * x),
}


@pytest.mark.parametrize("floor", FLOORS)
def test_every_kind_comes_to_rest_on_a_flat_shape(floor):
    scene = Scene(ground=False)
    scene.collider("floor", FLOORS[floor], (0, 0, -0.1))
    for number, (name, (shape, _)) in enumerate(KINDS.items()):
        soft(scene, name, shape, (0.08 * number - 0.12, 0.01, 0.05), youngsModulus=1e5)
    physx = run(scene.simulate(), 1.5)
    for name, (_, height) in KINDS.items():
        assert nodes(physx, pattern=f"{ENV}/{name}")[0, :, 2].min() == pytest.approx(height, abs=7e-4), name
    assert abs(nodes(physx, "VELOCITY")).max() < 5e-3


@pytest.mark.parametrize(
    "shape",
    [
        sphere(0.01),
        scenes.capsule(0.01, 0.02),
        scenes.cone(0.05, 0.01),
        scenes.ellipsoid(0.02, 0.015, 0.01),
        box(0.01),
        scenes.box_mesh(0.01, 0.01, 0.01),
    ],
    ids=["sphere", "capsule", "cone", "ellipsoid", "box", "mesh"],
)
def test_a_shape_between_the_nodes_holds_a_coarse_cloth(shape):
    scene, (points, triangles) = Scene(ground=False), sheet(0.3, 4)
    scene.collider("peg", shape, (0.02, 0.005, -0.01))
    rim = abs(points).max(axis=1) > 0.149
    soft(scene, "cloth", (points, triangles), (0, 0, 0.01), pins=rim, youngsModulus=1e5)
    physx = scene.simulate()
    for drop in np.linspace(0.01, -0.03, 30):
        bind_soft(physx, "SIM_KINEMATIC_TARGET").write(np.c_[points[:, :2], np.full(16, drop), ~rim][None])
        run(physx, 1 / 60)
    skin = 0.0034 * (shape[0] == "TriangleMesh")  # against triangles it is 3 % of its spacing thick
    [hit] = run(physx, 0.5).raycast((0.02, 0.005, 1), (0, 0, -1), 2)
    assert hit["collision"] == f"{ENV}/cloth" and hit["distance"] == pytest.approx(1 - skin, abs=3e-3)


@pytest.mark.parametrize("shape", [box, scenes.box_hull, scenes.box_mesh, scenes.ellipsoid], ids=lambda it: it.__name__)
def test_a_long_bar_leaves_alone_a_cloth_that_is_clear_of_its_end(shape):
    scene, half, (points, triangles) = Scene((0, 0, 0), ground=False), (0.04, 0.006, 0.002), sheet(0.04, 2)
    scene.collider("bar", shape(*half))
    soft(scene, "cloth", (points, triangles))
    physx, rng = scene.simulate(500), np.random.default_rng(0)
    places = points @ Rotation.random(500, rng).as_matrix() + rng.uniform(
        (0.025, -0.015, -0.015), (0.055, 0.015, 0.015), (500, 1, 3)
    )
    samples = places[:, :1] + np.indices((41, 41)).reshape(2, -1).T / 40 @ (places[:, 1:3] - places[:, :1])
    is_clear = np.linalg.norm(np.maximum(abs(samples) - half, 0), axis=2).min(axis=1) > 0.002
    bind_soft(physx, "POSITION").write(places)
    assert is_clear.sum() > 100 and abs(nodes(run(physx, 1 / 60), "VELOCITY")[is_clear]).max() < 1e-3


def test_a_moving_cup_holds_grains_and_feels_their_weight():
    scene = Scene()
    concave.body(scene, "cup", meshes.cup(), resolution=64, mass=0.1)
    soft(scene, "grains", heap((4, 4, 4), 0.011), (0, 0, 0.01))
    physx = scene.simulate()
    sensor = physx.create_contact_binding([f"{ENV}/cup"], [f"{ENV}/grains"])
    points = nodes(run(physx, 1.5))[0]
    assert np.hypot(*points.T[:2]).max() < 0.032 and points[:, 2].min() == pytest.approx(0.009, abs=5e-4)
    force = sensor.read_force_matrix() + sensor.read_friction_force_matrix()
    assert force[0, 0, 2] == pytest.approx(-G * nodes(physx, "NODAL_MASS").sum(), rel=0.03)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("slope", [0.45, 0.6])
def test_friction_holds_or_brakes_as_coulombs_law_says(kind, slope):
    normal = G / np.hypot(1, slope)
    scene = Scene((slope * normal, 0, -normal))
    soft(scene, "it", KINDS[kind][0], (0, 0, 0.001), youngsModulus=1e5)
    physx = scene.simulate()
    masses = nodes(physx, "NODAL_MASS")[0]
    before, after = (masses @ nodes(run(physx, 0.5), "VELOCITY")[0, :, 0] / masses.sum() for _ in range(2))
    assert after - before * (slope > 0.5) == pytest.approx(0.5 * normal * max(slope - 0.5, 0), abs=5e-3)


def test_a_grain_converges_to_its_braking_distance_as_the_step_shrinks():
    def error(dt):
        scene = Scene()
        soft(scene, "grain", (np.array([[0, 0, 0.005]]), np.zeros((1, 1), int)), velocity=(1, 0, 0))
        return abs(nodes(run(scene.simulate(), 0.25, dt))[0, 0, 0] - 1 / G)

    assert 1e-3 > error(1 / 1000) > 1.8 * error(1 / 2000) > 3.2 * error(1 / 4000)


def test_grains_settle_in_a_box_that_carries_them_and_do_not_overlap():
    scene = Scene(ground=False)
    scene.body("bin", None, kinematic=True)
    scene.collider("bin/floor", box(0.05, 0.05, 0.01), (0, 0, -0.01))
    for number, (x, y) in enumerate([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        scene.collider(
            f"bin/wall_{number}", box(0.05 - 0.04 * abs(x), 0.05 - 0.04 * abs(y), 0.2), (0.04 * x, 0.04 * y, 0.2)
        )
    soft(scene, "grains", heap((5, 5, 10), 0.011))
    physx = scene.simulate()
    sensor = physx.create_contact_binding([f"{ENV}/bin"])
    points = nodes(run(physx, 2))[0]
    assert KDTree(points).query(points, 2)[0][:, 1].min() > 0.0097
    assert np.median(np.linalg.norm(nodes(run(physx, 0.5))[0] - points, axis=1)) < 1e-4
    assert load_on(physx, sensor)[2] == pytest.approx(-250 * 1000 * np.pi / 6 * 0.01**3 * G, rel=0.02)


@pytest.mark.parametrize("lower", ["cloth", "volume"])
@pytest.mark.parametrize("upper", KINDS)
def test_one_deformable_carries_another(lower, upper):
    scene = Scene(ground=False)
    shape = sheet(0.15, 6) if lower == "cloth" else block((0.15, 0.15, 0.04), (3, 3, 1))
    pins = abs(shape[0]).max(axis=1) > 0.074 if lower == "cloth" else shape[0][:, 2] < 0
    soft(scene, "lower", shape, (0, 0, -shape[0][:, 2].max()), pins=pins)
    soft(scene, "upper", KINDS[upper][0], (0.003, 0.004, 0.02), youngsModulus=1e5)
    physx = run(scene.simulate(), 1)
    top = nodes(physx, pattern="/**/lower")[0, shape[0][:, 2] == shape[0][:, 2].max(), 2]
    assert nodes(physx, pattern="/**/upper")[0, :, 2].min() > top.min() > -0.02


def test_a_filtered_pair_falls_through():
    scene = Scene()
    table = scene.collider("table", box(0.1), (0, 0, 0.1))
    cloth = soft(scene, "cloth", sheet(0.1, 4), (0, 0, 0.25))
    UsdPhysics.FilteredPairsAPI.Apply(cloth).CreateFilteredPairsRel().AddTarget(table.GetPath())
    assert nodes(run(scene.simulate(), 0.5))[0, :, 2] == pytest.approx(0.0005, abs=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("half", [0.03, 0.06])
def test_a_box_comes_to_rest_on_a_soft_cube(solver, half):
    """The smaller has its rim between the nodes. The greater presses the cube evenly."""
    scene = Scene(friction=0.5 * (half < 0.05))
    soft(scene, "cube", block(0.1, 6), (0, 0, 0.05), youngsModulus=1e5, poissonsRatio=0)
    scene.body("box", box(half), (0, 0, 0.1 + half), mass=1)
    physx = run(scene.simulate(solver=solver), 1.5)
    assert abs(read(physx, "VELOCITY")).max() < 0.01
    assert half < 0.05 or 0.1 + half - read(physx, "POSE")[0, 2] == pytest.approx(1.5 * G * 0.1 / 1e3, rel=0.03)


def test_soft_contact_relaxation_leaves_a_share_of_a_landing_under_xpbd():
    def speed(relaxation):
        scene = Scene((0, 0, 0))
        soft(scene, "grain", (np.array([[0, 0, 0.005]]), np.zeros((1, 1), int)), velocity=(0, 0, -1e-4))
        physx = scene.simulate(solver="xpbd", iterations=1, solver_options={"softContactRelaxation": relaxation})
        return nodes(run(physx, 1e-4, 1e-4), "VELOCITY")[0, 0, 2]

    assert [speed(0.25), speed(1.0)] == pytest.approx([-0.75e-4, 0], abs=1e-5)


def test_a_rope_on_a_capstan_holds_by_eulers_formula():
    def slides(ratio):
        scene, turn = Scene(ground=False, friction=0.3), np.linspace(np.pi, 0, 17)[1:-1]
        scene.collider("post", scenes.cylinder(0.05, 0.1, "Y"))
        leg = np.c_[np.full(8, 0.055), np.zeros(8), np.linspace(0, -0.07, 8)]
        points = np.vstack([leg[::-1] * (-1, 1, 1), 0.055 * np.c_[np.cos(turn), 0 * turn, np.sin(turn)], leg])
        soft(scene, "rope", line(points), youngsModulus=1e7, curvesBendStiffness=0, dynamicFriction=0.3, density=300)
        for name, node, mass in (("light", 0, 0.1), ("heavy", -1, 0.1 * ratio)):
            scene.body(name, sphere(0.01), points[node] - (0, 0, 0.02), mass=mass)
            attach(scene, f"{name}_knot", "rope", [node % len(points)], name)
        return read(run(scene.simulate(), 0.5), "POSE", "/**/light")[0, 2] > -0.08

    limit = np.exp(0.3 * np.pi)
    assert not slides(0.85 * limit) and slides(1.15 * limit)


def test_a_conveyor_carries_a_soft_cube():
    scene = Scene(ground=False)
    belt = scene.body("belt", box(1, 0.2, 0.1), (0, 0, -0.1), kinematic=True)
    belt.AddAppliedSchema("PhysxSurfaceVelocityAPI")
    scenes.author(belt, {"physxSurfaceVelocity:surfaceVelocity": (0.3, 0, 0)})
    soft(scene, "cube", KINDS["volume"][0], youngsModulus=1e5)
    assert nodes(run(scene.simulate(), 0.5), "VELOCITY")[0].mean(axis=0) == pytest.approx([0.3, 0, 0], abs=5e-3)
