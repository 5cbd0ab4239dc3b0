"""Bodies, shapes, materials and filters in MuJoCo: closed forms, and agreement with our engine."""

import numpy as np
import pytest
from pxr import Gf, UsdGeom, UsdPhysics
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError, PhysXWarning
from ovphysx.umbrella.engines.mujoco.backend import MujocoBackend
from ovphysx.umbrella.engines.mujoco.world import World
from ovphysx.usd import describe
from tests import scenes
from tests.scenes import DT, ENV, G, Scene, box, sphere

pytestmark = pytest.mark.filterwarnings("ignore:.*in MuJoCo, a .*triangle mesh")


def after(scene, steps, dt=DT):
    world = World(describe(scene.stage))
    for _ in range(steps):
        world.step(dt)
    return world


def loaded(scene):
    backend = MujocoBackend()
    backend.load(scene.stage)
    return backend


@pytest.mark.parametrize("up", [1, 2])
def test_each_step_takes_exactly_its_time(up):
    scene = Scene(gravity=-G * np.eye(3)[up], ground=False)
    scene.body("ball", sphere(0.1))
    world = after(scene, 0)
    for dt in (0.01, 0.003, 0.05):
        world.step(dt)
    np.testing.assert_allclose(world.velocities()[0, :3], -G * 0.063 * np.eye(3)[up], rtol=1e-6)


def test_a_lopsided_body_tumbles_slows_and_is_pushed_as_in_our_engine():
    scene = Scene(ground=False)
    settings = {
        "physics:centerOfMass": (0.1, -0.05, 0.02),
        "physics:diagonalInertia": (0.02, 0.03, 0.04),
        "physxRigidBody:linearDamping": 0.5,
        "physxRigidBody:angularDamping": 0.8,
        "physxRigidBody:disableGravity": True,
        "physxForce:force": (1.0, 0.0, 0.5),
    }
    body = scene.body("top", box(0.1), (1, 2, 3), (0.5, 0.5, -0.5, 0.5), spin=(2, 3, 1), mass=2, attributes=settings)
    body.AddAppliedSchema("PhysxForceAPI")
    physx, world = scene.simulate(), after(scene, 1000, 5e-4)
    physx.step_n_sync(1000, 5e-4)
    ours = scenes.state(physx)[0]
    np.testing.assert_allclose(world.poses()[0, :3], ours[:3], atol=2e-3)
    np.testing.assert_allclose(world.velocities()[0], ours[7:], atol=1e-2)


def test_a_body_with_impossible_moments_gets_the_mended_ones_and_keeps_its_angular_momentum():
    scene, moments = Scene(ground=False), (0.03, 0.04, 0.07)
    scene.body("top", None, spin=(2, 3, 1), attributes={"physics:diagonalInertia": (0.02, 0.03, 0.07)})
    world = after(scene, 1000, 5e-4)
    turn = Rotation.from_quat(world.poses()[0, 3:])
    momentum = turn.apply(moments * turn.inv().apply(world.velocities()[0, 3:].copy()))
    np.testing.assert_allclose(momentum, (0.06, 0.12, 0.07), atol=1e-4)


SHAPES = {
    "sphere": sphere(0.2),
    "box": box(0.1, 0.2, 0.3),
    "capsule": scenes.capsule(0.1, 0.2),
    "cylinder": scenes.cylinder(0.2, 0.1),
    "cone": scenes.cone(0.2, 0.1),
    "hull": scenes.box_hull(0.1, 0.2, 0.3),
    "mesh": scenes.terrain(0.3, 4, lambda x, y: x * x - y * y),
    "plane": scenes.plane(),
}


