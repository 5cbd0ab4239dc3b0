import math

import numpy as np
import pytest
from pxr import Ts, UsdGeom
from scipy.spatial.transform import Rotation

from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import describe
from ovphysx.usd.bodies import animations
from tests.usd.authoring import BODY, BOTH, COLLIDER, KINEMATIC, METERS, apply, close, load, prim, stage, warned, xform

PUSH = "vector3f physxForce:force = (1, 0, 0)", "vector3f physxForce:torque = (180, 0, 0)"
SLIDE = "vector3f physxSurfaceVelocity:surfaceVelocity = (1, 0, 0)"
TURN = "vector3f physxSurfaceVelocity:surfaceAngularVelocity = (0, 180, 0)"
DIAMOND = [(6, 0, 0), (0, 6, 0), (-6, 0, 0), (0, -6, 0)]


def test_a_force_is_a_local_acceleration_at_the_centre_of_mass_by_default():
    scene = load(prim("Cube", "idle", BOTH), prim("Cube", "a", BOTH, *PUSH, xform(rotate=(0, 0, 90))))
    ((force,),) = scene.forces
    assert scene.bodies["forces"].tolist() == [-1, 0] and np.isnan(force["point"]).all()
    assert (force["force"], force["torque"]) == (close([1, 0, 0]), close([math.pi, 0, 0]))
    assert (force["in_world_frame"], force["is_acceleration"], scene.warnings) == (False, True, ())


def test_forces_on_children_act_there_and_in_their_frames():
    lines = *PUSH, 'token physxForce:mode = "force"', xform((0, 0, 1), (0, 0, 90))
    children = [
        prim("Xform", "local", "", *lines),
        prim("Xform", "world", "", *lines, "bool physxForce:worldFrameEnabled = 1"),
        prim("Xform", "off", "", *lines, "bool physxForce:forceEnabled = 0"),
    ]
    (forces,) = load(prim("Xform", "a", BODY, xform((5, 5, 5), (10, 20, 30), (2, 2, 2)), *children)).forces
    assert forces["force"] == close([[0, 1, 0], [1, 0, 0]]) and forces["torque"] == close(180 * forces["force"])
    assert forces["point"] == close([[0, 0, 2]] * 2)
    assert forces[["in_world_frame", "is_acceleration"]].tolist() == [(False, False), (True, False)]


def test_forces_and_surface_velocities_that_can_do_nothing_are_named():
    shapes = prim("Cube", "a", BOTH, KINEMATIC, *PUSH), prim("Cube", "b", COLLIDER, *PUSH)
    scene = load(*shapes, prim("Cube", "c", COLLIDER, SLIDE))
    assert (scene.forces, warned(scene)) == ((), ["/a", "/b", "/c"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", (3, 0, 0, 0, math.pi, 0)),
        ("bool physxSurfaceVelocity:surfaceVelocityLocalSpace = 0", (0, -1, 0, math.pi, 0, 0)),
        ("bool physxSurfaceVelocity:surfaceVelocityEnabled = 0", (0,) * 6),
    ],
)
def test_a_surface_velocity_ends_up_in_the_prim_frame(line, expected):
    lines = SLIDE, TURN, line, xform(rotate=(0, 0, 90), scale=(3, 2, 1))
    scene = load(prim("Cube", "a", BOTH, KINEMATIC, *lines), prim("Cube", "b", BOTH, *lines))
    assert scene.bodies["surface_velocity"] == close([expected] * 2)
    assert warned(scene) == ["/b"] * ("LocalSpace" in line)


def belt(points, target="/curve", counts=None, move="", **tokens):
    lines = [f'token {name} = "{value}"' for name, value in tokens.items()]
    lines += f"point3f[] points = {points}", f"int[] curveVertexCounts = {counts or [len(points)]}"
    settings = [
        f"rel physxSplinesSurfaceVelocity:surfaceVelocityCurve = <{target}>",
        "float physxSplinesSurfaceVelocity:surfaceVelocityMagnitude = 2",
    ]
    return load(prim("Cube", "a", BOTH, KINEMATIC, move, *settings), prim("BasisCurves", "curve", "", *lines))


def test_a_belt_is_in_the_unscaled_frame_of_its_body():
    scene = belt(
        [DIAMOND[0], *DIAMOND], move=xform((1, 2, 3), (10, 20, 30), (2, -3, 4)), type="linear", wrap="periodic"
    )
    assert apply(scene.bodies["pose"][0], scene.belts[0]) == close([*DIAMOND, DIAMOND[0]])
    assert (scene.bodies[["belt", "belt_speed"]].tolist(), scene.warnings) == ([(0, 2)], ())


@pytest.mark.parametrize(
    ("basis", "wrap", "passes"),
    [
        ("bezier", "nonperiodic", [DIAMOND[0], (-1.5, 1.5, 0), DIAMOND[3]]),
        ("catmullRom", "nonperiodic", DIAMOND[1:3]),
        ("catmullRom", "pinned", DIAMOND),
        ("catmullRom", "periodic", [*DIAMOND[1:], *DIAMOND[:2]]),
        ("bspline", "periodic", [(0, 4, 0), (-4, 0, 0), (0, -4, 0), (4, 0, 0), (0, 4, 0)]),
        ("bspline", "pinned", [DIAMOND[0], (0, 4, 0), (-4, 0, 0), DIAMOND[3]]),
    ],
)
def test_cubic_belts_pass_through_their_closed_form_points(basis, wrap, passes):
    (points,) = belt(DIAMOND, basis=basis, wrap=wrap).belts
    assert points[:: (len(points) - 1) // (len(passes) - 1)] == close(passes)


def test_a_periodic_bezier_belt_is_a_circle():
    quarter = [(1, 0, 0), (1, 0.5523, 0), (0.5523, 1, 0)]
    controls = np.vstack([Rotation.from_euler("z", i * math.pi / 2).apply(quarter) for i in range(4)])
    (points,) = belt(list(map(tuple, controls.tolist())), wrap="periodic").belts
    assert np.linalg.norm(points, axis=1) == pytest.approx(1, abs=1e-3)
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).sum() == pytest.approx(math.tau, rel=1e-3)


