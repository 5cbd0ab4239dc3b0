import itertools
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.usd.authoring import (
    BODY,
    BOTH,
    COLLIDER,
    KINEMATIC,
    TETRAHEDRON,
    close,
    inertia,
    load,
    mesh,
    prim,
    warned,
    xform,
)


def mass(value):
    return f"float physics:mass = {value}"


def density(value):
    return f"float physics:density = {value}"


def cube(name, *lines):
    return prim("Cube", name, COLLIDER, "double size = 1", *lines)


def test_a_box_keeps_its_own_axes_and_a_sphere_its_closed_form():
    box, ball = load(
        prim("Cube", "a", BOTH, xform(rotate=(9, 8, 7), scale=(3, 1, 2))), prim("Sphere", "b", BOTH)
    ).bodies
    assert box["principal_inertia"] == close(np.array([5, 13, 10]) * 48000 / 3)
    assert box["com_pose"].tolist() == [0, 0, 0, 0, 0, 0, 1]
    assert ball["principal_inertia"] == close([0.4 * 4000 / 3 * math.pi] * 3)


def test_a_mirrored_tetrahedron_has_its_centroid_and_volume():
    (body,) = load(prim("Mesh", "a", BOTH, mesh(*TETRAHEDRON), xform(scale=(-2, 1, 1)))).bodies
    assert body["mass"] == close(2000)
    assert body["com_pose"][:3] == close([-0.5, 0.5, 0.75])


def test_defaults_scale_with_units():
    header = "metersPerUnit = 0.01\nkilogramsPerUnit = 0.001"
    water, bare = load(prim("Cube", "a", BOTH), prim("Xform", "b", BODY), header=header).bodies
    assert (water["mass"], bare["mass"]) == (close(8), close(1000))
    assert bare["principal_inertia"] == close([0.4 * 1000 * 10**2] * 3)


@pytest.mark.parametrize(
    ("above", "on_body", "on_first", "total", "share_of_first"),
    [
        ("", "", "", 1007, 7 / 1007),
        (density(3), "", "", 6, 1 / 2),
        (density(3), density(2), "", 4, 1 / 2),
        ("", density(2), density(6), 8, 3 / 4),
        ("", density(2), f"{mass(18)}\n{density(6)}", 20, 9 / 10),
        ("", f"{mass(5)}\n{density(2)}", mass(18), 5, 9 / 10),
        ("", mass(0), "bool physics:collisionEnabled = 0", 1000, 0),
    ],
)
def test_mass_beats_density_beats_material_beats_water(above, on_body, on_first, total, share_of_first):
    first = cube("first", xform((1, 0, 0)), "rel material:binding:physics = </m>", on_first)
    body = prim("Xform", "body", BODY, on_body, first, cube("second"))
    scene = load(prim("Material", "m", "PhysicsMaterialAPI", density(7)), prim("Xform", "a", "", above, body))
    assert (scene.bodies["mass"][0], scene.bodies["com_pose"][0, 0]) == (close(total), close(share_of_first))
    assert scene.warnings == ()


def test_mass_on_a_group_is_shared_by_its_shapes_and_not_by_nested_bodies():
    group = prim("Xform", "group", COLLIDER, mass(6), cube("a", xform((1, 0, 0))), cube("b", xform((3, 0, 0))))
    scene = load(prim("Xform", "body", BODY, density(2), group, cube("c"), prim("Xform", "nested", BODY, cube("d"))))
    assert scene.bodies["mass"] == close([8, 1000])
    assert scene.bodies["com_pose"][0, 0] == close(1.5)


