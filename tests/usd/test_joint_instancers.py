"""Instanced joints, against the same joints as prims."""

import numpy as np
import pytest
from pxr import Gf, Sdf, Vt
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXError, limits
from ovphysx.usd import describe
from tests.usd.authoring import BOTH, COLLIDER, KINEMATIC, load, prim, stage, xform
from tests.usd.jointing import floats, joint, link, rows_of

SPACING, DT = 0.25, 1 / 60
HINGE = {"axis": "Y", "lowerLimit": -10, "upperLimit": 10}
DRIVE = floats({"drive:angular:physics:stiffness": 2, "drive:angular:physics:targetPosition": -3})
PROTOTYPE = joint("Revolute", "hinge", None, None, DRIVE, **HINGE)
TYPES = {"Indices": "int[]", "Pos": "point3f[]", "Rot": "quath[]"}


def instancer(name, count, *lines, prototypes="<hinge>", **values):
    """A value of None is not authored."""
    values = {"prototypes": prototypes, "protoIndices": count * [0]} | values
    kinds = {key: next((kind for word, kind in TYPES.items() if word in key), "rel") for key in values}
    authored = (f"{kinds[key]} physics:{key} = {value}" for key, value in values.items() if value is not None)
    return prim("PhysxPhysicsJointInstancer", name, "", *authored, *lines)


def beads(count, *lines, metadata=""):
    positions = f"point3f[] positions = {[((i + 0.5) * SPACING, 0, 0) for i in range(count)]}"
    arrays = "rel prototypes = <bead>", f"int[] protoIndices = {count * [0]}", positions
    return prim("PointInstancer", "beads", "", *arrays, *lines, link("bead"), metadata=metadata)


def loose(count):
    return [link(f"b{i}", ((i + 0.5) * SPACING, 0, 0)) for i in range(count)]


def chain(count, *lines, bodies="<../beads>", **values):
    """Joins each of `count` + 1 bodies to the next."""
    arrays = {
        "body0s": bodies,
        "body1s": bodies,
        "body0Indices": [*range(count)],
        "body1Indices": [*range(1, count + 1)],
    }
    arrays |= {"localPos0s": count * [(SPACING / 2, 0, 0)], "localPos1s": count * [(-SPACING / 2, 0, 0)]}
    return instancer("chain", count, *(lines or [PROTOTYPE]), **arrays | values)


def rope(kind, count=50):
    """It is hinged to the world at one end, and placed by the prim above it."""
    ends = {"at0": (SPACING / 2, 0, 0), "at1": (-SPACING / 2, 0, 0)}
    if kind == "prims":
        parts = [joint("Revolute", f"j{i}", f"b{i}", f"b{i + 1}", DRIVE, **ends, **HINGE) for i in range(count - 1)]
        parts += [*loose(count), joint("Revolute", "hook", None, "b0", DRIVE, at0=(0, 0, 0), at1=ends["at1"], **HINGE)]
    else:
        is_plain, frames = kind == "bodies", {"localPos0s": [(0, 0, 0)], "localPos1s": [ends["at1"]]}
        bodies = f"[{', '.join(f'<../b{i}>' for i in range(count))}]" if is_plain else "<../beads>"
        hook = instancer("hook", 1, prototypes="<../chain/hinge>", body1s=bodies, body1Indices=[0], **frames)
        parts = [*(loose(count) if is_plain else [beads(count)]), chain(count - 1, bodies=bodies), hook]
    return stage(prim("PhysicsScene", "scene"), prim("Xform", "rope", "", xform((0, 0, 20)), *parts))


def poses_after(source, steps=30, clones=()):
    with PhysX(device="cpu") as physx:
        physx.add_usd(source)
        if clones:
            physx.assign_worlds(["/rope"])
            physx.clone("/rope", clones, [(0, 5 * (i + 1), 20, 0, 0, 0, 1) for i in range(len(clones))])
        physx.step_n_sync(steps, DT)
        return physx.create_tensor_binding("/**").read()


