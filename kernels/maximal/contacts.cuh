// Contacts. A contact keeps its normal and its lever arms for a step, and its gaps follow the bodies' twists. Its frame
// has the normal for z, and its points lie at (x, y) in that frame. Twists and wrenches are a's less b's, at its
// origin.
//
// Each node has a list of its contacts, in an order that no timing can change.
#pragma once
#include "articulation/overlaps.cuh"
#include "collision/contact_cache.cuh"
#include "collision/broad/place_shapes.cuh"
#include "collision/contact_laws.cuh"
#include "maximal/nodes.cuh"

// With the speed v along the normal and the impulse p >= 0, a point asks for v + compliance p >= target.
struct ContactPoint {
  Column<Real> x, y, gap;  // the gap of an empty point is INFINITE
  Column<Real> target, compliance;
  Column<Real> spring, inertia, yielding;  // of a soft contact: see `soften`
  Column<Real> speed;                      // before the substep
  Column<Real> impulse, impulse_sum;
};

struct ContactRow {
  Column<Int> node_a, node_b, count;
  Column<Basis> frame;
  Column<Vec3> arm_a, arm_b;
  Column<Spatial> carried;            // the twist of belts and of an immovable side
  Column<Vec3> carried_change;        // from one substep to the next
  Column<Real> closing_acceleration;  // from gravity and the written forces; only if it may bounce
  Column<Real> friction, restitution, most_recovery, size, spread;
  Column<Vec3> rolling;                // the coefficients of friction about the three axes
  Column<Spatial> wrench, wrench_sum;  // the impulse of the substep, and of the step
  ContactPoint points[POINTS];

  DEVICE Spatial twist(const Twist* twists, const Tile& tile) const {
    Spatial own = twist_at(gather(twists, node_a.get()), arm_a.get());
    if (any(node_b.get() >= 0)) own = own - twist_at(twist_of(twists, tile, node_b.get()), arm_b.get());
    return to_local(frame.get(), own) + carried.get();
  }
  DEVICE Vec3 velocity(int i, const Spatial& twist) const {
    return twist_at(twist, {points[i].x.get(), points[i].y.get(), 0.0f}).linear;
  }
  DEVICE Mask uses(int i) const { return points[i].gap.get() < INFINITE; }
  // How many points any of the lanes has.
  DEVICE int extent() const { return any(count.get() > 2) ? POINTS : any(count.get() > 1) ? 2 : 1; }
};

namespace over {
DEVICE Range contacts(const Fields& f, const Tile& tile) {
  return {tile.first_pair, tile.first_pair + solver_counts(f, tile).contacts};
}
}  // namespace over

STAGE void count_contact(const Fields& f, const Tile& tile, int item) {
  const int index = f.pair_list[item];
  if (!f.manifold[index].count) return;
  const Pair& pair = f.pair[index];
  f.contact_pair[tile.first_pair + contended_add(&solver_counts(f, tile).contacts, 1)] = index;
  contended_add(&f.node_contacts[pair.node_a].first, 1);
  if (pair.node_b >= 0) contended_add(&f.node_contacts[pair.node_b].first, 1);
}

// Until here, `first` has counted.
STAGE void reserve_contact_list(const Fields& f, const Tile& tile, int node) {
  int& first = f.node_contacts[node].first;
  first = 2 * tile.first_pair + contended_add(&solver_counts(f, tile).listed, first);
}

STAGE void list_contact(const Fields& f, const Tile&, int contact) {
  const Pair& pair = f.pair[f.contact_pair[contact]];
  for (int side = 0; side < 1 + (pair.node_b >= 0); ++side) {
    Span& list = f.node_contacts[side ? pair.node_b : pair.node_a];
    f.node_contact[list.first + contended_add(&list.count, 1)] = 2 * contact + side;
  }
}

// By their shapes, with Shell's sort.
DEVICE void sort_contacts(const Fields& f, int* list, int count) {
  const auto precedes = [&](int one, int other) {
    const Pair &a = f.pair[f.contact_pair[one / 2]], &b = f.pair[f.contact_pair[other / 2]];
    return a.shape_a != b.shape_a   ? a.shape_a < b.shape_a
           : a.shape_b != b.shape_b ? a.shape_b < b.shape_b
                                    : a.part < b.part;
  };
  for (int stride = count; stride > 1;) {
    stride = stride / 3 + 1;
    for (int i = stride; i < count; ++i) {
      const int entry = list[i];
      int at = i;
      for (; at >= stride && precedes(entry, list[at - stride]); at -= stride) list[at] = list[at - stride];
      list[at] = entry;
    }
  }
}

