"""Edits to a loaded stage: each changes what it says, and nothing else."""

import gc
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from ovphysx import PhysX, PhysXError, PhysXWarning
from tests.api.helpers import assert_same_bits, env, refused, space
from tests.api.live import SLEEPY, arm, assert_same_state, instancer, move
from tests.robots import Y, Z, bind_robots, get, put
from tests.scenes import (
    DT,
    ENV,
    G,
    Scene,
    author,
    bind,
    box,
    box_hull,
    jumble,
    read,
    sphere,
    state,
    terrain,
    trajectory,
)

pytestmark = pytest.mark.filterwarnings("error::ovphysx.PhysXWarning")


def tracked(scene, steps=0, **options):
    physx = scene.simulate(**options)
    physx.track_changes = True
    physx.step_n_sync(steps, DT)
    return physx


def prim(scene, name):
    return scene.stage.GetPrimAtPath(f"{ENV}/{name}")


def thrown():
    scene = Scene(ground=False)
    scene.body("box", box(0.1), (0, 0, 1), velocity=(1, 0, 0), spin=(1, 2, 3))
    scene.body("other", box(0.1), (3, 0, 1), spin=(3, 2, 1))
    return scene


def busy():
    """A pile, a robot, a sleeper, and far from them a body to edit."""
    rig = arm(ground=True)
    rig.body("early", box(0.1), (9, 0, 5), spin=(1, 0, 0))
    for level in range(3):
        rig.body(f"pile_{level}", box(0.1), (-2, 0.02 * level, 0.11 + 0.22 * level), spin=(0, 0, level))
    rig.body("sleeper", box(0.1), (-4, 0, 1), attributes={"physics:startsAsleep": True})
    return rig


EDITS = {
    "mass": (lambda s: author(prim(s, "early"), {"physics:mass": 5.0}), True),
    "pose": (lambda s: move(prim(s, "early"), 9, 1, 8), True),
    "velocity": (lambda s: author(prim(s, "early"), {"physics:velocity": (0.0, 1.0, 0.0)}), True),
    "size": (lambda s: prim(s, "early/shape").GetAttribute("size").Set(3.0), True),
    "force": (lambda s: author(prim(s, "early"), {"physxForce:force": (0.0, 1.0, 0.0)}), True),
    "colour": (lambda s: UsdGeom.Gprim(prim(s, "pile_0/shape")).CreateDisplayColorAttr([(1, 0, 0)]), True),
    "camera": (lambda s: UsdGeom.Camera.Define(s.stage, "/World/camera").AddTranslateOp().Set((1, 2, 3)), True),
    "kinematic": (
        lambda s: author(prim(s, "early"), {"physics:kinematicEnabled": True, "physics:angularVelocity": (0.0,) * 3}),
        False,
    ),
    "removal": (lambda s: s.stage.RemovePrim(f"{ENV}/early"), False),
    "deactivation": (lambda s: prim(s, "early").SetActive(False), False),
    "a shape more": (lambda s: s.collider("early/more", box_hull(0.1, 0.1, 0.3)), False),
    "a wall": (lambda s: s.collider("/World/wall", box(1), (20, 0, 1)), False),
}


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("name", EDITS)
def test_all_other_bodies_go_on_bit_for_bit_and_only_structure_retires_bindings(name, writes):
    edit, keeps_bindings = EDITS[name]
    scene, others = busy(), "/World/envs/*/(robot|pile_?|sleeper)/**"
    physx, control = tracked(scene, 20, worlds=2), busy().simulate(worlds=2)
    control.step_n_sync(20, DT)
    binding = bind(physx, "POSE")
    view = binding.view()
    if writes:
        physx.write_to_stage()
    edit(scene)
    physx.step(0)
    assert len(state(control, others)) == 16
    assert_same_bits(trajectory(physx, 30, pattern=others), trajectory(control, 30, pattern=others))
    assert_same_bits(state(physx, f"{env(1)}/early"), state(control, f"{env(1)}/early"))
    if keeps_bindings:
        assert_same_bits(view, read(physx, "POSE"))
        assert_same_bits(binding.read(), view)
    else:
        with pytest.raises(PhysXError, match="made before an edit changed the structure"):
            binding.read()


