// Sequential impulses with soft constraints (Catto 2005, 2011). With h the substep, v a point's velocity along the
// normal, s its gap and p >= 0 its impulse, each pass requires
//
//   v + s / h >= 0                     while the point is apart: a speculative contact may only close its gap;
//   v + bias s + LEAK K p >= 0         in solve_with_bias, once it overlaps: a stiff, damped spring, less its preload;
//   v >= 0, or the rebound speed       in relax, which takes the bias back out of the velocities.
#pragma once
#include "solvers/soft_step/contacts/friction.cuh"
#include "solvers/soft_step/contacts/soft.cuh"

DEVICE bool has_bounce(const Fields& f, const Tile& tile) { return solver_counts(f, tile).bouncy; }

// The two sides of a batch of rows of one colour. With an immovable b, only a is read and written.
struct Sides {
  const Fields& f;
  const Row& row;
  Mask lanes;
  bool both, with_links;

  DEVICE Sides(const Fields& fields, const Tile& tile, const Row& row_, Batch rows)
      : f(fields),
        row(row_),
        lanes(rows.active && row.substeps.get() > tile.substep),
        both(any(rows.active && rows.index < first_fixed_row(f, tile))),
        with_links(has_robots(f, tile)) {}

  struct Twists {
    TwistLanes a, b;
  };

  template <class Nodes> DEVICE Twists read(Nodes nodes) const {
    return {gather(nodes, row.a.get().node), both ? gather(nodes, row.b.get().node) : TwistLanes{}};
  }

  // An immovable side's twist is scaled by `time`, which turns it from a velocity into travel.
  DEVICE TwistLanes relative(const Twists& twists, Real time) const {
    const TwistLanes a = row.a.get().at_contact(twists.a);
    if (both) return to_local(row.frame.get(), a - row.b.get().at_contact(twists.b));
    return to_local(row.frame.get(), a) - time * row.carried.get();
  }

  DEVICE void apply(const Twists& twists, Mask mask, const Impulse& local) const {
    const Impulse impulse = to_world(row.frame.get(), local);
    const auto push = [&](const Endpoint& side, const Column<LinkRef>& link_ref, const TwistLanes& twist,
                          const Impulse& own) {
      const Mask is_free = with_links ? apply_to_link(f, link_ref.get(), mask, wrench_from(own, side.arm)) : mask;
      if (any(is_free)) scatter(velocities(f), side.node, is_free, side.pushed(twist, own));
    };
    push(row.a.get(), row.link_ref_a, twists.a, impulse);
    if (both) push(row.b.get(), row.link_ref_b, twists.b, -impulse);
  }

