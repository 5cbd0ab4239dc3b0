// Which worlds take part in a step, and putting worlds back as they were loaded.
#pragma once
#include "core/bodies.cuh"

DEVICE int substeps_at_rate(float rate, float dt) {
  return int(clamp(ceilf(rate * dt - SUBSTEP_ROUNDING), 1.0f, float(MAX_SUBSTEPS)));
}

DEVICE int least_substeps(const Fields& f, const Tile& tile) {
  return f.scene->fixed_substeps ? f.scene->fixed_substeps : substeps_at_rate(MIN_SUBSTEP_RATE, tile.launch.dt);
}

STAGE void begin_tile(const Fields& f, const Tile& tile, int) {
  counts_of(f, tile) = {};
  counts_of(f, tile).substeps = least_substeps(f, tile);
  f.tile_age[tile.index] = f.tile_age[tile.index] % STEPS_BETWEEN_SORTS + 1;
}

STAGE void begin_world(const Fields& f, const Tile& tile, int world) {
  WorldStep& step = f.world_step[world];
  const bool due = tile.launch.attempt != Attempt::RETRY || step.overflowed;
  step = {due && !has(f.status[world], WorldStatus::NON_FINITE), least_substeps(f, tile), 0, 0};
}

// A world with more pairs than storage sits the step out, untouched.
STAGE void check_capacity(const Fields& f, const Tile& tile, int world) {
  WorldStep& step = f.world_step[world];
  if (step.pair_count <= f.world[world].contact_capacity) return;
  step.active = 0, step.overflowed = 1;
  f.events[Event::OVERFLOWED] = 1;
  if (tile.launch.attempt == Attempt::ONLY) flag_world(f, world, WorldStatus::OVERFLOW);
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
