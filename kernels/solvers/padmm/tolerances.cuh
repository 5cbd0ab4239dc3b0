// PADMM's tuned numbers, in the units of core/tolerances.cuh. A stiffness is a row's penalty over its mass.
#pragma once

constexpr float SUBSTEP_RATE = 480.0f;  // Hz; much below it, a swinging link's joint opens faster than it is closed
constexpr float TOUCHING = 1.0e-4f;     // of the size: a smaller gap counts as none, or rounding would rock a box

// Stiffnesses.
constexpr float SOFTEST = 1.0e-2f;            // of a row that gives no impulse
constexpr float FIRST_STIFFNESS = 10.0f;      // of a new contact
constexpr float STICKING_STIFFNESS = 100.0f;  // of a contact or a joint that starts a substep held
constexpr float LOCK_STIFFNESS = 1.0e4f;      // of a lock, at first
constexpr float STIFFEST_CONE = 1.0e4f;
constexpr float STIFFEST = 1.0e5f;  // beyond this, float32 would lose a body's own inertia beside its rows'

// The iteration.
constexpr float INFLATION = 5.0e-7f;  // of the matrix's diagonal: covers the rounding of its factorisation
constexpr float ROUNDING = 3.0e-7f;   // of a residual's terms: what float32 cannot tell from zero
constexpr float RESTART = 0.999f;     // the combined residual must fall by this, or acceleration starts again
constexpr int ITERATIONS_PER_FACTORIZATION = 12;
constexpr float FIRST_REWEIGHING = 100.0f;  // the factor by which a penalty may change; it shrinks towards the next
constexpr float LAST_REWEIGHING = 10.0f;
constexpr float MOVES_KEPT = 0.7f;  // of the changes that a penalty is judged by, from one iteration to the next
constexpr float SLIPPING = 0.999f;  // of its cone's radius: an impulse this great was sliding

// Redundant locks.
constexpr float LOCK_MEMORY = 0.9f;    // of a loop's last impulses, in its warm start
constexpr float STALLED = 0.02f;       // of a lock's error: if an iteration changes it less, no motion can remove it
constexpr float MOST_EXCUSED = 0.01f;  // m/s or rad/s; a loop that disagrees by more has not converged
