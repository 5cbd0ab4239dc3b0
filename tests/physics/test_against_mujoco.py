"""Random trees of links, against MuJoCo in float64."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.physics.random_trees import RandomTree
from tests.robots import get, put

KINDS = {"hinges_and_slides": ("Revolute", "Revolute", "Prismatic", "Fixed"), "balls": ("Spherical", "Revolute")}


@pytest.fixture(
    params=[(seed, floating, kinds) for seed in range(3) for floating in (False, True) for kinds in KINDS], ids=str
)
def tree(request):
    seed, floating, kinds = request.param
    return RandomTree(seed, floating, kinds=KINDS[kinds])


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-6 * np.abs(theirs).max())


def test_poses_velocities_and_jacobians_agree(tree):
    physx = tree.rig.simulate()
    velocity = tree.randomize_state(physx)
    assert tree.pose_error(physx) < 2e-6
    assert_close(get(physx, "LINK_VELOCITY"), tree.jacobian() @ tree.data.qvel)
    moving = slice(0 if tree.floating else 1, None)
    assert_close(get(physx, "JACOBIAN") @ tree.to_ours(), np.concatenate(tree.jacobian()[moving]))
    assert_close(get(physx, "JACOBIAN") @ velocity, get(physx, "LINK_VELOCITY")[moving].ravel())
    assert_close(get(physx, "MASS_CENTER_WORLD"), tree.data.subtree_com[tree.bodies[0]])


def test_mass_matrices_and_bias_forces_agree(tree):
    physx = tree.rig.simulate()
    tree.randomize_state(physx)
    model, data, change = tree.model, tree.data, tree.to_ours()
    mass = np.zeros((model.nv, model.nv))
    for row, unit in zip(mass, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, row, unit)
    assert_close(change.T @ get(physx, "MASS_MATRIX") @ change, mass)

    # MuJoCo's root coordinates are the prim's: with no acceleration of theirs, the centre of mass still swerves.
    swerve = np.zeros(model.nv)
    if tree.floating:
        spin, root = tree.jacobian()[0, 3:] @ data.qvel, data.body(tree.bodies[0])
        swerve[:3] = np.cross(spin, np.cross(spin, root.xipos - root.xpos))
    bias = get(physx, "CORIOLIS_AND_CENTRIFUGAL_FORCE") + get(physx, "GRAVITY_FORCE")
    assert_close(change.T @ (bias + get(physx, "MASS_MATRIX") @ swerve), data.qfrc_bias)
    data.qvel = 0
    mujoco.mj_forward(model, data)
    assert_close(change.T @ get(physx, "GRAVITY_FORCE"), data.qfrc_bias)


def test_trajectories_converge_at_second_order(tree):
    errors = []
    for substeps in (1, 6):
        mujoco.mj_resetData(tree.model, tree.data)
        physx = tree.rig.simulate(substeps=substeps)
        tree.randomize_state(physx)
        efforts = np.cos(np.arange(tree.model.nv))
        efforts[: 6 * tree.floating] = 0
        put(physx, "DOF_ACTUATION_FORCE", efforts[6 * tree.floating :])
        tree.data.qfrc_applied = tree.to_ours().T @ efforts
        physx.step_n_sync(15, 1 / 60)
        mujoco.mj_step(tree.model, tree.data, 500)
        mujoco.mj_forward(tree.model, tree.data)
        errors.append(tree.pose_error(physx))
    assert errors[1] < 3e-4
    assert errors[1] < errors[0] / 20  # six times the substeps give 36 at second order, and 6 at first
    velocity = tree.jacobian() @ tree.data.qvel
    np.testing.assert_allclose(get(physx, "LINK_VELOCITY"), velocity, rtol=0, atol=4e-4 * np.abs(velocity).max())


def test_a_floating_robot_keeps_its_momentum_under_its_own_torques():
    tree = RandomTree(5, floating=True, kinds=("Revolute", "Spherical"), gravity=0)
    physx, rng = tree.rig.simulate(), np.random.default_rng(0)
    tree.randomize_state(physx)

    def momentum():
        """Linear, and angular about the centre of mass."""
        linear, angular = (
            get(physx, "MASS_MATRIX")[:6] @ np.r_[get(physx, "ROOT_VELOCITY"), get(physx, "DOF_VELOCITY")]
        ).reshape(2, 3)
        pose, center = get(physx, "ROOT_POSE"), get(physx, "BODY_COM_POSE")[0, :3]
        arm = pose[:3] + Rotation.from_quat(pose[3:]).apply(center) - get(physx, "MASS_CENTER_WORLD")
        return np.r_[linear, angular + np.cross(arm, linear)]

    before = momentum()
    for _ in range(30):
        put(physx, "DOF_ACTUATION_FORCE", rng.uniform(-3, 3, tree.model.nv - 6))
        physx.step_n_sync(10, 1 / 60)
    np.testing.assert_allclose(momentum(), before, atol=2e-5 * np.abs(before).max())
