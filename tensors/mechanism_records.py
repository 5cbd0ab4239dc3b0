"""The structs of the field table: mechanisms, with their tendons, equalities, actuators, sensors and keyframes.

A mechanism is all that one file adds to its bodies and joints. Clones share a type, whose rows refer to each other by
their places within it. docs/design/mechanisms.md explains the terms.
"""

from .schema import record

MOST_DELAY = 32  # steps
# The fields that a type has a run of rows in, and the domains that each mechanism has one in.
TYPE_TABLES = (
    "member",
    "site",
    "fluid_geom",
    "freedom",
    "length",
    "term",
    "mechanism_row",
    "transmission",
    "sensor",
    "key_value",
    "listed",
)
OWN_DOMAINS = (
    "member_slot",
    "freedom_slot",
    "length_slot",
    "term_slot",
    "row_slot",
    "entry",
    "actuator",
    "tendon",
    "equality",
    "reading",
)

MECHANISM_TYPE = record(
    "MechanismType",
    position="Vec3",  # of its own frame, in the one that member 1 was loaded in
    rotation="Quat",
    substep_rate="float",  # that its softness and its explicit forces need
    is_always_active="int",  # otherwise it acts only through its actuators
    stepped_members="int",  # these three come first. The rest serve only sensors and keyframes
    stepped_freedoms="int",
    stepped_lengths="int",
    **{name: "int" for table in TYPE_TABLES for name in (f"first_{table}", f"{table}_count")},
)
MECHANISM = record("MechanismSpan", type="int", world="int", **{f"first_{domain}": "int" for domain in OWN_DOMAINS})
# A body. Member 0 is none, and stands for the mechanism's own frame.
MEMBER = record(
    "Member",
    is_pushed="int",
    gravity_compensation="float",
    density="float",  # of the fluid round it
    viscosity="float",
    wind="Vec3",
    first_fluid_geom="int",
    fluid_geom_count="int",
)
SITE = record("Site", member="int", position="Vec3", rotation="Quat", shape="int", size="Vec3")
FLUID_GEOM = record(
    "FluidGeom",
    site="int",  # an ellipsoid
    scale="float",
    blunt_drag="float",
    slender_drag="float",
    angular_drag="float",
    kutta_lift="float",
    magnus_lift="float",
    added_mass="Vec3",  # over the fluid's density
    added_inertia="Vec3",
)
# An axis of the member's robot, or one of six components of the motion of a floating base or a free body.
FREEDOM = record(
    "Freedom",
    member="int",
    axis="int",
    dof="int",
    slides="int",
    component="int",
    parent="int",
    least_force="float",  # of its own motors and those of fixed tendons together
    most_force="float",
)
LENGTH = record(
    "Length",
    kind="int",
    first_term="int",
    term_count="int",
    linear="Vec3",  # the gear of a frame's motion
    angular="Vec3",
    offset="float",  # is added; of a slider-crank, the length of its rod
    least_force="float",  # of all its actuators together
    most_force="float",
)
# A joint's coordinate if `site` is -1. Along a path, `coefficient` weighs the stretch from the term before.
TERM = record("Term", site="int", freedom="int", coefficient="float", wraps="int", side_site="int")
ROW = record(
    "MechanismRow",
    kind="int",
    length="int",
    other_length="int",  # or -1
    item="int",  # its tendon, freedom, equality or actuator
    first_listed="int",  # the freedoms that it moves, each before its parent
    first_entry="int",
    entry_count="int",
    first_of_group="int",  # the rows whose errors make up the one that sets its impedance
    group_size="int",
    starts_active="int",
    lower="float",  # added to its tendon's limits, or to its rest length
    upper="float",
    scale="float",  # of a tendon's force; of friction, the force
    polynomial="float[5]",  # of an equality: its length as a function of the other
    solref="float[2]",  # zeros for none
    solimp="float[5]",
    inverse_weight="float",  # 0 to take the row's own
    margin="float",
)
TRANSMISSION = record(
    "Transmission",
    length="int",
    row="int",  # -1 for a servo
    servo="int",
    shares_drive="int",  # with another servo
    freedom="int",  # if it is on one joint coordinate, or -1
    dynamics="int",
    acts_early="int",
    adhering_member="int",  # or 0
    reach="float",  # of adhesion
    has_muscle_gain="int",
    has_muscle_bias="int",
    muscle_length="float",  # the optimal length of its fibres
    muscle_slack="float",  # the actuator's length at which they would have none
    shortest="float",  # these two in optimal lengths: beyond them it gives no active force
    longest="float",
    fastest="float",  # in optimal lengths a second
    eccentric_force="float",  # over the peak force
)
# force = clamp((gain . x) input + bias . x), where x is 1, its length and its speed.
ACTUATOR = record(
    "Actuator",
    gear="float",
    gain="float[3]",
    bias="float[3]",
    dynamics="float[3]",
    control_range="float[2]",
    force_range="float[2]",
    activation_range="float[2]",
    delay="float",
    drive="float[3]",  # the stiffness, damping and effort limit that a servo last gave its joint's drive
)
# `commanded` is the target that a servo last gave its drive, less the one that it gives at rest.
ACTUATOR_STATE = record("ActuatorState", activation="float", commanded="float")
TENDON = record(
    "Tendon",
    stiffness="float",
    damping="float",
    limit_stiffness="float",
    limit="float[2]",
    rest_length="float",
    offset="float",
    armature="float",
)
SENSOR = record(
    "Sensor",
    kind="int",
    address="int",
    size="int",
    item="int",  # its site, length, row or actuator
    reference="int",  # a site. Of an actuation: 1 if its length is a joint's
    first_listed="int",  # the members of its subtree, or the sites that its ray can meet
    listed_count="int",
    cutoff="float",
    field="Vec3",  # magnetic
)
# Of a body: its pose, the velocity of its origin, and its spin. Else a position and a speed, or a control and an
# activation.
KEY_VALUE = record("KeyValue", name="int", kind="int", item="int", values="float[13]")

# Commands of earlier steps, the latest first. They are kept only while there is a delay.
CONTROL_HISTORY = record("ControlHistory", is_kept="int", controls=f"float[{MOST_DELAY}]")
DOF_HISTORY = record(
    "DofHistory", is_kept="int", **dict.fromkeys(("positions", "velocities", "forces"), f"float[{MOST_DELAY}]")
)
DOF_COMMAND = record("DofCommand", position="float", velocity="float", force="float")
MOTOR_CURVE = record("MotorCurve", stall_force="float", no_load_speed="float")
