"""PADMM's stages, in order: each world's constraints are solved together, until they meet the tolerances."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....tensors.flags import Feature
from ...maximal import NEEDS, RESET, step_with
from ...program import Each, Kernel
from .. import CAPABILITIES, Option, Solver
from .fields import FIELDS, HISTORY, MOST_BODIES

OPTIONS = (
    Option("primal_tolerance", "newton:kamino:padmm:primalTolerance", 1e-6, 1e-10),
    Option("dual_tolerance", "newton:kamino:padmm:dualTolerance", 1e-6, 1e-10),
    Option("complementarity_tolerance", "newton:kamino:padmm:complementarityTolerance", 1e-6, 1e-10),
    Option("warm_start", "newton:kamino:padmm:warmstarting", "containers", tokens=("none", "internal", "containers")),
    Option("accelerates", "newton:kamino:padmm:useAcceleration", True),
    Option("preconditions", "newton:kamino:constraints:usePreconditioning", True),
    Option("joint_recovery", "newton:kamino:constraints:alpha", 0.01, 0, 1),
    Option("limit_recovery", "newton:kamino:constraints:beta", 0.01, 0, 1),
    Option("contact_recovery", "newton:kamino:constraints:gamma", 0.01, 0, 1),
    Option("joint_correction", "newton:kamino:jointCorrection", "twopi", tokens=("none", "twopi", "continuous")),
)

STEP = step_with(
    Each("joints", "linearize_joints"),
    Each("contacts", "pose_cones"),
    Each("world_lanes", "solve_worlds", contended=True),  # a thread's batches take turns in one workspace
    Each("contacts", "read_cones"),
    Each("lane_slots", "sum_link_tensions"),
    first=(Each("worlds", "survey_world"), Each("links", "load_lock_forces")),
    last=(Each("links", "commit_lock_forces"),),
)


def _room(buffers: Mapping[str, Any]) -> dict[str, int]:
    from .room import room_for  # it needs NumPy, which the build lacks

    return room_for(buffers)


SOLVER = Solver(
    "padmm",
    Path(__file__).with_name("padmm.cuh"),
    step=STEP,
    reset=(Kernel("reset_solver", *RESET, Each("links", "reset_lock_forces")),),
    supports=CAPABILITIES & ~Feature.CCD,
    fields=FIELDS,
    history=HISTORY,
    needs=NEEDS,
    greatest={"contact_history.slipping": 1},
    schema="NewtonKaminoSceneAPI",
    options=OPTIONS,
    iterations=200,
    has_free_links=True,
    most_bodies=MOST_BODIES,
    room=_room,
)
