"""Which solver a scene gets, what happens when that changes, what a solver refuses, and what it reports."""

from itertools import pairwise, permutations

import numpy as np
import pytest
from pxr import Usd

from ovphysx import PhysX, PhysXConfig, PhysXError, PhysXWarning, Recorder, State
from ovphysx.runtime import core
from ovphysx.usd import describe, open_stage
from tests import showcase
from tests.api.helpers import assert_same_bits, refused
from tests.robots import Rig, X, Y, Z, bind_robots, get, mimic, snake
from tests.scenes import DT, ENV, G, Scene, author, bind, box, read, sphere, state

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")

SCHEMAS = {"soft_step": None, "xpbd": "NewtonXpbdSceneAPI", "padmm": "NewtonKaminoSceneAPI"}
MOST = 256  # bodies in one of PADMM's worlds


def asking(scene, *solvers):
    for schema in filter(None, SCHEMAS.values()):
        scene.physics.RemoveAppliedSchema(schema)
    for schema in filter(None, map(SCHEMAS.get, solvers)):
        scene.physics.AddAppliedSchema(schema)
    return scene


def bare(*solvers):
    return asking(Scene(ground=False), *solvers)


def busy():
    """A stack that rests, and a pendulum of 1 m that swings from the level."""
    rig = Rig(ground=True)
    for level in range(2):
        rig.body(f"box_{level}", box(0.1), (0, 2, 0.1 + 0.2 * level))
    rig.joint("Revolute", "hinge", rig.base((0, 0, 2)), rig.link("bob", (1, 0, 2), inertia=0.01), 2 * Z, Y)
    return rig


def crowd(*sizes):
    scene = Scene(ground=False)
    for group, size in enumerate(sizes):
        for index in range(size):
            scene.body(f"group_{group}/body_{index}", None, (index, group, 0))
    return scene


def stepped(physx, steps=20):
    physx.step_n_sync(steps, DT)
    return physx


@pytest.mark.parametrize("solver", SCHEMAS)
def test_a_bare_api_gives_the_same_motion_as_the_config_and_the_config_wins(solver):
    other = "padmm" if solver == "xpbd" else "xpbd"
    asked = asking(busy(), solver).simulate(strict=True)
    told = asking(busy(), other).simulate(strict=True, solver=solver)
    assert asked.solver == told.solver == solver
    assert_same_bits(state(stepped(asked)), state(stepped(told)))
    assert not np.array_equal(state(asked), state(stepped(busy().simulate(solver=other))))


@pytest.mark.parametrize(("first", "second"), [("xpbd", "padmm"), ("padmm", "xpbd")])
def test_of_two_wishes_the_first_holds_and_the_other_is_named(first, second):
    with pytest.warns(PhysXWarning, match=f"^/World/physics: asks for the solver '{second}', but '{first}'"):
        assert bare(first, second).simulate().solver == first
    assert bare(first, second).simulate(solver=second).solver == second

    physx = PhysX(device="cpu")
    handle, _ = physx.add_usd(bare(first).stage)
    with pytest.warns(PhysXWarning, match=f"^/b/World/physics: asks for the solver '{second}', but '{first}'"):
        physx.add_usd(bare(second).stage, "/b")
    physx.add_usd(bare().stage, "/c")
    assert physx.solver == first
    physx.remove_usd(handle)
    assert physx.solver == second
    physx.reset()
    assert physx.solver == "soft_step"

    strict = asking(busy(), first).simulate(strict=True)
    with refused(strict, "strict loading.*asks for the solver"):
        strict.add_usd(bare(second).stage, "/b")


def assert_goes_on(physx, before, reference):
    """Across a change of solver nothing jumps, and the motion stays that of a scene which never changed."""
    np.testing.assert_allclose(state(physx), before, atol=0.05)
    np.testing.assert_allclose(read(stepped(physx), "POSE"), read(stepped(reference), "POSE"), atol=0.02)
    assert not physx.world_status().any()


@pytest.mark.parametrize("solver", ["xpbd", "padmm"])
def test_a_stage_that_comes_and_goes_takes_a_running_scene_to_its_solver_and_back(solver):
    physx, reference = (stepped(busy().simulate(2)) for _ in range(2))
    before = state(physx)
    handle, _ = physx.add_usd(bare(solver).stage, "/more")
    assert physx.solver == solver
    assert_goes_on(physx, before, reference)
    before = state(physx)
    physx.remove_usd(handle)
    assert physx.solver == "soft_step"
    assert_goes_on(physx, before, reference)


