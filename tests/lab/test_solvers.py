"""Choosing the solver of a declared scene and of a task."""

import gymnasium
import numpy as np
import pytest
from pxr import UsdGeom

from ovphysx import PhysX, PhysXError, PhysXWarning, lab
from ovphysx.physx import internals
from ovphysx.usd import describe
from tests.lab.test_manager import arm, cube, manager
from tests.scenes import Scene, author, box, state

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
TUNED = lab.PhysicsCfg(solver="padmm", iterations=50, solver_options={"alpha": 0.25, "warmstarting": "none"})


def settings(physx):
    return internals(physx).engine().storage.download("settings")[0]


def test_physics_cfg_holds_for_every_prepare_and_for_the_exported_stage(tmp_path):
    with manager(physics_cfg=TUNED) as sim, PhysX(device="cpu") as loaded:
        for name in ("first", "second"):
            sim.add_rigid_object(cube(name, init_pos=(len(name), 0, 0.1)))
            sim.prepare()
            sim.update(3)
        sim.export_usd(path := tmp_path / "scene.usda")
        loaded.add_usd(path)
        for physx in (sim.physx, loaded):
            assert physx.solver == "padmm"
            assert settings(physx)[["iterations", "joint_recovery", "warm_start"]].tolist() == (50, 0.25, 0)


def test_a_bad_physics_cfg_is_an_error_when_it_is_made():
    with pytest.raises(PhysXError, match="alpha must be at most 1"):
        lab.PhysicsCfg(solver="padmm", solver_options={"alpha": 2})
    with pytest.raises(PhysXError, match="physics_cfg must be a PhysicsCfg"):
        lab.SimulationManagerCfg(physics_cfg="padmm")


def test_an_assets_file_does_not_choose_the_solver_and_says_so():
    stage = arm()
    stage.GetPrimAtPath("/World/physics").AddAppliedSchema("NewtonXpbdSceneAPI")
    cfg = lab.ArticulationCfg(uid="arm", fpath=stage)
    with manager() as sim:
        with pytest.warns(PhysXWarning, match="arm: physics_cfg sets the solver, .* left out: the solver 'xpbd'$"):
            sim.add_articulation(cfg)
        sim.prepare()
        assert sim.physx.solver == "soft_step"
    with manager(physics_cfg=lab.PhysicsCfg(solver="xpbd")) as sim:
        sim.add_articulation(cfg)
    author(stage.GetPrimAtPath("/World/physics"), {"newton:xpbd:angularDamping": 1.0})
    with manager(physics_cfg=TUNED) as sim, pytest.warns(PhysXWarning, match="left out: newton:xpbd:angularDamping$"):
        sim.add_articulation(cfg)


def test_state_is_carried_into_a_scene_that_its_stage_gives_another_solver():
    with manager() as sim:
        sim.add_rigid_object(cube())
        sim.prepare()
        sim.update(5)
        before = state(sim.physx, "/**/cube")
        sim.stage.GetPrimAtPath("/World/physics").AddAppliedSchema("NewtonKaminoSceneAPI")
        sim.add_rigid_object(cube("other", z=5))
        sim.prepare()
        sim.update(5)
        assert sim.physx.solver == "padmm"
        np.testing.assert_allclose(state(sim.physx, "/**/cube"), before, atol=0.01)


def test_newtons_fallbacks_are_converted_with_the_units_of_their_file():
    scene = Scene(ground=False)
    scene.default_material.GetPrim().AddAppliedSchema("NewtonMaterialAPI")
    scene.body("box", box(10))
    UsdGeom.SetStageMetersPerUnit(scene.stage, 0.01)
    with manager(ground_plane=False) as sim:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="box", fpath=scene.stage))
        assert describe(sim.stage).colliders["torsional_friction"] == pytest.approx([0.005 * 0.01])


@pytest.mark.parametrize("solver", ["xpbd", "padmm"])
@pytest.mark.parametrize("task", ["Cartpole", "Velocity"])
def test_a_task_runs_on_any_solver_by_one_argument(task, solver):
    env = gymnasium.make_vec(f"ovphysx/{task}-v0", 2, device="cpu", solver=solver)
    env.reset(seed=0)
    observations = env.step(np.zeros(env.action_space.shape, np.float32))[0]
    assert env.sim.physx.solver == solver
    assert all(
        np.isfinite(it).all() for it in (observations.values() if type(observations) is dict else [observations])
    )


def test_a_tasks_file_has_a_physics_cfg_that_arguments_overrule(tmp_path):
    (path := tmp_path / "task.yaml").write_text("extends: Velocity\nphysics_cfg: {solver: padmm, iterations: 50}\n")

    def used(**arguments):
        return lab.ManagedEnv(cfg=lab.load_task(path), device="cpu", **arguments).sim.cfg.physics_cfg

    assert used() == used(solver="padmm") == lab.PhysicsCfg(solver="padmm", iterations=50)
    assert used(physics_cfg=TUNED) == TUNED
    with pytest.warns(PhysXWarning, match="the settings that physics_cfg has for 'padmm' are left out"):
        assert used(solver="xpbd") == lab.PhysicsCfg(solver="xpbd")