@pytest.mark.parametrize("writes", [False, True])
def test_properties_change_without_a_move_and_written_values_that_were_not_edited_stay(writes):
    scene = thrown()
    physx = tracked(scene, 20)
    bind(physx, "SHAPE_FRICTION_AND_RESTITUTION").write(np.full((2, 1, 3), 0.25))
    bind(physx, "MASS").write(np.array([2.0, 3.0]))
    if writes:
        physx.write_to_stage()
    before, inertia = state(physx), read(physx, "INERTIA")
    author(prim(scene, "box"), {"physics:mass": 4.0})
    author(scene.default_material.GetPrim(), {"physics:restitution": 0.75})
    physx.flush_changes()
    assert_same_bits(state(physx), before)
    assert read(physx, "MASS").tolist() == [4, 3]
    assert_allclose(read(physx, "INERTIA"), inertia * [[4], [1]], rtol=1e-6)
    assert read(physx, "SHAPE_FRICTION_AND_RESTITUTION").tolist() == 2 * [[[0.25, 0.25, 0.75]]]


def test_turning_a_body_keeps_its_written_inertia():
    scene = thrown()
    physx, inertia = tracked(scene), np.tile(np.diag([1.0, 2, 2.5]).ravel(), (2, 1))
    bind(physx, "INERTIA").write(inertia)
    prim(scene, "box").GetAttribute("xformOp:orient").Set(Gf.Quatd(0.3, 0.5, -0.1, 0.7).GetNormalized())
    physx.flush_changes()
    assert np.array_equal(read(physx, "INERTIA"), inertia)


@pytest.mark.parametrize("writes", [False, True])
def test_an_edit_sets_only_its_part_of_the_state_even_where_we_have_written(writes):
    scene = thrown()
    prim(scene, "box").RemoveProperty("physics:velocity")
    physx = tracked(scene, 20)
    for edit, words, values in [
        (lambda: move(prim(scene, "box"), 0, 0, 7), slice(0, 3), (0, 0, 7)),
        (
            lambda: prim(scene, "box").GetAttribute("xformOp:orient").Set(Gf.Quatd(0.8, 0.6, 0, 0)),
            slice(3, 7),
            (0.6, 0, 0, 0.8),
        ),
        (lambda: author(prim(scene, "box"), {"physics:velocity": (0.0, 0.0, 0.0)}), slice(7, 10), 0),
        (
            lambda: author(prim(scene, "box"), {"physics:angularVelocity": (0.0, 180.0, 0.0)}),
            slice(10, 13),
            (0, np.pi, 0),
        ),
    ]:
        if writes:
            physx.write_to_stage()
        physx.step(DT)
        expected = state(physx)
        expected[0, words] = values
        edit()
        physx.flush_changes()
        assert_same_bits(state(physx), expected)


def test_our_own_writes_are_no_edits_and_a_reset_returns_to_what_the_user_authored():
    scene = busy()
    physx, control = tracked(scene), busy().simulate()
    for step in range(12):
        physx.step(DT), control.step(DT)
        physx.revert_stage() if step == 6 else physx.write_to_stage()
    assert_same_bits(state(physx), state(control))
    move(prim(scene, "early"), 9, 0, 9)
    physx.step(DT)
    physx.reset_worlds([0]), control.reset_worlds([0])
    expected = state(control)
    expected[4, 2] = 9
    assert_same_bits(state(physx), expected)


def test_clearing_the_session_layer_moves_nothing():
    scene = thrown()
    physx = tracked(scene, 20)
    physx.write_to_stage()
    before = state(physx)
    scene.stage.GetSessionLayer().Clear()
    physx.flush_changes()
    assert_same_bits(state(physx), before)
    physx.write_to_stage()
    assert_allclose(prim(scene, "box").GetAttribute("xformOp:translate").Get(), before[0, :3], atol=1e-6)


