// Solves all rows of a mechanism together, in the factors of the articulated-body algorithm. A unit impulse along a row
// climbs to the bases, and gives each freedom on its way a joint impulse u. With D the freedom's articulated inertia,
//
//   J M^-1 J^T = U D^-1 U^T,
//
// so a row needs only its own sparse u and the sum y of all rows' impulses times theirs. A base or a free body is six
// freedoms, by an LDL^T factorisation of its response. The sweeps are projected Gauss-Seidel, accelerated as in the
// nonsmooth nonlinear conjugate gradient method (Silcowitz-Hansen, Niebe and Erleben 2010).
//
// The factors hold for the robots' present active sets. So rows and robots take turns until no joint pivots.
#pragma once
#include "solvers/soft_step/mechanisms/linearize.cuh"
#include "solvers/soft_step/robots/delassus.cuh"
#include "solvers/soft_step/robots/substep.cuh"

struct Coupling {
  enum : int { SETTLED, PUSHED, PIVOTED };
};

struct FreedomStep {
  Screw reaction;  // of a base's component: its row of L^T
  Float3 direction, offset;
  float inverse_inertia;
  float free_inverse_inertia;  // without its drive or its active constraint
  float speed;                 // y / D
  Screw pending;               // these two are zero between rows
  float effort;
};

DEVICE FreedomStep* freedom_steps(const Mechanism& m) {
  return scratch_at<FreedomStep, FREEDOM_STEP_WIDTH>(m.f.freedom_step, m.own.first_freedom_slot);
}

SLOW_PATH void factor_base(const Mechanism& m, const Tile& tile, int member, FreedomStep* steps) {
  float w[6][6];
  if (member_step(m, member).word >= 0) {
    const RobotLane robot(m, tile, member);
    const auto packed = robot.frame(0).matrix.at<PackedSym6>(robot.lane);
    UNROLL for (int k = 0; k < 36; ++k) w[k / 6][k % 6] = packed.upper[Sym6::place(k / 6, k % 6)];
  } else {
    ROLLED for (int k = 0; k < 6; ++k) {
      const auto unit = [&](int first) {
        return Float3{float(k == first), float(k == first + 1), float(k == first + 2)};
      };
      const Screw column = body_response(m, member, {unit(0), unit(3)});
      const Float3 halves[2] = {column.linear, column.angular};
      UNROLL for (int j = 0; j < 2; ++j) w[k][3 * j] = halves[j].x, w[k][3 * j + 1] = halves[j].y,
                                                  w[k][3 * j + 2] = halves[j].z;
    }
  }
  UNROLL for (int k = 0; k < 6; ++k) {
    const float pivot = max_of(w[k][k], 0.0f), scale = pivot > TINY ? 1.0f / pivot : 0.0f;
    float l[6];
    UNROLL for (int j = 0; j < 6; ++j) l[j] = j < k ? 0.0f : scale * w[k][j];
    UNROLL for (int i = k + 1; i < 6; ++i) { UNROLL for (int j = i; j < 6; ++j) w[i][j] -= l[i] * w[k][j]; }
    steps[k] = {{{l[0], l[1], l[2]}, {l[3], l[4], l[5]}}, {}, {}, pivot, pivot, 0.0f, {}, 0.0f};
  }
}

DEVICE void load_factors(const Mechanism& m, const Tile& tile) {
  FreedomStep* steps = freedom_steps(m);
  for (int i = 0; i < m.type.stepped_freedoms; ++i) {
    const Freedom& freedom = m.freedom(i);
    if (freedom.component == 0) factor_base(m, tile, freedom.member, steps + i);
    if (freedom.component >= 0) continue;
    const RobotLane robot(m, tile, freedom.member);
    const Frame& frame = robot.frame(freedom.axis);
    FreedomStep& step = steps[i] = {};
    step.offset = robot.vector(frame.offset);
    if (freedom.dof < 0) continue;
    step.reaction = robot.screw(frame.reaction), step.direction = robot.vector(frame.direction);
    step.inverse_inertia = robot(frame.inverse_inertia);
    step.free_inverse_inertia = step.inverse_inertia / robot(frame.dof.folded_share);
  }
}

// A row's sparse vector u.
struct RowEntries {
  const int* freedoms;
  float* values;
  int count;

  DEVICE RowEntries(const Mechanism& m, const MechanismRow& row)
      : freedoms(m.listed(row.first_listed)),
        values(m.f.row_entry + m.own.first_entry + row.first_entry),
        count(row.entry_count) {}
  DEVICE float speed(const FreedomStep* steps) const {
    float sum = 0.0f;
    for (int e = 0; e < count; ++e) sum += values[e] * steps[freedoms[e]].speed;
    return sum;
  }
  DEVICE void apply(FreedomStep* steps, float impulse) const {
    for (int e = 0; e < count; ++e)
      steps[freedoms[e]].speed += impulse * values[e] * steps[freedoms[e]].inverse_inertia;
  }
};

