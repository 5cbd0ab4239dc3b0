"""What queries return, which worlds and which moment they see, and what they refuse."""

import tracemalloc

import numpy as np
import pytest
import torch
from pxr import UsdGeom

from ovphysx import PhysX
from ovphysx import SceneQueryGeometryType as Geometry
from ovphysx import SceneQueryMode as Mode
from ovphysx.kernels.cpu.launcher import supported_lanes
from tests.api.helpers import assert_same_bits, env, placed_at, refused
from tests.robots import Rig, Z, put
from tests.scenes import DT, ENV, Scene, bind, box, jumble, mesh, sphere, state
from tests.showcase import instancer, showcase

DOWN, ABOVE = (0, 0, -1), (0, 0, 5)


def crate(worlds=1, places=None):
    scene = Scene()
    scene.body("crate", box(0.5), (0, 0, 2))
    return scene.simulate(worlds, places)


def distances(hits):
    return [hit["distance"] for hit in hits]


def test_a_hit_names_its_prims_before_the_first_step():
    assert crate().raycast(ABOVE, (0, 0, -7), 10, Mode.ALL) == [
        {
            "collision": collision,
            "rigid_body": body,
            "material": "/World/material_1",
            "position": (0, 0, height),
            "normal": (0, 0, 1),
            "distance": 5 - height,
            "face_index": -1,
            "proto_index": -1,
            "world": -1 if not body else 0,
        }
        for collision, body, height in ((f"{ENV}/crate/shape", f"{ENV}/crate", 2.5), ("/World/ground", "", 0))
    ]


def test_the_mode_and_the_distance_limit_the_hits():
    physx = crate()
    assert [distances(physx.raycast(ABOVE, DOWN, 10, mode)) for mode in Mode] == [[2.5], [2.5], [2.5, 5]]
    assert [len(physx.raycast(ABOVE, DOWN, limit, Mode.ALL)) for limit in (2.4, 2.5, np.inf)] == [0, 1, 2]


def test_a_query_sees_all_worlds_or_one():
    physx = crate(100)
    assert len(physx.raycast(ABOVE, DOWN, 10, Mode.ALL)) == 101
    found = physx.overlap(Geometry.SPHERE, world=7, radius=2, position=(0, 0, 1))
    assert {hit["collision"] for hit in found} == {f"{env(7)}/crate/shape", "/World/ground"}


def test_each_worlds_rays_see_that_world_and_what_is_shared():
    places = np.array([(10, 0, 1), (1e4, 0, 2)])
    physx = crate(3, placed_at(places))
    hits = physx.raycast_batch(physx.world_origins[:, None] + [ABOVE, (2, 0, 5), (-10, 0, 5)], DOWN, 6.5)
    assert hits.distance.tolist() == [[2.5, 5, 5], [2.5, 6, 6], [2.5, np.inf, np.inf]]
    assert [physx.shape_paths[shape] for shape in hits.shape[1]] == [f"{env(1)}/crate/shape", *2 * ["/World/ground"]]
    assert (hits.shape[2, 1], hits.normal[2, 1].tolist()) == (-1, [0, 0, 0])


def test_rays_pass_through_ignored_shapes():
    physx = crate(2)

    def seen_without(*paths):
        ignored = np.isin(physx.shape_paths, paths)
        return physx.raycast_batch([ABOVE, (2, 0, 5)], DOWN, 9, ignore_shapes=ignored).distance.tolist()

    assert seen_without(f"{env(1)}/crate/shape") == [[2.5, 5], [5, 5]]
    assert seen_without("/World/ground") == 2 * [[2.5, np.inf]]


def test_queries_see_writes_steps_and_resets_at_once():
    physx = crate()
    pose, top = bind(physx, "POSE"), lambda: 5 - physx.raycast(ABOVE, DOWN, 10)[0]["distance"]
    assert top() == 2.5
    pose.write([[0, 0, 3, 0, 0, 0, 1]])
    assert top() == 3.5
    physx.step(0.1)
    assert top() == pytest.approx(3.5 - 0.5 * 9.81 * 0.01)
    physx.reset_worlds([0])
    assert top() == 2.5
    pose.view()[0, 2] = 1
    assert top() == 1.5
    bind(physx, "SHAPE_SCALE").write([[[1, 1, 0.5]]])
    assert top() == 1.25
    bind(physx, "DISABLE_SIMULATION").write([1])
    assert top() == 0


