// The passes over the contacts in a substep of length h. With v a point's velocity along the normal, s its gap and p
// its impulse, each pass requires
//
//   v + s / h >= 0                     while the point is apart: it may close the gap, and no more;
//   v + BIAS s / h + LEAK K p >= 0     in push_apart, once it overlaps: a stiff, damped spring;
//   v >= 0, or the rebound speed       in relax, which takes the pushing back out of the velocities.
#pragma once
#include "solver/friction.cuh"
#include "solver/normal.cuh"

DEVICE bool has_bounce(const Fields& f, const Tile& tile) { return counts_of(f, tile).bouncy; }

// The two sides of a batch of rows of one colour. With an immovable b, only a is read and written.
struct Sides {
  const Row& row;
  Mask lanes;
  bool both;

  DEVICE Sides(const Fields& f, const Tile& tile, const Row& row_, Batch rows)
      : row(row_),
        lanes(rows.active && row.substeps.get() > tile.substep),
        both(tile.color < counts_of(f, tile).dynamic_colors) {}

  struct Twists {
    TwistLanes a, b;
  };

  DEVICE Twists read(const Twist* nodes) const {
    return {gather(nodes, row.a.get().node), both ? gather(nodes, row.b.get().node) : TwistLanes{}};
  }

  // An immovable side's twist is scaled by `time`, which turns it from a velocity into travel.
  DEVICE TwistLanes relative(const Twists& twists, Real time) const {
    const TwistLanes a = row.a.get().at_contact(twists.a);
    if (both) return to_local(row.frame.get(), a - row.b.get().at_contact(twists.b));
    return to_local(row.frame.get(), a) - time * row.carried.get();
  }

  DEVICE void apply(Twist* nodes, const Twists& twists, Mask mask, const Impulse& local) const {
    const Impulse impulse = to_world(row.frame.get(), local);
    scatter(nodes, row.a.get().node, mask, row.a.get().pushed(twists.a, impulse));
    if (both) scatter(nodes, row.b.get().node, mask, row.b.get().pushed(twists.b, -impulse));
  }
};

template <int N> DEVICE Impulse total_impulse(const Row& row) {
  Real impulses[N];
  load_impulses(row, impulses);
  return impulse_of(resultant(row, impulses), row.friction.get());
}

STAGE void warm_start(const Fields& f, const Tile& tile, Batch rows) {
  const Row& row = row_at(f, rows);
  const Sides sides(f, tile, row, rows);
  const Impulse impulse = has_patches(row, sides.lanes) ? total_impulse<POINTS>(row) : total_impulse<1>(row);
  sides.apply(f.node_velocity, sides.read(f.node_velocity), sides.lanes, impulse);
}

// The solver slows a point before it arrives, so the speed that it would have hit with is worked out beforehand.
STAGE void note_approach(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  const Real restitution = row.restitution.get();
  if (!any(restitution > 0.0f)) return;
  Sides sides(f, tile, row, rows);
  const int first_fixed =
      counts_of(f, tile).dynamic_colors ? bins_of(f, tile)[2 * counts_of(f, tile).dynamic_colors - 1] : tile.first_pair;
  const Mask fixed = rows.index >= first_fixed;
  TwistLanes velocity{};
  UNROLL for (int both = 0; both < 2; ++both) {
    const Mask lanes = both ? !fixed : fixed;
    sides.both = both;
    if (any(lanes)) velocity = select(lanes, sides.relative(sides.read(f.node_velocity), 1.0f), velocity);
  }
  const bool patches = has_patches(row, rows.active);
  UNROLL for (int i = 0; i < POINTS; ++i) {
    if (i && !patches) break;
    const Real speed = -(patches ? along_normal<POINTS>(row, i, velocity) : along_normal<1>(row, i, velocity));
    const Real squared = speed * speed + 2.0f * row.closing_acceleration.get() * row.gap[i].get();
    const Mask bounces = speed > BOUNCE_THRESHOLD * f.scene->meter && row.gap[i].get() < INFINITE && squared > 0.0f;
    row.rebound[i].set(select(bounces, restitution * root(squared), Real(0.0f)));
  }
}

