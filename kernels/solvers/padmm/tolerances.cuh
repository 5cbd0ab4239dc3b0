// PADMM's tuned numbers, in the units of core/tolerances.cuh. A stiffness is a row's penalty over its mass.
#pragma once

constexpr float SUBSTEP_RATE = 480.0f;    // Hz
constexpr float SOFTEST = 1.0e-3f;        // of a row that gives no impulse
constexpr float FIRST_STIFFNESS = 1.0f;   // of a new contact, and of one that slides
constexpr float LOCK_STIFFNESS = 1.0e4f;  // of a row whose speed is held
constexpr float STICKING_STIFFNESS = 1.0e3f;
constexpr float STIFFEST = 1.0e5f;    // beyond this, float32 would lose a body's own inertia beside its rows'
constexpr float INFLATION = 5.0e-7f;  // of the matrix's diagonal: covers the rounding of its factorisation
constexpr float ROUNDING = 3.0e-7f;   // of a residual's terms: what float32 cannot tell from zero
constexpr float RESTART = 0.999f;     // the combined residual must fall by this, or acceleration starts again
constexpr int ITERATIONS_PER_FACTORIZATION = 8;
constexpr float FIRST_REWEIGHING = 100.0f;  // the factor by which a penalty may change; it shrinks to the next
constexpr float LAST_REWEIGHING = 3.0f;
constexpr float TOUCHING = 1.0e-4f;  // of the size: a smaller gap counts as none, or rounding would rock a box
constexpr float STIFFEST_CONE = 1.0e4f;
constexpr float MOVES_KEPT = 0.7f;
constexpr float LOCK_MEMORY = 0.9f;
constexpr float STALLED = 0.02f;
constexpr float MOST_EXCUSED = 0.01f;
