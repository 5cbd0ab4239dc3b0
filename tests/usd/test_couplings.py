"""Mimic joints, MuJoCo's actuators, and merged meshes: what makers' robots bring besides joints."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx.usd import describe, open_stage
from tests.usd.authoring import BODY, COLLIDER, TETRAHEDRON, close, load, mesh, prim, reach, warned, xform
from tests.usd.jointing import ROOT, floats, joint, link, robot, state
from tests.usd.test_support import SCENES

DEGREE = math.pi / 180
FLIP = Rotation.from_quat((1, 0, 0, 0))
PHYSX = "rel physxMimicJoint:rotZ:referenceJoint = </r/leader>"
NEWTON = "rel newton:mimicJoint = </r/leader>"
third_party = pytest.mark.skipif(not SCENES.is_dir(), reason="the third-party scenes are not here")


def fingers(kind, *lines):
    leader = joint("Revolute", "leader", "a", "c", state("angular", 10, 20))
    return robot(*map(link, "abc"), joint(kind, "follower", "a", "b", *lines), leader)


@pytest.mark.parametrize(
    ("kind", "lines", "ratio", "offset"),
    [
        ("Revolute", [PHYSX], -1, 0),
        ("Revolute", [NEWTON], 1, 0),
        ("Revolute", [NEWTON, PHYSX], -1, 0),
        ("Revolute", [PHYSX, floats({"physxMimicJoint:rotZ:gearing": 2, "physxMimicJoint:rotZ:offset": 3})], -2, -3),
        ("Revolute", [NEWTON, floats({"newton:mimicCoef1": 2, "newton:mimicCoef0": 3})], 2, 3),
        ("Prismatic", [PHYSX, floats({"physxMimicJoint:rotZ:offset": 3})], -1 / DEGREE, -3 / DEGREE),
    ],
)
def test_a_follower_is_coupled_with_its_schemas_signs_and_starts_in_step(kind, lines, ratio, offset):
    scene, tree = fingers(kind, *lines)
    assert (tree.mimics.tolist()[0], scene.warnings) == (close([0, 1, ratio, offset * DEGREE]), ())
    assert tree.dofs[0][["position", "velocity"]].tolist() == close(
        DEGREE * np.array([offset + 10 * ratio, 20 * ratio])
    )


def test_a_ring_of_couplings_is_warned_about_once():
    one = joint("Revolute", "leader", "a", "b", "rel newton:mimicJoint = </r/follower>")
    scene, tree = robot(*map(link, "abc"), one, joint("Revolute", "follower", "a", "c", NEWTON))
    assert (len(tree.mimics), warned(scene)) == (2, ["/r/leader"]) and "ring" in scene.warnings[0]


def test_a_coupling_that_is_off_is_left_out_and_one_that_leads_to_another_base_is_a_mechanism():
    scene, tree = fingers("Revolute", NEWTON, "bool newton:mimicEnabled = 0")
    assert (len(tree.mimics), scene.warnings) == (0, ())
    scene = load(
        prim("Xform", "r", ROOT, link("a"), joint("Revolute", "leader", None, "a")),
        prim("Xform", "s", ROOT, link("a"), link("b"), joint("Revolute", "j", "a", "b", PHYSX)),
        prim("Xform", "t", "", link("a"), link("b"), joint("Revolute", "j", "a", "b", NEWTON)),
    )
    assert (warned(scene), [len(tree.mimics) for tree in scene.articulations]) == ([], [0, 0, 0])
    assert [len(each.type.table("mechanism_row")) for each in scene.mechanisms] == [2]


def actuator(name, bias=None, *lines, target="/r/j"):
    servo = ['token mjc:biasType = "affine"', f"double[] mjc:biasPrm = {bias}"] if bias else []
    return prim("MjcActuator", name, "", f"rel mjc:target = <{target}>", "double[] mjc:gear = [2, 0]", *servo, *lines)


LIMITED = floats({"mjc:forceRange:min": -5, "mjc:forceRange:max": 5})


@pytest.mark.parametrize(
    ("actuators", "drive"),
    [
        ([actuator("motor", None, LIMITED, "double mjc:ctrlRange:max = 3")], (0, 0, math.inf)),
        ([actuator("servo", [0, -100, -10], LIMITED)], (400, 40, 10)),
        ([actuator("servo", [0, -100], LIMITED, 'token mjc:forceLimited = "false"')], (400, 0, math.inf)),
        ([actuator("position", [0, -1, 0], LIMITED), actuator("velocity", [0, 0, -2], LIMITED)], (4, 0, 10)),
        ([actuator("position", [0, -1, 0]), actuator("velocity", [0, 0, -2])], (4, 8, math.inf)),
    ],
)
def test_servos_become_a_drive_through_their_gear(actuators, drive):
    scene, tree = robot(link("a"), joint("Revolute", "j", None, "a"), *actuators)
    assert (tree.dofs[["stiffness", "damping", "max_force"]].tolist(), scene.warnings) == ([drive], ())


def test_a_tendon_and_an_actuator_that_act_on_nothing_are_named():
    scene = load(prim("MjcTendon", "t", "", "double mjc:stiffness = 1"), actuator("pull", [0, -1], target="/t"))
    assert warned(scene) == ["/t", "/pull"] and all("acts on no body" in line for line in scene.warnings)


def test_merged_meshes_are_one_collider_without_those_that_are_excluded():
    pieces = [
        prim("Mesh", name, "", mesh(*TETRAHEDRON, None), xform((x, 0, 0)))
        for name, x in zip("abc", (0, 2, 9), strict=True)
    ]
    lines = "rel collection:collisionmeshes:includes = <../m>", "rel collection:collisionmeshes:excludes = <c>"
    hull = 'token physics:approximation = "convexHull"'
    merged = prim("Xform", "m", f"{COLLIDER} PhysxMeshMergeCollisionAPI", *lines, hull, xform(scale=(2, 1, 1)), *pieces)
    scene = load(prim("Xform", "a", BODY, merged), prim("Xform", "b", BODY, xform((0.1, 7, 0), (3, 4, 5)), merged))
    assert (scene.colliders["path"].tolist(), len(scene.hulls), scene.warnings) == (["/a/m", "/b/m"], 1, ())
    assert [reach(scene, scene.colliders[0], np.array([x, 0, 0])) for x in (-1, 1)] == close([0, 6])


@third_party
def test_the_flexiv_arm_has_all_its_colliders_and_couplings():
    scene = describe(open_stage(SCENES / "flexiv" / "Rizon4_with_Grav.usd"))
    assert (len(scene.colliders), len(scene.articulations[0].mimics)) == (11, 5)
    assert not any("collisions" in path for path in warned(scene))


@third_party
def test_the_robotiq_gripper_has_the_springs_of_its_mjcf_when_referenced():
    scene = load(f'def Xform "hand" (references = @{SCENES / "menagerie" / "robotiq_2f85.usdz"}@) {{}}')
    (tree,) = scene.articulations
    dofs = dict(
        zip(tree.dof_names, tree.dofs[["spring_position", "spring_stiffness", "spring_damping"]].tolist(), strict=True)
    )
    assert dofs["left_spring_link_joint"] == close([2.62, 0.05, 0.00125])
    assert dofs["left_driver_joint"] == close([0, 0, 0.1])
    assert (len(scene.joints), tree.mimics["ratio"].tolist()) == (2, [1])


@third_party
def test_a_gripper_that_is_referenced_below_a_body_is_mounted_on_it():
    hand = f'def Xform "hand" (references = @{SCENES / "menagerie" / "robotiq_2f85.usdz"}@) {{}}'
    carriage = prim("Xform", "carriage", BODY, "float physics:mass = 1", xform((0, 0, 1), (180, 0, 0)), hand)
    scene, tree = robot(carriage, joint("Prismatic", "lift", None, "carriage", at0=(0, 0, 1), axis="Z", turn1=FLIP))
    assert (tree.path, tree.link_names[:2], tree.dof_names[0]) == ("/r", ("carriage", "base_mount"), "lift")
    assert scene.bodies["pose"][1, 2] == close(0.993)
    assert not any("disagrees" in line or "do not meet" in line for line in scene.warnings)
