"""Tasks as Gymnasium's vector environments: its conventions, and runs that repeat."""

import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers.vector import DictInfoToList, NormalizeObservation, NormalizeReward, RecordEpisodeStatistics
from scipy import stats

from ovphysx import PhysXError, PhysXWarning, TensorType, lab
from ovphysx.lab.envs import draws
from tests.gpu.emulator.machine import machine
from tests.scenes import G

VARIED = lab.RandomizationCfg(mass=(0.5, 2), friction=(0.5, 1.5), gains=(0.8, 1.2))
each_task = pytest.mark.parametrize("task", ["Cartpole", "Ant"])


class Drop(lab.TaskEnv):
    """A ball that falls from a random height. It draws numbers everywhere, and keeps an array of its own."""

    action_size, observation_size, ground_plane = 1, 3, False

    def build(self, sim):
        self.ball = sim.add_rigid_object(lab.RigidObjectCfg(uid="ball", shape=lab.SphereCfg(0.1)))
        self.depth = self.xp.zeros(self.num_envs, np.float32)

    def begin(self, mask):
        self.depth = self.xp.where(mask, self.uniform(0.01, 0.2), self.depth)
        self.ball.set_mass(self.uniform(1, 3), mask)

    def act(self, actions):
        self.ball.set_force_torque(torque=actions * self.uniform(0, 1, 3))

    def observe(self):
        parts = self.ball.get_local_pose()[:, 2:3], self.ball.get_velocity()[:, 5:], self.uniform(0, 1, 1)
        return self.xp.concatenate(parts, axis=1)

    def evaluate(self, observations):
        return self.depth, observations[:, 0] < -self.depth


def make(task, count=4, device="cpu", **settings):
    if task == "Drop":
        return Drop(count, device=device, **settings)
    return gymnasium.make_vec(f"ovphysx/{task}-v0", num_envs=count, device=device, **settings)


def run(env, steps=30):
    """[steps, B, ...] of all that `step` gives. The actions depend on an environment's global index alone."""
    indices = env.first_env + np.arange(env.num_envs)
    actions = np.sin(np.add.outer(np.outer(range(1, steps + 1), indices + 1), range(env.action_size)))
    outcomes = [env.step(action)[:4] for action in env.xp.asarray(actions)]
    return np.array([np.column_stack([getattr(x, "get", x.copy)() for x in outcome]) for outcome in outcomes])


@each_task
def test_spaces_and_results_are_as_gymnasium_has_them(task):
    env = make(task, 3)
    assert env.metadata["autoreset_mode"] is gymnasium.vector.AutoresetMode.NEXT_STEP
    assert (env.spec.max_episode_steps, env.max_episode_steps) == (1000, 1000)
    assert env.action_space == gymnasium.spaces.Box(-1, 1, (3, *env.single_action_space.shape), np.float32)
    first, info = env.reset(seed=5)
    assert (first in env.observation_space, info, env.np_random_seed) == (True, {}, 5)
    kept = first.copy()
    observations, *outcome, info = env.step(env.action_space.sample())
    assert observations in env.observation_space
    assert [(x.shape, x.dtype) for x in outcome] == [((3,), np.float32), ((3,), bool), ((3,), bool)]
    assert all(info[f"_{name}"].all() for name in info if name[0] != "_")
    assert (first == kept).all()
    env.close(), env.close()
    with pytest.raises(PhysXError, match="closed"):
        env.reset()


def test_an_episode_ends_when_the_ball_has_fallen_and_the_next_step_resets_it():
    env = make("Drop", 8)
    env.reset(seed=0)
    ends, outcomes = np.ceil(60 * np.sqrt(2 * env.depth / G)).astype(int), run(env)
    assert (outcomes[..., 4].argmax(axis=0) + 1).tolist() == ends.tolist()
    assert not outcomes[ends, range(8)][:, [0, 1, 3, 4, 5]].any()


def test_gymnasiums_wrappers_count_episodes_that_are_cut_short():
    env = RecordEpisodeStatistics(make("Cartpole", 2, max_episode_steps=3))
    env = DictInfoToList(NormalizeReward(NormalizeObservation(env)))
    env.reset(seed=0)
    steps = [env.step(np.zeros((2, 1))) for _ in range(7)]
    assert [step[3][0] for step in steps] == [0, 0, 1, 0, 0, 0, 1]
    assert not any(step[2].any() for step in steps)
    assert [steps[-1][4][1]["episode"][key] for key in "lr"] == pytest.approx([3, 3], abs=0.2)


