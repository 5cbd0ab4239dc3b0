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
