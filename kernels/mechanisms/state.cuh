// What happens to a mechanism outside the solver: accepting writes to its actuators, commanding its servos, keeping
// its clock and its delayed controls, and resetting it to its loaded state or to a keyframe.
#pragma once
#include "articulation/accept.cuh"
#include "mechanisms/actuators.cuh"

namespace over {
DEVICE Range watched_mechanisms(const Fields& f, const Tile& tile) {
  return tile.watches(Watch::ACTUATORS) ? mechanisms(f, tile) : Range{0, 0};
}
}  // namespace over

// A servo leaves its drive's target alone until it has a new one, so the target can also be written directly.
DEVICE void command_servo(const Mechanism& m, int i, bool is_forced) {
  const Transmission& transmission = m.transmission(i);
  if (!transmission.servo) return;
  const float rest = transmission.dynamics == Dynamics::NONE ? within(0.0f, m.actuator(i).control_range) : 0.0f;
  const float target = servo_target(m, i, input_of(m, i)), commanded = target - servo_target(m, i, rest);
  if (commanded == m.actuator_state(i).commanded && !is_forced) return;
  float* targets = transmission.servo == Servo::POSITION ? m.f.dof_position_target : m.f.dof_velocity_target;
  targets[m.dof_slot(transmission.freedom)] = target, m.actuator_state(i).commanded = commanded;
}

// Gives a servo's drive those of its gains that have changed. Returns whether any had.
DEVICE bool update_drive(const Mechanism& m, int i) {
  Actuator& actuator = m.actuator(i);
  const Length& joint = m.length(m.transmission(i).length);
  const Interval range = geared_range(actuator);
  const float most = min_of(max_of(-range.lower, range.upper), max_of(-joint.least_force, joint.most_force));
  const float gains[3] = {max_of(-actuator.bias[1], 0.0f) * square(actuator.gear),
                          max_of(-actuator.bias[2], 0.0f) * square(actuator.gear), clamp(most, 0.0f, UNLIMITED)};
  bool changed[3];
  UNROLL for (int k = 0; k < 3; ++k) changed[k] = gains[k] != actuator.drive[k];
  if (!(changed[0] || changed[1] || changed[2])) return false;
  const uint64 slot = m.dof_slot(m.transmission(i).freedom);
  Dof& dof = m.f.dof[slot];
  if (changed[0]) dof.stiffness = gains[0];
  if (changed[1]) dof.damping = gains[1] + (m.transmission(i).shares_drive ? dof.damping - actuator.drive[1] : 0.0f);
  if (changed[2]) dof.max_force = gains[2];
  UNROLL for (int k = 0; k < 3; ++k) actuator.drive[k] = gains[k];
  publish_properties(m.f, slot, dof), mark_springs(m.f, m.robot(m.freedom(m.transmission(i).freedom).member));
  return true;
}

// A plain servo, and a motor at rest, leave nothing for the steps to do.
DEVICE bool needs_steps(const Mechanism& m, int i) {
  const Transmission& transmission = m.transmission(i);
  const Actuator& actuator = m.actuator(i);
  const Length& length = m.length(transmission.length);
  if (transmission.dynamics != Dynamics::NONE || actuator.delay >= 1.0f || length.least_force != -length.most_force)
    return true;
  if (transmission.servo) return actuator.force_range[0] != -actuator.force_range[1];
  return within(0.0f, actuator.force_range) != 0.0f || control_of(m, i) != 0.0f || actuator.bias[0] != 0.0f ||
         actuator.bias[1] != 0.0f || actuator.bias[2] != 0.0f;
}

DEVICE void start_actuators(const Fields& f, int index, bool afresh) {
  const Mechanism m(f, index);
  bool is_active = m.type.is_always_active;
  for (int i = 0; i < m.actuator_count(); ++i) {
    if (const int slot = m.own.first_actuator + i; uses(f, Feature::DELAYS)) {
      ControlHistory& history = f.actuator_history[slot];
      const bool is_needed = m.actuator(i).delay >= 1.0f;
      if (is_needed && (afresh || !history.is_kept)) fill_history(history.controls, f.actuator_control[slot]);
      history.is_kept = is_needed;
    }
    is_active = is_active || needs_steps(m, i);
  }
  f.mechanism_is_active[index] = is_active;
}

STAGE void start_mechanism(const Fields& f, const Tile&, int index) { start_actuators(f, index, false); }

