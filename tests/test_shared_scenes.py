"""Other projects' scenes, from a `shared` folder beside the checkout, end where their geometry says they must."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from ovphysx.cli import main
from ovphysx.usd import describe, open_stage
from tests.scenes import G, Scene, bind, box, cylinder, read, sphere

SCENES = Path(__file__).parents[2] / "shared" / "scenes"
MILLIMETRE, MILLIMETRE_IN_CM = 0.001, 0.1

pytestmark = pytest.mark.skipif(not SCENES.is_dir(), reason="there is no shared/scenes beside the checkout")


@pytest.fixture
def ends(capsys):
    def run(name, *options):
        assert main(["run", str(SCENES / name), "--envs", "1024", "--json", *options]) == 0
        result = json.loads(capsys.readouterr().out)
        assert result["flagged_worlds"] == 0
        return {body["path"].removeprefix("/World/"): body for body in result["bodies"]}

    return run


def assert_rests(body, position, tolerance, sideways=None):
    assert_allclose(body["position"][2], position[2], rtol=0, atol=tolerance)
    assert_allclose(body["position"][:2], position[:2], rtol=0, atol=sideways or tolerance)
    assert_allclose(body["linear_velocity"], 0, atol=tolerance)
    assert_allclose(body["orientation"][:2], 0, atol=1e-3)


def test_a_thrown_box_rests_on_the_slab_where_it_landed(ends):
    height = 10 + 25 / 2
    flight = (2 + np.sqrt(2**2 + 2 * 981 * (500 - height))) / 981
    # It lands on an edge, one degree off level, and tipping flat moves its centre by up to 12.5 sin 1°.
    box = ends("openusd/usdPhysicsBoxOnBox.usda")["BoxActor"]
    assert_rests(box, (2 * flight, 1 * flight, height), MILLIMETRE_IN_CM, sideways=0.22)


def test_a_box_with_its_centre_of_mass_beyond_a_corner_hangs_below_the_quad(ends):
    """The centre of mass swings like a pendulum's bob, and past 35 degrees it rocks the box onto the next corner."""
    box = ends("openusd/usdPhysicsBoxOnQuad.usda", "--steps", "1200")["BoxActor"]
    points = [*itertools.product((-12.5, 12.5), repeat=3), (40, 40, 40)]
    *corners, centre = box["position"] + Rotation.from_quat(box["orientation"]).apply(points)
    assert min(corner[2] for corner in corners) == pytest.approx(0, abs=MILLIMETRE_IN_CM)
    assert np.abs(corners)[:, :2].max() < 750
    assert centre[2] < -np.linalg.norm(centre - corners[-1]) / 2


def test_both_spheres_stop_bouncing_below_their_start(ends):
    bodies = ends("openusd/usdPhysicsSpheresWithMaterial.usda")
    assert_rests(bodies["RegularSphere"], (0, 0, 25), MILLIMETRE_IN_CM)
    assert_rests(bodies["BouncySphere"], (300, 0, 25), MILLIMETRE_IN_CM)


def test_filtered_boxes_rest_inside_each_other(ends):
    bodies = ends("openusd/usdPhysicsGroupFiltering.usda")
    for name in ("Box1", "Box2"):
        assert_rests(bodies[name], (0, 0, 10 + 25 / 2), MILLIMETRE_IN_CM)


def test_eleven_cubes_rest_in_a_row_on_the_mirrored_base(ends):
    bodies = ends("physx/boxes_falling_on_groundplane.usda")
    top = 4.074557 + 7.792535 / 2
    for number in range(1, 12):
        assert_rests(bodies[f"Cube{number}"], (22 - 2 * number, -1, top + 0.5), MILLIMETRE)


def test_bodies_rest_on_the_ground_and_on_the_kinematic_cube(ends):
    bodies = ends("physx/simple_physics_scene.usda")
    places = {"KinematicCube": (0, 2, 0), "Cube1": (0, 3, 0), "Cube2": (2, 0.5, 0), "Sphere1": (-2, 0.5, 0)}
    for name, place in places.items():
        assert_allclose(bodies[name]["position"], place, rtol=0, atol=MILLIMETRE)
        assert_allclose(bodies[name]["linear_velocity"], 0, atol=MILLIMETRE)


def test_conveyors_carry_their_riders_and_the_plain_platform_does_not(ends):
    bodies = ends("physx/kinematic_support.usda", "--steps", "120")
    for name, z, speed in (("Target", 0, 0), ("Conveyor", 8, 1), ("Combined", 16, 1)):
        assert bodies[f"{name}Platform"]["position"] == [0, 0, z]
        assert_allclose(bodies[f"{name}Rider"]["position"][1:], (1, z), rtol=0, atol=MILLIMETRE)
        assert_allclose(bodies[f"{name}Rider"]["linear_velocity"], (speed, 0, 0), atol=MILLIMETRE)


def test_a_rider_reaches_the_speed_of_its_conveyor_upright(ends):
    """At friction 1 the cube is on the very point of tipping while it skids, so how far it lags has no closed form."""
    rider = ends("physx/kinematic_support.usda", "--steps", "120")["ConveyorRider"]
    assert_allclose(rider["linear_velocity"] + rider["angular_velocity"], (1, 0, 0, 0, 0, 0), atol=1e-3)
    assert rider["position"][1:] == pytest.approx([1, 8], abs=MILLIMETRE)