template <int N, bool SOFT> DEVICE void solve_row(const Fields& f, const Tile& tile, Row& row, const Sides& sides) {
  const Sides::Twists twists = sides.read(f.node_velocity);
  const TwistLanes velocity = sides.relative(twists, 1.0f);
  const Real rate = row.rate.get();
  const bool may_bounce = !SOFT && has_bounce(f, tile);
  TwistLanes travel{};
  if (!SOFT) travel = sides.relative(sides.read(f.node_travel), 1.0f / rate);

  Real before[N], impulses[N], excess[N];
  load_impulses(row, before);
  Mask bounced = rate < 0.0f;
  UNROLL for (int i = 0; i < N; ++i) {
    Real gap = row.gap[i].get(), overlapping = 0.0f;
    const Mask used = row.point_mass[i].get() > 0.0f;
    if (SOFT) {
      overlapping = max_of(CONTACT_BIAS * rate * gap, Real(-MAX_DEPENETRATION_SPEED * f.scene->meter)) +
                    CONTACT_LEAK * coupled(row.coupling, i, before);
    } else {
      gap += along_normal<N>(row, i, travel);
      row.gap[i].set(sides.lanes, gap);
    }
    Real allowance = select(gap > 0.0f, gap * rate, overlapping);
    if (may_bounce) {
      const Mask hit = before[i] > 0.0f && row.rebound[i].get() > 0.0f;
      allowance = select(hit, -row.rebound[i].get(), allowance), bounced = bounced || hit;
    }
    excess[i] = select(used, along_normal<N>(row, i, velocity) + allowance, Real(0.0f));
    // Braking a point for the next substep is left to that substep, which must first see how fast it comes.
    if (!SOFT) excess[i] = select(gap > 0.0f && before[i] <= 0.0f, max_of(excess[i], Real(0.0f)), excess[i]);
    impulses[i] = before[i];
  }
  solve_normals(row, sides.lanes, excess, impulses);

  Real change[N];
  UNROLL for (int i = 0; i < N; ++i) change[i] = impulses[i] - before[i], row.impulse[i].set(sides.lanes, impulses[i]);
  const Vec3 normal = resultant(row, change);
  Planar planar = Planar{velocity.linear.x, velocity.linear.y, velocity.angular.z} + normal.x * row.drag[0].get();
  if (N > 1) planar += normal.y * row.drag[1].get() + normal.z * row.drag[2].get();
  const Pressure pressure = pressure_of(row, impulses);
  Planar slip = row.slip.get();
  if (!SOFT) {
    const Planar moved{travel.linear.x + row.curve_x.get(), travel.linear.y + row.curve_y.get(), travel.angular.z};
    slip += N == 1 ? moved : pressure.motion_here(moved);
  }
  const Planar friction = solve_friction<N, SOFT>(row, sides.lanes, pressure, planar, slip);
  sides.apply(f.node_velocity, twists, sides.lanes, impulse_of(normal, friction - row.friction.get()));
  row.friction.set(sides.lanes, friction);

  // A bounce is over, and must not be repeated by warm starting: count it among the unconstrained changes.
  bounced = bounced && sides.lanes;
  if (may_bounce && any(bounced)) {
    sides.apply(f.node_unconstrained, sides.read(f.node_unconstrained), bounced, total_impulse<N>(row));
    UNROLL for (int i = 0; i < N; ++i) row.impulse[i].set(bounced, 0.0f);
    row.friction.set(bounced, zero3()), row.slip.set(bounced, zero3());
  }
}

template <bool SOFT> DEVICE void solve_rows(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  const Sides sides(f, tile, row, rows);
  if (!any(sides.lanes)) return;
  has_patches(row, sides.lanes) ? solve_row<POINTS, SOFT>(f, tile, row, sides)
                                : solve_row<1, SOFT>(f, tile, row, sides);
}

STAGE void push_apart(const Fields& f, const Tile& tile, Batch rows) { solve_rows<true>(f, tile, rows); }
STAGE void relax(const Fields& f, const Tile& tile, Batch rows) { solve_rows<false>(f, tile, rows); }
