"""Each kind of actuator, tendon, equality, passive force and sensor moves and reads as MuJoCo's does."""

import numpy as np
import pytest

from ovphysx.usd.importing import import_mjcf
from tests.mechanisms.models import MODELS, arm, brick, fixed, spatial
from tests.mechanisms.twins import Twins, written

DT = 2e-4  # at which neither engine's own error matters


@pytest.mark.parametrize("name", MODELS)
def test_the_same_control_gives_the_same_motion(tmp_path, name):
    twins = Twins(written(tmp_path, MODELS[name]), dt=DT)
    if twins.model.nkey:
        twins.start_at("start")
    twins.control(0.7)
    twins.run(0.5)
    assert twins.warnings == []
    assert twins.position_error() < 2e-3
    assert twins.rotation_error() < 0.02
    if twins.model.nu:
        np.testing.assert_allclose(twins.bind("ACTUATOR_FORCE").read()[0], twins.data.actuator_force, 0.01, 0.01)


def _frames(*kinds):
    subjects = 'objtype="site" objname="tip"', 'objtype="body" objname="lower"', 'objtype="geom" objname="rod"'
    subjects += ('objtype="site" objname="wrist" reftype="site" refname="middle"',)
    return "".join(
        f"<frame{kind} {subject}/>"
        for kind in kinds
        for subject in subjects
        if "acc" not in kind or "ref" not in subject
    )


def _each(attribute, kinds):
    return "".join(f"<{kind} {attribute}/>" for kind in kinds.split())


ARM_SENSORS = (
    _each('site="wrist"', "accelerometer velocimeter gyro force torque magnetometer")
    + _each('joint="shoulder"', "jointpos jointvel jointactuatorfrc jointlimitpos jointlimitvel jointlimitfrc")
    + _each('tendon="rope"', "tendonpos tendonvel tendonlimitpos tendonlimitvel tendonlimitfrc tendonactuatorfrc")
    + _each('tendon="cord"', "tendonpos tendonvel")
    + _each('actuator="motor"', "actuatorpos actuatorvel actuatorfrc")
    + _each('body="upper"', "subtreecom subtreelinvel subtreeangmom")
    + _frames("pos", "quat", "xaxis", "yaxis", "zaxis", "linvel", "angvel", "linacc", "angacc")
    + '<clock/><gyro site="tip" cutoff="0.1"/>'
)
SENSING = {
    "arm": arm(
        f"""<tendon>{fixed('range="-0.01 0.01" solreflimit="0.5 1"', "rope")}{spatial("top", "tip")}</tendon>
        <actuator><motor joint="shoulder"/><position name="motor" tendon="rope" kp="1" gear="2"/></actuator>
        <sensor>{ARM_SENSORS}</sensor>""",
        shoulder='range="-0.2 0.2" solreflimit="0.3 1"',
    ),
    "ball": brick('<sensor><ballquat joint="root"/><ballangvel joint="root"/></sensor>', joint='type="ball"'),
    "thruster": brick(
        f"""<actuator><motor site="corner" gear="0 0 3 0 0 0"/></actuator>
        <sensor>{_each('site="corner"', "accelerometer velocimeter gyro")}</sensor>"""
    ),
}


@pytest.mark.parametrize("name", SENSING)
def test_sensors_read_as_in_mujoco(tmp_path, name):
    twins = Twins(written(tmp_path, SENSING[name]), dt=DT)
    twins.control(0.5)
    twins.run(0.24)
    assert twins.warnings == []
    for sensor, (ours, theirs) in twins.sensors().items():
        assert np.linalg.norm(theirs) > 0, sensor
        assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs), (sensor, ours, theirs)


def test_touch_and_range_sensors_read_the_weight_and_the_height(tmp_path):
    text = """<worldbody><geom type="plane" size="1 1 1"/>
      <body name="table" pos="0 0 0.1"><freejoint/><geom type="box" size="0.2 0.2 0.1" mass="4"/>
        <site name="sole" type="box" size="0.3 0.3 0.02" pos="0 0 -0.1"/><site name="nowhere" size="0.01"/>
        <site name="down" zaxis="0.6 0 -0.8"/><site name="up" pos="0.15 0 0"/></body>
      <body name="cup" pos="0 0 0.25"><freejoint/><geom size="0.05" mass="1"/><site name="skin" size="0.06"/></body>
      </worldbody><sensor><touch site="sole"/><touch site="nowhere"/><touch site="skin"/>
      <rangefinder site="down"/><rangefinder site="up"/></sensor>"""
    twins = Twins(written(tmp_path, text))
    twins.run(0.5)
    np.testing.assert_allclose(twins.bind("SENSOR_DATA").read()[0], [5 * 9.81, 0, 9.81, 0.125, -1], 0.01)
    np.testing.assert_allclose(twins.data.sensordata, [5 * 9.81, 0, 9.81, 0.125, -1], 0.01)


