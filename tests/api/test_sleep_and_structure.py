"""Sleeping bodies through changes of structure."""

import numpy as np
import pytest

from tests.api.helpers import assert_same_bits, env, placed_at
from tests.scenes import DT, ENV, Scene, bind, box, read, state, trajectory
from tests.showcase import SLEEPY


def sleeping_on_a_table(worlds):
    scene = Scene()
    scene.collider("/table", box(0.5), (0, 0, 0.5))
    scene.body("cube", box(0.05), (0, 0, 1.05), attributes=SLEEPY)
    physx = scene.simulate(worlds)
    physx.step_n_sync(120, DT)
    assert not read(physx, "VELOCITY").any()
    return physx


def hanging():
    scene = Scene()
    scene.body("cube", box(0.05), (0, 0, 1), attributes=SLEEPY | {"physics:startsAsleep": True})
    return scene


def heights_later(physx):
    return trajectory(physx, 120, pattern="/cube")[-1, :, 2]


def test_the_copy_of_a_sleeper_falls_where_it_has_no_support_and_its_source_sleeps_on():
    physx = sleeping_on_a_table(2)
    before = state(physx)
    physx.clone(ENV, [env(2), env(3)], placed_at([(0.1, 0, 0), (5, 0, 0)]))
    assert heights_later(physx)[2:] == pytest.approx([1.05, 0.05], abs=1e-3)
    assert_same_bits(state(physx)[:2], before)


def test_a_sleeper_falls_when_its_support_goes_to_another_world():
    physx = sleeping_on_a_table(2)
    physx.assign_worlds([env(0), "/table"])
    assert heights_later(physx) == pytest.approx([0.05, 1.05], abs=1e-3)


@pytest.mark.parametrize(("prefix", "lifted"), [("/shared", [1, 1]), (f"{env(1)}/own", [0, 1])])
def test_a_new_collider_lifts_the_sleepers_of_the_worlds_that_see_it(prefix, lifted):
    physx, mat = sleeping_on_a_table(2), Scene(ground=False)
    mat.collider("/mat", box(0.4, 0.4, 0.02), (0, 0, 1))
    physx.add_usd(mat.stage, prefix)
    assert heights_later(physx) == pytest.approx(1.05 + 0.02 * np.array(lifted), abs=1e-3)


def test_a_collider_that_is_cloned_into_a_world_lifts_its_sleepers():
    physx = sleeping_on_a_table(2)
    physx.clone("/table", ["/higher"], placed_at([(0, 0, 0.52)]), env_ids=[1])
    assert heights_later(physx) == pytest.approx([1.05, 1.07], abs=1e-3)


def test_a_body_that_starts_asleep_sleeps_on_while_the_scene_is_built():
    physx = hanging().simulate(2)
    physx.step(DT)
    physx.add_usd(hanging().stage, "/second")
    physx.assign_worlds([env(1), env(0), "/second"])
    physx.clone(ENV, [env(2)])
    assert heights_later(physx).tolist() == [1] * 4


def test_a_body_that_starts_asleep_wakes_when_its_world_loses_a_collider():
    physx = hanging().simulate(2)
    physx.remove_usd(physx.add_usd(Scene().stage, f"{env(1)}/more")[0])
    assert heights_later(physx) == pytest.approx([1, 0.05], abs=1e-3)


@pytest.mark.parametrize("moves", [True, False])
@pytest.mark.parametrize("route", ["restored", "held"])
def test_a_sleeper_falls_if_its_shared_support_left_while_it_was_not_looking(route, moves):
    scene = Scene()
    scene.body("/World/lift", box(0.5, 0.5, 0.1), (0, 0, 0.9), kinematic=True)
    scene.body("box", box(0.1), (0, 0, 1.1), attributes={"physxRigidBody:sleepThreshold": 5e-3})
    physx, path = scene.simulate(2), "/World/envs/env_1/box"
    physx.step_n_sync(120, DT)
    assert physx.is_sleeping(path)
    saved = physx.capture_state([1])
    bind(physx, "POSE", "/World/lift").write(np.array([[0, 0, 0.4 if moves else 0.9, 0, 0, 0, 1]], np.float32))
    physx.step_n_sync(2, DT, worlds=[0] if route == "held" else None)
    if route == "restored":
        physx.restore_state(saved)
    assert physx.is_sleeping(path) != moves
    physx.step_n_sync(120, DT)
    assert read(physx, "POSE", path)[0, 2] == pytest.approx(0.6 if moves else 1.1, abs=1e-3)
