// The working storage of a batch of worlds. Each SIMD lane is a world, with bodies and rows of its own.
//
// A body's twist is measured in units that make its inertia the identity: V = B v, where B B^T is its inverse inertia.
// So the matrix is as well conditioned for a needle as for a ball.
#pragma once
#include "maximal/laws.cuh"
#include "solvers/padmm/tolerances.cuh"

constexpr int CONES = CONE_LIST_WIDTH;

struct BodyWords {
  Column<Sym6> diagonal;         // its block of the matrix, and then that block's Cholesky factor
  Column<Spatial> change, best;  // of its twist, by the rows' impulses
  Column<Spatial> work;
  Column<Int> is_pushed;
  Column<Int> first_block;  // alike in all lanes
};

// Couples a body to an earlier one. The links are alike in all lanes: a lane that lacks the block has zeros in it.
struct Block {
  Column<Int> other, next;
  Column<Spatial> columns[6];
};

// A body's part of a row's Jacobian.
struct TermValue {
  Int body;  // within its world, or -1
  Spatial jacobian;
};

// ADMM's variables: the impulse x that the bodies get, and the impulse y and the speed z that obey the row's law.
struct Row {
  Column<TermValue> terms[2];
  Column<Real> inverse_mass;  // of its bodies alone; 0 if it can do nothing
  Column<Real> noise;         // what rounding may have done to its speed
  Column<Real> penalty, compliance;
  Column<Real> speed;  // that x leads to
  Column<Real> x, y, z;
  Column<Real> y_change, z_change;  // in the last iteration
  Column<Real> z_ahead;             // z with the acceleration, that this iteration started from
  Column<Real> y_ahead;
  Column<Real> y_moved, z_moved;  // fading sums of their squared changes
  Column<Real> best_impulse, best_speed;

  DEVICE Real weight() const { return penalty.get() / (1.0f + penalty.get() * compliance.get()); }
};

struct Source {
  enum : int { TERMS, LOCK, DOF, MIMIC, JOINT, MECHANISM };
};

// A row over more than two bodies has its terms in the slots before it, which are of the source TERMS.
struct LawRow : Row {
  Column<LawLanes> law;
  Column<Int> source, item;  // where its impulse goes
  Column<Real> slope;        // of its law, where the last iteration left it
  Column<Real> gain;         // of a lock: the sum of its penalties in the iterations so far
  Column<Real> last_speed;
  Column<Real> excused;  // the error that it has accepted
  Column<Int> pivots;    // its slope has changed since the last factorisation
  Column<Int> lags;      // it is held, and not yet within the tolerance
};

struct Cone {
  Row rows[3];  // the normal comes last
  Column<Int> item, resists, is_first;
  Column<Real> friction, spin_friction;
  Column<Int> is_inside, is_zero;  // of its impulse
  Column<Real> last_stiffness;     // in the last substep, or 0
};

template <class Struct, int WORDS> DEVICE Struct* lane_array(float* storage, int place, int count) {
  static_assert(sizeof(Struct) <= 4 * WORDS * COLUMN_STRIDE, "the field table gives this struct too few words");
  return reinterpret_cast<Struct*>(storage + uint64(place / COLUMN_STRIDE) * count * (WORDS * COLUMN_STRIDE) +
                                   place % COLUMN_STRIDE);
}

struct Problem {
  Int world;
  Mask lanes;
  WorldSurveyLanes survey;
  Int row_count;
  Mask may_loop;  // it has locks outside its trees

  int bodies, rows, cones, blocks;  // the most that a lane has
  BodyWords* body;
  Block* block;
  LawRow* row;
  Cone* cone;

  // A CPU's thread has one workspace. A GPU has a lane in one for every world.
  DEVICE Problem(const Fields& f, const Tile& tile, Batch worlds)
      : world(worlds.index + tile.first_world),
        lanes(worlds.active && gather(f.world_step, world).active != 0),
        survey(gather(f.world_survey, world)),
        row_count(0),
        may_loop{},
        bodies(0),
        rows(0),
        cones(0),
        blocks(0) {
    const int place = LANES > 1 ? tile.slot * LANES : lane(world, 0);
    body = lane_array<BodyWords, BODY_WORD_WIDTH>(f.body_word, place, f.room->body);
    block = lane_array<Block, BLOCK_WORD_WIDTH>(f.block_word, place, f.room->block);
    row = lane_array<LawRow, ROW_WORD_WIDTH>(f.row_word, place, f.room->row);
    cone = lane_array<Cone, CONE_WORD_WIDTH / CONES>(f.cone_word, place, CONES * f.room->pair);
    for_each_lane(lanes, survey.body_count, [&](int count) { bodies = max_of(bodies, count); });
    for_each_lane(lanes, survey.cone_count, [&](int count) { cones = max_of(cones, count); });
  }

  DEVICE Mask has_row(int i) const { return lanes && row_count > i; }
  DEVICE Mask has_cone(int i) const { return lanes && survey.cone_count > i; }
  DEVICE Mask is_terms(int i) const { return row[i].source.get() == int(Source::TERMS); }

  // Calls `visit(row, lanes)` for all that have an impulse.
  template <class Visit> DEVICE void for_each_row(Visit visit) const {
    for (int i = 0; i < rows; ++i) visit(static_cast<Row&>(row[i]), has_row(i) && !is_terms(i));
    for (int i = 0; i < cones; ++i) {
      ROLLED for (int k = 0; k < 3; ++k) visit(cone[i].rows[k], has_cone(i));
    }
  }