def test_a_reset_mask_passes_through_gymnasiums_statistics_and_a_spec_makes_a_twin():
    env = RecordEpisodeStatistics(gymnasium.make_vec(make("Cartpole", 2, max_episode_steps=2).spec))
    env.reset(seed=0)
    env.step(np.zeros((2, 1)))
    env.reset(options={"reset_mask": np.array([True, False])})
    assert env.step(np.zeros((2, 1)))[4]["episode"]["l"].tolist() == [0, 2]
    with pytest.raises(PhysXError, match="options must be a dict"):
        env.reset(options=["reset_mask"])


@pytest.mark.parametrize("task", ["Cartpole", "Ant", "Drop"])
def test_eight_environments_equal_two_of_four_and_a_seed_undoes_the_past(task):
    settings = {"randomization": VARIED, "max_episode_steps": 12}
    envs = make(task, 8, **settings), make(task, **settings), make(task, first_env=4, **settings)
    envs[0].reset()
    run(envs[0])
    starts, outcomes = [env.reset(seed=7)[0] for env in envs], [run(env) for env in envs]
    assert np.array_equal(starts[0], np.concatenate(starts[1:]))
    assert np.array_equal(outcomes[0], np.concatenate(outcomes[1:], axis=1))
    assert len(np.unique(starts[0], axis=0)) == 8


def test_a_seed_is_a_list_or_counts_up_and_without_one_episodes_differ():
    env = make("Cartpole", 3)
    counted = env.reset(seed=4)[0]
    second = env.reset()[0]
    assert (second != counted).all()
    assert np.array_equal(env.reset(seed=[6, 5, 4])[0], counted[::-1])
    assert np.array_equal(env.reset(seed=[4, None, 6])[0], [counted[0], second[1], counted[2]])
    assert (make("Cartpole").reset()[0] != make("Cartpole").reset()[0]).all()


@each_task
def test_a_reset_mask_leaves_the_others_future_alone(task):
    env, twin, mask = make(task), make(task), np.array([True, False, False, True])
    first = env.reset(seed=1)[0]
    twin.reset(seed=1), run(env, 5), run(twin, 5)
    assert np.array_equal(env.reset(seed=1, options={"reset_mask": mask})[0][mask], first[mask])
    assert np.array_equal(run(env)[:, ~mask], run(twin)[:, ~mask])


@pytest.mark.parametrize("task", ["Ant", "Drop"])
def test_a_pickled_capture_repeats_the_future_in_a_new_environment(task):
    env, other = (make(task, randomization=VARIED, max_episode_steps=12) for _ in range(2))
    env.reset(), run(env, 12)
    captured = pickle.loads(pickle.dumps(env.capture()))
    assert {type(value) for value in captured.values()} == {np.ndarray}
    future = run(env)
    for target in (other, env, other):
        target.restore(captured)
        assert np.array_equal(run(target), future)
    with pytest.raises(PhysXError, match="capture's actions have shape"):
        make(task, 2).restore(captured)


def test_factors_stay_in_their_ranges_and_change_at_each_reset():
    env = make("Ant", 32, randomization=VARIED)
    surfaces = env.robot.binding(TensorType.ARTICULATION_SHAPE_FRICTION_AND_RESTITUTION)
    inertias = env.robot.binding(TensorType.ARTICULATION_BODY_INERTIA)

    def properties():
        return env.robot.get_mass(), inertias.read()[..., 0], surfaces.read()[..., :2], *env.robot.get_gains()

    declared = properties()
    for _ in range(3):
        before, _ = properties(), env.reset()
        ranges = VARIED.mass, VARIED.mass, VARIED.friction, VARIED.gains, VARIED.gains
        for now, last, first, (low, high) in zip(properties(), before, declared, ranges, strict=True):
            assert (now != last).all()
            assert low - 1e-5 <= (now / first).min() < (low + high) / 2 < (now / first).max() <= high + 1e-5


