// MuJoCo's actuator model (its manual, "Actuation model" and "Muscles"). With L and V the length and the speed of its
// transmission, and the input u its activation or else its control,
//
//   force = clamp(gain(L, V) u + bias(L, V)),    d activation / dt = dynamics(control, activation).
//
// A servo on one joint is that joint's drive, which the articulated-body algorithm integrates exactly. Its input only
// sets the drive's target.
#pragma once
#include "articulation/delays.cuh"
#include "mechanisms/mechanism.cuh"

DEVICE float within(float value, const float (&range)[2]) { return clamp(value, range[0], range[1]); }

// A control that is not finite stays so, and its world is flagged.
DEVICE float control_of(const Mechanism& m, int i) {
  const int slot = m.own.first_actuator + i;
  const float now = m.f.actuator_control[slot];
  const bool is_delayed = uses(m.f, Feature::DELAYS) && m.f.actuator_history[slot].is_kept;
  const float control = is_delayed ? delayed(now, m.f.actuator_history[slot].controls, m.actuator(i).delay) : now;
  return within(control, m.actuator(i).control_range) + (now - now);
}

DEVICE float input_of(const Mechanism& m, int i) {
  return m.transmission(i).dynamics == Dynamics::NONE ? control_of(m, i) : m.actuator_state(i).activation;
}

// 1 - exp(-x), by a series for a sixteenth of x and four doublings.
DEVICE float approach(float x) {
  x = min_of(x, 16.0f) * 0.0625f;
  float share = x * (1.0f - x * (0.5f - x * (1.0f / 6.0f - x * (1.0f / 24.0f - x * (1.0f / 120.0f)))));
  UNROLL for (int i = 0; i < 4; ++i) share *= 2.0f - share;
  return share;
}

// A muscle rises faster than it falls, and the less active it is the more so (Millard et al. 2013).
DEVICE float muscle_time(const float (&dynamics)[3], float activation, float excess) {
  const float slowing = 0.5f + 1.5f * clamp(activation, 0.0f, 1.0f);
  const float x = dynamics[2] > 0.0f ? clamp(excess / dynamics[2] + 0.5f, 0.0f, 1.0f) : float(excess > 0.0f);
  const float rising = x * x * x * (10.0f + x * (6.0f * x - 15.0f));
  return rising * dynamics[0] * slowing + (1.0f - rising) * dynamics[1] / slowing;
}

DEVICE float next_activation(const Actuator& actuator, int dynamics, float activation, float control, float h) {
  float change = h * control;
  if (dynamics != Dynamics::INTEGRATOR) {
    const bool is_muscle = dynamics == Dynamics::MUSCLE;
    const float excess = (is_muscle ? clamp(control, 0.0f, 1.0f) : control) - activation;
    const float time = is_muscle ? muscle_time(actuator.dynamics, activation, excess) : actuator.dynamics[0];
    const float steps = h / max_of(time, TINY);
    change = excess * (dynamics == Dynamics::FILTEREXACT ? approach(steps) : min_of(steps, 1.0f));
  }
  return within(activation + change, actuator.activation_range) + (control - control);
}

// The active force over its peak: a bump about the optimal length, times Hill's curve of the speed.
DEVICE float muscle_gain(const Transmission& muscle, float fibres, float speed) {
  const float way = (fibres - 1.0f) / ((fibres < 1.0f ? muscle.shortest : muscle.longest) - 1.0f);
  const float by_length = way < 0.5f ? 1.0f - 2.0f * square(way) : 2.0f * square(max_of(1.0f - way, 0.0f));
  const float v = speed / (muscle.muscle_length * muscle.fastest), excess = muscle.eccentric_force - 1.0f;
  return by_length * (v <= 0.0f ? square(max_of(v + 1.0f, 0.0f))
                                : muscle.eccentric_force - square(max_of(excess - v, 0.0f)) / max_of(excess, TINY));
}

// The passive force of stretched fibres, which grows as a square and then as a line.
DEVICE float muscle_bias(const Transmission& muscle, float fibres) {
  const float x = max_of(fibres - 1.0f, 0.0f) / (0.5f * (muscle.longest - 1.0f));
  return x < 1.0f ? 0.5f * square(x) : x - 0.5f;
}

// Before its range is applied. The gains are those with which it resists motion, for a solver to take implicitly.
struct ActuatorForce {
  float force, stiffness, damping;
};

DEVICE ActuatorForce actuator_force(const Mechanism& m, int i, float input, float value, float rate) {
  const Transmission& transmission = m.transmission(i);
  const Actuator& actuator = m.actuator(i);
  const float length = actuator.gear * value, speed = actuator.gear * rate;
  float gain = actuator.gain[0], bias = actuator.bias[0];
  if (transmission.has_muscle_gain || transmission.has_muscle_bias) {
    const float fibres = (length - transmission.muscle_slack) / transmission.muscle_length;
    if (transmission.has_muscle_gain) gain *= -muscle_gain(transmission, fibres, speed);
    if (transmission.has_muscle_bias) bias *= -muscle_bias(transmission, fibres);
  }
  const float by_length = actuator.gain[1] * input + actuator.bias[1];
  const float by_speed = actuator.gain[2] * input + actuator.bias[2];
  return {(gain * input + bias) + (by_length * length + by_speed * speed), max_of(-by_length, 0.0f),
          max_of(-by_speed, 0.0f)};
}

// The target that an input gives a servo's drive.
DEVICE float servo_target(const Mechanism& m, int i, float input) {
  const Actuator& actuator = m.actuator(i);
  const bool holds = m.transmission(i).servo == Servo::POSITION;
  const float gain = holds || !m.transmission(i).shares_drive ? actuator.drive[!holds]
                                                              : m.f.dof[m.dof_slot(m.transmission(i).freedom)].damping;
  return gain > 0.0f ? actuator.gear * (actuator.gain[0] * input + actuator.bias[0]) / gain : 0.0f;
}

// A servo's share of its drive's force, along its joint, before any limit. The drive's tensors have the last word.
DEVICE float servo_force(const Mechanism& m, int i) {
  const Fields& f = m.f;
  const Transmission& transmission = m.transmission(i);
  const uint64 slot = m.dof_slot(transmission.freedom);
  const Dof& drive = f.dof[slot];
  const FreedomState& joint = m.freedom_state(transmission.freedom);
  const float pull = drive.stiffness * (f.dof_position_target[slot] - joint.position);
  const float push = drive.damping * f.dof_velocity_target[slot];
  if (!transmission.shares_drive) return pull + push - drive.damping * joint.speed;
  return (transmission.servo == Servo::POSITION ? pull : push) - m.actuator(i).drive[1] * joint.speed;
}

// The forces along its length that an actuator's own range allows.
DEVICE Interval geared_range(const Actuator& actuator) {
  const auto geared = [&](float force) {
    return magnitude(force) < UNLIMITED ? actuator.gear * force : sign_of(actuator.gear * force) * INFINITE;
  };
  const float one = geared(actuator.force_range[0]), other = geared(actuator.force_range[1]);
  return {min_of(one, other), max_of(one, other)};
}
