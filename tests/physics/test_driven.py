"""What moves bodies from outside: authored and retained forces, locks, conveyors and animations."""

import numpy as np
import pytest
from pxr import Gf, UsdGeom
from scipy.spatial.transform import Rotation

from tests.scenes import DT, ENV, G, Scene, author, bind, box, sphere, state, trajectory

QUARTER_TURN = Rotation.from_rotvec([0, 0, np.pi / 2]).as_quat()


def in_space():
    return Scene(gravity=(0, 0, 0), ground=False)


def with_api(prim, schema, prefix, **values):
    prim.AddAppliedSchema(schema)
    author(prim, {f"{prefix}:{name}": value for name, value in values.items()})


@pytest.mark.parametrize("world_frame", [False, True])
@pytest.mark.parametrize("mode", ["force", "acceleration"])
def test_an_authored_force_acts_in_every_step(mode, world_frame):
    scene = in_space()
    ball = scene.body("ball", sphere(0.5), rotation=QUARTER_TURN, mass=2)
    with_api(
        ball,
        "PhysxForceAPI",
        "physxForce",
        force=(3, 0, 0),
        torque=(0.4, 0, 0),
        mode=mode,
        worldFrameEnabled=world_frame,
    )
    linear, angular = (1.5, 0.4 / 0.2) if mode == "force" else (3, np.radians(0.4))
    along = np.array([1, 0, 0] if world_frame else [0, 1, 0])
    assert trajectory(scene.simulate(2), 120)[-1, 1, 7:] == pytest.approx([*linear * along, *angular * along], abs=1e-4)


def test_a_force_on_a_child_acts_at_the_child():
    scene = in_space()
    scene.body("ball", sphere(0.5), mass=2)
    thruster = UsdGeom.Xform.Define(scene.stage, f"{ENV}/ball/thruster")
    thruster.AddTranslateOp().Set((0, 0.3, 0))
    with_api(thruster.GetPrim(), "PhysxForceAPI", "physxForce", force=(1, 0, 0), mode="force")
    assert trajectory(scene.simulate(), 120)[-1, 0, 12] == pytest.approx(-0.3 / 0.2, rel=1e-4)


def test_a_body_that_retains_accelerations_keeps_its_wrench_until_a_reset():
    scene = in_space()
    scene.body("ball", sphere(0.5), mass=2, attributes={"physxRigidBody:retainAccelerations": True})
    physx = scene.simulate()
    bind(physx, "WRENCH").write([(0, 2, 0, 0, 0, 0, 0.1, 0, 0)])
    bind(physx, "FORCE").write([(4, 0, 0)])
    assert trajectory(physx, 120)[-1, 0, 7:] == pytest.approx([2, 1, 0, 0, 0, 1], abs=1e-3)
    physx.reset_worlds([0])
    assert not trajectory(physx, 2)[-1, 0, 7:].any()


def test_a_body_never_moves_along_or_about_a_locked_axis():
    scene = Scene()
    locks = {"physxRigidBody:lockedPosAxis": 2, "physxRigidBody:lockedRotAxis": 5}
    tilt = Rotation.from_rotvec([0.3, 0.5, 0.2])
    scene.body(
        "box", box(0.05, 0.1, 0.15), (0, 0, 0.5), tilt.as_quat(), velocity=(1, 1, 0), spin=(3, 3, 3), attributes=locks
    )
    path = trajectory(scene.simulate(), 360)[:, 0]
    assert not path[:, [1, 8, 10, 12]].any()
    assert np.abs((Rotation.from_quat(path[:, 3:7]) * tilt.inv()).as_rotvec()[:, [0, 2]]).max() < 1e-4
    assert 0.05 < path[-1, 2] < 0.19
    assert np.abs(path[-1, 7:]).max() < 1e-2


def test_a_wheel_on_a_locked_axle_turns_with_the_inertia_about_that_axle():
    scene, tilt = in_space(), Rotation.from_rotvec([0.4, 0.7, 0])
    locks = {
        "physxRigidBody:lockedPosAxis": 7,
        "physxRigidBody:lockedRotAxis": 3,
        "physics:diagonalInertia": (1, 2, 2.5),
    }
    scene.body("wheel", sphere(0.1), rotation=tilt.as_quat(), attributes=locks)
    scene.collider(
        "/World/in_the_way",
        box(0.1),
        (0, 0, -0.19),
        material=scene.material(0.0, attributes={"physxMaterial:frictionCombineMode": "min"}),
    )
    physx = scene.simulate()
    bind(physx, "WRENCH").write([(5, 5, 5, 7, 8, 9, 0, 0, 0)])
    moment = tilt.inv().apply([0, 0, 1]) ** 2 @ (1, 2, 2.5)
    assert trajectory(physx, 2)[-1, 0, 7:] == pytest.approx([0, 0, 0, 0, 0, 9 * DT / moment], abs=1e-6)


def conveyor(path="belt", **values):
    scene = Scene(ground=False)
    scene.body("load", box(0.05, 0.05, 0.02), (0.5, 0, 0.12))
    belt = scene.body(path, box(5, 5, 0.1), rotation=QUARTER_TURN, kinematic=True)
    if values:
        with_api(belt, "PhysxSurfaceVelocityAPI", "physxSurfaceVelocity", **values)
    return scene, belt


