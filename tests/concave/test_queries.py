"""Rays, sweeps and overlaps meet a dynamic mesh's true shape."""

import pytest

from ovphysx import SceneQueryGeometryType
from tests.concave import meshes, scenes
from tests.scenes import ENV, Scene, bind, box_mesh, sphere

DOWN, SPHERE, SHAPE = (0, 0, -1), SceneQueryGeometryType.SPHERE, SceneQueryGeometryType.SHAPE


def with_cup(*others):
    scene = Scene(ground=False)
    scenes.body(scene, "cup", meshes.cup(), resolution=128)
    for name, shape, place in others:
        scene.collider(name, shape, place)
    return scene.simulate()


def names(hits):
    return {hit["collision"].removeprefix(f"{ENV}/") for hit in hits}


def test_rays_and_sweeps_reach_the_bottom_of_a_cup_wherever_it_is():
    physx = with_cup()
    bind(physx, "POSE").write([[1, 0, 0.1, 0, 0, 0, 1]])
    [inside], [rim] = (physx.raycast((1 + x, 0.001, 1), DOWN, 2) for x in (0.01, 0.038))
    [ball] = physx.sweep(SPHERE, DOWN, 2, radius=0.02, position=(1, 0, 1))
    assert [hit["distance"] for hit in (inside, rim, ball)] == pytest.approx([0.896, 0.82, 0.876], abs=1e-5)
    assert inside["normal"] == pytest.approx((0, 0, 1), abs=1e-5) and inside["rigid_body"] == f"{ENV}/cup"
    batch = physx.raycast_batch([[[1.01, 0.001, 1]]], [[DOWN]], 2)
    assert batch.distance.ravel() == pytest.approx([0.896], abs=1e-5)


@pytest.mark.parametrize(
    ("place", "radius", "overlaps"),
    [((0, 0, 0.05), 0.035, False), ((0, 0, 0.05), 0.037, True), ((0.038, 0, 0.04), 0.0005, True)],
    ids=["in the hollow", "at the wall", "within the wall"],
)
def test_a_ball_overlaps_only_the_solid(place, radius, overlaps):
    assert bool(with_cup().overlap(SPHERE, radius=radius, position=place)) == overlaps


def test_a_cup_as_the_probe_is_hollow_too():
    physx = with_cup(
        ("held", sphere(0.02), (0, 0, 0.04)),
        ("crate", box_mesh(0.01, 0.01, 0.002), (0, 0, 0.07)),
        ("stuck", sphere(0.01), (0.045, 0, 0.04)),
        ("buried", sphere(0.0005), (-0.038, 0, 0.04)),
    )
    assert names(physx.overlap(SHAPE, prim_path=f"{ENV}/cup")) == {"stuck", "buried"}
    [hit] = with_cup(("held", sphere(0.02), (0, 0, 0.04))).sweep(SHAPE, (0, 0, 1), 1, prim_path=f"{ENV}/cup")
    assert hit["distance"] == pytest.approx(0.016, abs=1e-5)


def test_a_solid_and_what_is_buried_in_it_overlap_each_other():
    scene = Scene(ground=False)
    scenes.body(scene, "block", meshes.block(0.1, 0.1, 0.1), resolution=48)
    scenes.body(scene, "ring", meshes.ring(0.015, 0.004, 8, 16), resolution=48)
    physx = scene.simulate()
    for probe, other in ("block", "ring"), ("ring", "block"):
        hits = physx.overlap(SceneQueryGeometryType.SHAPE, prim_path=f"{ENV}/{probe}")
        assert f"{ENV}/{other}/shape" in [hit["collision"] for hit in hits]
