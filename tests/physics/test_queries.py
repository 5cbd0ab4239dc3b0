"""Rays, sweeps and overlaps against brute force, for every kind of collider."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import SceneQueryGeometryType as Geometry
from ovphysx import SceneQueryMode as Mode
from tests import scenes
from tests.physics.brute_force import Solid, height_above, separation_along, signed_distance
from tests.physics.test_shape_pairs import CORNERS, KINDS, SIZE, random_shape
from tests.scenes import ENV, Scene

TOLERANCE = 1e-3 * SIZE  # about what the brute force can tell for curved shapes
REACH = 1.0


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def placed(scene, name, kind, rng, position=(0, 0, 0)):
    shape, solid = random_shape(kind, rng)
    rotation = Rotation.random(rng=rng)
    if kind == "triangle" or rng.random() < 0.5:
        scene.collider(name, shape, position, rotation.as_quat())
    else:
        scene.body(name, shape, position, rotation.as_quat())
    return solid.turned(rotation).moved(position)


def along(solid, way):
    """All that the solid covers on its way."""
    ellipsoids = None if solid.ellipsoids is None else np.vstack(2 * [solid.ellipsoids])
    return Solid(np.vstack([solid.points, solid.points + way]), solid.radius, ellipsoids)


def aimed(rng):
    start = 0.4 * unit(rng.normal(size=3))
    return start, unit(rng.uniform(-0.9, 0.9, 3) * SIZE - start)


@pytest.mark.parametrize("kind", [*KINDS, "triangle"])
def test_a_ray_hits_where_it_enters_a_shape_and_misses_only_if_it_passes_by(kind):
    rng, outcomes = np.random.default_rng(len(kind)), []
    for _ in range(6):
        scene = Scene(ground=False)
        solid, physx = placed(scene, "target", kind, rng), scene.simulate()
        starts, ways = np.transpose([aimed(rng) for _ in range(11)], (1, 0, 2))
        batch = physx.raycast_batch(starts, ways, REACH)
        for start, way, distance, normal in zip(starts, ways, batch.distance[0], batch.normal[0], strict=True):
            single = physx.raycast(start, way, REACH, both_sides=True)
            outcomes.append(np.isfinite(distance))
            if not outcomes[-1]:
                assert single == []
                assert signed_distance(along(Solid(start[None]), REACH * way), solid) > -TOLERANCE
                continue
            # The point is on the shape, and so is a plane through it that the ray comes down on.
            point = start + distance * way
            assert height_above(point, solid) == pytest.approx(0, abs=TOLERANCE)
            assert solid.reach(normal) == pytest.approx(point @ normal, abs=2e-6)
            assert normal @ way < 0
            assert [*single[0]["position"], *single[0]["normal"]] == pytest.approx([*point, *normal], abs=1e-4)
    assert 4 <= sum(outcomes) < len(outcomes)


def probe(scene, kind, start, rng):
    """The arguments of a query, and the same as a solid."""
    if kind == "SPHERE":
        radius = rng.uniform(0.2, 0.6) * SIZE
        return Geometry.SPHERE, {"radius": radius, "position": start}, Solid(start[None], radius)
    if kind == "BOX":
        half, rotation = rng.uniform(0.2, 0.6, 3) * SIZE, Rotation.random(rng=rng)
        geometry = {"half_extent": half, "position": start, "rotation": rotation.as_quat()}
        return Geometry.BOX, geometry, Solid(CORNERS * half).turned(rotation).moved(start)
    solid = placed(scene, "probe", rng.choice([*KINDS, "triangle"]), rng, start)
    return Geometry.SHAPE, {"prim_path": f"{ENV}/probe"}, solid


@pytest.mark.parametrize("geometry", ["SPHERE", "BOX", "SHAPE"])
@pytest.mark.parametrize("kind", [*KINDS, "triangle"])
def test_a_sweep_stops_at_the_first_touch(kind, geometry):
    rng, hits = np.random.default_rng([len(kind), len(geometry)]), 0
    for _ in range(10):
        scene, (start, way) = Scene(ground=False), aimed(rng)
        way = unit(way + rng.normal(0, 0.15, 3))
        solid, (kind_of_probe, arguments, mover) = (
            placed(scene, "target", kind, rng),
            probe(scene, geometry, start, rng),
        )
        found = scene.simulate().sweep(kind_of_probe, way, REACH, **arguments)
        if not found:
            assert signed_distance(along(mover, REACH * way), solid) > -TOLERANCE
            continue
        hits += 1
        there, normal = mover.moved(found[0]["distance"] * way), np.array(found[0]["normal"])
        assert separation_along(there, solid, normal) == pytest.approx(0, abs=10 * TOLERANCE)
        assert signed_distance(there, solid) == pytest.approx(0, abs=TOLERANCE)
        assert normal @ way < 0
        assert max(height_above(found[0]["position"], each) for each in (solid, there)) < TOLERANCE
    assert hits >= 2


@pytest.mark.parametrize("geometry", ["SPHERE", "BOX", "SHAPE"])
def test_an_overlap_finds_exactly_the_shapes_that_it_touches(geometry):
    rng, outcomes = np.random.default_rng(len(geometry)), []
    for _ in range(8):
        scene = Scene(ground=False)
        solids = {kind: placed(scene, kind, kind, rng, rng.uniform(-0.11, 0.11, 3)) for kind in (*KINDS, "triangle")}
        kind_of_probe, arguments, solid = probe(scene, geometry, np.zeros(3), rng)
        found = {hit["collision"].split("/")[4] for hit in scene.simulate().overlap(kind_of_probe, **arguments)}
        for kind, other in solids.items():
            if abs(gap := signed_distance(solid, other)) > TOLERANCE or gap <= 0:
                outcomes.append(kind in found)
                assert outcomes[-1] == (gap < TOLERANCE), kind
    assert 10 < sum(outcomes) < len(outcomes) - 10


def hills(x, y):
    return 0.2 * np.sin(3 * x) * np.cos(2 * y)


def first_triangles(triangles, starts, ways):
    """Each ray against each triangle, by solving for where it crosses."""
    a, b, c = triangles.transpose(1, 0, 2)
    sides = np.stack(np.broadcast_arrays(-ways[:, None], (b - a)[None], (c - a)[None]), axis=-1)
    t, u, v = np.linalg.solve(sides, (starts[:, None] - a)[..., None])[..., 0].transpose(2, 0, 1)
    t = np.where((t >= 0) & (u >= 0) & (v >= 0) & (u + v <= 1), t, np.inf)
    return t.min(axis=1), t.argmin(axis=1)


def test_rays_find_the_first_of_a_meshs_triangles_and_name_its_face():
    rng, scene, rotation = np.random.default_rng(0), Scene(ground=False), Rotation.from_rotvec([0.2, 0.1, 0.7])
    _, quads, _ = scenes.terrain(1, 20, hills)
    points, corners = np.array(quads["points"], float), np.reshape(quads["faceVertexIndices"], (-1, 4))
    faces = rng.permutation(corners[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
    scene.collider("/World/land", (*scenes.mesh(points, faces)[:2], (1, 2, 0.5)), (3, 0, 0), rotation.as_quat())
    starts, ways = rng.uniform(-1, 1, (300, 3)) + np.array([3, 0, 0]), unit(rng.normal(size=(300, 3)))
    distances, numbers = first_triangles(rotation.apply(points * (1, 2, 0.5))[faces] + (3, 0, 0), starts, ways)
    physx, hit = scene.simulate(), np.flatnonzero(np.isfinite(distances))
    assert 50 < len(hit) < 250
    assert physx.raycast_batch(starts, ways, np.inf).distance[0] == pytest.approx(distances, abs=2e-5)
    assert [physx.raycast(starts[i], ways[i], 9, both_sides=True)[0]["face_index"] for i in hit] == list(numbers[hit])


def test_no_ray_slips_through_the_edges_and_vertices_of_a_mesh():
    scene = Scene(ground=False)
    scene.collider("/World/land", land := scenes.terrain(1, 16, hills))
    vertices = np.array(land[1]["points"]).reshape(17, 17, 3)
    aims = np.vstack([part.reshape(-1, 3) for part in (vertices, (vertices[1:] + vertices[:-1]) / 2)])
    physx, inner = scene.simulate(), aims[np.abs(aims[:, :2]).max(axis=1) < 1]
    down = physx.raycast_batch(aims + np.array([0, 0, 1]), (0, 0, -1), 2).distance
    assert down == pytest.approx(np.ones_like(down), abs=1e-6)
    slanting = physx.raycast_batch((0.3, 0.1, 7), inner - (0.3, 0.1, 7), 20).distance[0]
    assert slanting == pytest.approx(np.linalg.norm(inner - (0.3, 0.1, 7), axis=1), abs=1e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_a_tree_of_many_shapes_hides_none(shared):
    rng, scene = np.random.default_rng(1), Scene(ground=False)
    centers, radii = rng.uniform(-1, 1, (300, 3)), rng.uniform(0.02, 0.1, 300)
    for number, (center, radius) in enumerate(zip(centers, radii, strict=True)):
        scene.collider(f"{'/World/' * shared}ball_{number}", scenes.sphere(radius), center)
    scene.body("far_away", scenes.sphere(0.1), (0, 0, 99))
    starts, ways = 3 * unit(rng.normal(size=(200, 3))), rng.uniform(-1, 1, (200, 3))
    ways = unit(ways - starts)
    ahead = np.einsum("rsk,rk->rs", centers - starts[:, None], ways)
    aside = ((centers - starts[:, None]) ** 2).sum(axis=-1) - ahead**2

    def entries(grown):
        room = (radii + grown) ** 2 - aside
        return np.where(room > 0, ahead - np.sqrt(np.abs(room)), np.inf)

    physx = scene.simulate(3)
    hits = physx.raycast_batch(starts, ways, 10)
    assert hits.distance == pytest.approx(np.tile(entries(0).min(axis=1), (3, 1)), abs=2e-5)
    for ray in range(20):
        everything = physx.raycast(starts[ray], ways[ray], 10, Mode.ALL, world=1)
        swept = physx.sweep(Geometry.SPHERE, ways[ray], 10, Mode.ALL, world=1, radius=0.1, position=starts[ray])
        for found, expected in ((everything, entries(0)[ray]), (swept, entries(0.1)[ray])):
            order = np.argsort(expected)[: np.isfinite(expected).sum()]
            assert [int(hit["collision"].rpartition("_")[2]) for hit in found] == list(order)
            assert [hit["distance"] for hit in found] == pytest.approx(expected[order], abs=1e-4)


def test_a_plane_stops_rays_and_sweeps_at_their_heights():
    physx, slant = Scene().simulate(), (0.6, 0, -0.8)
    assert physx.raycast((0, 0, 2), slant, 9)[0]["position"] == pytest.approx((1.5, 0, 0), abs=1e-6)
    ball = physx.sweep(Geometry.SPHERE, slant, 9, radius=0.4, position=(0, 0, 2))[0]
    assert [ball["distance"], *ball["position"], *ball["normal"]] == pytest.approx([2, 1.2, 0, 0, 0, 0, 1], abs=1e-5)
    on_edge = {"half_extent": (1, 1, 1), "rotation": Rotation.from_euler("x", 45, degrees=True).as_quat()}
    assert physx.sweep(Geometry.BOX, (0, 0, -1), 9, position=(0, 0, 2), **on_edge)[0]["distance"] == pytest.approx(
        2 - np.sqrt(2)
    )
    assert [len(physx.overlap(Geometry.BOX, position=(0, 0, z), **on_edge)) for z in (1.4, 1.42)] == [1, 0]


@pytest.mark.parametrize(
    ("shape", "top"),
    [(scenes.cylinder(0.5, 1), 1), (scenes.cone(0.5, 1), 1), (scenes.box(1), 1), (scenes.capsule(0.5, 1), 0.5)],
)
def test_rays_along_the_axes_and_from_far_away_are_exact(shape, top):
    scene = Scene(ground=False)
    scene.collider("target", shape)
    hits = scene.simulate().raycast_batch(
        [(0, 0, 3), (0, 0, -3), (0, 0, 1000)], [(0, 0, -1), (0, 0, 1), (0, 0, -1)], 1e4
    )
    assert hits.distance[0] == pytest.approx([3 - top, 3 - top, 1000 - top], rel=2e-7)
    assert hits.normal[0] == pytest.approx(np.array([(0, 0, 1), (0, 0, -1), (0, 0, 1)]), abs=1e-4)


def test_a_ray_that_starts_on_a_surface_can_pass_out_of_it():
    scene, turns = Scene(ground=False), Rotation.random(50, rng=np.random.default_rng(0))
    places = np.outer(np.arange(50), [1.0, 0, 0])
    for index, turn in enumerate(turns):
        scene.collider(f"/World/box_{index}", scenes.box(0.1), places[index], turn.as_quat())
    starts, ways = places + turns.apply([0, 0, 0.1]), turns.apply([0.96, 0, -0.28])
    rays = {"directions": np.float32(ways), "distance": 0.3, "ignore_inside": True}
    assert np.isinf(scene.simulate().raycast_batch(np.float32(starts), **rays).distance).all()
    above = np.float32(starts + turns.apply([0, 0, 0.001]))
    assert np.isfinite(scene.simulate().raycast_batch(above, **rays).distance).all()
