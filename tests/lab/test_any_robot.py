"""The built-in tasks on robots of which they know only the file."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from pxr import Usd, UsdPhysics

from ovphysx import PhysXError, TensorType, lab
from ovphysx.geometry import poses
from ovphysx.lab.anatomy.skeleton import Skeleton
from ovphysx.lab.envs.robots import ARM, QUADRUPED
from ovphysx.lab.envs.trees import leaves, mapped
from ovphysx.lab.motion import KinematicChain
from tests.gpu.emulator.machine import machine
from tests.lab import robots
from tests.lab.robots import written
from tests.scenes import G

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")
SMALL = lab.GeneratedTerrainCfg(levels=3, tile_size=2.4, platform_size=1.6, border=1.4, cell_size=0.2)


def make(task, count=2, device="cpu", **settings):
    return gymnasium.make_vec(f"ovphysx/{task}-v0", count, device=device, **settings)


def rest(env, steps):
    for _ in range(steps):
        *results, info = env.step(np.zeros(env.action_space.shape))
        assert not results[2].any()
    return results[0], info


def feet_of(env):
    return env.scene.links(env.cfg.rewards["slip"].params["feet"])


def test_the_skeleton_places_links_where_the_engine_does(tmp_path):
    for file in (ARM, QUADRUPED, written(tmp_path, robots.biped())):
        skeleton, sim = Skeleton(file, False), lab.SimulationManager(lab.SimulationManagerCfg(device="cpu"))
        robot = sim.add_robot(
            lab.RobotCfg(uid="robot", fpath=file, init_qpos={".*knee": -1} if file is QUADRUPED else None)
        )
        sim.prepare()
        robot.set_qpos(qpos := skeleton.coupled(np.random.default_rng(0).uniform(skeleton.lower, skeleton.upper)))
        assert skeleton.place(qpos).positions == pytest.approx(robot.get_link_pose()[0, :, :3], abs=1e-5)


@pytest.mark.parametrize(
    ("text", "feet"),
    [
        (None, ["front_left_foot", "front_right_foot", "back_left_foot", "back_right_foot"]),
        (robots.quadruped(), ["lf_c", "rf_c", "lh_c", "rh_c"]),
        (robots.biped(), ["left_foot", "right_foot"]),
    ],
    ids=["ours", "quadruped", "biped"],
)
def test_a_robot_stands_on_the_feet_and_in_the_stance_that_were_found(text, feet, tmp_path):
    env = make("Velocity", robot=written(tmp_path, text) if text else QUADRUPED, randomize=False)
    env.reset(seed=0)
    observations, info = rest(env, 15 if len(feet) == 2 else 100)  # a biped must balance to stay up for long
    assert sorted(feet_of(env).names) == sorted(feet)
    assert feet_of(env).in_contact(1.0).all()
    assert not info["reward/contacts"].any()
    assert observations["policy"][:, 6:9] == pytest.approx(np.tile([0, 0, -1], (2, 1)), abs=0.15)
    if len(feet) == 4:
        weight = env.sim.get_robot("robot").get_mass().sum(1) * G
        assert feet_of(env).contact_force[..., 2].sum(1) == pytest.approx(weight, rel=0.03)


def test_straight_knees_bend_alike_on_both_sides_backwards_for_four_legs_and_forwards_for_two(tmp_path):
    def knees(text):
        env = make("Velocity", 1, robot=written(tmp_path, text))
        joints = env.scene.joints("robot/.*knee")
        return dict(zip(joints.names, joints.default.tolist(), strict=True))

    four, two = knees(robots.quadruped()), knees(robots.biped())
    assert four["lf_knee"] < -0.8
    assert [four["lh_knee"], -four["rf_knee"], -four["rh_knee"]] == pytest.approx(3 * [four["lf_knee"]], abs=0.02)
    assert two["left_knee"] == pytest.approx(two["right_knee"], abs=0.01)
    assert 0.3 < two["left_knee"] < 0.9


def test_a_keyframe_or_a_given_stance_and_drive_win_and_the_files_surroundings_stay_out(tmp_path):
    things = '<geom type="box" size="3 3 .1" pos="0 0 -.1"/><body pos="1 0 1"><freejoint/><geom size=".1"/></body>'
    poses = {"home": "0 .6 -1.2", "low": "0 1 -2"}
    keys = "".join(f'<key name="{k}" qpos="0 0 .3 1 0 0 0 {4 * f"{v} "} 1 0 1 1 0 0 0"/>' for k, v in poses.items())
    text = QUADRUPED.read_text().replace("</worldbody>", f"{things}</worldbody><keyframe>{keys}</keyframe>")
    (file := tmp_path / "scene.xml").write_text(text)
    for stance, knee in ((None, -1.2), ("low", -2), ({".*_hip": 0.7, ".*knee": -1.4}, -1.4)):
        env = make("Velocity", 1, robot=file, stance=stance, drive=lab.JointDriveCfg(stiffness={".*knee": 40}))
        assert env.scene.joints("robot/.*knee").default == pytest.approx(4 * [knee])
    assert sorted(set(env.sim.get_robot("robot").get_gains()[0][0].round())) == [25, 40]
    assert len(env.sim.physx.shape_paths) == 17 + 1


@pytest.mark.parametrize(
    ("task", "text", "settings", "cause"),
    [
        ("Velocity", robots.arm(False), {}, r"two feet or more.*set feet=\[...\].*stance="),
        ("Velocity", robots.quadruped(), {"feet": "paw"}, "feet: 'paw' matches none of body, "),
        ("Velocity", robots.quadruped(), {"feet": ".*_a"}, "lf_a must have a collision shape"),
        ("Velocity", robots.quadruped(), {"stance": {"lf_knee": 2}}, "does not put all its feet"),
        ("Velocity", robots.quadruped(), {"stance": {"lf_roll": 2}}, "lf_roll at 2, outside its -0.7 to 0.7"),
        ("Velocity", robots.quadruped(), {"stance": "sit"}, "no keyframe 'sit'"),
        ("Velocity", robots.quadruped(), {"terrain": "ice"}, "terrain must be one of 'flat', 'rough'"),
        ("Velocity", robots.quadruped(), {"terain": "flat"}, "terain is unknown: did you mean terrain?"),
        ("Velocity", robots.on_a_rail(), {}, "its root must be free or welded, but is held by rail"),
        ("Reach", robots.on_a_lift(), {}, r"forks after rise, into limbs.*set gripper="),
        ("Lift", robots.arm(False), {}, r"no gripper was found.*set gripper=\[...\]"),
        ("Reach", robots.arm(), {"tool": "upper"}, "tool must be a link or a site of the hand, not 'upper'"),
        ("Reach", robots.quadruped(), {}, "It must be one arm"),
    ],
    ids=range(13),
)
def test_what_cannot_be_found_says_what_to_set(task, text, settings, cause, tmp_path):
    with pytest.raises(PhysXError, match=cause):
        make(task, robot=written(tmp_path, text), **settings)


def test_a_joint_of_several_axes_gets_a_stance_and_gains_for_each():
    stage = Usd.Stage.Open(lab.import_mjcf(QUADRUPED).Flatten())
    for prim in [prim for prim in stage.Traverse() if prim.GetTypeName() == "MjcActuator"]:
        prim.SetActive(False)
    for prim in [prim for prim in stage.Traverse() if prim.GetName().endswith("_hip") and prim.IsA(UsdPhysics.Joint)]:
        prim.SetTypeName("PhysicsJoint")
        for name in [it.GetName() for it in prim.GetAuthoredProperties()]:
            prim.RemoveProperty(name) if not name.startswith(("physics:body", "physics:localPos")) else None
        for axis in ("transX", "transY", "transZ", "rotX", "rotY", "rotZ"):
            limit, (low, high) = UsdPhysics.LimitAPI.Apply(prim, axis), (-90, 90) if axis[-1] != "Z" else (1, -1)
            limit.CreateLowAttr(1 if axis.startswith("trans") else low)
            limit.CreateHighAttr(-1 if axis.startswith("trans") else high)
    env = make("Velocity", robot=stage, randomize=False)
    env.reset(seed=0)
    rest(env, 50)
    hip = env.scene.joints("robot/front_left_hip:.")
    assert hip.default[1] == pytest.approx(0.8, abs=0.12) != hip.default[0]
    assert hip.declared["stiffness"].all() and hip.position[0] == pytest.approx(hip.default, abs=0.15)
    assert feet_of(env).in_contact(1.0).all()


def test_a_root_whose_own_z_is_not_up_is_observed_in_level_axes(tmp_path):
    turned = '<body name="root" pos="0 0 0.43" euler="90 0 0"><freejoint/><geom size="0.01"/><body euler="-90 0 0">'
    text = QUADRUPED.read_text().replace("<freejoint/>", "").replace('<body name="trunk" pos="0 0 0.43">', turned)
    env = make(
        "Velocity", robot=written(tmp_path, text.replace("</worldbody>", "</body></worldbody>")), randomize=False
    )
    env.reset(seed=0)
    assert rest(env, 30)[0]["policy"][0, 6:9] == pytest.approx([0, 0, -1], abs=0.15)


def test_on_generated_terrain_robots_start_on_their_platforms_and_scan_its_heights():
    env = make("Velocity", 12, terrain=SMALL, randomize=False)
    scans = env.reset(seed=0)[0]["policy"][:, 48:].reshape(12, 17, 11)
    levels, columns = env.buffer("terrain_tile").T
    offsets = env.scene.body("robot").position - SMALL.origins[levels, columns]
    assert abs(offsets[:, :2]).max() <= 0.3
    assert np.ptp(offsets[:, 2]) < 1e-5 < np.ptp(SMALL.origins[levels, columns, 2])
    assert scans[:, 8, 5] == pytest.approx(scans[0, 8, 5], abs=1e-4) and 0 < scans[0, 8, 5] < 0.03
    assert np.ptp(scans, axis=(1, 2)).max() > 0.02
    rest(env, 20)


def test_the_curriculum_promotes_a_robot_that_leaves_its_tile_and_demotes_one_that_lags():
    env = make("Velocity", 4, terrain=SMALL, randomize=False, max_episode_steps=100)
    env.reset(seed=0)
    tiles, robot = env.buffer("terrain_tile"), env.sim.get_robot("robot")
    tiles[:] = 1, 0
    rest(env, 1)
    pose = robot.get_local_pose()
    pose[:, :2] = SMALL.origins[1, 0, :2] + [(1.3, 0), (0.2, 0), (0.2, 0), (1.3, 0)]
    robot.set_local_pose(pose)
    env.command("velocity")[:] = [(1, 0, 0), (1, 0, 0), (0, 0, 0), (1, 0, 0)]
    env.episode_steps[:3] = 99
    env.step(np.zeros((4, 12)))
    env.reset()  # the last is cut short, which says nothing
    assert tiles[:, 0].tolist() == [2, 0, 1, 1]
    assert abs(robot.get_local_pose()[0, :2] - SMALL.origins[2, 0, :2]).max() <= 0.3
    pose[:, 0] = 4.5
    robot.set_local_pose(pose + np.eye(7)[2])
    _, _, terminated, truncated, _ = env.step(np.zeros((4, 12)))
    assert truncated.all() and not terminated.any()


def test_each_property_is_drawn_about_its_declared_value_and_robots_are_pushed():
    env = make("Velocity", 64)
    kinds = {"BODY_MASS": 0.15, "SHAPE_FRICTION_AND_RESTITUTION": 0.5, "DOF_STIFFNESS": 0.15, "DOF_ARMATURE": 0.3}
    robot = env.sim.get_robot("robot")

    def read(kind):
        values = robot.binding(TensorType[f"ARTICULATION_{kind}"]).read()
        return values[..., 0] if values.ndim == 3 else values

    declared = {kind: read(kind) for kind in (*kinds, "BODY_COM_POSE")}
    for seed in (0, None, None, None):
        env.reset(seed=seed)
    for kind, spread in kinds.items():
        assert 0.85 * spread < abs(read(kind) / declared[kind] - 1).max() <= spread + 1e-6
    moved = abs(read("BODY_COM_POSE") - declared["BODY_COM_POSE"])
    assert 0.017 < moved[:, 0].max() <= 0.02 and not moved[:, 1:].any()
    rest(env, 100)
    env.buffer("events.push/timer")[::2] = 0
    speeds = abs(rest(env, 1)[0]["critic"][:, :2]).max(1)
    assert speeds[::2].mean() > 0.25 > 0.1 > speeds[1::2].mean()


def steer(env, chain, target, grip, steps):
    """Takes `Lift`'s arm to a pose, in a straight line of its joints."""
    goal = chain.inverse(target).qpos
    for step in range(steps):
        turns = (goal - env.robot.get_qpos("arm")) / env.joint_step
        speed = min((step + 1) / 8, 1)  # a long arm that starts at full speed jerks a heavy cube out of its fingers
        turns /= np.maximum(1, abs(turns).max(axis=1, keepdims=True) / speed)
        info = env.step(np.c_[turns, np.full(env.num_envs, grip)])[4]
    return info


