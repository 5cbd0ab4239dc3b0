"""`linearize` and `ovphysx.jax.step` give the CPU's bits for a scene on a GPU."""

import jax
import numpy as np

from ovphysx.jax import step
from tests.scenes import DT, bind, jumble


def test_linearize(cupy):
    on_gpu, on_cpu = (jumble(1).simulate(2, device=device).linearize(DT, worlds=[1]).A for device in ("gpu", "cpu"))
    np.testing.assert_array_equal(on_gpu, on_cpu)


def test_a_scan_in_jax(cupy):
    def run(device):
        physx = jumble(1).simulate(2, device=device)
        force, pose = bind(physx, "FORCE"), bind(physx, "POSE")
        return jax.lax.scan(lambda _, push: (None, step(physx, DT, [(force, push)], [pose])), None, np.ones((3, 2, 3)))

    np.testing.assert_array_equal(run("gpu")[1], run("cpu")[1])