@pytest.mark.parametrize("seed", range(5))
def test_a_compound_equals_its_point_masses(seed):
    rng = np.random.default_rng(seed)
    gauss = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) / math.sqrt(3)  # exact for second moments
    shapes, points, weights = [], [], []
    for i in range(4):
        position, angles, scale = rng.normal(size=3), rng.uniform(-180, 180, 3), rng.uniform(0.5, 2, 3)
        shapes.append(cube(f"c{i}", xform(position, angles, scale), mass(i)))
        points += list(Rotation.from_euler("xyz", angles, degrees=True).apply(gauss * scale) + position)
        weights += [(i or 1000 * scale.prod()) / 8] * 8
    (body,) = load(prim("Xform", "body", BODY, xform((9, 9, 9), (10, 20, 30)), *shapes)).bodies

    centre = np.average(points, axis=0, weights=weights)
    expected = sum(w * (r @ r * np.eye(3) - np.outer(r, r)) for w, r in zip(weights, points - centre, strict=True))
    assert body["com_pose"][:3] == close(centre)
    assert inertia(body) == close(expected)


EXPLICIT = (
    mass(3),
    "float3 physics:diagonalInertia = (4, 2, 3)",
    "point3f physics:centerOfMass = (1, 0, 0)",
    "quatf physics:principalAxes = (0.8, 0, 0, 0.6)",
)


def test_explicit_values_come_back_as_written_with_the_centre_scaled():
    (body,) = load(prim("Cube", "a", BOTH, *EXPLICIT, xform(scale=(2, 2, 2)))).bodies
    assert (body["mass"], body["principal_inertia"].tolist()) == (3, [4, 2, 3])
    assert body["com_pose"] == close([2, 0, 0, 0, 0, 0.6, 0.8])


def test_explicit_values_on_a_collider_are_in_its_frame():
    (body,) = load(prim("Xform", "a", BODY, cube("c", *EXPLICIT, xform((0, 0, 5), (0, 0, 90))))).bodies
    axes = (Rotation.from_euler("z", 90, degrees=True) * Rotation.from_quat([0, 0, 0.6, 0.8])).as_matrix()
    assert body["com_pose"][:3] == close([0, 1, 5])
    assert inertia(body) == close(axes @ np.diag([4, 2, 3]) @ axes.T)


def test_a_moved_centre_adds_a_parallel_axis_term_only_with_colliders():
    lines = mass(6), "point3f physics:centerOfMass = (0, 0, 2)"
    solid, bare = load(prim("Xform", "a", BODY, *lines, cube("c")), prim("Xform", "b", BODY, *lines)).bodies
    assert solid["principal_inertia"] == close([25, 25, 1])
    assert bare["principal_inertia"] == close([0.024] * 3)


def test_an_inertia_with_a_zero_moment_is_computed_with_a_warning():
    scene = load(prim("Xform", "a", BODY, mass(6), "float3 physics:diagonalInertia = (5, 0, 5)", cube("c")))
    assert scene.bodies["principal_inertia"][0] == close([1, 1, 1])
    assert warned(scene) == ["/a"]


@pytest.mark.parametrize("is_on_collider", [False, True])
@pytest.mark.parametrize(
    ("moments", "mended"),
    [
        ((0.01, 0.02, 0.04), (0.015, 0.025, 0.04)),
        ((900, 1, 1), (900, 450, 450)),
        ((1e-7, 5e-7, 1e-7), (2.5e-7, 5e-7, 2.5e-7)),
    ],
)
def test_an_inertia_that_no_body_can_have_is_made_possible(moments, mended, is_on_collider):
    line = f"float3 physics:diagonalInertia = {moments}"
    shape = prim("Cube", "shape", COLLIDER, line * is_on_collider)
    scene = load(prim("Xform", "body", BODY, line * (not is_on_collider), shape))
    np.testing.assert_allclose(inertia(scene.bodies[0]), np.diag(mended), atol=1e-6 * max(mended))
    (warning,) = scene.warnings
    assert warning.startswith(f"/body{'/shape' * is_on_collider}: impossible inertia")


def test_a_plate_and_a_kinematic_body_keep_their_inertia_without_a_word():
    plate = prim("Cube", "plate", BOTH, "float3 physics:diagonalInertia = (0.3333, 0.3333, 0.6667)")
    scene = load(plate, prim("Cube", "lift", BOTH, KINEMATIC, "float3 physics:diagonalInertia = (1, 1, 9)"))
    assert scene.bodies["principal_inertia"] == close([(0.3333, 0.3333, 0.6667), (1, 1, 9)])
    assert scene.warnings == ()
