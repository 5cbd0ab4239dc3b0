"""Makers' robots and other jointed scenes, from a `shared` folder beside the checkout."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from pxr import UsdPhysics
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXConfig, PhysXWarning, TensorType
from ovphysx.tensors.flags import AxisKind, Coordinate
from ovphysx.usd import describe, open_stage
from tests.lab.test_any_robot import feet_of, make, rest, scripted_lift
from tests.robots import Rig, Z, bind_robots, get, put
from tests.scenes import ENV, box, read

SCENES = Path(__file__).parents[2] / "shared" / "scenes"
FILES = sorted(str(path.relative_to(SCENES)) for path in SCENES.glob("*/*.usd*"))
DT, WORLDS = 1 / 60, 64

pytestmark = [
    pytest.mark.skipif(not FILES, reason="there is no shared/scenes beside the checkout"),
    pytest.mark.filterwarnings("ignore:.*/cart/cart is inside .*/rail"),  # as cartpole_mjc.usda was authored
]


def load(source, worlds=1):
    physx = PhysX(device="cpu")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PhysXWarning)
        physx.add_usd(source)
    physx.clone("/", [f"/copy_{index}" for index in range(1, worlds)])
    return physx


def anchors(pose, body, position):
    """[worlds, 3]: a point of a body, or of the world."""
    return position if body < 0 else pose[:, body, :3] + Rotation.from_quat(pose[:, body, 3:]).apply(position)


def widest_gap(physx, scene):
    """Between the two sides of any hinge in a tree, or of any other joint that cannot slide."""
    pose, gaps = read(physx, "POSE").reshape(physx.world_count, -1, 7).astype(float), [0.0]
    rows = np.split(scene.joint_rows, np.cumsum(scene.joints["row_count"]))
    ends = [
        zip(joint["bodies"], joint["frames"][:, :3], strict=True)
        for joint, own in zip(scene.joints, rows, strict=False)
        if (own["locked"] & (own["coordinate"] <= Coordinate.Z)).sum() == 3
    ]
    for robot in scene.articulations:
        for axis in robot.axes[(robot.axes["kind"] == AxisKind.HINGE) & (robot.axes["link"] >= 0)]:
            if (parent := robot.axes[axis["parent"]])["link"] >= 0:
                above = robot.links[parent["link"]], axis["position"] - parent["link_position"]
                ends.append([above, (robot.links[axis["link"]], -axis["link_position"])])
    gaps += [np.linalg.norm(anchors(pose, *a) - anchors(pose, *b), axis=-1).max() for a, b in ends]
    return max(gaps) * scene.meters_per_unit


@pytest.mark.parametrize("name", FILES)
def test_a_scene_runs_for_ten_seconds(name):
    physx = load(SCENES / name)
    physx.step_n_sync(600, DT)
    assert not physx.world_status().any()
    assert np.isfinite(read(physx, "POSE")).all()
    assert widest_gap(physx, describe(open_stage(SCENES / name))) < 2e-4


ROBOTS = [
    *(f"newton/{name}.usda" for name in ("ant", "humanoid", "cartpole_single_pendulum", "cartpole_mjc")),
    "newton/pendulum_revolute_vs_d6.usda",
    "physx/links_chain_sample.usda",
    "physx/FixedTendonTest.usda",
    "flexiv/Rizon4_with_Grav.usd",
    "menagerie/robotiq_2f85.usdz",
]


def with_hard_limits(path):
    """A limit with a `solref` or a `solimp` is meant to give."""
    stage = open_stage(path)
    stage.SetEditTarget(stage.GetSessionLayer())
    for prim in stage.Traverse():
        for attribute in filter(None, map(prim.GetAttribute, ("mjc:solreflimit", "mjc:solimplimit"))):
            attribute.Block()
    return stage


@pytest.mark.parametrize("action", ["DOF_POSITION_TARGET", "DOF_ACTUATION_FORCE"])
@pytest.mark.parametrize("name", ROBOTS)
def test_robots_keep_together_and_within_their_limits_under_random_actions(name, action):
    stage = with_hard_limits(SCENES / name)
    scene, physx, rng = describe(stage), load(stage, WORLDS), np.random.default_rng(0)
    command, position = bind_robots(physx, action), bind_robots(physx, "DOF_POSITION")
    low, high = get(physx, "DOF_LIMIT").T
    # Efforts that would give each joint 100 rad/s^2, with the others held.
    effort = 100 * np.diag(get(physx, "MASS_MATRIX"))[-len(low) :]
    bounds = (np.maximum(low, -3), np.minimum(high, 3)) if action == "DOF_POSITION_TARGET" else (-effort, effort)
    for _ in range(60):
        command.write(rng.uniform(*bounds, command.shape))
        physx.step_n_sync(10, DT)
        assert ((position.read() >= low) & (position.read() <= high)).all()
        assert widest_gap(physx, scene) < 1e-3
    assert not physx.world_status().any()


def test_the_robotiq_gripper_keeps_its_grip_through_a_lift_and_a_shaking():
    rig = Rig()
    carriage = rig.link("carriage", (0, 0, 0), inertia=0.01)
    rig.joint("Prismatic", "lift", None, carriage, (0, 0, 0), Z, stiffness=2e4, damping=400)
    gripper = rig.stage.DefinePrim(f"{ENV}/robot/gripper")
    gripper.GetReferences().AddReference(str(SCENES / "menagerie/robotiq_2f85.usdz"))
    weld = UsdPhysics.Joint.Get(rig.stage, f"{gripper.GetPath()}/Geometry/base_mount/PhysicsFixedJoint")
    weld.GetBody0Rel().SetTargets([carriage.GetPath()])
    rig.body("box", box(0.02), (0, 0, 0.15), mass=0.1, attributes={"physxRigidBody:disableGravity": True})
    physx = load(rig.stage)
    names = bind_robots(physx, "DOF_POSITION").dof_names
    lift = np.array([name == "lift" for name in names])
    physx.create_tensor_binding("/**", tensor_type=TensorType.ACTUATOR_CONTROL).write([[255.0]])  # 2.5 N m a finger
    physx.step_n_sync(60, DT)
    physx.create_tensor_binding("/**/box", tensor_type=TensorType.RIGID_BODY_DISABLE_GRAVITY).write(np.zeros(1))

    def offset():
        return read(physx, "POSE", "/**/box")[0, :3] - read(physx, "POSE", "/**/carriage")[0, :3]

    start, slips, heights = offset(), [], []
    for height in np.r_[np.linspace(0, 0.1, 60), 0.1 + 0.02 * np.sin(2 * np.pi * 3 * DT * np.arange(300))]:
        put(physx, "DOF_POSITION_TARGET", height * lift)
        physx.step(DT)
        slips.append(np.linalg.norm(offset() - start))
        heights.append(get(physx, "DOF_POSITION")[lift][0])
    assert max(heights) > 0.118
    assert max(slips) < 1e-3


def test_the_robotiq_gripper_comes_to_rest_where_its_control_says():
    physx, controls = load(SCENES / "menagerie/robotiq_2f85.usdz", 3), np.array([[0.0], [100], [200]])
    physx.create_tensor_binding("/**", tensor_type=TensorType.ACTUATOR_CONTROL).write(controls)
    physx.step_n_sync(120, DT)
    position = bind_robots(physx, "DOF_POSITION")
    assert position.read()[:, position.dof_names.index("left_driver_joint")] == pytest.approx(
        0.8 * controls[:, 0] / 255, abs=0.005
    )
    assert np.abs(bind_robots(physx, "DOF_VELOCITY").read()).max() < 0.01


@pytest.mark.parametrize(
    ("name", "kind", "authored"),
    [
        ("scenes/physx/FixedTendonTest", "FIXED", {"STIFFNESS": [0], "DAMPING": [0], "LIMIT": [[-0.001, 0.001]]}),
        ("samples/physx/SpatialTendonTest", "SPATIAL", {"STIFFNESS": [8], "DAMPING": [2], "LIMIT_STIFFNESS": [3]}),
        ("samples/physx/MultipleSpatialTendonsTest", "SPATIAL", {"STIFFNESS": [8, 8], "OFFSET": [7, 7]}),
    ],
)
def test_nvidias_tendon_samples_run_with_their_authored_values(name, kind, authored):
    physx = PhysX(device="cpu")
    with pytest.warns(PhysXWarning) as caught:
        physx.add_usd(SCENES.parent / f"{name}.usda")
    assert all("pose disagrees with its joints" in str(each.message) for each in caught)
    for tensor, values in authored.items():
        np.testing.assert_allclose(get(physx, f"{kind}_TENDON_{tensor}"), values, 1e-6)
    physx.step_n_sync(240, DT)
    assert not physx.world_status().any()


@pytest.mark.filterwarnings("ignore::ovphysx.PhysXWarning")  # they name materials and groups of other files
@pytest.mark.parametrize("path", sorted(SCENES.parent.glob("samples/newton/kamino/*.usda")), ids=lambda path: path.stem)
def test_kaminos_samples_converge_with_their_joints_closed(path):
    with PhysX(PhysXConfig(solver="padmm")) as physx:
        physx.add_usd(path)
        physx.step_n_sync(120, DT)
        stats = physx.get_solver_stats()
        assert not physx.world_status().any()
        if path.stem == "cartpole":  # its cart is held inside a rail that collides with it, so there is no solution
            assert stats.unconverged_worlds == (0,)
        else:
            assert not stats.unconverged_worlds and max(stats.max_joint_gap, stats.max_penetration) < 1e-4


@pytest.mark.filterwarnings("ignore::ovphysx.PhysXWarning")
@pytest.mark.parametrize("solver", ["soft_step", "xpbd", "padmm"])
def test_the_loops_of_robotiqs_gripper_stay_closed(solver):
    with PhysX(PhysXConfig(solver=solver)) as physx:
        physx.add_usd(SCENES / "menagerie/robotiq_2f85.usdz")
        physx.step_n_sync(60, DT)
        assert physx.get_solver_stats().max_joint_gap < 2e-5


def test_the_flexiv_arm_holds_a_pose_against_gravity():
    path = SCENES / "flexiv/Rizon4_with_Grav.usd"
    assert len(describe(open_stage(path)).colliders) == 11
    physx = load(path)
    pose = np.r_[0.3, -0.9, 0.2, 1.2, 0.4, 0.8, -0.5, np.zeros(6)]
    put(physx, "DOF_POSITION", pose)
    put(physx, "DOF_POSITION_TARGET", pose)
    physx.step_n_sync(300, DT)
    weight, stiffness = get(physx, "GRAVITY_FORCE")[:7], get(physx, "DOF_STIFFNESS")[:7]
    np.testing.assert_allclose(get(physx, "DOF_POSITION")[:7], pose[:7] - weight / stiffness, atol=1e-5)
    np.testing.assert_allclose(get(physx, "DOF_DRIVE_FORCE")[:7], weight, atol=0.02)
    assert np.abs(get(physx, "DOF_VELOCITY")).max() < 1e-3


@pytest.mark.filterwarnings("ignore::ovphysx.PhysXWarning")
@pytest.mark.parametrize("file", ["bench/robots/arm.xml", "scenes/flexiv/Rizon4_with_Grav.usd"])
def test_a_makers_arm_lifts_the_cube_with_the_gripper_that_was_found(file):
    assert scripted_lift(make("Lift", 6, robot=SCENES.parent / file))["success"].all()


@pytest.mark.parametrize(("file", "feet"), [("go2.xml", "[FR][LR]_foot"), ("g1.xml", ".*_ankle_roll_link")])
def test_a_makers_legged_robot_starts_on_the_feet_that_were_found(file, feet):
    env = make("Velocity", robot=SCENES.parent / "bench/robots" / file, randomize=False)
    env.reset(seed=0)
    assert not rest(env, 15)[1]["reward/contacts"].any()
    assert feet_of(env).names == env.scene.links(f"robot/{feet}").names
    assert feet_of(env).in_contact(1.0).all()
