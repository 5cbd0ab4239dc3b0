// Turns manifolds, materials and last step's contacts into the solver's rows.
#pragma once
#include "solver/row.cuh"

// Of two combine modes (average, min, multiply, max) the later wins.
DEVICE Real combine(Real a, Real b, Int mode_a, Int mode_b) {
  const Int mode = max_of(mode_a, mode_b);
  return select(mode > 1, select(mode == 2, a * b, max_of(a, b)), select(mode == 0, 0.5f * (a + b), min_of(a, b)));
}

// Four points press in only three independent ways: evenly, and tilted about x or y. Made conjugate under K, each
// such pattern d adds d d^T / (d^T K d) to the pseudo-inverse. Points on a line or in one spot have fewer patterns.
DEVICE void invert_coupling(Row& row, const Mask (&used)[POINTS]) {
  Real patterns[3][POINTS], responses[3][POINTS], masses[3], inverse[10] = {}, spread = 0.0f;
  UNROLL for (int i = 0; i < POINTS; ++i) {
    patterns[0][i] = select(used[i], 1.0f, 0.0f), patterns[1][i] = row.x[i].get(), patterns[2][i] = row.y[i].get();
    spread += square(patterns[1][i]) + square(patterns[2][i]);
  }
  const auto inner = [](const Real(&a)[POINTS], const Real(&b)[POINTS]) {
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3]);
  };
  UNROLL for (int p = 0; p < 3; ++p) {
    UNROLL for (int earlier = 0; earlier < p; ++earlier) {
      const Real share = inner(patterns[p], responses[earlier]) * masses[earlier];
      UNROLL for (int i = 0; i < POINTS; ++i) patterns[p][i] -= share * patterns[earlier][i];
    }
    UNROLL for (int i = 0; i < POINTS; ++i) responses[p][i] = coupled(row.coupling, i, patterns[p]);
    const Real mobility = inner(patterns[p], responses[p]), extent = inner(patterns[p], patterns[p]);
    const Mask independent =
        (p ? extent > FLAT_PATCH * spread : extent > 0.0f) && mobility > STIFF_PATTERN * extent * row.coupling[0].get();
    masses[p] = select(independent, 1.0f / mobility, Real(0.0f));
    UNROLL for (int j = 0; j < POINTS; ++j) {
      const Real scaled = masses[p] * patterns[p][j];
      UNROLL for (int i = 0; i <= j; ++i) inverse[symmetric(i, j)] += scaled * patterns[p][i];
    }
  }
  UNROLL for (int i = 0; i < 10; ++i) row.pseudo_inverse[i].set(inverse[i]);
}

template <int N> DEVICE void set_mobility(Row& row, const Mobility& w, const Mask (&used)[N]) {
  UNROLL for (int j = 0; j < N; ++j) {
    const Real x = row.x[j].get(), y = row.y[j].get();
    const auto response = [&](int k) { return N == 1 ? w(k, 2) : w(k, 2) + (y * w(k, 3) - x * w(k, 4)); };
    const TwistLanes twist{{0.0f, 0.0f, response(2)}, {response(3), response(4), 0.0f}};
    UNROLL for (int i = 0; i <= j; ++i) row.coupling[symmetric(i, j)].set(along_normal<N>(row, i, twist));
    row.point_mass[j].set(select(used[j], 1.0f / row.coupling[symmetric(j, j)].get(), Real(0.0f)));
  }
  if constexpr (N > 1) invert_coupling(row, used);
  UNROLL for (int k = 0; k < (N == 1 ? 1 : 3); ++k) row.drag[k].set({w(0, 2 + k), w(1, 2 + k), w(5, 2 + k)});
  row.planar_mobility.set({w(0, 0), w(1, 1), w(5, 5), w(0, 1), w(0, 5), w(1, 5)});
}

