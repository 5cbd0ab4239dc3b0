"""The field table: every buffer but a solver's own. Allocation, kernel-side structs and bindings derive from it.

Positions are relative to the world's origin, except in the public buffers. Shapes come by world, those of dynamic
bodies first; shapes that every world sees come last, as one more world whose origin is zero.
"""

from . import deformable_records as d
from . import joint_records as j
from . import mechanism_records as m
from . import records as r
from .flags import Feature
from .schema import Field, Role, record

MESH_PARTS = 4  # a shape touches a mesh in up to this many directions, each a pair of its own
FIELD_PARTS = 28  # the same if the mesh is dynamic, and so has a distance field
BRICK_CELLS = 4  # along each side of a distance field's brick
BRICK_STEPS = 2048  # of a brick's integers, in one cell
RIDGE_CELLS = 8  # the greatest length of a ridge
RIDGE_RUN, RIDGE_WORDS = 16, 21
MOST_PAIRS = 2**28  # in a world. Counting stops there, well before an int would overflow
MOST_KERNELS = 48
AXES_PER_SHAPE = 8
BLOCK = 32  # lane-major scratch comes in blocks of up to this many items
# A robot's scratch has ROBOT_WORDS, AXIS_WORDS for each axis, and MIMIC_WORDS plus one word an axis for each mimic.
ROBOT_WORDS, AXIS_WORDS, MIMIC_WORDS = 84, 188, 8
CONSTANTS = {
    "MESH_PARTS": MESH_PARTS,
    "FIELD_PARTS": FIELD_PARTS,
    "BRICK_CELLS": BRICK_CELLS,
    "BRICK_STEPS": BRICK_STEPS,
    "RIDGE_CELLS": RIDGE_CELLS,
    "RIDGE_RUN": RIDGE_RUN,
    "MOST_PAIRS": MOST_PAIRS,
    "BLOCK": BLOCK,
    "ROBOT_WORDS": ROBOT_WORDS,
    "AXIS_WORDS": AXIS_WORDS,
    "MIMIC_WORDS": MIMIC_WORDS,
    "MOST_DELAY": m.MOST_DELAY,
    "PARTICLE_RUN": d.RUN,
    "PATCH_CONTACTS": d.PATCH_CONTACTS,
}
STRUCTURE, STATE, SCRATCH = Role.STRUCTURE, Role.STATE, Role.SCRATCH
NO_HISTORY = record("ContactHistory", unused="float")  # each solver puts its own record in place of this

