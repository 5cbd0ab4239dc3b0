import math
import sys

import numpy as np
import pytest
from pxr import UsdGeom, Vt

from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import describe
from tests.usd.authoring import (
    BODY,
    BOTH,
    COLLIDER,
    KINEMATIC,
    TETRAHEDRON,
    apply,
    close,
    inertia,
    load,
    mesh,
    prim,
    reach,
    stage,
    warned,
    xform,
)

CUBE = prim("Cube", "cube", BOTH)
PAIR = prim(
    "Xform", "pair", "", prim("Cube", "a", BOTH, "rel physics:filteredPairs = </i/pair/b>"), prim("Cube", "b", BOTH)
)


def instancer(targets, indices, *lines, name="i", schemas="", metadata=""):
    arrays = [
        f"rel prototypes = [{', '.join(f'<{target}>' for target in targets)}]",
        f"int[] protoIndices = {indices}",
        f"point3f[] positions = {[(i + 1, 0, 0) for i in range(len(indices))]}",
    ]
    return prim("PointInstancer", name, schemas, *arrays, *lines, metadata=metadata)


def scattered(count, prototypes, *lines):
    """Instances of `/i/p0`, `/i/p1` and so on, each turned, scaled and perhaps mirrored in its own way."""
    rng = np.random.default_rng(0)
    source = stage(instancer([f"/i/p{n}" for n in range(len(prototypes))], [], *prototypes, *lines))
    points = UsdGeom.PointInstancer(source.GetPrimAtPath("/i"))
    turns, scales = rng.normal(size=(count, 4)), rng.uniform(0.5, 2, (count, 3)) * rng.choice([-1, 1, 1], (count, 3))
    points.GetProtoIndicesAttr().Set(Vt.IntArray.FromNumpy(np.arange(count) % len(prototypes)))
    points.GetPositionsAttr().Set(Vt.Vec3fArray.FromNumpy(rng.normal(size=(count, 3))))
    points.GetOrientationsfAttr().Set(Vt.QuatfArray.FromNumpy(turns / np.linalg.norm(turns, axis=1, keepdims=True)))
    points.GetScalesAttr().Set(Vt.Vec3fArray.FromNumpy(scales))
    return source


def prototype(number, name, *lines):
    parts = [
        prim("Cone", "cone", COLLIDER, xform((0, 1, 0), (90, 0, 0)), "float physics:mass = 900"),
        prim("Mesh", "hull", COLLIDER, mesh(*TETRAHEDRON)),
    ]
    kind, schemas, below = [("Sphere", BOTH, []), ("Capsule", BOTH, []), ("Xform", BODY, parts)][number]
    return prim(kind, name, schemas, *lines, *below)


def test_instances_equal_prims_placed_where_usd_draws_them():
    prototypes = [prototype(n, f"p{n}", xform((0, 0, 1), scale=(1, 2, 1))) for n in range(3)]
    source = scattered(24, prototypes, xform((1, 2, 3), (10, 20, 30), (2, 2, 2)))
    points = UsdGeom.PointInstancer(source.GetPrimAtPath("/i"))
    matrices = (m * points.ComputeLocalToWorldTransform(0) for m in points.ComputeInstanceTransformsAtTime(0, 0))
    order = 'uniform token[] xformOpOrder = ["xformOp:transform"]'
    plain = load(
        *(prototype(i % 3, f"b{i}", f"matrix4d xformOp:transform = {m}", order) for i, m in enumerate(matrices))
    )
    scene = describe(source)

    assert scene.bodies["path"].tolist() == [f"/i[{i}]" for i in range(24)] and scene.warnings == ()
    assert scene.colliders["path"][:5].tolist() == ["/i[0]", "/i[1]", "/i[2]/cone", "/i[2]/hull", "/i[3]"]
    assert scene.colliders[["body", "kind"]].tolist() == plain.colliders[["body", "kind"]].tolist()
    assert scene.frames.keys() == {"/", "/i"}
    for ours, theirs in zip(scene.bodies, plain.bodies, strict=True):
        assert [ours["mass"], *ours["pose"]] == pytest.approx([theirs["mass"], *theirs["pose"]], rel=1e-5, abs=1e-5)
        assert inertia(ours) / ours["mass"] == pytest.approx(inertia(theirs) / ours["mass"], abs=1e-4)
        assert ours["com_pose"][:3] == pytest.approx(theirs["com_pose"][:3], abs=1e-5)
    for ours, theirs in zip(scene.colliders, plain.colliders, strict=True):
        for direction in np.random.default_rng(0).normal(size=(4, 3)):
            assert reach(scene, ours, direction) == pytest.approx(reach(plain, theirs, direction), abs=1e-4)


