"""Other libraries' learners on our tasks, each in a short real training."""

import gymnasium
import numpy as np
import pytest
import torch
from rsl_rl.runners import OnPolicyRunner
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from tensordict import TensorDict

from ovphysx import PhysXError
from ovphysx.lab.wrappers.rsl_rl import RslRlVecEnv
from ovphysx.lab.wrappers.sb3 import Sb3VecEnv


@pytest.fixture(autouse=True)
def one_seeded_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield
    torch.set_num_threads(before)


def make(task, count, **settings):
    return gymnasium.make_vec(f"ovphysx/{task}-v0", count, device="cpu", num_threads=1, **settings)


def runner(env, critic):
    network = {"class_name": "MLPModel", "hidden_dims": [32, 32], "activation": "elu", "obs_normalization": True}
    cfg = {
        "num_steps_per_env": 32,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": [critic]},
        "algorithm": {"class_name": "PPO", "learning_rate": 1e-3, "gamma": 0.98, "entropy_coef": 0.0},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.5}},
        "critic": dict(network),
    }
    return OnPolicyRunner(env, cfg)


def steps_upright(policy):
    """The mean length of the first episodes, of 200 at most."""
    env = make("Cartpole", 32)
    observations, running, total = env.reset(seed=1)[0], np.ones(32, bool), 0
    for _ in range(200):
        observations, _, terminated, _, _ = env.step(policy(observations))
        total, running = total + running.sum(), running & ~terminated
    return total / 32


def test_rsl_rl_learns_to_balance_the_pole():
    env = RslRlVecEnv(make("Cartpole", 128), seed=0)
    learner = runner(env, "policy")

    def policy(observations):
        return learner.get_inference_policy()(TensorDict({"policy": observations}, [32])).detach()

    assert steps_upright(policy) < 70
    learner.learn(80, init_at_random_ep_len=True)
    assert steps_upright(policy) > 150


def test_rsl_rl_gets_the_critics_group_time_outs_and_each_reward_term():
    env = RslRlVecEnv(make("Velocity", 4, max_episode_steps=5), seed=0)
    env.episode_length_buf = torch.tensor([0, 4, 0, 0])
    observations, _, dones, extras = env.step(torch.zeros(4, 12))
    assert (observations["policy"].shape, observations["critic"].shape) == ((4, 48), (4, 52))
    assert dones.tolist() == extras["time_outs"].tolist() == [0, 1, 0, 0]
    assert env.episode_length_buf.tolist() == [1, 0, 1, 1]
    assert (extras["final_obs"]["critic"] != observations["critic"]).any(1).tolist() == [0, 1, 0, 0]
    assert extras["log"]["reward/velocity"] > 0
    runner(env, "critic").learn(1)


def test_stable_baselines_learns_to_balance_the_pole():
    model = PPO("MlpPolicy", Sb3VecEnv(make("Cartpole", 64)), 2e-3, 32, 512, 4, seed=0, device="cpu")
    assert steps_upright(lambda observations: model.predict(observations, deterministic=True)[0]) < 70
    model.learn(60_000)
    _, lengths = evaluate_policy(
        model, Sb3VecEnv(make("Cartpole", 16, max_episode_steps=200)), 16, return_episode_rewards=True
    )
    assert np.mean(lengths) > 150


def test_stable_baselines_gets_what_the_task_gives_but_for_the_critics_group():
    env, twin = Sb3VecEnv(make("Velocity", 2, max_episode_steps=2)), make("Velocity", 2, max_episode_steps=2)
    env.seed(5)
    assert np.array_equal(env.reset(), twin.reset(seed=5)[0]["policy"])
    actions = np.ones((2, 12), np.float32)
    (_, _, early, _), (_, _, dones, infos) = env.step(actions), env.step(actions)
    first, last = twin.step(actions), twin.step(actions)
    assert (early.any(), dones.all(), infos[1]["TimeLimit.truncated"]) == (False, True, True)
    assert np.array_equal(infos[1]["terminal_observation"], last[0]["policy"][1])
    assert infos[1]["episode"] == {"r": pytest.approx(first[1][1] + last[1][1]), "l": 2}


@pytest.mark.parametrize("wrapper", [RslRlVecEnv, Sb3VecEnv])
def test_an_environment_that_cannot_reset_in_the_same_step_is_refused(wrapper):
    with pytest.raises(PhysXError, match='autoreset_mode="same_step"'):
        wrapper(gymnasium.wrappers.vector.NormalizeReward(make("Cartpole", 2)))