STAGE void sort_contact_list(const Fields& f, const Tile&, Batch nodes) {
  const SpanLanes lists = gather(f.node_contacts, nodes.index);
  int alone[LANES] = {};
  for_each_lane(nodes.active, [&](int i) {
    int* list = f.node_contact + lane(lists.first, i);
    sort_contacts(f, list, lane(lists.count, i));
    alone[i] = 1;
    for (int at = 0; at < lane(lists.count, i); ++at) alone[i] &= f.pair[f.contact_pair[list[at] / 2]].node_b < 0;
  });
  Motion& motion = motion_at(f, nodes);
  motion.flies.set(select(has(motion.flags.get(), BodyFlag::LINK | BodyFlag::JOINTED | BodyFlag::COUPLED), Int(0),
                          load_lanes(alone)));
}

// Leaves an impulse, given in the contact's frame, for its two nodes to collect.
DEVICE void send_impulse(const Fields& f, const ContactRow& row, Batch contacts, const Spatial& impulse) {
  const Spatial wrench = to_world(row.frame.get(), impulse);
  scatter(f.contact_push, contacts.index * 2, contacts.active, wrench_from(wrench, row.arm_a.get()));
  if (const Mask moves = contacts.active && row.node_b.get() >= 0; any(moves))
    scatter(f.contact_push, contacts.index * 2 + 1, moves, wrench_from(-wrench, row.arm_b.get()));
}

DEVICE Spatial collect_impulses(const Fields& f, const Tile& tile, Int nodes, Mask lanes) {
  const SpanLanes lists = gather(f.node_contacts, nodes);
  Spatial sum = zero6();
  for (int i = 0; any(lanes = lanes && lists.count > i); ++i) {
    const Int entry = gather(f.node_contact, select(lanes, lists.first + i, Int(2 * tile.first_pair)));
    sum = select(lanes, sum + gather(f.contact_push, entry), sum);
  }
  return sum;
}

// A damper and a spring, which is only as implicit as it must be, or MuJoCo's constraint a + b v + d k gap + R f = 0.
// Both have the form
//
//   v + spring gap - inertia v0 + yielding p = 0.
SLOW_PATH void soften(const Fields& f, const Tile& tile, ContactRow& row, const PairLanes& pair,
                      const MixedLawLanes& law) {
  const Real h = solver_counts(f, tile).h;
  const Spring spring =
      spring_of(gather(f.softness, pair.shape_a), gather(f.softness, pair.shape_b),
                gather(f.surface, pair.shape_a).restitution_mode, gather(f.surface, pair.shape_b).restitution_mode);
  const Mask sprung = spring.stiffness > 0.0f, lawful = law.stiffness > 0.0f;
  const Endpoint a = endpoint_of(f, tile, pair.node_a, row.arm_a.get()),
                 b = endpoint_of(f, tile, pair.node_b, row.arm_b.get());
  const Real given = uses(f, Feature::CONTACT_LAWS) ? inverse_weight(f, tile, pair.shape_a, pair.node_a) +
                                                          inverse_weight(f, tile, pair.shape_b, pair.node_b)
                                                    : Real(0.0f);
  const Basis frame = row.frame.get();
  ROLLED for (int i = 0; i < POINTS; ++i) {
    ContactPoint& point = row.points[i];
    const Spatial push = wrench_from({frame.z, zero3()}, point.x.get() * frame.x + point.y.get() * frame.y);
    const Real own =
        dot(push, a.at_contact(a.pushed(zero6(), push))) + dot(push, b.at_contact(b.pushed(zero6(), push)));
    const Real stiffness_share =
        square(h) * spring.stiffness * to_real(row.count.get()) * select(spring.per_mass, Real(1.0f), own);
    const Real damping = spring.damping + clamp(stiffness_share, LEAST_IMPLICITNESS, 1.0f) * h * spring.stiffness;
    point.spring.set(sprung, spring.stiffness / damping);
    point.yielding.set(sprung, select(spring.per_mass, own, Real(1.0f)) / (h * damping));
    if (!any(lawful)) continue;
    const Real d = impedance_at(law, -point.gap.get()), stiffness = h * d * law.stiffness;
    const Real scale = 1.0f / (1.0f + h * (law.damping + stiffness));
    point.spring.set(lawful, scale * stiffness), point.inertia.set(lawful, scale);
    point.yielding.set(lawful, scale * yielding_at(law, d) * select(given > 0.0f, given, own));
  }
  row.restitution.set(sprung || lawful, 0.0f);
}

