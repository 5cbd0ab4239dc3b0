import itertools
import math

import numpy as np
import pytest
from pxr import UsdGeom
from scipy.spatial import distance_matrix
from scipy.spatial.transform import Rotation

from ovphysx.description import CombineMode, ShapeKind
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import describe
from tests.usd.authoring import (
    BODY,
    BOTH,
    COLLIDER,
    TETRAHEDRON,
    apply,
    bind,
    close,
    inertia,
    load,
    material,
    mesh,
    prim,
    reach,
    stage,
    warned,
    xform,
)

CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("kind", ["Cube", "Mesh"])
def test_corners_land_where_usd_draws_them(kind, seed):
    rng = np.random.default_rng(seed)
    sheared = seed % 3 == 0

    def random_xform(even):
        scale = rng.uniform(0.5, 2, 1 if even else 3) * rng.choice([-1, 1], 3)
        return xform(rng.normal(size=3), rng.uniform(-180, 180, 3), scale)

    shape = prim(kind, "shape", COLLIDER, random_xform(False), mesh(*TETRAHEDRON))
    source = stage(
        prim("Xform", "a", "", random_xform(True), prim("Xform", "b", BODY, random_xform(not sheared), shape))
    )
    scene = describe(source)

    matrix = np.array(UsdGeom.XformCache().GetLocalToWorldTransform(source.GetPrimAtPath("/a/b/shape")))
    expected = (CORNERS if kind == "Cube" else np.array(TETRAHEDRON[0])) @ matrix[:3, :3] + matrix[3, :3]
    (collider,) = scene.colliders
    is_box = kind == "Cube" and not sheared
    local = CORNERS * collider["half_extents"] if is_box else scene.hulls[0].vertices
    actual = apply(scene.bodies["pose"][0], apply(collider["pose"], local))
    assert distance_matrix(expected, actual).min(axis=1).max() < 1e-9
    assert np.abs(local).max(axis=0) == close(collider["half_extents"])
    assert warned(scene) == ["/a/b/shape"] * sheared


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    ("kind", "radii"),
    [("Capsule", "double radius = 1"), ("Capsule_1", "double radiusTop = 1\ndouble radiusBottom = 1")],
)
def test_a_capsule_lies_along_its_axis(kind, radii, axis):
    lines = radii, "double height = 3", f'token axis = "{"XYZ"[axis]}"', xform(scale=(2, -2, 2))
    scene = load(prim(kind, "a", BOTH, *lines))
    (capsule,) = scene.colliders
    assert (capsule["kind"], capsule["radius"], scene.warnings) == (ShapeKind.CAPSULE, 2, ())
    assert np.abs(apply(capsule["pose"], capsule["half_extents"])) == close(3 * np.eye(3)[axis])


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("sign", [1, -1])
def test_a_plane_faces_along_its_axis(axis, sign):
    scale = np.where(np.eye(3)[axis], sign, 3)
    (plane,) = load(prim("Plane", "a", COLLIDER, f'token axis = "{"XYZ"[axis]}"', xform(scale=scale))).colliders
    assert Rotation.from_quat(plane["pose"][3:]).apply([0, 0, 1]) == close(sign * np.eye(3)[axis])
    assert len(set(np.abs(plane["pose"][3:])) - {0}) == 1


def test_a_plane_is_left_off_a_dynamic_body_only():
    plane = prim("Plane", "plane", COLLIDER, "float physics:mass = 3")
    scene = load(prim("Xform", "a", BODY, plane), prim("Xform", "b", BODY, "bool physics:kinematicEnabled = 1", plane))
    assert (scene.colliders["path"].tolist(), warned(scene)) == (["/b/plane"], ["/a/plane"])


ROUND_REACH = {  # for a radius of 0.5 and a height of 3, from a direction's parts along and across the axis
    "Sphere": lambda along, across: 0.5 * math.hypot(along, across),
    "Capsule": lambda along, across: 1.5 * abs(along) + 0.5 * math.hypot(along, across),
    "Cylinder": lambda along, across: 1.5 * abs(along) + 0.5 * across,
    "Cone": lambda along, across: max(1.5 * along, 0.5 * across - 1.5 * along),
}


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("kind", ROUND_REACH)
def test_round_shapes_are_exact_under_any_scale_and_mirror(kind, axis):
    rng = np.random.default_rng(axis)
    lines = "double radius = 0.5", "double height = 3", f'token axis = "{"XYZ"[axis]}"'
    moves = [xform(rng.normal(size=3), rng.uniform(-99, 99, 3), rng.uniform(0.5, 2, 3) * signs) for signs in CORNERS]
    source = stage(*(prim(kind, f"s{i}", BOTH, *lines, move) for i, move in enumerate(moves)))
    scene = describe(source)
    assert (scene.colliders["kind"].tolist(), scene.warnings) == ([ShapeKind[kind.upper()]] * 8, ())
    assert (scene.colliders["stretch"] == 1).all() == (kind in ("Cylinder", "Cone"))
    for collider in scene.colliders:
        matrix = np.array(UsdGeom.XformCache().GetLocalToWorldTransform(source.GetPrimAtPath(collider["path"])))
        for direction in rng.normal(size=(6, 3)):
            along, *across = np.roll(matrix[:3, :3] @ direction, -axis)
            expected = matrix[3, :3] @ direction + ROUND_REACH[kind](along, math.hypot(*across))
            assert reach(scene, collider, direction) == close(expected)
        axes = Rotation.from_quat(collider["pose"][3:]).as_matrix()
        assert np.abs(axes) == close(np.roll(np.eye(3), -collider["axis"], axis=1))


