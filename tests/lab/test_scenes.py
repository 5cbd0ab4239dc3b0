"""Files with several trees, free and mocap bodies, and sites, against MuJoCo."""

from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError, PhysXWarning, lab
from ovphysx.lab.envs.randomization import Randomizer
from ovphysx.lab.manager import registry_of
from ovphysx.lab.motion import KinematicChain
from ovphysx.usd import describe
from tests.gpu.emulator.machine import machine
from tests.lab.test_manager import manager
from tests.mechanisms.bench import BENCH
from tests.motion.test_kinematics import gaps
from tests.scenes import G
from tests.usd.authoring import BOTH, prim, stage, xform
from tests.usd.jointing import ROOT, joint, link

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
ARM = Path(__file__).parents[2] / "tutorials/arm.usda"
ROOM = """<mujoco model="room"><worldbody>
<site name="corner" pos="1 2 3" euler="0 90 0"/>
<body name="shelf" pos="0 -3 1"><geom size=".1"/></body>
<body name="upper" pos="0 0 1"><joint name="shoulder" axis="0 1 0"/><geom size=".05" pos=".2 0 0"/>
  <body name="fore" pos=".4 0 0"><joint name="elbow" axis="0 0 1"/><geom name="tip" size=".05" pos=".2 0 0"/>
    <site name="tip" pos=".3 .1 0" euler="20 30 40"/><site name="fore" pos="0 0 .1"/></body></body>
<body name="ball" pos="2 0 .1"><freejoint/><geom size=".1" mass="2"/><site name="spot" pos=".1 0 0"/></body>
<body name="frame" pos="0 2 1" euler="0 0 30"><geom size=".05"/>
  <body name="door" pos=".2 0 0"><joint name="hinge"/><geom size=".05" pos=".2 0 0"/>
    <site name="handle" pos=".5 0 .1" euler="90 0 45"/></body></body>
<body name="drone" pos="-2 0 3"><freejoint/><geom size=".1"/>
  <body name="left" pos="0 .3 0"><joint name="left" axis="1 0 0"/><geom size=".05" pos="0 .1 0"/></body>
  <body name="right" pos="0 -.3 0"><joint name="right" axis="1 0 0"/><geom size=".05" pos="0 -.1 0"/>
    <site name="wing" pos="0 -.2 0"/></body></body>
<body name="marker" mocap="true" pos="0 0 5"><geom size=".1"/></body>
</worldbody><equality><joint joint1="right" joint2="left" polycoef="0 -1 0 0 0"/></equality></mujoco>"""
QPOS = {"shoulder": 0.3, "elbow": -0.7, "hinge": 0.5, "left": 0.2, "right": -0.2}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "room.xml").write_text(ROOM)
    return tmp_path / "room.xml"


def room(path, sensors=(), device="cpu", **settings):
    sim = manager(3, device, arena_space=20)
    robot = sim.add_robot(lab.RobotCfg(uid="room", fpath=path, **settings))
    for cfg in sensors:
        sim.add_sensor(cfg)
    sim.prepare()
    return sim, robot


def theirs(path, qpos, qvel=()):
    model = mujoco.MjModel.from_xml_path(str(path))
    data = mujoco.MjData(model)
    for name, value in qpos.items():
        data.joint(name).qpos = value
    for name, value in dict(qvel).items():
        data.joint(name).qvel = value
    mujoco.mj_forward(model, data)
    return model, data


def pose_of(element):
    return np.r_[element.xpos, Rotation.from_matrix(element.xmat.reshape(3, 3)).as_quat()][None]


@pytest.mark.filterwarnings("ignore::ovphysx.PhysXWarning")
@pytest.mark.parametrize("name", ["reacher", "pusher_v5"])
def test_gymnasiums_scenes_have_mujocos_joints_in_its_order_and_its_poses(name):
    _, robot = room(ASSETS / f"{name}.xml")
    qpos = np.random.default_rng(0).uniform(-0.1, 0, robot.dof)
    robot.set_qpos(qpos)
    model, data = theirs(ASSETS / f"{name}.xml", dict(zip(robot.joint_names, qpos, strict=True)))
    assert robot.joint_names == [model.joint(index).name for index in range(model.njnt)]
    assert len(robot.trees) > 1
    for body in robot.link_names:
        assert np.max(gaps(robot.get_link_pose(body), pose_of(data.body(body)))) < 1e-5