DEVICE Real falling_along(const Fields& f, const Tile& tile, Int node, Vec3 normal) {
  const Int body = tile.body_of(max_of(node, Int(tile.first_node)));
  const BodyLanes own = gather(f.body, body);
  const Vec3 acceleration =
      external_load(f, tile, body, own.mass, gather(f.body_flags, body), gather(f.world, own.world), zero3())
          .acceleration;
  return select(node < 0, Real(0.0f), dot(acceleration, normal));
}

// Arms are fixed for a step, and a kinematic body has only its mean twist. A load would slip on it at every jump of
// that, and creep off a turntable. So the contact sees its surface's velocity change evenly, from the middle of each
// substep on.
DEVICE void follow_carrier(const Fields& f, const Tile& tile, ContactRow& row, Mask lanes, const PairLanes& pair,
                           const ShapeMotionLanes& a, const ShapeMotionLanes& b, Real mid_step) {
  const Basis frame = row.frame.get();
  const Vec3 spin = select(is_round(gather(f.shape, pair.shape_b).kind), zero3(), frame.to_local(b.angular));
  const Vec3 sliding = row.twist(f.node_last_twist, tile).linear;
  const Vec3 swing =
      cross(spin, frame.to_local(b.linear - a.linear)) + Vec3{0.0f, 0.0f, spin.y * sliding.x - spin.x * sliding.y};
  const Vec3 speeding = frame.to_local(b.linear_acceleration + cross(b.angular_acceleration, row.arm_b.get()));
  const Vec3 along{speeding.x, speeding.y, 0.0f};
  const Real h = solver_counts(f, tile).h;
  row.carried_change.set(lanes, h * (swing - along));
  row.carried.set(lanes, row.carried.get() +
                             Spatial{(0.5f * h - mid_step) * swing + (0.5f * (tile.launch.dt - h)) * along, zero3()});
}

// Adds what the joints cannot undo to a row's gaps.
SLOW_PATH void discount_row(const Fields& f, const Tile& tile, ContactRow& row, Mask lanes, const PairLanes& pair) {
  Patches patches{row.frame.get(), row.arm_a.get(), row.arm_b.get(), {}, {}, {}, row.size.get()};
  for (int k = 0; k < POINTS; ++k)
    patches.x[k] = row.points[k].x.get(), patches.y[k] = row.points[k].y.get(),
    patches.gaps[k] = row.points[k].gap.get();
  const Real forgiven =
      discount_overlaps(f, tile, patches, lanes, pair, [](const Link& link) { return link.lane_slot; });
  for (ContactPoint& point : row.points) point.gap.set(forgiven > 0.0f, point.gap.get() + forgiven);
}

// What a contact has of the step before.
struct Inheritance {
  Mask known;
  ContactLanes contact;
  ContactHistoryLanes history;
};