// Each point of the last step hands its force to the nearest point of this one, which needs no names for features.
template <int N> DEVICE void inherit(Row& row, const ContactLanes& last, Mask known, const Vec3 (&points)[N],
                                     const Mask (&used)[N], Real h) {
  Real impulses[N] = {};
  UNROLL for (int old = 0; old < POINTS; ++old) {
    Real nearest = INFINITE;
    Int heir = 0;
    UNROLL for (int i = 0; N > 1 && i < N; ++i) {
      const Real distance = length_squared(points[i] - last.points[old]);
      const Mask nearer = used[i] && distance < nearest;
      nearest = select(nearer, distance, nearest), heir = select(nearer, Int(i), heir);
    }
    UNROLL for (int i = 0; i < N; ++i) impulses[i] +=
        select(known && heir == i, h * last.normal_forces[old], Real(0.0f));
  }
  UNROLL for (int i = 0; i < N; ++i) row.impulse[i].set(impulses[i]);

  const Basis frame = row.frame.get();
  const Mask twists = known && row.count.get() > 1;
  const Vec3 friction = select(known, h * frame.to_local(last.friction), zero3());
  const Vec3 slip = select(known, frame.to_local(last.slip), zero3());
  const Real twist = select(twists, h * last.twist, Real(0.0f));
  row.friction.set({friction.x, friction.y, twist + pressure_of(row, impulses).moment_of(friction)});
  row.slip.set({slip.x, slip.y, select(twists, last.twist_slip, Real(0.0f))});
  // A load that appears where many substeps are already needed is believed at once, or they would be given up again.
  row.last_load.set(select(known, last.last_load, select(row.rate.get() > 2.0f * MIN_SUBSTEP_RATE, INFINITE, 0.0f)));
  row.last_rate.set(select(known, last.substep_rate, Real(0.0f)));
}

// A contact is a spring of angular frequency `stiffness`, which may be as high as the rate of substeps. It follows that
// rate slowly: a spring that is stiffened while it is compressed throws its load off.
DEVICE void stiffen(Row& row, const ContactLanes& last, Mask known, Real dt) {
  const Real rate = row.rate.get(), followed = last.stiffness + (rate - last.stiffness) * (dt / (dt + STIFFENING_TIME));
  const Real stiffness = select(known, min_of(followed, MOST_STIFFNESS * rate), rate);
  row.stiffness.set(stiffness);
  row.bias.set(CONTACT_LEAK * stiffness * stiffness / rate);
}

// Lever arms are fixed for a step, but bodies that turn together swing theirs round. Without this a load would creep
// off a turntable. The slower spin is taken as the common one, since a rolling contact's arm does not follow its body.
DEVICE Vec3 sideways_acceleration(const TwistLanes& a, const TwistLanes& b) {
  const Mask a_is_slower = length_squared(a.angular) < length_squared(b.angular);
  return cross(select(a_is_slower, a.angular, b.angular), b.linear - a.linear);
}

// Side b of a contact, which is a node or is moved from outside.
struct OtherSide {
  Endpoint endpoint;
  TwistLanes velocity;
  Vec3 acceleration;          // of a node, from external forces
  Vec3 carrier_acceleration;  // of a kinematic body, at the contact
};

DEVICE OtherSide other_side(const Fields& f, const Tile& tile, const PairLanes& pair, Int world, Vec3 point) {
  const Mask fixed = pair.node_b < 0;
  OtherSide b{{select(fixed, pair.node_a, pair.node_b), zero3(), {}}, {zero3(), zero3()}, zero3(), zero3()};
  if (any(!fixed)) {
    const NodeFrameLanes frame = gather(f.node_frame, b.endpoint.node);
    b.endpoint.arm = point - frame.center;
    b.endpoint.response = gather(f.node_response, b.endpoint.node);
    b.velocity = gather(f.node_velocity, b.endpoint.node);
    b.acceleration = select(fixed, zero3(), frame.acceleration);
  }
  if (any(fixed)) {
    const CarrierLanes carrier = gather(f.carrier, tile.placed_of(pair.shape_b));
    const Vec3 origin = select(pair.shape_b >= tile.first_shared_shape, gather(f.world, world).origin, zero3());
    b.endpoint.arm = select(fixed, point - (carrier.pivot - origin), b.endpoint.arm);
    b.velocity = select(fixed, TwistLanes{carrier.linear, carrier.angular}, b.velocity);
    b.carrier_acceleration =
        select(fixed, carrier.linear_acceleration + cross(carrier.angular_acceleration, b.endpoint.arm), zero3());
  }
  return b;
}

