"""The smallest useful solver, by the recipe in docs/contributing.md: balls on the ground, with penalty contacts."""

from pathlib import Path

from ovphysx.kernels.program import Each, Kernel
from ovphysx.kernels.solvers import Solver
from ovphysx.tensors.flags import Feature
from ovphysx.tensors.schema import Field, Role, record

SOLVER = Solver(
    "penalty",
    Path(__file__).with_name("penalty.cuh"),
    step=(Kernel("penalty", Each("pairs", "compute_forces"), Each("pairs", "store_forces"), Each("nodes", "advance")),),
    supports=Feature(0),
    fields=(
        Field("spring", "pair", record("Spring", force="float", age="int"), Role.SCRATCH),
        Field("odometer", "body", "float", Role.STATE),
    ),
    history=record("ContactHistory", age="int"),
    greatest={"contact_history.age": 2**31 - 1},
    reset=(Kernel("reset_odometers", Each("bodies", "reset_odometer")),),
)