DEVICE Inheritance prepare_contact(const Fields& f, const Tile& tile, Batch contacts, ContactRow& row) {
  const Int index = gather(f.contact_pair, contacts.index);
  const PairLanes pair = gather(f.pair, index);
  const ManifoldLanes manifold = gather(f.manifold, index);
  const Basis frame = basis_around(manifold.normal);
  const Real mid_step = manifold.mid_step;
  const Mask fixed = pair.node_b < 0;
  row.node_a.set(pair.node_a), row.node_b.set(pair.node_b), row.count.set(manifold.count),
      row.spread.set(manifold.spread), row.frame.set(frame);

  // The origin is in the middle of the points, at the level of the deepest.
  const ShapeMotionLanes a = gather(f.shape_motion, tile.placed_of(pair.shape_a));
  const ShapeMotionLanes b =
      with_pivot_on_axis(gather(f.shape_motion, tile.placed_of(pair.shape_b)), fixed, tile.launch.dt);
  const Vec3 center = a.pivot + mid_step * a.linear;
  Vec3 sum = zero3(), deepest = zero3();
  Real count = 0.0f, least_gap = INFINITE;
  UNROLL for (int i = 0; i < POINTS; ++i) {
    const Mask used = manifold.gaps[i] < INFINITE;
    sum += select(used, manifold.points[i] - center, zero3()), count += select(used, 1.0f, 0.0f);
    deepest = select(manifold.gaps[i] < least_gap, manifold.points[i] - center, deepest),
    least_gap = min_of(least_gap, manifold.gaps[i]);
  }
  const Vec3 mean = (1.0f / count) * sum, arm = mean + dot(deepest - mean, frame.z) * frame.z;
  const Vec3 on_b = center + (arm + select(fixed && mid_step > 0.0f, zero3(), manifold.across));
  row.arm_a.set(arm),
      row.arm_b.set(on_b - (b.pivot + mid_step * b.linear - origin_of(f, tile, pair.shape_b, pair.world)));

  row.carried.set(select(fixed, -to_local(frame, twist_at({b.linear, b.angular}, row.arm_b.get())), zero6()));
  if (const Mask belted = has(pair.flags, BodyFlag::BELT); any(belted)) {
    const Spatial belts = belt_twist(f, tile, pair, belted, frame, center + arm);
    row.carried.set(belted,
                    row.carried.get() + Spatial{{belts.linear.x, belts.linear.y, 0.0f}, {0.0f, 0.0f, belts.angular.z}});
  }
  const Spatial twist = row.twist(f.node_last_twist, tile);
  Real rim = 0.0f;
  UNROLL for (int i = 0; i < POINTS; ++i) {
    ContactPoint& point = row.points[i];
    const Mask used = manifold.gaps[i] < INFINITE;
    const Vec3 offset = select(used, frame.to_local((manifold.points[i] - center) - arm), zero3());
    point.x.set(offset.x), point.y.set(offset.y), rim = max_of(rim, square(offset.x) + square(offset.y));
    point.gap.set(select(used, manifold.gaps[i] - mid_step * row.velocity(i, twist).z, Real(INFINITE)));
    point.spring.set(0.0f), point.inertia.set(0.0f), point.yielding.set(0.0f), point.impulse.set(0.0f),
        point.impulse_sum.set(0.0f);
  }
  row.wrench_sum.set(zero6()), row.carried_change.set(zero3());
  if (const Mask moves = fixed && length_squared(b.angular) + length_squared(b.linear_acceleration) > 0.0f; any(moves))
    follow_carrier(f, tile, row, moves, pair, a, b, mid_step);

  const Mask known = pair.previous >= 0;
  const Int previous = select(known, pair.previous, tile.contact_of(index));
  const Inheritance last{known, gather(f.contact, previous), gather(f.contact_history, previous)};
  const SurfaceLanes surface_a = gather(f.surface, pair.shape_a), surface_b = gather(f.surface, pair.shape_b);
  const Real sliding = square(twist.linear.x) + square(twist.linear.y) + rim * square(twist.angular.z);
  const Mask slips = sliding > square(SLIDING_SPEED * f.scene->meter) && (!known || last.history.slipping != 0);
  const bool has_laws = uses(f, Feature::CONTACT_LAWS);
  const MixedLawLanes law = has_laws ? mixed_laws(f, contacts.active, pair.shape_a, pair.shape_b) : MixedLawLanes{};
  row.friction.set(has_laws ? select(slips, law.dynamic_friction, law.static_friction)
                            : friction_of(surface_a, surface_b, slips));
  row.rolling.set(uses(f, Feature::ROLLING_FRICTION) ? rolling_friction_of(f, pair, law) : zero3());
  row.restitution.set(restitution_of(surface_a, surface_b)), row.size.set(min_of(surface_a.size, surface_b.size));
  row.most_recovery.set(min_of(surface_a.max_depenetration_speed, surface_b.max_depenetration_speed));
  if (const Mask sunk =
          contacts.active && has(pair.flags, BodyFlag::LINK) && least_gap < -LEAST_OVERLAP * row.size.get();
      any(sunk))
    discount_row(f, tile, row, sunk, pair);
  row.closing_acceleration.set(0.0f);
  if (any(row.restitution.get() > 0.0f))
    row.closing_acceleration.set(falling_along(f, tile, pair.node_b, frame.z) -
                                 falling_along(f, tile, pair.node_a, frame.z));
  if (uses(f, Feature::COMPLIANCE)) soften(f, tile, row, pair, law);
  return last;
}

