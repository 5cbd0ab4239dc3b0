"""Task programs: the tutorials, recovery, verdicts and errors."""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ovphysx import PhysXError, PhysXWarning, lab
from ovphysx.cli import main
from ovphysx.lab import programs as p
from ovphysx.lab.programs.steps import STEPS
from tests.motion.test_kinematics import FLEXIV
from tests.test_shared_robots import SCENES

FOLDER = Path(__file__).parents[2] / "tutorials/programs"
FRANKA = SCENES.parent / "bench/robots/arm.xml"


def cell_of(name, num_envs=2, robot=None, device="cpu", **changes):
    return p.Cell(replace(p.load_program(FOLDER / f"{name}.yaml", robot), **changes), num_envs, device)


def place_of(cell, uid):
    return cell.sim.get_rigid_object(uid).get_local_pose()[:, :3]


def run(cell, meddle=lambda tick: None):
    """As the caller of an engine does. Also gives each arena's commands."""
    engine, rows, outcomes, commands = p.AtomicActionEngine(cell), range(cell.sim.num_envs), {}, []
    cell.reset(rows, rows)
    engine.start(engine.compile(cell.program.steps))
    while engine.is_running:
        action, ended = engine.tick()
        outcomes |= ended
        commands.append(action)
        meddle(len(commands))
        cell.step(action)
    return [outcomes[row] for row in rows], np.stack(commands, 1)


def joint(cell, uid, name):
    return cell.sim.get_articulation(uid).get_qpos([name])[:, 0]