def test_draws_are_splitmix64_and_are_even_and_unrelated():
    assert draws.splitmix64(np.zeros(1, np.uint64), np.zeros(1, np.uint64)) == 0xE220A8397B1DCDAF
    env = make("Drop", 512)
    env.reset(seed=0)
    first, second = env.uniform(0, 1, 16), env.uniform(np.zeros(16), 1, (16,))
    assert second.dtype == np.float32
    assert stats.kstest(first.ravel(), "uniform").pvalue > 0.001
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.04


def test_actions_are_any_tensor_and_are_clipped():
    env, results = make("Cartpole", 2), []
    for actions in (np.array([[1], [-1]]), torch.tensor([[9.0], [-1.5]], requires_grad=True), [[1e300], [-1.0]]):
        env.reset(seed=0)
        results.append(env.step(actions)[0].tolist())
    assert results[0] == results[1] == results[2]


def test_a_world_that_turns_non_finite_ends_its_episode_and_is_reset():
    env, still = make("Ant", 2), np.zeros((2, 8))
    env.reset(seed=0)
    env.robot.set_qvel(np.nan, env_ids=[1])
    with pytest.warns(PhysXWarning):
        observations, rewards, terminated, _, info = env.step(still)
    assert np.isfinite(observations).all()
    assert (rewards[1], terminated.tolist(), info["non_finite"].tolist()) == (0, [False, True], [False, True])
    env.step(still)
    assert env.step(still)[1].all()
    assert not env.sim.physx.world_status().any()


@pytest.mark.parametrize("task", ["Cartpole", "Ant", "Drop"])
def test_a_gpu_gives_the_same_and_a_step_neither_waits_nor_uploads(task, cupy):
    gpu, cpu = (make(task, 2, device, randomization=VARIED, max_episode_steps=3) for device in ("gpu", "cpu"))
    gpu.reset(seed=3), cpu.reset(seed=3)
    assert np.array_equal(run(gpu, 5), run(cpu, 5))
    actions = cupy.asarray([gpu.action_size * [0], gpu.action_size * [np.nan]])
    before = machine.host_waits, machine.uploads
    outcomes = [gpu.step(actions) for _ in range(3)]
    assert (machine.host_waits, machine.uploads) == before
    assert outcomes[0][2].get().tolist() == [False, True]
    cpu.restore(gpu.capture())
    assert np.array_equal(run(gpu, 3), run(cpu, 3))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda env: env.step(np.zeros(4)), r"shape \(4,\), but must have \(4, 1\)"),
        (lambda env: env.step([[0], [0], [np.inf], [0]]), "environment 2 holds inf"),
        (lambda env: env.step(None), "real or integer"),
        (lambda env: env.reset(seed=-1), "a seed must be"),
        (lambda env: env.reset(seed=[1, 2]), "lists 2 seeds"),
        (lambda env: env.reset(options={"mask": 1}), "only 'reset_mask'"),
        (lambda env: env.reset(options={"reset_mask": [0, 1, 2, 3]}), "4 bools"),
        (lambda env: env.restore({}), "that capture"),
        (lambda env: make("Drop").step(np.zeros((4, 1))), r"call reset\(\) first"),
        (lambda env: make("Drop", 0), "num_envs must be"),
        (lambda env: make("Drop", render_mode="human"), "render_mode"),
        (lambda env: make("Drop", randomization=lab.RandomizationCfg(uids=["bal"])).reset(), "no Asset 'bal'"),
        (lambda env: lab.RandomizationCfg(mass=(2, 1)), "least factor first"),
        (lambda env: type("Wide", (Drop,), {"observation_size": 5})(device="cpu").reset(), r"Wide.observe.*\(1, 5\)"),
    ],
)
def test_what_is_wrong_is_refused_and_changes_nothing(call, cause):
    env, twin = make("Drop"), make("Drop")
    env.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(PhysXError, match=cause):
        call(env)
    assert np.array_equal(run(env, 3), run(twin, 3))


def test_without_gymnasium_the_manager_works_and_a_task_names_the_extra():
    program = """
import sys
sys.modules["gymnasium"] = None
from ovphysx.lab import *
from ovphysx.lab.envs.cartpole import Cartpole
SimulationManager().prepare()
assert {"torch", "skrl"}.isdisjoint(sys.modules)
Cartpole()
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "a task needs the extra `lab`" in errors.splitlines()[-1]
