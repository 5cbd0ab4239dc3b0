import math

import numpy as np
import pytest

from ovphysx import PhysXConfig
from ovphysx.model.solver_choice import choose
from ovphysx.model.structure.sources import settings_of
from ovphysx.tensors.errors import PhysXValueError
from tests.usd.authoring import (
    BODY,
    BOTH,
    COLLIDER,
    KINEMATIC,
    METERS,
    TETRAHEDRON,
    close,
    load,
    mesh,
    prim,
    warned,
    xform,
)


def test_an_empty_stage_is_in_centimetres_with_y_up():
    scene = load(header="")
    assert (len(scene.bodies), len(scene.colliders), scene.has_physics_scene) == (0, 0, False)
    assert (scene.meters_per_unit, scene.up_axis, scene.steps_per_second) == (0.01, "Y", None)
    assert scene.gravity == close([0, -981, 0])
    assert len(scene.groups_collide) == 1 and scene.groups_collide[0, 0] and scene.filtered_pairs.shape == (0, 2)
    assert scene.frames["/"].tolist() == [0, 0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("lines", "gravity"),
    [
        ([], (0, 0, -9.81)),
        (["float physics:gravityMagnitude = -inf"], (0, 0, -9.81)),
        (["float physics:gravityMagnitude = 0"], (0, 0, 0)),
        (["float physics:gravityMagnitude = 10", "vector3f physics:gravityDirection = (3, 0, 4)"], (6, 0, 8)),
        (["bool newton:gravityEnabled = 0"], (0, 0, 0)),
    ],
)
def test_gravity(lines, gravity):
    assert load(prim("PhysicsScene", "scene", "", *lines)).gravity == close(gravity)


def test_the_first_scene_and_physx_step_rate_win():
    rates = "int newton:timeStepsPerSecond = 500", "uint physxScene:timeStepsPerSecond = 120"
    scene = load(prim("PhysicsScene", "a", "", *rates), prim("PhysicsScene", "b", "", rates[0]))
    assert (scene.steps_per_second, warned(scene)) == (120, ["/b"])


def test_attributes_are_read_without_their_api_and_in_radians():
    lines = [
        "vector3f physics:velocity = (1, 2, 3)",
        "vector3f physics:angularVelocity = (0, 0, 180)",
        "double physxRigidBody:linearDamping = 0.5",
        "float physxRigidBody:maxAngularVelocity = 90",
        "bool physxRigidBody:disableGravity = 1",
        xform(rotate=(90, 0, 0), scale=(2, 2, 2)),
    ]
    scene = load(prim("Xform", "a", BODY, *lines), prim("Xform", "b", BODY))
    assert scene.bodies["velocity"] == close([[1, 2, 3, 0, 0, math.pi], [0] * 6])
    assert scene.bodies["max_angular_speed"] == close([math.pi / 2, math.inf])
    fields = ["linear_damping", "angular_damping", "max_linear_speed", "disable_gravity", "gyroscopic"]
    assert scene.bodies[fields].tolist() == [(0.5, 0.05, math.inf, True, True), (0, 0.05, math.inf, False, True)]
    assert scene.warnings == ()


def test_default_speeds_and_energies_scale_with_units_and_authored_ones_do_not():
    lines = "float physxRigidBody:maxDepenetrationVelocity = 3", "float physxRigidBody:sleepThreshold = 0"
    scene = load(prim("Xform", "a", BODY), prim("Xform", "b", BODY, *lines), header="metersPerUnit = 0.01")
    assert scene.bodies["max_depenetration_speed"] == close([300, 3])
    assert (scene.bodies["sleep_threshold"], scene.bounce_threshold) == (close([0.5, 0]), close(20))
    assert load(prim("PhysicsScene", "s", "", "float physxScene:bounceThreshold = 0")).bounce_threshold == 0