def test_a_new_mesh_and_a_new_hull_go_into_the_running_scene():
    scene = Scene(ground=False)
    ground = scene.collider("/World/terrain", terrain(2, 4))
    scene.body("box", box_hull(0.1, 0.1, 0.1), (0, 0, 0.1), attributes=SLEEPY)
    physx = tracked(scene, 120)
    pose = bind(physx, "POSE")
    for name, value in terrain(2, 8, lambda x, y: 0 * x - 0.5)[1].items():
        ground.GetAttribute(name).Set(value)
    prim(scene, "box/shape").GetAttribute("points").Set(box_hull(0.2, 0.2, 0.2)[1]["points"])
    physx.step_n_sync(120, DT)
    assert pose.read()[0, 2] == pytest.approx(-0.3, abs=1e-3)


def test_an_animation_goes_on_below_written_poses_and_with_its_moved_ancestor():
    scene = Scene()
    translate = scene.body("cart", box(0.1), kinematic=True).GetAttribute("xformOp:translate")
    translate.Set((0, 0, 0), 0), translate.Set((1, 0, 0), scene.stage.GetTimeCodesPerSecond())
    physx = tracked(scene, 11)
    physx.write_to_stage()
    UsdGeom.Xformable(scene.stage.GetPrimAtPath(ENV)).AddTranslateOp().Set((0, 3, 0))
    physx.step(DT)
    assert_allclose(state(physx)[0, [0, 1, 7, 8]], [0.1, 3, 1, 0], atol=1e-4)


def test_edits_in_the_session_layer_in_a_variant_and_in_an_op_that_we_added_all_count():
    scene = thrown()
    body, other = prim(scene, "box"), prim(scene, "other")
    body.RemoveProperty("xformOp:orient"), body.GetAttribute("xformOpOrder").Set(["xformOp:translate"])
    other.GetAttribute("xformOp:translate").Clear()
    places = other.GetVariantSets().AddVariantSet("place")
    for name, height in (("high", 9), ("low", 4)):
        places.AddVariant(name), places.SetVariantSelection(name)
        with places.GetVariantEditContext():
            move(other, 3, 0, height)
    physx = tracked(scene, 10)
    physx.write_to_stage()
    places.SetVariantSelection("high")
    with Usd.EditContext(scene.stage, scene.stage.GetSessionLayer()):
        move(body, 0, 0, 1)
    body.GetAttribute("xformOp:orient").Set(Gf.Quatd(0.8, 0, 0.6, 0))
    physx.write_to_stage()
    physx.flush_changes()
    assert_same_bits(read(physx, "POSE")[0], np.float32([0, 0, 1, 0, 0.6, 0, 0.8]))
    assert read(physx, "POSE")[1, :3].tolist() == [3, 0, 9]


@pytest.mark.parametrize("writes", [False, True])
def test_moving_an_ancestor_puts_its_bodies_where_the_stage_shows_them(writes):
    rig = arm()
    rig.body("loose", box(0.1), (3, 0, 1), spin=(1, 2, 3))
    rig.body("table", box(0.1), (5, 0, 1), kinematic=True)
    rig.body("/World/outside", box(0.1), (7, 0, 1))
    physx = tracked(rig)
    start = state(physx)
    physx.step_n_sync(20, DT)
    if writes:
        physx.write_to_stage()
    expected = state(physx)
    if not writes:
        expected[4, :7] = start[4, :7]
    expected[:6, 1] += 10
    UsdGeom.Xformable(rig.stage.GetPrimAtPath(ENV)).AddTranslateOp().Set((0, 10, 0))
    if writes:
        physx.write_to_stage()  # must not undo an edit that is pending
    physx.flush_changes()
    assert_same_state(state(physx), expected)
    physx.step(DT)
    assert not state(physx, f"{ENV}/table")[0, 7:].any()


