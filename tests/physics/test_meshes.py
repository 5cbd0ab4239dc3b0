"""Triangle meshes."""

import numpy as np
import pytest
from pxr import UsdGeom, UsdShade
from scipy.spatial.transform import Rotation

from tests.scenes import (
    DT,
    G,
    Scene,
    bind,
    box,
    box_hull,
    box_mesh,
    capsule,
    cylinder,
    jumble,
    mesh,
    read,
    sphere,
    state,
    terrain,
    trajectory,
)

SHAPES = {
    "box": box(0.05),
    "ball": sphere(0.05),
    "capsule": capsule(0.05, 0.1),
    "hull": box_hull(0.05, 0.05, 0.05),
    "cylinder": cylinder(0.05, 0.05),
}


@pytest.mark.parametrize("cells", [7, 200], ids=["coarse", "fine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_frictionless_shape_feels_no_inner_edge(shape, cells):
    scene = Scene(ground=False, friction=0.0)
    scene.collider("/World/floor", terrain(2.5, cells))
    scene.body("body", SHAPES[shape], (-1, -0.7, 0.05), velocity=(0.8, 0.6, 0))
    path = trajectory(scene.simulate(), 360)[:, 0]
    assert np.abs(path[:, 7:9] - (0.8, 0.6)).max() < 1e-3
    assert np.abs(path[10:, 9]).max() < 1e-3
    assert path[:, 2] == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_mesh_bounces_from_both_sides(shape, side):
    scene = Scene(gravity=(0, 0, -G * side), ground=False, restitution=0.6)
    scene.collider("/World/floor", terrain(1, 30))
    scene.body("body", SHAPES[shape], (0.01, 0.02, 1.05 * side))
    path = trajectory(scene.simulate(), 110)[:, 0]
    assert (side * path[60:, 2]).max() - 0.05 == pytest.approx(0.36, rel=0.02)


def test_a_ball_rests_in_a_groove_and_a_box_in_a_corner():
    scene = Scene(gravity=(-3, -3, -G), ground=False, friction=0.0)
    scene.collider("/World/room", box_mesh(1, 1, 1), (1, 1, 1))
    scene.collider("/World/groove", terrain(1, 2, lambda x, y: np.abs(x)), (-3, 0, 0))
    scene.collider("/World/stop", box(1, 0.1, 1), (-3, -0.6, 0))
    scene.body("box", box(0.05), (0.2, 0.3, 0.1))
    scene.body("ball", sphere(0.05), (-2.9, -0.3, 0.3))
    end = trajectory(scene.simulate(), 360)[-1]
    assert end[:, :3] == pytest.approx(np.array([(0.05, 0.05, 0.05), (-3, -0.45, 0.05 * np.sqrt(2))]), abs=5e-4)


def test_a_ball_leaves_the_edge_of_a_mesh_as_it_leaves_that_of_a_hull():
    ends = []
    for table in (box_hull(0.5, 0.5, 0.5), box_mesh(0.5, 0.5, 0.5)):
        scene = Scene(ground=False)
        scene.collider("/World/table", table, (0, 0, -0.5))
        scene.body("ball", sphere(0.05), (0.4, 0.1, 0.05), velocity=(0.2, 0, 0), spin=(0, 4, 0))
        scene.body("corner_ball", sphere(0.05), (-0.45, 0.45, 0.05), velocity=(-0.1, 0.1, 0), spin=(-2, -2, 0))
        ends.append(trajectory(scene.simulate(), 120)[-1])
    assert ends[0][:, 2].max() < -0.2
    assert ends[1][:, :3] == pytest.approx(ends[0][:, :3], abs=1e-4)


def test_a_frictionless_ball_swings_in_a_bowl_without_gaining_energy():
    scene = Scene(ground=False, friction=0.0)
    scene.collider("/World/bowl", terrain(0.6, 120, lambda x, y: 1 - np.sqrt(1 - x * x - y * y)))
    scene.body("ball", sphere(0.05), (0.95 * np.sin(0.4), 0.003, 1 - 0.95 * np.cos(0.4)))
    path = trajectory(scene.simulate(), 600)[:, 0]
    energy = path[:, 2] - 0.05 + (path[:, 7:10] ** 2).sum(axis=1) / (2 * G)
    assert energy.max() < 1.02 * energy[0]
    assert energy[-1] > 0.8 * energy[0]
    turning = np.flatnonzero((path[1:, 0] > 0) != (path[:-1, 0] > 0))
    assert np.diff(turning).mean() * DT == pytest.approx(np.pi * np.sqrt(0.95 / G) * (1 + 0.4**2 / 16), rel=0.01)


def test_nothing_sinks_into_rough_terrain():
    def height(x, y):
        return 0.05 * np.sin(7 * x) * np.cos(5 * y) + 0.3 * (x * x + y * y) - 0.2

    scene = jumble(48, columns=4)
    scene.stage.RemovePrim("/World/ground")
    scene.collider("/World/terrain", terrain(2, 100, height), (0.24, 0.24, 0))
    physx = scene.simulate()
    physx.step_n_sync(600, DT)
    end = state(physx)
    x, y, z = (end[:, :3] + Rotation.from_quat(end[:, 3:7]).apply(read(physx, "COM_POSE")[:, :3])).T
    assert (z - height(x - 0.24, y - 0.24)).min() > 0.01
    assert np.median(np.linalg.norm(end[:, 7:10], axis=1)) < 0.01


def test_each_subset_has_its_own_material():
    scene = Scene(ground=False, friction=0.0)
    points = [(x, y, 0) for x in (0, 1, 4) for y in (-1, 1)]
    floor = scene.collider("/World/floor", mesh(points, [(0, 2, 3, 1), (2, 4, 5, 3)]))
    rough = UsdShade.MaterialBindingAPI(floor).CreateMaterialBindSubset("rough", [1], UsdGeom.Tokens.face)
    UsdShade.MaterialBindingAPI.Apply(rough.GetPrim()).Bind(scene.material(0.8), materialPurpose="physics")
    scene.body("puck", box(0.02, 0.02, 0.005), (0.2, 0, 0.005), velocity=(3, 0, 0))
    path = trajectory(scene.simulate(), 180)[:, 0]
    assert path[25, 7] == pytest.approx(3, rel=1e-4)
    assert path[-1, 0] == pytest.approx(1 + 9 / (2 * 0.4 * G), abs=0.03)


def test_a_kinematic_mesh_lifts_and_turns_its_load():
    scene = Scene(ground=False)
    scene.body("box", box(0.05), (0.2, 0, 0.05))
    scene.body("tray", terrain(0.5, 6), kinematic=True)
    physx = scene.simulate()
    tray = bind(physx, "POSE", "/**/tray")
    for time in DT * np.arange(1, 241):
        tray.write([(0, 0, 0.1 * time**2, *Rotation.from_rotvec([0, 0, 0.25 * time**2]).as_quat())])
        physx.step(DT)
    assert state(physx)[0, :3] == pytest.approx([0.2 * np.cos(1), 0.2 * np.sin(1), 0.45], abs=5e-4)


def test_a_thin_sheet_does_not_fall_through():
    scene, rng = Scene(ground=False), np.random.default_rng(0)
    scene.collider("/World/floor", terrain(20, 20))
    for index in range(100):
        place = (*(3.0 * np.array(divmod(index, 10)) - 14), rng.uniform(0.3, 1))
        scene.body(f"sheet_{index}", box(0.15, 0.1, 0.0005), place, Rotation.random(rng=rng).as_quat())
    assert trajectory(scene.simulate(), 180, 1 / 60)[-1, :, 2].min() > 0
