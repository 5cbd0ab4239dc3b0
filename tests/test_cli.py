"""The `ovphysx` command, as a shell user meets it."""

import json
import math
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from pxr import Usd, UsdGeom

from ovphysx import PhysX, PhysXError
from ovphysx.cli import main, output
from ovphysx.cli.batch import ROBOT_SCENE, Batch
from ovphysx.cli.commands import doctor, view
from ovphysx.cli.inspection import contacts
from ovphysx.usd import describe
from ovphysx.usd.importing import import_mjcf
from ovphysx.usd.visuals import Visuals
from tests.mechanisms.bench import BENCH
from tests.scenes import ENV, G, Scene, author, box, sphere
from tests.showcase import field_of_instances
from tests.usd.authoring import text
from tests.usd.jointing import ROOT, joint, link, state


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    def call(*arguments):
        return main(arguments), *capfd.readouterr()

    return call


@pytest.fixture
def cli_json(cli):
    def call(*arguments):
        status, out, _ = cli(*arguments, "--json")
        assert status == 0
        return json.loads(out)

    return call


def saved(scene, name="scene.usda"):
    scene.stage.Export(name)
    return name


def falling_ball():
    scene = Scene()
    scene.body("ball", sphere(0.1), (1, 2, 3))
    return scene


def with_a_joint():
    scene = falling_ball()
    scene.stage.DefinePrim("/World/hinge", "PhysicsRevoluteJoint")
    return scene


def test_run_reports_where_bodies_ended(cli):
    status, out, err = cli("run", saved(falling_ball()))
    assert (status, err) == (0, "")
    assert f"{ENV}/ball 1.000 2.000 0.100 0.000" in " ".join(out.split())


def test_run_takes_the_given_steps_in_the_given_worlds(cli_json):
    result = cli_json("run", saved(falling_ball()), "--steps", "25", "--dt", "0.02", "--envs", "7", "--device", "cpu")
    assert [result[key] for key in ("steps", "dt", "envs", "device", "flagged_worlds")] == [25, 0.02, 7, "cpu", 0]
    (ball,) = result["bodies"]
    assert ball["linear_velocity"] == pytest.approx([0, 0, -G * 0.5], abs=1e-4)
    assert ball["position"] == pytest.approx([1, 2, 3 - G * 0.5**2 / 2], abs=0.01)


def test_the_step_size_is_the_scenes_own_or_else_a_sixtieth(cli_json):
    scene = falling_ball()
    assert cli_json("run", saved(scene), "--steps", "0")["dt"] == 1 / 60
    author(scene.physics, {"physxScene:timeStepsPerSecond": 200})
    result = cli_json("run", saved(scene))
    assert (result["dt"], result["steps"]) == (1 / 200, 1000)


def test_copies_leave_world_0_as_it_is_whatever_its_prims_are_called(cli_json):
    scene = falling_ball()
    scene.body("/copies/world_1", box(0.1), (1, 2.05, 4))
    alone, copied = (cli_json("run", saved(scene), "--envs", envs)["bodies"] for envs in ("1", "5"))
    assert alone == copied


def test_a_scene_without_bodies_runs_and_records(cli_json):
    assert cli_json("run", saved(Scene(ground=False)), "--envs", "3", "--out", "out.usda")["bodies"] == []
    assert os.path.getsize("out.usda")


def test_warnings_are_lines_on_stderr_and_leave_the_json_alone(cli):
    status, out, err = cli("run", saved(with_a_joint()), "--steps", "1", "--json")
    (warning,) = json.loads(out)["warnings"]
    assert warning.startswith("/World/hinge: ")
    assert (status, err) == (0, f"warning: {warning}\n")


