"""XPBD's stages, in order: small substeps, each of which predicts the motion and projects it onto the constraints."""

import math
from pathlib import Path

from ....tensors.fields import BLOCK, SCRATCH
from ....tensors.flags import Feature
from ....tensors.schema import Field, record
from ...maximal import NEEDS, RESET, step_with
from ...maximal.fields import FIELDS
from ...program import Contents, Each, Kernel, Repeat, When
from .. import CAPABILITIES, Option, Solver

OPTIONS = (
    Option("soft_body_relaxation", "newton:xpbd:softBodyRelaxation", 0.9, 0, 1),
    Option("soft_contact_relaxation", "newton:xpbd:softContactRelaxation", 0.9, 0, 1),
    Option("linear_relaxation", "newton:xpbd:jointLinearRelaxation", 0.7, 0, 1),
    Option("angular_relaxation", "newton:xpbd:jointAngularRelaxation", 0.4, 0, 1),
    Option("linear_compliance", "newton:xpbd:jointLinearCompliance", 0.0),
    Option("angular_compliance", "newton:xpbd:jointAngularCompliance", 0.0, scale=math.pi / 180),
    Option("contact_relaxation", "newton:xpbd:rigidContactRelaxation", 0.8, 0, 1),
    Option("weighs_contacts", "newton:xpbd:rigidContactConWeighting", True),
    Option("angular_damping", "newton:xpbd:angularDamping", 0.0),
    Option("has_restitution", "newton:xpbd:restitutionEnabled", False),
)
# `sag` is the depth that its load has pressed it in by. `slip` and `twist` are how far it is from its friction anchor.
HISTORY = record("ContactHistory", slipping="int", sag="float", slip="Vec3", twist="float")
# The impulse that mechanisms' rows have yet to give a joint, and a bound on its response.
DOF_COUPLING = record("DofCoupling", impulse="float", inverse_mass="float")

COLLECT = Each("touched_nodes", "apply_contact_impulses")
STEP = step_with(
    Each("lane_slots", "linearize_trees"),
    Each("joints", "linearize_joints"),
    Repeat(
        "iteration",
        Each("contacts", "project_contacts"),
        COLLECT,
        Repeat("joint_color", Each("joints", "project_joints")),
        Each("active_mechanisms", "project_mechanism"),
        Each("lane_slots", "project_trees"),
    ),
    after=(When("has_bounce", Repeat("rebound", Each("contacts", "apply_restitution"), COLLECT)),),
)

SOLVER = Solver(
    "xpbd",
    Path(__file__).with_name("xpbd.cuh"),
    step=STEP,
    reset=(Kernel("reset_solver", *RESET),),
    supports=CAPABILITIES & ~Feature.CCD,
    fields=(
        *FIELDS,
        Field("row", "pair", "float", SCRATCH, 147),  # lane-major
        Field("tree_word", "robot_word", "float", SCRATCH, 2 * BLOCK),  # lane-major
        Field("dof_coupling", "robot", DOF_COUPLING, SCRATCH, "dof_slot", needs=Feature.MECHANISMS),
    ),
    history=HISTORY,
    needs=NEEDS | {"joint_color": Contents.JOINTS},
    greatest={"contact_history.slipping": 1},
    schema="NewtonXpbdSceneAPI",
    options=OPTIONS,
    iterations=2,
    has_free_links=True,
)
