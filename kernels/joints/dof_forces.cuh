// The springs and friction of one coordinate of a joint, inside an articulation or outside.
#pragma once
#include "core/tile.cuh"

// A spring and damper, taken at the end of the substep: an impulse of `impulse - drag v`.
struct Implicit {
  Real impulse, drag;
};

DEVICE Implicit implicit_spring(Real stiffness, Real damping, Real stretch, Real target_speed, Real h) {
  return {h * (stiffness * stretch + damping * target_speed), h * (damping + h * stiffness)};
}

DEVICE Implicit passive_spring(const DofLanes& law, Real position, Real h) {
  return implicit_spring(law.spring_stiffness, law.spring_damping + law.viscous_friction,
                         law.spring_position - position, 0.0f, h);
}

struct Friction {
  Real grip, drag;  // the greatest impulse that holds, and the one that acts once that is passed
};

DEVICE Friction friction_at(const DofLanes& law, Real start_speed, Real unit, Real h) {
  const Mask stuck = magnitude(start_speed) < STUCK_SPEED * unit;
  return {h * select(stuck, max_of(law.static_friction, law.dynamic_friction), law.dynamic_friction),
          h * law.dynamic_friction};
}