@pytest.mark.parametrize("scale", [(1, 1, 1), (1.5, 1, 2), (-1, 2, 1)], ids=str)
@pytest.mark.parametrize("kind", SHAPES)
def test_rays_meet_each_shape_where_ours_do(kind, scale):
    rng, scene = np.random.default_rng(0), Scene(ground=False)
    holder = scene.body("holder", None, (1, 2, 3), Rotation.random(rng=rng).as_quat(), kinematic=True)
    UsdGeom.Xformable(holder).AddScaleOp().Set(Gf.Vec3f(*scale))
    scene.collider("holder/shape", SHAPES[kind])
    physx, backend = scene.simulate(), loaded(scene)
    for way, far in zip(Rotation.random(12, rng=rng).apply([1, 0, 0]), [0.01, *[2.0] * 11], strict=True):
        origin = tuple(np.array([1.01, 2.02, 3.01]) - far * way)
        ours, theirs = physx.raycast(origin, tuple(way), 9.0), backend.raycast(origin, tuple(way), 9.0, False)
        assert [hit.collision for hit in theirs] == [hit["collision"] for hit in ours]
        faceted = kind == "cone" or (kind in ("capsule", "cylinder") and scale != (1, 1, 1))
        for one, other in zip(ours, theirs, strict=True):
            across = abs(np.dot(way, one["normal"]))  # a grazing ray magnifies the rounding of our float32 poses
            assert across * abs(other.distance - one["distance"]) < (2e-3 if faceted else 2e-6)
            assert np.dot(other.normal, one["normal"]) > 0.98


@pytest.mark.parametrize("unit", [1.0, 0.01])
@pytest.mark.parametrize(
    ("kind", "height"),
    [("sphere", 0.2), ("box", 0.3), ("capsule", 0.1), ("cylinder", 0.1), ("cone", 0.1), ("hull", 0.3)],
)
def test_each_shape_rests_at_its_height(kind, height, unit):
    scene = Scene(gravity=(0, 0, -G / unit))
    UsdGeom.SetStageMetersPerUnit(scene.stage, unit)
    body = scene.body("body", SHAPES[kind], (0, 0, (height + 0.05) / unit))
    UsdGeom.Xformable(body).AddScaleOp().Set(Gf.Vec3f(1 / unit))
    assert after(scene, 120).poses()[0, 2] * unit == pytest.approx(height, abs=1e-4)


def test_a_concave_mesh_is_not_filled_in():
    scene = Scene(ground=False)
    scene.collider("valley", scenes.terrain(1, 2, lambda x, y: np.abs(x)))
    scene.body("ball", sphere(0.1), (0, 0.3, 0.3))
    with pytest.warns(PhysXWarning, match=f"{ENV}/valley: in MuJoCo, a triangle mesh is made of prisms"):
        loaded(scene)
    assert after(scene, 120).poses()[0, 2] == pytest.approx(0.1 * 2**0.5, abs=1e-4)


def test_a_huge_concave_mesh_is_refused():
    scene = Scene(ground=False)
    scene.collider("hills", scenes.terrain(1, 101, lambda x, y: x * y))
    with pytest.raises(PhysXError, match=r"hills: .* 20,402 triangles are too many"):
        loaded(scene)


@pytest.mark.parametrize(("mode", "friction"), [("average", 0.4), ("min", 0.2), ("multiply", 0.12), ("max", 0.6)])
def test_a_sliding_ball_slows_by_the_combined_friction(mode, friction):
    scene = Scene(friction=0.6)
    material = scene.material(0.2, attributes={"physxMaterial:frictionCombineMode": mode})
    scene.body("ball", sphere(0.1), (0, 0, 0.1), velocity=(5, 0, 0), material=material)
    velocity = after(scene, 200, 1e-3).velocities()[0]
    # MuJoCo's sliding contacts hop, so the impulse of the ground is not quite the weight's.
    assert (5 - velocity[0]) / (G * 0.2 + velocity[2]) == pytest.approx(friction, rel=1e-3)


