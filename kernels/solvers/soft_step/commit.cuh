// Makes a step's outcome the state. Until here nothing lasting has changed, so a world that fails keeps every bit.
#pragma once
#include "solvers/soft_step/integrate.cuh"
#include "solvers/soft_step/row.cuh"
#include "collision/broad/pairs.cuh"

// Contacts can make energy: through lever arms that are fixed while a body turns far, and through friction in a bounce
// (Kane's paradox). If all that a body touches is still and rigid, it may end with no more than it began with and the
// external force has given it. The spin pays first, so that the contacts' forces still make up its change of momentum.
DEVICE TwistLanes within_energy(const Motion& motion, const BodyStateLanes& start, Real mass, float bounce,
                                const TwistLanes& end) {
  const Quat turn = motion.turn.get(), axes = motion.principal_axes.get();
  const TwistLanes push = motion.push.get();
  const Mask checked = motion.is_passive.get() != 0 &&
                       (4.0f * length_squared(turn.v) > square(STALE_INERTIA_ANGLE) ||
                        length_squared(end.linear - start.linear) > square(bounce)) &&
                       length_squared(push.angular) == 0.0f;
  if (!any(checked)) return end;
  const Real before = length_squared(start.linear) + spin_energy(motion, axes, start.angular) / mass;
  const Real work = 2.0f * dot(push.linear, motion.shift.get()) / motion.h.get();
  const Real allowed = max_of((1.0f + TURNING_ENERGY_SLACK) * before + work, Real(0.0f));
  const Real moving = length_squared(end.linear), spinning = spin_energy(motion, turn * axes, end.angular) / mass;
  const Real kept = max_of(allowed - moving, (1.0f - MOST_SPIN_TAKEN) * spinning);
  const Real scale = min_of(root(allowed / (moving + kept)), Real(1.0f));
  const Vec3 linear = select(kept > allowed - moving, scale * end.linear, end.linear);
  return select(checked && moving + spinning > allowed,
                TwistLanes{linear, scale * root(kept / max_of(spinning, Real(TINY))) * end.angular}, end);
}

DEVICE BodyStateLanes moved_state(const Fields& f, Nodes nodes, const BodyStateLanes& start, const BodyLanes& body) {
  const Motion& motion = motion_at(f, nodes);
  const Quat turn = motion.turn.get();
  const Vec3 shift = motion.shift.get() - displacement(turn, rotate(start.rotation, body.center));
  const auto position = exact_sum(start.position, start.residual + shift);
  const Quat rotation = select(length_squared(turn.v) == 0.0f, start.rotation, normalized(turn * start.rotation));
  const TwistLanes solved = without_false_energy(motion, gather(velocities(f), nodes.index) + motion.lag.get());
  const TwistLanes velocity =
      limit_speeds(motion, within_energy(motion, start, body.mass, f.scene->bounce_threshold, solved), true);
  return without_negative_zero(
      BodyStateLanes{position.sum, position.error, rotation, velocity.linear, velocity.angular});
}

DEVICE void freeze_world(const Fields& f, int world) {
  f.world_step[world].active = 0;
  flag_world(f, world, WorldStatus::NON_FINITE);
}

STAGE void check_finite(const Fields& f, const Tile& tile, Nodes nodes) {
  const Motion& motion = motion_at(f, nodes);
  const TwistLanes velocity = gather(velocities(f), nodes.index);
  const Vec3 center = motion.center.get() + motion.shift.get();
  const Real sum =
      length_squared(velocity.linear) + length_squared(velocity.angular) + length_squared(motion.turn.get());
  const Mask failed = motion.substeps.get() > 0 && !(is_finite(sum) && is_finite(center));
  for_each_lane(failed, tile.body_of(nodes.index), [&](int body) { freeze_world(f, f.body[body].world); });
}

