"""`linearize` against closed forms and MuJoCo, and as the model of a controller."""

from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm, solve_discrete_are
from scipy.spatial.transform import Rotation

from ovphysx import PhysX, PhysXError, PhysXWarning, TensorType
from tests.mechanisms.twins import Twins, mujoco, written
from tests.robots import Rig, bind_robots, snake
from tests.scenes import DT, ENV, G, Scene, bind, box, jumble, sphere, state

TUTORIALS = Path(__file__).parents[2] / "tutorials"
LENGTH, INERTIA = 0.5, 0.01


def pendulum(worlds=1, **drive):
    rig = Rig()
    rig.joint("Revolute", "hinge", rig.base(), rig.link("bob", (0, 0, -LENGTH), inertia=INERTIA), np.zeros(3), **drive)
    return rig.simulate(worlds)


def held(stiffness, damping, gain, dt):
    """[A B] of x'' = -stiffness x - damping x' + gain u, with u constant over the step."""
    return expm(np.array([[0, 1, 0], [-stiffness, -damping, gain], [0, 0, 0]]) * dt)[:2]


def test_each_pendulum_has_the_jacobians_of_its_own_angle_and_mass():
    physx, angles, masses = pendulum(3), np.array([0, np.pi, np.pi]), np.array([1, 1, 200])
    bind_robots(physx, "DOF_POSITION").write(angles[:, None])
    bind_robots(physx, "BODY_MASS").write(np.column_stack([np.ones(3), masses]))
    found = physx.linearize(0.005, steps=4)
    for world, (angle, mass) in enumerate(zip(angles, masses, strict=True)):
        inertia = INERTIA + mass * LENGTH**2
        expected = held(mass * G * LENGTH * np.cos(angle) / inertia, 0, 1 / inertia, 0.02)
        np.testing.assert_allclose(found.A[world], expected[:, :2], atol=3e-4)
        np.testing.assert_allclose(found.B[world, 1], expected[1, 2], rtol=1e-3)
    assert found.state_names == [f"{ENV}/robot.hinge.position", f"{ENV}/robot.hinge.velocity"]
    assert found.control_names == [f"{ENV}/robot.hinge"]
    np.testing.assert_array_equal(physx.linearize(0.005, steps=4, worlds=[2, 0]).A, found.A[[2, 0]])


@pytest.mark.parametrize(("control", "gain"), [("POSITION_TARGET", 3), ("VELOCITY_TARGET", 0.2)])
def test_a_target_acts_through_its_gain(control, gain):
    found = pendulum(stiffness=3.0, damping=0.2).linearize(0.001, TensorType[f"ARTICULATION_DOF_{control}"], steps=20)
    expected = held(*np.array([3 + G * LENGTH, 0.2, gain]) / (INERTIA + LENGTH**2), 0.02)
    np.testing.assert_allclose(found.A[0], expected[:, :2], atol=1e-3)
    np.testing.assert_allclose(found.B[0, 1], expected[1, 2], rtol=2e-3)


def test_a_force_does_not_move_a_joint_that_is_pressed_against_its_limit():
    physx = pendulum(limits=(-0.1, 0.1))
    bind_robots(physx, "DOF_ACTUATION_FORCE").write([[1.5]])
    physx.step_n_sync(120, DT)
    np.testing.assert_allclose(physx.linearize(DT).B, 0, atol=1e-5)


def test_a_spinning_ball_carries_a_turn_along_however_far_from_the_origin():
    scene, spin = Scene(ground=False), np.array([1.0, -2, 3])
    turned = Rotation.from_rotvec([2, 1, -1]).as_quat()
    scene.body("ball", sphere(0.1), (0, 0, 1), turned, velocity=(1, 0, 2), spin=spin)
    found = scene.simulate(2, [[1e5, 0, 0, 0, 0, 0, 1]]).linearize(DT, None)
    expected, cross = np.eye(12), np.cross(np.eye(3), spin)
    expected[:3, 6:9] = DT * np.eye(3)
    turning = expm(np.block([[cross, np.eye(3)], [np.zeros((3, 6))]]) * DT)  # r' = w x r + dw
    expected[3:6, 3:6], expected[3:6, 9:] = turning[:3, :3], turning[:3, 3:]
    np.testing.assert_allclose(found.A, [expected] * 2, atol=3e-4)
    assert found.B.shape == (2, 12, 0)
    assert [name.rpartition(".")[2] for name in found.state_names[::3]] == ["x", "rx", "vx", "wx"]


ARM = """
<worldbody><body name="upper" pos="0 0 1"><joint name="shoulder" type="ball"/>
  <geom type="capsule" fromto="0 0 0 .3 0 0" size=".04" contype="0" conaffinity="0"/>
  <body name="lower" pos=".3 0 0"><joint name="elbow" axis="0 1 0"/>
    <geom type="capsule" fromto="0 0 0 .2 .1 0" size=".04" contype="0" conaffinity="0"/></body></body></worldbody>
<actuator><motor name="push" joint="elbow" gear="2" ctrlrange="-1 1"/>
  <general name="lag" joint="elbow" dyntype="filter" dynprm=".1"/></actuator>
<keyframe><key name="bent" qpos=".7 .1 .5 .5 .6" qvel="1 -2 .5 1" act=".2" ctrl="1 .3"/></keyframe>
"""


