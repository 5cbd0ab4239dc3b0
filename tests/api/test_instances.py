"""Point instances are ordinary rows."""

import sys

import pytest

from ovphysx import PhysX
from tests.api.helpers import assert_same_bits, env, placed_at, refused, space
from tests.scenes import DT, ENV, Scene, bind, box, read, sphere, state, trajectory
from tests.showcase import field_of_instances, instancer

BALLS = [f"/a/balls[{index}]" for index in range(11)]
CARTS = [f"/a/carts[{index}]/{part}" for index in range(2) for part in ("front", "back")]


@pytest.fixture(scope="module")
def yard():
    scene = space("/a/balls_box")
    instancer(scene, "/a/balls", [scene.body("/a/balls/ball", sphere(0.1))], [(index, 1, 0) for index in range(11)])
    for index, part in enumerate(("front", "back")):
        scene.body(f"/a/carts/cart/{part}", box(0.1), (0, 0, index))
    instancer(scene, "/a/carts", [scene.stage.GetPrimAtPath("/a/carts/cart")], [(0, 2, 0), (1, 2, 0)])
    with scene.simulate() as physx:
        yield physx


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("/**", ["/a/balls_box", *BALLS, *CARTS]),
        ("/a/*", ["/a/balls_box", *BALLS, *CARTS]),
        ("/a/balls", BALLS),
        ("/ball?", BALLS),
        ("/a/balls/**", BALLS),
        ("/a/carts", CARTS),
        ("/a/carts/*", CARTS),
        ("/a/carts/back", CARTS[1::2]),
        ("/a/balls/ball", []),
        ("/a/balls[0]", []),
        ("/a/balls???", []),
        ("/a/*1?", []),
    ],
)
def test_a_pattern_that_matches_an_instancer_gives_its_instances_in_order(yard, pattern, paths):
    assert bind(yard, "POSE", pattern).prim_paths == paths


def test_prim_paths_pick_single_instances(yard):
    binding = yard.create_tensor_binding(prim_paths=["/a/balls[10]", "/a/carts[1]/back", "/a/balls[2]"])
    assert binding.read()[:, :3].tolist() == [[10, 1, 0], [1, 2, 1], [2, 1, 0]]
    for path in ("/a/balls[11]", "/a/balls"):
        with refused(yard, "not the path of a rigid body"):
            yard.create_tensor_binding(prim_paths=[path])


def test_an_instance_cannot_be_a_subtree_of_its_own(yard):
    with refused(yard, "name their instancer"):
        yard.clone("/a/balls[0]", ["/copy"])
    with refused(yard, "/a/balls is already in use"):
        yard.clone("/a/carts", ["/a/balls"])


def test_instances_are_written_and_viewed_as_other_bodies_are():
    physx = field_of_instances(4).simulate()
    bind(physx, "DISABLE_GRAVITY", "/field").view()[2] = 1
    assert trajectory(physx, 60)[-1, :, 2] == pytest.approx([0.05, 0.05, 0.06, 0.05], abs=2e-4)


@pytest.mark.parametrize(("source", "copy"), [(ENV, "/copy/field"), (f"{ENV}/field", "/copy")])
def test_instances_are_cloned_with_their_instancer(source, copy):
    physx = field_of_instances(4).simulate()
    physx.clone(source, ["/copy"], placed_at([(0, 8, 0)]))
    physx.step_n_sync(30, DT)
    copies = bind(physx, "POSE", copy)
    assert (copies.prim_paths, copies.worlds.tolist()) == ([f"{copy}[{index}]" for index in range(4)], [1] * 4)
    assert copies.read()[:, 1] == pytest.approx([8, 8.2, 8, 8.2])
    assert_same_bits(state(physx, copy)[:, 2:], state(physx, f"{ENV}/field")[:, 2:])


def test_instances_take_prefixes_join_worlds_and_leave_with_their_stage():
    physx, stage = PhysX(device="cpu"), field_of_instances(2).stage
    first, _ = physx.add_usd(stage, "/a")
    physx.add_usd(stage, "/b")
    with refused(physx, "already loaded"):
        physx.add_usd(stage, "/b")
    physx.assign_worlds([f"/b{ENV}/field", "/a"])
    binding = bind(physx, "POSE")
    assert binding.prim_paths == [f"/{name}{ENV}/field[{index}]" for name in "ba" for index in range(2)]
    assert binding.worlds.tolist() == [0, 0, 1, 1]
    physx.remove_usd(first)
    assert (physx.world_count, bind(physx, "POSE").prim_paths) == (1, binding.prim_paths[:2])


def test_static_instances_belong_to_the_world_of_their_instancer():
    scene = Scene()
    instancer(scene, "/posts", [scene.collider("/posts/post", box(0.1))], [(0, 0, 0.1)])
    scene.body("ball", sphere(0.1), (0, 0, 0.3))
    physx = scene.simulate(2)
    physx.assign_worlds([env(0), "/posts"])
    physx.step_n_sync(60, DT)
    assert read(physx, "POSE")[:, 2] == pytest.approx([0.1, 0.3], abs=1e-3)


def test_an_instancer_of_a_bodys_shapes_is_only_a_part_of_that_body():
    scene = Scene()
    scene.body("rake", None)
    instancer(scene, "rake/teeth", [scene.collider("rake/teeth/tooth", box(0.1))], [(0, 0, 1), (1, 0, 1)])
    physx = scene.simulate(2)
    assert bind(physx, "SHAPE_SCALE").shape == (2, 2, 3)
    with refused(physx, "only a part of a rigid body"):
        physx.clone(f"{ENV}/rake/teeth", ["/copy"])


def test_more_instances_run_no_more_python_from_loading_to_removal():
    def lines_run(count):
        stage, other, physx, events = field_of_instances(count).stage, Scene().stage, PhysX(device="cpu"), []

        def trace(frame, event, argument):
            events.append(event)
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            physx.add_usd(other)
            handle, _ = physx.add_usd(stage, "/a")
            physx.clone(f"/a{ENV}", ["/copy"])
            physx.assign_worlds([f"/a{ENV}/field", "/copy"])
            paths = bind(physx, "POSE", "/field").prim_paths
            physx.step(DT)
            heights = physx.create_tensor_binding(prim_paths=paths).read()[:, 2]
            physx.remove_usd(handle)
        finally:
            sys.settrace(previous)
        assert (heights < 0.06).sum() == 2 * count
        return len(events)

    # Both are so large that each edit makes its buffers at once.
    assert lines_run(6000) + 2000 > lines_run(14_000)