def test_joints_of_all_trees_are_driven_in_chosen_arenas_and_reset(path):
    drive, parts = lab.JointDriveCfg(stiffness=1000, damping=50), {"both": ["hinge", "elbow"]}
    sim, robot = room(path, drive=drive, init_qpos={"hinge": 0.25, "left": 0.1}, control_parts=parts)
    start = robot.get_qpos()
    assert robot.joint_names == list(QPOS) and start[2] == pytest.approx([0, 0, 0.25, 0.1, -0.1])
    robot.set_qpos_target([[0.6, -0.4]], "both", env_ids=[1])
    robot.set_qpos_target(0.3, "left")
    sim.update(60)
    assert robot.get_qpos("both") == pytest.approx(np.array([[0.25, 0], [0.6, -0.4], [0.25, 0]]), abs=1e-3)
    assert robot.trees["drone"].get_qpos()[0] == pytest.approx([0.3, -0.3], abs=1e-3)
    sim.reset()
    assert (robot.get_qpos() == start).all()


def test_a_value_that_one_tree_refuses_changes_no_tree(path):
    _, robot = room(path)
    masses = robot.get_mass()
    with pytest.raises(PhysXError, match="MASS"):
        robot.set_mass([1, 1, 1, 1, 1, 1, -1])
    assert (robot.get_mass() == masses).all()
    robot.set_mass(np.arange(1, 8), env_ids=[2])
    assert robot.trees["frame"].get_mass().tolist() == [*masses[:2, 2:4].tolist(), [3, 4]]


def test_floating_trees_free_bodies_and_mocap_bodies_are_each_placed_on_their_own(path):
    sim, robot = room(path, [lab.ContactSensorCfg(uid="touch", bodies="room/ball", filters="ground")])
    assert list(robot.objects) == ["ball", "marker"] and list(robot.trees) == ["upper", "frame", "drone"]
    sim.get_articulation("room/drone").set_local_pose([5, 5, 9, 0, 0, 0, 1])
    sim.get_rigid_object("room/marker").set_local_pose([1, 1, 6, 0, 0, 0, 1])
    robot.objects["ball"].set_local_pose([3, 3, 0.1, 0, 0, 0, 1])
    robot.set_local_pose([0, 0, 2, 0, 0, 0, 1])
    sim.update(60)
    places = {"drone": (5, 5, 9 - G / 8), "marker": (1, 1, 6), "ball": (3, 3, 0.1), "upper": (0, 0, 2)}
    for name, place in (places | {"frame": (0, 2, 1), "shelf": (0, -3, 1)}).items():
        assert robot.get_link_pose(name)[2, :3] == pytest.approx(place, abs=1e-3), name
    assert sim.get_sensor("touch").read().filtered_normal_force[:, 0, 0, 2] == pytest.approx(3 * [2 * G], rel=1e-3)


@pytest.mark.parametrize(
    ("fix_base", "fixed"),
    [(None, [1, 1, 0]), (False, [0, 1, 0]), (True, [1, 1, 0]), ({"drone": True, "fr.*": False}, [1, 0, 1])],
)
def test_one_flag_fixes_the_first_tree_and_a_mapping_any(path, fix_base, fixed):
    _, robot = room(path, fix_base=fix_base)
    assert [tree.is_fixed_base for tree in robot.trees.values()] == fixed


@pytest.mark.parametrize("collides", [False, True])
def test_self_collision_reaches_every_tree_below_a_shared_root(path, collides):
    sim, _ = room(path, self_collision=collides)
    description = describe(sim.stage)
    assert [tree.self_collision for tree in description.articulations] == 3 * [collides]
    assert description.warnings == ()


def test_randomisation_reaches_every_tree_and_object(path):
    sim, robot = room(path)
    masses, cfg = robot.get_mass(), lab.RandomizationCfg(mass=(2, 2), friction=(2, 2), gains=(2, 2))
    everyone = lab.Subset(np, np.ones(3, bool), lambda _, low, high, shape: np.full((3, *shape), low, "f"))
    for draw in cfg._draws(registry_of(sim)):
        Randomizer().draw(everyone, *draw)
    assert robot.get_mass() == pytest.approx(2 * masses)
    assert robot.objects["ball"].get_mass().tolist() == [4, 4, 4]