template <int N>
DEVICE void prepare_row(const Fields& f, const Tile& tile, Row& row, Int index, const ManifoldLanes& manifold) {
  const PairLanes pair = gather(f.pair, index);
  const Mask fixed = pair.node_b < 0;
  const Int world = gather(f.shape, pair.shape_a).world, substeps = gather(f.world_step, world).substeps;
  const Real dt = tile.launch.dt, h = dt / to_real(substeps);
  const Basis frame = basis_around(manifold.normal);
  const NodeFrameLanes node_a = gather(f.node_frame, pair.node_a);
  row.substeps.set(substeps), row.rate.set(1.0f / h), row.frame.set(frame);

  // The contact is in the middle of the points, at the level of the deepest.
  Vec3 points[N], sum = zero3(), deepest = zero3();
  Mask used[N];
  Real count = 0.0f, least_gap = INFINITE;
  UNROLL for (int i = 0; i < N; ++i) {
    used[i] = manifold.gaps[i] < INFINITE;
    points[i] = select(used[i], manifold.points[i] - node_a.center, zero3());
    sum += points[i], count += select(used[i], 1.0f, 0.0f);
    deepest = select(manifold.gaps[i] < least_gap, points[i], deepest), least_gap = min_of(least_gap, manifold.gaps[i]);
  }
  Vec3 arm = N == 1 ? sum : (1.0f / count) * sum;
  if (N > 1) arm += dot(deepest - arm, frame.z) * frame.z;
  UNROLL for (int i = 0; i < N; ++i) {
    const Vec3 offset = select(used[i], points[i] - arm, zero3());
    row.x[i].set(dot(offset, frame.x)), row.y[i].set(dot(offset, frame.y)), row.gap[i].set(manifold.gaps[i]);
    row.rebound[i].set(0.0f);
  }

  const Endpoint a{pair.node_a, arm, gather(f.node_response, pair.node_a)};
  const OtherSide b = other_side(f, tile, pair, world, node_a.center + (arm + manifold.across));
  Mobility w = a.mobility(frame);
  if (any(!fixed)) {
    const Mobility w_b = b.endpoint.mobility(frame);
    UNROLL for (int i = 0; i < 21; ++i) w.upper[i] = select(fixed, w.upper[i], w.upper[i] + w_b.upper[i]);
    row.b.set(b.endpoint);
  }
  row.a.set(a);
  set_mobility(row, w, used);

  const TwistLanes velocity_a = gather(f.node_velocity, pair.node_a), twist_b = b.endpoint.at_contact(b.velocity);
  const Vec3 drift = h * (sideways_acceleration(velocity_a, b.velocity) - b.carrier_acceleration);
  row.drift_x.set(dot(drift, frame.x)), row.drift_y.set(dot(drift, frame.y));
  if (any(fixed)) {
    // A kinematic body's velocity is its mean over the step. Friction sees it change gradually about that mean: what
    // it carries would slip a little at every jump.
    TwistLanes carried = to_local(frame, twist_b);
    carried.linear -=
        (0.5f * dt) * Vec3{dot(b.carrier_acceleration, frame.x), dot(b.carrier_acceleration, frame.y), 0.0f};
    row.carried.set(carried);
  }

  const Mask known = pair.previous >= 0;
  const ContactLanes last = gather(f.contact, select(known, pair.previous, tile.contact_of(index)));
  inherit(row, last, known, points, used, h);
  stiffen(row, last, known, dt);

  const SurfaceLanes surface_a = gather(f.surface, pair.shape_a), surface_b = gather(f.surface, pair.shape_b);
  const TwistLanes relative = to_local(frame, a.at_contact(velocity_a) - twist_b);
  const Real rim = square(row.x[0].get()) + square(row.y[0].get());
  const Real speed_squared = square(relative.linear.x) + square(relative.linear.y) + rim * square(relative.angular.z);
  const Mask sliding = (!known || last.slipping != 0) && speed_squared > square(SLIDING_SPEED * f.scene->meter);
  const auto friction = [&](const SurfaceLanes& s) {
    return select(sliding, s.dynamic_friction, max_of(s.static_friction, s.dynamic_friction));
  };
  row.friction_coefficient.set(
      combine(friction(surface_a), friction(surface_b), surface_a.friction_mode, surface_b.friction_mode));
  const Real restitution =
      combine(surface_a.restitution, surface_b.restitution, surface_a.restitution_mode, surface_b.restitution_mode);
  row.restitution.set(restitution);
  row.closing_acceleration.set(dot(b.acceleration - node_a.acceleration, frame.z));
  if (any(restitution > 0.0f)) atomic_or(&counts_of(f, tile).bouncy, 1);
}

STAGE void prepare_rows(const Fields& f, const Tile& tile, Batch rows) {
  const Int index = gather(f.row_pair, rows.index);
  const ManifoldLanes manifold = gather(f.manifold, index);
  Row& row = row_at(f, rows);
  row.count.set(manifold.count);
  has_patches(row, rows.active) ? prepare_row<POINTS>(f, tile, row, index, manifold)
                                : prepare_row<1>(f, tile, row, index, manifold);
}
