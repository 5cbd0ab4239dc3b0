"""The time from a file, or from one world, to a batch that is ready to step."""

import pytest
from pxr import UsdGeom

from ovphysx import PhysX
from tests.benchmarks.workloads import HUMANOID_LINKS, humanoid
from tests.robots import bind_robots
from tests.scenes import DT, ENV, Scene, bind, jumble
from tests.showcase import field_of_instances, pile_on_a_million_triangles

pytestmark = pytest.mark.benchmark(group="loading")

ROUNDS = 3


@pytest.mark.parametrize("suffix", [".usda", ".usdc"])
def test_loading_1000_bodies(benchmark, bench_device, tmp_path, suffix):
    path = str(tmp_path / f"scene{suffix}")
    jumble(1000, columns=10).stage.Export(path)

    def load():
        physx = PhysX(device=bench_device)
        physx.add_usd(path)
        physx.warmup()
        return physx

    assert bind(benchmark.pedantic(load, rounds=ROUNDS, warmup_rounds=1), "POSE").count == 1000


@pytest.mark.parametrize("worlds", [4096, 40960])
def test_cloning_eight_bodies(benchmark, bench_device, worlds):
    scene = jumble(8)

    def clone():
        physx = scene.simulate(worlds, device=bench_device)
        physx.warmup()
        return physx

    assert benchmark.pedantic(clone, rounds=ROUNDS, warmup_rounds=1).world_count == worlds


def test_loading_a_million_triangles(benchmark, bench_device):
    scene = pile_on_a_million_triangles()

    def load():
        physx = scene.simulate(device=bench_device)
        physx.warmup()
        return physx

    assert bind(benchmark.pedantic(load, rounds=ROUNDS, warmup_rounds=1), "POSE").count == 8


def test_loading_binding_and_first_stepping_100000_instances(benchmark, bench_device):
    scene = field_of_instances(100_000)

    def load():
        physx = scene.simulate(device=bench_device)
        binding = bind(physx, "POSE", "/**/field")
        physx.step_sync(DT)
        return binding

    assert benchmark.pedantic(load, rounds=ROUNDS, warmup_rounds=1).count == 100_000


def test_cloning_and_first_stepping_4096_humanoids(benchmark, bench_device):
    scene = humanoid()

    def clone():
        physx = scene.simulate(4096, device=bench_device)
        physx.step_sync(DT)
        return physx

    binding = bind_robots(benchmark.pedantic(clone, rounds=ROUNDS, warmup_rounds=1), "LINK_POSE")
    assert binding.shape == (4096, HUMANOID_LINKS, 7)


def test_loading_64_referenced_humanoids(benchmark, bench_device, tmp_path):
    robot, scene, path = humanoid(), Scene(), str(tmp_path / "robot.usda")
    robot.stage.Export(path)
    for index in range(64):
        place = UsdGeom.Xform.Define(scene.stage, f"{ENV}/place_{index}")
        place.GetPrim().GetReferences().AddReference(path, "/World")
        place.AddTranslateOp().Set((3 * index, 0, 0))
        for name in ("physics", "ground"):
            place.GetPrim().GetChild(name).SetActive(False)

    physx = benchmark.pedantic(scene.simulate, kwargs={"device": bench_device}, rounds=ROUNDS, warmup_rounds=1)
    assert bind_robots(physx, "DOF_POSITION").count == 64
