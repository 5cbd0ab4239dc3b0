"""The cost of getting at the state."""

import numpy as np
import pytest

from tests.benchmarks.workloads import ants_on_a_height_field, cartpole, height_scan, humanoid
from tests.robots import bind_robots
from tests.scenes import DT, Scene, bind, jumble, read, sphere

pytestmark = pytest.mark.benchmark(group="bindings")

WORLDS = 4096
ROWS = {"all": "/**", "strided": "/World/envs/*/body_3", "irregular": "/World/envs/*/body_(0|1|5)"}


@pytest.fixture
def physx(bench_device):
    with jumble(8).simulate(WORLDS, device=bench_device) as physx:
        physx.warmup()
        yield physx


def completed(physx, work):
    """On a GPU, a call only queues its work."""

    def run():
        work()
        physx.wait_all()

    return run


def test_matching_a_pattern(benchmark, physx):
    assert benchmark(bind, physx, "POSE", ROWS["strided"]).count == WORLDS


@pytest.mark.parametrize("rows", ROWS)
def test_reading_poses(benchmark, physx, rows):
    binding = bind(physx, "POSE", ROWS[rows])
    poses = binding.read()
    poses[...] = 0
    benchmark(completed(physx, lambda: binding.read(poses)))
    assert (poses == binding.read()).all()


@pytest.mark.parametrize("rows", ROWS)
def test_writing_velocities(benchmark, physx, rows):
    binding = bind(physx, "VELOCITY", ROWS[rows])
    velocities = binding.read() + 1
    benchmark(completed(physx, lambda: binding.write(velocities)))
    assert (velocities == binding.read()).all()


def test_resetting_every_other_world(benchmark, physx):
    loaded, mask = read(physx, "POSE").reshape(WORLDS, -1), np.arange(WORLDS) % 2 == 0
    physx.step_sync(DT)
    benchmark(completed(physx, lambda: physx.reset_worlds(mask)))
    assert ((read(physx, "POSE").reshape(WORLDS, -1) == loaded).all(axis=1) == mask).all()


def test_write_step_and_read_of_one_body(benchmark, bench_device):
    scene = Scene()
    scene.body("ball", sphere(0.1), (0, 0, 0.1))
    with scene.simulate(device=bench_device) as physx:
        force, pose = bind(physx, "FORCE"), bind(physx, "POSE")
        poses = pose.read()
        press = -poses[:, :3]

        def cycle():
            force.write(press)
            physx.step(DT)
            pose.read(poses)

        benchmark(completed(physx, cycle))
        assert float(poses[0, 2]) == pytest.approx(0.1, abs=1e-3)


def test_write_step_and_read_of_one_cartpole(benchmark, bench_device):
    with cartpole().simulate(device=bench_device) as physx:
        force, position = bind_robots(physx, "DOF_ACTUATION_FORCE"), bind_robots(physx, "DOF_POSITION")
        pushes, positions = force.read(), position.read()

        def cycle():
            force.write(pushes)
            physx.step(DT)
            position.read(positions)

        benchmark(completed(physx, cycle))
        assert float(positions[0, 1]) != 0


@pytest.mark.parametrize("name", ["JACOBIAN", "MASS_MATRIX", "GRAVITY_FORCE"])
def test_reading_the_dynamics_of_1024_humanoids(benchmark, bench_device, name):
    with humanoid().simulate(1024, device=bench_device) as physx:
        binding = bind_robots(physx, name)
        values = binding.read()
        benchmark(completed(physx, lambda: binding.read(values)))
        assert values[-1].any()


def test_a_height_scan_from_each_of_256_ants(benchmark, bench_device):
    with ants_on_a_height_field(256, bench_device) as physx:
        physx.step_n_sync(60, DT)
        scan = height_scan(physx)
        benchmark(completed(physx, scan))
        assert (scan().shape == physx.shape_paths.index("/World/land")).all()
