"""Tasks from terms: what each part of a config does, and what a bad one is told."""

import re
import sys

import gymnasium
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError, PhysXWarning, TensorType, lab
from ovphysx.lab.envs.robots import CARTPOLE, QUADRUPED
from ovphysx.lab.terms import actions, events, maths, observations, rewards
from tests.scenes import G

BALL = lab.RigidObjectCfg(uid="ball", shape=lab.SphereCfg(0.1), init_pos=(0, 2, 5))
CART = lab.RobotCfg(uid="robot", fpath=CARTPOLE)


def clock(env):
    return env.episode_steps[:, None]


def task(**parts):
    usual = {
        "scene": [CART, BALL],
        "ground_plane": False,
        "actions": {"push": lab.ActionTermCfg(actions.joint_effort, {"joints": "robot/slide"})},
        "observations": {"policy": {"clock": lab.ObservationTermCfg(clock)}},
    }
    return lab.TaskCfg(**usual | parts)


def started(count=4, options=None, **parts):
    env = lab.ManagedEnv(count, cfg=task(**parts), device="cpu", **options or {})
    return env, env.reset(seed=0)[0]


def step(env, count=1):
    return [env.step(np.zeros(env.action_space.shape)) for _ in range(count)][-1]


def seeing(func=clock, params=None, **settings):
    return {"policy": {"it": lab.ObservationTermCfg(func, params or {}, **settings)}}


def test_a_reward_is_the_sum_of_each_term_times_its_weight_and_the_step():
    terms = {
        "fall": lab.RewardTermCfg(rewards.speed, {"body": "ball"}, weight=2),
        "alive": {"func": "alive", "weight": -3},
    }
    _, reward, _, _, info = step(started(rewards=terms)[0], 5)
    assert info["reward/fall"] == pytest.approx(4 * [2 * G * 0.1 * 0.02], rel=1e-2)
    assert info["reward/alive"] == pytest.approx(4 * [-0.06])
    assert reward == pytest.approx(info["reward/fall"] + info["reward/alive"])


@pytest.mark.parametrize("time_out", [False, True])
def test_a_termination_ends_or_truncates_and_is_named_in_the_info(time_out):
    ending = lab.TerminationTermCfg("below", {"body": "ball", "height": 5 - G * 0.11**2 / 2}, time_out=time_out)
    env, _ = started(terminations={"low": ending}, rewards={"end": lab.RewardTermCfg("terminated", weight=50)})
    assert not np.any(step(env, 5)[2:4])
    _, reward, terminated, truncated, info = step(env)
    assert (terminated.all(), truncated.all(), info["termination/low"].all()) == (not time_out, time_out, True)
    assert reward == pytest.approx(4 * [0 if time_out else 1])
    assert not np.any(step(env)[2:4])


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_history_is_oldest_first_and_never_reaches_into_the_last_episode(mode):
    env, first = started(1, {"max_episode_steps": 4, "autoreset_mode": mode}, observations=seeing(history=3))
    steps = [step(env) for _ in range(6)]
    seen = [first[0].tolist(), *(each[0][0].tolist() for each in steps)]
    episode = [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4]]
    assert seen == (episode + episode[:2] if mode == "next_step" else episode[:4] + episode[:3])
    if mode == "same_step":
        assert [each[4]["_final_obs"][0] for each in steps] == [False, False, False, True, False, False]
        assert steps[3][4]["final_obs"][0].tolist() == episode[4]


def test_same_step_resets_give_the_episodes_that_next_step_resets_do():
    def episodes(mode):
        env = gymnasium.make_vec("ovphysx/Cartpole-v0", 3, device="cpu", autoreset_mode=mode)
        seen = [[row] for row in env.reset(seed=0)[0].tolist()]
        for _ in range(150):
            observations, _, terminated, _, info = step(env)
            for row, own in enumerate(seen):
                own += [info["final_obs"][row].tolist()] if terminated[row] and "final_obs" in info else []
                own.append(observations[row].tolist())
        return [own[:150] for own in seen]

    assert episodes(gymnasium.vector.AutoresetMode.SAME_STEP) == episodes("next_step")


def test_gymnasiums_statistics_agree_with_same_step_resets():
    env = gymnasium.make_vec("ovphysx/Cartpole-v0", 2, device="cpu", autoreset_mode="same_step", max_episode_steps=3)
    (env := gymnasium.wrappers.vector.RecordEpisodeStatistics(env)).reset(seed=0)
    assert step(env, 6)[4]["episode"]["l"].tolist() == [3, 3]


