// Turns manifolds, materials and last step's contacts into the solver's rows.
#pragma once
#include "solvers/soft_step/robots/delassus.cuh"
#include "solvers/soft_step/robots/overlaps.cuh"
#include "solvers/soft_step/contacts/warm_start.cuh"
#include "solvers/soft_step/contacts/delassus.cuh"

// The spin that carries the contact itself round. A round shape rolls under its contact; of two alike, the slower.
DEVICE Vec3 spin_of_contact(const Fields& f, const PairLanes& pair, Vec3 spin_a, Vec3 spin_b) {
  const Mask round_a = is_round(gather(f.shape, pair.shape_a).kind),
             round_b = is_round(gather(f.shape, pair.shape_b).kind);
  const Mask slower = length_squared(spin_a) < length_squared(spin_b);
  return select((round_b && !round_a) || (slower && (round_b || !round_a)), spin_a, spin_b);
}

// Side b of a contact, which is a node or is moved from outside.
struct OtherSide {
  Endpoint endpoint;
  TwistLanes velocity;
  Vec3 acceleration;          // of a node, from external forces
  Vec3 carrier_acceleration;  // of a kinematic body, at the contact
  Real crowding;
};

DEVICE OtherSide other_side(const Fields& f, const Tile& tile, const PairLanes& pair, Int world, Vec3 point,
                            Real lead) {
  const Mask fixed = pair.node_b < 0;
  OtherSide b{{select(fixed, pair.node_a, pair.node_b), zero3(), {}}, {zero3(), zero3()}, zero3(), zero3(), 1.0f};
  if (any(!fixed)) {
    const NodeFrameLanes frame = gather(f.node_frame, b.endpoint.node);
    b.endpoint.response = gather(f.node_response, b.endpoint.node);
    b.velocity = gather(velocities(f), b.endpoint.node);
    b.endpoint.arm = point - (frame.center + lead * b.velocity.linear);
    b.crowding = frame.crowding;
    b.acceleration = select(fixed, zero3(), frame.acceleration);
  }
  if (any(fixed)) {
    const CarrierLanes carrier = about_its_axis(gather(f.carrier, tile.placed_of(pair.shape_b)), fixed, tile.launch.dt);
    b.endpoint.arm =
        select(fixed, point - (carrier.pivot + lead * carrier.linear - origin_of(f, tile, pair.shape_b, world)),
               b.endpoint.arm);
    b.velocity = select(fixed, TwistLanes{carrier.linear, carrier.angular}, b.velocity);
    b.carrier_acceleration =
        select(fixed, carrier.linear_acceleration + cross(carrier.angular_acceleration, b.endpoint.arm), zero3());
  }
  return b;
}

// Whether the contact goes round with its bodies: on a kinematic one that turns, or where two that touch turn together.
DEVICE Mask is_carried_round(const PairLanes& pair, Vec3 spin_a, Vec3 spin_b, Real lead, Real dt) {
  const Real turn_squared = square(dt) * length_squared(spin_b);
  const Mask together = lead > 0.0f &&
                        length_squared(spin_a - spin_b) < square(CIRCLING_ERROR) * length_squared(spin_b) &&
                        turn_squared > square(LEAST_CARRIED_TURN) && turn_squared < square(SMALL_TURN);
  return (pair.node_b < 0 && turn_squared > 0.0f) || together;
}

// The contact is in the middle of the points, at the level of the deepest. Returns its arm from a's centre of mass.
template <int N>
DEVICE Vec3 set_points(Row& row, const ManifoldLanes& manifold, Vec3 center, Vec3 (&points)[N], Mask (&used)[N]) {
  const Basis frame = row.frame.get();
  Vec3 sum = zero3(), deepest = zero3();
  Real count = 0.0f, least_gap = INFINITE;
  UNROLL for (int i = 0; i < N; ++i) {
    used[i] = manifold.gaps[i] < INFINITE;
    points[i] = select(used[i], manifold.points[i] - center, zero3());
    sum += points[i], count += select(used[i], 1.0f, 0.0f);
    deepest = select(manifold.gaps[i] < least_gap, points[i], deepest), least_gap = min_of(least_gap, manifold.gaps[i]);
  }
  Vec3 arm = N == 1 ? sum : (1.0f / count) * sum;
  if (N > 1) arm += dot(deepest - arm, frame.z) * frame.z;
  UNROLL for (int i = 0; i < N; ++i) {
    const Vec3 offset = select(used[i], points[i] - arm, zero3());
    row.x[i].set(dot(offset, frame.x)), row.y[i].set(dot(offset, frame.y));
    row.rebound[i].set(0.0f);
  }
  return arm;
}

