"""Kinematic chains, against the simulator's own links, closed forms and a maker's arm."""

import warnings

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError, PhysXWarning, TensorType, lab
from ovphysx.lab.envs.captures import packed
from ovphysx.lab.motion import KinematicChain
from tests.gpu.emulator.machine import machine
from tests.lab.test_manager import manager
from tests.physics.random_trees import RandomTree
from tests.robots import Rig, X, Z, mimic
from tests.scenes import author
from tests.test_shared_robots import SCENES

FLEXIV = SCENES / "flexiv/Rizon4_with_Grav.usd"
UPPER, FORE = 0.5, 0.3


def prepared(source, num_envs=4, device="cpu", arena_space=0, **settings):
    sim = manager(num_envs, device, ground_plane=False, arena_space=arena_space)
    robot = sim.add_robot(lab.RobotCfg(uid="robot", fpath=source, **settings))
    sim.prepare()
    return sim, robot


def planar(elbow=(0, 3), ratio=None, mounted=True):
    """Two links in the XY plane. The tool is FORE along the second."""
    rig = Rig()
    upper, fore = rig.link("upper", (0.2, 0, 0), inertia=0.01), rig.link("fore", (UPPER, 0, 0), inertia=0.01)
    shoulder = rig.joint("Revolute", "shoulder", rig.base() if mounted else None, upper, np.zeros(3), Z)
    follower = rig.joint("Revolute", "elbow", upper, fore, UPPER * X, Z, elbow)
    if ratio:
        mimic(follower, shoulder, ratio)
        author(follower, {"newton:mimicCoef0": float(np.degrees(0.1))})
    return rig.stage


def planar_chain(num_envs=4, joints=None, **settings):
    _, robot = prepared(planar(**settings), num_envs)
    return robot, KinematicChain(robot, "fore", joints, offset=(FORE, 0, 0))


def planar_tool(shoulder, elbow):
    tip = UPPER * np.exp(1j * shoulder) + FORE * np.exp(1j * (shoulder + elbow))
    return np.stack([tip.real, tip.imag, 0 * tip.real], -1)


def gaps(a, b):
    turns = Rotation.from_quat(a[:, 3:]).inv() * Rotation.from_quat(b[:, 3:])
    return np.linalg.norm(a[:, :3] - b[:, :3], axis=1), turns.magnitude()


def stirred(seed, floating, num_envs=4, **settings):
    rng = np.random.default_rng(seed)
    sim, robot = prepared(RandomTree(seed, floating, **settings).rig.stage, num_envs, arena_space=seed % 2)
    robot.set_qpos(rng.uniform(-1, 1, (num_envs, robot.dof)))
    robot.set_local_pose(np.c_[rng.uniform(-1, 1, (num_envs, 3)), Rotation.random(num_envs, rng=rng).as_quat()])
    return sim, robot, rng


