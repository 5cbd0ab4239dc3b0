"""Short runs of training, the files that they leave, and the commands `train` and `play`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest
import torch

from ovphysx import PhysXError, lab
from ovphysx.cli import main
from ovphysx.lab.envs.cartpole import Cartpole
from ovphysx.lab.training.learner import Learner

PPO = lab.PpoCfg()
ROLLOUT = PPO.rollout
SAMPLE = Path(__file__).parents[1] / "data/policy_1.npz"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cartpole(count=8, **settings):
    return gymnasium.make_vec("ovphysx/Cartpole-v0", count, device="cpu", **settings)


def test_a_seed_repeats_a_run_and_pytorchs_settings_are_left_alone():
    env, before = cartpole(), (torch.get_rng_state().tolist(), torch.get_num_threads())
    observations = env.reset(seed=0)[0]
    first, again, other = (lab.train(env, steps=500, seed=seed)(observations).tolist() for seed in (1, 1, 2))
    assert first == again != other
    assert (torch.get_rng_state().tolist(), torch.get_num_threads()) == before


def test_the_learner_skips_resets_and_values_what_follows_a_time_limit():
    learner = Learner(cartpole(max_episode_steps=3), "", 0, PPO)
    learner.improve()
    memory = learner._agent.memory
    assert memory.is_reset[:, 0, 0].tolist() == ROLLOUT // 4 * [False, False, False, True]
    (sampled,) = memory.sample(["terminated"])[0]
    assert (len(sampled), bool(sampled.any())) == (8 * ROLLOUT * 3 // 4, False)
    assert learner.episodes.means() == pytest.approx((3, 3), abs=0.2)
    learner.improve()
    rewards = memory.get_tensor_by_name("rewards")
    assert rewards[2].mean() > 1.5 > rewards[1].max()


def test_a_saved_policy_acts_as_the_network_that_was_trained():
    learner = Learner(env := cartpole(), "some task", 0, PPO)
    learner.improve()
    learner.policy().save("policy")
    observations = 3 * env.reset(seed=0)[0]
    _, outputs = learner._agent.act(torch.from_numpy(observations), None, timestep=0, timesteps=0)
    policy = lab.Policy.load("policy")
    assert policy(observations) == pytest.approx(outputs["mean_actions"].detach().numpy().clip(-1, 1), abs=1e-5)
    assert policy.task == "some task"


def test_a_policy_of_version_1_still_balances_the_pole():
    results = lab.play(cartpole(4), lab.Policy.load(SAMPLE))
    assert (results["length"].tolist(), results["terminated"].any()) == (4 * [1000], False)
    assert results["final_pole_tilt"].max() < 0.01


def test_replay_counts_each_environments_first_episode_alone():
    env = cartpole()
    results = lab.play(env, lambda observations: np.zeros((8, 1)))
    assert results["terminated"].all()
    assert np.ptp(results["length"]) > 0
    assert results["final_pole_tilt"] == pytest.approx(np.full(8, 0.85), abs=0.05)


def test_replay_on_a_gpu_gives_the_same(cupy):
    envs = (Cartpole(2, device=device, max_episode_steps=4) for device in ("gpu", "cpu"))
    gpu, cpu = (lab.play(env, lab.Policy.load(SAMPLE))["return"] for env in envs)
    assert gpu == pytest.approx(cpu)


def test_a_pytorch_without_cuda_learns_the_same_from_a_gpu(cupy, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    gpu, cpu = (lab.train(Cartpole(2, device=device), steps=1)(np.ones(4)) for device in ("gpu", "cpu"))
    assert gpu == cpu


def on_its_own_stream(cupy, env):
    env.sim.physx.stream = cupy.cuda.Stream(non_blocking=True)
    return env


def test_replay_waits_for_a_stream_that_is_not_the_default(cupy):
    usual, other = (Cartpole(2, device="gpu", max_episode_steps=4) for _ in range(2))
    results = (lab.play(env, lab.Policy.load(SAMPLE)) for env in (usual, on_its_own_stream(cupy, other)))
    np.testing.assert_equal(*results)


def test_training_waits_for_a_stream_that_is_not_the_default(cupy, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    envs = on_its_own_stream(cupy, Cartpole(2, device="gpu")), Cartpole(2, device="cpu")
    gpu, cpu = (lab.train(env, steps=1)(np.ones(4)) for env in envs)
    assert gpu == cpu


def test_a_step_on_its_own_stream_waits_for_actions_from_the_default_one(cupy):
    gpu, cpu = on_its_own_stream(cupy, Cartpole(2, device="gpu")), Cartpole(2, device="cpu")
    for env in gpu, cpu:
        env.step(env.reset(seed=0)[0][:, :1] * 3)
    gpu.sim.physx.wait_all()
    assert gpu.actions.get().tolist() == cpu.actions.tolist()


def test_replay_refuses_infos_that_come_as_a_list():
    with pytest.raises(PhysXError, match="DictInfoToList"):
        lab.play(gymnasium.wrappers.vector.DictInfoToList(cartpole()), lab.Policy.load(SAMPLE))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ovphysx_policy_version": np.array(3)}, "newer version 3"),
        ({"task": np.array([len], object)}, "pickled"),
        ({"weight.1": np.zeros((3, 3), np.float32)}, "weight.1 has shape"),
        ({"observation_mean": np.full(4, np.nan, np.float32)}, "not finite"),
        ({"observation_deviation": np.zeros(4, np.float32)}, "not positive"),
        ({"more": np.zeros(1)}, "not a policy: it has the unknown array more"),
    ],
)
def test_a_damaged_policy_is_refused(changes, cause):
    with np.load(SAMPLE) as sample:
        np.savez("bad.npz", **dict(sample) | changes)
    with pytest.raises(PhysXError, match=cause):
        lab.Policy.load("bad.npz")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: lab.train("ovphysx/Ant-v0"), "must be a vector environment"),
        (lambda: lab.train(gymnasium.make_vec("CartPole-v1")), "actions must be a Box"),
        (lambda: lab.train(cartpole(), steps=1, minutes=1), "not both"),
        (lambda: lab.train(cartpole(), steps=0), "at least 1"),
        (lambda: lab.train(cartpole(), minutes=-1), "positive"),
        (lambda: lab.play(gymnasium.make_vec("ovphysx/Ant-v0"), lab.Policy.load(SAMPLE)), "policy takes 4"),
    ],
)
def test_what_cannot_be_trained_or_played_is_refused(call, cause):
    with pytest.raises(PhysXError, match=cause):
        call()


def test_the_commands_train_and_replay_and_never_overwrite_a_run(capfd):
    train = ["train", "cartpole", "--envs", "1", "--device", "cpu"]
    assert (main([*train, "--steps", "64"]), main([*train, "--minutes", "1e-9"])) == (0, 0)
    files = {path: path.read_bytes() for path in Path("runs").glob("*/[!.]*.*")}
    assert sorted(path.name for path in files) == sorted(2 * ["checkpoint.npz", "curve.csv", "curve.svg", "policy.npz"])
    assert np.genfromtxt("runs/cartpole-1/curve.csv", delimiter=",", names=True)["steps"].tolist() == [32, 64]
    ElementTree.parse("runs/cartpole-2/curve.svg")
    assert capfd.readouterr().err == ""
    assert main([*train, "--out", "runs/cartpole-1"]) == 1
    assert "of another run" in capfd.readouterr().err
    assert all(path.read_bytes() == content for path, content in files.items())
    assert main(["play", "runs/cartpole-1", "--envs", "2", "--json"]) == 0
    assert {"return", "length", "pole_tilt"} < json.loads(capfd.readouterr().out)["figures"].keys()


@pytest.mark.parametrize("updates", [0, 2])
def test_ctrl_c_saves_what_there_is(updates, monkeypatch):
    step, calls = Cartpole.step, iter(range(1000))

    def interrupted(env, actions):
        if next(calls) > updates * ROLLOUT:
            raise KeyboardInterrupt
        return step(env, actions)

    monkeypatch.setattr(Cartpole, "step", interrupted)
    assert main(["train", "Cartpole", "--envs", "4", "--out", "run", "--device", "cpu"]) == 130
    assert len(list(Path("run").glob("[!.]*"))) == (5 if updates else 0)
    if updates:
        assert lab.Policy.load("run/policy.npz").task == "ovphysx/Cartpole-v0"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("train Bee", 1, "no task 'Bee': there are ovphysx/"),
        ("train Ant --steps 5 --minutes 1", 2, "not both"),
        ("train Ant --minutes nan", 2, "positive and finite"),
        ("train Ant --envs 0", 2, "--envs"),
        ("train Ant --device tpu", 1, "tpu"),
        ("train Cartpole --out notes/run", 1, "cannot be written"),
        ("play .", 1, "policy.npz"),
        ("play notes", 1, "not a policy"),
    ],
)
def test_bad_input_is_one_line(arguments, status, cause, capfd):
    Path("notes").write_text("words")
    assert main(arguments.split()) == status
    out, err = capfd.readouterr()
    assert (out, err.count("\n"), cause in err) == ("", 1, True)