// Finds a row's u, and its inverse mass. Returns what that would be if no joint were held.
DEVICE float factor_row(const Mechanism& m, const MechanismRow& row, RowStep& own) {
  FreedomStep* steps = freedom_steps(m);
  for (int side = 0; side < 1 + (row.other_length >= 0); ++side) {
    const Length& length = m.length(side ? row.other_length : row.length);
    const float share = side ? own.law.other_share : 1.0f;
    for (int at = length.first_term; at < length.first_term + length.term_count; ++at) {
      const Term& term = m.term(at);
      if (term.freedom < 0) continue;
      term.site < 0 ? void(steps[term.freedom].effort += share * term.coefficient)
                    : steps[term.freedom].pending += share * m.wrench(at);
    }
  }
  const RowEntries entries(m, row);
  float free = own.inverse_mass = 0.0f;
  for (int e = 0; e < entries.count; ++e) {
    const Freedom& freedom = m.freedom(entries.freedoms[e]);
    FreedomStep& step = steps[entries.freedoms[e]];
    float u;
    if (freedom.component >= 0) {
      u = step.reaction.power((&step - freedom.component)->pending);
    } else {
      u = step.effort + dot(step.direction, freedom.slides ? step.pending.linear : step.pending.angular);
      if (freedom.parent >= 0)
        steps[freedom.parent].pending += (step.pending + -u * step.reaction).wrench_from(step.offset);
    }
    step.pending = {}, step.effort = 0.0f, entries.values[e] = u;
    own.inverse_mass += square(u) * step.inverse_inertia, free += square(u) * step.free_inverse_inertia;
  }
  return free;
}

// A connection's three rows share one weight, as in MuJoCo. By its own, the row across a planar loop, whose Jacobian is
// only rounding, would be as stiff as the others, and would wrench the joints about to mend an error that is only
// rounding.
DEVICE float inverse_weight_of(const Mechanism& m, int i) {
  const MechanismRow& row = m.row(i);
  if (!row.group_size) return row_step(m, i).free_inverse_mass;
  const RowStep* three = &row_step(m, i - (i - row.first_of_group) % 3);
  return (three[0].free_inverse_mass + three[1].free_inverse_mass + three[2].free_inverse_mass) * (1.0f / 3.0f);
}

// Returns whether the impulses had to change.
DEVICE bool sweep_rows(const Mechanism& m, int first) {
  FreedomStep* steps = freedom_steps(m);
  float last = 0.0f;
  for (int sweep = 0; sweep < MOST_ROW_SWEEPS; ++sweep) {
    float changes = 0.0f, impulses = 0.0f;
    for (int i = first; i >= 0; i = row_step(m, i).next) {
      RowStep& own = row_step(m, i);
      const RowEntries entries(m, m.row(i));
      const RowLaw& law = own.law;
      const float stiffness = 1.0f + law.damping * own.inverse_mass;
      const float lacking = (law.impulse - law.damping * (own.speed + entries.speed(steps))) - own.impulse;
      own.change = clamp(own.impulse + lacking / stiffness, law.lower, law.upper) - own.impulse + (lacking - lacking);
      own.impulse += own.change, entries.apply(steps, own.change);
      changes += own.inverse_mass * square(own.change), impulses += own.inverse_mass * square(own.impulse);
    }
    if (changes <= square(ROW_TOLERANCE) * impulses) return sweep > 0;
    if (!is_finite(changes) || row_step(m, first).next < 0) break;
    const float momentum = changes < last && sweep + 1 < MOST_ROW_SWEEPS ? changes / last : 0.0f;
    for (int i = first; i >= 0; i = row_step(m, i).next) {
      RowStep& own = row_step(m, i);
      const float extra = momentum > 0.0f ? momentum * own.direction : 0.0f;
      own.direction = extra + own.change, own.impulse += extra;
      if (extra != 0.0f) RowEntries(m, m.row(i)).apply(steps, extra);
    }
    last = changes;
  }
  return true;
}

// Calls `visit(robot)` for each link among the members, and so for a robot maybe more than once.
template <class Visit> DEVICE void for_each_robot(const Mechanism& m, const Tile& tile, Visit visit) {
  for (int i = 1; i < m.type.stepped_members; ++i) {
    if (member_step(m, i).word >= 0) visit(RobotLane(m, tile, i));
  }
}

