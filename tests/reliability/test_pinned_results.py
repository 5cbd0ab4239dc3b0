"""A few scenes end in known bits, on every processor and schedule.

After a deliberate change of results, `python -m tests.reliability.test_pinned_results` writes the new hashes.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from ovphysx.kernels.cpu.launcher import supported_lanes
from tests import showcase
from tests.benchmarks.workloads import pile, tabletop
from tests.reliability.scenes import driven_chains
from tests.robots import bind_robots
from tests.scenes import DT, box, cylinder, sphere, state, terrain

PINS = Path(__file__).parents[1] / "data" / "state_hashes.json"


def _features():
    plain = showcase.shots, showcase.compliance, showcase.rolling_friction, showcase.locks, showcase.sleep
    scene = showcase.showcase(*plain)
    scene.collider("bowl", terrain(0.5, 8, lambda x, y: 0.25 * (x * x + y * y) + 0.03125))
    for index, shape in enumerate([box(0.04), sphere(0.04), cylinder(0.04, 0.03)]):
        scene.body(f"in_bowl_{index}", shape, (0.125 * index - 0.25, 0, 0.125), spin=(1, index, 3))
    return scene


# Their worlds and steps. They have no hulls and no turned frames, whose loading would round with the host's BLAS.
SCENES = {
    "tabletop": (tabletop, 3, 60),
    "pile": (lambda: pile(400), 1, 45),
    "features": (_features, 2, 90),
    "robots": (driven_chains, 3, 60),
}

CASES = [*SCENES, *(f"{scene}, {solver}" for solver in ("xpbd", "padmm") for scene in ("tabletop", "robots"))]


def state_hash(case, device="cpu", **config):
    name, _, solver = case.partition(", ")
    scene, worlds, steps = SCENES[name]
    physx = scene().simulate(worlds, device=device, solver=solver or None, **config)
    targets = bind_robots(physx, "DOF_POSITION_TARGET")
    targets.write((np.arange(np.prod(targets.shape)) % 5 - 2).reshape(targets.shape) / 4)
    physx.step_n_sync(steps, DT)
    assert not physx.world_status().any()
    return hashlib.sha256(state(physx).tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("lanes", supported_lanes())
@pytest.mark.parametrize("name", CASES)
def test_every_width_and_thread_count_gives_the_pinned_bits(name, lanes, threads, monkeypatch):
    monkeypatch.setenv("OVPHYSX_LANES", str(lanes))
    assert state_hash(name, num_threads=threads) == json.loads(PINS.read_text())[name]


if __name__ == "__main__":
    PINS.write_text(json.dumps({name: state_hash(name) for name in CASES}, indent=2) + "\n")