@pytest.mark.parametrize("floating", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_poses_and_jacobians_are_the_simulators_on_random_trees(seed, floating):
    _, robot, rng = stirred(seed, floating)
    centres = robot.binding(TensorType.ARTICULATION_BODY_COM_POSE).read()[0]
    for number, link in list(enumerate(robot.link_names))[-4:]:
        qpos = rng.uniform(-2, 2, (4, robot.dof))
        pose = KinematicChain(robot, link, robot.joint_names).forward(qpos)
        jacobian = KinematicChain(robot, link, robot.joint_names, offset=centres[number]).jacobian(qpos)
        robot.set_qpos(qpos)
        assert np.max(gaps(pose, robot.get_link_pose(link))) < 1e-5
        theirs = robot.binding(TensorType.ARTICULATION_JACOBIAN).read()
        row = 6 * (number - (not floating))
        np.testing.assert_allclose(jacobian, theirs[:, row : row + 6, -robot.dof :], atol=1e-5)


def test_a_ball_joint_is_held_but_refused_as_a_chosen_one():
    _, robot, _ = stirred(1, False, kinds=("Revolute", "Spherical"))
    hinges = [name for name in robot.joint_names if ":" not in name]
    link = robot.link_names[-1]
    with pytest.raises(PhysXError, match="part of a ball joint"):
        KinematicChain(robot, link)
    assert np.max(gaps(KinematicChain(robot, link, hinges).forward(), robot.get_link_pose(link))) < 1e-5


@pytest.mark.parametrize("mounted", [True, False])
def test_a_planar_arm_follows_the_law_of_cosines(mounted):
    robot, chain = planar_chain(64, mounted=mounted)
    rng = np.random.default_rng(0)
    robot.set_qpos([0.3, 0.5])
    target = planar_tool(rng.uniform(-3, 3, 64), rng.uniform(0.3, 2.8, 64))
    result = chain.inverse(target, position_tolerance=1e-6)
    assert result.success.all()
    assert not result.rotation_error.any()
    elbow = np.arccos(((target**2).sum(1) - UPPER**2 - FORE**2) / (2 * UPPER * FORE))
    np.testing.assert_allclose(result.qpos[:, 1], elbow, atol=1e-4)
    np.testing.assert_allclose(planar_tool(*result.qpos.T), target, atol=2e-6)


def test_the_tool_offset_turns_as_well_as_moves():
    _, robot = prepared(planar(), 1)
    turn = Rotation.from_euler("x", 1)
    pose = KinematicChain(robot, "fore", offset=(FORE, 0, 0, *3 * turn.as_quat())).forward([0.2, 0.7])
    expected = np.r_[planar_tool(0.2, 0.7), (Rotation.from_euler("z", 0.9) * turn).as_quat()]
    np.testing.assert_allclose(pose[0], expected, atol=1e-6)


def test_joints_that_are_not_chosen_stay_as_each_arena_has_them():
    robot, chain = planar_chain(joints=["elbow"])
    shoulders = np.arange(4.0)
    robot.set_qpos(shoulders[:, None], ["shoulder"])
    result = chain.inverse(planar_tool(shoulders, 1.0))
    assert chain.joint_names == ["elbow"]
    np.testing.assert_allclose(result.qpos, np.ones((4, 1)), atol=1e-3)


def test_a_follower_moves_with_its_leader_and_its_limits_bound_it():
    _, chain = planar_chain(2, ratio=-2, elbow=(-0.9, 1.1))
    assert chain.joint_names == ["shoulder"]
    np.testing.assert_allclose(chain.forward(0.3)[0, :3], planar_tool(0.3, -0.5), atol=1e-6)
    slope = (planar_tool(0.3001, -0.5002) - planar_tool(0.2999, -0.4998)) / 0.0002
    np.testing.assert_allclose(chain.jacobian(0.3)[0, :, 0], [*slope, 0, 0, -1], atol=1e-6)
    result = chain.inverse(planar_tool(np.array([0.3, 0.6]), np.array([-0.5, -1.1])))
    assert result.success.tolist() == [True, False]
    np.testing.assert_allclose(result.qpos[:, 0], [0.3, 0.5], atol=1e-3)


def test_a_differential_step_is_damped_least_squares():
    _, chain = planar_chain(1)
    start, move = np.array([0.3, 1.0]), np.array([0.01, -0.02, 0])
    jacobian = chain.jacobian(start)[0, :3].astype(float)
    result = chain.differential(planar_tool(*start) + move, start, damping=0.1)
    expected = start + np.linalg.solve(jacobian.T @ jacobian + 0.1**2 * np.eye(2), jacobian.T @ move)
    np.testing.assert_allclose(result.qpos[0], expected, atol=1e-6)
    miss = np.linalg.norm(planar_tool(*expected) - planar_tool(*start) - move)
    assert (result.success[0], result.position_error[0]) == (False, pytest.approx(miss, abs=1e-6))


def test_a_stretched_arm_takes_a_finite_step_with_next_to_no_damping():
    _, chain = planar_chain(1)
    assert np.isfinite(chain.differential([1, 0.1, 0], 0, damping=1e-200).qpos).all()


def test_at_a_limit_the_other_joints_take_over():
    _, chain = planar_chain(1, elbow=(0, 1))
    target, qpos = planar_tool(0.3, 1.5), [0.3, 0.9]
    for _ in range(20):
        qpos = chain.differential(target, qpos).qpos
    assert qpos[0, 1] == pytest.approx(1)
    assert np.cross(planar_tool(*qpos[0]), target) == pytest.approx(np.zeros(3), abs=1e-6)


def test_each_arena_has_its_own_limits():
    robot, chain = planar_chain(2)
    limits = robot.get_qpos_limits()
    limits[1, 1, 1] = 1
    robot.binding(TensorType.ARTICULATION_DOF_LIMIT).write(limits)
    result = chain.inverse(planar_tool(0.0, 2.0))
    assert result.success.tolist() == [True, False]
    assert result.qpos[1, 1] == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["inverse", "differential"])
def test_bad_numbers_fail_their_own_arenas_only(method):
    _, chain = planar_chain(6)
    start = np.tile(np.float32([0.2, 1]), (6, 1))
    target = chain.forward(start)
    target[1, 0], target[2, 4], target[3, 3:], target[4, 0], start[5, 0] = np.nan, np.inf, 0, 1e30, np.nan
    result = getattr(chain, method)(target, start)
    assert result.success.tolist() == [True, *5 * [False]]
    assert np.isinf(result.position_error).tolist() == [False, True, True, True, False, True]
    assert np.isfinite(result.qpos).all()
    assert (result.qpos[1:4] == start[1:4]).all()


def test_a_target_out_of_reach_fails_with_the_arm_stretched_towards_it():
    _, chain = planar_chain(1)
    result = chain.inverse([0, 2, 0])
    assert not result.success[0]
    assert result.position_error[0] == pytest.approx(2 - UPPER - FORE, abs=1e-3)