struct SurfaceMotion {
  Planar belts;
  Real opening;  // the acceleration of the gap
};

// Sets how the surfaces move beyond the nodes' twists.
DEVICE SurfaceMotion set_surface_motion(const Fields& f, const Tile& tile, Row& row, const PairLanes& pair, Int world,
                                        Vec3 point, const TwistLanes& velocity_a, const OtherSide& b, Vec3 sliding,
                                        Real h, Real lead) {
  const Basis frame = row.frame.get();
  TwistLanes belts{zero3(), zero3()};
  if (const Mask belted = has(pair.flags, BodyFlag::BELT); any(belted)) {
    belts = to_local(frame,
                     surface_twist(f, tile, pair.shape_a, belted, point) -
                         surface_twist(f, tile, pair.shape_b, belted, point + origin_of(f, tile, pair.shape_b, world)));
  }
  // Lever arms and the normal are fixed for a step, but on a turning body they swing round. Without this a load would
  // creep off a turntable, and sink into a paddle.
  const Vec3 spin = frame.to_local(spin_of_contact(f, pair, velocity_a.angular, b.velocity.angular));
  Vec3 swing = cross(spin, frame.to_local(b.velocity.linear - velocity_a.linear));
  swing.z += spin.y * sliding.x - spin.x * sliding.y;
  // That is a straight line for what is a circle. Between free bodies it would make energy once the turn in a step is
  // not small. What is carried round gets the line that fits the next two terms of the circle best, and makes
  // up for the half substep by which its velocity lags.
  const Real dt = tile.launch.dt;
  const Mask carried = is_carried_round(pair, velocity_a.angular, b.velocity.angular, lead, dt);
  swing = select(carried, Real(1.0f), 1.0f / (1.0f + square(square(dt / SMALL_TURN) * length_squared(spin)))) * swing;
  Vec3 start = -lead * swing;
  const Real bend = swing.z;
  if (any(carried)) {
    const Vec3 turn = limit_length(dt * spin, Real(1.0f)), second = cross(turn, swing), third = cross(turn, second);
    start = select(carried, start - dt * ((1.0f / 12.0f) * second + (1.0f / 30.0f) * third), start);
    swing = select(carried, swing + ((0.5f + 0.5f * h / dt) * second + 0.15f * third), swing);
  }
  // A kinematic body's velocity is its mean over the step. The contact sees it change gradually about that mean, or
  // what it carries would slip a little at every jump. Along the normal that goes only for rounding a curve: a push
  // would be faster than the body at the end of its step.
  Vec3 carrier = frame.to_local(b.carrier_acceleration);
  const Real curving = dot(cross(b.velocity.angular, b.velocity.linear), frame.z);
  carrier.z = clamp(carrier.z, min_of(curving, Real(0.0f)), max_of(curving, Real(0.0f)));
  row.drift.set(h * (swing - carrier));
  row.glide.set(Vec3{belts.linear.x, belts.linear.y, 0.0f} + Real(0.5f * tile.launch.dt) * carrier + start);
  row.glide_spin.set(belts.angular.z);
  return {planar_part(belts), bend};
}

DEVICE void set_resistance(const Fields& f, Row& row, const PairLanes& pair, const Mobility& w, Vec3 inherited) {
  const SoftnessLanes a = gather(f.softness, pair.shape_a), b = gather(f.softness, pair.shape_b);
  const Int mode_a = gather(f.surface, pair.shape_a).friction_mode,
            mode_b = gather(f.surface, pair.shape_b).friction_mode;
  const Real rolling = combine(a.rolling_friction, b.rolling_friction, mode_a, mode_b);
  const Real rolling_mass = 1.0f / (max_of(w(3, 3), w(4, 4)) + magnitude(w(3, 4)) + LEAST_MOBILITY);
  row.resistance_lengths.set({rolling, rolling, combine(a.torsional_friction, b.torsional_friction, mode_a, mode_b)});
  row.spin_mass.set({rolling_mass, rolling_mass, 1.0f / (w(5, 5) + LEAST_MOBILITY)});
  row.resistance.set(row.frame.get().to_local(inherited));
}

