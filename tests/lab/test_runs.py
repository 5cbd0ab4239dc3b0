"""Training runs that are set up, resumed, logged and exported, from Python and from the command line."""

import json
import shutil
import signal
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ovphysx import PhysXError, PhysXWarning, lab
from ovphysx.cli import main
from ovphysx.lab.envs.robots import QUADRUPED
from ovphysx.lab.training import export, run
from ovphysx.lab.training.checkpoint import Checkpoint
from ovphysx.lab.training.folder import Folder
from ovphysx.lab.training.learner import Learner
from ovphysx.lab.training.recipes import Recipe
from tests.benchmarks import transfer

DATA = Path(__file__).parents[1] / "data"
TINY = lab.PpoCfg(hidden=(8,), critic_hidden=(6, 5), activation="elu", rollout=4, epochs=1, mini_batches=2)
QUICK = ["--envs", "2", "--device", "cpu", "--ppo", "rollout=4", "--ppo", "hidden=[8]", "--steps", "8"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def make(task="Velocity", count=3, **settings):
    return gymnasium.make_vec(f"ovphysx/{task}-v0", count, device="cpu", **{"max_episode_steps": 7} | settings)


def arrays(path):
    with np.load(path) as file:
        return dict(file)


def steps_in(folder):
    return np.loadtxt(Path(folder, "curve.csv"), delimiter=",", skiprows=1, ndmin=2)[:, 0].tolist()


def test_a_resumed_run_has_the_same_bits_as_one_that_never_stopped():
    lab.train(make(), "whole", steps=60, seed=4, ppo=TINY)
    lab.train(make(), "halves", steps=24, seed=4, ppo=TINY)
    lab.train(make(), "halves", steps=36, resume=True)
    np.testing.assert_equal(arrays("halves/policy.npz"), arrays("whole/policy.npz"))
    assert steps_in("halves") == steps_in("whole") == [12, 24, 36, 48, 60]
    board = EventAccumulator("halves/tensorboard").Reload()
    terms = {f"reward/{name}" for name in make().cfg.rewards}
    assert terms | {"train/return", "ppo/value_loss", "metric/velocity_error"} <= set(board.Tags()["scalars"])
    assert [event.step for event in board.Scalars("reward/velocity")] == [12, 24, 36, 48, 60]


def test_a_killed_run_goes_on_from_its_last_checkpoint_to_the_end_that_it_was_given(monkeypatch):
    improve = Learner.improve

    def copying(learner):
        if learner.updates == 3:  # the folder as a kill would leave it
            shutil.copytree("whole", "killed")
        return improve(learner)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "improve", copying)
        lab.train(make("Cartpole"), "whole", steps=60, ppo=TINY)
    assert (Checkpoint.load(Path("killed/checkpoint.npz")).steps, steps_in("killed")) == (12, [12, 24, 36])
    with open("killed/curve.csv", "a") as curve:
        curve.write("4")
    lab.train(make("Cartpole"), "killed", resume=True)
    np.testing.assert_equal(arrays("killed/policy.npz"), arrays("whole/policy.npz"))
    assert steps_in("killed") == steps_in("whole")


def test_ctrl_c_keeps_the_last_whole_update_and_the_run_goes_on_from_there(monkeypatch):
    improve = Learner.improve

    def interrupted(learner):
        if improve(learner) and learner.updates == 4:
            raise KeyboardInterrupt
        return {"train/step_reward": 0.0}

    wanted = lab.train(make("Cartpole"), steps=36, ppo=TINY)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "improve", interrupted)
        lab.train(make("Cartpole"), "run", steps=60, ppo=TINY)
    assert lab.Policy.load("run/policy.npz")(np.ones(4)) == wanted(np.ones(4))
    lab.train(make("Cartpole"), "run", resume=True)
    assert steps_in("run") == [12, 24, 36, 48, 60]


def test_what_cannot_be_resumed_is_refused_and_leaves_the_run_as_it_was(monkeypatch):
    lab.train(make("Cartpole"), "run", steps=12, ppo=TINY)
    files = {path: path.read_bytes() for path in Path("run").glob("*.*") if path.name != ".lock"}
    for env, settings, cause in (
        (make("Cartpole"), {}, "has reached its end"),
        (make("Ant"), {"steps": 1}, "another task or network"),
        (make("Cartpole"), {"steps": 1, "ppo": lab.PpoCfg(activation="elu")}, "another task or network"),
        (make("Cartpole"), {"steps": 1, "ppo": lab.PpoCfg(**vars(TINY) | {"activation": "relu"})}, "activation"),
    ):
        with pytest.raises(PhysXError, match=cause):
            lab.train(env, "run", resume=True, **settings)
    assert {path: path.read_bytes() for path in files} == files
    with pytest.raises(PhysXError, match="no run to resume"):
        lab.train(make("Cartpole"), "other", resume=True)
    with pytest.warns(PhysXWarning, match="had 3 environments"):
        lab.train(make("Cartpole", 2), "run", steps=8, resume=True)
    monkeypatch.setattr(Learner, "improve", lambda _: lab.train(make("Cartpole"), "run", steps=1, resume=True))
    with pytest.raises(PhysXError, match="another run is training"):
        lab.train(make("Cartpole", 2), "run", steps=1, resume=True)