@pytest.mark.parametrize(("old", "new"), list(permutations(SCHEMAS, 2)))
def test_an_edit_of_the_physics_scene_changes_the_solver_of_a_running_scene(old, new):
    scene = asking(busy(), old)
    physx, reference = (stepped(scene.simulate(6)) for _ in range(2))
    physx.track_changes, pose, before = True, bind(physx, "POSE"), state(physx)
    physx.write_to_stage()
    asking(scene, new)
    physx.flush_changes()
    assert physx.solver == new
    with pytest.raises(PhysXError, match="an edit changed"):
        pose.read()
    assert_goes_on(physx, before, reference)


def test_sleepers_wake_under_another_solver_since_their_contacts_are_gone():
    scene = Scene()
    scene.body("box", box(0.1), (0, 0, 0.1), attributes={"physxRigidBody:sleepThreshold": 0.01})
    physx = stepped(scene.simulate(), 200)
    physx.track_changes = True
    assert physx.is_sleeping(f"{ENV}/box")
    asking(scene, "padmm")
    physx.flush_changes()
    sensor = physx.create_contact_binding([f"{ENV}/box"])
    stepped(physx, 5)
    assert sensor.read_net_forces()[0, 2] == pytest.approx(G, rel=0.01)


def test_a_change_of_solver_that_the_rest_of_the_scene_does_not_allow_changes_nothing():
    scene = showcase.showcase(showcase.shots)
    physx = stepped(scene.simulate(), 1)
    cause = "needs ccd, which the solver 'xpbd' does not support: .* choose the solver 'soft_step'"
    with refused(physx, cause):
        physx.add_usd(bare("xpbd").stage, "/more")
    physx.track_changes = True
    asking(scene, "xpbd")
    with refused(physx, cause):
        physx.flush_changes()
    assert physx.solver == "soft_step"


def test_a_removal_that_would_hand_the_scene_to_an_unfit_solver_changes_nothing():
    physx = PhysX(device="cpu")
    handle, _ = physx.add_usd(bare("xpbd").stage)
    with pytest.warns(PhysXWarning, match="asks for the solver 'padmm'"):
        physx.add_usd(asking(crowd(MOST + 1), "padmm").stage, "/more")
    with refused(stepped(physx, 1), "at most 256 bodies"):
        physx.remove_usd(handle)
    assert physx.solver == "xpbd"


@pytest.mark.parametrize("solver", ["xpbd", "padmm"])
def test_a_state_belongs_to_its_solver_however_that_was_chosen(solver, tmp_path):
    physx, told, other = asking(busy(), solver).simulate(), busy().simulate(solver=solver), busy().simulate()
    stepped(physx).capture_state().save(path := tmp_path / "state.npz")
    told.restore_state(State.load(path))
    assert_same_bits(state(stepped(told)), state(stepped(physx)))
    with refused(other, rf"from the solver '{solver}'.*PhysXConfig\(solver='{solver}'\)"):
        other.restore_state(State.load(path))


def test_linearize_copies_the_solver_and_follows_its_options():
    scene = bare("xpbd")
    scene.body("top", sphere(0.1), spin=(0, 0, 1))
    physx = scene.simulate(substeps=1)
    physx.track_changes = True
    for damping in (0.0, 12.0):
        author(scene.physics, {"newton:xpbd:angularDamping": damping})
        physx.flush_changes()
        assert physx.linearize(DT, None).A[0, -1, -1] == pytest.approx(1 - damping * DT, abs=2e-3)


def test_a_recording_and_a_written_stage_still_ask_for_the_solver(tmp_path):
    scene = asking(busy(), "padmm")
    physx = scene.simulate()
    with Recorder(physx, path := tmp_path / "run.usda"):
        stepped(physx, 3)
    physx.write_to_stage()
    for stage in (Usd.Stage.Open(str(path)), scene.stage):
        assert describe(stage).solver_request.solvers == ("padmm",)