def test_delays_of_observations_and_actions_are_drawn_for_each_episode():
    def note(env, actions):
        env.buffer("applied", 1)[...] = actions

    acting = {"note": lab.ActionTermCfg(note, size=1, range=(0, 100), delay=(2, 2))}
    env, _ = started(60, observations=seeing(delay=(1, 3)), actions=acting)
    for number in range(1, 7):
        seen = env.step(np.full((60, 1), number))[0]
        assert env.buffer("applied").tolist() == 60 * [[max(number - 2, 0)]]
    assert set(6 - seen[:, 0]) == {1, 2, 3}
    env.reset()
    assert (step(env, 6)[0] != seen).any()


@pytest.mark.parametrize(("kind", "law"), [("uniform", stats.uniform(-0.5, 1)), ("gaussian", stats.norm(0, 0.5))])
def test_noise_has_its_distribution_and_is_new_in_each_column_and_step(kind, law):
    def nothing(env):
        return np.zeros((env.num_envs, 51))

    env, first = started(40, observations=seeing(nothing, noise=0.5, noise_type=kind))
    second = step(env)[0]
    assert stats.kstest(first.ravel(), law.cdf).pvalue > 0.01
    for one, other in ((first, second), (first[:, 1:], first[:, :-1]), (first[1:], first[:-1])):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.07


def test_clipping_comes_before_the_scale():
    assert step(started(1, observations=seeing(clip=(0, 2), scale=10))[0], 3)[0].tolist() == [[20]]


def test_groups_make_a_dict_with_images_as_bytes_and_each_action_has_its_range():
    eye = lab.CameraCfg(uid="eye", width=8, height=6, offset_pos=(-1, 2, 5), look_at=(0, 2, 5), fov=0.3)
    groups = seeing() | {
        "critic": {"ball": {"func": "pose", "params": {"body": "ball"}}, "q": {"func": "joint_position"}},
        "color": {"eye": lab.ObservationTermCfg(observations.image, {"sensor": "eye"}, history=2)},
        "depth": {"eye": lab.ObservationTermCfg(observations.image, {"sensor": "eye", "output": "depth", "far": 2})},
    }
    acting = {
        "cart": lab.ActionTermCfg("joint_effort", {"joints": "robot/slide"}, range=(-20, 30)),
        "both": lab.ActionTermCfg("joint_effort"),
    }
    env, seen = started(scene=[CART, BALL, eye], observations=groups, actions=acting)
    shapes = {"policy": (4, 1), "critic": (4, 9), "color": (4, 2, 6, 8, 3), "depth": (4, 6, 8, 1)}
    assert {name: values.shape for name, values in seen.items()} == shapes
    assert seen in env.observation_space and seen["color"].dtype == np.uint8
    assert (seen["depth"][0, 3, 4, 0], seen["depth"][0, 0, 0, 0]) == (pytest.approx(0.9 / 2 * 255, abs=1.5), 255)
    env.step(np.array(4 * [[50, 50, -1e300]]))
    assert (env.single_action_space.low.tolist(), env.actions[0].tolist()) == ([-20, -1, -1], [30, 1, -1])


def test_a_subclass_of_task_env_may_have_a_dict_and_a_range_too():
    class Own(lab.TaskEnv):
        action_size, action_range = 2, ([0, -5], [1, 5])
        observation_size = {"policy": 2, "image": gymnasium.spaces.Box(0, 255, (2, 2), np.uint8)}  # noqa: RUF012

        def build(self, sim):
            sim.add_rigid_object(BALL)

        def act(self, actions):
            self.buffer("sum", 2)[...] += actions

        def observe(self):
            return {"policy": self.buffer("sum", 2), "image": np.ones((self.num_envs, 2, 2), np.uint8)}

        def evaluate(self, observations):
            return observations["policy"][:, 0], observations["policy"][:, 1] > 7

    env = Own(1, device="cpu")
    env.reset(seed=0)
    assert [env.step([[9, 9]])[0]["policy"].tolist() for _ in range(3)] == [[[1, 5]], [[2, 10]], [[0, 0]]]