def test_a_terminal_gets_a_progress_bar_on_stderr(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    _, out, err = cli("run", saved(falling_ball()), "--envs", "2", "--json")
    assert "Stepping 2 worlds" in err
    assert json.loads(out)["envs"] == 2


def test_inspect_counts_what_the_scene_holds(cli, cli_json):
    scene = with_a_joint()
    scene.body("table", box(1), kinematic=True)
    scene.collider("table/leg", box(0.1))
    summary = cli_json("inspect", saved(scene))
    assert [summary[key] for key in ("bodies", "colliders", "joints", "articulations")] == [2, 4, 1, 0]
    assert summary["shapes"] == {"plane": 1, "sphere": 1, "box": 2}
    assert [(body["kinematic"], body["colliders"]) for body in summary["rigid_bodies"]] == [(False, 1), (True, 2)]
    assert summary["warnings"][0] in cli("inspect", "scene.usda")[1]


def test_inspect_names_the_parts_of_a_mechanism(cli):
    pytest.importorskip("mujoco")
    out = cli("inspect", str(BENCH))[1]
    assert "/bench has 2 equalities: belt, latch" in out
    assert "/bench has 1 keyframe: raised" in out


def test_the_search_for_touching_pairs_steps_no_mechanism_without_its_articulations(monkeypatch):
    pytest.importorskip("mujoco")
    models = []
    touching = contacts._touching
    monkeypatch.setattr(contacts, "_touching", lambda model: models.append(model) or touching(model))
    contacts.touching_pairs(describe(import_mjcf(BENCH)))
    assert [len(model.mechanisms) for model in models] == [0]


def test_inspect_shows_the_tree_of_links(cli, cli_json):
    (tree,) = cli_json("inspect", str(ROBOT_SCENE))["articulation_trees"]
    assert (tree["path"], tree["fixed_base"], tree["dof_count"]) == ("/World/robot", False, 8)
    assert [link["parent"] for link in tree["links"]] == [None, 0, 1, 0, 3, 0, 5, 0, 7]
    (knee,) = tree["links"][2]["dofs"]
    assert (knee["index"], knee["name"], knee["kind"], knee["max_force"]) == (1, "knee", "hinge", 20)
    out = cli("inspect", str(ROBOT_SCENE))[1]
    assert "\n      shin <- knee (DOF 1: hinge, -2.44 to -0.175, driven)\n" in out
    assert "warning" not in out


def test_a_recording_keeps_nested_links_where_they_were_simulated(cli_json, tmp_path):
    hinges = (
        joint("Revolute", "shoulder", None, "/arm", at0=(0, 0, 2), at1=(-1, 0, 0), axis="Y"),
        joint("Revolute", "elbow", "/arm", "/arm/hand", state("angular", 30), at1=(-1, 0, 0), axis="Y"),
    )
    (tmp_path / "arm.usda").write_text(text(link("arm", (1, 0, 2), link("hand", (1, 0, 0)), *hinges, schemas=ROOT)))
    bodies = cli_json("run", "arm.usda", "--steps", "20", "--envs", "2", "--out", "out.usda")["bodies"]
    assert math.dist(bodies[0]["position"], (0, 0, 2)) == pytest.approx(1, abs=1e-4)
    assert math.dist(*(body["position"] for body in bodies)) == pytest.approx(1, abs=1e-4)
    stage = Usd.Stage.Open("out.usda")
    for body in bodies:
        matrix = UsdGeom.Xformable(stage.GetPrimAtPath(body["path"])).ComputeLocalToWorldTransform(
            stage.GetEndTimeCode()
        )
        assert list(matrix.ExtractTranslation()) == pytest.approx(body["position"], abs=1e-5)


def test_the_built_in_robot_stands_and_can_be_measured(cli_json):
    assert 0.3 < cli_json("run", str(ROBOT_SCENE), "--steps", "120")["bodies"][0]["position"][2] < 0.36
    document = cli_json("bench", "--robot", "--envs", "4", "--steps", "3")
    assert (document["scene"], document["bodies_per_world"]) == ("quadruped", 9)
    assert document["results"][0]["flagged_worlds"] == 0


def test_run_and_inspect_list_point_instances_as_bodies(cli, cli_json):
    name, paths = saved(field_of_instances(25)), [f"{ENV}/field[{index}]" for index in range(25)]
    bodies = cli_json("run", name, "--envs", "3", "--steps", "30")["bodies"]
    assert [body["path"] for body in bodies] == paths
    assert [body["position"][2] for body in bodies] == pytest.approx([0.05] * 25, abs=1e-3)
    assert [body["path"] for body in cli_json("inspect", name)["rigid_bodies"]] == paths
    table = cli("inspect", name)[1]
    assert paths[19] in table
    assert "5 more" in table


def test_names_are_never_read_as_markup(cli):
    name = saved(falling_ball(), "[bold]a:smile:.usda")
    assert name in cli("inspect", name)[1]
    assert "[red]b.usda" in cli("run", name, "--steps", "1", "--out", "[red]b.usda")[1]
    assert "[/red].usda" in cli("run", "[/red].usda")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run"], "SCENE"),
        (["fly"], "fly"),
        (["run", "scene.usda", "--fast"], "--fast"),
        (["run", "missing " * 20 + ".usda"], "missing " * 20 + ".usda: no such file"),
        (["run", "two\nlines.usda"], "no such file"),
        (["run", "."], "directory"),
        (["run", "broken.usda"], "broken.usda"),
        (["inspect", "broken.usda", "--json"], "broken.usda"),
        (["run", "scene.usda", "--steps", "-1"], "--steps"),
        (["run", "scene.usda", "--steps", "many"], "--steps"),
        (["run", "scene.usda", "--envs", "0"], "--envs"),
        *((["run", "scene.usda", "--dt", dt], "--dt") for dt in ("0", "-1", "nan", "inf", "1e-30")),
        (["run", "scene.usda", "--device", "tpu"], "tpu"),
        (["run", "scene.usda", "--device", "cuda:99"], "GPU"),
        (["run", "scene.usda", "--out", "out.mp4"], "out.mp4"),
        (["run", "scene.usda", "--out", "nowhere/out.usda"], "nowhere/out.usda"),
        (["run", "scene.usda", "--out", "./scene.usda"], "overwrite"),
        (["demo", "--device", "tpu"], "tpu"),
        (["bench", "--envs", "1,x"], "--envs"),
        (["bench", "--envs", "0"], "--envs"),
        (["bench", "--steps", "0"], "--steps"),
        (["bench", "scene.usda", "--robot"], "--robot"),
    ],
)
def test_bad_input_is_one_line_on_stderr_before_any_step(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.delattr(Batch, "advance")
    saved(with_a_joint())
    (tmp_path / "broken.usda").write_text("#usda 1.0\ndef Cube {")
    status, out, err = cli(*arguments)
    assert status != 0
    assert out == ""
    (line,) = err.splitlines()
    assert line.startswith("error: ")
    assert cause in line


def test_an_interrupted_run_keeps_the_older_recording(cli, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Batch, "advance", interrupt)
    (tmp_path / "out.usda").write_text("older")
    assert cli("run", saved(falling_ball()), "--out", "out.usda") == (130, "", "")
    assert (tmp_path / "out.usda").read_text() == "older"


def swallowed():
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def in_a_finalizer():
    type("Dropped", (), {"__del__": lambda _: signal.raise_signal(signal.SIGTERM)})()


def turned_into(error, is_cause):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt as interrupt:
        raise error from interrupt if is_cause else None


@pytest.mark.parametrize(
    ("interrupt", "status", "err"),
    [
        (swallowed, 130, ""),
        (in_a_finalizer, 130, ""),
        (lambda: turned_into(SystemError("a result with an exception set"), False), 130, ""),
        (lambda: turned_into(PhysXError("MuJoCo is missing"), True), 130, ""),
        (lambda: turned_into(PhysXError("the disk is full"), False), 1, "error: the disk is full\n"),
    ],
)
def test_an_interruption_ends_a_command_whatever_a_library_makes_of_it(cli, monkeypatch, interrupt, status, err):
    handlers = [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)]
    monkeypatch.setattr(PhysX, "warmup", lambda _: interrupt())
    assert cli("bench", "--envs", "1", "--steps", "2", "--plot", "rates.svg") == (status, "", err)
    assert [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)] == handlers
    assert os.listdir() == []


