"""The records and fields of every solver in maximal coordinates."""

from ...tensors.fields import ACTUATION_FIELDS, SCRATCH, STATE
from ...tensors.flags import Feature
from ...tensors.records import RESPONSE, SPAN, TWIST
from ...tensors.schema import Field, record

SOLVER_COUNTS = record(
    "SolverCounts",
    substeps="int",
    h="float",
    contacts="int",
    listed="int",
    mechanisms="int",  # whether any is active
    bouncy="int",
    apart="int[32]",  # keeps two threads' counts out of one pair of cache lines
)
# The centre of mass is at `origin + center`. Only the second changes in a step, and stays small enough to be precise.
NODE_POSE = record("NodePose", origin="Vec3", center="Vec3", rotation="Quat")
# `position` is the angle that was published with these whole `turns` taken off.
DOF_MEMORY = record("DofMemory", force="float", mimic_force="float", position="float", turns="float")
DOF_STEP = record(
    "DofStep",
    position="float",  # where it was last measured
    residual="float",
    ahead="float",  # how far it has moved since
    speed="float",
    impulse="float",  # these two are of the last substep
    mimic_impulse="float",
    drive_sum="float",
)
DOF_INPUT = record(
    "DofInput", position="float", velocity="float", force="float", drive_scale="float", inverse_mass="float"
)
# What mechanisms give a joint in a substep. `effort` bounds a servo's force.
DOF_PUSH = record("DofPush", motor="float", servo="float", effort="float[2]")
# The arms lead from the centres of mass to the second frame's origin. The sums are impulses on b, over the step.
JOINT_STEP = record(
    "JointStep",
    acts="int",
    node_a="int",
    node_b="int",
    arm_a="Vec3",
    arm_b="Vec3",
    linear="Vec3",  # these two are the impulse of this substep
    angular="Vec3",
    force="Vec3",
    torque="Vec3",
    torque_a="Vec3",  # these two are about the centres of mass
    torque_b="Vec3",
)
# Its speed is its Jacobian times the nodes' relative twist, plus `bias`.
JOINT_ROW_STEP = record("JointRowStep", linear="Vec3", angular="Vec3", bias="float", position="float", impulse="float")

# A link's Delassus block, and the share by which that may be off. The other two are of its whole robot.
LINK_RESPONSE = record("LinkResponse", upper="float[21]", doubt="float", inverse_mass="float", contacts="int")
# The loads of a body's joints: their forces, and their torques and stiffnesses about its principal axes.
TENSION = record("Tension", force="float", torque="Vec3")

FIELDS = (
    Field("tension", "body", TENSION, STATE),
    Field("dof_memory", "robot", DOF_MEMORY, STATE, "dof_slot"),
    Field("solver_counts", "slot", SOLVER_COUNTS, SCRATCH),
    Field("motion", "node", "float", SCRATCH, 44),  # lane-major
    Field("node_twist", "node", TWIST, SCRATCH),
    Field("node_last_twist", "node", TWIST, SCRATCH),  # that it moved by in the last substep
    Field("node_response", "node", RESPONSE, SCRATCH),
    Field("link_response", "node", LINK_RESPONSE, SCRATCH, needs=Feature.ARTICULATIONS),
    Field("node_pose", "node", NODE_POSE, SCRATCH),
    Field("node_tension", "node", TENSION, SCRATCH, 2),  # of late, and in this substep so far
    Field("node_load", "node", TWIST, SCRATCH, needs=Feature.MECHANISMS),  # their impulse over the step
    Field("node_contacts", "node", SPAN, SCRATCH),
    Field("node_contact", "pair", "int", SCRATCH, 2),  # twice a contact, plus the side that the node is on
    Field("contact_pair", "pair", "int", SCRATCH),
    Field("contact_push", "pair", TWIST, SCRATCH, 2),  # an impulse on each side, about its centre of mass
    Field("dof_step", "robot", DOF_STEP, SCRATCH, "dof_slot"),
    Field("dof_input", "robot", DOF_INPUT, SCRATCH, "dof_slot"),
    Field("dof_push", "robot", DOF_PUSH, SCRATCH, "dof_slot", needs=Feature.MECHANISMS),
    Field("joint_step", "joint", JOINT_STEP, SCRATCH),
    Field("joint_row_step", "joint_row", JOINT_ROW_STEP, SCRATCH),
    Field("joint_row_law", "joint_row", "float", SCRATCH, 13),
    Field("row_law", "row_slot", "float", SCRATCH, 7),
    *ACTUATION_FIELDS,
)