def test_events_run_at_startup_at_each_reset_and_at_their_intervals():
    def count(env, rows):
        counts = env.buffer(env.term, lasts=True)
        rows.put(counts, rows.take(counts) + 1)

    terms = {mode: lab.EventTermCfg(count, mode=mode) for mode in ("startup", "reset")}
    terms["interval"] = lab.EventTermCfg(count, mode="interval", interval=(0.1, 0.1))
    env, _ = started(2, {"max_episode_steps": 11}, events=terms)
    step(env, 29)
    assert [env.buffer(f"events.{mode}")[0] for mode in terms] == [1, 3, 2 + 2 + 1]
    env.reset(seed=[3, None])
    assert [env.buffer(f"events.{mode}").tolist() for mode in terms] == [[1, 1], [1, 4], [0, 5]]


def test_on_the_cpu_an_event_works_on_only_the_rows_that_are_reset():
    sizes = []
    env, _ = started(50, events={"spy": lab.EventTermCfg(lambda env, rows: sizes.append(rows.uniform(0, 1, 3).shape))})
    env.reset(options={"reset_mask": np.arange(50) % 25 == 0})
    step(env)
    assert sizes[-2:] == [(50, 3), (2, 3)]


def test_a_step_is_rewarded_by_the_command_that_it_was_taken_for_and_another_term_changes_no_draws():
    parts = {
        "commands": {"goal": lab.CommandTermCfg("velocity", {"standing": 0}, interval=(0.04, 0.04))},
        "observations": seeing(observations.command, {"name": "goal"}),
        "rewards": {"goal": lab.RewardTermCfg(lambda env: env.command("goal")[:, 0], weight=50)},
    }
    env, first = started(**parts)
    assert step(env)[0].tolist() == first.tolist()
    second, reward, *_ = step(env)
    assert reward == pytest.approx(first[:, 0]) and (second != first).all()
    moving = {"move": lab.EventTermCfg(events.reset_pose, {"asset": "ball", "x": (0, 1)})}
    assert started(**parts, events=moving)[1].tolist() == first.tolist()


def test_random_orientations_are_uniform():
    turns = started(1500, commands={"goal": lab.CommandTermCfg("orientation")}, scene=[CART])[0].command("goal")
    assert np.linalg.norm(turns, axis=1) == pytest.approx(1, abs=1e-6)
    for values in Rotation.from_quat(turns).as_matrix().reshape(-1, 9).T:
        assert stats.kstest(values, stats.uniform(-1, 2).cdf).pvalue > 1e-3


def test_a_frame_and_a_bodys_own_axes_agree_with_scipy():
    env, _ = started(3, frames={"tip": lab.FrameCfg(parent="ball", offset_pos=(0.3, 0, 0))})
    turns, velocity = Rotation.random(3, rng=0), np.random.default_rng(0).normal(size=(3, 6))
    env.sim.get_rigid_object("ball").set_local_pose(np.c_[np.zeros((3, 3)), turns.as_quat()])
    env.sim.get_rigid_object("ball").set_velocity(velocity)
    lever = turns.apply([0.3, 0, 0])
    for found, wanted in (
        (observations.linear_velocity(env, "ball"), turns.inv().apply(velocity[:, :3])),
        (observations.angular_velocity(env, "ball"), turns.inv().apply(velocity[:, 3:])),
        (observations.projected_gravity(env, "ball"), turns.inv().apply([0, 0, -1])),
        (observations.offset(env, "ball", "tip"), lever),
        (observations.velocity(env, "tip")[:, :3], velocity[:, :3] + np.cross(velocity[:, 3:], lever)),
        (rewards.alignment(env, "ball", (1, 0, 0), (0, 1, 0)), turns.apply([1, 0, 0])[:, 1]),
    ):
        assert found == pytest.approx(wanted, abs=1e-5)
    with pytest.raises(ValueError, match="read-only"):
        observations.pose(env, "ball")[0] = 0


def test_air_time_is_paid_once_at_the_landing():
    foot = lab.RigidObjectCfg(uid="foot", shape=lab.SphereCfg(0.1), init_pos=(0, 3, 0.1 + G * 0.35**2 / 2))
    env, _ = started(
        1,
        scene=[lab.RobotCfg(uid="robot", fpath=CARTPOLE, init_pos=(0, 0, 3)), foot],
        ground_plane=True,
        commands={"velocity": lab.CommandTermCfg("velocity", {"x": (1, 1), "standing": 0})},
        rewards={"air": lab.RewardTermCfg(rewards.feet_air_time, {"feet": "foot"}, weight=1)},
    )
    paid = np.array([step(env)[1][0] for _ in range(40)])
    assert paid[paid != 0] == pytest.approx([0.35 - 0.2], abs=0.021)


