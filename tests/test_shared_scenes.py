"""Other projects' scenes, from a `shared` folder beside the checkout, end where their geometry says they must."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from ovphysx.cli import main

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
