"""Contact sensors, IMUs, lidars and height scans against closed forms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ovphysx import PhysXError, PhysXWarning, TensorType, lab
from ovphysx.geometry import poses
from ovphysx.lab import CameraCfg, ContactSensorCfg, HeightScanCfg, ImuCfg, LidarCfg
from ovphysx.lab import RigidBodyAttributesCfg as Attributes
from tests.gpu.emulator.machine import machine
from tests.lab.test_manager import arm, cube, manager
from tests.scenes import DT, G

TURN = Rotation.from_rotvec((0.3, -0.8, 0.5))


def quat(turn):
    return tuple(turn.as_quat())


def in_all(values, count=2):
    return np.array(count * [values])


def test_quaternions_agree_with_scipy():
    a, b = Rotation.random(9, rng=1), Rotation.random(9, rng=2)
    p, q = a.as_quat(), b.as_quat()
    assert poses.to_matrix(poses.multiply(p, q)) == pytest.approx((a * b).as_matrix())
    assert poses.rotation_vector(poses.conjugate(p)) == pytest.approx(a.inv().as_rotvec())
    assert poses.rotate(p, q[:, :3]) == pytest.approx(a.apply(q[:, :3]))
    assert not poses.rotation_vector(np.float32([0, 0, 0, -1])).any()


def test_an_imu_reads_nothing_in_free_fall_and_gravity_at_rest_and_after_a_reset():
    sim = manager(arena_space=3)
    sim.add_rigid_object(cube(z=1))
    imu = sim.add_sensor(ImuCfg(uid="imu", parent="cube", offset_rot=quat(TURN)))
    still = sim.add_sensor(ImuCfg(uid="still"))
    sim.prepare()
    resting = TURN.inv().apply((0, 0, G))
    sim.update(10)
    sim.reset([1])
    assert imu.read().specific_force == pytest.approx(np.array([(0, 0, 0), resting]), abs=1e-4)
    sim.update(240)
    assert imu.read().specific_force == pytest.approx(in_all(resting), abs=1e-3)
    assert imu.read().orientation == pytest.approx(in_all(quat(TURN)), abs=1e-3)
    sim.physx.gravity = [(0, 0, -1), (2, 0, 0)]
    assert still.read().specific_force.tolist() == [[0, 0, 1], [-2, 0, 0]]


def test_an_imu_on_a_lever_reads_the_centripetal_and_tangential_terms():
    sim = manager(ground_plane=False, gravity=(0, 0, 0))
    body = sim.add_rigid_object(cube(init_rot=quat(TURN), attrs=Attributes(mass=6, angular_damping=0)))
    imu = sim.add_sensor(ImuCfg(uid="imu", parent="cube", offset_pos=(0.5, 0, 0)))
    sim.prepare()
    body.binding(TensorType.RIGID_BODY_COM_POSE).write(in_all((0.1, 0, 0, 0, 0, 0, 1)))
    body.set_velocity((0, 0, 0, *TURN.apply((0, 0, 3))))
    body.set_force_torque(torque=TURN.apply((0, 0, 6 * 0.2**2 / 6 * 5)))
    sim.update()
    spin = 3 + 5 * DT
    assert imu.read().angular_velocity == pytest.approx(in_all((0, 0, spin)), abs=1e-5)
    assert imu.read().specific_force == pytest.approx(in_all((-0.4 * spin**2, 0.4 * 5, 0)), abs=1e-3)


def test_an_imu_on_a_pendulum_follows_its_equation_of_motion():
    sim = manager(physics_dt=1e-4, arena_space=4)
    slack = lab.JointDriveCfg(stiffness={"shoulder": 0}, damping={"shoulder": 0})
    robot = sim.add_robot(
        lab.RobotCfg(uid="r", fpath=arm(), init_pos=(0, 0, 2), drive=slack, attrs=Attributes(angular_damping=0))
    )
    imu = sim.add_sensor(ImuCfg(uid="imu", parent="r/upper", offset_pos=(0.3, 0, 0)))
    sim.prepare()
    sim.update(2500)
    angle, rate = robot.get_qpos("shoulder")[0, 0], robot.get_qvel("shoulder")[0, 0]
    gain = G * 0.5001 * np.cos(angle) / 0.2601
    expected = -0.8 * rate**2 - G * np.sin(angle), 0, G * np.cos(angle) - 0.8 * gain
    assert imu.read().specific_force == pytest.approx(in_all(expected), abs=0.02)
    sim.reset()
    assert imu.read().specific_force == pytest.approx(in_all((0, 0, G)), abs=1e-5)


def test_contact_forces_of_a_stack_on_a_slope_balance_its_weight():
    sim = manager(gravity=(1, 0, -10), arena_space=2)
    sim.add_rigid_object(cube(attrs=Attributes(mass=3, sleep_threshold=0)))
    members = [cube(z=0.3, attrs=Attributes(mass=2)), cube("far", 9, body_type="static")]
    sim.add_rigid_object_group(lab.RigidObjectGroupCfg(uid="more", rigid_objects=members))
    cfg = ContactSensorCfg(uid="touch", bodies=["more/.*", "cube"], filters=["ground", "more", "cube"])
    touch, firm = sim.add_sensor(cfg), sim.add_sensor(ContactSensorCfg(uid="firm", bodies=".*cube", force_threshold=25))
    sim.prepare()
    sim.update(360)
    found = touch.read()
    assert touch.body_names == ["more/cube", "more/far", "cube"]
    borne = in_all([(0, 0, 2), (0, 0, 0), (5, -2, 0)])
    assert found.filtered_normal_force[..., 2] == pytest.approx(10 * borne, abs=0.01)
    assert found.filtered_friction_force[..., 0, 0] == pytest.approx(-borne[..., 0], abs=0.01)
    # The stack leans a little, so the normal between the cubes bears some of the sideways load.
    shares = found.filtered_normal_force + found.filtered_friction_force
    assert shares == pytest.approx(borne[..., None] * (-1, 0, 10), abs=1e-3)
    assert found.normal_force + found.friction_force == pytest.approx(borne.sum(2)[..., None] * (-1, 0, 10), abs=0.01)
    assert found.filtered_in_contact.tolist() == (borne != 0).tolist()
    assert firm.read().in_contact.tolist() == 2 * [[True, False]]
    assert firm.read().filtered_normal_force.shape == (2, 2, 0, 3)
    sim.reset([0])
    assert touch.read().in_contact.tolist() == [[False] * 3, [True, False, True]]


def test_a_lidar_sees_out_of_its_body_to_the_ground_and_a_wall():
    sim = manager(arena_space=30)
    rover = sim.add_rigid_object(cube(z=1))
    sim.add_rigid_object(lab.RigidObjectCfg(uid="wall", shape=lab.BoxCfg((9, 2, 9)), init_pos=(0, 6, 0)))
    lidar = sim.add_sensor(LidarCfg(uid="lidar", parent="cube", channels=2, columns=4, vertical_range=(-np.pi / 6, 0)))
    sim.prepare()
    rover.set_local_pose((0, 1, 1.5, 0, 0, 1, 1), env_ids=[1])
    inf = np.inf
    expected = [[4 * [2], [inf, inf, inf, 5]], [4 * [3], [inf, inf, 4, inf]]]
    assert lidar.read().distance == pytest.approx(np.array(expected), abs=1e-5)
    assert lidar.directions[1, 3] == pytest.approx([0, 1, 0], abs=1e-6)


def test_a_height_scan_follows_the_heading_and_looks_through_its_own_robot():
    sim = manager(ground_plane=False, arena_space=2)
    sim.add_terrain(lab.TerrainCfg(uid="slope", shape=lab.HeightFieldCfg([[-1, -1], [1, 1]], cell_size=20)))
    tilted = Rotation.from_euler("ZYX", (np.pi / 2, 0.3, 0.2))
    sim.add_robot(lab.RobotCfg(uid="r", fpath=arm(), init_pos=(0, 0, 2), init_rot=quat(tilted)))
    grid = {"parent": "r/upper", "offset_pos": (0, 0, 1), "size": (0.6, 0.4)}
    scan = sim.add_sensor(HeightScanCfg(uid="scan", **grid))
    short = sim.add_sensor(HeightScanCfg(uid="short", max_distance=2, **grid))
    sim.prepare()
    x = np.array([0, 2])[:, None, None] - np.tile(np.linspace(-0.2, 0.2, 5), (7, 1))
    assert scan.read().height == pytest.approx(0.1 * x, abs=1e-5)
    assert (short.read().height == -np.inf).all()


def _all_sensors(device):
    sim = manager(device=device, arena_space=3)
    sim.add_rigid_object(cube())
    sim.add_light(lab.LightCfg(uid="lamp", light_type="point", color=(1, 0.5, 0.2)))
    sim.add_light(lab.LightCfg(uid="sun"))
    on_top = {"parent": "cube", "offset_pos": (0, 0, 0.5)}
    view = {"width": 8, "height": 6, "look_at": (0.3, 0.1, 0), "outputs": ["color", "depth", "normals", "segmentation"]}
    return sim, [
        sim.add_sensor(cfg)
        for cfg in (
            ImuCfg(uid="imu", **on_top),
            ContactSensorCfg(uid="touch", bodies="cube", filters="ground"),
            LidarCfg(uid="lidar", columns=5, vertical_range=(-1, -1), **on_top),
            HeightScanCfg(uid="scan", size=(0.3, 0.1), **on_top),
            CameraCfg(uid="camera", offset_pos=(0, 0, 1), **view),
            lab.StereoCameraCfg(uid="stereo", **on_top, **view),
        )
    ]


def _arrays(reading):
    return [array for part in reading for array in _arrays(part)] if isinstance(reading, tuple | list) else [reading]


def test_readings_stay_on_a_gpu_and_do_not_wait_for_it(cupy):
    results = []
    for device in ("gpu", "cpu"):
        sim, sensors = _all_sensors(device)
        sim.prepare()
        for _ in range(2):
            sim.update(2)
            waits = machine.host_waits
            readings = [sensor.read() for sensor in sensors]
        assert machine.host_waits == waits
        results.append(_arrays(readings))
    for found, expected in zip(*results, strict=True):
        assert (found.dtype, len(found)) == (expected.dtype, 2)
        assert found.dtype != np.float64
        assert found.get() == pytest.approx(expected, abs=1e-5)


def test_reading_before_prepare_and_after_destroy_says_so():
    sim, sensors = _all_sensors("cpu")
    for cause in (r"call prepare\(\)", "destroyed"):
        for sensor in sensors:
            with pytest.raises(PhysXError, match=f"{sensor.uid}: .*{cause}"):
                sensor.read()
        sim.destroy()


def test_a_frozen_arena_spoils_no_other_reading():
    sim, sensors = _all_sensors("cpu")
    sim.prepare()
    before = _arrays([sensor.read() for sensor in sensors])
    sim.get_rigid_object("cube").set_local_pose((np.nan, 0, 0, 0, 0, 0, 1), env_ids=[0])
    with pytest.warns(PhysXWarning, match="frozen"):
        after = _arrays([sensor.read() for sensor in sensors])
    for found, expected in zip(after, before, strict=True):
        assert found[1].tolist() == expected[1].tolist()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ImuCfg(uid="s", parent="cube/lid"), "no body 'cube/lid'"),
        (lambda: ImuCfg(uid="s", offset_rot=(0, 0, 0, 0)), "offset_rot must not be zero"),
        (lambda: ContactSensorCfg(uid="s", bodies="foot"), "'foot' matches none of cube"),
        (lambda: ContactSensorCfg(uid="s", bodies=[]), "at least one body"),
        (lambda: ContactSensorCfg(uid="s", bodies="cube", filters=["floor"]), "'floor' .* there are ground, cube"),
        (lambda: LidarCfg(uid="s", channels=16), "vertical_range is empty"),
        (lambda: LidarCfg(uid="s", vertical_range=(-15, 15)), "vertical_range must be from"),
        (lambda: HeightScanCfg(uid="s", resolution=0), "resolution must be greater than 0"),
        (lambda: HeightScanCfg(uid="s", offset_rot=(1, 0, 0, 1)), "only turn about Z"),
        (lambda: CameraCfg(uid="s", outputs=["rgb"]), "not 'rgb'"),
        (lambda: CameraCfg(uid="s", outputs=[]), "at least one image"),
        (lambda: CameraCfg(uid="s", fov=60), "radians"),
        (lambda: CameraCfg(uid="s", fov=1, intrinsics=(9, 9, 0, 0)), "not both"),
        (lambda: CameraCfg(uid="s", look_at=(0, 0, 0)), "must differ"),
        (lambda: lab.StereoCameraCfg(uid="s", baseline=None), "baseline must be a finite number"),
    ],
)
def test_what_is_wrong_is_refused(make, cause):
    sim = manager()
    sim.add_rigid_object(cube())
    with pytest.raises(PhysXError, match=cause):
        sim.add_sensor(make())


def test_the_first_reading_of_an_impact_is_the_mean_over_its_step():
    with manager(physics_dt=1 / 30) as sim:
        box = sim.add_rigid_object(cube(attrs=Attributes(mass=2)))
        touch = sim.add_sensor(ContactSensorCfg(uid="touch", bodies="cube"))
        sim.prepare()
        box.set_velocity((0, 0, -1, 0, 0, 0))
        sim.update()
        change = box.get_velocity()[0, 2] + 1
        assert touch.read().normal_force[0, 0, 2] == pytest.approx(2 * (30 * change + G), rel=1e-3)


@pytest.mark.parametrize(
    "cfg",
    [
        LidarCfg(uid="eye", columns=2**28),
        CameraCfg(uid="eye", width=2**14, height=2**14),
        HeightScanCfg(uid="eye", resolution=1e-5),
    ],
)
def test_a_sensor_with_too_many_rays_is_refused_when_it_is_added(cfg):
    with manager() as sim, pytest.raises(PhysXError, match=r"eye: 2 worlds of \d+ rays"):
        sim.add_sensor(cfg)
