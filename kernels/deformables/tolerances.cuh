// The deformables' tuned numbers, in the units of core/tolerances.cuh.
#pragma once

// Microsteps.
constexpr float LEAST_MICROSTEP_RATE = 960.0f;  // Hz
constexpr float PROXY_SUBSTEP_RATE = 960.0f;    // Hz; of a world in which a deformable may push a rigid body
constexpr float MOST_TRAVEL_RATE = 7680.0f;     // Hz; the most that speed or load asks for
constexpr float PROBE_LEAD = 0.25f;             // of a microstep
constexpr float STABLE_PHASE = 1.6f;            // rad of the fastest mode in a microstep; that viscosity allows 1.63
constexpr float FARTHEST = 1.0e9f;              // a particle that moves further in a step has blown up

// Elements.
constexpr float LEAST_VOLUME_RATIO = 0.25f;  // below it, an element counts as crushed
constexpr float MOST_VOLUME_RATIO = 2.0f;    // above it, its tension grows no more
constexpr float DEEPEST_PRESSURE = 0.25f;    // minus the ratio at which an inverted one has none left
constexpr float PREFERENCE = 0.3f;           // by which an inverted element counts as flatter along z
constexpr float LEAST_LIFT = 1.0e-6f;
constexpr int ROTATION_SQUARINGS = 14;
constexpr float VISCOUS_STIFFNESS = 0.3f;  // of the elastic one
constexpr float MOST_POISSONS_RATIO = 0.499f;
constexpr float PIN_WEIGHT = 1000.0f;         // times a piece's mass, when its rigid motion is fitted
constexpr float LEAST_FIT_INERTIA = 1.0e-6f;  // of the trace

// Contacts. Shares are of the spacing of a surface's particles.
constexpr float CONTACT_MARGIN = 0.25f;
constexpr float SKIN = 0.03f;          // the least half thickness, against what has no inside to push out of
constexpr float LEAST_BULGE = 0.03f;   // by which an edge or a face must be nearer to a gentle curve than its corners
constexpr float SAME_NORMAL = 0.7f;    // cosine
constexpr float SAME_PLACE = 0.25f;    // of an edge or a face
constexpr float FLAT_NORMAL = 0.34f;   // cosine; normals so near to one axis leave any fold open by 40 degrees
constexpr float NEIGHBOURHOOD = 2.0f;  // points that rest nearer to each other than this are neighbours,
constexpr float NEIGHBOURS_CLOSING = 0.7f;  // which collide only within this share of that distance,
constexpr float NEIGHBOURS_APART = 0.5f;    // and are kept apart by no more than this one
constexpr float LEAST_FREE_SHARE = 0.1f;    // of a contact's weights, on particles that are not pinned
constexpr float SUPPORT_TILT = 0.3f;        // rad
constexpr float FLAT_WING = 0.02f;  // sine of the angle between two triangles whose edge is none to collide with
constexpr int EDGE_BISECTIONS = 8;

// Their solution.
constexpr float PARTING_TIME = 0.01f;     // s
constexpr float PARTING_SPEED = 0.5f;     // m/s
constexpr float ATTACHMENT_SPEED = 3.0f;  // m/s; the same for an attachment
constexpr float AT_FRICTION_LIMIT = 0.99f;
constexpr float FORGETTING = 2.0f;      // of the normal force in that time; from 1 on, no ratio of masses is unstable
constexpr float SETTLED_DEPTH = 0.1f;   // of the skin
constexpr float HEAP_DEPTH = 2.0f;      // over the side of a cube of as many grains
constexpr float GRAIN_OVERLAP = 0.02f;  // of the distance between two centres
constexpr int MOST_SWEEPS = 48;
constexpr int SWEPT_PER_PARTICLE = 4;  // contacts in all further sweeps of a microstep
constexpr int LEAST_SWEPT = 1024;
