"""Adding, removing and releasing."""

import gc
import weakref
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pxr import UsdGeom, UsdPhysics

from ovphysx import PhysX, PhysXError, PhysXWarning
from ovphysx.tensors.types import LOADS, ROBOT_SPECS, SPECS
from tests.api.helpers import PROPERTIES, assert_same_bits, both_routes, env, placed_at, resting_box, space
from tests.scenes import DT, ENV, G, Scene, bind, box, box_hull, jumble, read, sphere, state, trajectory

ORIGINALS = "/World/envs/env_[01]/*"


def bystanders():
    """Far from everything, but with what renumbers a model: a body, a hull, a static collider and a group."""
    scene = Scene(ground=False)
    scene.body("/crate", box_hull(0.3, 0.2, 0.1), (50, 0, 1))
    scene.collider("/wall", box(1), (60, 0, 0))
    group = UsdPhysics.CollisionGroup.Define(scene.stage, "/group")
    group.GetCollidersCollectionAPI().CreateIncludesRel().AddTarget("/wall")
    group.CreateFilteredGroupsRel().AddTarget("/group")
    return scene.stage


def running_pile():
    """Two worlds in mid-fall on a moving kinematic tray, behind an older stage."""
    scene = jumble(12)
    scene.body("/World/tray", box(1, 1, 0.01), (0, 0, 0.01), kinematic=True)
    physx = PhysX(device="cpu")
    physx.add_usd(bystanders(), "/first")
    physx.add_usd(scene.stage)
    physx.clone(ENV, [env(1)], placed_at([(0.25, 0, 0)]))
    physx.step_n_sync(45, DT)
    return physx


CHANGES = {
    "add_usd": lambda physx: physx.add_usd(bystanders(), "/more"),
    "remove_usd": lambda physx: physx.remove_usd(1),
    "clone": lambda physx: physx.clone(ENV, [env(2), env(3)]),
    "assign_worlds": lambda physx: physx.assign_worlds([env(0), env(1)]),
}
ENDINGS = {"reset": PhysX.reset, "release": PhysX.release}


