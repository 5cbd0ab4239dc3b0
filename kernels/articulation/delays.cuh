// Delays a joint's targets and its actuation force by whole steps. A history starts when its delay does, as if the
// command of that moment had always been given.
#pragma once
#include "articulation/robot.cuh"

using History = float[MOST_DELAY];

DEVICE float delayed(float now, const History& past, float steps) {
  return steps >= 1.0f ? past[int(min_of(steps, float(MOST_DELAY))) - 1] : now;
}

DEVICE void fill_history(History& past, float value) {
  for (float& entry : past) entry = value;
}

DEVICE void push_history(History& past, float value) {
  for (int i = MOST_DELAY - 1; i > 0; --i) past[i] = past[i - 1];
  past[0] = value;
}

namespace over {
DEVICE Range delayed_robots(const Fields& f, const Tile& tile) {
  return uses(f, Feature::DELAYS) ? robots(f, tile) : Range{0, 0};
}
DEVICE Range robots_with_watched_delays(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::DOF_DELAY) ? delayed_robots(f, tile) : Range{0, 0};
}
}  // namespace over

// The commands that act in this step.
DEVICE DofCommandLanes commands_of(const Fields& f, Int slot) {
  if (uses(f, Feature::DELAYS)) return gather(f.dof_command, slot);
  return {gather(f.dof_position_target, slot), gather(f.dof_velocity_target, slot), gather(f.dof_actuation, slot)};
}

// Calls `visit(slot, history, command)` for each of a robot's degrees of freedom.
template <class Visit> DEVICE void for_each_command(const Fields& f, int robot, Visit visit) {
  const uint64 first = uint64(robot) * f.scene->dof_slots;
  for (uint64 slot = first; slot < first + f.topology[f.robot[robot].topology].dof_count; ++slot)
    visit(slot, f.dof_history[slot],
          DofCommand{f.dof_position_target[slot], f.dof_velocity_target[slot], f.dof_actuation[slot]});
}

DEVICE void start_histories(const Fields& f, int robot, bool afresh) {
  for_each_command(f, robot, [&](uint64 slot, DofHistory& history, DofCommand now) {
    const bool is_needed = f.dof_delay[slot] >= 1.0f;
    if (is_needed && (afresh || !history.is_kept)) {
      fill_history(history.positions, now.position), fill_history(history.velocities, now.velocity);
      fill_history(history.forces, now.force);
    }
    history.is_kept = is_needed;
  });
}

STAGE void accept_delays(const Fields& f, const Tile&, int robot) { start_histories(f, robot, false); }

STAGE void reset_commands(const Fields& f, const Tile&, int robot) {
  if (has(f.world_edits[f.robot[robot].world], WorldEdit::RESET)) start_histories(f, robot, true);
}

// A command that is not finite acts at once. In the history it would freeze its world again after every repair.
STAGE void delay_commands(const Fields& f, const Tile&, int robot) {
  for_each_command(f, robot, [&](uint64 slot, const DofHistory& history, DofCommand now) {
    const float steps =
        history.is_kept && is_finite(now.position + now.velocity + now.force) ? f.dof_delay[slot] : 0.0f;
    f.dof_command[slot] = {delayed(now.position, history.positions, steps),
                           delayed(now.velocity, history.velocities, steps), delayed(now.force, history.forces, steps)};
  });
}

STAGE void record_commands(const Fields& f, const Tile&, int robot) {
  if (!f.world_step[f.robot[robot].world].active) return;
  for_each_command(f, robot, [&](uint64, DofHistory& history, DofCommand now) {
    if (!history.is_kept) return;
    push_history(history.positions, now.position), push_history(history.velocities, now.velocity);
    push_history(history.forces, now.force);
  });
}
