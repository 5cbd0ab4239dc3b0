"""Every pair of shapes against brute force, in random and in aligned poses."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests import scenes
from tests.physics.brute_force import Solid, height_above, separation_along, signed_distance

KINDS = ("sphere", "capsule", "box", "hull", "polygon", "cylinder", "cone", "ellipsoid")
PAIRS = [*combinations_with_replacement(KINDS, 2), *product(KINDS, ["plane", "triangle"])]
SAMPLES = 30
SIZE = 0.1
# The kernels may prefer a face to a slightly better edge by 0.5 % of the size, twice over.
TOLERANCE = 0.011 * SIZE
CORNERS = np.array(list(product((-1, 1), repeat=3)), float)


def random_shape(kind, rng):
    """The shape to author, and the same as a solid."""
    x, y, z = rng.uniform(0.4, 1, 3) * SIZE
    if kind == "sphere":
        return scenes.sphere(x), Solid(np.zeros((1, 3)), x)
    if kind == "capsule":
        return scenes.capsule(x / 2, y), Solid(np.array([(-y, 0, 0), (y, 0, 0)]), x / 2)
    if kind == "box":
        return scenes.box(x, y, z), Solid(CORNERS * (x, y, z))
    ends, disc = np.array([(0, 0, -z), (0, 0, z)]), np.diag([x, x, 0])
    if kind == "cylinder":
        return scenes.cylinder(x, z), Solid(ends, 0, np.array([disc, disc]))
    if kind == "cone":
        return scenes.cone(x, z), Solid(ends, 0, np.array([disc, 0 * disc]))
    if kind == "ellipsoid":
        return scenes.ellipsoid(x, y, z), Solid(np.zeros((1, 3)), 0, np.diag([x, y, z])[None])
    if kind == "triangle":
        points = (np.diag([x, y, z]) - np.array([x, y, z]) / 3).astype(np.float32).astype(float) * 2
        return scenes.mesh(points, [(0, 1, 2)]), Solid(points)
    points = rng.uniform(-1, 1, (10, 3)) * SIZE if rng.random() < 0.7 else CORNERS * (x, y, z)
    points = (points * (1, 1, kind == "hull")).astype(np.float32).astype(float)
    return scenes.hull(points), Solid(points)


def random_rotation(rng, aligned):
    """Parallel faces and edges are the hard cases, and chance never brings them."""
    if not aligned:
        return Rotation.random(rng=rng)
    nudge = rng.choice([0, 0, 1e-4, 1e-2]) * rng.normal(size=3) + (0, 0, rng.choice([0, rng.uniform(0, 2)]))
    return Rotation.from_rotvec(nudge) * Rotation.create_group("O")[int(rng.integers(24))]


def place_pair(scene, index, kinds, rng):
    """Two shapes that are a little apart or overlap a little, or now and then deeply."""
    aligned, spot = index % 2, 0.8 * np.array([*divmod(index, 8), 0.0]) - (3, 3, 0)
    (shape_a, a), turn_a = random_shape(kinds[0], rng), random_rotation(rng, aligned)
    a = a.turned(turn_a)
    wanted = rng.uniform(-0.04, 0.02) * SIZE if index % 5 else rng.uniform(-0.5, -0.1) * SIZE
    if kinds[1] == "plane":
        b = Solid(spot + (CORNERS - (0, 0, 1)))
        position = spot + np.array([0, 0, a.reach(np.array([0, 0, -1.0])) + wanted])
    else:
        (shape_b, b), turn_b = random_shape(kinds[1], rng), random_rotation(rng, aligned)
        b = b.turned(turn_b).moved(spot)
        (scene.collider if kinds[1] == "triangle" else scene.body)(f"b_{index}", shape_b, spot, turn_b.as_quat())
        direction = rng.normal(size=3)
        direction, distance = direction / np.linalg.norm(direction), 4 * SIZE
        for _ in range(4):
            distance -= signed_distance(a.moved(spot + distance * direction), b) - wanted
        position = spot + distance * direction
    scene.body(f"a_{index}", shape_a, position, turn_a.as_quat())
    return a.moved(position), b


def manifolds(scene):
    """What the narrow phase finds, by the name of the body that the normal points to."""
    physx = scene.simulate(num_threads=1)
    offsets = scenes.bind(physx, "CONTACT_OFFSET")
    offsets.write(np.full(offsets.shape, 0.05 * SIZE))
    physx.step(1e-6)
    engine = physx._core.engine
    pairs, found = engine.storage.download("pair"), engine.storage.download("manifold")
    listed = engine.storage.download("pair_list")[: engine.storage.download("counts")["pairs"][0]]
    listed = listed[pairs["part"][listed] == 0]
    bodies = engine.layout.shape_bodies[pairs["shape_a"][listed]]
    return {engine.layout.paths[body].rpartition("/")[2]: found[i] for i, body in zip(listed, bodies, strict=True)}


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_contacts_match_brute_force(kinds, seed=0):
    rng, scene = np.random.default_rng(seed), scenes.Scene(gravity=(0, 0, 0), ground=kinds[1] == "plane")
    solids = [place_pair(scene, index, kinds, rng) for index in range(SAMPLES)]
    found, overlaps = manifolds(scene), 0
    for index, (a, b) in enumerate(solids):
        distance = signed_distance(a, b)
        if f"b_{index}" in found:
            a, b = b, a
        manifold = found.get(f"a_{index}", found.get(f"b_{index}"))
        if manifold is None or not manifold["count"]:
            assert distance > -TOLERANCE, index
            continue
        normal, used = manifold["normal"].astype(float), manifold["gaps"] < 1
        gaps = manifold["gaps"][used]
        assert np.linalg.norm(normal) == pytest.approx(1, abs=1e-5), index
        assert gaps.min() > min(distance, 0) - TOLERANCE, index
        if distance < 0:
            overlaps += 1
            assert separation_along(a, b, normal) == pytest.approx(distance, abs=TOLERANCE), index
            assert gaps.min() < 0.5 * distance + TOLERANCE, index
        if -0.05 * SIZE < distance < 0:
            assert gaps.min() == pytest.approx(distance, abs=TOLERANCE), index
            for point, gap in zip(manifold["points"][used], gaps, strict=True):
                assert abs(height_above(point, a)) < TOLERANCE + abs(distance), index
                assert height_above(point, b) < 2 * max(gap, 0) + TOLERANCE + abs(distance), index
    assert overlaps > SAMPLES / 4