// Counts the substep that has just been taken, if there was one. Returns the twist that the contact moved by.
DEVICE Spatial advance_contact(const Fields& f, const Tile& tile, ContactRow& row, bool has_moved) {
  const Spatial twist = row.twist(f.node_last_twist, tile);
  const int extent = row.extent();
  for (int i = 0; i < extent; ++i) {
    ContactPoint& point = row.points[i];
    point.speed.set(row.velocity(i, twist).z);
    if (!has_moved) continue;
    point.gap.set(row.uses(i), point.gap.get() + solver_counts(f, tile).h * point.speed.get());
    point.impulse_sum.set(point.impulse_sum.get() + point.impulse.get());
  }
  if (!has_moved) return twist;
  row.wrench_sum.set(row.wrench_sum.get() + row.wrench.get());
  row.carried.set(row.carried.get() + Spatial{row.carried_change.get(), zero3()});
  return twist;
}

// The square of the speed that a point rebounds with, or 0 if it does not. `free` is its speed in this substep, if
// nothing were to stop it.
DEVICE Real rebound_squared(const Fields& f, const ContactRow& row, Real free, Real gap, float h) {
  const Real falling = row.closing_acceleration.get(), speed = free + h * falling;
  const Real arrival = square(speed) + 2.0f * falling * max_of(gap, Real(0.0f));
  return select(speed < 0.0f && arrival > square(f.scene->bounce_threshold), square(row.restitution.get()) * arrival,
                Real(0.0f));
}

// The speed that takes a point as high as it would have got by rebounding from the surface, or else 0.
DEVICE Real rebound_speed(const Fields& f, const ContactRow& row, Real free, Real gap, float h) {
  const Real falling = max_of(row.closing_acceleration.get(), Real(0.0f)), lost = h * falling;
  const Real squared = rebound_squared(f, row, free, gap, h) - 2.0f * falling * max_of(gap, Real(0.0f));
  return select(squared > 0.0f && gap + h * free < 0.0f, root(squared + square(lost)) - lost, Real(0.0f));
}

// Sets what a point asks for in a substep. `rigid` is its target if it is rigid. A soft one that is still apart is not
// slowed ahead of its arrival, so it has only its stiffness.
DEVICE void aim_point(const Fields& f, ContactPoint& point, Real rigid, float h) {
  point.target.set(rigid), point.compliance.set(0.0f);
  const Real spring = point.spring.get(), gap = point.gap.get();
  if (!uses(f, Feature::COMPLIANCE) || !any(spring > 0.0f)) return;
  point.target.set(spring > 0.0f,
                   select(gap > 0.0f, (-1.0f / h) * gap, point.inertia.get() * point.speed.get() - spring * gap));
  point.compliance.set(spring > 0.0f, point.yielding.get() * select(gap > 0.0f, 1.0f / (h * spring), Real(1.0f)));
}

// After the last `advance_contact`. The forces are means over the step.
DEVICE void store_contact(const Fields& f, const Tile& tile, Batch contacts, const ContactRow& row,
                          const ContactHistoryLanes& history) {
  const Int index = gather(f.contact_pair, contacts.index);
  const PairLanes pair = gather(f.pair, index);
  const Basis frame = row.frame.get();
  const Real rate = 1.0f / tile.launch.dt;
  const Spatial sum = row.wrench_sum.get();
  ContactLanes contact{};
  contact.partner = pair.shape_b, contact.part = pair.part, contact.level = pair.level, contact.normal = frame.z;
  contact.friction = without_negative_zero(rate * (sum.linear.x * frame.x + sum.linear.y * frame.y));
  contact.gap = INFINITE, contact.response_time = solver_counts(f, tile).h,
  contact.sensed = int(uses(f, Feature::SENSING));
  contact.is_loaded = select(sum.linear.z > 0.0f && row.points[0].spring.get() == 0.0f, 1, 0);
  ContactLoadLanes load{{}, {}, contact.friction, tile.launch.dt};
  UNROLL for (int i = 0; i < POINTS; ++i) {
    const ContactPoint& point = row.points[i];
    contact.points[i] = row.arm_a.get() + (point.x.get() * frame.x + point.y.get() * frame.y);
    contact.normal_forces[i] = load.normal_forces[i] = rate * point.impulse_sum.get() + 0.0f;
    contact.gap = min_of(contact.gap, load.gaps[i] = point.gap.get() + 0.0f);
  }
  const Mask stepped = contacts.active && gather(f.world_step, pair.world).active != 0;
  store_contacts(f, tile, index, stepped, contact, history);
  if (uses(f, Feature::SENSING)) scatter(f.contact_load, tile.contact_of(index), stepped, load);
  if (has_robots(f, tile)) send_impulse(f, row, contacts, sum);
}
