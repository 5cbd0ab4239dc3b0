// Makes the outcome of a step the state. Until then nothing lasting changes, so a world that fails keeps every bit.
#pragma once
#include "core/bodies.cuh"

DEVICE void freeze_world(const Fields& f, int world) {
  f.world_step[world].active = 0;
  flag_world(f, world, WorldStatus::NON_FINITE);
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

// A solver calls this for every batch of free bodies. `solved(before, body)` gives the new states of those that have
// `moved`, and `shift` is how far their centres of mass went.
template <class Solved>
DEVICE void commit_nodes(const Fields& f, const Tile& tile, Nodes nodes, Mask moved, Vec3 shift, Solved solved) {
  const Int index = tile.body_of(nodes.index), flags = gather(f.body_flags, index);
  const BodyLanes body = gather(f.body, index);
  const Mask stepped = nodes.active && gather(f.world_step, body.world).active != 0 && !has(flags, BodyFlag::SHARED);
  moved = moved && stepped;
  const Mask kinematic = has(flags, BodyFlag::KINEMATIC);
  Mask sleeps = moved && (counts_of(f, tile).ready_to_sleep ? gather(f.node_stays_awake, nodes.index) : Int(1)) == 0;
  if (uses(f, Feature::SINGLE_ISLAND)) sleeps = sleeps && gather(f.world_step, body.world).stays_awake == 0;
  const BodyStateLanes before = gather(f.state, index);
  BodyStateLanes after = solved(before, body);
  after.linear = select(sleeps, zero3(), after.linear), after.angular = select(sleeps, zero3(), after.angular);
  commit_state(f, tile, index, moved, before, after, body.world);
  commit_kinematic(f, tile, index, stepped && kinematic, body, flags);
  const Mask still = sleeps || (stepped && has(flags, BodyFlag::DISABLED));
  if (any(still)) scatter(f.acceleration, index, still, TwistLanes{zero3(), zero3()});
  scatter(f.body_flags, index, sleeps || (stepped && !kinematic && has(flags, BodyFlag::EDITED)),
          (flags & ~EDITS) | select(sleeps, int(BodyFlag::ASLEEP), 0));
  if (tile.watches(Watch::WRENCH)) carry_wrench(f, index, moved && has(flags, BodyFlag::RETAINS_FORCES), shift);
}

namespace over {
DEVICE Range bodies_with_forces(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::FORCE | Watch::WRENCH) ? bodies(f, tile) : Range{0, 0};
}
}  // namespace over

// A frozen world loses even its retained forces, or a NaN among them would freeze it again.
STAGE void clear_applied_forces(const Fields& f, const Tile& tile, Batch bodies) {
  const Int world = gather(f.body, bodies.index).world;
  Mask kept = has(gather(f.body_flags, bodies.index), BodyFlag::RETAINS_FORCES);
  if (any(kept)) kept = kept && !has(gather(f.status, world), WorldStatus::NON_FINITE);
  if (tile.watches(Watch::MASKED_WORLDS)) kept = kept || gather(f.world_is_masked, world) != 0;
  clear_forces(f, tile, bodies.index, bodies.active && !kept && gather(f.world_step, world).overflowed == 0);
}

STAGE void commit_shared_bodies(const Fields& f, const Tile& tile, Batch bodies) {
  const Int flags = gather(f.body_flags, bodies.index);
  commit_kinematic(f, tile, bodies.index, bodies.active && has(flags, BodyFlag::SHARED), gather(f.body, bodies.index),
                   flags);
}