// A free-standing column of n cubes of side a buckles on springs softer than 1.24 (g n^3 / a)^(1/2), by Greenhill's
// formula. The load between two of them is 2 n g.
DEVICE Real rate_for_column(const Fields& f, const Row& row, const PairLanes& pair, Real load, Real size) {
  const Mask flat = pair.node_b >= 0 && row.count.get() > 2 && !has(pair.flags, BodyFlag::LINK);
  if (!any(flat)) return 0.0f;
  const Real gravity = length(gather(f.world, pair.world).gravity), height = 0.5f * load / gravity;
  const Int neighbours =
      max_of(gather(f.palette, 2 * pair.owner_a).pairs, gather(f.palette, 2 * max_of(pair.owner_b, Int(0))).pairs);
  const Real rate = (BUCKLING_MARGIN * 1.24f) * height * root(0.25f * load / size);
  return select(flat && neighbours < 3 && gravity > 0.0f, min_of(rate, Real(MAX_SUBSTEP_RATE)), Real(0.0f));
}

// Only a load that has lasted two steps asks for more substeps: an impact is over before they could help. And until it
// has lasted for a while it may sag further.
//
// What touches a link is no tower that could buckle, so its rate falls in proportion to its load. A direct contact sags
// only until that load is taken off its spring, and may sag much further. It still needs a high rate where the link is
// far lighter than its load, as behind a joint at its limit.
DEVICE Real demanded_rate(const Fields& f, const Row& row, const PairLanes& pair, Real load, Real size, float dt) {
  load = min_of(load, row.last_load.get());
  const Real last = row.last_rate.get();
  const Real at_once = rate_for_load(load, select(pair.laden != 0, size, PASSING_SAG * size));
  const Real stacked = max_of(
      at_once,
      min_of(max_of(rate_for_load(load, size), rate_for_column(f, row, pair, load, size)), last + dt * RATE_RISE));
  const Real direct = ROBOT_SUBSTEP_RATE * min_of(Real(DIRECT_SAG * f.scene->meter), DIRECT_SAG_SIZES * size);
  const Real on_link = load / select(is_direct(pair), direct, (MAX_SUBSTEP_RATE * ALLOWED_SAG) * size);
  const Real rate = select(has(pair.flags, BodyFlag::LINK), min_of(on_link, stacked), stacked);
  return max_of(rate, decayed_rate(last, dt));
}

// What would sag by more than is allowed is slowly taken off the spring, because stiffening that would make it
// unstable. Some sag must stay: at a gap of zero a contact chatters. Most contacts first ask for the highest rate of
// substeps.
//
// A direct contact does not. Its preload is integral control of the gap, which is stable if its time is more than
// LEAK K M substeps, where K is the link's mobility and M the mass behind it: at most the robot's.
DEVICE Real lasting_preload(const Fields& f, const Row& row, const PairLanes& pair, Real load, Real size, float dt) {
  const Mask direct = is_direct(pair);
  const Real stiffness = select(direct, row.stiffness.get(), Real(MAX_SUBSTEP_RATE));
  const Real excess = max_of(load - ALLOWED_SAG * square(stiffness) * size, Real(0.0f));
  Real time = PRELOAD_TIME;
  if (any(direct)) {
    const Real least =
        CONTACT_LEAK * row.coupling[0].get() * gather(f.node_frame, pair.node_a).robot_mass / row.rate.get();
    time = select(direct, max_of(PRELOAD_MARGIN * least, Real(DIRECT_PRELOAD_TIME)), time);
  }
  const Real last = row.rate.get() * row.preload.get();
  return min_of(last + (dt / (dt + time)) * (excess - last), load);
}

template <int N> DEVICE ContactLoadLanes mean_load(const Row& row, float dt) {
  const Real rate = 1.0f / dt;
  const Basis frame = row.frame.get();
  const Vec3 friction = row.friction_sum[0].get() * frame.x + row.friction_sum[1].get() * frame.y;
  ContactLoadLanes load{{}, {INFINITE, INFINITE, INFINITE, INFINITE}, without_negative_zero(rate * friction), dt};
  UNROLL for (int i = 0; i < N; ++i) load.normal_forces[i] = rate * row.impulse_sum[i].get(),
                                     load.gaps[i] = row.gap[i].get() + 0.0f;
  return load;
}

