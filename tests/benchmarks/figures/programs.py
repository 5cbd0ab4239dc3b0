"""How often the tutorials' programs succeed on three arms, and how quickly demonstrations are written."""

import tempfile
import time
import warnings

from ovphysx import PhysXWarning
from ovphysx.lab.programs import run_program
from tests.motion.test_programs import FLEXIV, FRANKA, RESULTS, cell_of

ROBOTS, SEED = {"ours": None, "Franka": FRANKA, "Flexiv": FLEXIV}, 1000


def cells(name, arenas):
    for label, robot in ROBOTS.items():
        if robot is None or robot.exists():
            with warnings.catch_warnings(action="ignore", category=PhysXWarning):
                cell = cell_of(name, arenas, robot)
            with cell:
                yield label, cell


def programs(sized):
    for name in RESULTS:
        found = {label: run_program(cell, seed=SEED) for label, cell in cells(name, sized(256))}
        yield f"{name}: " + "; ".join(
            f"{label} {sum(it.success for it in each)} of {len(each)}, {sum(it.retries for it in each)} retries"
            for label, each in found.items()
        )


def demonstrations(sized):
    for label, cell in cells("pick_and_place", sized(256)):
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            written = sum(each.success for each in run_program(cell, sized(1024), seed=SEED, dataset=folder))
            yield f"{label}: {60 * written / (time.perf_counter() - began):,.0f} written a minute"
