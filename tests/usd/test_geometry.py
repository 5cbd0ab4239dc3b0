import itertools
import math

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ovphysx.geometry.hull import cook_hull
from ovphysx.geometry.mass import hull_mass
from ovphysx.geometry.round import Round
from tests.usd.authoring import close

CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
GRID = np.array(list(itertools.product(np.linspace(-1, 1, 5), repeat=3)))


def assert_is_hull_of(points, tolerance):
    """Closed, convex, anticlockwise, and around all the points."""
    hull, centre = cook_hull(points)
    edges = [(a, b) for face in hull.faces for a, b in zip(face, np.roll(face, -1), strict=True)]
    assert sorted(edges) == sorted({(b, a) for a, b in edges})
    assert len(hull.vertices) - len(edges) // 2 + len(hull.faces) == 2
    assert hull.vertices.max(axis=0) == close(-hull.vertices.min(axis=0))
    for face, normal in zip(hull.faces, hull.normals, strict=True):
        corners = hull.vertices[face]
        assert ((points - centre) @ normal).max() - (corners @ normal).min() < tolerance
        assert np.cross(corners, np.roll(corners, -1, axis=0)).sum(axis=0) @ normal > 0
    return hull


@pytest.mark.parametrize("seed", range(10))
def test_hull_of_a_cloud_has_qhulls_volume(seed):
    points = np.random.default_rng(seed).normal(size=(60, 3)) * [1, 3, 0.2] + 5
    hull = assert_is_hull_of(points, 1e-4)
    assert hull_mass(hull, 0).volume == close(ConvexHull(points).volume)


@pytest.mark.parametrize("seed", range(10))
def test_faces_merge_despite_float32_rounding(seed):
    turn = Rotation.random(rng=seed)
    box = assert_is_hull_of((turn.apply(GRID * [1, 2, 3]) + 20).astype(np.float32).astype(float), 1e-4)
    assert (len(box.vertices), len(box.faces)) == (8, 6)
    drum = turn.apply(Round(1, 0.5, 0.5, capped=False).surface_points()).astype(np.float32).astype(float)
    assert len(assert_is_hull_of(drum, 1e-5).faces) == 34


@pytest.mark.parametrize("noise", [1e-7, 1e-6, 3e-6, 1e-5, 1e-4])
def test_hull_stays_sound_with_noise_near_the_merging_tolerance(noise):
    rng = np.random.default_rng(1)
    for _ in range(10):
        assert_is_hull_of(GRID + rng.normal(size=GRID.shape) * noise, 1e-3)


def test_flat_points_make_a_two_sided_polygon_that_weighs_as_a_sheet():
    turn = Rotation.random(rng=3)
    hull = assert_is_hull_of(turn.apply(GRID * [1, 2, 0]), 1e-9)
    assert (len(hull.vertices), len(hull.faces)) == (4, 2)
    assert hull.normals[0] == close(-hull.normals[1])
    mass_properties = hull_mass(hull, 0.01)
    assert mass_properties.volume == close(0.08)
    assert turn.as_matrix().T @ mass_properties.covariance @ turn.as_matrix() == close(np.diag([1 / 3, 4 / 3, 0]))


def test_a_thin_slab_keeps_its_thickness():
    assert len(assert_is_hull_of(CORNERS * [50, 50, 0.001], 1e-9).faces) == 6


@pytest.mark.parametrize("points", [GRID[:0], GRID[:2], GRID * 0 + 1, GRID * [1, 0, 0]])
def test_points_on_a_line_have_no_hull(points):
    assert cook_hull(points) is None


@pytest.mark.parametrize(
    ("shape", "volume", "centre", "along", "across"),
    [
        (Round(0, 2, 2, True), 32 / 3 * math.pi, 0, 4 / 5, 4 / 5),
        (Round(0.1, 2, 0.5, True), 32 / 3 * math.pi, -0.1, 4 / 5, 4 / 5),
        (Round(3, 2, 2, False), 24 * math.pi, 0, 3, 1),
        (Round(3, 2, 0, False), 8 * math.pi, -1.5, 3 * 36 / 80, 3 * 4 / 20),
    ],
    ids=["sphere", "one cap inside the other", "cylinder", "cone"],
)
def test_round_shapes_match_closed_forms(shape, volume, centre, along, across):
    mass_properties = shape.mass_properties()
    assert mass_properties.volume == close(volume)
    assert mass_properties.centre == close([centre, 0, 0])
    assert mass_properties.covariance == close(np.diag([along, across, across]))


@pytest.mark.parametrize("top", [1.0, 0.3, 1.8])
def test_capsules_match_a_fine_hull_of_their_two_balls(top):
    sphere = np.random.default_rng(0).normal(size=(6000, 3))
    sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    points = np.vstack([sphere - np.array([1, 0, 0]), top * sphere + [1, 0, 0]])
    hull, centre = cook_hull(points)
    shape = Round(1, 1, top, capped=True)
    fine, exact = hull_mass(hull, 0), shape.mass_properties()
    assert exact.volume == pytest.approx(fine.volume, rel=5e-3)
    assert exact.centre == pytest.approx(fine.centre + centre, abs=3e-3)
    assert exact.covariance == pytest.approx(fine.covariance, abs=5e-3)
    assert 0.92 < ConvexHull(shape.surface_points()).volume / exact.volume < 1
