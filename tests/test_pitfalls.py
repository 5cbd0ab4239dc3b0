"""`ovphysx inspect` points out what usually ruins a simulation, and nothing else."""

import json

import numpy as np
import pytest
from pxr import Sdf, UsdGeom, UsdPhysics

from ovphysx.cli import main
from tests.scenes import ENV, Scene, author, box, box_hull, capsule, cylinder, plane, sphere, terrain
from tests.showcase import field_of_instances, instancer, showcase


@pytest.fixture
def warnings_of(tmp_path, capfd):
    """With paths relative to ENV."""

    def inspect(scene):
        scene.stage.Export(name := str(tmp_path / "scene.usdc"))
        assert main(["inspect", name, "--json"]) == 0
        out, err = capfd.readouterr()
        assert err == ""
        return [line.replace(f"{ENV}/", "") for line in json.loads(out)["warnings"]]

    return inspect


def cube(**attributes):
    scene = Scene()
    scene.body("cube", box(0.05), (0, 0, 0.05), attributes={f"physics:{k}": v for k, v in attributes.items()})
    return scene


@pytest.mark.parametrize("make", [cube, showcase, Scene, lambda: field_of_instances(5000)])
def test_a_sound_scene_gets_no_warning(warnings_of, make):
    assert warnings_of(make()) == []


def test_the_table_shows_pitfalls_too(tmp_path, capfd):
    cube(diagonalInertia=(1e-3, 1e-3, 3e-3)).stage.Export(name := str(tmp_path / "scene.usda"))
    assert main(["inspect", name]) == 0
    assert f"warning: {ENV}/cube: impossible inertia (0.001, 0.001, 0.003)" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("moments", "found"),
    [
        ((1e-3, 2e-3, 3e-3), []),
        ((3.1e-3, 2e-3, 1e-3), ["impossible inertia"]),
        ((1, 1, 1), ["inertia out of scale"]),
        ((1e-7, 1e-7, 1e-7), ["inertia out of scale"]),
    ],
)
def test_an_inertia_must_suit_a_real_body_of_that_size(warnings_of, moments, found):
    lines = warnings_of(cube(diagonalInertia=moments))
    assert len(lines) == len(found)
    assert all(line.startswith(f"cube: {kind}") for line, kind in zip(lines, found, strict=True))


@pytest.mark.parametrize(("mass", "x", "found"), [(400, 0, False), (1000, 0, True), (1000, 5, False), (1e5, 5, True)])
def test_a_mass_ratio_is_extreme_sooner_between_bodies_that_touch(warnings_of, mass, x, found):
    scene = cube()
    scene.body("anvil", box(0.5), (x, 0, 0.6), mass=mass)
    scene.body("lift", box(0.5), (-5, 0, 0), mass=1e9, kinematic=True)
    assert warnings_of(scene) == [f"anvil: extreme mass ratio: it is {mass:,.0f} times as heavy as cube"] * found


@pytest.mark.parametrize("floor", [(plane(), 0), (box(1), -1), (terrain(1, 9), 0)], ids=["plane", "box", "mesh"])
@pytest.mark.parametrize("shape", [sphere(0.1), capsule(0.1, 0.1), cylinder(0.2, 0.1), box_hull(0.1, 0.1, 0.1)])
def test_a_body_inside_a_static_collider_is_named_once_with_its_depth(warnings_of, shape, floor):
    scene = Scene(ground=False)
    scene.collider("floor", floor[0], (0, 0, floor[1]))
    scene.body("sunk", shape, (0.5, 0, 0.07), velocity=(0, 0, 50), attributes={"physics:startsAsleep": True})
    scene.body("resting", shape, (-0.5, 0, 0.099), velocity=(0, 0, -50))
    assert warnings_of(scene) == ["sunk: starts inside floor, overlapping by 0.03"]


def test_bodies_inside_each_other_come_deepest_first_unless_they_cannot_collide_or_are_jointed(warnings_of):
    scene = Scene(ground=False)
    for index, name in enumerate(["shallow", "deep", "filtered", "jointed", "kinematic"]):
        first = scene.body(f"{name}_a", box(0.1), (index, 0, 0), kinematic=name == "kinematic")
        scene.collider(f"{name}_a/second", sphere(0.1))
        second = scene.body(f"{name}_b", box(0.1), (index, 0, 0.18 - 0.03 * index), kinematic=index in (1, 4))
        if name == "filtered":
            UsdPhysics.FilteredPairsAPI.Apply(first).CreateFilteredPairsRel().AddTarget(second.GetPath())
        if name == "jointed":
            joint = UsdPhysics.RevoluteJoint.Define(scene.stage, f"{ENV}/hinge")
            joint.CreateBody0Rel().AddTarget(first.GetPath())
            joint.CreateBody1Rel().AddTarget(second.GetPath())
    assert [line for line in warnings_of(scene) if not line.startswith("hinge")] == [
        "deep_a: starts inside deep_b, overlapping by 0.05",
        "shallow_a: starts inside shallow_b, overlapping by 0.02",
    ]