def test_more_instances_run_no_more_python():
    def lines_run(count):
        source, events = scattered(count, [prototype(n, f"p{n}") for n in range(3)]), []

        def trace(frame, event, argument):
            events.append(event)
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            assert len(describe(source).bodies) == count
        finally:
            sys.settrace(previous)
        return len(events)

    assert lines_run(1000) + 1000 > lines_run(10_000)


def test_rows_are_in_stage_order_without_prototypes_or_inactive_instances():
    ids = "int64[] ids = [7, 8, 9, 0]"
    points = instancer(["/kept/ball", "/cube"], [1, 0, 0, 1], ids, metadata="inactiveIds = [8]")
    kept = prim("Scope", "kept", "", prim("Xform", "ball", BODY, prim("Sphere", "shape", COLLIDER)), specifier="over")
    scene = load(CUBE, kept, prim("Cube", "before", BOTH), points, prim("Cube", "after", BOTH))
    assert scene.bodies["path"].tolist() == ["/before", "/i[0]", "/i[2]", "/i[3]", "/after"]
    assert scene.colliders["path"].tolist() == ["/before", "/i[0]", "/i[2]/shape", "/i[3]", "/after"]
    assert (scene.colliders["body"].tolist(), scene.bodies["pose"][:, 0].tolist()) == ([0, 1, 2, 3, 4], [0, 1, 3, 4, 0])


def test_velocities_are_in_the_instancers_frame_and_replace_the_prototypes():
    own = prim("Cube", "cube", BOTH, "vector3f physics:velocity = (0, 0, 7)")
    lines = xform(rotate=(0, 0, 90), scale=(2, 2, 2)), "quath[] orientations = [(0, 1, 0, 0)]"
    spin = "vector3f[] angularVelocities = [(180, 0, 0)]"
    moving = instancer(["/cube"], [0], *lines, "vector3f[] velocities = [(1, 0, 0)]")
    scene = load(own, moving, instancer(["/cube"], [0], *lines, spin, name="j"))
    assert scene.bodies["velocity"] == close([[0, 2, 0, 0, 0, 0], [0, 0, 7, 0, math.pi, 0]])
    assert apply(scene.bodies["pose"][0], [0, 0, 1]) == close([0, 2, -1])


@pytest.mark.parametrize("schemas", ["", BODY])
def test_instances_of_a_collider_are_static_or_part_of_the_body_above(schemas):
    scene = load(prim("Xform", "a", schemas, instancer(["/a/i/c"], [0, 0], prim("Cube", "c", COLLIDER))))
    assert scene.colliders[["path", "body"]].tolist() == [(f"/a/i[{i}]", 0 if schemas else -1) for i in range(2)]
    assert scene.bodies["mass"] == close([16000] * bool(schemas))
    assert scene.bodies["com_pose"][:, 0] == close([1.5] * bool(schemas))


def test_instancers_nest():
    inner = instancer(["/shape"], [0, 0, 0], name="j")
    scene = load(prim("Cube", "shape", COLLIDER), instancer(["/i/b"], [0, 0], prim("Xform", "b", BODY, inner)))
    assert scene.colliders[["path", "body"]].tolist() == [(f"/i[{i}]/j[{j}]", i) for i in range(2) for j in range(3)]
    assert scene.bodies["com_pose"][:, 0] == close([2, 2]) and scene.bodies["mass"] == close([24000] * 2)