  // Keeps an impulse that was applied from being repeated by warm starting.
  DEVICE void forget(Mask mask, const Impulse& local) const {
    const Impulse impulse = to_world(row.frame.get(), local);
    const Twists twists = read(f.node_unconstrained);
    scatter(f.node_unconstrained, row.a.get().node, mask, row.a.get().pushed(twists.a, impulse));
    if (both) scatter(f.node_unconstrained, row.b.get().node, mask, row.b.get().pushed(twists.b, -impulse));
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
  Impulse impulse = has_patches(row, sides.lanes) ? total_impulse<POINTS>(row) : total_impulse<1>(row);
  if (uses(f, Feature::ROLLING_FRICTION)) impulse.angular += row.resistance.get();
  sides.apply(sides.read(velocities(f)), sides.lanes, impulse);
}

// The solver slows a point before it arrives, so the speed that it would have hit with is worked out beforehand.
STAGE void record_approach_speeds(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  const Real restitution = row.restitution.get();
  if (!any(restitution > 0.0f)) return;
  Sides sides(f, tile, row, rows);
  const Mask fixed = rows.index >= first_fixed_row(f, tile);
  TwistLanes velocity{};
  UNROLL for (int both = 0; both < 2; ++both) {
    const Mask lanes = both ? !fixed : fixed;
    sides.both = both;
    if (any(lanes)) velocity = select(lanes, sides.relative(sides.read(velocities(f)), 1.0f), velocity);
  }
  const bool patches = has_patches(row, rows.active);
  UNROLL for (int i = 0; i < POINTS; ++i) {
    if (i && !patches) break;
    const Real speed = -(patches ? along_normal<POINTS>(row, i, velocity) : along_normal<1>(row, i, velocity));
    const Real squared = speed * speed + 2.0f * row.closing_acceleration.get() * row.gap[i].get();
    const Mask counts = magnitude(speed) > f.scene->bounce_threshold && row.gap[i].get() < INFINITE;
    // A point that is leaving may be turned back as fast. Holding it to less would make energy (Moreau's impact law).
    const Real arrival = select(speed > 0.0f, root(max_of(squared, Real(0.0f))), speed);
    row.rebound[i].set(select(counts, restitution * arrival, Real(0.0f)));
  }
}

// What the surfaces do in this substep, beyond the twists of the nodes.
DEVICE TwistLanes surface_motion_now(const Tile& tile, const Row& row) {
  return {row.surface_velocity.get() + Real(float(tile.substep) + 0.5f) * row.surface_change.get(),
          {0.0f, 0.0f, row.surface_spin.get()}};
}

// The block solver for the points of one contact. It finds impulses p >= 0 with r = r0 + K (p - p0) >= 0, and r = 0
// wherever p > 0. Here p0 are the impulses so far, and r0 is how much faster than required each point separates.
//
// If all points stay loaded, the pseudo-inverse solves this and favours none, so a box that lands flat does not start
// to turn. That step is cut short where an impulse reaches zero, and a Gauss-Seidel sweep does the rest.
template <int N> DEVICE void solve_normals(const Row& row, Real (&excess)[N], Real (&impulses)[N]) {
  Real step[N];
  if (N > 1) {
    Real share = select(row.count.get() > 1, 1.0f, 0.0f);
    UNROLL for (int i = 0; i < N; ++i) {
      step[i] = coupled(row.pseudo_inverse, i, excess);
      share = select(step[i] > impulses[i], min_of(share, impulses[i] / step[i]), share);
    }
    UNROLL for (int i = 0; i < N; ++i) step[i] = share * step[i], impulses[i] -= step[i];
    UNROLL for (int i = 0; i < N; ++i) excess[i] -= coupled(row.coupling, i, step);
  }
  UNROLL for (int i = 0; i < N; ++i) {
    UNROLL for (int j = 0; j < i; ++j) excess[i] += row.coupling[symmetric(i, j)].get() * step[j];
    const Real impulse = max_of(impulses[i] - row.point_mass[i].get() * excess[i], Real(0.0f));
    step[i] = impulse - impulses[i], impulses[i] = impulse;
  }
}

// Solves for the normal impulses and stores them. Returns the resultant of their change. A bounce has no later substep
// to correct it, and an overshoot would be energy, so `bouncing` lanes are solved several times over.
template <int N>
DEVICE Vec3 solve_normal_impulses(Row& row, Mask lanes, Mask bouncing, const Real (&excess)[N], Real (&impulses)[N]) {
  Real before[N], change[N], left[N];
  UNROLL for (int i = 0; i < N; ++i) before[i] = impulses[i],
                                     left[i] = select(row.point_mass[i].get() > 0.0f, excess[i], Real(0.0f));
  solve_normals(row, left, impulses);
  UNROLL for (int i = 0; i < N; ++i) change[i] = impulses[i] - before[i];
  bouncing = bouncing && row.count.get() > 1;
  const int rounds = N > 1 && any(bouncing) ? BOUNCE_ROUNDS : 0;
  ROLLED for (int round = 0; round < rounds; ++round) {
    Real better[N];
    UNROLL for (int i = 0; i < N; ++i) {
      better[i] = impulses[i];
      left[i] = select(row.point_mass[i].get() > 0.0f, excess[i] + coupled(row.coupling, i, change), Real(0.0f));
    }
    solve_normals(row, left, better);
    UNROLL for (int i = 0; i < N; ++i) impulses[i] = select(bouncing, better[i], impulses[i]),
                                       change[i] = impulses[i] - before[i];
  }
  UNROLL for (int i = 0; i < N; ++i) row.impulse[i].set(lanes, impulses[i]);
  return resultant(row, change);
}

// Solves for friction and stores it. Returns its change.
template <int N, bool SOFT> DEVICE Planar solve_friction_impulse(const Fields& f, Row& row, Mask lanes,
                                                                 const Pressure& pressure, Planar velocity,
                                                                 Planar slip) {
  const Planar before = row.friction.get();
  const Planar friction = project_friction<N, SOFT>(row, lanes, pressure, velocity, slip, f.scene->meter);
  row.friction.set(lanes, friction);
  return friction - before;
}

template <int N>
DEVICE void solve_row_with_bias(const Fields& f, const Tile& tile, Row& row, Batch rows, const Sides& sides) {
  const Sides::Twists twists = sides.read(velocities(f));
  TwistLanes velocity = sides.relative(twists, 1.0f) + surface_motion_now(tile, row);
  Real impulses[N], excess[N];
  load_impulses(row, impulses);

  const Planar friction = solve_friction_impulse<N, true>(f, row, sides.lanes, pressure_of(row, impulses),
                                                          planar_part(velocity), row.slip.get());
  velocity.linear.z += dot(friction, row.normal_to_planar[0].get());
  if (N > 1)
    velocity.angular.x += dot(friction, row.normal_to_planar[1].get()),
        velocity.angular.y += dot(friction, row.normal_to_planar[2].get());

  UNROLL for (int i = 0; i < N; ++i) {
    const Real gap = row.gap[i].get();
    const Real spring = max_of(row.bias.get() * gap, -row.max_depenetration_speed.get()) +
                        CONTACT_LEAK * (coupled(row.coupling, i, impulses) - row.preload.get());
    const Real closable = gap * row.rate.get();
    Real allowance = select(gap > 0.0f, closable, spring);
    if (has_bounce(f, tile)) {
      // A point that hits within the substep spends the rest of it on its way out.
      const Real arrival = max_of(closable, Real(0.0f)),
                 leaving = row.rebound[i].get() - row.restitution.get() * arrival;
      allowance = select(leaving > 0.0f, arrival - leaving, allowance);
      allowance = select(row.rebound[i].get() < 0.0f, max_of(allowance, -row.rebound[i].get()), allowance);
    }
    if (uses(f, Feature::COMPLIANCE)) {
      const Real soft = max_of(row.spring.get() * gap, select(gap > 0.0f, closable, Real(-INFINITE)));
      allowance = select(row.spring.get() > 0.0f, soft + row.compliance[i].get() * impulses[i], allowance);
    }
    excess[i] = along_normal<N>(row, i, velocity) + allowance;
    if (has_soft_laws(f)) {
      const SoftRow& soft = soft_row_at(f, rows);
      excess[i] =
          select(soft.kind.get() != int(SoftKind::NONE),
                 soft_excess(row, soft, i, along_normal<N>(row, i, velocity), impulses[i], allowance), excess[i]);
    }
  }
  sides.apply(twists, sides.lanes,
              impulse_of(solve_normal_impulses(row, sides.lanes, Mask{}, excess, impulses), friction));
}

template <int N> DEVICE void sum_impulses(Row& row, Mask lanes, const Real (&impulses)[N], Planar friction) {
  const auto add = [&](Column<Real>& sum, Real impulse) { sum.set(lanes, sum.get() + impulse); };
  UNROLL for (int i = 0; i < N; ++i) add(row.impulse_sum[i], impulses[i]);
  add(row.friction_sum[0], friction.x), add(row.friction_sum[1], friction.y);
}

template <int N> DEVICE void relax_row(const Fields& f, const Tile& tile, Row& row, Batch rows, const Sides& sides) {
  const Real rate = row.rate.get(), h = 1.0f / rate;
  const Sides::Twists twists = sides.read(velocities(f));
  const TwistLanes surface_change = surface_motion_now(tile, row),
                   velocity = sides.relative(twists, 1.0f) + surface_change;
  const TwistLanes travel = sides.relative(sides.read(travels(f)), h) + h * surface_change;
  const bool may_bounce = has_bounce(f, tile);
  Real impulses[N], excess[N];
  load_impulses(row, impulses);

  Mask bounced{};
  UNROLL for (int i = 0; i < N; ++i) {
    const Real gap = row.gap[i].get() + along_normal<N>(row, i, travel), speed = along_normal<N>(row, i, velocity);
    row.gap[i].set(sides.lanes, gap);
    excess[i] = speed + max_of(gap * rate, Real(0.0f));
    // Braking a point for the next substep is left to that substep, which must first see how fast it comes.
    excess[i] = select(gap > 0.0f && impulses[i] <= 0.0f, max_of(excess[i], Real(0.0f)), excess[i]);
    if (may_bounce) {
      excess[i] = select(row.rebound[i].get() < 0.0f, max_of(excess[i], speed - row.rebound[i].get()), excess[i]);
      const Mask hit = sides.lanes && impulses[i] > 0.0f && row.rebound[i].get() > 0.0f;
      const Real squared = square(row.rebound[i].get()) - 2.0f * row.closing_acceleration.get() * gap;
      excess[i] = select(hit, speed - root(max_of(squared, Real(0.0f))), excess[i]), bounced = bounced || hit;
    }
    if (uses(f, Feature::COMPLIANCE)) excess[i] = select(row.spring.get() > 0.0f, Real(0.0f), excess[i]);
  }
  if (has_soft_laws(f)) {
    UNROLL for (int i = 0; i < N; ++i) soft_row_at(f, rows).speed[i].set(sides.lanes,
                                                                         along_normal<N>(row, i, velocity));
  }
  const Vec3 normal = solve_normal_impulses(row, sides.lanes, bounced, excess, impulses);

  const Pressure pressure = pressure_of(row, impulses);
  const Planar moved = planar_part(travel);
  Planar planar = planar_part(velocity) + normal.x * row.normal_to_planar[0].get();
  if (N > 1) planar += normal.y * row.normal_to_planar[1].get() + normal.z * row.normal_to_planar[2].get();
  const Planar slip = row.slip.get() + (N == 1 ? moved : pressure.motion_here(moved));
  sides.apply(twists, sides.lanes,
              impulse_of(normal, solve_friction_impulse<N, false>(f, row, sides.lanes, pressure, planar, slip)));
  // After relaxing, a row's accumulated impulse is its total for the substep.
  if (uses(f, Feature::SENSING)) sum_impulses(row, sides.lanes, impulses, row.friction.get());

  if (any(bounced)) {
    sides.forget(bounced, total_impulse<N>(row));
    UNROLL for (int i = 0; i < N; ++i) row.impulse[i].set(bounced, 0.0f);
    row.friction.set(bounced, zero3()), row.slip.set(bounced, zero3());
  }
}

// The rows of a large world outgrow the cache, and hardware does not foresee the order that their words are read in.
// Fetching their nodes early as well gains nothing more.
DEVICE void prefetch_next(const Tile& tile, const Row& row, Mask lanes) {
  if (!tile.tree_leaves) return;
  const Row& next = (&row)[1];
  prefetch(&next, has_patches(row, lanes) ? static_cast<const void*>(&next.carried) : &next.coupling[1]);
}

STAGE void solve_with_bias(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  prefetch_next(tile, row, rows.active);
  const Sides sides(f, tile, row, rows);
  if (any(sides.lanes))
    has_patches(row, sides.lanes) ? solve_row_with_bias<POINTS>(f, tile, row, rows, sides)
                                  : solve_row_with_bias<1>(f, tile, row, rows, sides);
}

STAGE void relax(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  prefetch_next(tile, row, rows.active);
  const Sides sides(f, tile, row, rows);
  if (any(sides.lanes))
    has_patches(row, sides.lanes) ? relax_row<POINTS>(f, tile, row, rows, sides)
                                  : relax_row<1>(f, tile, row, rows, sides);
}

DEVICE bool has_rolling_friction(const Fields& f, const Tile&) { return uses(f, Feature::ROLLING_FRICTION); }

// Rolling and torsional friction: a torque against the relative spin, of at most a length times the normal force.
STAGE void solve_rolling_friction(const Fields& f, const Tile& tile, Batch rows) {
  Row& row = row_at(f, rows);
  const Sides sides(f, tile, row, rows);
  const Vec3 lengths = row.rolling_coefficients.get();
  const Mask lanes = sides.lanes && lengths.x + lengths.z > 0.0f;
  if (!any(lanes)) return;
  const Sides::Twists twists = sides.read(velocities(f));
  const Real normal = (has_patches(row, lanes) ? total_impulse<POINTS>(row) : total_impulse<1>(row)).linear.z;
  const Vec3 before = row.resistance.get(),
             wanted = before - row.spin_mass.get() * sides.relative(twists, 1.0f).angular;
  Vec3 after = limit_length(Vec3{wanted.x, wanted.y, 0.0f}, lengths.x * normal);
  after.z = clamp(wanted.z, -lengths.z * normal, lengths.z * normal);
  row.resistance.set(lanes, after);
  sides.apply(twists, lanes, {zero3(), after - before});
}
