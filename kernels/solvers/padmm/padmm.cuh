// Kamino's method (Tsounis et al. 2025): bodies in maximal coordinates, and all joints, limits and exact Coulomb cones
// of a world solved together by proximal ADMM. admm.cuh has the iteration, and __init__.py the order of the stages.
#pragma once
#include "maximal/commit.cuh"
#include "solvers/padmm/admm.cuh"
#include "solvers/padmm/rows.cuh"

namespace over {
DEVICE Range world_lanes(const Fields&, const Tile& tile) { return {0, tile.end_world - tile.first_world}; }
DEVICE Range links(const Fields& f, const Tile& tile) { return has_robots(f, tile) ? bodies(f, tile) : Range{0, 0}; }
}  // namespace over

STAGE void begin_solve(const Fields& f, const Tile& tile, int) { begin_counts(f, tile, SUBSTEP_RATE); }

// The run of a world's items, which come by world.
template <class Item> DEVICE Span span_of(const Item* items, Range range, int world) {
  const auto first_of = [&](int wanted) {
    int low = range.begin;
    for (int high = range.end; low < high;) {
      const int middle = low + (high - low) / 2;
      items[middle].world < wanted ? low = middle + 1 : high = middle;
    }
    return low;
  };
  const int first = first_of(world);
  return {first, first_of(world + 1) - first};
}

STAGE void survey_world(const Fields& f, const Tile& tile, int world) {
  if (!f.world_step[world].active) return;
  const Span bodies = span_of(f.body, over::bodies(f, tile), world),
             robots = span_of(f.robot, over::robots(f, tile), world);
  const Span joints = span_of(f.joint, over::joints(f, tile), world);
  const int first = CONES * tile.pair_of(f.world[world].first_contact);
  int end = first;
  for (int body = bodies.first; body < bodies.first + bodies.count; ++body)
    end = list_cones(f, tile.node_of(body), end);
  f.world_survey[world] = {bodies.first, bodies.count, robots.first, robots.count,
                           joints.first, joints.count, first,        end - first};
  f.convergence[world] = {};
}

STAGE void load_lock_forces(const Fields& f, const Tile& tile, int body) {
  const float h = has(f.body_flags[body], BodyFlag::DISPLACED) ? 0.0f : solver_counts(f, tile).h;
  copy_scaled(f.lock_force[body].of_row, f.lock_impulse + 6 * tile.node_of(body), 6, h);
}

STAGE void commit_lock_forces(const Fields& f, const Tile& tile, int body) {
  if (f.world_step[f.body[body].world].active)
    copy_scaled(f.lock_impulse + 6 * tile.node_of(body), f.lock_force[body].of_row, 6, 1.0f / solver_counts(f, tile).h);
}

STAGE void reset_lock_forces(const Fields& f, const Tile&, int body) {
  if (has(f.world_edits[f.body[body].world], WorldEdit::RESET)) f.lock_force[body] = {};
}

STAGE void predict_nodes(const Fields& f, const Tile& tile, Batch nodes) {
  accelerate_nodes(f, tile, nodes, 1.0f), root_responses(f, tile, nodes);
}

STAGE void linearize_joints(const Fields& f, const Tile& tile, Batch batch) {
  linearize(f, tile, batch, recovery_of(f));
}

STAGE void linearize_mechanism(const Fields& f, const Tile& tile, int index) {
  linearize<Softening::ACCELERATION>(f, tile, index);
}

STAGE void solve_worlds(const Fields& f, const Tile& tile, Batch worlds) {
  Problem problem(f, tile, worlds);
  if (!any(problem.lanes)) return;
  load_rows(f, tile, problem);
  if (!problem.rows && !problem.cones) return;
  const ConvergenceLanes now = converge(f, problem), before = gather(f.convergence, problem.world);
  store_rows(f, tile, problem);
  scatter(f.convergence, problem.world, problem.lanes,
          ConvergenceLanes{before.iterations + now.iterations, before.factorizations + now.factorizations,
                           max_of(before.primal_residual, now.primal_residual),
                           max_of(before.dual_residual, now.dual_residual),
                           max_of(before.complementarity_residual, now.complementarity_residual),
                           before.has_failed | now.has_failed});
}

STAGE void sum_link_tensions(const Fields& f, const Tile& tile, Batch slots) {
  const Trees trees(f, slots);
  for (int i = 1; any(trees.lanes) && i < trees.topology.axis_count; ++i) {
    if (trees.axes[i].link < 0) continue;
    const Int node = tile.node_of(trees.body(i));
    const LinkArmsLanes arms = gather(f.link_arms, node);
    Spatial pull = zero6();
    for (int k = 0; k < 6; ++k)
      pull = select(arms.first_lock > k, pull,
                    pull + gather(f.lock_impulse, node * 6 + k) * gather(f.lock_direction, node * 6 + k));
    add_tension(f, tile, node, trees.lanes, pull, arms.arm_b);
    add_tension(f, tile, select(trees.lanes, arms.parent, Int(-1)), trees.lanes, pull, arms.arm_a);
  }
}

struct JointCorrection {
  enum : int { NONE, TWO_PI, CONTINUOUS };
};

STAGE void commit_robots(const Fields& f, const Tile& tile, Batch slots) {
  const int correction = f.settings->joint_correction;
  commit_trees(f, tile, Trees(f, slots), [&](Real angle) {
    if (correction == JointCorrection::CONTINUOUS) return Real(0.0f);
    const Real turns = 0.159154943f * angle;
    return to_real(truncated(correction == JointCorrection::NONE ? turns + 0.5f * sign_of(turns) : turns));
  });
}

DEVICE Relaxation deformable_relaxation(const Fields&) { return {1.0f, 1.0f}; }