def test_a_kinematic_body_takes_its_edit_as_a_target_and_a_switch_leaves_it_in_place():
    scene = Scene(ground=False)
    body = scene.body("box", box(0.1), (0, 0, 1))
    physx = tracked(scene, 20)
    fallen = read(physx, "POSE")
    author(body, {"physics:kinematicEnabled": True})
    physx.step_n_sync(3, DT)
    assert_same_bits(read(physx, "POSE"), fallen)
    move(body, 0.01, 0, float(fallen[0, 2]))
    physx.step(DT)
    assert_allclose(state(physx)[0, [0, 7]], [0.01, 0.01 / DT], rtol=1e-5)
    physx.step(DT)
    author(body, {"physics:kinematicEnabled": False})
    physx.step(DT)
    assert_allclose(state(physx)[0, [0, 9]], [0.01, -G * DT], rtol=1e-5)


@pytest.mark.parametrize("starts_asleep", [False, True])
@pytest.mark.parametrize("change", ["moved", "removed", "shrunk", "filtered", "body removed", "gravity"])
def test_a_sleeper_wakes_if_its_support_changes_and_one_elsewhere_sleeps_on(change, starts_asleep):
    scene = Scene(ground=False)
    if change == "body removed":
        table = scene.body("table", box(0.5), kinematic=True)
    else:
        table = scene.collider("table", box(0.5))
    body = scene.body("box", box(0.1), (0, 0, 0.6), attributes=SLEEPY | {"physics:startsAsleep": starts_asleep})
    scene.body("hovering", box(0.1), (5, 0, 1), attributes={"physics:startsAsleep": True})
    physx = tracked(scene, 120)
    assert not read(physx, "VELOCITY").any()
    {
        "moved": lambda: move(table, 0, 0, -3),
        "shrunk": lambda: table.GetAttribute("size").Set(0.1),
        "filtered": lambda: UsdPhysics.FilteredPairsAPI.Apply(body).CreateFilteredPairsRel().AddTarget(table.GetPath()),
        "gravity": lambda: author(scene.physics, {"physics:gravityDirection": (0.0, 0.0, 1.0)}),
    }.get(change, lambda: scene.stage.RemovePrim(table.GetPath()))()
    physx.step_n_sync(10, DT)
    assert abs(read(physx, "VELOCITY", f"{ENV}/box")[0, 2]) == pytest.approx(10 * G * DT, rel=0.01)
    assert read(physx, "VELOCITY", f"{ENV}/hovering").any() == (change == "gravity")


@pytest.mark.parametrize("writes", [False, True])
def test_drives_limits_and_joint_states_are_edited_one_by_one(writes):
    rig = arm(gravity=(0, 0, 0))
    physx = tracked(rig, 60)
    positions = bind_robots(physx, "DOF_POSITION")
    put(physx, "DOF_DAMPING", [3, 4, 0, 0, 0])
    if writes:
        physx.write_to_stage()
    before, speeds = positions.read(), get(physx, "DOF_VELOCITY")
    author(rig.hinge, {"drive:angular:physics:targetPosition": 45.0, "drive:angular:physics:stiffness": 1.0})
    author(rig.hinge, {"physics:lowerLimit": 1.0, "physics:upperLimit": 90.0})
    with pytest.warns(PhysXWarning, match="outside its limits"):
        physx.flush_changes()
    assert_same_bits(positions.read(), before)
    edited = [get(physx, name)[0] for name in ("DOF_POSITION_TARGET", "DOF_STIFFNESS", "DOF_DAMPING")]
    assert_allclose(
        [*edited, *get(physx, "DOF_LIMIT")[0]], [np.pi / 4, 180 / np.pi, 3, np.pi / 180, np.pi / 2], rtol=1e-6
    )

    author(rig.hinge, {"state:angular:physics:position": 60.0})
    physx.flush_changes()
    assert_allclose(positions.read()[0], [np.pi / 3, *before[0, 1:]], rtol=1e-6)
    assert np.array_equal(get(physx, "DOF_VELOCITY"), speeds)


