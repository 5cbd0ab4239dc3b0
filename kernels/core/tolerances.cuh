// The shared stages' tuned numbers. Lengths are in metres, to be multiplied by the scene's `meter`, or shares of a
// size.
#pragma once

// Substeps.
constexpr float MAX_SUBSTEP_RATE = 3840.0f;  // Hz
constexpr float SUBSTEP_ROUNDING = 1.0e-3f;  // of a substep: 360 Hz at 1/120 s is 3, however dt was rounded

// Free bodies.
constexpr int GYROSCOPIC_ITERATIONS = 3;
constexpr float MAX_GYROSCOPIC_TURN = 0.5f;  // rad a substep; a faster spin precesses too slowly, but stays stable

// Contacts.
constexpr float SLIDING_SPEED = 0.002f;         // m/s; from here on, dynamic friction replaces static
constexpr float LEAST_INVERSE_MASS = 1.0e-15f;  // keeps a contact between locked bodies finite
constexpr float LEAST_CARRIED_TURN = 0.003f;    // rad in a step; below it, a chord is as good as its arc
constexpr float CIRCLING_ERROR = 0.25f;         // of the centripetal acceleration
constexpr float LEAST_IMPLICITNESS = 1.0e-3f;   // of a compliant contact's spring

// Joints.
constexpr float REDUNDANT = 1.0e-6f;          // of a row's inverse mass: a row that the others leave less is redundant
constexpr float STUCK_SPEED = 0.002f;         // m/s or rad/s; from here on, dynamic friction replaces static
constexpr float LIMIT_RECOVERY_SPEED = 3.0f;  // m/s or rad/s
constexpr float LEAST_SWING = 1.0e-6f;        // rad; a smaller one has no direction
constexpr float LEAST_CONE = 1.0e-3f;         // rad
constexpr float LEAST_UNFOLDED = 0.01f;       // keeps a joint that has swung right round finite
constexpr float UNLIMITED = 1.0e30f;          // an effort limit from here on is none

constexpr int POINTS = 4;  // of a manifold

// Robots.
constexpr float LEAST_AXIS_INERTIA = 1.0e-6f;    // of its subtree's
constexpr float LEAST_GIMBAL_INERTIA = 1.0e-4f;  // the same for a hinge that carries only another
constexpr float ACTIVE_DAMPING = 1.0e12f;        // times a joint's inertia
constexpr float ACTIVE_SET_SLACK = 1.0e-5f;      // m/s or rad/s past a bound before its constraint becomes active
constexpr float EFFORT_SLACK = 1.0e-5f;          // likewise, as a share of an effort limit
constexpr int BLOCK_PIVOT_ROUNDS = 4;
constexpr int MOST_RELEASE_ROUNDS = 24;
constexpr float MIMIC_CORRECTION = 0.5f;       // of the error, in each substep
constexpr float MIMIC_RECOVERY_SPEED = 20.0f;  // m/s or rad/s
constexpr float TURN_PER_SUBSTEP = 0.1f;       // rad
constexpr float ENERGY_SLACK = 0.02f;          // of its kinetic energy, that a fast robot may gain in a step
constexpr float TOUCHED_ENERGY_SLACK = 0.1f;   // the same with contacts, where steps are only first order
constexpr float RUNAWAY_SPIN = 3840.0f;        // rad/s, beyond which a joint gains no speed while its robot is touched
constexpr float WHIPPING_SPEED = 50.0f;        // rad/s; from here on, a substep turns ever less than TURN_PER_SUBSTEP

// Overlaps of links.
constexpr float LEAST_OVERLAP = 0.003f;  // of the size: a shallower one is not looked into
constexpr float ESCAPE_TURN = 0.5f;      // rad that a hinge is counted on to turn, to undo one
constexpr float ESCAPE_SLIDE = 10.0f;    // times the depth: the same for a slide
constexpr int MOST_ESCAPES = 12;         // more joints than these are taken to find a way out
constexpr float CLEARANCE = 1.02f;       // times the depth that must remain: what a contact does not count
constexpr float OWN_CLEARANCE = 2.0f;    // the same between links of one robot
constexpr float TRAPPED_DEPTH = 0.02f;   // of the size: the user is told if more than this must remain,
constexpr float TRAPPED_TIME = 0.1f;     // s, for this long

