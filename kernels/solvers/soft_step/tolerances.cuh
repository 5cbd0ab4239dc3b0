// The solver's tuned numbers, in the units of core/tolerances.cuh.
#pragma once

// Substeps. docs/design/substeps.md gives the reasoning.
constexpr float MIN_SUBSTEP_RATE = 360.0f;    // Hz
constexpr float ROBOT_SUBSTEP_RATE = 200.0f;  // Hz; in its place for a world with robots, until two free bodies touch
constexpr float LEAPFROG_SUBSTEP_RATE = 120.0f;  // Hz; if they touch nothing and have no springs or dampers either
constexpr float ALLOWED_SAG = 0.003f;            // of the smaller shape's size
constexpr float HEAVY_LOAD_RATE = 1500.0f;       // Hz; a load that needs less than this for that sag is allowed more
constexpr float SUBSTEPS_PER_RADIAN = 5.0f;      // of a compliant contact's oscillation
constexpr float PASSING_SAG = 3.0f;              // times what is allowed, until a load has lasted
constexpr float RATE_RISE = 5000.0f;             // Hz/s
constexpr float DIRECT_SAG = 0.008f;          // m; for a moment, of a link on something immovable or on its own robot
constexpr float DIRECT_SAG_SIZES = 2.0f;      // and no more than this many sizes
constexpr float DIRECT_PRELOAD_TIME = 0.03f;  // s, at least
constexpr float PRELOAD_MARGIN = 4.0f;        // times the shortest time that is stable
constexpr float PRELOAD_TIME = 0.3f;          // s
constexpr float COLLAPSE = 0.3f;         // of the size: a step in which a contact sinks by this much is taken again
constexpr float FIELD_COLLAPSE = 0.06f;  // the same for a concave mesh, whose threads or teeth may be far finer
constexpr float GREAT_MASS_RATIO = 20.0f;
constexpr float BUCKLING_MARGIN = 1.25f;
constexpr float RESTING_SPEED = 1.0e-3f;  // m/s
constexpr float RATE_DECAY_TIME = 0.15f;  // s; keeps the count from flickering

// Contacts.
constexpr float CONTACT_LEAK = 0.1f;     // share of an impulse that a substep forgets; it makes the contact a spring
constexpr float MOST_STIFFNESS = 1.1f;   // of the substep rate; from the square root of 2 on, heavy loads are unstable
constexpr float STIFFENING_TIME = 0.1f;  // s
constexpr float UNSPLIT_PAIRS = 6.0f;    // with other nodes; a body with more has its mass split
constexpr float HEAVIER = 4.0f;          // a neighbour of this many times the mass counts as one and a half
constexpr float SMALL_TURN = 0.5f;       // rad in a step
constexpr int BOUNCE_ROUNDS = 6;
constexpr int MOST_IMPACT_ROUNDS = 256;        // in a substep
constexpr float LEAST_IMPACT_DELAY = 1.0e-5f;  // of a substep; marks a body as struck
constexpr float MEAN_RADIUS_SQUARED = 0.88f;   // over the mean of the squared radius, in a square
constexpr float FLAT_PATCH = 1.0e-4f;          // squared width over length at which a patch counts as a line
constexpr float STIFF_PATTERN = 1.0e-6f;       // of a point's inverse mass: a load pattern that has less moves nothing
constexpr float LOCKED_DIRECTION = 1.0e-5f;    // of a contact's inverse mass: a direction that has less is locked
constexpr float DEPTH_PROBE = 0.05f;           // of its depth, over which its stiffening is measured
constexpr float SETTLING = 0.5f;               // of the way to its resting depth, that it may go in a step

// Joints.
constexpr float JOINT_SAG = 4.0e-5f;           // m that a joint outside a tree may open before it asks for substeps
constexpr float JOINT_BEND = 4.0e-4f;          // rad, likewise
constexpr float JOINT_SWING = 0.012f;          // rad that a body may swing round its joint in a substep
constexpr float JOINT_RATE_DECAY_TIME = 1.5f;  // s; keeps the substeps from changing much within a swing

// Robots.
constexpr float SPIN_RATE_DECAY_TIME = 0.5f;     // s
constexpr float SWING_RATE_DECAY_TIME = 60.0f;   // s; in its place while nothing drives, brakes or touches the robot,
constexpr float STEADY_SWING_RATE = 1000.0f;     // Hz, below this rate
constexpr float RUNAWAY_SLACK = 0.25f;           // in place of ENERGY_SLACK, before the step is over
constexpr float SUBSTEPS_PER_TENSION = 3.0f;     // in a radian of one link's swing; a whole chain zigzags faster
constexpr float LEAST_REGULARIZATION = 2.0e-5f;  // of a link's Delassus block
constexpr float MOST_REGULARIZATION = 0.25f;

// Gimbals.
constexpr float LEAST_SKEW_ARMATURE = 1.0e-3f;  // of the inertia of the link that the hinges carry
constexpr float GIMBAL_ENERGY_SLACK = 1.0e-3f;  // in place of ENERGY_SLACK near a lock, where each pass gains a little

// Free rotation.
constexpr float STALE_INERTIA_ANGLE = 0.1f;  // rad
constexpr float CALM_TURN = 0.03f;       // rad; a free body that precesses, and turns less in a step, needs no substeps
constexpr float STEADY_TURN = 0.3f;      // the same for one that does not precess
constexpr float FREE_TURN = 0.3f;        // rad a substep; a body that would turn further asks for more substeps
constexpr float NEEDLE_MOMENTS = 20.0f;  // a body's greatest moment over its least, from which it is a needle
constexpr float NEEDLE_SPIN = 500.0f;    // rad/s, to which contacts may spin a needle up
constexpr float CALM_DAMPING = 0.005f;   // as CALM_TURN, for the share of its speed that damping takes in a step
constexpr float MOST_GYROSCOPIC_KICK =
    0.05f;  // of the spin; a greater change by contacts is an impact, not to be repeated
constexpr float TURNING_ENERGY_SLACK = 2.0e-4f;  // of its kinetic energy, that a body may gain from contacts in a step
constexpr float MOST_SPIN_TAKEN = 0.25f;         // of its energy, to take back such a gain

// Continuous collision.
constexpr float SWEEP_FROM = 0.25f;         // of the size: a body that moves less in a step is not swept
constexpr float SWEEP_FROM_ANGLE = 0.02f;   // rad in a substep
constexpr float MAX_SWEEP_ANGLE = 3.0f;     // rad in a substep
constexpr float SWEEP_DEPTH = 0.05f;        // of the size: a sweep leaves shallower overlaps to the solver
constexpr float LAST_RESORT_DEPTH = 0.75f;  // of the half thickness: the same without CCD
constexpr float LEAST_SWEEP_STRIDE = 0.4f;  // of the size
constexpr int MAX_SWEEP_ITERATIONS = 32;
constexpr int MAX_SWEEP_HITS = 8;  // in a substep; then the body waits for the next

// Mechanisms.
constexpr int MOST_ROW_SWEEPS = 50;
constexpr float ROW_TOLERANCE = 1.0e-4f;  // of the rows' impulses: sweeps end when one changes them by less
constexpr int MOST_ROW_ROUNDS = 32;       // of solving the rows and pivoting the joints in turn
constexpr int MIMIC_ROUNDS = 4;           // at least, since the rows do not see rigid mimics
