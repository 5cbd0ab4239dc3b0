"""The structs of the field table: worlds, bodies, shapes, contacts and tiles."""

from .schema import record

PAIR_KINDS = 11

POSE = record("Pose", position="Vec3", rotation="Quat")
TWIST = record("Twist", linear="Vec3", angular="Vec3")
RESPONSE = record("Response", inverse_mass="Vec3", inverse_inertia="Sym3")  # along the world's axes
FORCE = record("Force", force="Vec3")
WRENCH = record("Wrench", force="Vec3", torque="Vec3", point="Vec3")
MATERIAL = record("Material", static_friction="float", dynamic_friction="float", restitution="float")

SCENE = record(
    "Scene",
    meter="float",  # one metre, in the stage's units
    bounce_threshold="float",
    least_substeps="int",
    most_substeps="int",
    features="int",
    shared_world="int",
    shape_slots="int",  # columns of the per-shape tensors
    bounds_stride="int",
    mesh_bounds_stride="int",
    patch_bounds_stride="int",
    history_words="int",  # of the solver's ContactHistory
    has_free_links="int",  # the solver moves links as bodies of their own: see kernels/maximal
    has_separating_axes="int",
    dof_slots="int",  # columns of the per-DOF tensors
    measure_rows="int",  # the matrix that each articulation has in `measured`
    measure_columns="int",
)
LAUNCH = record("Launch", dt="float", watch="int", mode="int")  # an Attempt, a Measure or a keyframe
WORLD = record(
    "World",
    origin="Vec3",
    gravity="Vec3",
    tree_cell="float",
    population="int",
    first_tree_node="int",  # -1 if it has too few shapes to need a tree
    first_shape="int",
    shape_count="int",
    first_contact="int",
    contact_capacity="int",
    first_mechanism="int",
    first_deformable="int",
)
WORLD_STEP = record(
    "WorldStep",
    active="int",
    substeps="int",
    pair_count="int",
    overflowed="int",
    is_awake="int",
    ccd="int",
    stays_awake="int",  # as a single island
)
BODY = record(
    "Body",
    center="Vec3",  # of mass, in the prim frame
    mass="float",
    axes="Quat",  # principal axes, in the prim frame
    moments="Vec3",
    world="int",
    linear_damping="float",
    angular_damping="float",
    max_linear_speed="float",
    max_angular_speed="float",
)
# `residual` is what rounding took from `position`: slow bodies far from the origin still move at their speed.
BODY_STATE = record("BodyState", position="Vec3", residual="Vec3", rotation="Quat", linear="Vec3", angular="Vec3")
# What few bodies have: each run of rows is empty for the others.
BODY_EXTRAS = record(
    "BodyExtras",
    first_force="int",
    force_count="int",
    first_keyframe="int",
    keyframe_count="int",
    first_belt_point="int",
    belt_point_count="int",
    belt_speed="float",
)
REST = record("Rest", threshold="float", time="float")  # kinetic energy over mass, and how long it has been below
CLOCK = record("Clock", time="float", residual="float")
AUTHORED_FORCE = record(
    "AuthoredForce",
    force="Vec3",
    torque="Vec3",
    point="Vec3",
    at_center="int",
    in_world_frame="int",
    is_acceleration="int",
)
KEYFRAME = record("Keyframe", time="float", position="Vec3", rotation="Quat")  # relative to the loaded pose
SPAN = record("Span", first="int", count="int")
SHAPE = record(
    "Shape",
    position="Vec3",  # in its body's frame
    body="int",  # -1 if static
    rotation="Quat",
    half_extents="Vec3",  # of a plane: its normal, which a quaternion would round
    radius="float",
    kind="int",
    world="int",
    asset="int",  # its hull or mesh
    stage_order="int",
)
# A shape as it was loaded, from which the kernels size it.
SIZING = record(
    "Sizing",
    position="Vec3",
    center="Vec3",
    half_extents="Vec3",
    radius="float",
    size="float",
    kind="int",
    axis="int",
    loaded_stretch="Vec3",
    factor="Vec3",  # as written, in the prim's axes
    stretch="Vec3",  # both together, in the shape's axes
)
SURFACE = record(
    "Surface",
    static_friction="float",
    dynamic_friction="float",
    restitution="float",
    size="float",  # the length that tolerances scale with
    friction_mode="int",
    restitution_mode="int",
    contact_offset="float",
    rest_offset="float",
    max_depenetration_speed="float",
)
SOFTNESS = record(
    "Softness",
    stiffness="float",
    damping="float",
    damping_mode="int",
    acceleration_spring="int",
    torsional_friction="float",
    rolling_friction="float",
    law_row="int",  # a row of `contact_law`
)
# Of a geom or an explicit pair: see ContactLaw in ovphysx/description.py.
CONTACT_LAW = record(
    "ContactLaw",
    dimension="int",
    priority="int",
    friction_mode="int",
    loaded_friction="float",
    sliding_friction="float",
    torsional_friction="float",
    rolling_friction="float",
    is_soft="int",
    solmix="float",
    solref="float[2]",
    solimp="float[5]",
    least_time="float",
    pyramid_ratio="float",
    inverse_weight="float",
    margin="float",
    reach="float",
    linear="Vec3",  # the surface's velocity, in the shape's frame
    angular="Vec3",
    key="int",  # what a pair knows the geom by; of a pair, its partner's
    first_pair="int",
    pair_count="int",
)
# `near_partners` has a bit for each of the next 64 shapes that is a partner in the same world, and not in the list.
FILTER = record("Filter", group="int", first_excluded="int", excluded_count="int", near_partners="int[2]")
GROUP_RANGE = record("GroupRange", least="int", most="int")  # of the collision groups under a node of a tree
HULL = record(
    "Hull",
    first_vertex="int",
    vertex_count="int",
    first_face="int",
    face_count="int",
    first_cell="int",  # see ovphysx/model/buffers/support_map.py
    cells_per_side="int",
)
# A face, as one of its corners sees it.
VERTEX_FACE = record(
    "VertexFace", normal="Vec3", corner="int", first_corner="int", corner_count="int", first_vertex="int"
)
VERTEX = record("Vertex", position="Vec3")
MESH = record(
    "Mesh",
    first_vertex="int",
    vertex_count="int",
    first_triangle="int",
    triangle_count="int",
    first_node="int",
    solid_up="float",
)
SLAB = record("Slab", normal="Vec3", middle="float", half_thickness="float")  # holds all triangles of a grid's cell
# Cells over a mesh, row by row; none if `columns` is 0. A point p is in the column (p + half_extents) . to_column.
MESH_GRID = record(
    "MeshGrid",
    half_extents="Vec3",  # of the mesh
    to_column="Vec3",
    to_row="Vec3",
    margin="float",  # in cells: how far a lookup must reach beyond its box
    columns="int",
    rows="int",
    first_cell="int",
)
# See DistanceField in ovphysx/description.py. A mesh that has none has a `cell` of 0.
DISTANCE_FIELD = record(
    "DistanceField",
    corner="Vec3",
    cell="float",
    nodes="int[3]",  # of the coarse grid
    first_node="int",
    first_run="int",  # of ridges
    run_count="int",
    first_bound="int",  # of their tree, in `mesh_bounds`
)
COARSE_NODE = record("CoarseNode", distance="float", brick="int")  # of the cell that starts here, or -1
TRIANGLE = record("Triangle", corners="int[3]", wings="int[3]")
HULL_FACE = record("HullFace", normal="Vec3", first_corner="int", corner_count="int")
# What a touching pair keeps for the next step. It holds forces, not impulses, so that the step size may change.
CONTACT = record(
    "Contact",
    partner="int",  # the other shape
    part="int",
    next="int",  # the owning shape's next contact, counted from its world's first; -1 ends the list
    gap="float",  # the least, at the end of the step
    normal="Vec3",
    level="float",
    response_time="float",  # s that its force takes to follow its gap; the narrow phase looks ahead by less for it
    is_loaded="int",  # it is rigid, and carries a load
    points="Vec3[4]",  # from the owning body's centre of mass
    normal_forces="float[4]",
    friction="Vec3",
    sensed="int",
)
# The forces above are the last substep's. These are means over the step, with each point's gap at its end.
CONTACT_LOAD = record("ContactLoad", normal_forces="float[4]", gaps="float[4]", friction="Vec3", duration="float")
TILE_SPAN = record(
    "TileSpan",
    first_world="int",
    end_world="int",
    first_body="int",
    end_body="int",
    first_shape="int",
    end_shape="int",
    first_contact="int",
    contact_capacity="int",
    tree_leaves="int",  # of its largest tree
    first_free_body="int",
    free_bodies="int",  # how many of its bodies are not links
    first_robot="int",
    end_robot="int",
    first_block="int",
    end_block="int",
    first_joint="int",
    end_joint="int",
    joint_colors="int",
    # Where its scratch starts:
    slot="int",
    first_node="int",
    first_placed="int",
    first_pair="int",
    first_robot_word="int",
    first_moving_particle="int",
    first_moving_element="int",
    first_moving_patch="int",
)
TILE_COUNTS = record(
    "TileCounts",
    pairs="int",
    shapes_at_seams="int",
    sweeps="int",
    busy="int",
    overflowed="int",
    sleepers="int",
    ready_to_sleep="int",
    last_waking="int",  # the round after the latest that changed anything
    last_keep_awake="int",
    last_microstep="int",
    has_stale_contacts="int",
    has_proxies="int",
    pairs_of_kind=f"int[{PAIR_KINDS}]",
    apart="int[32]",  # keeps two threads' counts out of one pair of cache lines
)
PLACED = record(
    "Placed",
    position="Vec3",
    radius="float",
    rotation="Quat",
    half_extents="Vec3",
    rest_offset="float",
    travel="Vec3",  # expected in this step
    reach="float",  # contact offset, and what turning adds to the travel
)
LOCATED = record("Located", position="Vec3", x="Vec3", y="Vec3", z="Vec3")  # between steps, for queries
SHAPE_MOTION = record(
    "ShapeMotion",
    pivot="Vec3",
    linear="Vec3",
    angular="Vec3",
    linear_acceleration="Vec3",
    angular_acceleration="Vec3",
    turns="int",  # whether collision has to foresee its turning
)
PAIR = record(
    "Pair",
    shape_a="int",  # on a dynamic body; owns the pair
    shape_b="int",
    node_a="int",
    node_b="int",  # -1 if nothing can move shape_b
    owner_a="int",  # the same, or for a link the node of its robot's first
    owner_b="int",
    world="int",
    next="int",
    previous="int",  # its contact of the last step, or -1
    has_contact="int",  # the solver has stored one
    kind="int",
    swapped="int",  # whether the narrow phase takes shape_b first
    flags="int",  # of both bodies
    part="int",
    at_seam="int",  # its shape a is near several immovable shapes
    is_ghost="int",
    shares_face="int",  # with the contact on the next tile
    level="float",  # of the contact on a mesh: how far along the normal from the mesh's position
    axis="int",  # its slot among the separating axes, or -1
)
CACHED_AXIS = record(
    "CachedAxis", normal="Vec3", direction_a="Vec3", direction_b="Vec3", support_a="float", support_b="float"
)
MANIFOLD = record(
    "Manifold",
    normal="Vec3",  # from b to a
    count="int",  # slots from here on are empty
    points="Vec3[4]",  # on a's surface
    gaps="float[4]",  # negative where the shapes overlap; infinite for an empty slot
    across="Vec3",  # from the nearest point on a to where it will meet b
    mid_step="float",  # how far into the step, in seconds, all this holds
    spread="float",  # the mean radius of the area that touches, over that of its corners
)
