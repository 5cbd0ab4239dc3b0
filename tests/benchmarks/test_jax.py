"""A write, a step and two reads: eagerly, and in a scan through `ovphysx.jax.step` or `io_callback`."""

from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental import io_callback

from ovphysx import PhysX, PhysXConfig
from ovphysx.jax import step
from tests.robots import bind_robots
from tests.scenes import DT, ENV

pytestmark = pytest.mark.benchmark(group="jax")

STEPS = 1000  # so milliseconds of a round are microseconds of a step


@pytest.mark.parametrize("way", ["native", "callback", "eager", "io_callback", "physics_alone"])
@pytest.mark.parametrize("worlds", [1, 1024])
def test_a_thousand_steps(benchmark, bench_device, worlds, way):
    physx = PhysX(PhysXConfig(num_threads=1), device=bench_device)
    physx.add_usd(Path(__file__).parents[2] / "tutorials/cartpole.usda")
    if worlds > 1:
        physx.clone(ENV, [f"/World/envs/env_{index}" for index in range(1, worlds)])
    force, *reads = (bind_robots(physx, f"DOF_{name}") for name in ("ACTUATION_FORCE", "POSITION", "VELOCITY"))
    forces = np.random.default_rng(0).normal(size=(STEPS, *force.shape)).astype(np.float32)
    if way == "callback":  # which keeps each step in Python
        physx.subscribe_step(lambda _: None)

    def eager(values):
        force.write(values)
        physx.step(DT)
        return [binding.read(np.empty(binding.shape, np.float32)) for binding in reads]

    def traced(_, values):
        if way == "io_callback":
            return None, io_callback(eager, [jax.ShapeDtypeStruct(force.shape, np.float32)] * 2, values, ordered=True)
        return None, step(physx, DT, [(force, values)], reads)

    scan, on_device = jax.jit(lambda values: jax.lax.scan(traced, None, values)[1]), jax.device_put(forces)
    runs = {
        "eager": lambda: [eager(values) for values in forces],
        "physics_alone": lambda: physx.step_n_sync(STEPS, DT),
    }
    benchmark.pedantic(runs.get(way, lambda: jax.block_until_ready(scan(on_device))), rounds=5, warmup_rounds=1)
    assert physx.step_count == 6 * STEPS