@pytest.mark.parametrize("count", [1, 2, 3, 7, 12, 29])
def test_the_ordered_sum_is_the_sum(count):
    values = np.random.default_rng(0).normal(size=(5, 4, count))
    assert maths.total(values) == pytest.approx(values.sum(-1), abs=1e-5)


def test_events_on_different_links_both_hold_and_a_clash_with_randomization_is_told():
    def heavier(links, factor):
        return lab.EventTermCfg(events.randomize_mass, {"links": links, "factors": (factor, factor)})

    env, _ = started(events={"cart": heavier("robot/cart", 2), "pole": heavier("robot/pole", 3)})
    robot, plain = env.sim.get_robot("robot"), started()[0].sim.get_robot("robot")
    env.reset()
    factors = (robot.get_mass() / plain.get_mass())[0]
    assert (factors[robot.get_link_id("cart")], factors[robot.get_link_id("pole")]) == pytest.approx((2, 3))
    with pytest.warns(PhysXWarning, match="events.cart draws the mass of robot too"):
        started(1, {"randomization": lab.RandomizationCfg(mass=(1, 2))}, events={"cart": heavier("robot/cart", 2)})


def test_a_randomization_also_varies_centres_of_mass_and_armatures():
    varied = lab.RandomizationCfg(center_of_mass=(0.01, 0.01), armature=(2, 2))
    env = gymnasium.make_vec("ovphysx/Velocity-v0", 2, device="cpu", randomization=varied)
    kinds = TensorType.ARTICULATION_BODY_COM_POSE, TensorType.ARTICULATION_DOF_ARMATURE
    centers, armatures = (env.sim.get_robot("robot").binding(kind) for kind in kinds)
    before = centers.read()
    assert "push" in env.cfg.events and env.cfg.observations["policy"]["gravity"].noise
    env.reset(seed=0), env.reset()
    assert (centers.read() - before)[..., :3] == pytest.approx(0.01, abs=1e-6)
    assert armatures.read() == pytest.approx(0.02)


def test_a_users_term_runs_in_every_step_on_a_gpu(cupy):
    calls = []

    def counting(env):
        calls.append(None)
        return env.xp.full((env.num_envs, 1), len(calls), np.float32)

    (env := lab.ManagedEnv(2, cfg=task(observations=seeing(counting)), device="gpu")).reset(seed=0)
    assert np.diff([float(step(env)[0][0, 0]) for _ in range(4)]).tolist() == [1, 1, 1]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_the_scene_and_changes_of_the_config_are_followed_between_steps(device, request):
    request.getfixturevalue("cupy") if device == "gpu" else None
    cfg = task(
        observations=seeing("position", {"body": "ball"}),
        rewards={"high": lab.RewardTermCfg("height_error", {"body": "ball", "height": 0}, weight=1)},
    )
    (env := lab.ManagedEnv(2, cfg=cfg, device=device)).reset(seed=0)
    ball, captured = env.sim.get_rigid_object("ball"), env.capture()
    for _ in range(4):
        step(env)
        assert env.scene.body("ball").pose.tolist() == ball.get_local_pose().tolist()
    env.cfg.rewards["high"].params["height"] = 4
    assert step(env, 3)[1].tolist() == pytest.approx(2 * [0.02 * (1 - G * 0.14**2 / 2) ** 2], rel=0.02)
    env.cfg.rewards["high"] = lab.RewardTermCfg("alive", weight=100)
    assert step(env)[1].tolist() == [2, 2] and cfg.rewards["high"].params["height"] == 0
    ball.set_local_pose([1, 2, 3, 0, 0, 0, 1])
    assert env.observe().tolist() == 2 * [[1, 2, 3]]
    env.restore(captured)
    assert env.observe().tolist() == 2 * [[0, 2, 5]]


