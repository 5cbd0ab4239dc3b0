// Builds the constraint rows from manifolds, materials and the contact cache. The Jacobian of a direction e is
// (e, r x e) for side a, with the lever arm r, and likewise but negative for side b.
#pragma once
#include "solvers/soft_step/robots/delassus.cuh"
#include "articulation/overlaps.cuh"
#include "solvers/soft_step/contacts/row.cuh"
#include "solvers/soft_step/robots/scheduling.cuh"
#include "solvers/soft_step/contacts/warm_start.cuh"
#include "solvers/soft_step/contacts/delassus.cuh"
#include "solvers/soft_step/contacts/soft.cuh"

// The spin of the contact frame itself. A round shape rolls under its contact; of two alike, the slower one counts.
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
  Real mass_split;
};

DEVICE OtherSide other_side(const Fields& f, const Tile& tile, const PairLanes& pair, Int world, Vec3 point,
                            Real mid_step) {
  const Mask fixed = pair.node_b < 0;
  OtherSide b{{select(fixed, pair.node_a, pair.node_b), zero3(), {}}, {zero3(), zero3()}, zero3(), zero3(), 1.0f};
  if (any(!fixed)) {
    const NodeFrameLanes frame = gather(f.node_frame, b.endpoint.node);
    b.endpoint.response = gather(f.node_response, b.endpoint.node);
    b.velocity = gather(velocities(f), b.endpoint.node);
    b.endpoint.arm = point - (frame.center + mid_step * b.velocity.linear);
    b.mass_split = frame.mass_split;
    b.acceleration = select(fixed, zero3(), frame.acceleration);
  }
  if (any(fixed)) {
    const ShapeMotionLanes motion =
        with_pivot_on_axis(gather(f.shape_motion, tile.placed_of(pair.shape_b)), fixed, tile.launch.dt);
    b.endpoint.arm =
        select(fixed, point - (motion.pivot + mid_step * motion.linear - origin_of(f, tile, pair.shape_b, world)),
               b.endpoint.arm);
    b.velocity = select(fixed, TwistLanes{motion.linear, motion.angular}, b.velocity);
    b.carrier_acceleration =
        select(fixed, motion.linear_acceleration + cross(motion.angular_acceleration, b.endpoint.arm), zero3());
  }
  return b;
}

