from collections import defaultdict

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx.description import ShapeKind
from ovphysx.geometry.surface import triangulate
from ovphysx.tensors.errors import PhysXValueError
from tests.usd.authoring import (
    BOTH,
    COLLIDER,
    ELL,
    KINEMATIC,
    SQUARE,
    bind,
    close,
    in_world,
    inertia,
    load,
    material,
    mesh,
    prim,
    prism,
    warned,
    xform,
)


def grid(size):
    points = [(x, y, 0) for x in range(size + 1) for y in range(size + 1)]
    corners = (x * (size + 1) + y for x in range(size) for y in range(size))
    return points, [(i, i + size + 1, i + size + 2, i + 1) for i in corners]


def static(points, faces, *lines):
    return load(material("ice", 0), material("tar", 2), prim("Mesh", "a", COLLIDER, mesh(points, faces, None), *lines))


def subset(name, faces, *lines):
    return prim("GeomSubset", name, "", f"int[] indices = {faces}", *lines)


def areas(triangles):
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def triangles_of(scene, row=0):
    cooked = scene.meshes[scene.colliders["mesh"][row]]
    return in_world(scene, scene.colliders[row], cooked.vertices)[cooked.triangles]


def assert_wings_match_brute_force(scene):
    found, across = {}, defaultdict(set)
    for collider in scene.colliders:
        cooked = scene.meshes[collider["mesh"]]
        points = [*map(tuple, in_world(scene, collider, cooked.vertices).round(3)), None]
        for corners, wings in zip(cooked.triangles, cooked.wings, strict=True):
            for i in range(3):
                start, end, far = (points[corner] for corner in np.roll(corners, -i))
                found[frozenset((start, end)), far] = points[wings[i]]
                across[frozenset((start, end))].add(far)
    assert found == {(edge, far): next(iter(across[edge] - {far}), None) for edge, far in found}


def test_triangles_cover_star_shaped_polygons_without_folding():
    rng = np.random.default_rng(0)
    counts, polygons, normals = rng.integers(4, 20, 200), [], Rotation.random(200, rng=0)
    for count, turn in zip(counts, normals, strict=True):
        angles = (np.arange(count) + rng.uniform(0, 0.9, count)) * 2 * np.pi / count
        polygons.append(turn.apply(rng.uniform(0.1, 1, (count, 1)) * np.c_[np.cos(angles), np.sin(angles), 0 * angles]))
    points = np.vstack(polygons)
    triangles, owners = triangulate(points, counts, np.arange(len(points)))
    signed = (areas(points[triangles]) * normals.apply([0, 0, 1])[owners]).sum(axis=1)
    assert signed.min() > 0 and np.bincount(owners).tolist() == (counts - 2).tolist()
    expected = [np.linalg.norm(np.cross(polygon, np.roll(polygon, -1, axis=0)).sum(axis=0)) / 2 for polygon in polygons]
    assert np.bincount(owners, signed) == close(expected)