def test_a_mirrored_cube_falls_beside_its_twin_without_pushing_it(ends):
    """They touch, so they fall by Euler's method at 360 Hz: half a substep's way further than a parabola."""
    bodies = ends("newton/negative_scale_mesh_pair.usda", "--steps", "60")
    for name, x in (("PositiveBody", -0.5), ("MirroredBody", 0.5)):
        body = bodies[name]
        assert_allclose(body["position"][:2], (x, 0), rtol=0, atol=1e-5)
        assert -MILLIMETRE < 1 - G / 2 - body["position"][2] < G / 360 / 2 + MILLIMETRE
        assert_allclose(body["linear_velocity"] + body["angular_velocity"], (0, 0, -G, 0, 0, 0), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "gravity", "starts"),
    [
        (
            "physx/ovstage_output_instancer.usda",
            G,
            {"Fixed": (0, 0, 20), "Instances[0]": (10, 0, 20), "Instances[1]": (20, 0, 20)},
        ),
        ("newton/test_geom_cone.usda", 9.8067, {"/test_geom_cone/RigidBodies/body_0": (0, 0, 0)}),
        ("orbit-surgical/needle_sdf.usd", G, {"/Needle": (0, 0, 0)}),
    ],
)
def test_without_a_ground_bodies_fall_straight_and_undisturbed(ends, name, gravity, starts):
    bodies = ends(name, "--steps", "60")
    assert list(bodies) == list(starts)
    for body, start in zip(bodies.values(), starts.values(), strict=True):
        assert_allclose(body["position"], np.add(start, (0, 0, -gravity / 2)), rtol=0, atol=MILLIMETRE)
        assert_allclose(body["linear_velocity"] + body["angular_velocity"], (0, 0, -gravity, 0, 0, 0), atol=1e-4)


def test_the_tumbling_prism_ends_on_one_of_its_twelve_sides_on_the_crate(ends):
    prism = ends("newton/cube_cylinder.usda")["Cylinder_dynamic"]
    assert prism["position"][2] == pytest.approx(-1 + 0.05 * np.cos(np.pi / 12), abs=MILLIMETRE)
    assert np.abs(prism["position"][:2]).max() < 0.5
    assert_allclose(prism["linear_velocity"], 0, atol=MILLIMETRE)


def test_a_bead_falls_through_the_inside_of_the_needles_arc():
    stage = open_stage(SCENES / "orbit-surgical/needle_sdf.usd")
    centre = describe(stage).bodies["com_pose"][0, :3]  # of an arc, it lies in the air
    scene = Scene(ground=False)
    scene.stage.RemovePrim("/World/physics")
    scene.body("bead", sphere(0.002), centre + np.array([0, 0, 0.02]), velocity=(0, 0, -0.2), mass=1e-4)
    physx = scene.simulate()
    physx.add_usd(stage)
    bind(physx, "DISABLE_GRAVITY").write([1, 1])
    physx.step_n_sync(60, 1 / 240)
    assert_allclose(read(physx, "VELOCITY")[:, :3], [(0, 0, -0.2), (0, 0, 0)], atol=1e-6)


def test_the_needle_comes_to_rest_on_a_table_and_hangs_from_a_peg():
    table, wall = Scene(ground=False), Scene(ground=False)
    table.collider("/World/table", box(0.2, 0.2, 0.01), (0, 0, -0.02))
    wall.collider("/World/peg", cylinder(0.003, 0.02), (0.008, 0, 0))
    stage = open_stage(SCENES / "orbit-surgical/needle_sdf.usd")
    needle = describe(stage)
    vertices = needle.meshes[0].vertices + needle.colliders["pose"][0, :3]
    assert needle.meshes[0].field and not needle.warnings
    rests = []
    for scene, gravity in (table, (0, 0, -9.81)), (wall, (9.81, 0, 0)):
        scene.stage.RemovePrim("/World/physics")
        physx = scene.simulate()
        physx.add_usd(stage)
        physx.gravity = gravity
        physx.step_n_sync(240, 1 / 120)
        [pose] = read(physx, "POSE")
        rests.append(Rotation.from_quat(pose[3:]).apply(vertices) + pose[:3])
    assert rests[0][:, 2].min() == pytest.approx(-0.01, abs=2e-5)
    assert rests[1][:, 0].min() == pytest.approx(0.005 - 0.004, abs=5e-4)  # behind the peg by its own thickness


# The scenes that really are in odd units, with the number of lines that say so.
ODD_UNITS = {"omnidrones/dragon_link.usd": 2, "physx/FixedTendonTest.usda": 1}


@pytest.mark.parametrize("name", sorted(path.relative_to(SCENES).as_posix() for path in SCENES.glob("*/*.usd*")))
def test_inspect_raises_no_false_alarm(name, capsys):
    assert main(["inspect", str(SCENES / name), "--json"]) == 0
    lines = json.loads(capsys.readouterr().out)["warnings"]
    pitfalls = lines[len(describe(open_stage(SCENES / name)).warnings) :]
    rails = [
        f"cannot be pushed off /test_cartpole/Geometry/rail{i}" for i in (1, 2) if name.endswith("cartpole_mjc.usda")
    ]
    assert [line.split(": ")[1] for line in pitfalls] == ["suspicious units"] * ODD_UNITS.get(name, 0) + rails
