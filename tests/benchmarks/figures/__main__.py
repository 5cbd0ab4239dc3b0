"""Measures speed and memory on the CPU. What is compared is timed in turns, so a busy machine slows both alike."""

import argparse

import tests.installed_package  # noqa: F401
from tests.benchmarks.figures import (
    cameras,
    concave,
    deformables,
    environments,
    footprint,
    kinematics,
    planning,
    programs,
    recording,
    scaling,
    sensing,
    solvers,
    stepping,
    threads,
)

PARTS = {
    "flight": stepping.flight,
    "growth": stepping.growth,
    "scaling": scaling.scaling,
    "threads": threads.threads,
    "memory": footprint.memory,
    "start": footprint.start,
    "overhead": stepping.overhead,
    "randomized": stepping.randomized,
    "solvers": solvers.solvers,
    "convergence": solvers.convergence,
    "nuts": concave.nuts,
    "baking": concave.baking,
    "cloths": deformables.cloths,
    "soft_cubes": deformables.soft_cubes,
    "nodes": deformables.nodes,
    "rays": sensing.rays,
    "scan": sensing.scan,
    "contacts": sensing.contacts,
    "unused": sensing.unused,
    "cameras": cameras.cameras,
    "arms": cameras.arms,
    "environments": environments.environments,
    "resets": environments.resets,
    "kinematics": kinematics.kinematics,
    "planning": planning.planning,
    "programs": programs.programs,
    "demonstrations": programs.demonstrations,
    "recording": recording.recording,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.figures", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the numbers of worlds and bodies")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {', '.join(PARTS)}")
    if not 0 < options.scale < float("inf"):
        parser.error("--scale must be a positive number")
    for name in options.parts or PARTS:
        print(name, flush=True)
        for line in PARTS[name](lambda count: max(round(count * options.scale), 1)):
            print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
