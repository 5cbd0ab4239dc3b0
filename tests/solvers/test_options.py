"""The solvers' options and iterations: their defaults and ranges, and their way to the kernels."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from pxr import Sdf

from ovphysx import PhysX, PhysXConfig, PhysXError, PhysXWarning
from ovphysx.physx import internals
from ovphysx.usd import describe
from ovphysx.usd.stage_ids import steps_per_second
from tests.api.helpers import refused
from tests.scenes import DT, ENV, Scene, author, bind, box, sphere

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")

INF = math.inf
# From Newton's schema: the member of `settings`, the default, and the range or the tokens.
XPBD = {
    "softBodyRelaxation": ("soft_body_relaxation", 0.9, (0, 1)),
    "softContactRelaxation": ("soft_contact_relaxation", 0.9, (0, 1)),
    "jointLinearRelaxation": ("linear_relaxation", 0.7, (0, 1)),
    "jointAngularRelaxation": ("angular_relaxation", 0.4, (0, 1)),
    "jointLinearCompliance": ("linear_compliance", 0.0, (0, INF)),
    "jointAngularCompliance": ("angular_compliance", 0.0, (0, INF)),
    "rigidContactRelaxation": ("contact_relaxation", 0.8, (0, 1)),
    "rigidContactConWeighting": ("weighs_contacts", True, ()),
    "angularDamping": ("angular_damping", 0.0, (0, INF)),
    "restitutionEnabled": ("has_restitution", False, ()),
}
PADMM = {
    "padmm:primalTolerance": ("primal_tolerance", 1e-6, (1e-10, INF)),
    "padmm:dualTolerance": ("dual_tolerance", 1e-6, (1e-10, INF)),
    "padmm:complementarityTolerance": ("complementarity_tolerance", 1e-6, (1e-10, INF)),
    "padmm:warmstarting": ("warm_start", "containers", ("none", "internal", "containers")),
    "padmm:useAcceleration": ("accelerates", True, ()),
    "constraints:usePreconditioning": ("preconditions", True, ()),
    "constraints:alpha": ("joint_recovery", 0.01, (0, 1)),
    "constraints:beta": ("limit_recovery", 0.01, (0, 1)),
    "constraints:gamma": ("contact_recovery", 0.01, (0, 1)),
    "jointCorrection": ("joint_correction", "twopi", ("none", "twopi", "continuous")),
}
ROWS = [("xpbd", f"newton:xpbd:{name}", *row) for name, row in XPBD.items()]
ROWS += [("padmm", f"newton:kamino:{name}", *row) for name, row in PADMM.items()]
each_option = pytest.mark.parametrize(
    ("solver", "attribute", "member", "default", "allowed"), ROWS, ids=[row[2] for row in ROWS]
)
DUAL, ITERATIONS = "newton:kamino:padmm:dualTolerance", "newton:maxSolverIterations"


def scene_with(attributes=(), *schemas):
    scene = Scene()
    scene.body("box", box(0.1), (0, 0, 0.1))
    author(scene.physics, dict(attributes))
    for schema in schemas:
        scene.physics.AddAppliedSchema(schema)
    return scene


def settings(physx):
    return internals(physx).engine().storage.download("settings")[0]


def substep_range(physx):
    scene = internals(physx).engine().storage.download("scene")[0]
    return scene["least_substeps"], scene["most_substeps"]


@each_option
def test_each_value_reaches_the_kernels_from_a_stage_and_from_a_config(solver, attribute, member, default, allowed):
    usual, name = settings(scene_with().simulate(solver=solver)), attribute.rpartition(":")[2]
    assert usual[member] == pytest.approx(allowed.index(default) if isinstance(default, str) else float(default))
    if isinstance(default, float):
        unit = math.pi / 180 if member == "angular_compliance" else 1
        words = {float(value): value * unit for value in (allowed[0], 0.25, min(allowed[1], 1e30))}
    else:
        words = {value: place for place, value in enumerate(allowed or (False, True))}
    for value, word in words.items():
        expected = usual.copy()
        expected[member] = word
        authored = scene_with({attribute: value}).simulate(solver=solver)
        given = scene_with({attribute: default}).simulate(solver=solver, solver_options={name: value})
        for physx in (authored, given):
            assert settings(physx).tolist() == pytest.approx(expected.tolist(), rel=1e-6, abs=0)


@each_option
def test_a_bad_value_is_an_error_that_names_its_place(solver, attribute, member, default, allowed):
    if isinstance(default, float):
        beyond = [allowed[0] / 2 or -1e-3, allowed[1] * 1.001, -INF, math.nan]
        bad = [(value, ValueError) for value in beyond] + [("0.5", TypeError), (True, TypeError)]
    elif isinstance(default, bool):
        bad = [(value, TypeError) for value in ("true", 0.5, 2)]
    else:
        bad = [("None", ValueError), (1, TypeError)]
    name = attribute.rpartition(":")[2]
    for value, kind in bad:
        with pytest.raises(kind, match=f"/World/physics: {attribute} must be") as caught:
            scene_with({attribute: value}).simulate()  # also if another solver runs
        assert isinstance(caught.value, PhysXError)
        with pytest.raises(kind, match=f"solver_options: {name} must be"):
            PhysXConfig(solver_options={name: value})


@pytest.mark.parametrize("value", [1e-10, float(np.nextafter(1e-10, 0)), float(np.float32(1e-10))])
def test_rounding_does_not_put_a_bound_out_of_range(value):
    scene = scene_with()
    scene.physics.CreateAttribute(DUAL, Sdf.ValueTypeNames.Double).Set(value)
    assert settings(scene.simulate(solver="padmm"))["dual_tolerance"] == np.float32(1e-10)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"solver_options": {"dualTol": 1.0}}, "no solver has the option 'dualTol'; there are .*dualTolerance"),
        ({"solver": "xpbd", "solver_options": {"alpha": 1}}, "'xpbd' has no option 'alpha'; there are softBody"),
        ({"solver": "soft_step", "solver_options": {"alpha": 1}}, "there are none"),
        ({"solver_options": ["alpha"]}, "must be None or a mapping"),
        ({"solver_options": {"dualTolerance": 10**400}}, "must be finite"),
        *(({"iterations": value}, "iterations must be None or an integer from 1") for value in (0, 2.0, True, 2**31)),
    ],
)
def test_a_config_is_checked_when_it_is_made(config, cause):
    with pytest.raises(PhysXError, match=cause):
        PhysXConfig(**config)


def test_a_config_with_options_is_still_a_value():
    given = {"alpha": 0.5, "useAcceleration": False}
    config = PhysXConfig(solver="padmm", solver_options=given)
    twin = PhysXConfig(solver="padmm", solver_options=dict(reversed(given.items())))
    given["alpha"] = 7
    assert len({config, twin, pickle.loads(pickle.dumps(config)), replace(config)}) == 1
    assert config.solver_options == {"alpha": 0.5, "useAcceleration": False}
    assert config != replace(config, solver_options={"alpha": 0.25})


def test_options_of_a_solver_that_does_not_run_are_named():
    scene = scene_with({DUAL: 1e-4, "newton:xpbd:angularDamping": 1.0})
    with pytest.warns(PhysXWarning, match=f"^/World/physics: the solver 'xpbd' runs, .* ignored: {DUAL}$"):
        scene.simulate(solver="xpbd")
    with pytest.raises(PhysXError, match=r"strict loading.*'soft_step' runs"):
        scene.simulate(strict=True)
    with pytest.warns(PhysXWarning, match=r"PhysXConfig: the solver 'soft_step' runs, .* ignored: alpha$"):
        scene_with().simulate(solver_options={"alpha": 0.5})
    physx = scene_with({}, "NewtonKaminoSceneAPI").simulate(solver_options={"alpha": 0.5})
    assert settings(physx)["joint_recovery"] == 0.5


@pytest.mark.parametrize(("solver", "own"), [("xpbd", 2), ("padmm", 200)])
def test_iterations_bound_the_iterations_and_not_the_substeps(solver, own):
    free = substep_range(scene_with().simulate(solver=solver))
    for authored, given, expected in [(-1, None, own), (0, None, own), (3, None, 3), (3, 7, 7), (-1, 1, 1)]:
        physx = scene_with({ITERATIONS: authored}).simulate(solver=solver, iterations=given)
        assert (settings(physx)["iterations"], substep_range(physx)) == (expected, free)
    both = scene_with({ITERATIONS: 3, "physxScene:minPositionIterationCount": 5}).simulate(solver=solver)
    assert (settings(both)["iterations"], substep_range(both)) == (3, (5, free[1]))


def test_under_the_soft_step_iterations_bound_the_substeps():
    assert substep_range(scene_with({ITERATIONS: 0}).simulate()) == (1, 256)
    assert substep_range(scene_with({ITERATIONS: 3}).simulate()) == (1, 3)
    assert substep_range(scene_with({ITERATIONS: 3}).simulate(iterations=9)) == (1, 9)
    scene = scene_with({ITERATIONS: 3, "physxScene:minPositionIterationCount": 5})
    assert substep_range(scene.simulate(iterations=2)) == (2, 2)
    with pytest.warns(PhysXWarning, match="/World/physics: asks for at least 5 iterations and at most 3"):
        assert substep_range(scene.simulate()) == (3, 3)
    with pytest.warns(PhysXWarning, match="iterations bounds the substeps of 'soft_step', but substeps=4"):
        assert substep_range(scene_with().simulate(iterations=2, substeps=4)) == (4, 4)


def test_an_edited_option_acts_at_the_next_step_and_keeps_the_bindings():
    scene = scene_with({}, "NewtonKaminoSceneAPI")
    physx = scene.simulate(8)
    physx.track_changes, pose = True, bind(physx, "POSE")
    physx.step_sync(DT)
    author(scene.physics, {DUAL: 0.25, ITERATIONS: 9})
    physx.step_sync(DT)
    assert (settings(physx)["dual_tolerance"], settings(physx)["iterations"], len(pose.read())) == (0.25, 9, 8)

    author(scene.physics, {DUAL: -1.0})
    with refused(physx, f"{DUAL} must be at least 1e-10"):
        physx.flush_changes()
    scene.physics.RemoveProperty(DUAL)
    author(scene.physics, {"newton:xpbd:angularDamping": 1.0})
    with pytest.warns(PhysXWarning, match="ignored: newton:xpbd:angularDamping"):
        physx.flush_changes()
    assert settings(physx)["dual_tolerance"] == np.float32(1e-6)
    author(scene.stage.GetPrimAtPath(f"{ENV}/box"), {"physics:mass": 2.0})
    physx.step_sync(DT)  # and does not warn again
    assert settings(physx)["iterations"] == 9


def test_the_oldest_stage_that_asks_for_the_solver_gives_its_settings():
    physx = PhysX(device="cpu")
    physx.add_usd(scene_with({ITERATIONS: 4}).stage)
    with pytest.warns(PhysXWarning, match=f"^/World/physics: has {ITERATIONS} 4, but -1 is in force"):
        handle, _ = physx.add_usd(scene_with({DUAL: 0.25}, "NewtonKaminoSceneAPI").stage, "/a")
    with pytest.warns(PhysXWarning, match=f"^/b/World/physics: has {DUAL} 0.5, but 0.25 is in force"):
        physx.add_usd(
            scene_with({DUAL: 0.5, "newton:kamino:constraints:beta": 0.01}, "NewtonKaminoSceneAPI").stage, "/b"
        )
    assert (settings(physx)["dual_tolerance"], settings(physx)["iterations"]) == (0.25, 200)
    physx.remove_usd(handle)
    assert settings(physx)["dual_tolerance"] == 0.5


@pytest.mark.parametrize(
    ("schema", "attributes", "rate"),
    [
        ("NewtonSceneAPI", {}, 1000),
        ("NewtonXpbdSceneAPI", {}, 1000),
        ("NewtonKaminoSceneAPI", {}, 1000),
        ("NewtonSceneAPI", {"newton:timeStepsPerSecond": 250}, 250),
        ("NewtonSceneAPI", {"physxScene:timeStepsPerSecond": 90}, 90),
        ("NewtonSceneAPI", {"mjc:option:timestep": 0.125}, 8),
        ("PhysxSceneAPI", {}, None),
    ],
)
def test_newtons_step_rate_holds_where_its_api_is_applied_and_none_is_authored(schema, attributes, rate):
    stage = scene_with(attributes, schema).stage
    assert (describe(stage).steps_per_second, steps_per_second(stage, "")) == (rate, rate or 60)


@pytest.mark.parametrize(
    ("schema", "attributes", "expected"),
    [
        ("NewtonMaterialAPI", {}, (0.005, 0.0001)),
        ("NewtonMaterialAPI", {"newton:torsionalFriction": 0.0}, (0, 0.0001)),
        ("PhysxMaterialAPI", {}, (0, 0)),
    ],
)
def test_newtons_friction_holds_where_its_api_is_applied_and_none_is_authored(schema, attributes, expected):
    scene = Scene(ground=False)
    material = scene.material(attributes=attributes)
    material.GetPrim().AddAppliedSchema(schema)
    scene.collider("plain", sphere(1), material=material)
    scene.collider("geom", sphere(1), material=material, attributes={"mjc:condim": 6})
    plain, geom = describe(scene.stage).colliders
    assert (plain["torsional_friction"], plain["rolling_friction"]) == geom["law"].friction[1:] == expected