@pytest.mark.parametrize(
    ("outline", "area", "rims"),
    [
        ([(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (0, 2), (0, 1)], 4, 7),
        ([(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)], 8, 8),
        ([(0, 0), (1, 0), (1, 0), (1, 1), (0, 1)], 1, 4),
    ],
    ids=["straight corners", "a bridge to a hole", "a repeated corner"],
)
def test_awkward_polygons_keep_their_area_and_their_rim(outline, area, rims):
    for first in range(len(outline)):
        scene = static([(x, y, 0) for x, y in outline], [np.roll(range(len(outline)), first)])
        assert np.abs(areas(triangles_of(scene))).sum() == close(area)
        assert (scene.meshes[0].wings < 0).sum() == rims


def test_wings_are_found_across_repeated_vertices_and_mixed_windings():
    rng = np.random.default_rng(0)
    points, faces = grid(5)
    soup = np.array([points[i] for face in faces for i in face[:: rng.choice([1, -1])]], float)
    scene = static(soup * (1 + 1e-7 * rng.uniform(-1, 1, soup.shape)), np.arange(100).reshape(-1, 4))
    (cooked,) = scene.meshes
    assert (len(cooked.vertices), len(cooked.triangles), (cooked.wings < 0).sum()) == (36, 50, 20)
    assert_wings_match_brute_force(scene)


def test_a_floor_carries_on_under_a_wall():
    points = [(0, -1, 0), (0, 1, 0), (-1, 0, 0), (0, 0, 1), (1, 0, 0)]
    (cooked,) = static(points, [(0, 1, 2), (0, 1, 3), (1, 0, 4)]).meshes
    on_floor = (cooked.vertices[cooked.triangles][:, :, 2] < 0).all(axis=1)
    assert sorted(cooked.vertices[cooked.wings[on_floor].max(axis=1)].tolist()) == [[-1, 0, -0.5], [1, 0, -0.5]]


def test_holes_repeats_and_faces_without_area_are_dropped():
    points, faces = grid(2)
    extra = [(0, 1, 2), (0, 0, 1), (0, 1), (), (4, 3, 0)]
    scene = static([*points, (99, 99, 99)], faces + extra, "int[] holeIndices = [2, 3]")
    assert np.linalg.norm(areas(triangles_of(scene)), axis=1) == close([0.5] * 4)
    (collider,) = scene.colliders
    assert collider["half_extents"] == close([0.5, 1, 0]) and collider["center"] == close([0.5, 1, 0])
    assert scene.warnings == ()


@pytest.mark.parametrize("approximation", ["none", "convexDecomposition", "boundingCube", "boundingSphere"])
@pytest.mark.parametrize("content", [([], []), ([(1, 1, 1)] * 3, [(0, 1, 2)]), ([(1, 1, 1)], [()])])
def test_a_mesh_without_area_is_named(content, approximation):
    scene = load(prim("Mesh", "a", COLLIDER, mesh(*content, approximation)))
    assert (len(scene.colliders), scene.warnings) == (0, ("/a: has no area, and is left out",))


def test_runs_of_triangles_stay_close_together():
    points, faces = grid(48)
    triangles = triangles_of(static(points, np.random.default_rng(0).permutation(faces)))
    for run, ideal in ((16, 8**0.5), (256, 128**0.5)):
        assert np.ptp(triangles.reshape(-1, run * 3, 3), axis=1)[:, :2].mean() < 1.7 * ideal


def test_each_subset_with_a_material_is_a_collider_and_wings_cross_between_them():
    subsets = subset("cold", [0, 1], bind("ice")), subset("painted", [2]), subset("sticky", [1, 8], bind("tar"))
    scene = static(*grid(3), xform((1, 2, 3), (0, 0, 90), (2, -1, 1)), *subsets)
    assert scene.colliders[["path", "dynamic_friction"]].tolist() == [("/a", 0.5), ("/a/cold", 0), ("/a/sticky", 2)]
    assert [len(cooked.triangles) for cooked in scene.meshes] == [12, 4, 2]
    assert scene.colliders["half_extents"][2] == close([1, 0.5, 0])
    assert warned(scene) == ["/a/sticky"] and scene.frames.keys() >= set(scene.colliders["path"])
    assert_wings_match_brute_force(scene)


def test_a_subset_of_a_hull_or_of_missing_faces_is_named():
    part = subset("part", [1], bind("ice"))
    assert warned(load(material("ice", 0), prim("Mesh", "a", BOTH, mesh(*ELL), part))) == ["/a/part"]
    with pytest.raises(PhysXValueError, match=r"^/a/part: indices holds 1, but there are 1 faces$"):
        static(*SQUARE, part)


@pytest.mark.parametrize("approximation", [None, "none", "meshSimplification", "sdf"])
def test_a_kinematic_mesh_is_exact_and_weighs_what_it_encloses(approximation):
    scene = load(prim("Mesh", "a", BOTH, KINEMATIC, mesh(*ELL, approximation), xform(scale=(1, 1, -1))))
    assert (scene.colliders["kind"].tolist(), scene.warnings) == ([ShapeKind.MESH], ())
    (body,) = scene.bodies
    assert (body["mass"], body["com_pose"][:3]) == (close(3000), close([5 / 6, 5 / 6, -0.5]))
    assert inertia(body)[2, 2] == close(3000 / 6 + 1000 * (2 / 9 + 5 / 9 + 5 / 9))


@pytest.mark.parametrize("approximation", [None, "meshSimplification", "wireframe"])
def test_a_dynamic_triangle_mesh_is_its_hull_with_a_warning(approximation):
    scene = load(prim("Mesh", "a", BOTH, mesh(*ELL, approximation)))
    assert (scene.colliders["kind"].tolist(), set(warned(scene))) == ([ShapeKind.HULL], {"/a"})


def test_instances_and_equal_meshes_share_one_mesh_at_any_scale():
    ground = prim("Mesh", "mesh", COLLIDER, mesh(*ELL, None))
    instance = "instanceable = true\nreferences = </part>"
    copies = (prim("Xform", f"i{i}", "", xform(scale=(i, 1, 2)), metadata=instance) for i in (2, 3))
    scene = load(prim("Xform", "part", "", ground, specifier="class"), *copies, ground)
    assert len(scene.meshes) == 1
    corners = [triangles_of(scene, row).max(axis=(0, 1)) for row in range(3)]
    assert np.array(corners) == close([[4, 2, 2], [6, 2, 2], [2, 2, 1]])


def test_triangles_know_their_faces_and_which_were_repeated_for_the_back():
    points, faces = grid(2)
    back, again = (faces[1][0], *faces[1][:0:-1]), faces[2]
    scene = static(points, [*faces, back, again], "int[] holeIndices = [0]", subset("cold", [3], bind("ice")))
    assert [sorted(cooked.faces) for cooked in scene.meshes] == [[1, 1, 2, 2], [3, 3]]
    for row, cooked in enumerate(scene.meshes):
        assert (triangles_of(scene, row).mean(axis=1) // 1 @ (2, 1, 0) == cooked.faces).all()
        assert (cooked.both_sides == (cooked.faces == 1)).all() and cooked.faces.dtype == np.int32


@pytest.mark.parametrize("left_handed", [False, True])
@pytest.mark.parametrize("scale", [(1, 2, 3), (-1, 2, 3), (1, 2, -3), (-1, -2, 3), (-1, -2, -3)])
@pytest.mark.parametrize("how", ["plain", "instanced", "merged"])
def test_triangles_face_outwards_whatever_the_orientation_and_mirroring(how, scale, left_handed):
    points, faces = prism([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    lines = [mesh(np.subtract(points, (0, 0, 0.5)), [face[:: -1 if left_handed else 1] for face in faces], None)]
    lines += ['uniform token orientation = "leftHanded"'] * left_handed
    placed = xform(rotate=(10, 20, 30), scale=scale)
    arrays = "int[] protoIndices = [0, 0]", "point3f[] positions = [(0, 0, 0), (0, 0, 0)]", "rel prototypes = </a/b>"
    scales = f"float3[] scales = [(1, 1, 1), {scale}]"
    members = prim("Mesh", "b", "", *lines), prim("Mesh", "c", "", *lines, placed)
    scene = load(
        {
            "plain": prim("Mesh", "a", COLLIDER, *lines, placed),
            "instanced": prim("PointInstancer", "a", "", *arrays, scales, prim("Mesh", "b", COLLIDER, *lines)),
            "merged": prim("Xform", "a", f"{COLLIDER} PhysxMeshMergeCollisionAPI", xform(scale=(1, -1, 1)), *members),
        }[how]
    )
    triangles = np.vstack([triangles_of(scene, row) for row in range(len(scene.colliders))])
    assert len(triangles) == (12 if how == "plain" else 24)
    assert ((areas(triangles) * triangles.mean(axis=1)).sum(axis=1) > 0).all()
    assert sorted(scene.meshes[0].faces) == np.arange(12 if how == "merged" else 6).repeat(2).tolist()
