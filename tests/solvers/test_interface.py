"""A solver in a folder of its own gets all that the interface promises, and the shared code knows none."""

import re
from dataclasses import replace

import numpy as np
import pytest

from ovphysx import PhysX, PhysXConfig, PhysXError, State
from ovphysx.kernels import solvers
from ovphysx.kernels.codegen import source_of
from ovphysx.kernels.program import Kernel
from ovphysx.kernels.step import SHARED
from ovphysx.model.buffers.packing import contacts_of
from ovphysx.tensors.schema import Field, Role
from tests import showcase
from tests.api.helpers import assert_same_bits, refused
from tests.robots import snake
from tests.scenes import DT, ENV, G, Scene, author, bind, box, read, sphere, state
from tests.solvers import penalty

RADIUS, MASS, STIFFNESS = 0.25, 2.0, 2500


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    known = dict(solvers._known())
    monkeypatch.setattr(solvers, "_known", lambda: known)
    solvers.register(penalty.SOLVER)


def balls(*heights):
    scene = Scene()
    for index, height in enumerate(heights):
        scene.body(f"ball_{index}", sphere(RADIUS), (index, 0, height), mass=MASS)
    return scene


def own_state(physx):
    """The bodies' odometers, and the ages of the contacts by their owners."""
    engine = physx._core.ensure_engine()
    contacts = contacts_of(engine.storage, engine.layout)
    return engine.storage.download("odometer").tolist(), contacts["contact_history"]["age"].tolist()


def test_its_stages_step_the_scene_and_sensors_read_its_contacts():
    physx, steps = balls(RADIUS, 100).simulate(2, solver="penalty"), 120
    sensor = physx.create_contact_binding(["/**/ball_0"])
    physx.step_n_sync(steps, DT)
    fall = G * DT**2 * steps * (steps + 1) / 2  # of semi-implicit Euler, which the soft step's parabola is not
    assert physx.solver == "penalty"
    assert read(physx, "POSE")[:, 2] == pytest.approx([RADIUS - G / STIFFNESS, 100 - fall] * 2, rel=1e-5)
    assert sensor.read_net_forces()[:, 2] == pytest.approx(MASS * G, rel=1e-4)
    assert own_state(physx) == (pytest.approx([G / STIFFNESS, fall] * 2, rel=1e-5, abs=2e-3), [steps] * 2)
    assert physx.get_performance_stats().stage_seconds["penalty"] > 0


def test_the_gpu_runs_the_same_source_to_the_same_bits(cupy):
    cpu, gpu = (balls(RADIUS, 0.4).simulate(3, device=device, solver="penalty") for device in ("cpu", "gpu"))
    for physx in (cpu, gpu):
        physx.step_n_sync(40, DT)
    assert_same_bits(state(gpu), state(cpu))


def test_its_state_follows_bodies_and_contacts_through_growth_cloning_and_reset():
    physx = balls(RADIUS, 0.5).simulate(solver="penalty", contacts_per_world=1)
    physx.step_n_sync(100, DT)
    odometers, ages = own_state(physx)
    assert ages[0] == 100
    assert odometers[1] > 0.25
    physx.clone(ENV, ["/copy"])
    assert own_state(physx) == (odometers * 2, ages)  # a clone takes no contacts
    physx.add_usd(balls(9).stage, path_prefix="/more")
    assert own_state(physx) == ([*odometers, 0, *odometers], ages)
    physx.reset_worlds([0])
    assert own_state(physx) == ([0, 0, 0, *odometers], [])


def test_its_state_is_a_section_of_a_snapshot(tmp_path):
    physx, fresh = (balls(RADIUS, 0.5).simulate(2, solver="penalty") for _ in range(2))
    physx.step_n_sync(100, DT)
    physx.capture_state().save(path := tmp_path / "state.npz")
    with np.load(path) as file:
        assert {name for name in file if name.startswith("solver.")} == {
            "solver.odometer",
            "solver.contact_history.age",
        }
    fresh.restore_state(State.load(path))
    assert own_state(fresh) == own_state(physx)

    other = balls(RADIUS, 0.5).simulate(2)
    with refused(other, "from the solver 'penalty', and this scene has 'soft_step'"):
        other.restore_state(State.load(path))
    del solvers._known()["penalty"]
    with pytest.raises(PhysXError, match=r"state\.npz needs a solver that is not installed.*'penalty'"):
        State.load(path)