@pytest.mark.parametrize(
    ("least", "most", "newtons", "expected"),
    [(1, 255, -1, (0, 0)), (4, 255, 9, (4, 9)), (1, 6, 9, (0, 6)), (8, 2, -1, (2, 2))],
)
def test_iteration_counts_bound_the_substeps(least, most, newtons, expected):
    lines = [
        f"uint physxScene:minPositionIterationCount = {least}",
        f"uint physxScene:maxPositionIterationCount = {most}",
        f"int newton:maxSolverIterations = {newtons}",
        "uint physxScene:minVelocityIterationCount = 3",
    ]
    scene = load(prim("PhysicsScene", "s", "", *lines))
    choice = choose(PhysXConfig(), {1: settings_of(scene)})
    assert (choice.substep_range, warned(scene)) == (expected, ["/s"] * (least > most))


@pytest.mark.parametrize("allowed", [True, False])
def test_a_sweep_needs_the_scenes_flag_and_a_dynamic_body(allowed):
    flags = "bool physxRigidBody:enableCCD = 1", "bool physxRigidBody:enableSpeculativeCCD = 1"
    settings = prim("PhysicsScene", "s", "", f"bool physxScene:enableCCD = {allowed:d}")
    scene = load(settings, prim("Cube", "a", BOTH, *flags), prim("Cube", "b", BOTH, KINEMATIC, *flags))
    assert scene.bodies[["sweep_ccd", "speculative_ccd"]].tolist() == [(allowed, True), (False, True)]
    assert warned(scene) == ["/a", "/b"][allowed:]


def test_locks_and_flags():
    locks = "int physxRigidBody:lockedPosAxis = 5", "int physxRigidBody:lockedRotAxis = 3"
    flags = "bool physxRigidBody:retainAccelerations = 1", "bool physics:startsAsleep = 1"
    scene = load(prim("Cube", "a", BOTH, *locks, *flags))
    assert scene.bodies[["locked_axes", "retain_forces", "starts_asleep"]].tolist() == [(0b011_101, True, True)]


def test_a_kinematic_body_loses_its_velocity_with_a_warning():
    scene = load(prim("Cube", "a", BOTH, "bool physics:kinematicEnabled = 1", "vector3f physics:velocity = (1, 0, 0)"))
    assert scene.bodies["kinematic"].all() and not scene.bodies["velocity"].any()
    assert warned(scene) == ["/a"]


def test_each_collider_belongs_to_the_nearest_body():
    shape = prim("Cube", "shape", COLLIDER)
    disabled = prim("Xform", "off", BODY, "bool physics:rigidBodyEnabled = 0", xform((0, 1, 0)), shape)
    inner = prim("Xform", "inner", BODY, xform((0, 0, 1)), shape)
    reset = prim("Xform", "reset", BODY, xform((0, 0, 1), reset=True))
    scene = load(
        prim("Scope", "all", "", prim("Xform", "outer", BODY, xform((5, 0, 0)), inner, disabled, reset, shape))
    )
    assert scene.bodies["path"].tolist() == ["/all/outer", "/all/outer/inner", "/all/outer/reset"]
    assert scene.bodies["pose"][:, :3] == close([[5, 0, 0], [5, 0, 1], [0, 0, 1]])
    assert scene.colliders["body"].tolist() == [1, -1, 0]
    assert scene.colliders["pose"][:, :3] == close([[0, 0, 0], [5, 1, 0], [0, 0, 0]])
    assert scene.frames.keys() == {"/", "/all", "/all/outer/off", *scene.bodies["path"], *scene.colliders["path"]}


@pytest.mark.parametrize("scale", [(-1, 1, 1), (2, -1, 3), (1, 1, -1)])
def test_mirroring_does_not_turn_a_body(scale):
    (body,) = load(prim("Cube", "a", BOTH, xform(rotate=(0, 0, 30), scale=scale))).bodies
    assert body["pose"][3:] == close([0, 0, np.sin(np.pi / 12), np.cos(np.pi / 12)])


