"""Which bodies make an articulation, in what order, and where they start."""

import math

import numpy as np
import pytest
from pxr import Usd, UsdGeom
from pytest import approx
from scipy.spatial.transform import Rotation

from ovphysx.tensors.flags import AxisKind
from ovphysx.usd import describe, open_stage
from tests.usd.authoring import BODY, COLLIDER, KINEMATIC, close, load, prim, text, warned, xform
from tests.usd.jointing import (
    ROOT,
    floats,
    joint,
    limit,
    link,
    link_matrices,
    matrix,
    only,
    pose_matrix,
    robot,
    rows_of,
    state,
)
from tests.usd.test_support import SCENES

COORDINATES = "transX", "transY", "transZ", "rotX", "rotY", "rotZ"


def kinds(articulation):
    return " ".join(AxisKind(kind).name for kind in articulation.axes["kind"])


def random_joint(random):
    """Its type, its lines, and its second frame in its first at the state that they author."""
    values = random.uniform(-1, 1, 6) * [1, 1, 1, 80, 80, 80]
    kind, axis = random.choice(["Fixed", "Revolute", "Prismatic", "Spherical", "", ""]), random.integers(3)
    free = {"Fixed": [], "Revolute": [3 + axis], "Prismatic": [axis], "Spherical": [3, 4, 5]}.get(kind)
    free = np.flatnonzero(random.random(6) < 0.7) if free is None else free
    values[np.setdiff1d(range(6), free)] = 0
    names = {"Revolute": ["angular"] * 6, "Prismatic": ["linear"] * 6}.get(kind, COORDINATES)
    lines = [f'token physics:axis = "{"XYZ"[axis]}"', *(state(names[i], values[i], values[i] / 2) for i in free)]
    is_ball = {3, 4, 5} <= set(free)
    if not kind:
        lines.append(only(*(COORDINATES[i] for i in free)))
        if is_ball and random.random() < 0.5:
            lines.append(limit("rotY", -85, 85))
            is_ball = False
    turn = Rotation.from_rotvec(values[3:], True) if is_ball else Rotation.from_euler("XYZ", values[3:], True)
    return kind, lines, matrix(values[:3], turn)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_tree_starts_where_its_joints_say_whichever_body_is_the_parent(seed):
    random, prims, joints = np.random.default_rng(seed), [], []
    rest = {None: np.eye(4)}
    if is_floating := seed % 2:
        rest["b0"] = np.eye(4)
    posed = dict(rest)
    for name in [f"b{number}" for number in range(is_floating, 7)]:
        parent = random.choice(list(rest)[1:]) if len(rest) > 1 else None
        (kind, lines, motion), backwards = random_joint(random), random.random() < 0.5
        places, turns = random.normal(size=(2, 3)), Rotation.random(2, random)
        near, far = (matrix(places[side], turns[side]) for side in (0, 1))
        rest[name] = rest[parent] @ near @ np.linalg.inv(far)
        posed[name] = posed[parent] @ near @ (np.linalg.inv(motion) if backwards else motion) @ np.linalg.inv(far)
        one, other = (1, 0) if backwards else (0, 1)
        frames = {"at0": places[one], "at1": places[other], "turn0": turns[one], "turn1": turns[other]}
        joints.append(joint(kind, f"to_{name}", (parent, name)[one], (parent, name)[other], *lines, **frames))
    for name, pose in list(rest.items())[1:]:
        angles = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz", True)
        prims.append(link(name, pose[:3, 3], rotate=angles, schemas=ROOT * (name == "b0")))
    scene = load(*random.permutation(prims + joints))

    (tree,) = scene.articulations
    expected, start = np.array([posed[name] for name in tree.link_names]), tree.dofs["position"]
    assert (scene.warnings, len(scene.joints), tree.is_fixed_base) == ((), 0, not is_floating)
    assert link_matrices(tree, start) == approx(expected, abs=1e-5)
    assert link_matrices(tree, 0 * start) == approx(np.array([rest[name] for name in tree.link_names]), abs=1e-5)
    assert np.array([pose_matrix(pose) for pose in scene.bodies["pose"][tree.links]]) == approx(expected, abs=1e-5)

    # The velocities are along the positions, so even a ball's are the rates of its coordinates.
    rates = (link_matrices(tree, start + 1e-7 * tree.dofs["velocity"]) - link_matrices(tree, start)) / 1e-7
    spins = (rates[:, :3, :3] @ expected[:, :3, :3].swapaxes(1, 2))[:, [2, 0, 1], [1, 2, 0]]
    assert scene.bodies["velocity"][tree.links] == approx(np.hstack([rates[:, :3, 3], spins]), abs=1e-4)


