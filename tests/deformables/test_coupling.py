"""Attachments, pins, and robots that deformables push."""

import numpy as np
import pytest

from tests.deformables.scenes import attach, bind_soft, block, line, nodes, run, sheet, soft
from tests.robots import Rig, X, Y, Z, get, put
from tests.scenes import ENV, G, Scene, bind, box, read, sphere

SOLVERS = ["soft_step", "xpbd", "padmm"]
CALM = {"physxDeformableBody:linearDamping": 5.0}


def hanging(top=0.0, length=0.2, count=9):
    return line(np.linspace((0, 0, top), (0, 0, top - length), count))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("mass", [0.01, 1.0])
def test_a_weight_stretches_the_rope_that_it_hangs_on(solver, mass):
    scene = Scene(ground=False)
    soft(scene, "rope", hanging(), pins=[0], curvesStretchStiffness=2000 * mass, density=500, attributes=CALM)
    scene.body("weight", sphere(0.02), (0, 0, -0.2), mass=mass, attributes={"physxRigidBody:linearDamping": 10.0})
    attach(scene, "knot", "rope", [8], "weight")
    physx = run(scene.simulate(solver=solver), 2)
    stretch = (mass + nodes(physx, "NODAL_MASS").sum() / 2) * G * 0.2 / (2000 * mass)
    assert -0.2 - read(physx, "POSE")[0, 2] == pytest.approx(stretch, rel=0.02)


def test_one_rope_hangs_on_another():
    scene = Scene(ground=False)
    soft(scene, "upper", hanging(), pins=[0], attributes=CALM)
    soft(scene, "lower", hanging(-0.2), attributes=CALM)
    attach(scene, "knot", "lower", [0], "upper", [8])
    assert -0.4 - nodes(run(scene.simulate(), 3))[..., 2].min() == pytest.approx(1000 * G * 0.4**2 / 2e6, rel=0.02)


def test_a_cloth_follows_the_kinematic_body_that_it_is_attached_to():
    scene, shape = Scene(ground=False), sheet(0.1, 4)
    scene.body("hand", None, kinematic=True)
    soft(scene, "cloth", shape)
    attach(scene, "grip", "cloth", [0, 3], "hand")
    physx = scene.simulate()
    for share in np.linspace(0, 1, 30):
        bind(physx, "POSE").write([[0.3 * share, 0, 0, 0, 0, np.sin(share * np.pi / 4), np.cos(share * np.pi / 4)]])
        run(physx, 1 / 60)
    assert nodes(physx)[0, [0, 3]] == pytest.approx(np.array([[0.35, -0.05, 0], [0.25, -0.05, 0]]), abs=5e-4)


def test_a_live_view_of_the_targets_pins_moves_and_frees_a_node():
    scene = Scene(ground=False)
    soft(scene, "rope", hanging())
    physx = scene.simulate(2)
    targets, positions = (bind_soft(physx, name).view() for name in ("SIM_KINEMATIC_TARGET", "POSITION"))
    targets[1, 0] = 0.01, 0, 0, 0
    run(physx, 0.1)
    assert positions[:, 0] == pytest.approx(np.array([[0, 0, -G / 200], [0.01, 0, 0]]), abs=6e-4)
    targets[1, 0, 3] = 1
    assert nodes(run(physx, 0.2))[1, 0, 2] < -0.15


def lever(**drive):
    rig = Rig()
    arm = rig.link("arm", (0.15, 0, 0), box(0.15, 0.05, 0.01), mass=0.5)
    rig.joint("Revolute", "hinge", rig.base(), arm, (0, 0, 0), Y, **drive)
    return rig


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("how", ["carries", "holds"])
def test_a_drive_gives_way_by_the_weight_of_a_deformable(solver, how):
    rig = lever(stiffness=100.0, damping=2.0)
    if how == "carries":
        soft(rig, "load", block(0.06, 3), (0.25, 0, 0.04), youngsModulus=1e5, attributes={"physics:mass": 0.3})
    else:
        soft(rig, "load", hanging(), (0.25, 0, -0.01), attributes={"physics:mass": 0.3, **CALM})
        attach(rig, "knot", "load", [0], "robot/arm")
    physx = run(rig.simulate(solver=solver), 2)
    assert get(physx, "DOF_POSITION")[0] == pytest.approx(G * (0.5 * 0.15 + 0.3 * 0.25) / 100, rel=0.01)
    assert physx.get_solver_stats().max_joint_gap < (1e-6 if solver == "soft_step" else 1e-4)


def test_a_robot_moves_alike_with_a_cloth_out_of_its_reach():
    def swing(with_cloth):
        rig = lever()
        if with_cloth:
            soft(rig, "cloth", sheet(0.2, 5), (2, 0, 0), pins=[0, 4])
        return get(run(rig.simulate(), 1), "DOF_POSITION").tobytes()

    assert swing(True) == swing(False)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("margin", [0.7, 1.4])
