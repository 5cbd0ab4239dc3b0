"""Articulations and joints through clones, resets and changes of structure, and in any batch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from ovphysx import PhysX
from ovphysx.kernels.cpu.launcher import supported_lanes
from tests.api.helpers import QUARTER_TURN, assert_same_bits, env, envs, placed_at, refused
from tests.api.mechanisms import SPACING, arm, chain, joint, pendulum, workshop
from tests.robots import bind_robots, read_robots
from tests.scenes import DT, ENV, Scene, bind, box, read, state

STEPS = 40


def fill(physx, name, value):
    binding = bind_robots(physx, name)
    binding.write(np.full(binding.shape, value))


def outcome(physx, steps=STEPS):
    physx.step_n_sync(steps, DT)
    return state(physx).reshape(physx.world_count, -1, 13)


@pytest.fixture(scope="module")
def alone():
    return outcome(workshop().simulate(num_threads=1))[0]


@pytest.mark.parametrize(("worlds", "threads"), [(2, 1), (37, 2), (150, 1), (150, 3)])
def test_the_batch_and_the_threads_change_no_bit(alone, worlds, threads):
    assert_same_bits(outcome(workshop().simulate(worlds, num_threads=threads)), alone)


@pytest.mark.parametrize("lanes", supported_lanes())
def test_the_simd_width_changes_no_bit(alone, lanes, monkeypatch):
    monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
    assert_same_bits(outcome(workshop().simulate(19, contacts_per_world=1)), alone)


def test_neighbours_with_other_robots_change_no_bit(alone):
    physx = workshop().simulate(3)
    longer = Scene(ground=False)
    chain(longer, "arm", 7, position=(0, 5, 1))
    physx.add_usd(longer.stage, f"{env(1)}/guest")
    physx.step_n_sync(STEPS, DT)
    for world in (0, 2):
        assert_same_bits(state(physx, f"{env(world)}/**"), alone)


def test_a_world_with_many_robots_gives_each_its_own_bits():
    crowd = Scene()
    for index in range(200):
        chain(crowd, f"arm_{index}", 2 + index % 2, position=(0, index, 1))
    shared, single = (outcome(crowd.simulate(num_threads=threads), 10) for threads in (3, 1))
    assert_same_bits(shared, single)
    for links in (2, 3):
        assert_allclose(shared[0, 2 * (links - 2) :][:links, 2:], outcome(arm(links=links).simulate(), 10)[0, :, 2:])


def test_changes_of_structure_leave_the_future_as_it_was():
    changed, unchanged = workshop().simulate(2), workshop().simulate(2)
    for physx in (changed, unchanged):
        for name in ("DOF_POSITION_TARGET", "DOF_ACTUATION_FORCE", "DOF_ARMATURE"):
            fill(physx, name, 0.25)
        physx.step_n_sync(STEPS, DT)
        fill(physx, "DOF_VELOCITY", 0.5)
    longer = Scene(ground=False)
    chain(longer, "arm", 7, position=(0, 5, 1))
    pendulum(longer, position=(0, 6, 1))
    changed.clone(ENV, [env(2)])
    handle, _ = changed.add_usd(longer.stage, f"{env(2)}/guest")
    changed.step_n_sync(5, DT)
    changed.remove_usd(handle)
    unchanged.step_n_sync(5, DT)
    for name in ("LINK_INCOMING_JOINT_FORCE", "DOF_DRIVE_FORCE", "DOF_POSITION"):
        assert_same_bits(read_robots(changed, name)[:6], read_robots(unchanged, name))
    assert_same_bits(outcome(changed)[:2], outcome(unchanged))


def test_removing_an_earlier_stage_keeps_the_later_ones_robots_and_joints(alone):
    first = Scene(ground=False)
    chain(first, "arm", 5, position=(0, 5, 1))
    pendulum(first, position=(0, 6, 1))
    physx = PhysX(device="cpu")
    handle, _ = physx.add_usd(first.stage, "/first")
    physx.add_usd(workshop().stage)
    assert bind_robots(physx, "ROOT_POSE").prim_paths[:2] == [f"/first{ENV}/arm", f"{ENV}/arm"]
    physx.remove_usd(handle)
    assert_same_bits(outcome(physx)[0], alone)


def test_a_clone_takes_state_targets_and_properties_but_no_actuation():
    physx = workshop().simulate()
    kept = ["DOF_POSITION_TARGET", "DOF_VELOCITY_TARGET", "DOF_DAMPING", "DOF_MAX_FORCE", "BODY_MASS"]
    for name in [*kept, "DOF_ACTUATION_FORCE"]:
        fill(physx, name, 0.5)
    physx.step_n_sync(STEPS, DT)
    physx.clone(ENV, [env(1)])
    for name in [*kept, "DOF_POSITION", "DOF_VELOCITY", "ROOT_POSE", "ROOT_VELOCITY", "LINK_POSE", "LINK_VELOCITY"]:
        source, copy = np.split(read_robots(physx, name), 2)
        assert_same_bits(copy, source)
    assert read_robots(physx, "DOF_ACTUATION_FORCE")[:, 0].tolist() == [0.5] * 3 + [0] * 3


def test_a_reset_restores_state_and_targets_clears_actuation_and_keeps_properties(alone):
    physx = workshop().simulate(2)
    names = ["ROOT_POSE", "DOF_POSITION", "DOF_VELOCITY", "DOF_POSITION_TARGET", "DOF_ACTUATION_FORCE", "LINK_POSE"]
    loaded = {name: read_robots(physx, name) for name in names}
    bind_robots(physx, "ROOT_POSE").write(loaded["ROOT_POSE"] + np.array([0, 0, 1, 0, 0, 0, 0]))
    for name in names[1:-1]:
        fill(physx, name, 0.5)
    physx.step_n_sync(STEPS, DT)
    physx.reset_worlds([1])
    for name, values in loaded.items():
        assert_same_bits(read_robots(physx, name)[3:], values[3:])
        assert (read_robots(physx, name)[:3] != values[:3]).any()
    assert_same_bits(outcome(physx)[1], alone)
    fill(physx, "DOF_STIFFNESS", 7)
    physx.reset_worlds([0, 1])
    assert (read_robots(physx, "DOF_STIFFNESS")[:, :2] == 7).all()


def test_a_turned_clone_takes_its_bases_and_anchors_along(alone):
    physx = workshop().simulate(2, [[5, 0, 0, *QUARTER_TURN]])
    expected = Rotation.from_quat(QUARTER_TURN).apply(alone[:, :3].astype(float)) + np.array([5, 0, 0])
    first = outcome(physx)
    assert_allclose(first[1, :, :3], expected, atol=2e-3)
    physx.reset_worlds([0, 1])
    assert_same_bits(outcome(physx), first)


def test_a_distant_clone_loses_no_precision(alone):
    assert_same_bits(outcome(workshop().simulate(2, placed_at([(10_000, -7_000, 0)])))[1, :, 2:], alone[:, 2:])


def test_assigning_worlds_moves_no_robot_or_anchor():
    scene = Scene()
    for index in range(2):
        scene.stage.DefinePrim(f"{ENV}/cell_{index}", "Xform")
        chain(scene, f"cell_{index}/rod", 2, "Revolute", (0, 3 * index, 1))
        pendulum(scene, f"cell_{index}/bob", (0, 3 * index + 1, 1))
    apart, together = scene.simulate(substeps=6), scene.simulate(substeps=6)
    apart.assign_worlds([f"{ENV}/cell_0/rod", f"{ENV}/cell_0/bob", f"{ENV}/cell_1"])
    assert bind_robots(apart, "ROOT_POSE").worlds.tolist() == [0, 2]
    for physx in (apart, together):
        physx.step_n_sync(STEPS, DT)
    assert_allclose(state(apart), state(together), atol=1e-3)


@pytest.mark.parametrize("carried", [False, True])
def test_a_joint_outside_the_source_goes_with_its_body(carried):
    scene = Scene()
    carrier = scene.body("/World/gantry", box(0.05), (0, 0, 2), kinematic=True) if carried else None
    pendulum(scene, position=(0, 0, 1), carrier=carrier)
    physx = scene.simulate()
    physx.clone(f"{ENV}/bob", [f"{env(1)}/bob"], placed_at([(SPACING, 4, 1)]))
    physx.step_n_sync(STEPS, DT)
    arms = read(physx, "POSE", "/World/envs/*/bob")[:, :3] - [(0, 0, 1), (0, 4, 1)]
    assert_allclose(np.linalg.norm(arms, axis=1), SPACING, atol=2e-3)
    assert_allclose(arms[1], arms[0], atol=1e-4)
    assert arms[0, 2] < -0.1


def test_a_source_that_is_a_link_places_its_base():
    scene = Scene(ground=False)
    outer = scene.body("robot", box(0.05), (0, 0, 1))
    outer.AddAppliedSchema("PhysicsArticulationRootAPI")
    joint(scene, "hinge", "Revolute", outer, scene.body("robot/inner", box(0.05), (SPACING, 0, 0)), (0.1, 0, 1))
    physx = scene.simulate()
    fill(physx, "DOF_POSITION", 0.5)
    physx.step_n_sync(STEPS, DT)
    physx.clone(f"{ENV}/robot", ["/copy"], placed_at([(3, 4, 5)]))
    assert bind_robots(physx, "ROOT_POSE").prim_paths == [f"{ENV}/robot", "/copy"]
    assert_allclose(read_robots(physx, "ROOT_POSE")[1], (3, 4, 5, 0, 0, 0, 1), atol=1e-5)
    assert_array_equal(*read_robots(physx, "DOF_POSITION"))


@pytest.mark.parametrize(
    ("part", "culprit"),
    [("arm/link_1", f"articulation {ENV}/arm"), ("left", "joint .*/tie"), ("carrier", "joint .*/bob_hinge")],
)
def test_nothing_that_is_joined_can_be_split_across_worlds(part, culprit):
    scene = arm()
    left, right = (scene.body(name, box(0.05), (x, 2, 1)) for x, name in enumerate(["left", "right"]))
    joint(scene, "tie", "Spherical", left, right, (0.5, 2, 1))
    pendulum(scene, carrier=scene.body("carrier", box(0.05), (0, -1, 2), kinematic=True))
    physx = scene.simulate()
    with refused(physx, f"{culprit} would be split"):
        physx.clone(f"{ENV}/{part}", ["/copy"])
    with refused(physx, f"{culprit} would be split"):
        physx.assign_worlds([f"{ENV}/bob", f"{ENV}/{part}"])


def test_a_clone_of_a_clone_joins_an_existing_world():
    physx = arm().simulate(3)
    physx.clone(f"{env(2)}/arm", [f"{env(0)}/second"], placed_at([(0, 2, 0)]), env_ids=[0])
    binding = bind_robots(physx, "DOF_POSITION")
    assert binding.prim_paths == [f"{ENV}/arm", f"{ENV}/second", *(f"{path}/arm" for path in envs(1, 3))]
    physx.step_n_sync(STEPS, DT)
    assert_allclose(binding.read(), binding.read()[[0] * 4], atol=1e-4)
    assert bind(physx, "POSE").worlds.tolist() == [0] * 6 + [1] * 3 + [2] * 3


@pytest.mark.parametrize("links", [2, 30])
def test_tiles_hold_whole_batches_of_robots(links):
    physx = arm(links=links).simulate(400, num_threads=8)
    physx.warmup()
    tiles = physx._core.engine.storage.download("tile")[1:]
    assert len(tiles) >= 8
    assert ((tiles["end_robot"] - tiles["first_robot"])[:-1] % 16 == 0).all()