@pytest.mark.parametrize("floating", [False, True])
def test_solutions_put_the_simulators_link_there_and_solving_keeps_every_bit(floating):
    sim, robot, rng = stirred(2, floating, 32, links=14)
    sim.update(2)
    link, before = robot.link_names[-1], packed(sim.physx.capture_state())
    chain = KinematicChain(robot, link)
    target = chain.forward(rng.uniform(-1, 1, (32, len(chain.joint_names))))
    result = chain.inverse(target)
    chain.differential(target), chain.jacobian()
    assert np.array_equal(packed(sim.physx.capture_state()), before)
    assert result.success.all()
    robot.set_qpos(result.qpos, chain.joint_names)
    np.testing.assert_allclose(gaps(robot.get_link_pose(link), target), result[2:], atol=1e-5)


def test_restarts_rescue_failures_and_a_result_does_not_depend_on_the_batch():
    stage, rng = RandomTree(2, False, 14, kinds=("Revolute",)).rig.stage, np.random.default_rng(0)
    many, one = (KinematicChain(prepared(stage, count)[1], "link_13") for count in (16, 1))
    target = many.forward(rng.uniform(-3, 3, (16, len(many.joint_names))))
    target[0, 0] = 10
    result = many.inverse(target, restarts=5)
    assert result.success.sum() > many.inverse(target, restarts=0).success.sum()
    for row in range(16):
        alone = one.inverse(target[row], restarts=5)
        assert [values[0].tobytes() for values in alone] == [values[row].tobytes() for values in result]


@pytest.mark.skipif(not FLEXIV.exists(), reason="there is no shared/scenes beside the checkout")
def test_the_flexiv_arm_reaches_poses_from_all_over_its_range():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PhysXWarning)
        _, robot = prepared(FLEXIV, 128, control_parts={"arm": ["joint[1-7]"]})
    chain, (lower, upper) = KinematicChain(robot, "link7", "arm"), robot.get_qpos_limits("arm")[0].T
    target = chain.forward(np.random.default_rng(0).uniform(lower, upper, (128, 7)))
    result = chain.inverse(target)
    assert result.success.all()
    assert ((lower <= result.qpos) & (result.qpos <= upper)).all()
    robot.set_qpos(result.qpos, "arm")
    np.testing.assert_allclose(gaps(robot.get_link_pose("link7"), target), result[2:], atol=1e-5)


def test_a_gpu_gives_the_same_and_keeps_it_on_the_device(cupy):
    results = []
    for device in ("gpu", "cpu"):
        sim, robot = prepared(planar(ratio=-2, elbow=(-0.9, 1.1)), 3, device, arena_space=2)
        chain = KinematicChain(robot, "fore", offset=(FORE, 0, 0))
        target = chain.forward([[0.3], [0.9], [np.nan]])
        chain.forward()
        waits = machine.host_waits
        quick = [chain.jacobian(), *chain.differential(target)]
        assert machine.host_waits == waits
        results.append([*quick, *chain.inverse(target, restarts=1), *chain.inverse(target[:, :3], restarts=0)])
        sim.destroy()
    for on_gpu, on_cpu in zip(*results, strict=True):
        np.testing.assert_array_equal(on_gpu.get(), on_cpu)


def test_a_chain_can_be_declared_before_prepare_and_outlasts_a_second():
    sim = manager(1)
    chain = KinematicChain(sim.add_robot(lab.RobotCfg(uid="robot", fpath=planar())), "fore")
    with pytest.raises(PhysXError, match=r"call prepare\(\)"):
        chain.forward()
    sim.prepare()
    before = chain.forward()
    sim.add_rigid_object(lab.RigidObjectCfg(uid="ball", shape=lab.SphereCfg(0.1)))
    sim.prepare()
    assert (chain.forward() == before).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda robot: KinematicChain("robot", "fore"), "must be an Articulation"),
        (lambda robot: KinematicChain(robot, "foot"), "no link 'foot'"),
        (lambda robot: KinematicChain(robot, "base"), "moved by no joint"),
        (lambda robot: KinematicChain(robot, "fore", [0, 0]), "chosen twice"),
        (lambda robot: KinematicChain(robot, "fore", [0, 1]), "'elbow' mimics 'shoulder'"),
        (lambda robot: KinematicChain(robot, "fore", offset=(0, 1)), "offset must be"),
        (lambda robot: KinematicChain(robot, "fore", offset=7 * [0]), "offset must be"),
        (lambda robot: KinematicChain(robot, "fore").forward([1, 2]), r"qpos has shape \(2,\)"),
        (lambda robot: KinematicChain(robot, "fore").inverse([1, 2]), "a position has 3"),
        (lambda robot: KinematicChain(robot, "fore").inverse(np.ones((5, 3))), r"target has shape \(5, 3\)"),
        (lambda robot: KinematicChain(robot, "fore").inverse(X, restarts=-1), "restarts must be"),
        (lambda robot: KinematicChain(robot, "fore").inverse(X, position_tolerance=0), "position_tolerance must"),
        (lambda robot: KinematicChain(robot, "fore").differential(X, damping=np.nan), "damping must"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(PhysXError, match=cause):
        call(prepared(planar(ratio=2))[1])