def test_sites_have_mujocos_poses_velocities_and_jacobians(path):
    _, robot = room(path)
    qvel = {name: 3 * value for name, value in QPOS.items()}
    robot.set_qpos(list(QPOS.values()))
    robot.set_qvel(list(qvel.values()))
    model, data = theirs(path, QPOS, qvel)
    assert robot.site_names == [model.site(index).name for index in range(model.nsite)]
    jacobians = {}
    for number, name in enumerate(robot.site_names):
        jacobian = jacobians[name] = np.zeros((6, model.nv))
        mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], number)
        assert np.max(gaps(robot.get_site_pose(name), pose_of(data.site(name)))) < 1e-5
        assert (robot.get_site_pose()[:, number] == robot.get_site_pose(name)).all()
        assert robot.get_site_velocity()[2, number] == pytest.approx(jacobian @ data.qvel, abs=1e-5)
    columns = [model.joint(name).dofadr[0] for name in QPOS]
    for name in ("tip", "handle", "wing", "fore/fore"):
        chain, site = KinematicChain(robot, name, robot.joint_names[:4]), name.rpartition("/")[2]
        expected = jacobians[site][:, columns]
        expected[:, 3] -= expected[:, 4]  # the right wing mimics the left
        assert np.max(gaps(chain.forward(), pose_of(data.site(site)))) < 1e-5
        np.testing.assert_allclose(chain.jacobian()[2], expected[:, :4], atol=1e-5)


def test_inverse_kinematics_brings_a_site_of_a_later_tree_to_its_target(path):
    _, robot = room(path)
    chain = KinematicChain(robot, "handle")
    result = chain.inverse(pose_of(theirs(path, QPOS)[1].site("handle"))[0])
    assert chain.joint_names == ["hinge"] and result.qpos.ravel() == pytest.approx(3 * [0.5], abs=1e-3)


def test_sensors_on_sites_read_in_the_sites_frames(path):
    sensors = [
        lab.ImuCfg(uid="imu", parent="room/handle"),
        lab.LidarCfg(uid="lidar", parent="room/corner", offset_pos=(1, 0, 0), columns=1),
        lab.HeightScanCfg(uid="scan", parent="room/handle", offset_pos=(0, 0, 1)),
    ]
    sim, robot = room(path, sensors)
    robot.set_qvel(2.0, "hinge")
    site = robot.get_site_pose("handle")[1]
    turn, arm = Rotation.from_quat(site[3:]), site[:3] - robot.get_link_pose("door")[1, :3]
    imu, scan = sim.get_sensor("imu").read(), sim.get_sensor("scan").read()
    assert turn.apply(imu.angular_velocity[1]) == pytest.approx([0, 0, 2], abs=1e-5)
    # Before a step the centre of mass has no acceleration yet, so only the 0.3 m beyond it count.
    assert turn.apply(imu.specific_force[1]) == pytest.approx([*(-4 * 0.6 * arm[:2]), G], abs=1e-4)
    assert sim.get_sensor("lidar").read().distance.ravel() == pytest.approx(3 * [2], abs=1e-5)
    assert scan.pose[1, :3] == pytest.approx(np.add(site[:3], (0, 0, 1)), abs=1e-5)
    heading = Rotation.from_quat(scan.pose[1, 3:]).apply([1, 0, 0])
    assert heading[2] == 0 and np.cross(heading, turn.apply([1, 0, 0]))[2] == pytest.approx(0, abs=1e-5)


def test_a_makers_empty_xforms_and_guide_shapes_are_sites_that_scale_with_their_link():
    marks = prim("Xform", "tool", "", xform((1, 0, 0))), prim("Sphere", "eye", "MjcSiteAPI", xform((0, 1, 0)))
    body = link("a", (0, 0, 1), *marks, prim("Sphere", "look"), scale=(2, 3, 1))
    sim, robot = room(stage(prim("Xform", "r", ROOT, body, joint("Revolute", "j", None, "a", at0=(0, 0, 1)))))
    thing = sim.add_rigid_object(lab.RigidObjectCfg(uid="thing", fpath=stage(body), init_pos=(0, 0, 4)))
    lidar = sim.add_sensor(lab.LidarCfg(uid="lidar", parent="thing/eye"))
    sim.prepare()
    assert robot.site_names == thing.site_names == ["tool", "eye"]
    assert robot.get_site_pose()[1, :, :3].tolist() == [[2, 0, 1], [0, 3, 1]]
    assert lidar.read().pose[1, :3].tolist() == thing.get_site_pose("eye")[1, :3].tolist() == [0, 3, 5]