def test_links_and_joints_keep_stage_order_as_far_as_parents_come_first():
    joints = [joint("Revolute", f"{a}{b}", a, b) for a, b in ("bd", "ac", "ab")]
    _, tree = robot(*map(link, "dabc"), *joints, joint("Spherical", "ce", "c", "e"), link("e"))
    assert (tree.link_names, tree.joint_names) == (tuple("abdce"), ("ac", "ab", "bd", "ce"))
    assert (tree.dof_names, tree.joint_links) == (("ac", "ab", "bd", "ce:0", "ce:1", "ce:2"), (3, 1, 2, 4))
    assert tree.axes[["parent", "link", "dof"]].tolist() == [
        *[(-1, 0, -1), (0, 1, 1), (1, 2, 2), (0, 3, 0)],
        *[(3, -1, 3), (4, -1, 4), (5, 4, 5)],
    ]
    assert kinds(tree) == "FIXED HINGE HINGE HINGE BALL BALL_REST BALL_REST"


def test_a_weld_to_the_world_makes_its_link_the_base_and_a_hinge_hangs_it_on_one():
    parts = link("a"), link("b"), joint("Fixed", "ab", "a", "b")
    _, welded = robot(*parts, joint("Fixed", "w", None, "b"))
    assert (welded.link_names, welded.joint_names, welded.axes["link"].tolist()) == (("b", "a"), ("ab",), [0, 1])
    _, hung = robot(*parts, joint("Revolute", "w", None, "b"))
    assert (hung.joint_names, hung.axes["link"].tolist(), hung.is_fixed_base) == (("w", "ab"), [-1, 0, 1], True)


def test_root_apis_make_one_articulation_of_each_connected_tree():
    def pair(a, b, schemas=""):
        return link(a, schemas=schemas), link(b, schemas=schemas), joint("Revolute", f"{a}{b}", a, b)

    scene = load(
        prim("Xform", "two", ROOT, *pair("a", "b"), *pair("c", "d"), link("loose")),
        prim("Xform", "one", "", *pair("a", "b", ROOT)),
        link("lone", schemas="NewtonArticulationRootAPI"),
        prim("Xform", "by_joint", "", link("a"), prim("PhysicsFixedJoint", "j", ROOT, "rel physics:body1 = <../a>")),
        prim("Xform", "off", ROOT, "bool physxArticulation:articulationEnabled = 0", *pair("a", "b")),
        prim("Xform", "empty", ROOT),
    )
    found = [(tree.path, len(tree.links)) for tree in scene.articulations]
    assert found == [("/two/a", 2), ("/two/c", 2), ("/one/a", 2), ("/lone", 1), ("/by_joint/j", 1)]
    assert (scene.joints["path"].tolist(), warned(scene)) == (["/off/ab"], ["/empty"])


def test_loops_further_anchors_and_kinematic_bodies_are_held_by_general_joints():
    driven = floats({"drive:angular:physics:stiffness": 1})
    loop = (
        joint("Revolute", "ab", "a", "b"),
        joint("Revolute", "bc", "b", "c"),
        joint("Revolute", "ca", "c", "a", driven),
    )
    others = joint("Spherical", "cw", "c", None), joint("Fixed", "aw", "a", None), joint("Fixed", "bk", "b", "k")
    scene, tree = robot(*map(link, "abc"), link("k", (0, 0, 0), KINEMATIC), *loop, *others)
    assert (tree.link_names, tree.joint_names) == (tuple("abc"), ("ab", "ca"))
    assert scene.joints["path"].tolist() == ["/r/bc", "/r/cw", "/r/bk"]


def test_joints_between_one_pair_act_in_series_unless_they_repeat_a_motion():
    slide = joint("Prismatic", "slide", "a", "b", state("linear", 2))
    hinge = joint("Revolute", "hinge", "a", "b", state("angular", 90), axis="Z", at0=(1, 0, 0), at1=(1, 0, 0))
    second = joint("Revolute", "second", "a", "b", axis="Z", at0=(1, 0, 1), at1=(1, 0, 1))
    for joints, place in (([slide, hinge], [3, -1, 0]), ([hinge, slide], [1, 1, 0])):
        scene, tree = robot(link("a"), link("b"), *joints)
        assert (scene.bodies["pose"][1, :3], tree.axes["link"].tolist()) == (close(place), [0, -1, 1])
    scene, tree = robot(link("a"), link("b"), hinge, second)
    assert (tree.joint_names, scene.joints["path"].tolist(), scene.warnings) == (("hinge",), ["/r/second"], ())