// Gimbals.
constexpr float NEGLIGIBLE_GIMBAL = 1.0e-4f;  // inertia of the hinges themselves, over that of the link they carry
constexpr float LOCKED_SINE = 1.0e-4f;        // nearer to the lock, rounding hides which way it is being passed
constexpr float NEAR_LOCK = 0.3f;             // rad; from here on it asks for substeps
constexpr float GIMBAL_TURN = 0.03f;          // rad that a hinge may turn in one of those
constexpr float GIMBAL_FORESIGHT = 2.0f;      // steps

// Sleep.
constexpr float TIME_TO_SLEEP = 0.4f;  // s
constexpr float RESTING_ACCELERATION =
    1.0e-4f;  // of the external acceleration: a body that steadily has more is not at rest
constexpr float UNSUPPORTED_REST = 1.0e-8f;  // of the sleep threshold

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
constexpr float ROUGH_DISTANCE = 0.9f;   // of the distance: a separating axis that shows this much is worth caching
constexpr float AXIS_SLACK = 3.0e-4f;    // of a shape's extent: covers rounding, and that precision
constexpr float CLIP_SLACK = 1.0e-3f;    // of the size: faces that match exactly still clip to their corners
constexpr float EDGE_ON_COSINE = 0.1f;   // a face this steep to the normal is no use for clipping
constexpr float EDGE_ON_SINE = 1.0e-3f;  // and one this near to edge on covers nothing
constexpr float ROUND_TANGENT_TRAVEL = 0.01f;  // of the size: sideways travel before a hit that makes its normal stale
constexpr float FLAT_TANGENT_TRAVEL = 0.1f;    // the same between flat-sided shapes
constexpr float MID_STEP_GAP = 0.02f;          // of the size: a pair this near is collided in mid-step
constexpr float MID_STEP_TRAVEL = 0.5f;        // of the size: how far it may move by then
constexpr float MID_STEP_DEPTH = 0.25f;        // of the two half thicknesses: how far it may sink in by then
constexpr int MAX_LOOK_AHEADS = 3;
constexpr int MAX_CONVEX_ITERATIONS = 48;
constexpr float FLAT_CAP_SINE = 0.01f;        // a cap that tilts less keeps the same points, whichever way it leans
constexpr float SAME_PATCH_COSINE = 0.999f;   // triangles whose normals are this close make one contact
constexpr float NEAR_PATCH_COSINE = 0.9f;     // and these, if there is no part left for them
constexpr float WING_SLOPE = 1.0e-3f;         // rad that the next triangle may rise over a contact's plane
constexpr float VERTEX_BEND = 1.5f;           // at a vertex, normals lean further than at any one of its edges
constexpr float SAME_PLANE_TOLERANCE = 1.0f;  // of its half thickness: nearer planes are the same floor
constexpr float INNER_EDGE_DEPTH = 0.05f;     // of the size: how much deeper a face's own normal may find a shape

// Distance fields.
constexpr float CONTACT_TOLERANCE = 0.01f;     // of the size: a point that may sink by less is not needed
constexpr float LEAST_FORESEEN_MOTION = 0.5f;  // of the size: what a sudden load may add to a step's travel
constexpr float LEAST_CROSSING = 0.5f;  // of that or of its gap: a shallower dip along a ridge is not looked into
constexpr float CLOSING_HEIGHT = 5.0f;  // times that: what the gap of a point that hits within the step counts for
constexpr float LEAVING_TRAVEL =
    200.0f;                           // times that: from here on, a point that is being pulled away counts as that high
constexpr float LOADED_REACH = 5.0f;  // times that: how far a point may move and still be the one that was loaded
constexpr float LOADED_WEIGHT = 8.0f;  // how much more such a point is needed
constexpr float PATCH_SLOPE = 0.01f;   // rad between normals that make one patch
constexpr float FAR_CORNER = 0.25f;    // of the smaller shape's radius
constexpr float STILL_LEAN = 0.15f;    // the sine at which a surface may carry on towards the other from a contact
constexpr float MOST_LEAN = 0.95f;     // the same between shapes that move fast
constexpr float MOST_TRIANGLE_LEAN = 0.03f;  // the same for a convex shape that meets a triangle
constexpr float LEAST_LOOK = 1.0f;           // tolerances: a point that travels less until it hits keeps its normal
constexpr float GRAZING_GAP = 8.0f;          // tolerances
constexpr float DEEP_OVERLAP = 4.0f;         // cells; from here on, two solids are parted by their insides
constexpr int MAX_RIDGE_LOOK_AHEADS = 4;
constexpr float LEAST_MARCH = 0.5f;  // of the size: a point that slides less cannot get far into what it has not seen
constexpr float MARCH_DEPTH = 0.1f;  // of the size: from here on it has run into something
constexpr float MARCH_LIFT = 1.5f;   // cells over its own plane, where the corner with a wall is not rounded
constexpr int MOST_STRIDES = 64;
constexpr int POINTS_OF_RUN = 2;            // of its ridges' points, that are kept for the reduction
constexpr float MOST_EDGE_RIDGES = 255.0f;  // that one edge of a box or a triangle is cut into
constexpr float GRID_MARGIN = 0.01f;        // cells; keeps a point within the grid's last one
constexpr float TRIANGLE_SLACK = 1.0e-6f;   // of its coordinates: no point may slip between two triangles