def scripted_lift(env):
    """Keeps the hand as its home has it, but turned to face the cube. Gives the last info."""
    env.reset(seed=0)
    frame, tool, cube = env.cfg.frames["tool"], env.scene.body("tool"), env.cube.get_local_pose()
    chain = KinematicChain(env.robot, frame.parent.partition("/")[2], "arm", offset=frame.offset_pos)
    fingers = env.scene.links(env.cfg.rewards["grasp"].params["fingers"]).pose[:, :2, :2]
    x, y = (fingers[:, 0] - fingers[:, 1]).T
    yaw = (2 * np.arctan2(cube[:, 5], cube[:, 6]) - np.arctan2(y, x) + np.pi / 4) % (np.pi / 2) - np.pi / 4
    turn = np.c_[np.zeros((len(yaw), 2)), np.sin(yaw / 2), np.cos(yaw / 2)]
    grasp = np.c_[cube[:, :3], poses.multiply(turn, tool.rotation)]
    for height, grip, steps in ((0.08, 1, 40), (0, 1, 25), (0, -1, 12), (0.21, -1, 50)):
        info = steer(env, chain, grasp + height * np.eye(7)[2], grip, steps)
    return info


def test_an_arms_gripper_and_grasp_point_are_found_well_enough_to_lift_the_cube(tmp_path):
    env = make("Lift", 6, robot=written(tmp_path, robots.arm()))
    assert env.robot.control_parts == {"arm": ["j1", "j2", "j3", "j4", "j5"], "gripper": ["left_slide", "right_slide"]}
    assert env.cfg.frames["tool"].offset_pos == pytest.approx((0, 0, 0.1))
    assert env.cfg.actions["grip"].params["open"] == pytest.approx((0.03, -0.03))
    assert scripted_lift(env)["success"].all()