def test_an_elliptical_cone_has_its_closed_form_mass():
    (body,) = load(prim("Cone", "a", BOTH, xform(scale=(2, 3, -4)))).bodies
    mass = 1000 * math.pi * 2 * 3 * 8 / 3
    x, y, z = 3 / 20 * 2**2, 3 / 20 * 3**2, 3 / 80 * 8**2
    assert (body["mass"], body["com_pose"][:3]) == (close(mass), close([0, 0, 2]))
    assert inertia(body) == close(mass * np.diag([y + z, x + z, x + y]))


def test_a_sheared_sphere_is_an_ellipsoid():
    scene = load(
        prim("Xform", "a", "", xform(scale=(1, 2, 3)), prim("Sphere", "b", COLLIDER, xform(rotate=(9, 20, 40))))
    )
    assert scene.colliders["kind"].tolist() == [ShapeKind.SPHERE]
    for direction in np.random.default_rng(0).normal(size=(6, 3)):
        assert reach(scene, scene.colliders[0], direction) == close(np.linalg.norm(direction * [1, 2, 3]))


@pytest.mark.parametrize(
    ("bottom", "top", "kind"), [(1, 1, "CYLINDER"), (1, 0, "CONE"), (0, 1, "CONE"), (1, 2, "HULL")]
)
def test_only_a_cylinder_with_two_different_radii_is_a_hull(bottom, top, kind):
    scene = load(prim("Cylinder_1", "a", BOTH, f"double radiusBottom = {bottom}", f"double radiusTop = {top}"))
    assert (scene.colliders["kind"][0], warned(scene)) == (ShapeKind[kind], ["/a"] * (kind == "HULL"))
    assert reach(scene, scene.colliders[0], np.array([1, 0, 1])) == close(1 + top)
    assert scene.bodies["mass"][0] == close(2000 * math.pi * (bottom**2 + bottom * top + top**2) / 3)


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("Mesh", 'token physics:approximation = "convexHull"'),
        ("Mesh", mesh([(0, 0, 0), (1, 1, 1), (2, 2, 2)], [(0, 1, 2)])),
        ("Sphere", "double radius = 0"),
        ("Cube", xform(scale=(1, 0, 0))),
        ("Points", ""),
        ("Xform", ""),
    ],
)
def test_a_collider_without_area_is_named_and_left_out(kind, line):
    scene = load(prim(kind, "a", BOTH, line))
    assert (len(scene.bodies), len(scene.colliders), warned(scene)) == (1, 0, ["/a"])


def test_a_flattened_cube_is_a_polygon():
    (hull,) = load(prim("Cube", "a", COLLIDER, xform(rotate=(10, 20, 30), scale=(2, 3, 0)))).hulls
    assert np.abs(hull.vertices) == close([[2, 3, 0]] * 4)


def test_equal_meshes_share_a_hull_however_they_are_turned_and_scaled():
    rng = np.random.default_rng(0)
    turns = [xform(rng.normal(size=3), rng.uniform(-180, 180, 3), [scale] * 3) for scale in (0.1, 0.1, 0.2, 0.1)]
    scene = load(*(prim("Mesh", f"m{i}", BOTH, mesh(*TETRAHEDRON), turn) for i, turn in enumerate(turns)))
    assert (scene.colliders["hull"].tolist(), len(scene.hulls)) == ([0, 0, 0, 0], 1)
    assert scene.colliders["stretch"][:, 0] == close([0.1, 0.1, 0.2, 0.1])