def test_a_robot_keeps_its_joint_state_when_it_gains_a_link_and_its_motion_when_it_loses_its_weld():
    rig = arm()
    physx = tracked(rig, 30, worlds=2)
    before, links = get(physx, "DOF_POSITION"), state(physx)
    rig.joint("Revolute", "more", prim(rig, "robot/base"), rig.link("d", 2 * Z + Y, inertia=0.1), 2 * Z)
    physx.flush_changes()
    assert np.array_equal(get(physx, "DOF_POSITION"), [*before, 0])
    rig.stage.RemovePrim(f"{ENV}/robot/weld")
    physx.flush_changes()
    assert not bind_robots(physx, "DOF_POSITION", f"{ENV}/robot").is_fixed_base
    assert_same_state(np.delete(state(physx), 4, axis=0), links)
    physx.step_n_sync(60, DT)
    assert (read(physx, "POSE", "/World/envs/*/robot/base")[:, 2] < 1.5).tolist() == [True, False]


def test_a_joint_outside_an_articulation_takes_a_new_drive_and_can_be_removed():
    rig = arm(articulated=False, gravity=(0, 0, 0))
    physx = tracked(rig, 10)
    pose = bind(physx, "POSE", f"{ENV}/robot/a")
    before = pose.read()
    author(rig.hinge, {"drive:angular:physics:targetPosition": -30.0, "drive:angular:physics:damping": 0.2})
    physx.flush_changes()
    assert_same_bits(pose.read(), before)
    physx.step_n_sync(480, DT)
    assert 2 * np.arcsin(pose.read()[0, 4]) == pytest.approx(np.radians(-30), abs=0.02)
    rig.stage.RemovePrim(f"{ENV}/robot/weld")
    author(rig.physics, {"physics:gravityMagnitude": G, "physics:gravityDirection": (0.0, 0.0, -1.0)})
    physx.step_n_sync(60, DT)
    assert read(physx, "POSE", f"{ENV}/robot/base")[0, 2] < 1


@pytest.mark.parametrize("writes", [False, True])
def test_instances_are_moved_added_and_deactivated_one_by_one(writes):
    scene = Scene(ground=False)
    points = instancer(scene, [(0, 0, 1), (1, 0, 1), (2, 0, 1)])
    physx = tracked(scene, 20)
    if writes:
        physx.write_to_stage()
    physx.step(DT)
    before, positions = state(physx), list(points.GetPositionsAttr().Get())
    positions[1] = Gf.Vec3f(1, 0, 9)
    points.GetPositionsAttr().Set(positions)
    physx.flush_changes()
    assert_same_bits(state(physx)[::2], before[::2])
    assert_same_bits(state(physx)[1, 3:], before[1, 3:])
    assert_allclose(state(physx)[1, :3], (1, 0, 9), atol=0.0501)

    if writes:
        physx.write_to_stage()
    before = state(physx)
    points.GetPositionsAttr().Set([*points.GetPositionsAttr().Get(), (5, 0, 5)])
    points.GetProtoIndicesAttr().Set([0] * 4)
    points.DeactivateId(0)
    physx.flush_changes()
    assert bind(physx, "POSE").prim_paths == [f"{ENV}/points[{index}]" for index in (1, 2, 3)]
    assert_same_bits(state(physx)[:2], before[1:])
    physx.write_to_stage()
    assert_allclose(points.GetPositionsAttr().Get()[3], (5, 0, 5), atol=1e-6)