def test_a_run_that_is_resumed_with_another_robot_keeps_its_networks_and_nothing_of_the_old_robot():
    lab.train(make(randomize=False), "run", steps=12, ppo=TINY)
    Path("dog.xml").write_bytes(QUADRUPED.read_bytes())
    env = make(robot="dog.xml", drive=lab.JointDriveCfg(stiffness=80))
    with pytest.warns(PhysXWarning, match="had another scene or other terms"):
        lab.train(env, "run", steps=12, resume=True)
    robot, metadata = env.sim.get_robot("robot"), lab.Policy.load("run/policy.npz").metadata
    assert robot.get_gains()[0].min() > 60 and np.ptp(robot.get_mass()[:, 0]) > 0
    assert metadata["arguments"]["robot"] == str(Path("dog.xml").absolute())
    assert metadata["description"]["actions"][0]["stiffness"][0] == pytest.approx(80)


def test_an_edited_file_holds_in_a_resumed_run_and_new_rewards_keep_its_episodes(capfd):
    (file := Path("r.yaml")).write_text("extends: Reach")
    assert main(["train", "r.yaml", *QUICK, "--out", "run"]) == 0
    file.write_text("extends: Reach\nppo: {entropy: 0.5, initial_deviation: 0.01}\nrewards: {fine: {weight: 3}}")
    assert main(["train", "r.yaml", "--resume", "run", "--steps", "8", "--device", "cpu"]) == 0
    state = Checkpoint.load(Path("run/checkpoint.npz"))
    assert (state.ppo.entropy, state.ppo.hidden, state.env["task.episode_steps"].tolist()) == (0.5, (8,), [8, 8])
    assert state.learnt["policy.log_deviation"].max() < np.log(0.02)
    assert (state.metadata["file"]["rewards"], capfd.readouterr().err) == ({"fine": {"weight": 3}}, "")


def test_a_policy_imports_nothing_either_when_its_task_is_named(capfd):
    policy = lab.train(make("Cartpole"), steps=12, ppo=TINY)
    Path("side_effect.py").write_text("raise SystemExit")
    policy.metadata["arguments"]["cfg"] = {"rewards": {"a": {"func": "side_effect:f"}}}
    policy.save("policy.npz")
    assert main(["play", ".", "--task", "Cartpole", "--envs", "1"]) == 0
    assert "names the function side_effect:f" in capfd.readouterr().err


def test_ctrl_c_waits_for_the_log_and_the_checkpoint(monkeypatch):
    log = Folder.log
    monkeypatch.setattr(Folder, "log", lambda *given: (signal.raise_signal(signal.SIGINT), log(*given)))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            lab.train(make("Cartpole"), "run", steps=60, ppo=TINY)
    finally:
        signal.signal(signal.SIGINT, before)
    assert steps_in("run") == [Checkpoint.load(Path("run/checkpoint.npz")).steps] == [12]


def test_a_new_learning_rate_holds_in_a_resumed_run():
    lab.train(make("Cartpole"), "run", steps=12, ppo=TINY)
    slower = lab.PpoCfg(**vars(TINY) | {"learning_rate": 1e-6, "desired_kl": None})
    lab.train(make("Cartpole"), "run", steps=12, ppo=slower, resume=True)
    assert Checkpoint.load(Path("run/checkpoint.npz")).learnt["learning_rate"] == 1e-6


def test_a_checkpoint_and_a_policy_of_their_first_versions_with_them_still_open():
    Path("run").mkdir()
    shutil.copy(DATA / "checkpoint_1.npz", "run/checkpoint.npz")
    policy = lab.train(make("Cartpole", 16, max_episode_steps=1000), "run", steps=1, resume=True)
    assert lab.play(make("Cartpole", max_episode_steps=200), policy)["length"].tolist() == 3 * [200]
    policy = lab.Policy.load(DATA / "policy_2.npz")
    assert (policy.inputs, policy.metadata["description"]["step_dt"]) == ({"policy": ((48,), "float32")}, 0.02)
    results = lab.play(make(max_episode_steps=150), policy)
    assert results["velocity_error"].mean() < 0.25 and not results["terminated"].any()