template <int N> DEVICE void remember(const Fields& f, const Tile& tile, Batch rows) {
  const Row& row = row_at(f, rows);
  const Int index = gather(f.row_pair, rows.index);
  const PairLanes pair = gather(f.pair, index);
  const Basis frame = row.frame.get();
  const Real rate = row.rate.get();
  const Planar friction = row.friction.get(), slip = row.slip.get();
  Real impulses[N];
  load_impulses(row, impulses);

  ContactLanes contact{};
  contact.gap = INFINITE, contact.level = pair.level;
  contact.partner = pair.shape_b, contact.part = pair.part, contact.normal = frame.z, contact.color = pair.color,
  contact.slipping = row.slipping.get();
  UNROLL for (int i = 0; i < N; ++i) {
    const Mask used = row.point_mass[i].get() > 0.0f;
    contact.points[i] = row.a.get().arm + (row.x[i].get() * frame.x + row.y[i].get() * frame.y);
    contact.gap = min_of(contact.gap, row.gap[i].get());
    contact.normal_forces[i] = rate * impulses[i];
    contact.last_load = max_of(contact.last_load, select(used, rate * coupled(row.coupling, i, impulses), Real(0.0f)));
  }
  // A compliant contact is meant to sag.
  if (uses(f, Feature::COMPLIANCE)) contact.last_load = select(row.spring.get() > 0.0f, Real(0.0f), contact.last_load);
  if (uses(f, Feature::RESISTANCE)) contact.resistance = rate * frame.to_world(row.resistance.get());
  contact.friction = rate * (friction.x * frame.x + friction.y * frame.y);
  contact.twist = rate * (friction.z - pressure_of(row, impulses).moment_of(friction));
  contact.slip = slip.x * frame.x + slip.y * frame.y, contact.twist_slip = slip.z;
  const Real size = min_of(gather(f.surface, pair.shape_a).size, gather(f.surface, pair.shape_b).size);
  contact.substep_rate = demanded_rate(f, row, pair, contact.last_load, size, tile.launch.dt);
  contact.preload = lasting_preload(f, row, pair, contact.last_load, size, tile.launch.dt);
  contact.stiffness = row.stiffness.get();
  const Mask stepped = gather(f.world_step, pair.world).active != 0;
  contact.sensed = int(uses(f, Feature::SENSING));
  scatter(f.contact, tile.contact_of(index), rows.active && stepped, contact);
  if (uses(f, Feature::SENSING))
    scatter(f.contact_load, tile.contact_of(index), rows.active && stepped, mean_load<N>(row, tile.launch.dt));
}

STAGE void remember_contacts(const Fields& f, const Tile& tile, Batch rows) {
  has_patches(row_at(f, rows), rows.active) ? remember<POINTS>(f, tile, rows) : remember<1>(f, tile, rows);
}

DEVICE void link_contacts_of(const Fields& f, const Tile& tile, int shape) {
  const int world = f.shape[shape].world;
  if (!f.world_step[world].active) return;
  int head = -1;
  for (int pair = f.first_pair[tile.placed_of(shape)]; pair >= 0; pair = f.pair[pair].next) {
    if (f.pair[pair].color < 0) continue;
    if (f.pair[pair].kind == PairKind::ASLEEP) {
      f.contact[tile.contact_of(pair)] = f.kept_contact[pair];
      if (f.kept_contact[pair].sensed) f.contact_load[tile.contact_of(pair)] = f.kept_load[pair];
    }
    f.contact[tile.contact_of(pair)].next = head;
    head = tile.contact_of(pair) - f.world[world].first_contact;
  }
  f.first_contact[shape] = head;
}

STAGE void link_contacts(const Fields& f, const Tile& tile, Batch shapes) {
  shapes.index = in_order_of_work(f, tile, shapes.index);
  const Mask has_any =
      gather(f.first_pair, tile.placed_of(shapes.index)) >= 0 || gather(f.first_contact, shapes.index) >= 0;
  for_each_lane(shapes.active && has_any, shapes.index, [&](int shape) { link_contacts_of(f, tile, shape); });
}

DEVICE void commit_state(const Fields& f, const Tile& tile, Int body, Mask mask, const BodyStateLanes& before,
                         const BodyStateLanes& after, Int world) {
  store_and_publish(f, body, mask, after, gather(f.world, world).origin);
  const Real rate = 1.0f / tile.launch.dt;
  scatter(f.acceleration, body, mask,
          TwistLanes{rate * (after.linear - before.linear), rate * (after.angular - before.angular)});
}