def test_a_plot_that_is_cut_short_leaves_the_older_one(cli, monkeypatch):
    def write_half(path, text, **_):
        path.write_bytes(text[:99].encode())
        raise KeyboardInterrupt

    Path("rates.svg").write_text("older")
    monkeypatch.setattr(Path, "write_text", write_half)
    assert cli("bench", "--envs", "1", "--steps", "1", "--plot", "rates.svg")[0] == 130
    assert (os.listdir(), Path("rates.svg").read_text()) == (["rates.svg"], "older")


def test_json_has_null_for_what_is_not_finite(capsys):
    output.print_json({"figures": [math.nan, -math.inf, 0.1], "name": "NaN"})
    assert json.loads(capsys.readouterr().out) == {"figures": [None, None, 0.1], "name": "NaN"}


def test_recorded_worlds_lie_side_by_side_and_move_as_they_would_in_one_place(cli_json):
    hinge = joint("Revolute", "hinge", None, "/arm", at0=(0, 0, 2), at1=(-1, 0, 0), axis="Y")
    Path("arm.usda").write_text(text(link("arm", (1, 0, 2), hinge)))
    command = "run", "arm.usda", "--steps", "20", "--envs", "5", "--record-worlds", "0,2,4", "--out"
    (arm,) = cli_json(*command, "out.usda")["bodies"]
    assert cli_json(*command, "out.npz")["bodies"] == [arm]
    with np.load("out.npz") as file:
        assert file["poses"][-1, :, :3].tolist() == [arm["position"]] * 3
    visuals = Visuals(Usd.Stage.Open("out.usda"))
    shifts = np.unique((visuals.poses(visuals.end)[:, :3] - arm["position"]).round(4), axis=0)
    spacing = shifts.max()
    assert spacing > np.ptp(visuals.shapes[0].skin.points)
    assert shifts.tolist() == [[0, 0, 0], [0, spacing, 0], [spacing, 0, 0]]


