// Which worlds take part in a step, and putting worlds back as they were loaded.
#pragma once
#include "core/bodies.cuh"

DEVICE int substeps_at_rate(const Fields& f, const Tile& tile, float rate) {
  const float wanted = ceilf(rate * tile.launch.dt - SUBSTEP_ROUNDING);
  return int(clamp(wanted, float(f.scene->least_substeps), float(f.scene->most_substeps)));
}

STAGE void begin_tile(const Fields& f, const Tile& tile, int) {
  counts_of(f, tile) = {};
  TileCounts& counts = counts_of(f, tile);
  counts.least_substeps[Population::BODIES] = substeps_at_rate(f, tile, MIN_SUBSTEP_RATE);
  counts.least_substeps[Population::ROBOTS_AND_BODIES] = substeps_at_rate(f, tile, ROBOT_SUBSTEP_RATE);
  counts.least_substeps[Population::ROBOTS] = substeps_at_rate(f, tile, GLIDING_SUBSTEP_RATE);
}

DEVICE bool is_held(const Fields& f, const Tile& tile, int world) {
  return tile.watches(Watch::HELD_WORLDS) && f.world_is_held[world];
}

STAGE void begin_world(const Fields& f, const Tile& tile, int world) {
  WorldStep& step = f.world_step[world];
  if (tile.launch.mode == Attempt::RETRY && !step.overflowed) return void(step.active = 0);  // its numbers stand
  const bool active = !is_held(f, tile, world) && !has(f.status[world], WorldStatus::NON_FINITE);
  // The broad phase will follow lists through last step's contacts, which no cache can foresee.
  const Contact* contacts = f.contact + f.world[world].first_contact;
  if (!tile.concurrent) prefetch(contacts, contacts + min_of(step.pair_count, f.world[world].contact_capacity));
  const int substeps = counts_of(f, tile).least_substeps[f.world[world].population];
  atomic_max(&counts_of(f, tile).substeps, substeps);
  step = {active, substeps, 0, 0, !uses(f, Feature::SLEEP), 0, 0, 0};
}

// A world in which everything sleeps sits the step out, unless something that all worlds share is moving.
STAGE void excuse_world(const Fields& f, const Tile& tile, int world) {
  WorldStep& step = f.world_step[world];
  if (!is_shared_tile(f, tile) && !step.lively && !f.world_step[f.scene->shared_world].lively) step.active = 0;
  if (const int shared = f.world_step[f.scene->shared_world].haste;
      shared && !is_shared_tile(f, tile) && f.world[world].contact_capacity)
    add_haste(f, tile, world, shared);
  if (step.active) atomic_or(&counts_of(f, tile).busy, 1), atomic_or(&counts_of(f, tile).solving, 1);
}

// A tile without room for a pair has no two shapes that could touch.
DEVICE bool may_touch(const Fields& f, const Tile& tile) {
  return counts_of(f, tile).busy && (tile.contact_capacity || is_shared_tile(f, tile));
}
DEVICE bool is_unsolved(const Fields& f, const Tile& tile) { return counts_of(f, tile).solving; }
DEVICE bool is_busy(const Fields& f, const Tile& tile) { return counts_of(f, tile).busy; }

// A world with more pairs than storage sits the step out, untouched.
STAGE void check_capacity(const Fields& f, const Tile& tile, int world) {
  WorldStep& step = f.world_step[world];
  if (step.pair_count <= f.world[world].contact_capacity) return;
  step.active = 0, step.overflowed = 1;
  atomic_write(&f.events[Event::OVERFLOWED], 1), atomic_write(&counts_of(f, tile).overflowed, 1);
  if (tile.launch.mode == Attempt::ONLY) flag_world(f, world, WorldStatus::OVERFLOW);
}

STAGE void reset_bodies(const Fields& f, const Tile& tile, Batch bodies) {
  const Int world = gather(f.body, bodies.index).world;
  // Shared bodies are listed in world 0, but resetting that world must not disturb the others.
  const Int owner =
      select(has(gather(f.body_flags, bodies.index), BodyFlag::SHARED), Int(f.scene->shared_world), world);
  const Mask chosen = bodies.active && has(gather(f.world_edits, owner), WorldEdit::RESET);
  if (!any(chosen)) return;
  const BodyStateLanes state = gather(f.loaded_state, bodies.index);
  store_and_publish(f, bodies.index, chosen, state, gather(f.world, world).origin);
  scatter(f.kinematic_start, bodies.index, chosen, state);
  scatter(f.acceleration, bodies.index, chosen, TwistLanes{zero3(), zero3()});
  clear_forces(f, tile, bodies.index, chosen);
  for_each_lane(chosen, bodies.index, [&](int body) {
    const int flags = f.body_flags[body] & ~(BodyFlag::ASLEEP | EDITS);
    f.body_flags[body] = has(flags, BodyFlag::STARTS_ASLEEP) ? flags | BodyFlag::ASLEEP : flags;
    f.rest[body].time = 0.0f, f.clock[body] = {0.0f, 0.0f};
  });
}

STAGE void forget_contacts(const Fields& f, const Tile&, int shape) {
  if (has(f.world_edits[f.shape[shape].world], WorldEdit::RESET)) f.first_contact[shape] = -1;
}

STAGE void clear_flags(const Fields& f, const Tile&, int world) {
  if (!has(f.world_edits[world], WorldEdit::RESET)) return;
  unflag_world(f, world, ~0);
  f.world_edits[world] = 0;
}

STAGE void publish_bodies(const Fields& f, const Tile&, Batch bodies) {
  const Vec3 origin = gather(f.world, gather(f.body, bodies.index).world).origin;
  store_and_publish(f, bodies.index, bodies.active, gather(f.state, bodies.index), origin);
}