// Continuous collision.
constexpr float FAST_SPEED = 2.0f;  // m/s; a body that is faster, and moves by its size in a step, is swept
constexpr float FAST_TURN = 0.1f;   // rad in a step; likewise for foreseeing a shape's turning
constexpr int MAX_CCD_LOOK_AHEADS = 24;
constexpr float TURNING_REACH = 0.1f;  // of the size: a turning shape is followed until it is this near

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
constexpr int LEAST_PACKET_LEAVES = 8;  // this and the next three affect speed only
constexpr int MOST_LONE_RAYS = 3;
constexpr int MOST_GRID_CELLS = 6;       // under a ray; with more, it goes through the mesh's tree
constexpr int MOST_GRID_TRIANGLES = 32;  // in one row of those, likewise

// Writes.
constexpr float UNIT_QUATERNION_ERROR = 1.0e-6f;  // of the squared length; a worse one is normalised
constexpr float SIMILAR_MASS = 2.0f;              // a smaller change of mass keeps the contacts' forces
constexpr float ASYMMETRY = 1.0e-4f;              // of an inertia tensor's trace

// Contact laws.
constexpr float LEAST_IMPEDANCE = 1.0e-4f;  // as in MuJoCo
constexpr float MOST_IMPEDANCE = 0.9999f;
constexpr float MOST_IMPEDANCE_POWER = 32.0f;  // from here on the curve is a step
constexpr int POWER_BITS = 10;                 // after the point, of that power

// Mechanisms.
constexpr float MOST_ROW_DAMPING = 1.25f;  // a soft constraint's b h; with k h^2 <= 1, its explicit terms are stable
constexpr float ADHESION_SLACK = 1.0e-4f;  // m beyond its reach, at which a contact still adheres
constexpr int INSIDE_WRAP_BISECTIONS = 24;
constexpr float SPRING_CAUTION = 4.0f;  // a spring is implicit by this times h^2 k / m: stable for 128 on one mass

// Pictures.
constexpr float SURFACE_SLACK = 1.0e-5f;       // of a camera's coordinates in a solid: so near, it is on the surface
constexpr float SHADOW_LIFT = 2.0e-5f;         // of a point's coordinates and distance: where its shadow rays start
constexpr float FARTHEST_SHADOW = 1.0e9f;      // in the stage's units
constexpr float LEAST_TEXTURE_COSINE = 0.02f;  // at which a surface is taken to be seen, for the level of its mipmap
constexpr float MOST_REPEATS = 8388608.0f;     // of a texture; beyond, a float has no fraction

// Kinematics and planning, in metres and radians.
constexpr float WIDEST_RANGE = 6.2831853f;  // that is sampled of a joint with a wider one
// The squared damping grows with the squared error. That bounds a step to 1.6 far from the target, and leaves Newton's
// convergence near it, where a constant damping would crawl.
constexpr float DAMPING_PER_ERROR = 0.1f;
constexpr float LEAST_DAMPING = 3.0e-7f;  // squared, over the trace of J J'
constexpr float POSTURE_PULL = 0.3f;      // of the way, in an iteration
constexpr float CLOSER_SHARE = 0.9f;  // of a miss, that a restart must beat: it may be as close but far from the start
constexpr float MOTION_PRECISION = 1.0e-5f;
constexpr int CLEARANCE_HALVINGS = 4;
constexpr float MOST_EDGE_SAMPLES = 1.0e6f;
constexpr float LONGEST_STEP = 1.0f, SHORTEST_STEP = 0.1f, STEP_SHRINKING = 0.8f;  // of a search
constexpr int TRIES_PER_NODE = 16;
constexpr int UNBALANCED_TRIES = 8;  // one in so many extends either tree, and the others the smaller
constexpr int SHORTENING_ROUNDS = 4;
constexpr float COARSE_SPACING = 12.0f;  // in clearances, of a bound on the motion between two samples
constexpr int KEPT_AXES = 64;