@pytest.mark.parametrize("kind", ["points", "bodies"])
def test_a_rope_of_50_instances_moves_as_the_same_rope_of_prims(kind):
    description, expected = describe(rope(kind)), poses_after(rope("prims"))
    assert description.warnings == () and description.joint_count == 50
    assert description.joints["path"][[0, -1]].tolist() == ["/rope/chain[0]", "/rope/hook[0]"]
    assert expected[0, 2] > 19.9 and expected[-1, 2] < 19
    np.testing.assert_array_equal(poses_after(rope(kind)), expected)


def test_clones_of_an_instanced_rope_move_as_it_does():
    first, *copies = poses_after(rope("points", 5), clones=["/a", "/b"]).reshape(3, 5, 7)
    assert 18.8 < first[-1, 2] < 19.9
    for number, copy in enumerate(copies):
        np.testing.assert_allclose(copy - (0, 5 * (number + 1), 0, 0, 0, 0, 0), first, atol=1e-5)


def test_a_written_stage_loads_where_the_rope_was_and_not_at_its_prototypes_start():
    source = rope("points", 3)
    hinge = source.GetPrimAtPath("/rope/chain/hinge")
    hinge.CreateAttribute("state:angular:physics:position", Sdf.ValueTypeNames.Float).Set(-8)
    with PhysX(device="cpu") as physx:
        physx.add_usd(source)
        physx.step_n_sync(30, DT)
        physx.write_to_stage()
        poses = physx.create_tensor_binding("/**").read()
        np.testing.assert_allclose(describe(source).bodies["pose"][:, :3], poses[:, :3], atol=2e-3)


def test_each_instance_has_its_prototypes_settings_and_its_frame_on_top_of_the_prototypes():
    turn = Rotation.from_quat([0.5, 0.5, 0.5, 0.5])
    ball = joint("Spherical", "ball", None, None, at0=(1, 0, 0), turn0=turn, breakForce=7)
    arrays = {
        "protoIndices": [1, 0],
        "localRot0s": [(0, 0, 0, 1), (1, 0, 0, 0)],
        "prototypes": "[<hinge>, </kept/ball>]",
    }
    scene = load(
        beads(3, "float3[] scales = [(2, 2, 2), (1, 1, 1), (1, 1, 1)]"),
        chain(2, **arrays),
        prim("", "kept", "", ball, specifier="class"),
    )
    assert scene.joints["bodies"].tolist() == [[0, 1], [1, 2]] and scene.joints["break_force"].tolist() == [7, np.inf]
    frame = scene.joints["frames"][0, 0]
    assert frame[:3] == pytest.approx([2 * (SPACING / 2 - 1), 0, 0])
    assert Rotation.from_quat(frame[3:]).approx_equal(Rotation.from_quat([0, 0, 1, 0]) * turn)
    (twist,) = rows_of(scene, 1)[1].values()
    assert np.degrees([twist["upper"], twist["position_target"]]) == pytest.approx([10, -3])


@pytest.mark.parametrize("post", [prim("Cube", "post", COLLIDER), prim("Cube", "post", BOTH, KINEMATIC)])
def test_without_indices_one_prim_serves_all_instances_and_several_serve_one_each(post):
    frames = {"localPos0s": [(0.5 * SPACING, 0, 0), (1.5 * SPACING, 0, 0)]}
    scene = load(*loose(2), post, instancer("i", 2, PROTOTYPE, body0s="</post>", body1s="[</b0>, </b1>]", **frames))
    own = 2 if len(scene.bodies) == 3 else -1
    assert scene.joints["bodies"].tolist() == [[own, 0], [own, 1]] and scene.warnings == ()
    assert scene.joints["anchor_colliders"].tolist() == 2 * [[2, 3] if own < 0 else [0, 0]]


def test_joints_of_an_inactive_instance_are_left_out_with_one_warning():
    scene = load(beads(5, metadata="inactiveIds = [1]"), chain(4))
    assert scene.joints["bodies"].tolist() == [[1, 2], [2, 3]]
    (warning,) = scene.warnings
    assert warning.startswith("/chain: ") and "inactive" in warning and warning.endswith("0, 1")


