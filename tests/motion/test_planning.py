"""Collision checks, planning, timing and playing, against closed forms and the simulation."""

import numpy as np
import pytest

from ovphysx import PhysXError, lab
from ovphysx.lab import motion
from ovphysx.lab.envs.manipulator import Manipulator
from ovphysx.lab.envs.robots import ARM
from tests.lab.test_manager import manager
from tests.motion.test_kinematics import prepared

LEFT, RIGHT = ([side, 0.7, 1.5, 0, 0.94, 0] for side in (0.9, -0.9))
ROD = """<mujoco><worldbody><body name="base"><body name="rod"><joint axis="0 0 1" range="-170 170"/>
<geom type="capsule" fromto="0 0 0 1 0 0" size="0.05"/></body></body></worldbody></mujoco>"""


def walled(num_envs=2, device="cpu", block=False):
    """An arm on the left of a wall."""
    sim = manager(num_envs, device)
    robot = sim.add_robot(Manipulator(ARM, None, None, None).robot_cfg(None))
    shape = lab.BoxCfg((0.4, 0.04, 0.4))
    sim.add_rigid_object(lab.RigidObjectCfg(uid="wall", shape=shape, init_pos=(0.5, 0, 0.2), body_type="static"))
    if block:
        sim.add_rigid_object(lab.RigidObjectCfg(uid="block", shape=lab.SphereCfg(0.03), init_pos=(0, 1, 1)))
    sensor = sim.add_sensor(lab.ContactSensorCfg(uid="touch", bodies="arm/(hand|forearm|.*finger|wrist_housing)"))
    sim.prepare()
    robot.set_qpos(LEFT, "arm")
    robot.set_qpos_target(LEFT, "arm")
    chain = motion.KinematicChain(robot, "hand", "arm")
    return sim, robot, chain, motion.CollisionChecker(sim, chain), sensor


def straight(distance):
    return motion.Path(np.array([[[0.0], [distance]]]), [""])


@pytest.mark.parametrize(
    ("timing", "distance", "seconds", "tolerance"),
    [
        ("trapezoidal", 1, 1.5, 1e-9),
        ("trapezoidal", 0.25, 0.5**0.5, 1e-9),
        ("double_s", 1, 1.7, 1e-9),
        ("toppra", 1, 1.5, 1e-3),
    ],
)
def test_timing_takes_the_least_time_within_its_limits(timing, distance, seconds, tolerance):
    found = motion.timed(straight(distance), motion.LimitsCfg(1, 2, 10), timing, dt=0.01)
    assert found.duration[0] == pytest.approx(seconds, abs=tolerance)
    assert found.positions[0, [0, -1], 0] == pytest.approx([0, distance], abs=1e-9)
    for order, limit in enumerate((1, 2, 10)[: 3 if timing == "double_s" else 2], 1):
        assert np.abs(np.diff(found.positions[0, :, 0], order)).max() / found.intervals[0, 1] ** order < 1.001 * limit


@pytest.mark.parametrize(
    ("shape", "reach"),
    [
        (lab.SphereCfg(0.1), 0.1),
        (lab.CylinderCfg(0.1, 1), 0.1),
        (lab.CapsuleCfg(0.1, 1), 0.1),
        (lab.BoxCfg((1e-4, 1e-4, 1)), 0),
    ],
)
def test_a_rod_is_clear_of_a_post_from_the_angle_that_geometry_gives(tmp_path, shape, reach):
    (tmp_path / "rod.xml").write_text(ROD)
    sim = manager(2, ground_plane=False, arena_space=3)
    robot = sim.add_robot(lab.RobotCfg(uid="robot", fpath=tmp_path / "rod.xml"))
    post = sim.add_rigid_object(
        lab.RigidObjectCfg(uid="post", shape=shape, init_pos=(0.8, 0, 0), body_type="kinematic")
    )
    sim.prepare()
    post.set_local_pose([0.5, 0, 0, 0, 0, 0, 1], [1])
    checker = motion.CollisionChecker(sim, motion.KinematicChain(robot, "rod"), clearance=0.02)
    angles = np.arcsin((reach + 0.05 + 0.02) / np.array([[0.8], [0.5]])) + np.array([-2e-3, 2e-3])
    assert checker.is_clear(np.hstack([angles, -angles])[..., None]).tolist() == 2 * [[False, True, False, True]]
    found = motion.collision_free_path(checker, 1.0, -1.0)
    assert found.reasons == 2 * ["no clear path was found"]
    assert motion.collision_free_path(checker, 0.0, -1.0).reasons[0] == "the goal is in collision: robot/rod and post"


@pytest.mark.parametrize("timing", ["trapezoidal", "double_s", "toppra"])
def test_a_plan_is_played_within_its_limits_and_without_contact(timing):
    sim, robot, _, checker, sensor = walled()
    found = motion.MotionGenerator(checker, motion.LimitsCfg(1, 3), timing).to_joints([RIGHT, [9, *RIGHT[1:]]])
    assert found.reasons == ["", "the goal is outside the joints' limits"]
    speeds = np.diff(found.positions[0], axis=0) / found.intervals[0, 1]
    assert np.abs(speeds).max() < 1.01
    assert np.abs(np.diff(speeds, axis=0)).max() / found.intervals[0, 1] < 3.03
    forces = []
    with sim.physx.subscribe_step(lambda _: forces.append(np.abs(sensor.read().normal_force).max())):
        steps = motion.play_joint_trajectory(sim, robot, found, "arm", period=2 / 120)
    assert steps == len(forces) == 2 * np.ceil(60 * found.duration[0])
    assert max(forces) == 0
    sim.update(30)
    np.testing.assert_allclose(robot.get_qpos("arm"), [RIGHT, LEFT], atol=1e-3)


