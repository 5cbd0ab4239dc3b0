// What every solver does with a mechanism in a step: it advances the activations, and turns actuators and passive loads
// into impulses and rows. The solver's fields must include ACTUATION_FIELDS.
#pragma once
#include "mechanisms/actuators.cuh"
#include "mechanisms/fluid.cuh"
#include "mechanisms/lengths.cuh"
#include "mechanisms/rows.cuh"

struct ActuatorStep {
  float activation, input;
  ActuatorForce along;  // its length, with its gear
};

DEVICE float* row_impulses(const Mechanism& m) { return m.f.row_impulse + m.own.first_row_slot; }
DEVICE ActuatorStep& actuator_step(const Mechanism& m, int actuator) {
  return scratch_at<ActuatorStep, ACTUATOR_STEP_WIDTH>(m.f.actuator_step, m.own.first_actuator)[actuator];
}

DEVICE void copy_scaled(const float* from, float* to, int count, float scale) {
  for (int i = 0; i < count; ++i) to[i] = scale * from[i] + 0.0f;
}

// The members' states must be current. The rows start from their last forces, unless a member has been displaced.
DEVICE void begin_actuation(const Mechanism& m, float h) {
  bool is_displaced = false;
  for (int i = 1; i < m.type.stepped_members; ++i)
    is_displaced |= (m.member_state(i).flags & (BodyFlag::DISPLACED | BodyFlag::KINEMATIC)) == BodyFlag::DISPLACED;
  for (int i = 0; i < m.actuator_count(); ++i) {
    if (m.transmission(i).dynamics) actuator_step(m, i).activation = m.actuator_state(i).activation;
  }
  copy_scaled(&m.row_force(0), row_impulses(m), m.type.mechanism_row_count, is_displaced ? 0.0f : h);
}

DEVICE void commit_actuation(const Mechanism& m, float h) {
  for (int i = 0; i < m.actuator_count(); ++i) {
    if (m.transmission(i).dynamics) m.actuator_state(i).activation = actuator_step(m, i).activation + 0.0f;
  }
  copy_scaled(row_impulses(m), &m.row_force(0), m.type.mechanism_row_count, 1.0f / h);
}

// What a servo's drive gains because its activation has moved the target on from where the step began.
DEVICE float servo_impulse(const Mechanism& m, int i, const Dof& drive, float input, float h) {
  const float way = servo_target(m, i, input) - servo_target(m, i, m.actuator_state(i).activation);
  return h * (m.transmission(i).servo == Servo::POSITION ? drive.stiffness : drive.damping) * way;
}

// The forces that a servo's drive may give. An effort limit that was written to the drive replaces the servo's range.
DEVICE Interval servo_range(const Mechanism& m, int i, const Dof& drive, Interval range) {
  if (m.f.dof[m.dof_slot(m.transmission(i).freedom)].max_force > m.actuator(i).drive[2]) range = {-INFINITE, INFINITE};
  return {clamp(range.lower, -drive.max_force, drive.max_force), clamp(range.upper, -drive.max_force, drive.max_force)};
}

DEVICE bool shares_range(const Length& length) {
  return length.most_force < UNLIMITED || length.least_force > -UNLIMITED;
}

// Returns the force that it gives. One that resists motion is a row, and any other is explicit.
template <class Sink> DEVICE float apply_actuator(const Mechanism& m, const Sink& sink, float h, int i, float input,
                                                  const ActuatorForce& along, Interval range) {
  const Transmission& transmission = m.transmission(i);
  const LengthState& length = m.length_state(transmission.length);
  const float force = clamp(along.force, range.lower, range.upper) + (along.force - along.force);
  if (transmission.servo) {
    sink.adjust_drive(i, input, range);
    // Against another actuator, a servo may exceed the joint's range, which is its drive's limit.
    const float most = m.actuator(i).drive[2], beyond = force - clamp(force, -most, most);
    if (beyond != 0.0f && m.f.dof[m.dof_slot(transmission.freedom)].max_force == most)
      sink.push(transmission.length, h * beyond);
  } else if (along.stiffness + along.damping > 0.0f && range.lower < range.upper && is_finite(force) &&
             !length.is_disabled) {
    sink.start_row(transmission.row, {h * (along.force + along.damping * length.speed), h * along.damping,
                                      h * range.lower, h * range.upper, h * h * along.stiffness, 0.0f, 0});
  } else {
    row_impulses(m)[transmission.row] = 0.0f;
    if (!length.is_disabled) sink.push(transmission.length, h * force);
  }
  return force;
}