def test_collision_on_a_group_reaches_each_shape_once_through_instances():
    part = prim("Xform", "part", "", prim("Mesh", "mesh", "", mesh(*TETRAHEDRON, None)), specifier="class")
    below = [
        prim("Xform", "instance", metadata="instanceable = true\nreferences = </part>"),
        prim("Cube", "own", COLLIDER, "float physxCollision:contactOffset = 0.5"),
        prim("Cube", "off", COLLIDER, "bool physics:collisionEnabled = 0"),
    ]
    settings = 'token physics:approximation = "convexHull"', "float physxCollision:restOffset = 0.25"
    visual = prim("Cube", "solid", COLLIDER, prim("Sphere", "visual"))
    scene = load(part, prim("Scope", "group", COLLIDER, *settings, *below), visual)
    assert scene.colliders["path"].tolist() == ["/group/instance/mesh", "/group/own", "/solid"]
    assert scene.colliders["rest_offset"].tolist() == [0.25, 0, 0]
    np.testing.assert_equal(scene.colliders["contact_offset"], [math.nan, 0.5, math.nan])
    assert scene.warnings == ()


@pytest.mark.parametrize(("strength", "own"), [("weakerThanDescendants", 2), ("strongerThanDescendants", 1)])
def test_materials_follow_binding_strength(capfd, strength, own):
    shapes = [prim("Cube", "inherits", COLLIDER), *(prim("Cube", f"c{i}", COLLIDER, bind("two")) for i in range(200))]
    scene = load(material("one", 1), material("two", 2), prim("Xform", "a", "", bind("one", strength), *shapes))
    assert scene.colliders["dynamic_friction"].tolist() == [1] + [own] * 200
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("on_scene", "default"), [("", 0.5), (bind("rough"), 3)])
def test_default_materials(on_scene, default):
    scene = load(
        material("rough", 3),
        prim("Material", "empty", "PhysicsMaterialAPI"),
        prim("Material", "paint"),
        prim("PhysicsScene", "scene", "", on_scene),
        prim("Cube", "bare", COLLIDER),
        prim("Cube", "painted", COLLIDER, "rel material:binding = </paint>"),
        prim("Cube", "dangling", COLLIDER, bind("absent")),
        prim("Cube", "slippery", COLLIDER, bind("empty")),
    )
    assert scene.colliders["static_friction"].tolist() == [default, default, default, 0]
    assert warned(scene) == ["/dangling"]


def test_material_values_and_modes():
    lines = "float physics:restitution = 0.25", 'token physxMaterial:frictionCombineMode = "multiply"'
    (collider,) = load(material("m", 0.75, *lines), prim("Cube", "a", COLLIDER, bind("m"))).colliders
    fields = ["static_friction", "dynamic_friction", "restitution", "friction_mode", "restitution_mode"]
    assert collider[fields].item() == (0.75, 0.75, 0.25, CombineMode.MULTIPLY, CombineMode.AVERAGE)


@pytest.mark.parametrize("line", ["float physics:restitution = 2", 'token physxMaterial:frictionCombineMode = "sum"'])
def test_an_impossible_material_is_named(line):
    with pytest.raises(PhysXValueError, match=r"^/m: "):
        load(material("m", 1, line), prim("Cube", "a", COLLIDER, bind("m")))


def test_compliance_and_resistance_to_turning_are_only_what_is_authored():
    lines = [
        "float physxMaterial:compliantContactStiffness = 1000",
        "float physxMaterial:compliantContactDamping = 20",
        'token physxMaterial:dampingCombineMode = "max"',
        "bool physxMaterial:compliantContactAccelerationSpring = 1",
        "float newton:torsionalFriction = 0.25",
        "float newton:rollingFriction = 0.125",
    ]
    shapes = prim("Cube", "a", COLLIDER, bind("soft")), prim("Cube", "b", COLLIDER, bind("bare"))
    scene = load(material("soft", 1, *lines), prim("Material", "bare", "PhysxMaterialAPI"), *shapes)
    fields = ["stiffness", "damping", "damping_mode", "acceleration_spring", "torsional_friction", "rolling_friction"]
    assert scene.colliders[fields].tolist() == [(1000, 20, CombineMode.MAX, True, 0.25, 0.125), (0, 0, 0, False, 0, 0)]
    assert scene.warnings == ()


@pytest.mark.parametrize(
    ("authored", "rest", "contact"),
    [
        ({"newton:contactMargin": 1, "newton:contactGap": "-inf"}, 1, math.nan),
        ({"newton:contactMargin": 1, "newton:contactGap": 2}, 1, 3),
        ({"newton:contactMargin": 1, "newton:contactGap": 2, "physxCollision:restOffset": 0}, 0, 2),
        ({"newton:contactMargin": 1, "newton:contactGap": 2, "physxCollision:contactOffset": 5}, 1, 5),
    ],
)
def test_physx_offsets_win_over_newtons_margin_and_gap(authored, rest, contact):
    (collider,) = load(prim("Cube", "a", COLLIDER, *(f"float {k} = {v}" for k, v in authored.items()))).colliders
    np.testing.assert_equal(collider[["rest_offset", "contact_offset"]].item(), (rest, contact))
