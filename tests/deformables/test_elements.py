"""Filling meshes with tetrahedra, and checking the elements that a file brings."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError
from ovphysx.geometry.simplices import edges_of, face_numbers, hinge_nodes, measures, outer_faces, repaired
from ovphysx.geometry.surface import weld
from ovphysx.geometry.tetrahedra import fill_with_tetrahedra, qualities
from tests.concave import meshes
from tests.concave.meshes import Quads, block

CUBE = block(0.5, 0.5, 0.5)
BALL = trimesh.creation.icosphere(3)
CORNER = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1.0)])
TWO = [(0, 1, 2, 3), (1, 2, 3, 4)]


def filled(quads, resolution):
    surface = weld(np.array(quads.points), np.full(len(quads.faces), quads.faces.shape[1]), np.ravel(quads.faces))
    return fill_with_tetrahedra(surface, resolution, "it")


def euler_characteristic(points, elements):
    """Pieces, less handles, plus hollows."""
    edges = np.unique(np.sort(edges_of(elements).reshape(-1, 2)), axis=0)
    return len(points) - len(edges) + (face_numbers(elements).max() + 1) - len(elements)


def flipped(quads):
    return quads._replace(faces=quads.faces[:, ::-1])


@pytest.mark.parametrize("flip", [False, True])
def test_a_box_is_filled_exactly(flip):
    bar = block(0.1, 0.01, 0.015).moved((3, 0, 0))
    points, elements = filled(flipped(bar) if flip else bar, 20)
    assert len(elements) == 5 * 20 * 2 * 3
    assert measures(points, elements).sum() == pytest.approx(0.2 * 0.02 * 0.03)
    assert trimesh.Trimesh(points, outer_faces(elements)).area == pytest.approx(2 * (0.004 + 0.006 + 0.0006))
    assert points.mean(axis=0) == pytest.approx([3, 0, 0])


def test_a_balls_volume_and_inertia_converge():
    misses = []
    for resolution in 6, 18:
        points, elements = filled(Quads(BALL.vertices, BALL.faces), resolution)
        skin = trimesh.Trimesh(points, outer_faces(elements))
        assert skin.volume == pytest.approx(measures(points, elements).sum())
        misses.append(
            abs(np.r_[skin.volume / BALL.volume, np.diag(skin.moment_inertia) / BALL.moment_inertia[0, 0]] - 1)
        )
    assert misses[1].max() < min(0.02, misses[0].max() / 2)


@pytest.mark.parametrize(
    ("quads", "resolution", "characteristic"),
    [
        (CUBE._replace(points=Rotation.random(rng=0).apply(CUBE.points)), 8, 1),
        (meshes.ring(), 6, 0),
        (meshes.cup(), 6, 1),
        (meshes.bolt(), 24, 1),
        (CUBE + CUBE.moved((2, 0, 0)), 9, 2),
        (CUBE + CUBE.moved((2, 0, 0)) + block(1, 0.02, 0.02).moved((1, 0.1, 0)), 9, 1),
        (CUBE + flipped(block(0.3, 0.3, 0.3)), 8, 2),
    ],
    ids=["tilted", "ring", "cup with a thin wall", "thread", "two parts", "two parts and a wire", "hollow"],
)
def test_the_elements_are_sound_and_have_the_meshs_topology(quads, resolution, characteristic):
    points, elements = filled(quads, resolution)
    assert euler_characteristic(points, elements) == characteristic
    assert qualities(points, elements).min() > 0.2
    assert not repaired(points, elements, "it").repairs and not len(hinge_nodes(elements))


@pytest.mark.parametrize(
    ("quads", "resolution", "cause"),
    [
        (CUBE._replace(faces=CUBE.faces[1:]), 8, "it is not closed"),
        (CUBE._replace(faces=CUBE.faces[:1]), 8, "it is not closed"),
        (CUBE._replace(faces=CUBE.faces[:0]), 8, "it has no faces"),
        (block(1, 1, 0.001), 8, "it is too thin to fill"),
        (CUBE, 2**30, "it would be filled from .* cells, and the limit is"),
    ],
)
def test_what_cannot_be_filled_is_refused(quads, resolution, cause):
    with pytest.raises(PhysXError, match=cause):
        filled(quads, resolution)


def test_measures():
    sizes = [measures(2 * CORNER, np.array([nodes]))[0] for nodes in ([0, 4], [1, 2, 3], [0, 1, 2, 3], [1, 0, 2, 3])]
    assert sizes == pytest.approx([2 * 3**0.5, 2 * 3**0.5, 4 / 3, -4 / 3])


def test_tetrahedra_that_share_only_an_edge_have_a_hinge():
    assert hinge_nodes(np.array([(0, 1, 2, 3), (2, 3, 4, 5)])).tolist() == [2, 3]
    assert not len(hinge_nodes(np.array(TWO)))


def test_inverted_and_repeated_elements_are_repaired():
    given = np.array([(1, 0, 2, 3), (1, 2, 3, 4), (2, 1, 3, 4)])
    elements, (repeats, inverted) = repaired(CORNER, given, "it")
    assert np.array_equal(elements, TWO) and given[0, 0] == 1
    assert "1 of its elements again" in repeats and "1 of its tetrahedra inside out" in inverted


@pytest.mark.parametrize(
    ("fifth", "elements", "cause"),
    [
        ((1, 1, 1), np.zeros((0, 4), int), "has no tetrahedron"),
        ((1, 1, np.nan), TWO, "not finite: number 4"),
        ((1, 1, 1), [(0, 1, 5)], r"has 5 points, but triangle 0 is on \[0, 1, 5\]"),
        ((1, 1, 1), [(0, 1), (1, -1)], "segment 1 is on"),
        (np.full(3, 1 / 3, np.float32), TWO, "tetrahedron 1 has no volume"),
        ((2, 0, 0), [(0, 1, 2), (0, 1, 4), (3, 3, 2)], "triangle 1 has no area, nor have 1 more"),
        ((1, 0, 0), [(0, 1), (1, 4)], "segment 1 has no length"),
        ((0.1, 0.1, 0.1), TWO, "is tangled"),
    ],
)
def test_impossible_elements_are_named(fifth, elements, cause):
    with pytest.raises(PhysXError, match=cause):
        repaired(np.vstack([CORNER[:4], fifth]), np.array(elements), "it")
