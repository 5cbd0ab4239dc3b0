"""A floor of separate, flush tiles is one plane, and a height field is solid."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysX
from tests.scenes import (
    G,
    Scene,
    bind,
    box,
    box_hull,
    box_mesh,
    capsule,
    cylinder,
    mesh,
    read,
    sphere,
    state,
    terrain,
    trajectory,
)

DT = 1 / 60
QUAD = mesh([(-0.25, -1, 0.1), (0.25, -1, 0.1), (0.25, 1, 0.1), (-0.25, 1, 0.1)], [(0, 1, 2, 3)])
TILES = {"box": box(0.25, 1, 0.1), "hull": box_hull(0.25, 1, 0.1), "closed mesh": box_mesh(0.25, 1, 0.1), "quad": QUAD}
# The shape, the height of its centre, its speed, and whether it rolls.
TRAVELLERS = {
    "cube": (box(0.05), 0.05, 5, False),
    "slow cube": (box(0.05), 0.05, 0.7, False),
    "hull": (box_hull(0.05, 0.05, 0.05), 0.05, 5, False),
    "ball": (sphere(0.05), 0.05, 5, False),
    "capsule": (capsule(0.03, 0.05), 0.03, 3, False),
    "wheel": (cylinder(0.1, 0.03, "Y"), 0.1, 8, True),
}


def crossing(tile, traveller, step=0.0, dt=DT, kinematic=False):
    """Six of them, which meet the seams at different times of a step. Tiles from the third on are higher by `step`."""
    shape, height, speed, rolls = TRAVELLERS[traveller]
    scene = Scene(ground=False, friction=0.8 * rolls)
    for index in range(20):
        place = (0.5 * index, 0, step * (index > 1) - 0.1)
        if kinematic:
            scene.body(f"tile_{index}", TILES[tile], place, kinematic=True)
        else:
            scene.collider(f"/World/tile_{index}", TILES[tile], place)
    for index in range(6):
        motion = {"velocity": (speed, 0, 0), "spin": (0, rolls * speed / height, 0)}
        scene.body(f"body_{index}", shape, (0.013 * index, 0.25 * index - 0.6, height), **motion)
    path = trajectory(scene.simulate(), round(1 / dt), dt, "/**/body_*")
    return np.abs(path[..., 2] - height).max(axis=0), path[-1, :, 7] / speed


@pytest.mark.parametrize("traveller", TRAVELLERS)
@pytest.mark.parametrize("tile", TILES)
def test_flush_tiles_make_no_ghost_contacts(tile, traveller):
    hops, speeds = crossing(tile, traveller)
    assert hops.max() < 5e-4
    np.testing.assert_allclose(speeds, 1, rtol=2e-3)


@pytest.mark.parametrize("settings", [{"dt": 1 / 240}, {"dt": 1 / 30}, {"kinematic": True}])
@pytest.mark.parametrize("traveller", ["hull", "ball", "wheel"])
def test_flush_tiles_make_no_ghost_contacts_at_other_step_sizes_or_when_kinematic(traveller, settings):
    hops, speeds = crossing("box", traveller, **settings)
    assert hops.max() < 5e-4
    np.testing.assert_allclose(speeds, 1, rtol=2e-3)


@pytest.mark.parametrize("traveller", ["cube", "ball", "wheel"])
@pytest.mark.parametrize("tile", ["box", "closed mesh"])
def test_a_step_of_two_millimetres_is_felt(tile, traveller):
    hops, speeds = crossing(tile, traveller, step=0.002)
    assert hops.min() > 0.002
    assert speeds.max() < 0.998


@pytest.mark.parametrize("heading", [0.2, 0.5, np.pi / 4])
@pytest.mark.parametrize("shape", [box(0.05), cylinder(0.05, 0.05), sphere(0.05)], ids=["cube", "puck", "ball"])
@pytest.mark.parametrize("tile", [box(0.5, 0.5, 0.1), box_mesh(0.5, 0.5, 0.1)], ids=["box", "closed mesh"])
def test_a_tiled_floor_is_crossed_at_any_angle_and_over_its_corners(tile, shape, heading):
    scene, turn = Scene(ground=False, friction=0.0), Rotation.from_euler("z", heading)
    for x, y in np.ndindex(6, 6):
        scene.collider(f"/World/tile_{x}_{y}", tile, (x, y, -0.1))
    scene.body("body", shape, (0, 0, 0.05), turn.as_quat(), velocity=turn.apply([5, 0, 0]))
    physx = scene.simulate(32)
    poses = read(physx, "POSE")
    poses[:, :2] = np.random.default_rng(0).uniform(-0.4, 0.4, (32, 2))
    bind(physx, "POSE").write(poses)
    path = trajectory(physx, 54, DT)
    assert np.abs(path[..., 2] - 0.05).max() < 5e-4
    assert np.abs(path[-1, :, 7:10] - turn.apply([5, 0, 0])).max() < 0.01


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize(
    ("shape", "arm"), [(box(0.1, 0.1, 0.01), 0.0765), (cylinder(0.1, 0.01), 0.0667)], ids=["square", "disc"]
)
def test_a_face_that_spins_over_several_tiles_is_braked_as_on_one(shape, arm, rows):
    scene = Scene(ground=False)
    for x, y in np.ndindex(2, rows):
        scene.collider(f"/World/tile_{x}_{y}", box(0.5, 0.5, 0.1), (x - 0.5, y - 0.5 * (rows - 1), -0.1))
    scene.body(
        "top", shape, (0, 0, 0.01), spin=(0, 0, 20), attributes={"physics:diagonalInertia": (0.003, 0.003, 0.006)}
    )
    spin = trajectory(scene.simulate(), 12, DT)[:, 0, 12]
    assert (spin[2] - spin[10]) / (8 * DT) == pytest.approx(0.5 * G * arm / 0.006, rel=0.07)


def test_a_plank_rests_on_a_table_and_on_a_ramp_that_is_level_with_it():
    scene = Scene(ground=False)
    scene.collider("/World/table", box(0.2, 0.2, 0.1), (-0.4, 0, -0.1))
    scene.collider("/World/ramp", box(0.05), (0.25, 0, -0.05 * 2**0.5), Rotation.from_euler("y", np.pi / 4).as_quat())
    scene.body("plank", box(0.3, 0.03, 0.01), (0, 0, 0.01))
    assert np.abs(trajectory(scene.simulate(), 120, DT)[:, 0, 2] - 0.01).max() < 2e-4


@pytest.mark.parametrize("cells", [2, 30])
@pytest.mark.parametrize("sunk", [0.021, 0.05, 0.4])
@pytest.mark.parametrize("shape", [sphere(0.02), box(0.02), cylinder(0.03, 0.02)], ids=["ball", "cube", "disc"])
def test_what_starts_inside_a_height_field_comes_out_on_top(shape, sunk, cells):
    scene = Scene(ground=False, friction=1.0)
    land = terrain(1, cells, lambda x, y: 0.05 * np.maximum(x, 0))
    scene.collider("/World/land", land, attributes={"ovphysx:heightFieldBase": 0.5})
    scene.body("body", shape, (-0.31, 0.17, 0.02 - sunk))
    path = trajectory(scene.simulate(), 60, DT)[:, 0]
    assert path[-1, :3] == pytest.approx([-0.31, 0.17, 0.02], abs=5e-4)
    assert path[:, 2].max() < 0.025


def test_what_is_under_a_height_fields_base_falls_freely():
    scene = Scene(ground=False)
    scene.collider("/World/land", terrain(1, 9), attributes={"ovphysx:heightFieldBase": 0.1})
    scene.body("ball", sphere(0.02), (0, 0, -0.13))
    assert trajectory(scene.simulate(), 30, DT)[-1, 0, 9] == pytest.approx(-0.5 * G, rel=1e-4)


def test_a_foot_that_is_reset_into_an_mjcf_height_field_comes_out(tmp_path):
    path = tmp_path / "field.xml"
    path.write_text(
        '<mujoco><asset><hfield name="h" nrow="3" ncol="3" size="1 1 0.2 0.1" elevation="0 0 0 0 0 0 0 0 1"/></asset>'
        '<worldbody><geom type="hfield" hfield="h"/><body name="foot" pos="-0.5 0.4 1"><freejoint/><geom size="0.01"/>'
        "</body></worldbody></mujoco>"
    )
    with PhysX(device="cpu") as physx:
        physx.add_usd(str(path))
        bind(physx, "POSE").write(np.array([[-0.5, 0.4, -0.011, 0, 0, 0, 1]]))
        physx.step_n_sync(30, DT)
        assert read(physx, "POSE")[0, 2] == pytest.approx(0.01, abs=2e-4)
        assert np.abs(state(physx)[0, 7:]).max() < 1e-3