def test_a_learned_planner_is_checked_and_a_period_between_steps_is_refused():
    sim, robot, _, checker, _ = walled()
    upright = np.array([[[0.9, 0, 0, 0, 0, 0], [-0.9, 0, 0, 0, 0, 0]], [LEFT, RIGHT]])
    found = motion.MotionGenerator(checker, planner=lambda start, goal: upright).to_joints(RIGHT)
    assert found.success.tolist() == [True, False]
    assert found.reasons[1].endswith("and wall would touch")
    with pytest.raises(PhysXError, match="whole number of physics steps"):
        motion.play_joint_trajectory(sim, robot, found, "arm", period=0.02)


def test_a_held_object_is_kept_clear_too():
    sim, _, chain, checker, _ = walled(block=True)
    above = [0, 0.3, 1.0, 0, 1.84, 0]
    sim.get_rigid_object("block").set_local_pose(chain.forward() - [0, 0, 0.15, 0, 0, 0, 0])
    gap = chain.forward(above)[0, 2] - 0.4
    assert 0.05 < gap < 0.18
    assert checker.is_clear(above).all()
    assert not motion.CollisionChecker(sim, chain, held=["block"]).is_clear(above).any()
    assert motion.CollisionChecker(sim, chain, held=["block"], ignored=["wall"]).is_clear(above).all()
    with pytest.raises(PhysXError, match="no asset, body or terrain 'blok'"):
        motion.CollisionChecker(sim, chain, held=["blok"]).is_clear()


def test_a_cartesian_path_keeps_the_tool_on_its_line():
    _, _, chain, checker, _ = walled()
    start = chain.forward()
    found = motion.MotionGenerator(checker).to_pose(np.add(start[:, :3], [[0, 0, 0.2], [0, -0.7, 0]]), straight=True)
    assert found.success.tolist() == [True, False]
    moved = chain.forward(found.positions)[0] - start[0]
    np.testing.assert_allclose(np.delete(moved, 2, 1), 0, atol=1e-3)
    assert moved[-1, 2] == pytest.approx(0.2, abs=1e-4)


def test_inverse_kinematics_avoids_obstacles_and_keeps_to_a_posture():
    _, _, chain, checker, _ = walled()
    target = [[0.4, 0.12, 0.2], [0.5, 0, 0.2]]
    assert chain.inverse(target).success.all()
    found = chain.inverse(target, avoid=checker)
    assert found.success.tolist() == checker.is_clear(found.qpos).tolist() == [True, False]
    posture = np.add(LEFT, [0, 0.1, -0.3, 0.5, 0.4, 1])
    found = chain.inverse(chain.forward(posture)[:, :3], posture=posture, iterations=50)
    np.testing.assert_allclose(found.qpos[0], posture, atol=0.01)


def test_a_plan_has_the_same_bits_in_any_batch_and_on_a_gpu(cupy):
    alone, many, on_gpu = (
        motion.collision_free_path(walled(*each)[3], RIGHT, seed=3) for each in ((1,), (5,), (1, "gpu"))
    )
    assert alone.success[0] and alone.positions.shape[1] > 2
    np.testing.assert_array_equal(many.positions[4], alone.positions[0])
    np.testing.assert_array_equal(on_gpu.positions, alone.positions)


def test_gradients_match_finite_differences():
    torch = pytest.importorskip("torch")
    from ovphysx.lab.motion import gradients

    _, _, chain, _, _ = walled(1)
    options = {"eps": 2e-3, "atol": 5e-3, "rtol": 0}
    qpos = torch.tensor([LEFT], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda each: gradients.forward(chain, each), qpos, **options)
    target, tight = (
        gradients.forward(chain, qpos).detach().requires_grad_(),
        {"position_tolerance": 1e-6, "rotation_tolerance": 1e-6},
    )
    assert torch.autograd.gradcheck(lambda each: gradients.inverse(chain, each, **tight)[0], target, **options)


def test_a_planar_arm_reaches_its_ring(tmp_path):
    links = '<body name="a"><joint axis="0 0 1"/><geom size=".01"/><body name="b" pos="1 0 0"><joint axis="0 0 1"/>'
    (path := tmp_path / "planar.xml").write_text(
        f'<mujoco><worldbody><body name="base">{links}<geom size=".01"/></body></body></body></worldbody></mujoco>'
    )
    chain = motion.KinematicChain(prepared(path, 1)[1], "b", offset=(0.5, 0, 0))
    found, again = (motion.Workspace(chain, 0.02, cache=tmp_path / "map.npz") for _ in range(2))
    assert found.area(0) == pytest.approx(2 * np.pi, rel=0.02)
    np.testing.assert_allclose(found.manipulability, 0.5 * np.abs(np.sin(found.qpos[:, 1])), atol=1e-4)
    np.testing.assert_array_equal(found.sample(5, 1, 0.4), again.sample(5, 1, 0.4))
    found.save_picture(tmp_path / "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(PhysXError, match="no workspace's cache"):
        motion.Workspace(chain, cache=path)


def test_a_seed_repeats_an_expansion_which_keeps_its_ends_and_its_budget():
    shown, operators = motion.timed(straight(1)), {"detour": 0.3, "slow_down": 0.5, "warp": 0.2}
    first, again, other = (motion.expand(shown, operators, count=4, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.trajectories.positions, again.trajectories.positions)
    assert (first.trajectories.positions != other.trajectories.positions).any()
    np.testing.assert_allclose(first.trajectories.positions[:, [0, -1], 0], 4 * [[0, 1]], atol=1e-12)
    assert (first.trajectories.duration > shown.duration).all()
    assert motion.expand(shown, operators, count=4, budget=7, fault=lambda *_: "no").rejected == {"no": 7}