@both_routes
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_structure_keeps_state_pending_writes_and_every_bit_of_the_future(change, put):
    outcomes = []
    for changed in (False, True):
        physx = running_pile()
        put(bind(physx, "POSE", "/World/tray"), [0.002, 0, 0.011, 0, 0, 0, 1])
        for name, value in (("FORCE", 3), ("WRENCH", 0.01), ("MASS", 2), ("REST_OFFSET", 1e-3), ("VELOCITY", 0.1)):
            put(bind(physx, name, "/body_5"), value)
        if changed:
            CHANGES[change](physx)
        present = [read(physx, name, ORIGINALS) for name in ("POSE", "VELOCITY", "ACCELERATION", *PROPERTIES)]
        outcomes.append([*present, trajectory(physx, 40, pattern=ORIGINALS)])
    for actual, expected in zip(*outcomes, strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("change", CHANGES | ENDINGS)
def test_older_bindings_raise_and_older_arrays_are_cut_loose(change):
    physx = running_pile()
    binding = bind(physx, "VELOCITY")
    view, kept = binding.view(), binding.read()
    (CHANGES | ENDINGS)[change](physx)
    for call in (binding.read, binding.view, binding.__dlpack__, lambda: binding.write(kept)):
        with pytest.raises(PhysXError, match=f"made before {change}"):
            call()
    if change != "release":
        physx.step(DT)
        assert_same_bits(view, kept)
        view[...] = np.nan
        physx.step(DT)
        assert_array_equal(physx.world_status(), 0)


def test_a_prefix_lets_one_stage_be_loaded_twice_into_one_world():
    scene, physx = Scene(), PhysX(device="cpu")
    ball = scene.body("/ball", sphere(0.1), (0, 0, 0.1))
    first, _ = physx.add_usd(scene.stage, "/a")
    ball.GetAttribute("xformOp:translate").Set((0, 0, 0.5))
    second, op = physx.add_usd(scene.stage, "/b/deep")
    physx.wait_op(op)
    assert first != second
    assert bind(physx, "POSE").prim_paths == ["/a/ball", "/b/deep/ball"]
    physx.step_n_sync(120, DT)
    assert_allclose(read(physx, "POSE")[:, 2], [0.1, 0.3], atol=1e-3)
    physx.clone("/b", ["/c"], placed_at([(2, 0, 0)]))
    assert_allclose(read(physx, "POSE", "/c/deep/ball")[:, :3], [[2, 0, 0.3]], atol=1e-3)


def test_a_stage_loaded_below_a_world_joins_it():
    physx, shelf = resting_box().simulate(3, placed_at([(1, 0, 0), (1, 0, 0)])), Scene(ground=False)
    shelf.body("/lid", box(0.1), (1, 0, 0.35))
    physx.add_usd(shelf.stage, f"{env(2)}/extra")
    physx.step_n_sync(60, DT)
    assert bind(physx, "POSE").worlds.tolist() == [0, 1, 2, 2]
    assert_allclose(read(physx, "POSE", "/lid")[:, :3], [[1, 0, 0.3]], atol=1e-3)


def test_removing_a_stage_takes_its_clones_and_worlds_along():
    scene, physx = resting_box(ground=False), Scene().simulate()
    for _ in range(2):
        handle, _ = physx.add_usd(scene.stage)
        physx.clone(ENV, [env(1), env(2)])
        physx.step_n_sync(30, DT)
        assert_allclose(read(physx, "POSE")[:, 2], [0.1] * 3, atol=1e-3)
        physx.remove_usd(handle)
        assert (physx.world_count, bind(physx, "POSE").count) == (1, 0)
    with pytest.raises(PhysXError, match=f"handle {handle}"):
        physx.remove_usd(handle)


def test_what_rested_on_a_removed_collider_falls():
    physx = resting_box(ground=False).simulate(2)
    handle, _ = physx.add_usd(Scene().stage)
    physx.step_n_sync(60, DT)
    physx.remove_usd(handle)
    physx.step(0.1)
    assert_allclose(read(physx, "VELOCITY")[:, 2], -0.1 * G, rtol=1e-3)


def test_removing_a_stage_undoes_its_gravity():
    scene = space()
    scene.stage.RemovePrim("/World/physics")
    physx = scene.simulate()
    handle, _ = physx.add_usd(Scene(gravity=(2, 0, 0), ground=False).stage)
    physx.step(0.1)
    physx.remove_usd(handle)
    physx.step(0.1)
    assert_allclose(read(physx, "VELOCITY")[0, :3], [0.2, 0, -0.1 * G], rtol=1e-5)


def test_a_further_stage_in_other_units_is_reported():
    physx, other = space().simulate(), space("/other")
    UsdGeom.SetStageMetersPerUnit(other.stage, 0.01)
    with pytest.warns(PhysXWarning, match="meters_per_unit=0.01"):
        physx.add_usd(other.stage)


def test_after_a_reset_the_scene_is_as_good_as_new():
    physx, scene = space().simulate(3), jumble(4)
    physx.reset()
    assert (physx.world_count, bind(physx, "POSE").count) == (1, 0)
    physx.add_usd(scene.stage)
    assert_same_bits(trajectory(physx, 30), trajectory(scene.simulate(), 30))


def test_a_released_scene_refuses_everything_but_another_release():
    with space().simulate() as physx:
        physx.step(DT)
    physx.release()
    physx.destroy()
    calls = [physx.reset, physx.warmup, physx.wait_all, physx.world_status, lambda: physx.world_count]
    changes = [partial(change, physx) for change in CHANGES.values()]
    for call in [*calls, lambda: physx.step(DT), lambda: bind(physx, "POSE"), *changes]:
        with pytest.raises(PhysXError, match="released"):
            call()


def only_scenery():
    scene = Scene()
    scene.collider("table", box(1))
    return scene.simulate(3)


@pytest.mark.parametrize(
    "make",
    [lambda: PhysX(device="cpu"), lambda: Scene(ground=False).simulate(), only_scenery],
    ids=["nothing loaded", "empty stage", "only scenery"],
)
def test_a_scene_without_bodies_steps_and_binds(make):
    physx = make()
    physx.warmup_gpu()
    physx.wait_op(physx.step(DT), timeout_ns=0)
    physx.reset_worlds([0])
    physx.step_n_sync(3, DT)
    assert physx.world_status().tolist() == [0] * physx.world_count
    for kind, spec in (SPECS | ROBOT_SPECS).items():
        binding = physx.create_tensor_binding("/**", tensor_type=kind)
        if spec.watch is not None:
            binding.write(np.zeros(binding.shape))
        if not (spec.watch or 0) & LOADS:
            assert binding.read().size == 0


@pytest.mark.parametrize("ground", [False, True])
def test_a_body_without_colliders_falls_through_everything(ground):
    scene = Scene(ground=ground)
    scene.body("ghost", None, (0, 0, 1))
    physx = scene.simulate(2)
    material = bind(physx, "SHAPE_FRICTION_AND_RESTITUTION")
    material.write(np.zeros((2, 0, 3)))
    physx.step_n_sync(120, DT)
    assert_allclose(state(physx)[:, 2], 1 - G / 2, rtol=1e-5)


def test_a_scene_that_is_dropped_with_steps_queued_keeps_its_buffers_until_they_are_done(emulated_gpu):
    physx = space().simulate(device="gpu")
    physx.step(DT)
    stream, was_done = physx.stream, []
    weakref.finalize(physx._core.ensure_engine().storage, lambda: was_done.append(stream.done))
    assert not stream.done
    del physx
    gc.collect()
    assert was_done == [True]


def test_a_large_batch_keeps_what_one_world_alone_has_through_a_change_of_structure():
    """Columns that hold only zeros are not copied, so a single value far down one must be noticed."""
    scene = Scene(gravity=(0, 0, 0), ground=False)
    scene.body("ball", sphere(0.1))
    with scene.simulate(3000) as physx:
        bind(physx, "FORCE", "/World/envs/env_2999/ball").write(np.array([[0, 0, 120]]))
        physx.clone(ENV, [f"/World/more_{index}" for index in range(3000)])
        physx.step(1 / 120)
        speeds = read(physx, "VELOCITY")[:, 2]
    assert np.flatnonzero(speeds).tolist() == [2999]
    assert speeds[2999] == pytest.approx(1)