def test_queries_and_snapshots_see_an_edit_of_the_stage():
    scene = Scene()
    scene.body("crate", box(0.5), (0, 0, 2))
    wall = scene.collider("/World/wall", box(0.5), (3, 0, 1))
    physx = scene.simulate()
    physx.track_changes, before = True, physx.capture_state()
    assert distances(physx.raycast((3, 0, 5), DOWN, 9)) == [3.5]
    wall.GetAttribute("xformOp:translate").Set((3, 0, 3))
    physx.flush_changes()
    assert distances(physx.raycast((3, 0, 5), DOWN, 9)) == [1.5]
    with refused(physx, "shared"):
        physx.restore_state(before)


def test_queries_see_a_written_joint_and_a_shared_bodys_target():
    rig = Rig()
    rig.joint("Prismatic", "lift", rig.base(), rig.link("plate", (0, 0, 1), box(0.5)), np.zeros(3), Z)
    rig.body("/World/shelf", box(0.5), (3, 0, 1), kinematic=True)
    physx = rig.simulate(2)
    assert physx.raycast_batch([ABOVE, (3, 0, 5)], DOWN, 9).distance.tolist() == 2 * [[3.5, 3.5]]
    put(physx, "DOF_POSITION", 1.0)
    bind(physx, "POSE", "/World/shelf").write([[3, 0, 3, 0, 0, 0, 1]])
    assert physx.raycast_batch([ABOVE, (3, 0, 5)], DOWN, 9).distance.tolist() == 2 * [[2.5, 1.5]]


@pytest.mark.parametrize("make", [lambda: jumble(120, columns=5), showcase])
def test_queries_change_nothing_of_the_simulation(make):
    asked, left_alone = make().simulate(2), make().simulate(2)
    for _ in range(25):
        asked.raycast_batch(ABOVE, DOWN, 10)
        asked.step(DT), left_alone.step(DT)
    assert_same_bits(state(asked), state(left_alone))


def test_a_ray_that_starts_inside_hits_at_once_unless_told_to_pass_out():
    physx = crate()
    (hit,) = physx.raycast((0, 0, 2), DOWN, 10)
    assert (hit["distance"], hit["normal"]) == (0, (0, 0, 1))
    assert [physx.raycast_batch((0, 0, 2), DOWN, 10, ignore_inside=skip).distance for skip in (False, True)] == [0, 2]
    assert distances(physx.sweep(Geometry.SPHERE, DOWN, 10, Mode.ALL, radius=1, position=(0, 0, 3))) == [0, 2]


@pytest.mark.parametrize(("faces", "from_below"), [([(0, 1, 2)], 0), ([(0, 1, 2), (2, 1, 0)], 1)])
def test_the_back_of_a_triangle_counts_only_if_asked_for_or_authored(faces, from_below):
    scene = Scene(ground=False)
    scene.collider("sheet", mesh([(-1, -1, 0), (1, -1, 0), (0, 1, 0)], faces))
    physx = scene.simulate()
    assert [len(physx.raycast(ABOVE, DOWN, 9)), len(physx.raycast((0, 0, -5), (0, 0, 1), 9))] == [1, from_below]
    assert physx.raycast((0, 0, -5), (0, 0, 1), 9, both_sides=True)[0]["normal"] == (0, 0, -1)


def test_a_hit_on_an_instance_gives_its_number_and_an_instance_can_be_swept():
    scene = Scene(ground=False)
    instancer(scene, "field", [scene.body("field/ball", sphere(0.5))], [(2 * i, 0, 0) for i in range(4)])
    physx = scene.simulate()
    (hit,) = physx.raycast((4, 0, 5), DOWN, 9)
    assert (hit["proto_index"], hit["rigid_body"]) == (2, f"{ENV}/field[2]")
    assert distances(physx.sweep(Geometry.SHAPE, (1, 0, 0), 9, prim_path=hit["rigid_body"])) == pytest.approx([1])


def test_a_prim_that_is_no_collider_serves_as_a_trigger_volume():
    scene = Scene()
    scene.body("crate", box(0.5), (0, 0, 3))
    UsdGeom.Sphere.Define(scene.stage, "/World/trigger").AddTranslateOp().Set((0, 0, 1.25))
    physx = scene.simulate()
    assert physx.overlap(Geometry.SHAPE, prim_path="/World/trigger") == []
    physx.step(0.3)
    assert [hit["rigid_body"] for hit in physx.overlap(Geometry.SHAPE, prim_path="/World/trigger")] == [f"{ENV}/crate"]