def test_time_samples_are_read_at_the_start_time():
    moving = "double3 xformOp:translate.timeSamples = {0: (0, 0, 0), 10: (10, 0, 0)}"
    order = 'uniform token[] xformOpOrder = ["xformOp:translate"]'
    dynamic = prim("Cube", "dynamic", BOTH, "vector3f physics:velocity.timeSamples = {4: (0, 7, 0)}")
    kinematic = prim("Xform", "kinematic", BODY, "bool physics:kinematicEnabled = 1", prim("Cube", "c", COLLIDER))
    scene = load(prim("Xform", "a", "", moving, order, dynamic, kinematic), header=f"{METERS}\nstartTimeCode = 4")
    assert scene.bodies["pose"][:, 0] == close([4, 4])
    assert scene.bodies["velocity"][0, 1] == 7
    assert warned(scene) == ["/a/dynamic"]


@pytest.mark.parametrize(
    ("kind", "line", "cause"),
    [
        ("Cube", xform((math.nan, 0, 0)), "transform"),
        ("Cube", 'string xformOp:scale = "2"\nuniform token[] xformOpOrder = ["xformOp:scale"]', "transform"),
        ("Cube", "double size = inf", "size"),
        ("Cube", 'quatf xformOp:orient = (1, nan, 0, 0)\nuniform token[] xformOpOrder = ["xformOp:orient"]', "orient"),
        ("Sphere", "double radius = nan", "radius"),
        ("Sphere", "double radius = -1", "radius"),
        ("Sphere", "double radius = 1e30", "mass"),
        ("Capsule", 'token axis = "W"', "axis"),
        ("Cube", "float physics:mass = -1", "physics:mass"),
        ("Cube", 'string physics:mass = "1"', "physics:mass must be a number"),
        ("Cube", "float physics:velocity = 1", "physics:velocity must be a vector"),
        ("Cube", "vector3f physics:velocity = (0, nan, 0)", "physics:velocity"),
        ("Cube", "float3 physics:diagonalInertia = (1, -1, 1)", "diagonalInertia"),
        ("Cube", "float physxRigidBody:linearDamping = -1", "linearDamping"),
        ("Mesh", mesh(TETRAHEDRON[0], [(0, 1, 4)]), "faceVertexIndices holds 4"),
        ("Mesh", mesh(TETRAHEDRON[0], [(0, 1, -1)]), "faceVertexIndices holds -1"),
        ("Mesh", mesh(*TETRAHEDRON).replace("[3, 3, 3, 3]", "[3, 3]"), "faceVertexCounts"),
        ("Mesh", mesh([(math.nan, 0, 0)] * 4, TETRAHEDRON[1]), "points"),
        ("Cube", "int physxRigidBody:lockedPosAxis = 8", "lockedPosAxis must be at most 7"),
        ("Cube", "float physxRigidBody:lockedRotAxis = 1", "lockedRotAxis must be an integer"),
        ("Cube", "float[] physxForce:force = [1, 2, 3]", "force must be a vector"),
        ("Cube", 'vector3f physxForce:force = (1, 0, 0)\ntoken physxForce:mode = "impulse"', "mode"),
        ("Mesh", mesh(*TETRAHEDRON) + "\nint[] holeIndices = [4]", "holeIndices holds 4"),
        ("Mesh", "float[] points = [1, 2, 3]", "points"),
    ],
)
def test_an_impossible_value_is_one_line_that_names_the_prim(capfd, kind, line, cause):
    with pytest.raises(PhysXValueError, match=f"^/bad: .*{cause}[^\n]*$"):
        load(prim(kind, "bad", BOTH, line))
    assert capfd.readouterr().err == ""


def test_impossible_units_are_refused():
    with pytest.raises(PhysXValueError, match="metersPerUnit"):
        load(header="metersPerUnit = 0")