def test_in_the_demo_only_a_fast_ball_knocks_blocks_down(cli):
    status, out, err = cli("demo", "--envs", "24", "--out", "demo.usdc")
    assert (status, err) == (0, "")
    fallen = [float(line.split()[-1]) for line in out.splitlines() if " to " in line]
    assert fallen[0] == 0
    assert fallen[-1] >= 3
    assert os.path.getsize("demo.usdc")


def test_bench_measures_each_number_of_worlds(cli, cli_json):
    document = cli_json("bench", "--envs", "1,8", "--steps", "3")
    assert [result["envs"] for result in document["results"]] == [1, 8]
    last = document["results"][-1]
    assert last["body_steps_per_second"] * last["seconds_per_step"] == pytest.approx(8 * document["bodies_per_world"])

    status, out, err = cli("bench", saved(with_a_joint()), "--envs", "2,1000", "--steps", "1")
    assert (status, len(err.splitlines())) == (0, 1)
    assert {"2", "1,000"} <= set(out.split())


def test_bench_plots_what_it_measured(cli_json):
    cli_json("bench", saved(falling_ball(), "a<b&c.usda"), "--envs", "64,1,8", "--steps", "2", "--plot", "rates.svg")
    picture = ElementTree.parse("rates.svg").getroot()
    words = [element.text for element in picture.findall(".//{*}text")]
    assert {"1", "8", "64"} <= set(words)
    assert any(line.startswith("a<b&c.usda: 1 body a world") for line in words)
    assert len(picture.findall(".//*[@id='curve']//{*}use")) == 3


@pytest.mark.parametrize("name", ["rates.png", "nowhere/rates.svg", "folder.svg", "n" * 300 + ".svg"])
def test_bench_refuses_a_bad_plot_before_it_measures(cli, name):
    os.mkdir("folder.svg")
    status, out, err = cli("bench", "--plot", name)
    assert (status, out) == (1, "")
    assert err.startswith(f"error: {name}: ")


def test_doctor_finds_a_working_installation(cli_json):
    findings = {finding["topic"]: finding["text"] for finding in cli_json("doctor")}
    assert "SIMD lanes" in findings["CPU"]
    assert "steps on cpu" in findings["CPU test"]


@pytest.mark.parametrize(
    ("cuda", "advice"), [((11, 8), "update the driver"), ((12, 4), "[cuda12]"), ((13, 0), "[cuda13]")]
)
def test_doctor_names_the_extra_that_fits_the_driver(cli, monkeypatch, cuda, advice):
    monkeypatch.setattr(doctor, "_driver_cuda_version", lambda: cuda)
    monkeypatch.setattr(doctor, "_CUPY_BUILDS", ())
    assert advice in " ".join(cli("doctor")[1].split())