@pytest.mark.parametrize("path", ["belt", "/World/belt"], ids=["own", "shared"])
@pytest.mark.parametrize(("local", "along"), [(True, (0, 1)), (False, (1, 0))])
def test_a_conveyor_drags_its_load_up_to_its_speed(local, along, path):
    scene, _ = conveyor(path, surfaceVelocity=(1, 0, 0), surfaceVelocityLocalSpace=local)
    load = trajectory(scene.simulate(), 120)[:, 0]
    assert load[11, 7:9] == pytest.approx(0.1 * 0.5 * G * np.array(along), abs=0.01)
    assert load[-1, 7:9] == pytest.approx(along, abs=1e-4)


def test_a_written_surface_velocity_drives_one_world():
    physx = conveyor()[0].simulate(2)
    bind(physx, "SURFACE_VELOCITY", "/**/belt").write([(0, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0, 1)])
    still, carried = trajectory(physx, 360, pattern="/**/load")[-1]
    assert np.abs(still[7:]).max() < 1e-5
    assert carried[[7, 8, 12]] == pytest.approx([-carried[1], carried[0], 1], abs=5e-3)
    assert carried[2:5] == pytest.approx([0.12, 0, 0], abs=2e-4)
    assert np.hypot(*carried[:2]) == pytest.approx(0.5, abs=0.01)


def test_a_dynamic_body_drives_itself_by_its_surface():
    scene = Scene()
    with_api(
        scene.body("crawler", box(0.2, 0.1, 0.03), (0, 0, 0.03)),
        "PhysxSurfaceVelocityAPI",
        "physxSurfaceVelocity",
        surfaceVelocity=(-0.5, 0, 0),
    )
    assert trajectory(scene.simulate(), 120)[-1, 0, 7:10] == pytest.approx([0.5, 0, 0], abs=1e-4)


def test_a_load_follows_a_spline():
    scene, belt = conveyor()
    curve = UsdGeom.BasisCurves.Define(scene.stage, belt.GetPath().AppendChild("path"))
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    curve.CreatePointsAttr([Gf.Vec3f(0.5 * np.cos(a), 0.5 * np.sin(a), 0.1) for a in angles])
    curve.CreateCurveVertexCountsAttr([len(angles)]), curve.CreateTypeAttr("linear"), curve.CreateWrapAttr("periodic")
    with_api(belt, "PhysxSplinesSurfaceVelocityAPI", "physxSplinesSurfaceVelocity", surfaceVelocityMagnitude=0.25)
    belt.CreateRelationship("physxSplinesSurfaceVelocity:surfaceVelocityCurve").SetTargets([curve.GetPath()])
    end = trajectory(scene.simulate(), 480)[-1, 0]
    assert end[:2] == pytest.approx(0.5 * np.array([np.cos(2), np.sin(2)]), abs=0.015)


@pytest.mark.parametrize("path", ["lift", "/World/lift"], ids=["own", "shared"])
def test_a_kinematic_body_plays_its_time_samples_and_starts_again_at_a_reset(path):
    scene = Scene(ground=False)
    scene.stage.SetTimeCodesPerSecond(24)
    scene.body("load", box(0.05), (0, 0, 0.15))
    lift = scene.body(path, box(0.5, 0.5, 0.1), kinematic=True)
    turn = UsdGeom.Xformable(lift).AddRotateZOp()
    for frame, height, degrees in ((0, 0, 0), (48, 0.4, 500)):
        lift.GetAttribute("xformOp:translate").Set((0, 0, height), frame), turn.Set(degrees, frame)
    physx = scene.simulate()
    first = trajectory(physx, 300)
    time = np.minimum(DT * np.arange(1, 301), 2)
    assert first[:, 1, 2] == pytest.approx(0.2 * time, abs=1e-5)
    assert (
        Rotation.from_quat(first[:, 1, 3:7]) * Rotation.from_rotvec(np.outer(time, [0, 0, -250]), degrees=True)
    ).magnitude().max() < 1e-4
    assert first[200, 0, 2] - first[200, 1, 2] == pytest.approx(0.15, abs=2e-4)
    physx.reset_worlds([0])
    assert (trajectory(physx, 300) == first).all()


def test_the_scene_bounds_the_substeps():
    def sag(**attributes):
        scene = Scene()
        author(scene.physics, attributes)
        scene.body("ball", sphere(1.0), (0, 0, 1))
        physx = scene.simulate()
        physx.step_n_sync(240, DT)
        return 1 - state(physx)[0, 2]

    assert sag(**{"newton:maxSolverIterations": 1}) == pytest.approx(G / 120**2, rel=0.02)
    assert sag(**{"physxScene:minPositionIterationCount": 5}) == pytest.approx(G / 600**2, rel=0.02)


def test_a_tilted_box_that_cannot_turn_rests_on_its_lowest_edge():
    scene, tilt = Scene(), Rotation.from_rotvec([0, 0.01, 0])
    scene.body("box", box(0.2, 0.05, 0.02), (0, 0, 0.2), tilt.as_quat(), attributes={"physxRigidBody:lockedRotAxis": 7})
    end = trajectory(scene.simulate(), 240)[-1, 0]
    assert end[[2, 9]] == pytest.approx([0.2 * np.sin(0.01) + 0.02 * np.cos(0.01), 0], abs=2e-4)