@pytest.mark.parametrize("prefix", ["", "/copy"])
def test_a_trigger_volume_moves_with_its_body(prefix):
    scene, physx = Scene(ground=False), PhysX(device="cpu")
    carrier = scene.body("carrier", sphere(0.1), (0, 0, 1), (0, 0, 1, 0))
    UsdGeom.Xformable(carrier).AddScaleOp().Set((2, 2, 2))
    UsdGeom.Cube.Define(scene.stage, f"{ENV}/carrier/zone").AddTranslateOp().Set((2, 0, 0))
    scene.collider("post", sphere(0.1), (10, 5.9, 1))
    physx.add_usd(scene.stage, prefix)
    assert physx.overlap(Geometry.SHAPE, prim_path=f"{prefix}{ENV}/carrier/zone") == []
    bind(physx, "POSE").write([[10, 0, 1, 0, 0, 1, 1]])
    assert len(physx.overlap(Geometry.SHAPE, prim_path=f"{prefix}{ENV}/carrier/zone")) == 1


def test_rays_may_be_any_tensors_and_what_is_no_ray_gives_nan():
    origins = torch.tensor([ABOVE, (np.nan, 0, 5), ABOVE, ABOVE], dtype=torch.float64).T.contiguous().T
    hits = crate().raycast_batch(origins, np.array([DOWN, DOWN, (0, 0, 0), (0, 0, -1e-25)]), 9)
    np.testing.assert_array_equal(hits.distance, [[2.5, np.nan, np.nan, 2.5]])
    assert crate(2).raycast_batch(np.zeros((2, 0, 3)), DOWN, 9).normal.shape == (2, 0, 3)


def test_rays_give_the_same_bits_at_every_width_and_in_any_batch(monkeypatch):
    rng, results = np.random.default_rng(0), []
    starts = rng.uniform(-0.1, 0.3, (101, 3)) + np.array([0, 0, 0.6])
    ways = rng.uniform(0, 0.2, (101, 3)) - starts
    for worlds, lanes in enumerate(supported_lanes(), 1):
        monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
        hits = jumble(12).simulate(3 * worlds).raycast_batch(starts, ways, 5)
        results.append(np.column_stack([hits.distance[-1], hits.normal[-1]]))
        assert_same_bits(results[-1], results[0])
        assert len(np.unique(hits.shape[0])) > 6


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.raycast((0, 0), DOWN, 1), "origin must be 3 finite"),
        (lambda p: p.raycast((0, 0, np.nan), DOWN, 1), "origin must be 3 finite"),
        (lambda p: p.raycast(ABOVE, (0, 0, 0), 1), "direction must not be zero"),
        (lambda p: p.raycast(ABOVE, DOWN, -1), "distance must not be negative"),
        (lambda p: p.raycast(ABOVE, DOWN, np.nan), "distance must be finite"),
        (lambda p: p.raycast(ABOVE, DOWN, 1, "all"), "mode must be a SceneQueryMode"),
        (lambda p: p.raycast(ABOVE, DOWN, 1, world=2), "world is 2"),
        (lambda p: p.overlap(7), "geometry_type"),
        (lambda p: p.overlap(Geometry.SPHERE, position=ABOVE), "radius"),
        (lambda p: p.overlap(Geometry.SPHERE, radius=0, position=ABOVE), "radius must be greater"),
        (lambda p: p.overlap(Geometry.SPHERE, radius=1, position=ABOVE, rotation=(0, 0, 0, 1)), "rotation"),
        (lambda p: p.overlap(Geometry.BOX, half_extent=(1, -1, 1), position=ABOVE), "half_extent"),
        (lambda p: p.overlap(Geometry.SHAPE, prim_path="/World/nothing"), "/World/nothing"),
        (lambda p: p.overlap(Geometry.SHAPE, prim_path="/World/ground"), "plane"),
        (lambda p: p.raycast_batch(np.zeros((3, 4, 3)), DOWN, 1), "origins has shape"),
        (lambda p: p.raycast_batch(np.zeros((4, 3)), np.ones((5, 3)), 1), "directions has 5"),
        (lambda p: p.raycast_batch(ABOVE, DOWN, 1, ignore_shapes=[True]), "ignore_shapes has shape"),
    ],
)
def test_a_bad_query_is_refused(call, cause):
    physx = crate(2)
    with refused(physx, cause):
        call(physx)


@pytest.mark.parametrize(
    ("origins", "directions"), [((1, 2**28, 3), (3,)), ((3,), (2**28, 3)), ((4, 2**26, 3), (4, 2**26, 3))]
)
def test_too_many_rays_are_refused_before_any_is_copied(origins, directions):
    scene = Scene()
    scene.body("ball", sphere(0.1))
    physx = scene.simulate(4)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="cast them in parts"):
            physx.raycast_batch(np.broadcast_to(1.0, origins), np.broadcast_to(1.0, directions), 1.0)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
