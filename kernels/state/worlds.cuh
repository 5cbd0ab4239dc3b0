// Which worlds take part in a step, and putting worlds back as they were loaded.
#pragma once
#include "core/bodies.cuh"

STAGE void begin_tile(const Fields& f, const Tile& tile, int) { counts_of(f, tile) = {}; }

DEVICE bool is_masked(const Fields& f, const Tile& tile, int world) {
  return tile.watches(Watch::MASKED_WORLDS) && f.world_is_masked[world];
}

STAGE void begin_world(const Fields& f, const Tile& tile, int world) {
  WorldStep& step = f.world_step[world];
  if (tile.launch.mode == Attempt::RETRY && !step.overflowed)
    return void(step.active = 0);  // it has taken this step already
  const bool active = !is_masked(f, tile, world) && !has(f.status[world], WorldStatus::NON_FINITE);
  // The broad phase will follow linked lists through these, which the hardware cannot prefetch.
  const int first = f.world[world].first_contact,
            end = first + min_of(step.pair_count, f.world[world].contact_capacity);
  if (!tile.concurrent) {
    prefetch(f.contact + first, f.contact + end);
    prefetch(history_at(f, f.contact_history, first), history_at(f, f.contact_history, end));
  }
  const bool deforms =
      !is_shared_tile(f, tile) && f.world[world + 1].first_deformable > f.world[world].first_deformable;
  step = {active, 1, 0, 0, deforms || !uses(f, Feature::SLEEP), 0, 0};
}

// A world in which everything sleeps skips the step, unless something that all worlds share is moving.
STAGE void skip_sleeping_world(const Fields& f, const Tile& tile, int world) {
  WorldStep& step = f.world_step[world];
  if (!is_shared_tile(f, tile) && !step.is_awake && !f.world_step[f.scene->shared_world].is_awake) step.active = 0;
  if (const int shared = f.world_step[f.scene->shared_world].ccd;
      shared && !is_shared_tile(f, tile) && f.world[world].contact_capacity)
    request_ccd(f, tile, world, shared);
  if (step.active) atomic_or(&counts_of(f, tile).busy, 1);
}

// A tile without room for a pair has no two rigid shapes that could touch.
DEVICE bool may_touch(const Fields& f, const Tile& tile) {
  return counts_of(f, tile).busy && (tile.contact_capacity || is_shared_tile(f, tile) || has_deformables(f, tile));
}
DEVICE bool is_busy(const Fields& f, const Tile& tile) { return counts_of(f, tile).busy; }

// The fewest substeps that come at least at this rate, within the scene's bounds.
DEVICE int substeps_at_rate(const Fields& f, const Tile& tile, float rate) {
  const float wanted = ceilf(rate * tile.launch.dt - SUBSTEP_ROUNDING);
  return int(clamp(wanted, float(f.scene->least_substeps), float(f.scene->most_substeps)));
}

// A world with more pairs than storage skips the step, unchanged.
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

STAGE void reset_joint(const Fields& f, const Tile&, int index) {
  const Joint& joint = f.joint[index];
  if (!has(f.world_edits[joint.world], WorldEdit::RESET)) return;
  f.joint_state[index] = {0};
  for (int row = joint.first_row; row < joint.first_row + joint.row_count; ++row)
    f.joint_row_state[row] = {f.joint_row[row].loaded_position, 0.0f};
}

STAGE void clear_contacts(const Fields& f, const Tile&, int shape) {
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