def test_fingers_lift_a_soft_cube_if_their_friction_exceeds_its_weight(solver, margin):
    rig, weight = Rig(ground=True), 0.05**3 * 1000 * G
    hand = rig.link("hand", (0, 0, 0.2), mass=0.5, inertia=1e-3)
    rig.joint("Prismatic", "lift", rig.base((0, 0, 0.2)), hand, (0, 0, 0.2), Z, stiffness=2e4, damping=200.0)
    for side in (-1, 1):
        finger = rig.link(f"finger_{side + 1}", (0.031 * side, 0, 0.04), box(0.005, 0.035, 0.035), mass=0.05)
        rig.joint("Prismatic", f"slide_{side + 1}", hand, finger, (0.031 * side, 0, 0.04), X, damping=5.0)
    soft(rig, "cube", block(0.05, 3), (0, 0, 0.025), youngsModulus=1e5)
    physx = rig.simulate(solver=solver)
    put(physx, "DOF_ACTUATION_FORCE", [0, margin * weight, -margin * weight])
    start = nodes(run(physx, 0.3))[0, :, 2].mean() - get(physx, "DOF_POSITION")[0]
    for height in 0.1 * np.sin(np.linspace(0, np.pi / 2, 960)) ** 2:  # coarser steps would jerk it loose
        put(physx, "DOF_POSITION_TARGET", [height, 0, 0])
        run(physx, 1 / 960, 1 / 960)
    before, after = (nodes(run(physx, 0.5))[0, :, 2].mean() for _ in range(2))
    assert after - start == pytest.approx(get(physx, "DOF_POSITION")[0] * (margin > 1), abs=2e-3)
    assert after == pytest.approx(before, abs=5e-5)


def test_fingers_pinch_a_cloth_without_passing_through_it():
    rig = Rig()
    base = rig.base()
    for side in (-1, 1):
        finger = rig.link(f"finger_{side + 1}", (0, 0, 0.007 * side), box(0.01, 0.01, 0.005), mass=0.05)
        rig.joint(
            "Prismatic", f"slide_{side + 1}", base, finger, (0, 0, 0.007 * side), Z, stiffness=500.0, damping=10.0
        )
    soft(rig, "cloth", sheet(0.2, 9), (0.095, 0.004, 0))
    physx = rig.simulate()
    sensor = physx.create_contact_binding([f"{ENV}/robot/finger_*"], [f"{ENV}/cloth"])
    put(physx, "DOF_POSITION_TARGET", [0.02, -0.02])
    run(physx, 2)
    assert (
        0.0007 < 0.004 - np.ptp(get(physx, "DOF_POSITION")) <= 0.001
    )  # each side gives way by a tenth of its skin or so
    assert nodes(physx)[0, 4] == pytest.approx([-0.005, 0.004, 0], abs=3e-3)
    assert sensor.read_force_matrix()[:, 0, 2] == pytest.approx([-9.25, 9.25], rel=0.05)


@pytest.mark.parametrize(("squeeze", "modulus"), [(0.2, 1e6), (1, 2e7), (10, 2e7)])
@pytest.mark.parametrize("share", [0.6, 1.2])
def test_a_pinched_cloth_slips_only_if_it_is_pulled_harder_than_friction_holds(squeeze, modulus, share):
    rig, shape = Rig(gravity=(0, 0, 0)), sheet((0.1, 0.06), (11, 7))
    base = rig.base()
    for side, drive in ((-1, {"stiffness": 1e5}), (1, {})):
        finger = rig.link(f"finger_{side + 1}", (0, 0, 0.0056 * side), box(0.01, 0.01, 0.005), mass=0.05)
        rig.joint("Prismatic", f"slide_{side + 1}", base, finger, (0, 0, 0.0056 * side), Z, damping=10.0, **drive)
    soft(rig, "cloth", shape, (0.043, 0.003, 0), youngsModulus=modulus)
    rig.body("handle", sphere(0.02), (0.12, 0.003, 0))
    attach(rig, "seam", "cloth", shape[0][:, 0] > 0.049, "handle")
    physx = rig.simulate()
    put(physx, "DOF_ACTUATION_FORCE", [0, -squeeze])
    start = nodes(run(physx, 0.3))[0, 10, 0]
    for step in range(120):
        bind(physx, "FORCE", "/**/handle").write([[share * squeeze * min(step / 40, 1), 0, 0]])
        run(physx, 1 / 120, 1 / 120)
    slip = nodes(physx)[0, 10, 0] - start
    assert slip > 0.005 if share > 1 else abs(slip) < 0.001


def test_a_falling_cube_wakes_the_box_that_it_hits():
    scene = Scene()
    scene.body("box", box(0.02), (0, 0, 0.02), mass=0.01, attributes={"physxRigidBody:sleepThreshold": 5e-5})
    soft(
        scene,
        "cube",
        block(0.04, 2),
        (-1.5, 0, 0.03),
        velocity=(1, 0, 0),
        youngsModulus=1e5,
        attributes={"physxDeformableBody:disableGravity": True},
    )
    physx = run(scene.simulate(), 1.2)
    assert physx.is_sleeping(f"{ENV}/box")
    assert read(run(physx, 0.5), "POSE")[0, 0] > 0.05
