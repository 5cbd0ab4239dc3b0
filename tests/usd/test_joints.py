"""What a joint authors, and the joints that are in no tree."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError
from ovphysx.usd import describe, open_stage
from tests.usd.authoring import BODY, COLLIDER, KINEMATIC, close, load, prim, text, warned, xform
from tests.usd.jointing import ROOT, floats, hinge_dof, joint, limit, link, only, robot, rows_of, state

DEGREE = math.pi / 180


@pytest.mark.parametrize(("kind", "axis", "unit"), [("Revolute", "angular", DEGREE), ("Prismatic", "linear", 1)])
def test_degrees_become_radians_and_lengths_stay(kind, axis, unit):
    drive = {"stiffness": 1, "damping": 2, "targetPosition": 3, "targetVelocity": 4, "maxForce": 5}
    physx = {"maxJointVelocity": 6, "armature": 7, "viscousFrictionCoefficient": 8}
    physx |= {"staticFrictionEffort": 0.5, "dynamicFrictionEffort": 0.25}
    dof, warnings = hinge_dof(
        floats({f"drive:{axis}:physics:{name}": value for name, value in drive.items()}),
        floats({f"physxJointAxis:{axis}:{name}": value for name, value in physx.items()}),
        f'token drive:{axis}:physics:type = "acceleration"',
        state(axis, 9, 10),
        kind=kind,
        lowerLimit=-90,
    )
    scaled = ["position_target", "velocity_target", "max_velocity", "position", "velocity", "lower", "upper"]
    assert dof[scaled].tolist() == close(unit * np.array([3, 4, 6, 9, 10, -90, math.inf]))
    assert dof[["stiffness", "damping", "viscous_friction"]].tolist() == close(np.array([1, 2, 8]) / unit)
    assert dof[["max_force", "armature", "static_friction", "dynamic_friction"]].tolist() == (5, 7, 0.5, 0.25)
    assert dof["is_acceleration"] and warnings == ()


def test_a_bare_joint_is_free_but_for_its_speed():
    hinge, slide = (hinge_dof(kind=kind, breakForce=3.4028235e38) for kind in ("Revolute", "Prismatic"))
    assert hinge[0][["lower", "upper", "max_force", "max_velocity"]].tolist() == (-math.inf, *3 * [math.inf])
    assert (slide[0]["max_velocity"], hinge[1]) == (math.inf, ())


def test_physx_wins_over_newton_and_newton_over_mujoco():
    names = ["physxJointAxis:angular:armature", "physxJoint:armature", "newton:armature", "mjc:armature"]
    for first in range(4):
        dof, warnings = hinge_dof(floats({name: 1 + names.index(name) for name in names[first:]}))
        assert (dof["armature"], warnings) == (1 + first, ())
    dof, _ = hinge_dof(floats({"newton:damping": 1, "mjc:damping": 2, "newton:friction": 3, "mjc:frictionloss": 4}))
    assert dof[["spring_damping", "static_friction", "dynamic_friction", "damping"]].tolist() == close(
        [1 / DEGREE, 3, 3, 0]
    )


def test_static_friction_is_raised_to_dynamic():
    assert hinge_dof(floats({"physxJointAxis:angular:dynamicFrictionEffort": 2}))[0]["static_friction"] == 2


@pytest.mark.parametrize(("angle", "unit"), [('token mjc:compiler:angle = "radian"', 1), ("", DEGREE)])
def test_a_referenced_spring_keeps_the_angle_unit_of_its_own_file(tmp_path, angle, unit):
    spring = floats({"mjc:springref": 2, "mjc:stiffness": 3, "mjc:damping": 4})
    asset = prim("Xform", "r", ROOT, link("a"), joint("Revolute", "j", None, "a", spring))
    (tmp_path / "asset.usda").write_text(text(asset, prim("PhysicsScene", "scene", "MjcSceneAPI", angle)))
    (tmp_path / "top.usda").write_text(text('def "copy" (references = @asset.usda@</r>) {}'))
    for name in ("asset.usda", "top.usda"):
        dof = describe(open_stage(tmp_path / name)).articulations[0].dofs[0]
        assert dof[["spring_position", "spring_stiffness", "spring_damping"]].tolist() == close([2 * unit, 3, 4])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("float physxJoint:jointFriction = 0.1", "effort"),
        ("float physxLimit:angular:stiffness = 10", "limits stay hard"),
        ("float drive:linear:physics:stiffness = 10", "no such axis"),
        ("float physics:coneAngle0Limit = 10", "no such axis"),
        ("float physics:breakTorque = 10", "cannot break"),
        ("float physxTendon:t:stiffness = 10", "no such axis or setting"),
        ("float physxMimicJoint:rotX:naturalFrequency = 10", "rigid"),
        ("float physics:lowerLimit = 10", "outside its limits; it starts at 10"),
        ("float physics:lowerLimit = 1\nfloat physics:upperLimit = -1", "holds it at 0"),
    ],
)
def test_what_a_joint_cannot_do_is_named(line, words):
    (warning,) = hinge_dof(line)[1]
    assert warning.startswith("/r/j: ") and words in warning


@pytest.mark.parametrize(
    "line",
    [
        "float drive:angular:physics:stiffness = -1",
        "float drive:angular:physics:damping = inf",
        'token drive:angular:physics:type = "torque"',
        'token physics:axis = "W"',
        "float physics:upperLimit = nan",
        "point3f physics:localPos0 = (0, nan, 0)",
        "quatf physics:localRot1 = (0, 0, 0, 0)",
        'string newton:armature = "heavy"',
        "float physics:breakForce = -1",
    ],
)
def test_a_bad_value_names_its_joint_and_attribute(line):
    with pytest.raises(PhysXError, match=f"^/r/j: {line.split()[1]} must be"):
        hinge_dof(line)


@pytest.mark.parametrize(
    ("authored", "words"),
    [
        (joint("Fixed", "j", "gone", "a"), "/gone, which is not in the scene"),
        (joint("Fixed", "j", "a", "a"), "one body"),
        (joint("Fixed", "j", None, "lift"), "dynamic body"),
        (prim("PhysxPhysicsGearJoint", "j"), "hinge0 must name a revolute joint"),
    ],
)
def test_a_joint_that_cannot_hold_is_left_out_by_name(authored, words):
    scene = load(link("a"), link("lift", (1, 0, 0), KINEMATIC), authored)
    (warning,) = scene.warnings
    assert warning.startswith("/j: ") and words in warning
    assert (len(scene.joints), scene.joint_count) == (0, 1)


def test_a_disabled_joint_is_left_out_in_silence():
    scene = load(link("a"), joint("Revolute", "j", None, "a", "bool physics:jointEnabled = 0", lowerLimit=5))
    assert (len(scene.joints), scene.warnings) == (0, ())


def test_joints_in_prototypes_are_named():
    prototype = prim("Xform", "p", ROOT, link("a"), joint("Fixed", "j", None, "a"))
    arrays = "int[] protoIndices = [0]", "point3f[] positions = [(0, 0, 0)]", "rel prototypes = </i/p>"
    scene = load(prim("PointInstancer", "i", "", *arrays, prototype))
    assert (warned(scene), len(scene.joints), scene.articulations) == (["/i/p", "/i/p/j"], 0, ())


@pytest.mark.parametrize(
    ("kind", "lines", "locked", "others"),
    [
        ("Fixed", [], "X Y Z TWIST SWING_Y SWING_Z", []),
        ("Revolute", [], "X Y Z SWING_Y SWING_Z", ["TWIST"]),
        ("Prismatic", [], "Y Z TWIST SWING_Y SWING_Z", []),
        ("Prismatic", [floats({"physics:upperLimit": 1})], "Y Z TWIST SWING_Y SWING_Z", ["X"]),
        ("Spherical", [], "X Y Z", []),
        ("Spherical", [floats({"physics:coneAngle0Limit": 9})], "X Y Z", ["CONE"]),
        ("Distance", [floats({"physics:maxDistance": 1})], "", ["DISTANCE"]),
        ("", [limit("transX", 0, 0), limit("rotY", -5, 5), limit("distance", 0, 1)], "X", ["SWING_Y", "DISTANCE"]),
        ("", [only("rotZ", "transX"), limit("transX", 0, 1)], "X Z SWING_Y SWING_Z", ["Y", "TWIST"]),
    ],
)
def test_each_kind_of_joint_has_its_rows(kind, lines, locked, others):
    scene = load(link("a"), joint(kind, "j", None, "a", *lines, breakForce=7))
    assert (rows_of(scene)[0], list(rows_of(scene)[1]), scene.warnings) == (locked, others, ())
    assert scene.joints[["break_force", "break_torque", "collides"]].tolist() == [(7, math.inf, False)]
    assert scene.bodies["sleep_threshold"] == [0]


@pytest.mark.parametrize("axis", range(3))
def test_a_joints_axis_becomes_x_and_a_cone_opens_towards_the_next(axis):
    scene = load(link("a"), joint("Spherical", "j", None, "a", axis="XYZ"[axis], coneAngle0Limit=30))
    for frame in scene.joints["frames"][0]:
        assert Rotation.from_quat(frame[3:]).as_matrix() == close(np.roll(np.eye(3), axis, axis=0))
    assert scene.joints["cone"][0] == close([math.pi, 30 * DEGREE])


def test_a_rod_is_a_distance_between_equal_bounds():
    scene = load(link("a", (3, 4, 0)), joint("Distance", "j", None, "a", minDistance=5, maxDistance=5))
    assert rows_of(scene)[1]["DISTANCE"][["lower", "upper", "position"]].tolist() == (5, 5, 5)


def test_frames_take_the_scale_of_the_prim_that_they_are_authored_in():
    below = prim("Xform", "tip", "", xform((1, 0, 0), (0, 0, 90), (3, 3, 3)))
    scene = load(
        prim("Xform", "a", BODY, xform(scale=(2, 2, 2)), below),
        link("b", (2, 7, 0), rotate=(0, 0, 90), scale=(0.5, 1, 1)),
        joint("Fixed", "j", "/a/tip", "b", at0=(1, 0, 0), at1=(-2, 0, 0)),
    )
    half = math.sqrt(0.5)
    assert scene.joints["frames"][0] == close([[2, 6, 0, 0, 0, half, half], [-1, 0, 0, 0, 0, 0, 1]])
    assert (scene.joints["bodies"].tolist(), scene.warnings) == ([[0, 1]], ())


def test_a_body_that_is_mirrored_alone_meets_its_joint_unturned():
    for scale in ((-1, 1, 1), (1, -1, 1), (1, 1, -1)):
        scene = load(link("a"), link("b", scale, scale=scale), joint("Fixed", "j", "a", "b", at1=(-1, -1, -1)))
        assert scene.warnings == ()


def test_a_static_prim_anchors_a_joint_with_its_colliders_unless_it_holds_bodies_too():
    cube = prim("Cube", "c", COLLIDER)
    wall = prim("Xform", "wall", "", xform((0, 0, 5)), cube, prim("Sphere", "s", COLLIDER))
    joints = [joint("Fixed", f"j{i}", path, "/w/a") for i, path in enumerate(["/w/wall", "/w/wall/s", "/w", None])]
    scene = load(prim("Xform", "w", "", cube, wall, link("a", (0, 0, 5)), *joints))
    assert scene.joints["anchor_colliders"].tolist() == [[1, 3], [2, 3], [0, 0], [0, 0]]
    assert scene.joints["frames"][:, 0, 2].tolist() == [5] * 4
    assert (scene.joints["bodies"] == [-1, 0]).all()


def test_frames_that_do_not_meet_are_named():
    assert warned(load(link("a"), link("b", (1, 0, 0)), joint("Spherical", "j", "a", "b"))) == ["/j"]


@pytest.mark.parametrize("swapped", [False, True])
def test_joint_state_moves_and_launches_all_that_hangs_on_it(swapped):
    sign = -1 if swapped else 1
    bodies, (at0, at1) = (None, "a")[::sign], ((0, 0, 0), (-1, 0, 0))[::sign]
    hinge = joint("Revolute", "j", *bodies, state("angular", sign * 450, sign / DEGREE), axis="Z", at0=at0, at1=at1)
    scene = load(link("b", (2, 0, 0)), link("a", (1, 0, 0)), joint("Fixed", "k", "b", "a", at0=(-1, 0, 0)), hinge)
    assert scene.bodies["pose"][:, :3] == approx(np.array([[0, 2, 0], [0, 1, 0]]), abs=1e-6)
    assert scene.bodies["velocity"] == approx(np.array([[-2, 0, 0, 0, 0, 1], [-1, 0, 0, 0, 0, 1]]), abs=1e-6)
    assert (rows_of(scene, 1)[1]["TWIST"]["position"], scene.warnings) == (close(sign * 450 * DEGREE), ())


@pytest.mark.parametrize(("lower", "start", "warnings"), [(0, 200, []), (210, 210, ["/j"])])
def test_without_a_state_the_poses_give_the_angle_and_limits_clamp_it(lower, start, warnings):
    scene = load(link("a", rotate=(200, 0, 0)), joint("Revolute", "j", None, "a", lowerLimit=lower, upperLimit=300))
    assert (rows_of(scene)[1]["TWIST"]["position"], warned(scene)) == (close(start * DEGREE), warnings)
    assert Rotation.from_quat(scene.bodies["pose"][0, 3:]).as_rotvec() == close([(start - 360) * DEGREE, 0, 0])


def test_joints_of_one_colour_share_no_dynamic_body_and_no_articulation():
    out = "bool physics:excludeFromArticulation = 1"
    free = [link(name) for name in "xyz"] + [link("lift", (0, 0, 0), KINEMATIC)]
    pairs = [("a", "x"), ("b", "y"), ("lift", "z"), ("lift", "y"), (None, "z"), ("x", "y")]
    held = [joint("Spherical", f"s{i}", *pair, out) for i, pair in enumerate(pairs)]
    scene, _ = robot(link("a"), link("b"), joint("Revolute", "j", "a", "b"), *free, *held)
    assert scene.joints["color"].tolist() == [0, 1, 0, 0, 1, 2]