def test_the_actor_never_sees_the_critics_group_and_episodes_are_short_only_in_training():
    env = make(max_episode_steps=50)
    policy = lab.train(env, steps=12, ppo=lab.PpoCfg(**vars(TINY) | {"episode_steps": 3}))
    assert (env.episode_steps.tolist(), env.max_episode_steps) == ([0, 0, 0], 50)
    observations = env.reset(seed=0)[0]
    assert np.array_equal(policy(observations), policy(observations["policy"]))


def session(path):
    return onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])


@pytest.mark.parametrize("activation", ["tanh", "elu", "relu"])
def test_the_policy_and_its_onnx_model_act_as_the_network_on_vectors_and_images(activation):
    cfg = make("Reach").cfg
    eye = {"eye": lab.ObservationTermCfg("image", {"sensor": "eye"})}
    camera = lab.CameraCfg(uid="eye", width=4, height=3, offset_pos=(1, 0, 0.5), look_at=(0, 0, 0.3))
    acting = {"arm": vars(cfg.actions["arm"]) | {"range": (-0.05, 2)}}
    parts = {"scene": [*cfg.scene, camera], "observations": {"eye": eye, **cfg.observations}, "actions": acting}
    env = lab.ManagedEnv(3, cfg=lab.TaskCfg(**vars(cfg) | parts), device="cpu")
    learner = Learner(env, "task", 0, lab.PpoCfg(**vars(TINY) | {"activation": activation}))
    learner.improve()
    learner.policy().save("policy")
    observations = env.reset(seed=1)[0]
    outputs = learner._agent.act(*2 * [learner._split(observations)["observations"]], timestep=0, timesteps=0)[1]
    wanted = outputs["mean_actions"].detach().numpy().clip(-0.05, 2)
    assert lab.export_onnx(policy := lab.Policy.load("policy"), "policy.onnx") < 1e-5
    assert policy(observations) == pytest.approx(wanted, abs=1e-5)
    assert session("policy.onnx").run(["actions"], observations)[0] == pytest.approx(wanted, abs=1e-5)
    assert wanted.min() == pytest.approx(-0.05) and wanted.max() > 0


def test_a_policy_of_version_1_is_exported_and_a_model_that_differs_is_never_written(monkeypatch):
    policy = lab.Policy.load(DATA / "policy_1.npz")
    lab.export_onnx(policy, "pole.onnx")
    model = session("pole.onnx")
    results = lab.play(make("Cartpole", max_episode_steps=300), lambda it: model.run(None, {"observations": it})[0])
    assert not results["terminated"].any()
    monkeypatch.setattr(export, "OBSERVATION_CLIP", 1.0)
    with pytest.raises(PhysXError, match="was not written"):
        lab.export_onnx(policy, "wrong.onnx")
    assert not Path("wrong.onnx").exists()


def test_an_exported_policy_walks_in_mujoco_by_its_own_description():
    lab.export_onnx(lab.Policy.load(DATA / "policy_2.npz"), "walker.onnx")
    errors, falls = np.array(list(transfer.episodes("walker.onnx", QUADRUPED, 4))).T
    assert errors.mean() < 0.3 and not falls.any()


