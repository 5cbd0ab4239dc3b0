// The springs and Coulomb friction of one joint coordinate, inside an articulation or outside. Springs are integrated
// by backward Euler: with stiffness k, damping c and the final speed v, the impulse is h (k x + c v0) - h (c + h k) v.
#pragma once
#include "core/tile.cuh"

// An impulse of `impulse - damping v`.
struct Implicit {
  Real impulse, damping;
};

DEVICE Implicit implicit_spring(Real stiffness, Real damping, Real stretch, Real target_speed, Real h) {
  return {h * (stiffness * stretch + damping * target_speed), h * (damping + h * stiffness)};
}

DEVICE Implicit passive_spring(const DofLanes& properties, Real position, Real h) {
  return implicit_spring(properties.spring_stiffness, properties.spring_damping + properties.viscous_friction,
                         properties.spring_position - position, 0.0f, h);
}

struct Friction {
  Real static_friction, dynamic_friction;  // as impulses
};

DEVICE Friction friction_at(const DofLanes& properties, Real start_speed, Real unit, Real h) {
  const Mask stuck = magnitude(start_speed) < STUCK_SPEED * unit;
  return {
      h * select(stuck, max_of(properties.static_friction, properties.dynamic_friction), properties.dynamic_friction),
      h * properties.dynamic_friction};
}

struct DofImpulse {
  Real total, stop, drive;
  Mask sticks;
};

// Solves one coordinate's drive, friction and limits together. With v its final speed, w its inverse effective mass and
// p their impulse,
//
//   v = free + w p,    p = clamp(b - damping v, effort) + friction + stop,    min_speed <= v <= max_speed,
//
// where friction opposes v, and `stop` acts only at a bound.
DEVICE DofImpulse solve_dof(Real free, Real w, Implicit drive, IntervalLanes effort, Friction friction, Real min_speed,
                            Real max_speed) {
  const Real mass = 1.0f / w, holding = -free * mass - clamp(drive.impulse, effort.lower, effort.upper);
  const Mask sticks = magnitude(holding) <= friction.static_friction;
  const Real friction_impulse =
      select(sticks, holding, clamp(holding, -friction.dynamic_friction, friction.dynamic_friction));
  const Real braked = free + w * friction_impulse;
  const Real driving =
      clamp((drive.impulse - drive.damping * braked) / (1.0f + drive.damping * w), effort.lower, effort.upper);
  const Real speed = braked + w * driving, allowed = clamp(speed, min_speed, max_speed),
             stop = (allowed - speed) * mass;
  return {friction_impulse + driving + stop, stop, driving, sticks};
}