# What each tutorial should leave, as differences that are read from the scene itself, with their bounds.
RESULTS = {
    "pick_and_place": lambda it: (place_of(it, "block") - place_of(it, "mat") - (0, 0, 0.03), 0.005),
    "stack": lambda it: (place_of(it, "blue") - place_of(it, "red") - (0, 0, 0.1), 0.008),
    "bin": lambda it: (place_of(it, "can") - place_of(it, "bin") - (0, 0, 0.045), 0.01),
    "drawer": lambda it: (joint(it, "cabinet", "runner") - 0.14, 0.005),
    "panel": lambda it: (joint(it, "panel", "knob") - 1.57, 0.1),
    "hand_over": lambda it: (place_of(it, "bar") - (0.42, -0.4, 0.0225), 0.01),
    "tray": lambda it: (place_of(it, "tray") - place_of(it, "stand") - (0, 0, 0.04), 0.01),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_tutorial_does_its_task(name):
    with cell_of(name, 4) as cell:
        assert [each.reason for each in p.run_program(cell, seed=7)] == 4 * [""]
        difference, bound = RESULTS[name](cell)
        assert np.abs(difference).max() < bound


def test_the_tutorials_use_every_action():
    assert {path.stem for path in FOLDER.glob("*.yaml")} == set(RESULTS)
    text = "".join(path.read_text() for path in FOLDER.glob("*.yaml"))
    assert [key for key in STEPS if key not in text] == ["barrier"]


@pytest.mark.parametrize("robot", [FRANKA, FLEXIV], ids=["franka", "flexiv"])
def test_a_program_runs_on_a_makers_arm(robot):
    if not robot.exists():
        pytest.skip("there is no shared folder beside the checkout")
    with warnings.catch_warnings(action="ignore", category=PhysXWarning), cell_of("stack", 2, robot) as cell:
        assert all(each.success for each in p.run_program(cell))
        assert np.abs(RESULTS["stack"](cell)[0]).max() < 0.008


@pytest.mark.parametrize("when", [10, 62], ids=["missed", "dropped"])
def test_an_object_that_is_lost_is_fetched_again_in_its_arena_alone(when):
    def meddle(tick):
        if tick == when:
            assert (place_of(cell, "block")[1, 2] > 0.05) == (when > 10)
            cell.sim.get_rigid_object("block").set_local_pose([0.35, 0.35, 0.025, 0, 0, 0, 1], [1])

    with cell_of("pick_and_place") as cell:
        (_, calm), (outcomes, commands) = run(cell), run(cell, meddle)
        assert [(each.success, each.retries > 0) for each in outcomes] == [(True, False), (True, True)]
        assert np.abs(RESULTS["pick_and_place"](cell)[0]).max() < 0.005
    np.testing.assert_array_equal(commands[0, : calm.shape[1]], calm[0])


def test_a_grasp_holds_by_friction_and_retries_are_bounded():
    with cell_of("pick_and_place") as cell:
        cell.sim.get_rigid_object("block").set_mass(30, [1])
        assert p.run_program(cell) == [(0, "", "", 0), (1, "steps[0].pick_up", "arm does not hold block", 2)]


def test_an_effect_that_is_undone_later_fails_its_step():
    steps = [p.Pick(object="block"), p.Place(on="mat"), p.MoveJoints(to={"waist": 2.9})]

    def meddle(_):
        if joint(cell, "arm", "waist")[0] > 2:
            cell.sim.get_rigid_object("block").set_local_pose([0.35, 0.35, 0.025, 0, 0, 0, 1], [0])

    with cell_of("pick_and_place", 1, steps=steps) as cell:
        assert run(cell, meddle)[0] == [(0, "steps[1].place", "at the end, block is not on mat", 0)]


def test_an_object_out_of_reach_is_a_failure_with_its_step():
    with cell_of("pick_and_place", 1, objects={"block": p.ObjectCfg(x=(1, 1))}) as cell:
        [outcome] = p.run_program(cell)
    assert outcome[1:3] == ("steps[0].pick_up", "arm cannot get to a grasp of block: it is out of reach")


def test_a_barrier_holds_a_branch_back_and_lets_it_use_what_the_other_had():
    out, home = (p.MoveJoints(arm="left", to=to) for to in ({"waist": 1.0}, "home"))
    right = p.MoveJoints(arm="right", to={"waist": -1.0})
    with cell_of("tray", 1, steps=[p.Parallel(branches=[[out, p.Barrier(), right], [p.Barrier(), home]])]) as cell:
        [outcome], [commands] = run(cell)
    left, right = commands[:, [cell.action_names.index(f"{arm}/waist") for arm in ("left", "right")]].T
    assert outcome.success and np.flatnonzero(right)[0] == np.flatnonzero(left == 1)[-1] + 1


def test_a_plan_gives_commands_and_steps_nothing():
    with cell_of("pick_and_place") as cell:
        before = cell.observe()
        plan = p.AtomicActionEngine(cell).plan(p.Pick(object="block"))
        np.testing.assert_equal(cell.observe(), before)
        for action in plan.positions.swapaxes(0, 1):
            cell.step(action)
        cell.sim.update(20)
        assert plan.success.all() and (plan.duration > 0.3).all()
        hand = cell.sim.get_robot("arm").get_link_pose("hand")[:, :3]
        np.testing.assert_allclose(hand, place_of(cell, "block"), atol=0.02)


def test_grasps_are_proposed_for_a_mesh_and_given_ones_are_kept(tmp_path):
    import trimesh

    trimesh.creation.icosphere(1, 0.03).apply_scale((1.3, 0.9, 0.8)).export(tmp_path / "stone.stl")
    stone = lab.RigidObjectCfg(uid="stone", shape=lab.MeshCfg(tmp_path / "stone.stl"), init_pos=(0.45, 0, 0.025))
    for grasps in ([], [(0, 0, 0.01, 1, 0, 0, 0)]):
        objects = {"stone": p.ObjectCfg(yaw=(-1, 1), grasps=grasps)}
        with p.Cell(p.Program(task="Lift", scene=[stone], objects=objects, steps=[p.Pick(object="stone")]), 2) as cell:
            assert all(each.success for each in p.run_program(cell))
            assert (place_of(cell, "stone")[:, 2] > 0.09).all()
            assert (len(cell.registry["stone"].grasps.frames) == 1) == bool(grasps)


PICK = "pick_up: {arm: left, object: cup}"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (
            "pick_up: {arm: left, object: cups}",
            "steps[0].pick_up: object: there is no object 'cups': did you mean cup?",
        ),
        ("pick_up: {object: cup}", "steps[0].pick_up: arm is missing: there are left, right"),
        ("pickup: {object: cup}", "steps[0]: there is no step 'pickup': did you mean pick_up?"),
        ("pick_up: {arm: left, objekt: cup}", "steps[0].pick_up.objekt is unknown: did you mean object?"),
        ("pick_up: {arm: left, object: stand}", "stand is no loose, dynamic body"),
        ("place: {arm: left, on: stand}", "steps[0].place: left holds nothing"),
        (f"{PICK}, place: {{arm: left}}", "steps[1].place: it needs exactly one of at, on and inside"),
        (f"{PICK}, place: {{arm: left, at: [3, 0.45, 0.2]}}", "steps[1].place: at: [3.0, 0.45, 0.2] is 2.2"),
        (f"{PICK}, {PICK}", "steps[1].pick_up: object: left holds cup"),
        ("twist: {arm: left, object: cup, to: 1}", "cup is no link on a hinge"),
        ("move_joints: {arm: left, to: {elbow: 9}}", "steps[0].move_joints: to: elbow goes from -2.618 to 2.618"),
        (
            f"parallel: [[{PICK}], [move_joints: {{arm: left, to: home}}]]",
            "steps[0].parallel[1][0].move_joints: left is in use by steps[0].parallel[0][0].pick_up at the same time",
        ),
        ("parallel: [[barrier], []]", "as many barriers"),
        ("barrier", "must be in a branch"),
        ("!!python/object/apply:os.getcwd []", "could not determine a constructor"),
    ],
)
def test_a_bad_program_is_named_before_anything_moves_or_is_written(steps, message, tmp_path, capsys):
    text = (FOLDER / "tray.yaml").read_text().replace("props/", f"{FOLDER}/props/").partition("steps:")[0]
    (path := tmp_path / "bad.yaml").write_text(f"{text}steps: [{steps}]")
    assert main(["program", str(path), "--envs", "1", "--dataset", str(tmp_path / "out")]) == 1
    assert message in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "out").exists()


