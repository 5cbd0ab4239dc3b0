// Extended position-based dynamics with small substeps (Macklin et al. 2016 and 2019; Mueller et al. 2020 for rigid
// bodies). A substep h predicts the poses, and projects them onto each constraint C of compliance a:
//
//   d lambda = (-C - a lambda / h^2) / (w + a / h^2),    with lambda = 0 at the start of the substep.
//
// A contact's relaxation scales that correction, and a joint's scales the part of C that is left from earlier substeps.
// Moving a pose by dx changes its speed by dx / h. So the kernels keep twists and impulses, which float32 holds far
// more precisely than the difference of two positions. __init__.py has the order of the stages.
#pragma once
#include "maximal/commit.cuh"
#include "solvers/xpbd/contacts.cuh"
#include "solvers/xpbd/joints.cuh"
#include "solvers/xpbd/mechanisms.cuh"
#include "solvers/xpbd/trees.cuh"

namespace more {
DEVICE bool iteration(const Fields& f, const Tile& tile) { return tile.iteration < f.settings->iterations; }
}  // namespace more

STAGE void begin_solve(const Fields& f, const Tile& tile, int) { begin_counts(f, tile, SUBSTEP_RATE); }

STAGE void predict_nodes(const Fields& f, const Tile& tile, Batch nodes) {
  accelerate_nodes(f, tile, nodes, max_of(1.0f - f.settings->angular_damping * solver_counts(f, tile).h, 0.0f));
}

STAGE void commit_robots(const Fields& f, const Tile& tile, Batch slots) {
  commit_trees(f, tile, Trees(f, slots), [](Real) { return Real(0.0f); });
}

// Microsteps are short enough for compliance to dominate, and then each iteration applies this share of what is left.
DEVICE Relaxation deformable_relaxation(const Fields& f) {
  Relaxation left{1.0f, 1.0f};
  for (int i = 0; i < min_of(f.settings->iterations, MOST_RELAXED); ++i) {
    left.tetrahedra *= 1.0f - f.settings->soft_body_relaxation;
    left.contacts *= 1.0f - f.settings->soft_contact_relaxation;
  }
  return {1.0f - left.tetrahedra, 1.0f - left.contacts};
}