// A kinematic body arrives at its target, and reports the velocity that took it there.
DEVICE void commit_kinematic(const Fields& f, const Tile& tile, Int index, Mask mask, const BodyLanes& body,
                             Int flags) {
  if (!any(mask)) return;
  const BodyStateLanes before = gather(f.kinematic_start, index),
                       way = state_at_start(f, tile, index, flags, body.center);
  BodyStateLanes after = gather(f.state, index);
  after.linear = without_negative_zero(way.linear), after.angular = without_negative_zero(way.angular);
  commit_state(f, tile, index, mask, before, after, body.world);
  scatter(f.kinematic_start, index, mask, after);
  scatter(f.body_flags, index, mask && has(flags, BodyFlag::EDITED), flags & ~EDITS);
}

// A wrench that is retained goes along with its body, or its torque would grow as the body left it behind.
DEVICE void carry_wrench(const Fields& f, Int body, Mask mask, Vec3 shift) {
  if (!any(mask)) return;
  WrenchLanes wrench = gather(f.wrench, body);
  wrench.point += shift;
  scatter(f.wrench, body, mask, wrench);
}

STAGE void commit_bodies(const Fields& f, const Tile& tile, Nodes nodes) {
  const Int index = tile.body_of(nodes.index), flags = gather(f.body_flags, index);
  const BodyLanes body = gather(f.body, index);
  const Motion& motion = motion_at(f, nodes);
  const Mask stepped = nodes.active && gather(f.world_step, body.world).active != 0 && !has(flags, BodyFlag::SHARED);
  const Mask moved = stepped && motion.substeps.get() > 0, kinematic = has(flags, BodyFlag::KINEMATIC);
  Mask sleeps = moved && (uses(f, Feature::SLEEP) ? gather(f.node_restless, nodes.index) : Int(1)) == 0;
  if (uses(f, Feature::SINGLE_ISLAND)) sleeps = sleeps && gather(f.world_step, body.world).restless == 0;
  const BodyStateLanes before = gather(f.state, index);
  BodyStateLanes after = moved_state(f, nodes, before, body);
  after.linear = select(sleeps, zero3(), after.linear), after.angular = select(sleeps, zero3(), after.angular);
  commit_state(f, tile, index, moved, before, after, body.world);
  commit_kinematic(f, tile, index, stepped && kinematic, body, flags);
  const Mask still = sleeps || (stepped && has(flags, BodyFlag::DISABLED));
  if (any(still)) scatter(f.acceleration, index, still, TwistLanes{zero3(), zero3()});
  scatter(f.body_flags, index, sleeps || (stepped && !kinematic && has(flags, BodyFlag::EDITED)),
          (flags & ~EDITS) | select(sleeps, int(BodyFlag::ASLEEP), 0));
  if (tile.watches(Watch::WRENCH))
    carry_wrench(f, index, moved && has(flags, BodyFlag::RETAINS_FORCES), motion.shift.get());
}

namespace over {
DEVICE Range bodies_with_forces(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::FORCE | Watch::WRENCH) ? bodies(f, tile) : Range{0, 0};
}
}  // namespace over

// A frozen world uses up even retained forces: a NaN among them would outlive its cure.
STAGE void use_up_forces(const Fields& f, const Tile& tile, Batch bodies) {
  const Int world = gather(f.body, bodies.index).world;
  Mask kept = has(gather(f.body_flags, bodies.index), BodyFlag::RETAINS_FORCES);
  if (any(kept)) kept = kept && !has(gather(f.status, world), WorldStatus::NON_FINITE);
  if (tile.watches(Watch::HELD_WORLDS)) kept = kept || gather(f.world_is_held, world) != 0;
  clear_forces(f, tile, bodies.index, bodies.active && !kept && gather(f.world_step, world).overflowed == 0);
}

STAGE void commit_shared_bodies(const Fields& f, const Tile& tile, Batch bodies) {
  const Int flags = gather(f.body_flags, bodies.index);
  commit_kinematic(f, tile, bodies.index, bodies.active && has(flags, BodyFlag::SHARED), gather(f.body, bodies.index),
                   flags);
}