def test_the_command_runs_a_json_file_with_another_profile_and_lists_failures(tmp_path, capsys):
    block = {"type": "RigidObjectCfg", "shape": {"type": "BoxCfg", "size": [0.05] * 3}, "init_pos": [0.4, 0, 0.025]}
    tree = {"task": "Lift", "scene": {"block": block}, "objects": {"block": {"x": [0, 1]}}}
    (tmp_path / "p.json").write_text(json.dumps(tree | {"steps": [{"pick_up": {"object": "block"}}]}), "utf-8-sig")
    (tmp_path / "arm.yaml").write_text("retries: 0")
    assert (
        main(["program", str(tmp_path / "p.json"), "--episodes", "8", "--robot", str(tmp_path / "arm.yaml"), "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert 0 < found["success_rate"] == 1 - len(found["failures"]) / 8 < 1
    assert found["retries"] == 0
    assert {each["step"] for each in found["failures"]} == {"steps[0].pick_up"}


def test_a_bad_command_is_refused():
    with cell_of("pick_and_place") as cell:
        for action, cause in ((np.zeros(7), "shape"), (np.nan * cell.targets, "finite")):
            with pytest.raises(PhysXError, match=cause):
                cell.step(action)


def test_a_gpu_gives_the_same_commands(cupy):
    steps = [p.MoveEndEffector(to=(0.45, 0.05, 0.2))]
    on_gpu, on_cpu = (run(cell_of("pick_and_place", 1, None, device, steps=steps)) for device in ("gpu", "cpu"))
    assert on_cpu[0][0].success
    np.testing.assert_equal(on_gpu, on_cpu)


def box(uid, size, place, body_type=None, **more):
    return lab.RigidObjectCfg(uid=uid, shape=lab.BoxCfg(size), init_pos=place, body_type=body_type, **more)


def reasons(scene, steps, **more):
    with p.Cell(p.Program(task="A test", scene=scene, steps=steps, **more), 2, "cpu") as cell:
        return {each.reason for each in p.run_program(cell)}


@pytest.mark.parametrize(
    ("size", "mass", "reason"),
    [((0.05, 0.05, 0.2), 20, "it is not lifted"), ((0.015,) * 3, 0.01, ""), ((0.08, 0.05, 0.012), 0.05, "")],
)
def test_a_pick_must_lift_and_can_lift_what_is_low(size, mass, reason):
    thing = box("it", size, (0.45, 0, size[2] / 2), attrs=lab.RigidBodyAttributesCfg(mass=mass))
    assert reasons([thing], [p.Pick(object="it")]) == {reason}


@pytest.mark.parametrize("where", ["on", "inside"])
def test_several_objects_find_room_on_one_surface(where):
    cubes = [box(f"cube{index}", (0.04,) * 3, (0.3 + 0.12 * index, 0.2, 0.02)) for index in range(3)]
    target = lab.RigidObjectCfg(uid="bin", fpath=FOLDER / "props/bin.xml", init_pos=(0.4, -0.2, 0), body_type="static")
    target = target if where == "inside" else box("bin", (0.3, 0.3, 0.01), (0.4, -0.2, 0.005), "static")
    steps = [step for cube in cubes for step in (p.Pick(object=cube.uid), p.Place(**{where: "bin"}))]
    assert reasons([*cubes, target], steps) == {""}


@pytest.mark.parametrize(("offset", "is_there"), [(0.0, True), (0.095, False)])
@pytest.mark.parametrize("where", ["on", "inside"])
def test_an_object_beside_a_round_one_is_neither_on_nor_inside_it(where, offset, is_there, tmp_path):
    import trimesh

    section = [(0, 0), (0.1, 0), (0.1, 0.05), (0.09, 0.05), (0.09, 0.004), (0, 0.004)]
    trimesh.creation.revolve(section).export(tmp_path / "dish.stl")
    dish = lab.RigidObjectCfg(
        uid="dish", shape=lab.MeshCfg(tmp_path / "dish.stl"), init_pos=(0.5, 0, 0), body_type="static"
    )
    cube = box("cube", (0.03,) * 3, (0.5 + offset, offset, 0.02))
    found = reasons([dish, cube], [p.Settle(), p.Expect(object="cube", **{where: "dish"})])
    assert found == {"" if is_there else f"cube is not {where} dish"}


def test_arms_that_touch_fail_their_episode():
    arms = {name: p.SkillProfileCfg(init_pos=(0, y, 0)) for name, y in (("left", 0.4), ("right", -0.4))}
    branches = [[p.MoveEndEffector(arm=name, to=(0.35, 0, 0.3))] for name in arms]
    assert reasons([], [p.Parallel(branches=branches)], arms=arms) == {"left and right touched"}


def test_a_blocked_goal_names_what_is_in_the_way():
    [reason] = reasons([box("rock", (0.1,) * 3, (0.45, 0, 0.05), "static")], [p.MoveEndEffector(to=(0.45, 0, 0.05))])
    assert reason.startswith("arm cannot get to its goal: the goal is in collision: arm/") and reason.endswith(
        "and rock"
    )


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_static_object_that_is_drawn_drags_nothing_along(device, cupy):
    scene = [box("table", (0.4, 0.4, 0.1), (1, 0, 0.05), "static"), box("cube", (0.05,) * 3, (1.1, 0, 0.125))]
    objects = {"table": p.ObjectCfg(x=(0.1, 0.2), yaw=(1, 2)), "cube": p.ObjectCfg(follows="table")}
    with p.Cell(p.Program(task="Rest", scene=scene, objects=objects, steps=[p.Settle()]), 2, device) as cell:
        for rows in ([0, 1], [1]):
            cell.reset(rows, rows)
            before = cell.observe()["observation.environment_state"]
            cell.step(cell.targets)
            np.testing.assert_allclose(cell.observe()["observation.environment_state"], before, atol=1e-3)