def test_added_prims_come_in_stage_order_in_their_world_below_the_prefix():
    first, second, physx = space("a", "z"), space("b"), PhysX(device="cpu")
    physx.track_changes = True
    physx.add_usd(first.stage, "/one"), physx.add_usd(second.stage, "/two")
    physx.clone(f"/one{ENV}", [f"/one{env(1)}"])
    first.body("a/inner", sphere(0.1), (0, 5, 0)), second.body("c", sphere(0.1), (0, 9, 0))
    first.stage.RemovePrim(f"{ENV}/z")
    physx.step(DT)
    names = [f"/one{ENV}/a", f"/one{ENV}/a/inner", f"/two{ENV}/b", f"/two{ENV}/c", f"/one{env(1)}/a", f"/one{env(1)}/z"]
    assert bind(physx, "POSE").prim_paths == names
    first.body(f"{env(1)}/a", sphere(0.1))
    with refused(physx, f"{env(1)}/a was added to a stage, but a clone"):
        physx.step(DT)


def test_collision_groups_go_on_holding_for_clones():
    scene = Scene()
    scene.body("ghost", box(0.1), (0, 0, 0.1)), scene.body("solid", box(0.1), (1, 0, 0.1))
    groups = [UsdPhysics.CollisionGroup.Define(scene.stage, f"/World/group_{index}") for index in range(2)]
    for group, member in zip(groups, (f"{ENV}/ghost", "/World/ground"), strict=True):
        group.GetCollidersCollectionAPI().CreateIncludesRel().AddTarget(member)
    groups[0].CreateFilteredGroupsRel().AddTarget(groups[1].GetPath())
    physx = tracked(scene, 1, worlds=2)
    for mass in (2.0, 3.0):
        author(prim(scene, "solid"), {"physics:mass": mass})
        physx.step_n_sync(20, DT)
    assert (read(physx, "POSE")[:, 2] < 0).tolist() == [True, False, True, False]


@pytest.mark.parametrize("seed", range(4))
def test_after_any_edits_a_reset_scene_runs_as_the_stage_would_if_loaded_anew(seed):
    rng, scene = np.random.default_rng(seed), jumble(6, seed)
    physx, names = tracked(scene), [f"body_{index}" for index in range(6)]
    for number in range(12):
        name = names[rng.integers(len(names))]
        match rng.integers(6):
            case 0:
                scene.stage.RemovePrim(f"{ENV}/{name}"), names.remove(name)
            case 1:
                scene.body(f"new_{number}", box_hull(0.04, 0.03, 0.05), (0.1, 0.1, 0.5 + 0.12 * number))
                names.append(f"new_{number}")
            case 2:
                scene.collider(f"{name}/part_{number}", sphere(0.02), (0, 0, 0.03))
            case 3:
                author(prim(scene, name), {"physics:mass": rng.uniform(0.5, 2)})
            case 4:
                move(prim(scene, name), -0.2, 0, 0.1 + 0.12 * number)
            case 5:
                scene.collider(f"/World/post_{number}", box(0.03), (0.1 * number, -0.1, 0))
        physx.step(DT)
        physx.write_to_stage()
    physx.revert_stage()
    assert scene.stage.GetSessionLayer().empty
    physx.reset_worlds([0])
    assert_same_bits(trajectory(physx, 40), trajectory(scene.simulate(), 40))


def test_edits_wait_while_tracking_is_off_or_paused():
    scene = space()
    physx, ball = scene.simulate(), prim(scene, "ball")

    def height():
        physx.step(DT)
        return read(physx, "POSE")[0, 2]

    move(ball, 0, 0, 1)
    assert (physx.track_changes, physx.is_change_tracking_paused(), height()) == (False, False, 0)
    with refused(physx, "track_changes is off", PhysXError):
        physx.flush_changes()
    with refused(physx, "True or False", TypeError):
        physx.track_changes = "no"
    physx.track_changes = True
    assert height() == 1
    physx.pause_change_tracking()
    move(ball, 0, 0, 2)
    physx.write_to_stage()
    assert (physx.is_change_tracking_paused(), height()) == (True, 1)
    physx.flush_changes()
    move(ball, 0, 0, 3)
    assert height() == 2
    physx.pause_change_tracking(False)
    assert height() == 3
    physx.track_changes = False
    move(ball, 0, 0, 4)
    assert height() == 3


