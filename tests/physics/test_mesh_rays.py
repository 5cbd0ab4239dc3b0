"""Batches of rays against brute force on meshes, where steep rays take a mesh's grid and the others its tree."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx.kernels.cpu.launcher import supported_lanes
from tests import scenes
from tests.api.helpers import assert_same_bits
from tests.physics.test_queries import hills, unit
from tests.scenes import Scene

UP = np.array([0, 0, 1.0])


def triangles_of(shape):
    quads = np.reshape(shape[1]["faceVertexIndices"], (-1, 4))
    return np.array(shape[1]["points"], float)[quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)]


def height_field(rng):
    return triangles_of(scenes.terrain(1, 20, hills)) * (1, 0.7, 1)


def uneven_cells(rng):
    """Dense in the middle, where a cell holds more triangles than the grid will look at."""
    triangles = triangles_of(scenes.terrain(1, 20, hills))
    triangles[..., :2] = triangles[..., :2] ** 5 + 0.02 * triangles[..., :2]
    return triangles


def boxes_on_a_floor(rng):
    """Upright walls, surfaces over each other, and two triangles that cover every cell."""
    boxes = [triangles_of(scenes.box_mesh(*rng.uniform(0.03, 0.2, 3))) + rng.uniform(-0.7, 0.7, 3) for _ in range(25)]
    return np.concatenate([triangles_of(scenes.terrain(1, 1)) - UP, *boxes])


def splinters(rng):
    return rng.uniform(-1, 1, (400, 1, 3)) + rng.normal(size=(400, 3, 3)) * rng.uniform(0.01, 0.2, (400, 1, 3))


MESHES = [height_field, uneven_cells, boxes_on_a_floor, splinters]


def scene_of(triangles, position=(0, 0, 0), rotation=(0, 0, 0, 1)):
    scene, faces = Scene(ground=False), np.arange(3 * len(triangles)).reshape(-1, 3)
    scene.body("land", scenes.mesh(triangles.reshape(-1, 3), faces), position, rotation, kinematic=True)
    return scene


def rays_around(rng, count):
    """Along Z, nearly so, and in any direction; from outside the meshes' bounds and from within."""
    tilts = rng.choice([0, 0.03, 0.3, 30], (count, 1))
    return rng.uniform(-1.1, 1.1, (count, 3)), unit(
        rng.choice([-1, 1], (count, 1)) * UP + tilts * rng.normal(size=(count, 3))
    )


def nearest_hits(triangles, starts, ways):
    """Möller and Trumbore's test of each ray against each triangle, in float64: distances and unit normals."""
    a, first, second = triangles[:, 0], triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]
    normals, offsets = np.cross(first, second), starts[:, None] - a
    turned, rate = np.cross(offsets, ways[:, None]), -ways @ normals.T
    with np.errstate(all="ignore"):
        t, u, v = ((x * y).sum(axis=-1) / rate for x, y in ((offsets, normals), (turned, second), (turned, -first)))
        t = np.where((t >= 0) & (u >= 0) & (v >= 0) & (u + v <= 1), t, np.inf)
    nearest = t.argmin(axis=1)
    return t.min(axis=1), unit(normals[nearest]) * np.sign(rate[np.arange(len(t)), nearest])[:, None]


@pytest.mark.parametrize("up_axis", range(3))
@pytest.mark.parametrize("make", MESHES)
def test_a_ray_of_any_direction_finds_the_nearest_triangle(make, up_axis):
    rng = np.random.default_rng([MESHES.index(make), up_axis])
    triangles, starts, ways = (np.roll(part, up_axis + 1, -1) for part in (make(rng), *rays_around(rng, 1500)))
    scale, position, rotation = rng.uniform(0.5, 2, 3), rng.uniform(-3, 3, 3), Rotation.random(rng=rng)
    physx = scene_of(triangles, position, rotation.as_quat()).simulate()
    scenes.bind(physx, "SHAPE_SCALE").write([[scale]])
    triangles, starts, ways = triangles * scale, starts * scale, unit(ways * scale)
    distances, normals = nearest_hits(triangles, starts, ways)
    hits, found = physx.raycast_batch(rotation.apply(starts) + position, rotation.apply(ways), 9), distances < np.inf
    assert 150 < found.sum() < 1400
    assert (np.isfinite(hits.distance[0]) == found).all()
    # Measured across the surface: along a grazing ray, rounding counts many times over.
    assert np.abs((hits.distance[0, found] - distances[found]) * (ways * normals).sum(axis=1)[found]).max() < 1e-5
    assert hits.normal[0, found] == pytest.approx(rotation.apply(normals[found]), abs=1e-3)


@pytest.mark.parametrize("cells", [7, 80, 300])
def test_no_upright_ray_slips_between_the_cells_of_a_height_field(cells):
    rng, scene = np.random.default_rng(cells), Scene(ground=False)
    scene.collider("/World/land", scenes.terrain(4, cells, lambda x, y: 0.1 * x - 0.2 * y))
    corners = rng.integers(1, cells, (4000, 2))
    x, y = (
        -4 + 8 / cells * (corners + rng.choice([0, 1e-6, 1e-4, 2e-3, 4e-3], (4000, 1)) * rng.normal(size=(4000, 2)))
    ).T
    hits = scene.simulate().raycast_batch(np.column_stack([x, y, 0 * x + 2]), -UP, 9)
    assert hits.distance[0] == pytest.approx(2 - 0.1 * x + 0.2 * y, abs=2e-6)


def test_a_ray_in_the_plane_of_a_wall_does_not_hit_it_from_beside():
    rng = np.random.default_rng(0)
    wall = np.array([[(0, 0, 0), (0.03, 0.01, 0), (0.015, 0.005, 1)]])
    physx = scene_of(np.concatenate([triangles_of(scenes.terrain(1, 5)), wall])).simulate()
    starts = np.outer(rng.uniform(1.5, 6, 4000), wall[0, 1]) + 2 * UP
    assert physx.raycast_batch(starts, -UP, 9).distance == pytest.approx(2, abs=1e-6)


def test_a_height_field_gets_its_own_cells_back():
    storage = scene_of(height_field(None)).simulate()._core.ensure_engine().storage
    assert np.diff(storage.download("cell_start")).tolist() == 400 * [2]


@pytest.mark.parametrize("make", MESHES)
def test_a_rays_bits_depend_neither_on_its_neighbours_nor_on_the_width(make, monkeypatch):
    rng, results = np.random.default_rng(0), []
    scene, (starts, ways) = scene_of(make(rng)), rays_around(rng, 999)
    starts[::2] = starts[::2].round(1)  # over edges, where triangles tie
    for lanes in supported_lanes():
        monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
        for order in (rng.permutation(999), np.argsort(ways[:, 2])):
            hits = scene.simulate().raycast_batch(starts[order], ways[order], 9)
            results.append(np.column_stack([hits.distance[0], hits.normal[0]])[np.argsort(order)])
            assert_same_bits(results[-1], results[0])
