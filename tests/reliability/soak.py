"""Steps robots and piles for a long time under random actions and resets: `make soak ARGS="[STEPS [SCENE ...]]"`."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ovphysx import WorldStatus
from tests.benchmarks.workloads import ant, humanoid, pile
from tests.reliability.scenes import workshop
from tests.robots import bind_robots
from tests.scenes import DT, bind, read

# The scene, its worlds, and the greatest random joint torque and force on a body, in N m and in N for each kg.
SCENES = {
    "ants": (ant, 8, 15.0, 0.0),
    "humanoids": (humanoid, 4, 30.0, 0.0),
    "workshop": (workshop, 2, 0.5, 20.0),
    "piles": (lambda: pile(48), 2, 0.0, 60.0),
}
_STEPS_PER_ACTION, _MEAN_EPISODE = 4, 2000  # steps
_FASTEST_JOINT = 100.0  # rad/s: random torques would spin a light link without damping ever faster
_MOST_GROWTH = 2 * 2**20  # bytes, after the first fifth: one word that leaked in each step would show


@dataclass
class Outcome:
    flags: WorldStatus = WorldStatus(0)  # noqa: RUF009
    resets: int = 0
    top_speed: float = 0.0
    growth: int = 0


def _resident_bytes():
    """Without the pages of files: the system may drop those, which would hide a leak."""
    _, resident, of_files, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - of_files) * os.sysconf("SC_PAGE_SIZE")


def soak(name, steps, memory_in_use=lambda: 0):
    """World 0 is never reset."""
    scene, worlds, torque, force = SCENES[name]
    physx, rng, outcome = scene().simulate(worlds, num_threads=1), np.random.default_rng(0), Outcome()
    torques, targets = (bind_robots(physx, kind) for kind in ("DOF_ACTUATION_FORCE", "DOF_POSITION_TARGET"))
    forces, velocities, masses = bind(physx, "FORCE"), bind(physx, "VELOCITY"), read(physx, "MASS")[:, None]
    limits = bind_robots(physx, "DOF_MAX_VELOCITY")
    limits.write(np.full(limits.shape, _FASTEST_JOINT))
    actions, settled = steps // _STEPS_PER_ACTION, 0
    for action in range(actions):
        torques.write(rng.uniform(-torque, torque, torques.shape))
        targets.write(rng.uniform(-1, 1, targets.shape))
        forces.write(masses * rng.uniform(-force, force, forces.shape))
        physx.step_n_sync(_STEPS_PER_ACTION, DT)
        outcome.flags |= int(np.bitwise_or.reduce(physx.world_status()))
        outcome.top_speed = max(outcome.top_speed, float(np.abs(velocities.read()[:, :3]).max()))
        if len(ended := 1 + np.flatnonzero(rng.random(worlds - 1) < _STEPS_PER_ACTION / _MEAN_EPISODE)):
            physx.reset_worlds(ended)
            outcome.resets += len(ended)
        if action == actions // 5:
            settled = memory_in_use()
    outcome.growth = memory_in_use() - settled
    return outcome


if __name__ == "__main__":
    steps, failed = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, False
    for name in sys.argv[2:] or SCENES:
        outcome = soak(name, steps, _resident_bytes)
        failed |= bool(outcome.flags) or outcome.growth > _MOST_GROWTH
        print(
            f"{name}: {steps:,} steps, {outcome.resets:,} resets, flags {outcome.flags.name or 'none'}, "
            f"top speed {outcome.top_speed:.1f} m/s, memory {outcome.growth / 1024:+.0f} KiB",
            flush=True,
        )
    sys.exit(failed)
