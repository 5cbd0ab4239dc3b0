"""XPBD and PADMM give the same bits on the GPU as on the CPU."""

import pytest

from ovphysx.kernels import solvers
from tests import showcase
from tests.gpu import robot_scenarios, scenarios
from tests.gpu.test_same_bits import assert_same_bits
from tests.scenes import DT, state


def features(device, xp):
    plain = showcase.compliance, showcase.rolling_friction, showcase.belts, showcase.locks, showcase.sleep
    physx = showcase.showcase(*plain, showcase.meshes).simulate(3, device=device)
    physx.step_n_sync(10, DT)
    yield state(physx)


@pytest.mark.parametrize(
    "scenario",
    [
        features,
        scenarios.kinematic_bodies_shared_and_own,
        scenarios.geoms_with_contact_laws,
        scenarios.mechanisms_with_delays_and_a_keyframe,
        robot_scenarios.more_floating_robots_than_a_warp_holds,
        robot_scenarios.a_linkage_that_closes_a_loop,
        robot_scenarios.every_tensor_of_articulations,
        robot_scenarios.a_gripper_whose_fingers_mimic_each_other,
        robot_scenarios.general_joints_that_break_and_are_reset,
        robot_scenarios.robots_on_bases_that_move,
        robot_scenarios.robots_that_are_reset_cloned_and_outgrow_their_storage,
    ],
)
@pytest.mark.parametrize("solver", ["xpbd", "padmm"])
def test_the_gpu_gives_the_cpus_bits(cupy, solver, scenario, monkeypatch):
    monkeypatch.setattr(solvers, "DEFAULT", solver)
    assert_same_bits(scenario, cupy)
