"""How the time of a step compares with copying memory, how it grows, and what a call costs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ovphysx.kernels.cpu.launcher import usable_cores
from ovphysx.tensors.storage import host_rows
from tests.benchmarks import workloads
from tests.benchmarks.figures.timing import ROUNDS, in_turns, stepper
from tests.robots import bind_robots, snake
from tests.scenes import DT

READ, WRITTEN = ("state", "body"), ("state", "pose", "velocity", "acceleration")
SETTLING_STEPS = 120  # robots have fallen over by then
PILE_SETTLING_STEPS = 240
EPISODE = 64  # control steps


def flight(sized):
    """The copy moves as many bytes as the step must, half read and half written, on as many threads."""
    bodies, cores = sized(1_000_000), usable_cores()
    each = sum(host_rows(name, 1).nbytes for name in (*READ, *WRITTEN))
    source, target = np.ones((2, cores, bodies * each // (2 * cores)), np.uint8)
    with workloads.flying_ball().simulate(bodies) as physx, ThreadPoolExecutor(cores) as pool:
        step, copy = in_turns(stepper(physx, 2), lambda: list(pool.map(np.copyto, target, source)))
    gigabytes = bodies * each / 1e9
    yield (
        f"{bodies:,} bodies of {each} bytes: {copy / step:.2f} of copy bandwidth "
        f"({1e3 * step:.1f} ms a step, {gigabytes / step:.1f} against {gigabytes / copy:.1f} GB/s, {cores} threads)"
    )


def growth(sized):
    counts = sized(4096), sized(40960)
    awkward = (
        (make.__name__.replace("_", " "), "body", lambda count, make=make: make(count).simulate(), 30, sizes)
        for make, fewest in (
            (snake, 100),
            (workloads.row_of_boxes, 500),
            (workloads.filtered_balls, 300),
        )
        for sizes in [(sized(fewest), sized(10 * fewest))]
    )
    cases = (
        ("tabletop", "world", workloads.tabletop().simulate, SETTLING_STEPS),
        ("cartpole", "world", workloads.cartpole().simulate, SETTLING_STEPS),
        ("humanoid", "world", workloads.humanoid().simulate, SETTLING_STEPS),
        ("pile", "body", lambda count: workloads.pile(count).simulate(), PILE_SETTLING_STEPS),
    )
    for name, unit, simulate, settling, counts in (*((*case, counts) for case in cases), *awkward):
        with simulate(counts[0]) as few, simulate(counts[1]) as many:
            small, large = 1e6 * in_turns(stepper(few, settling), stepper(many, settling)) / counts
        yield (
            f"{name}, {counts[0]:,} to {counts[1]:,}: {large / small:.2f} times the time per {unit} "
            f"({small:.3g} to {large:.3g} us)"
        )


def _cycle(physx, viewed=()):
    """Write, step and read by copies, while the tensors in `viewed` are exported and left alone."""
    for name in viewed:
        bind_robots(physx, name).view()
    force, position = bind_robots(physx, "DOF_ACTUATION_FORCE"), bind_robots(physx, "DOF_POSITION")
    pushes, positions = np.zeros(force.shape, np.float32), position.read()

    def cycle():
        force.write(pushes)
        physx.step(DT)
        position.read(positions)

    return cycle


def _cycle_through_views(physx):
    force, position = bind_robots(physx, "DOF_ACTUATION_FORCE").view(), bind_robots(physx, "DOF_POSITION").view()
    pushes, positions = np.zeros_like(force), position.copy()

    def cycle():
        force[...] = pushes
        physx.step(DT)
        positions[...] = position

    return cycle


def overhead(sized):
    scene = workloads.cartpole()
    for worlds, repeats in ((1, 2000), (sized(4096), 50)):
        for mix, exported in workloads.FIVE_VIEWS.items():
            with scene.simulate(worlds) as first, scene.simulate(worlds) as second, scene.simulate(worlds) as third:
                cycles = _cycle(first), _cycle_through_views(second), _cycle(third, exported)
                copied, viewed, watched = 1e6 * in_turns(*cycles, repeats=repeats)
            yield (
                f"write, step and read, cartpole x {worlds:,}: {copied:.1f} us; {viewed / copied:.2f} times that "
                f"through views, {watched / copied:.2f} by copies with five views of {mix} exported"
            )


def _control_step(physx, at_resets=lambda mask: None):
    """Four steps, after one world in EPISODE has been reset."""
    worlds = np.arange(physx.world_count)

    def step():
        mask = worlds % EPISODE == physx.step_count // 4 % EPISODE
        physx.reset_worlds(mask)
        at_resets(mask)
        physx.step_n_sync(4, DT)

    return step


def randomized(sized):
    scene, worlds = workloads.humanoid(), sized(1024)
    with scene.simulate(worlds) as alike, scene.simulate(worlds) as once, scene.simulate(worlds) as always:
        workloads.randomizer(once)()
        steps = _control_step(alike), _control_step(once), _control_step(always, workloads.randomizer(always))
        in_turns(*steps, repeats=EPISODE // ROUNDS + 1)
        plain, written, rewritten = in_turns(*steps)
    yield (
        f"{worlds:,} humanoids with their own masses, friction and gains: {written / plain - 1:+.1%} on "
        f"{1e3 * plain:.1f} ms for four steps if written once, and {rewritten / plain - 1:+.1%} if at every reset"
    )
