// The soft step (Catto, "Solver2D", 2024): substepped, warm-started, graph-coloured Gauss-Seidel with soft constraints.
// Each substep integrates velocities, solves with bias, integrates poses, and relaxes. __init__.py has the whole order.
#pragma once
#include "solvers/soft_step/robots/commit.cuh"
#include "solvers/soft_step/contacts/impacts.cuh"
#include "solvers/soft_step/contacts/prepare.cuh"
#include "solvers/soft_step/contacts/store.cuh"
#include "solvers/soft_step/deformables.cuh"
#include "solvers/soft_step/joints/solve.cuh"
#include "solvers/soft_step/mechanisms/solve.cuh"
#include "solvers/soft_step/sweep.cuh"