def test_what_a_prototype_cannot_give_its_instances_is_warned_about():
    scene = load(beads(2), *loose(1), chain(1, joint("Fixed", "hinge", "/b0", None, lowerLimit=1)))
    (warning,) = scene.warnings
    assert warning.startswith("/chain/hinge: ") and "physics:body0" in warning and "lowerLimit" in warning


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"body1Indices": [1]}, "2 physics:protoIndices, but 1 physics:body1Indices"),
        ({"body1Indices": None}, "2 physics:protoIndices, but 0 physics:body1Indices"),
        ({"localPos0s": 3 * [(0, 0, 0)]}, "but 3 physics:localPos0s"),
        ({"localRot1s": [(1, 0, 0, 0)]}, "but 1 physics:localRot1s"),
        ({"localRot1s": [(1, 0, 0, 0), (0, 0, 0, 0)]}, "all zero for instance 1"),
        ({"localPos0s": "[(0, 0, 0), (nan, 0, 0)]"}, "localPos0s must be finite"),
        ({"body0Indices": [0, 3]}, "holds 3, but there are 3 instances in /beads"),
        ({"body0Indices": [-1, 1]}, "holds -1"),
        ({"body0s": "</b0>"}, "holds 1, but there are 1 prims in physics:body0s"),
        ({"body0s": "[</b0>, </b1>, </b2>]", "body0Indices": None}, "but 3 physics:body0s"),
        ({"body0s": "[</b0>, </beads>]"}, "may name nothing else"),
        ({"body0s": "</gone>"}, "/gone, which is not in the scene"),
        ({"protoIndices": [0, 1]}, "holds 1, but there are 1 prototypes"),
        ({"prototypes": None}, "there are 0 prototypes"),
        ({"prototypes": "</gone>"}, "prototype /gone is not in the scene"),
        ({"prototypes": "</b0>"}, "prototype /b0 is no joint"),
    ],
)
def test_bad_input_is_refused_by_the_instancers_name_and_changes_nothing(values, message):
    with PhysX(device="cpu") as physx:
        physx.add_usd(stage(link("old")))
        with pytest.raises(PhysXError, match=f"/chain: .*{message}"):
            physx.add_usd(stage(beads(3), *loose(3), chain(2, **values)))
        assert physx.create_tensor_binding("/**").prim_paths == ["/old"]


def test_too_many_instances_are_refused_before_they_are_expanded():
    source, count = stage(beads(3), chain(2)), limits.INSTANCED_JOINTS.most + 1
    source.GetAttributeAtPath("/chain.physics:protoIndices").Set(Vt.IntArray(count))
    with pytest.raises(PhysXError, match=f"/chain: brings the joint instancers to {count:,} joints"):
        describe(source)


@pytest.mark.parametrize(
    ("attribute", "kind", "value"),
    [("hinge.physics:jointEnabled", "Bool", False), (".physics:localPos1s", "Point3fArray", [Gf.Vec3f(-1, 0, 0)])],
)
@pytest.mark.filterwarnings("ignore:.*frames do not meet")
def test_a_live_edit_of_an_instancer_or_its_prototype_acts_as_if_it_had_been_loaded(attribute, kind, value):
    def edit(source):
        child, name = attribute.split(".")
        owner = source.GetPrimAtPath(f"/rope/chain/{child}".rstrip("/"))
        owner.CreateAttribute(name, getattr(Sdf.ValueTypeNames, kind)).Set(value)
        return source

    with PhysX(device="cpu") as physx:
        physx.track_changes = True
        physx.add_usd(source := rope("points", 2))
        physx.warmup()
        edit(source)
        physx.step_n_sync(30, DT)
        edited = physx.create_tensor_binding("/**").read()
        np.testing.assert_allclose(edited, poses_after(edit(rope("points", 2))), atol=1e-5)
    assert np.abs(edited - poses_after(rope("points", 2))).max() > 0.3
