// The tuned numbers of the solvers in maximal coordinates, in the units of core/tolerances.cuh.
#pragma once

constexpr float MOST_RECOVERY_SPEED = 10.0f;  // m/s or rad/s, at which a joint that was torn open closes
constexpr float LEAST_INDEPENDENCE = 0.02f;   // rad; nearer to gimbal lock, an axis is taken to be this far from it
constexpr float MOST_COORDINATE_STEP = 1.0f;  // rad, in one of Newton's steps towards a gimbal's angles
constexpr float LEAST_ORBIT = 1.0e-4f;        // m; a shorter distance joint curves no more
