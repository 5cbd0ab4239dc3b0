"""The structs of the field table: articulations and joints."""

from .schema import record

# Articulations, which the kernels call robots. Those of one topology differ only in their state and properties.
LINK = record("Link", root="int", axis="int", lane_slot="int")  # the body of link 0; -1 for a body that is no link
TOPOLOGY = record(
    "Topology",
    first_axis="int",
    axis_count="int",
    dof_count="int",
    first_mimic="int",
    mimic_count="int",
    floating="int",
    is_chain="int",  # see kernels/solvers/soft_step/robots/chains.cuh
    has_gimbals="int",
    substep_rate="float",  # that its soft limits need
)
AXIS = record(
    "Axis",
    parent="int",
    kind="int",
    is_last_child="int",
    subtree_end="int",  # the first later axis that it does not carry
    crossed_hinges="int",  # on the first of two or three hinges through one point: how many
    cardan="int",  # its place, from 1, among three such at right angles; see kernels/articulation/gimbals.cuh
    dof="int",
    has_soft_limits="int",
    solref="float[2]",  # these four are of its soft limits, and zero if a mechanism sees to them
    solimp="float[5]",
    inverse_weight="float",
    margin="float",
    link="int",
    body="int",  # of its link, counted from that of link 0
    position="Vec3",
    rotation="Quat",
    direction="Vec3",
    link_position="Vec3",
    joint_position="Vec3",
    joint_rotation="Quat",
)
MIMIC = record("Mimic", follower="int", leader="int", ratio="float", offset="float")  # of two axes
ROBOT = record("Robot", root="int", topology="int", world="int", mount="int")  # see articulation/moving_base.cuh; or -1
# BLOCK lane slots for robots of one topology in one tile. `first_word` counts BLOCK words at a time, within the tile.
ROBOT_BLOCK = record("RobotBlock", topology="int", count="int", first_word="int", words="int")
RANGE = record("Interval", lower="float", upper="float")
DOF_FRICTION = record("DofFriction", static_friction="float", dynamic_friction="float", viscous_friction="float")
DOF = record(
    "Dof",
    stiffness="float",
    damping="float",
    max_force="float",
    is_acceleration="int",
    lower="float",
    upper="float",
    max_velocity="float",
    armature="float",
    static_friction="float",
    dynamic_friction="float",
    viscous_friction="float",
    spring_stiffness="float",
    spring_damping="float",
    spring_position="float",
)
# The last three are of the last substep: see kernels/articulation/active_set.cuh.
DOF_STATE = record(
    "DofState",
    position="float",
    residual="float",
    velocity="float",
    acceleration="float",
    active="int",
    saturation="float",
)
LOADED_DOF = record("LoadedDof", position="float", velocity="float", position_target="float", velocity_target="float")

# Joints outside the articulations' trees. A side without a body has its frame relative to the world's origin.
JOINT = record(
    "Joint",
    body_a="int",
    position_a="Vec3",
    rotation_a="Quat",
    body_b="int",
    position_b="Vec3",
    rotation_b="Quat",
    world="int",
    color="int",
    island="int",  # the first of the joints that dynamic bodies connect it to
    first_row="int",
    row_count="int",
    cone_y="float",
    cone_z="float",
    break_force="float",
    break_torque="float",
    collides="int",
    is_soft="int",  # an equality of a mechanism acts in its place
    first_anchor="int",  # the static shapes on its world side, by their `stage_order`
    end_anchor="int",
)
JOINT_STATE = record("JointState", broken="int")
JOINT_ROW = record(
    "JointRow",
    coordinate="int",
    locked="int",
    loaded_position="float",
    position_target="float",
    velocity_target="float",
)
JOINT_ROW_STATE = record("JointRowState", position="float", force="float")

TRAP = record("Trap", steps="int", lasts="int", partner="int")  # an overlap that joints cannot undo
