// XPBD's tuned numbers, in the units of core/tolerances.cuh.
#pragma once

constexpr float SUBSTEP_RATE = 1920.0f;  // Hz; at half of it, two iterations let a tower of 20 cubes fall
// A projection turns an error into a speed. So one that no load has caused is taken away over this time instead.
constexpr float RECOVERY_TIME = 0.05f;      // s
constexpr float MOST_DEPENETRATION = 0.5f;  // m/s
constexpr float LEAST_RELAXATION = 1.0e-9f;
constexpr int PATCH_SWEEPS = 3;         // over the points of one contact, so that a box that lands flat does not turn
constexpr float LEAST_PATCH = 1.0e-3f;  // of the size: a smaller patch does not resist twisting
constexpr int MOST_PIVOT_ROUNDS = 64;
constexpr float SHARED_LINKS = 2.0f;  // a joint's response is at most this many times that of its two links alone
constexpr int MOST_RELAXED = 64;      // iterations, after which a relaxation has had its whole effect
