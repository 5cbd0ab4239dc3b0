"""What contact reports and queries need to know of a collider."""

import numpy as np
import pytest

from ovphysx import PhysX
from ovphysx.tensors.errors import PhysXValueError
from tests.usd.authoring import BODY, BOTH, COLLIDER, SQUARE, bind, load, material, mesh, prim, stage, warned

REPORT = "PhysxContactReportAPI"


def threshold(force):
    return f"float physxContactReport:threshold = {force}"


def thresholds(scene):
    return {path: force for path, force in scene.colliders[["path", "report_threshold"]] if not np.isnan(force)}


def test_the_nearest_of_collider_body_and_articulation_root_gives_the_threshold():
    own = prim("Cube", "own", f"{COLLIDER} {REPORT}")
    first = prim("Xform", "a", f"{BODY} {REPORT}", threshold(2), own, prim("Cube", "plain", COLLIDER))
    weld = prim("PhysicsFixedJoint", "weld", "", "rel physics:body0 = </robot/a>", "rel physics:body1 = </outside>")
    robot = prim("Xform", "robot", f"PhysicsArticulationRootAPI {REPORT}", threshold(3), first, weld)
    group = prim("Scope", "group", f"{COLLIDER} {REPORT}", threshold(4), prim("Cube", "shape"))
    scene = load(robot, prim("Cube", "outside", BOTH), group, prim("Cube", "quiet", BOTH))
    assert thresholds(scene) == {"/robot/a/own": 0, "/robot/a/plain": 2, "/outside": 3, "/group/shape": 4}
    assert scene.warnings == ()


def test_reporting_that_has_no_effect_is_named():
    scene = load(
        prim("Xform", "above", REPORT, prim("Cube", "a", BOTH)),
        prim("Cube", "bare", BOTH, threshold(9)),
        prim("Cube", "none", f"{BOTH} {REPORT}", "rel physxContactReport:reportPairs"),
        prim("Cube", "some", f"{BOTH} {REPORT}", "rel physxContactReport:reportPairs = </bare>"),
    )
    assert warned(scene) == ["/above", "/bare", "/some"] and "reportPairs" in scene.warnings[2]
    assert thresholds(scene) == {"/none": 0, "/some": 0}
    with pytest.raises(PhysXValueError, match=r"^/a: physxContactReport:threshold must be at least 0"):
        load(prim("Cube", "a", f"{BOTH} {REPORT}", threshold(-1)))


def test_material_paths_take_the_prefix_and_clones_keep_their_sources():
    part = prim("GeomSubset", "part", "", "int[] indices = [1]", bind("env/ice"))
    floor = prim("Mesh", "floor", COLLIDER, mesh(SQUARE[0], [(0, 1, 2), (0, 2, 3)], None), part)
    box = prim("Cube", "box", f"{BOTH} {REPORT}", threshold(5), bind("env/ice"))
    with PhysX(device="cpu") as physx:
        physx.add_usd(stage(floor, prim("Xform", "env", "", material("ice", 0), box)), "/p")
        physx.clone("/p/env", ["/copy"])
        shapes = physx._core.structure().shapes
    assert shapes["path"].tolist() == ["/p/floor", "/p/floor/part", "/p/env/box", "/copy/box"]
    assert shapes["material"].tolist() == ["", *["/p/env/ice"] * 3]
    np.testing.assert_array_equal(shapes["report_threshold"], [np.nan, np.nan, 5, 5])