def test_a_gripper_of_closed_loops_on_a_tendon_is_driven_at_the_tendons_joints():
    env = make("Lift", 4, robot=Path(__file__).with_name("linkage_gripper.xml"))
    assert env.robot.control_parts["gripper"] == ["left_driver", "right_driver"]
    assert env.cfg.actions["grip"].params["closed"] == pytest.approx((0.7, 0.7))
    assert env.robot.get_qpos("arm")[0] == pytest.approx([0, 0.35, 1.3, 1.4916, 0], abs=1e-4)
    assert scripted_lift(env)["success"].all()


@pytest.mark.parametrize("fingers", [True, False])
def test_end_effector_actions_reach_the_commanded_points(fingers, tmp_path):
    env = make("Reach", 8, robot=written(tmp_path, robots.arm(fingers)), control="end_effector")
    cfg = lab.TaskCfg(**vars(env.cfg) | {"actions": {"arm": vars(env.cfg.actions["arm"]) | {"size": 3}}})
    env = lab.ManagedEnv(8, cfg=cfg, device="cpu")
    observations, _ = env.reset(seed=0)
    for _ in range(60):
        observations, *_, info = env.step(observations[:, 13:16] / 0.03)
    assert info["success"].all()
    assert info["position_error"].max() < 0.002


