// Adaptive substepping. A world takes ceil(rate dt) substeps, for the highest rate that its loads, springs and spins
// ask for. docs/design/substeps.md gives the policy.
#pragma once
#include "solvers/soft_step/tolerances.cuh"
#include "state/worlds.cuh"

DEVICE SolverCounts& solver_counts(const Fields& f, const Tile& tile) { return f.solver_counts[tile.slot]; }
DEVICE bool is_unsolved(const Fields& f, const Tile& tile) {
  return is_busy(f, tile) && solver_counts(f, tile).solving;
}

STAGE void begin_solve(const Fields& f, const Tile& tile, int) {
  SolverCounts& counts = solver_counts(f, tile) = {};
  counts.solving = 1;
  counts.least_substeps[Population::BODIES] = substeps_at_rate(f, tile, MIN_SUBSTEP_RATE);
  counts.least_substeps[Population::ROBOTS_AND_BODIES] = substeps_at_rate(f, tile, ROBOT_SUBSTEP_RATE);
  counts.least_substeps[Population::ROBOTS] = substeps_at_rate(f, tile, LEAPFROG_SUBSTEP_RATE);
}

STAGE void begin_substeps(const Fields& f, const Tile& tile, int world) {
  if (!f.world_step[world].active) return;
  SolverCounts& counts = solver_counts(f, tile);
  atomic_max(&counts.substeps, f.world_step[world].substeps = counts.least_substeps[f.world[world].population]);
  f.world_is_redone[world] = 0;
}

// Under an acceleration `load` a contact sags by load / stiffness^2, and its stiffness is at most the substep rate.
// Light loads may sag further, because only under heavy ones does sag add up and make a tower buckle.
template <class T> DEVICE T rate_for_load(T load, T size) {
  const T rate = root(load / (ALLOWED_SAG * size));
  return min_of(rate * root(min_of(rate * (1.0f / HEAVY_LOAD_RATE), T(1.0f))), T(MAX_SUBSTEP_RATE));
}

template <class T> DEVICE T decayed_rate(T rate, float dt, float time = RATE_DECAY_TIME) {
  return rate * (1.0f / (1.0f + dt / time));
}

// A contact or a joint is a spring of angular frequency `stiffness`, which may be as high as the rate of substeps. It
// follows that rate slowly: a spring that is stiffened while it is compressed throws its load off.
DEVICE Real followed_stiffness(Real last, Mask known, Real rate, Real dt) {
  return select(known, min_of(last + (rate - last) * (dt / (dt + STIFFENING_TIME)), MOST_STIFFNESS * rate), rate);
}

// A world takes as many substeps as its most demanding contact or joint asked for.
DEVICE void request_substeps(const Fields& f, const Tile& tile, int world, float rate) {
  if (rate * tile.launch.dt <= float(f.world_step[world].substeps)) return;
  const int substeps = substeps_at_rate(f, tile, rate);
  contended_max(&f.world_step[world].substeps, substeps);
  contended_max(&solver_counts(f, tile).substeps, substeps);
}

// A spring that is too fast for the substeps loses its bounce. One that is well damped has none to lose.
DEVICE float rate_for_spring(const Fields& f, int shape, float mass) {
  const Softness& spring = f.softness[shape];
  if (spring.acceleration_spring) mass = 1.0f;
  if (square(spring.damping) > spring.stiffness * mass) return 0.0f;
  return min_of(SUBSTEPS_PER_RADIAN * root(spring.stiffness / mass), MAX_SUBSTEP_RATE);
}

// A new contact between two bodies would sink in before its load was felt, if that is great: under the heavier of a
// very unequal pair, or in a stack that was set up at rest, whose height is not known.
DEVICE float rate_for_first_load(const Fields& f, const Tile& tile, const Pair& pair, const Manifold& manifold) {
  const int a = tile.body_of(pair.node_a), b = tile.body_of(pair.node_b);
  const float size = min_of(f.surface[pair.shape_a].size, f.surface[pair.shape_b].size);
  const float gravity = length(f.world[pair.world].gravity);
  const float speed = length(f.state[a].linear) + length(f.state[b].linear);
  const bool stacked = magnitude(dot(manifold.normal, f.world[pair.world].gravity)) > 0.5f * gravity;
  if (speed < RESTING_SPEED * f.scene->meter && stacked && !has(pair.flags, BodyFlag::LINK)) return MAX_SUBSTEP_RATE;
  const float ratio = max_of(f.body[a].mass, f.body[b].mass) / min_of(f.body[a].mass, f.body[b].mass);
  return ratio > GREAT_MASS_RATIO ? rate_for_load(ratio * gravity, size) : 0.0f;
}