@pytest.mark.parametrize("apart", [0.0, 0.005])
@pytest.mark.parametrize(("control", "holds"), [(0.4, False), (0.6, True)])
def test_adhesion_holds_what_weighs_less_than_its_force(tmp_path, control, holds, apart):
    text = f"""<worldbody><body name="pad" pos="0 0 1"><joint type="slide" axis="1 0 0"/>
        <geom type="box" size="0.1 0.1 0.02" gap="0.01"/></body>
      <body name="load" pos="0 0 {0.93 - apart}"><freejoint/><geom size="0.05" mass="1"/></body></worldbody>
      <actuator><adhesion body="pad" ctrlrange="0 1" gain="19.62"/></actuator>"""
    twins = Twins(written(tmp_path, text))
    twins.control(control)
    twins.run(0.5)
    height = twins.bind("RIGID_BODY_POSE", "/load").read()[0, 2]
    assert (abs(height - 0.93) < 1e-3) == (abs(twins.data.qpos[3] - 0.93) < 1e-3) == holds


@pytest.mark.parametrize("kind", ['joint joint1="elbow" joint2="shoulder"', 'weld body1="lower" body2="upper"'])
def test_an_equality_is_switched_on_and_off(tmp_path, kind):
    twins = Twins(written(tmp_path, arm(f'<equality><{kind} name="clutch" active="false"/></equality>')), dt=DT)
    active = twins.bind("EQUALITY_ACTIVE")
    assert active.equality_names == ["clutch"]
    assert not active.read().any()
    for is_on in (False, True, False):
        twins.data.eq_active[:] = is_on
        active.write(np.full((1, 1), is_on))
        twins.run(0.1)
        assert twins.position_error() < 2e-3


def test_a_keyframe_sets_positions_speeds_activations_controls_and_mocap_bodies(tmp_path):
    others = """<body name="box" pos="1 0 0"><freejoint/><geom size="0.1"/></body>
      <body name="top" pos="2 0 0"><joint type="ball"/><geom size="0.1" pos="0.1 0 0"/></body>
      <body name="marker" mocap="true"><geom size="0.1"/></body>"""
    after = """<actuator><position joint="shoulder" kp="9"/>
      <intvelocity joint="elbow" kp="3" actrange="-1 1"/></actuator>
      <keyframe><key name="rest"/>
        <key name="bent" qpos="1 2 3 0.5 0.5 0.5 0.5 0.8 0 0.6 0 0.3 -0.4" ctrl="0.2 0.5" act="0.3"
        qvel="1 0 2 1 2 3 1 -2 1 2 -1" mpos="0 1 1" mquat="0 1 0 0"/></keyframe>"""
    twins = Twins(written(tmp_path, arm(after, world=others)), dt=DT)
    assert twins.physx.keyframe_names == ["rest", "bent"]
    for key in ("bent", "rest"):
        twins.start_at(key)
        np.testing.assert_allclose(twins.bind("ACTUATOR_CONTROL").read()[0], twins.data.ctrl)
        twins.run(0.3)
        assert twins.position_error() < 1e-3
        assert twins.rotation_error() < 0.01
        np.testing.assert_allclose(twins.bind("RIGID_BODY_POSE", "/marker").read()[0, :3], twins.data.mocap_pos[0])


def test_a_servo_keeps_its_force_range_beside_an_idle_motor(tmp_path):
    actuators = '<position joint="shoulder" kp="1000" forcerange="-1 1"/><motor joint="shoulder" ctrlrange="-50 50"/>'
    text = f"""<worldbody><body name="wheel"><joint name="shoulder"/>
      <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body></worldbody><actuator>{actuators}</actuator>"""
    twins = Twins(written(tmp_path, text))
    twins.control([3, 0])
    twins.run(1.0)
    assert twins.bind("ARTICULATION_DOF_VELOCITY", "/**").read()[0, 0] == pytest.approx(1.0, rel=1e-3)
    np.testing.assert_allclose(twins.bind("ACTUATOR_FORCE").read()[0], [1, 0])


