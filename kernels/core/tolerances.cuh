// Every tuned number. Lengths are in metres, to be multiplied by the scene's `meter`, or fractions of a shape's size.
#pragma once

// Substeps. docs/design/substeps.md gives the reasoning.
constexpr float MIN_SUBSTEP_RATE = 360.0f;      // Hz
constexpr float ROBOT_SUBSTEP_RATE = 200.0f;    // Hz; in its place for a world with robots, until two free bodies touch
constexpr float GLIDING_SUBSTEP_RATE = 120.0f;  // Hz; if they touch nothing and have no springs or dampers either
constexpr float MAX_SUBSTEP_RATE = 3840.0f;     // Hz
constexpr float SUBSTEP_ROUNDING = 1.0e-3f;     // of a substep: 360 Hz at 1/120 s is 3, however dt was rounded
constexpr float ALLOWED_SAG = 0.003f;           // of the smaller shape's size
constexpr float HEAVY_LOAD_RATE = 1500.0f;      // Hz; a load that needs less than this for that sag is allowed more
constexpr float SUBSTEPS_PER_RADIAN = 5.0f;     // of a compliant contact's oscillation
constexpr float PASSING_SAG = 3.0f;             // times what is allowed, until a load has lasted
constexpr float RATE_RISE = 5000.0f;            // Hz/s
constexpr float DIRECT_SAG = 0.008f;            // m; for a moment, of a link on something immovable or on its own robot
constexpr float DIRECT_SAG_SIZES = 2.0f;        // and no more than this many sizes
constexpr float DIRECT_PRELOAD_TIME = 0.03f;    // s, at least
constexpr float PRELOAD_MARGIN = 4.0f;          // times the shortest time that is stable
constexpr float PRELOAD_TIME = 0.3f;            // s
constexpr float COLLAPSE = 0.3f;  // of the size: a step in which a contact sinks by this much is taken again
constexpr float GREAT_MASS_RATIO = 20.0f;
constexpr float BUCKLING_MARGIN = 1.25f;
constexpr float RESTING_SPEED = 1.0e-3f;  // m/s
constexpr float RATE_DECAY_TIME = 0.15f;  // s; keeps the count from flickering

// Contacts.
constexpr float CONTACT_LEAK = 0.1f;     // share of an impulse that a substep forgets; it makes the contact a spring
constexpr float MOST_STIFFNESS = 1.1f;   // of the substep rate; from the square root of 2 on, heavy loads are unstable
constexpr float STIFFENING_TIME = 0.1f;  // s
constexpr float UNCROWDED_PAIRS = 6.0f;  // with other nodes
constexpr float HEAVIER = 4.0f;          // a neighbour of this many times the mass counts as one and a half
constexpr float LEAST_CARRIED_TURN = 0.003f;  // rad in a step; below it, a chord is as good as its arc
constexpr float CIRCLING_ERROR = 0.25f;       // of the centripetal acceleration
constexpr float SMALL_TURN = 0.5f;            // rad in a step
constexpr int BOUNCE_ROUNDS = 6;
constexpr int MOST_IMPACT_ROUNDS = 256;        // in a substep
constexpr float LEAST_IMPACT_DELAY = 1.0e-5f;  // of a substep; marks a body as struck
constexpr float SLIDING_SPEED = 0.002f;        // m/s; from here on, dynamic friction replaces static
constexpr float MEAN_RADIUS_SQUARED = 0.88f;   // over the mean of the squared radius, in a square
constexpr float FLAT_PATCH = 1.0e-4f;          // squared width over length at which a patch counts as a line
constexpr float STIFF_PATTERN = 1.0e-6f;    // of a point's mobility: pressing that moves less than this moves nothing
constexpr float IMMOBILE = 1.0e-5f;         // of a contact's mobility: a direction that has less is locked
constexpr float LEAST_MOBILITY = 1.0e-15f;  // keeps a contact between locked bodies finite
constexpr float LEAST_IMPLICITNESS = 1.0e-3f;  // of a compliant contact's spring