def test_three_commands_go_from_a_robots_file_to_an_onnx_model_that_describes_itself(capfd, monkeypatch):
    Path("dog.xml").write_bytes(QUADRUPED.read_bytes())
    assert main(["train", "Velocity", "--robot", "dog.xml", "--set", "max_episode_steps=5", *QUICK]) == 0
    monkeypatch.chdir("runs")
    assert main(["train", "--resume", "velocity-1", "--steps", "8", "--ppo", "entropy=1e-2", "--device", "cpu"]) == 0
    assert steps_in("velocity-1") == [8, 16]
    capfd.readouterr()
    assert main(["play", "velocity-1", "--envs", "2", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["figures"]["length"]["max"] == 5
    assert main(["export", "velocity-1"]) == 0
    assert "policy: float32 [batch, 48]" in capfd.readouterr().out
    description = json.loads(session("velocity-1/policy.onnx").get_modelmeta().custom_metadata_map["description"])
    (action,), seen = description["actions"], description["observations"]["policy"]
    assert (action["joints"][0], action["params"]["scale"]) == ("front_left_abduction", 0.4)
    assert (action["stiffness"][0], sum(term["size"] for term in seen)) == (pytest.approx(25), 48)
    assert b"dog.xml" not in Path("velocity-1/policy.onnx").read_bytes()


def test_a_file_with_a_users_term_trains_but_its_policy_imports_nothing_unless_told(capfd):
    Path("my_terms.py").write_text("def one(env):\n    return env.xp.ones(env.num_envs)\n")
    text = "extends: Reach\nmax_episode_steps: 3\nrewards: {one: {func: 'my_terms:one', weight: 30}}"
    Path("mine.yaml").write_text(text)
    assert main(["train", "mine.yaml", *QUICK]) == 0
    del sys.modules["my_terms"]
    assert main(["play", "runs/mine-1"]) == 1
    assert "needs the function my_terms:one" in capfd.readouterr().err and "my_terms" not in sys.modules
    assert main(["play", "runs/mine-1", "--task", "mine.yaml", "--envs", "2", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["figures"]["reward/one"]["mean"] == pytest.approx(1)
    del sys.modules["my_terms"]


def test_any_registered_task_trains_also_one_that_is_not_ours(capfd):
    assert main(["train", "Pendulum-v1", *QUICK]) == 0
    assert lab.Policy.load("runs/pendulum-1/policy.npz")(np.full(3, 1e3)).shape == (1,)
    assert main(["play", "runs/pendulum-1", "--envs", "1"]) == 0
    assert capfd.readouterr().err == ""


def test_a_run_that_diverges_keeps_its_last_good_policy(monkeypatch):
    improve = Learner.improve
    monkeypatch.setattr(run, "_SAVING_SECONDS", 0)
    monkeypatch.setattr(
        Learner, "improve", lambda it: improve(it) | {"ppo/value_loss": np.nan if it.updates > 1 else 0}
    )
    with pytest.raises(PhysXError, match="diverged after 12 steps"):
        lab.train(make("Cartpole"), "run", steps=60, ppo=TINY)
    assert Checkpoint.load(Path("run/checkpoint.npz")).steps == 12


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("train", 2, "give one, or --resume"),
        ("train --resume . --out b", 2, "not both"),
        ("train --resume .", 1, "no run to resume"),
        ("train none.yaml", 1, "none.yaml"),
        ("train nowhere:Task-v0", 1, "cannot import nowhere"),
        ("train Ant --ppo hiden=[3]", 1, "--ppo.hiden is unknown: did you mean hidden?"),
        ("train Ant --ppo discount=2", 1, "discount must be from 0 to 1"),
        ("train Ant --ppo discount", 2, "must be KEY=VALUE"),
        ("train Ant --robot notes", 1, "robot is unknown"),
        ("train Velocity --robot none.urdf", 1, "none.urdf"),
        ("train Velocity --set terrain=[", 1, "needs 'quotes'): line 1"),
        ("train Velocity --set a=1 --set a=2", 2, "is given twice"),
        ("export notes", 1, "not a policy"),
        ("export notes --out notes", 2, "must end in .onnx"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(arguments, status, cause, capfd):
    Path("notes").write_text("words")
    assert main(arguments.split()) == status
    out, err = capfd.readouterr()
    assert (out, err.count("\n"), cause in err) == ("", 1, True), err
    assert [path.name for path in Path().iterdir()] == ["notes"]


def test_a_run_remembers_its_solver_and_play_may_choose_another(capsys):
    def played(*arguments):
        capsys.readouterr()
        quick = "--envs", "1", "--device", "cpu", "--set", "max_episode_steps=2", "--json"
        assert main(["play", "run", *quick, *arguments]) == 0
        return json.loads(capsys.readouterr().out)["solver"]

    assert main(["train", "Cartpole", *QUICK, "--out", "run", "--solver", "xpbd"]) == 0
    assert (played(), played("--solver", "padmm")) == ("xpbd", "padmm")
    assert played("--set", "physics_cfg={solver: padmm, solver_options: {dualTolerance: 1e-5}}") == "padmm"
    assert main(["train", "--resume", "run", "--steps", "8", "--solver", "padmm"]) == 0
    assert "start anew" in capsys.readouterr().err
    assert played() == "padmm"

    cfg = lab.PhysicsCfg(solver="xpbd", solver_options={"angularDamping": 0.5})
    lab.train(make("Cartpole", physics_cfg=cfg), "run_2", steps=12, ppo=TINY)
    policy = lab.Policy.load("run_2/policy.npz")
    assert Recipe.of_run(policy.task, policy.metadata, "").make(1, "cpu").sim.cfg.physics_cfg == cfg