def test_a_world_with_too_many_bodies_is_refused_before_anything_changes():
    scene = crowd(MOST // 2, MOST // 2)
    physx, groups = scene.simulate(solver="padmm"), [f"{ENV}/group_{group}" for group in range(2)]
    physx.clone(ENV, ["/copy"])
    cause = (
        "'padmm' takes at most 256 bodies in a world, not the {} of world {}: .*assign_worlds.*'soft_step' or 'xpbd'"
    )
    with refused(physx, cause.format(257, 0)):
        physx.add_usd(crowd(1).stage, "/more")
    with refused(physx, cause.format(384, 1)):
        physx.clone(groups[0], ["/a"], env_ids=[1])
    with refused(physx, cause.format(384, 2)):
        physx.clone(groups[0], ["/a", "/b", "/c"], env_ids=[2, 2, 2])
    with refused(physx, cause.format(512, 0)):
        physx.assign_worlds(["/copy"])
    physx.track_changes = True
    scene.body("one_more", None)
    with refused(physx, cause.format(257, 0)):
        physx.flush_changes()


@pytest.mark.parametrize("is_large", [False, True])
def test_a_stage_that_lays_out_many_worlds_may_be_divided_before_it_runs(is_large, monkeypatch):
    if is_large:  # its buffers would then be made at once
        monkeypatch.setattr(core, "_MANY_ROWS", 10)
    physx = asking(crowd(MOST, 2), "padmm").simulate()
    for use in (lambda: physx.step_sync(DT), lambda: bind(physx, "POSE")):
        with pytest.raises(PhysXError, match="not the 258 of world 0"):
            use()
    physx.assign_worlds([f"{ENV}/group_0", f"{ENV}/group_1"])
    assert read(stepped(physx, 1), "VELOCITY")[:, 2] == pytest.approx(-G * DT)


def assert_suits_free_links(stage):
    """Their kernels take the axes between two links for one joint of at most six rows. Axis 0 is the base."""
    robots = describe(stage).articulations
    for axes in (robot.axes for robot in robots):
        dofs = 0
        for index, axis in enumerate(axes[1:], 1):
            dofs += axis["dof"] >= 0
            assert dofs <= 6
            if axis["link"] < 0:
                assert np.flatnonzero(axes["parent"] == index).tolist() == [index + 1]
            else:
                dofs = 0
    assert robots


def test_no_number_of_joints_between_two_links_gives_a_tree_that_free_links_cannot_take(tmp_path):
    rng, rig = np.random.default_rng(0), Rig()
    links = [None, *(rig.link(f"link_{index}", (index, 0, 0), inertia=1.0) for index in range(6))]
    for number, (parent, child) in enumerate(pairwise(links)):
        for index, kind in enumerate(rng.choice(["Revolute", "Prismatic", "Spherical", ""], 8, p=[0.5, 0.3, 0.1, 0.1])):
            rig.joint(kind, f"joint_{number}_{index}", parent, child, rng.normal(size=3), rng.normal(size=3))
    assert_suits_free_links(rig.stage)

    joints = "".join(
        f'<joint type="{kind}" axis="{" ".join(map(str, rng.normal(size=3)))}" pos="0 0 {index}"/>'
        for index, kind in enumerate(["slide", "hinge"] * 3)  # MuJoCo allows no more
    )
    body = f'<body>{joints}<geom size="0.1"/>{{}}</body>'
    (path := tmp_path / "many.xml").write_text(
        f"<mujoco><worldbody>{body.format(2 * body.format(''))}</worldbody></mujoco>"
    )
    assert_suits_free_links(open_stage(path))


@pytest.mark.parametrize("solver", ["xpbd", "padmm"])
def test_a_base_without_a_link_may_carry_several_trees(solver):
    rig = Rig()
    hinges = [
        rig.joint("Revolute", f"hinge_{y}", None, rig.link(f"bob_{y}", (1, y, 0), inertia=0.01), y * Y, Y)
        for y in range(2)
    ]
    mimic(*hinges, 0.5)
    assert (describe(rig.stage).articulations[0].axes["parent"] == 0).sum() == 2
    found, expected = (get(stepped(rig.simulate(solver=name)), "DOF_POSITION") for name in (solver, "soft_step"))
    assert found == pytest.approx(expected, rel=0.1)


def test_statistics_count_the_iterations_of_all_substeps():
    for solver, iterations, expected in (("soft_step", None, 3), ("xpbd", None, 6), ("xpbd", 5, 15)):
        stats = stepped(busy().simulate(2, solver=solver, substeps=3, iterations=iterations), 1).get_solver_stats()
        assert (stats.mean_iterations, stats.max_iterations) == (expected, expected)
        assert (stats.primal_residual, stats.dual_residual, stats.unconverged_worlds) == (0, 0, ())


def test_statistics_name_the_worlds_that_did_not_converge():
    scene = Scene()
    for level in range(3):
        scene.body(f"box_{level}", box(0.1), (0, 0, 0.1 + 0.2 * level))

    def residuals(stats):
        return stats.primal_residual, stats.dual_residual, stats.complementarity_residual

    hurried = scene.simulate(4, solver="padmm", substeps=1, iterations=2)
    hurried.gravity = [(0, 0, 0), (0, 0, -G), (0, 0, 0), (0, 0, -G)]
    stats = stepped(hurried, 1).get_solver_stats()
    assert (stats.unconverged_worlds, stats.max_iterations) == ((1, 3), 2)
    assert max(residuals(stats)) > 1e-4 and stats.mean_iterations < 2
    hurried.step_sync(DT, worlds=[0, 1])
    assert hurried.get_solver_stats().unconverged_worlds == (1,)  # the record of a world that was held is stale

    loose = dict.fromkeys(["primalTolerance", "dualTolerance", "complementarityTolerance"], 1e-4)
    stats = stepped(scene.simulate(solver="padmm", substeps=1, solver_options=loose), 1).get_solver_stats()
    assert stats.unconverged_worlds == () and 2 < stats.max_iterations < 200
    assert 0 < max(residuals(stats)) <= 1e-4


@pytest.mark.parametrize("mount", ["link", "world", "kinematic"])
def test_the_gap_of_an_articulations_joint_is_its_stretch(mount):
    rig = Rig()
    holder = rig.base(Z) if mount == "link" else None if mount == "world" else rig.link("cart", Z, kinematic=True)
    rig.joint("Revolute", "hinge", holder, rig.link("bob", (0, 0, 0), inertia=0.01), Z, Y)
    places = [(5, 5, 5, 0, 0, 0, 1)]
    physx = stepped(rig.simulate(2, places, solver="xpbd", solver_options={"jointLinearCompliance": 1e-3}), 4)
    sag = -read(physx, "POSE", f"{ENV}/robot/bob")[0, 2]
    assert sag > 1e-3
    assert physx.get_solver_stats().max_joint_gap == pytest.approx(sag, rel=1e-3)


def test_what_a_joint_allows_is_no_gap():
    rig = Rig(gravity=(3, -4, -G))
    links = [rig.base(), *(rig.link(f"link_{i}", (i, 0, 0), inertia=0.1) for i in range(1, 4))]
    rig.joint("Spherical", "ball", *links[:2], 0.5 * X)
    rig.joint("Prismatic", "slide", *links[1:3], 1.5 * X, X + Y)
    rig.joint("Revolute", "first", *links[2:], 2.3 * X, Y)
    rig.joint("Revolute", "second", *links[2:], 2.7 * X, Z)
    physx = rig.simulate(solver="padmm", substeps=16)
    bind_robots(physx, "DOF_POSITION").write(np.random.default_rng(0).uniform(0.3, 0.9, (1, 6)))
    assert stepped(physx, 2).get_solver_stats().max_joint_gap < 1e-4


@pytest.mark.parametrize(("name", "column"), [("DOF_POSITION", 0), ("ROOT_POSE", 2)])
def test_what_is_written_after_a_step_is_no_gap(name, column):
    physx = stepped(snake(3).simulate(solver="xpbd"), 2)
    values = (binding := bind_robots(physx, name)).read()
    values[:, column] += 1
    binding.write(values)
    assert physx.get_solver_stats().max_joint_gap < 1e-3


def test_a_urdf_takes_its_solver_and_options_from_the_config(tmp_path):
    inertial = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'
    (path := tmp_path / "top.urdf").write_text(f'<robot name="top"><link name="top">{inertial}</link></robot>')
    spins = []
    for damping in (0, 12):
        physx = PhysX(PhysXConfig(substeps=1, solver="xpbd", solver_options={"angularDamping": damping}), device="cpu")
        physx.add_usd(path)
        bind(physx, "VELOCITY").write(np.array([[0, 0, 0, 0, 0, 1.0]]))
        spins.append(read(stepped(physx, 1), "VELOCITY")[0, 5])
    assert spins[1] / spins[0] == pytest.approx(1 - 12 * DT, rel=1e-3)
