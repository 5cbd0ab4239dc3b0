"""What threads gain, and what they cost when the cores are shared or there is nothing to do."""

import time

import numpy as np

from ovphysx.kernels.cpu.launcher import usable_cores
from tests.benchmarks import workloads
from tests.benchmarks.figures.timing import ROUNDS, in_turns, seconds, stepper

SETTLING_STEPS = 120
CROWDING = 4  # threads for each core
IDLE_SECONDS = 1.0


def _after_pytorch(steps):
    """The median time of each step when it follows a small network, whose threads then still spin."""
    import torch  # only this part needs it

    torch.set_num_threads(usable_cores())
    inputs, weights = torch.ones(4096, 128), torch.ones(128, 128)

    def timed(step):
        torch.tanh(inputs @ weights) @ weights
        return seconds(step)

    return np.median([[timed(step) for step in steps] for _ in range(4 * ROUNDS)], axis=0)


def threads(sized):
    cores, count = usable_cores(), sized(4096)
    cases = (
        (f"tabletop x {count:,}", workloads.tabletop(), count),
        (f"humanoid x {count:,}", workloads.humanoid(), count),
        (f"pile of {count:,}", workloads.pile(count), 1),
    )
    for name, scene, worlds in cases:
        batches = [scene.simulate(worlds, num_threads=number) for number in (1, 2, cores, CROWDING * cores)]
        steps = [stepper(physx, SETTLING_STEPS) for physx in batches]
        one, two, fitting, crowded = in_turns(*steps)
        one_shared, two_shared = _after_pytorch(steps[:2])
        yield (
            f"{name}: two threads are {one / two:.2f} times as fast as one, and {one_shared / two_shared:.2f} between "
            f"PyTorch calls; {CROWDING * cores} on {cores} cores take {crowded / fitting:.2f} times as long as {cores}"
        )

    time.sleep(IDLE_SECONDS)  # PyTorch's threads are not ours to count
    steps[-1]()
    start = time.process_time()
    time.sleep(IDLE_SECONDS)
    yield f"idle for {IDLE_SECONDS:g} s after a step: {(time.process_time() - start) / IDLE_SECONDS:.2%} of one core"