  // The Jacobian times the bodies' `work`.
  DEVICE Real speed_of(const Row& own, Mask mask) const {
    Real sum = 0.0f;
    UNROLL for (int side = 0; side < 2; ++side) {
      const TermValue term = own.terms[side].get();
      for_each_value(mask && term.body >= 0, term.body, [&](int index, Mask same) {
        sum += select(same, dot(term.jacobian, body[index].work.get()), Real(0.0f));
      });
    }
    return sum;
  }

  DEVICE void push(const Row& own, Mask mask, Real impulse) const {
    UNROLL for (int side = 0; side < 2; ++side) {
      const TermValue term = own.terms[side].get();
      for_each_value(mask && term.body >= 0, term.body, [&](int index, Mask same) {
        body[index].work.set(same, body[index].work.get() + impulse * term.jacobian);
      });
    }
  }

  // Adds J^T x to the bodies' `work`.
  DEVICE void apply_impulses() const {
    Real impulse = 0.0f;
    for (int i = rows - 1; i >= 0; --i)
      impulse = select(is_terms(i), impulse, row[i].x.get()), push(row[i], has_row(i), impulse);
    for (int i = 0; i < cones; ++i) {
      UNROLL for (const Row& own : cone[i].rows) push(own, has_cone(i), own.x.get());
    }
  }

  // Takes the bodies' `work` as a further change of their twists, and calls `visit(row, change)` with that of each
  // speed.
  template <class Visit> DEVICE void apply_work(Visit visit) const {
    for (int i = 0; i < bodies; ++i) body[i].change.set(body[i].change.get() + body[i].work.get());
    Real sum = 0.0f;
    for (int i = 0; i < rows; ++i) {
      sum += speed_of(row[i], has_row(i));
      visit(static_cast<Row&>(row[i]), sum), sum = select(is_terms(i), sum, Real(0.0f));
    }
    for (int i = 0; i < cones; ++i) {
      UNROLL for (Row& own : cone[i].rows) visit(own, speed_of(own, has_cone(i)));
    }
  }
};

// B of a node has its principal axes for columns, or with locked axes a Cholesky factor.
DEVICE void root_responses(const Fields& f, const Tile& tile, Batch nodes) {
  const Motion& motion = motion_at(f, nodes);
  const ResponseLanes response = gather(f.node_response, nodes.index);
  const Steadied body(f, tile, nodes.index, motion.mass.get(), motion.moments.get());
  const Vec3 scales = select(motion.moves.get() != 0, roots(reciprocals(body.moments)), zero3());
  const Basis axes = basis_of(motion.turn.get() * motion.principal_axes.get());
  RootResponseLanes own{roots(response.inverse_mass), scales.x * axes.x, scales.y * axes.y, scales.z * axes.z,
                        square(least(scales))};
  if (const Mask locked = least(free_axes(motion.flags.get(), BodyFlag::LOCKED_ABOUT_X)) == 0.0f; any(locked)) {
    const Sym3& m = response.inverse_inertia;
    const auto scale = [](Real pivot, Real whole) {
      return select(pivot > REDUNDANT * whole && pivot > 0.0f, 1.0f / root(pivot), Real(0.0f));
    };
    const Vec3 x = scale(m.xx, m.xx) * Vec3{m.xx, m.xy, m.xz};
    const Real yy = m.yy - square(x.y);
    const Vec3 y = scale(yy, m.yy) * Vec3{0.0f, yy, m.yz - x.y * x.z};
    const Real zz = (m.zz - square(x.z)) - square(y.z);
    own.x = select(locked, x, own.x), own.y = select(locked, y, own.y),
    own.z = select(locked, Vec3{0.0f, 0.0f, scale(zz, m.zz) * zz}, own.z);
  }
  scatter(f.root_response, nodes.index, nodes.active, own);
}

DEVICE Spatial twist_from(const RootResponseLanes& b, const Spatial& change) {
  return {b.linear * change.linear, Basis{b.x, b.y, b.z}.to_world(change.angular)};
}

// One side of some rows, which act at `arm` from its centre of mass.
struct Side {
  Int body;
  Vec3 arm;
  RootResponseLanes b;
  Real speed, spin;  // bounds, at the arm's end

  DEVICE Side(const Fields& f, const Tile& tile, const Problem& problem, Int node, Vec3 arm_)
      : arm(arm_), b(gather(f.root_response, max_of(node, Int(tile.first_node)))) {
    const Mask moves = node >= 0 && greatest(b.linear + magnitudes(b.x) + magnitudes(b.y) + magnitudes(b.z)) > 0.0f;
    body = select(moves, tile.body_of(node) - problem.survey.first_body, Int(-1));
    const Spatial twist = twist_of(f.node_twist, tile, node);
    spin = length(twist.angular), speed = length(twist.linear) + spin * length(arm);
  }
  DEVICE Real noise(const Spatial& wrench) const {
    return ROUNDING * (speed * length(wrench.linear) + spin * length(wrench.angular));
  }
  DEVICE TermValue term(const Spatial& wrench) const {
    return {body, {b.linear * wrench.linear, Basis{b.x, b.y, b.z}.to_local(wrench_from(wrench, arm).angular)}};
  }
  // As if the body had its greatest moment about every axis. A rod's least would make its joints far too soft.
  DEVICE Real inverse_mass(const Spatial& wrench) const {
    const Spatial own = term(wrench).jacobian;
    const Real turning =
        min_of(length_squared(own.angular), b.least_inverse_moment * length_squared(wrench_from(wrench, arm).angular));
    return select(body >= 0, length_squared(own.linear) + turning, Real(0.0f));
  }
};
