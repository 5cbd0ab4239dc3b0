"""A program: prints the cost of SCENE SOURCE WORLDS STEADY_STEPS. It imports nothing heavy before it times."""

import json
import resource
import sys
import time
import tracemalloc
from pathlib import Path

DT = 1 / 120
SETTLING_STEPS = 60


def peak_bytes():
    """Not `ru_maxrss`, which starts at the size of the parent process."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def steady_cost(physx, steps):
    """Page faults show fresh memory of any origin, the kernels' too."""
    for _ in range(SETTLING_STEPS):
        physx.step_sync(DT)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(steps):
        physx.step_sync(DT)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    tracemalloc.start()
    for _ in range(steps):
        physx.step_sync(DT)
    return {"page_faults": faults, "traced_bytes": tracemalloc.get_traced_memory()[1]}


def main(scene, source, worlds, steady_steps):
    seconds, start = {}, time.perf_counter()

    def done(phase):
        seconds[phase] = time.perf_counter() - start - sum(seconds.values())

    import ovphysx

    done("import")
    physx = ovphysx.PhysX(device="cpu")
    physx.add_usd(scene)
    done("load")
    physx.clone(source, [f"{source}_{i}" for i in range(1, worlds)])
    done("clone")
    physx.warmup()
    done("build")
    physx.step_sync(DT)
    done("step")
    steady = steady_cost(physx, steady_steps) if steady_steps else {}
    print(json.dumps({"seconds": seconds, "peak_bytes": peak_bytes()} | steady))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
