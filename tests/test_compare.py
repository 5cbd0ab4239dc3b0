"""`ovphysx compare`"""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from pxr import Gf, UsdGeom

from ovphysx.cli import main
from ovphysx.umbrella import get_physics_interface
from tests.scenes import ENV, G, Scene, sphere

PLUGIN = """
from ovphysx.umbrella import Simulation, SimulationFns

def still():
    return Simulation(SimulationFns(initialize=lambda stage: True, simulate=lambda dt, time: None))

def broken():
    return Simulation(SimulationFns(initialize=lambda stage: True, simulate=lambda dt, time: 1 / 0))

def refusing():
    return Simulation(SimulationFns(initialize=lambda stage: False, simulate=lambda dt, time: None))

def empty():
    return Simulation()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Holds scenes, and another package's engines."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "compared_engines.py").write_text(PLUGIN)
    (package := tmp_path / "compared_engines-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: compared_engines\nVersion: 1\n")
    points = "".join(f"{name} = compared_engines:{name}\n" for name in ("still", "broken", "refusing", "empty"))
    (package / "entry_points.txt").write_text(f"[ovphysx.engines]\n{points}")
    monkeypatch.syspath_prepend(tmp_path)

    scene = Scene(ground=False)
    scene.stage.Export("nothing.usda")
    scene.body("post", sphere(0.1), (5, 0, 0), kinematic=True)
    top = scene.body("top", sphere(0.1), (2, 0, 0), spin=(0, 0, 1), attributes={"physxRigidBody:disableGravity": True})
    UsdGeom.Xformable(top).AddScaleOp().Set(Gf.Vec3f(-2, 2, 2))
    scene.body("ball", sphere(0.1))
    scene.stage.Export("fall.usda")
    UsdGeom.SetStageMetersPerUnit(scene.stage, 0.01)
    scene.stage.Export("small.usda")
    return tmp_path


def compare(capsys, *arguments, scene="fall.usda"):
    assert main(["compare", scene, "--steps", "50", "--dt", "0.01", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_fall_parts_by_the_error_of_mujocos_first_order_steps(capsys):
    engines = get_physics_interface().get_simulation_ids()
    result = compare(capsys)
    ball, *others = result["bodies"]
    assert ball["path"] == f"{ENV}/ball"
    assert ball["final_distance"] == ball["greatest_distance"] == pytest.approx(G * 0.01 * 0.5 / 2, rel=1e-3)
    assert result["parts_at"] == ball["parts_at"] == pytest.approx(0.21)
    assert [body["parts_at"] for body in others] == [None, None]
    speeds = [(engine["name"], engine["includes_write_back"]) for engine in result["engines"]]
    assert speeds == [("ovphysx", False), ("mujoco", False)]
    assert get_physics_interface().get_simulation_ids() == engines


@pytest.mark.parametrize("engine", ["ovphysx", "mujoco"])
def test_each_engine_starts_from_the_stage_as_authored(capsys, engine):
    result = compare(capsys, "--engines", engine, engine)
    assert {(body["greatest_distance"], body["greatest_angle"]) for body in result["bodies"]} == {(0, 0)}


@pytest.mark.parametrize(("scene", "unit"), [("fall.usda", 1), ("small.usda", 0.01)])
def test_another_packages_engine_is_compared_in_metres_and_degrees(capsys, scene, unit):
    result = compare(capsys, "--engines", "ovphysx", "still", scene=scene)
    bodies = {body["path"].removeprefix(f"{ENV}/"): body for body in result["bodies"]}
    assert bodies["ball"]["final_distance"] == pytest.approx(unit * G / 8, rel=1e-4)
    assert (bodies["top"]["final_angle"], bodies["top"]["parts_at"]) == pytest.approx((28.648, 0.09), rel=1e-3)
    assert result["engines"][1]["includes_write_back"]


def test_point_instances_are_followed(capsys):
    scene = Scene(ground=False)
    instancer = UsdGeom.PointInstancer.Define(scene.stage, f"{ENV}/balls")
    instancer.CreatePrototypesRel().AddTarget(scene.body("balls/ball", sphere(0.1)).GetPath())
    instancer.CreateProtoIndicesAttr([0, 0])
    instancer.CreatePositionsAttr([(0, 0, 0), (1, 0, 0)])
    scene.stage.Export("instances.usda")
    result = compare(capsys, "--engines", "mujoco", "still", scene="instances.usda")
    assert [body["final_distance"] for body in result["bodies"]] == pytest.approx(2 * [G * 0.5 * 0.51 / 2], rel=1e-5)


@pytest.mark.parametrize("steps", ["1", "700"])
def test_the_table_and_the_plot_show_each_body(capsys, folder, steps):
    assert main(["compare", "fall.usda", "--steps", steps, "--plot", "gap.svg"]) == 0
    out, errors = capsys.readouterr()
    assert all(word in out for word in ("ovphysx", "mujoco", "ball", "post", "never", "write-back"))
    assert errors == ""
    plot = ElementTree.parse(folder / "gap.svg").getroot()
    assert {f"{ENV}/ball", "Distance (m)", "Time (s)"} <= set(plot.itertext())
    lines = [path for path in plot.iterfind(".//{*}path") if re.search("stroke: #(?!777b82)", path.get("style", ""))]
    assert len(lines) == 3 * 3  # two panels and the legend


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("absent.usda", 1, "no such file"),
        ("nothing.usda", 1, "no rigid bodies"),
        ("fall.usda --engines ovphysx absent", 1, "there is no engine 'absent'"),
        ("fall.usda --engines broken ovphysx", 1, "'broken' failed: ZeroDivisionError"),
        ("fall.usda --engines refusing ovphysx", 1, "could not load"),
        ("fall.usda --engines empty ovphysx", 1, "lacks `initialize` or `simulate`"),
        ("fall.usda --engines ovphysx", 2, "--engines"),
        ("fall.usda --steps 0", 2, "--steps"),
        ("fall.usda --dt -1", 2, "positive"),
        ("fall.usda --tolerance nan", 2, "positive and finite"),
        ("fall.usda --plot gap.png", 1, ".svg"),
    ],
)
def test_bad_input_is_one_line(capsys, arguments, status, words):
    assert main(["compare", *arguments.split()]) == status
    out, errors = capsys.readouterr()
    assert (out, errors.count("\n")) == ("", 1)
    assert words in errors


def test_the_command_line_does_not_import_mujoco():
    program = "import sys, ovphysx.cli; sys.exit('mujoco' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_solvers_are_compared_as_engines_are(capsys):
    scene = Scene(restitution=0.9)
    scene.body("ball", sphere(0.1), (0, 0, 0.3))
    scene.stage.Export("bounce.usda")
    document = compare(capsys, "--solvers", "soft_step", "xpbd", scene="bounce.usda")
    assert [engine["name"] for engine in document["engines"]] == ["ovphysx:soft_step", "ovphysx:xpbd"]
    assert document["parts_at"] == pytest.approx((0.4 / G) ** 0.5, abs=0.03)  # by default XPBD has no restitution
    same = compare(capsys, "--engines", "ovphysx", "ovphysx:xpbd", "--solver", "xpbd", scene="bounce.usda")
    assert same["bodies"][0]["greatest_distance"] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--solvers xpbd pgs", "no solver 'pgs'"),
        ("--engines ovphysx:pgs still", "no solver 'pgs'"),
        ("--solvers xpbd padmm --engines still still", "neither --engines nor --solver"),
        ("--solver xpbd --engines still still", "which is not compared"),
    ],
)
def test_a_solver_that_cannot_be_compared_is_an_error(capsys, arguments, cause):
    assert main(["compare", "fall.usda", *arguments.split()]) != 0
    assert cause in capsys.readouterr().err