def test_a_cone_in_a_tree_is_a_general_joint_of_one_row():
    scene, tree = robot(link("a"), joint("Spherical", "j", None, "a", coneAngle0Limit=20, coneAngle1Limit=20))
    assert (len(tree.dofs), rows_of(scene)[0], list(rows_of(scene)[1])) == (3, "", ["CONE"])
    assert scene.joints["collides"].all()


@pytest.mark.parametrize(("angle", "warnings"), [(0, []), (30, []), (10, ["/r/b"])])
def test_a_link_may_be_authored_at_zero_or_at_the_state(angle, warnings):
    scene, _ = robot(link("a"), link("b", rotate=(angle, 0, 0)), joint("Revolute", "j", "a", "b", state("angular", 30)))
    assert warned(scene) == warnings
    assert scene.bodies["pose"][1, 3] == close(math.sin(math.radians(15)))


def test_links_share_the_velocity_of_a_floating_root():
    spin = f"vector3f physics:angularVelocity = (0, 0, {math.degrees(1)})", "vector3f physics:velocity = (1, 0, 0)"
    scene, _ = robot(link("a", (5, 0, 0), *spin), link("b", (7, 0, 0)), joint("Fixed", "j", "a", "b", at0=(2, 0, 0)))
    assert scene.bodies["velocity"][1] == approx([1, 2, 0, 0, 0, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "anchor", "height", "warnings"),
    [
        ("Fixed", None, 11, []),
        ("Fixed", (0, 0, 0), 11, []),
        ("Fixed", (0, 0, 1), 11, []),
        ("Fixed", (0, 0, 11), 11, []),
        ("Fixed", (0, 0, 4), 4, ["/r/a"]),
        ("Prismatic", (0, 0, 1), 11, []),
        ("Revolute", None, 11, ["/r/j"]),
    ],
)
def test_a_base_goes_where_its_joint_says_if_that_was_meant(kind, anchor, height, warnings):
    scene, tree = robot(xform((0, 0, 10)), link("a", (0, 0, 1)), joint(kind, "j", None, "a", at0=anchor, axis="Z"))
    assert (scene.bodies["pose"][0, 2], tree.base_pose[2], warned(scene)) == (height, height, warnings)


def test_a_referenced_robot_takes_its_joints_to_the_world_along(tmp_path):
    rope = joint("Distance", "rope", None, "a", at0=(0, 0, 9), maxDistance=9)
    asset = prim("Xform", "r", ROOT, link("a", (0, 0, 1)), joint("Fixed", "j", None, "a", at0=(0, 0, 2)), rope)
    (tmp_path / "asset.usda").write_text(text(asset))
    moved = f'def Xform "copy" (references = @asset.usda@</r>) {{\n{xform((5, 0, 0))}\n}}'
    (tmp_path / "top.usda").write_text(text(prim("Xform", "w", "", xform((0, 3, 0)), moved)))
    scene = describe(open_stage(tmp_path / "top.usda"))
    assert (scene.bodies["pose"][0, :3].tolist(), scene.joints["frames"][0, 0, :3].tolist()) == ([5, 3, 2], [5, 3, 9])


@pytest.mark.parametrize("schemas", [ROOT, ""])
@pytest.mark.parametrize("scale", [(-1, 1, 1), (2, -2, 2), (-1, -1, -1)])
def test_a_mirrored_mechanism_starts_as_the_mirror_image(schemas, scale):
    turn = Rotation.from_euler("xyz", [10, 20, 30], True)
    frames = {"turn0": turn, "turn1": turn}
    parts = (
        *(link("a", (1, 2, 3)), link("b", (1, 2, 3))),
        joint("Revolute", "j", None, "a", state("angular", 40, 9), at0=(0, 0, 0), at1=(-1, -2, -3), **frames),
        joint("Prismatic", "k", "a", "b", state("linear", 0.5 / abs(scale[0])), **frames),
    )
    plain = load(prim("Xform", "r", schemas, xform(scale=np.abs(scale)), *parts))
    mirrored = load(prim("Xform", "r", schemas, xform(scale=scale), *parts))
    assert plain.warnings == mirrored.warnings == ()
    for field in ("pose", "velocity"):
        assert mirrored.bodies[field][:, :3] == approx(plain.bodies[field][:, :3] * np.sign(scale), abs=1e-6)