def test_a_weld_to_a_mocap_body_cannot_pull_a_gripper_through_a_table(tmp_path):
    text = """<worldbody><geom type="box" size="0.5 0.5 0.02" pos="0 0 -0.02"/>
      <body name="target" mocap="true" pos="0 0 0.02"/>
      <body name="gripper" pos="0 0 0.02"><freejoint/>
        <geom type="box" size="0.02 0.02 0.02" mass="1"/></body></worldbody>
      <equality><weld body1="target" body2="gripper" solref="0.02 1"/></equality>"""
    twins = Twins(written(tmp_path, text), dt=0.002)
    target, gripper = (twins.bind("RIGID_BODY_POSE", f"/{name}") for name in ("target", "gripper"))
    for _ in range(20):
        target.write(gripper.read() - [0, 0, 0.05, 0, 0, 0, 0])
        twins.physx.step_n_sync(20, twins.dt)
        assert gripper.read()[0, 2] > 0.018


def test_a_mocap_body_that_turns_by_a_jump_does_not_fling_what_is_welded_to_it(tmp_path):
    text = """<worldbody><body name="target" mocap="true"/>
      <body name="gripper" pos="1 0 0"><freejoint/><geom size="0.05"/></body></worldbody>
      <equality><weld body1="target" body2="gripper" solref="0.05 1"/></equality>"""
    twins = Twins(written(tmp_path, text))
    twins.run(0.01)
    twins.data.mocap_quat[0] = np.cos(0.2), 0, 0, np.sin(0.2)
    twins.bind("RIGID_BODY_POSE", "/target").write([[0, 0, 0, *np.roll(twins.data.mocap_quat[0], -1)]])
    for _ in range(5):
        twins.run(0.02)
        assert twins.position_error() < 0.01


def test_a_planar_loop_is_steady_without_the_weights_of_mujocos_compiler(tmp_path):
    """As in makers' USD. The plane is tilted, so that the row across it is rounding and not zero."""
    rod = '<joint axis="0 1 0" damping="0.01"/><geom type="capsule" size="0.005" fromto="0 0 0 {}" contype="0"/>'
    text = f"""<worldbody><body name="frame" euler="0.3 0.2 0.1">
      <body name="crank">{rod.format("0 0 -0.1")}
        <body name="coupler" pos="0 0 -0.1">{rod.format("0.1 0 0")}</body></body>
      <body name="rocker" pos="0.1 0 0">{rod.format("0 0 -0.1")}</body></body></worldbody>
      <equality><connect body1="coupler" body2="rocker" anchor="0.1 0 0" solref="0.005 1"/></equality>"""
    twins = Twins(path := written(tmp_path, text))
    stage = import_mjcf(path)
    assert sum(prim.RemoveProperty("ovphysx:equality:inverseWeights") for prim in stage.Traverse())
    twins.physx.reset()
    twins.physx.add_usd(stage)
    twins.run(0.5)
    assert twins.position_error() < 1e-3


@pytest.mark.parametrize("own", ["", '<motor joint="elbow" gear="0.1"/>'])
def test_a_joints_force_range_bounds_the_motors_of_fixed_tendons(tmp_path, own):
    after = f'<tendon>{fixed()}</tendon><actuator><motor tendon="cord" gear="3"/>{own}</actuator>'
    twins = Twins(written(tmp_path, arm(after, elbow='actuatorfrcrange="-0.4 0.9"')), dt=DT)
    twins.control(0.7)
    twins.run(0.5)
    assert twins.warnings == []
    assert twins.position_error() < 2e-3


@pytest.mark.parametrize("actuator", ['position tendon="cord"', 'motor site="tip"'])
def test_a_joints_force_range_that_cannot_bound_an_actuator_gets_a_warning(tmp_path, actuator):
    after = f"<tendon>{fixed()}</tendon><actuator><{actuator}/></actuator>"
    (warning,) = Twins(written(tmp_path, arm(after, elbow='actuatorfrcrange="-1 1"'))).warnings
    assert "elbow: its actuatorfrcrange bounds only its own actuators" in warning
