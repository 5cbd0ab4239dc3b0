"""`ovphysx bench --against mujoco` gives both engines the same work, on files as their makers ship them."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from ovphysx.cli import main
from tests.files import TETRAHEDRON

pytest.importorskip("mujoco")

from ovphysx.cli.against.timing import Mujoco, Ours, Rules, race
from ovphysx.cli.against.workload import load_workload

FLOOR = '<geom type="plane" size="0 0 1"/>'
LIMB = '<geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/>'
SERVOS = '<position joint="elbow" kp="30" kv="1"/><position joint="shoulder" kp="20" kv="1" gear="2"/>'
INERTIAL = '<inertial><origin xyz="0.1 0 0"/><mass value="1"/><inertia ixx="0.01" iyy="0.01" izz="0.01"/></inertial>'
LIMIT = '<axis xyz="0 1 0"/><limit lower="-1" upper="1" effort="20" velocity="0.1"/>'
URDF = f"""<robot name="crane">
  <link name="base">{INERTIAL}<collision><geometry><box size="1 1 0.2"/></geometry></collision>
    <visual><geometry><mesh filename="package://elsewhere/missing.dae"/></geometry></visual></link>
  <link name="boom">{INERTIAL}<collision><origin xyz="0.1 0 0" rpy="0 0 1"/>
    <geometry><mesh filename="package://crane/rock.obj" scale="0.1 0.1 0.1"/></geometry></collision></link>
  <link name="jib">{INERTIAL}</link>
  <link name="hook"><inertial><mass value="0.1"/><inertia ixx="1e-4" iyy="1e-4" izz="-1e-4"/></inertial></link>
  <joint name="lift-1" type="revolute"><parent link="base"/><child link="boom"/><origin xyz="0 0 0.5"/>{LIMIT}</joint>
  <joint name="follow" type="revolute"><parent link="boom"/><child link="jib"/><origin xyz="0.2 0 0"/>{LIMIT}
    <mimic joint="lift-1" multiplier="-1"/></joint>
  <joint name="spin" type="continuous"><parent link="jib"/><child link="hook"/><axis xyz="0 0 1"/></joint>
