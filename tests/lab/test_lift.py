"""The Lift task. Its tutorial is the test that the cube can be lifted in every world."""

import gymnasium
import numpy as np
import pytest

from ovphysx import TensorType
from ovphysx.lab.envs.lift import Lift
from ovphysx.lab.envs.randomization import RandomizationCfg
from ovphysx.lab.motion import KinematicChain

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")


def make(num_envs=4, device="cpu", **settings):
    return gymnasium.make_vec("ovphysx/Lift-v0", num_envs=num_envs, device=device, **settings)


def test_cubes_differ_in_place_yaw_mass_and_friction_and_are_all_within_reach():
    env = make(128)
    cube = env.reset(seed=0)[0][:, 21:28]
    friction = env.cube.binding(TensorType.RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION).read()[:, 0, 0]
    drawn = cube[:, 0], cube[:, 1], 2 * np.arctan2(cube[:, 5], cube[:, 6]), env.cube.get_mass(), friction
    ranges = (0.3, 0.5), (-0.2, 0.2), (-np.pi, np.pi), (0.05, 0.5), (0.4, 1.2)
    for values, (low, high) in zip(drawn, ranges, strict=True):
        assert low <= values.min() < low + (high - low) / 10
        assert high - (high - low) / 10 < values.max() <= high
    assert KinematicChain(env.robot, "hand").inverse(np.c_[cube[:, :3], np.tile([0, 1, 0, 0], (128, 1))]).success.all()


def test_a_given_randomization_replaces_the_default():
    env = make(randomization=RandomizationCfg())
    env.reset(seed=0)
    assert env.cube.get_mass() == pytest.approx(4 * [0.2])


def test_without_actions_the_arm_stays_and_the_fingers_move_as_a_pair():
    env = make(2)
    start, _ = env.reset(seed=0)
    for _ in range(30):
        observations, *_, info = env.step(np.c_[np.zeros((2, 6)), [-1, 1]])
    np.testing.assert_allclose(observations[:, :6], start[:, :6], atol=1e-3)
    np.testing.assert_allclose(env.robot.get_qpos()[:, 6:], [[0, 0], [0.045, -0.045]], atol=1e-3)
    assert not info["success"].any()


def test_the_reward_rises_from_reaching_to_holding_and_only_a_held_cube_is_a_success():
    env = make(5)
    env.reset(seed=0)
    # Far off, thrown up, touched, swung about, and held.
    tool, cube = env.scene.body("tool").position.copy(), env.cube.get_local_pose()
    chain = KinematicChain(env.robot, "hand", "arm")
    tool[2:, 2] = 0.025, 0.3, 0.3
    env.robot.set_qpos(chain.inverse(np.c_[tool, np.tile([0, 1, 0, 0], (5, 1))]).qpos, "arm")
    cube[:, :3] = tool + np.array([(0.3, 0, 0.025 - tool[0, 2]), (0.2, 0, 0), *3 * [(0, 0, 0)]])
    env.cube.set_local_pose(cube)
    env.cube.set_velocity(np.outer([0, 0, 0, 1, 0], np.eye(6)[2]))
    env._advance()
    assert (np.diff(env.evaluate(None)[0]) > 0).all()
    assert env.measure(None)["success"].tolist() == [False, False, False, False, True]


def test_a_subclass_may_still_change_the_step_and_add_observations():
    class Wider(Lift):
        observation_size, decimation, joint_step = Lift.observation_size + 1, 4, 0.02

        def observe(self):
            return np.c_[super().observe(), self.cube.get_mass()]

    env = Wider(2, device="cpu")
    start = env.reset(seed=0)[0]
    moved = env.step(np.ones((2, 7)))[0] - start
    assert (start.shape, env.step_dt) == ((2, 38), 4 / 60)
    assert 0.01 < moved[:, :6].min() <= moved[:, :6].max() < 0.025


def test_a_subclass_may_place_the_cube_and_act_in_its_own_way():
    class Own(Lift):
        action_size, training_steps = 1, 123

        def begin(self, mask):
            pose = self.cube.get_local_pose()
            pose[:, 1] = 0.1
            self.cube.set_local_pose(pose, mask)

        def act(self, actions):
            super().act(actions.repeat(7, 1))

    env = Own(2, device="cpu")
    start = env.reset(seed=0)[0]
    assert start[:, 21:23] == pytest.approx(np.array(2 * [[0.4, 0.1]]))
    assert (env.training_steps, len(set(env.cube.get_mass()))) == (123, 2)
    env.joint_step = 0.0
    assert env.step(np.ones((2, 1)))[0][:, :6] == pytest.approx(start[:, :6], abs=1e-4)


def run(env):
    actions = np.random.default_rng(0).uniform(-1, 1, (5, 2, 7)).astype(np.float32)
    first, steps = env.reset(seed=3)[0], [env.step(action) for action in actions]
    return [first, *(part for step in steps for part in (*step[:2], step[4]["hand_distance"]))]


def test_a_seed_repeats_a_run_through_resets_and_on_a_gpu(cupy):
    env = make(2, max_episode_steps=3)
    for first, second, on_gpu in zip(run(env), run(env), run(make(2, "gpu", max_episode_steps=3)), strict=True):
        assert first.tolist() == second.tolist() == on_gpu.get().tolist()


def test_the_cube_starts_turned_by_any_angle_about_the_vertical():
    x, y, z, w = make(256).reset(seed=0)[0][:, 24:28].astype(float).T
    assert not (x.any() or y.any())
    assert np.hypot(z, w) == pytest.approx(1, abs=2e-7)
    assert np.histogram(2 * np.arctan2(z, w), 4, (-np.pi, np.pi))[0].min() > 45