def test_point_instances_beside_a_tree_are_objects_that_can_be_sensed():
    arrays = "rel prototypes = </pile/p>", "int[] protoIndices = [0, 0]", "point3f[] positions = [(3, 0, 1), (6, 0, 9)]"
    tree = prim("Xform", "r", ROOT, link("a", (0, 0, 1)), joint("Revolute", "j", None, "a", at0=(0, 0, 1)))
    source = stage(tree, prim("PointInstancer", "pile", "", *arrays, prim("Cube", "p", BOTH)))
    sim, robot = room(source, [lab.ContactSensorCfg(uid="touch", bodies="room/pile.*")])
    sim.update(5)
    assert list(robot.objects) == ["pile[0]", "pile[1]"]
    assert sim.get_sensor("touch").read().in_contact[1].tolist() == [True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda sim, robot: robot.get_site_pose("nose"), "no site 'nose': it has corner, tip"),
        (lambda sim, robot: robot.get_link_pose("nose"), "no link 'nose'.*ball, marker, corner"),
        (lambda sim, robot: KinematicChain(robot, "spot"), "'spot' is on none of its links"),
        (lambda sim, robot: KinematicChain(robot, "handle", ["elbow"]), "which is moved by hinge"),
        (lambda sim, robot: sim.add_sensor(lab.ImuCfg(uid="imu", parent="room/nose")), "no body.*room/handle"),
        (lambda sim, robot: sim.get_rigid_object("room/door"), "there are room/ball, room/marker"),
    ],
)
def test_a_wrong_name_gets_an_error_that_lists_the_right_ones(path, call, message):
    with pytest.raises(PhysXError, match=message):
        call(*room(path))


@pytest.mark.usefixtures("cupy")
def test_a_gpu_reads_and_writes_trees_and_sites_as_the_cpu_does_and_without_traffic(path):
    results = []
    for device in ("cpu", "cuda:0"):
        sim, robot = room(path, device=device)
        qpos = robot.get_qpos() + 0.25
        for _ in range(2):  # the first round makes the bindings
            traffic = machine.uploads, machine.host_waits
            robot.set_qpos(qpos)
            robot.set_qvel(qpos)
            read = robot.get_qpos(), robot.get_link_pose(), robot.get_site_pose(), robot.get_site_velocity("tip")
        assert (machine.uploads, machine.host_waits) == traffic
        results.append(read)
        sim.destroy()
    for on_cpu, on_gpu in zip(*results, strict=True):
        np.testing.assert_array_equal(on_gpu.get(), on_cpu)


def test_a_files_controls_sensors_and_keyframes_are_those_of_mujoco():
    model = mujoco.MjModel.from_xml_path(str(BENCH))
    data = mujoco.MjData(model)
    with manager(3, physics_dt=0.001) as sim:
        with pytest.warns(PhysXWarning, match="ground is left out"):
            bench = sim.add_articulation(lab.ArticulationCfg(uid="bench", fpath=BENCH))
            plain = sim.add_articulation(lab.ArticulationCfg(uid="plain", fpath=ARM, init_pos=(5, 0, 0)))
        sim.prepare()
        sim.reset([1], keyframe="raised")
        bench.set_ctrl([-0.3, 0.5, 1, 0, 0], [1])
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.ctrl, model.opt.timestep = bench.get_ctrl()[1], 0.001
        sim.update(100)
        mujoco.mj_step(model, data, 100)
        mujoco.mj_forward(model, data)
        assert (bench.actuator_names[:2], plain.actuator_names) == (["servo", "motor"], [])
        assert not bench.get_ctrl()[[0, 2]].any()
        assert bench.get_sensor_data("angle")[1] == pytest.approx(data.sensor("angle").data, rel=0.01)
        assert bench.get_actuator_force()[1, 1:] == pytest.approx(data.actuator_force[1:], rel=0.02)
        with pytest.raises(PhysXError, match="the file of plain has no actuators"):
            plain.set_ctrl(0)
        with pytest.raises(PhysXError, match="no sensor 'nose': it has angle, cord"):
            bench.get_sensor_data("nose")
