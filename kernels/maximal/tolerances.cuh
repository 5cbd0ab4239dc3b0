// The tuned numbers of the solvers in maximal coordinates, in the units of core/tolerances.cuh.
#pragma once

constexpr float MOST_RECOVERY_SPEED = 10.0f;  // m/s or rad/s, at which a joint that was torn open closes
constexpr float LEAST_INDEPENDENCE = 0.02f;   // rad; nearer to gimbal lock, an axis is taken to be this far from it
constexpr float MOST_COORDINATE_STEP = 1.0f;  // rad, in one of Newton's steps towards a gimbal's angles
constexpr float LEAST_ORBIT = 1.0e-4f;        // m; a shorter distance joint curves no more
constexpr float TENSION_KEPT = 0.9f;          // of that stiffness, from one substep to the next
constexpr float LEAST_DOUBT = 1.0e-3f;        // of a link's response: covers its rounding
constexpr float RECOVERY_BRAKE = 4.0f;        // times the least damping that slows a joint as its recovery does
constexpr float SERIES_TURN = 0.5f;           // rad in a substep
constexpr float MOST_CURVING_TURN = 0.5f;     // rad in a substep
constexpr float NEARBY_SPEED = 1.0e-3f;  // m/s or rad/s: how far a row that is let go looks for its law's next piece