def test_end_effector_actions_turn_the_tool_about_the_arenas_axes_and_keep_its_place():
    env = make("Reach", 3, control="end_effector")
    env.reset(seed=0)
    before = env.scene.body("tool").pose.copy()
    env.step(np.c_[np.zeros((3, 3)), np.eye(3)])
    after = env.scene.body("tool").pose
    turns = poses.rotation_vector(poses.multiply(after[:, 3:], poses.conjugate(before[:, 3:])))
    assert turns / np.linalg.norm(turns, axis=1, keepdims=True) == pytest.approx(np.eye(3), abs=0.15)
    assert after[:, :3] == pytest.approx(before[:, :3], abs=0.004)


def test_the_hand_holds_its_cube_until_it_is_taken_away_and_the_error_is_the_angle_to_the_goal():
    env = make("InHand", 8)
    env.reset(seed=0)
    info, cube = rest(env, 30)[1], env.sim.get_rigid_object("cube")
    cosines = abs((cube.get_local_pose()[:, 3:] * env.command("goal")).sum(1))
    assert info["rotation_error"] == pytest.approx(2 * np.arccos(cosines), abs=2e-3)
    cube.set_local_pose([0.3, 0, 0.3, 0, 0, 0, 1], [2])
    assert np.flatnonzero(env.step(np.zeros((8, 16)))[2]).tolist() == [2]