def test_an_unloadable_stage_changes_nothing_until_it_is_mended():
    scene = thrown()
    physx = tracked(scene, 5)
    physx.write_to_stage()
    move(prim(scene, "other"), 3, 0, 9)
    author(prim(scene, "box"), {"physics:mass": -1.0})
    for call in (lambda: physx.step(DT), physx.flush_changes):
        with refused(physx, f"{ENV}/box.*physics:mass"):
            call()
    author(prim(scene, "box"), {"physics:mass": 2.0})
    physx.step(0)
    assert (physx.step_count, read(physx, "MASS")[0], read(physx, "POSE")[1, 2]) == (5, 2, 9)


def test_a_new_warning_is_issued_once_and_is_an_error_if_strict():
    scene = thrown()
    physx, strict = tracked(scene), tracked(scene, strict=True)
    author(prim(scene, "box"), {"physxRigidBody:solveContact": False})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for mass in (2.0, 3.0):
            author(prim(scene, "box"), {"physics:mass": mass})
            physx.step(DT)
    assert ["solveContact" in str(each.message) for each in caught] == [True]
    with refused(strict, "strict.*solveContact"):
        strict.step(DT)


def test_the_stage_of_a_file_is_tracked_until_it_is_removed(tmp_path):
    space().stage.Export(str(tmp_path / "scene.usda"))
    physx = PhysX(device="cpu")
    physx.track_changes = True
    handle, _ = physx.add_usd(tmp_path / "scene.usda")
    stage = physx.get_stage(handle)
    move(stage.GetPrimAtPath(f"{ENV}/ball"), 0, 0, 2)
    physx.step(DT)
    assert read(physx, "POSE")[0, 2] == 2
    physx.remove_usd(handle)
    move(stage.GetPrimAtPath(f"{ENV}/ball"), 0, 0, 3)
    physx.step(DT)
    assert bind(physx, "POSE").count == 0


def test_one_stage_under_two_prefixes_does_not_take_its_twin_s_writes_for_edits():
    scene, physx = space(), PhysX(device="cpu")
    physx.track_changes = True
    physx.add_usd(scene.stage, "/one"), physx.add_usd(scene.stage, "/two")
    bind(physx, "POSE").view()[:, 2] = 1, 5
    physx.write_to_stage()
    author(prim(scene, "ball"), {"physics:mass": 2.0})
    physx.step(DT)
    assert (read(physx, "POSE")[:, 2].tolist(), read(physx, "MASS").tolist()) == ([1, 5], [2, 2])


def test_a_dropped_scene_is_freed_at_once():
    scene = space()
    physx = tracked(scene, 1)
    physx.write_to_stage()
    gc.disable()
    try:
        alive = weakref.ref(physx)
        del physx
        assert alive() is None
    finally:
        gc.enable()
    move(prim(scene, "ball"), 0, 0, 1)


def test_a_gpu_follows_edits_and_writes_back_as_the_cpu_does(cupy):
    results = []
    for device in ("cpu", "gpu"):
        scene = space("a", "b")
        author(prim(scene, "a"), {"physics:velocity": (3.0, 0.0, 0.0)})
        physx = tracked(scene, 2, device=device)
        pose = bind(physx, "POSE")
        physx.write_to_stage()
        move(prim(scene, "b"), 0.3, 0.02, 0)
        author(prim(scene, "a"), {"physics:mass": 3.0})
        physx.step_n_sync(6, DT)
        physx.write_to_stage()
        results.append((pose.read(np.empty((2, 7), np.float32)), scene.stage.GetSessionLayer().ExportToString()))
    assert results[0][0][1, 0] > 0.3
    assert_same_bits(results[1][0], results[0][0])
    assert results[1][1] == results[0][1]
