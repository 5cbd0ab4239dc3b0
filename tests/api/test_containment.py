"""A world that turns non-finite harms no other, and a reset makes a world new."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovphysx import PhysXWarning, WorldStatus
from tests.api.helpers import assert_same_bits, both_routes, by_write, env, envs, placed_at, space
from tests.scenes import DT, ENV, Scene, bind, box, jumble, read, state, trajectory

FROZEN = WorldStatus.NON_FINITE


def poison(physx, name, world=1, value=np.nan, body="body_0"):
    """Steps once, which must report that world."""
    bind(physx, name, f"{env(world)}/{body}").view()[0, 0] = value
    with pytest.warns(PhysXWarning, match=f"world {world} turned non-finite") as reports:
        physx.step(DT)
    assert [report.filename for report in reports] == [__file__]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FORCE", np.nan),
        ("FORCE", np.inf),
        ("WRENCH", np.nan),
        ("POSE", np.nan),
        ("POSE", -np.inf),
        ("VELOCITY", np.nan),
        ("VELOCITY", np.inf),
    ],
)
def test_a_nan_stays_in_its_world_and_a_reset_makes_that_world_new(name, value):
    scene = jumble(4)
    clean, physx = scene.simulate(64), scene.simulate(64)
    fresh = trajectory(clean, 61).reshape(61, 64, 4, 13)
    physx.step_n_sync(30, DT)
    poison(physx, name, 2, value)
    after = trajectory(physx, 30).reshape(30, 64, 4, 13)
    healthy = np.arange(64) != 2
    assert_array_equal(physx.world_status(), FROZEN * ~healthy)
    assert_same_bits(after[:, healthy], fresh[31:, healthy])
    assert_same_bits(after[:, 2, 1:], fresh[29, 2, 1:])

    physx.reset_worlds([2])
    assert_array_equal(physx.world_status(), 0)
    assert_same_bits(trajectory(physx, 61, pattern=f"{env(2)}/*"), fresh[:, 2])


@both_routes
@pytest.mark.parametrize("name", ["FORCE", "POSE", "VELOCITY"])
def test_writing_finite_state_revives_a_world(name, put):
    physx = jumble(4).simulate(2)
    start = state(physx)
    physx.step_n_sync(30, DT)
    poison(physx, name)
    put(bind(physx, "POSE"), start[:, :7])
    put(bind(physx, "VELOCITY"), start[:, 7:])
    assert physx.world_status().tolist() == [0, 0]
    future = trajectory(physx, 30)
    assert_same_bits(future[:, 4:], future[:, :4])


def test_writing_the_state_that_a_frozen_world_kept_revives_it():
    physx = jumble(4).simulate(3)
    for world in (1, 2):
        poison(physx, "FORCE", world)
    pose = bind(physx, "POSE")
    pose.write(pose.read(), indices=[5])
    assert physx.world_status().tolist() == [0, 0, FROZEN]


@both_routes
def test_a_world_stays_frozen_without_a_second_report_while_any_nan_is_left(put):
    physx = jumble(4).simulate(2)
    poison(physx, "VELOCITY")
    other = bind(physx, "VELOCITY", f"{env(1)}/body_1")
    for speed in (1, 2):
        put(other, speed)
        assert physx.world_status().tolist() == [0, FROZEN]
        physx.step(DT)


@both_routes
def test_moving_a_kinematic_body_revives_nothing(put):
    scene = jumble(1)
    scene.body("/World/lift", box(0.1), (5, 0, 1), kinematic=True)
    physx = scene.simulate(2)
    poison(physx, "FORCE", 0)
    put(bind(physx, "POSE", "/World/lift"), [5, 0, 2, 0, 0, 0, 1])
    physx.step(DT)
    assert physx.world_status().tolist() == [FROZEN, 0]
    assert read(physx, "VELOCITY", "/World/lift")[0, 2] == pytest.approx(1 / DT)


def test_a_world_that_fails_again_is_reported_again():
    physx = jumble(1).simulate(2)
    for _ in range(2):
        poison(physx, "FORCE")
        physx.reset_worlds([1])


def test_one_report_covers_all_worlds_that_fail_together():
    physx = space().simulate(20)
    by_write(bind(physx, "FORCE"), np.nan)
    with pytest.warns(PhysXWarning, match="worlds 0, 1, .* and 12 more") as reports:
        physx.step_n_sync(5, DT)
    assert len(reports) == 1


def test_flags_follow_their_bodies_through_changes_of_structure():
    physx = jumble(1).simulate(3)
    poison(physx, "FORCE")
    physx.clone(ENV, [env(3)])
    physx.step(DT)
    assert physx.world_status().tolist() == [0, FROZEN, 0, 0]
    physx.assign_worlds([env(1), env(0), *envs(2, 4)])
    assert physx.world_status().tolist() == [FROZEN, 0, 0, 0]


def test_a_flag_goes_with_the_last_body_of_its_world():
    physx = jumble(1).simulate()
    poison(physx, "VELOCITY", 0)
    physx.add_usd(Scene().stage, "/scenery")
    physx.remove_usd(1)
    assert physx.world_status().tolist() == [0]


@pytest.mark.parametrize("worlds", [[1, 3], np.array([3, 1, 1], np.uint8), [False, True, False, True]], ids=str)
def test_a_reset_repeats_the_past_of_those_worlds_and_leaves_the_others_their_future(worlds):
    scene, places = jumble(8), placed_at([(100 * i, 0, 0) for i in range(1, 4)])
    expected = trajectory(scene.simulate(4, places), 80).reshape(80, 4, 8, 13)
    physx = scene.simulate(4, places)
    start = state(physx).reshape(4, 8, 13)
    physx.step_n_sync(40, DT)
    for name in ("FORCE", "WRENCH", "VELOCITY"):
        by_write(bind(physx, name, "/World/envs/env_[13]/*"), 5)
    physx.reset_worlds(worlds)
    assert_same_bits(state(physx).reshape(4, 8, 13)[1::2], start[1::2])
    assert_array_equal(read(physx, "ACCELERATION").reshape(4, -1)[1::2], 0)
    future = trajectory(physx, 40).reshape(40, 4, 8, 13)
    assert_same_bits(future[:, 1::2], expected[:40, 1::2])
    assert_same_bits(future[:, ::2], expected[40:, ::2])


@both_routes
def test_a_reset_keeps_written_properties_and_the_forces_of_other_worlds(put):
    physx = space().simulate(2)
    put(bind(physx, "MASS"), 4)
    put(bind(physx, "FORCE"), [8, 0, 0])
    physx.reset_worlds([0])
    physx.reset_worlds([])
    physx.step(0.5)
    assert read(physx, "MASS").tolist() == [4, 4]
    assert read(physx, "VELOCITY")[:, 0] == pytest.approx([0, 1], rel=1e-5)


def test_a_shared_kinematic_body_is_reset_only_with_all_worlds():
    scene = space()
    for path in ("/World/lift", "paddle"):
        scene.body(path, box(0.1), (5, 0, 0), kinematic=True)
    physx = scene.simulate(2)
    pose = bind(physx, "POSE", "/(lift|paddle)")
    by_write(pose, [6, 0, 0, 0, 0, 0, 1])
    physx.step(DT)
    physx.reset_worlds([0])
    physx.step(DT)
    assert dict(zip(pose.prim_paths, pose.read()[:, 0], strict=True)) == {
        f"{env(0)}/paddle": 5,
        "/World/lift": 6,
        f"{env(1)}/paddle": 6,
    }
    physx.reset_worlds([0, 1])
    assert pose.read()[:, 0].tolist() == [5, 5, 5]
    physx.step(DT)
    assert_array_equal(read(physx, "VELOCITY"), 0)