// Whether the contact goes round with its bodies: on a kinematic one that turns, or where two that touch turn together.
DEVICE Mask is_carried_round(const PairLanes& pair, Vec3 spin_a, Vec3 spin_b, Real mid_step, Real dt) {
  const Real turn_squared = square(dt) * length_squared(spin_b);
  const Mask together = mid_step > 0.0f &&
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
DEVICE SurfaceMotion set_surface_motion(const Fields& f, const Tile& tile, Row& row, const PairLanes& pair, Vec3 point,
                                        const TwistLanes& velocity_a, const OtherSide& b, Vec3 sliding, Real h,
                                        Real mid_step) {
  const Basis frame = row.frame.get();
  TwistLanes belts{zero3(), zero3()};
  if (const Mask belted = has(pair.flags, BodyFlag::BELT); any(belted))
    belts = belt_twist(f, tile, pair, belted, frame, point);
  // Lever arms and the normal are fixed for a step, but on a turning body they swing round. Without this a load would
  // creep off a turntable, and sink into a paddle.
  const Vec3 spin = frame.to_local(spin_of_contact(f, pair, velocity_a.angular, b.velocity.angular));
  Vec3 swing = cross(spin, frame.to_local(b.velocity.linear - velocity_a.linear));
  swing.z += spin.y * sliding.x - spin.x * sliding.y;
  // That term approximates a circle by a line, which between free bodies would add energy once the turn in a step is
  // not small. A carried body gets the line that best fits the circle's next two terms, shifted by its lag of half a
  // substep.
  const Real dt = tile.launch.dt;
  const Mask carried = is_carried_round(pair, velocity_a.angular, b.velocity.angular, mid_step, dt);
  swing = select(carried, Real(1.0f), 1.0f / (1.0f + square(square(dt / SMALL_TURN) * length_squared(spin)))) * swing;
  Vec3 start = -mid_step * swing;
  const Real bend = swing.z;
  if (any(carried)) {
    const Vec3 turn = limit_length(dt * spin, Real(1.0f)), second = cross(turn, swing), third = cross(turn, second);
    start = select(carried, start - dt * ((1.0f / 12.0f) * second + (1.0f / 30.0f) * third), start);
    swing = select(carried, swing + ((0.5f + 0.5f * h / dt) * second + 0.15f * third), swing);
  }
  // A kinematic body's velocity is its mean over the step. The contact sees it change linearly about that mean, or what
  // it carries would slip at every jump. Along the normal only the centripetal part counts, because anything more would
  // push a load faster than the body moves at the end of its step.
  Vec3 acceleration = frame.to_local(b.carrier_acceleration);
  const Real curving = dot(cross(b.velocity.angular, b.velocity.linear), frame.z);
  acceleration.z = clamp(acceleration.z, min_of(curving, Real(0.0f)), max_of(curving, Real(0.0f)));
  row.surface_change.set(h * (swing - acceleration));
  row.surface_velocity.set(Vec3{belts.linear.x, belts.linear.y, 0.0f} + Real(0.5f * tile.launch.dt) * acceleration +
                           start);
  row.surface_spin.set(belts.angular.z);
  return {planar_part(belts), bend};
}

DEVICE void set_rolling_friction(const Fields& f, Row& row, const PairLanes& pair, const MixedLawLanes& law,
                                 const Delassus& w, Vec3 inherited) {
  const Real rolling_mass = 1.0f / (max_of(w(3, 3), w(4, 4)) + magnitude(w(3, 4)) + LEAST_INVERSE_MASS);
  row.rolling_coefficients.set(rolling_friction_of(f, pair, law));
  row.spin_mass.set({rolling_mass, rolling_mass, 1.0f / (w(5, 5) + LEAST_INVERSE_MASS)});
  row.resistance.set(row.frame.get().to_local(inherited));
}

// Of both sides together, in the contact's frame.
DEVICE Delassus delassus_of(const Fields& f, const Tile& tile, Row& row, Mask lanes, const PairLanes& pair,
                            const Endpoint& a, Real mass_split_a, const OtherSide& b, Real (&regularization)[2]) {
  const Basis frame = row.frame.get();
  const Mask fixed = pair.node_b < 0;
  Mask link_a{}, link_b{};
  if (has_robots(f, tile)) {
    row.link_ref_a.set(link_ref_of(f, tile, pair.node_a, 0)), row.link_ref_b.set(link_ref_of(f, tile, pair.node_b, 1));
    link_a = row.link_ref_a.get().axis >= 0, link_b = row.link_ref_b.get().axis >= 0;
  }
  Delassus w{};
  if (any(!link_a)) w = select(link_a, w, a.delassus(frame));
  if (any(!fixed)) {
    const Delassus w_b = select(link_b, Delassus{}, b.endpoint.delassus(frame));
    UNROLL for (int i = 0; i < 21; ++i) w.upper[i] =
        select(fixed, w.upper[i], mass_split_a * w.upper[i] + b.mass_split * w_b.upper[i]);
  }
  if (!any(link_a || link_b)) return w;
  const RegularizedDelassus links =
      delassus_of_links(f, tile, lanes, a, row.link_ref_a.get(), b.endpoint, row.link_ref_b.get());
  UNROLL for (int half = 0; half < 2; ++half) regularization[half] =
      links.margin(half) + LOCKED_DIRECTION * links.scales[half];
  w += to_local(frame, links.w);
  UNROLL for (int k = 0; k < 6; ++k) w(k, k) += links.margin(k / 3);
  return w;
}

// Adds what the joints cannot undo to a row's gaps, and returns it.
SLOW_PATH Real discount_row(const Fields& f, const Tile& tile, Row& row, int points, Mask lanes, const PairLanes& pair,
                            Real size) {
  Patches patches{row.frame.get(), row.a.get().arm, row.b.get().arm, {}, {}, {}, size};
  for (int k = 0; k < POINTS; ++k) patches.gaps[k] = INFINITE;
  for (int k = 0; k < points; ++k)
    patches.x[k] = row.x[k].get(), patches.y[k] = row.y[k].get(), patches.gaps[k] = row.gap[k].get();
  const Real forgiven = discount_overlaps(f, tile, patches, lanes, pair, [&](const Link& link) {
    return are_lanes_sorted(f, tile) ? f.sorted_slot[link.lane_slot] : link.lane_slot;
  });
  for (int k = 0; k < points; ++k) row.gap[k].set(forgiven > 0.0f, row.gap[k].get() + forgiven);
  return forgiven;
}

template <int N> DEVICE void prepare_row(const Fields& f, const Tile& tile, Row& row, Batch rows, Int index,
                                         const ManifoldLanes& manifold) {
  const Mask lanes = rows.active;
  const PairLanes pair = gather(f.pair, index);
  const Mask fixed = pair.node_b < 0, known = pair.previous >= 0;
  const Int world = pair.world, substeps = gather(f.world_step, world).substeps;
  const Mask redone = gather(f.world_is_redone, world) != 0;
  const Real dt = tile.launch.dt, h = dt / to_real(substeps), mid_step = manifold.mid_step;
  const Basis frame = basis_around(manifold.normal);
  const NodeFrameLanes node_a = gather(f.node_frame, pair.node_a);
  row.substeps.set(substeps), row.rate.set(1.0f / h), row.frame.set(frame);

  const TwistLanes velocity_a = gather(velocities(f), pair.node_a);
  const Vec3 center = node_a.center + mid_step * velocity_a.linear;
  Vec3 points[N];
  Mask used[N];
  const Endpoint a{pair.node_a, set_points(row, manifold, center, points, used), gather(f.node_response, pair.node_a)};
  OtherSide b = other_side(f, tile, pair, world,
                           center + (a.arm + select(fixed && mid_step > 0.0f, zero3(), manifold.across)), mid_step);
  // For a carried pair, `across` is only the distance between the straight mid-step and the true arc.
  if (const Mask round = !fixed && is_carried_round(pair, velocity_a.angular, b.velocity.angular, mid_step, dt);
      any(round))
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
  Real regularization[2] = {0.0f, 0.0f};
  const Delassus w = delassus_of(f, tile, row, lanes, pair, a, node_a.mass_split, b, regularization);
  if (any(!fixed)) row.b.set(b.endpoint);
  row.a.set(a);

  const SurfaceLanes surface_a = gather(f.surface, pair.shape_a), surface_b = gather(f.surface, pair.shape_b);
  Real restitution = restitution_of(surface_a, surface_b);
  MixedLawLanes law;
  if (uses(f, Feature::CONTACT_LAWS)) law = mixed_laws(f, lanes, pair.shape_a, pair.shape_b);
  Mask compliant{};
  set_delassus(row, w, regularization, used, [&] {
    if (!uses(f, Feature::COMPLIANCE)) return;
    const Spring spring = spring_of(gather(f.softness, pair.shape_a), gather(f.softness, pair.shape_b),
                                    surface_a.restitution_mode, surface_b.restitution_mode);
    add_compliance(row, spring, used, h);
    compliant = spring.stiffness > 0.0f;
    restitution = select(compliant, Real(0.0f), restitution);
    if (!uses(f, Feature::CONTACT_LAWS)) return;
    const Real last = gather(f.contact_history, select(known, pair.previous, tile.contact_of(index))).stiffness;
    const Real bias = CONTACT_LEAK * h * square(followed_stiffness(last, known && !redone, 1.0f / h, dt));
    const Int kind = add_softness(f, tile, row, soft_row_at(f, rows), pair, law, manifold, used, relative, bias, h);
    compliant = compliant || kind == int(SoftKind::ALONE);
    restitution = select(kind == int(SoftKind::ALONE), Real(0.0f), restitution);
  });
  row.max_depenetration_speed.set(min_of(surface_a.max_depenetration_speed, surface_b.max_depenetration_speed));
  row.restitution.set(restitution);
  row.closing_acceleration.set(dot(b.acceleration - node_a.acceleration, frame.z));
  if (any(restitution > 0.0f)) atomic_or(&solver_counts(f, tile).bouncy, 1);
  if (any(restitution > 0.0f && !fixed)) atomic_or(&solver_counts(f, tile).impacts, 1);

  const Int previous = select(known, pair.previous, tile.contact_of(index));
  const ContactHistoryLanes last = gather(f.contact_history, previous);
  inherit_impulses(row, gather(f.contact, previous), last, known, points, used, h);
  set_stiffness(row, last, known && !redone, gather(f.solver_pair, index).expects_load != 0 || redone, dt);
  if (uses(f, Feature::ROLLING_FRICTION))
    set_rolling_friction(f, row, pair, law, w, select(known, h * last.resistance, zero3()));

  const SurfaceMotion motion =
      set_surface_motion(f, tile, row, pair, center + a.arm, velocity_a, b, relative.linear, h, mid_step);
  const Planar slide = planar_part(relative) + motion.belts;
  const Real early = -0.5f * mid_step * motion.opening;
  // A point that is barely apart is held rigidly. It would stay there until rounding took it across, and only then sag.
  const Real size = min_of(surface_a.size, surface_b.size), touching = CONVEX_PRECISION * size;
  UNROLL for (int i = 0; i < N; ++i) {
    const Real gap = manifold.gaps[i] - mid_step * (along_normal<N>(row, i, relative) + early);
    row.gap[i].set(select(gap < touching, min_of(gap, Real(0.0f)), gap));
  }
  Real lowest = 0.0f;
  UNROLL for (int i = 0; i < N; ++i) lowest = min_of(lowest, row.gap[i].get());
  if (const Mask sunk = lanes && has(pair.flags, BodyFlag::LINK) && lowest < -LEAST_OVERLAP * size; any(sunk))
    lowest = min_of(lowest + discount_row(f, tile, row, N, sunk, pair, size), Real(0.0f));
  lowest -= select(pair.kind == int(PairKind::FIELD), FIELD_COLLAPSE, COLLAPSE) * size;
  // Nothing gets through a plane, and a foot's points may be far smaller than it may sink.
  if (const Mask direct = is_direct(pair); any(direct))
    lowest = select(direct && gather(f.shape, pair.shape_b).kind == int(ShapeKind::PLANE),
                    min_of(lowest, Real(-DIRECT_SAG * f.scene->meter)), lowest);
  row.collapse.set(select(compliant, Real(-INFINITE), lowest));
  const Real rim = square(row.x[0].get()) + square(row.y[0].get());
  const Mask sliding =
      square(slide.x) + square(slide.y) + rim * square(slide.z) > square(SLIDING_SPEED * f.scene->meter);
  const Mask slips = sliding && (!known || last.slipping != 0);
  row.friction_coefficient.set(uses(f, Feature::CONTACT_LAWS) ? select(slips, law.dynamic_friction, law.static_friction)
                                                              : friction_of(surface_a, surface_b, slips));
}

STAGE void prepare_rows(const Fields& f, const Tile& tile, Batch rows) {
  const Int index = gather(f.row_pair, rows.index);
  const ManifoldLanes manifold = gather(f.manifold, index);
  Row& row = row_at(f, rows);
  row.count.set(manifold.count), row.spread.set(manifold.spread);
  if (uses(f, Feature::SENSING)) {
    UNROLL for (int i = 0; i < POINTS; ++i) row.impulse_sum[i].set(0.0f), row.friction_sum[i % 2].set(0.0f);
  }
  has_patches(row, rows.active) ? prepare_row<POINTS>(f, tile, row, rows, index, manifold)
                                : prepare_row<1>(f, tile, row, rows, index, manifold);
}