def test_a_ball_joint_and_actuators_agree_with_mujoco(tmp_path):
    twins = Twins(written(tmp_path, ARM))
    twins.start_at("bent")
    found = twins.physx.linearize(twins.dt, TensorType.ACTUATOR_CONTROL)
    a, b = np.zeros((9, 9)), np.zeros((9, 2))
    mujoco.mjd_transitionFD(twins.model, twins.data, 1e-6, True, a, b, None, None)
    # The integrators differ by dt^2 / 2 in a position, which these rates bound.
    np.testing.assert_allclose(found.A[0, 4:] - np.eye(9)[4:], a[4:] - np.eye(9)[4:], rtol=0.02, atol=5e-4)
    np.testing.assert_allclose(found.A[0, :4], a[:4], atol=3e-4)
    np.testing.assert_allclose(found.B[0, 4:], b[4:], rtol=0.02, atol=2e-3)
    assert found.state_names[-1].endswith(".lag.activation")


def test_lqr_balances_a_cartpole():
    physx = PhysX(device="cpu")
    physx.add_usd(TUTORIALS / "cartpole.usda")
    position, velocity, force = (bind_robots(physx, f"DOF_{n}") for n in ("POSITION", "VELOCITY", "ACTUATION_FORCE"))
    upright = np.array([[0, np.pi]])
    position.write(upright)
    found = physx.linearize(DT)
    a, b = found.A[0], found.B[0, :, :1]
    assert np.abs(np.linalg.eigvals(a)).max() > 1.01
    cost = solve_discrete_are(a, b, np.eye(4), [[0.01]])
    gain = np.linalg.solve(0.01 + b.T @ cost @ b, b.T @ cost @ a)[0]
    position.write(upright + np.array([0.3, 0.2]))
    for _ in range(1200):
        force.write([[-gain @ np.append(position.read() - upright, velocity.read()), 0]])
        physx.step(DT)
    assert np.abs(position.read() - upright).max() < 1e-3


def test_it_predicts_the_step_of_a_floating_robot():
    physx, random = snake(3, height=1).simulate(), np.random.default_rng(0)
    pose, speeds = bind_robots(physx, "ROOT_POSE"), bind_robots(physx, "DOF_VELOCITY")
    speeds.write(random.normal(size=speeds.shape))
    physx.step(DT)
    found, start, turn = physx.linearize(DT), physx.capture_state(), np.array([0.01, -0.02, 0.01])
    ends = []
    for amount in (1, -1):
        physx.restore_state(start)
        now = pose.read()[0]
        pose.write([[*now[:3], *(Rotation.from_rotvec(amount * turn) * Rotation.from_quat(now[3:])).as_quat()]])
        physx.step(DT)
        ends.append(Rotation.from_quat(pose.read()[0, 3:]))
    np.testing.assert_allclose((ends[0] * ends[1].inv()).as_rotvec() / 2, found.A[0, 3:6, 3:6] @ turn, atol=1e-5)


def test_the_scene_goes_on_as_if_nothing_had_happened():
    physx, twin = (jumble(3).simulate(2) for _ in range(2))
    seen = []
    for each in (physx, twin):
        each.step_n_sync(40, DT)
        bind(each, "FORCE").write(np.ones((6, 3)))
    physx.subscribe_step(seen.append)
    first = physx.linearize(DT)
    np.testing.assert_array_equal(physx.linearize(DT).A, first.A)
    assert (seen, physx.step_count, physx.simulation_time) == ([], 40, twin.simulation_time)
    for each in (physx, twin):
        each.step_n_sync(20, DT)
    np.testing.assert_array_equal(state(physx), state(twin))


def test_a_later_call_sees_new_properties_and_edits():
    physx = pendulum()
    before = physx.linearize(DT).A[0, 1, 0]
    physx.gravity = 0, 0, -2 * G
    assert physx.linearize(DT).A[0, 1, 0] == pytest.approx(2 * before, rel=0.01)
    physx.clone(ENV, ["/World/envs/env_1"])
    assert physx.linearize(DT).A.shape == (2, 2, 2)


def test_bad_calls_are_refused():
    physx, unlike = pendulum(2), Scene()
    for path in ("a", "/World/envs/env_1/a", "/World/envs/env_1/b"):
        unlike.body(path, box(0.1), (len(path), path == "a", 1))
    unlike = unlike.simulate()
    unlike.assign_worlds([ENV, "/World/envs/env_1"])
    with pytest.warns(PhysXWarning, match="non-finite"):
        bind_robots(physx, "DOF_VELOCITY").write([[0], [np.nan]])
        physx.step(DT)
    calls = {
        "dt above 0": lambda: physx.linearize(0),
        "control must be None or one of": lambda: physx.linearize(DT, TensorType.RIGID_BODY_POSE),
        "steps": lambda: physx.linearize(DT, steps=0),
        "epsilon": lambda: physx.linearize(DT, epsilon=-1),
        "names no world": lambda: physx.linearize(DT, worlds=[]),
        "world 1, which is frozen": lambda: physx.linearize(DT),
        "no actuators": lambda: physx.linearize(DT, TensorType.ACTUATOR_CONTROL, worlds=[0]),
        "0 and 1 differ in their number of free bodies": lambda: unlike.linearize(DT),
        "no dynamic bodies": lambda: Scene().simulate().linearize(DT),
    }
    for message, call in calls.items():
        with pytest.raises(PhysXError, match=message):
            call()
    assert unlike.linearize(DT, worlds=[1]).A.shape == (1, 24, 24)