def test_forces_follow_the_scale_of_each_instance():
    rocket = prim(
        "Cube", "r", BOTH, prim("Xform", "jet", "", xform((1, 0, 0)), "vector3f physxForce:force = (0, 0, 1)")
    )
    scene = load(instancer(["/i/r"], [0, 0, 0], rocket, "float3[] scales = [(3, 1, 1), (2, 1, 1), (3, 1, 1)]"))
    assert [scene.forces[row]["point"][0, 0] for row in scene.bodies["forces"]] == [3, 2, 3]
    assert len(scene.forces) == 2


@pytest.mark.parametrize("member", ["/i", "/kept", "/kept/cube"])
def test_a_group_holds_the_instances_of_its_instancer_or_prototype(member):
    lines = f"rel collection:colliders:includes = <{member}>", "rel physics:filteredGroups = </group>"
    shapes = prim("Scope", "kept", "", CUBE), instancer(["/kept/cube"], [0, 0]), prim("Cube", "other", BOTH)
    scene = load(*shapes, prim("PhysicsCollisionGroup", "group", "", *lines))
    assert (scene.colliders["group"].tolist(), scene.groups_collide[1, [0, 1]].tolist()) == ([1, 1, 0], [True, False])


def test_filtered_pairs_reach_all_instances_but_stay_within_one_inside_a_prototype():
    scene = load(instancer(["/i/pair"], [0, 0], PAIR), prim("Cube", "ghost", BOTH, "rel physics:filteredPairs = </i>"))
    assert scene.filtered_pairs.tolist() == [[0, 1], [0, 4], [1, 4], [2, 3], [2, 4], [3, 4]]


def test_instances_filter_each_other_without_a_list_of_pairs():
    points = instancer(["/i/cube"], [0, 0], CUBE, "rel physics:filteredPairs = </i>")
    scene = load(points, prim("Cube", "other", BOTH))
    assert (scene.colliders["group"].tolist(), scene.groups_collide[1, [0, 1]].tolist()) == ([1, 1, 0], [True, False])
    assert len(scene.filtered_pairs) == 0


def test_scenery_and_unused_prototypes_cost_nothing():
    grass = instancer(["/grass/blade"], [5], prim("Cube", "blade"), name="grass")
    scene = load(grass, instancer(["/i/pair"], [], PAIR))
    assert (len(scene.bodies), len(scene.colliders), scene.warnings) == (0, 0, ())


def test_missing_prototypes_and_moving_arrays_are_named():
    moving = "float3[] scales.timeSamples = {0: [(1, 1, 1)], 9: [(2, 2, 2)]}"
    still = instancer(["/j/k"], [0], prim("Cube", "k", BOTH, KINEMATIC), moving, name="j")
    scene = load(instancer(["/absent", "/i/cube"], [0, 1], CUBE), still)
    assert (scene.bodies["path"].tolist(), warned(scene)) == (["/i[1]", "/j[0]"], ["/i", "/j"])


@pytest.mark.parametrize(
    ("target", "index", "line", "cause"),
    [
        ("/i/cube", 1, "", "protoIndices holds 1, but there are 1 prototypes"),
        ("/i/cube", 0, "float3[] scales = [(1, 1, 1), (1, 1, 1)]", "1 protoIndices, but 2 scales"),
        ("/i/cube", 0, "int64[] ids = [1, 2]", "2 ids"),
        ("/i/cube", 0, "vector3f[] velocities = [(nan, 0, 0)]", "velocities must be finite"),
        ("/i/cube", 0, "quath[] orientations = [(0, 0, 0, 0)]", "orientation of instance 0"),
        ("/a", 0, "", "inside its own prototype"),
    ],
)
def test_impossible_instancers_are_named(target, index, line, cause):
    loop = prim("Xform", "a", "", instancer(["/a"], [0])) if target == "/a" else ""
    with pytest.raises(PhysXValueError, match=f"^(/a)?/i: .*{cause}"):
        load(instancer([target], [index], CUBE, line), loop)