</robot>"""


def arm(actuators=SERVOS, more="", world=""):
    return f"""<mujoco><compiler angle="radian"/><option timestep="0.005"/><worldbody>{world}
      <body pos="0 0 1"><joint name="shoulder" axis="0 1 0" range="-1 1"/>{LIMB}
        <body pos="0.3 0 0"><joint name="elbow" axis="0 1 0"/>{LIMB}</body></body>
    </worldbody><actuator>{actuators}</actuator>{more}</mujoco>"""


def saved(text, name="robot.xml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bench(capfd):
    def call(*arguments):
        brief = "--envs", "3", "--steps", "80", "--rounds", "1", "--threads", "1"
        return main(["bench", "--against", "mujoco", *brief, *arguments]), *capfd.readouterr()

    return call


@pytest.fixture
def alike(bench):
    def call(*arguments):
        status, out, _ = bench(*arguments, "--json")
        document = json.loads(out)
        (result,) = document["results"]
        ours, theirs = result["engines"]
        assert (status, result["objections"]) == (0, [])
        assert result["ratio"] == pytest.approx(ours["world_steps_per_second"] / theirs["world_steps_per_second"])
        return document | ours

    return call


def positions_after_a_control_step(workload):
    home = np.tile(workload.qpos[workload.driven_addresses], (2, 1))
    with Ours(workload, 2, 1, "cpu") as ours:
        for engine in (ours, Mujoco(workload, 2, 1)):
            engine.reset()
            yield engine.control(home), engine.heights()


def test_it_prints_both_rates_and_their_ratio_for_each_number_of_worlds(bench, tmp_path):
    status, out, err = bench(saved(arm()), "--envs", "1,4")
    assert (status, err) == (0, "")
    rows = [line.split()[:2] for line in out.splitlines() if line.split()[1:2] in (["1"], ["4"])]
    assert rows == [["ovphysx", "1"], ["MuJoCo", "1"], ["ovphysx", "4"], ["MuJoCo", "4"]]
    assert all(float(line.rpartition(": ")[2]) > 0 for line in out.splitlines()[-2:])
    assert [path.name for path in tmp_path.iterdir()] == ["robot.xml"]


def test_the_settings_are_the_files_unless_they_are_given(alike):
    document = alike(saved(arm()))
    assert (document["dt"], document["device"], document["changes"], document["height"]) == (0.005, "cpu", [], None)
    document = alike("robot.xml", "--dt", "0.001", "--steps", "5", "--wander", "0.01")
    assert (document["dt"], document["steps"], document["wander"]) == (0.001, 8, 0.01)


@pytest.mark.parametrize(
    ("actuators", "more", "driven"),
    [
        ('<motor joint="shoulder" gear="10" ctrlrange="-1 1"/>', "", 1),
        ('<velocity name="v" joint="shoulder" kv="1"/>', '<sensor><actuatorfrc actuator="v"/></sensor>', 1),
        ("", "", 2),
        ("", '<default><general ctrlrange="0 0.01" gear="9" dyntype="filter" dynprm="5"/></default>', 2),
    ],
)
def test_a_joint_without_a_position_servo_gets_one(alike, actuators, more, driven):
    document = alike(saved(arm(actuators, more)))
    assert document["driven_joints"] == driven
    assert document["changes"] == [f"a position servo is added to {driven} joint{'s' * (driven > 1)}"]


def test_an_actuator_on_a_tendon_is_left_out_of_both(alike):
    tendon = '<tendon><fixed name="cord"><joint joint="elbow" coef="1"/></fixed></tendon>'
    assert "left out (1)" in alike(saved(arm(SERVOS + '<position tendon="cord" kp="500"/>', tendon)))["changes"][0]


@pytest.mark.parametrize(
    ("more", "home"),
    [
        ("", (0, 0)),
        ('<custom><numeric name="home" data="0.7 -0.2"/></custom>', (0.7, -0.2)),
        ('<keyframe><key qpos="0.1 0.2"/><key name="home" qpos="0.3 0.4" ctrl="1 1"/></keyframe>', (0.4, 0.3)),
        ('<keyframe><key qpos="5 0.2"/><key qpos="0.3 0.4"/></keyframe>', (0.2, 1)),
    ],
)
def test_both_start_from_the_home_pose(more, home):
    for positions, _ in positions_after_a_control_step(load_workload(saved(arm(more=more)), dt=1e-4)):
        np.testing.assert_allclose(positions, [home] * 2, atol=1e-3)


def test_several_robots_without_names_and_a_free_body_take_their_keyframe():
    one = f'<body pos="0 1 1"><joint axis="0 1 0"/>{LIMB}</body>'
    other = f'<body pos="0 2 1"><joint type="ball"/>{LIMB}<body><joint type="slide"/>{LIMB}</body></body>'
    ball = '<body><freejoint/><geom size="0.1"/></body>'
    key = '<keyframe><key qpos="0.5  0.8 0 0.6 0  0.25  0 0 3 1 0 0 0"/></keyframe>'
    model = f"<mujoco><worldbody>{FLOOR}{one}{other}{ball}</worldbody>{key}</mujoco>"
    workload = load_workload(saved(model), dt=1e-4)
    assert workload.home["joint_1:1"] == pytest.approx(2 * np.arcsin(0.6))
    for positions, heights in positions_after_a_control_step(workload):
        np.testing.assert_allclose(positions, [(0.5, 0.25)] * 2, atol=1e-3)
        np.testing.assert_allclose(heights, 3, atol=1e-3)


@pytest.mark.parametrize("floor", ["", FLOOR])
def test_a_free_body_gets_a_floor_only_if_it_has_none(alike, floor):
    box = f'<body pos="0 0 {0.1 if floor else -7}"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>'
    document = alike(saved(f"<mujoco><worldbody>{floor}{box}</worldbody></mujoco>"))
    assert (len(document["changes"]), document["miss"]) == (not floor, None)
    assert document["height"] == pytest.approx(0.1, abs=1e-3)


@pytest.mark.parametrize("base", [(), ("--fixed-base",)])
def test_a_urdf_with_packages_a_mimic_and_an_impossible_inertia(alike, base):
    pytest.importorskip("yourdfpy")
    saved(TETRAHEDRON, "crane/rock.obj")
    document = alike(saved(URDF, "crane/crane.urdf"), *base)
    assert document["driven_joints"] == 2
    assert document["height"] == (None if base else pytest.approx(0.1, abs=1e-3))
    model = load_workload("crane/crane.urdf", bool(base)).model
    assert (model.neq, model.nmesh, model.nv) == (1, 1, 3 if base else 9)


def test_it_says_when_the_two_do_not_move_alike(bench):
    weak = '<default><joint frictionloss="50" solimpfriction="0.01 0.01"/></default>'  # which only MuJoCo lets slip
    status, out, err = bench(saved(arm(more=weak)))
    assert status == 0
    assert "none, because the two do not move alike: the mean miss" in out.splitlines()[-1]
    assert "warning: no ratio for 3 worlds" in err
    assert json.loads(bench("robot.xml", "--json")[1])["results"][0]["ratio"] is None


def test_there_is_no_ratio_if_mujoco_diverges(bench, tmp_path):
    _, out, _ = bench(saved(arm('<position joint="elbow" kp="1e9"/>')))
    assert "because MuJoCo warned of mjWARN_BAD" in out.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["robot.xml"]  # and no log


def test_engines_take_turns_with_the_same_targets_within_the_limits():
    log = []

    class Recorder:
        def __init__(self, name):
            self.name = name

        def control(self, targets):
            log.append((self.name, targets))
            return targets

        def reset(self):
            log.append((self.name, None))

        heights, trouble = staticmethod(lambda: np.zeros(0)), staticmethod(str)

    race([Recorder("a"), Recorder("b")], load_workload(saved(arm())), 50, Rules(20, 2, 1.0))
    assert [name for name, targets in log if targets is None] == list("ababab")
    first, second = (np.array([each for name, each in log if name == own and each is not None]) for own in "ab")
    np.testing.assert_array_equal(first, second)
    assert np.abs(first[..., 1]).max() == 1 < np.abs(first[..., 0]).max()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((), 2, "needs an MJCF or URDF file"),
        (("scene.usda",), 1, "both engines read"),
        (("missing.xml",), 1, "missing.xml"),
        (("still.xml",), 1, "nothing to time"),
        (("broken.xml",), 1, "MuJoCo cannot compile it"),
        (("home.xml",), 1, "a joint position for each actuator"),
        (("robot.xml", "--fixed-base"), 1, "only a URDF's base"),
        (("robot.xml", "--against", "bullet"), 2, "--against"),
        (("robot.xml", "--plot", "rates.svg"), 2, "--plot"),
        (("--robot",), 2, "--robot"),
        (("robot.xml", "--wander", "nan"), 2, "--wander"),
        (("robot.xml", "--threads", "0"), 2, "--threads"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(bench, arguments, status, cause):
    saved(arm())
    saved(f"<mujoco><worldbody>{FLOOR}</worldbody></mujoco>", "still.xml")
    saved(arm('<motor joint="knee"/>'), "broken.xml")
    saved(arm(more='<custom><numeric name="home" data="1 2 3"/></custom>'), "home.xml")
    found, out, err = bench(*arguments)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert cause in err


@pytest.mark.parametrize("option", ["--rounds", "--wander"])
def test_an_option_of_the_comparison_is_refused_without_it(capfd, option):
    assert main(["bench", option, "1"]) == 2
    assert "needs --against" in capfd.readouterr().err


def test_it_names_the_extra_if_mujoco_is_missing_or_old(bench, monkeypatch):
    monkeypatch.setattr(sys.modules["mujoco"], "__version__", "3.3.0")
    assert "needs the extra `mujoco` (MuJoCo 3.3.0 is too old)" in bench(saved(arm()))[2]
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert "bench --against mujoco needs the extra `mujoco`" in bench("robot.xml")[2]
