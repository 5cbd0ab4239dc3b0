"""PADMM's own records and fields."""

from ....tensors.fields import SCRATCH, STATE, STRUCTURE
from ....tensors.flags import Feature
from ....tensors.records import TWIST
from ....tensors.schema import Field, record
from ...maximal import fields as maximal

MOST_BODIES = 256  # in a world: their matrix may fill up, and its factorisation then takes the cube of this
CONES = 5  # of a contact: its points, and its resistance to rolling

# Forces are along the world's axes. `stiffness` is a penalty over the row's mass.
HISTORY = record("ContactHistory", slipping="int", forces="Vec3[4]", stiffness="float[4]", resistance="Vec3")
LOCK_FORCES = record("LockForces", of_row="float[6]")
# See workspace.cuh.
ROOT_RESPONSE = record("RootResponse", linear="Vec3", x="Vec3", y="Vec3", z="Vec3", least_inverse_moment="float")
LINK_ARMS = record("LinkArms", parent="int", first_lock="int", arm_a="Vec3", arm_b="Vec3")  # of the joint above it
# The sums are over the step's substeps, and the residuals the greatest.
CONVERGENCE = record(
    "Convergence",
    iterations="int",
    factorizations="int",
    primal_residual="float",
    dual_residual="float",
    complementarity_residual="float",
    has_failed="int",
)
WORLD_SURVEY = record(
    "WorldSurvey",
    **{name: "int" for item in ("body", "robot", "joint", "cone") for name in (f"first_{item}", f"{item}_count")},
)
# Three rows along its axes, whose impulses lie in a friction cone. Without arms they act about those axes instead, and
# lie in a cylinder whose size follows the contact's load.
CONE = record(
    "ConeInput",
    contact="int",
    resists="int",
    node_a="int",
    node_b="int",
    x="Vec3",
    z="Vec3",
    arm_a="Vec3",
    arm_b="Vec3",
    inward="Vec3",  # from there to where its friction acts
    speed="Vec3",  # without impulses, less the target
    compliance="float",
    friction="float",
    spin_friction="float",
)
CONE_STATE = record("ConeState", impulse="Vec3", stiffness="float")
ROOM = record("Room", body="int", block="int", row="int", pair="int")

FIELDS = (
    *maximal.FIELDS,
    Field("lock_force", "body", LOCK_FORCES, STATE),
    Field("convergence", "world", CONVERGENCE, SCRATCH),
    Field("world_survey", "world", WORLD_SURVEY, SCRATCH),
    Field("root_response", "node", ROOT_RESPONSE, SCRATCH),
    Field("lock_impulse", "node", "float", SCRATCH, 6, needs=Feature.ARTICULATIONS),
    Field("lock_direction", "node", TWIST, SCRATCH, 6, needs=Feature.ARTICULATIONS),
    Field("link_arms", "node", LINK_ARMS, SCRATCH, needs=Feature.ARTICULATIONS),
    Field("dof_row", "robot", "int", SCRATCH, "dof_slot"),
    Field("row", "pair", "float", SCRATCH, 116),  # lane-major
    Field("cone_input", "pair", CONE, SCRATCH, CONES),
    Field("cone_state", "pair", CONE_STATE, SCRATCH, CONES),
    Field("cone_list", "pair", "int", SCRATCH, CONES),
    # The workspace, with a lane for each world.
    Field("room", "one", ROOM, STRUCTURE),
    Field("body_word", "body_room", "float", SCRATCH, 42),
    Field("block_word", "block_room", "float", SCRATCH, 38),
    Field("row_word", "row_room", "float", SCRATCH, 54),
    Field("cone_word", "pair_room", "float", SCRATCH, CONES * 104),
)
