// Makes a step's outcome the state. Until here nothing lasting has changed, so a world that fails keeps every bit.
#pragma once
#include "solvers/soft_step/integrate.cuh"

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
