"""Cloning, and what each world sees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pxr import UsdGeom, UsdPhysics
from scipy.spatial.transform import Rotation

from tests.api.helpers import QUARTER_TURN, assert_same_bits, by_write, env, envs, placed_at, resting_box, space
from tests.scenes import DT, ENV, Scene, bind, box, jumble, read, sphere, state, trajectory


def settled_heights(physx, pattern="/**"):
    physx.step_n_sync(120, DT)
    return read(physx, "POSE", pattern)[:, 2].astype(float).round(2).tolist()


def table_scene(table="table", **body):
    """A ball that rests at 0.6 on the table, or at 0.1 on the ground."""
    scene = Scene()
    ball = scene.body("ball", sphere(0.1), (0, 0, 0.7))
    make = scene.body if body else scene.collider
    return scene, ball, make(table, box(0.25), (0, 0, 0.25), **body)


def test_worlds_in_one_place_never_touch():
    scene = jumble(8)
    alone = trajectory(scene.simulate(), 60)
    physx = scene.simulate(5)
    assert physx.world_count == 5
    assert_array_equal(physx.world_origins, np.zeros((5, 3)))
    assert_same_bits(trajectory(physx, 60).reshape(60, 5, 8, 13), alone[:, None])


def test_a_parent_transform_is_the_world_pose_of_the_targets_root():
    scene = Scene(gravity=(0, 0, 0), ground=False)
    source, target = Rotation.from_rotvec([0.2, 0.4, -0.3]), Rotation.from_rotvec([-1.0, 0.3, 0.7])
    scene.collider("/rig", sphere(0.01), (3, 2, 1), source.as_quat())
    scene.body("/rig/ball", sphere(0.1), (1, 0, 0), QUARTER_TURN, velocity=(1, 0, 0), spin=(0, 2, 0))
    physx = scene.simulate()
    before = state(physx)[0]
    physx.clone("/rig", ["/copy"], [[10, 20, 30, *(2 * target.as_quat())]])
    assert physx.world_origins.tolist() == [[3, 2, 1], [10, 20, 30]]
    for _ in range(2):
        original, copy = state(physx)
        assert_allclose(original, before, atol=1e-6)
        assert_allclose(copy[:3], target.apply([1, 0, 0]) + np.array([10, 20, 30]), atol=1e-5)
        assert Rotation.from_quat(copy[3:7]).approx_equal(target * Rotation.from_quat(QUARTER_TURN), atol=1e-6)
        turn = target * source.inv()
        assert_allclose(copy[7:].reshape(2, 3), turn.apply(before[7:].reshape(2, 3).copy()), atol=1e-6)
        physx.step(0.1)
        physx.reset_worlds([0, 1])


def test_static_colliders_move_and_turn_with_their_clone():
    scene = Scene()
    scene.collider("table", box(0.25), (2, 0, 0.25))
    scene.body("ball", sphere(0.1), (2, 0, 0.7))
    physx = scene.simulate(3, [[5, 5, 1, *QUARTER_TURN], [0, 9, 0, 0, 0, 0, 1]])
    assert settled_heights(physx) == [0.6, 1.6, 0.6]
    assert_allclose(read(physx, "POSE")[:, :2], [[2, 0], [5, 7], [2, 9]], atol=1e-4)


def test_a_static_collider_outside_the_worlds_stays_where_it_is_for_all_of_them():
    scene, _, _ = table_scene("/World/table")
    assert settled_heights(scene.simulate(3, placed_at([(0.1, 0, 0), (2, 0, 0)]))) == [0.6, 0.6, 0.1]


def test_a_kinematic_body_outside_the_worlds_carries_them_all():
    scene, _, _ = table_scene("/World/table", kinematic=True)
    physx = scene.simulate(3, placed_at([(0.1, 0, 0), (2, 0, 0)]))
    table = bind(physx, "POSE", "/World/table")
    for height in np.linspace(0.25, 0.75, 120):
        table.write([[0, 0, height, 0, 0, 0, 1]])
        physx.step(DT)
    assert settled_heights(physx, "/ball") == [1.1, 1.1, 0.1]
    by_write(bind(physx, "DISABLE_SIMULATION", "/World/table"), 1)
    assert settled_heights(physx, "/ball") == [0.1, 0.1, 0.1]


def test_a_kinematic_body_inside_a_world_moves_only_there():
    scene, _, _ = table_scene(kinematic=True)
    physx = scene.simulate(3)
    bind(physx, "POSE", f"{env(1)}/table").write([[0, 0, -1, 0, 0, 0, 1]])
    assert settled_heights(physx, "/ball") == [0.6, 0.1, 0.6]


def test_a_dynamic_body_outside_the_worlds_belongs_to_world_0():
    scene, _, _ = table_scene("/World/table", mass=5)
    physx = scene.simulate(2)
    assert bind(physx, "POSE", "/World/table").worlds.tolist() == [0]
    assert settled_heights(physx, "/ball") == [0.6, 0.1]


def test_cloning_the_root_copies_everything():
    scene, _, _ = table_scene("/World/table")
    physx = scene.simulate()
    physx.clone("/", ["/a", "/b"], placed_at([(5, 0, -3), (0, 0, 0.2)]))
    assert bind(physx, "POSE").prim_paths == [f"{prefix}{ENV}/ball" for prefix in ("", "/a", "/b")]
    assert settled_heights(physx) == [0.6, -2.4, 0.8]


def test_env_ids_put_copies_into_existing_worlds_so_that_worlds_differ():
    scene, _, _ = table_scene("/props/table")
    physx = scene.simulate(4, placed_at([(10, 0, 0), (20, 0, 0), (20, 0, 0)]))
    physx.clone("/props", [f"{env(2)}/props"], placed_at([(20, 0, 0)]), env_ids=[2])
    assert physx.world_count == 4
    assert settled_heights(physx) == [0.6, 0.1, 0.6, 0.1]


def test_env_ids_may_skip_worlds_and_share_one():
    physx = resting_box().simulate()
    physx.clone(ENV, ["/low", "/high"], placed_at([(1, 0, 0), (1, 0, 0.3)]), env_ids=[3, 3])
    physx.clone(ENV, ["/next"])
    assert bind(physx, "POSE").worlds.tolist() == [0, 3, 3, 4]
    assert settled_heights(physx) == [0.1, 0.1, 0.3, 0.1]
    assert physx.world_status().tolist() == [0] * 5


def test_a_clone_can_be_cloned():
    scene, _, _ = table_scene()
    physx = scene.simulate(2, [[5, 0, 1, *QUARTER_TURN]])
    bind(physx, "MASS").write([1, 3])
    physx.clone(env(1), [env(2)])
    physx.clone(env(2), [env(3)], placed_at([(0, 7, 2)]))
    assert physx.world_origins.tolist() == [[0, 0, 0], [5, 0, 1], [5, 0, 1], [0, 7, 2]]
    assert read(physx, "MASS").tolist() == [1, 3, 3, 3]
    assert_allclose(read(physx, "POSE")[3], [0, 7, 2.7, 0, 0, 0, 1], atol=1e-6)
    assert settled_heights(physx) == [0.6, 1.6, 1.6, 2.6]


def test_a_clone_in_mid_run_starts_from_the_present_and_resets_to_the_start():
    physx = jumble(4).simulate()
    start = state(physx)
    physx.step_n_sync(5, DT)
    bind(physx, "SHAPE_FRICTION_AND_RESTITUTION").view()[...] = 0.25
    present = state(physx)
    physx.clone(ENV, [env(1)])
    assert_same_bits(state(physx).reshape(2, 4, 13), present)
    assert_array_equal(read(physx, "SHAPE_FRICTION_AND_RESTITUTION"), 0.25)
    physx.reset_worlds([1])
    assert_same_bits(state(physx), np.concatenate([present, start]))


def test_the_copy_of_a_body_that_has_moved_is_put_at_its_parent_transform():
    physx = space().simulate()
    bind(physx, "POSE").write([[1, 2, 3, *QUARTER_TURN]])
    bind(physx, "VELOCITY").write([[0, 1, 0, 0, 0, 0]])
    physx.clone(f"{ENV}/ball", ["/copy"], placed_at([(8, 0, 0)]))
    assert_allclose(state(physx)[1], [8, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0], atol=1e-6)
    physx.reset_worlds([1])
    assert read(physx, "POSE")[1].tolist() == [8, 0, 0, 0, 0, 0, 1]


def test_assign_worlds_parts_loaded_subtrees_that_differ_without_moving_them():
    scene = Scene()
    for name, x in (("a", 0), ("b", 0.125), ("c", 4096)):
        UsdGeom.Xform.Define(scene.stage, f"/{name}").AddTranslateOp().Set((x, 0, 0))
        scene.body(f"/{name}/ball", sphere(0.1), (0, 0, 0.7))
    scene.collider("/b/table", box(0.25), (0, 0, 0.25))
    scene.body("/c/box", box(0.15), (0, 0, 0.15))
    physx = scene.simulate()
    before = state(physx)
    physx.assign_worlds(["/c", "/a", "/b"])
    assert physx.world_origins[:, 0].tolist() == [4096, 0, 0.125]
    assert bind(physx, "POSE").worlds.tolist() == [0, 0, 1, 2]
    assert_same_bits(state(physx), before[[2, 3, 0, 1]])
    assert settled_heights(physx) == [0.4, 0.15, 0.1, 0.6]


@pytest.mark.parametrize("table", ["table", "/World/table"], ids=["own", "shared"])
@pytest.mark.parametrize("means", ["pair", "groups"])
def test_clones_keep_their_filters(table, means):
    scene, ball, table = table_scene(table)
    scene.body("witness", sphere(0.05), (0.19, 0.19, 0.7))
    if means == "pair":
        UsdPhysics.FilteredPairsAPI.Apply(table).CreateFilteredPairsRel().AddTarget(ball.GetPath())
    else:
        groups = [UsdPhysics.CollisionGroup.Define(scene.stage, f"/World/group_{i}") for i in range(2)]
        for group, prim in zip(groups, (ball, table), strict=True):
            group.GetCollidersCollectionAPI().CreateIncludesRel().AddTarget(prim.GetPath())
        groups[0].CreateFilteredGroupsRel().AddTarget(groups[1].GetPath())
    physx = scene.simulate(2)
    physx.clone(env(1), [env(2)])
    assert settled_heights(physx) == [0.1, 0.55] * 3


def test_a_filter_holds_between_parts_that_are_cloned_one_after_the_other():
    scene, ball, table = table_scene()
    UsdPhysics.FilteredPairsAPI.Apply(table).CreateFilteredPairsRel().AddTarget(ball.GetPath())
    physx, count = scene.simulate(), 4096
    for part, order in (("table", 1), ("ball", -1)):
        worlds = np.arange(1, count)[::order]
        physx.clone(f"{ENV}/{part}", [f"{env(world)}/{part}" for world in worlds], env_ids=worlds)
    assert len(physx._core.structure().exclusions) < 4 * count, "not one for every two worlds"
    assert settled_heights(physx) == [0.1] * count


def test_no_targets_clone_nothing():
    physx = resting_box().simulate()
    physx.clone(ENV, [], np.zeros((0, 7)), env_ids=[])
    assert (physx.world_count, bind(physx, "POSE").count) == (1, 1)


def test_thousands_of_worlds_are_cloned_in_order():
    physx = jumble(10).simulate(4096, placed_at([(i, 0, 0) for i in range(1, 4096)]))
    binding = bind(physx, "POSE", "/World/envs/*/body_3")
    assert binding.prim_paths == [f"{path}/body_3" for path in envs(4096)]
    assert_array_equal(binding.worlds, np.arange(4096))
    assert_allclose(binding.view()[:, 0] - binding.view()[0, 0], np.arange(4096), rtol=1e-6)