// Of both sides together, in the contact's frame.
DEVICE Mobility mobility_of(const Fields& f, const Tile& tile, Row& row, Mask lanes, const PairLanes& pair,
                            const Endpoint& a, Real crowding_a, const OtherSide& b, Real (&doubt)[2]) {
  const Basis frame = row.frame.get();
  const Mask fixed = pair.node_b < 0;
  Mask link_a{}, link_b{};
  if (has_robots(f, tile)) {
    row.to_a.set(address_of(f, tile, pair.node_a, 0)), row.to_b.set(address_of(f, tile, pair.node_b, 1));
    link_a = row.to_a.get().axis >= 0, link_b = row.to_b.get().axis >= 0;
  }
  Mobility w{};
  if (any(!link_a)) w = select(link_a, w, a.mobility(frame));
  if (any(!fixed)) {
    const Mobility w_b = select(link_b, Mobility{}, b.endpoint.mobility(frame));
    UNROLL for (int i = 0; i < 21; ++i) w.upper[i] =
        select(fixed, w.upper[i], crowding_a * w.upper[i] + b.crowding * w_b.upper[i]);
  }
  if (!any(link_a || link_b)) return w;
  const Doubted links = mobility_of_links(f, tile, lanes, a, row.to_a.get(), b.endpoint, row.to_b.get());
  UNROLL for (int half = 0; half < 2; ++half) doubt[half] = links.margin(half) + IMMOBILE * links.scales[half];
  w += to_local(frame, links.w);
  UNROLL for (int k = 0; k < 6; ++k) w(k, k) += links.margin(k / 3);
  return w;
}