// A solver's `sink` takes the outcome: `adjust_drive(actuator, input, range)` for a servo, `push(length, impulse)` for
// an explicit force, and `start_row(row, law)`.
template <class Sink> DEVICE void linearize_actuators(const Mechanism& m, const Sink& sink, float h) {
  bool any_share = false;
  for (int i = 0; i < m.actuator_count(); ++i) {
    const Transmission& transmission = m.transmission(i);
    const Actuator& actuator = m.actuator(i);
    const bool shares = shares_range(m.length(transmission.length));
    if (transmission.servo && !transmission.dynamics && !shares && actuator.force_range[0] == -actuator.force_range[1])
      continue;  // its drive is all there is to it
    LengthState& length = m.length_state(transmission.length);
    float input = control_of(m, i);
    if (transmission.dynamics != Dynamics::NONE) {
      const float before = actuator_step(m, i).activation;
      const float after = actuator_step(m, i).activation =
          next_activation(actuator, transmission.dynamics, before, input, h);
      input = transmission.acts_early ? after : before + (input - input);
    }
    ActuatorForce along{transmission.servo && shares ? servo_force(m, i) : 0.0f, 0.0f, 0.0f};
    if (!transmission.servo) {
      const ActuatorForce own = actuator_force(m, i, input, length.value, length.speed);
      along = {actuator.gear * own.force, square(actuator.gear) * own.stiffness, square(actuator.gear) * own.damping};
    }
    const Interval range = geared_range(actuator);
    if (shares) {
      actuator_step(m, i).input = input, actuator_step(m, i).along = along, any_share = true;
      length.actuation += clamp(along.force, range.lower, range.upper);
    } else {
      apply_actuator(m, sink, h, i, input, along, range);
    }
  }
  // Where all actuators of a length share a range, each gets what the others leave of it.
  for (int i = 0; any_share && i < m.actuator_count(); ++i) {
    const Length& shared = m.length(m.transmission(i).length);
    if (!shares_range(shared)) continue;
    float& sum = m.length_state(m.transmission(i).length).actuation;
    const ActuatorStep& wanted = actuator_step(m, i);
    const Interval own = geared_range(m.actuator(i));
    const float others = sum - clamp(wanted.along.force, own.lower, own.upper);
    const float least = shared.least_force - others, most = shared.most_force - others;
    sum = others + apply_actuator(m, sink, h, i, wanted.input, wanted.along,
                                  {clamp(own.lower, least, most), clamp(own.upper, least, most)});
  }
}

DEVICE void bound_motors(const Mechanism& m, float h) {
  for (int i = 0; i < m.type.stepped_freedoms; ++i) {
    const Freedom& own = m.freedom(i);
    if (own.most_force >= UNLIMITED && own.least_force <= -UNLIMITED) continue;
    float& impulse = m.freedom_state(i).motor_impulse;
    impulse = clamp(impulse, h * own.least_force, h * own.most_force) + (impulse - impulse);
  }
}

DEVICE bool has_passive_load(const Member& member) {
  return member.is_pushed && member.density + member.viscosity + magnitude(member.gravity_compensation) > 0.0f;
}

// Drag is explicit. On a free body it is cut to what would stop it, since a light one in a thick fluid would overshoot.
SLOW_PATH Screw passive_impulse(const Mechanism& m, int i, bool is_free, float h) {
  const Member& member = m.member(i);
  const MemberState& state = m.member_state(i);
  const Body& body = m.f.body[m.body(i)];
  Screw impulse{};
  if (member.density > 0.0f || member.viscosity > 0.0f) impulse = h * fluid_wrench(m, i, is_free ? 1.0f / h : 0.0f);
  if (!has(state.flags, BodyFlag::NO_GRAVITY)) {
    const Screw lift{(-h * member.gravity_compensation * body.mass) * m.f.world[m.own.world].gravity, {}};
    impulse += lift.wrench_from(state.position + rotate(state.rotation, body.center) - state.pivot);
  }
  return impulse;
}