def test_doctor_fails_beside_another_distribution_of_our_import_name(cli, tmp_path, monkeypatch):
    record = tmp_path / "ovphysx-0.4.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: ovphysx\nVersion: 0.4\n")
    monkeypatch.syspath_prepend(tmp_path)
    status, _, err = cli("doctor")
    assert status == 1
    assert "NVIDIA's ovphysx 0.4" in err


def test_the_module_runs_as_a_program_even_on_an_ascii_terminal():
    def program(*arguments):
        environment = os.environ | {"PYTHONIOENCODING": "ascii"}
        return subprocess.run([sys.executable, "-m", "ovphysx", *arguments], capture_output=True, env=environment)

    scene = Scene()
    scene.body("würfel", box(0.1))
    done = program("run", saved(scene), "--steps", "1")
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"w\xfcrfel" in done.stdout
    assert program("run", "missing.usda").returncode == 1


def ball_for_padmm(**attributes):
    scene = Scene()
    scene.body("ball", sphere(0.1), (0, 0, 0.1))
    scene.physics.AddAppliedSchema("NewtonKaminoSceneAPI")
    author(scene.physics, attributes)
    return saved(scene)


@pytest.mark.parametrize("command", ["run --steps 1", "bench --steps 1 --envs 2", "inspect"])
def test_a_command_names_the_solver_of_the_file_or_the_one_that_it_is_given(cli, cli_json, command):
    words = *command.split(), ball_for_padmm()
    assert cli_json(*words)["solver"] == "padmm"
    assert cli_json(*words, "--solver", "xpbd")["solver"] == "xpbd"
    assert "padmm" in cli(*words)[1]
    status, _, error = cli(*words, "--solver", "pgs")
    assert status == 2 and "--solver" in error and "'soft_step'" in error


def test_the_demo_runs_on_the_solver_that_it_is_given(cli, monkeypatch):
    solvers = []
    monkeypatch.setattr(Batch, "advance", lambda batch, *_: solvers.append(batch.physx.solver) or 1.0)
    assert (cli("demo", "--envs", "1", "--solver", "xpbd")[0], solvers) == (0, ["xpbd"])


def test_run_and_bench_say_which_worlds_did_not_converge(cli, cli_json):
    scene = ball_for_padmm(**{"newton:maxSolverIterations": 1, "newton:kamino:padmm:warmstarting": "none"})
    words = scene, "--steps", "1", "--envs", "2"
    result = cli_json("run", *words)
    assert (result["solver_stats"]["unconverged_worlds"], result["dt"]) == ([0, 1], 0.001)
    assert "2 worlds did not converge: 0, 1" in (out := cli("run", *words)[1]) and "Residuals: primal" in out
    assert "2 of 2 worlds did not converge" in cli("bench", *words)[1]


def test_inspect_shows_the_solvers_settings_and_what_it_would_ignore_or_refuse(cli_json):
    summary = cli_json("inspect", ball_for_padmm(**{"newton:kamino:constraints:alpha": 0.5}))
    assert (summary["solver_iterations"], summary["solver_options"]["alpha"], summary["warnings"]) == (200, 0.5, [])
    (warning,) = cli_json("inspect", "scene.usda", "--solver", "xpbd")["warnings"]
    assert "ignored: newton:kamino:constraints:alpha" in warning
    scene = falling_ball()
    author(scene.stage.GetPrimAtPath(f"{ENV}/ball"), {"physxRigidBody:enableSpeculativeCCD": True})
    scene.physics.AddAppliedSchema("NewtonXpbdSceneAPI")
    (warning,) = cli_json("inspect", saved(scene, "fast.usda"))["warnings"]
    assert "needs ccd, which the solver 'xpbd'" in warning


def test_view_simulates_with_the_solver_that_it_is_given_and_a_recording_has_none(cli, monkeypatch):
    solvers = []
    monkeypatch.setattr(view, "_simulate", lambda scene, *_: solvers.append(scene.config.solver))
    assert (cli("view", "--solver", "xpbd")[0], solvers) == (0, ["xpbd"])
    cli("run", saved(falling_ball()), "--steps", "2", "--out", "run.usda")
    status, _, error = cli("view", "run.usda", "--solver", "xpbd")
    assert status == 1 and "--solver does not apply" in error