template <int N> DEVICE void prepare_row(const Fields& f, const Tile& tile, Row& row, Mask lanes, Int index,
                                         const ManifoldLanes& manifold) {
  const PairLanes pair = gather(f.pair, index);
  const Mask fixed = pair.node_b < 0, known = pair.previous >= 0;
  const Int world = pair.world, substeps = gather(f.world_step, world).substeps;
  const Mask redone = gather(f.world_is_redone, world) != 0;
  const Real dt = tile.launch.dt, h = dt / to_real(substeps), lead = manifold.lead;
  const Basis frame = basis_around(manifold.normal);
  const NodeFrameLanes node_a = gather(f.node_frame, pair.node_a);
  row.substeps.set(substeps), row.rate.set(1.0f / h), row.frame.set(frame);

  const TwistLanes velocity_a = gather(velocities(f), pair.node_a);
  const Vec3 center = node_a.center + lead * velocity_a.linear;
  Vec3 points[N];
  Mask used[N];
  const Endpoint a{pair.node_a, set_points(row, manifold, center, points, used), gather(f.node_response, pair.node_a)};
  OtherSide b =
      other_side(f, tile, pair, world, center + (a.arm + select(fixed && lead > 0.0f, zero3(), manifold.across)), lead);
  // For a pair that touches and is carried round, the way across is only how far a straight lead has left the curve.
  if (const Mask round = !fixed && is_carried_round(pair, velocity_a.angular, b.velocity.angular, lead, dt); any(round))
    b.endpoint.arm = select(round, b.endpoint.arm - manifold.across, b.endpoint.arm);
  Real even = 0.0f;
  if (N > 1 && any(pair.shares_face != 0)) {
    UNROLL for (int i = 0; i < N; ++i) even += square(row.x[i].get()) + square(row.y[i].get());
    even = select(pair.shares_face != 0, square(manifold.spread) * even / to_real(manifold.count), Real(0.0f));
  }
  if (N > 1) row.even_spread.set(even);
  const TwistLanes twist_b = to_local(frame, b.endpoint.at_contact(b.velocity));
  const TwistLanes relative = to_local(frame, a.at_contact(velocity_a)) - twist_b;
  if (any(fixed)) row.carried.set(twist_b);
  Real doubt[2] = {0.0f, 0.0f};
  const Mobility w = mobility_of(f, tile, row, lanes, pair, a, node_a.crowding, b, doubt);
  if (any(!fixed)) row.b.set(b.endpoint);
  row.a.set(a);

  const SurfaceLanes surface_a = gather(f.surface, pair.shape_a), surface_b = gather(f.surface, pair.shape_b);
  Real restitution = restitution_of(surface_a, surface_b);
  Spring spring;
  if (uses(f, Feature::COMPLIANCE)) {
    spring = spring_of(gather(f.softness, pair.shape_a), gather(f.softness, pair.shape_b), surface_a.restitution_mode,
                       surface_b.restitution_mode);
    restitution = select(spring.stiffness > 0.0f, Real(0.0f), restitution);
  }
  set_mobility(row, w, doubt, used, uses(f, Feature::COMPLIANCE) ? &spring : nullptr, h);
  row.max_depenetration_speed.set(min_of(surface_a.max_depenetration_speed, surface_b.max_depenetration_speed));
  row.restitution.set(restitution);
  row.closing_acceleration.set(dot(b.acceleration - node_a.acceleration, frame.z));
  if (any(restitution > 0.0f)) atomic_or(&solver_counts(f, tile).bouncy, 1);
  if (any(restitution > 0.0f && !fixed)) atomic_or(&solver_counts(f, tile).impacts, 1);

  const Int previous = select(known, pair.previous, tile.contact_of(index));
  const ContactHistoryLanes last = gather(f.contact_history, previous);
  inherit(row, gather(f.contact, previous), last, known, points, used, h);
  stiffen(row, last, known && !redone, gather(f.solver_pair, index).laden != 0 || redone, dt);
  if (uses(f, Feature::ROLLING_FRICTION)) set_resistance(f, row, pair, w, select(known, h * last.resistance, zero3()));

  const SurfaceMotion motion =
      set_surface_motion(f, tile, row, pair, world, center + a.arm, velocity_a, b, relative.linear, h, lead);
  const Planar slide = planar_part(relative) + motion.belts;
  const Real early = -0.5f * lead * motion.opening;
  // A point that is barely apart is held rigidly. It would stay there until rounding took it across, and only then sag.
  const Real size = min_of(surface_a.size, surface_b.size), touching = CONVEX_PRECISION * size;
  UNROLL for (int i = 0; i < N; ++i) {
    const Real gap = manifold.gaps[i] - lead * (along_normal<N>(row, i, relative) + early);
    row.gap[i].set(select(gap < touching, min_of(gap, Real(0.0f)), gap));
  }
  Real lowest = 0.0f;
  UNROLL for (int i = 0; i < N; ++i) lowest = min_of(lowest, row.gap[i].get());
  if (const Mask sunk = lanes && has(pair.flags, BodyFlag::LINK) && lowest < -ALLOWED_SAG * size; any(sunk))
    lowest = min_of(lowest + forgive_overlaps(f, tile, row, N, sunk, pair, size), Real(0.0f));
  lowest -= COLLAPSE * min_of(surface_a.size, surface_b.size);
  // Nothing gets through a plane, and a foot's points may be far smaller than it may sink.
  if (const Mask direct = is_direct(pair); any(direct))
    lowest = select(direct && gather(f.shape, pair.shape_b).kind == int(ShapeKind::PLANE),
                    min_of(lowest, Real(-DIRECT_SAG * f.scene->meter)), lowest);
  row.collapse.set(uses(f, Feature::COMPLIANCE) ? select(spring.stiffness > 0.0f, Real(-INFINITE), lowest) : lowest);
  const Real rim = square(row.x[0].get()) + square(row.y[0].get());
  const Mask sliding =
      square(slide.x) + square(slide.y) + rim * square(slide.z) > square(SLIDING_SPEED * f.scene->meter);
  row.friction_coefficient.set(friction_of(surface_a, surface_b, sliding && (!known || last.slipping != 0)));
}

STAGE void prepare_rows(const Fields& f, const Tile& tile, Batch rows) {
  const Int index = gather(f.row_pair, rows.index);
  const ManifoldLanes manifold = gather(f.manifold, index);
  Row& row = row_at(f, rows);
  row.count.set(manifold.count), row.spread.set(manifold.spread);
  if (uses(f, Feature::SENSING)) {
    UNROLL for (int i = 0; i < POINTS; ++i) row.impulse_sum[i].set(0.0f), row.friction_sum[i % 2].set(0.0f);
  }
  has_patches(row, rows.active) ? prepare_row<POINTS>(f, tile, row, rows.active, index, manifold)
                                : prepare_row<1>(f, tile, row, rows.active, index, manifold);
}