FIELDS = (
    # Public, in the layout of their bindings.
    Field("pose", "body", r.POSE, STATE),
    Field("velocity", "body", r.TWIST, STATE),
    Field("acceleration", "body", r.TWIST, STATE),
    Field("force", "body", r.FORCE, STATE),
    Field("wrench", "body", r.WRENCH, STATE),
    Field("mass", "body", "float", STATE),
    Field("inertia", "body", "float", STATE, 9),
    Field("com_pose", "body", r.POSE, STATE),
    Field("disable_simulation", "body", "byte", STATE),
    Field("disable_gravity", "body", "byte", STATE),
    Field("material", "body", r.MATERIAL, STRUCTURE, "shape_slot"),
    Field("contact_offset", "body", "float", STRUCTURE, "shape_slot"),
    Field("rest_offset", "body", "float", STRUCTURE, "shape_slot"),
    Field("shape_scale", "body", r.VERTEX, STRUCTURE, "shape_slot"),
    Field("surface_velocity", "body", r.TWIST, STATE),
    Field("status", "world", "int", STATE),
    Field("root_pose", "robot", r.POSE, STRUCTURE),
    Field("root_velocity", "robot", r.TWIST, STRUCTURE),
    Field("dof_position", "robot", "float", STRUCTURE, "dof_slot"),
    Field("dof_velocity", "robot", "float", STRUCTURE, "dof_slot"),
    Field("dof_position_target", "robot", "float", STATE, "dof_slot"),
    Field("dof_velocity_target", "robot", "float", STATE, "dof_slot"),
    Field("dof_actuation", "robot", "float", STATE, "dof_slot"),
    Field("dof_drive_force", "robot", "float", STATE, "dof_slot"),
    Field("dof_stiffness", "robot", "float", STRUCTURE, "dof_slot"),
    Field("dof_damping", "robot", "float", STRUCTURE, "dof_slot"),
    Field("dof_limit", "robot", j.RANGE, STRUCTURE, "dof_slot"),
    Field("dof_max_velocity", "robot", "float", STRUCTURE, "dof_slot"),
    Field("dof_max_force", "robot", "float", STRUCTURE, "dof_slot"),
    Field("dof_armature", "robot", "float", STRUCTURE, "dof_slot"),
    Field("dof_friction", "robot", j.DOF_FRICTION, STRUCTURE, "dof_slot"),
    Field("dof_motor_curve", "robot", m.MOTOR_CURVE, STATE, "dof_slot", needs=Feature.MOTOR_CURVES),
    Field("dof_delay", "robot", "float", STATE, "dof_slot", needs=Feature.DELAYS),
    Field("actuator_control", "actuator", "float", STATE),
    Field("actuator", "actuator", m.ACTUATOR, STATE),
    Field("actuator_state", "actuator", m.ACTUATOR_STATE, STATE),
    Field("actuator_force", "actuator", "float", SCRATCH),
    Field("tendon", "tendon", m.TENDON, STATE),
    Field("equality_active", "equality", "byte", STATE),
    Field("nodal_position", "particle", r.VERTEX, STRUCTURE),
    Field("nodal_velocity", "particle", r.VERTEX, STRUCTURE),
    Field("nodal_target", "particle", d.TARGET, STRUCTURE),
    Field("deformable_material", "deformable", d.MATERIAL, STATE),
    Field("sensor_data", "reading", "float", SCRATCH),
    Field("measured", "measure", "float", SCRATCH),
    # What the kernels have accepted of the above, and the rest of the model.
    Field("scene", "one", r.SCENE, STRUCTURE),
    Field("world", "world", r.WORLD, STRUCTURE),
    Field("body", "body", r.BODY, STATE),
    Field("body_flags", "body", "int", STATE),
    Field("body_shapes", "body", r.SPAN, STRUCTURE),
    Field("accepted_inertia", "body", "float", STATE, 9),
    Field("accepted_surface_velocity", "body", r.TWIST, STATE),
    Field("rest", "body", r.REST, STATE),
    Field("clock", "body", r.CLOCK, STATE),
    Field("extras", "body", r.BODY_EXTRAS, STRUCTURE),
    Field("authored_force", "authored_force", r.AUTHORED_FORCE, STRUCTURE),
    Field("keyframe", "keyframe", r.KEYFRAME, STRUCTURE),
    Field("belt_point", "belt_point", r.VERTEX, STRUCTURE),
    Field("state", "body", r.BODY_STATE, STATE),  # of a kinematic body: its target
    Field("kinematic_start", "body", r.BODY_STATE, STATE),  # of a link 0 that is not its robot's base: that base
    Field("loaded_state", "body", r.BODY_STATE, STRUCTURE),
    Field("shape", "shape", r.SHAPE, STRUCTURE),
    Field("surface", "shape", r.SURFACE, STATE),
    Field("sizing", "shape", r.SIZING, STATE),
    Field("softness", "shape", r.SOFTNESS, STRUCTURE),
    Field("contact_law", "contact_law", r.CONTACT_LAW, STRUCTURE),
    Field("filter", "shape", r.FILTER, STRUCTURE),
    Field(
        "first_partner", "shape", "int", STRUCTURE
    ),  # the first later shape of its world that it could touch; else -1
    Field("excluded", "exclusion", "int", STRUCTURE),
    Field("groups_collide", "group_word", "int", STRUCTURE),
    Field("hull", "hull", r.HULL, STRUCTURE),
    Field("hull_vertex", "hull_vertex", r.VERTEX, STRUCTURE),
    Field("hull_face", "hull_face", r.HULL_FACE, STRUCTURE),
    Field("hull_corner", "hull_corner", "int", STRUCTURE),
    Field("vertex_faces", "hull_vertex", r.SPAN, STRUCTURE),
    Field("vertex_face", "hull_corner", r.VERTEX_FACE, STRUCTURE),
    Field("support_cell", "support_cell", r.SPAN, STRUCTURE),
    Field("support_word", "support_word", "float", STRUCTURE),
    Field("mesh", "mesh", r.MESH, STRUCTURE),
    Field("mesh_vertex", "mesh_vertex", r.VERTEX, STRUCTURE),
    Field("triangle", "triangle", r.TRIANGLE, STRUCTURE),
    Field("triangle_has_back", "triangle", "byte", STRUCTURE),  # its face was authored once for each side
    Field("mesh_bounds", "mesh_bound", "float", STRUCTURE, 6),  # six planes of `mesh_bounds_stride`
    Field("mesh_grid", "mesh", r.MESH_GRID, STRUCTURE),
    Field("cell_start", "cell", "int", STRUCTURE),  # of each cell's run of `cell_triangle`, and the end of the last
    Field("cell_slab", "cell", r.SLAB, STRUCTURE),
    Field("cell_triangle", "cell_triangle", "int", STRUCTURE),
    Field("distance_field", "mesh", r.DISTANCE_FIELD, STRUCTURE),
    Field("coarse_node", "coarse_node", r.COARSE_NODE, STRUCTURE),
    Field("brick", "brick", "short", STRUCTURE, (BRICK_CELLS + 1) ** 3),
    Field("ridge_run", "ridge_run", "float", STRUCTURE, RIDGE_WORDS * RIDGE_RUN),  # word by word
    Field("first_contact", "shape", "int", STATE),
    Field("contact", "contact", r.CONTACT, STATE),
    Field(
        "contact_load", "contact", r.CONTACT_LOAD, STATE, needs=Feature.SENSING
    ),  # only of a contact that is `sensed`
    Field("contact_history", "contact", NO_HISTORY, STATE),
    Field("link", "body", j.LINK, STRUCTURE),
    Field("link_load", "body", r.TWIST, STATE),  # the last step's mean force and torque, from all but its tree's joints
    Field("topology", "topology", j.TOPOLOGY, STRUCTURE),
    Field("axis", "axis", j.AXIS, STRUCTURE),
    Field("mimic", "mimic", j.MIMIC, STRUCTURE),
    Field("robot", "robot", j.ROBOT, STRUCTURE),
    Field("robot_dt", "robot", "float", STATE),  # of the last step; 0 if there was none
    Field("robot_is_sprung", "robot", "int", STRUCTURE),  # it has a drive, spring or damper
    Field("robot_momentum", "robot", r.TWIST, STRUCTURE),  # of a floating one, about its centre of mass
    Field("dof", "robot", j.DOF, STATE, "dof_slot"),
    Field("dof_state", "robot", j.DOF_STATE, STATE, "dof_slot"),
    Field("loaded_dof", "robot", j.LOADED_DOF, STRUCTURE, "dof_slot"),
    Field("joint", "joint", j.JOINT, STRUCTURE),
    Field("joint_state", "joint", j.JOINT_STATE, STATE),
    Field("joint_row", "joint_row", j.JOINT_ROW, STRUCTURE),
    Field("joint_row_dof", "joint_row", j.DOF, STRUCTURE),
    Field("joint_row_state", "joint_row", j.JOINT_ROW_STATE, STATE),
    Field("body_joints", "body", r.SPAN, STRUCTURE),
    Field("body_joint", "body_joint", "int", STRUCTURE),
    Field("dof_history", "robot", m.DOF_HISTORY, STATE, "dof_slot", needs=Feature.DELAYS),
    Field("dof_command", "robot", m.DOF_COMMAND, SCRATCH, "dof_slot", needs=Feature.DELAYS),  # that acts in this step
    # Mechanisms: their types, and then what each has for itself.
    Field("mechanism_type", "mechanism_type", m.MECHANISM_TYPE, STRUCTURE),
    Field("member", "member", m.MEMBER, STRUCTURE),
    Field("site", "site", m.SITE, STRUCTURE),
    Field("fluid_geom", "fluid_geom", m.FLUID_GEOM, STRUCTURE),
    Field("freedom", "freedom", m.FREEDOM, STRUCTURE),
    Field("length", "length", m.LENGTH, STRUCTURE),
    Field("term", "term", m.TERM, STRUCTURE),
    Field("mechanism_row", "mechanism_row", m.ROW, STRUCTURE),
    Field("transmission", "transmission", m.TRANSMISSION, STRUCTURE),
    Field("sensor", "sensor", m.SENSOR, STRUCTURE),
    Field("key_value", "key_value", m.KEY_VALUE, STRUCTURE),
    Field("listed", "listed", "int", STRUCTURE),
    Field("mechanism", "mechanism", m.MECHANISM, STRUCTURE),
    Field("mechanism_is_active", "mechanism", "int", SCRATCH),  # lasts until its actuators are written to
    Field("mechanism_clock", "mechanism", r.CLOCK, STATE),
    Field("member_body", "member_slot", "int", STRUCTURE),
    Field("row_force", "row_slot", "float", STATE),
    Field("actuator_history", "actuator", m.CONTROL_HISTORY, STATE, needs=Feature.DELAYS),
    Field("actuator_is_written", "actuator", "float", SCRATCH),  # maybe with the very control that it had
    Field("member_state", "member_slot", "float", SCRATCH, 17),  # these four: see kernels/mechanisms/mechanism.cuh
    Field("freedom_state", "freedom_slot", "float", SCRATCH, 5),
    Field("length_state", "length_slot", "float", SCRATCH, 5),
    Field("term_wrench", "term_slot", "float", SCRATCH, 6),
    # Deformables: their types, and then what each has for itself. `deformable` has one more row, for the ends.
    Field("deformable_type", "deformable_type", d.DEFORMABLE_TYPE, STRUCTURE),
    Field("rest_particle", "rest_particle", d.REST_PARTICLE, STRUCTURE),
    Field("particle_corner", "particle_corner", "int", STRUCTURE),
    Field("element_run", "element_run", "float", STRUCTURE, d.ELEMENT_WORDS * d.RUN),  # word by word
    Field("patch", "rest_patch", d.PATCH, STRUCTURE),
    Field("facet", "facet", d.FACET, STRUCTURE),
    Field("deformable", "deformable_start", d.DEFORMABLE, STRUCTURE),
    Field("accepted_material", "deformable", d.MATERIAL, STATE),
    Field("particle", "particle", d.PARTICLE, STATE),
    Field("loaded_particle", "particle", d.PARTICLE, STRUCTURE),
    Field("contact_memory", "particle", d.CONTACT_MEMORY, STATE, d.MEMORY_SLOTS),
    Field("deformable_load", "deformable_load", d.LOAD, STATE),
    Field("attachment", "attachment", d.ATTACHMENT, STRUCTURE),
    Field("proxy_memory", "body", d.PROXY_MEMORY, STATE, needs=Feature.DEFORMABLES),
    Field("particle_owner", "particle_run", "int", STRUCTURE),  # these three are deformables
    Field("element_owner", "own_element_run", "int", STRUCTURE),
    Field("patch_owner", "patch", "int", STRUCTURE),
    Field("particle_place", "particle", r.VERTEX, SCRATCH),  # where it was when the patches were bounded
    Field("grain_order", "particle", "int", SCRATCH, 4),  # see kernels/deformables/patches.cuh
    Field("patch_bounds", "patch_bound", "float", SCRATCH, 6),  # six planes of `patch_bounds_stride`
    Field("patch_step", "patch", d.PATCH_STEP, SCRATCH),
    Field("deforming_world", "world", d.WORLD_STEP, SCRATCH, needs=Feature.DEFORMABLES),
    Field("deformable_step", "deformable", d.STEP, SCRATCH),
    Field("mean_force", "moving_particle", r.VERTEX, SCRATCH),
    Field("particle_step", "moving_particle", d.PARTICLE_STEP, SCRATCH),
    Field("particle_probe", "moving_particle", "float", SCRATCH, 4),
    Field("step_memory", "moving_particle", d.CONTACT_MEMORY, SCRATCH, d.MEMORY_SLOTS),
    Field("corner_force", "moving_element", r.VERTEX, SCRATCH, 4),
    Field("facet_box", "moving_patch", "float", SCRATCH, 9 * 7 * d.RUN),  # see kernels/deformables/patches.cuh
    Field("particle_contact", "moving_patch", "float", SCRATCH, d.PATCH_CONTACTS * d.CONTACT_WORDS),
    Field("attachment_step", "attachment", "float", SCRATCH, 40),
    Field("proxy", "node", "float", SCRATCH, 104, needs=Feature.DEFORMABLES),  # see kernels/deformables/proxies.cuh
    Field("has_proxy", "node", "int", SCRATCH, needs=Feature.DEFORMABLES),
    Field("proxy_push", "node", r.TWIST, SCRATCH, needs=Feature.DEFORMABLES),
    # Scheduling.
    Field("robot_block", "robot_block", j.ROBOT_BLOCK, STRUCTURE),
    Field("slot_robot", "robot_block", "int", STRUCTURE, BLOCK),  # an empty slot repeats its block's first robot
    Field("tile_lead", "tile", "int", SCRATCH),  # steps that it has taken beyond the slowest tile
    Field("free_body", "free_body", "int", STRUCTURE),  # the bodies that are not links
    Field("joint_order", "joint", "int", STRUCTURE),  # each tile's joints, by colour
    Field("launch", "one", r.LAUNCH, SCRATCH),
    Field("events", "event", "int", SCRATCH),
    Field("barrier", "one", "int", SCRATCH, 2),
    Field("tile", "tile", r.TILE_SPAN, STRUCTURE),
    Field("tile_age", "tile", "int", SCRATCH),
    Field("counts", "slot", r.TILE_COUNTS, SCRATCH),
    Field("world_edits", "world", "int", SCRATCH),
    Field("world_is_masked", "world", "int", SCRATCH),  # left out of a masked step
    Field("kernel_time", "tile", "uint64", SCRATCH, MOST_KERNELS),  # ns in the last step, for the tiles that are timed
    Field("request", "one", "uint64", SCRATCH, 20),  # the numbers and addresses that a query or a sensor brings
    Field("located", "shape", r.LOCATED, SCRATCH, needs=Feature.QUERIES),
    Field("world_step", "world", r.WORLD_STEP, SCRATCH),
    # Collision.
    Field("bounds", "bound", "float", SCRATCH, 6),  # six planes of `bounds_stride`: shapes, then tree nodes
    Field("node_groups", "bound", r.GROUP_RANGE, SCRATCH, needs=Feature.FILTERS),
    Field("leaf_key", "shape", "uint64", SCRATCH),
    Field("placed", "placed", r.PLACED, SCRATCH),
    Field("shape_motion", "placed", r.SHAPE_MOTION, SCRATCH),
    Field("first_pair", "placed", "int", SCRATCH),
    # A cache that lasts from step to step: see kernels/collision/broad/mid_phase.cuh.
    Field("axis_partner", "convex_owner", "int", SCRATCH, AXES_PER_SHAPE),
    Field("separating_axis", "convex_owner", r.CACHED_AXIS, SCRATCH, AXES_PER_SHAPE),
    Field("pair", "pair", r.PAIR, SCRATCH),
    Field("manifold", "pair", r.MANIFOLD, SCRATCH),
    Field(
        "kept_contact", "pair", r.CONTACT, SCRATCH, needs=Feature.SLEEP
    ),  # a sleeping shape's, on its way to a new slot
    Field("kept_load", "pair", r.CONTACT_LOAD, SCRATCH, needs=Feature.SLEEP | Feature.SENSING),
    Field("kept_history", "pair", NO_HISTORY, SCRATCH, needs=Feature.SLEEP),
    Field("contact_pool", "pair", "float", SCRATCH, 67, needs=Feature.DYNAMIC_MESHES),  # see collision/fields
    Field("pair_list", "pair", "int", SCRATCH),
    Field("shapes_at_seams", "pair", "int", SCRATCH),
    Field("pairs_by_kind", "pair", "int", SCRATCH, r.PAIR_KINDS),
    Field("authored_load", "body", r.WRENCH, SCRATCH, needs=Feature.FORCES),
    Field("node_stays_awake", "node", "int", SCRATCH),
    Field("trap", "shape", j.TRAP, SCRATCH, needs=Feature.ARTICULATIONS),
    Field("robot_word", "robot_word", "float", SCRATCH, BLOCK),  # lane-major
)

# For a solver that includes kernels/mechanisms/actuation.cuh.
ACTUATION_FIELDS = (
    Field("actuator_step", "actuator", "float", SCRATCH, 5),
    Field("row_impulse", "row_slot", "float", SCRATCH),
)