STAGE void accept_actuators(const Fields& f, const Tile&, int index) {
  const Mechanism m(f, index);
  start_actuators(f, index, false);
  for (int i = 0; i < m.actuator_count(); ++i) {
    float& is_written = f.actuator_is_written[m.own.first_actuator + i];
    if (m.transmission(i).servo) command_servo(m, i, update_drive(m, i) || is_written != 0.0f);
    is_written = 0.0f;
  }
}

STAGE void begin_mechanism(const Fields& f, const Tile&, int index) {
  if (!f.mechanism_is_active[index] || !f.world_step[f.mechanism[index].world].active) return;
  const Mechanism m(f, index);
  for (int i = 0; i < m.actuator_count(); ++i) {
    if (m.transmission(i).dynamics != Dynamics::NONE || m.actuator(i).delay >= 1.0f) command_servo(m, i, false);
  }
}

STAGE void finish_mechanism(const Fields& f, const Tile& tile, int index) {
  if (!f.mechanism_is_active[index] || !f.world_step[f.mechanism[index].world].active) return;
  const Mechanism m(f, index);
  const auto time = exact_sum(f.mechanism_clock[index].time, f.mechanism_clock[index].residual + tile.launch.dt);
  f.mechanism_clock[index] = {time.sum, time.error};
  for (int i = 0; uses(f, Feature::DELAYS) && i < m.actuator_count(); ++i) {
    const int slot = m.own.first_actuator + i;
    if (f.actuator_history[slot].is_kept) push_history(f.actuator_history[slot].controls, f.actuator_control[slot]);
  }
}

// A body that several worlds share is not for one of them to move.
DEVICE void place_member(const Mechanism& m, int member, const float (&values)[13]) {
  const Fields& f = m.f;
  const int body = m.body(member);
  if (has(f.body_flags[body], BodyFlag::SHARED) && f.scene->shared_world > 1) return;
  const Placement frame = m.frame();
  const auto vector = [&](int first) { return Float3{values[first], values[first + 1], values[first + 2]}; };
  BodyState state{frame.to_world(vector(0)), {}, frame.rotation * Rotation{vector(3), values[6]}, {}, {}};
  state.angular = rotate(frame.rotation, vector(10));
  state.linear = rotate(frame.rotation, vector(7)) + cross(state.angular, rotate(state.rotation, f.body[body].center));
  f.state[body] = f.kinematic_start[body] = state;
  f.pose[body] = {f.world[m.own.world].origin + state.position, state.rotation};
  f.velocity[body] = {state.linear, state.angular}, f.body_flags[body] &= ~BodyFlag::ASLEEP;
}

DEVICE void apply_key_value(const Mechanism& m, const KeyValue& key) {
  const Fields& f = m.f;
  if (key.kind == KeyKind::BODY) return place_member(m, key.item, key.values);
  if (key.kind == KeyKind::ACTUATOR) {
    f.actuator_control[m.own.first_actuator + key.item] = key.values[0];
    m.actuator_state(key.item).activation = key.values[1];
    return;
  }
  const uint64 slot = m.dof_slot(key.item);
  f.dof_position[slot] = f.dof_state[slot].position = key.values[0];
  f.dof_velocity[slot] = f.dof_state[slot].velocity = key.values[1];
}

// The launch's mode is the number of a keyframe's name, or 0.
STAGE void reset_mechanism(const Fields& f, const Tile& tile, int index) {
  const Mechanism m(f, index);
  if (!has(f.world_edits[m.own.world], WorldEdit::RESET)) return;
  f.mechanism_clock[index] = {};
  for (int i = 0; i < m.actuator_count(); ++i)
    f.actuator_control[m.own.first_actuator + i] = 0.0f, m.actuator_state(i) = {};
  for (int i = 0; i < m.type.mechanism_row_count; ++i) {
    const MechanismRow& row = m.row(i);
    m.row_force(i) = 0.0f;
    if (row.kind == RowKind::EQUALITY && row.item >= 0)
      f.equality_active[m.own.first_equality + row.item] = row.starts_active;
  }
  for (int i = 0; tile.launch.mode && i < m.type.key_value_count; ++i) {
    if (const KeyValue& key = f.key_value[m.type.first_key_value + i]; key.name == tile.launch.mode)
      apply_key_value(m, key);
  }
  start_actuators(f, index, true);
  for (int i = 0; i < m.actuator_count(); ++i) command_servo(m, i, false);
}