// Joints.
constexpr float JOINT_SAG = 4.0e-5f;           // m that a joint outside a tree may open before it asks for substeps
constexpr float JOINT_BEND = 4.0e-4f;          // rad, likewise
constexpr float JOINT_SWING = 0.012f;          // rad that a body may swing round its joint in a substep
constexpr float JOINT_RATE_DECAY_TIME = 1.5f;  // s; keeps the substeps from changing much within a swing
constexpr float REDUNDANT = 1.0e-6f;           // of a row's mobility: if the others leave it less, they do its work
constexpr float STUCK_SPEED = 0.002f;          // m/s or rad/s; from here on, dynamic friction replaces static
constexpr float LIMIT_RECOVERY_SPEED = 3.0f;   // m/s or rad/s
constexpr float LEAST_SWING = 1.0e-6f;         // rad; a smaller one has no direction
constexpr float LEAST_CONE = 1.0e-3f;          // rad
constexpr float LEAST_UNFOLDED = 0.01f;        // keeps a joint that has swung right round finite
constexpr float UNLIMITED = 1.0e30f;           // an effort limit from here on is none

// Robots.
constexpr float LEAST_AXIS_INERTIA = 1.0e-6f;    // of its subtree's
constexpr float LEAST_GIMBAL_INERTIA = 1.0e-4f;  // the same for a hinge that carries only another
constexpr float HOLDING_DRAG = 1.0e12f;          // times a joint's inertia
constexpr float HOLD_SLACK = 1.0e-5f;            // m/s or rad/s past a bound that a joint is not held for
constexpr float EFFORT_SLACK = 1.0e-5f;          // likewise, as a share of an effort limit
constexpr int BOLD_ROUNDS = 4;
constexpr int MOST_FREEING_ROUNDS = 24;
constexpr float MIMIC_CORRECTION = 0.5f;        // of the error, in each substep
constexpr float MIMIC_RECOVERY_SPEED = 20.0f;   // m/s or rad/s
constexpr float TURN_PER_SUBSTEP = 0.1f;        // rad
constexpr float SPIN_RATE_DECAY_TIME = 0.5f;    // s
constexpr float SWING_RATE_DECAY_TIME = 60.0f;  // s; in its place while nothing drives, brakes or touches the robot,
constexpr float STEADY_SWING_RATE = 1000.0f;    // Hz, below this rate
constexpr float ENERGY_SLACK = 0.02f;           // of its kinetic energy, that a fast robot may gain in a step
constexpr float TOUCHED_ENERGY_SLACK = 0.1f;    // the same with contacts, where steps are only first order
constexpr float RUNAWAY_SPIN = 3840.0f;         // rad/s, beyond which a joint gains no speed while its robot is touched
constexpr float RUNAWAY_SLACK = 0.25f;          // the same before the step is over
constexpr float SUBSTEPS_PER_TENSION = 3.0f;    // in a radian of one link's swing; a whole chain zigzags faster
constexpr float WHIPPING_SPEED = 50.0f;         // rad/s; from here on, each substep turns less than that
constexpr float LEAST_DOUBT = 2.0e-5f;          // of a link's mobility
constexpr float MOST_DOUBT = 0.25f;

// Gimbals.
constexpr float NEGLIGIBLE_GIMBAL = 1.0e-4f;    // inertia of the hinges themselves, over that of the link they carry
constexpr float LEAST_SKEW_ARMATURE = 1.0e-3f;  // likewise
constexpr float LOCKED_SINE = 1.0e-4f;          // nearer to the lock, rounding hides which way it is being passed
constexpr float NEAR_LOCK = 0.3f;               // rad; from here on it asks for substeps
constexpr float GIMBAL_TURN = 0.03f;            // rad that a hinge may turn in one of those
constexpr float GIMBAL_ENERGY_SLACK = 1.0e-3f;  // in place of ENERGY_SLACK there, since each pass would gain a little
constexpr float GIMBAL_FORESIGHT = 2.0f;        // steps