def test_links_never_sleep_and_lock_no_axes():
    asleep, locked = "bool physics:startsAsleep = 1", "int physxRigidBody:lockedPosAxis = 1"
    scene, _ = robot(link("a", (0, 0, 0), asleep), link("b", (0, 0, 0), locked), joint("Revolute", "j", "a", "b"))
    assert scene.bodies[["sleep_threshold", "starts_asleep", "locked_axes"]].tolist() == [(0, False, 0)] * 2
    assert warned(scene) == ["/r/a", "/r/b"]


def test_a_bare_link_is_light_beside_the_rest_of_its_robot():
    bare = prim("Xform", "b", BODY), prim("Xform", "c", BODY, "float physics:mass = 0.004")
    joints = joint("Revolute", "j", "a", "b"), joint("Fixed", "k", "b", "c")
    scene, _ = robot(link("a", (0, 0, 0), "float physics:mass = 0.002", scale=(0.1, 0.1, 0.1)), *bare, *joints)
    assert scene.bodies["mass"] == close([2e-3, 2e-5, 4e-3])
    assert scene.bodies["principal_inertia"][:, 0] / scene.bodies["mass"] == close([0.02**2 / 6] * 3)


@pytest.mark.parametrize(
    ("flags", "is_on"),
    [
        ("", True),
        ("bool newton:selfCollisionEnabled = 0", False),
        ("bool newton:selfCollisionEnabled = 0\nbool physxArticulation:enabledSelfCollisions = 1", True),
    ],
)
def test_neighbours_and_welded_links_do_not_collide(flags, is_on):
    touching = joint("Revolute", "de", "d", "e", "bool physics:collisionEnabled = 1")
    welds = joint("Fixed", "bc", "b", "c"), joint("Fixed", "cd", "c", "d")
    mount = prim("Cube", "post", COLLIDER), joint("Revolute", "mount", "post", "a")
    scene, tree = robot(flags, *map(link, "abcde"), joint("Revolute", "ab", "a", "b"), *welds, touching, *mount)
    assert (tree.self_collision, scene.warnings) == (is_on, ())
    assert scene.filtered_pairs.tolist() == ([[0, 1], [0, 5], [1, 2], [1, 3], [2, 3]] if is_on else [[0, 5]])


@pytest.mark.parametrize(("target", "pairs"), [("/box", [[0, 3], [1, 3], [2, 3]]), ("/c", [[0, 2]])])
def test_a_filtered_pair_on_a_root_link_covers_every_link_against_outsiders(target, pairs):
    touching = "bool physics:collisionEnabled = 1"
    root = link("a", (0, 0, 0), f"rel physics:filteredPairs = <{target}>", schemas=ROOT)
    joints = joint("Revolute", "j", "a", "b", touching), joint("Revolute", "k", "b", "c", touching)
    assert load(root, link("b"), link("c"), link("box"), *joints).filtered_pairs.tolist() == pairs


@pytest.mark.skipif(not SCENES.is_dir(), reason="the third-party scenes are not here")
@pytest.mark.parametrize(
    "name",
    ["newton/ant.usda", "newton/humanoid.usda", "newton/cartpole_mjc.usda", "menagerie/robotiq_2f85.usdz"],
)
def test_makers_robots_are_authored_where_zero_coordinates_put_them(name):
    stage = open_stage(SCENES / name)
    scene = describe(stage)
    (tree,) = scene.articulations
    prims = [UsdGeom.Xformable(stage.GetPrimAtPath(path)) for path in scene.bodies["path"][tree.links]]
    authored = np.array([np.transpose(prim.ComputeLocalToWorldTransform(Usd.TimeCode(0))) for prim in prims])
    assert link_matrices(tree, np.zeros(len(tree.dofs))) == approx(authored, abs=1e-4)


def test_a_kinematic_root_is_the_base_of_its_articulation():
    joints = joint("Revolute", "j", "k", "a", state("angular", 60)), joint("Revolute", "i", "a", "b")
    scene = load(link("k", (0, 0, 0), KINEMATIC, schemas=ROOT), link("a"), link("b"), *joints)
    (tree,) = scene.articulations
    assert (tree.link_names, tree.is_fixed_base, tree.kinematic_base, warned(scene)) == (("a", "b"), True, 0, [])
    assert [tree.base_pose[3], *scene.bodies["pose"][:, 3]] == close([0, 0, 0.5, 0.5])