def test_a_belt_that_is_not_one_whole_curve_is_named():
    for scene, path, count in [
        (belt(DIAMOND, target="/absent"), "/a", 0),
        (belt([]), "/curve", 0),
        (belt(DIAMOND[:2]), "/curve", 1),
        (belt(DIAMOND, counts=[2, 2], type="linear"), "/curve", 1),
    ]:
        assert (warned(scene), len(scene.belts)) == ([path], count)
    with pytest.raises(PhysXValueError, match=r"^/curve: curveVertexCounts"):
        belt(DIAMOND, counts=[5])


def sampled(op, samples):
    kind = "float" if op.startswith("rotate") else "double3"
    return f'{kind} xformOp:{op}.timeSamples = {samples}\nuniform token[] xformOpOrder = ["xformOp:{op}"]'


def assert_plays_as_usd_does(source, path, seconds):
    scene = describe(source)
    (animation,), (body,) = scene.animations, scene.bodies
    assert animation[0].tolist() == [0, 0, 0, 0, 0, 0, 0, 1] and animation[-1, 0] == close(seconds)
    assert (body["animation"], scene.warnings) == (0, ()) and len(animation) < 2000
    start = source.GetStartTimeCode()
    loaded = UsdGeom.XformCache(start).GetLocalToWorldTransform(source.GetPrimAtPath(path))
    carried = apply(body["pose"], np.eye(3))
    for time in np.random.default_rng(0).uniform(0, seconds, 100):
        blend = np.array([np.interp(time, animation[:, 0], column) for column in animation[:, 1:].T])
        now = UsdGeom.XformCache(start + 24 * time).GetLocalToWorldTransform(source.GetPrimAtPath(path))
        moved = np.array(loaded.GetInverse() * now)
        expected = carried @ moved[:3, :3] + moved[3, :3]
        assert apply(body["pose"], apply(blend, np.eye(3))) == pytest.approx(expected, abs=2e-4)
    return animation


@pytest.mark.parametrize("degrees", [90, 360, 720, -2880])
def test_whole_turns_between_two_samples_are_played(degrees):
    source = stage(prim("Cube", "a", BOTH, KINEMATIC, sampled("rotateZ", {0: 0, 48: degrees})))
    assert_plays_as_usd_does(source, "/a", 2)


def test_a_mirrored_body_orbits_with_its_ancestor_from_the_start_time():
    body = prim("Cube", "b", BOTH, KINEMATIC, xform((2, 0, 0), (10, 20, 30), (1, -2, 3)))
    arm = prim("Xform", "a", "", sampled("rotateY", {0: 0, 36: 400, 60: 100}), body)
    assert_plays_as_usd_does(stage(arm, header=f"{METERS}\nstartTimeCode = 12"), "/a/b", 2)


def test_straight_motion_needs_no_more_poses_than_it_has_samples():
    source = stage(prim("Cube", "a", BOTH, KINEMATIC, sampled("translate", {24: (1, 0, 0), 72: (5, 2, 0)})))
    assert assert_plays_as_usd_does(source, "/a", 3)[:, 0].tolist() == [0, 1, 3]


def test_a_spline_is_played_too():
    source, spline = stage(prim("Cube", "a", BOTH, KINEMATIC)), Ts.Spline("float")
    for time, value in ((0, 0), (24, 200)):
        spline.SetKnot(Ts.Knot("float", time=time, value=value, nextInterp=Ts.InterpLinear))
    UsdGeom.Xformable(source.GetPrimAtPath("/a")).AddRotateXOp().GetAttr().SetSpline(spline)
    assert_plays_as_usd_does(source, "/a", 1)


def test_the_number_of_poses_is_bounded(monkeypatch):
    monkeypatch.setattr(animations, "_MOST_ADDED", 50)
    scene = load(prim("Cube", "a", BOTH, KINEMATIC, sampled("rotateZ", {0: 0, 2400: 1e5})))
    assert len(scene.animations[0]) <= 52 and warned(scene) == ["/a"]


def test_time_samples_that_are_not_played_are_named():
    moving = sampled("translate", {0: (0, 0, 0), 9: (1, 0, 0)})
    scene = load(
        prim("Cube", "static", COLLIDER, moving),
        prim("Cube", "dynamic", BOTH, moving),
        prim("Xform", "carrier", BODY, KINEMATIC, prim("Cube", "loose", COLLIDER, moving)),
        prim("Cube", "growing", BOTH, KINEMATIC, sampled("scale", {0: (1, 1, 1), 9: (2, 2, 2)})),
        prim("Cube", "still", BOTH, KINEMATIC, sampled("rotateZ", {0: 30, 9: 30})),
    )
    assert (scene.animations, warned(scene)) == ((), ["/static", "/dynamic", "/carrier/loose", "/growing"])