def reward(func="alive", params=None, weight=1.0):
    return {"rewards": {"mine": {"func": func, "params": params or {}, "weight": weight}}}


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (reward("alivee"), "rewards.mine.func: there is no 'alivee': did you mean alive?"),
        (reward("no_such_module:term"), "rewards.mine.func: cannot import no_such_module"),
        (reward(lambda: 0), "rewards.mine.func must take (env, ...)"),
        (reward(weight="big"), "rewards.mine.weight must be a number, not 'big'"),
        (reward(weight=float("nan")), "rewards.mine.weight must be finite"),
        ({"rewards": {"mine": {"func": "alive"}}}, "rewards.mine.weight is missing"),
        ({"rewards": {"mine": lab.EventTermCfg("push")}}, "rewards.mine must be RewardTermCfg"),
        (reward("tilt", {"bdy": "ball"}), "rewards.mine.params.bdy is unknown: did you mean body?"),
        (reward("approach", {"body": "ball"}), "rewards.mine.params.target is missing"),
        (reward("track_velocity", {"width": 0}), "rewards.mine.params.width must be greater than 0"),
        (reward("track_velocity"), "rewards.mine.params.command: there is no command 'velocity'"),
        (reward("tilt", {"body": "bal"}), "rewards.mine.params.body: there is no body 'bal'"),
        (reward("joint_effort", {"joints": ["robot/elbow"]}), "rewards.mine.params.joints: robot: 'elbow' matches"),
        (reward(lambda env: np.zeros((4, 1))), "rewards.mine must give an array of xp of shape (4,)"),
        ({"observations": seeing(lambda env: 3.0)}, "observations.policy.it must give an array"),
        ({"observations": seeing(history=0)}, "observations.policy.it.history must be greater than 0"),
        ({"observations": seeing(history=10**9)}, "observations.policy.it: delay and history together"),
        ({"observations": seeing(delay=(3, 1))}, "observations.policy.it.delay must give the lower bound first"),
        ({"observations": seeing("image", {"sensor": "eye"})}, "it.params.sensor: there is no Sensor 'eye'"),
        ({"observations": {"policy": {}}}, "observations.policy must not be empty"),
        ({"actions": {"a": lab.ActionTermCfg("joint_position")}}, "actions.a.params.joints: a target would not move"),
        ({"actions": {"a": lab.ActionTermCfg("joint_effort", size=5)}}, "actions.a: its size must be 2, not 5"),
        ({"actions": {"a": lab.ActionTermCfg("joint_effort", {"scale": [1]})}}, "actions.a.params.scale: 1 numbers"),
        ({"actions": {"a": lab.ActionTermCfg(lambda env, actions: None)}}, "actions.a.size is needed"),
        ({"events": {"e": lab.EventTermCfg("push", mode="interval")}}, "events.e.interval is needed"),
        ({"events": {"e": lab.EventTermCfg("push", mode="often")}}, "events.e.mode must be one of"),
        ({"curriculum": {"c": lab.CurriculumTermCfg("terrain_levels")}}, "curriculum.c.params.terrain: there is no"),
        ({"frames": {"tip": lab.FrameCfg(parent="robot/hand")}}, "frames.tip.parent: there is no body"),
        ({"scene": [CART, CART]}, "scene.robot: the uid 'robot' is already in use"),
        ({"ppo": {"hidden": [0]}}, "ppo: a width of PpoCfg.hidden"),
    ],
)
def test_a_bad_config_names_its_term_and_field_before_anything_runs(parts, cause):
    with pytest.raises(PhysXError, match=re.escape(cause)):
        lab.ManagedEnv(4, cfg=task(**parts), device="cpu")


WHOLE = """
scene:
  robot: {type: RobotCfg, fpath: cart.usda}
  ball: {type: RigidObjectCfg, shape: {type: SphereCfg, radius: 1e-1}, init_pos: [0, 2, 5]}
ground_plane: false
actions:
  push: {func: joint_effort, params: {joints: robot/slide}}
observations:
  policy:
    clock: {func: "tests.lab.test_tasks:clock"}  # café
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_the_same_config_as_python_with_paths_from_its_own_folder(encoding, tmp_path):
    (file := tmp_path / "task.yaml").write_text(WHOLE, encoding, newline="\r\n")
    wanted = task(scene=[lab.RobotCfg(uid="robot", fpath=str(tmp_path / "cart.usda")), BALL])
    assert lab.load_task(file) == wanted
    assert sys.modules["tests.lab.test_tasks"].clock is clock


def test_a_file_extends_a_task_by_changing_adding_and_removing_parts(tmp_path):
    (tmp_path / "dog.xml").write_bytes(QUADRUPED.read_bytes())
    (file := tmp_path / "task.yaml").write_text("""
