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
CONTACT_OFFSET = 0.05 * SIZE
EXACT = 1e-5 * SIZE  # float32's rounding, a few metres from the origin
CONVERGED = 1e-4 * SIZE  # where GJK and EPA stop
FACE_PREFERENCE = 0.005 * SIZE  # by which an edge must be better than a face to replace it
CLOSED_FORMS = {"sphere", "capsule", "box", "plane"}
CURVED = {"cylinder", "cone", "ellipsoid"}
CORNERS = np.array(list(product((-1, 1), repeat=3)), float)


def tolerance_of(kinds):
    """How far a pair's depth may be from the true one, by the method that its narrow phase uses."""
    if {"sphere", "capsule", "plane"}.isdisjoint(kinds):  # two faces are clipped against each other
        return FACE_PREFERENCE
    if CLOSED_FORMS.issuperset(kinds):
        return EXACT
    # A curved shape's face is a polygon, which stands for a rim or a side only nearly.
    return 15 * CONVERGED if CURVED.intersection(kinds) and "sphere" not in kinds else CONVERGED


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
    offsets.write(np.full(offsets.shape, CONTACT_OFFSET))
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
    found, overlaps, tolerance = manifolds(scene), 0, tolerance_of(kinds)
    for index, (a, b) in enumerate(solids):
        distance = signed_distance(a, b)
        if f"b_{index}" in found:
            a, b = b, a
        manifold = found.get(f"a_{index}", found.get(f"b_{index}"))
        if manifold is None or not manifold["count"]:
            assert distance > CONTACT_OFFSET - tolerance, index
            continue
        normal, used = manifold["normal"].astype(float), manifold["gaps"] < 1
        gaps = manifold["gaps"][used]
        assert np.linalg.norm(normal) == pytest.approx(1, abs=1e-5), index
        assert gaps.min() > distance - tolerance, index
        if distance < 0:
            overlaps += 1
            assert separation_along(a, b, normal) == pytest.approx(distance, abs=tolerance), index
        # In a deep overlap, clipping may cut the deepest corner off.
        assert gaps.min() < distance + tolerance + (0.05 * -distance if distance < -0.05 * SIZE else 0), index
        if -0.05 * SIZE < distance < 0:
            for point, gap in zip(manifold["points"][used], gaps, strict=True):
                assert abs(height_above(point, a)) < tolerance + abs(distance), index
                assert height_above(point, b) < 2 * max(gap, 0) + 2 * tolerance + abs(distance), index
    assert overlaps > SAMPLES / 2


FLOORS = {
    "plane": (scenes.plane(), 0),
    "box": (scenes.box(1, 1, 0.5), -0.5),
    "hull": (scenes.box_hull(1, 1, 0.5), -0.5),
    "triangle": (scenes.mesh([(-2, -1, 0), (2, -1, 0), (0, 2, 0)], [(0, 1, 2)]), 0),
}
RECTANGLE = list(product((-0.1, 0.1), (-0.07, 0.07)))
# Each is 0.1 high, and has these corners where it touches.
FOOTPRINTS = {
    "box": (scenes.box(0.1, 0.07, 0.05), RECTANGLE),
    "hull": (scenes.box_hull(0.1, 0.07, 0.05), RECTANGLE),
    "capsule": (scenes.capsule(0.05, 0.1), [(-0.1, 0), (0.1, 0)]),
    "cylinder": (scenes.cylinder(0.05, 0.1, "X"), [(-0.1, 0), (0.1, 0)]),
}


@pytest.mark.parametrize("floor", FLOORS)
@pytest.mark.parametrize("kind", FOOTPRINTS)
def test_a_shape_that_lies_flat_is_carried_at_each_of_its_corners(kind, floor):
    (shape, corners), (floor_shape, height) = FOOTPRINTS[kind], FLOORS[floor]
    scene, turn = scenes.Scene(ground=False), Rotation.from_rotvec([0, 0, 0.4])
    scene.collider("/World/floor", floor_shape, (0, 0, height))
    scene.body("body", shape, (0, 0, 0.05), turn.as_quat())
    physx = scene.simulate()
    sensor = physx.create_contact_binding("/**/body", "/World/floor")
    physx.step_n_sync(60, scenes.DT)
    forces, positions, normals, gaps = (np.zeros((8, width), np.float32) for width in (1, 3, 3, 1))
    counts, starts = np.zeros((2, 1, 1), np.int32)
    sensor.read_contact_data(forces, positions, normals, gaps, counts, starts)
    count = len(corners)
    assert counts.item() == count
    found = turn.inv().apply(positions[:count])[:, :2]
    assert np.linalg.norm(found[:, None] - corners, axis=-1).min(axis=0).max() < CONVERGED
    np.testing.assert_allclose(normals[:count], count * [(0, 0, 1)], atol=1e-5)
    # Statics fixes the sum and the moments, but not how four corners share them.
    np.testing.assert_allclose(forces[:count, 0] @ np.c_[found, np.ones(count)], [0, 0, scenes.G], atol=1e-3)
    assert forces[:count].min() > 0.9 * scenes.G / count