def mechanism(*joints, self_collision=True):
    """Each joint is its kind, the names of its bodies and its axis; every body is a box at (3, 0, 1)."""
    scene = Scene()
    root = scene.stage.GetPrimAtPath(ENV)
    UsdPhysics.ArticulationRootAPI.Apply(root)
    author(root, {"physxArticulation:enabledSelfCollisions": self_collision})
    for kind, parent, child, axis in joints:
        scene.body(child, box(0.1), (3, 0, 1))
        joint = UsdPhysics.Joint(scene.stage.DefinePrim(f"{ENV}/to_{child}", f"Physics{kind}Joint"))
        joint.CreateBody0Rel().SetTargets([f"{ENV}/{parent}"] if parent else [])
        joint.CreateBody1Rel().AddTarget(f"{ENV}/{child}")
        joint.CreateLocalPos0Attr((0, 0, 0) if parent else (3, 0, 1))
        joint.GetPrim().CreateAttribute("physics:axis", Sdf.ValueTypeNames.Token).Set(axis)
    return scene


@pytest.mark.parametrize("self_collision", [False, True])
def test_links_overlap_freely_unless_they_would_collide(warnings_of, self_collision):
    joints = ("Fixed", None, "a", "X"), ("Spherical", "a", "b", "X"), ("Spherical", "b", "c", "X")
    scene = mechanism(*joints, self_collision=self_collision)
    scene.collider("pedestal", box(0.1), (3, 0, 1))
    for name in "bc":
        UsdPhysics.FilteredPairsAPI.Apply(
            scene.stage.GetPrimAtPath(f"{ENV}/{name}")
        ).CreateFilteredPairsRel().AddTarget(f"{ENV}/pedestal")
    assert [line.partition(",")[0] for line in warnings_of(scene)] == ["a: starts inside c"] * self_collision


@pytest.mark.parametrize(
    ("kind", "axis", "found"),
    [
        ("Prismatic", "X", "cannot be"),
        ("Prismatic", "Y", "starts inside"),
        ("Revolute", "Y", "cannot be"),
        ("Revolute", "Z", "starts inside"),
    ],
)
def test_a_contact_that_no_joint_can_open_is_named(warnings_of, kind, axis, found):
    scene = mechanism((kind, None, "cart", axis))
    scene.collider("rail", box(1, 0.1, 1), (3, 0.18, 1))
    (line,) = warnings_of(scene)
    assert found in line and "cart" in line and "rail" in line


def test_an_overlap_among_the_last_of_many_instances_is_found(warnings_of):
    scene = field_of_instances(5000)
    scene.collider("stone", box(0.05), (14.2, 5.8, 0))
    assert warnings_of(scene) == ["field[4999]: starts inside stone, overlapping by 0.04"]


def test_many_instances_in_one_place_are_counted_without_finding_every_pair(warnings_of):
    scene = Scene(ground=False)
    instancer(scene, "heap", [scene.body("heap/ball", sphere(0.1))], np.zeros((20_000, 3)))
    *listed, rest = warnings_of(scene)
    assert sum(": starts inside heap[" in line for line in listed) == len(listed) == 20
    assert rest.endswith("more pairs start inside each other")


@pytest.mark.parametrize(
    ("meters", "half", "gravity", "causes"),
    [
        (0.01, 5, 981, []),
        (1, 0.05, 0, []),
        (0.01, 5, 9.81, ["/: suspicious units: gravity is 0.0981 m/s²"]),
        (1, 50, 981, ["gravity is 981 m/s²", "cube: suspicious units: this typical body is 173 m across", "1e-06 kg"]),
        (0.01, 0.05, 981, ["cube: suspicious units: this typical body has about 1e+09 kg/m³"]),
        (None, 5, 981, ["metersPerUnit is not authored"]),
    ],
)
def test_a_mix_up_of_metres_and_centimetres_is_suspicious(warnings_of, meters, half, gravity, causes):
    scene = Scene(gravity=(0, 0, -gravity), ground=False)
    scene.body("cube", box(half))
    if meters:
        UsdGeom.SetStageMetersPerUnit(scene.stage, meters)
    else:
        scene.stage.ClearMetadata("metersPerUnit")
    lines = warnings_of(scene)
    assert len(lines) == len(causes)
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))
