"""The soft step's own records and fields."""

from ....tensors.fields import ACTUATION_FIELDS, BLOCK, SCRATCH, STATE
from ....tensors.flags import Feature
from ....tensors.records import RESPONSE, TWIST
from ....tensors.schema import Field, record

MOTION_WORDS, ROW_WORDS = 52, 172
SOFT_ROW_WORDS = 13

CONTACT_HISTORY = record(
    "ContactHistory",
    color="int",
    substep_rate="float",
    stiffness="float",
    last_load="float",
    preload="float",  # the part of its load that it carries without sagging
    slipping="int",
    twist="float",
    twist_slip="float",
    slip="Vec3",
    resistance="Vec3",  # the torque against rolling and spinning
)
JOINT_HISTORY = record("JointHistory", substep_rate="float", stiffness="float")
SOLVER_PAIR = record(
    "SolverPair", color="int", expects_load="int"
)  # the last: it is new, and may be under a great load
SOLVER_COUNTS = record(
    "SolverCounts",
    touching="int",
    uncolored="int",
    colored="int",
    dynamic_colors="int",
    fixed_colors="int",
    substeps="int",
    least_substeps="int[3]",  # by population
    solving="int",  # whether the solver has yet to run
    bouncy="int",
    impacts="int",  # whether two bodies may bounce off each other
    last_impact="int",
    chains="int",
    mechanisms="int",  # whether any is active
    last_pivot="int",  # see mechanisms/solve.cuh
    apart="int[32]",  # keeps two threads' counts out of one pair of cache lines
)
NODE_FRAME = record("NodeFrame", center="Vec3", acceleration="Vec3", mass_split="float", robot_mass="float")
NODE_PATH = record("NodePath", start="Vec3", travel="Vec3", turn="Quat")  # a substep, since the start of the step
PALETTE = record("Palette", taken="int", next_spare="int", pairs="int", heavier="int", gives_energy="int")
DELASSUS_BLOCK = record("DelassusBlock", upper="float[21]", regularization="float")
LINK_IMPULSE = record(
    "LinkImpulse", axis="int", linear="Vec3", angular="Vec3"
)  # an impulse for a link; the axis is -1 if empty
# `sag` is a share of what is allowed, and `swing` a squared spin. `force` and `torque` are the step's impulse.
JOINT_STEP = record(
    "JointStep", substeps="int", h="float", stiffness="float", sag="float", swing="float", force="Vec3", torque="Vec3"
)
# At the start of the step. The node is -1 if nothing can move the side, which then keeps its velocity.
JOINT_SIDE = record(
    "JointSide", node="int", center="Vec3", lever="Vec3", rotation="Quat", linear="Vec3", angular="Vec3"
)
JOINT_IMPULSE = record(
    "JointImpulse", arm="Vec3", force="Vec3", torque="Vec3"
)  # a side's impulse, about its centre of mass
JOINT_ROW_STEP = record("JointRowStep", position="float", impulse="float", stop="float")
JOINT_JACOBIAN = record(
    "JointJacobian",
    linear="Vec3",  # its row of the Jacobian
    angular="Vec3",
    force="Vec3",  # the direction that it pushes in
    torque="Vec3",
    linear_response="Vec3",
    angular_response="Vec3",
    inverse_mass="float",  # 0 if it can do nothing
    lock_mass="float",  # 0 unless it is locked
    start_speed="float",
    chord="float",  # what the coordinate's curving adds to its mean speed in the substep
)

FIELDS = (
    Field("robot_rate", "robot", "float", STATE),  # of substeps, that it asks for
    Field("joint_history", "joint", JOINT_HISTORY, STATE),
    Field("sorted_robot", "robot_block", "int", SCRATCH, BLOCK),  # `slot_robot`, in this step's order
    Field("sorted_slot", "robot_block", "int", SCRATCH, BLOCK),  # where each lane slot's robot went
    Field("solver_counts", "slot", SOLVER_COUNTS, SCRATCH),
    Field("world_is_redone", "world", "int", SCRATCH),
    Field("solver_pair", "pair", SOLVER_PAIR, SCRATCH),
    Field("touching_list", "pair", "int", SCRATCH),
    Field("uncolored_list", "pair", "int", SCRATCH),
    Field("palette", "node", PALETTE, SCRATCH, 2),
    Field("bid", "node", "uint64", SCRATCH, 2),
    Field("bin_end", "pair", "int", SCRATCH, 12),
    Field("row_pair", "pair", "int", SCRATCH),
    Field("row", "pair", "float", SCRATCH, ROW_WORDS),  # lane-major
    Field("soft_row", "pair", "float", SCRATCH, SOFT_ROW_WORDS, needs=Feature.CONTACT_LAWS | Feature.COMPLIANCE),
    Field("motion", "node", "float", SCRATCH, MOTION_WORDS),  # lane-major
    Field("node_path", "node", NODE_PATH, SCRATCH),
    Field("node_frame", "node", NODE_FRAME, SCRATCH),
    Field("node_response", "node", RESPONSE, SCRATCH),
    Field("node_turned_response", "node", RESPONSE, SCRATCH, needs=Feature.JOINTS),
    Field("node_line", "node", "float", SCRATCH, 16),  # see `velocities` in endpoint.cuh
    Field("node_unconstrained", "node", TWIST, SCRATCH),
    Field(
        "node_touched", "node", "int", SCRATCH, needs=Feature.ARTICULATIONS
    ),  # a bit for each colour that a link has a row in
    Field("link_delassus", "node", DELASSUS_BLOCK, SCRATCH, needs=Feature.ARTICULATIONS),
    Field("node_delay", "node", TWIST, SCRATCH),
    Field("node_bias_acceleration", "node", TWIST, SCRATCH, needs=Feature.JOINTS),
    Field("link_impulse", "node", LINK_IMPULSE, SCRATCH, 2, needs=Feature.ARTICULATIONS),
    Field("requested_axis", "node", "int", SCRATCH, 2, needs=Feature.ARTICULATIONS),
    Field("joint_step", "joint", JOINT_STEP, SCRATCH),
    Field("island_is_disturbed", "joint", "int", SCRATCH),
    Field("joint_side", "joint", JOINT_SIDE, SCRATCH, 2),
    Field("joint_impulse", "joint", JOINT_IMPULSE, SCRATCH, 2),
    Field("joint_delassus", "joint", DELASSUS_BLOCK, SCRATCH),
    Field("joint_row_step", "joint_row", JOINT_ROW_STEP, SCRATCH),
    Field("joint_jacobian", "joint_row", JOINT_JACOBIAN, SCRATCH),
    # The structs of these are in the folder `mechanisms`.
    Field("mechanism_step", "mechanism", "float", SCRATCH, 5),
    Field("member_step", "member_slot", "float", SCRATCH, 19),
    Field("freedom_step", "freedom_slot", "float", SCRATCH, 22),
    *ACTUATION_FIELDS,
    Field("row_step", "row_slot", "float", SCRATCH, 15),
    Field("row_entry", "entry", "float", SCRATCH),
)
