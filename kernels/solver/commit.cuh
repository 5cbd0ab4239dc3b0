// Makes a step's outcome the state. Until here nothing lasting has changed, so a world that fails keeps every bit.
#pragma once
#include "solver/integrate.cuh"
#include "solver/row.cuh"

DEVICE Vec3 without_negative_zero(Vec3 a) { return a + zero3(); }

DEVICE BodyStateLanes moved_state(const Fields& f, Batch nodes, const BodyStateLanes& start, Vec3 center) {
  const Motion& motion = motion_at(f, nodes);
  const Quat turn = motion.turn.get();
  const Vec3 shift = motion.shift.get() - displacement(turn, rotate(start.rotation, center));
  const auto position = exact_sum(start.position, start.residual + shift);
  const Quat rotation = select(length_squared(turn.v) == 0.0f, start.rotation, normalized(turn * start.rotation));
  const TwistLanes velocity = limit_speeds(motion, gather(f.node_velocity, nodes.index));
  // Skipped work may leave a zero of either sign, depending on the other lanes.
  return {without_negative_zero(position.sum),
          without_negative_zero(position.error),
          {without_negative_zero(rotation.v), rotation.w + 0.0f},
          without_negative_zero(velocity.linear),
          without_negative_zero(velocity.angular)};
}

STAGE void check_finite(const Fields& f, const Tile& tile, Batch nodes) {
  const Motion& motion = motion_at(f, nodes);
  const TwistLanes velocity = gather(f.node_velocity, nodes.index);
  const Vec3 center = gather(f.node_frame, nodes.index).center + motion.shift.get();
  const Real sum =
      length_squared(velocity.linear) + length_squared(velocity.angular) + length_squared(motion.turn.get());
  const Mask failed = motion.substeps.get() > 0 && !(is_finite(sum) && is_finite(center));
  for_each_lane(failed, tile.body_of(nodes.index), [&](int body) {
    f.world_step[f.body[body].world].active = 0;
    flag_world(f, f.body[body].world, WorldStatus::NON_FINITE);
  });
}

// Only a load that has lasted two steps asks for more substeps: an impact is over before they could help.
DEVICE Real demanded_rate(const Row& row, Real load, Real size, float dt) {
  return max_of(rate_for_load(min_of(load, row.last_load.get()), size),
                row.last_rate.get() * (1.0f / (1.0f + dt / RATE_DECAY_TIME)));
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
  contact.partner = pair.shape_b, contact.color = pair.color, contact.slipping = row.slipping.get();
  UNROLL for (int i = 0; i < N; ++i) {
    const Mask used = row.point_mass[i].get() > 0.0f;
    contact.points[i] = row.a.get().arm + (row.x[i].get() * frame.x + row.y[i].get() * frame.y);
    contact.normal_forces[i] = rate * impulses[i];
    contact.last_load = max_of(contact.last_load, select(used, rate * coupled(row.coupling, i, impulses), Real(0.0f)));
  }
  contact.friction = rate * (friction.x * frame.x + friction.y * frame.y);
  contact.twist = rate * (friction.z - pressure_of(row, impulses).moment_of(friction));
  contact.slip = slip.x * frame.x + slip.y * frame.y, contact.twist_slip = slip.z;
  const Real size = min_of(gather(f.surface, pair.shape_a).size, gather(f.surface, pair.shape_b).size);
  contact.substep_rate = demanded_rate(row, contact.last_load, size, tile.launch.dt);
  contact.stiffness = row.stiffness.get();
  const Mask stepped = gather(f.world_step, gather(f.shape, pair.shape_a).world).active != 0;
  scatter(f.contact, tile.contact_of(index), rows.active && stepped, contact);
}

STAGE void remember_contacts(const Fields& f, const Tile& tile, Batch rows) {
  has_patches(row_at(f, rows), rows.active) ? remember<POINTS>(f, tile, rows) : remember<1>(f, tile, rows);
}

STAGE void link_contacts(const Fields& f, const Tile& tile, int shape) {
  const int world = f.shape[shape].world;
  if (!f.world_step[world].active) return;
  int head = -1;
  for (int pair = f.first_pair[tile.placed_of(shape)]; pair >= 0; pair = f.pair[pair].next) {
    if (f.pair[pair].color < 0) continue;
    f.contact[tile.contact_of(pair)].next = head;
    head = tile.contact_of(pair) - f.world[world].first_contact;
  }
  f.first_contact[shape] = head;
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
}

STAGE void commit_bodies(const Fields& f, const Tile& tile, Batch nodes) {
  const Int index = tile.body_of(nodes.index), flags = gather(f.body_flags, index);
  const BodyLanes body = gather(f.body, index);
  const WorldStepLanes world = gather(f.world_step, body.world);
  const Mask stepped = nodes.active && world.active != 0, moved = stepped && motion_at(f, nodes).substeps.get() > 0;
  const BodyStateLanes before = gather(f.state, index);
  commit_state(f, tile, index, moved, before, moved_state(f, nodes, before, body.center), body.world);
  commit_kinematic(f, tile, index,
                   stepped && (flags & (BodyFlag::KINEMATIC | BodyFlag::SHARED)) == int(BodyFlag::KINEMATIC), body,
                   flags);
  const Mask disabled = stepped && has(flags, BodyFlag::DISABLED);
  if (any(disabled)) scatter(f.acceleration, index, disabled, TwistLanes{zero3(), zero3()});
  scatter(f.body_flags, index, stepped && has(flags, BodyFlag::EDITED), flags & ~BodyFlag::EDITED);
  // A frozen world uses up its forces too: a NaN among them would outlive its cure.
  clear_forces(f, tile, index, nodes.active && world.overflowed == 0);
}

STAGE void commit_shared_bodies(const Fields& f, const Tile& tile, Batch bodies) {
  const Int flags = gather(f.body_flags, bodies.index);
  commit_kinematic(f, tile, bodies.index, bodies.active && has(flags, BodyFlag::SHARED), gather(f.body, bodies.index),
                   flags);
}