// It relaxes only if contacts or joints may have given impulses since it was coupled.
SLOW_PATH void solve_rows(const Fields& f, const Tile& tile, int index, bool is_relaxing, int round) {
  MechanismStep& step = step_of(f, index);
  if (tile.substep >= step.substeps || step.first_row < 0 || (is_relaxing && !step.is_touched)) return;
  const Mechanism m(f, index);
  bool is_stale = !step.is_weighed;
  for_each_robot(m, tile,
                 [&](RobotLane robot) { is_stale |= robot.head.coupling.at<int>(robot.lane) == Coupling::PIVOTED; });
  if (round && !is_stale) return;
  if (is_stale) load_factors(m, tile);
  for (int i = 0; !is_stale && i < m.type.stepped_freedoms; ++i) freedom_steps(m)[i].speed = 0.0f;
  for (int i = step.first_row; i >= 0; i = row_step(m, i).next) {
    const MechanismRow& row = m.row(i);
    RowStep& own = row_step(m, i);
    if (is_stale) own.free_inverse_mass = factor_row(m, row, own);
    own.impulse = own.given, own.speed = present_speed(m, tile, row.length);
    if (row.other_length >= 0) own.speed += own.law.other_share * present_speed(m, tile, row.other_length);
  }
  for (int i = step.first_row; !step.is_weighed && i >= 0; i = row_step(m, i).next)
    weigh(row_step(m, i).law, inverse_weight_of(m, i));
  step.is_weighed = 1;
  if (!sweep_rows(m, step.first_row) && !is_stale) return;
  for (int i = step.first_row; i >= 0; i = row_step(m, i).next) {
    RowStep& own = row_step(m, i);
    push_row(m, i, own.impulse - own.given);
    row_impulses(m)[i] = own.given = own.impulse;
  }
  deliver_impulses(m, tile);
  for_each_robot(m, tile, [&](RobotLane robot) { robot.head.coupling.put(robot.lane, int(Coupling::PUSHED)); });
}

// Numbers the rounds of a step, so that nothing has to be cleared between its loops.
DEVICE int round_number(const Tile& tile, bool is_relaxing, int round) {
  return (2 * tile.substep + is_relaxing) * (MOST_ROW_ROUNDS + 1) + round;
}

DEVICE void settle_robots(const Fields& f, const Tile& tile, Batch slots, bool is_relaxing, int round) {
  const Robots robots = stepped_robots(f, tile, slots.first);
  const Mask lanes = takes_substep(robots, tile) && robots.head.coupling.get() == int(Coupling::PUSHED);
  if (!any(lanes)) return;
  solve_robots(robots, lanes);
  Mask changed = pivot_active_set(f, robots, lanes, round);
  if (robots.topology.mimic_count) {
    if (any(changed)) enforce_mimics(f, robots, changed);
    if (round + 1 < MIMIC_ROUNDS) changed = lanes;
  }
  robots.head.coupling.set(lanes, select(changed, int(Coupling::PIVOTED), int(Coupling::SETTLED)));
  if (any(changed)) atomic_write(&solver_counts(f, tile).last_pivot, round_number(tile, is_relaxing, round + 1));
  if (any(robots.touched())) store_link_velocities(f, tile, robots, lanes);
}

DEVICE bool goes_on(const Fields& f, const Tile& tile, bool is_relaxing, int round) {
  const SolverCounts& counts = solver_counts(f, tile);
  if (round) return round < MOST_ROW_ROUNDS && counts.last_pivot == round_number(tile, is_relaxing, round);
  return counts.mechanisms && (!is_relaxing || counts.touching || has_joints(f, tile));
}

namespace more {
DEVICE bool coupling_round(const Fields& f, const Tile& tile) { return goes_on(f, tile, false, tile.coupling_round); }
DEVICE bool relaxing_round(const Fields& f, const Tile& tile) { return goes_on(f, tile, true, tile.relaxing_round); }
}  // namespace more

STAGE void coupling_rows(const Fields& f, const Tile& tile, int index) {
  solve_rows(f, tile, index, false, tile.coupling_round);
}
STAGE void relaxing_rows(const Fields& f, const Tile& tile, int index) {
  solve_rows(f, tile, index, true, tile.relaxing_round);
}
STAGE void settle_after_coupling(const Fields& f, const Tile& tile, Batch slots) {
  settle_robots(f, tile, slots, false, tile.coupling_round);
}
STAGE void settle_after_relaxing(const Fields& f, const Tile& tile, Batch slots) {
  settle_robots(f, tile, slots, true, tile.relaxing_round);
}