@pytest.mark.parametrize("groups", [0, 1, 40])
def test_a_filter_parts_only_the_colliders_that_it_names(groups):
    scene, ground = Scene(), "/World/ground"
    floor = UsdPhysics.CollisionGroup.Define(scene.stage, "/World/floor")
    floor.GetCollidersCollectionAPI().CreateIncludesRel().AddTarget(ground)
    for index in range(groups or 1):
        scene.body(f"body_{index}", box(0.1), (index, 0, 0.3))
        foot = scene.collider(f"body_{index}/foot", box(0.1), (0, 0, -0.2))
        if groups:
            group = UsdPhysics.CollisionGroup.Define(scene.stage, f"/World/group_{index}")
            group.GetCollidersCollectionAPI().CreateIncludesRel().AddTarget(foot.GetPath())
            group.CreateFilteredGroupsRel().SetTargets([floor.GetPath()] if index % 2 == 0 else [])
        else:
            UsdPhysics.FilteredPairsAPI.Apply(foot).CreateFilteredPairsRel().AddTarget(ground)
    heights = after(scene, 100).poses()[:, 2]
    np.testing.assert_allclose(heights, np.resize([0.1, 0.3], len(heights)), atol=1e-4)


@pytest.mark.parametrize("is_belt", [False, True])
def test_a_moving_surface_carries_what_lies_on_it(is_belt):
    scene = Scene(ground=False)
    table = scene.body("table", box(2, 2, 0.1), kinematic=True)
    if is_belt:
        table.AddAppliedSchema("PhysxSurfaceVelocityAPI")
        scenes.author(table, {"physxSurfaceVelocity:surfaceVelocity": (0.5, 0.0, 0.0)})
    else:
        for seconds in (0, 2):
            table.GetAttribute("xformOp:translate").Set((0.5 * seconds, 0, 0), 24 * seconds)
    scene.body("crate", box(0.1), (0, 0, 0.2))
    world = after(scene, 120)
    assert world.poses()[0, 0] == pytest.approx(0 if is_belt else 0.5)
    np.testing.assert_allclose(world.velocities()[:, 0], [0 if is_belt else 0.5, 0.5], atol=1e-3)


@pytest.mark.parametrize(("threshold", "count"), [(0.0, 1), (2.1 * G, 0)])
def test_reported_impulses_carry_the_weight(threshold, count):
    scene = Scene()
    crate = scene.body("crate", box(0.1), (0, 0, 0.1), mass=2, attributes={"physxContactReport:threshold": threshold})
    crate.AddAppliedSchema("PhysxContactReportAPI")
    scene.body("other", box(0.1), (1, 0, 0.1))
    backend = loaded(scene)
    for _ in range(60):
        backend.step(DT)
    assert len(backend.contact_pairs()) == count
    for touch in backend.contact_pairs():
        sign = 1 if touch.actor0 == f"{ENV}/crate" else -1
        total = np.sum([point.impulse for point in touch.points], axis=0)
        np.testing.assert_allclose(sign * total, (0, 0, 2 * G * DT), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("physxRigidBody:lockedPosAxis", 1, "locked axes"),
        ("physxRigidBody:maxLinearVelocity", 2.0, "speed limits"),
        ("physxRigidBody:enableGyroscopicForces", False, "gyroscopic"),
        ("physxRigidBody:enableSpeculativeCCD", True, "CCD"),
        ("physxRigidBody:retainAccelerations", True, "retained"),
    ],
)
def test_what_is_left_out_is_named(name, value, words):
    scene = Scene()
    scene.body("crate", box(0.1), attributes={name: value})
    with pytest.warns(PhysXWarning, match=f"{ENV}/crate: in MuJoCo, .*{words}"):
        loaded(scene)


def test_divergence_is_an_error_and_leaves_no_log(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    scene = Scene(ground=False)
    scene.body("ball", sphere(0.1))
    backend = loaded(scene)
    backend.add_torque(f"{ENV}/ball", (1e30, 0, 0))
    for action in (lambda: backend.step(DT), backend.write_back):
        with pytest.raises(PhysXError, match=f"the motion of {ENV}/ball diverged"):
            action()
    assert (list(tmp_path.iterdir()), *capfd.readouterr()) == ([], "", "")


def test_a_stage_without_bodies_steps():
    backend = loaded(Scene(ground=False))
    backend.step(DT)
    backend.write_back()
    assert backend.contact_pairs() == backend.raycast((0, 0, 1), (0, 0, -1), 5, False) == []