TASKS = {"Velocity": {"terrain": SMALL}, "Reach": {}, "Lift": {}, "InHand": {}}


def history(env, rows=slice(None), steps=9):
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, 5, env.action_size)).astype(np.float32)
    return tuple(env.step(each[rows]) for each in actions)


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize("task", TASKS)
def test_an_environment_owes_nothing_to_its_batch_and_goes_on_from_a_capture(task, mode):
    settings = TASKS[task] | {"max_episode_steps": 4, "autoreset_mode": mode}
    whole, part = make(task, 5, **settings), make(task, 2, first_env=3, **settings)
    for env in (whole, part):
        env.reset(seed=7)
    whole.reset(options={"reset_mask": np.arange(5) == 1})
    np.testing.assert_equal(mapped(lambda it: it[3:], history(whole)), history(part, slice(3, 5)))
    captured, ahead = part.capture(), history(part, slice(2))
    (fresh := make(task, 2, **settings)).restore(captured)
    np.testing.assert_equal(history(fresh, slice(2)), ahead)
    assert mapped(lambda it: (it.shape, it.dtype), ahead[0][4]) == fresh.info_spec()


@pytest.mark.parametrize(("task", "mode"), [("Velocity", "same_step"), ("Lift", "next_step")])
def test_on_a_gpu_a_step_is_under_twenty_launches_and_the_same_as_without_graphs(task, mode, cupy):
    settings = TASKS[task] | {"max_episode_steps": 3, "autoreset_mode": mode}
    envs = make(task, 2, "gpu", **settings), make(task, 2, "gpu", graph=False, **settings), make(task, 2, **settings)
    runs = []
    for env in envs:
        env.reset(seed=1)
        steps = history(env, slice(2), 5)
        env.reset(options={"reset_mask": np.array([False, True])})
        runs.append(mapped(cupy.asnumpy, steps + history(env, slice(2), 2)))
    np.testing.assert_equal(runs[0], runs[1])
    for found, wanted in zip(leaves(runs[0]), leaves(runs[2]), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    actions = cupy.zeros(envs[0].action_space.shape, np.float32)
    before = machine.submissions, machine.host_waits, machine.uploads
    envs[0].step(actions)
    assert (machine.host_waits, machine.uploads) == before[1:]
    assert machine.submissions - before[0] < 20


def test_a_picture_follows_each_robot():
    env = make("Velocity", 2, render_mode="rgb_array")
    env.reset(seed=0)
    robot = env.sim.get_robot("robot")
    robot.set_local_pose([(0, 0, 0.4, 0, 0, 0, 1), (30, 0, 50, 0, 0, 0, 1)])
    near, far = env.render()
    assert (near.shape, near.dtype) == ((240, 320, 3), np.uint8)
    trunks = [np.argwhere(picture[..., 0] > picture[..., 2].astype(int) + 50) for picture in (near, far)]  # orange
    assert len(trunks[0]) > 300 and trunks[0].mean(0) == pytest.approx((100, 160), abs=30)
    assert trunks[1].mean(0) == pytest.approx(trunks[0].mean(0), abs=1)
    with pytest.raises(PhysXError, match="render_mode"):
        (env := make("Cartpole")).reset(), env.render()