// Overlaps of links.
constexpr float ESCAPE_TURN = 0.5f;     // rad that a hinge is counted on to turn, to undo one
constexpr float ESCAPE_SLIDE = 10.0f;   // times the depth: the same for a slide
constexpr int MOST_ESCAPES = 12;        // more joints than these are taken to find a way out
constexpr float CLEARANCE = 1.02f;      // times the depth that must remain: what a contact does not count
constexpr float OWN_CLEARANCE = 2.0f;   // the same between links of one robot
constexpr float TRAPPED_DEPTH = 0.02f;  // of the size: the user is told if more than this must remain,
constexpr float TRAPPED_TIME = 0.1f;    // s, for this long

// Sleep.
constexpr float TIME_TO_SLEEP = 0.4f;            // s
constexpr float RESTING_ACCELERATION = 1.0e-4f;  // of the external one: steadily more than this is no rest
constexpr float UNSUPPORTED_REST = 1.0e-8f;      // of the sleep threshold

// Free rotation.
constexpr float STALE_INERTIA_ANGLE = 0.1f;  // rad
constexpr float CALM_TURN = 0.03f;           // rad; a body in flight that wobbles less in a step needs no substeps
constexpr float STEADY_TURN = 0.3f;          // the same for one that spins without a wobble
constexpr float FREE_TURN = 0.3f;            // rad a substep; a body that would turn further asks for more substeps
constexpr float NEEDLE_MOMENTS = 20.0f;      // a body's greatest moment over its least, from which it is a needle
constexpr float NEEDLE_SPIN = 500.0f;        // rad/s, to which contacts may spin a needle up
constexpr float CALM_DAMPING = 0.005f;       // likewise: the share of its speed that it loses
constexpr float MOST_GYROSCOPIC_KICK =
    0.05f;  // of the spin; a greater change by contacts is an impact, not to be repeated
constexpr float TURNING_ENERGY_SLACK = 2.0e-4f;  // of its kinetic energy, that a body may gain from contacts in a step
constexpr float MOST_SPIN_TAKEN = 0.25f;         // of its energy, to take back such a gain
constexpr int GYROSCOPIC_ITERATIONS = 3;
constexpr float MAX_GYROSCOPIC_TURN = 0.5f;  // rad a substep; a faster spin precesses too slowly, but stays stable

// Collision.
constexpr float MAX_ANTICIPATED_SPEED = 300.0f;  // m/s; without CCD, contacts are found no further ahead than this
constexpr float ORDINARY_SPEED = 10.0f;          // m/s; a body that is stopped dead meets what follows it at up to this
constexpr float SEAM_HEIGHT = 2.0e-4f;           // m; a step that is lower than this and than GRAZE is a seam
constexpr float SEAM_DEPTH = 0.05f;              // of the size: and so is a step down by less than this
constexpr float SEAM_SLOPE = 0.002f;             // rad; a normal that differs less makes no bump
constexpr float FACE_PREFERENCE = 0.005f;        // of the size: what an edge, or b's face, must gain over a's face
constexpr float GRAZE = 0.005f;                  // of the size: a sideways overlap this thin is a seam, not a wall
constexpr float SAME_POINT = 0.01f;              // of the size
constexpr float DEEPEST_POINT_SLOPE = 0.002f;    // rad; below this tilt a patch's first point does not flicker
constexpr float PARALLEL_SINE_SQUARED = 1.0e-6f;
constexpr float SIDE_BY_SIDE_SINE_SQUARED = 0.01f;  // capsules within about 6 degrees touch along a line
constexpr float CONVEX_PRECISION = 1.0e-4f;         // of the size: where GJK and EPA stop
constexpr float ROUGH_DISTANCE = 0.9f;   // of the distance: a separating axis that shows this much is worth remembering
constexpr float AXIS_SLACK = 3.0e-4f;    // of a shape's extent: covers rounding, and that precision
constexpr float CLIP_SLACK = 1.0e-3f;    // of the size: faces that match exactly still clip to their corners
constexpr float EDGE_ON_COSINE = 0.1f;   // a face this steep to the normal is no use for clipping
constexpr float EDGE_ON_SINE = 1.0e-3f;  // and one this near to edge on covers nothing
constexpr float ROUND_SIDESTEP = 0.01f;  // of the size: sideways travel before a hit that makes its normal stale
constexpr float FLAT_SIDESTEP = 0.1f;    // the same between flat-sided shapes
constexpr float LEAD_GAP = 0.02f;        // of the size: a pair this near is looked at in mid-step
constexpr float LEAD_TRAVEL = 0.5f;      // of the size: how far it may move by then
constexpr float LEAD_DEPTH = 0.25f;      // of the two half thicknesses: how far it may sink in by then
constexpr int MAX_LOOK_AHEADS = 3;
constexpr int MAX_CONVEX_ITERATIONS = 48;
constexpr float FLAT_CAP_SINE = 0.01f;       // a cap that tilts less keeps the same points, whichever way it leans
constexpr float SAME_PATCH_COSINE = 0.999f;  // triangles whose normals are this close make one contact
constexpr float NEAR_PATCH_COSINE = 0.9f;    // and these, if there is no part left for them
constexpr float WING_SLOPE = 1.0e-3f;        // rad that the next triangle may rise over a contact's plane
constexpr float VERTEX_BEND = 1.5f;          // at a vertex, normals lean further than at any one of its edges
constexpr float FOOTING_TOLERANCE = 1.0f;    // of its half thickness: nearer planes are the same floor
constexpr float INNER_EDGE_DEPTH = 0.05f;    // of the size: how much deeper a face's own normal may find a shape