extends: Velocity
with:
  robot: dog.xml
  terrain: {levels: 2, tile_size: 3, tiles: [{type: StairsCfg, step_height: 0.1}]}
scene:
  robot: {drive: {armature: 0.03}}
  scan: {size: [0.2, 0.2]}
rewards:
  slip: null
  velocity: {func: track_velocity, weight: 4}
  tilt: {func: height_error, params: {height: 0.3}}
  calm: {func: joint_velocity, weight: -1e-3}
commands:
  velocity: {params: {x: [2, 2]}}
observations:
  critic: null
  policy: {linear_velocity: null, gravity: {history: 2, delay: 1}}
training_steps: 1e7
ppo: {hidden: [32]}
""")
    cfg = lab.load_task(file, randomize=False)
    assert ("slip" in cfg.rewards, "push" in cfg.events, cfg.ppo.hidden, cfg.ppo.activation) == (
        False,
        False,
        (32,),
        "elu",
    )
    assert (cfg.rewards["velocity"].weight, cfg.rewards["velocity"].params) == (4, {"width": 0.35})
    assert (cfg.rewards["tilt"].func, cfg.rewards["calm"].weight) == (rewards.height_error, -0.001)
    env = lab.ManagedEnv(2, cfg=cfg, device="cpu")
    assert (env.training_steps, cfg.observations["policy"]["gravity"].delay) == (10**7, (1, 1))
    assert env.reset(seed=0)[0].shape == (2, 48 + 9)
    assert env.command("velocity")[:, 0].tolist() == [2, 2]
    assert env.scene.joints("robot").declared["armature"] == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- 1", "it must hold a mapping"),
        ("a: [1,\nb: 2", "line 2"),
        ("extends: Reach\nextends: Lift", 'line 2: found duplicate key "extends"'),
        ("a: !!python/object/apply:os.getpid []", "line 1: could not determine a constructor"),
        ("a: &a [*a]", "values, 32 levels deep"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{9 * f'*a{i}, '}]\n" for i in range(12)), "65,536 values"),
        (2**18 * "#" + "\n", "may have 262,144 bytes"),
        ("extends: Ant", "extends: Ant is not made of terms"),
        ("extends: Bee", "there is no task 'Bee'"),
        ("with: {robot: a.xml}", "with.robot has no use without `extends`"),
        ("extends: InHand\nwith: {uprigt: no}", "with.uprigt is unknown: did you mean upright?"),
        ("extends: InHand\nwith: {upright: no}", "with.upright must be true or false, not 'no'"),
        ("extends: InHand\nreward: {a: 1}", "reward is unknown: did you mean rewards?"),
        ("extends: InHand\nreward: null", "reward cannot be removed"),
        (
            "extends: InHand\nobservations:\n  policy:\n    # turn: null",
            "line 4: the key here or just above has no value",
        ),
        ("extends: other.yaml", "extends must name a registered task"),
        ("extends: InHand\nrewards: {trun: null}", "rewards.trun cannot be removed: there are turn, "),
        ("extends: InHand\nrewards: {turn: {wieght: 2}}", "rewards.turn.wieght is unknown: did you mean weight?"),
        (
            "extends: InHand\nrewards: {trun: {weight: 2}}",
            "rewards.trun is a new term, so it needs a func: did you mean turn?",
        ),
        ("extends: InHand\nscene: {cube: {attrs: {mass: -1}}}", "scene.cube.attrs: RigidBodyAttributesCfg.mass must"),
        ("extends: InHand\nscene: {cup: {fpath: a.usd}}", "scene.cup.type is missing"),
        ("extends: InHand\nscene: {cup: {type: Cup}}", "scene.cup must be ArticulationCfg or RobotCfg or "),
        (WHOLE.replace("type: SphereCfg, ", ""), "scene.ball.shape.type must be one of BoxCfg, "),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_file_is_named_with_its_line_or_field(text, cause, tmp_path):
    (file := tmp_path / "task.yaml").write_text(text, "utf-8")
    with pytest.raises(PhysXError, match=f"task.yaml: .*{re.escape(cause)}"):
        lab.load_task(file)