@pytest.mark.parametrize(
    ("scene", "needs"),
    [
        (lambda: snake(3), "articulations"),
        (lambda: snake(3, articulated=False), "joints"),
        (lambda: showcase.showcase(showcase.compliance), "compliance"),
        (lambda: showcase.showcase(showcase.rolling_friction), "rolling friction"),
        (lambda: showcase.showcase(showcase.belts), "surface velocity"),
        (lambda: showcase.showcase(showcase.locks), "locked axes"),
        (lambda: showcase.showcase(showcase.shots), "ccd"),
    ],
)
def test_a_stage_that_needs_more_than_it_supports_is_refused_by_name(scene, needs):
    physx = balls(1).simulate(solver="penalty")
    with refused(physx, f"needs {needs}, which the solver 'penalty' does not support"):
        physx.add_usd(scene().stage, path_prefix="/more")
    physx.step_sync(DT)


def test_a_write_or_an_edit_that_needs_more_is_refused_too():
    scene = balls(1)
    physx = scene.simulate(solver="penalty")
    with refused(physx, "needs surface velocity"):
        bind(physx, "SURFACE_VELOCITY").write(np.ones((1, 6)))
    physx.track_changes = True
    author(scene.stage.GetPrimAtPath(f"{ENV}/ball_0"), {"physxRigidBody:lockedPosAxis": 1})
    with pytest.raises(PhysXError, match="needs locked axes"):
        physx.step_sync(DT)


def test_an_edit_of_the_structure_that_needs_more_changes_nothing():
    scene = balls(1)
    physx = scene.simulate(solver="penalty")
    physx.track_changes = True
    scene.body("locked", sphere(RADIUS), (0, 5, 1))
    author(scene.stage.GetPrimAtPath(f"{ENV}/locked"), {"physxRigidBody:lockedPosAxis": 1})
    with refused(physx, "needs locked axes"):
        physx.flush_changes()
    scene.stage.RemovePrim(f"{ENV}/locked")
    physx.step_sync(DT)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"step": (Kernel("broad_phase"),)}, "two kernels are named broad_phase"),
        ({"step": (Kernel("twin"), Kernel("twin"))}, "two kernels are named twin"),
        ({"step": tuple(Kernel(f"k{i}") for i in range(40))}, "the limit is 48"),
        ({"fields": (Field("mass", "body", "float", Role.SCRATCH),)}, "two fields are named mass"),
        ({"fields": (Field("heat", "shape", "float", Role.STATE),)}, "heat needs .* one of the domains"),
        ({"greatest": {}}, r"lacks contact_history\.age"),
        ({"name": "My solver"}, "identifier"),
    ],
)
def test_a_wrong_declaration_is_an_error(change, cause):
    with pytest.raises(PhysXError, match=cause):
        replace(penalty.SOLVER, **change)


def test_names_of_solvers_are_checked():
    assert PhysX(device="cpu").solver == "soft_step"
    with pytest.raises(PhysXError, match="already a solver named 'penalty'"):
        solvers.register(replace(penalty.SOLVER))
    for name in ("softstep", "", 1, []):
        with pytest.raises(PhysXError, match=r"no solver .*: choose from 'padmm', 'soft_step', 'xpbd', 'penalty'"):
            PhysXConfig(solver=name)


def test_the_shared_kernels_are_compiled_without_any_solver():
    source = source_of(SHARED, "cpu/library.cpp")
    files = set(re.findall(r'#line 1 "(.*)"', source))
    assert "collision/narrow/narrow_phase.cuh" in files
    assert not [name for name in files if name.startswith("solvers/")]
    assert not [field.name for field in solvers.solver_named(None).fields if f"* {field.name};" in source]


def test_a_scene_allocates_only_the_fields_that_it_uses():
    def allocated(physx):
        storage = physx._core.ensure_engine().storage
        return {name for name in storage.fields if storage[name].size}

    scene = balls(RADIUS)
    scene.body("box", box(0.1), (0, 1, 0.1))
    physx, on_demand = scene.simulate(), {"contact_load", "kept_contact", "located"}
    assert not {"row", "motion"} & allocated(scene.simulate(solver="penalty"))
    assert {"row", "motion"} <= allocated(physx)
    assert not (on_demand | {"link_impulse", "node_turned_response", "authored_load"}) & allocated(physx)
    physx.create_contact_binding(["/**"])
    physx.put_to_sleep(f"{ENV}/box")
    physx.raycast((0, 0, 1), (0, 0, -1), 5)
    assert on_demand <= allocated(physx)