// Continuous collision.
constexpr float FAST_SPEED = 2.0f;  // m/s; a body that is faster, and moves by its size in a step, is swept
constexpr float FAST_TURN = 0.1f;   // rad in a step; likewise for foreseeing a shape's turning
constexpr int MAX_CCD_LOOK_AHEADS = 24;
constexpr float TURNING_REACH = 0.1f;       // of the size: a turning shape is followed until it is this near
constexpr float SWEEP_FROM = 0.25f;         // of the size: a body that moves less in a step is not swept
constexpr float SWEEP_FROM_ANGLE = 0.02f;   // rad in a substep
constexpr float MAX_SWEEP_ANGLE = 3.0f;     // rad in a substep
constexpr float SWEEP_DEPTH = 0.05f;        // of the size: a sweep leaves shallower overlaps to the solver
constexpr float LAST_RESORT_DEPTH = 0.75f;  // of the half thickness: the same without CCD
constexpr float LEAST_SWEEP_STRIDE = 0.4f;  // of the size
constexpr int MAX_SWEEP_ITERATIONS = 32;
constexpr int MAX_SWEEP_HITS = 8;  // in a substep; then the body waits for the next

// Broad phase. These affect speed only.
constexpr int TREE_FANOUT_BITS = 4;
constexpr int STEPS_BETWEEN_SORTS = 16;
constexpr int MOST_CELLS_UNDER_SHAPE = 24;  // of a mesh's grid; with more, a shape goes through the mesh's tree

// Queries.
constexpr float RAY_SLACK = 1.0e-6f;  // of a coordinate or a distance: what rounding may hide from a test of bounds
constexpr float LEAST_RAY_SLACK = 1.0e-9f;  // in the stage's units
constexpr float QUERY_PRECISION = 2.0e-5f;  // of the smaller shape's size: shapes this near count as touching
constexpr float TRUSTED_GAP = 50.0f;        // times that: across a smaller gap, the direction is mostly rounding
constexpr int MAX_QUERY_ADVANCES = 64;
constexpr int LEAST_BUNDLED_LEAVES = 8;  // this and the next three affect speed only
constexpr int MOST_LONE_RAYS = 3;
constexpr int MOST_GRID_CELLS = 6;       // under a ray; with more, it goes through the mesh's tree
constexpr int MOST_GRID_TRIANGLES = 32;  // in one row of those, likewise

// Writes.
constexpr float UNIT_QUATERNION_ERROR = 1.0e-6f;  // of the squared length; a worse one is normalised
constexpr float SIMILAR_MASS = 2.0f;              // a smaller change of mass keeps the contacts' forces
constexpr float ASYMMETRY = 1.0e-4f;              // of an inertia tensor's trace
